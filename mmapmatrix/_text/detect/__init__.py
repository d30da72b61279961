"""Deciding how a table is spelled, from a sample of its first lines. `sniff` is the way in."""
