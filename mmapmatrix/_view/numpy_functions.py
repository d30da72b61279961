"""What NumPy's functions do with a Matrix: reductions and quantiles come to us, and the rest work as on any array."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mmapmatrix._view import arithmetic, quantiles
from mmapmatrix._view.view import View

_REDUCTIONS: dict[Any, tuple[Callable[..., Any], str, bool]] = {
    getattr(np, f"{nan}{name}"): (ours, name, bool(nan))
    for ours, names in ((arithmetic.summarize, arithmetic.NAMES), (quantiles.quantile, quantiles.NAMES))
    for name in names
    for nan in ("", "nan")
}
_REDUCTIONS |= {np.amin: _REDUCTIONS[np.min], np.amax: _REDUCTIONS[np.max]}
_COMPUTING = (np.average, np.ptp, np.prod, np.cumsum, np.corrcoef, np.cov, np.dot, np.linalg.norm)
"""The commonest of the other functions that would take codes for numbers."""


def call(matrix: Any, view: View, function: Any, types: Collection[type], arguments: Any, options: Any) -> Any:
    if function in _REDUCTIONS:
        signature = inspect.signature(function)
        given = signature.bind(*arguments, **options).arguments
        if given.pop("a") is matrix:
            chosen = {name: value for name, value in given.items() if value is not signature.parameters[name].default}
            ours, name, skips_nan = _REDUCTIONS[function]
            return ours(view, name, skips_nan, **chosen)
    if function in _COMPUTING:
        arithmetic.require_numbers_across(view, function.__name__, (0, 1), has_axis=False)
    if all(issubclass(kind, type(matrix) | np.ndarray) for kind in types) and hasattr(function, "__wrapped__"):
        return function.__wrapped__(*arguments, **options)  # so that np.shape(m), say, still reads nothing
    # Another library's array is among them, and that library knows nothing of ours.
    options = {name: _as_arrays(value, type(matrix)) for name, value in options.items()}
    return function(*_as_arrays(arguments, type(matrix)), **options)


def _as_arrays(value: Any, matrix_type: type) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_as_arrays(item, matrix_type) for item in value)
    return np.asarray(value) if isinstance(value, matrix_type) else value
