"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, ordered_map
from mmapmatrix._table.labels import NARROW_KINDS, ArrayLabels, Labels, SpelledLabels, TextLabels
from mmapmatrix._write.output_file import OutputFile

_PIECE_BYTES = 1 << 20
_LONGEST_NARROW_LABEL = 48


class SpooledArray:
    """A growing one-dimensional array in a file."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = OutputFile(path, keep * self.dtype.itemsize, sync_behind=False)

    def __len__(self) -> int:
        return self.file.size // self.dtype.itemsize

    def append(self, values: Array) -> None:
        self.file.append(np.ascontiguousarray(values).view(self.dtype))

    def read(self, start: int, stop: int) -> Array:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read((stop - start) * size, start * size), self.dtype)

    def pieces(self) -> Iterator[Array]:
        step = _PIECE_BYTES // self.dtype.itemsize
        for start in range(0, len(self), step):
            yield self.read(start, min(start + step, len(self)))


class LabelSpool:
    """`arrays` become the datasets of the same names; `dtype` is None until labels come."""

    def __init__(self, folder: str) -> None:
        self.dtype: DType | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self.is_spelled = False
        self._folder = folder

    def append(self, labels: Labels) -> None:
        if self.dtype is None:
            self.start(labels.dtype, {})
        self.is_spelled = isinstance(labels, SpelledLabels)
        if labels.dtype != self.dtype:
            raise TypeError(f"row labels of dtype {labels.dtype} cannot follow labels of dtype {self.dtype}")
        if isinstance(labels, TextLabels):
            self.arrays["index"].append(labels.ends + len(self.arrays["index_text"]))
            self.arrays["index_text"].append(labels.text)
        else:
            assert isinstance(labels, ArrayLabels)
            self.arrays["index"].append(labels.values)

    def start(self, dtype: DType, keep: Mapping[str, int]) -> None:
        """Open the files, keeping so many items of each from an earlier run."""
        self.dtype = dtype
        kinds: dict[str, Any] = (
            {"index": np.int64, "index_text": np.uint8} if dtype.hasobject else {"index": np.int64}
        )
        for name, kind in kinds.items():
            self.arrays[name] = SpooledArray(os.path.join(self._folder, name), kind, keep.get(name, 0))

    def read(self, rows: range) -> Labels:
        assert self.dtype is not None
        if not self.dtype.hasobject:
            return ArrayLabels(self.arrays["index"].read(rows.start, rows.stop).view(self.dtype))
        ends = self.arrays["index"].read(max(rows.start - 1, 0), rows.stop)
        bounds = ends if rows.start else np.append(0, ends)
        text = self.arrays["index_text"].read(int(bounds[0]), int(bounds[-1]))
        return (SpelledLabels if self.is_spelled else TextLabels)(text, bounds[1:] - bounds[0])

    def narrow(self, threads: int) -> None:
        """Turn text into integers or timestamps, where every label is one and so nothing is lost."""
        if not self.is_spelled or "index_text" not in self.arrays or not len(self.arrays["index"]):
            return
        if not len(self.arrays["index_text"]):  # an empty first column labels nothing
            self.drop()
            return
        for kind, (dtype, _) in enumerate(NARROW_KINDS):
            narrow = SpooledArray(os.path.join(self._folder, "narrow_index"), np.int64)
            pieces = ordered_map(partial(SpelledLabels.narrowed, kind=kind), self._text_pieces(), threads)
            with closing(narrow.file), closing(pieces):
                for values in pieces:
                    if values is None:
                        break
                    narrow.append(values)
            if len(narrow) == len(self.arrays["index"]):
                self.drop()
                self.dtype = np.dtype(dtype)
                self.arrays["index"] = SpooledArray(narrow.file.path, np.int64, len(narrow))
                return

    def drop(self) -> None:
        self.close()
        self.dtype, self.arrays = None, {}

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()

    def _text_pieces(self) -> Iterator[SpelledLabels]:
        start = 0
        for ends in self.arrays["index"].pieces():
            # No integer or timestamp is this long, and labels that are must not fill the memory.
            stop = int(ends[-1])
            if stop - start > _LONGEST_NARROW_LABEL * len(ends):
                return
            yield SpelledLabels(self.arrays["index_text"].read(start, stop), ends - start)
            start = stop
