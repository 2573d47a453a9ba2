# @package recipe.loss
_target_: audiotag.training.losses.ClassWeighted
power: 1  # 1: a rare class counts as much as a common one; 0 gives the standard loss
