"""Any stretch of the merged order of sorted runs, found without merging what comes before it.

The keys of every few rows of each run stay in memory, as its *marks*. Their order says, to within a step of
each run, where a stretch lies. Those rows are read and sorted, and the surplus at both ends is dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Indices
from mmapmatrix._convert.rearranging.keys import Keys
from mmapmatrix._convert.rearranging.runs import RowFile, Rows


@dataclass(frozen=True)
class Run:
    rows: range
    """In its file."""
    step: int
    marks: Rows
    """The keys of the rows 0, step, 2 * step, ..."""


class Merge:
    """Of rows with equal keys, those of an earlier run come first."""

    def __init__(self, file: RowFile, runs: Sequence[Run], keys: Keys) -> None:
        self.file, self.runs, self.keys = file, runs, keys
        order = keys.of_marks().order(Rows.joined([run.marks for run in runs]))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        self._mark_ranks = np.split(ranks, np.cumsum([len(run.marks) for run in runs])[:-1])
        blocks = np.concatenate([_block_sizes(run) for run in runs])[order]
        self._most_before = np.cumsum(blocks) - blocks
        """For each mark in order, no more rows than this come before it, and no fewer than this less `_doubt`."""
        self._doubt = sum(run.step - 1 for run in runs)

    def __len__(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    def load(self, part: range) -> tuple[Rows, Indices]:
        """Some rows, and which of them make up `part` of the merged order."""
        first = np.searchsorted(self._most_before, part.start, "right") - 1
        stop = np.searchsorted(self._most_before, part.stop + self._doubt)
        ranges, before = [], 0
        for run, ranks in zip(self.runs, self._mark_ranks, strict=True):
            start = max(int(np.searchsorted(ranks, first, "right")) - 1, 0) * run.step
            ranges.append(run.rows[start : int(np.searchsorted(ranks, stop)) * run.step])
            before += start
        rows = self.file.read(ranges)
        return rows, self.keys.order(rows)[part.start - before : part.stop - before]


def _block_sizes(run: Run) -> Indices:
    return np.minimum(len(run.rows) - np.arange(0, len(run.rows), run.step), run.step)
