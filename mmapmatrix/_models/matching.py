"""Matching a Series or a DataFrame of targets or weights with a table's rows, by label."""

from __future__ import annotations

from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, counted, quoted
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._table.frames import is_counter
from mmapmatrix._view.join import joined
from mmapmatrix._view.view import View, row_numbers


def in_order_of(table: Any, values: Any, argument: str) -> Any:
    """`values` with a row for each of the table's, which is a view, a `Matrix`, a DataFrame or an array.

    Values without labels go by position, and so does anything beside an array.
    """
    if isinstance(values, Matrix) and values.index is not None:
        values = values.to_pandas()
    if not hasattr(values, "iloc"):
        return values
    try:
        if isinstance(table, Matrix | View):
            places = _places_for_view(table if isinstance(table, View) else view_of(table), values)
        else:
            places = _places_for_frame(table.index, values.index) if hasattr(table, "iloc") else None
    except ValueError as error:
        cause = str(error).partition("; pass how=")[0]  # that advice is for `join`
        raise ValueError(
            f"{argument} is matched with the rows by its labels, but {cause}; "
            f"or, if it is in the rows' order, give {argument}.to_numpy()"
        ) from None
    return values if places is None else values.iloc[places]


def _places_for_view(view: View, values: Any) -> Indices | None:
    import pandas

    theirs, ours = values.index, view.index
    if ours is None:
        if is_counter(theirs) or np.array_equal(theirs, row_numbers(view)):
            return None
        raise ValueError("the matrix has none; convert it with index_col")
    if is_counter(theirs):
        return _places_for_frame(pandas.Index(np.asarray(ours)), theirs) if ours.dtype.kind == "i" else None
    places = pandas.Series(np.arange(len(theirs), dtype=np.float64), theirs, name="position in the values")
    found: Array = joined(view.select(columns=slice(0)), places, None, "exact").read()[:, 0]
    return found.astype(np.int64)


def _places_for_frame(ours: Any, theirs: Any) -> Indices | None:
    if ours.equals(theirs):
        return None
    if not theirs.is_unique:
        label = quoted(str(theirs[theirs.duplicated()][0]))
        raise ValueError(f"it has {label} more than once, and not the rows' labels in their order; merge its repeats")
    places: Indices = theirs.get_indexer(ours)
    is_absent = places < 0
    if is_counter(theirs) and is_absent.all():  # pandas' own numbering, which stands for no labels
        return None
    if is_absent.any():
        raise ValueError(
            f"it lacks those of {np.count_nonzero(is_absent):,} of {counted(len(ours), 'row')}, such as "
            f"{quoted(str(ours[is_absent.argmax()]))}; leave those rows out"
        )
    return places
