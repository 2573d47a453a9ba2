# @package _global_
# Table 3 of Pham et al. 2019: the two-stage CDNN-CRNN on TAU 2019's official split.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +experiment: cdnn_crnn
