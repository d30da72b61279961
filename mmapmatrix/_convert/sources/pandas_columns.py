"""A column of pandas as numbers, categories, times or vectors."""

from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from mmapmatrix._base import Array
from mmapmatrix._convert.sources.typed import wrong_length
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.categories import Words
from mmapmatrix._table.frames import EXACT_IN_A_FLOAT, category_texts, require_exact
from mmapmatrix._table.plan import Vector


class Holds(Enum):
    NUMBERS = auto()
    TEXT = auto()
    """Also a categorical, whatever its categories are."""
    TIMES = auto()
    VECTORS = auto()
    OTHER = auto()


_INFERRED = {
    **dict.fromkeys(
        ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"), Holds.NUMBERS
    ),
    **dict.fromkeys(("string", "categorical"), Holds.TEXT),
    **dict.fromkeys(("datetime64", "datetime", "date"), Holds.TIMES),
}


def holds(column: Any) -> Holds:
    """A column of Python objects is looked at whole, so that all its batches are read alike."""
    if column.dtype.kind in "biufM":
        return Holds.TIMES if column.dtype.kind == "M" else Holds.NUMBERS
    if found := _INFERRED.get(pd.api.types.infer_dtype(column, skipna=True)):
        return found
    first = next((cell for cell in column if not _is_missing(cell)), None)
    if isinstance(first, str) and isinstance(column.dtype, pd.ArrowDtype):  # a dictionary
        return Holds.TEXT
    return Holds.OTHER if _as_vector(first) is None else Holds.VECTORS


def categories(column: Any) -> tuple[str, ...]:
    """Those that are known before the rows are read, the unused ones too."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return tuple(dict.fromkeys(category_texts(column.cat.categories))) if is_categorical else ()


def words(column: Any) -> Words:
    places, distinct = (
        column.astype(object) if isinstance(column.dtype, pd.ArrowDtype) else column
    ).factorize()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Words(category_texts(column.cat.categories, distinct.codes), places)
    return Words(list(distinct), places)


def times(column: Any) -> Array:
    """Those with a zone become UTC."""
    if column.dtype.kind != "M":  # Python's own dates and times, which count in microseconds
        column = pd.to_datetime(column, utc=True).dt.as_unit("us")
    index = pd.DatetimeIndex(column)
    return np.asarray(index if index.tz is None else index.tz_convert(None))


def first_length(column: Any) -> int | None:
    return next(
        (len(vector) for vector in map(_as_vector, column) if vector is not None and len(vector)), None
    )


def elements(column: Any, vector: Vector) -> Array:
    """A row for each cell, masked where the cell is missing. Raises Unfit."""
    rows, is_missing = [], np.zeros((len(column), len(vector.elements)), bool)
    for row, cell in enumerate(column):
        if _is_missing(cell):
            is_missing[row] = True
        elif (values := _as_vector(cell)) is None:
            raise Unfit("this is not a list of numbers; mend or drop the row", row, vector.columns[0])
        elif len(values) != vector.length:
            raise wrong_length(len(values), vector, row)
        else:
            rows.append(values)
    present = np.array(rows).reshape(len(rows), vector.length)[:, vector.elements]
    block = np.zeros(is_missing.shape, present.dtype)
    block[~is_missing[:, 0]] = present
    if block.dtype == np.float64:
        for row, at in np.argwhere(np.abs(block) >= EXACT_IN_A_FLOAT).tolist():
            require_exact(column.iloc[row][vector.elements[at]], block[row, at], row, vector.columns[at])
    return np.ma.MaskedArray(block, is_missing)


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell)


def _as_vector(cell: Any) -> Array | None:
    if not isinstance(cell, list | tuple | np.ndarray) or np.ma.is_masked(cell):
        return None
    try:
        values = np.asarray(cell)
        if values.dtype.hasobject:
            values = np.array([np.nan if _is_missing(item) else item for item in cell])
    except (TypeError, ValueError):  # lists of different lengths inside it
        return None
    return values if values.ndim == 1 and values.dtype.kind in "biuf" else None
