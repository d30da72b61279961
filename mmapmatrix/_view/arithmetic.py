"""`sum`, `mean`, `var`, `std`, `min`, `max` and `@`: NumPy's meanings, by a scan and in float64."""

import math
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, Floats, listed, require_memory
from mmapmatrix._native import kernels
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.reduce import (
    Run,
    has_mapped_rows,
    in_whole_rows,
    moments_of,
    reduce,
    scan,
    scan_into,
    shown_if_long,
)
from mmapmatrix._view.view import View

NAMES = ("sum", "mean", "var", "std", "min", "max")
_IN_SHARDS = "go through m.shards(size=...)"


def summarize(
    view: View,
    name: str,
    skips_nan: bool,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    **more: Any,
) -> Any:
    """NumPy's reduction `name` of a view. `more` are its further arguments, such as `ddof`."""
    axes = sorted_axes(axis)
    require_numbers_across(view, name, axes)
    require_an_array(view)
    if "correction" in more and more.get("ddof"):
        raise ValueError("give ddof or correction, not both")
    more = {"ddof" if key == "correction" else key: value for key, value in more.items()}
    is_exact_sum = name == "sum" and view.dtype.kind in "biu" and (dtype is None or np.dtype(dtype).kind in "iu")
    wide = {} if name in ("min", "max") or is_exact_sum else {"dtype": np.result_type(view.dtype, np.float64)}
    in_numpy = partial(getattr(np, f"nan{name}" if skips_nan else name), **wide, **more)
    if more.keys() - {"ddof"} or not axes or 0 in view.shape or view.dtype.kind == "c" or view.dtype.itemsize > 8:
        result = in_numpy(_widened(view.read()) if skips_nan and wide else view.read(), axis=axes)
        if is_exact_sum:
            _refuse_wrapped(result, in_numpy(view.read(), axis=axes, dtype=np.float64))
    elif is_exact_sum:
        result = _exact_sum(view, axes)
    elif axes == (1,) and name in ("sum", "mean") and not skips_nan:
        result = multiply(view, np.ones(view.shape[1]))
        result /= view.shape[1] if name == "mean" else 1
    elif axes == (1,):
        result = stacked(view, lambda run: in_numpy(_widened(run.read()) if wide else run.read(), axis=1))
    else:
        result = _down_the_columns(view, name, skips_nan, axes == (0, 1), more.get("ddof", 0))
    result = np.asarray(without_codes(result, view) if axes == (0,) else result, dtype)
    return delivered(np.expand_dims(result, axes) if keepdims else result, out)


def require_numbers_across(view: View, name: str, axes: tuple[int, ...], has_axis: bool = True) -> None:
    """Refuse a reduction that would mix the codes of categories with other columns, or give them as its result."""
    if 1 in axes and view.categories:
        by_column = "pass axis=0 for each column's, or " * has_axis
        raise TypeError(
            f"{listed(list(view.categories))} holds categories, whose codes have no {name}; {by_column}"
            "leave them out with m.select(exclude=list(m.categories))"
        )


def without_codes(results: Array, view: View) -> Array:
    """Results whose last axis is the columns, with NaN for the categorical ones."""
    if not view.categories:
        return results
    results = np.array(results, None if results.dtype.kind in "fc" else np.float64)
    results[..., view.schema.categorical] = np.nan
    return results


def require_an_array(view: View) -> None:
    for name in (name for name, _ in view.chosen_sides or () if name and not view.shape[1]):
        raise TypeError(f"this view has only side columns, which are no part of the array; compute with m[{name!r}]")


def delivered(result: Array, out: Array | None) -> Any:
    """A result as NumPy delivers it: in `out` if there is one, and as a scalar if it has no axes."""
    if out is None:
        return result[()]
    if out.shape != result.shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def multiply(view: View, other: Any) -> Array:
    weights = np.asarray(other)
    if weights.dtype.kind not in "biufc" or weights.ndim not in (1, 2) or len(weights) != view.shape[1]:
        raise ValueError(
            f"@ takes a vector or a matrix of numbers with a row for each of the {view.shape[1]:,} columns, "
            f"not {weights.dtype} of shape {weights.shape}"
        )
    if coded := [view.names[at] for at in view.schema.categorical if weights[at].any()]:
        raise TypeError(
            f"{listed(coded)} holds categories, whose codes cannot be multiplied; give them a weight of 0, or leave "
            "them out with m.select(exclude=list(m.categories))"
        )
    if view.categories:
        is_number = ~np.isin(np.arange(view.shape[1]), view.schema.categorical)
        view, weights = view.select(columns=is_number), weights[is_number]
    dtype: DType
    if view.dtype.kind in "biu" and weights.dtype.kind in "biu":
        is_unsigned = np.uint64 in (view.dtype, weights.dtype) and view.dtype.kind != "i" and (weights >= 0).all()
        dtype = np.dtype(np.uint64 if is_unsigned else np.int64)
    else:
        dtype = np.result_type(view.dtype, weights.dtype, np.float64)
    if dtype == np.int64 and np.uint64 in (view.dtype, weights.dtype):
        dtype = np.dtype(np.float64)  # as in NumPy, since no integer holds both
    weights = np.ascontiguousarray(weights, dtype)
    if dtype.kind in "iu" and len(view) and weights.size:  # integers would wrap around in silence
        largest = max(abs(int(summarize(view, name, False))) for name in ("min", "max"))
        may_wrap = largest * np.abs(weights.astype(np.float64)).sum(axis=0).max() >= 2.0**62
        if may_wrap and np.abs(multiply(view, weights.astype(np.float64))).max() >= 2.0 ** (63 + (dtype.kind == "u")):
            raise OverflowError(f"the product does not fit {dtype}; multiply by floats")
    if weights.ndim == 2 or dtype != np.float64 or not view.shape[1]:
        return stacked(view, lambda run: run.read().astype(dtype, copy=False) @ weights, uses_blas=True)

    # The kernel picks the columns of mapped rows itself, and long runs of those spare the threads some hand-overs.
    is_in_place = has_mapped_rows(view) and view.dtype != bool
    rows = View(view.store, view.rows) if is_in_place else view
    columns = view.column_numbers if is_in_place else np.arange(view.shape[1])
    require_memory(8 * len(view), f"a result for each of {len(view):,} rows", _IN_SHARDS)
    products = np.empty(len(view))

    def dot(run: Run) -> None:
        kernels.dot_rows(_for_kernels(run), columns, weights, products[run.start : run.start + len(run)])

    step = scan_rows(view.store) * (4 if is_in_place and rows.shape[1] >= 16 else 1)
    deque(scan(rows, dot, step=step, doing="computing", progress=shown_if_long(view)), maxlen=0)
    return products


def sorted_axes(axis: Any) -> tuple[int, ...]:
    given = (0, 1) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    for each in (each for each in given if not -2 <= operator.index(each) < 2):
        raise np.exceptions.AxisError(each, 2)
    if len({each % 2 for each in given}) < len(given):
        raise ValueError("an axis is given twice")
    return tuple(sorted(each % 2 for each in given))


def _widened(values: Array) -> Array:
    return values.astype(np.result_type(values.dtype, np.float64), copy=False)


def _for_kernels(run: View) -> Array:
    return np.ascontiguousarray(run.read(), np.uint8 if run.dtype == bool else None)


def stacked(view: View, work: Callable[[View], Array], uses_blas: bool = False) -> Array:
    """The results of each run's rows, end to end."""
    with np.errstate(all="ignore"):
        model = work(view.select(slice(0)))
    size = len(view) * math.prod(model.shape[1:]) * model.itemsize
    require_memory(size, f"a result for each of {len(view):,} rows", _IN_SHARDS)
    result = np.empty((len(view), *model.shape[1:]), model.dtype)
    return scan_into(result, view, work, "computing", uses_blas=uses_blas)


def _exact_sum(view: View, axes: tuple[int, ...]) -> Any:
    """The exact sum of integers. Those wrap around in silence, so a second sum in floats checks for overflow."""
    exact = np.uint64 if view.dtype.kind == "u" else np.int64
    if axes == (1,):
        sums = stacked(view, lambda run: run.read().sum(axis=1, dtype=exact))
    else:
        sums = reduce(view, lambda run: run.read().sum(axis=0, dtype=exact), np.add, "computing")
        sums = sums if axes == (0,) else sums.sum()
    may_wrap = 8 * view.dtype.itemsize + math.log2(view.shape[0] * view.shape[1]) >= 63
    if may_wrap:
        _refuse_wrapped(sums, summarize(view, "sum", False, axes, np.float64))
    return sums


def _refuse_wrapped(sums: Any, in_floats: Any) -> None:
    if (np.abs(sums - in_floats) > 2.0**62).any():
        raise OverflowError(f"the sum does not fit {sums.dtype}; pass dtype='float64'")


def _down_the_columns(view: View, name: str, skips_nan: bool, is_total: bool, ddof: float) -> Any:
    # Statistics are in float64, which would round int64.
    if name in ("min", "max") and (view.dtype.kind != "f" or view.known_moments is None):
        return _extremes(view, name == "max", skips_nan, is_total)
    if name == "sum" or (name == "mean" and not skips_nan):
        sums = _column_sums(view, skips_nan)
        with np.errstate(all="ignore"):
            return (sums.sum() if is_total else sums) / (
                1 if name == "sum" else len(view) * (len(sums) if is_total else 1)
            )
    moments = moments_of(view)
    stats = (moments.pooled() if is_total else moments).to_stats(())
    with np.errstate(all="ignore"):
        variance = np.where(stats.count > ddof, stats.std**2 * stats.count / (stats.count - ddof), np.nan)
        # An infinity is the mean, unless there are two of opposite signs.
        mean = np.where(np.isinf(stats.min) | np.isinf(stats.max), stats.min + stats.max, stats.mean)
        values = {"mean": mean, "var": variance, "std": np.sqrt(variance)}.get(name)
    values = getattr(stats, name).astype(view.dtype) if values is None else values
    values = values if skips_nan else np.where(stats.missing > 0, values.dtype.type("nan"), values)
    return values[0] if is_total else values


def _column_sums(view: View, skips_nan: bool) -> Floats:
    def work(run: View) -> Floats:
        sums = np.empty(run.shape[1])
        kernels.sum_columns(_for_kernels(run), skips_nan, sums)
        return sums

    rows, places = in_whole_rows(view)
    with np.errstate(all="ignore"):
        sums: Floats = reduce(rows, work, np.add, "computing")
    return sums[places]


def _extremes(view: View, is_max: bool, skips_nan: bool, is_total: bool) -> Any:
    better: np.ufunc = [[np.minimum, np.maximum], [np.fmin, np.fmax]][skips_nan][is_max]

    def work(run: View) -> Array:
        values = _for_kernels(run)
        extremes = np.empty((1, run.shape[1]), values.dtype)
        kernels.extreme_columns(values, is_max, skips_nan, extremes)
        return extremes.reshape(-1).astype(view.dtype)

    rows, places = in_whole_rows(view)
    if is_total and rows is view:  # NumPy is at its best on one long row
        return reduce(view, lambda run: better.reduce(run.read(), axis=None), better, "computing")
    extremes = reduce(rows, work, better, "computing")[places]
    return better.reduce(extremes) if is_total else extremes
