# A stock nnAudio layer, whose filterbank is trained with the network.
_target_: nnAudio.features.MelSpectrogram
sr: 16000
n_fft: 512
hop_length: 256
window: hamming
center: false
n_mels: 40
power: 1.0
norm: null
trainable_mel: true
trainable_STFT: false
verbose: false
filter_length: 30
