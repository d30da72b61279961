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
_DOT_POINTS, _LARGE_DOT_POINTS, _FEW_SQUARES = 3.2, 5.5, 300
_SPARSE = 0.4  # the share of the squares around a used one that are used too, below which every one gets a dot
_CORNER_ANGLES = {(0, 0): 135, (0, 1): 45, (1, 0): 225, (1, 1): 315}  # of an arrowhead, by right and top
_FAINTEST = 0.65  # the opacity of a coloured square with one row
_MARGIN = 0.025
_WIDEST_MERGED = 0.4  # of bins that are merged by whole numbers; a wider one may be taken for its neighbour's

Bulks = Sequence[tuple[Series, Extent | None]]


def plot_scatter(view: View, x: Series, y: Series, hue: Hue | None, given: Sequence[int | None], axes: Any) -> Figure:
    shown, sizes = rows_in_range(view, x), _squares_for(axes)
    if not view.has_all_rows:  # a filter may have left few of many categories
        x, y = (commonest(shown, it, len(it.places))[0] if it.places is not None else it for it in (x, y))
    survey = Survey(shown, [x, y])

    def bins_of(bulks: Bulks) -> list[Bins]:
        return [bins_for(*bulks[at], given[at] or sizes[at], bool(given[at])) for at in (0, 1)]

    def count(bulks: Bulks, sampling: Survey | None) -> tuple[list[Bins], Indices, Scan]:
        bins, scan = bins_of(bulks), Scan(shown, [series for series, _ in bulks], hue, sampling)
        return bins, scan.points(*bins), scan

    bulks: Bulks = list(zip([x, y], survey.extents, strict=True))
    # Where a sample would mean decoding the rows twice, we count them first, and again only if it shows better bins.
    counted = None if survey.has_sample else count(bulks, survey)
    bulks = survey.bulks()
    if not counted or any(map(_needs_recount, counted[0], bins_of(bulks), bulks)):
        counted = count(bulks, None)
    squares, everything, scan = counted

    (across, down), counts = squares, everything[: scan.coloured, :-FURTHER, :-FURTHER]
    if not given[0]:
        across, counts = _by_whole_numbers(across, counts, axis=2)
    if not given[1]:
        down, counts = _by_whole_numbers(down, counts, axis=1)

    is_own = axes is None
    if is_own:
        axes = new_figure(*_INCHES).subplots()
        axes.spines[["top", "right"]].set_visible(False)
    _draw_density(axes, across, down, counts, hue)
    _mark_outliers(axes, everything[: scan.coloured].sum(axis=0), squares, bulks)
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


def _needs_recount(used: Bins, better: Bins, bulk: tuple[Series, Extent | None]) -> bool:
    """Whether an axis has outliers, or whole numbers that the bins which were `used` would show as stripes."""
    _, extent = bulk
    has_other_ends = (used.low, used.high) != (better.low, better.high)
    is_striped = has_other_ends and used.high - used.low > _WIDEST_MERGED * used.count
    return is_striped or bool(extent and any(extent.is_trimmed))


def _squares_for(axes: Any) -> tuple[int, int]:
    if axes is None:
        return _SQUARES
    width, height = axes.bbox.width * _BESIDE_COLOUR_BAR, axes.bbox.height
    return max(int(width / _SQUARE_PIXELS), 1), max(int(height / _SQUARE_PIXELS), 1)


def _mark_outliers(axes: Any, counts: Indices, squares: Sequence[Bins], bulks: Bulks) -> None:
    """Arrowheads on the frame, which point to where the trimmed rows are. `counts` has the further bins too."""
    style = {"markersize": 5, "mew": 0, "linestyle": "", "color": ORANGE, "clip_on": False, "zorder": 3}
    mark = partial(axes.plot, scalex=False, scaley=False, **style)
    across, down = squares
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
    if is_fixed or width > _WIDEST_MERGED or not len(used) or (np.abs(centres - numbers) > 0.501 * float(width)).any():
        return bins, counts
    first, count = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
    merged = np.zeros((count, *along.shape[1:]), counts.dtype)
    np.add.at(merged, (numbers - first).astype(np.int64), along[used])
    low = first - Fraction(1, 2)
    return Bins(replace(quantity, is_integer=True), low, low + count, count), merged.swapaxes(0, axis)


def _draw_density(axes: Any, x: Bins, y: Bins, layers: Indices, hue: Hue | None) -> None:
    """Shade each square by its count. With a hue, it has its rows' colours, and is more opaque the more it has."""
    counts, colours = layers.sum(axis=0), library("colors")
    norm = colours.LogNorm(1, max(counts.max(), 10))
    width, height = axes.bbox.width / x.count, axes.bbox.height / y.count
    cells, shading, parts = np.ma.masked_equal(counts, 0), {"cmap": _colours_for(axes), "norm": norm}, (1, 1)
    if hue:
        slices = max(int(max(width, height) / _SQUARE_PIXELS), 1)
        parts, shading = (1, slices) if width >= height else (slices, 1), {}
        palette = colours.to_rgba_array(hue.colouring.colours[: len(layers)])
        cells = palette[_layers_of_slices(layers, parts)]
        opacity = (counts > 0) * (_FAINTEST + (1 - _FAINTEST) * norm(np.maximum(counts, 1)).clip(0, 1))
        cells[..., 3] = np.kron(opacity, np.ones(parts))
    if x.quantity.is_log or y.quantity.is_log:  # an image's pixels would be of one size in values, not on the screen
        edges = replace(x, count=cells.shape[1]).edges, replace(y, count=cells.shape[0]).edges
        image = axes.pcolormesh(*edges, cells, rasterized=True, **shading)
    else:
        style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        image = axes.imshow(cells, extent=(*x.limits(0), *y.limits(0)), **style, **shading)
    if min(width, height) < 2 * _SQUARE_PIXELS:
        middles = cells[parts[0] // 2 :: parts[0], parts[1] // 2 :: parts[1], :3] if hue else counts
        _draw_dots(axes, x, y, counts, middles, shading)
    if not hue:
        bar = axes.figure.colorbar(image, ax=axes, label="rows", shrink=0.7, aspect=24)
        number_ticks(bar.ax.yaxis, is_integer=True)
        bar.minorticks_off()
    for bins, rule in (x, axes.axvline), (y, axes.axhline):
        is_ruled = (bins.quantity.categories or max(parts) > 1) and bins.count <= NAMED_TICKS
        for edge in bins.edges[1:-1] if is_ruled else ():
            rule(edge, color=axes.get_facecolor(), linewidth=min(40 / bins.count, 8))
    x.label(axes.xaxis)
    y.label(axes.yaxis)
    axes.set(xlim=x.limits(_MARGIN), ylim=y.limits(_MARGIN))


def _layers_of_slices(layers: Indices, parts: tuple[int, int]) -> Indices:
    """Cut each square into so many slices up and across, and share these among its layers as its rows are shared.

    A mean of two colours could pass for a third in the legend. The first slice starts at a random one of its rows
    (systematic sampling), so that squares of one slice look as if the rows were drawn in a shuffled order.
    """
    ends, slices = layers.cumsum(axis=0), max(parts)
    starts = np.random.default_rng(0).random(ends.shape[1:])
    chosen = np.stack([(ends > (starts + at) / slices * ends[-1]).argmax(axis=0) for at in range(slices)], axis=-1)
    height, width = starts.shape
    return chosen.reshape(height, width, *parts).swapaxes(1, 2).reshape(height * parts[0], width * parts[1])


def _draw_dots(axes: Any, x: Bins, y: Bins, counts: Indices, colours: Array, shading: dict[str, Any]) -> None:
    """A lone square is too small to notice, and yet such are the rows that people look for. So each gets a dot."""
    rows, columns = np.nonzero(_needing_dots(counts > 0))
    fullest_last = np.argsort(counts[rows, columns], kind="stable")
    rows, columns = rows[fullest_last], columns[fullest_last]
    size = _LARGE_DOT_POINTS if np.count_nonzero(counts) <= _FEW_SQUARES else _DOT_POINTS
    axes.scatter(x.centres[columns], y.centres[rows], size**2, colours[rows, columns], lw=0, **shading)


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
