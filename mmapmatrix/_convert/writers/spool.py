"""Side columns on their way into a file. They wait on the disk, so that memory does not grow with the rows."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import xxhash

from mmapmatrix._base import Array, config, ordered_map
from mmapmatrix._io.output import BulkFile, OutputFile, ReopenedFile
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, SideType, TextColumn, no_room_for_gaps

PIECE_BYTES = 1 << 20
_OPEN_COLUMNS = 4


class SpooledArray:
    """A growing array in a file. It waits in the page cache, to be read back soon."""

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
        """Learn of a write. This is called in the order of the array."""

    def read(self, start: int, stop: int) -> Array:
        size = (stop - start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size, self.file_bytes(start)), self.dtype)

    def spans(self, items: range | None = None) -> list[range]:
        """The ranges in which to read these items, or all of them."""
        step, items = PIECE_BYTES // self.dtype.itemsize, range(len(self)) if items is None else items
        return [items[start : start + step] for start in range(0, len(items), step)]

    def copy_to(self, output: OutputFile, address: int, threads: int) -> int:
        """Copy the array into another file at this address, and return its checksum."""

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


class ReopenedArray(SpooledArray):
    """A spooled array whose file is opened for each use, as a table may have more side columns than descriptors."""

    def _open(self, path: str, keep_bytes: int) -> OutputFile:
        return ReopenedFile(path, keep_bytes)


def array_class(earlier_columns: int) -> type[SpooledArray]:
    """The class for a side column's arrays. Only the first few columns keep their files open."""
    return SpooledArray if earlier_columns < _OPEN_COLUMNS else ReopenedArray


class SettledArray(SpooledArray):
    """A spooled array that is written to stay: an HDF5 file is built around it, so it is never copied or read back."""

    file: BulkFile

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.headroom = config().hdf5_headroom_bytes
        super().__init__(path, dtype, keep)
        self._digest, self._digested = xxhash.xxh3_64(), 0

    def note_written(self, values: Array, start: int) -> None:
        if start == self._digested:  # never true after a resume, as the earlier run's digest is gone
            self._digest.update(np.ascontiguousarray(values).view(np.uint8).data)
            self._digested += len(values)

    def checksum(self) -> int:
        for span in self.spans(range(self._digested, len(self))):
            self.note_written(self.read(span.start, span.stop), span.start)
        return self._digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> BulkFile:
        return BulkFile(path, keep_bytes)


# ---- A side column


class ColumnSpool:
    """One side column in files. Its `arrays` become the datasets of the same names.

    The array `name` has the numbers, or else where each text ends in the array `name_text`.
    """

    def __init__(
        self,
        folder: str,
        name: str,
        type: SideType,
        values_class: builtins.type[SpooledArray] = SpooledArray,
        keep: Mapping[str, int] | None = None,
    ) -> None:
        """`keep` says how many items of each array an earlier run has left."""
        self.type, self.has_gaps, self.has_reserved_value = type, False, False
        item = type.dtype.type if type.dtype.kind in "uf" else np.int64  # HDF5 has no type for times
        kinds: dict[str, Any] = {name: (values_class, item)}
        text_class = SpooledArray if values_class is SettledArray else values_class
        kinds |= {f"{name}_text": (text_class, np.uint8)} if type.is_text else {}
        self.arrays: dict[str, SpooledArray] = {
            each: kind(os.path.join(folder, each), item, (keep or {}).get(each, 0))
            for each, (kind, item) in kinds.items()
        }
        self._values, self._text = self.arrays[name], self.arrays.get(f"{name}_text")

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(array) for name, array in self.arrays.items()}

    def append(self, column: HeldColumn) -> None:
        self.note_written(self.place(column)())

    def place(self, column: HeldColumn) -> Callable[[], Written]:
        """Set room aside for these values. The function that is returned writes them, on any thread."""
        if column.dtype != self.type.dtype:
            raise TypeError(f"values of dtype {column.dtype} cannot follow values of dtype {self.type.dtype}")
        row, text = self._values.reserve(len(column)), self._text
        start = text.reserve(len(column.text)) if text is not None and isinstance(column, TextColumn) else 0

        def fill() -> Written:
            if isinstance(column, NumberColumn):
                self._values.write(column.values, row)
                return Written(column.values, row, column.has_gaps, column.has_reserved_value())
            assert text is not None
            text.write(column.text, start)
            self._values.write(ends := column.ends + start, row)
            return Written(ends, row, has_reserved_value=column.has_reserved_value())

        return fill

    def note_written(self, written: Written) -> None:
        """Take what the functions from `place` have returned, in their order."""
        self._values.note_written(written.values, written.row)
        self.has_gaps |= written.has_gaps
        self.has_reserved_value |= written.has_reserved_value
        if self.has_gaps and self.has_reserved_value:
            raise no_room_for_gaps(self.type.dtype)

    def read(self, rows: range) -> HeldColumn:
        if self._text is None:
            return NumberColumn(
                self._values.read(rows.start, rows.stop).view(self.type.dtype), self.type, self.has_gaps
            )
        ends = self._values.read(max(rows.start - 1, 0), rows.stop)
        bounds = ends if rows.start else np.append(0, ends)
        return TextColumn(self._text.read(int(bounds[0]), int(bounds[-1])), bounds[1:] - bounds[0])

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()


class Written(NamedTuple):
    values: Array
    row: int
    has_gaps: bool = False
    has_reserved_value: bool = False
