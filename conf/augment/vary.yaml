# For log spectrograms. Each is the most that a patch is changed by.
_target_: audiotag.features.vary.Vary
stretch: 0.15
shift_bins: 2
gain_db: 10
tilt_db: 5
mask_fraction: 0.15
