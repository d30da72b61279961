"""`convert` on a Dask cluster."""
