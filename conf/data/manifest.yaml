_target_: audiotag.corpora.manifest.Manifest
path: null  # a table with a row for each recording
root: null  # where its relative paths start; null: beside it
# Its columns. null: the one column that fits, if any.
file: null
label: null
group: null  # none: every file is its own group
fold: null  # none: folds 0 to 4 are drawn
clip_seconds: null  # null: the typical file's length, within 1 to 10 s
valid_fraction: 0.1
split_seed: 0
