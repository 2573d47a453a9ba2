data:
  _target_: audiotag.corpora.user.folder.Folder
  root: recordings
  layout: null
  ignore: null
  group: null
  fold: null
  train: null
  valid: null
  test: null
  relatives: true
  task: tags
  background: background
  skip_bad: false
  clip_seconds: null
  valid_fraction: 0.1
  split_seed: 0
features:
  sr: 8000
  n_fft: 512
  hop_length: 160
  n_mels: 24
  loop_padding: true
  normalise: true
  _target_: audiotag.features.basic.LogMel
spatial: {}
model:
  channels: 2
  dropout: 0.2
  contrast: true
  attention: true
  stack_streams: true
  mono_share: 0.25
  _target_: audiotag.models.small_cnn.SmallCNN
augment:
  _target_: audiotag.augment.vary.Vary
  crop: 0.4
  mix_share: 0.5
  noise_share: 0.03
  hiss_share: 0.3
  stretch: 0.2
  shift_bins: 3
  gain_db: 10
  tilt_db: 5
  mask_fraction: 0.15
trainer:
  max_epochs: 3
  accelerator: cpu
  devices: 1
  precision: 32-true
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
logger:
  _target_: null
recipe:
  batch_size: 64
  optimizer:
    _target_: audiotag.training.muon.Muon
    lr: 0.005
    weight_decay: 0.1
  mixup: false
  patience: null
  stage2_epochs: 100
  min_steps: 10
  schedule: linear
  loss:
    _target_: audiotag.training.losses.Focal
    gamma: 2
  scheduler:
    _target_: null
  monitor: null
  keep: last
  average: true
  balance: true
  label_smoothing: 0.1
  cuda_graphs: auto
loader:
  workers: null
  feature_memory_gb: 4.0
  keep_on_gpu: true
thresholds:
  precision: null
fold: 0
seed: 0
output: runs
choices:
  loss: focal
  model: small_cnn
  logger: none
  trainer: default
  augment: vary
  data: folder
save_as: null
callbacks: {}
init: first.pt
skip_seen: false
started_from:
  system: folder-small_cnn-1331b9
  weights: 23917c4e1e6570f4
typed:
- data
- data.root
- data.task
- init
- loss
- recipe.min_steps
- trainer.max_epochs
automatic:
  features:
    sr: 8000
    n_fft: 512
    hop_length: 160
    n_mels: 24
    loop_padding: true
    normalise: true
    _target_: audiotag.features.basic.LogMel
  spatial: {}
