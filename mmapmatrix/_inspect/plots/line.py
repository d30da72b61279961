"""A line of every row, as the band from the lowest value of each pixel column to the highest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Array, Floats, Mask
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.plots.binning import Survey, bins_for, not_positive, rows_in_range
from mmapmatrix._inspect.plots.counting import Hue, Scan, placed
from mmapmatrix._inspect.plots.figures import (
    BLUE,
    LARGEST_DRAWN,
    ORANGE,
    Bins,
    Quantity,
    figure_of,
    legend_above,
    make_log,
    note_beside,
    number_ticks,
    panels,
    rows_drawn,
    set_title,
    tidy,
)
from mmapmatrix._inspect.plots.series import Series
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def plot_lines(
    view: View,
    x: Series,
    ys: Sequence[Series],
    hue: Hue | None,
    is_log: bool,
    bins: int | None,
    axes: Sequence[Any],
    remark: str,
) -> Figure:
    """Draw lines, each in a panel of its own unless `axes` is one for them all. `is_log` is about y."""

    def heights(y: Series, values: Array) -> Array:
        return np.where(values <= 0, -np.inf, values) if is_log else placed(y, values)

    shown, count = rows_in_range(view, x), bins or (max(round(axes[0].bbox.width), 1) if axes else _PIXEL_COLUMNS)
    across = bins_for(x, Survey(shown, [x]).extents[0], count, bool(bins))
    scan = Scan(shown, [x, *ys], hue)
    spans, drawn = scan.spans(across, heights)

    is_own, axes = not axes, axes or panels(len(ys), _WIDTH_INCHES, 3.4)
    # In the user's axes, lines take turns at the colours.
    colours = hue.colouring.colours if hue else [BLUE if is_own else None]
    for at, panel in enumerate(axes):
        own = slice(at, at + 1) if len(axes) > 1 else slice(None)
        layers = [[_band(y.quantity, each) for each in its] for y, its in zip(ys[own], spans[own], strict=True)]
        handles = [
            (band.quantity.name, _draw_band(panel, across, band, colour, 0.3 if hue else 0.6))
            for bands in layers
            for band, colour in zip(bands, colours, strict=False)
        ]
        marks = _draw_marks(panel, across, [band for bands in layers for band in bands])
        if is_log and "−∞" in marks:  # which stands for all that has no logarithm
            marks[not_positive(int(spans[own, ..., 3].sum()))] = marks.pop("−∞")
        finish_panel(panel, across, ys[own], is_log, bool((spans[own, ..., 0] < np.inf).any()))
        height = legend_above(panel, [*(handles if len(layers) > 1 else ()), *marks.items()])
        if not at:  # our own figure is wide enough for the title beside the legend
            set_title(panel, rows_drawn(drawn, len(view)) + remark, loc="left", pad=6 + height * (not is_own))
    note_beside(axes[-1].xaxis, [not_positive(scan.unloggable[0])] * bool(scan.unloggable[0]))
    if hue:
        is_used = (spans[..., 0] < np.inf) | spans[..., 2:].any(axis=-1)
        hue.colouring.add_legend(axes[0], is_used.any(axis=(0, 2)), is_own)
    if is_own:
        tidy(axes)
    return figure_of(axes[0])


def finish_panel(
    axes: Any, x: Bins, ys: Sequence[Series], is_log: bool, has_values: bool, margin: float = 0.01
) -> None:
    """Scale and label both axes. Only the limits that the user gave are fixed, so that more can be drawn there."""
    low, high = x.limits(0)
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    if is_log and not has_values:
        axes.update_datalim([(0, 1), (0, 10)], updatex=False)
    axes.margins(x=margin)
    if is_log:
        make_log(axes.yaxis)
    x.label(axes.xaxis)
    if x.is_low_given or x.is_high_given:
        axes.set_xlim(x.limits(margin))
    if ys[0].is_bounded:
        axes.set_ylim(*(None if end is None else float(end) for end in (ys[0].low, ys[0].high)))
    if len(ys) == 1:
        replace(ys[0].quantity, is_integer=ys[0].quantity.is_integer and not is_log).label(axes.yaxis, *axes.get_ylim())
    else:
        number_ticks(axes.yaxis)


def _band(quantity: Quantity, spans: Floats) -> Band:
    low, high = np.where(spans[:, 0] > spans[:, 1], np.nan, spans[:, :2].T)
    missing, below, above = spans[:, 2:].T != 0
    marks = missing, below | (low < -LARGEST_DRAWN), above | (high > LARGEST_DRAWN)
    low, high = np.clip([low, high], -LARGEST_DRAWN, LARGEST_DRAWN)
    return Band(quantity, low, high, marks)


def joined(is_used: Mask, least_gap: float, *arrays: Floats) -> list[Floats]:
    """The used bins of each array, with a NaN to break the line at each step over `least_gap` times the median."""
    used = np.flatnonzero(is_used)
    steps = np.diff(used)
    gaps = 1 + np.flatnonzero(steps > least_gap * (np.median(steps) if len(steps) else 1))
    return [np.insert(each[used], gaps, np.nan) for each in arrays]


def _draw_band(axes: Any, x: Bins, line: Band, colour: Any, opacity: float) -> Any:
    # Bins without a row are left out, so that the line joins its neighbours. One with only NaN breaks it.
    is_used = ~np.isnan(line.high) | np.any(line.marks, axis=0)
    at, low, high = joined(is_used, _LEAST_GAP_IN_STEPS, x.centres, line.low, line.high)

    (top,) = axes.plot(at, high, color=colour, linewidth=0.9, label=shortened(line.quantity.name, 40))
    colour = top.get_color()
    axes.plot(at, low, color=colour, linewidth=0.9)
    axes.fill_between(at, low, high, color=colour, alpha=opacity, linewidth=0)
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
