"""`quantile`, `percentile` and `median`: NumPy's results, from the values at a few ranks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, ordered_map, threads_for
from mmapmatrix._native import kernels
from mmapmatrix._view.arithmetic import (
    delivered,
    require_an_array,
    require_numbers_across,
    sorted_axes,
    stacked,
    without_codes,
)
from mmapmatrix._view.column_scans import (
    ColumnScans,
    counting_bytes,
    kernel_dtype,
    run_rows,
    scans_by_group,
    values_of_keys,
)
from mmapmatrix._view.reduce import shown_if_long
from mmapmatrix._view.view import View

NAMES = ("quantile", "percentile", "median")

# The place that each method takes for a quantile that lies between two ranks. NumPy has further methods.
_PLACES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda place: place,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.around,
    "midpoint": lambda place: (np.floor(place) + np.ceil(place)) / 2,
}


def column_quantiles(view: View, q: Any) -> Any:
    """`Matrix.quantile`: each column's quantiles, without its missing values."""
    shares = np.asarray(q)
    if shares.dtype.kind not in "iuf" or shares.ndim > 1:
        raise TypeError(f"q is a number from 0 to 1, or a list of them, not {q!r}")
    for share in shares[~((shares >= 0) & (shares <= 1))][:1].tolist():
        advice = f"; for a percentile, write {share / 100:g}" if 1 < share <= 100 else ""
        raise ValueError(f"a quantile is a share from 0 to 1, not {share}{advice}")
    require_an_array(view)
    if not all(view.shape):
        return np.full((*shares.shape, view.shape[1]), np.nan)
    return quantile(view, "quantile", True, axis=0, q=q)


def quantile(
    view: View,
    name: str,
    skips_nan: bool,
    axis: Any = None,
    out: Array | None = None,
    keepdims: bool = False,
    overwrite_input: bool = False,
    **more: Any,
) -> Any:
    """NumPy's function `name`, with its further arguments, such as `q`. Nothing is ever overwritten."""
    axes, method = sorted_axes(axis), more.get("method", "linear")
    require_numbers_across(view, name, axes)
    in_numpy = partial(getattr(np, f"nan{name}" if skips_nan else name), **more)
    require_an_array(view)
    if view.dtype.kind == "c" and name != "median":
        raise TypeError("complex numbers have no order, and so no quantiles")
    is_ours = more.keys() <= {"q", "method"} and method in _PLACES
    if not (is_ours and axes and all(view.shape) and view.dtype.kind != "c" and view.dtype.itemsize <= 8):
        result = np.asarray(in_numpy(view.read(), axis=axis, keepdims=keepdims))
        return delivered(without_codes(result, view) if axes else result, out)
    # NumPy judges the arguments, and its version decides the result's dtype. It cannot interpolate bools.
    interpolates = method in ("linear", "midpoint")
    stored = kernel_dtype(view.dtype) if interpolates else view.dtype
    model = np.asarray(in_numpy(np.zeros((1, 1), stored), axis=axes))
    q = np.asarray(more.get("q", 0.5))
    if axes == (1,):
        flat = partial(in_numpy, q=q.reshape(-1)) if q.ndim > 1 else in_numpy  # NumPy 1 mixes up those axes
        result = stacked(view, partial(_of_rows, flat, stored, np.empty((0, q.size), model.dtype)))
        result = result.T.reshape(*q.shape, len(view))
    else:
        shares = (q / 100 if name == "percentile" else q).reshape(-1, 1)
        counts, low, high = _neighbours(view, shares, method, is_pooled=axes == (0, 1))
        if name == "median":
            result = _middle(low, high, counts % 2 == 1, model.dtype)
        elif interpolates and shares.dtype.kind == "f":
            result = interpolated(low, high, places_of(counts, shares, method) % 1, model.dtype)
        else:
            result = low.astype(model.dtype)
        if view.dtype.kind == "f":
            all_values = len(view) * view.shape[1] // len(counts)
            result[:, counts < (1 if skips_nan else all_values)] = np.nan
        result = without_codes(result.reshape(q.shape + ((view.shape[1],) if axes == (0,) else ())), view)
    return delivered(np.expand_dims(result, [q.ndim + each for each in axes]) if keepdims else result, out)


def places_of(counts: Indices, shares: Array, method: str = "linear") -> Floats:
    """Where the quantiles are among the sorted values, in float64, since float32 cannot count past 16 million."""
    return _PLACES[method](np.maximum(counts - 1, 0) * shares.astype(np.float64))


def ranks_around(places: Floats, counts: Indices) -> Indices:
    """The rank at or below each place, and then the one after that."""
    below = places.astype(np.int64)
    return np.stack([below, np.minimum(below + 1, np.maximum(counts - 1, 0))])


def interpolated(low: Array, high: Array, weights: Floats, dtype: DType) -> Array:
    """The linear interpolation from `low` to `high`, rounded as NumPy's is.

    It is right even where their gap overflows, or one of them is infinite.
    """
    with np.errstate(all="ignore"):
        gap = high - low if low.dtype.kind == "f" else high.astype(np.uint64) - low.astype(np.uint64)
        ahead, behind = weights.astype(dtype), (1 - weights).astype(dtype)
        result = np.where(weights < 0.5, low + gap * ahead, high - gap * behind)
        result = np.where(np.isfinite(gap), result, low * (1 - weights) + high * weights)
        return np.where(weights == 0, low, result).astype(dtype)


def _middle(low: Array, high: Array, is_odd: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        mean = np.mean([low, high], axis=0)
        return np.where(is_odd, low, np.where(np.isinf(mean), low / 2 + high / 2, mean)).astype(dtype)


def _of_rows(in_numpy: Callable[..., Array], dtype: DType, empty: Array, run: View) -> Array:
    return in_numpy(run.read().astype(dtype), axis=1).reshape(-1, len(run)).T if len(run) else empty


def _neighbours(view: View, shares: Array, method: str, is_pooled: bool) -> tuple[Indices, Array, Array]:
    """Each column's count of values, and the values on both sides of each of its quantiles."""
    column_bytes = least_column_bytes(len(view), 2 * len(shares))
    progress = shown_if_long(view, passes=4)
    if is_pooled:
        groups = iter([(0, ColumnScans(view, run_rows(view), "quantiles", progress, is_pooled))])
    else:
        groups = scans_by_group(view, column_bytes, "quantiles", progress)
    counts, values = [], []
    for _, scans in groups:
        search = RankSearch(scans)
        scans.feed(search.kernel)
        counts.append(search.present())
        values.append(search.finish(ranks_around(places_of(counts[-1], shares, method), counts[-1])))
    low, high = np.concatenate(values, axis=-1)
    return np.concatenate(counts), low, high


# ---- Selection: the values that would stand at given ranks if each column were sorted, found by counting.
_LEAST_BINS = 4096  # with fewer, a column of float64 would need more scans
_RANK_BYTES = 256  # for each thread
_NARROWED_TOGETHER = 16  # columns


def values_at_ranks(view: View, ranks: Indices) -> Array:
    """What a view of one column would have at these positions if it were sorted."""
    scans = ColumnScans(view, run_rows(view), "ranking", shown_if_long(view, passes=4), False)
    search = RankSearch(scans)
    scans.feed(search.kernel)
    return search.finish(ranks.reshape(-1, 1))[:, 0]


def least_column_bytes(rows: int, ranks: int) -> int:
    """The memory that the search needs for a column."""
    return max(min(16 * rows, 8 * _LEAST_BINS * threads_for()), _RANK_BYTES * (ranks + 1) * threads_for())


class RankSearch:
    """A selection of order statistics in a few scans, as `stats/ranks.hpp` describes.

    Give `kernel` every row once, and then call `finish`. The first scan is the caller's, so that it can do more.
    """

    def __init__(self, scans: ColumnScans, other_bytes: int = 0) -> None:
        """`other_bytes` is what the caller needs for each column meanwhile."""
        self._scans, self._width = scans, scans.model.shape[1]
        column_bytes = max(counting_bytes() // self._width - other_bytes, 0)
        self.kernel = kernels.RankSearch(scans.model, scans.threads, scans.rows, column_bytes)

    def present(self) -> Indices:
        """How many values of each column are not NaN."""
        counts = np.empty(self._width, np.int64)
        self.kernel.count_present(counts)
        return counts

    def finish(self, ranks: Indices, least_common: Indices | None = None) -> Array:
        """The values at `ranks`, whose last axis is the columns. A column with no values gets 0.

        The kernel also finds the values that occur at least `least_common` times.
        """
        by_column = np.ascontiguousarray(ranks.reshape(-1, self._width).T)
        self.kernel.seek(by_column, self.present() + 1 if least_common is None else least_common)
        while self._narrow():
            self._scans.feed(self.kernel)
        keys = np.empty_like(by_column)
        self.kernel.fill_found(keys)
        return values_of_keys(keys.T, self._scans.model.dtype).reshape(ranks.shape)

    def _narrow(self) -> bool:
        def narrow(start: int) -> bool:
            return self.kernel.narrow(start, min(start + _NARROWED_TOGETHER, self._width))

        starts = range(0, self._width, _NARROWED_TOGETHER)
        with closing(ordered_map(narrow, starts, min(self._scans.threads, len(starts)))) as go_on:
            return sum(go_on) > 0
