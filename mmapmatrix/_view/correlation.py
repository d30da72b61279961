"""`corr`, `cov` and `corrwith`, and NumPy's `corrcoef` and `cov` of columns: one scan each, in float64."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, byte_size, counted, machine, quoted, require, require_memory
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._store.store import scan_rows
from mmapmatrix._table.pair_moments import PairMoments
from mmapmatrix._view.join_store import with_values_of
from mmapmatrix._view.reduce import reduce, shown_if_long
from mmapmatrix._view.view import View

Reader = Callable[[View], Array]

_SQUARES_ALIVE, _SQUARES_WITH_GAPS = 10, 40  # at the peak, in float64 arrays of columns × columns
_ARRAYS_WITH_OTHER = 60  # likewise, of a value a column
_COLUMNS_A_PASS = 25  # so many columns' products take as long as a plain scan
# With fewer rows, setting up and merging the moments of very many columns takes longer than summing them.
_LEAST_RUN_ROWS, _LEAST_PIECE_ROWS, _MOST_ROWS_FOR_MERGES = 256, 16, 4096
_MOST_RUN_ROWS = 1 << 16  # a sum's rounding error grows with its rows


def table(view: View, is_correlation: bool) -> Any:
    """The DataFrame of `corr` or `cov`."""
    pandas, method = require("pandas", "notebook"), "corr" if is_correlation else "cov"
    numbers = numeric_columns(view, method)
    pairs = all_pairs(numbers, f"take some of them, as in m.select(columns=slice(100)).{method}(), or use m.corrwith")
    names = pandas.Index(numbers.names)
    found = pairs.moments.correlations() if is_correlation else pairs.covariances()
    return pandas.DataFrame(found, names, names.copy(), copy=False)


def with_column(view: View, column: Any) -> Any:
    """The Series of `corrwith`."""
    pandas = require("pandas", "notebook")
    if hasattr(column, "__len__") and not isinstance(column, str):
        raise TypeError(
            "corrwith takes one column's name or position; for values of your own, use "
            "m.assign(y=values).corrwith('y'), and for several columns, m.select(columns=[...]).corr()"
        )
    place, sides = view.place_or_side(column, "corrwith"), _numeric_sides(view, "corrwith")
    # Picking columns would copy every run, so the categorical ones are measured too, and dropped afterwards.
    whole = with_values_of(view, sides if place is not None else [*sides, column])
    place = whole.by_name[column] if place is None else place
    if (name := whole.names[place]) in view.categories:
        raise TypeError(
            f"{quoted(name)} holds categories, whose codes have no correlation; compare them with "
            f"m.groupby({name!r}).mean()"
        )
    width, piece_rows = whole.shape[1], min(max(scan_rows(whole.store), _LEAST_PIECE_ROWS), _MOST_RUN_ROWS)
    size = width * (8 * _ARRAYS_WITH_OTHER + piece_rows * whole.dtype.itemsize)
    require_memory(size, f"correlating {counted(width, 'column')}", "take some of them with m.select(columns=...)")

    def measure(run: View, read: Reader) -> PairMoments:
        def pieces() -> Iterator[tuple[Array, Array]]:
            for start in range(0, len(run), piece_rows):
                stop_if_abandoned()
                yield (values := read(run.select(slice(start, start + piece_rows)))), values[:, place]

        return PairMoments.with_other(width, pieces())

    found = _measured(whole, measure, step=max(piece_rows, _LEAST_RUN_ROWS), run_bytes=size).moments.correlations()
    found[place] = np.round(found[place])
    places = _numeric_places(view, sides)
    return pandas.Series(found[places], pandas.Index(whole.names)[places], name=name, copy=False)


def as_in_numpy(view: View, is_correlation: bool, bias: Any = False, ddof: Any = None, dtype: Any = None) -> Any:
    """`numpy.corrcoef` or `numpy.cov` of the columns. A column with a value that is not finite gives NaN."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    pairs = all_pairs(view, "take some of them with m.select(columns=...)")
    moments = pairs.moments
    found = moments.correlations() if is_correlation else pairs.covariances(int(not bias) if ddof is None else ddof)
    found = np.where(moments.count == len(view), found, np.nan).astype(dtype or np.float64, copy=False)
    return found if len(found) > 1 else found[0, 0] if is_correlation else found.reshape(())


# ---- The numeric columns: those of the array that are not categorical, and the side columns of numbers.


def numeric_columns(view: View, method: str) -> View:
    """A view whose array is the numeric columns, in the order in which they are shown."""
    whole = with_values_of(view, sides := _numeric_sides(view, method))
    return whole.select(columns=_numeric_places(view, sides)) if sides or view.categories else view


def _numeric_sides(view: View, method: str) -> list[str]:
    if view.dtype.kind == "c":
        raise TypeError(f"{method} takes real numbers, and this matrix is complex")
    return [key for key, column in view.side_columns.items() if key is not None and column.dtype.kind in "iuf"]


def _numeric_places(view: View, sides: list[str]) -> Indices:
    """Where the numeric columns are, among those of the view's array and then `sides`."""
    width = view.shape[1]
    places = np.insert(np.arange(width), [view.side_positions[key] for key in sides], width + np.arange(len(sides)))
    return places[~np.isin(places, [view.by_name[name] for name in view.categories])]


# ---- The scan


@dataclass(frozen=True)
class MeasuredPairs:
    moments: PairMoments
    exponents: Indices | None = None
    """If some squares would be out of float64's range: the powers of 2 that the columns were divided by."""

    def covariances(self, ddof: float = 1) -> Floats:
        found = self.moments.covariances(ddof)
        with np.errstate(over="ignore", under="ignore"):
            return found if self.exponents is None else np.ldexp(found, np.add.outer(self.exponents, self.exponents))


def is_quick(view: View) -> bool:
    """Whether `all_pairs` ends before anyone could read a progress bar."""
    return shown_if_long(view, 1 + view.shape[1] // _COLUMNS_A_PASS) is False


def all_pairs(view: View, remedy: str) -> MeasuredPairs:
    """The moments of all pairs of the array's columns. `remedy` is for when they do not fit in memory."""
    width, what = view.shape[1], f"correlating {counted(view.shape[1], 'column')}"
    require_memory(_SQUARES_ALIVE * 8 * width**2, what, remedy)
    step = min(max(scan_rows(view.store), min(4 * width, _MOST_ROWS_FOR_MERGES)), _MOST_RUN_ROWS)
    size = 8 * width * (_SQUARES_WITH_GAPS * width + min(step, len(view)))
    is_tight = not machine.fits_in_memory(size)

    def measure(run: View, read: Reader) -> PairMoments:
        values = read(run)
        if is_tight and not np.isfinite(values).all():
            raise MemoryError(
                f"{what} with missing values needs {byte_size(size)} of memory, which is not free; {remedy}"
            )
        return PairMoments.of(values)

    progress = False if is_quick(view) else None
    return _measured(view, measure, step=step, run_bytes=size, progress=progress, uses_blas=True)


def _measured(view: View, measure: Callable[[View, Reader], PairMoments], **options: Any) -> MeasuredPairs:
    def by(read: Reader) -> PairMoments:
        return reduce(view, lambda run: measure(run, read), PairMoments.merged, "correlating", **options)

    def largest(run: View) -> Array:
        sizes = np.abs(run.read())
        return np.asarray(sizes.max(axis=0, initial=0, where=np.isfinite(sizes)))

    with suppress(OverflowError):
        if (moments := by(View.read)).is_in_range:
            return MeasuredPairs(moments)
    sizes: Array = reduce(view, largest, lambda earlier, later: np.maximum(earlier, later), "measuring")
    exponents = np.frexp(sizes)[1]
    return MeasuredPairs(by(lambda run: np.ldexp(run.read(), -exponents)), exponents)
