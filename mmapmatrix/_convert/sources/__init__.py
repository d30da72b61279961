"""One file for each kind of source. `_convert/choosing.py` says what such a file provides."""
