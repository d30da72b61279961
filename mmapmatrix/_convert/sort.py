"""`sort_by`: an external merge sort whose output can be made in any order, and so on every core."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mmapmatrix._base import (
    Array,
    Indices,
    config,
    counted,
    listed,
    ordered_map,
    progress_bar,
)
from mmapmatrix._convert.rearrange import Rearranged, Rearranger, RowFile, Rows, joined_sides
from mmapmatrix._convert.sources.source import Source
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.categories import are_codes, require_codes
from mmapmatrix._table.keys import Ranks, key_ranks, order_by_ranks
from mmapmatrix._table.natural_order import natural_ranks
from mmapmatrix._table.options import Column
from mmapmatrix._table.plan import position_of
from mmapmatrix._table.schema import positions_by_name
from mmapmatrix._table.side_columns import (
    HeldColumn,
    NumberColumn,
    Sides,
    TextColumn,
    copied,
    name_of_labels,
    side_named,
)
from mmapmatrix._table.text_order import CategoryOrder, by_code, refuse_dates, spelled_number

_SORTING_BYTES_A_ROW = 40
_SAMPLED_TEXTS = 100


class Sorter(Rearranger):
    doing = "sorting"
    resume_obstacle = "a sort is never resumed"

    def __init__(self, writer: Writer, source: Source) -> None:
        super().__init__(writer, source.request.job)
        self._runs: list[SortedRun] = []
        self._file: RowFile | None = None
        self._spare: Array | None = None
        self._buffer: Array | None = None
        self._sides: list[Sides] = []
        self._filled = self._filled_bytes = 0

    def start(self, describe: Callable[[], Metadata]) -> None:
        metadata = describe()
        self._width = len(metadata.columns or ())
        by_name = positions_by_name(metadata.columns or ())
        keys = dict.fromkeys(_key(column, by_name, metadata) for column in self._job.sort_by or ())
        schema, ranks = metadata.schema, _CategoryRanks(describe)
        categories = {at: partial(ranks.of_codes, schema.columns[at]) for at in schema.categorical if at in keys}
        self._keys = SortKeys(tuple(keys), metadata.index_name, categories)

    def prepare(self, values: Array, sides: Sides) -> Rows:
        if values.shape[1] != self._width:
            raise ValueError(
                f"the transform gives {counted(values.shape[1], 'column')}; name them with columns, for sort_by"
            )
        # The side columns are copied, since the source uses its memory again.
        return Rows(values, {key: copied(column) for key, column in sides.items()})

    def add(self, prepared: Rows) -> None:
        rows, size = len(prepared), prepared.nbytes
        cost = size + rows * _SORTING_BYTES_A_ROW
        if self._filled and self._filled_bytes + cost > self._run_bytes:
            self._save_run()
        if self._buffer is None or len(self._buffer) < rows:  # only its pages that are used take memory
            most = self._run_bytes // (self._width * self.dtype.itemsize)
            self._buffer = np.empty((max(most, rows), self._width), self.dtype)
        self._buffer[self._filled : self._filled + rows] = prepared.values
        self._sides.append(prepared.sides)
        if not self.rows:
            self._keys = self._keys.after_first(prepared)
        self._filled, self._filled_bytes = self._filled + rows, self._filled_bytes + cost
        self.rows, self._bytes = self.rows + rows, self._bytes + size

    def _take_rows(self) -> Rows:
        values = np.empty((0, self._width), self.dtype) if self._buffer is None else self._buffer[: self._filled]
        rows = Rows(values, joined_sides(self._sides))
        self._sides, self._filled, self._filled_bytes = [], 0, 0
        return rows

    def _save_run(self) -> None:
        self._file = self._new_file(self._width) if self._file is None else self._file
        rows, keys, file = self._take_rows(), self._keys, self._file
        self._save_behind(lambda: self._runs.append(self._sorted_run(rows, keys, file)))
        self._buffer, self._spare = self._spare, self._buffer

    def _sorted_run(self, rows: Rows, keys: SortKeys, file: RowFile) -> SortedRun:
        order, start = keys.order(rows), len(file)
        for batch in _in_batches(rows, order, max(config().matrix_piece_bytes * len(rows) // rows.nbytes, 1)):
            file.append(batch)
        step = max(config().mark_every_bytes * len(rows) // rows.nbytes, 1)
        return SortedRun(range(start, len(file)), step, keys.marks(rows.take(order[::step])))

    def _output(self, metadata: Metadata) -> Rearranged:
        row_bytes, keys = self._bytes // max(self.rows, 1) + _SORTING_BYTES_A_ROW, self._keys
        if self._file is None:
            rows = self._take_rows()
            order = keys.order(rows) if len(rows) else np.empty(0, np.int64)
            return Rearranged(
                metadata,
                self.rows,
                row_bytes,
                lambda part, step: _in_batches(rows, order[part.start : part.stop], step),
            )
        self._save_run()
        self._wait_until_saved()
        self._buffer = self._spare = None
        self._merge = self._merged_down(Merge(self._file, self._runs, keys), row_bytes)
        return Rearranged(metadata, self.rows, row_bytes, partial(_load, self._merge))

    def _runs_in_a_part(self) -> int:
        return 0 if self._file is None else len(self._merge.runs)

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
        return SortedRun(range(start, len(file)), step, Rows.joined(marks))


def _key(column: Column, by_name: dict[str, int], metadata: Metadata) -> int | str:
    """A column's position, or else the name of a side column."""
    if column not in by_name and side_named(column, metadata.sides, metadata.index_name) is not None:
        return str(column)
    try:
        return position_of(column, by_name, len(metadata.columns or ()))
    except ValueError as error:
        others = [key or name_of_labels(metadata.index_name) for key in metadata.sides]
        also = f" (beside the array are {listed(others)})" * bool(others)
        raise ValueError(f"sort_by: {error}{also}") from None


def _most_runs(runs: Sequence[SortedRun], part_rows: int) -> int:
    """How many runs to merge at once.

    A part reads up to two steps too many of each, which must not outweigh the part.
    """
    return max(part_rows // (2 * max(run.step for run in runs)), 2)


def _load(merge: Merge, part: range, step: int) -> Iterator[Rows]:
    return _in_batches(*merge.load(part), step)


def _in_batches(rows: Rows, order: Indices, step: int) -> Iterator[Rows]:
    return (rows.take(order[at : at + step]) for at in range(0, max(len(order), 1), step))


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
    marks: Rows
    """The keys of the rows 0, step, 2 * step, ..."""


class Merge:
    """The stable merge of sorted runs: of rows with equal keys, those of an earlier run come first."""

    def __init__(self, file: RowFile, runs: Sequence[SortedRun], keys: SortKeys) -> None:
        self.file, self.runs, self.keys = file, runs, keys
        order = keys.of_marks().order(Rows.joined([run.marks for run in runs]))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        self._mark_ranks = np.split(ranks, np.cumsum([len(run.marks) for run in runs])[:-1])
        blocks = np.concatenate([_block_sizes(run) for run in runs])[order]
        self._most_before = np.cumsum(blocks) - blocks
        """For each mark in order, the most rows that come before it. The fewest are `_doubt` less."""
        self._doubt = sum(run.step - 1 for run in runs)

    def __len__(self) -> int:
        return sum(len(run.rows) for run in self.runs)

    def load(self, part: range) -> tuple[Rows, Indices]:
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


@dataclass(frozen=True)
class SortKeys:
    columns: tuple[int | str, ...]
    """The columns to sort by: positions in the array, and names of side columns."""
    index_name: str | None
    categories: Mapping[int, Callable[[Array], Array]]
    """For each categorical column among them, by its position, what gives the ranks of its codes."""
    numeric_texts: Collection[str] = ()
    """The side columns whose texts spell numbers, and so go by their values."""

    def after_first(self, rows: Rows) -> SortKeys:
        """These keys, with what the first rows show of their texts."""
        sides = {str(key): column for key, column in self.sides_of(rows).items() if column.type.is_text}
        texts = {
            name: list(filter(None, it.take(np.arange(min(len(it), _SAMPLED_TEXTS))))) for name, it in sides.items()
        }
        for name, some in texts.items():
            refuse_dates(name, some)
        numeric = {
            name for name, some in texts.items() if 2 * sum(spelled_number(it) is None for it in some) < len(some)
        }
        return replace(self, numeric_texts=numeric)

    def order(self, rows: Rows) -> Indices:
        return order_by_ranks((self._ranks(rows, key) for key in reversed(self.columns)), len(rows))

    def marks(self, rows: Rows) -> Rows:
        """The rows with nothing but their keys."""
        return Rows(rows.values[:, [key for key in self.columns if isinstance(key, int)]], self.sides_of(rows))

    def sides_of(self, rows: Rows) -> Sides:
        return {key: self._side(rows, key) for key in self.columns if isinstance(key, str)}

    def of_marks(self) -> SortKeys:
        places = {key: at for at, key in enumerate(key for key in self.columns if isinstance(key, int))}
        columns = tuple(key if isinstance(key, str) else places[key] for key in self.columns)
        return replace(self, columns=columns, categories={places[key]: it for key, it in self.categories.items()})

    def _side(self, rows: Rows, name: str) -> HeldColumn:
        column = side_named(name, rows.sides, self.index_name)
        assert column is not None
        return column if isinstance(column, NumberColumn | TextColumn) else copied(column)

    def _ranks(self, rows: Rows, key: int | str) -> Ranks:
        if isinstance(key, int):
            values = rows.values[:, key]
            return key_ranks(self.categories[key](values) if key in self.categories else values)
        column = self._side(rows, key)
        if isinstance(column, TextColumn) and key in self.numeric_texts:
            return natural_ranks(column).view(np.uint64)
        return key_ranks(column)


class _CategoryRanks:
    """The order of the categories of a table's columns. Those that come later leave the earlier ones in their order."""

    def __init__(self, describe: Callable[[], Metadata]) -> None:
        self._describe, self._metadata = describe, describe()
        self._meaningful: dict[str, CategoryOrder] = {}

    def of_codes(self, name: str, codes: Array) -> Array:
        order = self._metadata.order_of(name)
        if not are_codes(codes, len(order.texts)).all():
            self._metadata = metadata = self._describe()
            order = metadata.order_of(name)
            require_codes(codes, name, len(order.texts))
        if self._meaningful.get(name) is not order:
            order.require_meaning()
            self._meaningful[name] = order
        return by_code(order.ranks, codes, len(order.texts))
