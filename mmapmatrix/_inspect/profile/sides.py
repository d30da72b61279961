"""What a profile says of the side columns, and its findings about them, from one scan."""

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, config
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.cells import side_texts
from mmapmatrix._inspect.profile.columns import COMMONEST, MOST_DISTINCT, missing_text, percent
from mmapmatrix._inspect.profile.findings import Finding
from mmapmatrix._inspect.profile.passes import holes_of
from mmapmatrix._inspect.profile.places import Origin
from mmapmatrix._inspect.profile.rules import missing_stretch
from mmapmatrix._inspect.profile.times import Course, gap_findings, is_in_stored_order
from mmapmatrix._native import kernels
from mmapmatrix._table.cells import hashes_of
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, SideType, TextColumn, column_of
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.view import View

_GLANCE = 4 * MOST_DISTINCT  # so many rows mostly show that a column has too many values to count


@dataclass(frozen=True)
class SideProfile:
    name: str
    position: int
    """How many columns of the array stand before it."""
    type: str
    present: int
    distinct: int | None
    """None for too many to count."""
    range: tuple[str, str] | None
    """The lowest and the highest value. Text has none."""
    commonest: list[tuple[str, int]]

    def texts(self, rows: int, most: int) -> dict[str, str]:
        """Its line by heading, as `ColumnProfiles.texts` gives one. The type stands in place of the commonest."""
        common = [f"{shortened(text, 16)} ({percent(count, self.present)})" for text, count in self.commonest[:most]]
        about = " to ".join(self.range) if self.range else ", ".join(common)
        return {
            "missing": missing_text(self.present, rows),
            "distinct": f">{MOST_DISTINCT:,}" if self.distinct is None else f"{self.distinct:,}",
            "commonest": f"{self.type}: {about}" if about else self.type,
        }


@dataclass(frozen=True)
class _Tally:
    present: int
    ends: Array
    """The lowest and the highest value, if there are any."""
    counts: Counter[Any] | None
    missing: kernels.Sequences
    """It has had NaN for each missing value, and zero for any other."""
    course: Course | None

    def merged(self, later: "_Tally") -> "_Tally":
        counts = None if self.counts is None or later.counts is None else self.counts + later.counts
        is_countable = counts is not None and len(counts) <= MOST_DISTINCT
        ends = _ends(np.append(self.ends, later.ends))
        self.missing.append(later.missing)
        course = Course.merge(self.course, later.course)
        return _Tally(self.present + later.present, ends, counts if is_countable else None, self.missing, course)


def profile_sides(view: View, origin: Origin, progress: bool | None) -> tuple[tuple[SideProfile, ...], list[Finding]]:
    sides = [side for side in view.schema.sides if side.key is not None]
    if not sides:
        return (), []
    # Without time labels, the first side column of times stands for them.
    is_timed = is_in_stored_order(view) and (view.index is None or view.index.dtype.kind != "M")
    clock = next((side.key for side in sides if is_timed and side.type.dtype.kind == "M"), None)
    step = config().labels_at_a_time
    tallies = reduce(
        view,
        lambda run: [_tally(run.read_side(side.key), run.start, side.key == clock) for side in sides],
        lambda earlier, later: list(map(_Tally.merged, earlier, later)),
        "profiling the side columns",
        edges=[0, *(run.stop for run in view.bounded_runs(step))],
        run_bytes=64 * step,
        progress=progress,
    )
    profiles, findings = [], list[Finding]()
    for side, tally in zip(sides, tallies, strict=True):
        name = side.key or ""
        profiles.append(_profile(name, side.position, side.type, tally))
        if tally.course:
            findings += gap_findings(view, origin, name, tally.course)
        if hit := missing_stretch(view, holes_of(tally.missing, 1)[0], tally.present):
            findings.append(hit.finding(origin, name, name))
    return tuple(profiles), findings


def _tally(column: HeldColumn, start: int, is_clock: bool) -> _Tally:
    is_missing = column.is_missing()
    marks = np.zeros((len(column), 1), np.float32)
    marks[is_missing] = np.nan
    missing = kernels.Sequences(marks, 1)
    kernels.read_pieces(marks, start, 0, [missing])
    rows, counts = np.flatnonzero(~is_missing), None
    keys = hashes_of(column) if isinstance(column, TextColumn) else column.values[rows]
    ends = _ends(keys[:0] if column.type.is_text else keys)
    if len(np.unique(keys[:_GLANCE])) <= MOST_DISTINCT:
        _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
        if len(firsts) <= MOST_DISTINCT:
            counts = Counter(dict(zip(column.take(rows[firsts]), sizes.tolist(), strict=True)))
    return _Tally(len(rows), ends, counts, missing, Course.of(column.values, start) if is_clock else None)


def _ends(values: Array) -> Array:
    return values[[values.argmin(), values.argmax()]] if len(values) else values


def _profile(name: str, position: int, type: SideType, tally: _Tally) -> SideProfile:
    def spelled(values: Array) -> list[str]:
        column = column_of(values) if type.is_text else NumberColumn(values, type)
        return [text or "" for text in side_texts(column)]

    repeated = [(value, count) for value, count in (tally.counts or {}).items() if count > 1]
    repeated = heapq.nsmallest(COMMONEST, repeated, key=lambda item: (-item[1], item[0]))
    texts = spelled(np.array([value for value, _ in repeated], type.dtype))
    profile = SideProfile(
        name,
        position,
        str(type),
        tally.present,
        None if tally.counts is None else len(tally.counts),
        None,
        [(text, count) for text, (_, count) in zip(texts, repeated, strict=True)],
    )
    if not len(tally.ends):
        return profile
    lowest, highest = spelled(tally.ends)
    return replace(profile, range=(lowest, highest))
