"""The sources whose rows are in memory already: NumPy's arrays, and the DataFrames of pandas."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, quoted
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import (
    LABELS,
    Loaded,
    ObjectSource,
    VectorLengths,
    common_dtype,
    loaded_or_first_fault,
    name_of,
    refuse_labels_of_type,
    single_numbers,
    warn_of_text,
    whole_labels,
    words_of_present,
)
from mmapmatrix._table.casting import DigitsWarner, cast_masked, loses_digits
from mmapmatrix._table.categories import Words
from mmapmatrix._table.frames import Content, Frame, is_plain
from mmapmatrix._table.options import INFER
from mmapmatrix._table.pieces import Piece
from mmapmatrix._table.plan import Offer, Plan
from mmapmatrix._table.schema import numbered_names
from mmapmatrix._table.side_columns import NumberColumn, SideColumn, TextColumn


class BlockSource(ObjectSource):
    """A table in memory that gives its numbers in blocks of NumPy arrays, in which a mask marks what is missing.

    A *part* is a slice of the table, which copies nothing.
    """

    def __init__(self, request: Request, table: Any) -> None:
        self.table = table
        super().__init__(request)
        self._digits = DigitsWarner(request.job.dtype is None and self.dtype == np.float32)
        self.total = self.bytes_of(len(table))

    @abstractmethod
    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        """The plan's columns of numbers, in blocks: where each block's columns go, and its rows. Raises Unfit."""

    @abstractmethod
    def column(self, part: Any, place: int, at: int) -> Array | Words:
        """One of the table's columns, for categories or labels. Raises Unfit, with the column `at`."""

    def own_labels(self, part: Any) -> SideColumn | None:
        return None

    def pieces(self) -> Iterator[Piece]:
        rows, step = len(range(len(self.table))[: self.request.options.nrows]), self.rows_of_a_piece()
        for start in range(0, rows, step) or [0]:  # a batch without rows carries the type of the labels
            stop = min(start + step, rows)
            load = partial(self._load, self.table[start:stop], start)
            yield self.piece(partial(loaded_or_first_fault, load), self.bytes_of(stop), start, self.offer.where)

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        warn_of_text(offer, plan.unasked)
        return offer, plan

    def _load(self, part: Any, start: int, rows: int | None) -> Loaded:
        part = part if rows is None else part[:rows]
        plan, rounded, shortened = self.plan, list[int](), list[int]()
        values = np.empty((len(part), len(plan.columns)), self.dtype)
        for columns, block in self.blocks(part):
            is_whole = len(columns) == len(plan.columns) and list(columns) == sorted(columns)
            if self._digits.is_open(start) and block.dtype.kind == "f" and block.itemsize > 4:
                shortened += [columns[at] for at in loses_digits(np.asarray(np.ma.filled(block, 0)))]
            if is_whole and self.request.job.transform and not np.ma.isMaskedArray(block):
                values = np.array(block, order="C")  # in its own dtype; a copy, as a transform may write to it
                continue
            values[:, slice(None) if is_whole else columns], rounded_here = cast_masked(block, self.dtype, columns)
            rounded += rounded_here
        self._digits.note(start, [plan.columns[at] for at in sorted(shortened)])
        words = {at: _words(self.column(part, plan.places[at], at)) for at in plan.categorical}
        if plan.label is not None:
            return Loaded(values, _labels(self.column(part, plan.label, LABELS)), words, rounded)
        return Loaded(values, self.own_labels(part) if plan.has_labels else None, words, rounded)


def _words(column: Array | Words) -> Words:
    if isinstance(column, Words):
        return column
    is_present = ~np.ma.getmaskarray(column)
    return words_of_present(np.ma.getdata(column)[is_present], is_present)


def _labels(column: Array | Words) -> SideColumn:
    if isinstance(column, Words) or column.dtype.kind == "U":
        words = _words(column)
        return TextColumn.of(words.spelled_out())
    if column.dtype.kind == "M":
        times = np.ma.filled(column, np.datetime64("NaT"))
        return NumberColumn(np.array(times, np.promote_types(times.dtype, "M8[s]")))
    return whole_labels(np.asarray(column), np.ma.getmaskarray(column))


# ---- The rows of a NumPy array: plain, masked, mapped or structured.


class ArraySource(BlockSource):
    def __init__(self, request: Request) -> None:
        # A subclass such as np.matrix will not do, since its columns have two dimensions.
        array = request.table if np.ma.isMaskedArray(request.table) else np.asarray(request.table)
        super().__init__(request, array[:, np.newaxis] if array.ndim == 1 else array)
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
        return Offer(numbered_names(array.shape[1]), {}, False, None, where=where, dtype=dtype)

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        yield self._columns, part[:, self._places]

    def column(self, part: Any, place: int, at: int) -> Array:
        column: Array = part[:, place]
        return column


class RecordSource(BlockSource):
    """A structured array. A field with several numbers is a vector."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, request.table)
        self._numbers, self._vectors = single_numbers(self.plan), self.plan.vectors
        if self.plan.label is not None:
            kind = self.table.dtype[self.plan.label]
            if kind.kind not in "biufUM":
                refuse_labels_of_type(self.offer.where, kind)

    def describe(self) -> Offer:
        array, where = self.table, name_of(self.table)
        if array.ndim != 1:
            raise ValueError(f"{where} has records in the shape {array.shape}; make them one row each with ravel")
        kinds = {name: array.dtype[name] for name in array.dtype.names}
        return Offer(
            columns=tuple(kinds),
            categories={name: () for name, kind in kinds.items() if kind.kind == "U"},
            has_labels=False,
            index_name=None,
            where=where,
            unusable={name: str(kind) for name, kind in kinds.items() if kind.kind not in "biufU"},
            vectors={
                name: math.prod(kind.shape)
                for name, kind in kinds.items()
                if kind.shape and kind.itemsize and kind.base.kind in "biuf"
            },
            dtype=common_dtype(list(kinds.values()), may_be_missing=np.ma.isMaskedArray(array)),
        )

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        for at in self._numbers:
            yield [at], self.column(part, self.plan.places[at], at)[:, np.newaxis]
        for place, vector in self._vectors.items():
            field = part[self.offer.columns[place]]
            yield vector.columns, field.reshape(len(part), vector.length)[:, vector.elements]

    def column(self, part: Any, place: int, at: int) -> Array:
        column: Array = part[self.offer.columns[place]]
        return column


# ---- DataFrames, which are read without pyarrow


class FrameSource(BlockSource):
    table: Frame

    def __init__(self, request: Request) -> None:
        table = request.table
        super().__init__(request, frame := Frame(table.to_frame() if table.ndim == 1 else table))
        plan, self._vectors = self.plan, self.plan.vectors
        if plan.label is not None and frame.contents[plan.label] in (Content.VECTORS, Content.OTHER):
            refuse_labels_of_type(self.offer.where, frame.dtypes[plan.label])
        self._plain: dict[DType, list[int]] = {}
        self._others: list[int] = []
        for at in single_numbers(plan):
            dtype = frame.dtypes[plan.places[at]]
            (self._plain.setdefault(dtype, []) if is_plain(dtype) else self._others).append(at)

    def describe(self) -> Offer:
        frame, where = self.table, name_of(self.request.table)
        if len(set(frame.names)) < len(frame.names):
            twice = Counter(frame.names).most_common(1)[0][0]
            raise ValueError(f"{where} has two columns named {quoted(twice)}; rename one")
        if self.request.options.index_col in (INFER, frame.index_name or INFER):
            frame[:1].labels()  # this refuses most indexes that cannot be labels, before any row is written
        vectors = frame.places_with(Content.VECTORS)
        dtypes = [frame.dtypes[place] for place in frame.places_with(Content.NUMBERS).values()]
        unusable = frame.places_with(Content.TIMES, Content.VECTORS, Content.OTHER)
        has_one_dtype = all(map(is_plain, dtypes)) and not vectors
        return Offer(
            columns=frame.names,
            categories=frame.known_categories(),
            has_labels=frame.has_labels,
            index_name=frame.index_name,
            where=where,
            unusable={name: str(frame.dtypes[place]) for name, place in unusable.items()},
            vectors=VectorLengths(where, vectors, lambda name: frame.vector_length(vectors[name])),
            dtype=common_dtype(dtypes, may_be_missing=Content.TEXT in frame.contents) if has_one_dtype else None,
        )

    def blocks(self, part: Frame) -> Iterator[tuple[Sequence[int], Array]]:
        places = self.plan.places
        for columns in self._plain.values():
            yield columns, part.block([places[at] for at in columns])
        for at in self._others:
            column = part.column(places[at], at)
            assert not isinstance(column, Words)
            yield [at], column[:, np.newaxis]
        for place, vector in self._vectors.items():
            yield vector.columns, part.elements(place, vector)

    def column(self, part: Frame, place: int, at: int) -> Array | Words:
        return part.column(place, at)

    def own_labels(self, part: Frame) -> SideColumn | None:
        return part.labels()


def open_source(request: Request) -> BlockSource:
    if not isinstance(request.table, np.ndarray):
        return FrameSource(request)
    return RecordSource(request) if request.table.dtype.names else ArraySource(request)
