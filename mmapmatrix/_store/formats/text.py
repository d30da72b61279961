"""A table of text as a store: its rows are parsed when they are asked for."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property, config, system
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._pickles import pickled_as
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.contract import Store
from mmapmatrix._store.formats.text_chunks import checksums_of
from mmapmatrix._store.formats.text_index import Findings, IndexedFile, index_files
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.row_tables import Ranges, rows_in, table_of_ranges
from mmapmatrix._table.labels import NARROW_KINDS, Labels
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._text.faults import Fault
from mmapmatrix._text.files import advised, text_provenance
from mmapmatrix._text.parse import Parsed, Parser
from mmapmatrix._text.reading import FileRecord
from mmapmatrix._text.stream import TextBuffer
from mmapmatrix.errors import FormatError


def open_text(paths: Sequence[str], options: ReadOptions, dtype: DType) -> Store:
    """The files as one store, equal to what `convert` makes of them."""
    files, findings = index_files(paths, options, dtype)
    parts = [TextStore(TextRows(file, findings)) for file in files]
    return parts[0] if len(parts) == 1 else ConcatStore(parts)


def open_text_later(path: str, options: ReadOptions, dtype: DType, shape: tuple[int, int]) -> Store:
    """A file whose shape is known, as its writer knows it. It is indexed on first use."""
    return TextStore(_Unindexed(FileIdentity.of(path), options, dtype, shape))


class TextRows:
    """Parses chunks of an indexed file.

    The file is read and not mapped, since one that is cut short under a map kills the process.
    No descriptor is kept, so there may be thousands of files.
    """

    def __init__(self, file: IndexedFile, findings: Findings) -> None:
        self.file, self.findings = file, findings
        self.identity, self.dtype = file.identity, findings.dtype
        self.starts = file.chunks.rows
        self.shape = (int(self.starts[-1]), len(file.layout.plan.columns))
        self._parser = Parser(file.layout, self.dtype)
        self._plan = file.layout.plan

    def values(self, chunks: Indices) -> Array:
        """The rows of these rising chunks, at the start of a larger array."""
        parsed = self.parse(chunks)
        if self._plan.categories:
            self.findings.coder.encode(parsed.words, parsed.values)
        if rounded := parsed.report.rounded_columns:
            self.findings.rounding.note(rounded, self._plan.columns)
        return parsed.values

    def parse(self, chunks: Indices) -> Parsed:
        count = int((self.starts[chunks + 1] - self.starts[chunks]).sum())
        parsed = self._parser.parse(self._text(chunks), most_rows=count, rows_follow=True)
        if self._parser.has_error(parsed):
            for alone in chunks.reshape(-1, 1) if len(chunks) > 1 else ():  # which has the right line numbers
                self.parse(alone)
            error = self._parser.error_in(
                parsed, int(self.file.chunks.lines[chunks[0]]), int(self.starts[chunks[0]])
            )
            if isinstance(error, Fault):
                raise advised(error, self.identity.path, self.dtype)
            raise error or self.identity.changed_error()
        if parsed.report.rows != count:
            raise self.identity.changed_error()
        return parsed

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
        for chunks in np.split(used, np.flatnonzero(np.diff(text_ends // config.TEXT_SPAN_BYTES)) + 1):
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
        return TextBuffer(
            buffer, size, int(stops[-1]), is_last=bool(stops[-1] == self.file.chunks.offsets[-1])
        )


class _ParsedLabels(Labels):
    def __init__(self, text: TextRows) -> None:
        self._text = text
        self._kind = text.findings.narrow_kind
        self.dtype = np.dtype(object if self._kind is None else NARROW_KINDS[self._kind][0])

    def __len__(self) -> int:
        return self._text.shape[0]

    def take(self, rows: Indices) -> Array:
        labels, order = np.empty(len(rows), self.dtype), np.argsort(rows, kind="stable")
        for chunks, places, within in self._text.spans(rows[order]):
            spelled = self._text.parse(chunks).labels
            if self._kind is None:
                labels[order[places]] = spelled.take(within)
            elif (narrow := spelled.narrowed(self._kind)) is not None:
                labels[order[places]] = narrow[within]
            else:
                raise self._text.identity.changed_error()
        return labels


@dataclass(frozen=True)
class _Unindexed:
    identity: FileIdentity
    options: ReadOptions
    dtype: DType
    shape: tuple[int, int]

    def indexed(self) -> TextRows:
        self.identity.require_same()
        (file,), findings = index_files([self.identity.path], self.options, self.dtype)
        if file.identity != self.identity:
            raise self.identity.changed_error()
        text = TextRows(file, findings)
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
        file, findings, plan = self._text.file, self._text.findings, self._text.file.layout.plan
        record = FileRecord.start(file.layout, file.identity)
        record.size, record.counts = file.identity.size, file.counts
        labels = _ParsedLabels(self._text) if findings.has_labels else None
        provenance = text_provenance([record], file.layout.dialect.options, plan)
        return Metadata(plan.columns, labels, plan.index_name, findings.categories, provenance=provenance)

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

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as("reopen_text", file=self._text.file, findings=self._text.findings)

    @property
    def _text(self) -> TextRows:
        if isinstance(self._source, _Unindexed):
            with self._indexing:
                if isinstance(self._source, _Unindexed):
                    self._source = self._source.indexed()
        return self._source

    def _rising(self, rows: Indices) -> Array:
        """Distinct, rising rows, parsed many chunks to a call and past the cache."""
        text, out = self._text, np.empty((len(rows), self.shape[1]), self.dtype)
        for chunks, places, within in text.spans(rows):
            values = text.values(chunks)
            out[places] = values if len(values) == len(within) else values[within]
        return out


def reopen_text(file: IndexedFile, findings: Findings) -> TextStore:
    file.identity.require_same()
    return TextStore(TextRows(file, findings))
