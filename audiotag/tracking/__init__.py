"""Weights & Biases: a job's run, its results, and the dashboard."""
