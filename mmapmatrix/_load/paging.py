"""Bringing a window's rows into memory, and letting them go."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Bytes, Indices, Stopped, cached_property, config, machine, ordered_map, system
from mmapmatrix._base.ranges import Runs
from mmapmatrix._base.threads import start_task
from mmapmatrix._load.direct_reads import DirectReader
from mmapmatrix._load.order import Tiling, Window, past_chunks
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Ranges, are_cached, ranges_within, rows_in
from mmapmatrix._view.reduce import can_stay_mapped
from mmapmatrix._view.view import View

MOST_WINDOWS = 2
_CACHED_SHARE = 0.9  # of free memory. A view of up to so much is left to the page cache
_BUFFERED_SHARE = 0.8  # of free memory, at most, for the buffers and what is cached beside them
_PROBED_ROWS = 256
_LEAST_TRIMMED_BYTES = 32 << 20


class Fetched(NamedTuple):
    table: RowTable | None
    """A table of a window's rows. With none, they are read as they come."""
    ranges: Ranges
    """The rows to release afterwards."""
    buffer: Bytes | None = None
    """The buffer to give back to the `DirectReader` afterwards."""


class Pager:
    """Fetches the stored rows that lie under the windows of one view. Nothing here changes the order."""

    def __init__(self, view: View) -> None:
        view = view.base
        view.store.require_whole()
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
        self.is_all_mapped = self.can_stay and self._store.mapped_rows is not None

    def direct_reader(self, threads: int, world_size: int) -> DirectReader | None:
        """A reader for one pass, if the page cache cannot keep the view and there is memory for the windows instead."""
        if self.can_stay or not self._store.maps or not len(self._rows):
            return None
        # In doubt, all the ranks count as being here: too many buffers would get one of them killed.
        free, buffers = (machine.free_memory(), MOST_WINDOWS * config().window_bytes * machine.local_ranks(world_size))
        rows, row_bytes = self._store.shape[0], self._store.row_bytes
        spanned = rows if self._spread is None else len(self._rows) * self._spread
        size = min(float(spanned * row_bytes), len(self._rows) * (row_bytes + system.PAGE_BYTES))
        if size <= _CACHED_SHARE * free or buffers > _BUFFERED_SHARE * free:
            return None
        # What memory is left keeps the first rows. They stay for later epochs, as no others push them out.
        kept = max(_BUFFERED_SHARE * free - buffers, 0) / size
        if self._spread is None:
            first_row = int(kept * rows)
        else:
            first_row = int(self._rows.take(np.array([int(kept * len(self._rows))]))[0])
        return DirectReader(self._store.maps, first_row, self._sees_cache, threads)

    def fetch(
        self, window: Window, threads: int, is_stopped: Callable[[], bool], reader: DirectReader | None
    ) -> Fetched:
        self._store.require_whole()
        table, nothing = self._store.mapped_rows, self._chunks[:0]
        positions = Runs.covering(*window.runs.ranges.T).ranges
        # Windows of sequences vary in size, and a mapped one that is somewhat large costs only page cache.
        if _count(positions) > self.tiling.window_rows * (1 if table is None else 2):
            return Fetched(table, nothing)
        ranges = self._spanned_ranges(positions)
        if table is not None and self.can_stay and (ranges is None or self._seems_cached(table, ranges)):
            return Fetched(table, nothing)
        if ranges is None:
            ranges = self._exact_ranges(positions)
        if table is None:
            table = self._decode(ranges, threads, is_stopped, requests=reader is None)
            if reader is None:
                return Fetched(table, nothing if self.can_stay else ranges)
        table, buffer = (table, None) if reader is None else reader.read(table, ranges)
        for start in range(0, len(ranges), 256):
            if not is_stopped():
                table.request(ranges[start : start + 256])
        return Fetched(table, nothing if self.can_stay else ranges, buffer)

    def give_back_memory(self) -> None:
        """Trim the heap after a pass. glibc keeps freed windows for the threads that decoded them."""
        is_large = self._store.shape[0] * self._store.row_bytes >= _LEAST_TRIMMED_BYTES
        if is_large and self.chunk_bytes:
            system.trim_heap()

    def _decode(self, ranges: Ranges, threads: int, is_stopped: Callable[[], bool], requests: bool) -> RowTable:
        """A table of these rows, decoded on threads. With `requests`, any mapped parts are read meanwhile."""

        def hold(piece: Ranges) -> RowTable:
            table = self._store.hold(piece)
            if requests:
                table.request(piece)
            return table.within(int(piece[0, 0]), int(piece[-1, 1]))

        pieces = (piece for piece in self._pieces(ranges) if not is_stopped())
        with closing(ordered_map(hold, pieces, threads)) as held:
            tables = list(held)
        if is_stopped():
            raise Stopped
        return RowTable.join(tables, [0] * len(tables))

    def _seems_cached(self, table: RowTable, ranges: Ranges) -> bool:
        """Whether a sample of these rows is cached.

        Asking for pages that are there costs a tenth of gathering their rows.
        """
        rows = _every(-(-_count(ranges) // _PROBED_ROWS), ranges)
        return self._sees_cache and bool(are_cached(table, np.column_stack([rows, rows + 1])).all())

    @cached_property
    def _sees_cache(self) -> bool:
        return all(system.sees_cached_pages(file.path) for file in self._store.files)

    def _spanned_ranges(self, positions: Ranges) -> Ranges | None:
        """The rows from the first to the last of each run of positions. None if that takes in too many others."""
        if self._spread is None:
            return None
        firsts, lasts = np.ascontiguousarray(positions[:, 0]), positions[:, 1] - 1
        ranges = np.column_stack([self._rows.take(firsts), self._rows.take(lasts) + 1])
        spanned = _count(ranges)
        is_tight = spanned == _count(positions) or spanned * self._store.row_bytes <= 1.05 * config().window_bytes
        return ranges if is_tight else None

    def _exact_ranges(self, positions: Ranges) -> Ranges:
        rows = np.sort(self._rows.take(rows_in(positions)))
        gaps = np.flatnonzero(np.diff(rows) > 1)
        return np.column_stack([rows[np.append(0, gaps + 1)], rows[np.append(gaps, -1)] + 1])

    def _pieces(self, ranges: Ranges) -> list[Ranges]:
        """`ranges` in parts for threads to decode, with no chunk in two of them."""
        step = max(config().decode_bytes // self._store.row_bytes, 1)
        cuts = past_chunks(_every(step, ranges)[1:], self._chunks)
        edges = [0, *cuts.tolist(), self._store.shape[0]]
        pieces = (ranges_within(ranges, edges[at], edges[at + 1]) for at in range(len(edges) - 1))
        return [piece for piece in pieces if len(piece)]


def _count(ranges: Ranges) -> int:
    return int(np.diff(ranges).sum())


def _every(step: int, ranges: Ranges) -> Indices:
    """Every `step`-th of the rows in `ranges`."""
    ends = np.cumsum(np.diff(ranges))
    places = np.arange(0, ends[-1], step)
    at = np.searchsorted(ends, places, "right")
    return np.asarray(ranges[at, 1] - (ends[at] - places))


# ---- The thread that keeps the next window coming while this one is served.


@dataclass(eq=False)
class HeldWindow:
    """A window whose rows are the ones from `start` on in what a pass serves."""

    window: Window
    start: int
    table: RowTable | None
    ranges: Ranges
    buffer: Bytes | None
    unserved: int


class WindowQueue:
    """Holds at most two windows, and lets go of one as soon as all its rows are gathered."""

    def __init__(self, pager: Pager, windows: Iterator[Window], threads: int, world_size: int = 1) -> None:
        self._pager, self._windows, self._threads = pager, windows, threads
        self._reader = pager.direct_reader(threads, world_size)
        self._changed = threading.Condition()
        self._held: list[HeldWindow] = []
        self._borrowers: set[int] = set()
        self._error: BaseException | None = None
        self._is_stopped = self._has_failed = False
        self._process = os.getpid()
        self._fetcher = start_task(self._run)

    @contextmanager
    def borrow(self, start: int, stop: int) -> Iterator[tuple[HeldWindow, int]]:
        """Wait for the window with the row served at `start`, to gather so many of the rows up to `stop`."""
        with self._changed:
            while (held := self._window_at(start)) is None:
                self._changed.wait()
            self._borrowers.add(threading.get_ident())
        try:
            rows = min(stop, held.start + len(held.window)) - start
            yield held, rows
            self._served(held, rows)
        except BaseException:
            with self._changed:  # this window will never be let go of, so whoever waits for a later one waits in vain
                self._has_failed = True
                self._changed.notify_all()
            raise
        finally:
            with self._changed:
                self._borrowers.remove(threading.get_ident())
                if self._is_stopped:
                    self._changed.notify_all()

    def stop(self) -> None:
        """Once this returns, no other thread is in native code, however slow the disk, and no window is held."""
        if os.getpid() == self._process:  # a forked process has none of the threads to wait for
            with self._changed:
                self._is_stopped = True
                if self._reader is not None:
                    self._reader.stop()
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._borrowers <= {threading.get_ident()})
            self._fetcher.wait()
        self._set_read_ahead(self._held, True)
        # A traceback may keep this queue alive for long, as our own error's does until the next full collection.
        self._error = self._reader = None
        for held in self._held:
            held.table = held.buffer = None

    def _window_at(self, place: int) -> HeldWindow | None:
        if self._is_stopped:
            raise Stopped
        for held in self._held:
            if held.start <= place < held.start + len(held.window):
                return held
        if self._error is not None:
            raise self._error
        if self._has_failed:
            raise Stopped
        return None

    def _served(self, held: HeldWindow, rows: int) -> None:
        with self._changed:
            held.unserved -= rows
            if held.unserved:
                return
        # The pages are released here and not on the queue's own thread, which has to keep the disk busy.
        if held.table is not None:
            held.table.release(held.ranges)
        with self._changed:
            self._held.remove(held)
            self._set_read_ahead([held], True)
            self._set_read_ahead(self._held, False)
            if self._reader is not None and held.buffer is not None:
                self._reader.take_back(held.buffer)
            held.table = held.buffer = None
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            start = 0
            for window in self._windows:
                self._fetch(window, start)
                start += len(window)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _fetch(self, window: Window, start: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_stopped or len(self._held) < MOST_WINDOWS)
        if self._is_stopped:
            raise Stopped
        fetched = self._pager.fetch(window, self._threads, lambda: self._is_stopped, self._reader)
        window.prepare(fetched.table, self._threads, lambda: self._is_stopped)
        with self._changed:
            self._held.append(HeldWindow(window, start, *fetched, len(window)))
            self._set_read_ahead(self._held[-1:], False)
            self._changed.notify_all()
            wanted = [(held.table, held.ranges) for held in self._held]
        # Making room may have pushed out pages that these windows share with earlier ones.
        for table, ranges in wanted:
            if table is not None and not self._is_stopped:
                table.request(ranges)

    def _set_read_ahead(self, windows: list[HeldWindow], is_wanted: bool) -> None:
        """Turn the kernel's read-ahead on or off.

        Beyond memory, each page that it brings in pushes out one that is needed.
        """
        for held in windows:
            if held.table is not None and not self._pager.can_stay:
                held.table.set_read_ahead(is_wanted)
