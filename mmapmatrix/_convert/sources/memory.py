"""The sources whose rows are in memory already: NumPy's arrays, and the DataFrames of pandas."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, collecting_warnings, config, quoted
from mmapmatrix._convert.sources.source import Job, Request
from mmapmatrix._convert.sources.typed import (
    Cells,
    Loaded,
    Loader,
    ObjectSource,
    common_dtype,
    loaded_or_first_fault,
    name_of,
    single_numbers,
)
from mmapmatrix._table.casting import cast_masked, loses_digits
from mmapmatrix._table.categories import as_text
from mmapmatrix._table.frames import Content, Frame, is_plain
from mmapmatrix._table.options import INFER, ReadOptions
from mmapmatrix._table.pieces import Piece, read_pieces
from mmapmatrix._table.plan import Family, Offer, Plan
from mmapmatrix._table.roles import FLOAT32, decide
from mmapmatrix._table.schema import Side, numbered_names
from mmapmatrix._table.side_columns import INTEGERS, SideType, TextColumn
from mmapmatrix._table.survey import Replan

_CELLS_A_STEP, _MOST_LENGTHENING = 8192, 4


class BlockSource(ObjectSource):
    """A table in memory that gives its numbers in blocks of NumPy arrays, in which a mask marks what is missing.

    A *part* is a slice of the table, which copies nothing.
    """

    def __init__(self, request: Request, table: Any) -> None:
        self.table, self.expected_rows = table, len(table)
        super().__init__(request)
        self.total = self.bytes_of(len(table))

    @abstractmethod
    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        """The plan's columns of numbers, in blocks: where each block's columns go, and its rows. Raises Unfit."""

    @abstractmethod
    def cells(self, part: Any, place: int | None) -> Cells:
        """One of the table's columns, or with None its own row labels."""

    def samples(self) -> Iterator[tuple[Loader, int, str | None]]:
        rows, step = self._wanted_rows, self.rows_of_a_sample()
        for start, stop in ((0, min(step, rows)), (max(step, rows - step // 8), rows)):
            if start < stop:
                yield self._loader(start, stop), start, self.offer.where

    def pieces(self) -> Iterator[Piece]:
        rows, step = self._wanted_rows, self.rows_of_a_piece()
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            yield self.piece(self._loader(start, stop), self.bytes_of(stop), start, self.offer.where)

    @property
    def _wanted_rows(self) -> int:
        return len(range(len(self.table))[: self.request.options.nrows])

    def _loader(self, start: int, stop: int) -> Loader:
        part = self.table[start:stop]
        return lambda dtype: loaded_or_first_fault(partial(self._load, part, dtype))

    def _load(self, part: Any, dtype: DType, rows: int | None) -> Loaded:
        part = part if rows is None else part[:rows]
        plan, rounded, inexact = self.plan, list[int](), list[int]()
        values = np.empty((len(part), len(plan.columns)), dtype)
        for columns, block in self.blocks(part):
            is_whole = len(columns) == len(plan.columns) and list(columns) == sorted(columns)
            if is_whole and self.request.job.transform and not np.ma.isMaskedArray(block):
                values = np.array(block, order="C")  # in its own dtype; a copy, as a transform may write to it
                continue
            if self.minds_digits and dtype == FLOAT32 and block.dtype.kind == "f":
                inexact += [columns[at] for at in loses_digits(np.asarray(np.ma.filled(block, 0)))]
            values[:, slice(None) if is_whole else columns], rounded_here = cast_masked(block, dtype, columns)
            rounded += rounded_here
        places: list[int | None] = [*self.cell_places, *[None] * self.keeps_own_labels]
        return Loaded(values, {place: self.cells(part, place) for place in places}, rounded, inexact)


# ---- The rows of a NumPy array: plain, masked, mapped or structured.


class ArraySource(BlockSource):
    def __init__(self, request: Request) -> None:
        # A subclass such as np.matrix will not do, since its columns have two dimensions.
        array = request.table if np.ma.isMaskedArray(request.table) else np.asarray(request.table)
        super().__init__(request, array[:, np.newaxis] if array.ndim == 1 else array)

    def prepare(self) -> None:
        self._columns = single_numbers(self.plan)
        places = [self.plan.places[at] for at in self._columns]
        self._places = slice(None) if places == list(range(len(self.offer.columns))) else places

    def describe(self) -> Offer:
        array, where = self.table, name_of(self.request.table)
        if array.ndim != 2:
            raise ValueError(f"{where} has shape {array.shape}; a matrix has one or two dimensions, so reshape it")
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"{where} has dtype {array.dtype}, and only real numbers can be converted; "
                "cast it with astype, or pass a DataFrame if some columns are text"
            )
        dtype = common_dtype([array.dtype], may_be_missing=np.ma.isMaskedArray(array))
        names, is_integer = numbered_names(array.shape[1]), dtype is None and array.dtype.kind in "iu"
        integers = dict.fromkeys(
            names if is_integer else (), SideType(np.dtype(f"{array.dtype.kind}8")) if is_integer else INTEGERS
        )
        return Offer(names, where=where, dtype=dtype, integers=integers)

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        yield self._columns, part[:, self._places]

    def cells(self, part: Any, place: int | None) -> Array:
        column: Array = part[:, place]
        return column


class RecordSource(BlockSource):
    """A structured array. A field with several numbers is a vector."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, request.table)

    def prepare(self) -> None:
        self._numbers, self._vectors = single_numbers(self.plan), self.plan.vectors

    def describe(self) -> Offer:
        array, where = self.table, name_of(self.table)
        if array.ndim != 1:
            raise ValueError(f"{where} has records in the shape {array.shape}; make them one row each with ravel")
        kinds = {name: array.dtype[name] for name in array.dtype.names}
        return Offer(
            columns=tuple(kinds),
            where=where,
            families={name: Family.TEXT for name, kind in kinds.items() if kind.kind not in "biufMm"},
            side_types={
                name: SideType(np.promote_types(kind, f"{kind.kind}8[s]"), decimals=-(kind == "M8[D]"))
                for name, kind in kinds.items()
                if kind.kind in "Mm"
            },
            integers={name: SideType(np.dtype(f"{kind.kind}8")) for name, kind in kinds.items() if kind.kind in "iu"},
            vectors={
                name: math.prod(kind.shape)
                for name, kind in kinds.items()
                if kind.shape and kind.itemsize and kind.base.kind in "biuf"
            },
            dtype=common_dtype(list(kinds.values()), may_be_missing=np.ma.isMaskedArray(array)),
        )

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        for at in self._numbers:
            yield [at], part[self.offer.columns[self.plan.places[at]]][:, np.newaxis]
        for place, vector in self._vectors.items():
            field = part[self.offer.columns[place]]
            yield vector.columns, field.reshape(len(part), vector.length)[:, vector.elements]

    def cells(self, part: Any, place: int | None) -> Cells:
        assert place is not None
        column: Array = part[self.offer.columns[place]]
        if column.ndim == 1 and column.dtype.kind in "biufUMm":
            return column
        return TextColumn.of("" if cell is None else as_text(cell) for cell in column.tolist())


# ---- DataFrames, which are read without pyarrow


class FrameSource(BlockSource):
    table: Frame

    def __init__(self, request: Request) -> None:
        table = request.table
        super().__init__(request, Frame(table.to_frame() if table.ndim == 1 else table))

    def prepare(self) -> None:
        frame, plan, self._vectors = self.table, self.plan, self.plan.vectors
        self._plain: dict[DType, list[int]] = {}
        self._others: list[int] = []
        self._side_places = set(plan.side_places)
        for at in single_numbers(plan):
            dtype = frame.dtypes[plan.places[at]]
            (self._plain.setdefault(dtype, []) if is_plain(dtype) else self._others).append(at)

    def rows_of_a_piece(self) -> int:
        """pandas takes as long to hand over a column as thousands of its cells take, so such pieces are longer."""
        rows, single = super().rows_of_a_piece(), len(self._others) + len(self.cell_places)
        return rows * min(1 + single * _CELLS_A_STEP // config().parquet_piece_cells, _MOST_LENGTHENING)

    def describe(self) -> Offer:
        frame, where, options = self.table, name_of(self.request.table), self.request.options
        if len(set(frame.names)) < len(frame.names):
            twice = Counter(frame.names).most_common(1)[0][0]
            raise ValueError(f"{where} has two columns named {quoted(twice)}; rename one")
        # This refuses most indexes that cannot be labels, before any row is written.
        labels = frame[:1].labels() if options.index_col in (INFER, frame.index_name or INFER) else None
        lists = frame.places_with(Content.VECTORS)
        lengths = {
            name: frame.vector_length(place, bool({name, place} & {*options.expand})) for name, place in lists.items()
        }
        dtypes = [frame.dtypes[place] for place in frame.places_with(Content.NUMBERS).values()]
        has_one_dtype = all(map(is_plain, dtypes)) and not lists
        has_words = bool(frame.places_with(Content.TEXT, Content.CATEGORIES, Content.OTHER))
        return Offer(
            columns=frame.names,
            categories=frame.known_categories(),
            ordered=frame.ordered,
            numeric=frame.numeric,
            sides=() if labels is None else (Side(None, labels.type),),
            index_name=frame.index_name,
            where=where,
            families=dict.fromkeys(frame.places_with(Content.TEXT, Content.VECTORS, Content.OTHER), Family.TEXT),
            side_types=frame.side_types(),
            integers=frame.integer_types(),
            vectors={name: length for name, length in lengths.items() if length},
            dtype=common_dtype(dtypes, may_be_missing=has_words) if has_one_dtype else None,
        )

    def blocks(self, part: Frame) -> Iterator[tuple[Sequence[int], Array]]:
        places = self.plan.places
        for columns in self._plain.values():
            yield columns, part.block([places[at] for at in columns])
        others: dict[DType, dict[int, Array]] = {}
        for at in self._others:
            column = part.column(places[at], at)
            assert isinstance(column, np.ndarray)
            others.setdefault(column.dtype, {})[at] = column
        for alike in others.values():  # one cast for them all, and one pass over the rows that they go to
            block = np.array(list(map(np.ma.getdata, alike.values()))).T
            if any(map(np.ma.isMaskedArray, alike.values())):
                block = np.ma.MaskedArray(block, np.array(list(map(np.ma.getmaskarray, alike.values()))).T)
            yield list(alike), block
        for place, vector in self._vectors.items():
            yield vector.columns, part.elements(place, vector)

    def cells(self, part: Frame, place: int | None) -> Cells:
        if place is not None:
            return part.side_cells(place) if place in self._side_places else part.category_cells(place)
        labels = part.labels()
        assert labels is not None
        return labels


def open_source(request: Request) -> BlockSource:
    if not isinstance(request.table, np.ndarray):
        # A row has one label, so the levels of a MultiIndex become columns, as they are in a Parquet file.
        keeps_levels = hasattr(request.table.index, "levels") and request.options.index_col is not None
        return FrameSource(replace(request, table=request.table.reset_index()) if keeps_levels else request)
    return RecordSource(request) if request.table.dtype.names else ArraySource(request)


def plan_of_frame(table: Any, options: ReadOptions, dtype: DType | None) -> Plan:
    """The plan by which `convert` would store a DataFrame."""
    source = FrameSource(Request("memory", [], Job(dtype=dtype), options, table=table))
    with collecting_warnings():
        if source.survey.is_watching:
            deque(read_pieces(source.pieces(), lambda batch: None, 1), maxlen=0)
        try:
            return source.survey.conclude()
        except Replan as replan:
            return decide(source.survey.draft, replan.basis.evidence)
