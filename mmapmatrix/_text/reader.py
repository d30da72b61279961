"""The splits of one text file: each is parsed alone, and gets its line numbers and codes at its commit."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mmapmatrix._base import Array, counted, give, not_utf8
from mmapmatrix._io.identity import FileIdentity
from mmapmatrix._table.casting import RoundingNotice, Unfit
from mmapmatrix._table.categories import CategoryCoder, Words
from mmapmatrix._table.labels import SpelledLabels
from mmapmatrix._table.splits import Batch, Check, Split
from mmapmatrix._text.counts import Counts
from mmapmatrix._text.faults import Fault, cell_error, line_too_long, parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parsed, Parser
from mmapmatrix._text.stream import FooterFinder, LineTooLong, TextBuffer, TextStream
from mmapmatrix.errors import ParseError

_MOST_BARE_CELLS = 1 << 20


@dataclass
class FileRecord:
    """How far a file has been read, and what was found. All of it is JSON-able."""

    name: str
    identity: list[Any] | None
    size: int
    """The stored bytes so far."""
    decisions: dict[str, Any]
    offset: int
    """Where the next split starts, in the unpacked text."""
    counts: Counts

    @classmethod
    def start(cls, layout: Layout, identity: FileIdentity | None) -> "FileRecord":
        counts = Counts(lines=layout.lines_above, comment_lines=layout.comments_above)
        return cls(
            layout.path,
            identity.to_json() if identity else None,
            0,
            layout.decisions(),
            layout.offset,
            counts,
        )


@dataclass(frozen=True)
class TextBatch(Batch):
    path: str
    parsed: Parsed | None
    """None for rows of bare separators, which stand in the text of an earlier split."""


@dataclass
class _Slot:
    """The memory of one split. It is used again, as fresh pages cost more than parsing into them."""

    text: bytearray = field(default_factory=bytearray)
    values: Array | None = None


@dataclass
class Reading:
    """What the files of one table share. Only commits change it, apart from `slots` and `streams`."""

    coder: CategoryCoder
    rounding: RoundingNotice
    rows_wanted: int | None
    file_count: int
    streams: dict[int, TextStream]
    """Those that are open, by the number of their file."""
    count_only: bool = False
    """Find the rows, and leave their numbers unparsed."""
    records: list[FileRecord] = field(default_factory=list)
    done: int = 0
    """The stored bytes of the files that are finished."""
    slots: deque[_Slot] = field(default_factory=deque)

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """Later commits run ahead of the writer, so this copies what they will change."""
        count, sizes = len(self.records), self.coder.sizes()
        last = {**vars(self.records[-1]), "counts": dict(vars(self.records[-1].counts))}
        return lambda: {
            "files": [*map(asdict, self.records[: count - 1]), last],
            "categories": self.coder.categories(sizes),
        }


@dataclass
class FileReader:
    reading: Reading
    number: int
    stream: TextStream
    parser: Parser
    record: FileRecord
    start_of_footer: FooterFinder
    advise: Callable[[Fault], ParseError]

    def splits(self, size: int) -> Iterator[Split]:
        slots = self.reading.slots
        try:
            while self.reading.rows_wanted != 0:
                slot = slots.pop() if slots else _Slot()
                with self.blaming_writers():
                    text = self.stream.next_records(
                        slot.text, size, self.parser.dialect, self.start_of_footer
                    )
                if text is None:
                    slots.append(slot)
                    break
                slot.text = text.buffer
                yield _TextSplit(self, slot, text, self.stream.source.done)
        except LineTooLong:
            yield Check(self._refuse_long_line)
        else:
            yield Check(self._close)

    def enter(self) -> None:
        """A file counts as read from its first commit on. It may have been opened only to be past `nrows`."""
        if len(self.reading.records) == self.number:
            self.reading.records.append(self.record)

    def end(self) -> None:
        """Check the file as a whole. After the last that is wanted, give the notices about them all."""
        source, layout, counts = self.stream.source, self.parser.layout, self.record.counts
        reading = self.reading
        source.refuse_if_changed()
        if layout.stated_rows and layout.stated_rows[0] != counts.rows + counts.skipped_rows:
            stated, line = layout.stated_rows
            reason = (
                "this line is too short for a row, and is not the table's shape either: "
                f"it gives {counted(stated, 'row')}, but {counts.rows:,} follow. "
                f"The file may be cut off; if not, pass skiprows={line}"
            )
            raise parse_error(layout.path, reason, line)
        self.record.size = source.identity.size if source.identity else source.done
        reading.done += self.record.size
        is_last = reading.rows_wanted == 0 or self.number == reading.file_count - 1
        for record in reading.records if is_last else ():
            give(
                *record.counts.totals(
                    record.name, len(layout.fields.names) == 1, has_like=layout.plan.is_fixed
                )
            )

    def _close(self) -> None:
        self.enter()
        self.record.counts.note_footer(self.stream.footer)
        self.end()
        self.reading.streams.pop(self.number).source.close()

    def _refuse_long_line(self) -> None:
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


class _TextSplit(Split):
    def __init__(self, file: FileReader, slot: _Slot, text: TextBuffer, done: int) -> None:
        self._file, self._slot, self._text, self._done = file, slot, text, done
        self._reading, self._parser, self._counts = file.reading, file.parser, file.record.counts
        self._plan = file.parser.layout.plan

    def load(self) -> None:
        slot, size = self._slot, self._parser.room_for(self._text)
        if slot.values is None or len(slot.values) < size:
            slot.values = np.empty(size * 9 // 8, self._parser.dtype)
        self._parsed = self._parser.parse(self._text, slot.values[:size], count_only=self._reading.count_only)

    def commit(self) -> list[TextBatch]:
        reading, parsed, counts, record = self._reading, self._parsed, self._counts, self._file.record
        self._file.enter()
        with self._file.blaming_writers():
            batches = list(self._bare_rows()) if parsed.report.rows or parsed.report.bad_row else []
            if reading.rows_wanted is not None and parsed.report.rows >= reading.rows_wanted:
                wanted = reading.rows_wanted
                parsed = self._parser.parse(self._text, most_rows=wanted, count_only=reading.count_only)
            self._accept(parsed, counts.lines)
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
        return [*batches, TextBatch(parsed.values, labels, done, bookmark, record.name, parsed)]

    def release(self) -> None:
        self._reading.slots.append(self._slot)

    def _bare_rows(self) -> Iterator[TextBatch]:
        """Lines of separators alone that ended earlier splits. They are rows, now that a row follows."""
        counts, reading, parser = self._counts, self._reading, self._parser
        while counts.bare_rows and reading.rows_wanted != 0:
            count = min(counts.bare_rows, _MOST_BARE_CELLS // len(parser.layout.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=reading.rows_wanted, rows_follow=True)
            self._accept(bare, counts.first_bare_line - 1)
            counts.bare_rows -= count
            counts.first_bare_line += count
            # They are all alike, so one row can stand for any number of them.
            values = np.broadcast_to(bare.values[:1].copy(), bare.values.shape)
            ends = np.broadcast_to(np.int64(0), len(values))
            labels = SpelledLabels(np.empty(0, np.uint8), ends) if self._plan.has_labels else None
            yield TextBatch(values, labels, reading.done + self._done, None, parser.layout.path, None)

    def _accept(self, parsed: Parsed, lines_before: int) -> None:
        unseen = self._encode(parsed, lines_before) if self._plan.categories else {}
        if error := self._parser.error_in(parsed, lines_before, self._counts.rows):
            raise error
        self._reading.rounding.note(parsed.report.rounded_columns, self._plan.columns)
        self._counts.add_rows(parsed.report, lines_before, unseen)
        if self._reading.rows_wanted is not None:
            self._reading.rows_wanted -= parsed.report.rows

    def _encode(self, parsed: Parsed, lines_before: int) -> Mapping[str, int]:
        words = parsed.words
        faults = [] if self._plan.is_fixed else list(_undecoded(words))
        try:
            unseen = self._reading.coder.encode(words, parsed.values)
        except Unfit as unfit:
            faults.append(unfit)
        if not faults:
            return unseen
        first, layout = min(faults, key=lambda fault: fault.row), self._parser.layout
        place = int(words[first.column].places[first.row])
        line = lines_before + parsed.report.category_line(list(words).index(first.column), place) + 1
        raise cell_error(layout, str(first), line, layout.fields.of_columns[first.column])


def _undecoded(words: Mapping[int, Words]) -> Iterator[Unfit]:
    """The first category of each column that is not UTF-8."""
    for column, batch in words.items():
        try:
            "".join(batch.distinct).encode()
        except UnicodeEncodeError as error:
            place = int(np.searchsorted(np.cumsum(list(map(len, batch.distinct))), error.start, "right"))
            reason = not_utf8(batch.distinct[place].encode(errors="surrogateescape"))
            yield Unfit(reason, int((batch.places == place).argmax()), column)
