"""The stores behind `m.join`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base.arrays import Array, DType, Indices
from mmapmatrix._base.caching import cached_property
from mmapmatrix._matrix.rows import RowMap
from mmapmatrix._matrix.scan import can_stay_mapped
from mmapmatrix._matrix.view import View
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._pickles import Portable, pickled_as
from mmapmatrix._store.contract import Store
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._store.row_tables import Ranges
from mmapmatrix._table.casting import RoundingNotice, cast_rows
from mmapmatrix._table.labels import Labels


@dataclass(eq=False)
class MemoryStore(Portable, Store):
    """The small side of a join. Unlike other stores, it pickles as its data."""

    values: Array
    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    format = "in memory"

    def __post_init__(self) -> None:
        self.values.flags.writeable = False
        self.shape, self.dtype, self.files = (len(self.values), len(self.columns)), self.values.dtype, ()
        self.metadata = Metadata(self.columns, categories=self.categories)

    def read(self, start: int, stop: int) -> Array:
        return self.values[start:stop]

    def take(self, rows: Indices) -> Array:
        return self.values[rows]

    @cached_property
    def token(self) -> Any:
        return repr((self.columns, self.categories, self.shape, self.dtype, checksum(self.values)))


class JoinStore(Store):
    """A row for each of `left`, which goes on with the row of `right` that `matches` gives it.

    A match of -1 stands for none, and gives NaN. Without `matches`, rows go by position.
    """

    def __init__(self, left: View, right: View, matches: Array | None, dtype: DType) -> None:
        self.left, self.right, self.matches, self.dtype = left, right, matches, dtype
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.files = tuple(dict.fromkeys(left.store.files + right.store.files))
        self.format = f"{left.store.format}, joined"
        own = left.store.metadata
        labels = None if own.labels is None else _ViewLabels(own.labels, left.rows)
        self.metadata = Metadata(
            left.names + right.names, labels, own.index_name, left.categories | right.categories
        )
        self._rounding = RoundingNotice(dtype)

    def read(self, start: int, stop: int) -> Array:
        return self._rows(slice(start, stop))

    def take(self, rows: Indices) -> Array:
        return self._rows(rows)

    def opened_rows(self, rows: Indices) -> Indices:
        return self.left.store.opened_rows(self.left.rows.take(rows))

    @cached_property
    def token(self) -> Any:
        matches = None if self.matches is None else checksum(self.matches)
        return self.left.token, self.right.token, matches, self.dtype.str

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        return self.left.store.read_cost(self.left.rows.take(rows), self.left.column_numbers[:1])

    @cached_property
    def chunks(self) -> Ranges:
        chunks = self.left.store.chunks
        if self.left.rows.spread is None or not len(chunks):
            return chunks[:0]
        chunks = self.left.rows.count_below(chunks.reshape(-1)).reshape(-1, 2)
        return chunks[chunks[:, 0] < chunks[:, 1]]

    def hold(self, ranges: Ranges) -> RowTable:
        """Mapped pages are asked for all at once, and let go again, since the window keeps a copy of their rows."""
        mapped, rows = self.left.store.mapped_rows, self.left.rows
        if mapped is None or rows.spread is None or can_stay_mapped(self.left.store):
            return super().hold(ranges)
        under = np.column_stack([rows.take(ranges[:, 0].copy()), rows.take(ranges[:, 1] - 1) + 1])
        mapped.request(under)
        table = super().hold(ranges)
        mapped.release(under)
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as(
            "JoinStore", left=self.left, right=self.right, matches=self.matches, dtype=self.dtype
        )

    def _rows(self, rows: slice | Indices) -> Array:
        ours, width = self._cast(self.left.read(rows), 0), self.left.shape[1]
        out = np.empty((len(ours), self.shape[1]), self.dtype)
        out[:, :width] = ours
        if self.matches is None:
            out[:, width:] = self._cast(self.right.read(rows), width)
        elif (is_matched := (matches := self.matches[rows]) >= 0).all():
            out[:, width:] = self._cast(self.right.read(matches), width)
        else:
            out[:, width:] = np.nan
            out[is_matched, width:] = self._cast(self.right.read(matches[is_matched]), width)
        return out

    def _cast(self, values: Array, first_column: int) -> Array:
        """No float holds every integer of 64 bits, so those are checked."""
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and self.dtype.kind == "f":
            values, rounded = cast_rows(values, self.dtype)
            self._rounding.note([first_column + at for at in rounded], self.metadata.columns or ())
        return values


class _ViewLabels(Labels):
    def __init__(self, labels: Labels, rows: RowMap) -> None:
        self._labels, self._rows, self.dtype = labels, rows, labels.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Indices) -> Array:
        return self._labels.take(self._rows.take(rows))

    def sizes(self, rows: Indices) -> Indices:
        return self._labels.sizes(self._rows.take(rows))
