"""What all plots share: the figure, its colours, and users' text in it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import counted, require
from mmapmatrix._base.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE = "#4a90d9", "#f2542d"
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For users' text, in which "$" and "_" mean nothing."""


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


def figure_of(axes: Any) -> "Figure":
    """The whole figure, also of axes in a subfigure."""
    figure: Figure = axes.figure.figure
    if "inline" in library("pyplot").get_backend():
        figure._repr_mimebundle_ = _CloseWhenShown(figure)  # type: ignore[attr-defined]
    return figure


class _CloseWhenShown:
    """Jupyter shows a cell's result and then each open figure, which would be this one twice."""

    def __init__(self, figure: "Figure") -> None:
        self._figure = figure

    def __call__(self, **options: Any) -> None:
        library("pyplot").close(self._figure)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle of the figure has None in its place, and so names nothing of ours."""
        return type(None), ()


def set_title(axes: Any, title: str, **style: Any) -> None:
    """A title that the user gave their own axes stays."""
    if not any(axes.get_title(side) for side in ("left", "center", "right")):
        axes.set_title(title, **{"fontsize": 10, **AS_TEXT, **style})


def name_ticks(axis: Any, names: Sequence[str], most: int, first: int = 0) -> None:
    """Up to `most` of the names, which stand at `first`, `first` + 1, ..."""
    places = np.unique(np.linspace(0, len(names) - 1, min(len(names), most)).round().astype(int))
    labels = [shortened(names[place], 24) for place in places]
    is_slanted = axis.axis_name == "x" and max(map(len, labels), default=0) * len(labels) > 40
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axis.set_ticks(places + first, labels, fontsize=8, **AS_TEXT, **slant)


def rows_drawn(drawn: int, rows: int) -> str:
    return counted(rows, "row") if drawn == rows else f"{drawn:,} of {counted(rows, 'row')}"


def columns_drawn(drawn: int, columns: int) -> str:
    """To follow the rows in a title."""
    return f", {drawn:,} of {columns:,} columns" if drawn < columns else ""
