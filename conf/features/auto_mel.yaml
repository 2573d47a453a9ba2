# Log-mel bands at the data's own rate, 50 frames a second.
_target_: audiotag.features.basic.LogMel
sr: auto
n_fft: auto  # about 50 ms
hop_length: auto
n_mels: 80
