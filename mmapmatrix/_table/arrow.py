"""Rows as Arrow record batches, with their names, labels and categories."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import Array, DType, Mask
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import SideColumn, TextColumn, name_of_labels


class ArrowBatches:
    """A maker of record batches.

    NaN becomes null, and the labels are the first column, which pandas takes for its index.
    """

    def __init__(self, schema: Schema, dtype: DType, label_dtype: DType | None) -> None:
        if dtype.kind == "c" or dtype.itemsize > 8:
            raise TypeError(f"Arrow has no type for {dtype}")
        self._dtype = arrow_dtype(dtype)
        self._dictionaries = {
            at: pa.array(schema.categories[schema.columns[at]], pa.string()) for at in schema.categorical
        }
        self._number, coded = pa.from_numpy_dtype(self._dtype), pa.dictionary(pa.int32(), pa.string())
        fields = [(name, coded if at in self._dictionaries else self._number) for at, name in enumerate(schema.columns)]
        metadata = None
        if label_dtype is not None:
            name = name_of_labels(schema.index_name)
            while name in schema.by_name:
                name += "_"
            fields.insert(0, (name, _label_type(label_dtype)))
            column = {"name": schema.index_name, "field_name": name, "metadata": None}
            kinds = {"pandas_type": "object", "numpy_type": "object"}
            metadata = {
                "pandas": json.dumps({"index_columns": [name], "columns": [column | kinds], "column_indexes": []})
            }
        self.schema = pa.schema(fields, metadata)

    def of(self, values: Array, labels: SideColumn | None) -> Any:
        return self.of_columns(np.array(values.T, self._dtype, order="C"), labels)

    def of_columns(self, columns: Array, labels: SideColumn | None) -> Any:
        """A batch that takes over the memory of `columns`, which has a row for each column, in the `arrow_dtype`."""
        arrays = [self._column(at, column) for at, column in enumerate(columns)]
        if labels is not None:
            arrays.insert(0, array_of_labels(labels))
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _column(self, at: int, values: Array) -> Any:
        is_missing = np.isnan(values)
        if at not in self._dictionaries:
            return _array_of(values, self._number, is_missing)
        codes = _array_of(values.astype(np.float64), pa.float64(), is_missing).cast(pa.int32())
        return pa.DictionaryArray.from_arrays(codes, self._dictionaries[at])


def _array_of(values: Array, kind: Any, is_missing: Mask) -> Any:
    """An Arrow array over these values. `pa.array` would import pandas, which takes longer than most exports."""
    nulls = np.count_nonzero(is_missing)
    validity = pa.py_buffer(np.packbits(~is_missing, bitorder="little")) if nulls else None
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)], nulls)


def arrow_dtype(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype == np.float16 else dtype  # few readers know half floats


def array_of_labels(labels: SideColumn) -> Any:
    kind = _label_type(labels.dtype)
    if isinstance(labels, TextColumn):  # Arrow lays its texts end to end as well
        buffers = [None, pa.py_buffer(np.append(0, labels.ends)), pa.py_buffer(labels.text)]
        with suppress(pa.ArrowException):  # `take` says what is wrong
            array = pa.Array.from_buffers(kind, len(labels), buffers)
            array.validate(full=True)
            return array
    values = labels.take(np.arange(len(labels)))
    if values.dtype.hasobject:
        return pa.array(values, kind)
    values = values.astype(f"M8[{kind.unit}]" if values.dtype.kind == "M" else np.int64, copy=False)
    return _array_of(values.view(np.int64), kind, np.isnan(values))


def text_labels(array: Any) -> TextColumn:
    """Labels from an Arrow array of large strings without nulls. None of them has to become a Python object."""
    if not len(array):
        return TextColumn.of([])
    array.validate(full=True)  # a file's text is not checked to be UTF-8 when it is read
    _, offsets, text = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return TextColumn(np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), bounds[1:] - bounds[0])


def _label_type(dtype: DType) -> Any:
    if dtype.kind != "M":
        return pa.large_string() if dtype.hasobject else pa.int64()
    unit = np.datetime_data(dtype)[0]
    return pa.timestamp(unit if unit in ("ms", "us", "ns") else "s")
