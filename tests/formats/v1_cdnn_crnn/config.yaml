data:
  _target_: audiotag.corpora.demo_scenes.DemoScenes
  training_locations: 2
  clips_per_location: 1
  valid_fraction: 0.1
  split_seed: 0
features:
  _target_: audiotag.features.spectrograms.LogSpectrograms
  spectrograms:
  - gammatone
  - logmel
  - cqt
  sr: 8000
  n_fft: 256
  win_length: 192
  hop_length: 256
  fmin: 100
  n_bins: 16
  bins_per_octave: 3
  filter_length: 96
spatial: {}
model:
  _target_: audiotag.models.cdnn_crnn.CDNNCRNN
  branches:
  - cdnn
  - crnn
  width: 0.03
  pooling: attention
  patch_frames: 32
augment: {}
trainer:
  max_epochs: 6
  accelerator: cpu
  devices: 1
  precision: bf16-mixed
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
logger: {}
recipe:
  batch_size: 16
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.01
    weight_decay: 0.0001
  mixup: true
  patience: 10
  stage2_epochs: 4
loader:
  workers: null
  feature_memory_gb: 4.0
fold: 1
seed: 0
output: runs
choices:
  experiment: cdnn_crnn
  model: cdnn_crnn
  logger: csv
  trainer: default
  augment: none
  spatial: none
  features: gam_mel_cqt
  data: demo_scenes
