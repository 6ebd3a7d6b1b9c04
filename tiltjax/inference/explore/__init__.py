"""Tempered populations of particles, which carry the prior to the posterior and keep its modes in proportion."""
