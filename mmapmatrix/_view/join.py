"""`Matrix.join`: matching rows by label, and saying why some have no match."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, counted, listed, quoted, require_memory
from mmapmatrix._store.rows import RowRange
from mmapmatrix._store.store import scan_rows
from mmapmatrix._table.casting import as_int64
from mmapmatrix._table.frames import Frame, as_pandas, is_frame
from mmapmatrix._table.side_columns import kind_in_words
from mmapmatrix._view.given_times import require_same_clock
from mmapmatrix._view.index import Index, require_index
from mmapmatrix._view.join_store import JoinStore, MemoryStore
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_SHOWN = 5
KeyReader = Callable[[View], tuple[Any, Mask]]
"""Gives what each row of a run is matched by, and whether that is there at all."""


def joined(left: View, other: Any, on: Any, how: str) -> View:
    if how not in ("exact", "inner", "left"):
        raise ValueError(f"how is 'exact', 'inner' or 'left', not {how!r}")
    right, theirs = (other, other.index) if isinstance(other, View) else _in_memory(other)
    if isinstance(on, str) and (on in right.by_name or on in right.side_positions):
        raise ValueError(f"{quoted(on)} is matched with the other side's row labels; make it those, as with set_index")
    their_sides = [name for name in right.side_positions if name is not None]
    if shared := [name for name in (*right.names, *their_sides) if name in left.by_name or name in left.side_positions]:
        raise ValueError(
            f"both sides have {listed(shared)}; rename it, or leave it out of one with select(exclude=...) or drop"
        )
    if on is None and left.index is None and theirs is None:
        _require_same_length(left, right)
        matches = None
    elif theirs is None:
        raise ValueError(
            "the other side has no row labels to match; give it some with set_index or index_col, or, if its "
            "rows are in the same order, take this matrix's: other.set_axis(m.index[:])"
        )
    else:
        _require_same_clock(left, theirs, on)
        is_aligned = (on is None or left.names_labels(on)) and has_same_labels(left.index, theirs)
        matches = None if is_aligned else _by_label(left, theirs, on, how)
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


def _in_memory(other: Any) -> tuple[View, Index | None]:
    """A DataFrame or a Series as a view, and its labels."""
    if isinstance(other, str | os.PathLike):
        raise TypeError("join takes a Matrix, a DataFrame or a Series, not a path; give mmapmatrix.open(path)")
    if not is_frame(other):
        raise TypeError(
            f"join takes a Matrix, a DataFrame or a Series, not {type(other).__name__}; "
            "for values in row order, give pandas.Series(values, m.index[:], name=...)"
        )
    frame = Frame(as_pandas(other))
    labels = frame.labels()
    index = None if labels is None else Index(labels, RowRange(range(frame.rows)), frame.index_name)
    return View(MemoryStore.of_frame(frame, bool, keeps_ids=True)), index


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


def _require_same_clock(left: View, theirs: Index, on: Any) -> None:
    ours = left.index if on is None else left.side(on) if left.is_side(on) else None
    if ours is not None and ours.dtype.kind == theirs.dtype.kind == "M":
        require_same_clock(ours._labels.type, theirs._labels.type)


def has_same_labels(ours: Index | None, theirs: Index) -> bool:
    """Whether two sides have the same labels in the same order."""
    if ours is None or len(ours) != len(theirs) or ours.dtype.kind != theirs.dtype.kind:
        return False
    pieces = [slice(0, 1), *ours._pieces]
    return all(np.array_equal(ours[it], theirs[it], equal_nan=not ours.dtype.hasobject) for it in pieces)


def _by_label(left: View, theirs: Index, on: Any, how: str) -> Array:
    keys = _keys(left, on)
    _refuse_repeats(theirs)
    dtype = np.min_scalar_type(-len(theirs) - 1)
    require_memory(len(left) * dtype.itemsize, f"matching {len(left):,} rows", "join each of m.shards(size=...)")
    edges = [0, *(run.stop for run in left.bounded_runs(scan_rows(left.store)))]
    matches = np.empty(len(left), dtype)
    scan_into(matches, left, lambda run: _find(theirs, *keys(run)), "joining", edges=edges)
    count = int(np.count_nonzero(matches < 0))
    if count and (how == "exact" or count == len(left)):
        start = int((matches < 0).argmax())
        first = start + np.flatnonzero(matches[start : start + (1 << 20)] < 0)[:1000]
        text = _unmatched(count, len(left), *keys(left.select(first)), theirs)
        advice = "; pass how='inner' to drop them, or how='left' to give them NaN"
        raise ValueError(text + advice * (count < len(left)))
    return matches


def _keys(left: View, on: Any) -> KeyReader:
    if on is not None and left.place_or_side(on, "on") is None and not left.names_labels(on):

        def of_side(run: View) -> tuple[Any, Mask]:
            column = run.side(on)._read()
            return column.values, ~column.is_missing()

        return of_side
    if on is None or (place := left.place_or_side(on, "on")) is None:
        if left.index is None:
            raise ValueError(
                "this matrix has no row labels to match; name a column with on, or, if the rows are in the same "
                "order, drop the other side's: other.reset_index(drop=True)"
            )
        return lambda run: (require_index(run.index)[:], np.ones(len(run), bool))
    name, dtype = left.names[place], left.own_dtype(place)
    texts = np.array([*left.categories.get(name, ()), ""], object)

    def of_column(run: View) -> tuple[Any, Mask]:
        values = run.read(columns=place)[:, 0]
        whole, is_there = as_int64(values)
        if name in left.categories:
            return _Coded(texts, np.where(is_there, whole, -1)), is_there
        if dtype.kind == "f" and (np.abs(values[is_there]) >= 2.0 ** (np.finfo(dtype).nmant + 1)).any():
            raise ValueError(
                f"{quoted(name)} has ids that {dtype} may have rounded, so they could match the wrong rows; "
                "convert with side_columns or categorical for it, or in a wider dtype"
            )
        return (whole if is_there.all() else values), is_there

    return of_column


def _find(theirs: Index, keys: Any, is_there: Mask) -> Indices:
    # Categories that spell whole numbers match integers, as they were made of them.
    if isinstance(keys, _Coded):
        used, places = np.unique(keys.codes, return_inverse=True)
        return np.where(is_there, theirs.get_indexer(keys.texts[used])[places], -1)
    if keys.dtype.kind in "fiub" and theirs.dtype.kind == "i":
        exact, is_whole = as_int64(keys)
        is_there = is_there & is_whole
    elif keys.dtype.kind == theirs.dtype.kind:
        exact = keys.astype(theirs.dtype)
        is_there = is_there & (exact.astype(keys.dtype) == keys)
    else:
        return np.full(len(keys), -1)
    return np.where(is_there, theirs.get_indexer(exact), -1)


@dataclass(frozen=True)
class _Coded:
    texts: Array
    codes: Indices


def _refuse_repeats(theirs: Index) -> None:
    for piece in theirs._pieces:
        labels = theirs[piece]
        if (is_repeated := theirs._find(labels, counts_repeats=True)[1]).any():
            raise ValueError(
                f"the other side has the label {quoted(str(labels[is_repeated.argmax()]))} more than once, so a row "
                "would have several matches; drop or merge its repeats"
            )


def _unmatched(count: int, rows: int, keys: Any, is_there: Mask, theirs: Index) -> str:
    """The message about rows without a match. `keys` are those of the first few."""
    keys = keys.texts[keys.codes] if isinstance(keys, _Coded) else keys
    texts = list(dict.fromkeys(map(str, keys[is_there])))
    no_key = "a missing or fractional value" if keys.dtype.kind in "iuf" else "a missing value"
    shown = ", ".join([*map(quoted, texts[:_SHOWN]), *[no_key] * (not is_there.all())])
    return (
        f"{count:,} of {counted(rows, 'row')} found no match on the other side, such as {shown}"
        f"{_likely_cause(keys.dtype, texts, theirs)}"
    )


def _likely_cause(dtype: DType, texts: list[str], theirs: Index) -> str:
    ours, other = kind_in_words(dtype), kind_in_words(theirs.dtype)
    if ours != other:
        return f"; these are {ours}, and its labels are {other}, so make them alike, as with index.astype"
    if other != "text":
        return ""
    some = theirs[:100_000]
    for cause, plain in (
        ("spaces around them", str.strip),
        ("letter case", str.casefold),
        ("letter case and spaces", lambda text: "".join(text.casefold().split())),
        ("leading zeros", lambda text: text.lstrip("0")),
        ("punctuation", lambda text: re.sub(r"[\W_]", "", text.casefold())),
    ):
        known = {plain(label): label for label in some}
        for text in (text for text in texts if plain(text) in known):
            return f"; it has {quoted(known[plain(text)])} for {quoted(text)}, so the cause may be {cause}"
    return ""
