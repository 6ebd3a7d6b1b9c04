"""The evidence by bridge sampling, importance sampling or nested sampling."""
