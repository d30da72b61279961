"""A line of every row, as the band from the lowest value of each pixel column to the highest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, Mask
from mmapmatrix._base.wording import shortened
from mmapmatrix._display.bins import Bins, Quantity
from mmapmatrix._display.figures import AS_TEXT, BLUE, ORANGE, figure_of, new_figure, set_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH_INCHES, _PIXEL_COLUMNS = 9, 800
_LEAST_GAP_IN_STEPS = 5  # a step this many times the usual one is a gap in the data, which no line crosses
_MARKS = {"missing": ("|", 0.0), "−∞": ("v", 0.0), "∞": ("^", 1.0)}  # the marker, and its height in the axes


@dataclass(frozen=True)
class Line:
    """Each array has an item for each bin."""

    quantity: Quantity
    low: Floats
    """Of the finite values, and NaN where there is none."""
    high: Floats
    marks: tuple[Mask, ...]
    """Where there is a NaN, a -inf and an inf."""


def pixel_columns(axes: Sequence[Any]) -> int:
    return max(round(axes[0].bbox.width), 1) if axes else _PIXEL_COLUMNS


def draw_lines(
    x: Bins, lines: Sequence[Line], y_range: tuple[Any, Any], title: str, axes: Sequence[Any]
) -> "Figure":
    """Each line gets a panel, unless `axes` is one for them all."""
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


def _draw_band(axes: Any, x: Bins, line: Line, colour: str | None) -> Any:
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


def _draw_marks(axes: Any, x: Bins, lines: Sequence[Line]) -> dict[str, Any]:
    """What has no height goes on the frame."""
    handles, places = {}, np.any([line.marks for line in lines], axis=0)
    for (name, (marker, height)), is_marked in zip(_MARKS.items(), places, strict=True):
        if is_marked.any():
            at = x.centres[is_marked]
            style = {
                "marker": marker,
                "mew": 1.5,
                "linestyle": "",
                "color": ORANGE,
                "clip_on": False,
                "zorder": 3,
            }
            (handles[name],) = axes.plot(
                at, np.full(len(at), height), transform=axes.get_xaxis_transform(), **style
            )
    return handles


def _set_limits(axes: Any, x: Bins, y_range: tuple[Any, Any]) -> None:
    """Only what the user gave is fixed, so that more can be drawn into the same axes."""
    low, high = x.limits(0)
    axes.update_datalim([(low, 0), (high, 0)], updatey=False)
    axes.margins(x=0.01)
    if x.is_low_given or x.is_high_given:
        axes.set_xlim(x.limits(0.01))
    if any(end is not None for end in y_range):
        axes.set_ylim(*(None if end is None else float(end) for end in y_range))


def _add_legend(axes: Any, entries: list[tuple[str, Any]]) -> None:
    """Above the frame, where it hides nothing."""
    if not entries:
        return
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1, "borderpad": 0.2}
    names, handles = zip(*entries, strict=True)
    # The names come afterwards, as a legend may leave out one that starts with "_".
    legend = axes.legend(
        handles, ["?"] * len(names), ncols=4, frameon=False, fontsize=8, handletextpad=0.3, **place
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, 24), **AS_TEXT)
