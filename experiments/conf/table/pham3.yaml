# @package _global_
# Table 3 of Pham et al. 2019: the two-stage CDNN-CRNN on TAU 2019's official split.
defaults:
  - override /data: tau2019
  - override /features: gam_mel_cqt
  - override /model: cdnn_crnn
