"""Reading a file from the middle: guessing where a record starts, and checking the guess at the seam.

A file is cut into byte ranges that are read side by side, by threads or by a cluster's tasks. A range owns the records
that *end* in it, so its first record starts a little before its own first byte. A line end there may lie inside
quotes, which only a reader from the top could know for sure. So each reader guesses, and `Seams` then compares the
guess with where the range before really ended. A wrong guess costs that range a second parse, and never changes a row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mmapmatrix._base import DType, WarningRecord, WarningTotal, collecting_warnings, config
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._native import kernels
from mmapmatrix._table.categories import code_limit
from mmapmatrix._text.reading import FileRecord, FileSection, Reached, warn_of_bad_rows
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


class Seams:
    """Judges the ranges of one file in order. `record` is the file as far as its ranges have been accepted."""

    def __init__(self, record: FileRecord) -> None:
        self._record = record
        self._least_retry = 0

    @property
    def true_start(self) -> int:
        """Where the first record of the next range starts."""
        return self._record.offset

    def fits(self, guess: int | None) -> bool:
        return guess == self.true_start

    def is_worth_a_retry(self, stop: int) -> bool:
        """Whether to parse again. A record that spans many ranges is retried only once twice as much of it has come."""
        return stop - self.true_start >= self._least_retry

    def accept(self, text: TextBuffer, stop: int) -> None:
        """Take the whole records that were found between the true start and `stop`. Raises LineTooLong."""
        size, limit = stop - self.true_start, config().max_line_bytes + 3
        if size >= limit and not whole_lines(text.buffer, limit):
            raise LineTooLong
        self._least_retry = 0 if text.size or text.is_last else doubled(size)


class SectionSeams:
    """The seams between a cluster's tasks, each of which converts a section of a file. It is shown them in order.

    A task that guesses its start also counts lines and category codes from there. If its section does not fit, it runs
    again with all that was found before it, and so gives the rows or the error that one machine would.
    """

    def __init__(self, dtype: DType) -> None:
        self._most_codes = code_limit(dtype)
        self._categories: dict[str, dict[str, None]] = {}
        self._so_far: FileRecord | None = None

    def fits(self, reached: Reached | None) -> bool:
        """Whether a section whose start was guessed can stand as it was converted."""
        assert reached
        assert self._so_far
        if not Seams(self._so_far).fits(reached.first_offset) or self._so_far.counts.bare_rows:
            return False
        for name, texts in reached.categories.items():
            known = self._categories.get(name, {})
            if len(known) + sum(text not in known for text in texts) > self._most_codes:
                return False
        return True

    def without_guess(self, section: FileSection) -> FileSection:
        categories = {name: tuple(texts) for name, texts in self._categories.items()}
        return replace(section, after=self._so_far, categories=categories)

    def accept(self, section: FileSection | None, reached: Reached | None) -> list[WarningRecord | WarningTotal]:
        """Take a task's result. After a file's last section, return the warnings about the file as a whole."""
        if reached is None:
            return []
        for name, texts in reached.categories.items():
            self._categories.setdefault(name, {}).update(dict.fromkeys(texts))
        if not section:
            return []
        record, before = reached.record, self._so_far
        if section.start and before:
            if FileIdentity(*record.identity or ()) != FileIdentity(*before.identity or ()):
                raise changed_while_read(record.name)
            if section.is_guessed:
                counts = before.counts.followed_by(record.counts)
                record = replace(record, counts=counts, first_fault=before.first_fault or record.first_fault)
        self._so_far = record
        with collecting_warnings() as warnings:
            if section.stop is None:
                record.require_its_rows()
                warn_of_bad_rows([record])
        return warnings


# ---- Guessing


_FIRST_LOOK_BYTES = 16 << 10


class ByteRanges:
    def __init__(self, source: ByteStream, cutter: Cutter, size: int, skipfooter: int | None) -> None:
        assert source.identity
        self._source, self._cutter, self._size = source, cutter, size
        self.end = source.identity.size
        if skipfooter:
            self.end = max(start_of_last_lines(self._tail, self.end, skipfooter), cutter.first_row)

    def between(self, start: int, stop: int | None) -> Iterator[tuple[range, bool]]:
        """The ranges from a record's start to `stop` or the end, each with whether it is the last of these.

        They lie on one grid, so that a resumed conversion makes the same cuts.
        """
        stop = self.end if stop is None else min(stop, self.end)
        for edge in range(start - start % self._size + self._size, stop, self._size):
            yield range(start, edge), False
            start = edge
        yield range(start, max(stop, start)), True

    def guess_start(self, place: int, buffer: Text) -> int | None:
        """Where the last whole record before `place` seems to end. None if that is over a range away."""
        place = min(place, self.end)
        return self._guess(place, self._cutter.first_row, lambda start: (self._read(start, place, buffer), start))

    def records(self, start: int, stop: int, buffer: Text) -> TextBuffer:
        """The records from `start` that seem to end by `stop`. Their end is guessed as the next range's start is.

        That spares a pass over the text. A parse that meets no bad row proves the guess, as a record that is cut
        inside its quotes is a bad row. After one that does, ask `with_sure_end`.
        """
        stop = max(stop, start)
        buffer = self._read(start, stop, buffer)
        end = self._guess(stop, start, lambda _: (buffer, start)) if stop < self.end else None
        return self._cutter.cut(buffer, stop - start, start, stop >= self.end, None if end is None else end - start)

    def with_sure_end(self, start: int, stop: int, text: TextBuffer) -> TextBuffer:
        return text if text.is_last else self._cutter.cut(text.buffer, stop - start, start, is_last=False)

    def _guess(self, place: int, floor: int, text_from: Callable[[int], tuple[Text, int]]) -> int | None:
        """Guess a record's start by looking ever further back from `place`, but not past `floor`, where one does start.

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
            whole = kernels.whole_records(np.frombuffer(text, np.uint8)[first:], lines - first, self._cutter.dialect)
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
        return bytes(self._read(self.end - size, self.end, bytearray())[:size])


def _after_first_line(text: Text, start: int, stop: int) -> int:
    feed = text.find(b"\n", start, stop)
    carriage_return = text.find(b"\r", start, stop if feed < 0 else max(feed - 1, 0))
    return (feed if carriage_return < 0 else carriage_return) + 1
