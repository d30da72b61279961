"""`Matrix.browse`: a grid in a notebook. The JavaScript asks, and `grid.py` and `arrangement.py` answer."""
