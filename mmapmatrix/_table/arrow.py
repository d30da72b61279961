"""Rows as Arrow record batches, with their names, labels and categories."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base.arrays import Array, DType
from mmapmatrix._table.labels import Labels
from mmapmatrix._table.schema import Schema


class ArrowBatches:
    """A missing value becomes a null. The labels are the first column, and pandas takes them for its index."""

    def __init__(self, schema: Schema, dtype: DType, label_dtype: DType | None) -> None:
        if dtype.kind == "c" or dtype.itemsize > 8:
            raise TypeError(f"Arrow has no type for {dtype}")
        self._dtype = np.dtype(np.float32) if dtype == np.float16 else dtype  # few readers know half floats
        self._dictionaries = {
            at: pa.array(schema.categories[schema.columns[at]], pa.string()) for at in schema.categorical
        }
        number, coded = pa.from_numpy_dtype(self._dtype), pa.dictionary(pa.int32(), pa.string())
        fields = [
            (name, coded if at in self._dictionaries else number) for at, name in enumerate(schema.columns)
        ]
        metadata = None
        if label_dtype is not None:
            name = schema.index_name or "index"
            while name in schema.by_name:
                name += "_"
            fields.insert(0, (name, _label_type(label_dtype)))
            column = {"name": schema.index_name, "field_name": name, "metadata": None}
            kinds = {"pandas_type": "object", "numpy_type": "object"}
            metadata = {
                "pandas": json.dumps(
                    {"index_columns": [name], "columns": [column | kinds], "column_indexes": []}
                )
            }
        self.schema = pa.schema(fields, metadata)

    def of(self, values: Array, labels: Labels | None) -> Any:
        columns = np.array(values.T, self._dtype, order="C")
        arrays = [self._column(at, column) for at, column in enumerate(columns)]
        if labels is not None:
            arrays.insert(0, self._labels(labels))
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _column(self, at: int, values: Array) -> Any:
        if at not in self._dictionaries:
            return pa.array(values, from_pandas=True)
        codes = pa.array(values.astype(np.float64), from_pandas=True).cast(pa.int32())
        return pa.DictionaryArray.from_arrays(codes, self._dictionaries[at])

    def _labels(self, labels: Labels) -> Any:
        values, kind = labels.take(np.arange(len(labels))), self.schema.field(0).type
        return pa.array(
            values.astype(f"M8[{kind.unit}]") if values.dtype.kind == "M" else values, kind, from_pandas=True
        )


def _label_type(dtype: DType) -> Any:
    if dtype.kind != "M":
        return pa.large_string() if dtype.hasobject else pa.int64()
    unit = np.datetime_data(dtype)[0]
    return pa.timestamp(unit if unit in ("ms", "us", "ns") else "s")
