# @package _global_
# A few steps, to see that a config runs from end to end.
trainer:
  max_epochs: 1
  limit_train_batches: 3

recipe:
  stage2_epochs: 1

loader:
  feature_memory_gb: 0
