# @package recipe.loss
_target_: audiotag.training.losses.Focal
gamma: 2  # 0 gives the standard loss
