# For log spectrograms.
_target_: audiotag.features.vary.Vary
crop: 0.4  # of a scene's patch, for a network that takes any length; at least 75 frames
mix_share: 0.5  # of a batch, that is mixed with another patch
# The most that a patch is changed by:
stretch: 0.2
shift_bins: 3
gain_db: 10
tilt_db: 5
mask_fraction: 0.15
