_target_: audiotag.features.basic.Spectrum
sr: 16000
n_fft: 512
hop_length: 256
window: hamming_symmetric
center: false
filter_length: 200
