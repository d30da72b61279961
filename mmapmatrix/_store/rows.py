"""Row maps: which rows of a store a view has, and in what order."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Indices, cached_property, unknown_column
from mmapmatrix._base.permutations import digest_of
from mmapmatrix._native import kernels


class RowMap(ABC):
    """A function from positions 0, 1, ... to rows. Callers check their positions first."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: Indices) -> Indices:
        """The rows at `positions`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that tells this map from others, the same in every process and release."""

    @property
    @abstractmethod
    def spread(self) -> Fraction | None:
        """The average distance from one of its rows to the next. None unless the rows rise strictly."""

    def pick(self, positions: RowMap) -> RowMap:
        """The map that goes through `positions` and then through this one."""
        return ComposedRows(self, positions)

    def between(self, start: int, stop: int) -> Indices:
        return self.take(np.arange(start, stop))

    def count_below(self, rows: Indices) -> Indices:
        """How many of our rows are below each of `rows`. Ours must rise."""
        counts = np.zeros(len(rows), np.int64)
        for bit in reversed(range(len(self).bit_length())):
            more = np.minimum(counts + (1 << bit), len(self))
            counts = np.where(self.take(more - 1) < rows, more, counts)
        return counts


@dataclass(frozen=True)
class RowRange(RowMap):
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Indices) -> Indices:
        if (self.rows.start, self.rows.step) == (0, 1):
            return positions
        return positions * self.rows.step + self.rows.start

    def fingerprint(self) -> str:
        return f"{self.rows.start}+{len(self)}*{self.rows.step}"

    @property
    def spread(self) -> Fraction | None:
        return Fraction(self.rows.step) if self.rows.step > 0 else None

    def count_below(self, rows: Indices) -> Indices:
        return np.clip(-((self.rows.start - rows) // self.rows.step), 0, len(self))

    def pick(self, positions: RowMap) -> RowMap:
        if isinstance(positions, RowRange):
            return RowRange(self.rows[positions.slice])
        if isinstance(positions, RowList):
            return RowList(self.take(positions.rows))
        return positions if (self.rows.start, self.rows.step) == (0, 1) else super().pick(positions)

    @property
    def slice(self) -> slice:
        if not self.rows:
            return slice(0, 0)
        return slice(self.rows.start, self.rows.stop if self.rows.stop >= 0 else None, self.rows.step)


@dataclass(frozen=True, eq=False)
class RowList(RowMap):
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Indices) -> Indices:
        return self.rows[positions]

    def fingerprint(self) -> str:
        return digest_of(self.rows)

    @property
    def spread(self) -> Fraction | None:
        if not len(self) or (self.rows[1:] <= self.rows[:-1]).any():
            return None
        return Fraction(int(self.rows[-1] - self.rows[0]) + 1, len(self))

    def pick(self, positions: RowMap) -> RowMap:
        if isinstance(positions, RowRange):
            return RowList(self.rows[positions.slice])
        return RowList(self.rows[positions.rows]) if isinstance(positions, RowList) else super().pick(positions)


@dataclass(frozen=True, eq=False)
class ComposedRows(RowMap):
    outer: RowMap
    inner: RowMap

    def __len__(self) -> int:
        return len(self.inner)

    def take(self, positions: Indices) -> Indices:
        return self.outer.take(self.inner.take(positions))

    def fingerprint(self) -> str:
        return f"{self.outer.fingerprint()}[{self.inner.fingerprint()}]"

    @property
    def spread(self) -> Fraction | None:
        outer, inner = self.outer.spread, self.inner.spread
        return None if outer is None or inner is None else outer * inner

    def pick(self, positions: RowMap) -> RowMap:
        return ComposedRows(self.outer, self.inner.pick(positions))


@dataclass(frozen=True, eq=False)
class RowMask(RowMap):
    """The rows whose bits are set: bit `row % 64` of word `row // 64`."""

    words: NDArray[np.uint64]

    @classmethod
    def smallest(cls, words: NDArray[np.uint64]) -> RowMap:
        """The rows of a mask, in whichever map takes the least memory."""
        mask = cls(words)
        first, last = mask.take(np.array([0, len(mask) - 1])).tolist() if len(mask) else (0, -1)
        if last - first + 1 == len(mask):
            return RowRange(range(first, last + 1))
        return RowList(mask.between(0, len(mask))) if len(mask) < len(words) else mask

    def __len__(self) -> int:
        return len(self._native)

    def take(self, positions: Indices) -> Indices:
        rows = np.empty(len(positions), np.int64)
        self._native.find(positions, rows)
        return rows

    def fingerprint(self) -> str:
        return "mask:" + digest_of(self.words, "<u8")

    @property
    def spread(self) -> Fraction:
        first, last = self.take(np.array([0, len(self) - 1])).tolist()
        return Fraction(last - first + 1, len(self))

    @cached_property
    def _native(self) -> kernels.Mask:
        return kernels.Mask(self.words)


@dataclass(frozen=True, eq=False)
class RowRuns(RowMap):
    """Runs of consecutive rows, which rise."""

    firsts: Indices
    lengths: Indices

    @classmethod
    def smallest(cls, words: NDArray[np.uint64]) -> RowMap:
        """The rows of a `RowMask`, as runs where those take less memory."""
        changes = np.append(words, np.uint64(0))
        changes ^= changes << np.uint64(1)
        changes[1:] ^= words >> np.uint64(63)
        edges = RowMask(changes)
        if not 2 < len(edges) < len(words) // 4:
            return RowMask.smallest(words)
        firsts, stops = edges.between(0, len(edges)).reshape(-1, 2).T
        return cls(firsts.copy(), stops - firsts)

    def __len__(self) -> int:
        return len(self._native)

    def take(self, positions: Indices) -> Indices:
        rows = np.array(positions, np.int64)
        self._native.look_up(rows)
        return rows

    def fingerprint(self) -> str:
        return "runs:" + digest_of(np.append(self.firsts, self.lengths))

    @property
    def spread(self) -> Fraction:
        return Fraction(int(self.firsts[-1] + self.lengths[-1] - self.firsts[0]), len(self))

    @cached_property
    def _native(self) -> kernels.Runs:
        return kernels.Runs(self.firsts, self.lengths)


# ---- Turning what a user puts between brackets into checked positions.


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


def is_slice_of_names(key: Any) -> bool:
    return type(key) is slice and (isinstance(key.start, str) or isinstance(key.stop, str))


def listed_if_set(key: Any) -> Any:
    """A set as a list, for an argument in which the order of the columns does not matter."""
    return list(key) if isinstance(key, Set) else key


def positions(key: Any, length: int, axis: str = "row") -> RowMap:
    """An integer, slice, integer array or mask as a map into `range(length)`."""
    if key is Ellipsis:
        return RowRange(range(length))
    if isinstance(key, slice):
        if is_slice_of_names(key):
            raise TypeError(
                "rows are sliced by position; for a range of labels use m.filter({name: slice(low, high)}), and for "
                f"one of columns m[:, {key.start!r}:{key.stop!r}]"
            )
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
    """Some places as a slice if they are consecutive, so that picking them copies nothing."""
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places


def _check_bounds(lowest: int, highest: int, length: int, axis: str) -> None:
    if lowest < -length or highest >= length:
        index = lowest if lowest < -length else highest
        raise IndexError(f"{axis} {index} is out of range for {length:,} {axis}s")
