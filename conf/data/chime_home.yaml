_target_: audiotag.corpora.chime_home.ChimeHome
root: null  # null: download into AUDIOTAG_CACHE
original: false  # true: root is an unaltered copy
mirror: null
protocol: strict  # or paper
valid_fraction: 0.1
split_seed: 0
