"""How fast a likelihood is, on this machine."""

FILES = ("bench.json", "bench.png")
