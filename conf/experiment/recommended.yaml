# @package _global_
# The model brings its front end and augmentation, so that model=pretrained can replace all three.
defaults:
  - override /model: small_cnn
