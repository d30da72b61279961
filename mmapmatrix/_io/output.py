"""Output files, which go to the disk while they are written."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from mmapmatrix._base import Task, TaskQueue, config, machine, system
from mmapmatrix._io.direct import DirectWrites

_SYNC_BYTES = 16 << 20


class OutputFile:
    """A file that is written with `pwrite`, never through a map, so that a full disk is an error and not a signal.

    A thread syncs behind the writer, which leaves little for the last sync to do.
    """

    def __init__(self, path: str, keep_bytes: int = 0, sync_behind: bool = True) -> None:
        self.path = path
        self.size = keep_bytes
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        os.ftruncate(self._descriptor, keep_bytes)
        self._sync_behind = sync_behind
        self._unsynced = 0
        self._syncer = TaskQueue()
        self._syncing: Task[None] | None = None
        self._failure: OSError | None = None

    def reserve(self, size: int) -> int:
        """Set so many bytes aside at the end, and say where they start. One thread at a time may call it."""
        self.size += size
        return self.size - size

    def append(self, data: Any) -> None:
        self.write(data, self.reserve(memoryview(data).nbytes))

    def write(self, data: Any, offset: int) -> None:
        """Fill bytes that were reserved. Any thread may call it."""
        rest = bytes_of(data)
        size = len(rest)
        with self._opened() as descriptor:
            while rest:
                written = system.write_at(descriptor, rest, offset)
                rest, offset = rest[written:], offset + written
        self._note_unsynced(size)

    def _note_unsynced(self, size: int) -> None:
        self._unsynced += size
        is_idle = self._syncing is None or self._syncing.is_done
        if self._sync_behind and self._unsynced >= _SYNC_BYTES and is_idle:
            if self._failure:
                raise self._failure
            self.start_sync()

    def read(self, size: int, offset: int) -> bytes:
        with self._opened() as descriptor:
            return os.pread(descriptor, size, offset)

    def read_into(self, array: Any, offset: int) -> None:
        rest = array.reshape(-1).view("u1")
        with self._opened() as descriptor:
            while len(rest):
                if not (count := system.read_at(descriptor, rest, offset)):
                    raise OSError(f"{self.path} was cut short while it was in use")
                rest, offset = rest[count:], offset + count

    def truncate(self, size: int) -> None:
        with self._opened() as descriptor:
            os.ftruncate(descriptor, size)
        self.size = size

    def start_sync(self) -> None:
        self._unsynced = 0
        self._syncing = self._syncer.submit(self._sync)

    def sync(self) -> None:
        """Wait until all that was written is on the disk. Any thread may call this."""
        self._syncer.submit(self._sync).result()

    def close(self) -> None:
        self._syncer.finish()
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _opened(self) -> AbstractContextManager[int]:
        return nullcontext(self._descriptor)

    def _sync(self) -> None:
        # The kernel reports a failed write-back once, so the failure has to be remembered.
        if self._failure is None:
            try:
                with self._opened() as descriptor:
                    system.sync(descriptor)
            except OSError as error:
                self._failure = error
        if self._failure:
            raise self._failure


class ReopenedFile(OutputFile):
    """An OutputFile that holds no descriptor and no thread between calls, so that there can be any number of them."""

    def __init__(self, path: str, keep_bytes: int = 0) -> None:
        super().__init__(os.path.abspath(path), keep_bytes, sync_behind=False)
        os.close(self._descriptor)
        self._descriptor = -1

    def sync(self) -> None:
        self._sync()

    @contextmanager
    def _opened(self) -> Iterator[int]:
        descriptor = os.open(self.path, os.O_RDWR)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def bytes_of(data: Any) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.nbytes else memoryview(b"")


# ---- A file that may grow large: its room is allocated ahead, and its bytes go past the page cache where that pays.
#
# Writing through the cache costs a tenth of a conversion's processor time or more, and a file takes one such write
# at a time. But it leaves the file cached. So the cache is used for a small file, and for one that fits in memory
# where the disk is slow: the processor would wait there anyway, and reading the file back would take long.

_MOST_AHEAD_BYTES = 1 << 30


class BulkFile(OutputFile):
    """An OutputFile that may grow large. On the disk it is longer than its `size` until `truncate` or `close`."""

    def __init__(self, path: str, keep_bytes: int = 0, size_hint: int = 0) -> None:
        super().__init__(path, keep_bytes)
        self._size_hint = size_hint
        self._allocated = keep_bytes
        self._direct: DirectWrites | None = None
        self._is_large = False

    def reserve(self, size: int) -> int:
        offset = super().reserve(size)
        if not self._is_large and max(self.size, self._size_hint) >= config().large_file_bytes:
            self._is_large, self._cacheable = True, machine.free_memory() // 2
            self._direct = DirectWrites.open(self.path, self._write_cached)
        if self._is_large and self.size > self._allocated:
            self._allocate_from(offset)
        return offset

    def write(self, data: Any, offset: int) -> None:
        view, direct = bytes_of(data), self._direct
        if direct and direct.takes(len(view)) and not (direct.is_slow and offset < self._cacheable):
            direct.write(view, offset)
            self._note_unsynced(len(view))  # a virtual disk keeps even direct writes in its host's cache until a sync
        elif view:
            self.rewrite(view, offset)

    def rewrite(self, data: Any, offset: int) -> None:
        """Write through the page cache. The bytes must be new to `write`, or have been read back since."""
        with self._paused():
            self._write_cached(data, offset)

    def read(self, size: int, offset: int) -> bytes:
        self._flush()
        with self._paused():
            return super().read(size, offset)

    def truncate(self, size: int) -> None:
        """End the file here. All that was written can then be read."""
        self._flush()
        super().truncate(size)
        self._allocated = size

    def close(self) -> None:
        if direct := self._direct:
            self._direct = None
            direct.close()
        if self._allocated > self.size and self._descriptor >= 0:
            with suppress(OSError):  # a stopped conversion keeps its file, but not the room for the rest
                os.ftruncate(self._descriptor, self.size)
        super().close()

    def sync(self) -> None:
        self._flush()
        super().sync()

    def _flush(self) -> None:
        if self._direct:
            self._direct.flush()

    def _paused(self) -> AbstractContextManager[None]:
        return self._direct.paused() if self._direct else nullcontext()

    def _write_cached(self, data: Any, offset: int) -> None:
        super().write(data, offset)

    def _allocate_from(self, offset: int) -> None:
        """Allocate room ahead, since on ext4 writes that lengthen a file take turns.

        This never takes the disk's last room.
        """
        ahead = min(max(self.size, 2 * config().large_file_bytes), _MOST_AHEAD_BYTES)
        self._allocated = self.size + ahead
        if shutil.disk_usage(self.path).free > 4 * ahead:
            system.allocate(self._descriptor, offset, self._allocated - offset)
