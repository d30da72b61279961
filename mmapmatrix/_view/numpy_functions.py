"""What NumPy's functions do with a Matrix: reductions, quantiles and correlations are ours, and the rest NumPy's."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mmapmatrix._base import counted, require_memory
from mmapmatrix._view import arithmetic, correlation, quantiles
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
    if function in _REDUCTIONS and (chosen := _chosen(function, arguments, options)).pop("a") is matrix:
        ours, name, skips_nan = _REDUCTIONS[function]
        return ours(view, name, skips_nan, **chosen)
    if function in _COMPUTING:
        arithmetic.require_numbers_across(view, function.__name__, (0, 1), has_axis=False)
    if function in (np.corrcoef, np.cov):
        chosen = _chosen(function, arguments, options)
        if chosen.pop("x" if function is np.corrcoef else "m") is matrix:
            if chosen.pop("rowvar", True):
                what = f"numpy.{function.__name__} of {counted(len(view), 'row')} with each other"
                require_memory(8 * len(view) ** 2, what, "for that of the columns, pass rowvar=False")
            elif _is_one_scan(view, chosen):
                return correlation.as_in_numpy(view, function is np.corrcoef, **chosen)
    if all(issubclass(kind, type(matrix) | np.ndarray) for kind in types) and hasattr(function, "__wrapped__"):
        return function.__wrapped__(*arguments, **options)  # so that np.shape(m), say, still reads nothing
    # Another library's array is among them, and that library knows nothing of ours.
    options = {name: _as_arrays(value, type(matrix)) for name, value in options.items()}
    return function(*_as_arrays(arguments, type(matrix)), **options)


def _chosen(function: Any, arguments: Any, options: Any) -> dict[str, Any]:
    """The arguments of a call by name, without those that are the defaults."""
    signature = inspect.signature(function)
    given = signature.bind(*arguments, **options).arguments
    return {name: value for name, value in given.items() if value is not signature.parameters[name].default}


def _is_one_scan(view: View, chosen: dict[str, Any]) -> bool:
    """Whether we have the `corrcoef` or `cov` of these columns. NumPy has its own rules for a single row."""
    is_real = view.dtype.kind != "c" and view.dtype.itemsize <= 8
    return is_real and len(view) > 1 and view.shape[1] > 0 and chosen.keys() <= {"bias", "ddof", "dtype"}


def _as_arrays(value: Any, matrix_type: type) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_as_arrays(item, matrix_type) for item in value)
    return np.asarray(value) if isinstance(value, matrix_type) else value
