_target_: audiotag.corpora.urbansound8k.UrbanSound8K
root: null  # the unpacked corpus
original: false  # true: root is an unaltered copy
valid_fraction: 0.1
split_seed: 0
