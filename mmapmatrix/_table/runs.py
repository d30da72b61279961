"""Rows that are spread over consecutive runs, such as the files of one matrix."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Indices


def by_run(starts: Indices, rows: Indices) -> Iterator[tuple[int, NDArray[np.intp], Indices]]:
    """For each run with some of `rows`: its number, their places in `rows`, and their places in the run.

    `starts` has the first row of each run, and then the row count. A run may be empty.
    """
    if not len(rows):
        return
    runs = np.searchsorted(starts, rows, "right") - 1
    order = np.argsort(runs.astype(np.min_scalar_type(len(starts))), kind="stable")  # a radix sort
    runs = runs[order]
    within = rows[order] - starts[runs]
    bounds = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(rows)]
    for run, start, stop in zip(runs[bounds[:-1]].tolist(), bounds, bounds[1:], strict=False):
        yield run, order[start:stop], within[start:stop]
