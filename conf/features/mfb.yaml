_target_: audiotag.features.basic.MelBands
sr: 16000
n_fft: 512
hop_length: 256
window: hamming_symmetric
center: false
n_mels: 40
filter_length: 30
