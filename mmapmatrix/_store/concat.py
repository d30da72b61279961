"""Several stores as one, end to end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property
from mmapmatrix._base.ranges import by_run
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._pickles import pickled_as
from mmapmatrix._store.agreement import merged_metadata, require_same_columns
from mmapmatrix._store.contract import Store
from mmapmatrix._store.recoded import with_codes_of
from mmapmatrix._store.row_tables import Ranges, ranges_within


class ConcatStore(Store):
    """Raises FormatError, naming the file, where the parts do not fit together."""

    def __init__(self, parts: Sequence[Store]) -> None:
        for part in parts[1:]:
            require_same_columns(parts[0], part)
        self._parts = tuple(parts)
        self.part_starts = np.cumsum([0, *(part.shape[0] for part in parts)], dtype=np.int64)
        self.shape = (int(self.part_starts[-1]), parts[0].shape[1])
        self.dtype = parts[0].dtype
        self.metadata = merged_metadata(parts)
        self._readers = with_codes_of(parts, self.metadata.categories)
        if any(reader is not part for reader, part in zip(self._readers, parts, strict=True)):
            self.metadata = replace(self.metadata, moments=None)  # those of the parts are of other codes
        self.files = tuple(file for part in parts for file in part.files)
        self.maps = tuple(file for reader in self._readers for file in reader.maps)
        self.format = " and ".join(dict.fromkeys(part.format for part in parts))

    @property
    def parts(self) -> tuple[Store, ...]:
        """Each with its own category codes."""
        return self._parts

    @property
    def token(self) -> Any:
        return tuple(part.token for part in self.parts)

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        runs = by_run(self.part_starts, rows)
        return sum(self._readers[at].read_cost(within, columns) for at, _, within in runs)

    def read(self, start: int, stop: int) -> Array:
        first, last = (np.searchsorted(self.part_starts, [start, stop - 1], "right") - 1).tolist()
        if start < stop and first == last:
            offset = int(self.part_starts[first])
            return self._readers[int(first)].read(start - offset, stop - offset)
        out = np.empty((stop - start, self.shape[1]), self.dtype)
        for at in range(first, last + 1) if start < stop else ():
            offset, end = self.part_starts[at : at + 2].tolist()
            low, high = max(start, offset), min(stop, end)
            out[low - start : high - start] = self._readers[at].read(low - offset, high - offset)
        return out

    def take(self, rows: Indices) -> Array:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        for at, places, within in by_run(self.part_starts, rows):
            out[places] = self._readers[at].take(within)
        return out

    @cached_property
    def mapped_rows(self) -> RowTable | None:
        tables = [table for part in self._readers if (table := part.mapped_rows) is not None]
        is_mapped = len(tables) == len(self.parts)
        return RowTable.join(tables, self.part_starts[:-1].tolist()) if is_mapped else None

    @cached_property
    def chunks(self) -> Ranges:
        return np.concatenate([part.chunks + self.part_starts[at] for at, part in enumerate(self.parts)])

    def hold(self, ranges: Ranges) -> RowTable:
        if self.mapped_rows is not None:
            return self.mapped_rows
        starts, stops = self.part_starts[:-1], self.part_starts[1:]
        is_touched = np.searchsorted(ranges[:, 1], starts, "right") < np.searchsorted(ranges[:, 0], stops)
        touched = np.flatnonzero(is_touched & (starts < stops))
        tables = [
            self._readers[at].hold(ranges_within(ranges, starts[at], stops[at]) - starts[at])
            for at in touched
        ]
        return RowTable.join(tables, starts[touched].tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as("ConcatStore", parts=self.parts)
