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
from numpy.typing import NDArray

from mmapmatrix._base import Array, DType, Mask, config, quoted
from mmapmatrix._store.rows import RowMask, RowRange, as_slice
from mmapmatrix._store.store import scan_rows, span_of
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.side_columns import HeldColumn, SideType, kind_in_words, name_of_labels
from mmapmatrix._table.text_order import CategoryOrder, by_code
from mmapmatrix._view.advice import advise_on_column
from mmapmatrix._view.batches import NamedBatch, among_texts, tested
from mmapmatrix._view.given_times import Periods, ZoneMismatch, as_time, period_of
from mmapmatrix._view.index import Index, spelled_numbers
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_MAPPED_RUN_BYTES = 64 << 20  # a test touches a few columns, so short runs would be mostly overhead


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
    try:
        result = function(NamedBatch(run))
    except AttributeError as error:
        advise_on_column(error)
        raise
    mask = np.asarray(result.filled(False) if hasattr(result, "filled") else result)  # a missing value passes no test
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
    places = np.array([place for place, _ in of_columns], np.int64)
    # A span of columns is a view of a map, but between ours a wrapper may have some that it would have to compute.
    may_compute = view.store.wrapped or view.store.keeps_kinds
    read = np.unique(places) if may_compute else np.array(span_of(places), np.int64)
    picked, within = view.select(columns=as_slice(read)), np.searchsorted(read, places).tolist()

    def test(run: View) -> Mask:
        mask = np.ones(len(run), bool)
        if of_columns:
            values = picked.with_rows(run.rows).read_as_written()
            for at, (_, passes) in zip(within, of_columns, strict=True):
                mask &= passes(values[:, at])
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
    if isinstance(wanted, slice):
        signs = [(compare, order.signs_against(bound)) for compare, bound in _bounds(name, wanted)]
        return lambda codes: np.all([codes == codes, *(compare(of(codes), 0) for compare, of in signs)], axis=0)
    given = _several(wanted)
    present = [value for value in given if not _is_missing(value)]
    found = [code for value in present for code in order.codes_of(value, must_exist=True)]
    if len(found) == len(given) == len(present) == 1:
        return lambda codes: np.asarray(codes == found[0])
    is_wanted = np.zeros(len(order.texts), bool)
    is_wanted[found] = True
    return lambda codes: by_code(is_wanted, codes, len(present) < len(given))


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
    if bounds is not None and kind != "M":
        return partial(_within, bounds)
    if bounds is not None:
        start, end = (None if bound is None else as_time(bound, type) for bound in (wanted.start, wanted.stop))
        has_value = _in_periods(Periods([(start, end)], index.dtype))
    elif kind == "M":
        has_value = _in_periods(Periods.of(given, type))
    else:
        has_value = among_texts(given) if kind == "O" else _among_numbers(index, given)

    return partial(
        tested, test=(lambda column: has_value(column) | column.is_missing()) if wants_missing else has_value
    )


def _in_periods(periods: Periods) -> Callable[[HeldColumn], Mask]:
    return lambda column: periods.contain(column.values)


def _among_numbers(index: Index, values: list[Any]) -> Callable[[HeldColumn], Mask]:
    exact, is_possible = index._as_labels(values)
    table = KeyTable.of([exact[is_possible]])
    return lambda column: table.has([column.values])


def _is_time(value: Any, type: SideType) -> bool:
    try:
        period = period_of(value, type)
        return not np.isnat(period[0] if period else as_time(value, type))
    except ZoneMismatch:
        raise
    except (ValueError, TypeError):
        return False
