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
  _target_: audiotag.features.encoder.Encoder
  sr: 16000
  name: ast
  stored: null
spatial: {}
model:
  _target_: audiotag.models.probe.Probe
  name: ast
  dropout: 0.2
augment: {}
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
  batch_size: 64
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.003
    weight_decay: 0.05
  mixup: false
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
  model: pretrained
  logger: csv
  trainer: default
  augment: none
  spatial: none
  features: encoder
  data: manifest
