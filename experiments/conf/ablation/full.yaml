# @package _global_
# The published system, which the others are compared with.
{}
