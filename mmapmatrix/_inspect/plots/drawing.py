"""Drawing plots from cells or from counts.

Each function draws into `axes`, or else a new figure, and returns the Figure.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmapmatrix._base import Floats, Indices, Mask, counted
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.cells import Cells, number
from mmapmatrix._inspect.plots.figures import (
    AS_TEXT,
    BLUE,
    ORANGE,
    Bins,
    Quantity,
    columns_drawn,
    figure_of,
    library,
    name_ticks,
    new_figure,
    set_title,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMED_TICKS = 40
_ANNOTATED_COLUMNS = 12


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
    name_ticks(axes.xaxis, cells.names, _NAMED_TICKS)
    name_ticks(axes.yaxis, cells.label_texts(), 9)
    axes.set_ylabel(shortened(cells.schema.index_name or "row", 40), **AS_TEXT)
    set_title(axes, _coverage(cells.values.shape, shape))
    return figure_of(axes)


def draw_correlations(matrix: Floats, names: Sequence[str], rows: int, shape: tuple[int, int], axes: Any) -> Figure:
    """The correlations of some columns, over so many rows of a matrix of this shape."""
    side = min(3.5 + 0.35 * len(matrix), 8.5)
    axes = axes or new_figure(side + 1, side).subplots()
    colours = library().colormaps["RdBu_r"].with_extremes(bad="#999999")
    image = axes.imshow(matrix, colours, vmin=-1, vmax=1, interpolation="nearest", interpolation_stage="data")
    undefined = " (grey: undefined)" if np.isnan(matrix).any() else ""
    axes.figure.colorbar(image, ax=axes, label=f"Pearson correlation{undefined}", shrink=0.7)
    name_ticks(axes.xaxis, names, _NAMED_TICKS)
    name_ticks(axes.yaxis, names, _NAMED_TICKS)
    if len(matrix) <= _ANNOTATED_COLUMNS:
        for row, column in np.argwhere(~np.isnan(matrix)):
            value = matrix[row, column]
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", fontsize=8, color=colour)
    set_title(axes, _coverage((rows, len(names)), shape))
    return figure_of(axes)


def _coverage(drawn: tuple[int, ...], shape: tuple[int, int]) -> str:
    rows, columns = drawn
    of_rows = f"{rows:,} rows sampled from {shape[0]:,}" if rows < shape[0] else counted(rows, "row")
    return of_rows + columns_drawn(columns, shape[1])


# ---- Histograms, with what lies beyond their bins drawn apart.

MOST_CATEGORIES = 8
_ACROSS = 4
# These are shares of the bins' whole width, and of their greatest height.
_GAP, _APART_WIDTH, _APART_HEIGHTS, _HEADROOM = 0.07, 0.035, (0.04, 1), 1.35


@dataclass(frozen=True)
class Apart:
    """The values beyond one end of the bins."""

    count: int = 0
    farthest: Any = None
    """The value that lies farthest out, or None if it is not known."""


@dataclass(frozen=True)
class Bars:
    name: str
    missing: str
    """The share of missing values as a percentage, or empty if there is none."""
    counts: Indices
    edges: Floats | None = None
    categories: Sequence[str] = ()
    """What each bar counts, for a categorical column, which has no `edges`."""
    below: Apart = Apart()
    above: Apart = Apart()
    axis: Bins | None = None
    """The axis for labels, whose ticks may be times, and for bins too narrow to draw where they are."""


def draw_histograms(histograms: Sequence[Bars], title: str, caveat: str, axes: Sequence[Any]) -> Figure:
    """Draw histograms.

    A new figure gets `title`. The user's has no place for it, so each of their axes gets `caveat`.
    """
    is_own = not axes
    if is_own:
        across = min(len(histograms), _ACROSS)
        down = -(-len(histograms) // across)
        figure = new_figure(*((6, 3.6) if across == 1 else (2.5 * across, 1.9 * down + 0.5)))
        figure.suptitle(title, fontsize=10)
        axes = [figure.add_subplot(down, across, at + 1) for at in range(len(histograms))]
    for panel, bars in zip(axes, histograms, strict=True):
        if bars.categories:
            panel.barh(range(len(bars.counts)), bars.counts[::-1], color=BLUE)
            name_ticks(panel.yaxis, [shortened(text, 12) for text in bars.categories[::-1]], MOST_CATEGORIES)
            panel.locator_params("x", nbins=4, integer=True)
        elif bars.edges is not None:
            _draw_bins(panel, bars, bars.edges)
        missing = f"\n{bars.missing} missing" if bars.missing else ""
        sampled = f"\n{caveat}" if caveat and not is_own else ""
        set_title(panel, shortened(bars.name, 26) + missing + sampled, fontsize=9)
        if is_own:
            panel.tick_params(labelsize=8)
            panel.spines[["top", "right"]].set_visible(False)
    return figure_of(axes[0])


def _draw_bins(axes: Any, bars: Bars, edges: Floats) -> None:
    axes.stairs(bars.counts, edges, fill=True, color=BLUE)
    axes.locator_params("x", nbins=4)
    axes.locator_params("y", nbins=4, integer=True)
    if bars.axis:
        bars.axis.label(axes.xaxis)
    sides = [side for side in ((bars.below, edges[0], -1), (bars.above, edges[-1], 1)) if side[0].count]
    if not sides:
        return
    span, tallest = edges[-1] - edges[0], max(int(bars.counts.max()), 1)
    if not bars.axis:
        # The bars that stand apart are not to scale, so no tick may seem to give their values.
        ticks = axes.xaxis.get_major_locator().tick_values(edges[0], edges[-1])
        axes.set_xticks(ticks[(ticks >= edges[0] - span / 100) & (ticks <= edges[-1] + span / 100)])
    for apart, edge, outwards in sides:
        height = np.clip(apart.count / tallest, *_APART_HEIGHTS) * tallest
        place, width = edge + outwards * _GAP * span, _APART_WIDTH * span
        axes.bar(place, height, width, color=ORANGE)
        if apart.count > tallest:  # a break across the bar says that it was cut short
            ends = [place - width, place + width], [0.82 * height, 0.88 * height]
            axes.plot(*ends, color=axes.get_facecolor(), linewidth=3, scalex=False)
        axes.axvline(edge + outwards * _GAP * span / 3, ymax=1 / _HEADROOM, color="#888888", lw=0.8, ls=":")
        side, across = ("left", 0.02) if outwards < 0 else ("right", 0.98)
        text = _in_words(apart, outwards)
        axes.text(across, 1, text, transform=axes.transAxes, ha=side, va="top", color=ORANGE, fontsize=8)
    axes.set_ylim(0, _HEADROOM * tallest)


def _in_words(apart: Apart, outwards: int) -> str:
    where, way = ("below", "down") if outwards < 0 else ("above", "up")
    if apart.farthest is None:
        return f"{apart.count:,} {where}"
    farthest = number(apart.farthest, digits=5).replace("inf", "∞").replace("-", "−")
    return f"{apart.count:,} {where},\n{'at' if apart.count == 1 else f'{way} to'} {farthest}"


# ---- A line of every row, as the band from the lowest value of each pixel column to the highest.

_WIDTH_INCHES, _PIXEL_COLUMNS = 9, 800
_LEAST_GAP_IN_STEPS = 5  # a step this many times the usual one is a gap in the data, which no line crosses
_MARKS = {"missing": ("|", 0.0), "−∞": ("v", 0.0), "∞": ("^", 1.0)}  # the marker, and its height in the axes


@dataclass(frozen=True)
class Band:
    """What a line covers in each pixel column. Each array has an item for each bin."""

    quantity: Quantity
    low: Floats
    """The lowest finite value, or NaN where there is none."""
    high: Floats
    marks: tuple[Mask, ...]
    """Where there is a NaN, a -inf and an inf."""


def pixel_columns(axes: Sequence[Any]) -> int:
    return max(round(axes[0].bbox.width), 1) if axes else _PIXEL_COLUMNS


def draw_lines(x: Bins, lines: Sequence[Band], y_range: tuple[Any, Any], title: str, axes: Sequence[Any]) -> Figure:
    """Draw lines, each in a panel of its own unless `axes` is one for them all."""
    colour = None if axes else BLUE  # in the user's axes, lines take turns at the colours
    if not axes:
        figure = new_figure(_WIDTH_INCHES, max(3.4, 0.8 + 1.3 * len(lines)))
        axes = figure.subplots(len(lines), sharex=True, squeeze=False)[:, 0].tolist()
    groups = [[line] for line in lines] if len(axes) > 1 else [list(lines)]
    for panel, group in zip(axes, groups, strict=True):
        handles = {line.quantity.name: _draw_band(panel, x, line, colour) for line in group}
        x.label(panel.xaxis)
        _set_limits(panel, x, y_range)
        if len(group) == 1:
            group[0].quantity.label(panel.yaxis, *panel.get_ylim())
        entries = [*(handles.items() if len(group) > 1 else ()), *_draw_marks(panel, x, group).items()]
        _add_legend(panel, entries)
    set_title(axes[0], title, loc="left")
    if colour:
        for panel in axes:
            panel.label_outer()
            panel.spines[["top", "right"]].set_visible(False)
            panel.yaxis.label.set_fontsize(9 if len(axes) > 1 else 10)
        axes[0].figure.align_ylabels()
    return figure_of(axes[0])


def _draw_band(axes: Any, x: Bins, line: Band, colour: str | None) -> Any:
    # Bins without a row are left out, so that the line joins its neighbours. One with only NaN breaks it.
    used = np.flatnonzero(~np.isnan(line.high) | np.any(line.marks, axis=0))
    steps = np.diff(used)
    gaps = 1 + np.flatnonzero(steps > _LEAST_GAP_IN_STEPS * (np.median(steps) if len(steps) else 1))
    at, low, high = (np.insert(each[used], gaps, np.nan) for each in (x.centres, line.low, line.high))

    (top,) = axes.plot(at, high, color=colour, linewidth=0.9, label=shortened(line.quantity.name, 40))
    colour = top.get_color()
    axes.plot(at, low, color=colour, linewidth=0.9)
    axes.fill_between(at, low, high, color=colour, alpha=0.6, linewidth=0)
    is_blank = np.isnan(np.pad(high, 1, constant_values=np.nan))
    is_alone = is_blank[:-2] & ~is_blank[1:-1] & is_blank[2:]
    if is_alone.any():  # a line of one point would not show
        ends = np.column_stack([low, high, np.full_like(low, np.nan)])[is_alone].ravel()
        axes.plot(np.repeat(at[is_alone], 3), ends, color=colour, linewidth=0.9, marker=".", markersize=4)
    return top


def _draw_marks(axes: Any, x: Bins, lines: Sequence[Band]) -> dict[str, Any]:
    """Mark the NaNs and infinities, which have no height, on the frame."""
    handles, places = {}, np.any([line.marks for line in lines], axis=0)
    for (name, (marker, height)), is_marked in zip(_MARKS.items(), places, strict=True):
        if is_marked.any():
            at = x.centres[is_marked]
            style = {"marker": marker, "mew": 1.5, "linestyle": "", "color": ORANGE, "clip_on": False, "zorder": 3}
            (handles[name],) = axes.plot(at, np.full(len(at), height), transform=axes.get_xaxis_transform(), **style)
    return handles


def _set_limits(axes: Any, x: Bins, y_range: tuple[Any, Any]) -> None:
    """Fix only the limits that the user gave, so that more can be drawn into the same axes."""
    low, high = x.limits(0)
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    axes.margins(x=0.01)
    if x.is_low_given or x.is_high_given:
        axes.set_xlim(x.limits(0.01))
    if any(end is not None for end in y_range):
        axes.set_ylim(*(None if end is None else float(end) for end in y_range))


def _add_legend(axes: Any, entries: list[tuple[str, Any]]) -> None:
    """Put the legend above the frame, where it hides nothing."""
    if not entries:
        return
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1, "borderpad": 0.2}
    names, handles = zip(*entries, strict=True)
    # The names come afterwards, as a legend may leave out one that starts with "_".
    legend = axes.legend(handles, ["?"] * len(names), ncols=4, frameon=False, fontsize=8, handletextpad=0.3, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, 24), **AS_TEXT)


# ---- A scatter plot of every row, as the number of rows in each small square.

_INCHES, _SQUARES = (7, 5.2), (256, 208)
_SQUARE_PIXELS = 2  # so that no square is lost when the picture is saved a little smaller
_BESIDE_COLOUR_BAR = 0.8  # the share of the user's axes that is left
_NEIGHBOURHOOD, _FEW_NEIGHBOURS = 11, 3
_DOT_POINTS = 3.2


def squares_for(axes: Any) -> tuple[int, int]:
    if axes is None:
        return _SQUARES
    width, height = axes.bbox.width * _BESIDE_COLOUR_BAR, axes.bbox.height
    return max(int(width / _SQUARE_PIXELS), 1), max(int(height / _SQUARE_PIXELS), 1)


def by_whole_numbers(bins: Bins, counts: Indices, axis: int) -> tuple[Bins, Indices]:
    """Merge bins into one for each whole number, if only those occur. Narrow bins would show them as hairlines."""
    is_fixed = bins.is_low_given or bins.is_high_given or bins.quantity.nanoseconds or bins.origin
    width, used = (bins.high - bins.low) / bins.count, np.flatnonzero(counts.any(axis=1 - axis))
    centres = bins.centres[used]
    numbers = centres.round()
    if is_fixed or width > 0.4 or not len(used) or (np.abs(centres - numbers) > 0.501 * float(width)).any():
        return bins, counts
    first, count = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
    merged = np.zeros((count, counts.shape[1 - axis]), counts.dtype)
    np.add.at(merged, (numbers - first).astype(np.int64), counts.swapaxes(0, axis)[used])
    low, quantity = first - Fraction(1, 2), replace(bins.quantity, is_integer=True)
    return Bins(quantity, low, low + count, count), merged.swapaxes(0, axis)


def draw_density(x: Bins, y: Bins, counts: Indices, title: str, axes: Any) -> Figure:
    """Draw a scatter as a shaded image. `counts` has a row for each bin of y."""
    if axes is None:
        axes = new_figure(*_INCHES).subplots()
        axes.spines[["top", "right"]].set_visible(False)
    shading = {"cmap": _colours_for(axes), "norm": library("colors").LogNorm(1, max(counts.max(), 10))}
    image = axes.imshow(
        np.ma.masked_equal(counts, 0),
        extent=(*x.limits(0), *y.limits(0)),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        **shading,
    )
    # A lone square is too small to notice, and yet such are the rows that people look for. So each gets a dot.
    rows, columns = np.nonzero(_lonely(counts > 0))
    if min(axes.bbox.width / x.count, axes.bbox.height / y.count) < 2 * _SQUARE_PIXELS:
        axes.scatter(x.centres[columns], y.centres[rows], _DOT_POINTS**2, counts[rows, columns], lw=0, **shading)

    bar = axes.figure.colorbar(image, ax=axes, label="rows", shrink=0.7, aspect=24, format="{x:,.0f}")
    bar.minorticks_off()
    x.label(axes.xaxis)
    y.label(axes.yaxis)
    axes.set(xlim=x.limits(0.02), ylim=y.limits(0.02))
    set_title(axes, title, loc="left")
    return figure_of(axes)


def _colours_for(axes: Any) -> Any:
    """A colour map in which a single row stands out from the background, be that light or dark."""
    colours = library("colors")
    is_dark = np.mean(colours.to_rgb(axes.get_facecolor())) < 0.5
    return colours.ListedColormap(library().colormaps["viridis"](np.linspace(0.45 if is_dark else 0.1, 1, 256)))


def _lonely(is_used: Mask) -> Mask:
    near = np.pad(is_used, _NEIGHBOURHOOD // 2).astype(np.int8)
    for axis in (0, 1):
        near = sliding_window_view(near, _NEIGHBOURHOOD, axis).sum(axis=-1, dtype=np.int8)
    is_lonely: Mask = is_used & (near <= 1 + _FEW_NEIGHBOURS)
    return is_lonely
