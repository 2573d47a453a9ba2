# @package _global_
defaults:
  - override /data: chime_home
  - override /features: raw
  - override /spatial: none
  - override /model: cgrnn
