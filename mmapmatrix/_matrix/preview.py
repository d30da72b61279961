"""Gathering what is shown of a matrix. Nothing here starts a scan."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Indices, counted, require_memory
from mmapmatrix._base.checks import count_from
from mmapmatrix._display.cells import Cells
from mmapmatrix._display.frames import cells_frame, stats_frame
from mmapmatrix._display.html import summary_html
from mmapmatrix._display.plot import correlations, overview
from mmapmatrix._display.summary import Summary
from mmapmatrix._display.text import summary_text
from mmapmatrix._matrix.heading import heading_of
from mmapmatrix._matrix.numbering import row_numbers
from mmapmatrix._matrix.sampling import random_rows, spread_columns, spread_rows
from mmapmatrix._matrix.view import View
from mmapmatrix._table.moments import Moments

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_COLUMNS, _LAST_COLUMNS, _ALL_COLUMNS = 8, 4, 16
_FIRST_ROWS, _LAST_ROWS = 3, 3
_SUMMARY_ROWS, _SUMMARY_RUNS, _SUMMARY_BUDGET = 4096, 64, 48 << 20
_SAMPLE_CELLS, _SAMPLE_RUNS, _SAMPLE_BUDGET = 4 << 20, 256, 256 << 20
_HEAT_MAP_SIDE = 400  # no more than the picture has pixels, so that a single missing cell shows
_CORRELATION_SQUARES = 10  # arrays of columns × columns alive at the peak


class Preview:
    """The work behind `repr`, `head`, `describe`, the sampled plots and their kin."""

    def __init__(self, view: View) -> None:
        self._view = view

    def text(self) -> str:
        return summary_text(self.summary())

    def html(self) -> str:
        return summary_html(self.summary())

    def summary(self) -> Summary:
        view = self._view
        store, (rows, width) = view.store, view.shape
        columns, column_gap = _edges(width, _FIRST_COLUMNS, _LAST_COLUMNS, _ALL_COLUMNS)
        edge_rows, row_gap = _edges(rows, _FIRST_ROWS, _LAST_ROWS, _FIRST_ROWS + _LAST_ROWS + 1)
        shown = view.select(columns=columns)
        sample = shown.read(spread_rows(shown, _SUMMARY_ROWS, _SUMMARY_RUNS, _SUMMARY_BUDGET))
        known, stats = view.known_moments, None
        if view.dtype.kind != "c":
            stats = (Moments.of(sample) if known is None else known.pick(columns)).to_stats(shown.names)
        return Summary(
            **vars(heading_of(view)),
            provenance=store.metadata.provenance,
            edges=replace(numbered_cells(shown, edge_rows), row_gap=row_gap, column_gap=column_gap),
            sample=sample,
            stats=stats,
            stats_are_exact=known is not None or len(sample) == rows,
        )

    def first_cells(self, n: int) -> Cells:
        return _cells(self._view, np.arange(self._count(n)))

    def head(self, n: int) -> Any:
        return cells_frame(self.first_cells(n))

    def tail(self, n: int) -> Any:
        rows = len(self._view)
        return cells_frame(_cells(self._view, np.arange(rows - self._count(n), rows)))

    def sample(self, n: int, seed: int | None) -> Any:
        if isinstance(seed, int | float | str):  # whatever else seeds NumPy is left to it
            seed = count_from(0, seed, "seed")
        return cells_frame(_cells(self._view, random_rows(len(self._view), self._count(n), seed)))

    def describe(self) -> Any:
        view = self._view
        moments = view.known_moments or Moments.of(_sample(view).values)
        caption = f"sample of {counted(moments.rows, 'row')}" if moments.rows < len(view) else None
        return stats_frame(moments.to_stats(view.names), view.categories, caption)

    def heat_map(self, axes: Any) -> "Figure":
        shown = self._view.select(columns=spread_columns(self._view.shape[1], _HEAT_MAP_SIDE))
        positions = spread_rows(shown, _HEAT_MAP_SIDE, _HEAT_MAP_SIDE, _SAMPLE_BUDGET)
        return overview(numbered_cells(shown, positions), self._view.shape, axes)

    def correlations(self, axes: Any) -> "Figure":
        view = shown = self._view
        if coded := view.categories:
            shown = view.select(columns=[at for at, name in enumerate(view.names) if name not in coded])
        width = shown.shape[1]
        if not width:
            raise ValueError(
                "there is nothing to plot: categories have no correlation, and no column is numeric"
            )
        remedy = "plot some of them: m.select(columns=slice(100)).plot('corr')"
        require_memory(_CORRELATION_SQUARES * 8 * width**2, f"correlating {width:,} columns", remedy)
        return correlations(_sample(shown), view.shape, axes)

    def _count(self, n: int) -> int:
        """How many rows a preview of `n` gets."""
        count = min(count_from(0, n, "n"), len(self._view))
        size = count * (16 + 2 * self._view.shape[1] * self._view.dtype.itemsize)
        require_memory(size, f"a table of {count:,} rows", "ask for fewer, or go through m.batches(size)")
        return count


def numbered_cells(view: View, positions: Indices) -> Cells:
    """For showing: a row without a label has its number in the matrix that was opened."""
    cells = _cells(view, positions)
    return replace(cells, labels=row_numbers(view, positions)) if view.index is None else cells


def _cells(view: View, positions: Indices) -> Cells:
    """For a DataFrame: a row without a label has its position, by which programs index the view."""
    index = view.index
    labels, name = (positions, None) if index is None else (index[positions], index.name)
    return Cells(view.read(positions), view.names, labels, name, view.categories)


def sampled_rows(view: View) -> Indices:
    most = max(_SAMPLE_CELLS // max(view.shape[1], 16), 2)
    return spread_rows(view, most, _SAMPLE_RUNS, _SAMPLE_BUDGET)


def _sample(view: View) -> Cells:
    """Without the labels, which would cost more than the values."""
    positions = sampled_rows(view)
    return Cells(view.read(positions), view.names, positions, None, view.categories)


def _edges(length: int, first: int, last: int, all_up_to: int) -> tuple[Indices, int | None]:
    """The first and last positions, and where the gap between them is."""
    if length <= all_up_to:
        return np.arange(length), None
    return np.append(np.arange(first), np.arange(length - last, length)), first
