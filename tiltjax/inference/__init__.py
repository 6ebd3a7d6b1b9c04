"""The likelihood, its cuts, samplers, evidences and comparisons of models."""
