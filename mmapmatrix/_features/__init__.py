"""Which columns are x and y, and their fills, scales and codes: for datasets and regressors alike."""
