_target_: audiotag.features.spatial.MagnitudeDifference
n_fft: 512
hop_length: ${oc.select:features.hop_length,256}
window: hamming_symmetric
center: ${oc.select:features.center,true}
filter_length: 200
