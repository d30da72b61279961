"""`Matrix.browse`: a grid in a notebook. The JavaScript asks the questions, and `grid.py` answers them."""
