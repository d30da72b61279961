"""One file for each kind of source. `_convert/sources/request.py` says what such a file provides."""
