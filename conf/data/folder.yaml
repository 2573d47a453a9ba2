_target_: audiotag.corpora.user.folder.Folder
root: null  # holds a folder for each class
layout: null  # what each level of folders is, such as split/class/group; null: follows their names
ignore: null  # folders to leave out
group: null  # none: subfolders are not groups
fold: null  # none: draw folds, even if the folders are a split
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
