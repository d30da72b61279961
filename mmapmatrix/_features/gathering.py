"""Getting a store's rows to the native gather."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mmapmatrix._base import Array, Indices
from mmapmatrix._native.kernels import Recipe, RowTable
from mmapmatrix._store.row_tables import table_of
from mmapmatrix._store.store import Store, scan_rows
from mmapmatrix._view.join_store import JoinStore

if TYPE_CHECKING:
    from mmapmatrix._features.encoder import Output

Misfit = tuple[int, int, int]
"""The output, row and column of a value that does not fit."""
Gather = Callable[[Indices, list[Array], RowTable | None, int], Misfit | None]
"""Fills an array for each output with these rows of the store, from a table where the caller holds them.

Each row stands for a run of so many consecutive ones."""


def in_runs(firsts: Indices, run_rows: int) -> Indices:
    return firsts if run_rows == 1 else np.add.outer(firsts, np.arange(run_rows)).reshape(-1)


def gather_for(store: Store, outputs: Sequence["Output"]) -> Gather:
    if isinstance(store, JoinStore):
        return _JoinGather(store, outputs)
    return partial(_gather, store, [output.recipe(store.dtype, output.columns) for output in outputs])


def _gather(
    store: Store,
    recipes: list[Recipe],
    rows: Indices,
    arrays: list[Array],
    table: RowTable | None,
    run_rows: int = 1,
) -> Misfit | None:
    is_long = store.dtype.itemsize > 8
    if not is_long and (table := table or store.mapped_rows) is not None:
        return table.gather(rows, recipes, arrays, run_rows)
    rows, step = in_runs(rows, run_rows), 8 * scan_rows(store)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        is_run = len(some) > 1 and bool((np.diff(some) == 1).all())
        taken = store.read(int(some[0]), int(some[-1]) + 1) if is_run else store.take(some)
        if misfit := _gather_all(taken, recipes, [out[start : start + step] for out in arrays]):
            return misfit[0], start + misfit[1], misfit[2]
    return None


def _gather_all(values: Array, recipes: list[Recipe], arrays: list[Array]) -> Misfit | None:
    # The kernel knows no long double.
    table = table_of(values.astype(np.float64) if values.dtype.itemsize > 8 else values)
    return table.gather(np.arange(len(values)), recipes, arrays)


class _JoinGather:
    """The large side is gathered as if there were no join, and the added columns are then written over their places.

    Until then, each of those places holds a second copy of one of the large side's columns.
    """

    def __init__(self, store: JoinStore, outputs: Sequence["Output"]) -> None:
        self._store, self._base = store, store.base
        wanted = np.concatenate([output.columns for output in outputs])
        self._added = np.unique(wanted[store.base_columns[wanted] < 0])
        # Where all that is added lies in one array, it is gathered straight from there.
        width, aligned = store.left.shape[1], store.aligned
        is_direct = aligned is not None and aligned.itemsize <= 8 and (self._added >= width).all()
        self._table = table_of(aligned) if aligned is not None and is_direct else None
        self._base_picks: dict[int, Indices] = {}
        self._added_picks: dict[int, Indices] = {}
        self._base_recipes, self._added_recipes = [], []
        for at, output in enumerate(outputs):
            columns = store.base_columns[output.columns]
            if (is_base := columns >= 0).any():
                picks = self._base_picks[at] = np.where(is_base, np.arange(len(columns)), is_base.argmax())
                self._base_recipes.append(output.recipe(self._base.dtype, columns[picks], picks))
            if not is_base.all():
                picks = self._added_picks[at] = np.flatnonzero(~is_base)
                added = output.columns[picks]
                places = added - width if is_direct else np.searchsorted(self._added, added)
                stored = store.right.dtype if is_direct else store.dtype
                self._added_recipes.append(output.recipe(stored, places, picks))

    def __call__(
        self, rows: Indices, arrays: list[Array], table: RowTable | None, run_rows: int
    ) -> Misfit | None:
        rows = in_runs(rows, run_rows)
        if self._base_picks:
            under, filled = self._base.rows.take(rows), [arrays[at] for at in self._base_picks]
            if misfit := _gather(self._base.store, self._base_recipes, under, filled, table):
                return _placed(misfit, self._base_picks)
        return self._add(rows, arrays) if self._added_picks and len(rows) else None

    def _add(self, rows: Indices, arrays: list[Array]) -> Misfit | None:
        made = [
            np.empty((len(rows), len(picks)), arrays[at].dtype) if at in self._base_picks else arrays[at]
            for at, picks in self._added_picks.items()
        ]
        if self._table is None:
            misfit = _gather_all(self._store.cells(rows, self._added), self._added_recipes, made)
        else:
            misfit = self._table.gather(rows, self._added_recipes, made)
        for (at, picks), values in zip(self._added_picks.items(), made, strict=True):
            if values is not arrays[at]:
                arrays[at][:, picks] = values
        return misfit and _placed(misfit, self._added_picks)


def _placed(misfit: Misfit, picks: dict[int, Indices]) -> Misfit:
    output = list(picks)[misfit[0]]
    return output, misfit[1], int(picks[output][misfit[2]])
