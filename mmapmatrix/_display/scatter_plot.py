"""A scatter plot of every row, as the number of rows in each small square."""

from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmapmatrix._base import Indices, Mask
from mmapmatrix._display.bins import Bins
from mmapmatrix._display.figures import figure_of, library, new_figure, set_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    """A bin for each whole number, if those are all that occur. Narrow bins would show them as hairlines."""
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


def draw_density(x: Bins, y: Bins, counts: Indices, title: str, axes: Any) -> "Figure":
    """`counts` has a row for each bin of y."""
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
    # A square is too small to notice by itself, and such are the rows that people look for.
    rows, columns = np.nonzero(_lonely(counts > 0))
    if min(axes.bbox.width / x.count, axes.bbox.height / y.count) < 2 * _SQUARE_PIXELS:
        axes.scatter(
            x.centres[columns], y.centres[rows], _DOT_POINTS**2, counts[rows, columns], lw=0, **shading
        )

    bar = axes.figure.colorbar(image, ax=axes, label="rows", shrink=0.7, aspect=24, format="{x:,.0f}")
    bar.minorticks_off()
    x.label(axes.xaxis)
    y.label(axes.yaxis)
    axes.set(xlim=x.limits(0.02), ylim=y.limits(0.02))
    set_title(axes, title, loc="left")
    return figure_of(axes)


def _colours_for(axes: Any) -> Any:
    """One row gets a colour that stands out from the background, be that light or dark."""
    colours = library("colors")
    is_dark = np.mean(colours.to_rgb(axes.get_facecolor())) < 0.5
    return colours.ListedColormap(
        library().colormaps["viridis"](np.linspace(0.45 if is_dark else 0.1, 1, 256))
    )


def _lonely(is_used: Mask) -> Mask:
    near = np.pad(is_used, _NEIGHBOURHOOD // 2).astype(np.int8)
    for axis in (0, 1):
        near = sliding_window_view(near, _NEIGHBOURHOOD, axis).sum(axis=-1, dtype=np.int8)
    is_lonely: Mask = is_used & (near <= 1 + _FEW_NEIGHBOURS)
    return is_lonely
