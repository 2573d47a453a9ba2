data:
  _target_: audiotag.corpora.demo_home.DemoHome
  segments: 12
  chunks_per_segment: 4
  protocol: strict
  valid_fraction: 0.1
  split_seed: 0
features:
  _target_: audiotag.features.basic.MelBands
  sr: 16000
  n_fft: 512
  hop_length: 256
  window: hamming_symmetric
  center: false
  n_mels: 40
  filter_length: 30
spatial:
  _target_: audiotag.features.spatial.MagnitudeDifference
  n_fft: 512
  hop_length: 256
  window: hamming_symmetric
  center: false
  filter_length: 200
model:
  _target_: audiotag.models.cgrnn.CGRNN
  filters: 8
  gru_units: 8
  gru_layers: 2
  dense_units: 16
  dropout: 0.2
  patch_frames: 33
  train_hop: 10
  valid_hop: 10
  score_hop: 1
augment: {}
trainer:
  max_epochs: 4
  accelerator: cpu
  devices: 1
  precision: bf16-mixed
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
logger: {}
recipe:
  batch_size: 100
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.01
  mixup: false
  patience: null
  stage2_epochs: 100
loader:
  workers: null
  feature_memory_gb: 4.0
fold: 0
seed: 0
output: runs
choices:
  experiment: mfb_imd
  model: cgrnn
  logger: csv
  trainer: default
  augment: none
  spatial: imd
  features: mfb
  data: demo_home
