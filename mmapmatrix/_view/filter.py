"""`Matrix.filter`: one scan that leaves a bit for each row."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmapmatrix._base import Array, DType, Mask, config, quoted
from mmapmatrix._store.rows import RowMask, RowRange, has_names
from mmapmatrix._store.store import scan_rows
from mmapmatrix._table.side_columns import SideType, kind_in_words, name_of_labels
from mmapmatrix._table.text_order import CategoryOrder
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.given_times import ZoneMismatch, as_time, period_of, within
from mmapmatrix._view.index import Index, spelled_numbers
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_MAPPED_RUN_BYTES = 64 << 20  # a test touches a few columns, so short runs would be mostly overhead


class NamedBatch:
    """What a condition's function gets: some rows, as an array that also takes a column's name."""

    def __init__(self, run: View) -> None:
        self._run, self._values = run, run.read_as_written()
        self.shape, self.dtype, self.columns = run.shape, run.dtype, run.names

    def __getitem__(self, key: Any) -> Any:
        run = self._run
        is_one_column = isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], int | np.integer)
        if is_one_column and run.categories and (name := run.names[key[1]]) in run.categories:
            return self[name][key[0]]
        if not has_names(key):
            return self._values[key]
        if run.is_side(key):
            return run.index if run.names_labels(key) else TimeColumn.of(run.side(key))
        places = run.places_of(key)
        if not isinstance(key, str):
            return self._values[:, places]
        column = self._values[:, places[0]]
        if key in run.categories:
            return CodedColumn.of(column, run.order_of(key), is_strict=True)
        return column.astype(run.own_dtype(places[0]), copy=False)

    def __len__(self) -> int:
        return len(self._run)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._values.astype(dtype or self.dtype, copy=bool(copy))


def filtered(view: View, condition: Any) -> View:
    step = scan_rows(view.store)
    if isinstance(condition, Mapping):
        test = all_of(view, condition)
        is_in_place = view.store.array is not None and isinstance(view.rows, RowRange)
        if is_in_place and not any(view.is_side(name) for name in condition):
            step = min(_MAPPED_RUN_BYTES // view.store.row_bytes + 1, 1 << 20)
    elif callable(condition):
        test = partial(_ask, condition)
    else:
        raise TypeError(
            "filter takes a dict from columns to values, lists or slices, or a function from a batch to a mask; "
            "for a mask that you have, use m.select(mask)"
        )
    return kept_rows(view, test, step, "filtering")


def kept_rows(view: View, test: Test, step: int, doing: str) -> View:
    """The rows that pass `test`, which gets about `step` of them at a time."""
    return view.with_rows(view.rows.pick(RowMask.smallest(passing_rows(view, test, step, doing))))


def passing_rows(view: View, test: Test, step: int, doing: str) -> NDArray[np.uint64]:
    """The rows that pass `test`, as the words of a `RowMask`."""
    words = np.zeros(-(-len(view) // 64), "<u8")
    step = -(-step // 8) * 8  # so that each run has whole bytes
    scan_into(
        words.view(np.uint8),
        view,
        lambda run: np.packbits(test(run), bitorder="little"),
        doing,
        step=step,
        run_bytes=config().scan_bytes,
    )
    return words


def _ask(function: Callable[[NamedBatch], Any], run: View) -> Mask:
    mask = np.asarray(function(NamedBatch(run)))
    if mask.dtype != bool or mask.shape != (len(run),):
        raise TypeError(
            f"the condition must give one boolean for each of the batch's {len(run):,} rows, "
            f"not {mask.dtype} of shape {mask.shape}"
        )
    return mask


# ---- From a dict of columns and wanted values to the test that `m.filter` runs on each run of rows.

Test = Callable[[View], Mask]


def all_of(view: View, condition: Mapping[Any, Any]) -> Test:
    """The test for a dict of conditions. Every one of them is checked now, before any row is read."""
    of_sides, of_columns = [], []
    for key, wanted in condition.items():
        _refuse_mask(key, wanted, len(view))
        if (place := view.place_or_side(key, "a key of the condition")) is None:
            of_sides.append((key, _label_test(view.side(key), wanted)))
            continue
        name = view.names[place]
        make = (
            partial(_category_test, view.order_of(name))
            if name in view.categories
            else partial(_number_test, view.own_dtype(place))
        )
        of_columns.append((place, make(name, wanted)))
    span = (
        slice(min(place for place, _ in of_columns), max(place for place, _ in of_columns) + 1) if of_columns else None
    )

    def test(run: View) -> Mask:
        mask = np.ones(len(run), bool)
        if span:
            values = run.select(columns=span).read_as_written()
            for place, passes in of_columns:
                mask &= passes(values[:, place - span.start])
        for name, has_value in of_sides:
            mask &= has_value(run.side(name))
        return mask

    return test


def _refuse_mask(key: Any, wanted: Any, rows: int) -> None:
    items = list(islice(wanted, 3)) if _is_several(wanted) and not isinstance(wanted, Iterator) else []
    is_long = len(items) > 2 or (len(items) == rows and hasattr(wanted, "dtype"))
    if items and is_long and all(isinstance(item, bool | np.bool_) for item in items):
        raise TypeError(f"the condition for {key!r} is a mask, where values of that column belong; use m.select(mask)")


def _bounds(name: str, wanted: slice) -> list[tuple[Callable[[Any, Any], Any], Any]]:
    if wanted.step is not None:
        raise ValueError(f"the slice for {quoted(name)} is a range of values, and so takes no step")
    pairs = (operator.ge, wanted.start), (operator.lt, wanted.stop)
    return [(compare, bound) for compare, bound in pairs if bound is not None]


def _within(bounds: list[tuple[Callable[[Any, Any], Any], Any]], values: Any) -> Mask:
    mask: Mask = bounds[0][0](values, bounds[0][1]) if bounds else np.ones(len(values), bool)
    return mask & _within(bounds[1:], values) if len(bounds) > 1 else mask


def _is_several(wanted: Any) -> bool:
    return isinstance(wanted, Iterable) and not isinstance(wanted, str) and getattr(wanted, "ndim", 1) > 0


def _several(wanted: Any) -> list[Any]:
    return list(wanted) if _is_several(wanted) else [wanted[()] if isinstance(wanted, np.ndarray) else wanted]


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and np.isnan(value))


def _number_test(dtype: DType, name: str, wanted: Any) -> Callable[[Array], Mask]:
    """The test for a column of numbers. A float is rounded as stored, so that 0.1 finds the float32 written as 0.1."""
    bounds = _bounds(name, wanted) if isinstance(wanted, slice) else None
    given = _several(wanted) if bounds is None else [bound for _, bound in bounds]
    for value in given:
        if not isinstance(value, numbers.Real | np.bool_) and not (value is None and bounds is None):
            raise TypeError(f"{quoted(name)} holds numbers, so it cannot be compared with {value!r}")
    with np.errstate(over="ignore"):
        if bounds is not None:
            return partial(_within, [(compare, _as_bound(bound, dtype)) for compare, bound in bounds])
        present = [value for value in given if not _is_missing(value)]
        stored = np.array([value for value in present if _can_hold(dtype, value)], dtype)
    wants_missing = len(present) < len(given) and dtype.kind == "f"

    def passes(column: Array) -> Mask:
        mask: Mask = column == stored[0] if len(stored) == 1 else np.isin(column, stored)
        return mask | np.isnan(column) if wants_missing else mask

    return passes


def _can_hold(dtype: DType, value: Any) -> bool:
    if dtype.kind in "fc":
        return bool(np.isfinite(dtype.type(value)) or math.isinf(value))
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return math.isfinite(value) and value == int(value) and low <= int(value) <= high


def _as_bound(bound: Any, dtype: DType) -> Any:
    """A bound in a column's dtype. For integers it is made whole, as a comparison with a float would round an int64."""
    if dtype.kind == "f":
        return dtype.type(bound)
    if not math.isfinite(bound):
        return bound
    return int(bound) if isinstance(bound, numbers.Integral) else math.ceil(bound)


def _category_test(order: CategoryOrder, name: str, wanted: Any) -> Callable[[Array], Mask]:
    codes: list[int | None] = []
    if isinstance(wanted, slice):
        passes = np.ones(len(order.texts), bool)
        for compare, bound in _bounds(name, wanted):
            passes &= order.compared(compare, bound)
        codes += np.flatnonzero(passes).tolist()
    for value in () if isinstance(wanted, slice) else _several(wanted):
        codes += [None] if _is_missing(value) else order.codes_of(value, must_exist=True)
    return _number_test(np.dtype(np.float64), name, codes)


def _label_test(index: Index, wanted: Any) -> Callable[[Index], Mask]:
    name, kind, type = name_of_labels(index.name), index.dtype.kind, index._labels.type
    bounds = _bounds(name, wanted) if isinstance(wanted, slice) else None
    if kind == "O" and bounds and all(isinstance(bound, numbers.Real) for _, bound in bounds):
        otherwise = f"they cannot be compared with {bounds[0][1]!r}"
        return lambda labels: _within(bounds, spelled_numbers(labels, otherwise))
    given = _several(wanted) if bounds is None else [bound for _, bound in bounds]
    present = [value for value in given if not _is_missing(value) and str(value) != "NaT"]
    wants_missing = bounds is None and len(present) < len(given)
    given = present if wants_missing else given
    for value in given:
        is_number = isinstance(value, numbers.Real)
        fits = {
            "O": isinstance(value, str),
            "M": not is_number and _is_time(value, type),
            "m": isinstance(value, timedelta | np.timedelta64),
        }
        if not fits.get(kind, is_number):
            holds = kind_in_words(index.dtype)
            raise TypeError(f"the values of {quoted(name)} are {holds}, so they cannot be compared with {value!r}")
    if bounds is not None:
        return partial(_within, bounds)
    # As in `loc`, a time given as text stands for its whole period.
    spans = [period_of(value, type) if kind == "M" else None for value in given]
    periods = [period for period in spans if period]
    exact, is_possible = index._as_labels([value for value, period in zip(given, spans, strict=True) if not period])
    wanted_set = set(exact[is_possible].tolist())

    def passes(labels: Index) -> Mask:
        mask = np.zeros(len(labels), bool)
        for piece in labels._pieces:
            some = labels[piece]
            mask[piece] = [label in wanted_set for label in some] if kind == "O" else np.isin(some, exact[is_possible])
            if wants_missing:
                mask[piece] |= labels._labels.read(labels._rows.between(piece.start, piece.stop)).is_missing()
            for period in periods:
                mask[piece] |= within(some, period)
        return mask

    return passes


def _is_time(value: Any, type: SideType) -> bool:
    try:
        period = period_of(value, type)
        return not np.isnat(period[0] if period else as_time(value, type))
    except ZoneMismatch:
        raise
    except (ValueError, TypeError):
        return False
