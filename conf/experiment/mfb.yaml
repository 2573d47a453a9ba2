# @package _global_
defaults:
  - override /data: chime_home
  - override /features: mfb
  - override /spatial: none
  - override /model: cgrnn
