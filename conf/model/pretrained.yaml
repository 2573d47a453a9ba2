# @package _global_
defaults:
  - override /features: encoder

model:
  _target_: audiotag.models.pretrained.probe.Probe
  name: MIT/ast-finetuned-audioset-10-10-0.4593  # a Hugging Face id, or a folder
  dropout: 0.2

recipe:
  batch_size: 64
  min_steps: 20
  schedule: linear
  keep: auto
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05

trainer:
  max_epochs: 30
