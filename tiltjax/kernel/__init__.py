"""Monte Carlo sums of a plain JAX function over groups of samples, with their gradients."""
