"""Cutting a view into series: runs of rows that follow each other in time, within which sequences stay."""

from __future__ import annotations

import datetime
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import Array, Indices, config, quoted, require
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.rows import RowMap
from mmapmatrix._store.store import Store
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.quantiles import values_at_ranks
from mmapmatrix._view.reduce import Run, scan
from mmapmatrix._view.splits import is_drawn_at_random
from mmapmatrix._view.time_order import times_of, times_to_cut_by
from mmapmatrix._view.view import View

Gap = int | Literal[False] | None
"""The longest step within a sequence, in nanoseconds. False takes the rows as they come, and None is the default."""

_USUAL_STEPS_IN_A_GAP = 10
_AS_THEY_COME = "pass max_gap=False to take the rows as they come"


def checked_gap(max_gap: Any) -> Gap:
    if max_gap is None or max_gap is False:
        return max_gap
    # A bare number has no unit, and pandas would take it for nanoseconds.
    if isinstance(max_gap, str) and any(map(str.isalpha, max_gap)):
        max_gap = require("pandas", "notebook").Timedelta(max_gap)
    if isinstance(max_gap, datetime.timedelta):
        max_gap = max_gap.to_timedelta64() if hasattr(max_gap, "to_timedelta64") else np.timedelta64(max_gap)
    if not isinstance(max_gap, np.timedelta64) or np.datetime_data(max_gap.dtype)[0] in ("generic", "Y", "M"):
        raise TypeError(f'max_gap is a length of time, such as "2h" or a timedelta, or else False, not {max_gap!r}')
    if (ticks := int(max_gap.astype(np.int64))) <= 0:
        raise ValueError(f"max_gap must be positive, not {max_gap}")
    return ticks * _nanoseconds_in_tick(max_gap.dtype)


def cut_into_series(view: View, edges: Indices, groups: list[str], span: int, gap: Gap) -> tuple[Indices, Gap]:
    """The edges of the groups with one more at each gap in time, and the longest step that was allowed.

    `span` is the rows of a sequence with its horizon.
    """
    if gap is False or span == 1 or len(view) < 2:
        return edges, gap
    if is_drawn_at_random(view.base.rows):
        raise ValueError(
            "these rows were drawn at random, so their sequences would skip the rows in between; for a time series, "
            f"use split(random=False), folds(walk_forward=True) or split(groups=...), or {_AS_THEY_COME}"
        )
    if (index := times_to_cut_by(view)) is None:
        _refuse_holes(view.base.rows, edges, span)
        return edges, gap
    steps, tick = _Steps(view, edges, groups, name_of_labels(index.name)), _nanoseconds_in_tick(index.dtype)
    count, shortest, longest = steps.survey()
    if gap is None and count:
        middle = np.array([(count - 1) // 2, count // 2]) + (len(view) - count)  # after the steps of 0
        low, high = (shortest, longest) if shortest == longest else values_at_ranks(View(steps), middle).tolist()
        gap = _USUAL_STEPS_IN_A_GAP * (low + high) * tick // 2
    if gap is None or longest * tick <= gap:
        return edges, gap
    return np.union1d(edges, steps.longer_than(gap // tick)), gap


def _nanoseconds_in_tick(dtype: np.dtype[Any]) -> int:
    unit, count = np.datetime_data(dtype)
    return int(np.timedelta64(count, unit).astype("m8[ns]").astype(np.int64))  # type: ignore[call-overload]


def _refuse_holes(rows: RowMap, edges: Indices, span: int) -> None:
    """Without times, rows that a view leaves out of a group may or may not be a gap.

    A view of every n-th row of a group has no holes, nor has one in the user's order.
    """
    if rows.spread in (None, 1):
        return
    is_served = np.diff(edges) >= span
    starts, ends = edges[:-1][is_served], edges[1:][is_served] - 1
    firsts = rows.take(starts)
    steps = rows.take(starts + 1) - firsts
    if uneven := int(np.count_nonzero(rows.take(ends) - firsts != steps * (ends - starts))):
        raise ValueError(
            f"this view leaves out rows of the file in the middle of {uneven:,} of its {len(starts):,} series, and has "
            "no time index to tell whether those are gaps; convert with the times as index_col, or add a column that "
            f"changes at each gap to groups, such as the one that the rows were split by, or {_AS_THEY_COME}"
        )


class _Steps(Store):
    """The ticks from the row above to each row of a view, as one column. A group's first row has 0."""

    format = "computed"
    files = ()

    def __init__(self, view: View, edges: Indices, groups: list[str], name: str) -> None:
        self._view, self._edges, self._groups, self._name = view, edges, groups, name
        self.shape, self.dtype, self.metadata = (len(view), 1), np.dtype(np.uint64), Metadata()

    def read(self, start: int, stop: int) -> Array:
        times = times_of(self._view.select(slice(max(start - 1, 0), stop))).view(np.int64)
        times = times if start else np.append(times[:1], times)
        steps, goes_back = np.diff(times).view(np.uint64), times[1:] < times[:-1]
        firsts = self._edges[slice(*np.searchsorted(self._edges, [start, stop]))] - start
        steps[firsts], goes_back[firsts] = 0, False
        if goes_back.any():
            raise self._going_back(start + int(goes_back.argmax()))
        return steps.reshape(-1, 1)

    def take(self, rows: Indices) -> Array:
        first = int(rows.min()) if len(rows) else 0
        return self.read(first, int(rows.max(initial=-1)) + 1)[rows - first]

    def survey(self) -> tuple[int, int, int]:
        """How many steps are positive, and the shortest and the longest of those."""

        def measure(run: Run) -> tuple[int, int, int] | None:
            steps = run.read()
            steps = steps[steps > 0]
            return (len(steps), int(steps.min()), int(steps.max())) if len(steps) else None

        counts, shortest, longest = zip(*(list(filter(None, self._scan(measure))) or [(0, 0, 0)]), strict=True)
        return sum(counts), min(shortest), max(longest)

    def longer_than(self, ticks: int) -> Indices:
        return np.concatenate(self._scan(lambda run: run.start + np.flatnonzero(run.read() > np.uint64(ticks))))

    def _scan(self, work: Any) -> list[Any]:
        return list(scan(View(self), work, doing="reading times", step=config().labels_at_a_time))

    def _going_back(self, position: int) -> ValueError:
        several = "" if self._groups else "if the table has several series, name their column in groups; "
        return ValueError(
            f"the time in {quoted(self._name)} goes back in row {position:,}, but a sequence runs forwards; {several}"
            f"sort the rows with convert(..., sort_by={[*self._groups, self._name]!r}), or {_AS_THEY_COME}"
        )
