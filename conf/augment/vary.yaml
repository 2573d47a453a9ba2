# For spectrograms.
_target_: audiotag.augment.vary.Vary
crop: 0.4  # of a scene's patch, for a network that takes any length; at least 75 frames
mix_share: 0.5  # of a batch, that is mixed with another patch
noise_share: 0.03  # of a batch, that is plain noise and has no class
hiss_share: 0.3  # of a batch, that gets hiss 15 to 50 dB below its sound
# The most that a patch is changed by:
stretch: 0.2
shift_bins: 3
gain_db: 10
tilt_db: 5
mask_fraction: 0.15
