_target_: audiotag.corpora.user.manifest.Manifest
path: null  # a table with a row for each recording, or a folder of such tables
encoding: null  # null: UTF-8, UTF-16 or Windows-1252
root: null  # where its relative paths start; null: beside it
# Its columns. null: the one column that fits, if any.
file: null
label: null
group: null  # none: every file is its own group
fold: null  # none: folds 0 to 4 are drawn
start: null  # none: whole files
end: null
duration: null  # in place of end
ignore: null  # columns that do not matter
separator: null  # between a cell's labels; null: ; or |, and a comma where that is plain
train: null  # the parts of your split to train on, if their names do not say; others: each in turn
valid: null
test: null
relatives: true  # false: do not keep files that share audio on one side of the split
task: null  # tags or scenes; null: scenes if every clip has exactly one label
background: background  # the label of clips with no sound of interest, or none
skip_bad: false  # true: go on without files that cannot be used
clip_seconds: null  # null: follows the typical recording's length
valid_fraction: 0.1
split_seed: 0
