"""An HDF5 file being written, in a way that HDF5 never meets a failed write: it may crash on one."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType
from mmapmatrix._io.output import BulkFile

ALIGNMENT = 64


class Hdf5Output:
    def __init__(self, output: BulkFile, headroom: int = 0, align_from: int = 4096) -> None:
        """With `headroom`, the file has an array after so many bytes, and that is to be its first dataset.

        HDF5 is shown an empty file, and told to start a large dataset at a multiple of the headroom.
        Otherwise whatever has at least `align_from` bytes starts at a multiple of ALIGNMENT.
        """
        import h5py

        self.bytes = output
        """Any thread may write here, into the room that HDF5 has reserved."""
        self._stream = _UnfailingStream(self.bytes)
        with _interrupts_deferred():
            # The 1.8 format is the oldest with checksums on its headers, and every tool reads it.
            self._file = h5py.File(
                self._stream, "w", libver=("v108", "v108"), rdcc_nbytes=0,
                alignment_threshold=headroom or align_from, alignment_interval=headroom or ALIGNMENT,
            )  # fmt: skip

    @contextmanager
    def editing(self) -> Iterator[Any]:
        """The h5py file. A write that failed meanwhile is raised on leaving."""
        try:
            with _interrupts_deferred():
                yield self._file
        finally:
            if self._stream.failure:
                raise self._stream.failure

    def reserve_dataset(self, group: Any, name: str, length: int, dtype: DType) -> tuple[Any, int]:
        """A new dataset in one piece, and the address at which its bytes are to be written."""
        from h5py import h5d, h5p

        properties = h5p.create(h5p.DATASET_CREATE)
        properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        properties.set_fill_time(h5d.FILL_TIME_NEVER)
        dataset = group.create_dataset(name, (length,), dtype, dcpl=properties)
        address = dataset.id.get_offset() if length else 0
        self._stream.reach(address + length * dtype.itemsize)
        return dataset, address

    def reserve_chunk(self, dataset: Any, row: int, size: int) -> int:
        """The address at which the chunk that starts at `row` is to be written.

        HDF5 allocates a chunk only to write it, and finding its address afterwards takes a walk over all chunks.
        So it is given a blank one to write, and the stream notes the place and writes nothing.
        """
        from h5py._objects import phil

        stream = self._stream
        if len(stream.blank) < size:
            stream.blank = np.empty(size, np.uint8)
        stream.blank_at = None
        with phil:  # h5py's lock, which 3.12 forgets to take here, so that a reading thread got into HDF5 too
            dataset.write_direct_chunk((row, 0), stream.blank[:size])
        if stream.blank_at is None:
            raise RuntimeError("this version of HDF5 does not write a direct chunk from its caller's memory")
        return stream.blank_at

    def finish(self) -> None:
        with self.editing() as file:
            file.close()
        self.bytes.truncate(self.bytes.size)
        self.bytes.sync()

    def close(self) -> None:
        with closing(self.bytes), _interrupts_deferred():
            self._file.close()


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back: raised inside one of the stream's methods, it would be a failed write."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


class _UnfailingStream:
    """The file object that h5py writes to. It keeps the first error to itself, and writes no more."""

    def __init__(self, output: BulkFile) -> None:
        self.failure: BaseException | None = None
        self.blank: Array = np.empty(0, np.uint8)
        self.blank_at: int | None = None
        self._output = output
        self._position = self._size = 0

    def reach(self, size: int) -> None:
        self._size = max(self._size, size)
        if size > self._output.size:
            self._attempt(self._output.reserve, size - self._output.size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        data = bytes(self._attempt(self._output.read, size, self._position) or b"").ljust(size, b"\0")
        self._position += size
        return data

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self.reach(self._position + size)
        if np.may_share_memory(self.blank, np.frombuffer(data, np.uint8)):
            self.blank_at = self._position
        else:
            self._attempt(self._output.rewrite, data, self._position)
        self._position += size
        return size

    def truncate(self, size: int) -> int:
        if self._size:  # the truncation that opens a new file must spare an array that lies in it
            self._attempt(self._output.truncate, size)
        self._size = size
        return size

    def flush(self) -> None:
        """Nothing is buffered here."""

    def _attempt(self, action: Any, *arguments: Any) -> Any:
        if self.failure is None:
            try:
                return action(*arguments)
            except BaseException as error:
                self.failure = error.with_traceback(None)  # the frames hold a view of HDF5's buffer
        return None
