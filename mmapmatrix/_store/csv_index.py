"""The one pass over text files that are opened without being converted."""

import dataclasses
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import counted, notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._store.casting import RoundingNotice
from mmapmatrix._store.csv_bands import Bands, cut_block
from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._store.spool import _NARROWER
from mmapmatrix._text.faults import line_too_long, parse_error
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.sniff import sniff
from mmapmatrix._text.source import Source
from mmapmatrix._text.stream import LineTooLong, TextBlock, TextStream
from mmapmatrix._text.table import Table
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._text.vocabularies import Vocabularies
from mmapmatrix._threads import ordered_map, usable_cores
from mmapmatrix.errors import FormatError, ParseError

NARROWER = _NARROWER  # labels are narrowed as the converter narrows them
BLOCK_BYTES = 1 << 20
_QUIET_BYTES = 1 << 30  # less is indexed before anyone could read a progress bar


@dataclass(frozen=True, eq=False)
class Findings:
    """What holds for all the files that were opened together."""

    dtype: np.dtype[Any]
    vocabularies: Vocabularies
    has_labels: bool
    narrower: int | None
    """Which of NARROWER reads every label."""
    rounding: RoundingNotice

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        return self.vocabularies.as_dict()


@dataclass(frozen=True, eq=False)
class IndexedFile:
    identity: FileIdentity
    table: Table
    bands: Bands
    tally: Tally

    def described(self) -> dict[str, Any]:
        """For the provenance."""
        counts = {name: value for name, value in dataclasses.asdict(self.tally).items() if value}
        counts.pop("first_bare_line", None)
        source = {"path": self.table.path, "bytes": self.identity.size}
        return {**source, **self.table.decisions(), "rows": self.tally.rows, **counts}


def index_files(
    paths: Sequence[str], options: ReadOptions, dtype: np.dtype[Any]
) -> tuple[list[IndexedFile], Findings]:
    """Find the rows that `convert` would write, and give its notices.

    Numbers are parsed only where the rows, labels or categories depend on that. Otherwise a cell that
    is no number is found when it is read.
    """
    if options.encoding != "utf-8":
        raise ValueError(f"only UTF-8 can be read in place; convert text in {options.encoding} first")
    first = _first_table(paths, options)
    for notice in first.notices:
        notify(f"{first.path}: {notice}")
    told = {notice.partition(" ")[0] for notice in first.notices}
    if options.on_bad_lines == "skip" or first.schema.has_index or first.schema.categorical:
        return _Pass(first, options, dtype, told, count_only=False).run(paths)
    try:
        return _Pass(first, options, dtype, told, count_only=True).run(paths)
    except ParseError:
        pass  # a bad cell may come before this fault, and the first is the one to name
    return _Pass(first, options, dtype, told, count_only=False).run(paths)


def _first_table(paths: Sequence[str], options: ReadOptions) -> Table:
    """A header alone does not show which columns are text."""
    for path in paths:
        with _opened(path) as stream:
            try:
                table = sniff(stream, options)
            except ParseError as error:
                if "not UTF-8" not in str(error):
                    raise
                message = f"{error}. Only convert takes an encoding; open reads UTF-8 alone"
                raise ParseError(message, error.path, error.line, error.column) from None
        if table.has_rows:
            break
    return table


@contextmanager
def _opened(path: str) -> Iterator[TextStream]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise FormatError(f"{path} is not a regular file, so its rows cannot be read again; convert it first")
    with closing(Source(path)) as source:
        if source.archive:
            raise FormatError(
                f"{path} is compressed with {source.archive}, so its rows cannot be read in place; convert it first"
            )
        yield TextStream(source)


@dataclass
class _Slot:
    """The memory of one block, to be used again."""

    text: bytearray
    values: NDArray[Any]


class _Pass:
    """Blocks are read by turns, counted and cut in parallel, and taken in order."""

    def __init__(
        self, first: Table, options: ReadOptions, dtype: np.dtype[Any], told: set[str], count_only: bool
    ) -> None:
        self._first, self._options, self._dtype = first, options, dtype
        self._told = told
        self._count_only = count_only
        self._rows_wanted = options.nrows
        self._vocabularies = Vocabularies(first, dtype, {}, is_fixed=False)
        self._rounding = RoundingNotice(dtype)
        self._narrowers = list(range(len(NARROWER)))
        self._has_label_text = False
        self._slots: deque[_Slot] = deque()

    def run(self, paths: Sequence[str]) -> tuple[list[IndexedFile], Findings]:
        files: list[IndexedFile] = []
        total, done = sum(map(os.path.getsize, paths)), 0
        with progress_bar(None if total > _QUIET_BYTES else False, "indexing", total) as show:
            for path in paths:
                if files and self._rows_wanted == 0:
                    break
                files.append(self._index(path, lambda offset, done=done: show(done + offset)))  # type: ignore[misc]
                done += files[-1].identity.size
        give_notices([(file.table.path, file.tally) for file in files], len(self._first.fields.names) == 1)
        narrower = self._narrowers[0] if self._narrowers else None
        return files, Findings(
            self._dtype, self._vocabularies, self._has_label_text, narrower, self._rounding
        )

    def _index(self, path: str, show: Callable[[int], object]) -> IndexedFile:
        with _opened(path) as stream:
            identity = FileIdentity(os.path.abspath(path), *stream.source.identity)
            table = self._table_of(stream)
            parser = BlockParser(table, self._dtype)
            tally = Tally(lines=table.lines_above, comment_lines=table.comments_above)
            blocks: list[Bands] = []
            threads = min(usable_cores(), identity.size // BLOCK_BYTES + 1)
            texts = self._texts(stream, parser) if self._rows_wanted != 0 else ()
            try:
                with closing(ordered_map(lambda item: self._work(parser, *item), texts, threads)) as works:
                    for slot, parsed, bands in works:
                        self._take(parser, parsed, tally)
                        blocks.append(bands)
                        self._slots.append(slot)
                        show(parsed.text.stop)
                        if self._rows_wanted == 0:
                            break
            except LineTooLong:
                raise line_too_long(path, tally.lines + 1) from None
            stream.source.refuse_if_changed()
        if table.stated_rows and table.stated_rows[0] != tally.rows + tally.skipped_rows:
            stated, line = table.stated_rows
            reason = (
                "this line is too short for a row, and is not the table's shape either: "
                f"it gives {counted(stated, 'row')}, but {tally.rows:,} follow. "
                f"The file may be cut off; if not, pass skiprows={line}"
            )
            raise parse_error(path, reason, line)
        return IndexedFile(
            identity, table, Bands.joined(blocks, table.offset, table.lines_above, tally.rows), tally
        )

    def _table_of(self, stream: TextStream) -> Table:
        """Leaves the stream at the first row."""
        if stream.source.name == self._first.path:
            table = sniff(stream, self._options)
            if table != self._first:
                raise OSError(f"{table.path} changed while it was read; open it once it is complete")
            return table
        table = sniff(stream, self._options, first=self._first)
        for notice in table.notices:
            if (kind := notice.partition(" ")[0]) not in self._told:
                self._told.add(kind)  # or a thousand files would give a thousand notices
                notify(f"{table.path}: {notice}")
        return table

    def _texts(self, stream: TextStream, parser: BlockParser) -> Iterator[tuple[_Slot, TextBlock]]:
        while True:
            slot = self._slots.pop() if self._slots else _Slot(bytearray(), np.empty(0, self._dtype))
            text = stream.next_block(slot.text, BLOCK_BYTES, parser.dialect)
            if text is None:
                self._slots.append(slot)
                return
            slot.text = text.buffer
            yield slot, text

    def _work(self, parser: BlockParser, slot: _Slot, text: TextBlock) -> tuple[_Slot, Parsed, Bands]:
        if len(slot.values) < parser.room_for(text):
            slot.values = np.empty(parser.room_for(text) * 9 // 8, self._dtype)
        parsed = parser.parse(text, slot.values, count_only=self._count_only)
        # Where no row was bad, counting finds the same rows as parsing did.
        count_only = self._count_only or parsed.report.bad_row is None

        def count_rows(band: TextBlock) -> int:
            return parser.parse(band, slot.values, rows_follow=True, count_only=count_only).report.rows

        return slot, parsed, cut_block(parsed, parser.dialect, count_rows)

    def _take(self, parser: BlockParser, parsed: Parsed, tally: Tally) -> None:
        """The part of a block's work that needs the blocks before it."""
        while tally.bare_rows and (parsed.report.rows or parsed.report.bad_row) and self._rows_wanted != 0:
            count = min(tally.bare_rows, BLOCK_BYTES // len(parser.table.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=self._rows_wanted, rows_follow=True)
            self._accept(parser, bare, tally, tally.first_bare_line - 1)
            tally.bare_rows -= count
            tally.first_bare_line += count
        if self._rows_wanted is not None and parsed.report.rows >= self._rows_wanted:
            parsed = parser.parse(parsed.text, most_rows=self._rows_wanted, count_only=self._count_only)
        self._accept(parser, parsed, tally, tally.lines)
        tally.add_lines(parsed.report)
        if self._rows_wanted == 0:
            tally.bare_rows = 0  # those past the last row that is wanted were not skipped

    def _accept(self, parser: BlockParser, parsed: Parsed, tally: Tally, lines_before: int) -> None:
        self._vocabularies.learn(parsed, parser.table, lines_before)
        if error := parser.error_in(parsed, lines_before):
            raise error
        self._rounding.note(parsed.report.rounded_columns, self._first.schema.columns)
        tally.add_rows(parsed.report, lines_before, {})
        if self._rows_wanted is not None:
            self._rows_wanted -= parsed.report.rows
        if self._first.schema.has_index:
            self._has_label_text |= bool(parsed.label_text)
            text, ends = np.frombuffer(parsed.label_text, np.uint8), parsed.label_ends
            out = np.empty(len(ends), np.int64)
            self._narrowers = [at for at in self._narrowers if NARROWER[at][1](text, ends, out)]
