"""Where a finding is: the cell at which the browser opens, and the rows that it is about."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, cached_property, config
from mmapmatrix._saving import restored, saved
from mmapmatrix._store.rows import RowMask
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.column_scans import kernel_dtype
from mmapmatrix._view.filter import kept_rows
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.view import View

Face = Callable[..., Any]
"""The class `Matrix`, which is handed down because it stands above this package."""


class Origin:
    """The view that was profiled, which all its findings share.

    It is pickled apart and opened again only on demand, so that a saved profile can be read after its file has gone.
    """

    def __init__(self, view: View | None = None, face: Face | None = None, pickled: bytes | None = None) -> None:
        self._given, self._pickled = None if view is None or face is None else (view, face), pickled

    @property
    def is_known(self) -> bool:
        return self._given is not None or self._pickled is not None

    @cached_property
    def opened(self) -> tuple[View, Face]:
        if self._given is not None:
            return self._given
        view, face = pickle.loads(self._pickled or b"")
        return restored(view), face

    def matrix_of(self, view: View) -> Any:
        return self.opened[1](view.store, view.rows, view.columns, view.chosen_sides)

    @cached_property
    def pickled(self) -> bytes | None:
        """None for a view that cannot be pickled, such as one whose assigned function holds an open connection."""
        if self._given is None:
            return self._pickled
        try:
            return pickle.dumps((saved(self._given[0], {}), self._given[1]))
        except (TypeError, pickle.PicklingError):
            return None


@dataclass(frozen=True)
class Place:
    origin: Origin
    row: int | None
    """The position in the view of the first row to look at."""
    column: int | str | None
    """A position in the array, or the name of a side column, or None for the labels."""
    selector: str | None = None
    """The key in `_SELECTORS` of what finds the rows, given the view, the column and the `arguments`."""
    arguments: tuple[Any, ...] = ()

    def matrix(self) -> Any:
        """The rows as a `Matrix`, or None."""
        return self.origin.matrix_of(self._found) if self.selector and self.origin.is_known else None

    @cached_property
    def _found(self) -> View:
        return _SELECTORS[self.selector or ""](self.origin.opened[0], self.column, *self.arguments)


def times_in(view: View, column: str | None) -> Array:
    """The times of a side column, or with None those of the labels."""
    return view.read_side(column).values


def _stretches(view: View, column: Any, *bounds: tuple[int, int]) -> View:
    if len(bounds) == 1:
        return view.select(slice(*bounds[0]))

    def test(run: Run) -> Mask:
        positions = np.arange(run.start, run.start + len(run))
        return np.asarray(np.any([(start <= positions) & (positions < stop) for start, stop in bounds], axis=0))

    return _passing(view, test, config().labels_at_a_time)


def _by_value(test: Callable[..., Mask]) -> Callable[..., View]:
    """A selector that tests a column's values as the profile saw them, which is not always as they were written."""

    def select(view: View, column: int, *arguments: Any) -> View:
        alone, dtype = view.select(columns=column), kernel_dtype(view.dtype)
        return _passing(view, lambda run: test(alone.with_rows(run.rows).read()[:, 0].astype(dtype), *arguments))

    return select


def _between(values: Array, low: Any, high: Any, but: Array) -> Mask:
    return np.asarray((low <= values) & (values <= high) & ~np.isin(values, but))


def _at_times(view: View, column: str | None, times: Array) -> View:
    return _passing(view, lambda run: np.isin(times_in(run, column), times), config().labels_at_a_time)


def _around_steps(view: View, column: None, is_forward: bool) -> View:
    """The rows on both sides of each step between time labels that goes back, or else forward."""
    compare, words = np.greater if is_forward else np.less, np.zeros(-(-len(view) // 64), "<u8")

    def known_times(run: Run) -> tuple[Indices, Array]:
        times = times_in(run, column)
        places = np.flatnonzero(~np.isnat(times))
        return run.start + places, times[places]

    step, last = config().labels_at_a_time, None
    with closing(scan(view, known_times, step=step, doing="finding rows", progress=shown_if_long(view))) as runs:
        for positions, times in runs:
            if last is not None:
                positions, times = np.append(last[0], positions), np.append(last[1], times)
            befores = np.flatnonzero(compare(times[1:], times[:-1]))
            rows = np.append(positions[befores], positions[befores + 1])
            np.bitwise_or.at(words, rows // 64, np.uint64(1) << (rows % 64).astype(np.uint64))
            last = positions[-1:], times[-1:]
    return view.with_rows(view.rows.pick(RowMask.smallest(words)))


def _passing(view: View, test: Callable[[Any], Mask], step: int | None = None) -> View:
    return kept_rows(view, test, step or scan_rows(view.store), "finding rows")


# Pickles hold these keys.
_SELECTORS: dict[str, Callable[..., View]] = {
    "stretches": _stretches,
    "among": _by_value(np.isin),
    "between": _by_value(_between),
    "beyond": _by_value(lambda values, limit: abs(values) >= limit),
    "missing": _by_value(np.isnan),
    "at times": _at_times,
    "around steps": _around_steps,
}
