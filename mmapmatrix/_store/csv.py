"""A table of text as a store: its rows are parsed when they are asked for."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.cache import BandedStore
from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.contract import Store
from mmapmatrix._store.csv_bands import checksums_of
from mmapmatrix._store.csv_index import Findings, IndexedFile, index_files
from mmapmatrix._store.labels import Labels, TextLabels
from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.spool import NARROWER
from mmapmatrix._store.tables import Ranges, rows_in, table_of_ranges
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.parse import BlockParser, Parsed
from mmapmatrix._text.stream import TextBlock
from mmapmatrix.errors import FormatError

_SPAN_BYTES = 1 << 20  # of text that is parsed in one call


def open_text(paths: Sequence[str], options: ReadOptions, dtype: np.dtype[Any]) -> Store:
    """The files as one store, equal to what `convert` makes of them."""
    files, findings = index_files(paths, options, dtype)
    parts = [CsvStore(TextRows(file, findings)) for file in files]
    return parts[0] if len(parts) == 1 else ConcatStore(parts)


def open_text_later(path: str, options: ReadOptions, dtype: np.dtype[Any], shape: tuple[int, int]) -> Store:
    """A file whose shape is known, as its writer knows it. It is indexed on first use."""
    return CsvStore(_Unindexed(FileIdentity.of(os.path.abspath(path)), options, dtype, shape))


def _changed(identity: FileIdentity) -> FormatError:
    return FormatError(f"{identity.path} was replaced or changed since it was opened; open it again")


def _require_same(identity: FileIdentity, status: os.stat_result | None = None) -> None:
    if FileIdentity.of(identity.path, status) != identity:
        raise _changed(identity)


class TextRows:
    """Parses bands of an indexed file.

    The file is read and not mapped, since one that is cut short under a map kills the process.
    No descriptor is kept, so there may be thousands of files.
    """

    def __init__(self, file: IndexedFile, findings: Findings) -> None:
        self.file, self.findings = file, findings
        self.identity, self.dtype = file.identity, findings.dtype
        self.starts = file.bands.rows
        self.shape = (int(self.starts[-1]), len(file.table.schema.columns))
        self._parser = BlockParser(file.table, self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextRows, (self.file, self.findings)

    def values(self, bands: NDArray[np.int64]) -> NDArray[Any]:
        """The rows of these rising bands, at the start of a larger array."""
        parsed = self.parse(bands)
        if self.findings.categories and self.findings.vocabularies.fill_in(parsed) is None:
            raise _changed(self.identity)
        if rounded := parsed.report.rounded_columns:
            self.findings.rounding.note(rounded, self.file.table.schema.columns)
        return parsed.values

    def parse(self, bands: NDArray[np.int64]) -> Parsed:
        count = int((self.starts[bands + 1] - self.starts[bands]).sum())
        parsed = self._parser.parse(self._text(bands), most_rows=count, rows_follow=True)
        if self._parser.has_error(parsed):
            for alone in bands.reshape(-1, 1) if len(bands) > 1 else ():  # which has the right line numbers
                self.parse(alone)
            raise self._parser.error_in(parsed, int(self.file.bands.lines[bands[0]])) or _changed(
                self.identity
            )
        if parsed.report.rows != count:
            raise _changed(self.identity)
        return parsed

    def spans(self, rows: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], slice, NDArray[np.int64]]]:
        """For rising `rows`: bands to parse together, their share of `rows`, and where those are in the parse."""
        if not len(rows):
            return
        low, high = (np.searchsorted(self.starts, rows[[0, -1]], "right") - 1).tolist()
        cuts = np.searchsorted(rows, self.starts[low : high + 2])
        used, offsets = low + np.flatnonzero(np.diff(cuts)), self.file.bands.offsets
        text_ends = np.cumsum(offsets[used + 1] - offsets[used])
        for bands in np.split(used, np.flatnonzero(np.diff(text_ends // _SPAN_BYTES)) + 1):
            stops = self.starts[bands + 1]
            shifts = stops - np.cumsum(stops - self.starts[bands])
            firsts, ends = cuts[bands - low], cuts[bands - low + 1]
            share = slice(firsts[0], ends[-1])
            yield bands, share, rows[share] - np.repeat(shifts, ends - firsts)

    def _text(self, bands: NDArray[np.int64]) -> TextBlock:
        starts, stops = self.file.bands.offsets[bands], self.file.bands.offsets[bands + 1]
        places = np.append(0, np.cumsum(stops - starts))
        size = int(places[-1])
        buffer = bytearray(size + kernels.TEXT_PADDING)
        buffer[size - 1] = ord("\n")  # the file's last line may lack it
        runs = np.flatnonzero(np.append(True, starts[1:] != stops[:-1]))
        descriptor = os.open(self.identity.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            _require_same(self.identity, os.fstat(descriptor))
            edges = pairwise([*places[runs].tolist(), size])
            for start, (first, end) in zip(starts[runs].tolist(), edges, strict=True):
                os.preadv(descriptor, [memoryview(buffer)[first:end]], start)
        finally:
            os.close(descriptor)
        # An edit can keep the size and the time, or come during the read.
        if checksums_of(buffer, places) != self.file.bands.checksums[bands].tolist():
            raise _changed(self.identity)
        return TextBlock(buffer, size, int(stops[-1]))


class _ParsedLabels(Labels):
    def __init__(self, text: TextRows) -> None:
        self._text = text
        narrower = text.findings.narrower
        self.dtype = np.dtype(object if narrower is None else NARROWER[narrower][0])
        self._narrow = None if narrower is None else NARROWER[narrower][1]

    def __len__(self) -> int:
        return self._text.shape[0]

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        labels, order = np.empty(len(rows), self.dtype), np.argsort(rows, kind="stable")
        for bands, places, within in self._text.spans(rows[order]):
            parsed = self._text.parse(bands)
            text, ends = np.frombuffer(parsed.label_text, np.uint8), parsed.label_ends
            if self._narrow is None:
                labels[order[places]] = TextLabels(text, ends).take(within)
            elif self._narrow(text, ends, values := np.empty(len(ends), np.int64)):
                labels[order[places]] = values.view(self.dtype)[within]
            else:
                raise _changed(self._text.identity)
        return labels


@dataclass(frozen=True)
class _Unindexed:
    identity: FileIdentity
    options: ReadOptions
    dtype: np.dtype[Any]
    shape: tuple[int, int]

    def indexed(self) -> TextRows:
        _require_same(self.identity)
        (file,), findings = index_files([self.identity.path], self.options, self.dtype)
        if file.identity != self.identity:
            raise _changed(self.identity)
        text = TextRows(file, findings)
        if text.shape != self.shape:
            raise FormatError(
                f"{self.identity.path} reads back with the shape {text.shape}, not {self.shape}; "
                "open it with read options"
            )
        return text


class CsvStore(BandedStore):
    format = "text, unconverted"

    def __init__(self, text: TextRows | _Unindexed) -> None:
        super().__init__()
        self.shape, self.dtype, self.files = text.shape, text.dtype, (text.identity,)
        self._source = text
        self._indexing = threading.Lock()

    @cached_property
    def metadata(self) -> Metadata:  # type: ignore[override]
        text = self._text
        schema, findings = text.file.table.schema, text.findings
        provenance = {
            "sources": [text.file.described()],
            "options": text.file.table.dialect.options.changed(),
            "left_out": schema.left_out,
        }
        labels = _ParsedLabels(text) if findings.has_labels else None
        return Metadata(schema.columns, labels, schema.index_name, findings.categories, provenance=provenance)

    @property
    def band_starts(self) -> NDArray[np.int64]:
        return self._text.starts

    def decode(self, band: int) -> NDArray[Any]:
        if self.band_starts[band] == self.band_starts[band + 1]:
            return np.empty((0, self.shape[1]), self.dtype)
        return self._text.values(np.array([band])).copy()

    def read(self, start: int, stop: int) -> NDArray[Any]:
        first, last = np.searchsorted(self.band_starts, [start, stop], "right").tolist()
        # A short read goes through the cache, as the next one is likely to want the same band.
        return super().read(start, stop) if last - first < 4 else self._rising(np.arange(start, stop))

    def hold(self, ranges: Ranges) -> RowTable:
        return table_of_ranges(self._rising(rows_in(ranges)), ranges)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._text,)

    @property
    def _text(self) -> TextRows:
        if isinstance(self._source, _Unindexed):
            with self._indexing:
                if isinstance(self._source, _Unindexed):
                    self._source = self._source.indexed()
        return self._source

    def _rising(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Distinct, rising rows, parsed many bands to a call and past the cache."""
        text, out = self._text, np.empty((len(rows), self.shape[1]), self.dtype)
        for bands, places, within in text.spans(rows):
            values = text.values(bands)
            out[places] = values if len(values) == len(within) else values[within]
        return out


def _reopen(text: TextRows) -> CsvStore:
    _require_same(text.identity)
    return CsvStore(text)
