"""Cutting a file into byte ranges that any thread can read, with no pass over the bytes before.

A range owns the records that *end* in it. Its first record starts where the last record of the range before
ends, a little before its own first byte. A line end there may lie inside quotes, which only a reader from the
top could know for sure. So a thread guesses, and the commit compares the guess with where the range before
really ended. A wrong guess costs that range a second parse, and never changes a row.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mmapmatrix._base import config
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels
from mmapmatrix._text.stream import (
    Cutter,
    LineTooLong,
    Text,
    TextBuffer,
    doubled,
    start_of_last_lines,
    whole_lines,
    with_room,
)

_FIRST_LOOK_BYTES = 16 << 10


class Ranges:
    def __init__(self, source: ByteStream, cutter: Cutter, size: int, skipfooter: int) -> None:
        assert source.identity
        self._source, self._cutter, self._size = source, cutter, size
        self._end = source.identity.size
        if skipfooter:
            self._end = max(start_of_last_lines(self._tail, self._end, skipfooter), cutter.first_row)
        self._least_retry = 0

    def between(self, start: int, stop: int | None) -> Iterator[tuple[range, bool]]:
        """The ranges from a record's start to `stop` or the end, each with whether it is the last of these.

        They lie on one grid, so that a resumed conversion makes the same cuts.
        """
        stop = self._end if stop is None else min(stop, self._end)
        for edge in range(start - start % self._size + self._size, stop, self._size):
            yield range(start, edge), False
            start = edge
        yield range(start, max(stop, start)), True

    def guess_start(self, place: int, buffer: Text) -> int | None:
        """Where the last whole record before `place` seems to end. None if that is over a range away."""
        place = min(place, self._end)
        return self._guess(
            place, self._cutter.first_row, lambda start: (self._read(start, place, buffer), start)
        )

    def records(self, start: int, stop: int, buffer: Text) -> TextBuffer:
        """Those from `start` that seem to end by `stop`. Their end is guessed as the next range's start is.

        That spares a pass over the text. A parse that meets no bad row proves the guess, as a record that is cut
        inside its quotes is a bad row. After one that does, ask `with_sure_end`.
        """
        stop = max(stop, start)
        buffer = self._read(start, stop, buffer)
        end = self._guess(stop, start, lambda _: (buffer, start)) if stop < self._end else None
        return self._cutter.cut(
            buffer, stop - start, start, stop >= self._end, None if end is None else end - start
        )

    def with_sure_end(self, start: int, stop: int, text: TextBuffer) -> TextBuffer:
        return text if text.is_last else self._cutter.cut(text.buffer, stop - start, start, is_last=False)

    def is_worth_a_retry(self, start: int, stop: int) -> bool:
        """For commits. A record that spans many ranges is read again only when twice as much of it has come."""
        return stop - start >= self._least_retry

    def note_proven(self, start: int, stop: int, text: TextBuffer) -> None:
        """For commits: what `records` gave from a true start. Raises LineTooLong."""
        limit = config.MAX_LINE_BYTES + 3
        if stop - start >= limit and not whole_lines(text.buffer, limit):
            raise LineTooLong
        self._least_retry = 0 if text.size or text.is_last else doubled(stop - start)

    def _guess(self, place: int, floor: int, text_from: Callable[[int], tuple[Text, int]]) -> int | None:
        """Looks ever further back from `place`, but not past `floor`, where a record starts.

        `text_from` gives text that holds the bytes from a start up to `place`, and where that text starts.
        """
        size = min(_FIRST_LOOK_BYTES, self._size)
        while place > floor:
            text, base = text_from(start := max(place - size, floor))
            first, lines = start - base, max(whole_lines(text, place - base), start - base)
            # This line start may be inside quotes as well. But a quote that closes a field seldom stands where
            # one could open a field, so a reader that sets out wrongly is right from there on.
            if start > floor and lines > first:
                first = _after_first_line(text, first, lines)
            whole = kernels.whole_records(
                np.frombuffer(text, np.uint8)[first:], lines - first, self._cutter.dialect
            )
            if whole or start == floor or start - base < first == lines:
                return base + first + whole
            if size >= self._size:
                return None
            size = min(4 * size, self._size)
        return floor

    def _read(self, start: int, stop: int, buffer: Text) -> Text:
        buffer = with_room(buffer, stop - start)
        self._source.fill_from(start, memoryview(buffer)[: stop - start])
        return buffer

    def _tail(self, size: int) -> bytes:
        return bytes(self._read(self._end - size, self._end, bytearray())[:size])


def _after_first_line(text: Text, start: int, stop: int) -> int:
    feed = text.find(b"\n", start, stop)
    carriage_return = text.find(b"\r", start, stop if feed < 0 else max(feed - 1, 0))
    return (feed if carriage_return < 0 else carriage_return) + 1
