"""Time labels that repeat or go back."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, config
from mmapmatrix._display.findings import Finding
from mmapmatrix._matrix.index import require_index
from mmapmatrix._matrix.scan import even_edges, scan_numbered
from mmapmatrix._matrix.scans.profiling.wording import first_at, row_name, rows_and_share
from mmapmatrix._matrix.view import View
from mmapmatrix._table.side_columns import name_of_labels

_EXAMPLES = 64


@dataclass
class _Steps:
    """Those of one direction, from a label to the next that is not NaT."""

    count: int = 0
    examples: list[list[int]] = field(default_factory=list)
    """The first few: the positions before and after each."""


def time_findings(view: View, is_key: Mask, changes: Indices, progress: bool | None) -> Iterator[Finding]:
    """`is_key` marks the columns that could name a series, and `changes` counts the steps at which each changes.

    Several series in one table, such as the readings of many meters, repeat their times or go back with good reason.
    """
    index = view.index
    if index is None or index.dtype.kind != "M" or len(view) < 2 or view.rows.spread is None:
        return
    back, same, forward = _count_steps(view, progress)
    name, steps = name_of_labels(index.name), back.count + same.count + forward.count
    has_key = name not in view.by_name  # or else the name would mean that column
    is_newest_first = back.count > 9 * forward.count
    wrong = forward if is_newest_first else back
    if wrong.count and not _parts_series(view, is_key & (changes <= 2 * wrong.count), wrong):
        (before, after), *_ = wrong.examples
        times = "once" if wrong.count == 1 else f"{wrong.count:,} times"
        turn = "run from the newest, but go forward" if is_newest_first else "go back"
        text = f"The time labels {turn} {times}, {first_at(view, after, wrong.count)}"
        text += f", after {row_name(view, before)}. To "
        if has_key:
            parts = f"{text}sort them: ", f"mm.convert(m, 'sorted.npy', sort_by={name!r})"
        else:
            parts = f"{text}look: ", f"m.select(slice({before}, {after + 1}))"
        yield Finding("time_goes_back", name, parts)
    if same.count and not (3 * same.count >= steps and _parts_series(view, is_key, same)):
        after = same.examples[0][1]
        text = f"The time label of {rows_and_share(same.count, len(view))} repeats the one before"
        label = repr(str(index[after]))
        code = f"m.filter({{{name!r}: {label}}})" if has_key else f"m.select(m.index == {label})"
        yield Finding("time_repeats", name, (f"{text}, {first_at(view, after, same.count)}. To look: ", code))


def _parts_series(view: View, is_candidate: Mask, steps: _Steps) -> bool:
    """Whether one of the candidate columns changes at each of these steps."""
    columns = np.flatnonzero(is_candidate)[:_EXAMPLES]
    before, after = (view.read(rows, columns) for rows in np.transpose(steps.examples))
    return bool((before != after).all(axis=0).any())


def _count_steps(view: View, progress: bool | None) -> tuple[_Steps, _Steps, _Steps]:
    """Those that go back, stay and go forward."""

    def read(start: int, run: View) -> tuple[Indices, Array]:
        times = require_index(run.index)[:]
        places = np.flatnonzero(~np.isnat(times))
        return start + places, times.view(np.int64)[places]

    found = _Steps(), _Steps(), _Steps()
    positions = times = np.empty(0, np.int64)
    edges = even_edges(view, config.LABELS_AT_A_TIME)
    with closing(
        scan_numbered(view, read, edges=edges, doing="profiling the labels", progress=progress)
    ) as runs:
        for more_positions, more_times in runs:
            positions, times = np.append(positions[-1:], more_positions), np.append(times[-1:], more_times)
            for steps, compare in zip(found, (np.less, np.equal, np.greater), strict=True):
                places = np.flatnonzero(compare(times[1:], times[:-1]))
                steps.count += len(places)
                steps.examples += [
                    positions[at : at + 2].tolist() for at in places[: _EXAMPLES - len(steps.examples)]
                ]
    return found
