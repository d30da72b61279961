"""Cutting a stream of bytes into runs of whole records."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import tuning
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels

_ROOM = kernels.TEXT_PADDING + 1  # and a last line may lack its line end


class LineTooLong(Exception):
    """The next record is past the limit."""


@dataclass(frozen=True)
class TextBuffer:
    """`buffer[:size]` is whole records, and `stop` is where the next one starts in the source."""

    buffer: bytearray
    size: int
    stop: int

    @classmethod
    def of(cls, text: bytes, stop: int = 0) -> "TextBuffer":
        buffer = bytearray(text)
        buffer += b"\n" * (not text.endswith((b"\n", b"\r")))
        size = len(buffer)
        buffer += bytes(kernels.TEXT_PADDING)
        return cls(buffer, size, stop)


class TextStream:
    """Where a cut falls depends only on the cut before it, so a resumed conversion makes the same cuts."""

    def __init__(self, source: ByteStream) -> None:
        self.source = source
        self.offset = 0
        self._held = memoryview(b"")

    def peek(self, size: int) -> tuple[bytes, bool]:
        """The whole lines in the next `size` bytes, and whether they are the last."""
        if len(self._held) < size:
            buffer = memoryview(np.empty(size, np.uint8))  # type: ignore[arg-type]
            self._held = buffer[: self._fill(buffer, 0)]
        text = self._held[:size].tobytes()
        if len(text) < size:
            return text + b"\n" * (text[-1:] not in b"\r\n"), True
        return text[: _whole_lines(text, size)], False

    def advance(self, count: int) -> None:
        self.source.skip(max(count - len(self._held), 0))
        self._held = self._held[count:]
        self.offset += count

    def take_lines(self, count: int, keep: bool) -> bytes:
        """Move on by `count` lines, or to the end."""
        kept, size = [], 1 << 18
        while count:
            text, is_last = self.peek(size)
            ends = line_ends(text)[:count]
            if not len(ends) and not is_last:
                size = doubled(size)
                continue
            taken = int(ends[-1]) if len(ends) else 0
            kept.append(text[:taken] if keep else b"")
            self.advance(taken)
            count = 0 if is_last else count - len(ends)
        return b"".join(kept)

    def next_records(self, buffer: bytearray, size: int, dialect: kernels.Dialect) -> TextBuffer | None:
        """About `size` bytes, and more where one record needs it. `buffer` is used if it has the room."""
        filled = 0
        while True:
            if len(buffer) < size + _ROOM:
                smaller, buffer = buffer, bytearray(size + _ROOM)
                buffer[:filled] = memoryview(smaller)[:filled]
            filled = self._fill(memoryview(buffer)[:size], filled)
            if filled < size:
                self.offset += filled
                if filled and buffer[filled - 1] not in b"\r\n":
                    buffer[filled] = ord("\n")
                    filled += 1
                return TextBuffer(buffer, filled, self.offset) if filled else None
            cut = kernels.whole_records(np.frombuffer(buffer, np.uint8), _whole_lines(buffer, size), dialect)
            if cut:
                self._held = memoryview(buffer[cut:size] + self._held)
                self.offset += cut
                return TextBuffer(buffer, cut, self.offset)
            size = doubled(size)

    def _fill(self, buffer: memoryview, filled: int) -> int:
        count = min(len(self._held), len(buffer) - filled)
        buffer[filled : filled + count], self._held = self._held[:count], self._held[count:]
        return filled + count + self.source.fill(buffer[filled + count :])


def line_ends(text: bytes) -> NDArray[np.intp]:
    """Where each line stops, its line end included."""
    codes = np.frombuffer(text, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in text:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return np.flatnonzero(is_end) + 1


def _whole_lines(text: bytes | bytearray, size: int) -> int:
    after_feed = text.rfind(b"\n", 0, size) + 1
    return max(after_feed, text.rfind(b"\r", after_feed, size - 1) + 1)  # a last CR may be half a CRLF


def doubled(size: int) -> int:
    if size > tuning.MAX_LINE_BYTES:
        raise LineTooLong
    return min(2 * size, tuning.MAX_LINE_BYTES + 3)
