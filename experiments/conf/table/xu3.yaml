# @package _global_
# Table III of Xu et al. 2017: six systems on CHiME-Home's five folds.
data:
  protocol: paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: spec,raw,mfb
      spatial: none,imd
      fold: 0,1,2,3,4
