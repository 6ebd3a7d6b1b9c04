"""Smoothed selection: a fit of how detection depends on spin, and the average of that fit over a population."""
