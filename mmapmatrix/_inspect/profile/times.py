"""The findings about a table's times: labels that go back, and gaps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, config, quoted
from mmapmatrix._inspect.cells import side_texts
from mmapmatrix._inspect.profile.findings import Finding, first_at, row_name
from mmapmatrix._inspect.profile.gaps import Spans, duration_in_words, gaps_in
from mmapmatrix._inspect.profile.places import Origin, Place, times_in
from mmapmatrix._table.side_columns import NumberColumn, name_of_labels
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.view import View

_EXAMPLES = 64


@dataclass(frozen=True)
class _Steps:
    """The steps of one direction, each from a time to the next that is not NaT."""

    count: int = 0
    examples: list[list[int]] = field(default_factory=list)
    """For the first few steps, the positions before and after each."""

    @classmethod
    def both_ways(cls, positions: Indices, ticks: Indices) -> tuple[_Steps, _Steps]:
        """Those that go back, and those that go forward."""
        back, forward = (np.flatnonzero(compare(ticks[1:], ticks[:-1])) for compare in (np.less, np.greater))
        return cls._at(back, positions), cls._at(forward, positions)

    @classmethod
    def _at(cls, places: Indices, positions: Indices) -> _Steps:
        return cls(len(places), [positions[at : at + 2].tolist() for at in places[:_EXAMPLES]])

    def __add__(self, later: _Steps) -> _Steps:
        return _Steps(self.count + later.count, (self.examples + later.examples)[:_EXAMPLES])


@dataclass(frozen=True)
class Course:
    """How the times of some rows run."""

    back: _Steps
    forward: _Steps
    ends: Indices
    """The positions of the first and the last row that have a time."""
    end_ticks: Indices
    spans: Spans | None
    """None where the times are in no order at all, as dates of birth are, so that they are no series."""

    @classmethod
    def of(cls, times: Array, start: int) -> Course | None:
        """That of the run at `start`, or None if all its times are missing."""
        ticks, positions = times.view(np.int64), np.arange(start, start + len(times))
        if (is_missing := np.isnat(times)).any():
            ticks, positions = ticks[~is_missing], positions[~is_missing]
        if not len(ticks):
            return None
        back, forward = _Steps.both_ways(positions, ticks)
        is_series = min(back.count, forward.count) <= 0.4 * len(ticks) or len(ticks) < 100
        spans = Spans.of(np.sort(ticks) if back.count else ticks, start) if is_series else None
        return cls(back, forward, positions[[0, -1]], ticks[[0, -1]], spans)

    @staticmethod
    def merge(earlier: Course | None, later: Course | None) -> Course | None:
        if earlier is None or later is None:
            return earlier or later
        positions, ticks = np.append(earlier.ends, later.ends), np.append(earlier.end_ticks, later.end_ticks)
        back, forward = _Steps.both_ways(positions[1:3], ticks[1:3])
        return Course(
            earlier.back + back + later.back,
            earlier.forward + forward + later.forward,
            positions[::3],
            ticks[::3],
            earlier.spans and later.spans and earlier.spans.merged(later.spans),
        )


def is_in_stored_order(view: View) -> bool:
    """Whether the order of a view's rows is the file's, so that it says something about the data."""
    return len(view) > 1 and view.rows.spread is not None


def label_findings(
    view: View, origin: Origin, is_key: Mask, changes: Indices, progress: bool | None
) -> Iterator[Finding]:
    """The findings about time labels. `is_key` marks the columns that could name a series, and `changes` counts their
    changes.

    Several series in one table, such as the readings of many meters, go back in time with good reason.
    """
    if view.index is None or view.index.dtype.kind != "M" or not is_in_stored_order(view):
        return
    step = config().labels_at_a_time
    course = reduce(
        view,
        lambda run: Course.of(times_in(run, None), run.start),
        Course.merge,
        "profiling the labels",
        step=step,
        run_bytes=48 * step,
        progress=progress,
    )
    if course is None:
        return
    name, is_newest_first = name_of_labels(view.index.name), course.back.count > 9 * course.forward.count
    wrong = course.forward if is_newest_first else course.back
    if wrong.count and not _parts_series(view, is_key & (changes <= 2 * wrong.count), wrong):
        (before, after), *_ = wrong.examples
        times = "once" if wrong.count == 1 else f"{wrong.count:,} times"
        turn = "run from the newest, but go forward" if is_newest_first else "go back"
        text = f"The time labels {turn} {times}, {first_at(view, after, wrong.count)}"
        text += f", after {row_name(view, before)}. To "
        if name in view.by_name:  # the name would mean that column
            parts = f"{text}look: ", f"m.select(slice({before}, {after + 1}))"
        else:
            parts = f"{text}sort them: ", f"mm.convert(m, 'sorted.npy', sort_by={name!r})"
        yield Finding("time_goes_back", name, parts, Place(origin, after, None, "around steps", (is_newest_first,)))
    yield from gap_findings(view, origin, None, course)


def _parts_series(view: View, is_candidate: Mask, steps: _Steps) -> bool:
    """Whether one of the candidate columns changes at each of these steps."""
    columns = np.flatnonzero(is_candidate)[:_EXAMPLES]
    before, after = (view.read(rows, columns) for rows in np.transpose(steps.examples))
    return bool((before != after).all(axis=0).any())


def gap_findings(view: View, origin: Origin, key: str | None, course: Course) -> Iterator[Finding]:
    """The finding about the gaps in a side column, or with None in the labels."""
    type = view.side_columns[key].type
    if course.spans is None or not (gaps := gaps_in(course.spans, type.dtype, type.zone)):
        return
    longest, name = gaps[0], name_of_labels(view.store.metadata.index_name) if key is None else key
    times = times_in(view.select(slice(longest.run_start, longest.run_start + config().labels_at_a_time)), key)
    row = longest.run_start + int(np.flatnonzero(times == longest.before)[-1])
    before, after = side_texts(NumberColumn(np.array([longest.before, longest.after]), type))
    text = f"{quoted(name)} has no rows for {duration_in_words(longest.seconds)}, between {before} and {after}"
    text += f". That is the longest of {len(gaps):,} gaps" * (len(gaps) > 1)
    words = f"{text}. To look: ", f"m.select(slice({max(row - 2, 0)}, {row + 4}))"
    edges = np.array([[gap.before, gap.after] for gap in gaps]).reshape(-1)
    yield Finding("time_gap", name, words, Place(origin, row, key, "at times", (edges,)))
