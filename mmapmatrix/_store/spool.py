"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import Workspace

_PIECE_BYTES = 1 << 20
_LONGEST_NARROW_LABEL = 48
NARROWER: list[tuple[str, Callable[..., bool]]] = [
    ("int64", kernels.parse_integer_labels),
    *(
        (f"datetime64[{unit}]", partial(kernels.parse_time_labels, decimals=decimals, zoned=zoned))
        for unit, decimals in (("us", 6), ("ns", 9))
        for zoned in (False, True)
    ),
]


def narrower_kinds(labels: TextLabels) -> frozenset[int]:
    """Which ways of `LabelSpool.narrow` read every one of these labels."""
    scratch = np.empty(len(labels), np.int64)
    return frozenset(
        at for at, (_, convert) in enumerate(NARROWER) if convert(labels.text, labels.ends, scratch)
    )


class SpooledArray:
    """A growing one-dimensional array in a file."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = OutputFile(path, keep * self.dtype.itemsize, sync_behind=False)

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
            self.start(labels.dtype, {})
        if labels.dtype != self.dtype:
            raise TypeError(f"row labels of dtype {labels.dtype} cannot follow labels of dtype {self.dtype}")
        if isinstance(labels, TextLabels):
            self.arrays["index"].append(labels.ends + len(self.arrays["index_text"]))
            self.arrays["index_text"].append(labels.text)
        else:
            assert isinstance(labels, ArrayLabels)
            self.arrays["index"].append(labels.values)

    def start(self, dtype: np.dtype[Any], keep: Mapping[str, int]) -> None:
        """Open the files, keeping so many items of each from an earlier run."""
        self.dtype = dtype
        kinds: dict[str, Any] = (
            {"index": np.int64, "index_text": np.uint8} if dtype.hasobject else {"index": np.int64}
        )
        for name, kind in kinds.items():
            self.arrays[name] = SpooledArray(self._workspace.path(name), kind, keep.get(name, 0))

    def narrow(self) -> None:
        """Turn text into integers or timestamps, where every label is one and so nothing is lost."""
        if "index_text" not in self.arrays or not len(self.arrays["index"]):
            return
        if not len(self.arrays["index_text"]):  # an empty first column labels nothing
            self.drop()
            return
        for dtype, convert in NARROWER:
            narrow = SpooledArray(self._workspace.path("narrow_index"), np.int64)
            with closing(narrow.file):
                for labels in self._text_pieces():
                    values = np.empty(len(labels), np.int64)
                    if not convert(labels.text, labels.ends, values):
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

    def _text_pieces(self) -> Iterator[TextLabels]:
        start = 0
        for ends in self.arrays["index"].pieces():
            # No integer or timestamp is this long, and labels that are must not fill the memory.
            stop = int(ends[-1])
            if stop - start > _LONGEST_NARROW_LABEL * len(ends):
                return
            yield TextLabels(self.arrays["index_text"].read(start, stop), ends - start)
            start = stop
