# @package _global_
model:
  _target_: audiotag.models.cgrnn.CGRNN
  filters: 128
  gru_units: 128
  gru_layers: 3
  dense_units: 500
  dropout: 0.2
  patch_frames: 33
  train_hop: 10
  valid_hop: 10
  score_hop: 1

recipe:
  batch_size: 100
  optimizer:
    lr: 0.001

trainer:
  max_epochs: 21
