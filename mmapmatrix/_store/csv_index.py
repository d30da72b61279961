"""The one pass over text files that are opened without being converted."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mmapmatrix._messages import notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._store.casting import RoundingNotice
from mmapmatrix._store.csv_bands import Bands, band_spacing, bands_of
from mmapmatrix._store.labels import TextLabels
from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._store.spool import NARROWER, narrower_kinds
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.reader import RowReader
from mmapmatrix._text.sniff import sniff
from mmapmatrix._text.source import Source
from mmapmatrix._text.stream import TextStream
from mmapmatrix._text.table import Table
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._text.vocabularies import Vocabularies
from mmapmatrix._threads import usable_cores
from mmapmatrix.errors import FormatError, ParseError

BLOCK_BYTES = 2 << 20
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
        source = {"path": self.table.path, "bytes": self.identity.size}
        return {**source, **self.table.decisions(), **self.tally.counts()}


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
    if options.on_bad_lines == "skip" or first.schema.has_index or first.schema.categorical:
        return _Pass(first, options, dtype, count_only=False).run(paths)
    try:
        return _Pass(first, options, dtype, count_only=True).run(paths)
    except ParseError:
        pass  # a bad cell may come before this fault, and the first is the one to name
    return _Pass(first, options, dtype, count_only=False).run(paths)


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


class _Pass:
    def __init__(self, first: Table, options: ReadOptions, dtype: np.dtype[Any], count_only: bool) -> None:
        self._first, self._options, self._dtype = first, options, dtype
        self._vocabularies = Vocabularies(first, dtype, {}, is_fixed=False)
        self._rounding = RoundingNotice(dtype)
        self._reader = RowReader(first, self._vocabularies, self._rounding.note, options.nrows, count_only)
        self._narrowers = frozenset(range(len(NARROWER)))
        self._has_label_text = False

    def run(self, paths: Sequence[str]) -> tuple[list[IndexedFile], Findings]:
        files: list[IndexedFile] = []
        total, done = sum(map(os.path.getsize, paths)), 0
        with progress_bar(None if total > _QUIET_BYTES else False, "indexing", total) as show:
            for path in paths:
                if files and self._reader.rows_wanted == 0:
                    break
                files.append(self._index(path, lambda offset, done=done: show(done + offset)))  # type: ignore[misc]
                done += files[-1].identity.size
        give_notices([(file.table.path, file.tally) for file in files], len(self._first.fields.names) == 1)
        narrower = min(self._narrowers, default=None)
        return files, Findings(
            self._dtype, self._vocabularies, self._has_label_text, narrower, self._rounding
        )

    def _index(self, path: str, show: Callable[[int], object]) -> IndexedFile:
        with _opened(path) as stream:
            identity = FileIdentity(os.path.abspath(path), *stream.source.identity)
            table = self._table_of(stream)
            parser = BlockParser(table, self._dtype, band_spacing())
            tally = Tally(lines=table.lines_above, comment_lines=table.comments_above)
            blocks: list[Bands] = []
            threads = min(usable_cores(), identity.size // BLOCK_BYTES + 1)
            results = self._reader.read(stream, parser, tally, self._examine, BLOCK_BYTES, threads)
            with closing(results):
                for (bands, has_label_text, narrowers), place in results:
                    self._has_label_text |= has_label_text
                    self._narrowers &= narrowers
                    if place:
                        blocks.append(bands)
                        show(place.offset)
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
        self._reader.give_notices_of(table)
        return table

    def _examine(self, parsed: Parsed) -> tuple[Bands, bool, frozenset[int]]:
        """A block's bands, whether it has the text of any label, and which of NARROWER read its labels."""
        labels = TextLabels(np.frombuffer(parsed.label_text, np.uint8), parsed.label_ends)
        narrowers = narrower_kinds(labels) if len(labels) else self._narrowers
        return bands_of(parsed), bool(parsed.label_text), narrowers
