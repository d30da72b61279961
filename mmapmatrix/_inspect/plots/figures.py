"""What all plots share: the figure, its colours, and users' text in it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats, counted, require
from mmapmatrix._base.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE = "#4a90d9", "#f2542d"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""matplotlib's settings for users' text, in which "$" and "_" mean nothing."""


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


def set_title(axes: Any, title: str, **style: Any) -> None:
    """Set the title, unless the user gave their own axes one."""
    if not any(axes.get_title(side) for side in ("left", "center", "right")):
        axes.set_title(title, **{"fontsize": 10, **AS_TEXT, **style})


def name_ticks(axis: Any, names: Sequence[str], most: int, first: int = 0) -> None:
    """Label the ticks with up to `most` of the names, which stand at `first`, `first` + 1, ..."""
    places = np.unique(np.linspace(0, len(names) - 1, min(len(names), most)).round().astype(int))
    labels = [shortened(names[place], 24) for place in places]
    is_slanted = axis.axis_name == "x" and max(map(len, labels), default=0) * len(labels) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axis.set_ticks(places + first, labels, fontsize=8, **AS_TEXT, **slant)


def rows_drawn(drawn: int, rows: int) -> str:
    return counted(rows, "row") if drawn == rows else f"{drawn:,} of {counted(rows, 'row')}"


def columns_drawn(drawn: int, columns: int) -> str:
    """The end of a title that says how many columns were drawn, if not all."""
    return f", {drawn:,} of {columns:,} columns" if drawn < columns else ""


# ---- One axis of a plot of every row.

LARGEST_DRAWN = 1e300  # matplotlib overflows on an axis that is much longer
_NARROWEST = Fraction(1, 2**36)  # of an axis, as a share of its distance from 0, for floats to tell its pixels apart
_NAMED_TICKS = 24
_SECOND, _DAY = 10**9, 86_400 * 10**9


@dataclass(frozen=True)
class Quantity:
    """What is along an axis."""

    name: str
    is_integer: bool = False
    categories: tuple[str, ...] = ()
    nanoseconds: int | None = None
    """For times, the nanoseconds in one step. The values count steps since 1970."""

    def label(self, axis: Any, low: float, high: float, suffix: str = "") -> None:
        """Names `axis`, and gives it the ticks that suit numbers from `low` to `high`."""
        axis.set_label_text(shortened(self.name, 40) + suffix, **AS_TEXT)
        if self.categories and not suffix:
            first = max(math.ceil(low), 0)
            name_ticks(axis, self.categories[first : max(math.floor(high) + 1, 0)], _NAMED_TICKS, first)
        elif self.is_integer and max(abs(low), abs(high)) < 1e15:
            ticker, is_long = library("ticker"), axis.axis_name == "x" and max(abs(low), abs(high)) >= 1e6
            axis.set_major_locator(
                ticker.MaxNLocator(4 if is_long else "auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
            )
            axis.set_major_formatter("{x:z,.0f}")


@dataclass(frozen=True)
class Bins:
    """`count` equal bins from `low` to `high`. These are fractions, as a float cannot hold every int64."""

    quantity: Quantity
    low: Fraction
    high: Fraction
    count: int
    is_low_given: bool = False
    is_high_given: bool = False

    @property
    def origin(self) -> Fraction:
        """What is taken from the values before they are drawn. The axis's name says so, unless it is 0."""
        if self.high - self.low >= abs(self.low) * _NARROWEST:
            return Fraction(0)
        return Fraction(math.ceil(self.low)) if abs(self.low) > 1 else self.low

    @property
    def edges(self) -> Floats:
        """The bins' edges, in matplotlib's coordinates."""
        unit, zero, tick = Fraction(1), 0.0, self.quantity.nanoseconds
        if tick and self.origin:
            unit = Fraction(tick, _SECOND)
        elif tick:
            unit, zero = Fraction(tick, _DAY), library("dates").date2num(np.datetime64(0, "s"))
        low, high = (float((end - self.origin) * unit) for end in (self.low, self.high))
        return np.linspace(zero + low, zero + high, self.count + 1)

    @property
    def centres(self) -> Floats:
        edges = self.edges
        return edges[:-1] + np.diff(edges) / 2

    def limits(self, margin: float) -> tuple[float, float]:
        """The axis's limits.

        An end that the user gave is kept, and another gets a margin, so the frame hides no extreme.
        """
        low, high = self.edges[[0, -1]].tolist()
        room = margin * (high - low)
        return low - room * (not self.is_low_given), high + room * (not self.is_high_given)

    def label(self, axis: Any) -> None:
        quantity, origin, (low, high) = self.quantity, self.origin, self.limits(0)
        if not quantity.nanoseconds:
            taken = f" {'−' if origin > 0 else '+'} {abs(origin) if origin.denominator == 1 else float(abs(origin))}"
            quantity.label(axis, low, high, taken if origin else "")
        elif origin:
            start = np.datetime64(int(origin * quantity.nanoseconds), "ns")
            quantity.label(axis, low, high, f", in seconds after {np.datetime_as_string(start, 'auto')}")
        else:
            quantity.label(axis, low, high)
            axis.axis_date()
            axis.set_major_formatter(library("dates").ConciseDateFormatter(axis.get_major_locator()))
