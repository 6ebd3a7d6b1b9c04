"""Readers, sampling priors, cosmology and downloads. NumPy only."""
