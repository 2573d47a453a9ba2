# @package _global_
defaults:
  - override /data: chime_home
  - override /features: spec
  - override /spatial: none
  - override /model: cgrnn
