"""The thread that keeps the next window coming while this one is served."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mmapmatrix._base import Bytes, Stopped
from mmapmatrix._load.paging import MOST_WINDOWS, Pager
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._order.windows import Window
from mmapmatrix._store.row_tables import Ranges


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
        self._is_stopped = False
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="mmapmatrix-windows", daemon=True)
        self._thread.start()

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
            if self._thread is not threading.current_thread():  # a collection can stop us from any thread
                self._thread.join()
        self._set_read_ahead(self._held, True)
        # A traceback may keep this queue for long, and our own error's does until the next full collection.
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
        return None

    def _served(self, held: HeldWindow, rows: int) -> None:
        with self._changed:
            held.unserved -= rows
            if held.unserved:
                return
        # Here, and not on the queue's own thread, which has to keep the disk busy.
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
        """Read-ahead is off beyond memory: each page that it brings in pushes out one that the window needs."""
        for held in windows:
            if held.table is not None and not self._pager.can_stay:
                held.table.set_read_ahead(is_wanted)
