# @package _global_
# Table IV of Xu et al. 2017: the three systems with IMD on the evaluation set.
defaults:
  - override /spatial: imd

fold: eval
data:
  protocol: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: raw,spec,mfb
      seed: 0,1,2  # with one fold, only seeds can tell a better system from a lucky run
