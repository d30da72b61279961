"""The columns of an Arrow record batch as rows of one dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType
from mmapmatrix._convert.sources import arrow_columns
from mmapmatrix._table.casting import Unfit, cast_rows, loses_digits
from mmapmatrix._table.categories import Words
from mmapmatrix._table.planner import Plan


@dataclass(frozen=True)
class Rows:
    values: Array
    words: dict[int, Words]
    rounded: list[int]
    """The columns in which a whole number was rounded."""
    inexact: list[str]
    """The fields that float32 changes, where that was asked."""


@dataclass(frozen=True)
class _Group:
    """Columns of the plan that have one plain type, and the fields of a batch that hold them."""

    columns: list[int]
    fields: list[int]
    takes_nulls: bool


def _as_slice(columns: list[int]) -> slice | list[int]:
    """NumPy fills a slice several times as fast. The columns rise."""
    return slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] + 1 == len(columns) else columns


class RowMaker:
    def __init__(self, names: Sequence[str], plan: Plan, dtype: DType) -> None:
        """`names` are those of the offer."""
        self._names, self._plan, self._dtype = names, plan, dtype
        self._vectors = plan.vectors
        self._scalars = [(at, place) for at, place in enumerate(plan.places) if place not in self._vectors]
        self._known_groups: tuple[Any, list[_Group]] | None = None

    def rows_of(self, batch: Any, minds_digits: bool) -> Rows:
        """Any thread may call it. Raises Unfit."""
        try:
            return self._columns(batch, self._plain_groups(batch), minds_digits)
        except Unfit:  # taken one by one, the columns say which of them is at fault
            return self._columns(batch, [], minds_digits)

    def _plain_groups(self, batch: Any) -> list[_Group]:
        """The columns that can be cast together, which spares Python a step for each."""
        schema, known = batch.schema, self._known_groups
        if known is None or not schema.equals(known[0]):
            types, alike = dict(zip(schema.names, schema.types, strict=True)), dict[Any, list[int]]()
            for at, place in self._scalars:
                name = self._names[place]
                if name not in self._plan.categories and arrow_columns.is_plain(
                    types[name], self._dtype, False
                ):
                    alike.setdefault(types[name], []).append(at)
            places = {name: place for place, name in enumerate(schema.names)}
            groups = [
                _Group(
                    columns,
                    [places[self._names[self._plan.places[at]]] for at in columns],
                    arrow_columns.is_plain(kind, self._dtype, has_nulls=True),
                )
                for kind, columns in alike.items()
            ]
            known = self._known_groups = schema, groups
        return [
            group
            for group in known[1]
            if group.takes_nulls or not any(batch.column(field).null_count for field in group.fields)
        ]

    def _columns(self, batch: Any, groups: list[_Group], minds_digits: bool) -> Rows:
        plan, names, words = self._plan, self._names, {}
        values = np.empty((len(batch), len(plan.columns)), self._dtype)
        rounded, inexact = list[int](), list[int]()
        for group in groups:
            block = arrow_columns.block(batch.select(group.fields))
            cast, rounded_here = cast_rows(block, self._dtype)
            if len(group.columns) == len(plan.columns):
                values = cast if cast.flags.writeable else cast.copy()
            else:
                values[:, _as_slice(group.columns)] = cast
            rounded += [group.columns[at] for at in rounded_here]
            if minds_digits and block.dtype == np.float64:
                inexact += [group.columns[at] for at in loses_digits(block)]
        done = set[int]().union(*(group.columns for group in groups))
        rest = [(place, [at]) for at, place in self._scalars if at not in done]
        rest += [(place, vector.columns) for place, vector in self._vectors.items()]
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True)) if rest else {}
        numeric = []
        for place, columns in rest:
            array = arrays[names[place]]
            if place in self._vectors:
                numeric.append((arrow_columns.elements(array, self._vectors[place]), columns))
            elif names[place] in plan.categories:
                words[columns[0]] = arrow_columns.words(array)
            else:
                numeric.append((array, columns))
        for array, columns in numeric:
            values[:, _as_slice(columns)], rounded_here = arrow_columns.numbers(array, self._dtype, columns)
            rounded += rounded_here
            inexact += columns[:1] if minds_digits and arrow_columns.is_rounded_by_float32(array) else []
        inexact.sort(key=lambda at: (plan.places[at] in self._vectors, at))
        return Rows(values, words, rounded, [names[plan.places[at]] for at in inexact])
