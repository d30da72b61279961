"""What the writers of .npy and HDF5 share: the labels, statistics and checksums that come from the same pass."""

from abc import abstractmethod
from array import array
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._table.labels import Labels
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import MAX_COLUMNS
from mmapmatrix._write.label_spool import LabelSpool
from mmapmatrix._write.writer import Writer


@dataclass(frozen=True)
class MeasuredBatch:
    values: NDArray[Any]
    moments: Moments
    checksum: int
    labels: Labels | None
    """ArrayLabels or TextLabels, in every batch of a matrix or in none."""


class MatrixWriter(Writer):
    width: int | None = None
    """The first batch decides it."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._moments = Moments.empty(0)
        self._checksums = array("Q")
        self._labels = LabelSpool(self.workspace)

    def prepare(self, values: NDArray[Any], labels: Labels | None = None) -> MeasuredBatch:
        values = np.ascontiguousarray(values)
        return MeasuredBatch(values, Moments.of(values), checksum(values), labels)

    def write(self, prepared: MeasuredBatch) -> None:
        rows, width = prepared.values.shape
        assert prepared.values.dtype == self.dtype
        self._require_width(width)
        if prepared.labels is not None and self.keeps_labels:
            self._labels.append(prepared.labels)
        if rows:
            self._append(prepared.values)
            self.rows += rows
            self._moments.merge(prepared.moments)
            self._checksums.extend((self.rows, prepared.checksum))

    def disk_bytes(self) -> tuple[int, int]:
        rows, labels = (
            super().disk_bytes()[0],
            sum(spooled.file.size for spooled in self._labels.arrays.values()),
        )
        return rows + labels, rows + 2 * labels  # the labels wait in files of their own, and are then copied

    def _complete(self, metadata: Metadata) -> None:
        assert metadata.columns is not None
        self._require_width(len(metadata.columns))
        if not self.keeps_labels:
            self._labels.drop()
        self._labels.narrow()
        self.has_labels = self._labels.dtype is not None
        checksums = np.frombuffer(self._checksums, np.uint64).reshape(-1, 2)
        self._write_rest(
            (self.rows, len(metadata.columns)), replace(metadata, moments=self._moments, checksums=checksums)
        )

    def _require_width(self, width: int) -> None:
        if self.width is None:
            if not 1 <= width <= MAX_COLUMNS:
                raise ValueError(f"a matrix has 1 to {MAX_COLUMNS:,} columns, not {width:,}")
            self.workspace.clear()
            self._moments = Moments.empty(width)
            self._open_file(width)
            self.width = width
        if width != self.width:
            raise ValueError(f"rows of {width:,} columns cannot follow rows of {self.width:,}")

    def _close_files(self) -> None:
        self._labels.close()
        if self.width is not None:
            self._close_file()

    @abstractmethod
    def _open_file(self, width: int) -> None: ...

    @abstractmethod
    def _append(self, values: NDArray[Any]) -> None: ...

    @abstractmethod
    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None: ...

    @abstractmethod
    def _close_file(self) -> None: ...
