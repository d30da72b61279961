"""Direct I/O: between the disk and our own memory, past the page cache."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mmapmatrix._base import Bytes, TaskQueue, config, system, threads_for
from mmapmatrix._base.buffers import BufferPool

ALIGNMENT = 4096
"""What the offsets, lengths and addresses of direct I/O are multiples of. It suits all disks in use."""


def make_direct(descriptor: int) -> bool:
    """Have an open file's reads and writes bypass the page cache. False where its file system refuses.

    Some agree here, and then refuse each transfer: see `is_refusal`.
    """
    try:
        system.bypass_cache(descriptor)
    except OSError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def is_refusal(error: OSError) -> bool:
    """Whether the same request may well succeed through the page cache."""
    return system.is_unsupported(error)


@functools.cache
def sector_bytes(device: int) -> int | None:
    """The logical block size of the disk under a file with this `st_dev`. None unless Linux names one disk."""
    folder = f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"
    for place in ("queue", "../queue"):  # a partition has the block size of its disk
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/{place}/logical_block_size") as file:
            return int(file.read())
    return None


def aligned_buffer(size: int) -> Bytes:
    """Zeros that start on a page. They take memory only once written, and give it back with their last view.

    A forked process must not use them.
    """
    # Huge pages take fewer faults, and reach the disk in fewer pieces. Each has to start at a multiple of its size.
    slack = system.HUGE_PAGE_BYTES if size >= system.HUGE_PAGE_BYTES else 0
    memory = system.memory_never_copied_on_write(max(size + slack, 1))
    whole = np.frombuffer(memory, np.uint8)
    start = -whole.ctypes.data % system.HUGE_PAGE_BYTES if slack else 0
    if slack:
        system.ask_for_huge_pages(memory, start, size)
    return whole[start : start + size]


# ---- Writes of any length at any offset, sent past the page cache, which takes only whole pages.
#
#     page        |    0    |    1    |    2    |    3    |    4    |
#     two writes      aaaaaaaaaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbbbbbbbbb
#
# Page 2 needs both. Whichever comes first leaves its *edge* of that page in memory, and the other takes it along.
# An edge that finds no neighbour, as in page 0, goes through the cache at the next flush. So each byte is written
# once, and no page both ways.

_PAGE = max(ALIGNMENT, system.PAGE_BYTES)
_MOST_EDGES = 1024


class DirectWrites:
    """A file's direct writes. `write` copies its bytes to an aligned buffer, and other threads wait for the disk.

    Any thread may write. A failed write is raised by every later `write` and `flush`.
    """

    def __init__(self, descriptor: int, write_cached: Callable[[Any, int], None]) -> None:
        self._descriptor, self._write_cached = descriptor, write_cached
        self._changed = threading.Condition(threading.Lock())
        self._edges: dict[int, tuple[int, bytes]] = {}
        """The edges that wait, with their offsets, by the place at which each would meet its neighbour."""
        self._unfinished: set[object] = set()
        self._buffer_bytes = config().direct_write_bytes + 2 * _PAGE
        self._buffers = BufferPool(aligned_buffer)
        self._most_buffers = threads_for(bytes_each=self._buffer_bytes) + 2
        self._made = self._callers = 0
        self._failure: BaseException | None = None
        self._is_refused = False
        self._gate = threading.Lock()
        self._on_their_way = 0
        self._busy_since = self._busy_seconds = 0.0
        self._bytes_done = 0
        self._tasks = TaskQueue(self._most_buffers)

    @classmethod
    def open(cls, path: str, write_cached: Callable[[Any, int], None]) -> DirectWrites | None:
        """Open a file for direct writes, or return None where its file system refuses them."""
        descriptor = os.open(path, os.O_WRONLY)
        if make_direct(descriptor):
            return cls(descriptor, write_cached)
        os.close(descriptor)
        return None

    def takes(self, size: int) -> bool:
        return size >= 2 * _PAGE and not self._is_refused

    @property
    def is_slow(self) -> bool:
        has_evidence = self._busy_seconds >= config().slow_disk_after_seconds
        return has_evidence and self._bytes_done < self._busy_seconds * config().slow_disk_bytes_a_second

    def write(self, data: memoryview, offset: int) -> None:
        """Queue a write. No other write may touch these bytes, and nothing may read them before a flush."""
        source, step = np.frombuffer(data, np.uint8), self._buffer_bytes - 2 * _PAGE
        start = 0
        while start < len(source):  # cuts fall between pages, and leave at least one whole page in each piece
            stop = start + step - (offset + start) % _PAGE
            stop = len(source) if len(source) - stop < _PAGE else stop
            self._send(source[start:stop], offset + start)
            start = stop
        if len(self._edges) > _MOST_EDGES:
            self.flush()

    def flush(self) -> None:
        """Hand all that `write` has been given to the file system."""
        with self.paused():
            with self._changed:
                edges, self._edges = self._edges, {}
                earlier = set(self._unfinished)  # an edge that is no longer waiting has gone with one of these writes
            try:
                for offset, edge in edges.values():
                    self._write_cached(edge, offset)
            except BaseException as error:
                self._failure = self._failure or error
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished.isdisjoint(earlier))
        self._raise_if_failed()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold direct writes back, since a file system keeps them coherent with its cache only if they take turns."""
        with self._gate:
            with self._changed:
                self._changed.wait_for(lambda: not self._on_their_way)
            yield

    def close(self) -> None:
        """Close the file. What was not flushed may be lost."""
        self._failure = self._failure or ValueError("the file is closed")
        self._tasks.finish()
        os.close(self._descriptor)
        self._buffers.clear()

    def _send(self, source: Bytes, offset: int) -> None:
        token, buffer = object(), self._take_buffer()
        try:
            with self._changed:
                self._unfinished.add(token)
                before, source, after, offset = self._whole_pages(source, offset)
            stop = len(before) + len(source)
            # Copied first, as NumPy takes the faults of fresh pages without the GIL.
            buffer[len(before) : stop] = source
            buffer.data[: len(before)] = before
            buffer.data[stop : stop + len(after)] = after
            self._tasks.submit(self._write_buffer, buffer, stop + len(after), offset, token)
        except BaseException as error:  # such as Ctrl-C, and the neighbours' edges are lost with it
            self._failure = self._failure or error
            self._finish(buffer, token)
            raise

    def _whole_pages(self, source: Bytes, offset: int) -> tuple[bytes, Bytes, bytes, int]:
        """Round a write to whole pages: the neighbours' edges before and after, its own bytes, and where all
        that starts.
        """
        before, after, end = b"", b"", offset + len(source)
        if tail := end % _PAGE:
            if end in self._edges:
                after = self._edges.pop(end)[1]
            else:
                self._edges[end], source = (end - tail, source[-tail:].tobytes()), source[:-tail]
        if head := -offset % _PAGE:
            if offset in self._edges:
                offset, before = self._edges.pop(offset)
            else:
                self._edges[offset] = offset, source[:head].tobytes()
                source, offset = source[head:], offset + head
        return before, source, after, offset

    def _take_buffer(self) -> Bytes:
        """Wait for a buffer. There are two for the disk to work on, and one more for each thread that waits."""
        with self._changed:
            self._callers += 1
            try:
                self._changed.wait_for(
                    lambda: self._buffers.has_idle or self._made < min(self._callers + 2, self._most_buffers)
                )
            finally:
                self._callers -= 1
            self._raise_if_failed()
            self._made += not self._buffers.has_idle
            return self._buffers.take(self._buffer_bytes)

    def _write_buffer(self, buffer: Bytes, size: int, offset: int, token: object) -> None:
        try:
            if not self._failure:
                self._to_disk(buffer.data[:size], offset)
        except OSError as error:
            self._failure = self._failure or error
        finally:
            self._finish(buffer, token)

    def _finish(self, buffer: Bytes, token: object) -> None:
        with self._changed:
            self._buffers.give_back(buffer)
            self._unfinished.discard(token)
            self._changed.notify_all()

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def _to_disk(self, data: memoryview, offset: int) -> None:
        with self._gate, self._changed:
            self._busy_since = self._busy_since if self._on_their_way else time.monotonic()
            self._on_their_way += 1
        written = 0
        try:
            written = os.pwrite(self._descriptor, data, offset)
        except OSError as error:
            if not is_refusal(error):
                raise
            self._is_refused = True
        finally:
            with self._changed:
                now = time.monotonic()
                self._busy_seconds += now - self._busy_since
                self._busy_since, self._bytes_done = now, self._bytes_done + written
                self._on_their_way -= 1
                self._changed.notify_all()
        if written < len(data):  # a full disk takes a part, and then says why it takes no more
            with self.paused():
                self._write_cached(data[written:], offset + written)
