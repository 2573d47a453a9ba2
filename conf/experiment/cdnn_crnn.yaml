# @package _global_
defaults:
  - override /data: tau2019
  - override /features: gam_mel_cqt
  - override /spatial: none
  - override /model: cdnn_crnn
