"""A table of text as a store: its rows are parsed when they are asked for."""

from __future__ import annotations

import copy
import os
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from mmapmatrix._base import (
    Array,
    DType,
    Indices,
    cached_property,
    collecting_warnings,
    config,
    merging_warnings,
    progress_bar,
    system,
    threads_for,
)
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._io.names import source_name
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.gather import Ranges, rows_in, table_of_ranges
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.parts import ConcatStore
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import RoundingWarner
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.evidence import Evidence, Observed, trait
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.pieces import Piece, read_pieces
from mmapmatrix._table.roles import Rules
from mmapmatrix._table.schema import Schema, Side
from mmapmatrix._table.side_columns import HeldColumn, SideColumn, SideKey, concatenated, missing_column
from mmapmatrix._table.survey import Basis, Replan
from mmapmatrix._text.bundles import BundleBatch
from mmapmatrix._text.detect.advice import Call
from mmapmatrix._text.detect.sniff import Opening, sniff
from mmapmatrix._text.errors import Fault
from mmapmatrix._text.files import TextFiles, advised, text_provenance
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parsed, Parser, rounded_columns
from mmapmatrix._text.pieces import FileReader, TextBatch
from mmapmatrix._text.reading import Counts, FileRecord
from mmapmatrix._text.sampling import parser_for
from mmapmatrix._text.stream import Text, TextBuffer, TextStream
from mmapmatrix.errors import FormatError, ParseError


def open_text(paths: Sequence[str], options: ReadOptions, dtype: DType | None) -> Store:
    """The files as one store, equal to what `convert` makes of them."""
    files, facts = index_files(paths, options, dtype)
    parts = [TextStore(TextRows(file, facts)) for file in files]
    return parts[0] if len(parts) == 1 else ConcatStore(parts)


def names_in(path: str) -> tuple[str, ...]:
    """The names in a file's header. There are none if it has no header, or if `open` would refuse its start."""
    with closing(ByteStream(path)) as source, collecting_warnings(), suppress(ValueError):
        layout = sniff(Opening(TextStream(source)), ReadOptions())
        return layout.fields.names if layout.plan.is_named else ()
    return ()


def open_text_later(path: str, options: ReadOptions, like: Schema, dtype: DType, shape: tuple[int, int]) -> Store:
    """The store of a file whose columns and shape are known, as its writer knows them. It is indexed on first use."""
    return TextStore(_Unindexed(FileIdentity.of(path), options, like, dtype, shape))


class TextRows:
    """Parses chunks of an indexed file.

    The file is read and not mapped, since one that is cut short under a map kills the process.
    No descriptor is kept, so there may be thousands of files.
    """

    def __init__(self, file: IndexedFile, facts: SharedFacts) -> None:
        self.file, self.facts = file, facts
        self.identity, self.dtype = file.identity, facts.dtype
        self.starts = file.chunks.rows
        self.shape = (int(self.starts[-1]), len(file.layout.plan.columns))
        self._plan = file.layout.plan

    @cached_property
    def _parser(self) -> Parser:
        return self.facts.parser_for(self.file.layout)

    def values(self, chunks: Indices) -> Array:
        """The rows of these rising chunks, at the start of a larger array."""
        parsed = self.parse(chunks)
        if self._plan.categories:
            self.facts.coder.encode(parsed.words, parsed.values)
        if self.facts.rounding and (rounded := rounded_columns(parsed)):
            self.facts.rounding.note(rounded, self._plan.columns)
        return parsed.values

    def parse(self, chunks: Indices) -> Parsed:
        count = int((self.starts[chunks + 1] - self.starts[chunks]).sum())
        parsed = self._parser.parse(self._text(chunks), most_rows=count, rows_follow=True)
        if self._parser.has_error(parsed):
            # A parse of the bad chunk alone has the right line numbers.
            for alone in chunks.reshape(-1, 1) if len(chunks) > 1 else ():
                self.parse(alone)
            error = self._parser.error_in(parsed, int(self.file.chunks.lines[chunks[0]]), int(self.starts[chunks[0]]))
            if isinstance(error, Fault):
                raise advised(error, self.identity.path, self.dtype)
            raise error or self.identity.changed_error()
        if parsed.report.rows != count:
            raise self.identity.changed_error()
        return parsed

    def side(self, key: SideKey, chunks: Indices, rows: Indices) -> HeldColumn:
        """A side column's values in some rows of these chunks."""
        at = [side.key for side in self._plan.sides].index(key)
        reader, observed = self._parser.readers[at], Observed(Evidence.blank(len(self.file.layout.fields.names)))
        column = reader.read(self._parser.as_meant(self.parse(chunks).cells(at).read(rows), reader), None, observed)
        if observed.misfits:
            raise self.identity.changed_error()
        return column

    def spans(self, rows: Indices) -> Iterator[tuple[Indices, slice, Indices]]:
        """Groups the chunks of these rising rows into spans that are parsed in one call.

        Gives each span's chunks, the part of `rows` that lies in it, and their places among its parsed rows.
        """
        if not len(rows):
            return
        low, high = (np.searchsorted(self.starts, rows[[0, -1]], "right") - 1).tolist()
        cuts = np.searchsorted(rows, self.starts[low : high + 2])
        used, offsets = low + np.flatnonzero(np.diff(cuts)), self.file.chunks.offsets
        text_ends = np.cumsum(offsets[used + 1] - offsets[used])
        for chunks in np.split(used, np.flatnonzero(np.diff(text_ends // config().text_span_bytes)) + 1):
            stops = self.starts[chunks + 1]
            shifts = stops - np.cumsum(stops - self.starts[chunks])
            firsts, ends = cuts[chunks - low], cuts[chunks - low + 1]
            share = slice(firsts[0], ends[-1])
            yield chunks, share, rows[share] - np.repeat(shifts, ends - firsts)

    def _text(self, chunks: Indices) -> TextBuffer:
        starts, stops = self.file.chunks.offsets[chunks], self.file.chunks.offsets[chunks + 1]
        places = np.append(0, np.cumsum(stops - starts))
        size = int(places[-1])
        buffer = bytearray(size + kernels.TEXT_PADDING)
        buffer[size - 1] = ord("\n")  # the file's last line may lack it
        runs = np.flatnonzero(np.append(True, starts[1:] != stops[:-1]))
        descriptor = os.open(self.identity.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self.identity.require_same(os.fstat(descriptor))
            edges = pairwise([*places[runs].tolist(), size])
            for start, (first, end) in zip(starts[runs].tolist(), edges, strict=True):
                system.read_at(descriptor, memoryview(buffer)[first:end], start)
        finally:
            os.close(descriptor)
        # An edit can keep the size and the time, or come during the read.
        if checksums_of(buffer, places) != self.file.chunks.checksums[chunks].tolist():
            raise self.identity.changed_error()
        return TextBuffer(buffer, size, int(stops[-1]), is_last=bool(stops[-1] == self.file.chunks.offsets[-1]))


class _ParsedColumn(SideColumn):
    def __init__(self, text: TextRows, side: Side) -> None:
        self._text, self._key, self.type = text, side.key, side.type
        self.has_gaps = side.key in text.facts.with_gaps

    def __len__(self) -> int:
        return self._text.shape[0]

    def read(self, rows: Indices) -> HeldColumn:
        order = np.argsort(rows, kind="stable")
        pieces = [self._text.side(self._key, chunks, within) for chunks, _, within in self._text.spans(rows[order])]
        column = concatenated(pieces or [missing_column(self.type)]).read(np.argsort(order))
        column.has_gaps = self.has_gaps
        return column


@dataclass(frozen=True)
class _Unindexed:
    identity: FileIdentity
    options: ReadOptions
    like: Schema
    dtype: DType
    shape: tuple[int, int]

    def indexed(self) -> TextRows:
        self.identity.require_same()
        (file,), facts = index_files([self.identity.path], self.options, self.dtype, self.like)
        if file.identity != self.identity:
            raise self.identity.changed_error()
        text = TextRows(file, facts)
        if text.shape != self.shape:
            raise FormatError(
                f"{self.identity.path} reads back with the shape {text.shape}, not {self.shape}; "
                "open it with read options"
            )
        return text


class TextStore(ChunkedStore):
    format = "text, unconverted"
    has_checklist = False

    def __init__(self, text: TextRows | _Unindexed) -> None:
        super().__init__()
        self.shape, self.dtype, self.files = text.shape, text.dtype, (text.identity,)
        self._source = text
        self._indexing = threading.Lock()

    @cached_property
    def metadata(self) -> Metadata:
        file, facts, plan = self._text.file, self._text.facts, self._text.file.layout.plan
        record = FileRecord.start(file.layout, file.identity)
        record.size, record.counts = file.identity.size, file.counts
        sides = {side.key: _ParsedColumn(self._text, side) for side in plan.sides}
        provenance = text_provenance([record], file.layout.dialect.options, plan)
        return replace(Metadata.of(plan), sides=sides, categories=facts.categories, provenance=provenance)

    @property
    def token(self) -> Any:
        return repr((self.files, self.dtype, self.metadata.provenance, self.metadata.categories))

    @property
    def chunk_starts(self) -> Indices:
        return self._text.starts

    def decode(self, chunk: int) -> Array:
        if self.chunk_starts[chunk] == self.chunk_starts[chunk + 1]:
            return np.empty((0, self.shape[1]), self.dtype)
        return self._text.values(np.array([chunk])).copy()

    def read(self, start: int, stop: int) -> Array:
        first, last = np.searchsorted(self.chunk_starts, [start, stop], "right").tolist()
        # A short read goes through the cache, as the next one is likely to want the same chunk.
        return super().read(start, stop) if last - first < 4 else self._rising(np.arange(start, stop))

    def hold(self, ranges: Ranges) -> RowTable:
        return table_of_ranges(self._rising(rows_in(ranges)), ranges)

    @property
    def file(self) -> IndexedFile:
        return self._text.file

    @property
    def facts(self) -> SharedFacts:
        return self._text.facts

    @property
    def _text(self) -> TextRows:
        if isinstance(self._source, _Unindexed):
            with self._indexing:
                if isinstance(self._source, _Unindexed):
                    self._source = self._source.indexed()
        return self._source

    def _rising(self, rows: Indices) -> Array:
        """Read distinct, rising rows, with many chunks to a parse, and past the cache."""
        text, out = self._text, np.empty((len(rows), self.shape[1]), self.dtype)
        for chunks, places, within in text.spans(rows):
            values = text.values(chunks)
            out[places] = values if len(values) == len(within) else values[within]
        return out


def reopen_text(file: IndexedFile, facts: SharedFacts) -> TextStore:
    file.identity.require_same()
    return TextStore(TextRows(file, facts))


# ---- The one pass over text files that are opened without being converted.

_QUIET_BYTES = 1 << 30  # a smaller file is indexed before anyone could read a progress bar


@dataclass(frozen=True, eq=False)
class SharedFacts:
    """What holds for all the files that were opened together."""

    dtype: DType
    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    with_gaps: tuple[SideKey, ...]
    """The side columns of integers that have missing values."""
    rounding: RoundingWarner | None
    """Only where the dtype was given, and so may round."""

    @cached_property
    def coder(self) -> CategoryCoder:
        return CategoryCoder(self.columns, self.categories, self.dtype, is_fixed=True)

    def parser_for(self, layout: Layout) -> Parser:
        """A file's parser. Files that differ only in their names and rows share what it takes time to make."""
        dialect = layout.dialect
        key = dialect.sep, dialect.quotechar, dialect.decimal, dialect.brackets, layout.fields, layout.header
        if key not in self._parsers:
            self._parsers[key] = Parser(layout, self.dtype)
        parser = copy.copy(self._parsers[key])
        parser.layout = layout
        return parser

    @cached_property
    def _parsers(self) -> dict[Hashable, Parser]:
        return {}


@dataclass(frozen=True, eq=False)
class IndexedFile:
    identity: FileIdentity
    layout: Layout
    chunks: ChunkIndex
    counts: Counts


def index_files(
    paths: Sequence[str], options: ReadOptions, dtype: DType | None, like: Schema | None = None
) -> tuple[list[IndexedFile], SharedFacts]:
    """Find the rows and the plan that `convert` would, and give its warnings.

    Where the dtype is given and the first rows have plain numbers in every column, nothing else depends on those. They
    are then left unparsed, and a cell that is no number is found when it is read.
    """
    if options.encoding != "utf-8":
        raise ValueError(f"only UTF-8 can be read in place; convert text in {options.encoding} first")
    basis, may_count = None, dtype is not None and options.on_bad_lines != "skip"
    with merging_warnings() as forget_totals:
        while True:
            with closing(_Indexer(paths, options, dtype, like, basis)) as indexer:
                indexer.reading.count_only = may_count and indexer.has_only_plain_numbers()
                try:
                    return indexer.run()
                except Replan as replan:
                    basis = replan.basis
                except ParseError:
                    if not indexer.reading.count_only:
                        raise
                    may_count = False  # a bad cell may come before this fault, and the first is the one to name
            forget_totals()


class _Indexer(TextFiles):
    def __init__(
        self, paths: Sequence[str], options: ReadOptions, dtype: DType | None, like: Schema | None, basis: Basis | None
    ) -> None:
        self._layouts: dict[int, Layout] = {}
        super().__init__(paths, options, Rules.of(options, dtype, False), Call.of_open(paths, dtype), like, basis=basis)

    def has_only_plain_numbers(self) -> bool:
        plan, hints = self.survey.plan, self.first.hints
        return not (plan.sides or plan.categories or plan.lengths or plan.amounts or hints.open_places)

    def run(self) -> tuple[list[IndexedFile], SharedFacts]:
        total = self.total or 0
        threads = threads_for(total // config().index_piece_bytes + 1)
        chunks: dict[str, list[ChunkIndex]] = defaultdict(list)
        with_gaps: set[SideKey] = set()
        results = read_pieces(self.pieces(), _chunks_in, threads)
        bar = progress_bar(None if total > _QUIET_BYTES else False, "indexing", total)
        with closing(results), bar as show:
            for batch, found in results:
                for name, index in found:
                    chunks[name].append(index)
                with_gaps |= {key for key, column in batch.sides.items() if column.has_gaps}
                show(batch.done)
        plan, files = self.survey.conclude(), []
        if self.reading.count_only:  # these decorations of later cells mean the same whatever the other cells are
            plan = replace(plan, amounts=dict.fromkeys(plan.places, trait.AMOUNT | trait.GROUPS))
        for number, record in enumerate(self.reading.records):
            layout = replace(self._layouts.get(number, self.first), path=record.name, plan=plan)
            joined = ChunkIndex.joined(chunks[record.name], layout.offset, layout.lines_above, record.counts.rows)
            files.append(IndexedFile(FileIdentity(*record.identity or ()), layout, joined, record.counts))
        rounding = self.reading.rounding if self._rules.is_dtype_given else None
        categories = self.reading.coder.categories()
        return files, SharedFacts(self.survey.dtype, plan.columns, categories, tuple(with_gaps), rounding)

    def _parser_for(self, layout: Layout, dtype: DType) -> Parser:
        return parser_for(layout, self.survey, dtype, chunk_spacing())

    def _cut(self, file: FileReader) -> Iterator[Piece]:
        """A file's pieces.

        Chunks end where they do, and the order of an epoch rests on that, so these cuts never change.
        """
        return file.streamed_pieces(config().index_piece_bytes)

    def _open(self, number: int, first: Layout | None) -> Layout:
        try:
            self._layouts[number] = super()._open(number, first)
        except ParseError as error:
            if "not UTF-8" in str(error):
                error.args = (f"{error}. Only convert takes an encoding; open reads UTF-8 alone",)
            raise
        return self._layouts[number]

    @property
    def _bundle_bytes(self) -> int:
        return config().index_piece_bytes

    def _open_bytes(self, number: int) -> ByteStream:
        path = self._paths[number]
        if self._sizes[number] is None:
            os.stat(path)
            raise FormatError(
                f"{source_name(path)} is not a regular file, so its rows cannot be read again; convert it first"
            )
        stream = ByteStream(path)
        if stream.archive:
            stream.close()
            raise FormatError(
                f"{stream.name} is compressed with {stream.archive}, so its rows cannot be read in place; "
                "convert it first"
            )
        return stream


def _chunks_in(batch: TextBatch) -> list[tuple[str, ChunkIndex]]:
    """The chunks of a batch, each with its file's name. A file has the same ones in a bundle as alone."""
    if not isinstance(batch, BundleBatch):
        return [(batch.path, chunks_of(batch.parsed))] if batch.parsed else []
    assert batch.parsed
    text, found = memoryview(batch.parsed.text.buffer), []
    for member in batch.members:
        own, text = text[: member.size], text[member.size :]
        if member.size <= min(chunk_spacing()[::2]):
            rows = np.array([0, member.rows])
            index = ChunkIndex(np.array([0, member.size]), rows, rows, np.array([_checksum(own)], np.uint32))
        else:
            index = chunks_of(batch.parser.parse(TextBuffer.of(bytes(own)), count_only=True))
        found.append((member.name, index))
    return found


# ---- The sparse index of a text file: where its chunks of rows start.


@dataclass(frozen=True, eq=False)
class ChunkIndex:
    """Where each chunk of whole records starts. Each array but `checksums` has a further entry for the end."""

    offsets: Indices
    lines: Indices
    rows: Indices
    """The rows before each chunk. Within a piece, lines of bare separators count, since a later row may make them rows.
    """
    checksums: NDArray[np.uint32]

    @classmethod
    def joined(cls, pieces: Sequence[ChunkIndex], offset: int, lines: int, rows: int) -> ChunkIndex:
        """The chunks of pieces that start at `offset`, below `lines` lines, up to the last of `rows` rows."""

        if len(pieces) == 1 and rows and pieces[0].rows[-2] < pieces[0].rows[-1] == rows:  # as in most small files
            return cls(pieces[0].offsets + offset, pieces[0].lines + lines, pieces[0].rows.copy(), pieces[0].checksums)

        def edges(name: str, first: int) -> Indices:
            steps = (np.diff(getattr(piece, name)) for piece in pieces)
            return np.cumsum(np.concatenate([[first], *steps]), dtype=np.int64)

        starts = np.minimum(edges("rows", 0), rows)
        assert starts[-1] == rows
        count = int(np.searchsorted(starts, rows))
        checksums = np.concatenate([np.empty(0, np.uint32), *(piece.checksums for piece in pieces)])
        kept = slice(count + 1)
        return cls(edges("offsets", offset)[kept], edges("lines", lines)[kept], starts[kept], checksums[:count])


def checksums_of(buffer: Text, offsets: Indices) -> list[int]:
    text = memoryview(buffer)
    return [_checksum(text[a:b]) for a, b in pairwise(offsets.tolist())]


def _checksum(text: memoryview) -> int:
    return xxhash.xxh3_64_intdigest(text) & 0xFFFFFFFF


def chunk_spacing() -> tuple[int, int, int]:
    """The `marks` of a Parser whose pieces go to `chunks_of`."""
    return config().smallest_text_chunk_bytes, config().text_chunk_lines, config().largest_text_chunk_bytes


def chunks_of(parsed: Parsed) -> ChunkIndex:
    """The chunks of one piece, counted from its start."""
    offsets, lines, rows = np.frombuffer(parsed.report.marks, np.int64).reshape(-1, 3).T
    return ChunkIndex(offsets, lines, rows, np.array(checksums_of(parsed.text.buffer, offsets), np.uint32))
