"""`Matrix.plot`: from its arguments to a scan or a sample, and on to the drawing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import at_least, config, counted, either, quoted
from mmapmatrix._inspect.plots.figures import columns_drawn, given_axes, library, rows_drawn
from mmapmatrix._inspect.plots.heat_maps import draw_correlations
from mmapmatrix._inspect.plots.histogram import draw_histograms
from mmapmatrix._inspect.plots.histogram_counts import histograms_of
from mmapmatrix._inspect.plots.hue import hue_named
from mmapmatrix._inspect.plots.line import plot_lines
from mmapmatrix._inspect.plots.mean import plot_means
from mmapmatrix._inspect.plots.scatter import plot_scatter
from mmapmatrix._inspect.plots.series import Series, axis_named, is_pair
from mmapmatrix._inspect.plots.texts import axis_or_texts
from mmapmatrix._inspect.preview import Preview, sampled_rows, spread_columns
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view import correlation
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINES, _HISTOGRAMS, _MOST_PANELS = 6, 24, 64
_MOST_BINS, _MOST_BARS = 1 << 20, 10_000


@dataclass(frozen=True)
class PlotArguments:
    """The arguments of `plot`, with `ax` as a list."""

    x: Any
    y: Any
    hue: Any
    log: Any
    bins: Any
    range: Any
    axes: list[Any]

    @property
    def only_axes(self) -> Any:
        if len(self.axes) > 1:
            raise ValueError(f"this plot goes into one Axes, and ax has {len(self.axes)}")
        return self.axes[0] if self.axes else None

    @property
    def ranges(self) -> tuple[Any, Any]:
        """The ranges of x and y. A pair of plain ends is that of x."""
        if is_pair(self.range) and any(isinstance(each, tuple | list) or is_pair(each) for each in self.range):
            return self.range[0], self.range[1]
        return self.range, None

    def log_axes(self, if_true: str) -> str:
        """The letters of the axes that are logarithmic."""
        if self.log is None or isinstance(self.log, bool | np.bool_):
            return if_true if self.log else ""
        if not isinstance(self.log, str) or self.log not in ("x", "y", "xy"):
            raise ValueError(f"log is True, or names the axes as 'x', 'y' or 'xy', not {self.log!r}")
        return self.log


def plot(view: View, kind: str, ax: Any, **options: Any) -> "Figure":
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"a plot is 'overview', 'hist' or 'corr', or else 'line', 'scatter' or 'mean', not {kind!r}")
    draw, takes = _KINDS[kind]
    given = [name for name, value in options.items() if value is not None and value is not False]
    for name in (name for name in given if name not in takes):
        others = either([repr(other) for other, (_, names) in _KINDS.items() if name in names])
        how = "name them as x" if "x" in takes else "use m.select(columns=[...]).plot(...)"
        advice = f"; to draw some columns, {how}" if name in ("x", "y") else ""
        raise TypeError(f"{name} is for {others}, and not for {kind!r}{advice}")
    if view.dtype.kind == "c":
        raise TypeError("complex numbers cannot be plotted")
    if not all(view.shape):
        rows, width = view.shape
        raise ValueError(f"there is nothing to plot in {counted(rows, 'row')} of {counted(width, 'column')}")
    library("pyplot")  # so that a missing extra is reported before a long scan
    return draw(view, PlotArguments(**options, axes=given_axes(ax)))


def _line(view: View, request: PlotArguments) -> "Figure":
    logs, others = request.log_axes("y"), ""
    x = _axis(axis_named(view, request.x), request.ranges[0], "x" in logs)
    keys = request.y
    if keys is None:
        count = len(request.axes) if len(request.axes) > 1 else _LINES
        used = {x.column, None if request.hue is None else view.place_or_side(request.hue, "hue")} - {None}
        columns = [at for at in range(min(view.shape[1], count + 2)) if at not in used]
        keys = [at for at in columns if "y" not in logs or axis_named(view, at).holds_numbers][:count] or [0]
        others = columns_drawn(len(keys) + len(used), view.shape[1])
    ys, bins = _heights(view, keys, request, "line"), _bin_count(request.bins)
    for y in (y for y in ys if y.quantity.nanoseconds):
        raise TypeError(f"{quoted(y.quantity.name)} holds times, which can be a line's x, but not its y")
    return plot_lines(view, x, ys, hue_named(view, request.hue), "y" in logs, bins, request.axes, others)


def _mean(view: View, request: PlotArguments) -> "Figure":
    if request.y is None:
        raise TypeError("a plot of means needs its columns: m.plot('mean', x=..., y=...)")
    logs, bins = request.log_axes("y"), _bin_count(request.bins, _MOST_BARS)
    ys = _heights(view, request.y, request, "mean")
    x = _axis(axis_or_texts(view, request.x), request.ranges[0], "x" in logs)
    return plot_means(view, x, ys, hue_named(view, request.hue), "y" in logs, bins, request.axes)


def _heights(view: View, keys: Any, request: PlotArguments, noun: str) -> list[Series]:
    """The series of y for lines or means, each with its range."""
    ys = _several(view, keys, "y")
    if len(request.axes) not in (0, 1, len(ys)):
        raise ValueError(f"ax has {len(request.axes)} Axes for {counted(len(ys), noun)}; give one, or one for each")
    if request.hue is not None and len(request.axes) == 1 < len(ys):
        raise ValueError(f"hue takes the colours that would tell {len(ys)} columns apart; give an Axes for each")
    ys = [replace(replace(y, places=None).within(request.ranges[1]), places=y.places) for y in ys]
    for y in ys if "y" in request.log_axes("y") else ():
        (replace(y, quantity=replace(y.quantity, categories=())) if noun == "mean" else y).require_log()
    return ys


def _scatter(view: View, request: PlotArguments) -> "Figure":
    keys, axes = (request.x, request.y), request.only_axes
    if request.y is None:
        if request.x is not None or view.shape[1] != 2:
            raise TypeError("a scatter plot needs its columns: m.plot('scatter', x=..., y=...)")
        keys = 0, 1
    series = [axis_or_texts(view, key) for key in keys]
    amounts = (name for name, it in zip("xy", series, strict=True) if it.holds_numbers and not it.is_row_numbers)
    logs = request.log_axes("".join(amounts) or "y")
    x, y = (_axis(series[at], request.ranges[at], name in logs) for at, name in enumerate("xy"))
    given = request.bins if is_pair(request.bins) else (request.bins, request.bins)
    bins = [_bin_count(each) for each in given]
    return plot_scatter(view, x, y, hue_named(view, request.hue), bins, axes)


def _hist(view: View, request: PlotArguments) -> "Figure":
    shown, others, logs = view, "", request.log_axes("y")
    if request.x is None:
        columns = spread_columns(view.shape[1], len(request.axes) if len(request.axes) > 1 else _HISTOGRAMS)
        series, others = _several(view, columns, "x"), columns_drawn(len(columns), view.shape[1])
        # The call without arguments must be quick on a matrix of any size, so a large one is sampled.
        is_bare = all(each is None for each in (request.bins, request.range, request.hue)) and not logs
        if is_bare and len(view) * view.store.row_bytes > config().unasked_histogram_bytes:
            shown = view.select(sampled_rows(view.select(columns=columns)))
    else:
        series = _several(view, request.x, "x")
    if len(request.axes) not in (0, len(series)):
        wanted = counted(len(series), "histogram")
        raise ValueError(f"ax has {len(request.axes)} Axes for {wanted}; give one for each, or name a column as x")
    bins = _bin_count(request.bins, _MOST_BARS)
    series = [each if each.quantity.categories else each.within(request.range) for each in series]
    if "x" in logs:  # among several columns, those that can have no log axis keep their own
        has_numbers = any(each.holds_numbers for each in series)
        series = [each.logged() if each.holds_numbers or not has_numbers else each for each in series]

    hue = hue_named(view, request.hue)
    histograms = histograms_of(shown, series, bins, hue)
    title = rows_drawn(len(view) - histograms[0].without_hue, len(view))
    caveat = title if histograms[0].without_hue else ""
    if len(shown) < len(view):
        title = caveat = f"{len(shown):,} rows sampled from {len(view):,}"
        others += "\nx=[columns] counts every row"
    colouring = hue.colouring if hue else None
    return draw_histograms(histograms, title + others, caveat, request.axes, colouring, "y" in logs)


def _corr(view: View, request: PlotArguments) -> "Figure":
    axes, shown = request.only_axes, correlation.numeric_columns(view, "plot")
    if not (width := shown.shape[1]):
        raise ValueError("there is nothing to plot: categories have no correlation, and no column is numeric")
    shown = shown if correlation.is_quick(shown) else shown.select(sampled_rows(shown))
    pairs = correlation.all_pairs(shown, "plot some of them: m.select(columns=slice(100)).plot('corr')")
    shape = len(view), width + len(view.categories)
    return draw_correlations(pairs.moments.correlations(), shown.names, len(shown), shape, axes)


def _several(view: View, keys: Any, name: str) -> list[Series]:
    keys = [keys] if is_scalar(keys) or not hasattr(keys, "__len__") else keys
    if not 0 < len(keys) <= _MOST_PANELS:
        raise ValueError(f"{name} takes from 1 to {_MOST_PANELS} columns, not {len(keys):,}")
    return [axis_or_texts(view, key) for key in keys]


def _axis(series: Series, ends: Any, is_log: bool) -> Series:
    series = series.within(ends)
    return series.logged() if is_log else series


def _bin_count(bins: Any, most: int = _MOST_BINS) -> int | None:
    count = None if bins is None else at_least(1, bins, "bins")
    if count and count > most:
        raise ValueError(f"bins is at most {most:,}, not {count:,}")
    return count


# How each kind is made, and the arguments that it takes besides `ax`.
_KINDS: dict[str, tuple[Callable[[View, PlotArguments], "Figure"], tuple[str, ...]]] = {
    "overview": (lambda view, request: Preview(view).heat_map(request.only_axes), ()),
    "corr": (_corr, ()),
    "hist": (_hist, ("x", "hue", "log", "bins", "range")),
    "line": (_line, ("x", "y", "hue", "log", "bins", "range")),
    "scatter": (_scatter, ("x", "y", "hue", "log", "bins", "range")),
    "mean": (_mean, ("x", "y", "hue", "log", "bins", "range")),
}
