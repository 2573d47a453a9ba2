# Several jobs at once on this machine.
_target_: audiotag.sweeps.local.Parallel
jobs_per_gpu: 3
jobs: null  # at most this many; null: fill the GPUs, or else the cores as far as memory allows
