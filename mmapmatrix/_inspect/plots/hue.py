"""`hue=` of a plot: which values of a column get a colour, and which colour."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted
from mmapmatrix._inspect.cells import number
from mmapmatrix._inspect.plots.binning import table_scale
from mmapmatrix._inspect.plots.counting import Hue, commonest
from mmapmatrix._inspect.plots.figures import PALETTE, Colouring, library
from mmapmatrix._inspect.plots.series import ROW_NUMBERS, Series, axis_named, read_series
from mmapmatrix._inspect.plots.texts import is_side_text, text_categories
from mmapmatrix._inspect.preview import spread_rows
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._view.groupby import grouped
from mmapmatrix._view.view import View

_MOST_NUMBERS = 31  # the days of a month
_LONGEST_TABLE = 1 << 12
_SAMPLED_ROWS, _SAMPLED_RUNS, _SAMPLE_BUDGET = 2048, 64, 16 << 20


def hue_named(view: View, key: Any) -> Hue | None:
    if key is None:
        return None
    series = text_categories(view, key) if is_side_text(view, key, "hue") else axis_named(view, key)
    return _of_numbers(view, series) if series.places is None else _of_categories(view, series)


def _of_categories(view: View, series: Series) -> Hue:
    """A colour for each category. Where there are too many, the rarer ones share the last."""
    present = len(series.quantity.categories)
    if present > len(PALETTE):
        series, present = commonest(view, series, len(PALETTE) - 1)
    labels, places = list(series.quantity.categories), series.places
    assert places is not None
    layers = np.where(places < 0, len(labels), places)
    if others := present - len(labels):
        labels.append("1 other" if others == 1 else f"{others:,} others")
    return Hue(series, table_scale(series, 0, layers, len(labels)), Colouring(series.quantity.name, labels, PALETTE))


def _of_numbers(view: View, series: Series) -> Hue:
    """A colour for each number or time. Many values get the colours of a ramp, in their order."""
    name = series.quantity.name
    if series.side_type and series.side_type.dtype.kind in "iu":  # floats would merge long ids
        series = replace(series, dtype=series.side_type.dtype)
    # A sample refuses most columns with too many values, before they are all kept in a table.
    (sample,) = read_series(view.select(spread_rows(view, _SAMPLED_ROWS, _SAMPLED_RUNS, _SAMPLE_BUDGET)), [series])
    _require_few(series, np.unique(sample[sample == sample]), spare=1)  # for what marks a gap
    values, labels = _distinct(view, series)
    _require_few(series, values)
    if not len(values):
        raise ValueError(f"there is nothing to colour by: all the values of {quoted(name)} are missing")
    count = len(labels)
    ramp = library().colormaps["turbo"](np.linspace(0.08, 0.92, count))
    colouring = Colouring(name, labels, PALETTE if count < len(PALETTE) else ramp.tolist())
    if abs(values.astype(np.float64)).max() < _LONGEST_TABLE / 2 and not (values % 1).any():
        first = int(values[0])
        table = np.full(int(values[-1]) - first + 1, count)
        table[values.astype(np.int64) - first] = np.arange(count)
        return Hue(series, table_scale(series, first, table, count), colouring)
    return Hue(series, table_scale(ROW_NUMBERS, 0, np.arange(count), count), colouring, KeyTable.of([values]))


def _distinct(view: View, series: Series) -> tuple[Array, list[str]]:
    """The values that occur, rising and as `read_series` gives them, and their labels."""
    keys = grouped(view, [series.side or series.quantity.name], "count", None, None).index
    if keys.dtype.kind == "M":
        assert series.side_type is not None
        times = np.unique(keys.tz_localize(None).to_numpy().astype(series.side_type.dtype))
        return times.astype(np.int64), np.datetime_as_string(times, "auto").tolist()
    values = np.array((keys / np.timedelta64(1, "s") if keys.dtype.kind == "m" else keys).tolist(), series.dtype)
    if keys.dtype.kind == "b":
        return values, list(map(str, keys))
    return values, [number(value, None).replace("-", "−") for value in values]


def _require_few(series: Series, values: Array, spare: int = 0) -> None:
    if len(values) > _MOST_NUMBERS + spare:
        name, instead = series.quantity.name, "make a column of a few groups with m.assign"
        if series.quantity.nanoseconds:
            month = name.removesuffix(".date") + ".month"
            instead = f"take a part of the times, such as {quoted(month)}"
        takes = f"hue takes categories or up to {_MOST_NUMBERS} different values"
        raise ValueError(f"{takes}, and {quoted(name)} has more; {instead}")
