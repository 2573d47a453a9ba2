# @package _global_
defaults:
  - /recommended_recipe

model:
  _target_: audiotag.models.small_cnn.SmallCNN
  channels: 32  # of the first layer; the last has eight times as many
  dropout: 0.2
  contrast: true  # a plane of the levels less their mean over time
  attention: true  # over time, beside the mean; false: the maximum
  stack_streams: true  # features with the same bins are planes of one image
  mono_share: 0.25  # of training patches, that lose their spatial cues
