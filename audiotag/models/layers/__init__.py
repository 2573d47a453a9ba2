"""Layers that the networks share, tuned by hand for speed and memory."""
