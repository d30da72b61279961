"""What all plots share: the figure, its colours, its axes and legends, and users' text in it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, counted, require
from mmapmatrix._base.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#4a90d9", "#f2542d", "#909090"
"""The colours of data, of what is missing or not drawn, and of what matters less. All suit both light and dark."""
PALETTE = BLUE, "#eda12b", "#2fa56f", "#dc62ad", "#8a6be0", "#35bfd1", "#a5713c", "#a9b820", "#c73e52", GREY
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""matplotlib's settings for users' text, in which "$" and "_" mean nothing."""
_CHARACTERS_AN_INCH, _LINE_POINTS = 16, 12  # of small print
_LARGEST_WITH_MARGIN = 1e270  # on a log axis; a margin of some decades beyond it could overflow
_LEGEND_LENGTH, _HANDLE_LENGTH = 40, 8  # in characters


def library(module: str = "") -> Any:
    return require(f"matplotlib.{module}".rstrip("."), "notebook")


def given_axes(ax: Any) -> list[Any]:
    """The user's `ax` as a list, which is empty for None."""
    axes = [] if ax is None else np.ravel(np.array(ax, object)).tolist()
    if ax is not None and not (axes and all(isinstance(each, library("axes").Axes) for each in axes)):
        raise TypeError(f"ax is a matplotlib Axes, or several, not {type(ax).__name__}")
    return axes


def new_figure(width: float, height: float) -> Any:
    return library("pyplot").figure(figsize=(width, height), layout="constrained")


def figure_of(axes: Any) -> Figure:
    """The whole figure of some axes, even if they are in a subfigure."""
    figure: Figure = axes.figure.figure
    if "inline" in library("pyplot").get_backend():
        figure._repr_mimebundle_ = _CloseWhenShown(figure)  # type: ignore[attr-defined]
    return figure


class _CloseWhenShown:
    """Closes a figure when Jupyter shows it as a cell's result. Open figures are shown too, so it would come twice."""

    def __init__(self, figure: Figure) -> None:
        self._figure = figure

    def __call__(self, **options: Any) -> None:
        library("pyplot").close(self._figure)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None, so that a pickled figure names nothing of ours."""
        return type(None), ()


def panels(count: int, width: float, least_height: float) -> list[Any]:
    """A new figure's axes, one above the other."""
    figure = new_figure(width, max(least_height, 0.8 + 1.3 * count))
    axes: list[Any] = figure.subplots(count, sharex=True, squeeze=False)[:, 0].tolist()
    return axes


def tidy(own_panels: Sequence[Any]) -> None:
    """Leave the axis of x to the lowest of `panels`, and take away the frames."""
    for panel in own_panels:
        panel.label_outer()
        panel.spines[["top", "right"]].set_visible(False)
        panel.yaxis.label.set_fontsize(9 if len(own_panels) > 1 else 10)
    own_panels[0].figure.align_ylabels()


def set_title(axes: Any, title: str, **style: Any) -> None:
    """Set the title, unless the user gave their own axes one."""
    if not any(axes.get_title(side) for side in ("left", "center", "right")):
        axes.set_title(title, **{"fontsize": 10, **AS_TEXT, **style})


def name_ticks(axis: Any, names: Sequence[str], most: int, first: int = 0) -> None:
    """Label the ticks with up to `most` of the names, which stand at `first`, `first` + 1, ..."""
    places = np.unique(np.linspace(0, len(names) - 1, min(len(names), most)).round().astype(int))
    labels = [shortened(names[place], 24) for place in places]
    room = 13 * axis.axes.bbox.width / axis.axes.figure.dpi  # in characters
    is_slanted = axis.axis_name == "x" and (max(map(len, labels), default=0) + 0.5) * len(labels) > room
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axis.set_ticks(places + first, labels, fontsize=8, **AS_TEXT, **slant)


def number_ticks(axis: Any, is_integer: bool = False, within: Any = None, grouping: str = ",") -> None:
    """Give an axis round ticks that are spelled as on all others. With `within`, none lies outside that range."""
    from mmapmatrix._inspect.plots.ticks import Numbers, RoomyTicks

    axis.set_major_locator(RoomyTicks(is_integer, axis.get_scale() == "log", within))
    axis.set_major_formatter(Numbers(grouping))
    axis.set_minor_formatter(library("ticker").NullFormatter())


def make_log(axis: Any) -> None:
    if axis.get_minpos() < 1 / _LARGEST_WITH_MARGIN or axis.get_data_interval()[1] > _LARGEST_WITH_MARGIN:
        axis.axes.set(**{f"{axis.axis_name}margin": 0})
    if axis.get_scale() != "log":
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})


def note_beside(axis: Any, notes: Sequence[str]) -> None:
    """Say next to an axis's name which values it does not show."""
    if not notes:
        return
    text, style = f"not drawn: {'; '.join(notes)}", {"color": ORANGE, "fontsize": 8, **AS_TEXT}
    place: dict[str, Any]
    if axis.axis_name == "x":
        place = {"xy": (0.5, 0), "xytext": (0, -3), "ha": "center", "va": "top"}
    else:
        place = {"xy": (0, 0.5), "xytext": (-3, 0), "ha": "right", "va": "center", "rotation": 90}
    text = text if len(text) <= _characters_along(axis) else text.replace("; ", ";\n")
    axis.axes.annotate(text, xycoords=axis.label, textcoords="offset points", annotation_clip=False, **place, **style)


def legend_above(axes: Any, handles: Sequence[tuple[str, Any]]) -> float:
    """Put a legend above the frame, where it hides nothing. Gives its height in points, for the title to clear."""
    if not handles:
        return 0
    lengths = sorted((min(len(name), _LEGEND_LENGTH) + _HANDLE_LENGTH for name, _ in handles), reverse=True)
    across = max(int(np.searchsorted(np.cumsum(lengths), _characters_along(axes.xaxis))), 1)
    _legend(axes, handles, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0.1, borderpad=0.2, ncols=across)
    return _LINE_POINTS * math.ceil(len(handles) / across)


def _characters_along(axis: Any) -> float:
    """About how many characters of small print fit along an axis."""
    box = axis.axes.bbox
    pixels: float = box.width if axis.axis_name == "x" else box.height
    return _CHARACTERS_AN_INCH * pixels / float(axis.axes.figure.dpi)


@dataclass(frozen=True)
class Colouring:
    """The colours of `hue`, one for each layer of a plot."""

    name: str
    labels: Sequence[str]
    colours: Sequence[Any]

    def add_legend(self, axes: Any, is_used: Any, is_own: bool) -> None:
        """List the layers that have rows: beside our own figure, or else beside the user's axes."""
        patch, layers = library("patches").Patch, np.flatnonzero(is_used).tolist()
        if not layers:
            return
        handles = [(self.labels[at], patch(color=self.colours[at])) for at in layers]
        style = {"ncols": -(-len(handles) // 16), "handlelength": 0.9, "columnspacing": 1, "alignment": "left"}
        if is_own:
            legend = _legend(axes.figure, handles, loc="outside right center", **style)
        else:
            if earlier := axes.get_legend():
                axes.add_artist(earlier).set_clip_on(False)
            legend = _legend(axes, handles, loc="center left", bbox_to_anchor=(1, 0.5), **style)
        legend.set_title(shortened(self.name, 24), {"size": 9})
        legend.get_title().set(**AS_TEXT)


def _legend(owner: Any, handles: Sequence[tuple[str, Any]], **place: Any) -> Any:
    names, artists = zip(*handles, strict=True)
    # The names come afterwards, as a legend may leave out one that starts with "_".
    legend = owner.legend(artists, ["?"] * len(names), frameon=False, fontsize=8, handletextpad=0.4, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, _LEGEND_LENGTH), **AS_TEXT)
    return legend


def rows_drawn(drawn: int, rows: int) -> str:
    return counted(rows, "row") if drawn == rows else f"{drawn:,} of {counted(rows, 'row')}"


def columns_drawn(drawn: int, columns: int) -> str:
    """The end of a title that says how many columns were drawn, if not all."""
    return f", {drawn:,} of {columns:,} columns" if drawn < columns else ""


# ---- One axis of a plot of every row.

LARGEST_DRAWN = 1e300  # matplotlib overflows on an axis that is much longer
_NARROWEST = Fraction(1, 2**36)  # of an axis, as a share of its distance from 0, for floats to tell its pixels apart
NAMED_TICKS = 40
_YEAR = re.compile(r"(^|[^a-zA-Z])(year|yr|YEAR)$|Year$")  # 2013 is a year, and 2,013 is not
_SECOND, _DAY = 10**9, 86_400 * 10**9


@dataclass(frozen=True)
class Quantity:
    """What is along an axis."""

    name: str
    is_integer: bool = False
    categories: tuple[str, ...] = ()
    nanoseconds: int | None = None
    """For times, the nanoseconds in one step. The values count steps since 1970."""
    is_log: bool = False
    """Whether the axis is logarithmic. The values that are binned are then logarithms to base 10."""

    def spell(self, value: Any) -> str:
        """One of the values that are binned, as the user knows it."""
        from mmapmatrix._inspect.plots.ticks import needs_power, spelled

        if self.nanoseconds:
            return str(np.datetime64(int(value) * self.nanoseconds // _DAY, "D"))
        if isinstance(value, int | np.integer):
            return f"{value:,}".replace("-", "−")
        plain = 10 ** float(value) if self.is_log else float(value)
        has_whole_digits = abs(plain) >= 1e4 and not needs_power(plain)
        return spelled(float(f"{plain:.0f}" if has_whole_digits else f"{plain:.5g}"), self._grouping)

    @property
    def _grouping(self) -> str:
        return "" if _YEAR.search(self.name) else ","

    def label(self, axis: Any, low: float, high: float, suffix: str = "", within: Any = None) -> None:
        """Names `axis`, and gives it the ticks that suit numbers from `low` to `high`."""
        axis.set_label_text(shortened(self.name, 40) + suffix, **AS_TEXT)
        if self.categories and not suffix:
            first = max(math.ceil(low), 0)
            name_ticks(axis, self.categories[first : max(math.floor(high) + 1, 0)], NAMED_TICKS, first)
        else:
            number_ticks(axis, self.is_integer and max(abs(low), abs(high)) < 1e15, within, self._grouping)


@dataclass(frozen=True)
class Bins:
    """`count` equal bins from `low` to `high`. These are fractions, as a float cannot hold every int64."""

    quantity: Quantity
    low: Fraction
    high: Fraction
    count: int
    is_low_given: bool = False
    is_high_given: bool = False
    are_round: bool = False
    """Whether the edges are round numbers, which many values may equal."""

    @property
    def origin(self) -> Fraction:
        """What is taken from the values before they are drawn. The axis's name says so, unless it is 0."""
        if self.quantity.is_log or self.high - self.low >= abs(self.low) * _NARROWEST:
            return Fraction(0)
        return Fraction(math.ceil(self.low)) if abs(self.low) > 1 else self.low

    @property
    def edges(self) -> Floats:
        """The bins' edges, in matplotlib's coordinates."""
        return self._drawn(self._even_edges)

    @property
    def _even_edges(self) -> Floats:
        unit, zero, tick = Fraction(1), 0.0, self.quantity.nanoseconds
        if tick and self.origin:
            unit = Fraction(tick, _SECOND)
        elif tick:
            unit, zero = Fraction(tick, _DAY), library("dates").date2num(np.datetime64(0, "s"))
        low, high = (float((end - self.origin) * unit) for end in (self.low, self.high))
        return np.linspace(zero + low, zero + high, self.count + 1)

    @property
    def centres(self) -> Floats:
        edges = self._even_edges
        return self._drawn(edges[:-1] + np.diff(edges) / 2)

    def at(self, share: Any) -> Any:
        """The coordinate that lies so far along the bins, where 0 is their first edge and 1 their last."""
        low, high = self._even_edges[[0, -1]]
        return self._drawn(np.where(share <= 0.5, low + share * (high - low), high + (share - 1) * (high - low)))

    def _drawn(self, even: Floats) -> Floats:
        return 10.0 ** even.clip(-307, 307) if self.quantity.is_log else even

    def limits(self, margin: float) -> tuple[float, float]:
        """The axis's limits.

        An end that the user gave is kept, and another gets a margin, so the frame hides no extreme.
        """
        low, high = self.at(np.array([-margin * (not self.is_low_given), 1 + margin * (not self.is_high_given)]))
        return float(low), float(high)

    def label(self, axis: Any, has_ticks_beyond: bool = True) -> None:
        quantity, origin, (low, high) = self.quantity, self.origin, self.limits(0)
        if quantity.is_log:
            make_log(axis)
        if not quantity.nanoseconds:
            taken = f" {'−' if origin > 0 else '+'} {abs(origin) if origin.denominator == 1 else float(abs(origin))}"
            quantity.label(axis, low, high, taken if origin else "", None if has_ticks_beyond else (low, high))
        elif origin:
            start = np.datetime64(int(origin * quantity.nanoseconds), "ns")
            quantity.label(axis, low, high, f", in seconds after {np.datetime_as_string(start, 'auto')}")
        else:
            quantity.label(axis, low, high)
            axis.axis_date()
            most = int(np.clip(axis.get_tick_space(), 5, 13))
            axis.set_major_locator(library("dates").AutoDateLocator(minticks=2, maxticks=most))
            axis.set_major_formatter(library("dates").ConciseDateFormatter(axis.get_major_locator()))
