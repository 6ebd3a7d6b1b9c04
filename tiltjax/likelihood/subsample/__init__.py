"""A small weighted subsample of the data, whose likelihood stands in for the full one while a sampler works."""
