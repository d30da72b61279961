"""Matrices on disk: one store for each way to read them."""
