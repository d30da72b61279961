"""A scatter plot of every row, as the number of rows in each small square."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmapmatrix._base import Array, Indices, Mask
from mmapmatrix._inspect.plots.binning import ABOVE, BELOW, FURTHER, Extent, Survey, bins_for, left_out, rows_in_range
from mmapmatrix._inspect.plots.counting import Hue, Scan, commonest
from mmapmatrix._inspect.plots.figures import (
    NAMED_TICKS,
    ORANGE,
    Bins,
    figure_of,
    library,
    new_figure,
    note_beside,
    number_ticks,
    rows_drawn,
    set_title,
)
from mmapmatrix._inspect.plots.series import Series
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES, _SQUARES = (7, 5.2), (256, 208)
_SQUARE_PIXELS = 2  # so that no square is lost when the picture is saved a little smaller
_BESIDE_COLOUR_BAR = 0.8  # the share of the user's axes that is left
_NEIGHBOURHOOD, _FEW_NEIGHBOURS = 11, 3
_DOT_POINTS = 3.2
_SPARSE = 0.4  # the share of the squares around a used one that are used too, below which every one gets a dot
_CORNER_ANGLES = {(0, 0): 135, (0, 1): 45, (1, 0): 225, (1, 1): 315}  # of an arrowhead, by right and top
_FAINTEST = 0.55  # the opacity of a coloured square with one row
_MARGIN = 0.025

Bulks = Sequence[tuple[Series, Extent | None]]


def plot_scatter(view: View, x: Series, y: Series, hue: Hue | None, given: Sequence[int | None], axes: Any) -> Figure:
    shown, sizes = rows_in_range(view, x), _squares_for(axes)
    if not view.has_all_rows:  # a filter may have left few of many categories
        x, y = (commonest(shown, it, len(it.places))[0] if it.places is not None else it for it in (x, y))
    survey = Survey(shown, [x, y])

    def count(bulks: Bulks, sampling: Survey | None) -> tuple[list[Bins], Indices, Scan]:
        bins = [bins_for(*bulks[at], given[at] or sizes[at], bool(given[at])) for at in (0, 1)]
        scan = Scan(shown, [series for series, _ in bulks], hue, sampling)
        return bins, scan.points(*bins), scan

    bulks: Bulks = list(zip([x, y], survey.extents, strict=True))
    # Where a sample would mean decoding the rows twice, we count them first, and again only if there are outliers.
    counted = None if survey.has_sample else count(bulks, survey)
    if not counted or any(extent and any(extent.is_trimmed) for _, extent in survey.bulks()):
        counted = count(bulks := survey.bulks(), None)
    (across, down), everything, scan = counted
    counted_across, counted_down = across, down

    counts = everything[: scan.coloured, :-FURTHER, :-FURTHER]
    if not given[0]:
        across, counts = _by_whole_numbers(across, counts, axis=2)
    if not given[1]:
        down, counts = _by_whole_numbers(down, counts, axis=1)

    is_own = axes is None
    if is_own:
        axes = new_figure(*_INCHES).subplots()
        axes.spines[["top", "right"]].set_visible(False)
    _draw_density(axes, across, down, counts, hue)
    _mark_outliers(axes, everything[: scan.coloured].sum(axis=0), counted_across, counted_down, bulks)
    if hue:
        hue.colouring.add_legend(axes, counts.any(axis=(1, 2)), is_own)
    totals = everything.sum(axis=(0, 1)), everything.sum(axis=(0, 2))
    notes = [left_out(*bulks[at], totals[at], scan.unloggable[at]) for at in (0, 1)]
    note_beside(axes.xaxis, notes[0])
    note_beside(axes.yaxis, notes[1])
    title = rows_drawn(drawn := int(counts.sum()), len(view))
    if drawn < len(view) and is_own:  # the user's axes may have no room for more
        title += (
            f"; the rest are missing or {'out of range' if x.is_bounded or y.is_bounded or any(notes) else 'infinite'}"
        )
    set_title(axes, title, loc="left", pad=9)
    return figure_of(axes)


def _squares_for(axes: Any) -> tuple[int, int]:
    if axes is None:
        return _SQUARES
    width, height = axes.bbox.width * _BESIDE_COLOUR_BAR, axes.bbox.height
    return max(int(width / _SQUARE_PIXELS), 1), max(int(height / _SQUARE_PIXELS), 1)


def _mark_outliers(axes: Any, counts: Indices, across: Bins, down: Bins, bulks: Bulks) -> None:
    """Arrowheads on the frame, which point to where the trimmed rows are. `counts` has the further bins too."""
    style = {"markersize": 5, "mew": 0, "linestyle": "", "color": ORANGE, "clip_on": False, "zorder": 3}
    mark = partial(axes.plot, scalex=False, scaley=False, **style)
    x_ends, y_ends = ([end for end in (0, 1) if extent and extent.is_trimmed[end]] for _, extent in bulks)
    x_frame, y_frame, beyond = axes.get_xlim(), axes.get_ylim(), (BELOW, ABOVE)
    for end in x_ends:
        heights = down.centres[counts[:-FURTHER, beyond[end]] > 0]
        mark(np.full(len(heights), x_frame[end]), heights, marker="<>"[end])
    for end in y_ends:
        places = across.centres[counts[beyond[end], :-FURTHER] > 0]
        mark(places, np.full(len(places), y_frame[end]), marker="v^"[end])
    for right, top in product(x_ends, y_ends):
        if counts[beyond[top], beyond[right]]:
            mark([x_frame[right]], [y_frame[top]], marker=(3, 0, _CORNER_ANGLES[right, top]), markersize=9)


def _by_whole_numbers(bins: Bins, counts: Indices, axis: int) -> tuple[Bins, Indices]:
    """Merge bins into one for each whole number, if only those occur. Narrow bins would show them as hairlines."""
    quantity, along = bins.quantity, counts.swapaxes(0, axis)
    is_fixed = bins.is_low_given or bins.is_high_given or quantity.nanoseconds or quantity.is_log or bins.origin
    width, used = (bins.high - bins.low) / bins.count, np.flatnonzero(along.any(axis=(1, 2)))
    centres = bins.centres[used]
    numbers = centres.round()
    if is_fixed or width > 0.4 or not len(used) or (np.abs(centres - numbers) > 0.501 * float(width)).any():
        return bins, counts
    first, count = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
    merged = np.zeros((count, *along.shape[1:]), counts.dtype)
    np.add.at(merged, (numbers - first).astype(np.int64), along[used])
    low = first - Fraction(1, 2)
    return Bins(replace(quantity, is_integer=True), low, low + count, count), merged.swapaxes(0, axis)


def _draw_density(axes: Any, x: Bins, y: Bins, layers: Indices, hue: Hue | None) -> None:
    """Shade each square by its count. With a hue, it has its rows' mean colour, and is more opaque the more it has."""
    counts, colours = layers.sum(axis=0), library("colors")
    norm = colours.LogNorm(1, max(counts.max(), 10))
    cells, shading = np.ma.masked_equal(counts, 0), {"cmap": _colours_for(axes), "norm": norm}
    if hue:
        palette = colours.to_rgba_array(hue.colouring.colours[: len(layers)])
        cells, shading = (np.einsum("lyx,lc->yxc", layers, palette) / np.maximum(counts, 1)[..., np.newaxis]), {}
        cells[..., 3] *= _FAINTEST + (1 - _FAINTEST) * norm(np.maximum(counts, 1))
        cells = cells.clip(0, 1)
    if x.quantity.is_log or y.quantity.is_log:  # an image's pixels would be of one size in values, not on the screen
        image = axes.pcolormesh(x.edges, y.edges, cells, rasterized=True, **shading)
    else:
        style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = axes.imshow(cells, extent=(*x.limits(0), *y.limits(0)), **style, **shading)
    # A lone square is too small to notice, and yet such are the rows that people look for. So each gets a dot.
    rows, columns = np.nonzero(_needing_dots(counts > 0))
    fullest_last = np.argsort(counts[rows, columns], kind="stable")
    rows, columns = rows[fullest_last], columns[fullest_last]
    if min(axes.bbox.width / x.count, axes.bbox.height / y.count) < 2 * _SQUARE_PIXELS:
        dots = cells[rows, columns, :3] if hue else counts[rows, columns]
        axes.scatter(x.centres[columns], y.centres[rows], _DOT_POINTS**2, dots, lw=0, **shading)
    if not hue:
        bar = axes.figure.colorbar(image, ax=axes, label="rows", shrink=0.7, aspect=24)
        number_ticks(bar.ax.yaxis, is_integer=True)
        bar.minorticks_off()
    for bins, rule in (x, axes.axvline), (y, axes.axhline):
        for edge in bins.edges[1:-1] if 0 < len(bins.quantity.categories) <= NAMED_TICKS else ():
            rule(edge, color=axes.get_facecolor(), linewidth=min(40 / bins.count, 8))
    x.label(axes.xaxis)
    y.label(axes.yaxis)
    axes.set(xlim=x.limits(_MARGIN), ylim=y.limits(_MARGIN))


def _colours_for(axes: Any) -> Any:
    """A colour map in which a single row stands out from the background, be that light or dark."""
    colours = library("colors")
    is_dark = np.mean(colours.to_rgb(axes.get_facecolor())) < 0.5
    return colours.ListedColormap(library().colormaps["viridis"](np.linspace(0.45 if is_dark else 0.1, 1, 256)))


def _needing_dots(is_used: Mask) -> Mask:
    """The squares that have hardly a neighbour, or all if few touch, as with few rows or rounded values."""
    if is_used.any() and (_used_around(is_used, 3)[is_used].mean() - 1) / 8 < _SPARSE:
        return is_used
    is_lonely: Mask = is_used & (_used_around(is_used, _NEIGHBOURHOOD) <= 1 + _FEW_NEIGHBOURS)
    return is_lonely


def _used_around(is_used: Mask, side: int) -> Array:
    near = np.pad(is_used, side // 2).astype(np.int8)
    for axis in (0, 1):
        near = sliding_window_view(near, side, axis).sum(axis=-1, dtype=np.int8)
    return near
