"""Regressors, in three layers: the encoder makes inputs, reductions make statistics, and solvers take plain arrays."""
