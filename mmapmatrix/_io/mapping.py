"""Files mapped into memory."""

import errno
import io
import os
import stat
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Bytes, DType
from mmapmatrix._io.identity import FileIdentity
from mmapmatrix._io.resolving import resolved
from mmapmatrix._io.seekable import SeekableStream
from mmapmatrix._native import kernels
from mmapmatrix.errors import FormatError


@dataclass(frozen=True, eq=False)
class MappedFile:
    """A whole file, read-only. It holds no descriptor, and keeps its bytes if the file is replaced."""

    identity: FileIdentity
    bytes: Bytes

    @classmethod
    def open(cls, path: str) -> "MappedFile":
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
    def reopen(cls, identity: FileIdentity) -> "MappedFile":
        """The very file that `identity` describes."""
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

    def reader(self) -> "io.RawIOBase":
        """A file object over the map, for libraries that want one."""
        return _MapReader(self.bytes)


class _MapReader(SeekableStream):
    def __init__(self, mapped: Bytes) -> None:
        self._bytes = mapped.data
        self.size = len(mapped)

    def read(self, size: int = -1) -> bytes:
        """Allocates no more than the file has, whatever size a damaged header asks for."""
        piece = self._bytes[self._position :][: None if size < 0 else size]
        self._position += len(piece)
        return piece.tobytes()

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        piece = self._bytes[self._position : self._position + len(target)]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
