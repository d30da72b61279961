"""Row labels as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.runs import by_run
from mmapmatrix.errors import FormatError


class Labels(ABC):
    """One label a row, read on demand. `dtype` is int64, datetime64, or object for text."""

    dtype: np.dtype[Any]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """The labels of `rows`, as a fresh array."""


class ArrayLabels(Labels):
    """Integers or timestamps."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values
        self.dtype = values.dtype

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self.values[rows]


class TextLabels(Labels):
    """UTF-8 strings laid end to end in `text`; `ends` says where each stops."""

    dtype = np.dtype(object)

    def __init__(self, text: NDArray[np.uint8], ends: NDArray[np.int64]) -> None:
        self.text = text
        self.ends = ends

    @classmethod
    def of(cls, strings: Iterable[str]) -> "TextLabels":
        encoded = [string.encode() for string in strings]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum(lengths))

    def __len__(self) -> int:
        return len(self.ends)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        labels = np.empty(len(rows), object)
        if not len(rows):
            return labels
        stops = self.ends[rows]
        starts = np.where(rows > 0, self.ends[rows - 1], 0)
        if starts.min() < 0 or stops.max() > len(self.text) or (stops < starts).any():
            raise FormatError("the row labels are damaged: they point outside their text")
        try:
            if np.array_equal(starts[1:], stops[:-1]):  # slices of bytes are three times as fast
                run = self.text[starts[0] : stops[-1]].tobytes()
                bounds = [0, *(stops - starts[0]).tolist()]
                labels[:] = [run[start:stop].decode() for start, stop in pairwise(bounds)]
            else:
                spans = zip(starts.tolist(), stops.tolist(), strict=True)
                text = self.text.data
                labels[:] = [str(text[start:stop], "utf-8") for start, stop in spans]
        except UnicodeDecodeError:
            raise FormatError("the row labels are damaged: they are not UTF-8") from None
        return labels


class CheckedLabels(Labels):
    """Labels that `check` has to pass before the first is served."""

    def __init__(self, labels: Labels, check: Callable[[], None]) -> None:
        self.dtype = labels.dtype
        self._labels = labels
        self._check = check
        self._is_checked = False

    def __len__(self) -> int:
        return len(self._labels)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        if not self._is_checked:
            self._check()
            self._is_checked = True
        return self._labels.take(rows)


class JoinedLabels(Labels):
    """The labels of several files: times in the finest of their units, and a mix of kinds as text."""

    def __init__(self, parts: Sequence[Labels]) -> None:
        dtypes = {part.dtype for part in parts}
        is_one_kind = len({dtype.kind for dtype in dtypes}) == 1
        self.dtype = np.result_type(*dtypes) if is_one_kind else np.dtype(object)
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        labels = np.empty(len(rows), self.dtype)
        for at, places, within in by_run(self._starts, rows):
            labels[places] = self._in_our_dtype(self._parts[at].take(within))
        return labels

    def _in_our_dtype(self, labels: NDArray[Any]) -> NDArray[Any]:
        if labels.dtype == self.dtype:
            return labels
        if self.dtype.hasobject:
            return labels.astype(str)
        finer = labels.astype(self.dtype)
        has_wrapped = (finer.astype(labels.dtype) != labels) & ~np.isnat(labels)
        if has_wrapped.any():
            raise FormatError(
                f"the row label {labels[has_wrapped][0]} is outside {self.dtype}, the unit of another file's "
                "labels; open the files apart"
            )
        return finer
