"""The columns of Arrow record batches as rows of one dtype.

The rows come as *parts*: batches of one length, which lie side by side. A kernel takes the plain numbers, for
rows of floats. Any column that it leaves, or in which it finds a large value, goes through NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from mmapmatrix._base import Array, DType, Indices, Mask, require
from mmapmatrix._convert.sources.typed import Cells, single_numbers
from mmapmatrix._native import kernels
from mmapmatrix._table.arrow import arrow_type, held_column, side_type_of, text_column
from mmapmatrix._table.casting import Unfit, cast_masked, loses_digits
from mmapmatrix._table.categories import MISSING, Words, spelled_decimal
from mmapmatrix._table.frames import as_text
from mmapmatrix._table.plan import FIRST_LISTS, Plan, Vector
from mmapmatrix._table.roles import FLOAT64
from mmapmatrix._table.side_columns import INTEGERS, TEXT, SideType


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


# ---- An Arrow column as numbers, vectors, or the cells of categories and side columns.


def simpler(array: Any, period: str | None) -> Any:
    """Tensors as lists, or pandas' periods of the dtype `period` as their texts. Arrow only has their numbers."""
    array = getattr(array, "storage", array)
    if period is None:
        return array
    pandas = require("pandas", "notebook")
    ordinals = array.fill_null(pandas.NaT.value).to_numpy()
    texts = pandas.arrays.PeriodArray(ordinals, dtype=pandas.api.types.pandas_dtype(period)).astype(str)
    return pa.array(np.asarray(texts, object), pa.large_string(), mask=_nulls(array))


def is_text(kind: Any) -> bool:
    kind = value_type(kind)
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_number(kind: Any) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(value_type(kind)) for test in tests)


def is_vector(kind: Any) -> bool:
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list) and is_number(kind.value_type)


def list_lengths(array: Any) -> list[int]:
    """The lengths of the first few lists that are not null."""
    lengths = _lengths(array)
    return list(lengths[lengths >= 0][:FIRST_LISTS].tolist())


def fits_float32(kind: Any) -> bool:
    """Whether float32 holds every value of a type of numbers, or of lists of them."""
    kind = kind.value_type if is_vector(kind) else value_type(kind)
    return bool(types.is_null(kind) or kind.bit_width <= (32 if types.is_floating(kind) else 16))


def integer_type(kind: Any) -> SideType | None:
    """The type that a column of integers has as a side column."""
    kind = value_type(kind)
    if types.is_unsigned_integer(kind) and kind.bit_width == 64:
        return SideType(np.dtype(np.uint64))
    return INTEGERS if types.is_integer(kind) or (types.is_decimal(kind) and kind.scale <= 0) else None


def elements(array: Any, vector: Vector) -> Any:
    """The wanted elements of each list, end to end, with nulls for a null list. Raises Unfit."""
    if types.is_null(array.type):
        return pa.nulls(len(array) * len(vector.elements))
    lengths = _lengths(array)
    is_present = lengths >= 0
    if (is_wrong := is_present & (lengths != vector.length)).any():
        row = int(is_wrong.argmax())
        raise vector.wrong_length(int(lengths[row]), row)
    flat = array.flatten()  # it leaves out the null lists
    if is_present.all() and vector.elements == list(range(vector.length)):
        return flat
    places = (np.cumsum(is_present) - 1)[:, np.newaxis] * vector.length + vector.elements
    return flat.take(pa.array(places.reshape(-1), mask=np.repeat(~is_present, len(vector.elements))))


def _lengths(array: Any) -> Array:
    """The length of each list, with -1 for a null."""
    lengths: Array = array.value_lengths().fill_null(-1).to_numpy()
    return lengths


def is_rounded_by_float32(array: Any) -> bool:
    """Whether float32 would change a value that has a fraction."""
    kind = value_type(array.type)
    if not types.is_float64(kind) and not (types.is_decimal(kind) and kind.scale > 0):
        return False
    return bool(loses_digits(numbers(array, np.dtype(np.float64), [0])[0]))


def numbers(array: Any, dtype: DType, columns: Sequence[int]) -> tuple[Array, list[int]]:
    """Rows of these `columns` in `dtype`, and the columns in which a whole number was rounded. Raises Unfit."""
    shape = (len(array) // len(columns), len(columns))
    is_null = _nulls(array)
    try:
        plain = _plain(array, dtype, is_null).reshape(shape)
    except Unfit as unfit:
        row, at = divmod(unfit.row, len(columns))
        raise Unfit(str(unfit), row, columns[at]) from None
    block = plain if is_null is None else np.ma.MaskedArray(plain, is_null.reshape(shape))
    values, rounded = cast_masked(block, dtype, columns)
    kind = value_type(array.type)
    if types.is_decimal(kind) and plain.dtype.kind == "f":
        is_long = kind.scale <= 0 or _has_long_integer(array, plain.reshape(-1))
        return values, list(columns) if is_long else rounded
    return values, rounded


def _has_long_integer(decimals: Any, floats: Array) -> bool:
    """Whether float64 changes a whole number among decimals with a scale, in which some databases keep their ids."""
    large = np.flatnonzero(np.abs(floats) >= 2**53)
    cells = decimals.take(large).to_pylist() if len(large) else ()
    return any(cell == int(cell) != float(cell) for cell in cells)


def _nulls(array: Any) -> Mask | None:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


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


def cells(array: Any, side: SideType | None) -> Cells:
    """A column for a side column of this type, or with None for categories. Raises Unfit."""
    kind = value_type(array.type)
    if own := side_type_of(kind):
        array = array.dictionary_decode() if types.is_dictionary(array.type) else array
        return held_column(array.cast(arrow_type(own)), own)
    if types.is_decimal(kind) and side is None:  # by way of float64, long ids would merge
        coded = (array.dictionary_decode() if types.is_dictionary(array.type) else array).dictionary_encode()
        places = coded.indices.cast(pa.int64()).fill_null(MISSING).to_numpy()
        return Words(list(map(spelled_decimal, coded.dictionary.to_pylist())), places)
    if is_number(kind) and not (types.is_decimal(kind) and side == TEXT):
        is_null = _nulls(array)
        values = _plain(array, FLOAT64 if side is None or side.is_text else side.dtype, is_null)
        return np.ma.MaskedArray(values, np.ma.nomask if is_null is None else is_null)
    if not (is_text(kind) or types.is_decimal(kind) or types.is_time(kind)):
        array = pa.array([None if cell is None else as_text(cell) for cell in array.to_pylist()], pa.large_string())
    if side is not None:
        return text_column(_as_text(array))
    # A dictionary of text keeps its order, and other values come by first appearance.
    if not types.is_dictionary(array.type) or array.dictionary.null_count or not is_text(kind):
        array = _as_text(array).dictionary_encode()
    return Words(array.dictionary.to_pylist(), array.indices.cast(pa.int64()).fill_null(MISSING).to_numpy())


def _as_text(array: Any) -> Any:
    if types.is_dictionary(array.type):  # Arrow cannot decode the dictionaries of string views that polars makes
        return array.dictionary.cast(pa.large_string()).take(array.indices)
    return array.cast(pa.large_string())


def _plain(array: Any, dtype: DType, is_null: Mask | None = None) -> Array:
    """The numbers in a NumPy type that loses nothing on their way to `dtype`, with 0 for a null."""
    if types.is_null(array.type):
        return np.zeros(len(array), np.uint8)
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_decimal(array.type):
        array = _from_decimal(array, dtype)
    if is_null is not None and not types.is_floating(array.type):  # or integers would come as float64
        array = array.fill_null(pa.scalar(0).cast(array.type))
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def _from_decimal(array: Any, dtype: DType) -> Any:
    if dtype.kind == "f":
        if array.type.scale <= 0:
            with suppress(pa.ArrowInvalid):
                return array.cast(pa.int64())
        # Decimals go through text, as Arrow's own cast is not correctly rounded. 38 digits fit float32.
        is_single = dtype == np.float32 and array.type.precision <= 38
        return array.cast(pa.string()).cast(pa.float32() if is_single else pa.float64())
    whole = np.iinfo(np.uint64 if dtype == np.uint64 else np.int64)
    try:
        return array.cast(pa.from_numpy_dtype(whole.dtype))
    except pa.ArrowInvalid:
        for row, value in enumerate(array.to_pylist()):
            if value is not None and (value != int(value) or not whole.min <= value <= whole.max):
                raise Unfit(f"{value} is not a whole number that {dtype} holds; choose a float dtype", row) from None
        raise


def value_type(kind: Any) -> Any:
    return kind.value_type if types.is_dictionary(kind) else kind
