"""The mean of y in each bin or category of x, with a band or a bar of one standard deviation each way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, counted, quoted
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.plots.binning import FURTHER, Survey, left_out, round_bins, rows_in_range
from mmapmatrix._inspect.plots.counting import Hue, Scan, commonest
from mmapmatrix._inspect.plots.figures import (
    BLUE,
    GREY,
    LARGEST_DRAWN,
    NAMED_TICKS,
    Bins,
    Quantity,
    figure_of,
    legend_above,
    library,
    note_beside,
    panels,
    rows_drawn,
    set_title,
    tidy,
)
from mmapmatrix._inspect.plots.line import finish_panel
from mmapmatrix._inspect.plots.series import Series
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES = 7.5, 4.2
_BINS = 60  # the minutes of an hour get one each
_FEW_ROWS = 30
_MOST_BANDS = 4  # more bands would hide each other, and the means


def plot_means(
    view: View, x: Series, ys: Sequence[Series], hue: Hue | None, is_log: bool, bins: int | None, axes: Sequence[Any]
) -> Figure:
    """Draw means, each column's in a panel of its own unless `axes` is one for them all. `is_log` is about y."""
    ys, shown, remark = list(map(_averaged, ys)), rows_in_range(view, x), ""
    if x.quantity.categories:
        x, present = commonest(shown, x, bins or NAMED_TICKS)
        remark = f", the {len(x.quantity.categories):,} commonest of {present:,} categories"
        remark *= present > len(x.quantity.categories)
    ((x, extent),) = [(x, None)] if x.quantity.categories else Survey(shown, [x]).bulks()
    across, scan = round_bins(x, extent, _BINS, bins), Scan(shown, [x, *ys], hue)
    all_counts, *moments = scan.moments(across)
    counts, means, deviations = (each[:, : scan.coloured, :-FURTHER] for each in (all_counts, *moments))
    is_hidden = (means <= 0) & is_log
    means = np.where(is_hidden, np.nan, means).clip(-LARGEST_DRAWN, LARGEST_DRAWN)

    is_own, axes = not axes, axes or panels(len(ys), _INCHES[0] + bool(hue), _INCHES[1])
    colours = hue.colouring.colours if hue else [BLUE if is_own else None]
    for at, panel in enumerate(axes):
        own = range(at, at + 1) if len(axes) > 1 else range(len(ys))
        curves = [(it, layer) for it in own for layer in np.flatnonzero(counts[it].any(axis=1)).tolist()]
        has_spread, handles = len(curves) <= _MOST_BANDS or bool(x.quantity.categories), []
        for place, curve in enumerate(curves):
            spread = deviations[curve] if has_spread else np.full(across.count, np.nan)
            line = _draw_curve(
                panel, across, counts[curve], means[curve], spread, colours[curve[1]], place, len(curves)
            )
            line.set_label(shortened(hue.colouring.labels[curve[1]] if hue else ys[curve[0]].quantity.name, 40))
            handles += [(ys[curve[0]].quantity.name, line)] * (len(own) > 1)
        _finish(panel, across, [ys[it] for it in own], is_log, means[own])
        has_few = bool(((counts[own] < _FEW_ROWS) & ~np.isnan(means[own])).any())
        legend_above(panel, [*handles, *_key(across, has_spread, has_few)] if not at else [])
        if hidden := int(is_hidden[own].sum()):
            rows = counted(int(counts[own][is_hidden[own]].sum()), "row")
            note_beside(panel.yaxis, [f"{counted(hidden, 'mean')} ≤ 0, of {rows}"])

    note_beside(axes[-1].xaxis, left_out(x, extent, all_counts.sum(axis=1).max(axis=0).astype(int), scan.unloggable[0]))
    drawn = sorted(np.where(is_hidden, 0, counts).sum(axis=(1, 2)).astype(int).tolist())
    title = f"{drawn[0]:,} to " * (drawn[0] < drawn[-1]) + rows_drawn(drawn[-1], len(view)) + remark
    set_title(axes[0], title, loc="left", pad=18)
    if hue:
        hue.colouring.add_legend(axes[0], counts.any(axis=(0, 2)), is_own)
    if is_own:
        tidy(axes)
    return figure_of(axes[0])


def _averaged(y: Series) -> Series:
    """A series with the name of its mean. That of two categories, such as no and yes, is the share of the later."""
    name, texts = y.quantity.name, y.quantity.categories
    if y.quantity.nanoseconds:
        raise TypeError(f"{quoted(name)} holds times, which can be the x of a plot of means, but not its y")
    if texts and len(texts) != 2:
        raise TypeError(
            f"{quoted(name)} holds {len(texts):,} categories, so it has no mean; to count them in each bin, use "
            f"m.plot('hist', x=..., hue={name!r})"
        )
    return replace(y, quantity=Quantity(f"share of {name} = {texts[1]}" if texts else f"mean {name}"))


def _draw_curve(
    axes: Any, x: Bins, counts: Floats, means: Floats, spread: Floats, colour: Any, place: int, curves: int
) -> Any:
    """One of so many curves. Categories are not joined by a line, and their colours stand side by side."""
    is_joined, at = not x.quantity.categories, x.centres
    at = at if is_joined else at + (place - (curves - 1) / 2) * min(0.7 / curves, 0.18)
    size = 3.5 if is_joined or curves > _MOST_BANDS else 5
    low, high = np.clip([means - spread, means + spread], -LARGEST_DRAWN, LARGEST_DRAWN)
    (line,) = axes.plot(at, means, "o-" if is_joined else "o", color=colour, linewidth=1.4, markersize=size, zorder=3)
    colour, is_few = line.get_color(), counts < _FEW_ROWS
    hollow = {"mec": colour, "mfc": axes.get_facecolor(), "markersize": size + 0.5, "zorder": 4}
    axes.plot(at[is_few], means[is_few], "o", color=colour, **hollow)
    if is_joined:
        axes.fill_between(at, low, high, color=colour, alpha=0.22 / curves**0.6, linewidth=0)
        is_blank = np.isnan(np.pad(high, 1, constant_values=np.nan))
        low = np.where(is_blank[:-2] & is_blank[2:], low, np.nan)  # a band of one point would not show
    has_bar = ~np.isnan(low)
    axes.vlines(at[has_bar], low[has_bar], high[has_bar], color=colour, alpha=0.4, linewidth=size / 2)
    return line


def _finish(axes: Any, x: Bins, ys: Sequence[Series], is_log: bool, means: Floats) -> None:
    has_values = not np.isnan(means).all()
    finish_panel(axes, x, ys, is_log, has_values)
    axes.grid(axis="y", color=GREY, alpha=0.25, linewidth=0.6)
    axes.set_axisbelow(True)
    if is_log and has_values and ys[0].low is None:  # a band that nears zero would stretch the axis for nothing
        axes.set_ylim(bottom=max(axes.get_ylim()[0], np.nanmin(means) / 3))
    if all(y.places is not None for y in ys) and not (is_log or ys[0].is_bounded):  # a share is from 0 to 1
        axes.set_ylim(np.clip(axes.get_ylim(), -0.02, 1.02))


def _key(x: Bins, has_spread: bool, has_few: bool) -> list[tuple[str, Any]]:
    """What the band and the hollow dots mean."""
    line = library("lines").Line2D
    bar = line([], [], color=GREY, alpha=0.6, linestyle="", marker="|", markersize=9, mew=2.5)
    band = bar if x.quantity.categories else library("patches").Patch(color=GREY, alpha=0.3, linewidth=0)
    hollow = line([], [], color=GREY, linestyle="", marker="o", markersize=4.5, mfc="none")
    return [("± 1 standard deviation", band)] * has_spread + [(f"under {_FEW_ROWS} rows", hollow)] * has_few
