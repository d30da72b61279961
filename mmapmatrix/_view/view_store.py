"""A view as a store, so that it can be a part of a larger matrix."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.side_columns import PickedColumn, SideColumn, SideKey
from mmapmatrix._view.batches import own_dtype_in_batches
from mmapmatrix._view.view import View


class ViewStore(Store):
    def __init__(self, view: View) -> None:
        store = view.store
        self.view, self.shape, self.dtype = view, view.shape, view.dtype
        self.files, self.format, self.wrapped = store.files, store.format, ((store, view.rows),)
        self.keeps_kinds = store.keeps_kinds
        ranks = {name: it for name, it in store.metadata.ranks.items() if name in view.categories}
        self.metadata = replace(Metadata.of(view.schema), sides=sides_of(view), moments=view.known_moments, ranks=ranks)

    def read(self, start: int, stop: int) -> Array:
        return self.view.read(slice(start, stop))

    def take(self, rows: Indices) -> Array:
        return np.array(self.view.read(rows))

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        return self.view.read(rows, columns)

    def own_dtype(self, column: int) -> DType:
        return own_dtype_in_batches(self.view, column)

    def narrow_cells(self, rows: Indices, columns: Indices) -> Mask | None:
        return self.view.select(rows, columns).narrow_cells()

    @property
    def token(self) -> Any:
        return self.view.token, self.view.chosen_sides


def sides_of(view: View) -> dict[SideKey, SideColumn]:
    """A view's side columns, for its own rows."""
    if view.has_all_rows:
        return dict(view.side_columns)
    return {key: PickedColumn(column, len(view), view.rows.take) for key, column in view.side_columns.items()}
