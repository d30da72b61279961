"""The writers of .npy and HDF5, with the side columns, statistics and checksums that come from the same pass."""

from __future__ import annotations

import io
import json
import os
from abc import abstractmethod
from array import array
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from mmapmatrix._base import Array, DType, config
from mmapmatrix._convert.writers.hdf5 import ChunkWriter, CompressedChunks, Hdf5Output, PlainChunks
from mmapmatrix._convert.writers.spool import ColumnSpool, SettledArray, SpooledArray, Written, array_class
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.formats import HDF5, NPY
from mmapmatrix._io.output import BulkFile, OutputFile
from mmapmatrix._store import metadata as stored
from mmapmatrix._store.directory import Entry, directory_for
from mmapmatrix._store.metadata import Metadata, checksum, dataset_name, dataset_names
from mmapmatrix._store.npy import sample_checksum
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import MAX_COLUMNS
from mmapmatrix._table.side_columns import SideKey, Sides, SideType


@dataclass(frozen=True)
class MeasuredBatch:
    values: Array
    moments: Moments
    checksum: int
    sides: Sides


@dataclass(frozen=True)
class WrittenBatch:
    measured: MeasuredBatch
    side_lengths: dict[str, int]
    """The lengths of the spooled arrays, up to the end of this batch."""
    sides: dict[SideKey, Written]
    unstored: Any
    """What the format has left for `_store_in_order`."""


class MatrixWriter(Writer):
    def _begin(self) -> None:
        self.width: int | None = None
        """The number of columns, which the first batch decides."""
        self._moments = Moments.empty(0)
        self._checksums = array("Q")
        self._spools: dict[SideKey, ColumnSpool] = {}
        self._side_lengths: dict[str, int] = {}

    def prepare(self, values: Array, sides: Sides) -> MeasuredBatch:
        values = np.ascontiguousarray(values)
        return MeasuredBatch(values, Moments.of(values), checksum(values), sides)

    def place(self, prepared: MeasuredBatch) -> Callable[[], WrittenBatch]:
        assert prepared.values.dtype == self.dtype
        self._require_width(prepared.values.shape[1])
        fills = {key: self._spool(key, column.type).place(column) for key, column in prepared.sides.items()}
        lengths = {name: length for spool in self._spools.values() for name, length in spool.lengths.items()}
        write_rows = self._place_rows(prepared.values)

        def fill() -> WrittenBatch:
            unstored = write_rows()
            return WrittenBatch(prepared, lengths, {key: write() for key, write in fills.items()}, unstored)

        return fill

    def _spool(self, key: SideKey, type: SideType, keep: Mapping[str, int] | None = None) -> ColumnSpool:
        if key not in self._spools:
            name = dataset_name(key, len(self._spools) - (None in self._spools))
            kind = SettledArray if key is None and self.has_meta_file else array_class(len(self._spools))
            self._spools = {**self._spools, key: ColumnSpool(self.workspace.folder, name, type, kind, keep)}
        return self._spools[key]

    def add(self, prepared: WrittenBatch) -> None:
        batch, self._side_lengths = prepared.measured, prepared.side_lengths
        self._store_in_order(prepared.unstored)
        for key, written in prepared.sides.items():
            self._spools[key].note_written(written)
        if len(batch.values):
            self.rows += len(batch.values)
            self._moments.merge(batch.moments)
            self._checksums.extend((self.rows, batch.checksum))

    def peak_bytes(self) -> int:
        """The rows' bytes, and twice the side columns', which wait in files of their own and may then be copied."""
        return self._row_bytes + 2 * sum(array.dtype.itemsize * length for array, length in self._spooled)

    @property
    def _row_bytes(self) -> int:
        return self.rows * (self.width or 0) * self.dtype.itemsize

    @property
    def _side_files(self) -> dict[OutputFile, int]:
        return {array.file: array.file_bytes(length) for array, length in self._spooled}

    @property
    def _spooled(self) -> list[tuple[SpooledArray, int]]:
        return [
            (array, self._side_lengths.get(name, 0))
            for spool in self._spools.values()
            for name, array in spool.arrays.items()
        ]

    def _complete(self, metadata: Metadata) -> None:
        assert metadata.columns is not None
        self._require_width(len(metadata.columns))
        self._sides = {key: self._spool(key, column.type) for key, column in metadata.sides.items()}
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
        for spool in self._spools.values():
            spool.close()
        if self.width is not None:
            self._close_file()

    @abstractmethod
    def _open_file(self, width: int) -> None: ...

    @abstractmethod
    def _place_rows(self, values: Array) -> Callable[[], Any]:
        """`place` for the values alone. What its function returns goes to `_store_in_order`."""

    def _store_in_order(self, unstored: Any) -> None:
        """Finish a batch, in a format in which its room is known only once it is encoded."""

    @abstractmethod
    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None: ...

    @abstractmethod
    def _close_file(self) -> None: ...


# ---- Writing a .npy and its .meta.


class NpyWriter(MatrixWriter):
    """The writer of .npy. The header goes in last, so a file that was cut short cannot be loaded."""

    suffixes = NPY.suffixes
    compression_obstacle = "a .npy file cannot be compressed; write .h5 instead"
    resume_obstacle = None
    has_meta_file = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.workspace.take_back_meta("index")

    @property
    def files(self) -> dict[OutputFile, int]:
        return {self._file: self._data_start + self._row_bytes, **self._side_files}

    def state(self) -> dict[str, Any] | None:
        if self.width is None:
            return None
        return {
            "rows": self.rows,
            "moments": self._moments.table.copy(),
            "checksums": np.array(self._checksums, np.uint64),
            "side_lengths": self._side_lengths,
            "sides": [(key, it.type.to_json(), it.has_gaps, it.has_reserved_value) for key, it in self._spools.items()],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.rows = state["rows"]
        self._moments = Moments(self.rows, state["moments"])
        self._checksums = array("Q", state["checksums"].tobytes())
        self._open_file(state["moments"].shape[1])
        self.width = state["moments"].shape[1]
        self._side_lengths = state["side_lengths"]
        for key, type, has_gaps, has_reserved_value in state["sides"]:
            spool = self._spool(key, SideType.from_json(type), self._side_lengths)
            spool.has_gaps, spool.has_reserved_value = has_gaps, has_reserved_value

    def _open_file(self, width: int) -> None:
        self._data_start = len(_npy_header((0, width), self.dtype))  # NumPy leaves room for any row count
        kept = self.rows * width * self.dtype.itemsize
        self._file = BulkFile(self.workspace.data, self._data_start + kept, self.source_bytes)

    def _place_rows(self, values: Array) -> Callable[[], None]:
        return partial(self._file.write, values, self._file.reserve(values.nbytes))

    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None:
        self._file.write(_npy_header(shape, self.dtype), 0)
        self._file.truncate(self._file.size)
        self._file.start_sync()
        written = MappedFile.open(self._file.path)
        sample = sample_checksum(written.array(self._data_start, shape, self.dtype))
        path = self.workspace.new_meta_path()
        with closing(self._open_meta(path)) as meta:
            version, entries = write_metadata(meta, metadata, shape, self.dtype, self._sides, self._threads, sample)
            with meta.editing() as file:
                file.close()
            meta.bytes.append(directory_for(version, entries, meta.bytes.size, meta.bytes.read))
            meta.finish()
        self._file.sync()
        if meta.bytes.path != path:
            os.replace(meta.bytes.path, path)

    def _open_meta(self, path: str) -> Hdf5Output:
        """Open the .meta around many labels where they lie. A few are copied instead, which spares the headroom."""
        index = self._sides[None].arrays["index"] if None in self._sides else None
        if isinstance(index, SettledArray) and index.file.size >= 2 * index.headroom:
            return Hdf5Output(index.file, index.headroom)
        return Hdf5Output(BulkFile(path))

    def _close_file(self) -> None:
        self._file.close()


def _npy_header(shape: tuple[int, int], dtype: DType) -> bytes:
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


# ---- Writing a chunked HDF5 file.


class Hdf5Writer(MatrixWriter):
    """The writer of HDF5, in chunks of whole rows."""

    suffixes = HDF5.suffixes
    resume_obstacle = "HDF5 has no journal, so it cannot be resumed; .npy can"

    @property
    def _row_bytes(self) -> int:
        return self._output.bytes.size if self._compression and self.rows else super()._row_bytes

    def _open_file(self, width: int) -> None:
        if self._compression:
            # Compressed chunks are never mapped, and so are left unaligned, with no gaps to part their writes.
            unaligned = 2 * config().compressed_hdf5_chunk_bytes
            self._output = Hdf5Output(BulkFile(self.workspace.data), align_from=unaligned)
            self._chunks: ChunkWriter = CompressedChunks(self._output, width, self.dtype, self._threads)
        else:
            self._output = Hdf5Output(BulkFile(self.workspace.data, size_hint=self.source_bytes))
            self._chunks = PlainChunks(self._output, width, self.dtype)

    def _place_rows(self, values: Array) -> Callable[[], Any]:
        return self._chunks.place(values)

    def _store_in_order(self, unstored: Any) -> None:
        self._chunks.store(unstored)

    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None:
        self._chunks.finish(shape[0])
        write_metadata(self._output, metadata, shape, self.dtype, self._sides, self._threads)
        self._output.finish()

    def _close_file(self) -> None:
        self._chunks.close()
        self._output.close()


# ---- Writing the HDF5 group of a matrix's names, side columns, statistics and checksums.

_HARMLESS_PADDING_BYTES = 1 << 20
_HARMLESS_GROWTH = 8


def write_metadata(
    output: Hdf5Output,
    metadata: Metadata,
    shape: tuple[int, int],
    dtype: DType,
    sides: Mapping[SideKey, ColumnSpool],
    threads: int,
    sample_checksum: int | None = None,
) -> tuple[int, dict[str, Entry]]:
    """Add the group that `_store/metadata.py` reads. Returns its format's version, and where its datasets lie."""
    assert metadata.columns is not None
    assert metadata.moments is not None
    assert metadata.checksums is not None
    version, names = _stored_names(metadata.columns)
    entries = [
        {"name": key, **spool.type.to_json(), "position": metadata.positions.get(key, 0), "has_gaps": spool.has_gaps}
        for key, spool in sides.items()
    ]
    labels = sides.get(None)
    has_empty_text = labels and labels.type.is_text and labels.has_reserved_value
    if sides.keys() - {None} or has_empty_text or (labels and (labels.has_gaps or labels.type.dtype.kind in "ufm")):
        version = 3
    description = {
        "shape": shape,
        "dtype": dtype.str,
        "sample_checksum": sample_checksum,
        "index": labels and {"name": metadata.index_name, "dtype": labels.type.dtype.str},
        "side_columns": entries,
        "units": dict(metadata.units),
        "categories": dict(metadata.categories),
        "ordered": [name for name in metadata.categories if name in metadata.ordered],
        "numeric": [name for name in metadata.categories if name in metadata.numeric],
        **({stored.RANKS: dict(metadata.ranks)} if metadata.ranks else {}),
        "provenance": dict(metadata.provenance),
    }
    arrays = {
        "description": np.array([json.dumps(description).encode()]),
        **names,
        "moments": metadata.moments.table,
        "checksums": metadata.checksums,
    }
    with output.editing() as file:
        group = file.create_group(stored.GROUP)
        group.attrs["format_version"] = version
    datasets, written = dataset_names(sides), {}
    for key in sorted(sides, key=lambda key: key is not None):  # the labels first, as the file may be built around them
        for suffix, spooled in zip(("", "_text"), sides[key].arrays.values(), strict=False):
            name = datasets[key] + suffix
            written[name] = _store_spooled(spooled, output, group, name, threads)
    with output.editing():
        return version, written | {name: _store_array(values, group, name) for name, values in arrays.items()}


def _store_array(values: Array, group: Any, name: str) -> Entry:
    """Add a dataset by h5py's low-level API, as its objects would take much of a small conversion's time."""
    from h5py import h5d, h5p, h5s, h5t

    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    type, space = h5t.py_create(values.dtype, logical=True), h5s.create_simple(values.shape)
    dataset = h5d.create(group.id, name.encode(), type, space, dcpl=properties)
    dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values), type)
    return _with_checksum(dataset, values.dtype, values.shape, checksum(values))


def _store_spooled(spooled: SpooledArray, output: Hdf5Output, group: Any, name: str, threads: int) -> Entry:
    length = len(spooled)
    with output.editing():
        dataset, address = output.reserve_dataset(group, name, length, spooled.dtype)
    if isinstance(spooled, SettledArray) and spooled.file is output.bytes:
        if address != spooled.headroom:
            raise RuntimeError("this version of HDF5 does not align a dataset as it is asked to")
        digest = spooled.checksum()
    else:
        digest = spooled.copy_to(output.bytes, address, threads)
    with output.editing():
        return _with_checksum(dataset.id, spooled.dtype, (length,), digest)


def _with_checksum(dataset: Any, dtype: DType, shape: tuple[int, ...], digest: int) -> Entry:
    from h5py import h5a, h5s, h5t

    h5a.create(dataset, b"xxh3", h5t.NATIVE_UINT64, h5s.create(h5s.SCALAR)).write(np.array(digest, np.uint64))
    return Entry(0 if 0 in shape else dataset.get_offset(), dtype.str, shape, digest)


def _stored_names(columns: tuple[str, ...]) -> tuple[int, dict[str, Array]]:
    """The format's version, and the datasets of the names. Version 1 pads each to the longest, which can cost much."""
    import h5py

    text = np.frombuffer("\0".join([*columns, ""]).encode(), np.uint8)  # no name has a NUL
    is_end = text == 0
    text, ends = text[~is_end], np.flatnonzero(is_end) - np.arange(len(columns))
    lengths = np.diff(ends, prepend=0)
    if lengths.max() * len(columns) > _HARMLESS_GROWTH * (ends[-1] + ends.nbytes) + _HARMLESS_PADDING_BYTES:
        return 2, {"column_text": text, "column_ends": ends}
    padded = np.zeros((len(columns), max(lengths.max(), 1)), np.uint8)
    padded[np.arange(padded.shape[1]) < lengths[:, np.newaxis]] = text
    return 1, {"columns": padded.view(h5py.string_dtype("utf-8", padded.shape[1]))[:, 0]}
