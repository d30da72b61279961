"""Row labels as they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
