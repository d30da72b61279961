"""Choosing rows to look at, so that a look reads a bounded amount whatever the layout."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.cache import BandedStore
from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.contract import Store
from mmapmatrix._store.runs import by_run

if TYPE_CHECKING:
    from mmapmatrix._matrix.matrix import Matrix

_READ_AHEAD_BYTES = 512 << 10  # what one touch of a cold map costs
_SHORT_RUN = 8  # single rows at even steps could fall in with a cycle in the data
_DECODING_COST = 2  # of a decoded byte against a mapped one


def spread_rows(matrix: "Matrix", most: int, runs: int, budget: int) -> NDArray[np.int64]:
    """Up to `most` rising positions, in evenly spread runs, that cost about `budget` bytes.

    There are at most `runs` of them, unless many short ones are affordable too.
    The first and last rows are among them, whatever they cost.
    """
    rows = len(matrix)
    if rows <= most and _cost(matrix, np.arange(rows)) <= budget:
        return np.arange(rows)
    most = min(most, rows)
    if most > _SHORT_RUN * runs:
        positions = _runs(rows, most // _SHORT_RUN, _SHORT_RUN)
        if _cost(matrix, positions) <= budget:
            return positions
    runs = min(runs, most)
    length = most // runs
    while True:
        positions = _runs(rows, runs, length)
        cost = _cost(matrix, positions)
        if cost <= budget or len(positions) <= 2:
            return positions
        # Shorter runs keep the spread, but save nothing once a run is within one read.
        if length > 1 and (runs <= 2 or _cost(matrix, _runs(rows, runs, length // 2)) < 0.75 * cost):
            length //= 2
        else:
            runs = max(runs // 2, 2)


def random_rows(rows: int, count: int, seed: int | None) -> NDArray[np.int64]:
    """`count` distinct positions, rising."""
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False, shuffle=False))


def spread_columns(width: int, most: int) -> NDArray[np.int64]:
    return _runs(width, min(width, most), 1)


def _runs(rows: int, runs: int, length: int) -> NDArray[np.int64]:
    starts = np.array([(rows - length) * run // max(runs - 1, 1) for run in range(runs)], np.int64)
    return (starts[:, np.newaxis] + np.arange(length)).reshape(-1)


def _cost(matrix: "Matrix", positions: NDArray[np.int64]) -> int:
    return _bytes_read(matrix._store, matrix._rows.take(positions), matrix._column_numbers)


def _bytes_read(store: Store, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> int:
    """About how many bytes come from the disk, or are decoded, for these cells of a cold file."""
    if not len(rows):
        return 0
    if isinstance(store, ConcatStore):
        parts = by_run(store.part_starts, rows)
        return sum(_bytes_read(store.parts[at], within, columns) for at, _, within in parts)
    if isinstance(store, BandedStore):
        ends = np.searchsorted(store.band_starts, rows, "right")
        band_rows = int((store.band_starts[ends] - store.band_starts[ends - 1]).max())
        return _DECODING_COST * _distinct(ends) * band_rows * store.row_bytes
    if store.array is None:
        touches = _distinct(rows * store.row_bytes // _READ_AHEAD_BYTES) * -(
            -store.row_bytes // _READ_AHEAD_BYTES
        )
    else:
        row_stride, column_stride = store.array.strides
        touches = _distinct(rows * row_stride // _READ_AHEAD_BYTES)
        touches *= _distinct(columns * column_stride // _READ_AHEAD_BYTES)
    return min(touches * _READ_AHEAD_BYTES, store.shape[0] * store.row_bytes)


def _distinct(values: NDArray[np.int64]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))  # np.unique imports numpy.ma, which is slow
