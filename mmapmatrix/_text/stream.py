"""Cutting a stream of bytes into runs of whole records."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import config
from mmapmatrix._base.system import HUGE_PAGE_BYTES, ask_for_huge_pages
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels

_ROOM = kernels.TEXT_PADDING + 1  # beyond the text: the parser's padding, and a line end that a last line may lack

Text = bytearray | mmap.mmap
FooterFinder = Callable[[Text, int, bool, bool, bool], int]
"""Where closing lines begin. It gets whole records, their size, whether no row came before them, whether none
comes after them, and whether the last lacked its line end.
"""


class LineTooLong(Exception):
    """The next record is past the limit."""


@dataclass(frozen=True)
class TextBuffer:
    """`buffer[:size]` is whole records, and `stop` is where the next one starts in the source."""

    buffer: Text
    size: int
    stop: int
    is_last: bool = False
    footer: bytes = b""
    """The closing lines after the last records of a source."""

    @classmethod
    def of(cls, text: bytes | bytearray, stop: int = 0) -> "TextBuffer":
        buffer = bytearray(text)
        buffer += b"\n" * (not text.endswith((b"\n", b"\r")))
        size = len(buffer)
        buffer += bytes(kernels.TEXT_PADDING)
        return cls(buffer, size, stop)


@dataclass(frozen=True)
class Cutter:
    """Finds where the records in some text end. `first_row` is where they start in the source."""

    dialect: kernels.Dialect
    start_of_footer: FooterFinder
    first_row: int

    def cut(self, buffer: Text, filled: int, start: int, is_last: bool, size: int | None = None) -> TextBuffer:
        """The whole records of `buffer[:filled]`, which a record opens at `start`, less any notes at their end.

        `size` is their length, where that is known.
        """
        is_first = start == self.first_row
        if not is_last:
            if size is None:
                size = kernels.whole_records(np.frombuffer(buffer, np.uint8), whole_lines(buffer, filled), self.dialect)
            size = self.start_of_footer(buffer, size, is_first, False, False)
            return TextBuffer(buffer, size, start + size)
        is_cut_off = bool(filled) and buffer[filled - 1] not in b"\r\n"
        buffer[filled] = ord("\n")
        size = self.start_of_footer(buffer, filled + is_cut_off, is_first, True, is_cut_off)
        return TextBuffer(buffer, size, start + min(size, filled), True, bytes(buffer[size : filled + is_cut_off]))


def with_room(buffer: Text, size: int) -> Text:
    """`buffer`, or a new one if that cannot take `size` bytes of text. A map costs only the pages that are used."""
    if len(buffer) >= size + _ROOM:
        return buffer
    if size < HUGE_PAGE_BYTES // 2:
        return bytearray(size + _ROOM)
    whole_pages = -(-(size * 17 // 16) // HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES  # the next text may be a little longer
    buffer = mmap.mmap(-1, whole_pages, flags=mmap.MAP_PRIVATE)
    ask_for_huge_pages(buffer, 0, max(size // HUGE_PAGE_BYTES, 1) * HUGE_PAGE_BYTES)
    return buffer


class RawText(Protocol):
    def fill(self, buffer: memoryview) -> int: ...

    def skip(self, count: int) -> None: ...


class _WithoutLastLines:
    """The bytes of a source, less its last lines. It is ahead by those lines and by one read."""

    def __init__(self, source: RawText, lines: int) -> None:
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
            self._has_ended = count < len(more)
            self._free = start_of_last_lines(lambda size: self._ahead[-size:], len(self._ahead), self._lines)
        count = min(self._free, len(buffer))
        buffer[:count] = memoryview(self._ahead)[:count]
        del self._ahead[:count]
        self._free -= count
        return count

    def skip(self, count: int) -> None:
        """Skip text that an earlier run has read, of which none can be in the last lines."""
        self._source.skip(max(count - len(self._ahead), 0))
        del self._ahead[:count]
        self._free = max(self._free - count, 0)


class TextStream:
    """The records of a stream. A cut depends only on the cut before it, so a resumed conversion makes the same cuts."""

    def __init__(self, source: ByteStream, skipfooter: int | None = None) -> None:
        self.source = source
        self._bytes: RawText = _WithoutLastLines(source, skipfooter) if skipfooter else source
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
        return text[: whole_lines(text, size)], False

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

    def next_records(self, buffer: Text, size: int, cutter: Cutter) -> TextBuffer | None:
        """The next `size` bytes or so of records, and more where one record needs it.

        `buffer` is used if it has the room.
        """
        filled = 0
        while True:
            smaller, buffer = buffer, with_room(buffer, size)
            if buffer is not smaller:
                buffer[:filled] = memoryview(smaller)[:filled]
            filled = self._fill(memoryview(buffer)[:size], filled)
            text = cutter.cut(buffer, filled, self.offset, is_last=filled < size)
            if text.size or text.is_last:
                # Closing lines are held back too, so that a resumed run finds them again.
                self._held = memoryview(buffer[text.stop - self.offset : filled] + self._held)
                self.offset, self.footer = text.stop, text.footer
                return text if text.size else None
            size = doubled(size)

    def _fill(self, buffer: memoryview, filled: int) -> int:
        count = min(len(self._held), len(buffer) - filled)
        buffer[filled : filled + count], self._held = self._held[:count], self._held[count:]
        return filled + count + self._bytes.fill(buffer[filled + count :])


def start_of_last_lines(tail_of: Callable[[int], bytes | bytearray], length: int, lines: int) -> int:
    """Where the last `lines` lines start in a text of this length, of which `tail_of` gives the last so many bytes."""
    size, limit = 1 << 12, max(config().max_line_bytes, 1 << 28)
    while True:
        tail = tail_of(min(size, length))
        starts = line_ends(tail)
        starts = starts[starts < len(tail)]
        if len(starts) >= lines:
            return length - len(tail) + int(starts[-lines])
        if len(tail) > limit:
            raise LineTooLong
        if size >= length:
            return 0
        size = min(4 * size, limit + 1)


def line_ends(text: bytes | bytearray) -> NDArray[np.intp]:
    """Where each line stops, its line end included."""
    codes = np.frombuffer(text, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in text:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return np.flatnonzero(is_end) + 1


def whole_lines(text: bytes | Text, size: int) -> int:
    after_feed = text.rfind(b"\n", 0, size) + 1
    return max(after_feed, text.rfind(b"\r", after_feed, max(size - 1, 0)) + 1)  # a last CR may be half a CRLF


def doubled(size: int) -> int:
    if size > config().max_line_bytes:
        raise LineTooLong
    return min(2 * size, config().max_line_bytes + 3)
