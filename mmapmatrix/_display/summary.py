"""What a summary says, apart from how it is laid out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, byte_size, counted, printable
from mmapmatrix._base.wording import shortened
from mmapmatrix._display.cells import Cells, number
from mmapmatrix._display.provenance import and_more_files, nearby, provenance_facts
from mmapmatrix._pickles import Portable
from mmapmatrix._table.moments import Stats

Item = TypeVar("Item")

BINS = 16
STATISTICS = ("mean", "std", "min", "max")
_FACTS = 24


@dataclass(frozen=True)
class ColumnSummary:
    """A column's line, as text that is not yet escaped."""

    name: str
    missing: str
    statistics: tuple[str, ...]
    """As in STATISTICS, or one remark for a column that has none."""
    histogram: tuple[int, ...]


@dataclass(frozen=True)
class Heading(Portable):
    """What a matrix is, and where."""

    shape: tuple[int, int]
    dtype: DType
    stored_shape: tuple[int, int]
    paths: tuple[str, ...]
    format: str
    disk_bytes: int

    @property
    def title(self) -> str:
        return f"{counted(self.shape[0], 'row')} × {counted(self.shape[1], 'column')}, {self.dtype}"

    def origin(self, *, with_folder: bool) -> str:
        """Where the matrix is. It is safe to print, but not yet escaped."""
        path = printable(nearby(self.paths[0]) if with_folder else os.path.basename(self.paths[0]))
        origin = (
            f"{path}{and_more_files(len(self.paths))} ({self.format}, {byte_size(self.disk_bytes)} on disk)"
        )
        if self.shape == self.stored_shape:
            return origin
        return f"a view of {self.stored_shape[0]:,} × {self.stored_shape[1]:,} in {origin}"


@dataclass(frozen=True)
class Summary(Heading):
    provenance: Mapping[str, Any]
    edges: Cells
    """The first and last rows of the columns that are shown."""
    sample: Array
    """Sampled rows of those columns."""
    stats: Stats | None
    """Of those columns; None for complex numbers."""
    stats_are_exact: bool

    @property
    def headings(self) -> tuple[str, ...]:
        """Of a column's missing count and its statistics."""
        return tuple(name if self.stats_are_exact else f"≈{name}" for name in ("missing", *STATISTICS))

    @property
    def columns(self) -> list[ColumnSummary]:
        return [self._column(self.stats, at) for at in range(len(self.stats.columns))] if self.stats else []

    @property
    def remarks(self) -> list[str]:
        """What is sampled, and what is left out."""
        remarks = []
        if self.stats and len(self.sample) < self.shape[0]:
            sample = f"a sample of {counted(len(self.sample), 'row')}"
            remarks.append(
                f"Statistics cover every row; histograms are from {sample}."
                if self.stats_are_exact
                else f"Statistics (≈) and histograms are from {sample}; m.stats reads every row."
            )
        if len(self.edges.names) < self.shape[1]:
            remarks.append(f"Showing {len(self.edges.names)} of {self.shape[1]:,} columns.")
        return remarks

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The provenance as names and short values."""
        facts = list(islice(provenance_facts(self.provenance), _FACTS + 1))
        return facts if len(facts) <= _FACTS else [*facts[:_FACTS], ("…", "info --json has the rest")]

    def _column(self, stats: Stats, at: int) -> ColumnSummary:
        name, values = stats.columns[at], self.sample[:, at].astype(np.float64)
        missing = f"{stats.missing[at]:,}"
        if not self.stats_are_exact:
            missing = f"{100 * stats.missing[at] / len(values):.3g}%"
        if name in self.edges.categories:
            vocabulary = self.edges.categories[name]
            codes, counts = np.unique(values[(values >= 0) & (values < len(vocabulary))], return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:BINS]
            shown = [shortened(vocabulary[int(code)], 16) for code in codes[commonest[:2]]]
            listing = f": {', '.join(shown)}{', …' * (len(vocabulary) > len(shown))}" if shown else ""
            remark = f"{len(vocabulary):,} {'category' if len(vocabulary) == 1 else 'categories'}{listing}"
            return ColumnSummary(name, missing, (remark,), tuple(counts[commonest].tolist()))
        if not stats.count[at]:
            return ColumnSummary(
                name, missing, ("no values" if self.stats_are_exact else "no values in the sample",), ()
            )
        measures = tuple(number(getattr(stats, measure)[at], digits=5) for measure in STATISTICS)
        return ColumnSummary(name, missing, measures, tuple(histogram(values, BINS)[0].tolist()))


def histogram(values: Floats, bins: int) -> tuple[Indices, Floats]:
    """Counts and edges over the finite values. Whole numbers get bins of a whole width, to avoid a comb."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.zeros(0, np.int64), np.zeros(1)
    halves = values / 2  # the whole range may overflow
    low, span = halves.min(), halves.max() - halves.min()
    if span < 10 * bins and (span == 0 or (values == values.round()).all()):
        width = np.ceil((2 * span + 1) / bins)
        counts = np.bincount(((values - values.min()) // width).astype(np.int64))
        return counts, values.min() - 0.5 + width * np.arange(len(counts) + 1)
    counts = np.bincount(np.minimum((halves - low) / span * bins, bins - 1).astype(np.int64))
    return counts, 2 * (low + span * np.linspace(0, 1, bins + 1))


def with_gap(items: Sequence[Item], gap: int | None, filler: Item) -> list[Item]:
    """`items`, with `filler` put in before position `gap`."""
    return list(items) if gap is None else [*items[:gap], filler, *items[gap:]]
