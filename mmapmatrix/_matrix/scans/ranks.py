"""The values that would stand at given ranks if each column were sorted. They are found by counting, in a few scans."""

from contextlib import closing

import numpy as np

from mmapmatrix._base import Array, Indices, ordered_map
from mmapmatrix._matrix.scans.column_scans import ColumnScans, counting_bytes, thread_count, values_of_keys
from mmapmatrix._native import kernels

_LEAST_BINS = 4096  # with fewer, a column of float64 would need more scans
_RANK_BYTES = 256  # for each thread
_NARROWED_TOGETHER = 16  # columns


def least_column_bytes(rows: int, ranks: int) -> int:
    """The memory that the search needs for a column."""
    return max(min(16 * rows, 8 * _LEAST_BINS * thread_count()), _RANK_BYTES * (ranks + 1) * thread_count())


class RankSearch:
    """Give `kernel` every row once, and then call `finish`. The first scan is the caller's, so that it can do more."""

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
