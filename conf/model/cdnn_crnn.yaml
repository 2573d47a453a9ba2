# @package _global_
model:
  _target_: audiotag.models.cdnn_crnn.CDNNCRNN
  branches: [cdnn, crnn]
  width: 1.0  # multiplies the size of every layer
  pooling: mean  # or attention
  patch_frames: 128

recipe:
  batch_size: 100
  mixup: true
  patience: 10
  stage2_epochs: 100
  optimizer:
    lr: 0.0001
    weight_decay: 0.0001

trainer:
  max_epochs: 50
