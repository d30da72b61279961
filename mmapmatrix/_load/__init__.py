"""Shuffled batches of arrays. Nothing here knows a training framework."""
