"""A series: what a plot puts along an axis, be it a column, the labels or the rows' numbers."""

import math
import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, quoted
from mmapmatrix._display.bins import LARGEST_DRAWN, Quantity
from mmapmatrix._matrix.index import Index, require_index, spelled_numbers
from mmapmatrix._matrix.join_store import own_dtype
from mmapmatrix._matrix.label_values import as_time
from mmapmatrix._matrix.numbering import row_numbers
from mmapmatrix._matrix.scans.column_scans import kernel_dtype
from mmapmatrix._matrix.view import View


@dataclass(frozen=True)
class Series:
    quantity: Quantity
    dtype: DType
    """That in which the kernels get its values."""
    column: int | None = None
    is_labels: bool = False
    low: Fraction | None = None
    """With `high`, the range that the user gave. Both ends are in it."""
    high: Fraction | None = None

    @property
    def is_row_numbers(self) -> bool:
        return self.column is None and not self.is_labels

    @property
    def is_bounded(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def limits(self) -> Array:
        """The lowest and highest value of the dtype that may be drawn. They cross if there is none.

        A float is rounded as the dtype would store it, so that 0.1 takes in the float32 that was written as 0.1.
        """
        is_float = self.dtype.kind == "f"
        most: Any = (
            min(float(np.finfo(self.dtype).max), LARGEST_DRAWN) if is_float else np.iinfo(self.dtype).max
        )
        least = (
            -most if is_float or self.quantity.nanoseconds else np.iinfo(self.dtype).min
        )  # NaT is below it
        low = least if self.low is None else max(self.low, least)
        high = most if self.high is None else min(self.high, most)
        low, high = (float(low), float(high)) if is_float else (math.ceil(low), math.floor(high))
        return np.array([low, high] if low <= high else [1, 0], self.dtype)

    def within(self, ends: Any) -> "Series":
        """`ends` is None, or a pair of which either may be None."""
        if ends is None:
            return self
        if not is_pair(ends):
            raise TypeError(f"the range of {quoted(self.quantity.name)} is a pair (low, high), not {ends!r}")
        low, high = (None if end is None else self._exactly(end) for end in ends)
        if low is not None and high is not None and low >= high:
            raise ValueError(f"a range goes from a lower end to a higher, not from {ends[0]} to {ends[1]}")
        return replace(self, low=low, high=high)

    def _exactly(self, end: Any) -> Fraction:
        name, tick = quoted(self.quantity.name), self.quantity.nanoseconds
        if tick:
            with suppress(TypeError, ValueError):
                if not isinstance(end, numbers.Real) and not np.isnat(time := as_time(end)):
                    time = time.astype(np.promote_types(time.dtype, "M8[D]"))  # months differ in length
                    return Fraction(int(time.astype(np.int64)) * _nanoseconds(time.dtype), tick)
            raise TypeError(f"{name} holds times, so its range takes the likes of '2024-02-01', not {end!r}")
        if not isinstance(end, numbers.Real):
            raise TypeError(f"{name} holds numbers, so its range cannot have the end {end!r}")
        if not abs(float(end)) <= LARGEST_DRAWN:
            raise ValueError(f"a range cannot end at {end}; None leaves an end open")
        return Fraction(int(end) if isinstance(end, numbers.Integral) else float(end))


ROW_NUMBERS = Series(Quantity("row", is_integer=True), np.dtype(np.int64))


def series_named(view: View, key: Any) -> Series:
    """`key` is a column's name or position, or the name of the labels."""
    if (column := view.place_or_labels(key, "an axis")) is None:
        dtype = require_index(view.index).dtype
        if dtype.hasobject:
            return Series(Quantity(key, is_integer=False), np.dtype(np.float64), is_labels=True)
        tick = _nanoseconds(dtype) if dtype.kind == "M" else None
        return Series(Quantity(key, not tick, nanoseconds=tick), np.dtype(np.int64), is_labels=True)
    alone = view.select(columns=column)  # so that a million names need not be made
    (name,), dtype = alone.names, kernel_dtype(own_dtype(view, column))
    categories = alone.categories.get(name, ())
    return Series(Quantity(name, dtype.kind != "f" or bool(categories), categories), dtype, column)


def read_series(run: View, series: Sequence[Series]) -> list[Array]:
    """In place where the store allows. Otherwise the rows are read once for all the columns."""
    columns = sorted({each.column for each in series if each.column is not None})
    if run.store.array is not None:
        values = {column: run.read(columns=column)[:, 0] for column in columns}
    else:
        values = dict(zip(columns, run.read(columns=columns).T, strict=True))

    def read(each: Series) -> Array:
        if each.column is not None:
            return values[each.column]
        return _on_an_axis(require_index(run.index)) if each.is_labels else row_numbers(run)

    return [read(each).astype(each.dtype, copy=False) for each in series]


def _on_an_axis(labels: Index) -> Array:
    if labels.dtype.hasobject:
        return spelled_numbers(labels, "they have no place on an axis; leave x out for row numbers")
    return np.asarray(labels)


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and np.shape(np.array(value, object))[:1] == (2,)


def _nanoseconds(dtype: DType) -> int:
    """In one step of a dtype of times."""
    return int(np.array(1, dtype).astype("M8[ns]").astype(np.int64))
