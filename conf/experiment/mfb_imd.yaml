# @package _global_
defaults:
  - override /data: chime_home
  - override /features: mfb
  - override /spatial: imd
  - override /model: cgrnn
