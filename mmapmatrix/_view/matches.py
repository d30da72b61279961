"""Matching the rows of a join through a hash table of the other side's keys, and saying why some have no match."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import reduce
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Array,
    DType,
    Indices,
    Mask,
    cached_property,
    config,
    counted,
    machine,
    quoted,
    require_memory,
)
from mmapmatrix._native import kernels
from mmapmatrix._table.keys import ABSENT, KeyColumn, KeyTable, rows_of
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn, kind_in_words, missing_column
from mmapmatrix._table.text_order import CategoryOrder
from mmapmatrix._view.given_times import require_same_clock
from mmapmatrix._view.groups import KEY_PASSES, codes_of, key_edges
from mmapmatrix._view.index import Index, require_index, served_runs
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.view import View

_SHOWN = 5
_DOING = "joining"
_REMEDY = "join with a part of the other side at a time"


class Key:
    """One of our columns, or our labels, beside the labels of the other side that it is matched with."""

    def __init__(self, left: View, name: str | None, theirs: Index) -> None:
        """A `name` of None stands for the labels, among which an empty text is one like any other."""
        self.name, self.theirs, self._left = name, theirs, left
        self._are_labels, self.is_coded = name is None, name in left.categories
        ours = left.index if name is None else left.side(name) if left.is_side(name) else None
        if ours is not None and ours.dtype.kind == theirs.dtype.kind == "M":
            require_same_clock(ours._labels.type, theirs._labels.type)

    def read(self, run: View) -> tuple[KeyColumn, Mask]:
        """The keys of some rows in the other side's type, and which of them it could have."""
        if self.is_coded:
            return rows_of([self.categories[0]], codes := self.codes(run))[0], self.categories[1][codes]
        column, dtype = self._own(run), self.theirs.dtype
        if isinstance(column, TextColumn) and dtype.hasobject:
            return column.as_served(), ~column.is_missing() | self._are_labels
        if isinstance(column, TextColumn) or _family(column.dtype) != _family(dtype):
            return missing_column(self.theirs._labels.type, len(run)), np.zeros(len(run), bool)
        self._refuse_rounded_ids(column.values)
        values, is_exact = _cast_exactly(column.values, dtype)
        return values, is_exact & ~column.is_missing()

    def shown(self, run: View) -> tuple[Array, Mask]:
        """The keys of some rows as the user knows them, and which are there at all."""
        if self.is_coded:
            texts, codes = self._order.texts, self.codes(run)
            return np.array([texts[code] if code < len(texts) else "" for code in codes], object), codes < len(texts)
        column = self._own(run)
        if column.dtype.kind == "f" and self.theirs.dtype.kind != "f":
            return _cast_exactly(column.values, np.dtype(np.int64))
        return column.values, ~column.is_missing() | (self._are_labels and column.type.is_text)

    def codes(self, run: View) -> Indices:
        """Each row's place in `categories`."""
        return codes_of(self._own(run).values, len(self._order.texts))

    @cached_property
    def categories(self) -> tuple[KeyColumn, Mask]:
        """What `read` gives for each category, and then for a missing one. Those that spell numbers match numbers."""
        texts = [*self._order.texts, ""]
        is_there = np.arange(len(texts)) < len(texts) - 1
        if self.theirs.dtype.hasobject:
            return TextColumn.of(texts), is_there
        if self.theirs.dtype.kind == "f":
            return np.append(self._order.as_numbers(), 0).astype(self.theirs.dtype), is_there
        values, is_possible = self.theirs._as_labels(texts)
        return values, is_there & is_possible

    @property
    def _order(self) -> CategoryOrder:
        return self._left.order_of(str(self.name))

    def _own(self, run: View) -> HeldColumn:
        if self.name is None:
            return require_index(run.index)._shared()
        if run.is_side(self.name):
            return run.side(self.name)._shared()
        column = run.select(columns=self.name)
        return NumberColumn(column.read_as_written()[:, 0].astype(column.own_dtype(0), copy=False))

    def _refuse_rounded_ids(self, values: Array) -> None:
        if values.dtype.kind != "f" or self.theirs.dtype.kind == "f":
            return
        if (np.abs(values[np.isfinite(values)]) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
            raise ValueError(
                f"{quoted(str(self.name))} has ids that {values.dtype} may have rounded, so they could match the wrong "
                "rows; convert with side_columns or categorical for it, or in a wider dtype"
            )


def _family(dtype: DType) -> str:
    return "numbers" if dtype.kind in "biuf" else dtype.kind


def _cast_exactly(values: Array, dtype: DType) -> tuple[Array, Mask]:
    """Numbers or times in another dtype, and which of them it holds. A float32 is taken as it was written."""
    if values.dtype == dtype:
        return values, np.ones(len(values), bool)
    if values.dtype == np.float32 and dtype == np.float64:
        kernels.widen_as_written(wide := values.astype(np.float64))
        return wide, np.ones(len(values), bool)
    if dtype.kind in "Mm":
        if np.promote_types(values.dtype, dtype) == dtype:  # the finer unit reaches less far
            last = np.array(2**63 - 1).view(dtype).astype(values.dtype)
            is_near = (np.abs(values.view(np.int64)) <= last.view(np.int64)) & ~np.isnat(values)
            return np.where(is_near, values, last).astype(dtype), is_near
        return (cast := values.astype(dtype)), cast == values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        return cast, (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))


class _Lookup:
    """A hash table of the keys of some consecutive rows of the other side."""

    def __init__(self, theirs: Sequence[Index], rows: range) -> None:
        self._table, self._start = KeyTable(_DOING, _REMEDY), rows.start
        self._table.expect(len(rows))
        missing = [np.empty(0, np.int64)]
        for start, keys in _runs_of(theirs, rows):
            if (is_missing := _is_missing(keys)).any():
                missing.append(start + np.flatnonzero(is_missing))
                keys = rows_of(keys, np.flatnonzero(~is_missing))
            known, numbers = len(self._table), self._table.add(keys)
            if len(self._table) < known + len(numbers):
                raise _repeated(keys, numbers != known + np.arange(len(numbers)))
        gaps = np.concatenate(missing) - rows.start
        self._before_gaps = gaps - np.arange(len(gaps))
        """For each row without a key, how many keys come before it."""
        for _, keys in _runs_of(theirs, range(rows.stop, len(theirs[0]))):
            if (is_repeat := self._table.has(keys)).any():
                raise _repeated(keys, is_repeat)

    def find(self, keys: Sequence[tuple[KeyColumn, Mask]]) -> Indices:
        """The other side's position for each row, or ABSENT."""
        found = self._table.find([column for column, _ in keys])
        found[~reduce(np.logical_and, [is_possible for _, is_possible in keys])] = ABSENT
        if self._start or len(self._before_gaps):
            return np.where(
                found == ABSENT, ABSENT, self._start + found + self._before_gaps.searchsorted(found, "right")
            )
        return found


def _runs_of(theirs: Sequence[Index], rows: range) -> Iterator[tuple[int, list[KeyColumn]]]:
    start = rows.start
    for keys in served_runs([index._part(rows) for index in theirs]):
        yield start, list(keys)
        start += len(keys[0])


def _is_missing(keys: Sequence[KeyColumn]) -> Mask:
    masks = (column.is_missing() for column in keys if isinstance(column, NumberColumn))
    return reduce(np.logical_or, masks, np.zeros(len(keys[0]), bool))


def _repeated(keys: Sequence[KeyColumn], is_repeat: Mask) -> ValueError:
    row: list[Any] = rows_of(keys, np.flatnonzero(is_repeat)[:1])
    return ValueError(
        f"the other side has the label {_spelled([column.values[0] for column in row])} more than once, so a row "
        "would have several matches; drop or merge its repeats"
    )


def _spelled(values: Sequence[Any]) -> str:
    texts = [quoted(str(value)) for value in values]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def matches_of(left: View, keys: Sequence[Key], how: str) -> Array:
    """The other side's position for each of our rows, or -1. Where its table cannot fit, it is taken in parts."""
    theirs = [key.theirs for key in keys]
    rows, dtype = len(theirs[0]), np.min_scalar_type(-len(theirs[0]) - 1)
    require_memory(len(left) * (dtype.itemsize + 1), f"matching {len(left):,} rows", "join each of m.shards(size=...)")
    matches, step = np.full(len(left), ABSENT, dtype), max(rows, 1)
    if not machine.fits_in_memory(size := sum(index._table_bytes for index in theirs)):
        step = max(rows * machine.free_memory() // size, config().labels_at_a_time)
    for start in range(0, rows, step):
        _fill(matches, left, keys, _Lookup(theirs, range(start, min(start + step, rows))))
    count = int(np.count_nonzero(matches < 0))
    if count and (how == "exact" or count == len(left)):
        start = int((matches < 0).argmax())
        first = left.select(start + np.flatnonzero(matches[start : start + (1 << 20)] < 0)[:1000])
        advice = "; pass how='inner' to drop them, or how='left' to give them NaN"
        raise ValueError(_unmatched(count, len(left), first, keys) + advice * (count < len(left)))
    return matches


def _fill(matches: Array, left: View, keys: Sequence[Key], lookup: _Lookup) -> None:
    """Write the matches that one table has, and leave the others."""
    by_code = lookup.find([keys[0].categories]) if len(keys) == 1 and keys[0].is_coded else None

    def match(run: Run) -> None:
        found = lookup.find([key.read(run) for key in keys]) if by_code is None else by_code[keys[0].codes(run)]
        own = matches[run.start : run.start + len(run)]
        np.maximum(own, found.astype(own.dtype), out=own)

    edges = key_edges(left, [key.name for key in keys])
    with closing(scan(left, match, edges=edges, doing=_DOING, progress=shown_if_long(left, KEY_PASSES))) as runs:
        deque(runs, maxlen=0)


def _unmatched(count: int, rows: int, first: View, keys: Sequence[Key]) -> str:
    """The message about rows without a match, of which `first` has the first few."""
    columns, masks = zip(*(key.shown(first) for key in keys), strict=True)
    is_there = np.logical_and.reduce(masks)
    values = list(dict.fromkeys(zip(*(map(str, column[is_there]) for column in columns), strict=True)))
    no_key = "a missing or fractional value" if any(it.dtype.kind in "iuf" for it in columns) else "a missing value"
    shown = ", ".join([*map(_spelled, values[:_SHOWN]), *[no_key] * (not is_there.all())])
    causes = (_likely_cause(columns[at].dtype, [it[at] for it in values], key.theirs) for at, key in enumerate(keys))
    cause = next(filter(None, causes), "")
    name = keys[0].theirs.name
    if keys[0].name is None and name is not None and (name in first.by_name or name in first.side_positions):
        cause = f"; these are our row labels, so to match our column {quoted(name)} pass on={name!r}"
    return f"{count:,} of {counted(rows, 'row')} found no match on the other side, such as {shown}{cause}"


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
        for text in (text for text in texts if known.get(plain(text), text) != text):
            return f"; it has {quoted(known[plain(text)])} for {quoted(text)}, so the cause may be {cause}"
    return ""
