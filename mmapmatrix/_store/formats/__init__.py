"""One file for each format that opens in place. `_store/opening.py` says what such a file provides."""
