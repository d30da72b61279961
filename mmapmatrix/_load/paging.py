"""Bringing a window's rows into memory, and letting them go."""

import ctypes
import functools
import os
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Indices, cached_property, ordered_map, tuning
from mmapmatrix._matrix.join_store import base_of
from mmapmatrix._matrix.scan import can_stay_mapped
from mmapmatrix._matrix.view import View
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._order.windows import Tiling, Window, past_chunks
from mmapmatrix._store.row_tables import Ranges, ranges_within, rows_in

_PROBED_ROWS = 256
_LEAST_TRIMMED_BYTES = 32 << 20


class Pager:
    """Knows which stored rows lie under the windows of one view. Nothing here changes the order."""

    def __init__(self, view: View) -> None:
        view = base_of(view)
        self._store, self._rows = view.store, view.rows
        self._spread, self._chunks = self._rows.spread, self._store.chunks
        row_bytes = self._store.row_bytes
        self.chunk_bytes = int(np.diff(self._chunks).max(initial=0)) * row_bytes
        chunks = self._chunks[:0]
        if self._spread is not None and len(self._chunks):
            chunks = self._rows.count_below(self._chunks.reshape(-1)).reshape(-1, 2)
            chunks = chunks[chunks[:, 0] < chunks[:, 1]]
        self.tiling = Tiling.of(len(view), row_bytes, self._spread or Fraction(1), chunks, self.chunk_bytes)
        self.can_stay = can_stay_mapped(self._store)

    def fetch(
        self, window: Window, threads: int, is_stopped: Callable[[], bool]
    ) -> tuple[RowTable | None, Ranges]:
        """A table of the window's rows, and what to release afterwards. No table: read them as they come."""
        mapped, nothing = self._store.mapped_rows, self._chunks[:0]
        if window.size > self.tiling.window_rows:
            return mapped, nothing
        ranges = self._spanned_ranges(window)
        if mapped is not None and self.can_stay and (ranges is None or self._seems_cached(mapped, ranges)):
            return mapped, nothing
        if ranges is None:
            ranges = self._exact_ranges(window)
        if mapped is not None:
            for start in range(0, len(ranges), 256):
                if not is_stopped():
                    mapped.request(ranges[start : start + 256])
            return mapped, nothing if self.can_stay else ranges

        def hold(piece: Ranges) -> RowTable:
            table = self._store.hold(piece)
            table.request(piece)
            return table.within(int(piece[0, 0]), int(piece[-1, 1]))

        pieces = (piece for piece in self._pieces(ranges) if not is_stopped())
        with closing(ordered_map(hold, pieces, threads)) as held:
            tables = list(held)
        joined = RowTable.join(tables, [0] * len(tables)) if tables else None
        return joined, nothing if self.can_stay else ranges

    def give_back_memory(self) -> None:
        """After a pass. glibc keeps freed windows for the threads that decoded them, and the next pass has others."""
        is_large = self._store.shape[0] * self._store.row_bytes >= _LEAST_TRIMMED_BYTES
        if is_large and self.chunk_bytes and (trim := _malloc_trim()):
            trim(0)

    def _seems_cached(self, table: RowTable, ranges: Ranges) -> bool:
        """By a sample. Asking for pages that are there costs a tenth of what gathering their rows does."""
        rows = _every(-(-int(np.diff(ranges).sum()) // _PROBED_ROWS), ranges)
        return self._sees_cache and table.is_cached(np.column_stack([rows, rows + 1]))

    @cached_property
    def _sees_cache(self) -> bool:
        """To a process that may not write a file, Linux reports every page of it as cached."""
        return all(os.access(file.path, os.W_OK) for file in self._store.files)

    def _spanned_ranges(self, window: Window) -> Ranges | None:
        """From the first row to the last of each run, unless that takes in too many others."""
        if self._spread is None:
            return None
        order = np.argsort(window.runs.firsts)
        firsts = window.runs.firsts[order]
        lasts = firsts + window.runs.lengths[order] - 1
        ranges = np.column_stack([self._rows.take(firsts), self._rows.take(lasts) + 1])
        spanned = int(np.diff(ranges).sum())
        is_tight = spanned == window.size or spanned * self._store.row_bytes <= 1.05 * tuning.WINDOW_BYTES
        return ranges if is_tight else None

    def _exact_ranges(self, window: Window) -> Ranges:
        firsts = window.runs.firsts
        rows = np.sort(self._rows.take(rows_in(np.column_stack([firsts, firsts + window.runs.lengths]))))
        gaps = np.flatnonzero(np.diff(rows) > 1)
        return np.column_stack([rows[np.append(0, gaps + 1)], rows[np.append(gaps, -1)] + 1])

    def _pieces(self, ranges: Ranges) -> list[Ranges]:
        """`ranges` in parts for threads to decode, with no chunk in two of them."""
        step = max(tuning.DECODE_BYTES // self._store.row_bytes, 1)
        cuts = past_chunks(_every(step, ranges)[1:], self._chunks)
        edges = [0, *cuts.tolist(), self._store.shape[0]]
        pieces = (ranges_within(ranges, edges[at], edges[at + 1]) for at in range(len(edges) - 1))
        return [piece for piece in pieces if len(piece)]


@functools.cache
def _malloc_trim() -> Callable[[int], int] | None:
    return getattr(ctypes.CDLL(None), "malloc_trim", None)


def _every(step: int, ranges: Ranges) -> Indices:
    """Every `step`-th of the rows in `ranges`."""
    ends = np.cumsum(np.diff(ranges))
    places = np.arange(0, ends[-1], step)
    at = np.searchsorted(ends, places, "right")
    return np.asarray(ranges[at, 1] - (ends[at] - places))
