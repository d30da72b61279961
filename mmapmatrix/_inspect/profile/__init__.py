"""`Matrix.profile`: what is measured of each column, and the findings that follow. Start at `measure.py`."""
