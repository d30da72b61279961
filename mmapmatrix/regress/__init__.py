"""Regression on a matrix of any size, with NumPy alone."""

from mmapmatrix._pickles import make_public as _make_public
from mmapmatrix.regress._boosting import to_lightgbm, to_xgboost
from mmapmatrix.regress._elastic_net import ElasticNetRegressor
from mmapmatrix.regress._linear import LinearRegressor

__all__ = ["ElasticNetRegressor", "LinearRegressor", "to_lightgbm", "to_xgboost"]


_make_public(__name__, ElasticNetRegressor, LinearRegressor)
