"""Writing a .npy and its .meta."""

import io
import os
from array import array
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from mmapmatrix._base import Array, DType
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.formats import NPY
from mmapmatrix._io.output import BulkFile, OutputFile
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.npy import sample_checksum
from mmapmatrix._table.moments import Moments
from mmapmatrix._write.hdf5_file import Hdf5Output
from mmapmatrix._write.label_spool import PatternedRun
from mmapmatrix._write.matrix_writer import MatrixWriter
from mmapmatrix._write.metadata_group import write_metadata
from mmapmatrix._write.spooled_array import SettledArray


class NpyWriter(MatrixWriter):
    """The header goes in last, so a file that was cut short cannot be loaded."""

    suffixes = NPY.suffixes
    compression_obstacle = "a .npy file cannot be compressed; write .h5 instead"
    resume_obstacle = None
    has_meta_file = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.workspace.take_back_meta("index")

    @property
    def files(self) -> dict[OutputFile, int]:
        return {self._file: self._data_start + self._row_bytes, **self._label_files}

    def state(self) -> dict[str, Any] | None:
        if self.width is None:
            return None
        return {
            "rows": self.rows,
            "moments": self._moments.table.copy(),
            "checksums": np.array(self._checksums, np.uint64),
            "label_dtype": None if self._labels.dtype is None else self._labels.dtype.str,
            "label_lengths": self._label_lengths,
            "patterned_labels": [
                run._replace(stop=min(run.stop, self.rows))
                for run in self._labels.patterned[:]
                if run.start < self.rows
            ],
            "labels_are_spelled": self._labels.is_spelled,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.rows = state["rows"]
        self._moments = Moments(self.rows, state["moments"])
        self._checksums = array("Q", state["checksums"].tobytes())
        self._open_file(state["moments"].shape[1])
        self.width = state["moments"].shape[1]
        if state["label_dtype"]:
            self._labels.start(np.dtype(state["label_dtype"]), state["label_lengths"])
            self._labels.patterned = [PatternedRun(*run) for run in state["patterned_labels"]]
            self._labels.is_spelled, self._label_lengths = state["labels_are_spelled"], self._labels.lengths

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
            write_metadata(meta, metadata, shape, self.dtype, self._labels, self._threads, sample)
            meta.finish()
        self._file.sync()
        if meta.bytes.path != path:
            os.replace(meta.bytes.path, path)

    def _open_meta(self, path: str) -> Hdf5Output:
        """The .meta is built around many labels where they lie. A few are copied, which spares the headroom."""
        index = self._labels.arrays.get("index")
        if isinstance(index, SettledArray) and index.file.size >= 2 * index.headroom:
            return Hdf5Output(index.file, index.headroom)
        return Hdf5Output(BulkFile(path))

    def _close_file(self) -> None:
        self._file.close()


def _npy_header(shape: tuple[int, int], dtype: DType) -> bytes:
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()
