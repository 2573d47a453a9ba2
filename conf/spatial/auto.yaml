# Where the sound in each mel band comes from, if every file is stereo. Otherwise nothing.
_target_: audiotag.features.spatial.BandCues
if_stereo: true
n_fft: ${oc.select:features.n_fft,512}
hop_length: ${oc.select:features.hop_length,256}
center: ${oc.select:features.center,true}
n_mels: ${oc.select:features.n_mels,${oc.select:features.n_bins,80}}
