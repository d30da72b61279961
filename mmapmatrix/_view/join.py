"""`Matrix.join`: what is matched with what, and the view that results."""

import os
from typing import Any

import numpy as np

from mmapmatrix._base import Array, counted, listed, quoted, require
from mmapmatrix._store.rows import RowRange, is_scalar
from mmapmatrix._table.casting import as_int64
from mmapmatrix._table.frames import Frame, as_pandas, index_name, is_counter, is_frame, labels_of_index
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn, in_unit, name_of_labels
from mmapmatrix._view.index import Index
from mmapmatrix._view.join_store import JoinStore, MemoryStore
from mmapmatrix._view.matches import Key, matches_of
from mmapmatrix._view.view import View


def joined(left: View, other: Any, on: Any, how: str) -> View:
    if how not in ("exact", "inner", "left"):
        raise ValueError(f"how is 'exact', 'inner' or 'left', not {how!r}")
    names = _key_names(left, on)
    if isinstance(other, View):
        right, theirs = other, [] if other.index is None else [other.index]
    else:
        right, theirs = _in_memory(other, left, names)
    for name in (name for name in names if name in right.by_name or (name and name in right.side_positions)):
        how_to = "convert it with index_col" if isinstance(other, View) else "as with set_index"
        raise ValueError(f"{quoted(str(name))} is matched with the other side's row labels; make it those, {how_to}")
    their_sides = [name for name in right.side_positions if name is not None]
    if shared := [name for name in (*right.names, *their_sides) if name in left.by_name or name in left.side_positions]:
        raise ValueError(
            f"both sides have {listed(shared)}; rename it, as with pandas' add_suffix, or leave it out of one with "
            "select(exclude=...) or drop"
        )
    matches = _matches(left, right, names, theirs, how)
    dtype = np.result_type(left.dtype, right.dtype)
    if matches is not None and how == "inner":
        is_matched = matches >= 0
        left, matches = left.where(is_matched), matches[is_matched]
    elif matches is not None and dtype.kind not in "fc" and (matches < 0).any():
        dtype = np.promote_types(dtype, np.float32)
    if isinstance(right.store, MemoryStore) and matches is not None and _is_worth_aligning(matches, len(right)):
        held = right.store
        right, matches = View(held.picked(matches)), None
    return View(JoinStore(left, right, matches, dtype))


def _is_worth_aligning(matches: Array, rows: int) -> bool:
    """Whether to put a side that is in memory into our order, which spares a look-up a row if it gets no longer."""
    return len(matches) <= rows and matches.min(initial=0) >= 0


def _key_names(left: View, on: Any) -> list[str | None]:
    """The names of the columns to match, with None for the labels."""
    if on is None:
        return [None]
    given = list(on) if isinstance(on, list | tuple) and all(map(is_scalar, on)) and len(on) else [on]
    places = [left.place_or_side(key, "on") for key in given]
    names = [key if place is None else left.names[place] for key, place in zip(given, places, strict=True)]
    return [None if left.names_labels(name) else name for name in names]


def _matches(left: View, right: View, names: list[str | None], theirs: list[Index], how: str) -> Array | None:
    """The other side's position for each of our rows, or None where rows go by position."""
    if names == [None] and left.index is None and not theirs:
        _require_same_length(left, right)
        return None
    if not theirs:
        raise ValueError(
            "the other side has no row labels to match; give it some with set_index or index_col, or, if its "
            "rows are in the same order, take this matrix's: other.set_axis(m.index[:])"
        )
    if names == [None] and left.index is None:
        raise ValueError(
            "this matrix has no row labels to match; name a column with on, or, if the rows are in the same "
            "order, drop the other side's: other.reset_index(drop=True)"
        )
    if len(names) != len(theirs):
        raise ValueError(
            f"the other side's index has {counted(len(theirs), 'level')}, so on takes as many of our columns, as in "
            f"on={[index.name or '...' for index in theirs]!r}, or set_index gives it a level for each"
        )
    ours = [name or name_of_labels(left.store.metadata.index_name) for name in names]
    if len(set(ours)) == len(ours) and set(ours) == {index.name for index in theirs}:
        theirs = sorted(theirs, key=lambda index: ours.index(str(index.name)))
    keys = [Key(left, name, index) for name, index in zip(names, theirs, strict=True)]
    return None if names == [None] and has_same_labels(left.index, theirs[0]) else matches_of(left, keys, how)


def _in_memory(other: Any, left: View, names: list[str | None]) -> tuple[View, list[Index]]:
    """A table in memory as a view, and the levels of its index. Without one, those are its columns of these `names`."""
    table, is_by_label = _as_frame(other), names == [None]
    ours = [left.store.metadata.index_name if name is None else name for name in names]
    has_no_labels = is_counter(table.index) or (not is_by_label and table.index.names == [None])
    if has_no_labels and all(name is not None and name in table.columns for name in ours):
        table = table.dropna(subset=ours).set_index(ours)
    elif table.index.nlevels > 1 and (is_missing := np.min(table.index.codes, axis=0) < 0).any():
        table = table[~is_missing]
    levels = [] if is_counter(table.index) else map(table.index.get_level_values, range(table.index.nlevels))
    are_coded = [name in left.categories for name in (table.index.names if {*table.index.names} == {*ours} else names)]
    theirs = [
        Index(_labels(level, is_by_label, any(are_coded[at : at + 1])), RowRange(range(len(table))), index_name(level))
        for at, level in enumerate(levels)
    ]
    return View(MemoryStore.of_frame(Frame(table), bool, keeps_ids=True)), theirs


def _as_frame(other: Any) -> Any:
    kinds = "join takes a Matrix, a DataFrame, a Series, an Arrow table or a DuckDB result"
    if isinstance(other, str | os.PathLike):
        raise TypeError(f"{kinds}, not a path; give mmapmatrix.open(path)")
    if hasattr(other, "iloc"):
        return as_pandas(other)
    if type(other).__name__ == "DuckDBPyConnection":  # which is what its `execute` gives
        return other.df()
    if hasattr(type(other), "__arrow_c_stream__") and len(getattr(other, "shape", (0, 0))) == 2:
        return _from_arrow(other)
    if not is_frame(other):
        raise TypeError(f"{kinds}, not {type(other).__name__}; for values in row order, use m.assign(name=values)")
    return as_pandas(other)


def _from_arrow(other: Any) -> Any:
    """A DataFrame in which integers with gaps stay exact."""
    arrow, pandas = require("pyarrow", "parquet"), require("pandas", "notebook")
    table = arrow.table(other)
    with_gaps = {column.type for column in table.columns if arrow.types.is_integer(column.type) and column.null_count}
    nullable = {
        type: pandas.api.types.pandas_dtype(str(type).replace("u", "U").replace("int", "Int")) for type in with_gaps
    }
    return table.to_pandas(types_mapper=nullable.get, date_as_object=False)


def _labels(level: Any, is_by_label: bool, meets_categories: bool) -> HeldColumn:
    """A level of an index. What meets a column may also have fractions or booleans, as a result of `groupby` does."""
    if level.dtype.name == "category" and not is_by_label and level.categories.dtype.kind in "bf" and not level.hasnans:
        level = level.astype(level.categories.dtype)
    if level.dtype.kind == "b" and not is_by_label:
        level = level.astype(str if meets_categories else np.int64)
    if level.dtype.kind == "u" and not level.hasnans and level.max() >= 2**63:
        return NumberColumn(np.array(level, np.uint64))
    if level.dtype.kind == "f" and not is_by_label:
        values = np.array(level, f"f{level.dtype.itemsize}")
        if values.dtype != np.float64 or not as_int64(values)[1].all():
            return NumberColumn(values)
    labels = labels_of_index(level)
    assert labels is not None
    return labels


def _require_same_length(left: View, right: View) -> None:
    if len(left) != len(right) == left.store.shape[0]:
        raise ValueError(
            f"rows go by position, and the other side has one for each of the {len(right):,} that this view was "
            "picked from; join first, and pick the rows afterwards"
        )
    if len(left) != len(right):
        raise ValueError(
            f"neither side has row labels, so rows go by position, but there are {len(left):,} and {len(right):,}; "
            "select the same rows of both"
        )


def has_same_labels(ours: Index | None, theirs: Index) -> bool:
    """Whether two sides have the same labels in the same order."""
    if ours is None or len(ours) != len(theirs) or ours.dtype.kind != theirs.dtype.kind:
        return False
    pieces = [slice(0, 1), *ours._pieces] if len(ours) else []
    return all(_are_equal(ours._shared(piece), theirs._shared(piece)) for piece in pieces)


def _are_equal(ours: HeldColumn, theirs: HeldColumn) -> bool:
    if isinstance(ours, TextColumn) and isinstance(theirs, TextColumn):
        ours, theirs = ours.as_served(), theirs.as_served()
        return np.array_equal(ours.ends, theirs.ends) and np.array_equal(ours.text, theirs.text)
    values = in_unit(ours.values, theirs.dtype) if ours.dtype.kind in "Mm" else ours.values
    return values is not None and np.array_equal(values, theirs.values, equal_nan=ours.dtype.kind in "fMm")
