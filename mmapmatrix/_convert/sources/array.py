"""The rows of a NumPy array: plain, masked, mapped or structured."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources.blocks import BlockSource
from mmapmatrix._convert.sources.objects import name_of
from mmapmatrix._convert.sources.typed import common_dtype, refuse_labels_of_type, single_numbers
from mmapmatrix._table.plan import Offer
from mmapmatrix._table.schema import numbered_names


class ArraySource(BlockSource):
    def __init__(self, request: Request) -> None:
        array = request.table
        super().__init__(request, array[:, np.newaxis] if array.ndim == 1 else array)
        self._columns = single_numbers(self.plan)
        places = [self.plan.places[at] for at in self._columns]
        self._places = slice(None) if places == list(range(len(self.offer.columns))) else places

    def describe(self) -> Offer:
        array, where = self.table, name_of(self.request.table)
        if array.ndim != 2:
            raise ValueError(
                f"{where} has shape {array.shape}; a matrix has one or two dimensions, so reshape it"
            )
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"{where} has dtype {array.dtype}, and only real numbers can be converted; "
                "cast it with astype, or pass a DataFrame if some columns are text"
            )
        dtype = common_dtype([array.dtype], may_be_missing=np.ma.isMaskedArray(array))
        return Offer(numbered_names(array.shape[1]), {}, False, None, where=where, dtype=dtype)

    def part(self, rows: slice) -> Any:
        # Not a subclass such as np.matrix, whose columns have two dimensions.
        return self.table[rows] if np.ma.isMaskedArray(self.table) else np.asarray(self.table[rows])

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
            raise ValueError(
                f"{where} has records in the shape {array.shape}; make them one row each with ravel"
            )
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

    def part(self, rows: slice) -> Any:
        return self.table[rows]

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        for at in self._numbers:
            yield [at], self.column(part, self.plan.places[at], at)[:, np.newaxis]
        for place, vector in self._vectors.items():
            field = part[self.offer.columns[place]]
            yield vector.columns, field.reshape(len(part), vector.length)[:, vector.elements]

    def column(self, part: Any, place: int, at: int) -> Array:
        column: Array = part[self.offer.columns[place]]
        return column


def open_source(request: Request) -> BlockSource:
    return RecordSource(request) if request.table.dtype.names else ArraySource(request)
