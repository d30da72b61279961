"""Turning what a user puts between brackets into checked positions."""

import operator
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, unknown_column
from mmapmatrix._matrix.rows import RowList, RowMap, RowRange


def is_scalar(key: Any) -> bool:
    """Whether `key` picks one row or column, and so drops that axis."""
    return isinstance(key, int | str | np.integer) or getattr(key, "ndim", None) == 0


def has_names(key: Any) -> bool:
    """Whether `key` is a column name or a list with some."""
    if isinstance(key, list | tuple):
        return any(isinstance(item, str) for item in key)
    if hasattr(key, "__array__") and np.ndim(key) == 1:
        items = np.asarray(key)
        return items.dtype.kind in "UT" or (items.dtype.hasobject and has_names(items.tolist()))
    return isinstance(key, str)


def listed_if_set(key: Any) -> Any:
    """For an argument in which the order of the columns does not matter."""
    return list(key) if isinstance(key, Set) else key


def positions(key: Any, length: int, axis: str = "row") -> RowMap:
    """An integer, slice, integer array or mask as a map into `range(length)`."""
    if key is Ellipsis:
        return RowRange(range(length))
    if isinstance(key, slice):
        picked = range(length)[key]
        return RowRange(picked if len(picked) > 1 else range(picked.start, picked.start + len(picked)))
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        index = operator.index(key)
        _check_bounds(index, index, length, axis)
        return RowRange(range(index % length, index % length + 1))
    if isinstance(key, Set):
        raise IndexError(f"{axis}s are picked in an order, so give a list and not a {type(key).__name__}")
    array = np.asarray(key)
    if array.dtype == bool and array.ndim == 1:
        if len(array) != length:
            raise IndexError(f"a mask of {len(array):,} values cannot pick among {length:,} {axis}s")
        return RowList(np.flatnonzero(array))
    if array.shape == (0,):
        return RowRange(range(0))
    if array.dtype.kind not in "iu" or array.ndim > 1:
        hint = "; for row labels use .loc" if axis == "row" and array.dtype.kind in "UM" else ""
        raise IndexError(
            f"{axis}s are picked by an integer, a slice, or a one-dimensional array of integers or booleans, "
            f"not by {array.dtype} of shape {array.shape}{hint}"
        )
    lowest = int(array.min())
    _check_bounds(lowest, int(array.max()), length, axis)
    indices = array.astype(np.int64).reshape(-1)  # a copy, so that the caller cannot change a view
    if lowest < 0:
        indices[indices < 0] += length
    return RowList(indices)


def column_positions(key: Any, by_name: Mapping[str, int], width: int) -> Indices:
    """Names, positions or a mix of them as positions."""
    if has_names(key):
        items = [key] if isinstance(key, str) else list(key)
        for item in items:
            if isinstance(item, str) and item not in by_name:
                raise KeyError(unknown_column(item, by_name))
        key = [by_name[item] if isinstance(item, str) else item for item in items]
    picked = positions(key, width, "column")
    return picked.between(0, len(picked))


def as_slice(places: Indices) -> slice | Indices:
    """A slice where they are consecutive, so that picking them copies nothing."""
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places


def _check_bounds(lowest: int, highest: int, length: int, axis: str) -> None:
    if lowest < -length or highest >= length:
        index = lowest if lowest < -length else highest
        raise IndexError(f"{axis} {index} is out of range for {length:,} {axis}s")
