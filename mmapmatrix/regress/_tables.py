"""Whatever a regressor is given, as a view: a matrix, a path, an array or a DataFrame.

A table goes through `opened` before any other function here.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, listed
from mmapmatrix._matrix.matrix import Matrix, matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._table.casting import RoundingNotice
from mmapmatrix._table.categories import CategoryCoder, Words
from mmapmatrix._table.frames import Frame, as_pandas, index_name, is_counter, is_frame, labels_of_index
from mmapmatrix._table.schema import numbered_names, storable_names
from mmapmatrix._view.join_store import JoinStore, MemoryStore
from mmapmatrix._view.view import View

Categories = dict[str, tuple[str, ...]]


def is_stored(table: Any) -> bool:
    """Whether it is a `Matrix` or what `open` takes."""
    if isinstance(table, list | tuple):
        return all(isinstance(item, str | os.PathLike) for item in table)
    return isinstance(table, Matrix | str | os.PathLike)


def is_array(table: Any) -> bool:
    """Whether its columns have no names."""
    return not is_stored(table) and not is_frame(table)


def opened(table: Any) -> Any:
    """Paths as a `Matrix`, and any DataFrame as one of pandas, so that neither is done twice."""
    if is_stored(table):
        return matrix_of(view_of(table))
    if is_frame(table):
        return as_pandas(table)
    if hasattr(getattr(table, "dataset", table), "inverse_target"):  # NumPy would load it, row by row
        raise TypeError(
            f"a regressor reads the rows by itself, so give it the Matrix and not a {type(table).__name__}; "
            "to fit sequences, give it their x, reshaped to one row each, and their y"
        )
    return table


def numbers(values: Any, argument: str) -> Array:
    """An array of real numbers, and the same memory if it is one already. What is masked is missing."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{argument} is sparse, and a regressor takes dense values; give it .toarray()")
    if np.ma.is_masked(values):
        values = values.astype(np.result_type(values.dtype, np.float64)).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: a regressor takes real numbers for {argument}")
    if array.dtype.hasobject and hasattr(values, "iloc"):
        array = np.asarray(values.to_numpy(object, na_value=np.nan))
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{argument} takes numbers, not values of type {array.dtype}")
    try:
        return array.astype(np.float64) if array.dtype.hasobject else array
    except (TypeError, ValueError) as error:
        raise type(error)(f"{argument} takes numbers: {error}") from None


def names_a_column(sample_weight: Any) -> bool:
    if isinstance(sample_weight, float | bool):
        raise TypeError(f"sample_weight is a column, or a value for each row, not {sample_weight!r}")
    return is_scalar(sample_weight)


def weight_values(sample_weight: Any, rows: int) -> Array:
    values = numbers(sample_weight, "sample_weight")
    if values.shape != (rows,):
        raise ValueError(
            f"sample_weight is a column, or a value for each of the matrix's {rows:,} rows, "
            f"but its shape is {values.shape}"
        )
    return values


def rows_of(values: Any) -> Array:
    array = numbers(values, "the matrix")
    if array.ndim != 2:
        raise ValueError(
            f"the matrix has a row for each sample and a column for each feature, but this has shape {array.shape}. "
            "Reshape your data: reshape(-1, 1) makes one feature of it, and reshape(1, -1) one sample"
        )
    return array


def view_of_array(
    values: Array,
    names: Sequence[str] | None = None,
    categories: Categories | None = None,
    own_dtypes: tuple[DType, ...] = (),
) -> View:
    """It shares the caller's memory. By default the columns are named by their positions, as in a plain file."""
    names = numbered_names(values.shape[1]) if names is None else tuple(names)
    store = MemoryStore(
        values.astype(values.dtype.newbyteorder("="), copy=False).view(), names, categories or {}, own_dtypes
    )
    store.array = store.values
    return View(store)


def outline_of(table: Any) -> View:
    """A view to choose columns from. That of a DataFrame has no values yet, since some may not be numbers."""
    if is_stored(table):
        return view_of(table)
    if not is_frame(table):
        return view_of_array(rows_of(table))
    return view_of_array(np.broadcast_to(0.0, table.shape), storable_names(list(map(str, table.columns))))


def by_label(table: Any, key: Any, argument: str) -> Any:
    """Integers that label columns of a DataFrame, as those columns' names. Any other key stays as it is."""
    if key is None or not is_frame(table) or is_counter(table.columns) or is_frame(key):
        return key
    is_several = isinstance(key, list | tuple | range) or getattr(key, "ndim", 0) == 1
    items = list(key) if is_several else [key]
    labels = {label for label in table.columns if _is_integer(label)}
    integers = [item for item in items if _is_integer(item)]
    if labels.isdisjoint(integers):
        return key
    if others := [str(item) for item in integers if item not in labels]:
        raise ValueError(
            f"{argument} has integers that label columns of the DataFrame, but no column is labelled "
            f"{listed(others)}; give labels alone"
        )
    names = [str(item) if _is_integer(item) else item for item in items]
    return names if is_several else names[0]


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def view_of_frame(table: Any, names: Collection[str], coded: Collection[str] = ()) -> View:
    """Those of these columns that the DataFrame has. One of `coded` is categorical even if it is all missing."""
    frame = Frame.of(table.iloc[:, [at for at, name in enumerate(table.columns) if str(name) in names]])
    for at, (name, column) in enumerate(zip(frame.names, frame.columns, strict=True)):
        if name in coded and not isinstance(column, Words) and np.isnan(numbers(column, name)).all():
            frame.columns[at] = Words([], np.full(frame.rows, -1))
    texts = [name for name, it in zip(frame.names, frame.columns, strict=True) if isinstance(it, Words)]
    dtypes = tuple(np.dtype(np.float32) if isinstance(it, Words) else it.dtype for it in frame.columns)
    dtype = np.result_type(np.float32, *set(dtypes))
    coder = CategoryCoder(frame.names, dict.fromkeys(texts, ()), dtype, is_fixed=False)
    values, rounded = frame.values(dtype, coder, range(len(frame.names)))
    RoundingNotice(dtype).note(rounded, frame.names)
    return view_of_array(values, frame.names, coder.categories(), dtypes)


def take_labels(view: View, table: Any) -> None:
    """Give a view from `view_of_frame` the DataFrame's row labels."""
    labels, name = labels_of_index(table.index), index_name(table.index)
    view.store.metadata = replace(view.store.metadata, labels=labels, index_name=name)


def with_columns(view: View, values: Array, names: Sequence[str]) -> View:
    """`values` has a row for each of the view's."""
    added = view_of_array(values.astype(np.float64), names)
    return View(JoinStore(view, added, None, np.result_type(view.dtype, added.dtype)))
