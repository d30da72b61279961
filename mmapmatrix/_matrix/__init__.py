"""`Matrix`, which is the public face of a view, and the functions `open` and `verify`."""
