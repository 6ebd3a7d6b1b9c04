"""Submitting runs to Slurm and HTCondor."""
