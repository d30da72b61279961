"""The columns of Arrow record batches as rows of one dtype.

The rows come as *parts*: batches of one length, which lie side by side. A kernel takes the plain numbers, for
rows of floats. Any column that it leaves, or in which it finds a large value, goes through NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices
from mmapmatrix._convert.sources import arrow_columns
from mmapmatrix._convert.sources.typed import single_numbers
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import cast_masked, loses_digits
from mmapmatrix._table.categories import Words
from mmapmatrix._table.plan import Plan


@dataclass
class Rows:
    values: Array
    words: dict[int, Words] = field(default_factory=dict)
    rounded: list[int] = field(default_factory=list)
    """The columns in which a whole number was rounded."""
    inexact: list[int] = field(default_factory=list)
    """The columns that float32 changes. It is complete only where that was asked."""


@dataclass(frozen=True)
class _Layout:
    """Where the plan's columns are in parts of these schemas."""

    schemas: list[Any]
    fields: dict[str, tuple[int, int]]
    """The part and the place in it, by name."""
    moves: Indices
    """For the kernel: a part, a place in it, and a column of the plan."""
    others: list[int]
    """The columns of the plan that the kernel does not take, but for the elements of vectors."""
    plain_types: dict[int, Any]
    """By column, for those that can be cast together with others of their type."""

    def column(self, parts: Sequence[Any], name: str) -> Any:
        part, at = self.fields[name]
        return parts[part].column(at)


def _as_slice(columns: list[int]) -> slice | list[int]:
    """NumPy fills a slice several times as fast. The columns rise."""
    return slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] + 1 == len(columns) else columns


class RowMaker:
    def __init__(self, names: Sequence[str], plan: Plan, dtype: DType) -> None:
        """`names` are those of the offer."""
        self._names, self._plan, self._dtype = names, plan, dtype
        self._vectors = plan.vectors
        self._layout: _Layout | None = None

    def rows_of(self, parts: Sequence[Any], minds_digits: bool) -> Rows:
        """Any thread may call it. Raises Unfit."""
        layout, schemas = self._layout, [part.schema for part in parts]
        if layout is None or layout.schemas != schemas:
            layout = self._layout = self._layout_of(schemas)
        rows = Rows(np.empty((len(parts[0]), len(self._plan.columns)), self._dtype))
        left = sorted(layout.others + _interleave(parts, layout, rows))
        groups = dict[Any, dict[int, Any]]()
        for at in left:
            array, kind = layout.column(parts, self._name(at)), layout.plain_types.get(at)
            if self._name(at) in self._plan.categories:
                rows.words[at] = arrow_columns.words(array)
            elif kind is not None and arrow_columns.fits_block(array, self._dtype):
                groups.setdefault(kind, {})[at] = array
            else:
                _put_column(array, [at], rows, minds_digits)
        for group in groups.values():
            _put_block(group, rows, minds_digits)
        for place, vector in self._vectors.items():
            array = arrow_columns.elements(layout.column(parts, self._names[place]), vector)
            _put_column(array, vector.columns, rows, minds_digits)
        return rows

    def inexact_names(self, rows: Rows) -> list[str]:
        """A vector is named once, after the other columns."""
        places = self._plan.places
        return [
            self._name(at) for at in sorted(rows.inexact, key=lambda at: (places[at] in self._vectors, at))
        ]

    def _name(self, column: int) -> str:
        return self._names[self._plan.places[column]]

    def _layout_of(self, schemas: list[Any]) -> _Layout:
        fields = {name: (part, at) for part, own in enumerate(schemas) for at, name in enumerate(own.names)}
        types = {name: kind for own in schemas for name, kind in zip(own.names, own.types, strict=True)}
        kinds = {at: types[self._name(at)] for at in single_numbers(self._plan)}
        plain = {at: kind for at, kind in kinds.items() if arrow_columns.is_plain(kind)}
        moved = plain if self._dtype in (np.float32, np.float64) else {}
        moves = np.array([(*fields[self._name(at)], at) for at in moved], np.int64).reshape(-1, 3)
        others = [at for at in (*kinds, *self._plan.categorical) if at not in moved]
        return _Layout(schemas, fields, moves, others, plain)


def _interleave(parts: Sequence[Any], layout: _Layout, rows: Rows) -> list[int]:
    """Gives the columns that have a large value, which may have been rounded or be out of range."""
    if not len(layout.moves):
        return []
    moved, findings = layout.moves[:, 2], np.empty(len(layout.moves), np.uint8)
    kernels.interleave([part.__arrow_c_array__() for part in parts], layout.moves, rows.values, findings)
    rows.inexact += moved[findings == kernels.IS_ROUNDED].tolist()
    return list(moved[findings & kernels.IS_LARGE != 0].tolist())


def _put_block(arrays: dict[int, Any], rows: Rows, minds_digits: bool) -> None:
    """Columns of one type are cast together, which spares NumPy a call for each."""
    block, columns = arrow_columns.block(list(arrays.values())), list(arrays)
    rows.values[:, _as_slice(columns)], rounded = cast_masked(block, rows.values.dtype, columns)
    rows.rounded += rounded
    if minds_digits and block.dtype == np.float64:
        rows.inexact += [columns[at] for at in loses_digits(block)]


def _put_column(array: Any, columns: list[int], rows: Rows, minds_digits: bool) -> None:
    """`columns` are several for the elements of a vector."""
    rows.values[:, _as_slice(columns)], rounded = arrow_columns.numbers(array, rows.values.dtype, columns)
    rows.rounded += rounded
    if minds_digits and arrow_columns.is_rounded_by_float32(array):
        rows.inexact.append(columns[0])
