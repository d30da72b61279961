"""A file that goes to the disk while it is written."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_SYNC_BYTES = 8 << 20


class OutputFile:
    """Written with `write`, never through a map, so that a full disk is an error and not a signal.

    A thread syncs behind the writer, which leaves little for the last sync to do.
    """

    def __init__(self, path: str, keep_bytes: int = 0) -> None:
        self.path = path
        self.size = keep_bytes
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        os.ftruncate(self._descriptor, keep_bytes)
        self._unsynced = 0
        self._syncer = ThreadPoolExecutor(1, "mmapmatrix-sync")
        self._syncing: Future[None] | None = None

    def append(self, data: Any) -> None:
        self.write(data, self.size)

    def write(self, data: Any, offset: int) -> None:
        rest = memoryview(data)
        if not rest.nbytes:
            return
        rest = rest.cast("B")
        self._unsynced += len(rest)
        while rest:
            written = os.pwrite(self._descriptor, rest, offset)
            rest, offset = rest[written:], offset + written
        self.size = max(self.size, offset)
        if self._unsynced >= _SYNC_BYTES and (self._syncing is None or self._syncing.done()):
            self._wait_for_sync()
            self._unsynced = 0
            self._syncing = self._syncer.submit(os.fsync, self._descriptor)

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)
        self.size = size

    def sync(self) -> None:
        os.fsync(self._descriptor)
        self._wait_for_sync()

    def close(self) -> None:
        self._syncer.shutdown()
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _wait_for_sync(self) -> None:
        # The kernel reports a failed write-back once, so no sync's result may be dropped.
        if self._syncing is not None:
            self._syncing.result()
