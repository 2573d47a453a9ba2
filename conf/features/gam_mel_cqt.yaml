_target_: audiotag.features.spectrograms.LogSpectrograms
spectrograms: [gammatone, logmel, cqt]
sr: 48000
n_fft: 4096
win_length: 1920
hop_length: 256
fmin: 10
n_bins: 128
bins_per_octave: 12
filter_length: 96
