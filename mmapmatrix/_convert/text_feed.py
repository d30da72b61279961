"""The rows of text files, and the place to come back to."""

import dataclasses
import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._convert.feed import CannotResume, Feed, Prepare, Ready
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import notify
from mmapmatrix._sources import STANDARD_INPUT, is_url
from mmapmatrix._store.casting import RoundingNotice
from mmapmatrix._store.labels import TextLabels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._text.columns import Schema
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.reader import RowReader
from mmapmatrix._text.sniff import sniff
from mmapmatrix._text.source import Source, source_name
from mmapmatrix._text.stream import TextStream
from mmapmatrix._text.table import Table
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._text.vocabularies import Vocabularies

BLOCK_BYTES = 2 << 20
# A block's moments cost the same whatever its rows, so a wide table gets larger blocks.
BLOCK_BYTES_A_COLUMN = 64
_LARGEST_BLOCK_BYTES = 16 << 20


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
            {"path": file.name, "bytes": file.size, **file.decisions, **file.tally.counts()}
            for file in self._files
        ]
        provenance = {"sources": sources, "options": self.options.changed(), "left_out": schema.left_out}
        return Metadata(
            schema.columns, None, schema.index_name, self._vocabularies.as_dict(), provenance=provenance
        )

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        rows = sum(file.tally.rows for file in self._files)
        wanted = None if self.options.nrows is None else self.options.nrows - rows
        reader = RowReader(self.first, self._vocabularies, RoundingNotice(self.dtype).note, wanted)
        for number in range(max(len(self._files) - 1, 0), len(self.paths)):
            if reader.rows_wanted == 0 and number:
                break
            stream, table = (
                self._opened.pop(number) if number in self._opened else self._open(number, self.first)
            )
            with closing(stream.source):
                reader.give_notices_of(table)
                if number == len(self._files):
                    tally = Tally(lines=table.lines_above, comment_lines=table.comments_above)
                    source = stream.source
                    self._files.append(
                        _File(table.path, source.identity, 0, table.decisions(), stream.offset, tally)
                    )
                stream.advance(self._files[-1].offset - stream.offset)
                yield from self._read_file(reader, stream, table, prepare, threads)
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

    def _read_file(
        self, reader: RowReader, stream: TextStream, table: Table, prepare: Prepare[Ready], threads: int
    ) -> Generator[Ready, None, None]:
        def finish(parsed: Parsed) -> Ready:
            labels = TextLabels(np.frombuffer(parsed.label_text, np.uint8), parsed.label_ends)
            return prepare(parsed.values, labels if self.has_labels else None)

        file, done_before = self._files[-1], sum(earlier.size for earlier in self._files[:-1])
        size = min(max(BLOCK_BYTES, BLOCK_BYTES_A_COLUMN * len(table.fields.names)), _LARGEST_BLOCK_BYTES)
        with closing(
            reader.read(stream, BlockParser(table, self.dtype), file.tally, finish, size, threads)
        ) as results:
            for ready, place in results:
                if place:
                    file.offset, file.size, self.done = place.offset, place.done, done_before + place.done
                self._is_between_blocks = place is not None
                yield ready
                self._is_between_blocks = False
        file.size = stream.source.size or stream.source.done


def _schema_of(like: Matrix | None) -> Schema | None:
    if like is None:
        return None
    categorical = tuple(name for name in like.columns if name in like.categories) if like.categories else ()
    index = like.index
    return Schema(like.columns, categorical, None if index is None else index.name, index is not None)
