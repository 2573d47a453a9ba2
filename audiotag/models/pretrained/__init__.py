"""Pretrained encoders, and the classifier on top of them."""
