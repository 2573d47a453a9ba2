data:
  _target_: audiotag.corpora.manifest.Manifest
  path: clips.csv
  root: null
  file: null
  label: null
  group: null
  fold: null
  start: null
  end: null
  separator: null
  task: null
  background: background
  skip_bad: false
  clip_seconds: null
  valid_fraction: 0.1
  split_seed: 0
features:
  _target_: audiotag.features.basic.LogMel
  sr: 8000
  n_fft: 256
  hop_length: 160
  n_mels: 24
spatial: {}
model:
  _target_: audiotag.models.small_cnn.SmallCNN
  channels: 2
  dropout: 0.2
augment:
  _target_: audiotag.features.vary.Vary
  stretch: 0.15
  shift_bins: 2
  gain_db: 10
  tilt_db: 5
  mask_fraction: 0.15
trainer:
  max_epochs: 2
  accelerator: cpu
  devices: 1
  precision: bf16-mixed
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
logger: {}
recipe:
  batch_size: 32
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05
  mixup: true
  patience: null
  stage2_epochs: 100
  min_steps: 4
  schedule: linear
  keep: last
loader:
  workers: null
  feature_memory_gb: 4.0
thresholds:
  precision: null
fold: 0
seed: 0
output: runs
choices:
  experiment: recommended
  model: small_cnn
  logger: csv
  trainer: default
  augment: vary
  spatial: none
  features: auto_mel
  data: manifest
