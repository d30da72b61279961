"""The DataFrames and Series that pandas' `to_hdf` writes, in its fixed format and as tables.

Both keep a frame in *blocks*, each with the columns of one dtype. The fixed format has a dataset for each block, and a
table has one dataset of records, with a field for each. Whatever would take unpickling is refused, and never left out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property, listed, quoted
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.hdf5_columns import (
    DatasetColumn,
    DatasetRows,
    Hdf5Handle,
    chunk_starts_for,
    held,
    side_type_for,
)
from mmapmatrix._store.metadata import Metadata, hdf5_errors
from mmapmatrix._store.pytables_attributes import Reference, attribute
from mmapmatrix._table.casting import cast_rows
from mmapmatrix._table.categories import spelled
from mmapmatrix._table.side_columns import HeldColumn, SideColumn, SideKey, SideType, copied
from mmapmatrix._table.times import zone_of_offset
from mmapmatrix.errors import FormatError

_TIMES = re.compile(r"(datetime64|timedelta64)(?:\[(\w+).*\])?")
_PLAIN_INDEXES = ("integer", "float", "string", "bool")


class _Unreadable(Exception):
    """Why a frame takes pandas itself to read."""


def is_pandas_group(item: Any) -> bool:
    return item is not None and not hasattr(item, "dtype") and "pandas_type" in item.attrs


@dataclass(frozen=True, eq=False)
class _Block:
    names: Sequence[str]
    rows: DatasetRows
    field: str | None = None
    """Its field, if the dataset has records."""
    times: SideType | None = None
    """What its integers count, if they are times or durations."""
    categories: tuple[str, ...] | None = None
    encoding: str = "utf-8"
    missing_text: bytes | None = None

    @property
    def dtype(self) -> DType:
        return (self.rows.dtype if self.field is None else self.rows.dtype[self.field].base).newbyteorder("=")

    @property
    def has_numbers(self) -> bool:
        return self.times is None and self.dtype.kind in "biufc"

    def values_in(self, rows: Array) -> Array:
        return (rows if self.field is None else rows[self.field]).reshape(len(rows), len(self.names))

    def side_column(self, at: int) -> SideColumn:
        if (type := self.times or side_type_for(self.dtype)) is None:
            raise _Unreadable(f"{quoted(self.names[at])} is of type {self.dtype}")

        def make(rows: Array, _: Indices) -> HeldColumn:
            values = self.values_in(rows)[:, at]
            has_gaps = type.is_text and self.missing_text is not None
            return held(values, type, values == self.missing_text if has_gaps else None, self.encoding)

        return DatasetColumn(self.rows, type, make)

    def as_names(self) -> list[str]:
        """The first column as texts, for a block that names columns or categories."""
        column = copied(self.side_column(0))
        is_number = column.dtype.kind in "iuf"
        return spelled(column.values).spelled_out() if is_number else list(column.spelled().values)


@dataclass(frozen=True)
class _Frame:
    names: Sequence[str]
    blocks: Sequence[_Block]
    index: _Block | None
    index_name: str | None


class FrameStore(ChunkedStore):
    """A frame's numbers and categoricals as the array, in the dtype that holds them all, and the rest beside it."""

    format = "HDF5 of pandas"

    def __init__(self, handle: Hdf5Handle, group: Any) -> None:
        super().__init__()
        self.key, self.files = group.name, (handle.file.identity,)
        self.where = f"{handle.file.path} ({quoted(group.name)})"
        try:
            with hdf5_errors("it"):
                self._arrange(_read_frame(handle, group))
        except (_Unreadable, FormatError) as error:
            raise FormatError(
                f"{self.where} is from pandas, and cannot be read here: {error}. If you trust the file, load it "
                f"with pandas.read_hdf(path, {group.name!r}), and pass that to mmapmatrix.convert"
            ) from error

    def _arrange(self, frame: _Frame) -> None:
        homes = {name: (block, at) for block in frame.blocks for at, name in enumerate(block.names)}
        if len(homes) != len(frame.names) or homes.keys() != set(frame.names):
            raise _Unreadable("its columns do not have distinct names")
        if len({block.rows.shape[0] for block in (*frame.blocks, frame.index) if block}) > 1:
            raise _Unreadable("its blocks differ in length")
        numbers = [block for block in frame.blocks if block.has_numbers]
        if not numbers:
            raise _Unreadable("it has no column of numbers or of categories")
        has_codes = any(block.categories is not None for block in numbers)  # a missing category is NaN
        self.dtype = np.result_type(*{block.dtype for block in numbers}, *[np.float32] * has_codes)
        ids = _long_integers(numbers) if self.dtype.kind in "fc" else set()

        columns, positions = list[str](), dict[SideKey, int]()
        sides: dict[SideKey, SideColumn] = {None: frame.index.side_column(0)} if frame.index else {}
        self._moves: dict[_Block, tuple[list[int], list[int]]] = {}
        """For each block, its columns that are in the array, and where."""
        for name in frame.names:
            block, at = homes[name]
            if block.has_numbers and name not in ids:
                own, places = self._moves.setdefault(block, ([], []))
                own.append(at)
                places.append(len(columns))
                columns.append(name)
            else:
                sides[name], positions[name] = block.side_column(at), len(columns)
        self.shape = numbers[0].rows.shape[0], len(columns)
        categories = {name: texts for name in columns if (texts := homes[name][0].categories) is not None}
        self.metadata = Metadata(tuple(columns), sides, frame.index_name, categories, positions=positions)

    @property
    def sole_dataset(self) -> str | None:
        """The dataset that is the whole array as it stands, and so can be mapped, if there is one."""
        if len(self._moves) != 1 or self.dtype == np.uint8:  # booleans are bit fields, which only `DatasetRows` reads
            return None
        [block] = self._moves
        is_whole = block.field is None and block.dtype == self.dtype and tuple(block.names) == self.metadata.columns
        return block.rows.name if is_whole else None

    @cached_property
    def chunk_starts(self) -> Indices:
        return chunk_starts_for(self.shape[0], self.row_bytes)

    def decode(self, chunk: int) -> Array:
        start, stop = self.chunk_starts[chunk : chunk + 2].tolist()
        stored = {rows: rows.between(start, stop) for rows in {block.rows for block in self._moves}}
        out = np.empty((stop - start, self.shape[1]), self.dtype)
        for block, (own, places) in self._moves.items():
            values = block.values_in(stored[block.rows])[:, own]
            if block.categories is not None:
                if values.max() >= len(block.categories):
                    raise FormatError(f"{self.where} is damaged: a code in {listed(block.names)} has no category")
                values = np.where(values < 0, np.nan, values)
            out[:, places] = values
        return out


def _long_integers(blocks: Sequence[_Block]) -> set[str]:
    """The columns of integers that float64 would change. No attribute tells, so this takes a pass over their blocks."""
    wide, names = [block for block in blocks if block.dtype.kind in "iu" and block.dtype.itemsize == 8], set[str]()
    for rows in {block.rows for block in wide}:
        for start, stop in pairwise(rows.chunk_starts.tolist()):
            stored = rows.between(start, stop)
            for block in (block for block in wide if block.rows is rows):
                names.update(block.names[at] for at in cast_rows(block.values_in(stored), np.dtype(np.float64))[1])
    return names


def _read_frame(handle: Hdf5Handle, group: Any) -> _Frame:
    kind = attribute(group, "pandas_type")
    if kind in ("frame", "series"):
        return _read_fixed(handle, group, is_series=kind == "series")
    if kind in ("frame_table", "series_table"):
        return _read_table(handle, group)
    raise _Unreadable(f"it is of the kind {kind!r}")


# ---- The fixed format


def _read_fixed(handle: Hdf5Handle, group: Any, is_series: bool) -> _Frame:
    encoding = attribute(group, "encoding") or "utf-8"

    def block_of(dataset: Any, names: Sequence[str], kind: Any) -> _Block:
        if "shape" in dataset.attrs:  # pandas writes a placeholder for an empty array
            raise _Unreadable("it is empty")
        if dataset.dtype.hasobject:
            what = listed(names) if "kind" not in dataset.attrs else f"its {names[0]}"
            raise _Unreadable(f"the fixed format has pickled {what}, and nothing is ever unpickled")
        rows = DatasetRows(handle, dataset)
        if rows.shape[1] != len(names) or "transposed" not in dataset.attrs:
            raise _Unreadable(f"its {quoted(dataset.name)} has an unknown layout")
        return _Block(names, rows, times=_times_of(kind, attribute(dataset, "tz")), encoding=encoding)

    def axis(key: str, what: str) -> _Block:
        if attribute(group, f"{key}_variety") != "regular":
            raise _Unreadable(f"its {what} is a MultiIndex")
        kind = attribute(group[key], "kind")
        block = block_of(group[key], [what], kind)
        _require_plain_index(block, "period" if attribute(group[key], "index_class") == "period" else kind)
        return block

    def values(key: str, names: Sequence[str]) -> _Block:
        return block_of(group[key], names, attribute(group[key], "value_type"))

    index_key = "index" if is_series else "axis1"
    index = axis(index_key, "index")
    if is_series:
        names = [_name_of(attribute(group, "name")) or "0"]
        blocks = [values("values", names)]
    else:
        names = axis("axis0", "header").as_names()
        numbers = range(attribute(group, "nblocks"))
        blocks = [values(f"block{at}_values", axis(f"block{at}_items", "header").as_names()) for at in numbers]
    return _Frame(names, blocks, index, _name_of(attribute(group[index_key], "name")))


# ---- Tables


def _read_table(handle: Hdf5Handle, group: Any) -> _Frame:
    table, info = group["table"], attribute(group, "info")
    [(axis, columns)] = attribute(group, "non_index_axes")
    if axis != 1:
        raise _Unreadable("it is stored transposed")
    if (kind := attribute(table, "index_kind")) == "date":  # h5py cannot read such records at all
        raise _Unreadable("its index is of the kind 'date'")
    rows, encoding = DatasetRows(handle, table), attribute(group, "encoding") or "utf-8"
    about = info.get("index", {})
    index = _Block(["index"], rows, "index", _times_of(kind, about.get("tz")), encoding=encoding)
    _require_plain_index(index, "period" if kind == "integer" and about.get("freq") else kind)

    def blocks() -> Iterator[_Block]:
        for field in attribute(group, "values_cols"):
            names = [str(_name_of(name)) for name in attribute(table, f"{field}_kind")]
            times = _times_of(attribute(table, f"{field}_dtype"), info.get(field, {}).get("tz"))
            missing = str(attribute(group, "nan_rep") or "nan").encode(encoding)
            block = _Block(names, rows, field, times, None, encoding, missing)
            is_coded = attribute(table, f"{field}_meta") == "category"
            yield replace(block, categories=_categories(handle, group, field)) if is_coded else block

    # The levels of a MultiIndex are among the columns, and then the index only counts the rows.
    has_levels = isinstance(attribute(group, "levels"), list)
    names = [str(_name_of(name)) for name in columns]
    return _Frame(names, list(blocks()), None if has_levels else index, _name_of(about.get("index_name")))


def _categories(handle: Hdf5Handle, group: Any, field: str) -> tuple[str, ...]:
    if (own := group.get(f"meta/{field}/meta")) is None:  # pandas writes no table without rows
        return ()
    [block] = _read_table(handle, own).blocks
    return tuple(replace(block, missing_text=None).as_names())


# ---- What both formats say in the same way


def _require_plain_index(block: _Block, kind: Any) -> None:
    if block.times is None and kind not in _PLAIN_INDEXES:
        raise _Unreadable(f"its {block.names[0]} is of the kind {kind!r}")


def _name_of(name: Any) -> str | None:
    if isinstance(name, Reference):
        raise _Unreadable(f"a name in it is a pickled {name.name}, and nothing is ever unpickled")
    if isinstance(name, tuple):
        return ".".join(str(_name_of(level)) for level in name if level != "")
    return None if name is None else str(name)


def _times_of(dtype_name: Any, zone: Any) -> SideType | None:
    if str(dtype_name).startswith("period"):
        raise _Unreadable("it has a column of periods")
    if not (found := _TIMES.fullmatch(str(dtype_name))):
        return None
    return SideType(np.dtype(f"{found[1]}[{found[2] or 'ns'}]"), None if zone is None else _zone_name(zone))


def _zone_name(zone: Any) -> str:
    match zone:
        case str(name) | Reference("pytz._p" | "zoneinfo.ZoneInfo._unpickle", (str(name), *_)):
            return name.removeprefix("dateutil/").rpartition("zoneinfo/")[2]
        case Reference("datetime.timezone", (Reference("datetime.timedelta", (days, seconds, 0)), *_)):
            return zone_of_offset(days * 1440 + seconds // 60)
        case Reference("pytz.FixedOffset", (minutes,)):
            return zone_of_offset(minutes)
        case Reference("pytz._UTC"):
            return "UTC"
    raise _Unreadable("a time zone in it is pickled, and nothing is ever unpickled")
