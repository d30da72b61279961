"""One row group, decoded by many threads.

A column can only be decoded from its start, and its reader holds a page or two. So to read several row groups at
once takes much memory, and does nothing for a file that has only one. Instead the columns are shared out into
*lanes*, and each split takes its rows from one lane after another, beginning with those that no thread is in.
Splits are cut at the same rows with any number of lanes, or with none.
"""

import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from mmapmatrix._base import config

Batches = Iterator[tuple[int, Any]]
"""Each with the number of its first row."""


def shared_out(columns: list[str], threads: int) -> list[list[str]] | None:
    """The columns of each lane. None if they are too few to keep the threads busy."""
    count = min(2 * threads - 1, config.MOST_PARQUET_LANES, len(columns))
    if count < min(threads, config.MOST_PARQUET_LANES):
        return None
    cuts = [len(columns) * lane // count for lane in range(count + 1)]
    return [columns[start:stop] for start, stop in pairwise(cuts)]


class Lanes:
    def __init__(self, batches: Iterable[Batches], wanted: range, rows: range) -> None:
        """`wanted` is among the group's `rows`, and starts where a batch does."""
        self._lanes = [_Lane(each, wanted.start, rows.stop) for each in batches]

    def take(self, rows: range) -> list[Any]:
        """A batch from each lane. Any thread may call it, once for each split, in any order."""
        busy = [lane for lane in self._lanes if not lane.reach(rows.start, waits=False)]
        for lane in busy:
            lane.reach(rows.start, waits=True)
        return [lane.take(rows) for lane in self._lanes]


class _Lane:
    """A thread that comes early also decodes the batches before its own, so none ever waits for a turn."""

    def __init__(self, batches: Batches, first_wanted: int, end: int) -> None:
        self._batches, self._first_wanted, self._end = batches, first_wanted, end
        self._lock = threading.Lock()
        self._ready: dict[int, Any] = {}
        self._failure: Exception | None = None

    def reach(self, start: int, waits: bool) -> bool:
        """Decode up to the batch that begins at `start`. False if another thread is in the way."""
        if start in self._ready:
            return True
        if not self._lock.acquire(waits):
            return False
        try:
            while start not in self._ready and not self._failure:
                self._decode()
        except Exception as error:  # it is raised by the splits that lack their batch, and so in its place
            self._failure = error
        finally:
            self._lock.release()
        return True

    def take(self, rows: range) -> Any:
        if rows.start not in self._ready:
            assert self._failure
            raise self._failure
        batch = self._ready.pop(rows.start)
        return batch if len(batch) == len(rows) else batch.slice(0, len(rows))

    def _decode(self) -> None:
        start, batch = next(self._batches)
        if start + len(batch) == self._end:
            next(self._batches, None)  # the reader checks that no row is left, and frees its pages
        if start >= self._first_wanted:
            self._ready[start] = batch
