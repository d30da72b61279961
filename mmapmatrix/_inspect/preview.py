"""Gathering what is shown of a matrix. Nothing here starts a scan."""

from __future__ import annotations

import random
from dataclasses import replace
from itertools import compress, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Indices, at_least, counted, require, require_memory
from mmapmatrix._inspect.cells import Cells
from mmapmatrix._inspect.plots.heat_maps import overview
from mmapmatrix._inspect.rendering import summary_html, summary_text
from mmapmatrix._inspect.summary import STATISTICS, Summary, heading_of, side_count
from mmapmatrix._table.categories import require_codes
from mmapmatrix._table.frames import frame_of
from mmapmatrix._table.moments import Moments, Stats
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import HeldColumn, SideKey
from mmapmatrix._view.view import View, row_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_COLUMNS, _LAST_COLUMNS, _ALL_COLUMNS = 8, 4, 16
_FIRST_ROWS, _LAST_ROWS = 3, 3
_SUMMARY_ROWS, _SUMMARY_RUNS, _SUMMARY_BUDGET = 4096, 64, 48 << 20
_SAMPLE_CELLS, _SAMPLE_RUNS, _SAMPLE_BUDGET = 4 << 20, 256, 256 << 20
_HEAT_MAP_SIDE = 400  # no more than the picture has pixels, so that a single missing cell shows
_MOST_UNUSED_CATEGORIES = 10_000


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
        store, rows = view.store, len(view)
        columns, column_gap = _edges(shown_width(view), _FIRST_COLUMNS, _LAST_COLUMNS, _ALL_COLUMNS)
        edge_rows, row_gap = _edges(rows, _FIRST_ROWS, _LAST_ROWS, _FIRST_ROWS + _LAST_ROWS + 1)
        shown, in_array = shown_columns(view, columns)
        positions = spread_rows(shown, _SUMMARY_ROWS, _SUMMARY_RUNS, _SUMMARY_BUDGET)
        sample, known, stats = shown.read(positions), view.known_moments, None
        if view.dtype.kind != "c":
            stats = (Moments.of(sample) if known is None else known.pick(in_array)).to_stats(shown.names)
        return Summary(
            **vars(heading_of(view)),
            provenance=store.metadata.provenance,
            edges=replace(numbered_cells(shown, edge_rows), row_gap=row_gap, column_gap=column_gap),
            sample=sample,
            side_samples={key: _side_sample(shown, key, positions) for key in shown.side_positions if key is not None},
            stats=stats,
            stats_are_exact=known is not None or len(sample) == rows,
        )

    def first_cells(self, n: int) -> Cells:
        return numbered_cells(self._view, np.arange(self._count(n)))

    def head(self, n: int) -> Any:
        return cells_frame(self.first_cells(n))

    def tail(self, n: int) -> Any:
        rows = len(self._view)
        return cells_frame(numbered_cells(self._view, np.arange(rows - self._count(n), rows)))

    def sample(self, n: int, seed: int | None) -> Any:
        if isinstance(seed, int | float | str):  # whatever else seeds NumPy is left to it
            seed = at_least(0, seed, "seed")
        return cells_frame(numbered_cells(self._view, random_rows(len(self._view), self._count(n), seed)))

    def describe(self) -> Any:
        view = self._view
        moments = view.known_moments or Moments.of(_sample(view).values)
        caption = f"sample of {counted(moments.rows, 'row')}" if moments.rows < len(view) else None
        return stats_frame(moments.to_stats(view.names)._without_measures_of(view.schema.categorical), caption)

    def heat_map(self, axes: Any) -> Figure:
        shown = self._view.select(columns=spread_columns(self._view.shape[1], _HEAT_MAP_SIDE))
        positions = spread_rows(shown, _HEAT_MAP_SIDE, _HEAT_MAP_SIDE, _SAMPLE_BUDGET)
        return overview(numbered_cells(shown, positions), self._view.shape, axes)

    def _count(self, n: int) -> int:
        """How many rows a preview of `n` gets."""
        count = min(at_least(0, n, "n"), len(self._view))
        size = count * (16 + 2 * self._view.shape[1] * self._view.dtype.itemsize)
        require_memory(size, f"a table of {count:,} rows", "ask for fewer, or go through m.batches(size)")
        return count


def shown_width(view: View) -> int:
    return view.shape[1] + side_count(view)


def shown_columns(view: View, places: Indices) -> tuple[View, Indices]:
    """The columns at these rising places, where side columns count too; and the positions of the array's among them."""
    sides = [(key, before) for key, before in view.side_positions.items() if key is not None]
    side_places = np.array([before + number for number, (_, before) in enumerate(sides)], np.int64)
    in_array = places[~np.isin(places, side_places)]
    in_array -= np.searchsorted(side_places, in_array)
    chosen = compress(sides, np.isin(side_places, places))
    kept = tuple((key, int(np.searchsorted(in_array, before))) for key, before in chosen)
    return View(view.store, view.rows, view.select(columns=in_array).columns, kept), in_array


def numbered_cells(view: View, positions: Indices) -> Cells:
    """Some rows for display. A row without a label has its number in the matrix that was opened."""
    rows = view.select(positions)
    return Cells(rows.read_as_written(), view.schema, rows.read_sides(), row_numbers(view, positions))


def _side_sample(view: View, key: SideKey, positions: Indices) -> HeldColumn:
    """A side column at these positions, or at fewer if its texts are long."""
    size = int(view.side_columns[key].sizes(view.rows.take(positions)).sum())
    return view.select(positions[:: 1 + size * _ALL_COLUMNS // _SUMMARY_BUDGET]).read_side(key)


def sampled_rows(view: View) -> Indices:
    most = max(_SAMPLE_CELLS // max(view.shape[1], 16), 2)
    return spread_rows(view, most, _SAMPLE_RUNS, _SAMPLE_BUDGET)


def _sample(view: View) -> Cells:
    """A sample of rows, without their side columns, which would cost more than the values."""
    positions = sampled_rows(view)
    return Cells(view.read(positions), Schema(view.names, view.categories), {}, positions)


def _edges(length: int, first: int, last: int, all_up_to: int) -> tuple[Indices, int | None]:
    """The first and last positions, and where the gap between them is."""
    if length <= all_up_to:
        return np.arange(length), None
    return np.append(np.arange(first), np.arange(length - last, length)), first


# ---- Choosing the rows of a preview, so that it reads a bounded amount whatever the layout.

_SHORT_RUN = 8


def spread_rows(view: View, most: int, runs: int, budget: int) -> Indices:
    """Up to `most` rising positions, in runs at seeded random places, that cost about `budget` bytes.

    There are at most `runs` of them, unless many short ones are affordable too.
    The first and last rows are among them, whatever they cost.
    """
    rows = len(view)
    if rows <= most and _cost(view, np.arange(rows)) <= budget:
        return np.arange(rows)
    most = min(most, rows)
    if most > _SHORT_RUN * runs:
        positions = runs_at_random(rows, most // _SHORT_RUN, _SHORT_RUN)
        if _cost(view, positions) <= budget:
            return positions
    runs = min(runs, most)
    length = most // runs
    while True:
        positions = runs_at_random(rows, runs, length)
        cost = _cost(view, positions)
        if cost <= budget or len(positions) <= 2:
            return positions
        # Shorter runs keep the spread, but save nothing once a run is within one read.
        if length > 1 and (runs <= 2 or _cost(view, runs_at_random(rows, runs, length // 2)) < 0.75 * cost):
            length //= 2
        else:
            runs = max(runs // 2, 2)


def random_rows(rows: int, count: int, seed: int | None) -> Indices:
    """`count` distinct positions, rising."""
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False, shuffle=False))


def spread_columns(width: int, most: int) -> Indices:
    count = min(width, most)
    return np.arange(count) * (width - 1) // max(count - 1, 1)


def runs_at_random(rows: int, runs: int, length: int) -> Indices:
    """One run at a random place in each of `runs` equal strata.

    At even steps, all could fall in with a cycle in the data.
    """
    chance, edges = random.Random(0), [rows * run // runs for run in range(runs + 1)]
    starts = [low + int(chance.random() * (high - low - length + 1)) for low, high in pairwise(edges)]
    starts[-1], starts[0] = rows - length, 0
    return np.add.outer(np.array(starts, np.int64), np.arange(length)).reshape(-1)


def _cost(view: View, positions: Indices) -> int:
    return view.store.read_cost(view.rows.take(positions), view.column_numbers) if len(positions) else 0


# ---- Previews as DataFrames


def cells_frame(cells: Cells) -> Any:
    """A DataFrame with a copy of the cells, and with categorical columns decoded.

    A column with very many categories gets only those of these rows, as pandas would hash all the others.
    """
    # pandas can neither print nor sort all that float16 holds.
    values = cells.values.astype(np.float32 if cells.values.dtype == np.float16 else cells.values.dtype)
    schema = cells.schema
    for at in schema.categorical:
        if len(texts := schema.categories[name := schema.columns[at]]) > _MOST_UNUSED_CATEGORIES:
            is_present = values[:, at] == values[:, at]
            require_codes(values[:, at], name, len(texts))
            used, values[is_present, at] = np.unique(values[is_present, at], return_inverse=True)
            schema = replace(schema, categories={**schema.categories, name: tuple(texts[int(code)] for code in used)})
    return frame_of(values, schema, cells.sides, cells.numbers)


def stats_frame(stats: Stats, caption: str | None) -> Any:
    """A DataFrame with a row for each statistic.

    `caption` goes in the corner, where it shows wherever the frame does.
    """
    pandas = require("pandas", "notebook")
    measures = [getattr(stats, measure) for measure in STATISTICS]
    table = np.vstack([stats.count, stats.missing, *measures])
    columns = pandas.Index(stats.columns, name=caption)
    return pandas.DataFrame(table, ["count", "missing", *STATISTICS], columns)
