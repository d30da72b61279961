"""Opening a mapped file again, to read the very same bytes past the page cache."""

import os
from contextlib import ExitStack

from mmapmatrix._io import direct
from mmapmatrix._io.mapping import MappedFile

_SAMPLE_BYTES = 4 * direct.ALIGNMENT


class DirectFile:
    """A mapped file during one pass. Whenever it cannot be read directly, its map still has its rows."""

    def __init__(self, file: MappedFile) -> None:
        self.identity = file.identity
        self.address = file.bytes.ctypes.data
        self.sector_bytes: int | None = None
        """Known once it has been opened, if it lies on a local disk."""
        self.is_refused = False
        self._modified_ns: int | None = None
        self._sample: bytes | None = None

    def open(self, stack: ExitStack) -> int | None:
        """A direct descriptor, which `stack` closes."""
        if self.is_refused:
            return None
        try:
            descriptor = os.open(self.identity.path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would wait
        except OSError:  # deleted, no longer ours to read, or there are too many open files
            return None
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        is_ours = status.st_ino == self.identity.inode or self.identity.is_same(status)
        if not is_ours or not direct.make_direct(descriptor):
            self.is_refused = True
            return None
        self.sector_bytes = direct.sector_bytes(status.st_dev)
        self.require_unchanged(descriptor, status)
        return None if self.is_refused else descriptor

    def require_unchanged(self, descriptor: int, status: os.stat_result) -> None:
        """Refuse a file that is cut short, or was written anew in place since the pass began.

        A new time alone is no error: people touch their files, so that a scratch disk keeps them.
        """
        if status.st_size < self.identity.size:
            raise self.identity.changed_error()
        if status.st_mtime_ns == self._modified_ns:
            return
        sample = direct.aligned_buffer(_SAMPLE_BYTES)
        middle = self.identity.size // 2 // direct.ALIGNMENT * direct.ALIGNMENT
        try:
            os.preadv(descriptor, [sample.data], middle)
        except OSError as error:
            self.fail(error.errno or 0)
            return
        found = sample[: self.identity.size - middle].tobytes()
        if self._sample not in (None, found):
            raise self.identity.changed_error()
        self._modified_ns, self._sample = status.st_mtime_ns, found

    def fail(self, number: int) -> None:
        """A read gave this errno. Unless only direct reads are at fault, the map would answer with SIGBUS."""
        error = OSError(number, os.strerror(number), self.identity.path)
        if not direct.is_refusal(error):
            raise error
        self.is_refused = True
