"""Cutting a stream of bytes into runs of whole records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import tuning
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels

_ROOM = kernels.TEXT_PADDING + 1  # and a last line may lack its line end

FooterFinder = Callable[[bytearray, int, bool], int]
"""From whole records, their size and whether the last lacked its line end, to where closing lines begin."""


class LineTooLong(Exception):
    """The next record is past the limit."""


@dataclass(frozen=True)
class TextBuffer:
    """`buffer[:size]` is whole records, and `stop` is where the next one starts in the source."""

    buffer: bytearray
    size: int
    stop: int
    is_last: bool = False

    @classmethod
    def of(cls, text: bytes, stop: int = 0) -> "TextBuffer":
        buffer = bytearray(text)
        buffer += b"\n" * (not text.endswith((b"\n", b"\r")))
        size = len(buffer)
        buffer += bytes(kernels.TEXT_PADDING)
        return cls(buffer, size, stop)


class Bytes(Protocol):
    def fill(self, buffer: memoryview) -> int: ...

    def skip(self, count: int) -> None: ...


class _WithoutLastLines:
    """The bytes of a source, less its last lines. It is ahead by those lines and by one read."""

    def __init__(self, source: Bytes, lines: int) -> None:
        self._source, self._lines = source, lines
        self._ahead = bytearray()
        self._free = 0
        """How many of the bytes ahead are sure not to be in the last lines."""
        self._has_ended = False

    def fill(self, buffer: memoryview) -> int:
        while self._free < len(buffer) and not self._has_ended:
            more = memoryview(bytearray(max(len(buffer), len(self._ahead), 1 << 16)))
            count = self._source.fill(more)
            self._ahead += more[:count]
            self._has_ended, self._free = count < len(more), self._start_of_last_lines()
            if len(self._ahead) - self._free > max(tuning.MAX_LINE_BYTES, 1 << 28):
                raise LineTooLong
        count = min(self._free, len(buffer))
        buffer[:count] = memoryview(self._ahead)[:count]
        del self._ahead[:count]
        self._free -= count
        return count

    def skip(self, count: int) -> None:
        """Only text that an earlier run has read is skipped, so none of it is in the last lines."""
        self._source.skip(max(count - len(self._ahead), 0))
        del self._ahead[:count]
        self._free = max(self._free - count, 0)

    def _start_of_last_lines(self) -> int:
        size = 1 << 12
        while True:
            tail = bytes(self._ahead[-size:])
            starts = line_ends(tail)
            starts = starts[starts < len(tail)]
            if len(starts) >= self._lines:
                return len(self._ahead) - len(tail) + int(starts[-self._lines])
            if size >= len(self._ahead):
                return 0
            size *= 4


class TextStream:
    """Where a cut falls depends only on the cut before it, so a resumed conversion makes the same cuts."""

    def __init__(self, source: ByteStream, skipfooter: int = 0) -> None:
        self.source = source
        self._bytes: Bytes = _WithoutLastLines(source, skipfooter) if skipfooter else source
        self.footer = b""
        """The closing lines, once the end is reached."""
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
        self._bytes.skip(max(count - len(self._held), 0))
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

    def next_records(
        self, buffer: bytearray, size: int, dialect: kernels.Dialect, start_of_footer: FooterFinder
    ) -> TextBuffer | None:
        """About `size` bytes, and more where one record needs it. `buffer` is used if it has the room."""
        filled = 0
        while True:
            if len(buffer) < size + _ROOM:
                smaller, buffer = buffer, bytearray(size + _ROOM)
                buffer[:filled] = memoryview(smaller)[:filled]
            filled = self._fill(memoryview(buffer)[:size], filled)
            if filled < size:
                stored, is_cut_off = filled, bool(filled) and buffer[filled - 1] not in b"\r\n"
                if is_cut_off:
                    buffer[filled] = ord("\n")
                    filled += 1
                cut = start_of_footer(buffer, filled, is_cut_off)
                self.footer = bytes(buffer[cut:filled])
                self._held = memoryview(buffer[cut:stored])  # so that a resumed run finds the footer again
                self.offset += min(cut, stored)
                return TextBuffer(buffer, cut, self.offset, is_last=True) if cut else None
            cut = kernels.whole_records(np.frombuffer(buffer, np.uint8), _whole_lines(buffer, size), dialect)
            cut = start_of_footer(buffer, cut, False)
            if cut:
                self._held = memoryview(buffer[cut:size] + self._held)
                self.offset += cut
                return TextBuffer(buffer, cut, self.offset)
            size = doubled(size)

    def _fill(self, buffer: memoryview, filled: int) -> int:
        count = min(len(self._held), len(buffer) - filled)
        buffer[filled : filled + count], self._held = self._held[:count], self._held[count:]
        return filled + count + self._bytes.fill(buffer[filled + count :])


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
