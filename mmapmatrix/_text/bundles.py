"""Small files that open as the first one does, which are parsed many at a time.

Detection costs a file of a hundred rows far more than its parse. So a later file whose first bytes are the first
file's header is taken to have its dialect too, and its rows join those of its neighbours in one *bundle*. That holds
only if the parse finds a good row on every line, and nothing that detection could have read another way. Otherwise each
file is read alone. A wrong guess costs a bundle a second parse, and never changes a row or an error.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import DType
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._table.evidence import trait
from mmapmatrix._table.options import INFER, SPACES
from mmapmatrix._table.pieces import Batch, Piece
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.pieces import ParsedPiece, TextBatch
from mmapmatrix._text.reading import FileRecord, Reading, warn_of_bad_rows
from mmapmatrix._text.stream import TextBuffer
from mmapmatrix._text.totals import SummaryRows
from mmapmatrix.errors import ParseError

_MOST_PACKING = 16  # how many times its size an archive may hold, and still join a bundle
_UNDERLINES = (b"[", b"(", b"=", b"_", b"--")
_PLAIN_NUMBERS = re.compile(rb" *[-+]?[\d.][-+\d.eE,;|: \t\r]*")


class Member(NamedTuple):
    """A file of a bundle."""

    number: int
    name: str
    identity: FileIdentity
    size: int
    """The bytes of its rows, with a line end for a last line that lacks one."""
    rows: int
    end: int
    """The bytes of its whole text."""


@dataclass(frozen=True)
class BundleBatch(TextBatch):
    members: Sequence[Member]
    parser: Parser


@dataclass
class Bundler:
    """Cuts files into bundles. `layout` is the first file's, and `head` is the text above its first row."""

    reading: Reading
    layout: Layout
    head: bytes
    parser_in: Callable[[DType], Parser]
    open_bytes: Callable[[int], ByteStream]
    pieces_of: Callable[[int], Iterator[Piece]]
    """Gives the pieces of a file that is read alone."""

    def __post_init__(self) -> None:
        layout, dialect = self.layout, self.layout.dialect
        self._summaries = SummaryRows(layout, b"")
        self._mark = dialect.decimal.encode()
        self._bare = b"\"' \t\r\n" + dialect.sep.encode()  # a line of just these is a row only if its own file goes on
        is_unsure = not layout.hints.has_sure_mark
        self._doubtful = [self._mark] * (is_unsure and (dialect.sep == ";" or dialect.decimal == ","))
        self._doubtful += [b'"'] * (dialect.sep in (SPACES, "\t") and dialect.options.quotechar == INFER)
        self.doubtful_traits = trait.WORD | trait.TIME | trait.CURRENCY * is_unsure
        if dialect.sep != "," and dialect.options.decimal == INFER:
            self.doubtful_traits |= trait.GROUPS | trait.GROUPS_IN_DOUBT

    @staticmethod
    def suits(layout: Layout) -> bool:
        """Whether later files can be read by this one's layout. Any separator fits the header of a lone column."""
        has_own_ends = layout.stated_rows or layout.dialect.options.skipfooter
        return layout.has_rows and len(layout.fields.names) > 1 and not has_own_ends

    def pieces(self, numbers: Iterable[int], size: int) -> Iterator[Piece]:
        """The pieces of some small files. A bundle ends once it has `size` bytes, and at a file that is unlike."""
        members, text = list[Member](), bytearray()
        for number in numbers:
            if found := self._read(number, size):
                members.append(found[0])
                text += found[1]
            if members and (not found or len(text) >= size):
                yield _Bundle(self, members, TextBuffer.of(text))
                members, text = [], bytearray()
            if not found:
                yield from self.pieces_of(number)
        if members:
            yield _Bundle(self, members, TextBuffer.of(text))

    def _read(self, number: int, most: int) -> tuple[Member, bytearray] | None:
        """A file with the text of its rows, if it looks as the first does. Its faults are for reading it alone."""
        with suppress(OSError, ValueError), closing(self.open_bytes(number)) as source:
            if source.identity is None:
                return None
            text = bytearray(min(source.identity.size * (1 if source.is_plain_file else _MOST_PACKING) + 1, most))
            end = source.fill(memoryview(text))
            if end == len(text) or end == len(self.head) or not text.startswith(self.head):
                return None
            source.refuse_if_changed()
            text[end] = ord("\n")
            rows = text[len(self.head) : end + (text[end - 1] != ord("\n"))]
            if self._look_plain(rows):
                return Member(number, source.name, source.identity, len(rows), rows.count(b"\n"), end), rows
        return None

    def _look_plain(self, rows: bytearray) -> bool:
        """Whether some rows open and close as rows do. What the parse would notice is asked only to spare that."""
        last = bytes(rows[rows.rfind(b"\n", 0, -1) + 1 :])
        if rows.startswith(_UNDERLINES) or not last.strip(self._bare) or any(sign in rows for sign in self._doubtful):
            return False
        if self.layout.header_line is None and self.layout.dialect.options.header is not None:
            # Whole numbers above fractions may be names, and so may any words.
            first = rows[: rows.find(b"\n")]
            if not _PLAIN_NUMBERS.fullmatch(first) or (self._mark in rows and self._mark not in first):
                return False
        return self._summaries.label_of(last) is None


class _Bundle(ParsedPiece):
    def __init__(self, bundler: Bundler, members: list[Member], text: TextBuffer) -> None:
        super().__init__(bundler.reading, bundler.parser_in)
        self._bundler, self._members = bundler, members
        self._text, self.held_bytes = text, text.size
        self._alone: list[Piece] = []

    def commit(self) -> Sequence[Batch]:
        if self._is_plain():
            with suppress(ParseError):  # it comes again with its own file's name and line
                return [self._batch(self._accept(self._parsed, self._observed, 0))]
        return self._one_by_one()

    def release(self) -> None:
        super().release()
        for piece in self._alone:
            piece.release()

    def _is_plain(self) -> bool:
        parsed, report = self._parsed, self._parsed.report
        if report.bad_row or parsed.bad_text or self._undecoded:
            return False
        has_doubts = (parsed.traits & np.uint64(self._bundler.doubtful_traits)).any()
        return not has_doubts and report.rows == report.lines == sum(member.rows for member in self._members)

    def _batch(self, complete: Callable[[], None]) -> BundleBatch:
        reading, members, parsed = self._reading, self._members, self._parsed
        empty = FileRecord.start(self._parser.layout, None)
        for member in members:
            counts = replace(empty.counts, rows=member.rows, lines=empty.counts.lines + member.rows)
            size, identity = member.identity.size, member.identity.to_json()
            reading.records.append(FileRecord(member.name, identity, size, empty.decisions, member.end, counts, None))
            reading.done += size
        if len(reading.records) == reading.file_count:
            warn_of_bad_rows(reading.records)
        done, bookmark, name = reading.done, reading.bookmark(), members[0].name
        return BundleBatch(
            parsed.values, self._sides, done, bookmark, name, parsed, members, self._parser, complete=complete
        )

    def _one_by_one(self) -> list[Batch]:
        batches: list[Batch] = []
        try:
            for member in self._members:
                for piece in self._bundler.pieces_of(member.number):
                    self._alone.append(piece)
                    piece.load()
                    # A run that went on from here would cut other bundles.
                    batches += [replace(batch, bookmark=None) for batch in piece.commit()]
        except (OSError, ValueError) as error:
            if not batches:
                raise
            # The error waits its turn, since the rows before it may yet fail in a transform or a cast.
            batches.append(replace(batches[-1], complete=partial(_raise, error)))
            self.is_last = True
        return batches


def _raise(error: Exception) -> None:
    raise error
