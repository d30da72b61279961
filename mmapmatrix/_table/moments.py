"""Column statistics, and the mergeable moments that they come from."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, counted
from mmapmatrix._base.wording import shortened, table_text
from mmapmatrix._native import kernels

_COUNT, _MEAN, _SQUARED_DEVIATIONS, _MIN, _MAX = range(5)


@dataclass(frozen=True, eq=False, repr=False)
class Stats:
    """What `Matrix.stats` gives: read-only arrays with one value a column.

    Args:
        columns: The names.
        count: How many values are not NaN. The measures below leave NaN out, and are NaN for categories.
        missing: How many are NaN.
        mean: Summed in float64.
        std: The standard deviation, with ddof 0.
        min: The lowest value.
        max: The highest value.

    >>> mm.open("homes.npy").stats.max.tolist()
    [4.0, 110.0, nan, 620.0]
    """

    columns: tuple[str, ...]
    count: Indices
    missing: Indices
    mean: Floats
    std: Floats
    min: Floats
    max: Floats

    def _without_measures_of(self, places: Sequence[int]) -> Stats:
        """These statistics, with only the counts for some columns."""
        is_blank = np.isin(np.arange(len(self.count)), places)
        measures: dict[str, Any] = {
            name: np.where(is_blank, np.nan, getattr(self, name)) for name in ("mean", "std", "min", "max")
        }
        for values in measures.values():
            values.flags.writeable = False
        return replace(self, **measures)

    def __repr__(self) -> str:
        width, measures = len(self.columns), (self.mean, self.std, self.min, self.max)
        rows = [["column", "count", "missing", "mean", "std", "min", "max"]]
        for at in range(width) if width <= 16 else [*range(8), -1, *range(width - 4, width)]:
            counts = f"{self.count[at]:,}", f"{self.missing[at]:,}"
            cells = [shortened(self.columns[at], 24), *counts, *(f"{each[at]:.6g}" for each in measures)]
            rows.append(["…"] * 7 if at < 0 else cells)
        return f"Stats of {counted(width, 'column')}\n{table_text(rows, left=1)}"


@dataclass(eq=False)
class Moments:
    """Each column's count, mean, sum of squared deviations, minimum and maximum, over `rows` rows."""

    rows: int
    table: Floats

    @classmethod
    def empty(cls, columns: int) -> Moments:
        return cls.of(np.empty((0, columns)))

    @classmethod
    def of(cls, values: Array) -> Moments:
        if values.dtype.kind == "c":
            raise TypeError("complex numbers have no column statistics")
        if values.dtype.kind == "b" or values.dtype.itemsize > 8:
            values = values.astype(np.float64)
        table = np.empty((5, values.shape[1]))
        kernels.measure_moments(np.ascontiguousarray(values), table)
        return cls(len(values), table)

    @classmethod
    def merged(cls, columns: int, parts: Iterable[Moments]) -> Moments:
        return functools.reduce(cls.merge, parts, cls.empty(columns))

    def merge(self, other: Moments) -> Moments:
        """Take in the rows of `other`, by the pairwise update of Chan, Golub and LeVeque (1983), and return self."""
        kernels.merge_moments(self.table, other.table)
        self.rows += other.rows
        return self

    def pooled(self) -> Moments:
        """The moments of all the columns' values together, as one column."""
        table = self.table
        while table.shape[1] > 1:
            half = table.shape[1] // 2
            merged = table[:, :half].copy()
            kernels.merge_moments(merged, np.ascontiguousarray(table[:, half : 2 * half]))
            table = np.hstack([merged, table[:, 2 * half :]])
        return Moments(self.rows * self.table.shape[1], table)

    def pick(self, columns: Indices) -> Moments:
        return Moments(self.rows, np.ascontiguousarray(self.table[:, columns]))

    def to_stats(self, columns: tuple[str, ...]) -> Stats:
        count = self.table[_COUNT].astype(np.int64)
        std = np.sqrt(self.table[_SQUARED_DEVIATIONS] / np.maximum(count, 1))
        measures = (self.table[_MEAN], std, self.table[_MIN], self.table[_MAX])
        arrays: list[Array] = [count, self.rows - count]
        arrays += [np.where(count > 0, values, np.nan) for values in measures]
        for array in arrays:
            array.flags.writeable = False
        return Stats(columns, *arrays)
