data:
  _target_: audiotag.corpora.demo_home.DemoHome
  segments: 12
  chunks_per_segment: 4
  protocol: strict
  valid_fraction: 0.1
  split_seed: 0
features:
  _target_: audiotag.features.basic.LogMel
  sr: 48000
  n_fft: 2048
  hop_length: 960
  n_mels: 16
  loop_padding: true
spatial:
  _target_: audiotag.features.spatial.BandCues
  n_fft: 2048
  hop_length: 960
  center: true
  n_mels: 16
model:
  _target_: audiotag.models.small_cnn.SmallCNN
  channels: 2
  dropout: 0.2
  contrast: true
  attention: true
  stack_streams: true
  mono_share: 0.25
augment:
  _target_: audiotag.features.vary.Vary
  crop: 0.4
  mix_share: 0.5
  stretch: 0.2
  shift_bins: 3
  gain_db: 10
  tilt_db: 5
  mask_fraction: 0.15
trainer:
  max_epochs: 3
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
    _target_: audiotag.training.muon.Muon
    lr: 0.003
    weight_decay: 0.1
  mixup: false
  patience: null
  stage2_epochs: 100
  min_steps: auto
  schedule: linear
  keep: last
  cuda_graphs: false
loader:
  workers: null
  feature_memory_gb: 4.0
  keep_on_gpu: false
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
  spatial: auto
  features: auto_mel
  data: demo_home
