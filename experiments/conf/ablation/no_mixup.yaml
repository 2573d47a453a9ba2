# @package _global_
recipe:
  mixup: false
