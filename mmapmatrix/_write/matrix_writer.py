"""What the writers of .npy and HDF5 share: the labels, statistics and checksums that come from the same pass."""

import json
from abc import abstractmethod
from array import array
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from mmapmatrix._base import Array, DType
from mmapmatrix._store import metadata as stored
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._table.labels import Labels
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import MAX_COLUMNS
from mmapmatrix._write.label_spool import LabelSpool
from mmapmatrix._write.writer import Writer

_HARMLESS_PADDING_BYTES = 1 << 20
_HARMLESS_GROWTH = 8


@dataclass(frozen=True)
class MeasuredBatch:
    values: Array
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
        self._labels = LabelSpool(self.workspace.folder)

    def prepare(self, values: Array, labels: Labels | None = None) -> MeasuredBatch:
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
        rows = super().disk_bytes()[0]
        labels = sum(spooled.file.size for spooled in self._labels.arrays.values())
        return rows + labels, rows + 2 * labels  # the labels wait in files of their own, and are then copied

    def _complete(self, metadata: Metadata) -> None:
        assert metadata.columns is not None
        self._require_width(len(metadata.columns))
        if not self.keeps_labels:
            self._labels.drop()
        self._labels.narrow(min(self._threads, 4))  # more would only take memory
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
    def _append(self, values: Array) -> None: ...

    @abstractmethod
    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None: ...

    @abstractmethod
    def _close_file(self) -> None: ...


def write_metadata(
    file: Any,
    metadata: Metadata,
    shape: tuple[int, int],
    dtype: DType,
    labels: LabelSpool,
    sample_checksum: int | None = None,
) -> None:
    """Add the group that `_store/metadata.py` reads to an open h5py file."""
    assert metadata.columns is not None
    assert metadata.moments is not None
    assert metadata.checksums is not None
    group = file.create_group(stored.GROUP)
    version, names = _stored_names(metadata.columns)
    group.attrs["format_version"] = version
    description = {
        "shape": shape,
        "dtype": dtype.str,
        "sample_checksum": sample_checksum,
        "index": None if labels.dtype is None else {"name": metadata.index_name, "dtype": labels.dtype.str},
        "categories": dict(metadata.categories),
        "provenance": dict(metadata.provenance),
    }
    arrays = {
        "description": np.array([json.dumps(description).encode()]),
        **names,
        "moments": metadata.moments.table,
        "checksums": metadata.checksums,
    }
    for name, values in arrays.items():
        group.create_dataset(name, data=values).attrs["xxh3"] = np.uint64(checksum(values))
    for name, spooled in labels.arrays.items():
        dataset = group.create_dataset(name, (len(spooled),), spooled.dtype)
        digest, position = xxhash.xxh3_64(), 0
        for piece in spooled.pieces():
            dataset[position : position + len(piece)] = piece
            digest.update(piece.data)
            position += len(piece)
        dataset.attrs["xxh3"] = np.uint64(digest.intdigest())


def _stored_names(columns: tuple[str, ...]) -> tuple[int, dict[str, Array]]:
    """The format's version and datasets. Version 1 pads each name to the longest, so one long name can cost much."""
    import h5py

    names = [name.encode() for name in columns]
    lengths = np.fromiter(map(len, names), np.int64, len(names))
    ends = np.cumsum(lengths)
    if lengths.max() * len(names) > _HARMLESS_GROWTH * (ends[-1] + ends.nbytes) + _HARMLESS_PADDING_BYTES:
        return 2, {"column_text": np.frombuffer(b"".join(names), np.uint8), "column_ends": ends}
    padded = np.array(names, "S")
    return 1, {"columns": padded.astype(h5py.string_dtype("utf-8", padded.itemsize))}
