"""Shards: all that each partition has taught, and how that is stored and restored."""
