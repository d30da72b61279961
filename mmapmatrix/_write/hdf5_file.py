"""An HDF5 file being written, in a way that HDF5 never meets a failed write: it may crash on one."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmapmatrix._write.output_file import OutputFile


class Hdf5Output:
    def __init__(self, path: str) -> None:
        import h5py

        self._output = OutputFile(path)
        self._stream = _UnfailingStream(self._output)
        with _interrupts_deferred():
            # The 1.8 format is the oldest with checksums on its headers, and every tool reads it.
            self._file = h5py.File(
                self._stream, "w", libver=("v108", "v108"), rdcc_nbytes=0, alignment_threshold=4096,
                alignment_interval=64,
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

    def finish(self) -> None:
        with self.editing() as file:
            file.close()
        self._output.sync()

    def close(self) -> None:
        with _interrupts_deferred():
            self._file.close()
        self._output.close()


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

    def __init__(self, output: OutputFile) -> None:
        self.failure: OSError | None = None
        self._output = output
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._output.size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        data = self._output.read(size, self._position).ljust(size, b"\0")
        self._position += size
        return data

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self._attempt(self._output.write, data, self._position)
        self._position += size
        return size

    def truncate(self, size: int) -> int:
        self._attempt(self._output.truncate, size)
        return size

    def flush(self) -> None:
        """Nothing is buffered here."""

    def _attempt(self, action: Any, *arguments: Any) -> None:
        if self.failure is None:
            try:
                action(*arguments)
            except OSError as error:
                self.failure = error.with_traceback(None)  # the frames hold a view of HDF5's buffer
