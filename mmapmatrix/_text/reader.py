"""The pass over text: blocks are read by turns, parsed in parallel, and taken in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import counted, notify
from mmapmatrix._text.faults import line_too_long, parse_error
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.stream import LineTooLong, TextBlock, TextStream
from mmapmatrix._text.table import Table
from mmapmatrix._text.tally import Tally
from mmapmatrix._text.vocabularies import Vocabularies
from mmapmatrix._threads import ordered_map
from mmapmatrix.errors import ParseError

Result = TypeVar("Result")

_MOST_BARE_CELLS = 1 << 20


@dataclass(frozen=True)
class Place:
    """The end of a block, in the text and in the stored bytes."""

    offset: int
    done: int


@dataclass
class _Slot:
    """The memory of one block. It is used again, as fresh pages cost more than parsing into them."""

    text: bytearray = field(default_factory=bytearray)
    values: NDArray[Any] | None = None


@dataclass(frozen=True)
class _Finished(Generic[Result]):
    result: Result
    unseen: dict[str, int]


@dataclass
class RowReader:
    """Reads the files of one matrix in turn. `first` is the table that decided the columns."""

    first: Table
    vocabularies: Vocabularies
    note_rounded: Callable[[Iterable[int], Sequence[str]], None]
    rows_wanted: int | None
    count_only: bool = False
    _slots: deque[_Slot] = field(default_factory=deque, init=False)
    _told: set[str] = field(default_factory=set, init=False)

    def give_notices_of(self, table: Table) -> None:
        """For a later file, and only of new kinds, or a thousand files would give a thousand notices."""
        self._told.update(notice.partition(" ")[0] for notice in self.first.notices)
        for notice in table.notices:
            if (kind := notice.partition(" ")[0]) not in self._told:
                self._told.add(kind)
                notify(f"{table.path}: {notice}")

    def read(
        self,
        stream: TextStream,
        parser: BlockParser,
        tally: Tally,
        finish: Callable[[Parsed], Result],
        block_bytes: int,
        threads: int,
    ) -> Generator[tuple[Result, Place | None], None, None]:
        """`finish` of each block's good rows, in order. It runs on any thread, and is valid until the next.

        Rows of bare separators that ended earlier blocks come with no place, once a row follows them.
        """

        def work(block: tuple[_Slot, TextBlock, int]) -> tuple[_Slot, int, Parsed, _Finished[Result] | None]:
            slot, text, done = block
            if slot.values is None or len(slot.values) < parser.room_for(text):
                slot.values = np.empty(parser.room_for(text) * 9 // 8, parser.dtype)
            parsed = parser.parse(text, slot.values, count_only=self.count_only)
            try:
                return (
                    slot,
                    done,
                    parsed,
                    None if parser.has_error(parsed) else self._finished(parsed, finish),
                )
            except Exception:
                if self.rows_wanted is None:
                    raise
                return slot, done, parsed, None  # the fault may lie past the last row that is wanted

        blocks = self._blocks(stream, parser, block_bytes) if self.rows_wanted != 0 else ()
        try:
            with closing(ordered_map(work, blocks, threads)) as works:
                for slot, done, parsed, finished in works:
                    if parsed.report.rows or parsed.report.bad_row:
                        yield from self._bare_rows(parser, tally, finish)
                    if self.rows_wanted is not None and parsed.report.rows >= self.rows_wanted:
                        parsed = parser.parse(
                            parsed.text, most_rows=self.rows_wanted, count_only=self.count_only
                        )
                        finished = None
                    result = self._accept(parser, parsed, finished, finish, tally, tally.lines)
                    tally.add_lines(parsed.report)
                    if self.first.schema.has_index:
                        tally.note_last_label(parsed)
                    yield result, Place(parsed.text.stop, done)
                    if self.rows_wanted == 0:
                        tally.bare_rows = 0  # those past the last row that is wanted were not skipped
                        break
                    self._slots.append(slot)
        except LineTooLong:
            raise line_too_long(parser.table.path, tally.lines + 1) from None
        except ParseError:
            stream.source.refuse_if_changed()  # a row that was torn by a writer is not the true cause
            raise
        stream.source.refuse_if_changed()
        _check_stated_rows(parser.table, tally)

    def _blocks(
        self, stream: TextStream, parser: BlockParser, size: int
    ) -> Iterator[tuple[_Slot, TextBlock, int]]:
        while True:
            slot = self._slots.pop() if self._slots else _Slot()
            text = stream.next_block(slot.text, size, parser.dialect)
            if text is None:
                self._slots.append(slot)
                return
            slot.text = text.buffer
            yield slot, text, stream.source.done

    def _bare_rows(
        self, parser: BlockParser, tally: Tally, finish: Callable[[Parsed], Result]
    ) -> Iterator[tuple[Result, None]]:
        while tally.bare_rows and self.rows_wanted != 0:
            count = min(tally.bare_rows, _MOST_BARE_CELLS // len(parser.table.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=self.rows_wanted, rows_follow=True)
            yield self._accept(parser, bare, None, finish, tally, tally.first_bare_line - 1), None
            tally.bare_rows -= count
            tally.first_bare_line += count

    def _accept(
        self,
        parser: BlockParser,
        parsed: Parsed,
        finished: _Finished[Result] | None,
        finish: Callable[[Parsed], Result],
        tally: Tally,
        lines_before: int,
    ) -> Result:
        """The part of a block's work that needs the blocks before it."""
        if finished is None:
            self.vocabularies.learn(parsed, parser.table, lines_before)
            if error := parser.error_in(parsed, lines_before):
                raise error
            finished = self._finished(parsed, finish)
        assert finished is not None
        self.note_rounded(parsed.report.rounded_columns, self.first.schema.columns)
        tally.add_rows(parsed.report, lines_before, finished.unseen)
        if self.rows_wanted is not None:
            self.rows_wanted -= parsed.report.rows
        return finished.result

    def _finished(self, parsed: Parsed, finish: Callable[[Parsed], Result]) -> _Finished[Result] | None:
        """None where the block has categories that have no codes yet."""
        unseen = self.vocabularies.fill_in(parsed)
        return None if unseen is None else _Finished(finish(parsed), unseen)


def _check_stated_rows(table: Table, tally: Tally) -> None:
    if table.stated_rows and table.stated_rows[0] != tally.rows + tally.skipped_rows:
        stated, line = table.stated_rows
        reason = (
            "this line is too short for a row, and is not the table's shape either: "
            f"it gives {counted(stated, 'row')}, but {tally.rows:,} follow. "
            f"The file may be cut off; if not, pass skiprows={line}"
        )
        raise parse_error(table.path, reason, line)
