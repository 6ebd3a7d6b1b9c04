"""A result, its summary and its file."""

from tiltjax.results.result import Result, load_result
from tiltjax.results.summary import Summary

__all__ = ["Result", "Summary", "load_result"]
