_target_: hydra_plugins.audiotag_sweeper.Sweeper
max_batch_size: null
params: null
