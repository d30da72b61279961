"""Errors that name the way on: for a method that only pandas has, and for a column that `assign` has to make."""

from collections.abc import Iterable, Mapping

import numpy as np

from mmapmatrix._base import listed, quoted
from mmapmatrix._view.view import View

_MOST_NAMES = 10_000  # libraries probe for attributes all the time, which must not list a million columns


def _recipe(section: str) -> str:
    return f'"{section}" in the manual\'s "Make features" (docs/features.md) has the recipe'


_LAGS = f"DuckDB computes it from the matrix as a stream. {_recipe('Lags and rolling windows')}"
_ENGINE = f"DuckDB and polars do that on the matrix as a stream. {_recipe('Use polars')}"
_ACROSS_ROWS = "rolling shift diff pct_change expanding ewm cumsum cumprod cummax cummin ffill bfill interpolate"
_ADVICE = {
    _ACROSS_ROWS: _LAGS,
    "rank pivot pivot_table melt stack unstack explode drop_duplicates duplicated str": _ENGINE,
    "resample": "group by a part of a time, as in m.groupby('time.date').mean()",
    "apply map applymap eval transform insert with_columns where mask clip round abs replace": (
        "compute a column with m.assign(name=lambda r: ...)"
    ),
    "fillna": (
        "use m.assign(x=lambda r: numpy.nan_to_num(r['x'])), or a dataset's fill_missing; the regressors fill gaps "
        "by themselves"
    ),
    "dropna": "use m.filter(lambda r: ~numpy.isnan(r['x']))",
    "isna isnull notna notnull count": "m.stats.missing and m.stats.count have those numbers for each column",
    "query isin": "use m.filter(...)",
    "merge": "use m.join(other, on=...)",
    "concat append": "mmapmatrix.open([a, b]) puts matrices end to end",
    "drop": "use m.select(exclude=...)",
    "rename": "use m.assign(new=lambda r: r['old']).select(exclude='old')",
    "iloc iat": "m[rows, columns] goes by position, and so does m.select(rows, columns)",
    "sort_values sort_index sort": "use mmapmatrix.convert(m, out, sort_by=...), or m.nlargest and m.nsmallest",
    "set_index reset_index": "use mmapmatrix.convert(m, out, index_col=...)",
    "astype": "use m.to_numpy(dtype), or mmapmatrix.convert(m, out, dtype=...)",
    "T transpose": "use mmapmatrix.convert(m, out, transpose=True)",
    "to_csv to_parquet to_hdf save": "mmapmatrix.convert(m, out) writes the format that the name of out has",
    "values": "use m.to_numpy()",
    "iterrows itertuples": "go through m.batches(size)",
    "unique nunique mode": "use m.value_counts(column)",
    "median": "use m.quantile()",
    "agg aggregate": "use m.stats or m.groupby(keys)",
    "info dtypes": "print(m) shows the columns, and m.dtype is that of them all",
    "hist": "use m.plot('hist')",
}
_ADVICE_FOR_COLUMNS = {
    _ACROSS_ROWS: f"what needs other rows is no job for a function of a batch. {_LAGS}",
    "dt total_seconds": "a part of a time is r['time.hour'], and a duration is divided by numpy.timedelta64(1, 's')",
    "isna isnull notna notnull": "use numpy.isnan, or numpy.isnat for times",
    "fillna where mask": "use numpy.where(numpy.isnan(r['x']), 0, r['x']) or the like",
    "isin": "use numpy.isin(r['x'], values)",
    "between": "write (r['x'] >= low) & (r['x'] <= high)",
    "map replace": "join a table of the values, with m.join(series, on='x')",
    "str": "use numpy.strings on r['x'].astype(str)",
}
_BY_NAME, _BY_NAME_OF_COLUMNS = (
    {name: advice for names, advice in table.items() for name in names.split()}
    for table in (_ADVICE, _ADVICE_FOR_COLUMNS)
)


def no_attribute(view: View | None, name: str) -> AttributeError:
    advice = _BY_NAME.get(name)
    may_be_column = view is not None and view.shape[1] <= _MOST_NAMES and not name.startswith("_")
    if view is not None and may_be_column and (name in view.by_name or view.is_side(name)):
        advice = f"read that column as m[{name!r}]"
    return AttributeError(f"'Matrix' object has no attribute {name!r}" + (f"; {advice}" if advice else ""))


def advise_on_column(error: Exception) -> None:
    """Add the way on to the error of a function that took a batch's column for a pandas Series."""
    if isinstance(error, AttributeError) and isinstance(error.obj, np.ndarray):
        advice = _BY_NAME_OF_COLUMNS.get(error.name or "")
        error.add_note("A batch's column is a NumPy array" + (f": {advice}." if advice else "."))


def assigned_among(view: View, names: Iterable[str]) -> dict[str, int]:
    """The part of `view.assigned` that these columns are, or that they are parts of, as "end.hour" is of "end"."""
    if not (assigned := view.assigned):
        return {}
    used = {name if name in assigned else name.rpartition(".")[0] for name in names}
    return {name: count for name, count in assigned.items() if name in used}


def require_assigned(view: View, names: Iterable[str], trained: Mapping[str, int]) -> None:
    """Refuse a view that lacks a column that was assigned in training, or that has the one which it replaced.

    An array or a DataFrame has no history, so its columns are taken to be right.
    """
    if not trained:
        return
    sources = {name: name if name in trained else name.rpartition(".")[0] for name in names}
    sources = {name: source for name, source in sources.items() if source in trained}
    if absent := list(dict.fromkeys(sources[it] for it in sources if it not in view.by_name and not view.is_side(it))):
        were, them = ("was", "it") if len(absent) == 1 else ("were", "them")
        raise KeyError(
            f"this table lacks {listed(absent)}, which {were} computed with assign for training; compute {them} here "
            "too, by calling the same assign on it. For a file, open it first: mmapmatrix.open(path).assign(...)"
        )
    own = view.assigned
    for name in (name for name in sources.values() if trained[name] > own.get(name, 0) and view.store.files):
        raise ValueError(
            f"for training, {quoted(name)} was replaced with values computed by assign, and in this table it was not; "
            f"call the same assign on it. If it has those values already, assign lambda r: r[{name!r}] to say so"
        )
