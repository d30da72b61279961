"""The overview and the correlations, which are drawn from cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, counted
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.cells import Cells
from mmapmatrix._inspect.plots.figures import (
    AS_TEXT,
    NAMED_TICKS,
    ORANGE,
    columns_drawn,
    figure_of,
    library,
    name_ticks,
    new_figure,
    number_ticks,
    set_title,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ANNOTATED_INCHES = 0.36  # the side of a cell that has room for its number


def overview(cells: Cells, shape: tuple[int, int], axes: Any) -> Figure:
    """A heat map, with each column on its own scale."""
    values = cells.values.astype(np.float64) / 2  # a whole range may overflow
    scaled = np.where(np.isinf(values), values > 0, np.where(np.isnan(values), np.nan, 0.5))
    for at, column in enumerate(values.T):
        is_finite = np.isfinite(column)
        if is_finite.any():
            low, high = np.percentile(column[is_finite], [1, 99])
            low, high = (low, high) if low < high else (column[is_finite].min(), column[is_finite].max())
            if low < high:
                scaled[is_finite, at] = (column[is_finite].clip(low, high) - low) / (high - low)

    axes = axes or new_figure(min(5 + 0.25 * len(cells.names), 10), 6).subplots()
    colours = library().colormaps["viridis"].with_extremes(bad=ORANGE)
    image = axes.imshow(scaled, colours, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    bar = axes.figure.colorbar(image, ax=axes, ticks=[0, 1], label="within each column", shrink=0.5, aspect=16)
    bar.set_ticklabels(["low", "high"])
    if np.isnan(values).any():
        patch = library("patches").Patch(color=ORANGE, label="missing")
        tight = {"frameon": False, "borderpad": 0, "borderaxespad": 0, "handlelength": 1}
        bar.ax.legend(handles=[patch], loc="upper left", bbox_to_anchor=(0, -0.05), **tight)
    name_ticks(axes.xaxis, cells.names, NAMED_TICKS)
    name_ticks(axes.yaxis, _row_names(cells), 9)
    axes.set_ylabel(shortened(cells.schema.index_name or "row", 40), **AS_TEXT)
    set_title(axes, _coverage(cells.values.shape, shape))
    return figure_of(axes)


def _row_names(cells: Cells) -> list[str]:
    """Times go by the clocks of their zone, as on other axes. With its offset they would be too long to show whole."""
    if None not in cells.sides:
        return [f"{number:,}" for number in cells.numbers.tolist()]
    if cells.sides[None].dtype.kind != "M":
        return cells.label_texts()
    return [re.sub(r"(?<=\d)T(.*?)([+-].*)?$", r" \1", text) for text in cells.label_texts()]


def draw_correlations(matrix: Floats, names: Sequence[str], rows: int, shape: tuple[int, int], axes: Any) -> Figure:
    """The correlations of some columns, over so many rows of a matrix of this shape."""
    side = min(3.5 + 0.35 * len(matrix), 8.5)
    axes = axes or new_figure(side + 1, side).subplots()
    colours = library().colormaps["RdBu_r"].with_extremes(bad="#999999")
    image = axes.imshow(matrix, colours, vmin=-1, vmax=1, interpolation="nearest", interpolation_stage="data")
    undefined = "\n(grey: undefined)" if np.isnan(matrix).any() else ""
    bar = axes.figure.colorbar(image, ax=axes, label=f"Pearson correlation{undefined}", shrink=0.7)
    number_ticks(bar.ax.yaxis)
    name_ticks(axes.xaxis, names, NAMED_TICKS)
    name_ticks(axes.yaxis, names, NAMED_TICKS)
    if min(axes.bbox.size) >= _ANNOTATED_INCHES * axes.figure.dpi * len(matrix):
        for row, column in np.argwhere(~np.isnan(matrix)):
            value = matrix[row, column]
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{value:z.2f}".replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    set_title(axes, _coverage((rows, len(names)), shape))
    return figure_of(axes)


def _coverage(drawn: tuple[int, ...], shape: tuple[int, int]) -> str:
    rows, columns = drawn
    of_rows = f"{rows:,} rows sampled from {shape[0]:,}" if rows < shape[0] else counted(rows, "row")
    return of_rows + columns_drawn(columns, shape[1])
