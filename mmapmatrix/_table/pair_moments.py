"""The mergeable moments of pairs of columns, each over the rows where both are finite.

All pairs of some rows come from one Gram matrix of the values less a shift, with 0 for what is missing. That holds each
pair's products as they are. A column's sums over the rows that it shares with another are its totals, less those of the
other's gaps, so few gaps cost little. Where a difference leaves too few digits, the pair is summed again by itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Floats, Mask
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._native import kernels
from mmapmatrix._table.products import column_products, zero_tile

_SAMPLE_ROWS = 32
_TILE_CELLS = 1 << 16  # as float64, they stay in a core's own cache
_SAFE_SHARE = 1e-4  # of a column's squares; a smaller difference of them has lost four digits
_PAIR_SUMS = 8
_SMALLEST_SQUARED = 1e-120  # the deviations of smaller values may have squares that underflow


@dataclass
class Margin:
    """The moments of one column of each pair. The arrays broadcast to the pairs.

    The mean is `anchor + offset`. As the anchor is one of the values, the offset keeps the digits that a large mean
    has no room for, and is exactly 0 for a constant.
    """

    anchor: Floats
    offset: Floats
    squares: Floats
    """The sum of the squared deviations from the mean."""

    @property
    def transposed(self) -> Margin:
        return Margin(self.anchor.T, self.offset.T, self.squares.T)

    def merged(self, later: Margin, is_empty: Mask, share: Floats, weight: Floats) -> tuple[Margin, Floats]:
        """The margin of both, and how far the later mean is from ours. `share` is the later part of the rows."""
        anchor = np.where(is_empty, later.anchor, self.anchor)
        step = np.where(share > 0, later.anchor - anchor + (later.offset - self.offset), 0)
        return Margin(anchor, self.offset + share * step, self.squares + later.squares + weight * step * step), step


@dataclass
class PairMoments:
    """The moments of each column with one other, or of all pairs of columns as squares."""

    count: Floats
    products: Floats
    """The sum of the products of both columns' deviations."""
    first: Margin
    other: Margin | None = None
    """None for all pairs, where it is the transpose of `first`."""

    @classmethod
    def with_other(cls, width: int, pieces: Iterable[tuple[Array, Array]]) -> PairMoments:
        """The moments of each column with another. A piece is some rows, and their values of that one."""
        table = np.zeros((_PAIR_SUMS, width))
        for values, other in pieces:
            kernels.add_pairs_with(_as_floats(values), np.ascontiguousarray(other, np.float64), table)
        count, x_anchor, x, xx, y_anchor, y, yy, xy = table
        with np.errstate(all="ignore"):
            x_offset, y_offset = x / np.maximum(count, 1), y / np.maximum(count, 1)
            margins = Margin(x_anchor, x_offset, xx - x * x_offset), Margin(y_anchor, y_offset, yy - y * y_offset)
            return cls(count, xy - x * y_offset, *margins)

    @classmethod
    def of(cls, values: Array) -> PairMoments:
        """The moments of all pairs of columns. Values that are too large to subtract are an OverflowError."""
        values, width = _as_floats(values), values.shape[1]
        sample = np.sort(values[:: max(len(values) // _SAMPLE_ROWS, 1)], axis=0)  # NaN comes last
        present = np.count_nonzero(sample == sample, axis=0)
        medians = sample[present // 2, np.arange(width)] if len(sample) else np.zeros(width)
        shift = np.where(np.isfinite(medians), medians, 0).astype(np.float64)
        takes_present = 2 * present < len(sample)
        with np.errstate(all="ignore"):
            try:
                return cls._by_gram(values, shift, takes_present)
            except OverflowError:
                if not (is_infinite := np.isinf(values)).any():
                    raise
            return cls.of(np.where(is_infinite, np.nan, values))

    @classmethod
    def _by_gram(cls, values: Array, shift: Floats, takes_present: Mask) -> PairMoments:
        (rows, width), gap_sums = values.shape, None

        def tiles() -> Iterator[Floats]:
            nonlocal gap_sums
            step = min(max(_TILE_CELLS // (width + 1), 2 * width, 1), max(rows, 1))
            buffer, places = zero_tile(step, width + 1), np.arange(step)
            buffer[:, width] = 1
            for start in range(0, rows, step):
                stop_if_abandoned()
                some = values[start : start + step]
                tile, picked = buffer[: len(some)], places[: len(some)]
                is_whole = not takes_present.any() and kernels.stage(some, picked, shift, None, None, tile[:, :width])
                if not is_whole:
                    if not kernels.stage(some, picked, shift, shift, None, tile[:, :width]):
                        raise OverflowError
                    gap_sums = np.zeros((3 * width + 1, width)) if gap_sums is None else gap_sums
                    kernels.add_gap_sums(some, tile, takes_present, gap_sums)
                yield tile

        gram = column_products(tiles(), width + 1)
        products, sums, totals = gram[:width, :width], gram[:width, width:], gram.diagonal()[:width, np.newaxis]
        count, squares = np.full((1, 1), float(rows)), totals
        if gap_sums is not None:
            counts, of_sums, of_squares = (each.T for each in np.split(gap_sums[:-1], 3))
            present = np.where(takes_present, gap_sums[-1], rows - gap_sums[-1])[:, np.newaxis]
            count = np.where(takes_present, counts, present - counts)
            sums, squares = (
                np.where(takes_present, taken, whole - taken) * (count > 0)
                for whole, taken in ((sums, of_sums), (totals, of_squares))
            )
        offset = sums / np.maximum(count, 1)
        moments = cls(count, products - offset * sums.T, Margin(shift[:, np.newaxis], offset, squares - offset * sums))
        if gap_sums is not None:
            moments._sum_again(values, (moments.first.squares < _SAFE_SHARE * totals) & (count > 0))
        return moments

    def _sum_again(self, values: Array, is_doubtful: Mask) -> None:
        """Measure some pairs by themselves. A pair goes with the column that fewer rows have, and reads only those."""
        if not is_doubtful.any():
            return
        is_doubtful, first = is_doubtful | is_doubtful.T, self.first
        first.anchor = np.repeat(first.anchor, values.shape[1], axis=1)
        for column in np.argsort(self.count.diagonal(), kind="stable").tolist():
            if not len(others := np.flatnonzero(is_doubtful[column])):
                continue
            stop_if_abandoned()
            is_doubtful[:, column], rows = False, np.flatnonzero(~np.isnan(values[:, column]))
            found = self.with_other(len(others), [(values[np.ix_(rows, others)], values[rows, column])])
            for margin, pairs in ((found.first, (others, column)), (found.second, (column, others))):
                first.anchor[pairs], first.offset[pairs] = margin.anchor, margin.offset
                first.squares[pairs], self.products[pairs] = margin.squares, found.products

    @property
    def second(self) -> Margin:
        return self.other or self.first.transposed

    @property
    def is_in_range(self) -> bool:
        """Whether no square has overflowed, and none may have underflowed."""
        for margin in filter(None, (self.first, self.other)):
            size = np.maximum(np.abs(margin.anchor), np.abs(margin.offset))
            is_tiny = (size > 0) & (size < _SMALLEST_SQUARED) & (margin.squares < _SMALLEST_SQUARED**2)
            if is_tiny.any() or not np.isfinite(margin.squares).all():
                return False
        return True

    def merged(self, later: PairMoments) -> PairMoments:
        """The moments of both, by the pairwise update of Chan, Golub and LeVeque (1983)."""
        count, is_empty = self.count + later.count, self.count == 0
        share = later.count / np.maximum(count, 1)
        weight, other = self.count * share, None
        with np.errstate(all="ignore"):
            first, step = self.first.merged(later.first, is_empty, share, weight)
            other_step = step.T
            if self.other is not None:
                other, other_step = self.other.merged(later.second, is_empty, share, weight)
            return PairMoments(count, self.products + later.products + weight * (step * other_step), first, other)

    def covariances(self, ddof: float = 1) -> Floats:
        with np.errstate(all="ignore"):
            return self._symmetric(self.products / np.where(self.count > ddof, self.count - ddof, np.nan))

    def correlations(self) -> Floats:
        """Pearson's r, which is NaN where either column is constant."""
        first, second = (np.sqrt(np.where(it.squares > 0, it.squares, np.nan)) for it in (self.first, self.second))
        found = self._symmetric(np.clip(self.products / (first * second), -1, 1))
        if self.other is None:
            np.fill_diagonal(found, np.where(np.isnan(found.diagonal()), np.nan, 1))
        return found

    def _symmetric(self, values: Floats) -> Floats:
        """The two triangles of a square are rounded differently, so one stands for both."""
        return values if self.other is not None else np.where(np.tri(len(values), dtype=bool), values, values.T)


def _as_floats(values: Array) -> Array:
    """The values in a dtype and a layout that the kernels take."""
    if values.dtype not in (np.dtype(np.float32), np.dtype(np.float64)):
        with np.errstate(over="ignore"):
            return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, order="C")
    is_even = values.strides[1] == values.itemsize and not values.strides[0] % values.itemsize
    return values if is_even else np.ascontiguousarray(values)
