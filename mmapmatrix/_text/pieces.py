"""The pieces of one text file: each is parsed alone, and gets its line numbers and codes at its commit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np

from mmapmatrix._base import Array, config, not_utf8
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.categories import BatchCodes
from mmapmatrix._table.pieces import Batch, Check, Piece, SpillFile
from mmapmatrix._table.side_columns import UntypedText
from mmapmatrix._text.errors import Fault, cell_error, line_too_long
from mmapmatrix._text.parse import Parsed, Parser
from mmapmatrix._text.reading import Counts, FileRecord, Reading, warn_of_totals
from mmapmatrix._text.stream import (
    Cutter,
    LineTooLong,
    Text,
    TextBuffer,
    TextStream,
    doubled,
    start_of_last_lines,
    whole_lines,
    with_room,
)
from mmapmatrix.errors import ParseError

_MOST_BARE_CELLS = 1 << 20


@dataclass(frozen=True)
class TextBatch(Batch):
    path: str
    parsed: Parsed | None
    """None for rows of bare separators, which stand in the text of an earlier piece."""


@dataclass
class FileReader:
    reading: Reading
    number: int
    stream: TextStream
    parser: Parser
    record: FileRecord
    cutter: Cutter
    advise: Callable[[Fault], ParseError]

    def streamed_pieces(self, size: int) -> Iterator[Piece]:
        """Each is read as it is cut, so one thread at a time reads."""
        self.stream.advance(self.record.offset - self.stream.offset)
        try:
            while self.reading.rows_wanted != 0:
                with self.blaming_writers():
                    text = self.stream.next_records(self.spare_text(), size, self.cutter)
                if text is None:
                    break
                yield _StreamedPiece(self, text)
        except LineTooLong:
            yield Check(self.refuse_long_line)
        else:
            yield Check(self._close)

    def range_pieces(self, size: int) -> Iterator[Piece]:
        """Each reads its own bytes."""
        section = self.reading.section
        try:
            ranges = ByteRanges(
                self.stream.source, self.cutter, size, self.parser.layout.dialect.options.skipfooter
            )
        except LineTooLong:
            yield Check(self.refuse_long_line)
            return
        if section and section.is_guessed:
            guess = ranges.guess_start(section.start, bytearray())
            self.record.offset, self.record.counts = section.start if guess is None else guess, Counts()
        self.reading.first_offset = start = self.record.offset
        for span, is_final in ranges.between(start, section.stop if section else None):
            if self.reading.rows_wanted == 0:
                break
            yield _RangePiece(self, ranges, span, is_first=span.start == start, is_final=is_final)
        yield Check(self._close)

    def spare_text(self) -> Text:
        with suppress(IndexError):
            return self.reading.spare_texts.pop()
        return bytearray()

    def enter(self) -> None:
        """A file counts as read from its first commit on. It may have been opened only to be past `nrows`."""
        if len(self.reading.records) == self.number:
            self.reading.records.append(self.record)

    def end(self) -> None:
        """Check the file as a whole. After the last that is wanted, give the warnings about them all."""
        source, layout, reading = self.stream.source, self.parser.layout, self.reading
        source.refuse_if_changed()
        if reading.section:  # the rest is for whoever joins the sections
            return
        self.record.require_stated_rows()
        self.record.size = source.identity.size if source.identity else source.done
        reading.done += self.record.size
        if reading.rows_wanted == 0 or self.number == reading.file_count - 1:
            warn_of_totals(reading.records, layout)

    def _close(self) -> None:
        self.enter()
        self.record.counts.note_footer(self.stream.footer)
        self.end()
        self.reading.streams.pop(self.number).source.close()

    def refuse_long_line(self) -> NoReturn:
        raise line_too_long(self.record.name, self.record.counts.lines + 1)

    @contextmanager
    def blaming_writers(self) -> Iterator[None]:
        """A row that was torn because the file is still being written is not the true cause."""
        try:
            yield
        except ParseError as error:
            self.stream.source.refuse_if_changed()
            if isinstance(error, Fault):
                raise self.advise(error) from None
            raise


class _TextPiece(Piece):
    _text: TextBuffer
    _values: Array | None = None

    def __init__(self, file: FileReader, done: int) -> None:
        self._file, self._done = file, done
        self._reading, self._parser, self._counts = file.reading, file.parser, file.record.counts
        self._plan = file.parser.layout.plan

    def load(self) -> None:
        size = self._parser.room_for(self._text)
        if self._values is None:
            with suppress(IndexError):
                self._values = self._reading.spare_values.pop()
        if self._values is None or len(self._values) < size:
            self._values = np.empty(size * 9 // 8, self._parser.dtype)
        self._parsed = self._parser.parse(
            self._text, self._values[:size], count_only=self._reading.count_only
        )
        self._found = self._reading.coder.look_up(self._parsed.words)
        self._undecoded = self._undecoded_in(self._parsed)

    def commit(self) -> list[TextBatch]:
        reading, parsed, counts, record = self._reading, self._parsed, self._counts, self._file.record
        self._file.enter()
        with self._file.blaming_writers():
            batches = list(self._bare_rows()) if parsed.report.rows or parsed.report.bad_row else []
            if reading.rows_wanted is not None and parsed.report.rows >= reading.rows_wanted:
                wanted = reading.rows_wanted
                parsed = self._parser.parse(self._text, most_rows=wanted, count_only=reading.count_only)
            write_codes = self._accept(parsed, counts.lines)
        counts.add_lines(parsed.report)
        if self._plan.has_labels:
            counts.note_last_label(parsed)
        record.offset, record.size = self._text.stop, self._done
        done, bookmark = reading.done + self._done, None
        if reading.rows_wanted == 0:
            counts.bare_rows = 0  # those past the last row that is wanted were not skipped
            self.is_last = True
            self._file.end()
        else:
            bookmark = reading.bookmark()
        labels = parsed.labels if self._plan.has_labels else None
        if not self._parser.marks:  # only an index looks at the text again
            self._release_text()
        return [
            *batches,
            TextBatch(parsed.values, labels, done, bookmark, record.name, parsed, complete=write_codes),
        ]

    def release(self) -> None:
        if self._values is not None:
            self._reading.spare_values.append(self._values)
        if self._parser.marks:
            self._release_text()

    def _release_text(self) -> None:
        self._reading.spare_texts.append(self._text.buffer)

    def _bare_rows(self) -> Iterator[TextBatch]:
        """Lines of separators alone that ended earlier pieces. They are rows, now that a row follows."""
        counts, reading, parser = self._counts, self._reading, self._parser
        while counts.bare_rows and reading.rows_wanted != 0:
            count = min(counts.bare_rows, _MOST_BARE_CELLS // len(parser.layout.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=reading.rows_wanted, rows_follow=True)
            self._accept(bare, counts.first_bare_line - 1)()
            counts.bare_rows -= count
            counts.first_bare_line += count
            # They are all alike, so one row can stand for any number of them.
            values = np.broadcast_to(bare.values[:1].copy(), bare.values.shape)
            ends = np.broadcast_to(np.int64(0), len(values))
            labels = UntypedText(np.empty(0, np.uint8), ends) if self._plan.has_labels else None
            yield TextBatch(values, labels, reading.done + self._done, None, parser.layout.path, None)

    def _accept(self, parsed: Parsed, lines_before: int) -> Callable[[], None]:
        """Gives what puts the codes of the categories among the values."""
        codes = self._codes(parsed, lines_before) if self._plan.categories else BatchCodes()
        if error := self._parser.error_in(parsed, lines_before, self._counts.rows):
            raise error
        self._reading.rounding.note(parsed.report.rounded_columns, self._plan.columns)
        self._counts.add_rows(parsed.report, lines_before, codes.unseen)
        if self._reading.rows_wanted is not None:
            self._reading.rows_wanted -= parsed.report.rows
        return partial(codes.write, parsed.values)

    def _codes(self, parsed: Parsed, lines_before: int) -> BatchCodes:
        words, coder, is_loaded = parsed.words, self._reading.coder, parsed is self._parsed
        faults = self._undecoded if is_loaded else self._undecoded_in(parsed)
        try:
            codes = coder.assign(self._found if is_loaded else coder.look_up(words))
        except Unfit as unfit:
            faults.append(unfit)
        if not faults:
            return codes
        first, layout = min(faults, key=lambda fault: fault.row), self._parser.layout
        if parsed.bad_label is not None and parsed.bad_label < first.row:
            return BatchCodes()  # the caller raises that earlier fault
        place = int(words[first.column].places[first.row])
        line = lines_before + parsed.report.category_line(list(words).index(first.column), place) + 1
        raise cell_error(layout, str(first), line, layout.fields.of_columns[first.column])

    def _undecoded_in(self, parsed: Parsed) -> list[Unfit]:
        """The first category of each column that is not UTF-8."""
        faults = []
        for at, (column, batch) in enumerate(() if self._plan.is_fixed else parsed.words.items()):
            texts = parsed.report.category_values(at)
            if (place := texts.first_not_utf8()) is not None:
                faults.append(
                    Unfit(not_utf8(texts.bytes_of(place)), int((batch.places == place).argmax()), column)
                )
        return faults


class _StreamedPiece(_TextPiece):
    _fetch: Callable[[Text], None] | None = None

    def __init__(self, file: FileReader, text: TextBuffer) -> None:
        super().__init__(file, file.stream.source.done)
        self._text, self.held_bytes = text, text.size

    def set_aside(self, spill: SpillFile) -> None:
        self._fetch = partial(spill.get, spill.put(memoryview(self._text.buffer)[: self._text.size]))
        self._release_text()
        self._text = replace(self._text, buffer=bytearray())

    def load(self) -> None:
        if self._fetch:
            self._text = replace(self._text, buffer=with_room(self._file.spare_text(), self._text.size))
            self._fetch(self._text.buffer)
        super().load()


class _RangePiece(_TextPiece):
    def __init__(
        self, file: FileReader, ranges: ByteRanges, span: range, is_first: bool, is_final: bool
    ) -> None:
        super().__init__(file, span.stop)
        self._ranges, self._span, self._is_first, self._is_final = ranges, span, is_first, is_final

    def load(self) -> None:
        span, buffer = self._span, with_room(self._file.spare_text(), len(self._span))
        self._text = TextBuffer(buffer, 0, span.start)
        self._start = span.start if self._is_first else self._ranges.guess_start(span.start, buffer)
        if self._start is not None:
            self._load_from(self._start)

    def commit(self) -> list[TextBatch]:
        file, start, stop = self._file, self._file.record.offset, self._span.stop
        is_proven = self._start == start
        if not is_proven and (self._is_final or self._ranges.is_worth_a_retry(start, stop)):
            self._load_from(start)
            is_proven = True
        if is_proven:
            try:
                self._ranges.note_proven(start, stop, self._text)
            except LineTooLong:
                file.refuse_long_line()
            file.stream.footer = self._text.footer
            if self._text.size:
                return super().commit()
        self._release_text()
        return []

    def _load_from(self, start: int) -> None:
        guessed = self._text = self._ranges.records(start, self._span.stop, self._text.buffer)
        if guessed.size:
            super().load()
        if not guessed.size or self._parsed.report.bad_row:
            self._text = self._ranges.with_sure_end(start, self._span.stop, guessed)
            if self._text.size not in (0, guessed.size):
                super().load()


# ---- Cutting a file into byte ranges that any thread can read, with no pass over the bytes before.
#
# A range owns the records that *end* in it. Its first record starts where the last record of the range before
# ends, a little before its own first byte. A line end there may lie inside quotes, which only a reader from the
# top could know for sure. So a thread guesses, and the commit compares the guess with where the range before
# really ended. A wrong guess costs that range a second parse, and never changes a row.

_FIRST_LOOK_BYTES = 16 << 10


class ByteRanges:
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
