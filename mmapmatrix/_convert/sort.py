"""`sort_by`: an external merge sort whose output can be made in any order, and so on every core."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, Indices, WarningKind, config, counted, ordered_map, progress_bar, quoted, warn
from mmapmatrix._convert.rearrange import LabelledRows, Rearranged, Rearranger, RowFile
from mmapmatrix._convert.sources.source import Source
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.options import Column
from mmapmatrix._table.plan import position_of
from mmapmatrix._table.schema import positions_by_name
from mmapmatrix._table.side_columns import (
    SideColumn,
    TextColumn,
    TypeEvidence,
    UntypedText,
    concatenated,
    name_of_labels,
    picked,
)

_SORTING_BYTES_A_ROW = 40


@dataclass(frozen=True)
class _Batch(LabelledRows):
    evidence: TypeEvidence = field(default_factory=TypeEvidence)


class Sorter(Rearranger):
    doing = "sorting"
    resume_obstacle = "a sort is never resumed"

    def __init__(self, writer: Writer, source: Source) -> None:
        super().__init__(writer, source.request.job)
        self._has_labels = source.plan.has_labels

        self._runs: list[tuple[SortedRun, SortKeys]] = []
        self._file: RowFile | None = None
        self._spare: Array | None = None
        self._buffer: Array | None = None
        self._labels: list[SideColumn] = []
        self._filled = self._filled_bytes = 0
        self._first_labels: Array = np.empty(0)

    def start(self, describe: Callable[[], Metadata]) -> None:
        metadata = describe()
        self._width = len(metadata.columns or ())
        keys = [_key(column, metadata, self._has_labels) for column in self._job.sort_by or ()]
        self._columns = tuple(dict.fromkeys(keys))

    def prepare(self, values: Array, labels: SideColumn | None = None) -> _Batch:
        if values.shape[1] != self._width:
            raise ValueError(
                f"the transform gives {counted(values.shape[1], 'column')}; name them with columns, for sort_by"
            )
        # The labels are copied, since the source uses its memory again.
        own = None if labels is None else picked(labels, np.arange(len(labels)))
        return _Batch(values, own, TypeEvidence.of(own if None in self._columns else None))

    def add(self, prepared: _Batch) -> None:
        self._require_labels()
        rows, labels = len(prepared), prepared.labels if self.keeps_labels else None
        size = _bytes_of(LabelledRows(prepared.values, labels))
        cost = size + rows * _SORTING_BYTES_A_ROW
        if self._filled and self._filled_bytes + cost > self._run_bytes:
            self._save_run()
        if self._buffer is None or len(self._buffer) < rows:  # only its pages that are used take memory
            most = self._run_bytes // (self._width * self.dtype.itemsize)
            self._buffer = np.empty((max(most, rows), self._width), self.dtype)
        self._buffer[self._filled : self._filled + rows] = prepared.values
        self._labels += [] if labels is None else [labels]
        self.label_evidence &= prepared.evidence
        if None in self._columns and labels is not None and not self.rows:
            self._first_labels = labels.take(np.arange(min(rows, 100)))
        self._filled, self._filled_bytes = self._filled + rows, self._filled_bytes + cost
        self.rows, self._bytes = self.rows + rows, self._bytes + size

    def _require_labels(self) -> None:
        if None in self._columns and not self.keeps_labels:
            raise ValueError(
                "sort_by names the row labels, which are lost as the transform changes the number of rows; "
                "sort first, and transform the result"
            )

    @property
    def _keys(self) -> SortKeys:
        """The sort keys. Labels from text compare as the type that all of them so far can be stored in."""
        return SortKeys(self._columns, self.label_evidence.chosen if None in self._columns else None)

    def _take_rows(self) -> LabelledRows:
        values = np.empty((0, self._width), self.dtype) if self._buffer is None else self._buffer[: self._filled]
        rows = LabelledRows(values, concatenated(self._labels) if self._labels and self.keeps_labels else None)
        self._labels, self._filled, self._filled_bytes = [], 0, 0
        return rows

    def _save_run(self) -> None:
        self._file = self._new_file(self._width) if self._file is None else self._file
        rows, keys, file = self._take_rows(), self._keys, self._file
        self._save_behind(lambda: self._runs.append((self._sorted_run(rows, keys, file), keys)))
        self._buffer, self._spare = self._spare, self._buffer

    def _sorted_run(self, rows: LabelledRows, keys: SortKeys, file: RowFile) -> SortedRun:
        order, start = keys.order(rows), len(file)
        for batch in _in_batches(rows, order, max(config().matrix_piece_bytes * len(rows) // _bytes_of(rows), 1)):
            file.append(batch)
        step = max(config().mark_every_bytes * len(rows) // _bytes_of(rows), 1)
        return SortedRun(range(start, len(file)), step, keys.marks(rows.take(order[::step])))

    def _output(self, metadata: Metadata) -> Rearranged:
        self._require_labels()
        row_bytes, keys = self._bytes // max(self.rows, 1) + _SORTING_BYTES_A_ROW, self._keys
        if keys.label_type is None and self._first_labels.dtype.hasobject:
            _warn_of_text_order(self._first_labels.tolist())
        if self._file is None:
            rows = self._take_rows()
            order = keys.order(rows)
            return Rearranged(
                metadata,
                self.rows,
                row_bytes,
                lambda part, step: _in_batches(rows, order[part.start : part.stop], step),
            )
        self._save_run()
        self._wait_until_saved()
        self._buffer = self._spare = None
        if not self.keeps_labels:
            self._file.drop_labels()
        self._merge = self._merged_down(self._sorted_by(keys, self._file), row_bytes)
        return Rearranged(metadata, self.rows, row_bytes, partial(_load, self._merge))

    def _runs_in_a_part(self) -> int:
        return 0 if self._file is None else len(self._merge.runs)

    def _sorted_by(self, keys: SortKeys, file: RowFile) -> Merge:
        """The merge of the runs.

        A run is sorted again if its labels were taken for numbers or times, and they are text.
        """
        runs = [
            run if _compare_alike(used, keys) else self._sorted_run(file.read([run.rows]), keys, file)
            for run, used in self._runs
        ]
        return Merge(file, runs, keys)

    def _merged_down(self, merge: Merge, row_bytes: int) -> Merge:
        """A merge of few enough runs to read them in long pieces.

        If need be, groups of them first become longer runs.
        """
        part_rows = max(self._largest_part_bytes // row_bytes, 1)
        while len(merge.runs) > (most := _most_runs(merge.runs, part_rows)):
            file, runs = self._new_file(self._width), []
            with progress_bar(self._job.progress, "merging", self.rows, " rows") as show:
                for at in range(0, len(merge.runs), most):
                    group = Merge(merge.file, merge.runs[at : at + most], merge.keys)
                    runs.append(self._one_run(group, file, part_rows, show))
            merge.file.delete()
            merge = Merge(file, runs, merge.keys)
        return merge

    def _one_run(self, merge: Merge, file: RowFile, part_rows: int, show: Callable[[int], object]) -> SortedRun:
        start, step, marks = len(file), merge.runs[0].step, []
        size = max(part_rows // step, 1) * step
        parts = (range(at, min(at + size, len(merge))) for at in range(0, len(merge), size))
        loaded = ordered_map(lambda part: next(_load(merge, part, size)), parts, min(self._job.thread_count, 2))
        with closing(loaded):
            for rows in loaded:
                file.append(rows)
                marks.append(merge.keys.marks(rows.take(np.arange(0, len(rows), step))))
                show(len(file))
        return SortedRun(range(start, len(file)), step, LabelledRows.joined(marks))


def _key(column: Column, metadata: Metadata, has_labels: bool) -> int | None:
    names = metadata.columns or ()
    by_name, label = positions_by_name(names), name_of_labels(metadata.index_name)
    if has_labels and column == label and label not in by_name:
        return None
    try:
        return position_of(column, by_name, len(names))
    except ValueError as error:
        labels = f"; the row labels go by {quoted(label)}" if has_labels else ""
        raise ValueError(f"sort_by: {error}{labels}") from None


def _compare_alike(first: SortKeys, second: SortKeys) -> bool:
    """Whether two keys order labels alike. Types that can hold the same labels differ only in their unit of time."""
    return (first.label_type is None) == (second.label_type is None)


def _most_runs(runs: Sequence[SortedRun], part_rows: int) -> int:
    """How many runs to merge at once.

    A part reads up to two steps too many of each, which must not outweigh the part.
    """
    return max(part_rows // (2 * max(run.step for run in runs)), 2)


def _load(merge: Merge, part: range, step: int) -> Iterator[LabelledRows]:
    return _in_batches(*merge.load(part), step)


def _in_batches(rows: LabelledRows, order: Indices, step: int) -> Iterator[LabelledRows]:
    return (rows.take(order[at : at + step]) for at in range(0, max(len(order), 1), step))


def _bytes_of(rows: LabelledRows) -> int:
    text = len(rows.labels.text) if isinstance(rows.labels, TextColumn) else 0
    return rows.values.nbytes + (0 if rows.labels is None else 8 * len(rows) + text)


def _warn_of_text_order(labels: list[str]) -> None:
    if labels and all(re.match(r"[-+.]?\d", label) for label in labels):
        text = f"the row labels, such as {quoted(labels[0])}, are not all whole numbers or ISO 8601 times"
        warn(WarningKind.SORTED_AS_TEXT, f"{text}, so they are sorted as text, where 10 comes before 9")


# ---- Any slice of the merged order of sorted runs, found without merging what comes before it.
#
# This is partitioning by regular sampling (Shi and Schaeffer, 1992). The keys of every few rows of each run stay in
# memory, as its *marks*. Their order says, to within a step of each run, where a slice lies. Those rows are read and
# sorted, and the surplus at both ends is dropped.


@dataclass(frozen=True)
class SortedRun:
    rows: range
    """The run's rows in its file."""
    step: int
    marks: LabelledRows
    """The keys of the rows 0, step, 2 * step, ..."""


class Merge:
    """The stable merge of sorted runs: of rows with equal keys, those of an earlier run come first."""

    def __init__(self, file: RowFile, runs: Sequence[SortedRun], keys: SortKeys) -> None:
        self.file, self.runs, self.keys = file, runs, keys
        order = keys.of_marks().order(LabelledRows.joined([run.marks for run in runs]))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        self._mark_ranks = np.split(ranks, np.cumsum([len(run.marks) for run in runs])[:-1])
        blocks = np.concatenate([_block_sizes(run) for run in runs])[order]
        self._most_before = np.cumsum(blocks) - blocks
        """For each mark in order, the most rows that come before it. The fewest are `_doubt` less."""
        self._doubt = sum(run.step - 1 for run in runs)

    def __len__(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    def load(self, part: range) -> tuple[LabelledRows, Indices]:
        """Some rows, and which of them make up `part` of the merged order."""
        first = np.searchsorted(self._most_before, part.start, "right") - 1
        stop = np.searchsorted(self._most_before, part.stop + self._doubt)
        ranges, before = [], 0
        for run, ranks in zip(self.runs, self._mark_ranks, strict=True):
            start = max(int(np.searchsorted(ranks, first, "right")) - 1, 0) * run.step
            ranges.append(run.rows[start : int(np.searchsorted(ranks, stop)) * run.step])
            before += start
        rows = self.file.read(ranges)
        return rows, self.keys.order(rows)[part.start - before : part.stop - before]


def _block_sizes(run: SortedRun) -> Indices:
    return np.minimum(len(run.rows) - np.arange(0, len(run.rows), run.step), run.step)


# ---- The order of rows by their keys: stable, rising, exact, and with missing values last.

Ranks = NDArray[np.unsignedinteger]
"""Whole numbers that compare as the keys do."""


@dataclass(frozen=True)
class SortKeys:
    columns: tuple[int | None, ...]
    """The columns to sort by, with None for the row labels."""
    label_type: int | None = None
    """What untyped labels compare as: one of COLUMN_TYPES, or None for text."""

    def order(self, rows: LabelledRows) -> Indices:
        """The order that sorts the rows, by a least-significant-digit radix sort with very long digits.

        A digit and the row's place share a word, so NumPy's fastest sort, which is not stable, gives a stable order.
        """
        places = np.arange(len(rows), dtype=np.uint64)
        place_bits, order = np.uint64(len(rows).bit_length()), None
        for digits in _digits((self._ranks(rows, key) for key in reversed(self.columns)), 64 - int(place_bits)):
            words = digits if order is None else digits[order]
            words <<= place_bits
            words |= places
            words.sort()
            words &= (np.uint64(1) << place_bits) - np.uint64(1)
            order = words.view(np.int64) if order is None else order[words.view(np.int64)]
        return places.view(np.int64) if order is None else order

    def marks(self, rows: LabelledRows) -> LabelledRows:
        """The rows with nothing but their keys."""
        kept = [key for key in self.columns if key is not None]
        return LabelledRows(rows.values[:, kept], rows.labels if None in self.columns else None)

    def of_marks(self) -> SortKeys:
        places = itertools.count()
        return SortKeys(tuple(None if key is None else next(places) for key in self.columns), self.label_type)

    def _ranks(self, rows: LabelledRows, key: int | None) -> Ranks:
        if key is not None:
            return _ranks(np.array(rows.values[:, key]))
        assert rows.labels is not None
        return _ranks(self._label_values(rows.labels))

    def _label_values(self, labels: SideColumn) -> Array:
        if isinstance(labels, UntypedText) and self.label_type is not None:
            narrow = labels.parsed_as(self.label_type)
            assert narrow is not None
            return narrow
        return labels.take(np.arange(len(labels)))


def _ranks(values: Array) -> Ranks:
    """Unsigned integers that compare as the values do, with missing ones last. `values` is overwritten."""
    if values.dtype.hasobject:
        texts = values.tolist()
        rank_of = {text: rank for rank, text in enumerate(sorted(set(texts)))}
        return np.fromiter(map(rank_of.__getitem__, texts), np.uint64, len(texts))
    unsigned = np.dtype(f"u{values.itemsize}")
    sign, bits = unsigned.type(1 << (8 * values.itemsize - 1)), values.view(unsigned)
    if values.dtype.kind in "iu":
        return bits ^ sign if values.dtype.kind == "i" else bits
    is_missing = np.isnan(values)
    if values.dtype.kind == "f":  # the magnitude counts down from the middle, or up, so that -0.0 equals 0.0
        ranks: Ranks = np.where(bits >= sign, -bits, bits | sign)
    else:
        ranks = bits ^ sign
    ranks -= unsigned.type(1)  # no value has the rank 0, so this frees the highest
    ranks[is_missing] = np.iinfo(unsigned).max
    return ranks


def _digits(keys: Iterable[Ranks], size: int) -> Iterator[NDArray[np.uint64]]:
    """The digits of a radix sort: the bits in which the keys differ, from the least significant on, `size` at
    a time.
    """
    digit, filled = np.empty(0, np.uint64), 0
    for ranks in filter(len, keys):
        rest = ranks.astype(np.uint64, copy=False) - np.uint64(ranks.min())
        used = int(np.bitwise_or.reduce(rest))
        lowest = max((used & -used).bit_length() - 1, 0)
        while lowest < used.bit_length():
            count = min(used.bit_length() - lowest, size - filled)
            piece = rest >> np.uint64(lowest)
            piece &= np.uint64((1 << count) - 1)
            digit = digit | (piece << np.uint64(filled)) if filled else piece
            lowest, filled = lowest + count, (filled + count) % size
            if not filled:
                yield digit
    if filled:
        yield digit
