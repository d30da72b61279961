"""The names and the `obs` of AnnData's files: `var` names the columns, and `obs` gives row labels and side columns.

Three layouts are read. Up to release 0.6 a table is one dataset of records, with its categories in `uns`. In 0.7 it is
a group of datasets, and codes refer to their categories by an attribute. From 0.8 on a categorical or nullable column
is a group of its own.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, WarningKind, cached_property, listed, warn
from mmapmatrix._store.hdf5_columns import DatasetColumn, DatasetRows, Hdf5Handle, held, side_type_for
from mmapmatrix._store.metadata import Metadata, digest_of_text
from mmapmatrix._table.categories import spelled
from mmapmatrix._table.schema import distinct_names, numbered_names
from mmapmatrix._table.side_columns import TEXT, HeldColumn, PickedColumn, SideColumn, SideKey, TextColumn, copied
from mmapmatrix.errors import FormatError

_VAR_OF_KEYS = {r"/X|/layers/[^/]+": "var", r"/raw/X": "raw/var", r"/raw\.X": "raw.var", r"/obsm/[^/]+": None}
"""The arrays that have a row for each observation, and the table that describes their columns."""
_UNNAMED = ("_index", "index")


def anndata_metadata(opened: Any, handle: Hdf5Handle, key: str, shape: tuple[int, int]) -> Metadata:
    """What an AnnData file says about the rows and columns of its array `key`."""
    found = [var for pattern, var in _VAR_OF_KEYS.items() if re.fullmatch(pattern, key)]
    if not found:
        return Metadata()
    var, obs = _Table(opened, handle, found[0], shape[1]), _Table(opened, handle, "obs", shape[0])
    own_names = var.labels()
    columns = numbered_names(shape[1]) if own_names is None else copied(own_names).spelled().values.tolist()
    described = {name: obs.column(name) for name in obs.names}
    kept = {name: column for name, column in described.items() if column is not None}
    if odd := [name for name in described if name not in kept]:
        text = f"left out {listed(odd)} of obs, which holds neither numbers, texts nor categories"
        warn(WarningKind.COLUMNS_LEFT_OUT, f"{handle.file.path}: {text}", handle.file.path)
    # Two genes often share a symbol, and a column of obs may be named after a gene.
    names, labels = distinct_names([*columns, *kept]), obs.labels()
    sides: dict[SideKey, SideColumn] = {} if labels is None else {None: labels}
    sides.update(zip(names[shape[1] :], kept.values(), strict=True))
    index_name = None if obs.index in _UNNAMED else obs.index
    return Metadata(names[: shape[1]], sides, index_name, digest=digest_of_text(repr(names)))


class _Table:
    """`obs` or `var`. One that the file lacks has no columns."""

    def __init__(self, opened: Any, handle: Hdf5Handle, key: str | None, rows: int) -> None:
        self._opened, self._handle, self._rows = opened, handle, rows
        item: Any = None if key is None else opened.get(key)
        self._item = item
        self._has_records = hasattr(item, "dtype")
        self.index: str | None = None
        self.names: list[str] = []
        if self._has_records:
            self.index, *self.names = item.dtype.names or [None]
        elif item is not None:
            self.index = next(_texts(item.attrs.get("_index", ())), None)
            self.names = [name for name in _texts(item.attrs.get("column-order", list(item))) if name != self.index]

    def labels(self) -> SideColumn | None:
        return None if self.index is None else self.column(self.index)

    def column(self, name: str) -> SideColumn | None:
        """None for a column of a kind that no side column holds."""
        column = self._field(name) if self._has_records else self._column_of(self._item[name])
        if column is not None and len(column) != self._rows:
            raise FormatError(
                f"{self._handle.file.path} is damaged: its {self._item.name[1:]} has {len(column):,} rows, "
                f"where its matrix needs {self._rows:,}"
            )
        return column

    @cached_property
    def _records(self) -> DatasetRows:
        return DatasetRows(self._handle, self._item)

    def _field(self, name: str) -> SideColumn | None:
        if (type := side_type_for(self._item.dtype[name])) is None:
            return None
        column = DatasetColumn(self._records, type, lambda records, _: held(records[name][:, 0], type))
        categories = self._opened.get(f"uns/{name}_categories") if type.dtype.kind == "i" else None
        return column if categories is None else self._decoded(column, categories)

    def _column_of(self, item: Any) -> SideColumn | None:
        if hasattr(item, "dtype"):
            categories = item.attrs.get("categories")
            return self._decoded(self._plain(item), self._opened[categories]) if categories else self._plain(item)
        if "codes" in item and "categories" in item:
            return self._decoded(self._plain(item["codes"]), item["categories"])
        return self._plain(item["values"], item["mask"]) if "values" in item and "mask" in item else None

    def _plain(self, dataset: Any, mask: Any = None) -> SideColumn | None:
        if dataset.ndim != 1 or (type := side_type_for(dataset.dtype)) is None:
            return None
        gaps = None if mask is None else DatasetRows(self._handle, mask)

        def make(values: Array, rows: Indices) -> HeldColumn:
            return held(values[:, 0], type, None if gaps is None else gaps.take(rows)[:, 0] != 0)

        return DatasetColumn(DatasetRows(self._handle, dataset), type, make, bool(gaps) and type.dtype.kind in "iu")

    def _decoded(self, codes: SideColumn | None, item: Any) -> SideColumn | None:
        """The text of each code. A negative code is a missing value."""
        if codes is None or (categories := self._column_of(item)) is None:
            return None
        texts, path = copied(categories), self._handle.file.path
        if texts.type != TEXT:
            texts = TextColumn.of(spelled(texts.values).spelled_out())

        def pick(rows: Indices) -> Indices:
            if (picked := codes.take(rows)).max(initial=-1) >= len(texts):
                raise FormatError(f"{path} is damaged: a code in its obs has no category")
            return np.asarray(picked, np.int64)

        return PickedColumn(texts, len(codes), pick, may_lack=True)


def _texts(attribute: Any) -> Iterator[str]:
    return (each.decode() if isinstance(each, bytes) else str(each) for each in np.ravel(attribute).tolist())
