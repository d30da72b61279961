"""A *series* is what a plot puts along an axis: a column, a side column or the rows' numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, quoted
from mmapmatrix._inspect.plots.figures import LARGEST_DRAWN, Quantity
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.times import local_times
from mmapmatrix._view.column_scans import kernel_dtype
from mmapmatrix._view.given_times import as_time
from mmapmatrix._view.index import Index, spelled_numbers
from mmapmatrix._view.view import View, row_numbers


@dataclass(frozen=True, eq=False)
class Series:
    quantity: Quantity
    dtype: DType
    """The dtype in which the kernels get the values."""
    column: int | None = None
    side: str | None = None
    """The name of a side column, of the labels or of a part of times."""
    side_type: SideType | None = None
    low: Fraction | None = None
    """The lower end of the range that the user gave. Both ends are in it."""
    high: Fraction | None = None
    keeps_extremes: tuple[bool, bool] = False, False
    """At which ends the user's range is infinite, so that no outlier is trimmed there."""
    places: Indices | None = None
    """For categories, the place of each code on the axis, or -1 for one that is left out."""
    codes: KeyTable | None = None
    """For a side column of text, the table that gives each text its code."""

    @property
    def is_row_numbers(self) -> bool:
        return self.column is None and not self.side

    @property
    def is_bounded(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def holds_numbers(self) -> bool:
        return not (self.quantity.categories or self.quantity.nanoseconds)

    @property
    def limits(self) -> Array:
        """The lowest and highest value of the dtype that may be drawn. They cross if there is none.

        A float is rounded as the dtype would store it, so that 0.1 takes in the float32 that was written as 0.1.
        """
        is_float = self.dtype.kind == "f"
        most: Any = min(float(np.finfo(self.dtype).max), LARGEST_DRAWN) if is_float else np.iinfo(self.dtype).max
        least = -most if is_float or self.quantity.nanoseconds else np.iinfo(self.dtype).min  # the lowest int64 is NaT
        low = least if self.low is None else max(self.low, least)
        high = most if self.high is None else min(self.high, most)
        low, high = (float(low), float(high)) if is_float else (math.ceil(low), math.floor(high))
        if low > high and is_float:
            low, high = 1, 0
        elif low > high:  # the limits still tell the values below from those above
            low = min(low, most)
            high = min(max(high, least), low - 1) if low > least else least
            low = max(low, high + 1)
        return np.array([low, high], self.dtype)

    def logged(self) -> Series:
        """The series of logarithms, for a log axis. It comes after `within`."""
        self.require_log()
        with np.errstate(all="ignore"):
            # The ends are rounded as the values were, so that a value which equals one stays in the range.
            stored = self.dtype if self.dtype.kind == "f" else np.float64
            ends = logarithms(np.array([float(end or 1) for end in (self.low, self.high)]).astype(stored))
        low, high = (
            None if given is None else Fraction(end if np.isfinite(end) else math.log10(given))
            for given, end in zip((self.low, self.high), ends.tolist(), strict=True)
        )
        quantity = replace(self.quantity, is_integer=False, is_log=True)
        return replace(self, quantity=quantity, dtype=np.dtype(np.float64), low=low, high=high)

    def require_log(self) -> None:
        name = quoted(self.quantity.name)
        if not self.holds_numbers:
            holds = "categories" if self.quantity.categories else "times"
            raise TypeError(f"{name} holds {holds}, and only numbers can have a log axis")
        for end in (end for end in (self.low, self.high) if end is not None and end <= 0):
            raise ValueError(
                f"a log axis cannot reach {float(end):g}, as the range of {name} does; None leaves it open"
            )

    def within(self, ends: Any) -> Series:
        """This series, limited to a range. `ends` is None, or a pair of which either may be None."""
        if ends is None:
            return self
        if not is_pair(ends):
            raise TypeError(f"the range of {quoted(self.quantity.name)} is a pair (low, high), not {ends!r}")
        if self.places is not None:
            raise TypeError(f"{quoted(self.quantity.name)} holds categories, which have no range; use m.filter")
        keeps = isinstance(ends[0], float) and ends[0] == -math.inf, isinstance(ends[1], float) and ends[1] == math.inf
        low, high = (None if end is None or kept else self._exactly(end) for end, kept in zip(ends, keeps, strict=True))
        if low is not None and high is not None and low >= high:
            raise ValueError(f"a range goes from a lower end to a higher, not from {ends[0]} to {ends[1]}")
        return replace(self, low=low, high=high, keeps_extremes=keeps)

    def _exactly(self, end: Any) -> Fraction:
        name, tick = quoted(self.quantity.name), self.quantity.nanoseconds
        if tick and (type := self.side_type):
            with suppress(TypeError, ValueError):
                if not isinstance(end, numbers.Real) and not np.isnat(time := as_time(end, type)):
                    time = local_times(np.array([time]), type.zone)[0]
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
    """The series for a column's name or position, or for the name of a side column."""
    if (column := view.place_or_side(key, "an axis")) is None:
        side = view.side(key)
        tick = _nanoseconds(side.dtype) if side.dtype.kind == "M" else None
        is_exact = tick or (side.dtype.kind == "i" and not side._labels.has_gaps)
        quantity = Quantity(
            f"{key} (seconds)" if side.dtype.kind == "m" else key, side.dtype.kind in "iu", nanoseconds=tick
        )
        return Series(quantity, np.dtype(np.int64 if is_exact else np.float64), side=key, side_type=side._labels.type)
    alone = view.select(columns=column)  # so that a million names need not be made
    (name,), dtype = alone.names, kernel_dtype(view.own_dtype(column))
    categories = alone.categories.get(name, ())
    return Series(Quantity(name, dtype.kind != "f" or bool(categories), categories), dtype, column)


def axis_named(view: View, key: Any) -> Series:
    """`series_named`, with categories in the order of their texts, and with the rows' numbers for None."""
    series = ROW_NUMBERS if key is None else series_named(view, key)
    if not series.quantity.categories:
        return series
    order = view.order_of(series.quantity.name)
    return replace(series, quantity=replace(series.quantity, categories=order.in_order), places=order.ranks)


def logarithms(values: Array) -> Floats:
    """The logarithms to base 10, with NaN for zero as well as for what is negative."""
    return np.log10(values, out=np.full(len(values), np.nan), where=values > 0, dtype=np.float64)


def read_series(run: View, series: Sequence[Series], unloggable: Indices | None = None) -> list[Array]:
    """Each series' values in a run: in place where the store allows, and otherwise from one read of all the columns.

    `unloggable` gets, for each series, how many values had no logarithm as they are zero or negative.
    """
    columns = sorted({each.column for each in series if each.column is not None})
    if run.store.array is not None or not columns:
        values = {column: run.read(columns=column)[:, 0] for column in columns}
    else:
        values = dict(zip(columns, run.read(columns=columns).T, strict=True))

    def read(each: Series) -> Array:
        if each.column is not None:
            return values[each.column]
        if not each.side:
            return row_numbers(run)
        side = run.side(each.side)
        return _on_an_axis(side, each.dtype) if each.codes is None else each.codes.find([side._read()])

    found = list(map(read, series))
    for at in (at for at, each in enumerate(series) if each.quantity.is_log):
        if unloggable is not None:
            unloggable[at] += np.count_nonzero(found[at] <= 0)
        found[at] = logarithms(found[at])
    return [values.astype(each.dtype, copy=False) for values, each in zip(found, series, strict=True)]


def _on_an_axis(side: Index, dtype: DType) -> Array:
    """Times go by the clocks of their zone, and durations in seconds. A gap is NaN if `dtype` has that."""
    if side.dtype.hasobject:
        return spelled_numbers(side, "they have no place on an axis; leave x out for row numbers")
    column = side._read()
    if side.dtype.kind == "m":
        return np.asarray(column.values / np.timedelta64(1, "s"))
    if column.has_gaps and dtype.kind == "f":
        return np.where(column.is_missing(), np.nan, column.values)
    return local_times(column.values, side.zone)


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and np.shape(np.array(value, object))[:1] == (2,)


def _nanoseconds(dtype: DType) -> int:
    """The nanoseconds in one step of a datetime64 dtype."""
    return int(np.array(1, dtype).astype("M8[ns]").astype(np.int64))
