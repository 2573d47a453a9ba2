"""Runs many jobs, on this machine or through Slurm, and tells how they stand."""
