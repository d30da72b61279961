"""A file that goes to the disk while it is written."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from mmapmatrix._base import system, tuning


class OutputFile:
    """Written with `write`, never through a map, so that a full disk is an error and not a signal.

    A thread syncs behind the writer, which leaves little for the last sync to do.
    """

    def __init__(self, path: str, keep_bytes: int = 0, sync_behind: bool = True) -> None:
        self.path = path
        self.size = keep_bytes
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        os.ftruncate(self._descriptor, keep_bytes)
        self._sync_behind = sync_behind
        self._unsynced = 0
        self._syncer = ThreadPoolExecutor(1, "mmapmatrix-sync")
        self._syncing: Future[None] | None = None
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
        self._unsynced += len(rest)
        while rest:
            written = system.write_at(self._descriptor, rest, offset)
            rest, offset = rest[written:], offset + written
        is_idle = self._syncing is None or self._syncing.done()
        if self._sync_behind and self._unsynced >= tuning.SYNC_BYTES and is_idle:
            if self._failure:
                raise self._failure
            self.start_sync()

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def read_into(self, array: Any, offset: int) -> None:
        rest = array.reshape(-1).view("u1")
        while len(rest):
            if not (count := system.read_at(self._descriptor, rest, offset)):
                raise OSError(f"{self.path} was cut short while it was in use")
            rest, offset = rest[count:], offset + count

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.size = size

    def start_sync(self) -> None:
        self._unsynced = 0
        self._syncing = self._syncer.submit(self._sync)

    def sync(self) -> None:
        """Any thread may call it."""
        self._syncer.submit(self._sync).result()

    def close(self) -> None:
        self._syncer.shutdown()
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _sync(self) -> None:
        # The kernel reports a failed write-back once, so the failure has to be remembered.
        if self._failure is None:
            try:
                system.sync(self._descriptor)
            except OSError as error:
                self._failure = error
        if self._failure:
            raise self._failure


def bytes_of(data: Any) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.nbytes else memoryview(b"")
