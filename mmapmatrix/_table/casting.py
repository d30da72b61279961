"""Changing the dtype of numbers without changing a number in silence."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import MOST_OF_A_KIND, Array, DType, Indices, Mask, WarningKind, listed, quoted, warn
from mmapmatrix._native import kernels


class Unfit(ValueError):
    """A value that cannot be stored. `row` and `column` are its place in the batch."""

    def __init__(self, reason: str, row: int = 0, column: int = 0) -> None:
        super().__init__(reason)
        self.row = row
        self.column = column

    def placed(self, first_row: int, name: str) -> "UnfitCell":
        return UnfitCell(first_row + self.row, name, str(self))


class UnfitCell(ValueError):
    """An Unfit with its place in the whole table. Its `args` are the row, the column's name and the reason."""

    def __str__(self) -> str:
        row, column, reason = self.args
        return f"row {row:,}, column {quoted(column)}: {reason}"

    def after(self, rows: int) -> "UnfitCell":
        """This error, for a table that has so many more rows above it."""
        return UnfitCell(rows + self.args[0], *self.args[1:])


def storable_dtype(dtype: DTypeLike) -> DType:
    """`dtype` as a NumPy dtype, if a matrix can be written in it."""
    if isinstance(dtype, Mapping):
        raise ValueError(
            "a matrix has one dtype for all its columns, not one for each; choose one that holds them all, "
            "such as 'float64', and keep a column in its own type with side_columns"
        )
    try:
        resolved = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = None
    if resolved is None or resolved.kind not in "fiu" or resolved.itemsize > 8 or not resolved.isnative:
        raise ValueError(f"dtype is float16, float32, float64, or int or uint of 8, 16, 32 or 64 bits, not {dtype!r}")
    return np.dtype(resolved.str)


def cast_rows(values: Array, dtype: DType) -> tuple[Array, list[int]]:
    """`values` in `dtype`, and the columns in which a whole number was rounded. Raises Unfit."""
    if values.dtype.kind not in "biuf":
        raise TypeError(f"rows must be real numbers, not of dtype {values.dtype}")
    if values.dtype == dtype:
        return np.ascontiguousarray(values), []

    def outside(value: Any) -> str:
        return f"is outside {dtype}; {_wider_dtype_advice(value, dtype)}"

    with np.errstate(all="ignore"):
        result = values.astype(dtype, order="C", copy=False)
        if values.dtype.kind == "b" or not values.size:
            return result, []
        if dtype.kind != "f":
            _refuse(_outside(values, dtype), values, outside)
            _refuse(result != values, values, lambda _: f"is not a whole number; choose a float dtype, not {dtype}")
            return result, []
        large = np.abs(result) >= 2.0 ** (np.finfo(dtype).nmant + 1)
        if not large.any():
            return result, []
        _refuse(np.isinf(result) & np.isfinite(values), values, outside)
        rounded = large & (result.astype(values.dtype) != values)
        if values.dtype.kind == "f":  # beyond this size every float is whole, and none is an id
            rounded &= (values == np.trunc(values)) & (np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1))
        else:
            rounded |= _outside(result, values.dtype)
    return result, np.flatnonzero(rounded.any(axis=0)).tolist()


def _outside(values: Array, dtype: DType) -> Mask:
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":  # both bounds are powers of two, which a float holds exactly
        wide = values.astype(np.promote_types(values.dtype, np.float64))
        return np.asarray((wide < float(limits.min)) | (wide >= float(limits.max + 1)))
    own = np.iinfo(values.dtype)
    return np.asarray((values < max(limits.min, own.min)) | (values > min(limits.max, own.max)))


def _refuse(unfit: Mask, values: Array, reason: Callable[[Any], str]) -> None:
    if unfit.any():
        row, column = divmod(int(unfit.argmax()), values.shape[1])
        raise Unfit(f"{values[row, column]} {reason(values[row, column])}", row, column)


@dataclass
class RoundingWarner:
    """Warns of columns with rounded whole numbers: once for each, as soon as it is seen."""

    dtype: DType
    seen: set[int] = field(default_factory=set)
    count: int = 0

    def note(self, rounded: Iterable[int], columns: Sequence[str]) -> None:
        fresh = sorted(set(rounded) - self.seen)
        self.seen.update(fresh)
        if not fresh or self.count == MOST_OF_A_KIND:  # a wide table of counts would give one a batch
            return
        self.count += 1
        wider = "dtype='int64'" if self.dtype.itemsize == 8 else "dtype='float64'"
        warn(
            WarningKind.ROUNDED_INTEGERS,
            f"{self.dtype} cannot hold every whole number in {listed([columns[at] for at in fresh])} exactly, "
            f"so some were rounded; for ids or timestamps use {wider}, or keep them exact with side_columns",
        )


def loses_digits(values: Array) -> list[int]:
    """The columns in which float32 would change a value."""
    if values.dtype.itemsize <= 2 or values.dtype == np.float32 or not values.size:
        return []
    if values.dtype.kind in "iu" and int(values.min()) >= -(2**24) and int(values.max()) <= 2**24:
        return []
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
        is_changed = (narrow.astype(values.dtype) != values) & (values == values)
        if values.dtype.kind in "iu":
            is_changed |= _outside(narrow, values.dtype)
    return list(np.flatnonzero(is_changed.any(axis=0)).tolist())


def may_print_short(values: Array) -> Mask:
    """Which cells have a short decimal, such as 1234567.25, of which float32's shortest spelling drops a digit."""
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        is_short = (np.abs(wide) >= 16) & (wide * 64 % 1 == 0) & (wide.astype(np.float32) == wide)
    is_short[is_short] = _printed(wide[is_short]) != wide[is_short]
    return np.asarray(is_short)


def loses_in_print(values: Array) -> list[int]:
    """The columns of some float64 that float32 holds, but would not give back in a CSV.

    Rows that have the full digits of any float32 were float32 to begin with, and so lose nothing.
    """
    is_short = may_print_short(values)
    if not is_short.any() or (~is_short & (_printed(values) != values) & (np.abs(values) < 2**53)).any():
        return []
    return list(np.flatnonzero(is_short.any(axis=0)).tolist())


def _printed(values: Array) -> Array:
    """The value of each one's shortest spelling as a float32."""
    with np.errstate(over="ignore"):
        printed = np.array(values.astype(np.float32), np.float64, order="C")
    kernels.widen_as_written(printed.reshape(-1))
    return printed


def _wider_dtype_advice(value: Any, dtype: DType) -> str:
    """What to do about a value that is outside `dtype`. It names only a dtype that would hold it."""
    candidates = ("int64", "uint64") if dtype.kind in "iu" and np.isfinite(value) else ()
    if any(np.iinfo(name).min <= int(value) <= np.iinfo(name).max for name in candidates):
        if value < 0 and dtype.kind == "u":
            return "choose a signed dtype"
        return "choose a wider dtype" if value < 2**63 else "only uint64 holds it"
    if dtype != np.float64 and (not np.isfinite(value) or abs(value) <= np.finfo(np.float64).max):
        return "choose a wider dtype" if dtype.kind == "f" else "no integer dtype holds it, so choose float64"
    return "no dtype holds it, so rescale the column or leave it out"


def cast_masked(block: Array, dtype: DType, columns: Sequence[int]) -> tuple[Array, list[int]]:
    """`cast_rows` for these `columns` of a table, where a masked value is missing."""
    is_missing = np.ma.getmaskarray(block) if np.ma.is_masked(block) else None
    try:
        if is_missing is not None and dtype.kind != "f":
            raise missing_value(dtype, *divmod(int(is_missing.argmax()), len(columns)))
        values, rounded = cast_rows(np.asarray(np.ma.filled(block, 0)), dtype)
    except Unfit as unfit:
        raise Unfit(str(unfit), unfit.row, columns[unfit.column]) from None
    filled = values if is_missing is None else np.where(is_missing, dtype.type("nan"), values)
    return filled, [columns[at] for at in rounded]


def missing_value(dtype: DType, row: int, column: int) -> Unfit:
    return Unfit(f"this value is missing, which {dtype} cannot hold; choose a float dtype", row, column)


def as_int64(values: Array) -> tuple[Indices, Mask]:
    """`values` as int64, and which of them that holds exactly."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole, (whole == values) & ((whole < 0) == (values < 0))
