"""Histograms, with what lies beyond their bins drawn apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, Indices
from mmapmatrix._base.wording import shortened
from mmapmatrix._display.bins import Bins
from mmapmatrix._display.cells import number
from mmapmatrix._display.figures import BLUE, ORANGE, figure_of, name_ticks, new_figure, set_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CATEGORIES = 8
_ACROSS = 4
# As shares of the bins' whole width, and of their greatest height
_GAP, _APART_WIDTH, _APART_HEIGHTS, _HEADROOM = 0.07, 0.035, (0.04, 1), 1.35


@dataclass(frozen=True)
class Apart:
    """The values beyond one end of the bins."""

    count: int = 0
    farthest: Any = None
    """None if it is not known."""


@dataclass(frozen=True)
class Bars:
    name: str
    missing: str
    """As a percentage, or empty if no value is."""
    counts: Indices
    edges: Floats | None = None
    categories: Sequence[str] = ()
    """In place of `edges`: what each bar counts."""
    below: Apart = Apart()
    above: Apart = Apart()
    axis: Bins | None = None
    """For labels, whose ticks may be times, and for bins too narrow to draw where they are."""


def draw_histograms(histograms: Sequence[Bars], title: str, caveat: str, axes: Sequence[Any]) -> "Figure":
    """A new figure gets `title`. The user's has no place for it, so each of their axes gets `caveat`."""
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
        if apart.count > tallest:  # a break across it says that it was cut short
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
