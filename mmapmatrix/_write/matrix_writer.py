"""What the writers of .npy and HDF5 share: the labels, statistics and checksums that come from the same pass."""

from abc import abstractmethod
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._io.output import OutputFile
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import MAX_COLUMNS
from mmapmatrix._table.side_columns import Labels
from mmapmatrix._write.label_patterns import compacted
from mmapmatrix._write.label_spool import LabelSpool
from mmapmatrix._write.spooled_array import SettledArray, SpooledArray
from mmapmatrix._write.writer import Writer


@dataclass(frozen=True)
class MeasuredBatch:
    values: Array
    moments: Moments
    checksum: int
    labels: Labels | None
    """ArrayLabels or TextLabels, in every batch of a matrix or in none."""


@dataclass(frozen=True)
class WrittenBatch:
    measured: MeasuredBatch
    label_lengths: dict[str, int]
    """Those of the spooled arrays, up to the end of this batch."""
    labels: tuple[Array, int] | None
    """What the spool has written."""
    unstored: Any
    """What the format has left for `_store_in_order`."""


class MatrixWriter(Writer):
    width: int | None = None
    """The first batch decides it."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._moments = Moments.empty(0)
        self._checksums = array("Q")
        self._labels = LabelSpool(self.workspace.folder, SettledArray if self.has_meta_file else SpooledArray)
        self._label_lengths: dict[str, int] = {}

    def prepare(self, values: Array, labels: Labels | None = None) -> MeasuredBatch:
        values = np.ascontiguousarray(values)
        return MeasuredBatch(values, Moments.of(values), checksum(values), compacted(labels))

    def place(self, prepared: MeasuredBatch) -> Callable[[], WrittenBatch]:
        assert prepared.values.dtype == self.dtype
        self._require_width(prepared.values.shape[1])
        labels = prepared.labels if self.keeps_labels else None
        write_labels = None if labels is None else self._labels.place(labels)
        write_rows, lengths = self._place_rows(prepared.values), self._labels.lengths

        def fill() -> WrittenBatch:
            unstored = write_rows()
            return WrittenBatch(prepared, lengths, write_labels() if write_labels else None, unstored)

        return fill

    def add(self, prepared: WrittenBatch) -> None:
        batch, self._label_lengths = prepared.measured, prepared.label_lengths
        self._store_in_order(prepared.unstored)
        if prepared.labels:
            self._labels.note_written(prepared.labels)
        if len(batch.values):
            self.rows += len(batch.values)
            self._moments.merge(batch.moments)
            self._checksums.extend((self.rows, batch.checksum))

    def peak_bytes(self) -> int:
        """The labels wait in files of their own, and may then be copied."""
        return self._row_bytes + 2 * sum(array.dtype.itemsize * length for array, length in self._spooled)

    @property
    def _row_bytes(self) -> int:
        return self.rows * (self.width or 0) * self.dtype.itemsize

    @property
    def _label_files(self) -> dict[OutputFile, int]:
        return {array.file: array.file_bytes(length) for array, length in self._spooled}

    @property
    def _spooled(self) -> list[tuple[SpooledArray, int]]:
        return [(self._labels.arrays[name], length) for name, length in self._label_lengths.items()]

    def _complete(self, metadata: Metadata) -> None:
        assert metadata.columns is not None
        self._require_width(len(metadata.columns))
        if not self.keeps_labels:
            self._labels.drop()
        self._labels.narrow(self._threads)
        self.has_labels = self._labels.dtype is not None
        checksums = np.frombuffer(self._checksums, np.uint64).reshape(-1, 2)
        shape = self.rows, len(metadata.columns)
        self._write_rest(shape, replace(metadata, moments=self._moments, checksums=checksums))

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
    def _place_rows(self, values: Array) -> Callable[[], Any]:
        """As `place`. What its function gives goes to `_store_in_order`."""

    def _store_in_order(self, unstored: Any) -> None:
        """For a format in which a batch's room is known only once it is encoded."""

    @abstractmethod
    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None: ...

    @abstractmethod
    def _close_file(self) -> None: ...
