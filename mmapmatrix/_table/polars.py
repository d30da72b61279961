"""The tables of polars as Arrow streams. Arrow lacks some of their types, and would refuse a table that has one."""

import sys
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from mmapmatrix._base import quoted

_LONG_INTEGERS = ("Int128", "UInt128")
_DIGITS = 39  # of the largest of those


def is_polars(table: Any) -> bool:
    return type(table).__module__.partition(".")[0] == "polars"


def reader_of_polars(table: Any, excluded: Collection[str | int] = ()) -> Any:
    """A reader of a DataFrame, a LazyFrame or a Series, in which integers of 128 bits are decimals.

    A column that Arrow cannot have is a TypeError, unless it is `excluded`.
    """
    polars = sys.modules["polars"]
    table = table.to_frame() if isinstance(table, polars.Series) else table
    schema, long, changes = table.collect_schema(), set[str](), []
    for at, (name, dtype) in enumerate(schema.items()):
        if not _is_foreign(dtype):
            continue
        if name in excluded or at in excluded or at - len(schema) in excluded:
            changes.append(polars.lit(None, polars.UInt8).alias(name))
        elif str(dtype) in _LONG_INTEGERS:  # by way of text, since polars' own decimals lack the last digit
            changes.append(polars.nth(at).cast(polars.String))
            long.add(name)
        else:
            raise TypeError(f"{quoted(name)} is of type {dtype}, which Arrow does not have; cast it, or leave it out")
    table = table.with_columns(changes) if changes else table
    if isinstance(table, polars.LazyFrame) and hasattr(table, "collect_batches"):
        table = table.collect_batches()
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError("this table of polars gives no Arrow stream; upgrade polars, or pass its collect()")
    reader = pa.RecordBatchReader.from_stream(table)
    fields = [it.with_type(pa.decimal256(_DIGITS, 0)) if it.name in long else it for it in reader.schema]
    return reader.cast(pa.schema(fields)) if long else reader


def _is_foreign(dtype: Any) -> bool:
    inner = [field.dtype for field in dtype.fields] if hasattr(dtype, "fields") else [getattr(dtype, "inner", None)]
    return str(dtype) in (*_LONG_INTEGERS, "Object") or any(_is_foreign(it) for it in inner if it is not None)
