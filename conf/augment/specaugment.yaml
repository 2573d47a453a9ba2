_target_: audiotag.augment.specaugment.SpecAugment
time_masks: 1
time_fraction: 0.2
frequency_masks: 1
frequency_fraction: 0.2
