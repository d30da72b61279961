"""Drawing histograms, with what lies beyond their bins apart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, Indices
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.plots.binning import beyond, not_positive
from mmapmatrix._inspect.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Bins,
    Colouring,
    Quantity,
    figure_of,
    library,
    make_log,
    name_ticks,
    new_figure,
    note_beside,
    number_ticks,
    set_title,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CATEGORIES = 8
_ACROSS = 4
_GAP, _APART_WIDTH = 0.07, 0.035  # as shares of the bins' whole width
_WORDS_INCHES, _MOST_HEADROOM = 0.45, 1.4  # over the tallest bar, for the words about those apart
_LOG_FLOOR = 0.6  # of a log axis of counts, so that a count of 1 shows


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
    """The counts, with a row for each colour."""
    edges: Floats | None = None
    categories: Sequence[str] = ()
    """What each bar counts, for a categorical column, which has no `edges`."""
    below: Apart = Apart()
    above: Apart = Apart()
    axis: Bins | None = None
    """The axis, where plain `edges` would not do: for times, logarithms, and bins too narrow to draw in place."""
    kinds: int = 0
    """How many categories have rows, or -1 for too many to count."""
    unloggable: int = 0
    without_hue: int = 0


def draw_histograms(
    histograms: Sequence[Bars], title: str, caveat: str, axes: Sequence[Any], colouring: Colouring | None, is_log: bool
) -> Figure:
    """Draw histograms. `is_log` is about their counts.

    A new figure gets `title`. The user's has no place for it, so each of their axes gets `caveat`.
    """
    is_own, across = not axes, min(len(histograms), _ACROSS)
    if is_own:
        down, beside = -(-len(histograms) // across), 1.0 * bool(colouring)
        figure = new_figure(*((6 + beside, 3.6) if across == 1 else (max(2.7 * across, 7) + beside, 2 * down + 0.6)))
        figure.suptitle(title, fontsize=10)
        axes = [figure.add_subplot(down, across, at + 1) for at in range(len(histograms))]
    colours = colouring.colours if colouring else [BLUE]
    for panel, bars in zip(axes, histograms, strict=True):
        if is_own:
            panel.tick_params(labelsize=8)
            panel.spines[["top", "right"]].set_visible(False)
        if bars.categories:
            _draw_categories(panel, bars, colours, is_log)
        elif bars.edges is not None:
            _draw_bins(panel, bars, bars.edges, colours, is_log)
        kinds = f" of {bars.kinds:,}" if bars.kinds > 0 else ""
        some = f"the {len(bars.categories)} commonest{kinds}" * (bars.kinds != len(bars.categories))
        remarks = ", ".join(filter(None, [some, bars.missing and f"{bars.missing} missing"]))
        lines = shortened(bars.name, 26), remarks, "" if is_own else caveat
        set_title(panel, "\n".join([lines[0], *filter(None, lines[1:])]), fontsize=9)
    if colouring:
        is_used = np.any([bars.counts.any(axis=1) for bars in histograms], axis=0)
        colouring.add_legend(axes[-1], is_used, is_own)
    return figure_of(axes[0])


def _draw_categories(axes: Any, bars: Bars, colours: Sequence[Any], is_log: bool) -> None:
    """Bars of several colours are stacked, except on a log axis, where the lengths of the parts would mislead."""
    counts, places = bars.counts[:, ::-1], np.arange(len(bars.categories))
    height = 0.8 / len(counts) if is_log else 0.8
    for at, (layer, colour) in enumerate(zip(counts, colours, strict=False)):
        shift, left = (0.4 - (at + 0.5) * height, 0) if is_log else (0, counts[:at].sum(axis=0))
        axes.barh(places + shift, layer, height, left, color=colour)
    name_ticks(axes.yaxis, [shortened(text, 12) for text in bars.categories[::-1]], MOST_CATEGORIES)
    if is_log:
        axes.set_xlim(_LOG_FLOOR, 1.5 * max(counts.max(), 1))
        make_log(axes.xaxis)
    number_ticks(axes.xaxis, is_integer=True)


def _draw_bins(axes: Any, bars: Bars, edges: Floats, colours: Sequence[Any], is_log: bool) -> None:
    is_alone = len(bars.counts) == 1
    for counts, colour in zip(bars.counts, colours, strict=False):
        if is_alone:
            axes.stairs(counts, edges, fill=True, color=colour)
        elif counts.any():
            tint = colour, 0.16 / len(bars.counts)
            axes.stairs(counts, edges, fill=True, facecolor=tint, edgecolor=colour, linewidth=1.3)
    sides = [side for side in ((bars.below, -1), (bars.above, 1)) if side[0].count]
    # The bars that stand apart have no place on the scale, so no tick may seem to give their values.
    is_whole = bool((np.diff(edges) == 1).all() and edges[0] % 1 == 0.5)  # each bar stands over its number
    axis = bars.axis or Bins(Quantity(bars.name, is_whole), Fraction(edges[0]), Fraction(edges[-1]), 1)
    if axis.origin and not bars.axis:
        number_ticks(axes.xaxis)
    else:
        label = axes.get_xlabel()
        axis.label(axes.xaxis, has_ticks_beyond=not sides)
        if not axis.origin:  # the title has the name
            axes.xaxis.label.set_text(label)
    note_beside(axes.xaxis, [not_positive(bars.unloggable)] * bool(bars.unloggable))

    tallest = max(int(bars.counts.max()), 1)
    headroom = min(1 + _WORDS_INCHES * axes.figure.dpi / axes.bbox.height, _MOST_HEADROOM) if sides else 1.05
    for apart, outwards in sides:
        _draw_apart(axes, axis, float(axis.origin) * (not bars.axis), apart, outwards, tallest, headroom)
    if is_log:
        axes.set_ylim(_LOG_FLOOR, _LOG_FLOOR * (tallest / _LOG_FLOOR) ** headroom)
        make_log(axes.yaxis)
    elif sides:
        axes.set_ylim(0, headroom * tallest)
    number_ticks(axes.yaxis, is_integer=True, within=(0, 1.1 * tallest) if sides else None)


def _draw_apart(
    axes: Any, axis: Bins, shift: float, apart: Apart, outwards: int, tallest: int, headroom: float
) -> None:
    """A bar to scale. As most are too low to compare, an arrowhead above it grows with the digits of the count."""
    shares = (outwards > 0) + outwards * np.array([_GAP / 3, _GAP - _APART_WIDTH / 2, _GAP, _GAP + _APART_WIDTH / 2])
    line, inner, middle, outer = axis.at(shares) + shift
    height = min(apart.count, tallest)
    axes.bar(min(inner, outer), height, abs(outer - inner), align="edge", color=ORANGE)
    if apart.count > tallest:  # a break across the bar says that it was cut short
        axes.plot([inner, outer], [0.82 * height, 0.88 * height], color=axes.get_facecolor(), linewidth=3)
    size = min(3 + 1.8 * math.log10(apart.count), 13)
    lifted = library("transforms").offset_copy(axes.transData, axes.figure.figure, y=2 + size / 2, units="points")
    arrow = {"marker": "<" if outwards < 0 else ">", "markersize": size, "mew": 0, "color": ORANGE, "clip_on": False}
    axes.plot([middle], [height], transform=lifted, scalex=False, scaley=False, **arrow)
    axes.axvline(line, ymax=1 / headroom, color=GREY, lw=0.8, ls=":")
    side, across = ("left", 0.02) if outwards < 0 else ("right", 0.98)
    farthest = None if apart.farthest is None else axis.quantity.spell(apart.farthest)
    text = beyond(apart.count, outwards, farthest).replace(", ", ",\n")
    axes.text(across, 1, text, transform=axes.transAxes, ha=side, va="top", color=ORANGE, fontsize=8)
