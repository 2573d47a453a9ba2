_target_: audiotag.tracking.wandb_run.WeightsAndBiases
project: audiotag
entity: null
offline: false
group: null  # null: the sweep's name
