# @package _global_
defaults:
  - override /model: yamnet

join:
  when: auto
