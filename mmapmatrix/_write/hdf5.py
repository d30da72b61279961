"""Writing a chunked HDF5 file."""

from collections.abc import Callable
from typing import Any

from mmapmatrix._base import Array, config
from mmapmatrix._io.formats import HDF5
from mmapmatrix._io.output import BulkFile
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._write.hdf5_chunks import Chunks, CompressedChunks, PlainChunks
from mmapmatrix._write.hdf5_file import Hdf5Output
from mmapmatrix._write.matrix_writer import MatrixWriter
from mmapmatrix._write.metadata_group import write_metadata


class Hdf5Writer(MatrixWriter):
    """Chunks of whole rows."""

    suffixes = HDF5.suffixes
    resume_obstacle = "HDF5 has no journal, so it cannot be resumed; .npy can"

    @property
    def _row_bytes(self) -> int:
        return self._output.bytes.size if self._compression and self.rows else super()._row_bytes

    def _open_file(self, width: int) -> None:
        if self._compression:
            # Such chunks are never mapped, and so are left unaligned, with no gaps to part their writes.
            unaligned = 2 * config.COMPRESSED_HDF5_CHUNK_BYTES
            self._output = Hdf5Output(BulkFile(self.workspace.data), align_from=unaligned)
            self._chunks: Chunks = CompressedChunks(self._output, width, self.dtype, self._threads)
        else:
            self._output = Hdf5Output(BulkFile(self.workspace.data, size_hint=self.source_bytes))
            self._chunks = PlainChunks(self._output, width, self.dtype)

    def _place_rows(self, values: Array) -> Callable[[], Any]:
        return self._chunks.place(values)

    def _store_in_order(self, unstored: Any) -> None:
        self._chunks.store(unstored)

    def _write_rest(self, shape: tuple[int, int], metadata: Metadata) -> None:
        self._chunks.finish(shape[0])
        write_metadata(self._output, metadata, shape, self.dtype, self._labels, self._threads)
        self._output.finish()

    def _close_file(self) -> None:
        self._chunks.close()
        self._output.close()
