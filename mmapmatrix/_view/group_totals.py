"""The running totals of groups, from which one statistic of some columns follows.

Totals are groups × fields × columns, as `_native/keys/totals.hpp` lays them out. Zeros stand for no rows.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask, quoted
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import Total
from mmapmatrix._table.side_columns import SideType, gap_value

Statistic = Literal["count", "sum", "mean", "std", "min", "max"]

_TOTALS = {"std": Total.spread, "min": Total.least, "max": Total.most}
_SAMPLED_ROWS = 64
_LOW_BITS = (1 << 32) - 1


class Totalling:
    """How some columns of one type are added up for a statistic."""

    def __init__(
        self, statistic: Statistic, names: list[str], type: SideType, has_gaps: bool, is_weighted: bool
    ) -> None:
        self.statistic, self.names, self.type, self._is_weighted = statistic, names, type, is_weighted
        self._are_times = type.dtype.kind in "Mm"
        self._has_gaps = has_gaps or self._are_times
        # Times lie far from zero, so a running mean of them keeps digits that a sum would lose.
        self._total = Total.spread if self._are_times and statistic == "mean" else _TOTALS.get(statistic, Total.sum)
        self._is_exact = type.dtype.kind != "f" and (
            statistic in ("min", "max") or (statistic == "sum" and not is_weighted)
        )
        has_third = self._total == Total.spread or (self._total == Total.sum and self._is_exact)
        self._shape = 2 + has_third, len(names)

    @property
    def bytes_a_group(self) -> int:
        return 8 * self._shape[0] * self._shape[1]

    def zeros(self, groups: int) -> Array:
        return np.zeros((groups, *self._shape), np.int64 if self._is_exact else np.float64)

    def for_kernel(self, cells: Array, columns: Indices) -> tuple[Array, Indices]:
        """Our columns of some cells in a dtype that the kernel takes, with no copy if they have one."""
        cells = cells.view({"b": np.uint8, "M": np.int64, "m": np.int64}.get(cells.dtype.kind, cells.dtype))
        if self._is_exact or cells.dtype in (np.float32, np.float64):
            return cells, columns
        cells = cells if np.array_equal(columns, np.arange(cells.shape[1])) else cells.take(columns, 1)
        values = cells.astype(np.float32 if cells.itemsize <= 2 else np.float64)
        if self._has_gaps:
            values[cells == gap_value(cells.dtype)] = np.nan
        return values, np.arange(len(columns))

    def add(self, totals: Array, groups: Indices, values: tuple[Array, Indices], weights: Floats | None) -> None:
        """Add some rows, whose values come from `for_kernel`."""
        kernels.add_to_groups(self._total, *values, groups, weights, self._has_gaps, totals)

    def totals_by_key(
        self, key: Array, likely: range, values: tuple[Array, Indices], weights: Floats | None
    ) -> tuple[Indices, Array] | None:
        """The keys of some rows, rising, and their totals. None if a key is neither `likely` nor missing."""

        def added(total: Total, totals: Array) -> tuple[Indices, Indices, Array] | None:
            sizes = np.zeros(len(totals), np.int64)
            if not kernels.add_by_key(total, *values, key, likely.start, weights, self._has_gaps, totals, sizes):
                return None
            seen = np.flatnonzero(sizes[:-1])
            return seen + likely.start, sizes[seen], totals.take(seen, 0)

        if self._total == Total.sum and not self._is_exact and weights is None and _seem_complete(*values):
            if (found := added(Total.bare_sum, np.zeros((len(likely) + 1, 1, len(self.names))))) is None:
                return None
            keys, sizes, sums = found
            if not np.isnan(sums).any():
                return keys, np.concatenate([np.broadcast_to(sizes[:, None, None], sums.shape), sums], axis=1)
        found = added(self._total, self.zeros(len(likely) + 1))
        return found and (found[0], found[2])

    def merge(self, totals: Array, groups: Indices, later: Array) -> None:
        """Add the totals of later rows to those of these groups, of which each is there once."""
        earlier = totals[groups]
        with np.errstate(all="ignore"):
            merged = earlier + later
            if self._total == Total.spread:  # the pairwise update of Chan, Golub and LeVeque (1979)
                has_later = later[:, 0] > 0
                share = np.where(has_later, later[:, 0] / merged[:, 0], 0)
                step = np.where(has_later, later[:, 1] - earlier[:, 1], 0)
                merged[:, 1] = earlier[:, 1] + step * share
                merged[:, 2] += step * (earlier[:, 0] * share) * step
            elif self._total != Total.sum:
                ours, theirs = self._extremes(earlier), self._extremes(later)
                is_better = theirs > ours if self._total == Total.most else theirs < ours
                is_replaced = (earlier[:, 0] == 0) | (is_better & (later[:, 0] > 0))
                merged[:, 1] = np.where(is_replaced, later[:, 1], earlier[:, 1])
        totals[groups] = merged

    def result(self, totals: Array) -> tuple[Array, Mask]:
        """The statistic as groups × columns, and where a group has too few values for it."""
        weight, statistic = totals[:, 0], self.statistic
        if statistic == "count":
            return weight.astype(np.float64 if self._is_weighted else np.int64), np.zeros(weight.shape, bool)
        if statistic == "sum":
            values = self._exact_sums(totals) if self._is_exact else totals[:, 1].copy()
            return self._typed(values), np.zeros(weight.shape, bool)
        is_missing = weight <= (statistic == "std")
        if statistic in ("min", "max"):
            return self._extremes(totals).astype(self.type.dtype), is_missing
        with np.errstate(all="ignore"):
            if statistic == "std":
                values = np.sqrt(totals[:, 2] / (weight - 1))
            else:
                values = totals[:, 1].copy() if self._are_times else totals[:, 1] / weight
        values[is_missing] = 0
        return self._typed(values), is_missing

    def _extremes(self, totals: Array) -> Array:
        return totals[:, 1].view(np.uint64) if self.type.dtype == np.uint64 else totals[:, 1]

    def _exact_sums(self, totals: Array) -> Array:
        high, dtype = totals[:, 2] + (totals[:, 1] >> 32), np.dtype("u8" if self.type.dtype.kind == "u" else "i8")
        is_beyond = (high >> 32 if dtype.kind == "u" else (high + (1 << 31)) >> 32) != 0
        if is_beyond.any():
            name = quoted(self.names[int(is_beyond.any(axis=0).argmax())])
            raise OverflowError(f"a group's sum of {name} does not fit in {dtype}; its mean and count have its size")
        return np.asarray(high << 32 | totals[:, 1] & _LOW_BITS).view(dtype)

    def _typed(self, values: Array) -> Array:
        """Numbers that count the unit of our times, as times or durations. Others stay as they are."""
        if not self._are_times:
            return values
        unit, count = np.datetime_data(self.type.dtype)
        dtype: DType = np.dtype(f"{'m' if self.statistic == 'std' else self.type.dtype.kind}8[{count}{unit}]")
        if values.dtype.kind == "f" and np.promote_types(dtype, f"{dtype.kind}8[us]") != dtype:
            values, dtype = values * _microseconds_in(f"m8[{count}{unit}]"), np.dtype(f"{dtype.kind}8[us]")
        if values.dtype.kind == "f" and np.abs(values).max(initial=0) >= 2.0**63:
            raise OverflowError(f"a group's {self.statistic} of {quoted(self.names[0])} does not fit in {dtype}")
        return np.asarray(np.rint(values) if values.dtype.kind == "f" else values, np.int64).view(dtype)


def _seem_complete(cells: Array, columns: Indices) -> bool:
    """Whether a sample of the rows has no NaN in these columns."""
    return not np.isnan(cells[:: len(cells) // _SAMPLED_ROWS + 1][:, columns]).any()


def _microseconds_in(dtype: Any) -> int:
    return int(np.array(1, dtype).astype("m8[us]").view(np.int64))
