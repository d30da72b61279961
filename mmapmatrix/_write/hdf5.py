"""Writing a chunked HDF5 file."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from mmapmatrix._base import Array, tuning
from mmapmatrix._io.formats import HDF5
from mmapmatrix._store.formats.hdf5_conventions import DATASET
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._write.hdf5_file import Hdf5Output
from mmapmatrix._write.matrix_writer import MatrixWriter, write_metadata


class Hdf5Writer(MatrixWriter):
    """Chunks of whole rows, handed to HDF5 ready to store."""

    suffixes = HDF5.suffixes
    resume_obstacle = "HDF5 has no journal, so it cannot be resumed; .npy can"

    def _open_file(self, width: int) -> None:
        compression, dtype, threads = self._compression, self.dtype, self._threads
        chunk_bytes = tuning.COMPRESSED_HDF5_CHUNK_BYTES if compression else tuning.HDF5_CHUNK_BYTES
        self._chunk = np.empty((max(chunk_bytes // (width * dtype.itemsize), 1), width), dtype)
        self._filled = 0
        self._chunks_written = 0
        self._dataset: Any = None
        self._compressors = ThreadPoolExecutor(threads, "mmapmatrix-gzip") if compression else None
        self._compressing: deque[Future[bytes]] = deque()
        self._backlog = 16 * threads
        self._output = Hdf5Output(self.workspace.data)

    def _append(self, values: Array) -> None:
        chunk_rows = len(self._chunk)
        with self._output.editing() as file:
            while len(values):
                piece, values = np.split(values, [chunk_rows - self._filled])
                if len(piece) < chunk_rows:
                    self._chunk[self._filled : self._filled + len(piece)] = piece
                    self._filled = (self._filled + len(piece)) % chunk_rows
                if not self._filled:
                    self._put(file, piece if len(piece) == chunk_rows else self._chunk)

    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None:
        with self._output.editing() as file:
            if shape[0] < len(self._chunk):  # a small matrix is not padded to a large chunk
                self._chunk = self._chunk[: max(shape[0], 1)]
            if self._filled:
                self._chunk[self._filled :] = 0
                self._put(file, self._chunk)
            while self._compressing:
                self._store(file, self._compressing.popleft().result())
            self._dataset_in(file).resize(shape)
            write_metadata(file, metadata, shape, self.dtype, self._labels)
        self._output.finish()

    def _close_file(self) -> None:
        if self._compressors:
            self._compressors.shutdown(cancel_futures=True)
        self._output.close()

    def _put(self, file: Any, chunk: Array) -> None:
        if self._compressors is None:
            self._store(file, chunk)
            return
        self._compressing.append(self._compressors.submit(_compress, chunk.copy()))
        while len(self._compressing) > self._backlog:
            self._store(file, self._compressing.popleft().result())

    def _store(self, file: Any, stored: Any) -> None:
        from h5py._objects import phil

        dataset, (rows, width) = self._dataset_in(file).id, self._chunk.shape
        dataset.set_extent(((self._chunks_written + 1) * rows, width))
        with phil:  # h5py's lock, which 3.12 forgets to take here, so that a reading thread got into HDF5 too
            dataset.write_direct_chunk((self._chunks_written * rows, 0), stored)
        self._chunks_written += 1

    def _dataset_in(self, file: Any) -> Any:
        if self._dataset is None:
            width = self._chunk.shape[1]
            gzip = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
            layout = {
                "maxshape": (None, width),
                "chunks": self._chunk.shape,
                **(gzip if self._compressors else {}),
            }
            self._dataset = file.create_dataset(DATASET, (0, width), self.dtype, **layout)
        return self._dataset


def _compress(chunk: Array) -> bytes:
    """HDF5's shuffle filter, then its gzip filter, which has zlib's framing."""
    from isal import isal_zlib

    planes = np.ascontiguousarray(chunk.view(np.uint8).reshape(-1, chunk.itemsize).T)
    return bytes(isal_zlib.compress(planes.data, 1))
