"""Opening a mapped file again, to read the very same bytes past the page cache."""

import os
from contextlib import ExitStack

from mmapmatrix._base import system
from mmapmatrix._io import direct
from mmapmatrix._io.files import MappedFile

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
        descriptor = None if self.is_refused else self._open_plainly(stack)
        if descriptor is None:
            return None
        if not direct.make_direct(descriptor):
            self.is_refused = True
            return None
        status = os.fstat(descriptor)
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
            system.read_at(descriptor, sample, middle)
        except OSError as error:
            self.fail(error.errno or 0, middle, _SAMPLE_BYTES)
            return
        found = sample[: self.identity.size - middle].tobytes()
        if self._sample not in (None, found):
            raise self.identity.changed_error()
        self._modified_ns, self._sample = status.st_mtime_ns, found

    def fail(self, number: int, offset: int, size: int) -> None:
        """A direct read gave this errno. If a plain one fails too, raise: the map would answer with SIGBUS."""
        self.is_refused = True
        if direct.is_refusal(OSError(number, os.strerror(number))):
            return
        with ExitStack() as stack:
            try:
                if (descriptor := self._open_plainly(stack)) is not None:
                    os.pread(descriptor, size, offset)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self.identity.path) from None

    def _open_plainly(self, stack: ExitStack) -> int | None:
        try:
            descriptor = os.open(self.identity.path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would wait
        except OSError:  # deleted, no longer ours to read, or there are too many open files
            return None
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        return descriptor if status.st_ino == self.identity.inode or self.identity.is_same(status) else None
