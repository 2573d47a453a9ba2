# @package recipe.loss
# Binary cross-entropy for tags, and cross-entropy for scenes.
{}
