"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, ordered_map
from mmapmatrix._table.labels import NARROW_KINDS, ArrayLabels, Labels, SpelledLabels, TextLabels
from mmapmatrix._write.output_file import OutputFile

_PIECE_BYTES = 1 << 20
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

    def spans(self, items: range | None = None) -> list[range]:
        """Pieces to read these items in, or all of them."""
        step, items = _PIECE_BYTES // self.dtype.itemsize, range(len(self)) if items is None else items
        return [items[start : start + step] for start in range(0, len(items), step)]


class SpelledIntegers(ArrayLabels):
    """Spelled labels that are all plain integers. Their text need not be kept, as it can be spelled again."""


def compacted(labels: Labels | None) -> Labels | None:
    """What a spool that will be narrowed takes for less work. Any thread may call it."""
    values = labels.narrowed(0) if isinstance(labels, SpelledLabels) and len(labels) else None
    return labels if values is None else SpelledIntegers(values)


class LabelSpool:
    """`arrays` become the datasets of the same names; `dtype` is None until labels come."""

    def __init__(self, folder: str) -> None:
        self.dtype: DType | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self.is_spelled = False
        self.integer_rows: list[tuple[int, int]] = []
        """The runs in which "index" holds SpelledIntegers, and not the ends of texts."""
        self._folder = folder

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(array) for name, array in self.arrays.items()}

    def append(self, labels: Labels) -> None:
        self.place(labels)()

    def place(self, labels: Labels) -> Callable[[], None]:
        """Set room aside for these labels. The function that it gives writes them, on any thread."""
        is_compact = isinstance(labels, SpelledIntegers)
        dtype = TextLabels.dtype if is_compact else labels.dtype
        if self.dtype is None:
            self.start(dtype, {})
        self.is_spelled = is_compact or isinstance(labels, SpelledLabels)
        if dtype != self.dtype:
            raise TypeError(f"row labels of dtype {dtype} cannot follow labels of dtype {self.dtype}")
        index = self.arrays["index"]
        row = index.reserve(len(labels))
        if is_compact and self.integer_rows and self.integer_rows[-1][1] == row:
            self.integer_rows[-1] = self.integer_rows[-1][0], len(index)
        elif is_compact:
            self.integer_rows.append((row, len(index)))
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
        if self.integer_rows == [(0, len(self.arrays["index"]))]:
            self.arrays.pop("index_text").file.close()
            self.dtype, self.integer_rows = np.dtype(np.int64), []
            return
        if self.integer_rows:
            self._spell_again(threads)
        if not len(self.arrays["index_text"]):  # an empty first column labels nothing
            self.drop()
            return
        first = self._spelled(range(min(len(self.arrays["index"]), _FIRST_LABELS)))
        for kind in sorted(first.narrow_kinds()) if first is not None else ():
            if self._narrow_to(kind, threads):
                return

    def drop(self) -> None:
        self.close()
        self.dtype, self.arrays, self.integer_rows = None, {}, []

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()

    def _spell_again(self, threads: int) -> None:
        """Some labels were no integers after all, so all of them are text."""
        index, text = self.arrays["index"], self.arrays["index_text"]
        edges = [
            0,
            *chain.from_iterable(self.integer_rows),
            len(index),
        ]  # runs of text and of integers, in turn
        pieces = [
            (span, at % 2 == 1) for at, run in enumerate(pairwise(edges)) for span in index.spans(range(*run))
        ]

        def spelled(piece: tuple[range, bool]) -> Array | TextLabels:
            values = index.read(piece[0].start, piece[0].stop)
            return SpelledLabels.of_integers(values) if piece[1] else values

        with suppress(FileExistsError):  # not its parents, which a cluster removes to stop a task
            os.mkdir(folder := os.path.join(self._folder, "spelled"))
        whole, start = LabelSpool(folder), 0
        with ExitStack() as stack:
            stack.callback(whole.close)
            for found in stack.enter_context(closing(ordered_map(spelled, pieces, threads))):
                if isinstance(found, TextLabels):
                    whole.append(found)
                    continue
                # Long labels are copied a few at a time, so that they do not fill the memory.
                for ends in np.split(found, np.flatnonzero(np.diff(found // _PIECE_BYTES)) + 1):
                    whole.append(SpelledLabels(text.read(start, int(ends[-1])), ends - start))
                    start = int(ends[-1])
            stack.pop_all()
        self.close()
        self.arrays, self.integer_rows = whole.arrays, []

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
