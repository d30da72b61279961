"""The pieces of one text file: each is parsed alone, and gets its line numbers and codes at its commit."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np

from mmapmatrix._base import Array, DType, cached_property, config, not_utf8
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.categories import BatchCodes
from mmapmatrix._table.evidence import Evidence, Observed, trait
from mmapmatrix._table.pieces import Batch, Check, Piece, SpillFile
from mmapmatrix._table.roles import FLOAT32, FLOAT64
from mmapmatrix._table.side_columns import missing_column
from mmapmatrix._table.survey import LateSurprise
from mmapmatrix._text.errors import Fault, bad_row_reason, cell_error, line_too_long, parse_error
from mmapmatrix._text.parse import Parsed, Parser, rounded_columns
from mmapmatrix._text.reading import Counts, FileRecord, Reading, warn_of_bad_rows
from mmapmatrix._text.seams import ByteRanges, Seams
from mmapmatrix._text.stream import Cutter, LineTooLong, Text, TextBuffer, TextStream, with_room
from mmapmatrix._text.totals import ColumnSums, SummaryRows
from mmapmatrix.errors import ParseError

_MOST_BARE_CELLS = 1 << 20


@dataclass(frozen=True)
class TextBatch(Batch):
    path: str
    parsed: Parsed | None
    """The parse that made the batch. None for rows of bare separators, which stand in the text of an earlier piece."""


@dataclass
class FileReader:
    reading: Reading
    number: int
    stream: TextStream
    parser: Parser
    record: FileRecord
    cutter: Cutter
    advise: Callable[[Fault], ParseError]
    parser_in: Callable[[DType], Parser]
    """Gives the file's parser for another dtype."""
    summaries: SummaryRows
    reopen: Callable[[], TextStream] | None
    """Opens the file again, unless it is a pipe."""

    @cached_property
    def running_sums(self) -> ColumnSums | None:
        """The sums for a last row of totals. Only a pipe keeps them as it goes: a file is read again if it has one."""
        is_needed = self.reopen is None and self.summaries.are_possible
        return ColumnSums(len(self.parser.layout.plan.columns), self.parser.dtype) if is_needed else None

    def streamed_pieces(self, size: int) -> Iterator[Piece]:
        """The pieces of a stream. Each is read as it is cut, so one thread at a time reads."""
        self.stream.advance(self.record.offset - self.stream.offset)
        try:
            while self.reading.rows_wanted != 0:
                with self.blaming_writers():
                    text = self.stream.next_records(self.reading.texts.take(0), size, self.cutter)
                if text is None:
                    break
                yield _StreamedPiece(self, text)
        except LineTooLong:
            yield Check(self.refuse_long_line)
        else:
            yield Check(self._close)

    def range_pieces(self, size: int) -> Iterator[Piece]:
        """The pieces of a file that any thread can read from the middle. Each reads its own range of bytes."""
        section = self.reading.section
        try:
            ranges = ByteRanges(self.stream.source, self.cutter, size, self.parser.layout.dialect.options.skipfooter)
        except LineTooLong:
            yield Check(self.refuse_long_line)
            return
        if section and section.is_guessed:
            guess = ranges.guess_start(section.start, bytearray())
            self.record.offset, self.record.counts = section.start if guess is None else guess, Counts()
        self.reading.first_offset = start = self.record.offset
        seams = Seams(self.record)
        for span, is_final in ranges.between(start, section.stop if section else None):
            if self.reading.rows_wanted == 0:
                break
            yield _RangePiece(self, ranges, seams, span, is_first=span.start == start, is_final=is_final)
        yield Check(self._close)

    def enter(self) -> None:
        """Count the file as read, at its first commit. It may have been opened early, and then lain past `nrows`."""
        if len(self.reading.records) == self.number:
            self.reading.records.append(self.record)

    def end(self) -> None:
        """Check the file as a whole. After the last that is wanted, give the warnings about them all."""
        source, reading = self.stream.source, self.reading
        source.refuse_if_changed()
        if reading.section:  # the rest is for whoever joins the sections
            return
        self.record.require_its_rows()
        self.record.size = source.identity.size if source.identity else source.done
        reading.done += self.record.size
        if reading.rows_wanted == 0 or self.number == reading.file_count - 1:
            warn_of_bad_rows(reading.records)

    def _close(self) -> None:
        self.enter()
        if (footer := self.stream.footer) and not self.reading.survey.is_surprised:
            with self.blaming_writers():
                self.summaries.check(footer, self.record.counts.lines, self.parser_in(FLOAT64), self._summed)
        self.record.counts.note_footer(footer)
        self.end()
        self.reading.streams.pop(self.number).source.close()

    def _summed(self) -> ColumnSums:
        if self.reopen is None:
            assert self.running_sums
            return self.running_sums
        given, layout = self.reading.survey.draft.dtype, self.parser.layout
        parser, stream = self.parser_in(FLOAT64 if given is None else given), self.reopen()
        sums, lines = ColumnSums(len(layout.plan.columns), parser.dtype), layout.lines_above
        buffer: Text = bytearray()
        with closing(stream.source):
            stream.advance(layout.offset)
            while text := stream.next_records(buffer, config().index_piece_bytes, self.cutter):
                parsed = parser.parse(text)
                if error := parser.error_in(parsed, lines, sums.rows):  # an index may have left the numbers unparsed
                    raise error
                sums.add(parsed.values)
                lines, buffer = lines + parsed.report.lines, text.buffer
        return sums

    def refuse_long_line(self) -> NoReturn:
        raise line_too_long(self.record.name, self.record.counts.lines + 1)

    @contextmanager
    def blaming_writers(self) -> Iterator[None]:
        """Blame a parse error on a change to the file, if there was one: a row may be torn while it is being
        written.
        """
        try:
            yield
        except ParseError as error:
            self.stream.source.refuse_if_changed()
            if isinstance(error, Fault):
                raise self.advise(error) from None
            raise


class ParsedPiece(Piece):
    """Whole records, which `load` parses and `_accept` adds to the table."""

    _text: TextBuffer
    _values: Array | None = None
    _fetch: Callable[[Text], None] | None = None

    def __init__(
        self, reading: Reading, parser_in: Callable[[DType], Parser], record: FileRecord | None = None
    ) -> None:
        """`record` is that of the one file which the records are of, if there is one."""
        self._reading, self._parser_in, self._survey = reading, parser_in, reading.survey
        self._parser = parser_in(self._survey.dtype)
        self._record, self._counts = record, record.counts if record else Counts()
        self._plan = self._parser.layout.plan

    def set_aside(self, spill: SpillFile) -> None:
        self._fetch = partial(spill.get, spill.put(memoryview(self._text.buffer)[: self._text.size]))
        self._release_text()
        self._text = replace(self._text, buffer=bytearray())

    def load(self) -> None:
        if self._fetch:
            self._text = replace(self._text, buffer=with_room(self._reading.texts.take(0), self._text.size))
            self._fetch(self._text.buffer)
        self._look(None)

    def _look(self, most_rows: int | None) -> None:
        """Parse the text, and find what it shows. After a surprise that is all that is wanted of it."""
        survey, count_only = self._survey, self._reading.count_only
        parser, room, seeks_witness = self._parser, None, survey.seeks_witness
        if survey.is_surprised and survey.draft.dtype is None:
            parser = self._parser_in(FLOAT32 if seeks_witness else FLOAT64)
        elif most_rows is None:
            size = parser.room_for(self._text)
            if self._values is None or len(self._values) < size:
                self._values = self._reading.values.take(size)
            room = self._values[:size]
        self._parsed = parser.parse(self._text, room, most_rows=most_rows, count_only=count_only)
        self._sides, self._observed = parser.observe(self._parsed, survey)
        if seeks_witness and parser.dtype == FLOAT64:  # the sample's witness may have been no true row
            checked = self._parser_in(FLOAT32).parse(self._text, most_rows=most_rows).traits & np.uint64(trait.ROUNDED)
            np.bitwise_or.at(self._observed.evidence.traits, self._plan.place_array, checked)
        self._found = {} if survey.is_surprised else self._reading.coder.look_up(self._parsed.words)
        self._undecoded = self._undecoded_in(self._parsed)

    def release(self) -> None:
        if self._values is not None:
            self._reading.values.give_back(self._values)
        if self._parser.marks:
            self._release_text()

    def _release_text(self) -> None:
        self._reading.texts.give_back(self._text.buffer)

    def _first_surprise(self, parsed: Parsed, place: int) -> int | None:
        """The first row whose cell at a place of the array is no number that it holds, if that is what went wrong."""

        def is_reached(row: int) -> bool:
            observed = Observed(Evidence.blank(len(self._parser.layout.fields.names)))
            self._parser.note_numbers(self._parser.parse(parsed.text, most_rows=row + 1), observed)
            return bool(observed.evidence.of(place) & (trait.WORD | trait.TIME | trait.LONG))

        row = bisect_left(range(parsed.report.rows), True, key=is_reached)
        return row if row < parsed.report.rows else None

    def _accept(self, parsed: Parsed, observed: Observed, lines_before: int) -> Callable[[], None]:
        """Count a parse's rows, or raise its error. The function that is returned does what any thread can."""
        survey, layout, reading = self._survey, self._parser.layout, self._reading
        if fault := survey.first_fault(observed):
            side = self._plan.side_places.index(fault[1])
            reason = self._parser.readers[side].fault_in(parsed.cells(side).cell(fault[0]).decode(errors="replace"))
            raise self._parser.error_at(parsed, fault[0], layout.side_fields[side], reason, lines_before)
        try:
            survey.note(observed)
            codes = self._codes(parsed, lines_before) if self._plan.categories else BatchCodes()
        except LateSurprise as surprise:
            row, field = observed.misfits.get(surprise.place), layout.fields.at(surprise.place)
            row = self._first_surprise(parsed, surprise.place) if row is None else row
            if row is None:
                raise parse_error(layout.path, str(surprise), None, field) from None
            raise self._parser.error_at(parsed, row, field, str(surprise), lines_before) from None
        if error := self._parser.error_in(parsed, lines_before, self._counts.rows):
            raise error
        if survey.draft.is_dtype_given:
            reading.rounding.note(rounded_columns(parsed), self._plan.columns)
        if (bad := parsed.report.bad_row) and self._record and not (self._counts.rows or self._counts.skipped_rows):
            self._record.first_fault = bad_row_reason(layout, bad, self._parser.dtype)
        self._counts.add_rows(parsed.report, lines_before)
        if reading.rows_wanted is not None:
            reading.rows_wanted -= parsed.report.rows

        def complete() -> None:
            survey.count_texts(observed)
            codes.write(parsed.values)

        return complete

    def _codes(self, parsed: Parsed, lines_before: int) -> BatchCodes:
        words, coder, is_loaded = parsed.words, self._reading.coder, parsed is self._parsed
        faults = self._undecoded if is_loaded else self._undecoded_in(parsed)
        try:
            codes = self._survey.assign(coder, lambda: self._found if is_loaded else coder.look_up(words))
        except Unfit as unfit:
            faults.append(unfit)
        if not faults:
            return codes
        first, layout = min(faults, key=lambda fault: fault.row), self._parser.layout
        if parsed.bad_text and parsed.bad_text[0] < first.row:
            return BatchCodes()  # the caller raises that earlier fault
        place = int(words[first.column].places[first.row])
        line = lines_before + parsed.report.category_line(list(words).index(first.column), place) + 1
        raise cell_error(layout, str(first), line, int(layout.of_columns[first.column]))

    def _undecoded_in(self, parsed: Parsed) -> list[Unfit]:
        """The first category of each column that is not UTF-8."""
        faults = []
        for at, (column, batch) in enumerate(parsed.words.items()):
            texts = parsed.report.category_values(at)
            if (place := texts.first_not_utf8()) is not None:
                faults.append(Unfit(not_utf8(texts.bytes_of(place)), int((batch.places == place).argmax()), column))
        return faults


class _TextPiece(ParsedPiece):
    def __init__(self, file: FileReader, done: int) -> None:
        super().__init__(file.reading, file.parser_in, file.record)
        self._file, self._done = file, done

    def commit(self) -> list[TextBatch]:
        reading, counts, record = self._reading, self._counts, self._file.record
        self._file.enter()
        with self._file.blaming_writers():
            batches = list(self._bare_rows()) if self._parsed.report.rows or self._parsed.report.bad_row else []
            if reading.rows_wanted is not None and self._parsed.report.rows >= reading.rows_wanted:
                self._look(reading.rows_wanted)
            parsed = self._parsed
            complete = self._accept(parsed, self._observed, counts.lines)
        counts.add_lines(parsed.report)
        if sums := self._file.running_sums:
            sums.add(parsed.values)
        record.offset, record.size = self._text.stop, self._done
        done, bookmark = reading.done + self._done, None
        if reading.rows_wanted == 0:
            counts.bare_rows = 0  # bare rows past the last row that is wanted were not skipped
            self.is_last = True
            self._file.end()
        else:
            bookmark = reading.bookmark()
        if not self._parser.marks:  # only an index looks at the text again
            self._release_text()
        return [*batches, TextBatch(parsed.values, self._sides, done, bookmark, record.name, parsed, complete=complete)]

    def _bare_rows(self) -> Iterator[TextBatch]:
        """Batches for the lines of separators alone that ended earlier pieces.

        They are rows, now that a row follows.
        """
        counts, reading, parser = self._counts, self._reading, self._parser
        while counts.bare_rows and reading.rows_wanted != 0:
            count = min(counts.bare_rows, _MOST_BARE_CELLS // len(parser.layout.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=reading.rows_wanted, rows_follow=True)
            self._accept(bare, parser.observe(bare, self._survey)[1], counts.first_bare_line - 1)()
            counts.bare_rows -= count
            counts.first_bare_line += count
            # Bare rows are all alike, so one can stand for any number of them.
            values = np.broadcast_to(bare.values[:1].copy(), bare.values.shape)
            sides = {side.key: missing_column(side.type, len(values)) for side in self._plan.sides}
            yield TextBatch(values, sides, reading.done + self._done, None, parser.layout.path, None)


class _StreamedPiece(_TextPiece):
    def __init__(self, file: FileReader, text: TextBuffer) -> None:
        super().__init__(file, file.stream.source.done)
        self._text, self.held_bytes = text, text.size


class _RangePiece(_TextPiece):
    def __init__(
        self, file: FileReader, ranges: ByteRanges, seams: Seams, span: range, is_first: bool, is_final: bool
    ) -> None:
        super().__init__(file, span.stop)
        self._ranges, self._seams, self._span = ranges, seams, span
        self._is_first, self._is_final = is_first, is_final

    def load(self) -> None:
        span, buffer = self._span, with_room(self._reading.texts.take(0), len(self._span))
        self._text = TextBuffer(buffer, 0, span.start)
        self._start = span.start if self._is_first else self._ranges.guess_start(span.start, buffer)
        if self._start is not None:
            self._load_from(self._start)

    def commit(self) -> list[TextBatch]:
        file, seams, stop = self._file, self._seams, self._span.stop
        fits = seams.fits(self._start)
        if not fits and (self._is_final or seams.is_worth_a_retry(stop)):
            self._load_from(seams.true_start)
            fits = True
        if fits:
            try:
                seams.accept(self._text, stop)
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
