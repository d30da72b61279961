"""Side columns on their way into a file. They wait on the disk, so that memory does not grow with the rows."""

from __future__ import annotations

import functools
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from mmapmatrix._base import Array, DType, config, ordered_map
from mmapmatrix._io.output import BulkFile, OutputFile
from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import COLUMN_TYPES, NumberColumn, SideColumn, TextColumn, TypeEvidence, UntypedText

PIECE_BYTES = 1 << 20


class SpooledArray:
    """A growing array in a file. It waits in the page cache, to be read back soon."""

    headroom = 0
    """The bytes of the file before the first item."""

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.file = self._open(path, self.file_bytes(keep))

    def __len__(self) -> int:
        return (self.file.size - self.headroom) // self.dtype.itemsize

    def file_bytes(self, items: int) -> int:
        return self.headroom + items * self.dtype.itemsize

    def reserve(self, count: int) -> int:
        start = len(self)
        self.file.reserve(count * self.dtype.itemsize)
        return start

    def write(self, values: Array, start: int) -> None:
        self.file.write(np.ascontiguousarray(values).view(self.dtype), self.file_bytes(start))

    def note_written(self, values: Array, start: int) -> None:
        """Learn of a write. This is called in the order of the array."""

    def read(self, start: int, stop: int) -> Array:
        size = (stop - start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size, self.file_bytes(start)), self.dtype)

    def spans(self, items: range | None = None) -> list[range]:
        """The ranges in which to read these items, or all of them."""
        step, items = PIECE_BYTES // self.dtype.itemsize, range(len(self)) if items is None else items
        return [items[start : start + step] for start in range(0, len(items), step)]

    def copy_to(self, output: OutputFile, address: int, threads: int) -> int:
        """Copy the array into another file at this address, and return its checksum."""

        def copy(span: range) -> Array:
            piece = self.read(span.start, span.stop)
            output.write(piece, address + span.start * piece.itemsize)
            return piece

        digest, spans = xxhash.xxh3_64(), self.spans()
        with closing(ordered_map(copy, spans, max(min(threads, len(spans)), 1))) as pieces:
            for piece in pieces:
                digest.update(piece.data)
        return digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> OutputFile:
        return OutputFile(path, keep_bytes, sync_behind=False)


class SettledArray(SpooledArray):
    """A spooled array that is written to stay: an HDF5 file is built around it, so it is never copied or read back."""

    file: BulkFile

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.headroom = config().hdf5_headroom_bytes
        super().__init__(path, dtype, keep)
        self._digest, self._digested = xxhash.xxh3_64(), 0

    def note_written(self, values: Array, start: int) -> None:
        if start == self._digested:  # never true after a resume, as the earlier run's digest is gone
            self._digest.update(np.ascontiguousarray(values).view(np.uint8).data)
            self._digested += len(values)

    def checksum(self) -> int:
        for span in self.spans(range(self._digested, len(self))):
            self.note_written(self.read(span.start, span.stop), span.start)
        return self._digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> BulkFile:
        return BulkFile(path, keep_bytes)


# ---- A column of labels


class PatternedRun(NamedTuple):
    """Rows for which the spool holds the values of a PatternedColumn, and not the ends of texts."""

    start: int
    stop: int
    pattern: str


class _Span(NamedTuple):
    rows: range
    pattern: str | None
    last_text_row: int
    """The row before them whose text ends where theirs starts, or -1."""


class ColumnSpool:
    """One side column in files. Its `arrays` become the datasets of the same names.

    The array `name` has the numbers, or else where each text ends in the array `name_text`. `dtype` is None until
    rows come.
    """

    def __init__(self, folder: str, name: str = "index", values_class: type[SpooledArray] = SpooledArray) -> None:
        self.dtype: DType | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self.is_untyped = False
        self.patterned: list[PatternedRun] = []
        self._folder, self._name, self._text_name, self._values_class = (folder, name, f"{name}_text", values_class)

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(array) for name, array in self.arrays.items()}

    def append(self, labels: SideColumn) -> None:
        self.note_written(self.place(labels)())

    def place(self, labels: SideColumn) -> Callable[[], tuple[Array, int]]:
        """Set room aside for these labels. The function that is returned writes them, on any thread."""
        pattern = labels.pattern if isinstance(labels, PatternedColumn) else None
        dtype = TextColumn.dtype if pattern else labels.dtype
        if self.dtype is None:
            self.start(dtype, {})
        self.is_untyped = bool(pattern) or isinstance(labels, UntypedText)
        if dtype != self.dtype:
            raise TypeError(f"row labels of dtype {dtype} cannot follow labels of dtype {self.dtype}")
        index, text = self.arrays[self._name], self.arrays.get(self._text_name)
        row = index.reserve(len(labels))
        if pattern:
            self._note_run(PatternedRun(row, len(index), pattern))
        start = text.reserve(len(labels.text)) if text is not None and isinstance(labels, TextColumn) else 0

        def fill() -> tuple[Array, int]:
            if isinstance(labels, NumberColumn):
                values = labels.values
            else:
                assert isinstance(labels, TextColumn)
                assert text is not None
                text.write(labels.text, start)
                values = labels.ends + start
            index.write(values, row)
            return values, row

        return fill

    def note_written(self, written: tuple[Array, int]) -> None:
        """Take what the functions from `place` have returned, in their order."""
        self.arrays[self._name].note_written(*written)

    def start(self, dtype: DType, keep: Mapping[str, int]) -> None:
        """Open the files, keeping so many items of each from an earlier run."""
        self.dtype = dtype
        arrays: dict[str, Any] = {self._name: (self._values_class, np.int64)}
        arrays |= {self._text_name: (SpooledArray, np.uint8)} if dtype.hasobject else {}
        for name, (kind, item) in arrays.items():
            self.arrays[name] = kind(os.path.join(self._folder, name), item, keep.get(name, 0))

    def read(self, rows: range) -> SideColumn:
        """Some rows of the column. The spool must have been given no PatternedColumn."""
        assert self.dtype is not None
        if not self.dtype.hasobject:
            return NumberColumn(self.arrays[self._name].read(rows.start, rows.stop).view(self.dtype))
        bounds = self._bounds(_Span(rows, None, rows.start - 1))
        return (UntypedText if self.is_untyped else TextColumn)(*self._text_between(bounds))

    def settle_type(self, evidence: TypeEvidence, threads: int) -> None:
        """Once all rows have come, store untyped text in the type that their `evidence` chooses."""
        if not self.is_untyped or not self.lengths.get(self._name):
            return
        chosen = evidence.chosen
        if not evidence.has_text:
            self.drop()
        elif chosen is None:
            if self.patterned:
                self._spell_again(list(self._spans()), threads)
        elif all(span.pattern and _types_of(span.pattern).chosen == chosen for span in self._spans()):
            self.arrays.pop(self._text_name).file.close()  # the array holds the very numbers already
            self.dtype, self.patterned = COLUMN_TYPES[chosen].dtype, []
        else:
            self._parse_as(chosen, list(self._spans()), threads)

    def drop(self) -> None:
        self.close()
        self.dtype, self.arrays, self.patterned = None, {}, []

    def close(self) -> None:
        for array in self.arrays.values():
            array.file.close()

    def _note_run(self, run: PatternedRun) -> None:
        last = self.patterned[-1] if self.patterned else None
        if last and (last.stop, last.pattern) == (run.start, run.pattern):
            self.patterned[-1] = last._replace(stop=run.stop)
        else:
            self.patterned.append(run)

    def _spans(self) -> Iterator[_Span]:
        index, row, last_text_row = self.arrays[self._name], 0, -1
        for start, stop, pattern in [*self.patterned, PatternedRun(len(index), len(index), "")]:
            for rows in index.spans(range(row, start)):
                yield _Span(rows, None, last_text_row)
                last_text_row = rows[-1]
            yield from (_Span(rows, pattern, last_text_row) for rows in index.spans(range(start, stop)))
            row = stop

    def _parse_as(self, column_type: int, spans: list[_Span], threads: int) -> None:
        parsed = SpooledArray(os.path.join(self._folder, f"parsed_{self._name}"), np.int64)
        count = len(self.arrays[self._name])

        def parse(span: _Span) -> None:
            is_parsed = span.pattern and _types_of(span.pattern).chosen == column_type
            values = self._values(span) if is_parsed else self._untyped(span).parsed_as(column_type)
            assert values is not None
            parsed.write(values, span.rows.start)

        with closing(parsed.file), closing(ordered_map(parse, spans, min(threads, len(spans)))) as done:
            deque(done, maxlen=0)
        self.drop()
        self.dtype = COLUMN_TYPES[column_type].dtype
        self.arrays[self._name] = SpooledArray(parsed.file.path, np.int64, count)

    def _spell_again(self, spans: list[_Span], threads: int) -> None:
        """Turn the patterned numbers back into text, because some labels were no numbers after all."""

        def found_in(span: _Span) -> Array | TextColumn:
            return respelled(self._values(span), span.pattern) if span.pattern else self._values(span)

        with suppress(FileExistsError):  # its parents are not made, since a cluster removes them to stop a task
            os.mkdir(folder := os.path.join(self._folder, "spelled"))
        whole, text, start = ColumnSpool(folder, self._name), self.arrays[self._text_name], 0
        with ExitStack() as stack:
            stack.callback(whole.close)
            for found in stack.enter_context(closing(ordered_map(found_in, spans, threads))):
                if isinstance(found, TextColumn):
                    whole.append(found)
                    continue
                # Long labels are copied a few at a time, so that they do not fill the memory.
                for ends in np.split(found, np.flatnonzero(np.diff(found // PIECE_BYTES)) + 1):
                    whole.append(UntypedText(text.read(start, int(ends[-1])), ends - start))
                    start = int(ends[-1])
            stack.pop_all()
        self.close()
        self.arrays, self.patterned = whole.arrays, []

    def _untyped(self, span: _Span) -> UntypedText:
        if span.pattern:
            return respelled(self._values(span), span.pattern)
        return UntypedText(*self._text_between(self._bounds(span)))

    def _values(self, span: _Span) -> Array:
        return self.arrays[self._name].read(span.rows.start, span.rows.stop)

    def _bounds(self, span: _Span) -> Array:
        row = span.last_text_row
        return np.append(0 if row < 0 else self.arrays[self._name].read(row, row + 1), self._values(span))

    def _text_between(self, bounds: Array) -> tuple[Array, Array]:
        return self.arrays[self._text_name].read(int(bounds[0]), int(bounds[-1])), bounds[1:] - bounds[0]


# ---- Labels that are all spelled alike, as integers or as timestamps. Their text need not be kept.
#
# A column of labels is stored as numbers only if every label is one, and that is known only at its end. So
# the numbers of a batch come with a *pattern*, such as `####-##-## ##:##`, that can spell them again.

INTEGERS = "#"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)([-+:Z\d]{0,9})", re.ASCII)
_LONGEST_TIME = 35
_AFTER_DATE = len("1970-01-01")

_NEAR_MICROSECONDS = 2**62 // 1000  # from 1970: about 146 years, which nanoseconds can count too


@dataclass(eq=False)
class PatternedColumn(NumberColumn):
    """Untyped text that is all spelled by one pattern. Its `values` are int64, whatever they stand for."""

    pattern: str

    def evidence(self) -> TypeEvidence:
        if (
            self.pattern == INTEGERS
            or -_NEAR_MICROSECONDS < self.values.min() <= self.values.max() < _NEAR_MICROSECONDS
        ):
            return _types_of(self.pattern)
        return respelled(np.array([self.values.min(), self.values.max()]), self.pattern).evidence()


def compacted(labels: SideColumn | None) -> SideColumn | None:
    """Untyped labels as a PatternedColumn, if one pattern spells them all. Any thread may call this."""
    if not isinstance(labels, UntypedText) or not len(labels) or labels.ends[0] > _LONGEST_TIME:
        return labels
    values = np.empty(len(labels), np.int64)
    if time := _TIME.fullmatch(labels.text[: labels.ends[0]].tobytes().decode("latin-1")):
        pattern = re.sub(r"\d", "#", time[1]) + time[2]
        fits = kernels.parse_time_labels(labels.text, labels.ends, values, 6, _has_zone(pattern), pattern)
    else:
        pattern, fits = INTEGERS, kernels.parse_integer_labels(labels.text, labels.ends, values)
    return PatternedColumn(values, pattern) if fits else labels


def respelled(values: Array, pattern: str) -> UntypedText:
    """The very text that `compacted` was given."""
    if pattern == INTEGERS:
        return UntypedText.of_integers(values)
    # The first moment of 1970, in the pattern's zone, is as far from 0 as the zone's clocks are from UTC.
    epoch = _epoch_in(pattern)
    behind = epoch.parsed_as(_types_of(pattern).chosen or 0)
    assert behind is not None
    local = (values - behind.view(np.int64)).view(behind.dtype)
    text = local.astype(f"S{_LONGEST_TIME}").view(np.uint8).reshape(len(values), -1)[:, : len(pattern)]
    fixed = np.frombuffer(pattern.encode(), np.uint8)
    text = np.where(fixed == ord("#"), text, fixed)
    return UntypedText(text.reshape(-1), np.arange(1, len(values) + 1) * len(pattern))


def _epoch_in(pattern: str) -> UntypedText:
    return UntypedText.of(["1970-01-01" + pattern[_AFTER_DATE:].replace("#", "0")])


@functools.lru_cache
def _types_of(pattern: str) -> TypeEvidence:
    """The evidence of any ordinary value that is spelled so. Its chosen type is that of the pattern's `values`."""
    return (UntypedText.of(["0"]) if pattern == INTEGERS else _epoch_in(pattern)).evidence()


def _has_zone(pattern: str) -> bool:
    return any(sign in pattern[_AFTER_DATE:] for sign in "Z+-")
