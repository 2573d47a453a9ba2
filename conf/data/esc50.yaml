_target_: audiotag.corpora.esc50.Esc50
root: null  # null: download into AUDIOTAG_CACHE
original: false  # true: root is an unaltered copy
mirror: null
valid_fraction: 0.1
split_seed: 0
