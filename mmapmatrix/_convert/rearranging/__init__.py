"""Sorting and transposing, which have to see every row before they can write the first."""
