"""`Matrix.plot`: counting rows into bins, and drawing the counts. Start at `plot.py`."""
