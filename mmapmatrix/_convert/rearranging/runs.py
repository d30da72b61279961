"""Runs of rows, in memory and in files of the workspace."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, DType, Indices
from mmapmatrix._io.output import OutputFile
from mmapmatrix._table.side_columns import Labels, joined, picked
from mmapmatrix._write.label_spool import LabelSpool


@dataclass(frozen=True)
class Rows:
    values: Array
    labels: Labels | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> "Rows":
        values = self.values.take(rows, 0)
        return Rows(values, None if self.labels is None else picked(self.labels, rows))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        labels = [part.labels for part in parts if part.labels is not None]
        return cls(np.concatenate([part.values for part in parts]), joined(labels) if labels else None)


class RowFile:
    """Rows that are appended, and later read on any thread."""

    def __init__(self, folder: str, dtype: DType, width: int) -> None:
        os.mkdir(folder)
        self._folder = folder
        self._file, self._labels = OutputFile(os.path.join(folder, "values")), LabelSpool(folder)
        self._dtype, self._width, self._row_bytes = dtype, width, width * dtype.itemsize

    def __len__(self) -> int:
        return self._file.size // self._row_bytes

    def append(self, rows: Rows) -> None:
        self._file.append(rows.values)
        if rows.labels is not None:
            self._labels.append(rows.labels)

    def drop_labels(self) -> None:
        self._labels.drop()

    def read(self, ranges: Sequence[range]) -> Rows:
        values, at = np.empty((sum(map(len, ranges)), self._width), self._dtype), 0
        for each in ranges:
            self._file.read_into(values[at : at + len(each)], each.start * self._row_bytes)
            at += len(each)
        has_labels = self._labels.dtype is not None
        return Rows(values, joined([self._labels.read(each) for each in ranges]) if has_labels else None)

    def delete(self) -> None:
        """It may be called twice."""
        self._file.close()
        self._labels.close()
        shutil.rmtree(self._folder, ignore_errors=True)
