"""What is known about a matrix besides its numbers, and its form in HDF5 (see docs/formats.md)."""

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from mmapmatrix._base import Array, DType, Indices, cached_property, config, quoted
from mmapmatrix._base.machine import require_memory
from mmapmatrix._base.threads import stop_if_exiting
from mmapmatrix._io.files import FileIdentity, MappedFile
from mmapmatrix._io.h5py_files import h5py_file
from mmapmatrix._store.directory import Directory
from mmapmatrix._store.gather import table_of
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import Schema, Side
from mmapmatrix._table.side_columns import (
    CheckedColumn,
    NumberColumn,
    SideColumn,
    SideKey,
    SideType,
    TextColumn,
    missing_column,
)
from mmapmatrix._table.text_order import CategoryOrder
from mmapmatrix.errors import FormatError

FORMAT_VERSION = 3
"""The latest version. A matrix is written in the earliest one that can hold it."""
GROUP = "mmapmatrix"
RANKS = "ranks"
"""The key of `Metadata.ranks` in a description, and in the provenance by which a source hands them to a writer."""
_LEAST_UNMAPPED_BYTES = 256 << 10
_H5PY_ERRORS = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, AttributeError)


class NewerFormat(FormatError):
    """A file that is sound, but from a later release."""


@dataclass(frozen=True, eq=False)
class Metadata:
    """The names, labels, statistics and provenance of a matrix. Files from other programs have none."""

    columns: tuple[str, ...] | None = None
    sides: Mapping[SideKey, SideColumn] = field(default_factory=dict)
    """The side columns in their order, with the row labels under None."""
    index_name: str | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    moments: Moments | None = None
    checksums: NDArray[np.uint64] | None = None
    """A row for each batch that was written: where it stops, and the XXH3-64 of its bytes."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The sources, the options, and what was decided and skipped, as JSON-able data."""
    digest: int | None = None
    """A digest of metadata that was read from a file, which tells it from any other."""
    positions: Mapping[SideKey, int] = field(default_factory=dict)
    """How many columns of the array stand before each side column. By default none."""
    units: Mapping[str, str] = field(default_factory=dict)
    ordered: Collection[str] = ()
    """The categorical columns whose texts are listed in their order."""
    numeric: Collection[str] = ()
    """Those that were not text in their source."""
    is_order_implied: bool = False
    """Whether the file is too old to say which are ordered. All then count as such, though none need be."""
    ranks: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For an ordered column that has only some categories of its source, the places that they had in its list."""
    bytes_apart: int = 0
    """What the side columns take in a file of their own."""

    @classmethod
    def of(cls, schema: Schema) -> "Metadata":
        """The metadata of a table with these columns and no rows."""
        sides = {side.key: missing_column(side.type) for side in schema.sides}
        positions = {side.key: side.position for side in schema.sides}
        more: dict[str, Any] = {"positions": positions, "units": schema.units, "ordered": schema.ordered}
        return cls(schema.columns, sides, schema.index_name, schema.categories, numeric=schema.numeric, **more)

    def order_of(self, name: str) -> CategoryOrder:
        if name not in self._orders:
            self._orders[name] = CategoryOrder(name, self.categories[name], name in self.ordered)
        return self._orders[name]

    def ranks_by_text(self, name: str) -> dict[str, int]:
        texts = self.categories.get(name, ())
        return dict(zip(texts, self.ranks.get(name, range(len(texts))), strict=False))

    @cached_property
    def _orders(self) -> dict[str, CategoryOrder]:
        return {}

    @property
    def labels(self) -> SideColumn | None:
        return self.sides.get(None)

    @property
    def schema(self) -> Schema:
        sides = tuple(Side(key, column.type, self.positions.get(key, 0)) for key, column in self.sides.items())
        return Schema(
            self.columns or (), self.categories, sides, self.index_name, self.units, None, self.ordered, self.numeric
        )


@dataclass(frozen=True, eq=False)
class StoredMetadata:
    """Metadata as found in a file, with what it says of the data that it belongs to."""

    metadata: Metadata
    shape: tuple[int, int]
    dtype: DType
    sample_checksum: int | None
    unchecked: Mapping[SideKey, Sequence[tuple[Array, int]]]
    """The arrays of each side column, which are too long to check at open, each with its XXH3-64."""
    file: FileIdentity
    """The file that holds it."""

    @property
    def modified_ns(self) -> int:
        return self.file.modified_ns


@contextmanager
def open_hdf5(file: MappedFile) -> Iterator[Any]:
    """`file` through h5py, with whatever HDF5 raises turned into a FormatError."""
    with hdf5_errors(file.path), h5py_file(file.reader(), "r") as opened:
        yield opened


@contextmanager
def hdf5_errors(path: str) -> Iterator[None]:
    stop_if_exiting()
    try:
        yield
    except FormatError:
        raise
    except _H5PY_ERRORS as error:
        raise FormatError(f"{path} is cut off or damaged: {error}") from error


def has_metadata(path: str) -> bool:
    """Whether a file is HDF5 with our group."""
    try:
        with open_hdf5(MappedFile.open(path)) as opened:
            return GROUP in opened
    except (FormatError, OSError):
        return False


class Hdf5Group:
    """Our group in `opened`, which is `file` through h5py. It has the methods of a Directory."""

    def __init__(self, opened: Any, file: MappedFile) -> None:
        self._group, self.file = opened[GROUP], file
        self.format_version = int(self._group.attrs["format_version"])

    def has(self, name: str) -> bool:
        return name in self._group

    def mapped(self, name: str) -> tuple[Array, int]:
        from h5py import h5a, h5d

        # This uses h5py's low-level API. With its objects, opening thousands of files takes twice as long.
        dataset = h5d.open(self._group.id, name.encode())
        shape, dtype, digest = dataset.shape, dataset.dtype, np.zeros((), np.uint64)
        attribute = h5a.open(dataset, b"xxh3")
        if dtype.kind not in "Siuf" or attribute.shape != ():
            raise FormatError(f"{self.file.path} is damaged: its {name} is of the wrong type")
        attribute.read(digest)
        offset = 0 if 0 in shape else dataset.get_offset()
        # A dataset has no offset if h5repack has compressed it.
        return self._group[name][()] if offset is None else self.file.array(offset, shape, dtype), int(digest)


def read_meta_file(file: MappedFile) -> StoredMetadata:
    if directory := Directory.of(file):
        with hdf5_errors(file.path):
            return _read_group(directory)
    with open_hdf5(file) as opened:
        return read_metadata(opened, file)


def read_metadata(opened: Any, file: MappedFile) -> StoredMetadata:
    """Read the group of `opened`, which is `file` through h5py. The side columns are views of the map."""
    return _read_group(Hdf5Group(opened, file))


def _read_group(group: Hdf5Group | Directory) -> StoredMetadata:
    file, version = group.file, group.format_version
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{file.path} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade mmapmatrix"
        )

    digests = []

    def mapped(name: str) -> tuple[Array, int]:
        array, digest = group.mapped(name)
        digests.append(digest)
        return array, digest

    def checked(name: str) -> Array:
        array, expected = mapped(name)
        if checksum(array) != expected:
            raise FormatError(f"{file.path} is damaged: the checksum of its {name} is wrong")
        return array

    text = checked("description")[0]
    needed = 2 * len(text) + 40 * text.count(b'"')  # each category becomes a string of some 80 bytes beside its letters
    remedy = "open it where more is free, and convert it with such a column in side_columns"
    require_memory(needed, f"reading the categories of {file.path}", remedy)
    description = json.loads(text)
    rows, width = description["shape"]
    index = description["index"]
    early = [{"name": None, "dtype": index["dtype"], "is_unmarked": True}] if index else []
    entries = description.get("side_columns", early)
    types = {entry["name"]: SideType.from_json(entry) for entry in entries}
    datasets = dataset_names(types)
    unchecked = {
        key: [mapped(name) for name in [datasets[key], f"{datasets[key]}_text"][: 1 + types[key].is_text]]
        for key in types
    }
    with_gaps = {entry["name"] for entry in entries if entry.get("has_gaps")}
    if version < 2 or not group.has("column_text"):
        columns = checked("columns")
    else:
        columns = _split_names(file.path, checked("column_text"), checked("column_ends"))
    moments, checksums = checked("moments"), checked("checksums")
    if (columns.shape, moments.shape, checksums.shape[1:]) != ((width,), (5, width), (2,)):
        raise FormatError(f"{file.path} is damaged: its names, statistics or checksums have the wrong shape")
    metadata = Metadata(
        columns=tuple(map(bytes.decode, columns.tolist())),
        sides={key: _side_column(file.path, key, unchecked[key], types[key], key in with_gaps) for key in types},
        positions={entry["name"]: entry.get("position", 0) for entry in entries},
        units=description.get("units", {}),
        numeric=frozenset(description.get("numeric", ())),
        ordered=frozenset(description.get("ordered", description["categories"])),
        is_order_implied="ordered" not in description,
        ranks=description.get(RANKS, {}),
        index_name=index["name"] if index else None,
        categories={name: tuple(values) for name, values in description["categories"].items()},
        moments=Moments(rows, np.array(moments, np.float64)),
        checksums=checksums.copy(),
        provenance=description["provenance"],
        digest=checksum(np.array(digests, np.uint64)),
    )
    for key, column in metadata.sides.items():
        if len(column) != rows:
            raise FormatError(
                f"{file.path} is damaged: its {side_in_words(key)} has {len(column)} values for {rows} rows"
            )
    dtype = np.dtype(description["dtype"])
    return StoredMetadata(metadata, (rows, width), dtype, description["sample_checksum"], unchecked, file.identity)


def _split_names(path: str, text: Array, ends: Array) -> Array:
    bounds, joined = [0, *ends.tolist()], text.tobytes()
    if bounds != sorted(bounds) or bounds[-1] != len(joined):
        raise FormatError(f"{path} is damaged: its names do not fit their text")
    return np.array([joined[start:stop] for start, stop in pairwise(bounds)], object)


class _MappedText(TextColumn):
    """Mapped texts. A large read unmaps their pages, or a pass over long texts would seem to hold them all."""

    def read(self, rows: Indices) -> TextColumn:
        with self._unmapping(rows):
            return super().read(rows)

    def take(self, rows: Indices) -> Array:
        with self._unmapping(rows):
            return super().take(rows)

    def between(self, start: int, stop: int) -> TextColumn:
        part = super().between(start, stop)
        if len(self.text) <= config().checked_label_bytes or len(part.text) < _LEAST_UNMAPPED_BYTES:
            return part
        copy, end = TextColumn(part.text.copy(), part.ends), int(self.ends[stop - 1])
        self._unmap(end - len(part.text), end)
        return copy

    @contextmanager
    def _unmapping(self, rows: Indices) -> Iterator[None]:
        yield
        if len(rows) > 1 and len(self.text) > config().checked_label_bytes:
            start, stop = self.ends[max(rows.min() - 1, 0)], self.ends[rows.max()]
            if self.sizes(rows).sum() >= _LEAST_UNMAPPED_BYTES:
                self._unmap(start, stop)

    def _unmap(self, start: int, stop: int) -> None:
        table_of(self.text.reshape(-1, 1)).release(np.array([[start, stop]]))


def _side_column(
    path: str, key: SideKey, arrays: Sequence[tuple[Array, int]], type: SideType, has_gaps: bool
) -> SideColumn:
    def check() -> None:
        if any(checksum(array) != digest for array, digest in arrays):
            raise damaged_side(path, key)

    values = arrays[0][0]
    column = (
        _MappedText(arrays[1][0], values) if type.is_text else NumberColumn(values.view(type.dtype), type, has_gaps)
    )
    column.type = type
    is_short = sum(array.nbytes for array, _ in arrays) <= config().checked_label_bytes
    return CheckedColumn(column, check) if is_short else column


def damaged_side(path: str, key: SideKey) -> FormatError:
    without = "index_col=None" if key is None else f"exclude={key!r}"
    return FormatError(
        f"{path} is damaged: the checksum of its {side_in_words(key)} is wrong. Restore the file, or convert the rest "
        f"with {without}. To read those values anyway, open the group {GROUP!r} with h5py"
    )


def dataset_names(keys: Iterable[SideKey]) -> dict[SideKey, str]:
    """The dataset of each side column. One of text has a second, whose name goes on with `_text`."""
    numbers = itertools.count()
    return {key: dataset_name(key, 0 if key is None else next(numbers)) for key in keys}


def dataset_name(key: SideKey, number: int) -> str:
    """The dataset of a side column with `number` others before it, among which the labels do not count."""
    return "index" if key is None else f"side_{number}"


def side_in_words(key: SideKey) -> str:
    return "row labels" if key is None else f"side column {quoted(key)}"


def checksum(array: Array) -> int:
    """XXH3-64 of the array's bytes in row-major order."""
    digest = xxhash.xxh3_64()
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)  # releases the GIL
    return digest.intdigest()


def digest_of_text(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())
