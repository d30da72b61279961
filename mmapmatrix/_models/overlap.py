"""The rows that two views have in common, be they in one file, or in files that were made of the same sources.

A *stretch* is the rows that came from one file: a whole part of a matrix, or those of one table of text that a part was
converted from. Two stretches are twins if they are the same file, or have the same values in every row.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, pairwise

import numpy as np

from mmapmatrix._base import Floats, Indices, config
from mmapmatrix._store.store import Store
from mmapmatrix._table.categories import codes_by_text, recode
from mmapmatrix._table.text_order import by_code
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.splits import ABSENT
from mmapmatrix._view.view import View

_LEAST_ROWS = 16  # of a stretch; among many shorter ones, two may be equal by chance


def shared_rows(train: View, valid: View) -> tuple[int, int]:
    """How many rows of `train` are in `valid` too, and the number of the first. It takes a bit for each stored row."""
    ours, theirs = train.base, valid.base
    if not (twins := sorted(_twins(ours.store, theirs.store))):
        return 0, ABSENT
    starts, stops, our_starts = np.array(twins).T
    is_validated = np.zeros(ours.store.shape[0] // 8 + 1, np.uint8)
    for rows in _stored_rows(theirs):
        twin = np.searchsorted(starts, rows, "right") - 1
        moved = (rows + (our_starts - starts)[twin])[(twin >= 0) & (rows < stops[twin])]
        np.bitwise_or.at(is_validated, moved >> 3, (1 << (moved & 7)).astype(np.uint8))
    count, first = 0, ABSENT
    for rows in _stored_rows(ours):
        if len(shared := rows[is_validated[rows >> 3] >> (rows & 7) & 1 == 1]):
            count, first = count + len(shared), first if count else int(shared[0])
    return count, first


def is_copy(ours: View, theirs: View) -> bool:
    """Whether two views have the same values, which vary, in the columns that both have."""
    return len(ours) == len(theirs) > 0 and _Comparison(ours, theirs).are_twins(range(len(ours)), range(len(ours)))


def _stored_rows(view: View) -> Iterator[Indices]:
    step = config().labels_at_a_time
    return (view.rows.between(start, min(start + step, len(view))) for start in range(0, len(view), step))


def _twins(ours: Store, theirs: Store) -> Iterator[tuple[int, int, int]]:
    """Where each stretch of `theirs` that has a twin starts and stops, and where that starts in `ours`."""
    our_parts = list(_parts(ours))
    by_token = {repr(part.token): rows.start for part, rows in our_parts}
    others: list[list[range]] = []
    for part, rows in _parts(theirs):
        if (start := by_token.get(repr(part.token))) is not None:
            yield rows.start, rows.stop, start
        else:
            others.append(_stretches(part, rows))
    lengths = {len(rows) for stretches in others for rows in stretches}
    if not (candidates := [each for part in our_parts for each in _stretches(*part) if len(each) in lengths]):
        return
    comparison, lengths = _Comparison(View(ours), View(theirs)), set(map(len, candidates))
    by_ends = {(len(rows), comparison.our_ends(rows)): rows for rows in candidates}
    for stretches in others:
        for rows in (rows for rows in stretches if len(rows) in lengths):
            twin = by_ends.get((len(rows), comparison.their_ends(rows)))
            if twin is not None and comparison.are_twins(twin, rows):
                yield rows.start, rows.stop, twin.start
                if rows is stretches[0]:
                    break


def _parts(store: Store) -> Iterator[tuple[Store, range]]:
    """The parts that are files and have rows, each with its rows."""
    edges = pairwise(accumulate((part.shape[0] for part in store.parts), initial=0))
    return ((part, range(*ends)) for part, ends in zip(store.parts, edges, strict=True) if part.files and part.shape[0])


def _stretches(part: Store, rows: range) -> list[range]:
    """The whole part, and then the rows of each of its sources, if it has several and says how many each gave."""
    counts = [source.get("rows", 0) for source in part.metadata.provenance.get("sources", ())]
    edges = accumulate(counts, initial=rows.start) if len(counts) > 1 and sum(counts) == len(rows) else ()
    return [each for each in [rows, *(range(*ends) for ends in pairwise(edges))] if len(each) >= _LEAST_ROWS]


class _Comparison:
    """Compares the columns that two views both have: categories by text, and numbers as float32 where either is."""

    def __init__(self, ours: View, theirs: View) -> None:
        names = [name for name in ours.names if name in theirs.by_name]
        names = [name for name in names if (name in ours.categories) == (name in theirs.categories)]
        self._ours, self._theirs = (view.select(columns=names or slice(0)) for view in (ours, theirs))
        self._dtype = np.float32 if np.float32 in (ours.dtype, theirs.dtype) else np.float64
        self._our_codes = {
            at: recode(theirs.categories[name], codes_by_text(ours.categories[name]))
            for at, name in enumerate(names)
            if name in ours.categories
        }

    def our_ends(self, rows: range) -> bytes:
        return self._read(self._ours, [rows[0], rows[-1]]).tobytes()

    def their_ends(self, rows: range) -> bytes:
        return self._read(self._theirs, [rows[0], rows[-1]]).tobytes()

    def are_twins(self, our_rows: range, their_rows: range) -> bool:
        if not self._ours.shape[1] or self.our_ends(our_rows) != self.their_ends(their_rows):
            return False
        first, varies = self._read(self._ours, [our_rows.start]), False

        def compare(run: Run) -> tuple[bool, bool]:
            ours, theirs = (
                self._read(view, slice(rows.start + run.start, rows.start + run.start + len(run)))
                for view, rows in ((self._ours, our_rows), (self._theirs, their_rows))
            )
            return np.array_equal(ours, theirs), bool((ours != first).any())

        view = self._ours.select(slice(our_rows.start, our_rows.stop))
        with closing(scan(view, compare, doing="comparing", progress=shown_if_long(view))) as runs:
            for is_same, differs_from_first in runs:
                if not is_same:
                    return False
                varies |= differs_from_first
        return varies

    def _read(self, view: View, rows: slice | list[int]) -> Floats:
        """Some rows in our codes, with one finite number for all that is missing."""
        with np.errstate(over="ignore"):
            values = view.read(rows).real.astype(self._dtype)
        for at, codes in self._our_codes.items() if view is self._theirs else ():
            values[:, at] = by_code(codes, values[:, at], np.nan)
        return np.asarray(np.nan_to_num(values, nan=float(np.finfo(np.float32).tiny)) + 0)
