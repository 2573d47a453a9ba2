# @package _global_
defaults:
  - override /features: yamnet

model:
  _target_: audiotag.models.pretrained.probe.Probe
  name: YAMNet
  weights: null  # a copy of YAMNet's file; null: download it into AUDIOTAG_CACHE
  dropout: 0.2

recipe:
  solver: ridge
  balance: true
  # The rest is for fine-tuning, and for a Trainer of your own.
  batch_size: 32
  min_steps: 10
  schedule: linear
  keep: auto
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.0003
    weight_decay: 0.05

trainer:
  max_epochs: 10
