# @package _global_
defaults:
  - override /features: auto_mel
  - override /augment: vary

model:
  _target_: audiotag.models.small_cnn.SmallCNN
  channels: 32  # of the first layer; the last has eight times as many
  dropout: 0.2

recipe:
  batch_size: 32
  mixup: true
  min_steps: 20
  schedule: linear
  keep: last  # the rate ends at zero, and a small validation set picks an epoch by luck
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05

trainer:
  max_epochs: 30
