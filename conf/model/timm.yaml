# @package _global_
defaults:
  - /recommended_recipe
  - _self_

model:
  _target_: audiotag.models.pretrained.timm_network.Timm
  name: efficientnet_b0.ra_in1k
  pretrained: true  # false: without ImageNet's weights
  dropout: 0.2

recipe:
  optimizer:
    _target_: torch.optim.AdamW
    lr: 0.001
    weight_decay: 0.05
