# @package _global_
model:
  pooling: attention
