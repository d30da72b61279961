"""The thread that keeps the next window coming while this one is served."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from mmapmatrix._order.windows import Window
from mmapmatrix._store.tables import Ranges, RowTable
from mmapmatrix.torch._paging import Pager

_MOST_WINDOWS = 2


class Stopped(Exception):
    """Ends a thread whose result nobody waits for any more."""


@dataclass(eq=False)
class HeldWindow:
    """A window whose rows are the ones from `start` on in what a pass serves."""

    window: Window
    start: int
    table: RowTable | None
    ranges: Ranges
    unserved: int


class WindowFeed:
    """Holds at most two windows, and lets go of one as soon as all its rows are gathered."""

    def __init__(self, pager: Pager, windows: Iterator[Window], threads: int) -> None:
        self._pager, self._windows, self._threads = pager, windows, threads
        self._changed = threading.Condition()
        self._held: deque[HeldWindow] = deque()
        self._error: BaseException | None = None
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name="mmapmatrix-windows", daemon=True)
        self._thread.start()

    def window_at(self, place: int) -> HeldWindow:
        """Wait for the window that has the row served at `place`."""
        with self._changed:
            while not self._is_stopped:
                for held in self._held:
                    if held.start <= place < held.start + len(held.window):
                        return held
                if self._error is not None:
                    raise self._error
                self._changed.wait()
        raise Stopped

    def served(self, held: HeldWindow, rows: int) -> None:
        with self._changed:
            held.unserved -= rows
            if not held.unserved:
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        if self._thread is not threading.current_thread():
            self._thread.join()
        self._held.clear()

    def _run(self) -> None:
        try:
            start = 0
            for window in self._windows:
                self._release_down_to(_MOST_WINDOWS - 1)
                self._fetch(window, start)
                start += len(window)
            self._release_down_to(0)
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _fetch(self, window: Window, start: int) -> None:
        table, ranges = self._pager.fetch(window, self._threads, lambda: self._is_stopped)
        with self._changed:
            self._held.append(HeldWindow(window, start, table, ranges, len(window)))
            self._changed.notify_all()

    def _release_down_to(self, count: int) -> None:
        while len(self._held) > count:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped or not self._held[0].unserved)
                if self._is_stopped:
                    raise Stopped
                held = self._held.popleft()
            if held.table is not None:
                held.table.release(held.ranges)
            held.table = None  # a thread that has gathered from it may still have `held`
