"""Regression on a matrix of any size, with NumPy alone."""

from mmapmatrix import _pickles
from mmapmatrix._models.boosting import to_lightgbm, to_xgboost
from mmapmatrix._models.evaluation import evaluate, importances, predict
from mmapmatrix._models.glm import GLMRegressor, LogisticRegression
from mmapmatrix._models.linear import ElasticNetRegressor, LinearRegressor
from mmapmatrix._saving import make_public as _make_public

__all__ = [
    "ElasticNetRegressor",
    "GLMRegressor",
    "LinearRegressor",
    "LogisticRegression",
    "evaluate",
    "importances",
    "predict",
    "to_lightgbm",
    "to_xgboost",
]


_make_public(__name__, ElasticNetRegressor, GLMRegressor, LinearRegressor, LogisticRegression)
_pickles.alias_module(f"{__name__}._linear", LinearRegressor)
_pickles.alias_module(f"{__name__}._schema", _pickles.Schema)
