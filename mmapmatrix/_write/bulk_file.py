"""A file that may grow large: its room is allocated ahead, and its bytes go past the page cache where that pays.

Writing through the cache costs a tenth of a conversion's processor time or more, and a file takes one such write
at a time. But it leaves the file cached. So the cache is used for a small file, and for one that fits in memory
where the disk is slow: the processor would wait there anyway, and reading the file back would take long.
"""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from mmapmatrix._base import machine, system, tuning
from mmapmatrix._write.direct_writes import DirectWrites
from mmapmatrix._write.output_file import OutputFile, bytes_of

_MOST_AHEAD_BYTES = 1 << 30


class BulkFile(OutputFile):
    """It is longer on the disk than its `size` until `truncate` or `close`."""

    def __init__(self, path: str, keep_bytes: int = 0, size_hint: int = 0) -> None:
        super().__init__(path, keep_bytes)
        self._size_hint = size_hint
        self._allocated = keep_bytes
        self._direct: DirectWrites | None = None
        self._is_large = False

    def reserve(self, size: int) -> int:
        offset = super().reserve(size)
        if not self._is_large and max(self.size, self._size_hint) >= tuning.LARGE_FILE_BYTES:
            self._is_large, self._cacheable = True, machine.free_memory() // 2
            self._direct = DirectWrites.open(self.path, self._write_cached)
        if self._is_large and self.size > self._allocated:
            self._allocate_from(offset)
        return offset

    def write(self, data: Any, offset: int) -> None:
        view, direct = bytes_of(data), self._direct
        if direct and direct.takes(len(view)) and not (direct.is_slow and offset < self._cacheable):
            direct.write(view, offset)
        elif view:
            self.rewrite(view, offset)

    def rewrite(self, data: Any, offset: int) -> None:
        """Write through the cache: bytes that `write` never had, or that `read` has given since."""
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
        """On ext4, writes that lengthen a file take turns. It is only a help, so it never takes the last room."""
        ahead = min(max(self.size, 2 * tuning.LARGE_FILE_BYTES), _MOST_AHEAD_BYTES)
        self._allocated = self.size + ahead
        if shutil.disk_usage(self.path).free > 4 * ahead:
            system.allocate(self._descriptor, offset, self._allocated - offset)
