"""Rows as Arrow record batches, with their names, side columns and categories."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import Array, DType, Mask, cached_property
from mmapmatrix._table.categories import marked_as_empty, require_memory_to_export
from mmapmatrix._table.schema import Schema, Side
from mmapmatrix._table.side_columns import (
    HeldColumn,
    NumberColumn,
    Sides,
    SideType,
    TextColumn,
    name_of_labels,
)

UNITS_KEY = "mmapmatrix units"
"""The key in a schema's metadata under which the units of amounts stand, as JSON."""
ORDERED_KEY = "mmapmatrix ordered"
"""The key under which the columns stand whose dictionaries list their texts in order."""
NUMERIC_KEY = "mmapmatrix numeric"
"""The key under which those stand whose texts were numbers in their source."""
_BYTES_AN_ENTRY, _BYTES_A_LETTER = 16, 3  # of a dictionary, while its buffers grow


class ArrowBatches:
    """A maker of record batches. NaN becomes null, and pandas takes the labels for its index."""

    def __init__(self, schema: Schema, dtype: DType) -> None:
        if dtype.kind == "c" or dtype.itemsize > 8:
            raise TypeError(f"Arrow has no type for {dtype}")
        self._dtype, self._sides = arrow_dtype(dtype), schema.sides
        self._categories = {at: schema.categories[schema.columns[at]] for at in schema.categorical}
        self._number, coded = pa.from_numpy_dtype(self._dtype), pa.dictionary(pa.int32(), pa.string())
        fields = [(name, coded if at in self._categories else self._number) for at, name in enumerate(schema.columns)]
        label = name_of_labels(schema.index_name)
        while schema.has_labels and (label in schema.by_name or any(side.key == label for side in schema.sides)):
            label += "_"
        for side in reversed(schema.sides):
            fields.insert(side.position, (label if side.key is None else side.key, arrow_type(side.type)))
        metadata = {UNITS_KEY: json.dumps(dict(schema.units))} if schema.units else {}
        metadata |= {ORDERED_KEY: json.dumps(sorted(schema.ordered))} if schema.ordered else {}
        metadata |= {NUMERIC_KEY: json.dumps(sorted(schema.numeric))} if schema.numeric else {}
        if schema.has_labels:
            column = {"name": schema.index_name, "field_name": label, "metadata": None}
            kinds = {"pandas_type": "object", "numpy_type": "object"}
            metadata["pandas"] = json.dumps(
                {"index_columns": [label], "columns": [column | kinds], "column_indexes": []}
            )
        self.schema = pa.schema(fields, metadata or None)

    @cached_property
    def _dictionaries(self) -> dict[int, Any]:
        require_memory_to_export(self._categories.values(), _BYTES_AN_ENTRY, _BYTES_A_LETTER, "Arrow")
        return {at: pa.array(texts, pa.string()) for at, texts in self._categories.items()}

    def of(self, values: Array, sides: Sides) -> Any:
        columns = np.array(values.T, self._dtype, order="C")
        arrays = self._arrays(columns, lambda side: arrow_array(sides[side.key], side.key is not None))
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def table_of(self, columns: Array, pieces: Sequence[Sides]) -> Any:
        """A table that takes over the memory of `columns`, which has a row for each column, in the `arrow_dtype`.

        The side columns stay in their pieces, as joining long texts would take as long as writing them does.
        """

        def chunked(side: Side) -> Any:
            chunks = [arrow_array(sides[side.key], side.key is not None) for sides in pieces]
            return pa.chunked_array(chunks, arrow_type(side.type))

        return pa.Table.from_arrays(self._arrays(columns, chunked), schema=self.schema)

    def _arrays(self, columns: Array, array_of: Callable[[Side], Any]) -> list[Any]:
        arrays = [self._column(at, column) for at, column in enumerate(columns)]
        for side in reversed(self._sides):
            arrays.insert(side.position, array_of(side))
        return arrays

    def _column(self, at: int, values: Array) -> Any:
        is_missing = np.isnan(values)
        if at not in self._categories:
            return _array_of([values], self._number, is_missing)
        codes = _array_of([values.astype(np.float64)], pa.float64(), is_missing).cast(pa.int32())
        return pa.DictionaryArray.from_arrays(codes, self._dictionaries[at])


def _array_of(buffers: list[Array], kind: Any, is_missing: Mask) -> Any:
    """An Arrow array over this memory. `pa.array` would import pandas, which takes longer than most exports."""
    nulls = np.count_nonzero(is_missing)
    validity = pa.py_buffer(np.packbits(~is_missing, bitorder="little")) if nulls else None
    return pa.Array.from_buffers(kind, len(is_missing), [validity, *map(pa.py_buffer, buffers)], nulls)


def arrow_dtype(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype == np.float16 else dtype  # few readers know half floats


def arrow_array(column: HeldColumn, empty_is_null: bool = True) -> Any:
    kind, is_missing = arrow_type(column.type), column.is_missing()
    if isinstance(column, NumberColumn):
        unit = getattr(kind, "unit", None)
        values = np.ascontiguousarray(column.values, f"{column.dtype.kind}8[{unit}]" if unit else None)
        return _array_of([values.view(np.int64)], kind, is_missing)
    is_missing &= empty_is_null
    with suppress(pa.ArrowException):  # Arrow lays its texts end to end as well
        served = column.as_served()
        array = _array_of([np.append(0, served.ends), np.ascontiguousarray(served.text)], kind, is_missing)
        array.validate(full=True)
        return array
    return pa.array(column.values, kind, mask=is_missing)  # `values` says what is wrong


def text_column(array: Any) -> TextColumn:
    """A side column from an Arrow array of large strings. None of them has to become a Python object."""
    if not len(array):
        return TextColumn.of([])
    array.validate(full=True)  # a file's text is not checked to be UTF-8 when it is read
    _, offsets, text = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    column = TextColumn(np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), bounds[1:] - bounds[0])
    is_null = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else np.zeros(len(array), bool)
    column = column.without(is_null)  # a null may cover any bytes
    return marked_as_empty(column, column.is_missing() & ~is_null)


def held_column(array: Any, type: SideType) -> HeldColumn:
    """A side column from an Arrow array of the `arrow_type` of its type."""
    if type.is_text:
        return text_column(array)
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    values = np.frombuffer(array.buffers()[1] or b"", type.dtype, len(array), 8 * array.offset * bool(len(array)))
    return NumberColumn.with_gaps(values.copy(), is_null, type)


def arrow_type(side: SideType) -> Any:
    if side.dtype.kind not in "Mm":
        return pa.large_string() if side.is_text else pa.from_numpy_dtype(side.dtype)
    unit = np.datetime_data(side.dtype)[0]
    unit = unit if unit in ("ms", "us", "ns") else "s"
    return pa.timestamp(unit, side.zone) if side.dtype.kind == "M" else pa.duration(unit)


def side_type_of(kind: Any) -> SideType | None:
    """The type of a side column for Arrow's times, dates and durations."""
    if pa.types.is_duration(kind):
        return SideType(np.dtype(f"m8[{kind.unit}]"))
    if pa.types.is_date(kind):
        return SideType(np.dtype("M8[us]"), decimals=-1)
    return SideType(np.dtype(f"M8[{kind.unit}]"), kind.tz) if pa.types.is_timestamp(kind) else None
