"""What a profile says of each column, apart from how it is laid out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.cells import number

BINS = 32
QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
MEASURES = ("mean", "std", "min", *(f"{share:.0%}" for share in QUANTILES), "max")
MOST_DISTINCT = 1000
COMMON_SHARE = 0.05
"""In a column with too many distinct values to count, a value is still found if it has this share of the rows."""
COMMONEST = 5


@dataclass(frozen=True)
class Histogram:
    counts: list[int]
    edges: list[float]
    """The bins' edges. Empty for categories, whose bars are those of the commonest."""
    below: int
    above: int
    is_whole: bool = False

    @property
    def ends(self) -> tuple[str, str]:
        """The range, in as few digits as tell its ends apart. For whole numbers, up to the last that it holds."""
        first, last = self.edges[0], self.edges[-1] - (self.is_whole and self.edges[1] - self.edges[0] == 1)
        spellings = ((_short(first, digits), _short(last, digits)) for digits in (4, 6, 9, 17))
        return next(pair for pair in spellings if pair[0] != pair[1] or first == last)


@dataclass(frozen=True, eq=False)
class ColumnProfiles:
    """The figures of a profile. Each array has a value, or a row, for each column."""

    names: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    present: Indices
    infinite: Indices
    distinct: Indices
    """How many distinct values there are, or -1 for too many to count."""
    is_whole: Mask
    mean: Floats
    std: Floats
    lowest: Array
    quantiles: Floats
    highest: Array
    common_values: Array
    common_counts: Indices
    """How often each of the commonest values occurs, with 0 past the last that is known."""
    edges: Floats
    """The histogram's edges, with NaN past the last."""
    histogram: Indices
    """The count below the first edge, those of the bins, and at the end that from the last edge on."""

    @classmethod
    def without_values(cls, names: tuple[str, ...], categories: Mapping[str, tuple[str, ...]]) -> "ColumnProfiles":
        zeros, nans = (np.zeros((len(names), BINS + 2), np.int64), np.full((len(names), len(QUANTILES)), np.nan))
        zero, nan = zeros[:, 0], nans[:, 0]
        return cls(names, categories, zero, zero, zero, zero == 0, nan, nan, nan, nans, nan, zeros, zeros, nans, zeros)

    @classmethod
    def side_by_side(cls, parts: Sequence["ColumnProfiles"]) -> "ColumnProfiles":
        names = tuple(name for part in parts for name in part.names)
        categories = {name: texts for part in parts for name, texts in part.categories.items()}
        arrays = (np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)[2:])
        return cls(names, categories, *arrays)

    def measures(self, at: int) -> dict[str, Any]:
        """A column's mean, deviation and quantiles, by name. Empty for categories, and where there are no values."""
        if self.names[at] in self.categories or not self.present[at]:
            return {}
        values = self.mean[at], self.std[at], self.lowest[at], *self.quantiles[at], self.highest[at]
        return dict(zip(MEASURES, values, strict=True))

    def commonest(self, at: int, most: int = COMMONEST) -> list[tuple[Any, int]]:
        """A column's commonest values, or the texts of its categories, with their counts."""
        texts = self.categories.get(self.names[at], ())
        pairs = zip(self.common_values[at, :most], self.common_counts[at, :most].tolist(), strict=True)
        return [(texts[int(value)] if 0 <= value < len(texts) else value, count) for value, count in pairs if count]

    def histogram_of(self, at: int) -> Histogram:
        if self.names[at] in self.categories:
            counts = [count for count in self.common_counts[at].tolist() if count]
            return Histogram(counts, [], 0, 0)
        edges = self.edges[at][~np.isnan(self.edges[at])].tolist()
        below, *counts, above = self.histogram[at].tolist()
        return (
            Histogram(counts[: len(edges) - 1], edges, below, above, self.is_whole[at])
            if edges
            else Histogram([], [], 0, 0)
        )

    def texts(self, at: int, rows: int) -> dict[str, str]:
        """A column's line, by heading. It is safe to print, but not yet escaped."""
        present, distinct = int(self.present[at]), int(self.distinct[at])
        digits = digits_to_tell_apart(self.quantiles[at, 1], self.quantiles[at, -2])
        return {
            "missing": missing_text(present, rows),
            "distinct": f"{distinct:,}" if distinct >= 0 else f">{MOST_DISTINCT:,}",
            **{name: number(value, 4 if name == "std" else digits) for name, value in self.measures(at).items()},
            "commonest": self.commonest_text(at, 4 if self.names[at] in self.categories else 1),
        }

    def commonest_text(self, at: int, most: int) -> str:
        """The commonest values as text, without numbers that are rare all the same."""
        present = int(self.present[at])
        return ", ".join(
            f"{shortened(value, 16) if isinstance(value, str) else number(value, 6)} ({percent(count, present)})"
            for value, count in self.commonest(at, most)
            if isinstance(value, str) or (count > 1 and count * 100 >= present)
        )


def digits_to_tell_apart(low: float, high: float) -> int:
    """How many digits to show: four, or more for numbers that lie close together, as latitudes do."""
    with np.errstate(all="ignore"):
        closeness = np.log10(abs(np.float64(high)) / (np.float64(high) - low))
    return int(np.clip(np.ceil(closeness) + 2, 4, 15)) if np.isfinite(closeness) else 4


def _short(edge: float, digits: int) -> str:
    return number(edge + 0.0, digits) if abs(edge) < 1e9 else f"{edge:.{digits}g}"


def missing_text(present: int, rows: int) -> str:
    """How many values are missing, with their share."""
    return f"{rows - present:,} ({percent(rows - present, rows)})" if present < rows else "0"


def percent(count: int, total: int) -> str:
    """A share as a percentage, which is never 0% or 100% unless it is so."""
    share = 100 * count / total
    if 0 < share < 0.1 or 99.9 < share < 100:
        return "<0.1%" if share < 1 else ">99.9%"
    return f"{share:.1f}".removesuffix(".0") + "%" if share < 10 or share > 99 else f"{share:.0f}%"
