"""A conversion's `transform`: what the function is given, and the trial that shows whether it works row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, unknown_column
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.rows import RowRange, has_names
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import Sides, side_named
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.index import Index
from mmapmatrix._view.trial import TRIED_ROWS, are_close, works_row_by_row


@dataclass(frozen=True)
class SourceRows:
    """Some rows of a source, with all that their names can stand for."""

    values: Array
    sides: Sides
    schema: Schema
    describe: Callable[[], Metadata]
    """Gives the categories so far."""

    def take(self, rows: Indices) -> SourceRows:
        return replace(self, values=self.values[rows], sides={key: it.read(rows) for key, it in self.sides.items()})

    def transformed(self, function: Callable[[Any], Any]) -> Array:
        batch = (self.values if self.values.flags.writeable else self.values.copy()).view(NamedRows)
        batch._source = self
        result = function(batch)
        if np.ma.is_masked(result):
            raise TypeError("transform gave masked values, which would be stored as numbers; fill them with NaN")
        values = np.asarray(result)
        if values.ndim not in (1, 2):
            what = "None" if result is None else f"one of shape {values.shape}"
            raise ValueError(f"transform must give an array of rows, not {what}")
        return values.reshape(-1, 1) if values.ndim == 1 else values

    def places_of(self, key: Any) -> Any:
        for name in (name for name in ([key] if isinstance(key, str) else key) if name not in self.schema.by_name):
            raise KeyError(unknown_column(str(name), self.schema.columns))
        return self.schema.by_name[key] if isinstance(key, str) else [self.schema.by_name[name] for name in key]


class NamedRows(np.ndarray[Any, Any]):
    """What a transform gets: an array of rows that also takes names. Whatever is made from it is a plain array."""

    _source: SourceRows | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self._source.schema.columns if self._source else ()

    def __getitem__(self, key: Any) -> Any:
        source, values = self._source, np.asarray(self)
        if source is None or isinstance(key, tuple) or not has_names(key):
            return values[key]
        is_column = not isinstance(key, str) or key in source.schema.by_name
        if not is_column and (side := side_named(key, source.sides, source.schema.index_name)) is not None:
            return TimeColumn.of(Index(side, RowRange(range(len(side))), key))
        picked = values[:, source.places_of(key)]
        is_coded = isinstance(key, str) and key in source.schema.categories
        return CodedColumn.of(picked, source.describe().order_of(key)) if is_coded else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        is_named = not isinstance(key, tuple) and has_names(key)
        np.asarray(self)[(slice(None), self._source.places_of(key)) if self._source and is_named else key] = value

    def copy(self, order: Any = "C") -> Any:
        rows = super().copy(order)
        rows._source = self._source
        return rows

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array if array is self else np.asarray(array)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def require_row_by_row(function: Callable[[Any], Any], rows: SourceRows, keeps_names: bool) -> None:
    """Try a function on a few rows: twice as they are, backwards, and in pieces. Cells that are random do not count."""
    every = np.unique(np.linspace(0, len(rows.values) - 1, TRIED_ROWS).astype(np.int64))
    is_gap = rows.values != rows.values  # a function that fills missing values shows itself only where there are some
    every = np.union1d(every, np.unique(is_gap.argmax(axis=0)[is_gap.any(axis=0)])[:TRIED_ROWS])
    whole, again = (rows.take(every).transformed(function) for _ in range(2))
    if whole.shape != again.shape or whole.dtype.kind not in "biuf":
        return
    is_steady = np.asarray(are_close(again, whole).all(axis=0))
    can_tell = is_steady.any() and len(whole)
    if can_tell and not works_row_by_row(lambda some: rows.take(some).transformed(function), every, whole, is_steady):
        raise ValueError(
            "the transform does not work row by row: it gives other results for the same rows in other batches, or in "
            "another order. Compute what it needs of all the rows beforehand, as with m.mean(axis=0); to sort, pass "
            "sort_by"
        )
    if rows.sides and _is_rearranged(whole.T, rows.values[every].T):
        raise ValueError("the transform shuffles the rows, which their labels cannot follow; let a Loader shuffle them")
    if keeps_names and _is_rearranged(whole, rows.values[every]):
        raise ValueError("the transform moves columns, which would get the wrong names; name them with columns")


def _is_rearranged(result: Array, given: Array) -> bool:
    """Whether the result has the same columns in another order."""
    if result.shape != given.shape:
        return False
    ours, theirs = ([column.tobytes() for column in each.astype(np.float64).T] for each in (result, given))
    return ours != theirs and sorted(ours) == sorted(theirs)
