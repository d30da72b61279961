"""Ranges of an object that can only be read from its start: a member of an archive, or a file on a simple web server.

Reads that go forward share one stream. A format that jumps about, as Parquet and zip do, gets a temporary copy.
"""

import tempfile
import threading
from collections.abc import Callable
from typing import Any

from mmapmatrix._base import Bytes, machine, system
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._native import kernels

_PIECE_BYTES = 1 << 20


class RangeIgnored(Exception):
    """A web server sends all of a file where a part was asked for. It is no OSError, which zipfile would swallow."""


class InOrder:
    def __init__(self, open_stream: Callable[[], Any], size: int, check: Callable[[], None]) -> None:
        """`check` raises if the object has changed.

        It is called only while no stream is open, as a simple server answers one request at a time.
        """
        self._open_stream, self._size, self._check = open_stream, size, check
        self._lock = threading.Lock()
        self._stream: Any = None
        self._position = 0
        self._reached = 0
        """Where the last read ended. That is also the stream's position, unless it has ended or failed."""
        self.copy: Bytes | None = None

    def read(self, start: int, stop: int) -> bytes:
        """Read these bytes. After an error, the same call goes on with a new stream."""
        with self._lock:
            is_footer = self._reached < start and stop == self._size
            if self.copy is None and (start < self._reached or is_footer):
                self.copy = self._copied()
            data = self._streamed(start, stop) if self.copy is None else self.copy[start:stop].tobytes()
            self._reached = stop
            return data

    def close(self) -> None:
        stream, self._stream, self._position = self._stream, None, 0
        if stream is not None:
            stream.close()

    def _streamed(self, start: int, stop: int) -> bytes:
        try:
            if self._stream is None:
                self._check()
                self._stream = self._open_stream()
            while self._position < start:
                self._next(start)
            pieces = []
            while self._position < stop:
                pieces.append(self._next(stop))
        except BaseException:
            self.close()
            raise
        if stop == self._size:
            self.close()
            self._check()
        return b"".join(pieces)

    def _next(self, stop: int) -> bytes:
        stop_if_abandoned()
        if not (piece := self._stream.read(min(stop - self._position, _PIECE_BYTES))):
            raise ConnectionError(f"it ends after {self._position:,} of {self._size:,} bytes")
        self._position += len(piece)
        return bytes(piece)

    def _copied(self) -> Bytes:
        self.close()
        if system.is_in_memory(folder := tempfile.gettempdir()):
            machine.require_memory(self._size, f"a copy in {folder}", "set TMPDIR to a folder on a disk")
        with tempfile.TemporaryFile() as file:
            for start in range(0, self._size, _PIECE_BYTES):
                file.write(self._streamed(start, min(start + _PIECE_BYTES, self._size)))
            file.flush()
            return kernels.map_file(file.fileno(), self._size)
