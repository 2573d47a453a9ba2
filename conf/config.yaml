defaults:
  - _self_
  - data: chime_home
  - features: mfb
  - spatial: none
  - augment: none
  - trainer: default
  - logger: none
  - model: cgrnn  # after trainer: a model's file also sets its recipe and its epochs
  - loss: standard
  - debug: null
  - override hydra/sweeper: audiotag
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

fold: null  # the corpus's first
seed: 0  # weights, batch order and augmentation; never the split
output: runs
save_as: null  # a file, such as model.pt, that gets a copy of the run's model
init: null  # a run folder or a model.pt to start from
skip_seen: false  # true: do not test on clips that the init model or the teacher has learnt from

callbacks: {}  # any Lightning callback, as +callbacks.NAME._target_=...

fine_tune:  # for a network or a front end with pretrained weights
  blocks: null  # how many of its last blocks train, or all; null: the model's usual training
  lr: 0.0001  # for those blocks
  frozen_epochs: 2  # first, only the new layers train for this long

join:  # a second system, trained from scratch, whose scores are mixed in
  when: never  # always; auto: if validation suggests that it may help
  overrides: [+experiment=recommended]

distill:
  teacher: null  # a run folder or a model.pt, whose scores this run learns from
  unlabelled: null  # a folder of more recordings, which only the teacher labels
  share: 0.5  # of a labelled clip's target, that comes from the teacher
  trust: false  # true: the teacher's file may import the code that it names

recipe:
  solver: gradient  # ridge: a linear classifier is solved for, and cross-validated
  batch_size: 100  # patches per optimiser step
  mixup: false  # true: half of each batch is mixtures of the other half
  patience: null  # early stopping: after this many epochs without improvement
  stage2_epochs: 100  # for two-stage models; trainer.max_epochs is stage 1's
  min_steps: 0  # an epoch repeats a small corpus until it has this many batches; or auto
  schedule: constant  # linear: the rate rises for a tenth of training, then falls to zero
  cuda_graphs: auto  # on a GPU, record a step once and replay it; auto: for built-in parts
  monitor: null  # the validation metric that judges an epoch, or loss; null: the task's score
  keep: best  # the best epoch or the last; auto: the last, unless monitor or early stopping is set
  average: false  # true: validate and keep an EMA of the weights
  balance: false  # true: a rare scene is as likely to be chosen as a common one
  label_smoothing: 0  # the share of a scene's label that is spread over all scenes
  optimizer:
    _target_: torch.optim.Adam
    lr: 0.001
  loss:
    _target_: null  # called with (logits, targets); null: the task's own
  scheduler:
    _target_: null  # any of torch's, in place of recipe.schedule

thresholds:
  precision: null  # the precision that each tag should reach on validation; null: the best F1

loader:
  workers: null  # processes that read waveforms; null: none on a CPU, up to 8 for a GPU
  feature_memory_gb: 4  # features are computed once and kept if they fit in this
  keep_on_gpu: true  # keep them in the GPU's memory, if a quarter of what is free holds them

hydra:
  # A job writes only in its run folder, which is named once its data is known.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output}/.hydra
    subdir: .
  job:
    name: audiotag
    chdir: false
  help:
    template: |
      Train and test a system.

        python -m audiotag.run +experiment=mfb_imd data=demo_home
        python -m audiotag.run -m +experiment=mfb_imd fold=0,1,2,3,4
        python -m audiotag.run -m ... hydra/launcher=parallel    # or slurm

      Options, chosen as GROUP=OPTION (an experiment as +experiment=OPTION):

      $APP_CONFIG_GROUPS
      Settings, changed as KEY=VALUE:

      $CONFIG
      --hydra-help lists Hydra's own flags.
