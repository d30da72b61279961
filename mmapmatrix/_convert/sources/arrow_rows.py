"""The columns of Arrow record batches as rows of one dtype.

The rows come as *parts*: batches of one length, which lie side by side. A kernel takes the plain numbers, for
rows of floats. Any column that it leaves, or in which it finds a large value, goes through NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from mmapmatrix._base import Array, DType, Indices
from mmapmatrix._convert.sources.typed import single_numbers
from mmapmatrix._native import kernels
from mmapmatrix._table.arrow_columns import elements, is_rounded_by_float32, numbers
from mmapmatrix._table.casting import cast_masked, loses_digits
from mmapmatrix._table.plan import Plan


@dataclass
class CastRows:
    values: Array
    rounded: list[int] = field(default_factory=list)
    """The columns in which a whole number was rounded."""
    inexact: list[int] = field(default_factory=list)
    """The columns that float32 changes. The list is complete only where `minds_digits` asked for it."""


@dataclass(frozen=True)
class _Layout:
    """Where the plan's columns are in parts of these schemas."""

    schemas: list[Any]
    fields: dict[str, tuple[int, int]]
    """For each field's name, its part and its place in that."""
    moves: Indices
    """What the kernel copies: each row has a part, a place in it, and a column of the plan."""
    others: list[int]
    """The columns of numbers that the kernel does not take, but for the elements of vectors."""
    plain_types: dict[int, Any]
    """The Arrow type of each column that can be cast together with others of that type."""

    def column(self, parts: Sequence[Any], name: str) -> Any:
        part, at = self.fields[name]
        return parts[part].column(at)


def _as_slice(columns: list[int]) -> slice | list[int]:
    """Rising columns as a slice if they are consecutive, which NumPy fills several times as fast."""
    return slice(columns[0], columns[-1] + 1) if columns[-1] - columns[0] + 1 == len(columns) else columns


class RowMaker:
    def __init__(self, names: Sequence[str], plan: Plan) -> None:
        """`names` are those of the source's columns."""
        self._names, self._plan = names, plan
        self._vectors = plan.vectors
        self._layout: _Layout | None = None

    def rows_of(self, parts: Sequence[Any], dtype: DType, minds_digits: bool) -> CastRows:
        """The rows of some parts. Any thread may call this. Raises Unfit."""
        layout, schemas = self._layout, [part.schema for part in parts]
        if layout is None or layout.schemas != schemas:
            layout = self._layout = self._layout_of(schemas)
        rows = CastRows(np.empty((len(parts[0]), len(self._plan.columns)), dtype))
        moved = _interleave(parts, layout, rows) if dtype in (np.float32, np.float64) else layout.moves[:, 2].tolist()
        left = sorted(layout.others + moved)
        groups = dict[Any, dict[int, Any]]()
        for at in left:
            array, kind = layout.column(parts, self._name(at)), layout.plain_types.get(at)
            if kind is not None and fits_block(array, dtype):
                groups.setdefault(kind, {})[at] = array
            else:
                _put_column(array, [at], rows, minds_digits)
        for group in groups.values():
            _put_block(group, rows, minds_digits)
        for place, vector in self._vectors.items():
            array = elements(layout.column(parts, self._names[place]), vector)
            _put_column(array, vector.columns, rows, minds_digits)
        return rows

    def _name(self, column: int) -> str:
        return self._names[self._plan.places[column]]

    def _layout_of(self, schemas: list[Any]) -> _Layout:
        fields = {name: (part, at) for part, own in enumerate(schemas) for at, name in enumerate(own.names)}
        types = {name: kind for own in schemas for name, kind in zip(own.names, own.types, strict=True)}
        kinds = {at: types[self._name(at)] for at in single_numbers(self._plan)}
        plain = {at: kind for at, kind in kinds.items() if _is_plain(kind)}
        moves = np.array([(*fields[self._name(at)], at) for at in plain], np.int64).reshape(-1, 3)
        others = [at for at in kinds if at not in plain]
        return _Layout(schemas, fields, moves, others, plain)


def _interleave(parts: Sequence[Any], layout: _Layout, rows: CastRows) -> list[int]:
    """Copy the plain numbers natively. Returns the columns with a large value, which may be rounded or out of range."""
    if not len(layout.moves):
        return []
    moved, findings = layout.moves[:, 2], np.empty(len(layout.moves), np.uint8)
    kernels.interleave([part.__arrow_c_array__() for part in parts], layout.moves, rows.values, findings)
    rows.inexact += moved[findings == kernels.IS_ROUNDED].tolist()
    return list(moved[findings & kernels.IS_LARGE != 0].tolist())


def _put_block(arrays: dict[int, Any], rows: CastRows, minds_digits: bool) -> None:
    """Cast columns of one type together, which spares NumPy a call for each."""
    block, columns = as_block(list(arrays.values())), list(arrays)
    rows.values[:, _as_slice(columns)], rounded = cast_masked(block, rows.values.dtype, columns)
    rows.rounded += rounded
    if minds_digits and block.dtype == np.float64:
        rows.inexact += [columns[at] for at in loses_digits(block)]


def _put_column(array: Any, columns: list[int], rows: CastRows, minds_digits: bool) -> None:
    """Cast one Arrow column, which fills several `columns` if it has the elements of a vector."""
    rows.values[:, _as_slice(columns)], rounded = numbers(array, rows.values.dtype, columns)
    rows.rounded += rounded
    if minds_digits and is_rounded_by_float32(array):
        rows.inexact.append(columns[0])


def _is_plain(kind: Any) -> bool:
    return bool(types.is_float32(kind) or types.is_float64(kind) or types.is_integer(kind))


def fits_block(array: Any, dtype: DType) -> bool:
    """Whether `as_block` can take this plain column."""
    return not array.null_count or (types.is_floating(array.type) and dtype.kind == "f")


def as_block(arrays: Sequence[Any]) -> Array:
    """Plain columns of one type, side by side, with NaN for a null. Arrow does that without the GIL."""
    batch = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
    values: Array = batch.to_tensor(types.is_floating(arrays[0].type), row_major=False).to_numpy()
    return values
