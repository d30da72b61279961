"""What the functions of `filter` and `assign` get: some rows, whose columns are read when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property
from mmapmatrix._store.rows import as_slice, has_names
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.side_columns import EMPTY_TEXT, HeldColumn, TextColumn
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.index import Index
from mmapmatrix._view.view import View


class NamedBatch:
    """Some rows, as an array that also takes the name of a column, a side column, a part of a time or the labels."""

    _coded_class = CodedColumn

    def __init__(self, run: View) -> None:
        self._run, self.shape, self.dtype = run, run.shape, run.dtype
        self._columns: dict[int, Array] = {}

    @property
    def columns(self) -> tuple[str, ...]:
        return self._run.names

    def __getitem__(self, key: Any) -> Any:
        run = self._run
        if isinstance(key, str) and key in run.by_name:
            return self._named(key, run.by_name[key])
        if isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], int | np.integer):
            place = int(run.places_of(key[1])[0])
            is_coded = run.categories and run.names[place] in run.categories
            return (self[run.names[place]] if is_coded else self._cells(np.array([place]))[:, 0])[key[0]]
        if isinstance(key, tuple) and len(key) == 2 and isinstance(key[0], slice) and key[1] is not None:
            rows, columns = key
            return (self[columns] if has_names(columns) else self._cells(run.places_of(columns)))[rows]
        if not has_names(key):
            return np.asarray(self)[key]
        if run.is_side(key):
            side = self._side(key)
            return Texts(side._labels, side._rows, side.name) if side.dtype.hasobject else TimeColumn.of(side)
        places = run.places_of(key)
        return self._named(key, int(places[0])) if isinstance(key, str) else self._cells(places)

    def _named(self, name: str, place: int) -> Array:
        if place not in self._columns:
            self._columns[place] = self._column(place)
            self._columns[place].flags.writeable = False
        column, run = self._columns[place], self._run
        return self._coded_class.of(column, run.order_of(name), is_strict=True) if name in run.categories else column

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._cells(np.arange(self.shape[1])).astype(dtype or self.dtype, copy=bool(copy))

    def __getattr__(self, name: str) -> Any:
        is_column = not name.startswith("_") and (name in self._run.by_name or self._run.is_side(name))
        advice = f"write batch[{name!r}]" if is_column else "it is indexed by name, and numpy.asarray gives its cells"
        raise AttributeError(f"a batch has no attribute {name!r}; {advice}")

    def _side(self, name: str) -> Index:
        return self._run.side(name)

    def _column(self, place: int) -> Array:
        return in_own_dtype(self._cells(np.array([place]))[:, 0], own_dtype_in_batches(self._run, place))

    def _cells(self, places: Indices) -> Array:
        """Some columns in the view's dtype. Rows that have to be decoded are read whole, and only once."""
        store = self._run.store
        if store.array is None and not (store.wrapped or store.keeps_kinds):
            return self._every_cell[:, as_slice(places)]
        return self._run.select(columns=as_slice(places)).read_as_written()

    @cached_property
    def _every_cell(self) -> Array:
        return self._run.read_as_written()


def own_dtype_in_batches(view: View, place: int) -> DType:
    """The dtype in which a function gets a column. After `assign`, booleans and integers are still such."""
    if view.store.keeps_kinds:
        return view.store.own_dtype(int(view.columns.between(place, place + 1)[0]))
    return view.own_dtype(place)


def in_own_dtype(column: Array, dtype: DType) -> Array:
    """A column in the dtype that it was widened from. Integers and booleans are masked where they are missing."""
    if dtype.kind in "biu" and column.dtype.kind == "f" and (is_missing := np.isnan(column)).any():
        return np.ma.MaskedArray(np.where(is_missing, 0, column).astype(dtype), is_missing)
    return column.astype(dtype, copy=False)


class Texts(Index):
    """A batch's side column of text. Comparisons and `numpy.isin` decode nothing, and all else is an array's."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[:], name)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.isin and arguments[0] is self and len(arguments) == 2:
            wanted = arguments[1] if isinstance(arguments[1], set) else np.asarray(arguments[1], object).flat
            return tested(self, among_texts(wanted)) != options.get("invert", False)
        return function(*map(_decoded, arguments), **{name: _decoded(value) for name, value in options.items()})


def _decoded(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decoded, value))
    return value[:] if isinstance(value, Texts) else value


def among_texts(values: Iterable[Any]) -> Callable[[HeldColumn], Mask]:
    """The test for some values of a side column of text. A missing text is read as empty, so "" finds both."""
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) == 1:
        return lambda column: np.asarray(column.spelled().compared(texts[0]) == 0)
    table = KeyTable.of([TextColumn.of(texts, EMPTY_TEXT)])
    table.add([TextColumn.of([""] * ("" in texts))])
    return lambda column: table.has([column])


def tested(side: Index, test: Callable[[HeldColumn], Mask]) -> Mask:
    """A test's result for each row of a side column, which it gets in pieces."""
    mask = np.empty(len(side), bool)
    for piece in side._pieces:
        mask[piece] = test(side._shared(piece))
    return mask
