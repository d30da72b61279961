"""Files by identity: telling one from another that took its name, or from itself before a change, and mapping it."""

from __future__ import annotations

import errno
import io
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash

from mmapmatrix._base import Array, Bytes, DType
from mmapmatrix._io.names import absolute, resolved
from mmapmatrix._native import kernels
from mmapmatrix.errors import FormatError

_COARSEST_CLOCK_NS = 3 * 10**9  # FAT counts in steps of two seconds
_SAMPLE_PIECES = 16
_SAMPLE_PIECE_BYTES = 4096


@dataclass(frozen=True, eq=False)
class FileIdentity:
    """What tells one version of a file from any other. The device is left out, as it differs between NFS clients.

    FUSE and some network file systems number a file anew whenever they have forgotten it. So a file with
    another inode still counts as the same if `changed_ns` is, which no copy of a file can keep.
    """

    path: str
    inode: int
    size: int
    modified_ns: int
    version: str = ""
    """What the server says of an object's version, since a URL has no inode or time."""
    changed_ns: int | None = field(default=None, repr=False)
    sample: int | None = field(default=None, repr=False)
    """A checksum of some bytes, for a file so new that its successor could get the very same times."""
    meta: FileIdentity | None = field(default=None, repr=False)
    """The .meta that is mapped along with it. It is no part of the identity, but has to stay whole too."""

    @classmethod
    def of(cls, path: str, status: os.stat_result | None = None) -> FileIdentity:
        path, status = absolute(path), status or os.stat(path)
        is_new = stat.S_ISREG(status.st_mode) and time.time_ns() - status.st_ctime_ns < _COARSEST_CLOCK_NS
        sample = _sample_of(path, status.st_size) if is_new else None
        return cls(path, status.st_ino, status.st_size, status.st_mtime_ns, "", status.st_ctime_ns, sample)

    def __eq__(self, other: object) -> bool:
        """Whether both are one file, unchanged. An earlier release may have spelled its path otherwise."""
        if not isinstance(other, FileIdentity) or self._contents() != other._contents():
            return False
        if self.inode == other.inode:
            return True
        if self.changed_ns is None or self.changed_ns != other.changed_ns:
            return False
        samples = {self.sample, other.sample} - {None}
        return not samples or samples == {_sample_of(self.path, self.size)}

    def __hash__(self) -> int:
        return hash(self._contents())

    def to_json(self) -> list[Any]:
        return [self.path, self.inode, self.size, self.modified_ns, self.version, self.changed_ns, self.sample]

    def is_same(self, status: os.stat_result) -> bool:
        """Whether `status` is of this very file, unchanged."""
        found = status.st_ino, status.st_size, status.st_mtime_ns
        return self == FileIdentity(self.path, *found, changed_ns=status.st_ctime_ns)

    def require_same(self, status: os.stat_result | None = None) -> None:
        """Refuse a file that is not the one that was opened. `status` is by default that of the path."""
        if not self.is_same(status or os.stat(self.path)):
            raise self.changed_error()

    def require_whole(self) -> bool:
        """Refuse a file that has become shorter, and say whether it was written to.

        One that was replaced or deleted lives on under its maps.
        """
        if self.meta:
            self.meta.require_whole()
        try:
            status = os.stat(self.path)
        except OSError:
            return False
        if status.st_size < self.size and status.st_ino == self.inode:
            raise self.changed_error()
        return status.st_ino == self.inode and status.st_mtime_ns != self.modified_ns

    def changed_error(self) -> FormatError:
        return FormatError(f"{self.path} was replaced or changed since it was opened; open it again")

    def _contents(self) -> tuple[int, int, str]:
        return self.size, self.modified_ns, self.version


def changed_while_read(name: str) -> OSError:
    return OSError(f"{name} changed while it was read; convert it once it is complete")


def _sample_of(path: str, size: int) -> int | None:
    step = max((size - _SAMPLE_PIECE_BYTES) // (_SAMPLE_PIECES - 1), _SAMPLE_PIECE_BYTES)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            pieces = [os.pread(descriptor, _SAMPLE_PIECE_BYTES, start) for start in range(0, size, step)]
        finally:
            os.close(descriptor)
    except OSError:  # whoever reads the file will say what is wrong with it
        return None
    return xxhash.xxh3_64_intdigest(b"".join(pieces))


# ---- Telling whether a file was written to after we finished it, with nothing but its time of modification.
#
# A *sealed* file has a checksum of its size and of the rest of that time in the time's last six digits, which count
# nanoseconds. Any later write sets another time. A date inside the file would make equal conversions differ.

_SEAL_NS = 10**6


def seal(path: str) -> None:
    with suppress(OSError):  # without a seal, a file only counts as edited
        status = os.stat(path)
        os.utime(path, ns=(status.st_atime_ns, _sealed_time(status.st_size, status.st_mtime_ns)))


def is_sealed(file: FileIdentity) -> bool:
    return file.modified_ns == _sealed_time(file.size, file.modified_ns)


def _sealed_time(size: int, modified_ns: int) -> int:
    start = modified_ns - modified_ns % _SEAL_NS
    return start + 1 + xxhash.xxh3_64_intdigest(f"{size} {start}".encode()) % (_SEAL_NS - 1)  # a coarse clock gives 0


# ---- The base of our own file objects.


class SeekableStream(io.RawIOBase):
    """A read-only, seekable stream. A subclass sets `size`, and reads from `_position` on."""

    size: int
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position


# ---- Files mapped into memory.


@dataclass(frozen=True, eq=False)
class MappedFile:
    """A whole file, read-only. It holds no descriptor, and keeps its bytes if the file is replaced."""

    identity: FileIdentity
    bytes: Bytes

    @classmethod
    def open(cls, path: str) -> MappedFile:
        (path,) = resolved([path])
        descriptor = os.open(str(path), os.O_RDONLY | os.O_NONBLOCK)  # or a FIFO would wait for a writer
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise FormatError(f"{path} is not a regular file, so it cannot be mapped")
            empty = np.frombuffer(b"", np.uint8)
            mapped = kernels.map_file(descriptor, status.st_size) if status.st_size else empty
        except OSError as error:
            limit = "a limit on maps (vm.max_map_count) or on address space (ulimit -v) was reached"
            reason = limit if error.errno == errno.ENOMEM else error.strerror
            raise OSError(error.errno, f"cannot be mapped: {reason}", str(path)) from None
        finally:
            os.close(descriptor)
        return cls(FileIdentity.of(path, status), mapped)

    @classmethod
    def reopen(cls, identity: FileIdentity) -> MappedFile:
        """Map the very file that `identity` describes, or refuse what has taken its place."""
        file = cls.open(identity.path)
        if file.identity != identity:
            raise identity.changed_error()
        return cls(identity, file.bytes)

    @property
    def path(self) -> str:
        return self.identity.path

    def is_replaced(self) -> bool:
        """Whether the path now leads to another file."""
        status = os.stat(self.path)
        return status.st_ino != self.identity.inode and not self.identity.is_same(status)

    def array(self, offset: int, shape: tuple[int, ...], dtype: DType, fortran: bool = False) -> Array:
        """A view of the file, once it is known to lie inside it."""
        size = dtype.itemsize
        for extent in shape:
            size *= extent
        if offset < 0 or min(shape, default=0) < 0:
            raise FormatError(f"{self.path} is damaged: it describes an array of shape {shape} at {offset}")
        if offset + size > len(self.bytes):
            raise FormatError(
                f"{self.path} is cut off or damaged: it has {len(self.bytes):,} bytes, "
                f"but its data should end at byte {offset + size:,}"
            )
        return np.ndarray(shape, dtype, self.bytes, offset, order="F" if fortran else "C")

    def reader(self) -> io.RawIOBase:
        """A file object over the map, for libraries that want one."""
        return _MapReader(self.bytes)


class _MapReader(SeekableStream):
    def __init__(self, mapped: Bytes) -> None:
        self._bytes = mapped.data
        self.size = len(mapped)

    def read(self, size: int = -1) -> bytes:
        """Read without allocating more than the file has, whatever size a damaged header asks for."""
        piece = self._bytes[self._position :][: None if size < 0 else size]
        self._position += len(piece)
        return piece.tobytes()

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        piece = self._bytes[self._position : self._position + len(target)]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
