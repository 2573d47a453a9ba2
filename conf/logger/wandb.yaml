_target_: audiotag.training.loggers.WeightsAndBiases
project: audiotag
entity: null
offline: false
group: null  # null: the sweep's name
