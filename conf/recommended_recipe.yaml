# @package _global_
# All of +experiment=recommended but its network. A model's file takes it in through `defaults`.
defaults:
  - override /features: auto_mel
  - override /spatial: auto
  - override /augment: vary

features:
  loop_padding: true  # a clip that ends in digital silence repeats its sound instead
  normalise: true  # each clip is brought to one level, without a DC offset

recipe:
  batch_size: 64
  min_steps: auto
  schedule: linear
  keep: auto  # the last: the rate ends at zero, and a small validation set picks at random
  average: true
  balance: true
  label_smoothing: 0.1
  optimizer:
    _target_: audiotag.training.muon.Muon
    lr: 0.005
    weight_decay: 0.1

trainer:
  max_epochs: 20
