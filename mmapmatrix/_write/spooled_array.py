"""A one-dimensional array that grows in a file."""

from contextlib import closing

import numpy as np
import xxhash

from mmapmatrix._base import Array, config, ordered_map
from mmapmatrix._io.output import BulkFile, OutputFile

PIECE_BYTES = 1 << 20


class SpooledArray:
    """It waits in the page cache, to be read back soon."""

    headroom = 0
    """The bytes of the file before the first item."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = self._open(path, self.file_bytes(keep))

    def __len__(self) -> int:
        return (self.file.size - self.headroom) // self.dtype.itemsize

    def file_bytes(self, items: int) -> int:
        return self.headroom + items * self.dtype.itemsize

    def reserve(self, count: int) -> int:
        start = len(self)
        self.file.reserve(count * self.dtype.itemsize)
        return start

    def write(self, values: Array, start: int) -> None:
        self.file.write(np.ascontiguousarray(values).view(self.dtype), self.file_bytes(start))

    def note_written(self, values: Array, start: int) -> None:
        """Is told of each write, in the order of the array."""

    def read(self, start: int, stop: int) -> Array:
        size = (stop - start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size, self.file_bytes(start)), self.dtype)

    def spans(self, items: range | None = None) -> list[range]:
        """Pieces to read these items in, or all of them."""
        step, items = PIECE_BYTES // self.dtype.itemsize, range(len(self)) if items is None else items
        return [items[start : start + step] for start in range(0, len(items), step)]

    def copy_to(self, output: OutputFile, address: int, threads: int) -> int:
        """Gives the checksum."""

        def copy(span: range) -> Array:
            piece = self.read(span.start, span.stop)
            output.write(piece, address + span.start * piece.itemsize)
            return piece

        digest, spans = xxhash.xxh3_64(), self.spans()
        with closing(ordered_map(copy, spans, max(min(threads, len(spans)), 1))) as pieces:
            for piece in pieces:
                digest.update(piece.data)
        return digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> OutputFile:
        return OutputFile(path, keep_bytes, sync_behind=False)


class SettledArray(SpooledArray):
    """It is written to stay: an HDF5 file can be built around it, so it is never copied or read back."""

    file: BulkFile

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.headroom = config.HDF5_HEADROOM_BYTES
        super().__init__(path, dtype, keep)
        self._digest, self._digested = xxhash.xxh3_64(), 0

    def note_written(self, values: Array, start: int) -> None:
        if start == self._digested:  # never, after a resume: the earlier run's digest is gone
            self._digest.update(np.ascontiguousarray(values).view(np.uint8).data)
            self._digested += len(values)

    def checksum(self) -> int:
        for span in self.spans(range(self._digested, len(self))):
            self.note_written(self.read(span.start, span.stop), span.start)
        return self._digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> BulkFile:
        return BulkFile(path, keep_bytes)
