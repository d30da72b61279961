"""`Matrix.plot`: from its arguments to a scan or a sample, and on to the drawing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mmapmatrix._base import at_least, config, counted, either
from mmapmatrix._inspect.plots.counting import (
    ROW_NUMBERS,
    Series,
    bins_for,
    count_points,
    extents,
    histograms_of,
    is_pair,
    rows_in_range,
    series_named,
    trace_lines,
)
from mmapmatrix._inspect.plots.drawing import (
    by_whole_numbers,
    draw_correlations,
    draw_density,
    draw_histograms,
    draw_lines,
    pixel_columns,
    squares_for,
)
from mmapmatrix._inspect.plots.figures import columns_drawn, given_axes, library, rows_drawn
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


def plot(view: View, kind: str, ax: Any, **options: Any) -> "Figure":
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"a plot is 'overview', 'hist' or 'corr', or else 'line' or 'scatter', not {kind!r}")
    draw, takes = _KINDS[kind]
    for name in (name for name, value in options.items() if value is not None and name not in takes):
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
    x_range, y_range = request.ranges
    x = (ROW_NUMBERS if request.x is None else series_named(view, request.x)).within(x_range)
    others = ""
    if request.y is None:
        count = len(request.axes) if len(request.axes) > 1 else _LINES
        columns = [at for at in range(min(view.shape[1], count + 1)) if at != x.column]
        ys = [series_named(view, at) for at in columns[:count] or [0]]
        others = columns_drawn(len(ys) + (x.column is not None), view.shape[1])
    else:
        ys = _several(view, request.y, "y")
    if any(y.side for y in ys):
        raise TypeError("the labels or a side column can be a line's x, but not its y")
    if len(request.axes) not in (0, 1, len(ys)):
        raise ValueError(f"ax has {len(request.axes)} Axes for {counted(len(ys), 'line')}; give one, or one for each")
    heights, count = ys[0].within(y_range), _bin_count(request.bins, pixel_columns(request.axes))

    shown = rows_in_range(view, x)
    across = bins_for(x, extents(shown, [x])[0], count, request.bins is not None)
    lines, drawn = trace_lines(shown, x, across, ys)
    title = rows_drawn(drawn, len(view)) + others
    return draw_lines(across, lines, (heights.low, heights.high), title, request.axes)


def _scatter(view: View, request: PlotArguments) -> "Figure":
    keys, axes = (request.x, request.y), request.only_axes
    if request.y is None:
        if request.x is not None or view.shape[1] != 2:
            raise TypeError("a scatter plot needs its columns: m.plot('scatter', x=..., y=...)")
        keys = 0, 1
    x = (ROW_NUMBERS if keys[0] is None else series_named(view, keys[0])).within(request.ranges[0])
    y = series_named(view, keys[1]).within(request.ranges[1])
    given = request.bins if is_pair(request.bins) else (request.bins, request.bins)
    sizes = list(map(_bin_count, given, squares_for(axes)))

    shown = rows_in_range(view, x)
    x_extent, y_extent = extents(shown, [x, y])
    across = bins_for(x, x_extent, sizes[0], given[0] is not None)
    down = bins_for(y, y_extent, sizes[1], given[1] is not None)
    counts = count_points(shown, x, across, y, down)
    if given[0] is None:
        across, counts = by_whole_numbers(across, counts, axis=1)
    if given[1] is None:
        down, counts = by_whole_numbers(down, counts, axis=0)
    drawn = int(counts.sum())
    rest = "out of range" if x.is_bounded or y.is_bounded else "infinite"
    title = rows_drawn(drawn, len(view))
    if drawn < len(view) and axes is None:  # the user's axes may have no room for more
        title += f"; the rest are missing or {rest}"
    return draw_density(across, down, counts, title, axes)


def _hist(view: View, request: PlotArguments) -> "Figure":
    shown, others = view, ""
    if request.x is None:
        columns = spread_columns(view.shape[1], len(request.axes) if len(request.axes) > 1 else _HISTOGRAMS)
        series, others = _several(view, columns, "x"), columns_drawn(len(columns), view.shape[1])
        # The call without arguments must be quick on a matrix of any size, so a large one is sampled.
        is_bare = request.bins is None and request.range is None
        if is_bare and len(view) * view.store.row_bytes > config().unasked_histogram_bytes:
            shown = view.select(sampled_rows(view.select(columns=columns)))
    else:
        series = _several(view, request.x, "x")
    if len(request.axes) not in (0, len(series)):
        wanted = counted(len(series), "histogram")
        raise ValueError(f"ax has {len(request.axes)} Axes for {wanted}; give one for each, or name a column as x")
    bins = None if request.bins is None else _bin_count(request.bins, 0, _MOST_BARS)

    histograms = histograms_of(shown, [each.within(request.range) for each in series], bins)
    if len(shown) == len(view):
        return draw_histograms(histograms, counted(len(view), "row") + others, "", request.axes)
    sampled = f"{len(shown):,} rows sampled from {len(view):,}"
    return draw_histograms(histograms, f"{sampled}{others}\nx=[columns] counts every row", sampled, request.axes)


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
    return [series_named(view, key) for key in keys]


def _bin_count(bins: Any, default: int, most: int = _MOST_BINS) -> int:
    count = default if bins is None else at_least(1, bins, "bins")
    if count > most:
        raise ValueError(f"bins is at most {most:,}, not {count:,}")
    return count


# How each kind is made, and the arguments that it takes besides `ax`.
_KINDS: dict[str, tuple[Callable[[View, PlotArguments], "Figure"], tuple[str, ...]]] = {
    "overview": (lambda view, request: Preview(view).heat_map(request.only_axes), ()),
    "corr": (_corr, ()),
    "hist": (_hist, ("x", "bins", "range")),
    "line": (_line, ("x", "y", "bins", "range")),
    "scatter": (_scatter, ("x", "y", "bins", "range")),
}
