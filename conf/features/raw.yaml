_target_: audiotag.features.basic.RawFrames
sr: 16000
n_fft: 512  # samples a frame
hop_length: 256
center: false
filter_length: 400
