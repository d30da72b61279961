"""The mean of y in each bin or category of x, with a band or a bar of one standard deviation each way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, Mask, counted, quoted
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
from mmapmatrix._inspect.plots.line import finish_panel, joined
from mmapmatrix._inspect.plots.series import Series
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES = 7.5, 4.2
_BINS, _BINS_OF_TIME = 60, 125  # the minutes of an hour get one each, and so do the days of four months
_FEW_ROWS = 30
_LEAST_GAP_IN_STEPS = 3
_MOST_BANDS = 4  # more bands would hide each other, and the means
_WIDEST_SPREAD = 3  # times the median; one absurd value widens its bin's band far more
_DWARFING = 4  # times the range of the means
_OUTLINE = {"linestyle": (0, (2, 2)), "linewidth": 0.9, "alpha": 0.75}
_TIME_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}  # in seconds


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
    most = _BINS_OF_TIME if x.quantity.nanoseconds else _BINS
    across, scan = round_bins(x, extent, most, bins), Scan(shown, [x, *ys], hue)
    all_counts, *moments = scan.moments(across)
    counts, means, deviations = (each[:, : scan.coloured, :-FURTHER] for each in (all_counts, *moments))
    deviations[_are_shares(counts, means, deviations)] = np.nan  # a share's spread follows from it, and would hide it
    is_hidden = (means <= 0) & is_log
    means = np.where(is_hidden, np.nan, means).clip(-LARGEST_DRAWN, LARGEST_DRAWN)

    drawn = sorted(np.where(is_hidden, 0, counts).sum(axis=(1, 2)).astype(int).tolist())
    title = f"{drawn[0]:,} to " * (drawn[0] < drawn[-1]) + rows_drawn(drawn[-1], len(view)) + remark

    is_own, axes = not axes, axes or panels(len(ys), _INCHES[0] + bool(hue), _INCHES[1])
    colours = hue.colouring.colours if hue else [BLUE if is_own else None]
    explained: set[str] = set()
    for at, panel in enumerate(axes):
        own = range(at, at + 1) if len(axes) > 1 else range(len(ys))
        curves = [(it, layer) for it in own for layer in np.flatnonzero(counts[it].any(axis=1)).tolist()]
        has_room, handles = len(curves) <= _MOST_BANDS or bool(x.quantity.categories), []
        spreads = deviations if has_room else np.full_like(deviations, np.nan)
        for place, curve in enumerate(curves):
            bins_of_curve = _places(across, place, len(curves)), counts[curve], means[curve], spreads[curve]
            places, rows_at, heights, spread = joined(counts[curve] > 0, _LEAST_GAP_IN_STEPS, *bins_of_curve)
            line = _draw_means(panel, across, places, rows_at, heights, colours[curve[1]], len(curves))
            _draw_spread(panel, across, places, heights, spread, line.get_color(), len(curves))
            line.set_label(shortened(hue.colouring.labels[curve[1]] if hue else ys[curve[0]].quantity.name, 40))
            handles += [(ys[curve[0]].quantity.name, line)] * (len(own) > 1)
        dwarfing = _dwarfing_spread(counts[own], means[own], spreads[own])
        if dwarfing is None:
            _make_room(panel, means[own], spreads[own], is_log)
        _finish(panel, across, [ys[it] for it in own], is_log, not np.isnan(means[own]).all())
        has_few = bool(((counts[own] < _FEW_ROWS) & ~np.isnan(means[own])).any())
        key = _key(across, len(curves), not np.isnan(spreads[own]).all(), dwarfing, has_few)
        height = legend_above(panel, [*handles, *(entry for entry in key if entry[0] not in explained)])
        explained.update(name for name, _ in key)
        if not at:
            set_title(panel, title + _bin_width(across), loc="left", pad=6 + height)
        if hidden := int(is_hidden[own].sum()):
            rows = counted(int(counts[own][is_hidden[own]].sum()), "row")
            note_beside(panel.yaxis, [f"{counted(hidden, 'mean')} ≤ 0, of {rows}"])

    note_beside(axes[-1].xaxis, left_out(x, extent, all_counts.sum(axis=1).max(axis=0).astype(int), scan.unloggable[0]))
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
        held = "one category" if len(texts) == 1 else f"{len(texts):,} categories"
        raise TypeError(
            f"{quoted(name)} holds {held}, so it has no mean; to count them in each bin, use "
            f"m.plot('hist', x=..., hue={name!r})"
        )
    return replace(y, quantity=Quantity(f"share of {name} = {texts[1]}" if texts else f"mean {name}"))


def _are_shares(counts: Floats, means: Floats, deviations: Floats) -> Mask:
    """Which series hold only zeros and ones. Such values equal their squares, so each bin's two means agree."""
    with np.errstate(all="ignore"):
        squares = means**2 + np.where(counts > 1, deviations**2 * (counts - 1) / counts, 0)
        are_shares: Mask = ((counts == 0) | (abs(squares - means) <= 1e-9 * means)).all(axis=(1, 2))
    return are_shares


def _bin_width(x: Bins) -> str:
    """The end of the title, where a dot stands for more than one value of x."""
    quantity, width = x.quantity, (x.high - x.low) / x.count
    if quantity.categories or quantity.is_log or x.count == 1:
        return ""
    if not quantity.nanoseconds:
        return "" if quantity.is_integer and width == 1 else f", in bins of {quantity.spell(float(width))}"
    seconds = width * quantity.nanoseconds / 10**9
    unit, length = next((it for it in _TIME_UNITS.items() if seconds >= it[1]), ("second", 1))
    return f", in bins of {float(seconds / length):,.4g} {unit}{'s' * (seconds != length)}"


def _places(x: Bins, place: int, curves: int) -> Floats:
    """Where the dots of one of so many curves are along x. Over a category, they stand side by side."""
    return x.centres + (place - (curves - 1) / 2) * min(0.7 / curves, 0.18) * bool(x.quantity.categories)


def _draw_means(axes: Any, x: Bins, at: Floats, counts: Floats, means: Floats, colour: Any, curves: int) -> Any:
    is_joined, is_few = not x.quantity.categories, counts < _FEW_ROWS
    size = (2.5 if x.count > _BINS else 3.5) if is_joined or curves > _MOST_BANDS else 5
    (line,) = axes.plot(at, means, "o-" if is_joined else "o", color=colour, linewidth=1.4, markersize=size, zorder=3)
    hollow = {"mfc": axes.get_facecolor(), "markersize": size + 0.5, "zorder": 4}
    axes.plot(at[is_few], means[is_few], "o", color=line.get_color(), **hollow)
    return line


def _draw_spread(axes: Any, x: Bins, at: Floats, means: Floats, spread: Floats, colour: Any, curves: int) -> None:
    """Bars over categories, and otherwise a band. Several bands get only outlines, as their tints would mix to mud.

    The axes' limits stay as they were, for `_make_room` to widen.
    """
    limits = axes.dataLim.get_points().copy()
    low, high = np.clip([means - spread, means + spread], -LARGEST_DRAWN, LARGEST_DRAWN)
    has_bar = ~np.isnan(low)
    if not x.quantity.categories:
        if curves == 1:
            axes.fill_between(at, low, high, color=colour, alpha=0.22, linewidth=0)
        else:
            axes.plot(at, low, at, high, color=colour, **_OUTLINE)
        is_blank = np.pad(~has_bar, 1, constant_values=True)
        has_bar &= is_blank[:-2] & is_blank[2:]  # a band of one point would not show
    axes.vlines(at[has_bar], low[has_bar], high[has_bar], color=colour, alpha=0.55, linewidth=2)
    axes.dataLim.set_points(limits)


def _dwarfing_spread(counts: Floats, means: Floats, spreads: Floats) -> float | None:
    """The usual spread, if a picture with room for it would flatten a real difference between the means.

    That is common with noisy targets such as claims. The difference is real if the F statistic of a one-way analysis
    of variance is far above 1, so that mere noise is never enlarged into a pattern.
    """
    has_spread = np.isfinite(means + spreads) & (counts >= _FEW_ROWS)
    counts, means, spreads = counts[has_spread], means[has_spread], spreads[has_spread]
    if len(means) < 2 or (usual := float(np.median(spreads))) <= _DWARFING * np.ptp(means):
        return None
    degrees = len(means) - 1
    between = (counts * ((means - np.average(means, weights=counts)) / usual) ** 2).sum() / degrees
    within = np.average((spreads / usual) ** 2, weights=counts - 1)
    critical = 1 + 5 / np.sqrt(degrees) + 5 / degrees  # which chance exceeds about once in a thousand plots
    return usual if between > critical * within else None


def _make_room(axes: Any, means: Floats, spreads: Floats, is_log: bool) -> None:
    """Widen the axis of y for the spreads, except for those far wider than the rest. They run off the picture."""
    if (has_spread := np.isfinite(means + spreads)).any():
        widest = max(_WIDEST_SPREAD * np.median(spreads[has_spread]), np.nanmax(means) - np.nanmin(means))
        fits = has_spread & (spreads <= widest)
        ends = np.array([(means - spreads)[fits].min(), (means + spreads)[fits].max()])
        ends = ends.clip(np.nanmin(means) / 3 if is_log else -LARGEST_DRAWN, LARGEST_DRAWN)
        axes.update_datalim([(0, end) for end in ends], updatex=False)


def _finish(axes: Any, x: Bins, ys: Sequence[Series], is_log: bool, has_values: bool) -> None:
    axes.autoscale_view()
    finish_panel(axes, x, ys, is_log, has_values)
    axes.grid(axis="y", color=GREY, alpha=0.25, linewidth=0.6)
    axes.set_axisbelow(True)


def _key(x: Bins, curves: int, has_spread: bool, dwarfing: float | None, has_few: bool) -> list[tuple[str, Any]]:
    """What the band and the hollow dots mean."""
    line = partial(library("lines").Line2D, [], [], color=GREY)
    if x.quantity.categories:
        band = line(alpha=0.6, linestyle="", marker="|", markersize=9, mew=2)
    else:
        band = line(**_OUTLINE) if curves > 1 else library("patches").Patch(color=GREY, alpha=0.3, linewidth=0)
    hollow = line(linestyle="", marker="o", markersize=4.5, mfc="none")
    size = "" if dwarfing is None else f", about {Quantity('').spell(float(f'{dwarfing:.2g}'))}"
    return [(f"± 1 standard deviation{size}", band)] * has_spread + [(f"under {_FEW_ROWS} rows", hollow)] * has_few
