# @package _global_
defaults:
  - cdnn_crnn
  - _self_

model:
  branches: [cdnn]
