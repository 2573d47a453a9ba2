# @package _global_
defaults:
  - override /data: chime_home
  - override /features: raw
  - override /spatial: imd
  - override /model: cgrnn
