"""Regression on a matrix of any size, with NumPy alone."""

from mmapmatrix.regress._linear import LinearRegressor

__all__ = ["LinearRegressor"]
