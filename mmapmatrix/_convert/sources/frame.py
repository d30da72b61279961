"""The rows of a DataFrame or Series of pandas. It takes no pyarrow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted
from mmapmatrix._convert.sources import pandas_columns
from mmapmatrix._convert.sources.memory import BlockSource
from mmapmatrix._convert.sources.pandas_columns import Holds
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import (
    VectorLengths,
    common_dtype,
    name_of,
    refuse_labels_of_type,
    single_numbers,
)
from mmapmatrix._table.categories import Words
from mmapmatrix._table.frames import index_name, is_counter, labels_of_index, numbers_of
from mmapmatrix._table.options import INFER
from mmapmatrix._table.plan import Offer
from mmapmatrix._table.side_columns import SideColumn


class FrameSource(BlockSource):
    def __init__(self, request: Request) -> None:
        table = request.table
        super().__init__(request, table.to_frame() if table.ndim == 1 else table)
        plan, self._vectors = self.plan, self.plan.vectors
        if plan.label is not None and self._holds[plan.label] in (Holds.VECTORS, Holds.OTHER):
            refuse_labels_of_type(self.offer.where, self._dtypes[plan.label])
        # Columns of one NumPy dtype are taken together, or a wide frame would cost a Python step for each.
        self._groups: dict[Any, list[int]] = {}
        self._others: list[int] = []
        for at in single_numbers(plan):
            dtype = self._dtypes[plan.places[at]]
            (self._groups.setdefault(dtype, []) if _is_plain(dtype) else self._others).append(at)

    def describe(self) -> Offer:
        frame, where = self.table, name_of(self.request.table)
        names = tuple(map(_joined if frame.columns.nlevels > 1 else str, frame.columns))
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise ValueError(f"{where} has two columns named {quoted(twice)}; rename one")
        self._dtypes = list(frame.dtypes)
        self._holds = holds = [
            Holds.NUMBERS if _is_plain(dtype) else pandas_columns.holds(frame.iloc[:, at])
            for at, dtype in enumerate(self._dtypes)
        ]

        def named(*kinds: Holds) -> dict[str, int]:
            return {names[at]: at for at, kind in enumerate(holds) if kind in kinds}

        vectors, index = named(Holds.VECTORS), frame.index
        is_all_plain = all(_is_plain(self._dtypes[at]) for at in named(Holds.NUMBERS).values())
        self._index = index.infer_objects() if index.dtype == object and index.nlevels == 1 else index
        has_labels = not is_counter(index)
        if has_labels and self.request.options.index_col in (INFER, index_name(index) or INFER):
            labels_of_index(self._index[:1])  # refuses most that cannot be labels, before any row is written
        return Offer(
            columns=names,
            categories={
                name: pandas_columns.categories(frame.iloc[:, at]) for name, at in named(Holds.TEXT).items()
            },
            has_labels=has_labels,
            index_name=index_name(index),
            where=where,
            unusable={
                name: str(self._dtypes[at])
                for name, at in named(Holds.TIMES, Holds.VECTORS, Holds.OTHER).items()
            },
            vectors=VectorLengths(
                where, vectors, lambda name: pandas_columns.first_length(frame.iloc[:, vectors[name]])
            ),
            dtype=common_dtype(
                [self._dtypes[at] for at in named(Holds.NUMBERS).values()]
                if is_all_plain and not vectors
                else [],
                may_be_missing=Holds.TEXT in holds,
            ),
        )

    def part(self, rows: slice) -> Any:
        part = self.table.iloc[rows]
        if self._index is not self.table.index:
            part.index = self._index[rows]
        return part

    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        places = self.plan.places
        for columns in self._groups.values():
            yield columns, part.iloc[:, [places[at] for at in columns]].to_numpy()
        for at in self._others:
            yield [at], numbers_of(part.iloc[:, places[at]], at)[:, np.newaxis]
        for place, vector in self._vectors.items():
            yield vector.columns, pandas_columns.elements(part.iloc[:, place], vector)

    def column(self, part: Any, place: int, at: int) -> Array | Words:
        column, holds = part.iloc[:, place], self._holds[place]
        if holds is Holds.TIMES:
            return pandas_columns.times(column)
        return pandas_columns.words(column) if holds is Holds.TEXT else numbers_of(column, at)

    def head(self, part: Any, rows: int) -> Any:
        return part.iloc[:rows]

    def own_labels(self, part: Any) -> SideColumn | None:
        return labels_of_index(part.index.rename("labels"))  # so that no part of a range passes for a counter


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _joined(levels: Sequence[Any]) -> str:
    return ".".join(str(level) for level in levels if level != "")


open_source = FrameSource
