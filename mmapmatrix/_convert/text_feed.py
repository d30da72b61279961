"""The rows of text files: read by turns, parsed in parallel, and taken in order."""

import dataclasses
import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert.feed import CannotResume, Feed, Prepare, Ready
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import counted, notify
from mmapmatrix._sources import STANDARD_INPUT, is_url
from mmapmatrix._store.casting import RoundingNotice
from mmapmatrix._store.labels import TextLabels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._text.columns import Schema
from mmapmatrix._text.faults import line_too_long, parse_error
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.sniff import sniff
from mmapmatrix._text.source import Source, source_name
from mmapmatrix._text.stream import LineTooLong, TextBlock, TextStream
from mmapmatrix._text.table import Table
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._text.vocabularies import Vocabularies
from mmapmatrix._threads import ordered_map
from mmapmatrix.errors import ParseError

BLOCK_BYTES = 2 << 20
# A block's moments cost the same whatever its rows, so a wide table gets larger blocks.
BLOCK_BYTES_A_COLUMN = 64
_LARGEST_BLOCK_BYTES = 16 << 20


@dataclass
class _Slot:
    """The memory of one block. It is used again, as fresh pages cost more than parsing into them."""

    text: bytearray = field(default_factory=bytearray)
    values: NDArray[Any] | None = None


@dataclass(frozen=True)
class _Work(Generic[Ready]):
    slot: _Slot
    parsed: Parsed
    done: int
    ready: tuple[Ready, dict[str, int]] | None
    """With its counts of unseen categories; None where the block needs those before it."""


@dataclass
class _File:
    """A file that was or is being read. All of it is JSON-able."""

    name: str
    identity: Any
    size: int
    decisions: dict[str, Any]
    offset: int
    tally: Tally


class TextFeed(Feed):
    has_labels_as_written = True

    def __init__(
        self,
        paths: list[str],
        options: ReadOptions,
        dtype: np.dtype[Any],
        like: Matrix | None,
        first: Table | None = None,
    ) -> None:
        """`first` decides the columns; without it, the first of the files that has rows does."""
        self.paths = paths
        self.options = options
        self.dtype = dtype
        self._like = like
        self._files: list[_File] = []
        self._slots: deque[_Slot] = deque()
        self._rounding = RoundingNotice(dtype)
        self._opened: dict[int, tuple[TextStream, Table]] = {}
        self._is_between_blocks = False
        self.first = first or self._find_first()
        self.has_labels = self.first.schema.has_index
        sizes = [os.path.getsize(path) if os.path.isfile(path) else None for path in paths]
        self.total = None if None in sizes else sum(size or 0 for size in sizes)
        if len(paths) == 1 and self._opened:
            self.total = self._opened[0][0].source.size
        try:
            self._vocabularies = Vocabularies(
                self.first, dtype, like.categories if like is not None else {}, like is not None
            )
            for notice in () if first else self.first.notices:
                notify(f"{self.first.path}: {notice}")
        except BaseException:
            self.close()
            raise

    def metadata(self) -> Metadata:
        schema = self.first.schema
        sources = [
            {"path": file.name, "bytes": file.size, **file.decisions, **_counts(file.tally)}
            for file in self._files
        ]
        provenance = {"sources": sources, "options": self.options.changed(), "left_out": schema.left_out}
        return Metadata(
            schema.columns, None, schema.index_name, self._vocabularies.as_dict(), provenance=provenance
        )

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        told = {notice.partition(" ")[0] for notice in self.first.notices}
        for number in range(max(len(self._files) - 1, 0), len(self.paths)):
            if self._rows_wanted() == 0 and number:
                break
            stream, table = (
                self._opened.pop(number) if number in self._opened else self._open(number, self.first)
            )
            with closing(stream.source):
                for notice in table.notices:
                    if (kind := notice.partition(" ")[0]) not in told and table is not self.first:
                        told.add(kind)  # or a thousand files would give a thousand notices
                        notify(f"{table.path}: {notice}")
                if number == len(self._files):
                    tally = Tally(lines=table.lines_above, comment_lines=table.comments_above)
                    source = stream.source
                    self._files.append(
                        _File(table.path, source.identity, 0, table.decisions(), stream.offset, tally)
                    )
                stream.advance(self._files[-1].offset - stream.offset)
                yield from self._read_file(stream, BlockParser(table, self.dtype), prepare, threads)
        give_notices([(file.name, file.tally) for file in self._files], len(self.first.fields.names) == 1)

    def recipe(self) -> dict[str, Any] | None:
        if not all(path != STANDARD_INPUT and (is_url(path) or os.path.isfile(path)) for path in self.paths):
            return None
        options = dataclasses.asdict(self.options)
        del options["on_bad_lines"]  # it makes no difference above the first bad row
        return {
            "the list of sources": [
                source_name(path) if is_url(path) else os.path.abspath(path) for path in self.paths
            ],
            "like": None if self._like is None else [self._like.columns, dict(self._like.categories)],
            "the size of a block": BLOCK_BYTES,
            **options,
        }

    def position(self) -> dict[str, Any] | None:
        if not self._is_between_blocks:
            return None
        return {
            "files": [dataclasses.asdict(file) for file in self._files],
            "categories": self._vocabularies.as_dict(),
        }

    def resume(self, position: dict[str, Any]) -> None:
        for path, file in zip(self.paths, position["files"], strict=False):
            with closing(Source(path)) as source:
                if source.identity != file["identity"]:
                    raise CannotResume(f"{source.name} has changed")
            if file["tally"]["skipped_rows"] and self.options.on_bad_lines == "error":
                raise CannotResume("on_bad_lines has changed, and that run had skipped rows")
        self._files = [_File(**{**file, "tally": Tally(**file["tally"])}) for file in position["files"]]
        self._vocabularies = Vocabularies(
            self.first, self.dtype, position["categories"], self._like is not None
        )
        self.done = sum(file.size for file in self._files)

    def close(self) -> None:
        for stream, _ in self._opened.values():
            stream.source.close()

    def _find_first(self) -> Table:
        """A header alone does not show which columns are text."""
        try:
            for number in range(len(self.paths)):
                stream, table = self._open(number, None)
                is_first = table.has_rows or number == len(self.paths) - 1
                if is_first or stream.source.identity is None:  # a pipe cannot be opened again
                    self._opened[number] = stream, table
                else:
                    stream.source.close()
                if is_first:
                    break
        except BaseException:
            self.close()
            raise
        return table

    def _open(self, number: int, first: Table | None) -> tuple[TextStream, Table]:
        stream = TextStream(Source(self.paths[number], self.options.encoding))
        try:
            return stream, sniff(stream, self.options, _schema_of(self._like), first)
        except BaseException:
            stream.source.close()
            raise

    def _rows_wanted(self) -> int | None:
        nrows = self.options.nrows
        return None if nrows is None else nrows - sum(file.tally.rows for file in self._files)

    def _read_file(
        self, stream: TextStream, parser: BlockParser, prepare: Prepare[Ready], threads: int
    ) -> Generator[Ready, None, None]:
        file, table = self._files[-1], parser.table
        done_before = sum(earlier.size for earlier in self._files[:-1])
        size = min(max(BLOCK_BYTES, BLOCK_BYTES_A_COLUMN * len(table.fields.names)), _LARGEST_BLOCK_BYTES)

        def blocks() -> Iterator[tuple[_Slot, TextBlock, int]]:
            while True:
                slot = self._slots.pop() if self._slots else _Slot()
                text = stream.next_block(slot.text, size, parser.dialect)
                if text is None:
                    self._slots.append(slot)
                    return
                slot.text = text.buffer
                yield slot, text, stream.source.done

        def work(block: tuple[_Slot, TextBlock, int]) -> _Work[Ready]:
            slot, text, done = block
            if slot.values is None or len(slot.values) < parser.room_for(text):
                slot.values = np.empty(parser.room_for(text) * 9 // 8, self.dtype)
            parsed = parser.parse(text, slot.values)
            try:
                return _Work(
                    slot, parsed, done, None if parser.has_error(parsed) else self._prepared(parsed, prepare)
                )
            except Exception:
                if self.options.nrows is None:
                    raise
                return _Work(slot, parsed, done, None)  # the fault may lie past the last row that is wanted

        try:
            with closing(ordered_map(work, blocks() if self._rows_wanted() != 0 else (), threads)) as works:
                for taken in works:
                    yield from self._take(taken, parser, prepare, done_before)
                    if self._rows_wanted() == 0:
                        break
                    self._slots.append(taken.slot)
        except LineTooLong:
            raise line_too_long(table.path, file.tally.lines + 1) from None
        except ParseError:
            stream.source.refuse_if_changed()  # a row that was torn by a writer is not the true cause
            raise
        finally:
            self._is_between_blocks = False
        stream.source.refuse_if_changed()
        file.size = stream.source.size or stream.source.done
        _check_stated_rows(table, file.tally)

    def _take(
        self, work: _Work[Ready], parser: BlockParser, prepare: Prepare[Ready], done_before: int
    ) -> Generator[Ready, None, None]:
        """The part of a block's work that needs the blocks before it."""
        file, parsed, ready = self._files[-1], work.parsed, work.ready
        tally = file.tally
        self._is_between_blocks = False
        while tally.bare_rows and (parsed.report.rows or parsed.report.bad_row) and self._rows_wanted() != 0:
            count = min(tally.bare_rows, BLOCK_BYTES // len(parser.table.fields.names) + 1)
            bare = parser.parse(parser.bare_rows(count), most_rows=self._rows_wanted(), rows_follow=True)
            yield self._accept(bare, None, parser, prepare, tally.first_bare_line - 1)
            tally.bare_rows -= count
            tally.first_bare_line += count
        wanted = self._rows_wanted()
        if wanted is not None and parsed.report.rows >= wanted:
            parsed, ready = parser.parse(parsed.text, most_rows=wanted), None
        result = self._accept(parsed, ready, parser, prepare, tally.lines)
        tally.add_lines(parsed.report)
        if self.has_labels:
            tally.note_last_label(parsed)
        file.offset, file.size = parsed.text.stop, work.done
        self.done, self._is_between_blocks = done_before + work.done, True
        yield result

    def _accept(
        self,
        parsed: Parsed,
        ready: tuple[Ready, dict[str, int]] | None,
        parser: BlockParser,
        prepare: Prepare[Ready],
        lines_before: int,
    ) -> Ready:
        if ready is None:
            self._vocabularies.learn(parsed, parser.table, lines_before)
            if error := parser.error_in(parsed, lines_before):
                raise error
            ready = self._prepared(parsed, prepare)
        assert ready is not None
        self._rounding.note(parsed.report.rounded_columns, self.first.schema.columns)
        self._files[-1].tally.add_rows(parsed.report, lines_before, ready[1])
        return ready[0]

    def _prepared(self, parsed: Parsed, prepare: Prepare[Ready]) -> tuple[Ready, dict[str, int]] | None:
        unseen = self._vocabularies.fill_in(parsed)
        if unseen is None:
            return None
        labels = (
            TextLabels(np.frombuffer(parsed.label_text, np.uint8), parsed.label_ends)
            if self.has_labels
            else None
        )
        return prepare(parsed.values, labels), unseen


def _schema_of(like: Matrix | None) -> Schema | None:
    if like is None:
        return None
    categorical = tuple(name for name in like.columns if name in like.categories) if like.categories else ()
    index = like.index
    return Schema(like.columns, categorical, None if index is None else index.name, index is not None)


def _counts(tally: Tally) -> dict[str, Any]:
    counts = dataclasses.asdict(tally)
    return {
        name: value
        for name, value in counts.items()
        if name == "rows" or (value and name != "first_bare_line")
    }


def _check_stated_rows(table: Table, tally: Tally) -> None:
    if table.stated_rows and table.stated_rows[0] != tally.rows + tally.skipped_rows:
        stated, line = table.stated_rows
        raise parse_error(
            table.path,
            f"this line is too short for a row, and is not the table's shape either: "
            f"it gives {counted(stated, 'row')}, "
            f"but {tally.rows:,} follow. The file may be cut off; if not, pass skiprows={line}",
            line,
        )
