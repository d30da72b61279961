"""Row labels on their way into a file. They wait on disk, so memory does not grow with the rows."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from mmapmatrix._base import Array, DType, config, ordered_map
from mmapmatrix._io.output import BulkFile, OutputFile
from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import NARROW_KINDS, NumberColumn, SideColumn, TextColumn, UntypedText

PIECE_BYTES = 1 << 20


class SpooledArray:
    """It waits in the page cache, to be read back soon."""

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
        """Is told of each write, in the order of the array."""

    def read(self, start: int, stop: int) -> Array:
        size = (stop - start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size, self.file_bytes(start)), self.dtype)

    def spans(self, items: range | None = None) -> list[range]:
        """Pieces to read these items in, or all of them."""
        step, items = PIECE_BYTES // self.dtype.itemsize, range(len(self)) if items is None else items
        return [items[start : start + step] for start in range(0, len(items), step)]

    def copy_to(self, output: OutputFile, address: int, threads: int) -> int:
        """Gives the checksum."""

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
    """It is written to stay: an HDF5 file can be built around it, so it is never copied or read back."""

    file: BulkFile

    def __init__(self, path: str, dtype: type[np.generic], keep: int = 0) -> None:
        self.headroom = config.HDF5_HEADROOM_BYTES
        super().__init__(path, dtype, keep)
        self._digest, self._digested = xxhash.xxh3_64(), 0

    def note_written(self, values: Array, start: int) -> None:
        if start == self._digested:  # never, after a resume: the earlier run's digest is gone
            self._digest.update(np.ascontiguousarray(values).view(np.uint8).data)
            self._digested += len(values)

    def checksum(self) -> int:
        for span in self.spans(range(self._digested, len(self))):
            self.note_written(self.read(span.start, span.stop), span.start)
        return self._digest.intdigest()

    def _open(self, path: str, keep_bytes: int) -> BulkFile:
        return BulkFile(path, keep_bytes)


# ---- A column of labels

_LONGEST_NARROW_LABEL = 48
_FIRST_LABELS = 64  # they rule out most kinds before any thread starts


class PatternedRun(NamedTuple):
    """Rows for which "index" holds the values of PatternedLabels, and not the ends of texts."""

    start: int
    stop: int
    pattern: str


class _Piece(NamedTuple):
    rows: range
    pattern: str | None
    last_text_row: int
    """The row before them whose text ends where theirs starts, or -1."""


class ColumnSpool:
    """`arrays` become the datasets of the same names; `dtype` is None until labels come."""

    def __init__(self, folder: str, index_class: type[SpooledArray] = SpooledArray) -> None:
        self.dtype: DType | None = None
        self.arrays: dict[str, SpooledArray] = {}
        self.is_spelled = False
        self.patterned: list[PatternedRun] = []
        self._folder, self._index_class = folder, index_class

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(array) for name, array in self.arrays.items()}

    def append(self, labels: SideColumn) -> None:
        self.note_written(self.place(labels)())

    def place(self, labels: SideColumn) -> Callable[[], tuple[Array, int]]:
        """Set room aside for these labels. The function that it gives writes them, on any thread."""
        pattern = labels.pattern if isinstance(labels, PatternedColumn) else None
        dtype = TextColumn.dtype if pattern else labels.dtype
        if self.dtype is None:
            self.start(dtype, {})
        self.is_spelled = bool(pattern) or isinstance(labels, UntypedText)
        if dtype != self.dtype:
            raise TypeError(f"row labels of dtype {dtype} cannot follow labels of dtype {self.dtype}")
        index, text = self.arrays["index"], self.arrays.get("index_text")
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
        """Takes what the functions from `place` gave, in their order."""
        self.arrays["index"].note_written(*written)

    def start(self, dtype: DType, keep: Mapping[str, int]) -> None:
        """Open the files, keeping so many items of each from an earlier run."""
        self.dtype = dtype
        arrays: dict[str, Any] = {"index": (self._index_class, np.int64)}
        arrays |= {"index_text": (SpooledArray, np.uint8)} if dtype.hasobject else {}
        for name, (kind, item) in arrays.items():
            self.arrays[name] = kind(os.path.join(self._folder, name), item, keep.get(name, 0))

    def read(self, rows: range) -> SideColumn:
        """For a spool that was given no PatternedLabels."""
        assert self.dtype is not None
        if not self.dtype.hasobject:
            return NumberColumn(self.arrays["index"].read(rows.start, rows.stop).view(self.dtype))
        bounds = self._bounds(_Piece(rows, None, rows.start - 1))
        return (UntypedText if self.is_spelled else TextColumn)(*self._text_between(bounds))

    def narrow(self, threads: int) -> None:
        """Turn text into integers or timestamps, where every label is one and so nothing is lost."""
        if not self.is_spelled or "index_text" not in self.arrays or not len(self.arrays["index"]):
            return
        kinds = {kind_of(run.pattern) for run in self.patterned}
        patterned_rows = sum(run.stop - run.start for run in self.patterned)
        if len(kinds) == 1 and patterned_rows == len(self.arrays["index"]):
            self.arrays.pop("index_text").file.close()
            self.dtype, self.patterned = np.dtype(NARROW_KINDS[kinds.pop()][0]), []
            return
        if not kinds and not len(self.arrays["index_text"]):  # an empty first column labels nothing
            self.drop()
            return
        pieces = list(self._pieces())
        first = self._spelled(pieces[0]._replace(rows=pieces[0].rows[:_FIRST_LABELS]))
        for kind in sorted(first.narrow_kinds()) if first is not None else ():
            if self._narrow_to(kind, pieces, threads):
                return
        if kinds:
            self._spell_again(pieces, threads)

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

    def _pieces(self) -> Iterator[_Piece]:
        index, row, last_text_row = self.arrays["index"], 0, -1
        for start, stop, pattern in [*self.patterned, PatternedRun(len(index), len(index), "")]:
            for rows in index.spans(range(row, start)):
                yield _Piece(rows, None, last_text_row)
                last_text_row = rows[-1]
            yield from (_Piece(rows, pattern, last_text_row) for rows in index.spans(range(start, stop)))
            row = stop

    def _narrow_to(self, kind: int, pieces: list[_Piece], threads: int) -> bool:
        narrow = SpooledArray(os.path.join(self._folder, "narrow_index"), np.int64)
        count = len(self.arrays["index"])

        def fits(piece: _Piece) -> bool:
            if piece.pattern and kind_of(piece.pattern) == kind:
                values: Array | None = self._values(piece)
            else:
                labels = self._spelled(piece)
                values = None if labels is None else labels.narrowed(kind)
            if values is not None:
                narrow.write(values, piece.rows.start)
            return values is not None

        with closing(narrow.file), closing(ordered_map(fits, pieces, min(threads, len(pieces)))) as verdicts:
            if not all(verdicts):
                return False
        self.drop()
        self.dtype = np.dtype(NARROW_KINDS[kind][0])
        self.arrays["index"] = SpooledArray(narrow.file.path, np.int64, count)
        return True

    def _spell_again(self, pieces: list[_Piece], threads: int) -> None:
        """Some labels were no numbers after all, so all of them are text."""

        def found_in(piece: _Piece) -> Array | TextColumn:
            return spelled(self._values(piece), piece.pattern) if piece.pattern else self._values(piece)

        with suppress(FileExistsError):  # not its parents, which a cluster removes to stop a task
            os.mkdir(folder := os.path.join(self._folder, "spelled"))
        whole, text, start = ColumnSpool(folder), self.arrays["index_text"], 0
        with ExitStack() as stack:
            stack.callback(whole.close)
            for found in stack.enter_context(closing(ordered_map(found_in, pieces, threads))):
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

    def _spelled(self, piece: _Piece) -> UntypedText | None:
        """None for labels that are longer than any integer or timestamp: they must not fill the memory."""
        if piece.pattern:
            return spelled(self._values(piece), piece.pattern)
        bounds = self._bounds(piece)
        if bounds[-1] - bounds[0] > _LONGEST_NARROW_LABEL * len(piece.rows):
            return None
        return UntypedText(*self._text_between(bounds))

    def _values(self, piece: _Piece) -> Array:
        return self.arrays["index"].read(piece.rows.start, piece.rows.stop)

    def _bounds(self, piece: _Piece) -> Array:
        row = piece.last_text_row
        return np.append(0 if row < 0 else self.arrays["index"].read(row, row + 1), self._values(piece))

    def _text_between(self, bounds: Array) -> tuple[Array, Array]:
        return self.arrays["index_text"].read(int(bounds[0]), int(bounds[-1])), bounds[1:] - bounds[0]


# ---- Labels that are all spelled alike, as integers or as timestamps. Their text need not be kept.
#
# A column of labels is stored as numbers only if every label is one, and that is known only at its end. So
# the numbers of a batch come with a *pattern*, such as `####-##-## ##:##`, that can spell them again.

INTEGERS = "#"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)([-+:Z\d]{0,9})", re.ASCII)
_LONGEST_TIME = 35
_AFTER_DATE = len("1970-01-01")


@dataclass(eq=False)
class PatternedColumn(NumberColumn):
    """`values` are int64, whatever they stand for."""

    pattern: str


def compacted(labels: SideColumn | None) -> SideColumn | None:
    """What a spool that will be narrowed takes for less work. Any thread may call it."""
    if not isinstance(labels, UntypedText) or not len(labels) or labels.ends[0] > _LONGEST_TIME:
        return labels
    values = np.empty(len(labels), np.int64)
    if time := _TIME.fullmatch(labels.text[: labels.ends[0]].tobytes().decode("latin-1")):
        pattern = re.sub(r"\d", "#", time[1]) + time[2]
        fits = kernels.parse_time_labels(labels.text, labels.ends, values, 6, _has_zone(pattern), pattern)
    else:
        pattern, fits = INTEGERS, kernels.parse_integer_labels(labels.text, labels.ends, values)
    return PatternedColumn(values, pattern) if fits else labels


def kind_of(pattern: str) -> int:
    """The place of its values in NARROW_KINDS."""
    return 0 if pattern == INTEGERS else 1 + _has_zone(pattern)


def spelled(values: Array, pattern: str) -> UntypedText:
    """The very text that `compacted` was given."""
    if pattern == INTEGERS:
        return UntypedText.of_integers(values)
    # The first moment of 1970, in the pattern's zone, is as far from 0 as the zone's clocks are from UTC.
    epoch = UntypedText.of(["1970-01-01" + pattern[_AFTER_DATE:].replace("#", "0")])
    behind = epoch.narrowed(kind_of(pattern))
    assert behind is not None
    local = (values - behind.view(np.int64)).view(behind.dtype)
    text = local.astype(f"S{_LONGEST_TIME}").view(np.uint8).reshape(len(values), -1)[:, : len(pattern)]
    fixed = np.frombuffer(pattern.encode(), np.uint8)
    text = np.where(fixed == ord("#"), text, fixed)
    return UntypedText(text.reshape(-1), np.arange(1, len(values) + 1) * len(pattern))


def _has_zone(pattern: str) -> bool:
    return any(sign in pattern[_AFTER_DATE:] for sign in "Z+-")
