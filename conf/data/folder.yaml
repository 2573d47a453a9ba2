_target_: audiotag.corpora.user.folder.Folder
root: null  # holds a folder for each class
group: null  # subfolder or none; null: subfolders, if each class has three
task: null  # tags or scenes; null: scenes if every clip has exactly one label
background: background  # the label of clips with no sound of interest, or none
skip_bad: false  # true: go on without files that cannot be used
clip_seconds: null  # null: follows the typical recording's length
valid_fraction: 0.1
split_seed: 0
