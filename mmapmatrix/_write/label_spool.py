"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, ordered_map
from mmapmatrix._table.labels import NARROW_KINDS, ArrayLabels, Labels, SpelledLabels, TextLabels
from mmapmatrix._write.output_file import OutputFile

_PIECE_BYTES = 2 << 20
_LONGEST_NARROW_LABEL = 48
_FIRST_LABELS = 64  # they rule out most kinds before any thread starts


class SpooledArray:
    """A growing one-dimensional array in a file."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = OutputFile(path, keep * self.dtype.itemsize, sync_behind=False)

    def __len__(self) -> int:
        return self.file.size // self.dtype.itemsize

    def reserve(self, count: int) -> int:
        return self.file.reserve(count * self.dtype.itemsize) // self.dtype.itemsize

    def write(self, values: Array, start: int) -> None:
        self.file.write(np.ascontiguousarray(values).view(self.dtype), start * self.dtype.itemsize)

    def read(self, start: int, stop: int) -> Array:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read((stop - start) * size, start * size), self.dtype)

    def spans(self) -> list[range]:
        """Pieces to read it in."""
        step = _PIECE_BYTES // self.dtype.itemsize
        return [range(start, min(start + step, len(self))) for start in range(0, len(self), step)]


class LabelSpool:
    """`arrays` become the datasets of the same names; `dtype` is None until labels come."""

    def __init__(self, folder: str) -> None:
        self.dtype: DType | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self.is_spelled = False
        self._folder = folder

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(array) for name, array in self.arrays.items()}

    def append(self, labels: Labels) -> None:
        self.place(labels)()

    def place(self, labels: Labels) -> Callable[[], None]:
        """Set room aside for these labels. The function that it gives writes them, on any thread."""
        if self.dtype is None:
            self.start(labels.dtype, {})
        self.is_spelled = isinstance(labels, SpelledLabels)
        if labels.dtype != self.dtype:
            raise TypeError(f"row labels of dtype {labels.dtype} cannot follow labels of dtype {self.dtype}")
        index = self.arrays["index"]
        row = index.reserve(len(labels))
        if not isinstance(labels, TextLabels):
            assert isinstance(labels, ArrayLabels)
            return partial(index.write, labels.values, row)
        text = self.arrays["index_text"]
        start = text.reserve(len(labels.text))

        def fill() -> None:
            index.write(labels.ends + start, row)
            text.write(labels.text, start)

        return fill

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
        return (SpelledLabels if self.is_spelled else TextLabels)(*self._text_between(self._bounds(rows)))

    def narrow(self, threads: int) -> None:
        """Turn text into integers or timestamps, where every label is one and so nothing is lost."""
        if not self.is_spelled or "index_text" not in self.arrays or not len(self.arrays["index"]):
            return
        if not len(self.arrays["index_text"]):  # an empty first column labels nothing
            self.drop()
            return
        first = self._spelled(range(min(len(self.arrays["index"]), _FIRST_LABELS)))
        for kind in sorted(first.narrow_kinds()) if first is not None else ():
            if self._narrow_to(kind, threads):
                return

    def drop(self) -> None:
        self.close()
        self.dtype, self.arrays = None, {}

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()

    def _narrow_to(self, kind: int, threads: int) -> bool:
        narrow = SpooledArray(os.path.join(self._folder, "narrow_index"), np.int64)
        spans, count = self.arrays["index"].spans(), len(self.arrays["index"])

        def fits(span: range) -> bool:
            labels = self._spelled(span)
            values = None if labels is None else labels.narrowed(kind)
            if values is not None:
                narrow.write(values, span.start)
            return values is not None

        with closing(narrow.file), closing(ordered_map(fits, spans, min(threads, len(spans)))) as verdicts:
            if not all(verdicts):
                return False
        self.drop()
        self.dtype = np.dtype(NARROW_KINDS[kind][0])
        self.arrays["index"] = SpooledArray(narrow.file.path, np.int64, count)
        return True

    def _spelled(self, rows: range) -> SpelledLabels | None:
        """None for labels that are longer than any integer or timestamp: they must not fill the memory."""
        bounds = self._bounds(rows)
        if bounds[-1] - bounds[0] > _LONGEST_NARROW_LABEL * len(rows):
            return None
        return SpelledLabels(*self._text_between(bounds))

    def _bounds(self, rows: range) -> Array:
        ends = self.arrays["index"].read(max(rows.start - 1, 0), rows.stop)
        return ends if rows.start else np.append(0, ends)

    def _text_between(self, bounds: Array) -> tuple[Array, Array]:
        return self.arrays["index_text"].read(int(bounds[0]), int(bounds[-1])), bounds[1:] - bounds[0]
