"""The two file formats that rows are written in."""

import io
import os
from collections import deque
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from mmapmatrix._store.hdf5_dataset import DATASET
from mmapmatrix._store.hdf5_output import Hdf5Output
from mmapmatrix._store.mapping import MappedFile
from mmapmatrix._store.metadata import Metadata, write_metadata
from mmapmatrix._store.npy import sample_checksum
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import Workspace, pending_meta_path
from mmapmatrix._store.spool import LabelSpool

if TYPE_CHECKING:
    from concurrent.futures import Future

_CHUNK_BYTES = 1 << 20
_COMPRESSED_CHUNK_BYTES = 128 << 10  # a row costs its whole chunk, and a shuffle moves whole chunks


class NpySink:
    """The header goes in last, so a file that was cut short cannot be loaded."""

    def __init__(self, workspace: Workspace, dtype: np.dtype[Any], width: int, keep_rows: int = 0) -> None:
        self._workspace = workspace
        self._dtype = dtype
        self._data_start = len(_npy_header((0, width), dtype))  # NumPy leaves room for any row count
        self.file = OutputFile(workspace.data, self._data_start + keep_rows * width * dtype.itemsize)

    def append(self, values: NDArray[Any]) -> None:
        self.file.append(values)

    def finish(self, shape: tuple[int, int], metadata: Metadata, labels: LabelSpool) -> None:
        self.file.write(_npy_header(shape, self._dtype), 0)
        self.file.start_sync()
        written = MappedFile.open(self.file.path)
        sample = sample_checksum(written.array(self._data_start, shape, self._dtype))
        with closing(
            Hdf5Output(pending_meta_path(self._workspace.out, os.stat(self.file.path).st_ino))
        ) as meta:
            with meta.editing() as file:
                write_metadata(file, metadata, shape, self._dtype, labels, sample)
            meta.finish()
        self.file.sync()

    def close(self) -> None:
        self.file.close()


def _npy_header(shape: tuple[int, int], dtype: np.dtype[Any]) -> bytes:
    header = io.BytesIO()
    npy_format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()


class Hdf5Sink:
    """Chunks of whole rows, handed to HDF5 ready to store."""

    def __init__(
        self, workspace: Workspace, dtype: np.dtype[Any], width: int, compression: str | None, threads: int
    ) -> None:
        from concurrent.futures import ThreadPoolExecutor  # late, as it brings in logging

        chunk_bytes = _COMPRESSED_CHUNK_BYTES if compression else _CHUNK_BYTES
        self._chunk = np.empty((max(chunk_bytes // (width * dtype.itemsize), 1), width), dtype)
        self._filled = 0
        self._chunks_written = 0
        self._dataset: Any = None
        self._compressors = ThreadPoolExecutor(threads, "mmapmatrix-gzip") if compression else None
        self._compressing: deque[Future[bytes]] = deque()
        self._backlog = 16 * threads
        self._output = Hdf5Output(workspace.data)

    def append(self, values: NDArray[Any]) -> None:
        chunk_rows = len(self._chunk)
        with self._output.editing() as file:
            while len(values):
                piece, values = np.split(values, [chunk_rows - self._filled])
                if len(piece) < chunk_rows:
                    self._chunk[self._filled : self._filled + len(piece)] = piece
                    self._filled = (self._filled + len(piece)) % chunk_rows
                if not self._filled:
                    self._put(file, piece if len(piece) == chunk_rows else self._chunk)

    def finish(self, shape: tuple[int, int], metadata: Metadata, labels: LabelSpool) -> None:
        with self._output.editing() as file:
            if shape[0] < len(self._chunk):  # a small matrix is not padded to a large chunk
                self._chunk = self._chunk[: max(shape[0], 1)]
            if self._filled:
                self._chunk[self._filled :] = 0
                self._put(file, self._chunk)
            while self._compressing:
                self._write(file, self._compressing.popleft().result())
            self._dataset_in(file).resize(shape)
            write_metadata(file, metadata, shape, self._chunk.dtype, labels)
        self._output.finish()

    def close(self) -> None:
        if self._compressors:
            self._compressors.shutdown(cancel_futures=True)
        self._output.close()

    def _put(self, file: Any, chunk: NDArray[Any]) -> None:
        if self._compressors is None:
            self._write(file, chunk)
            return
        self._compressing.append(self._compressors.submit(_compress, chunk.copy()))
        while len(self._compressing) > self._backlog:
            self._write(file, self._compressing.popleft().result())

    def _write(self, file: Any, stored: Any) -> None:
        dataset, (rows, width) = self._dataset_in(file).id, self._chunk.shape
        dataset.set_extent(((self._chunks_written + 1) * rows, width))
        dataset.write_direct_chunk((self._chunks_written * rows, 0), stored)
        self._chunks_written += 1

    def _dataset_in(self, file: Any) -> Any:
        if self._dataset is None:
            width = self._chunk.shape[1]
            filters = (
                {"compression": "gzip", "compression_opts": 1, "shuffle": True} if self._compressors else {}
            )
            self._dataset = file.create_dataset(
                DATASET,
                (0, width),
                self._chunk.dtype,
                maxshape=(None, width),
                chunks=self._chunk.shape,
                **filters,
            )
        return self._dataset


def _compress(chunk: NDArray[Any]) -> bytes:
    """HDF5's shuffle filter, then its gzip filter, which has zlib's framing."""
    from isal import isal_zlib

    planes = np.ascontiguousarray(chunk.view(np.uint8).reshape(-1, chunk.itemsize).T)
    return bytes(isal_zlib.compress(planes.data, 1))
