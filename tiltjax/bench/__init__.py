"""How fast a likelihood is, on this machine."""
