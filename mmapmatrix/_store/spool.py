"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import Workspace

_PIECE_BYTES = 1 << 20


class SpooledArray:
    """A growing one-dimensional array in a file."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = OutputFile(path, keep * self.dtype.itemsize)

    def __len__(self) -> int:
        return self.file.size // self.dtype.itemsize

    def append(self, values: NDArray[Any]) -> None:
        self.file.append(np.ascontiguousarray(values).view(self.dtype))

    def read(self, start: int, stop: int) -> NDArray[Any]:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read((stop - start) * size, start * size), self.dtype)

    def pieces(self) -> Iterator[NDArray[Any]]:
        step = _PIECE_BYTES // self.dtype.itemsize
        for start in range(0, len(self), step):
            yield self.read(start, min(start + step, len(self)))


class LabelSpool:
    """`arrays` are the datasets to be; `dtype` is None until labels come."""

    def __init__(self, workspace: Workspace) -> None:
        self.dtype: np.dtype[Any] | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self._workspace = workspace

    def append(self, labels: Labels) -> None:
        if self.dtype is None:
            self._start(labels.dtype)
        if labels.dtype != self.dtype:
            raise TypeError(f"row labels of dtype {labels.dtype} cannot follow labels of dtype {self.dtype}")
        if isinstance(labels, TextLabels):
            self.arrays["index"].append(labels.ends + len(self.arrays["index_text"]))
            self.arrays["index_text"].append(labels.text)
        else:
            assert isinstance(labels, ArrayLabels)
            self.arrays["index"].append(labels.values)

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()

    def _start(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.arrays["index"] = SpooledArray(self._workspace.path("index"), np.int64)
        if dtype.hasobject:
            self.arrays["index_text"] = SpooledArray(self._workspace.path("index_text"), np.uint8)
