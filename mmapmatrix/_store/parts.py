"""Several stores as one, end to end."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property, column_differences, quoted
from mmapmatrix._base.ranges import by_run
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Ranges, ranges_within
from mmapmatrix._store.metadata import Metadata, side_in_words
from mmapmatrix._store.store import ConvertedStore, Store, scan_rows
from mmapmatrix._table.categories import are_codes, code_limit, codes_by_text, has_same_codes, merged_texts, recode
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import numbered_names, positions_by_name
from mmapmatrix._table.side_columns import ChainedColumn, PickedColumn, SideColumn, SideKey, kind_in_words
from mmapmatrix.errors import FormatError


class ConcatStore(Store):
    """The rows of several stores, end to end. Parts that do not fit together are a FormatError that names the file."""

    def __init__(self, parts: Sequence[Store]) -> None:
        for part in parts[1:]:
            require_same_columns(parts[0], part)
        self._parts = tuple(parts)
        self.part_starts = np.cumsum([0, *(part.shape[0] for part in parts)], dtype=np.int64)
        self.shape = (int(self.part_starts[-1]), parts[0].shape[1])
        self.dtype = _common_dtype(parts)
        self.metadata = merged_metadata(parts, self.dtype)
        self._readers = with_codes_of(parts, self.metadata.categories, self.dtype)
        if any(isinstance(reader, RecodedStore) and reader.tables for reader in self._readers):
            self.metadata = replace(self.metadata, moments=None)  # the parts' moments are of other codes
        self.files = tuple(file for part in parts for file in part.files)
        self.maps = tuple(file for reader in self._readers for file in reader.maps)
        self.format = " and ".join(dict.fromkeys(part.format for part in parts))
        self.keeps_kinds = any(part.keeps_kinds for part in parts)
        self._mixed = {at: part for at, part in enumerate(parts) if part.shape[0] and _may_mix_dtypes(part)}
        self._even_dtypes = {part.dtype for at, part in enumerate(parts) if part.shape[0] and at not in self._mixed}
        self._own_dtypes: dict[int, DType] = {}

    @property
    def parts(self) -> tuple[Store, ...]:
        """The stores of the single files, each with its own category codes."""
        return self._parts

    @property
    def token(self) -> Any:
        return tuple(part.token for part in self.parts)

    def own_dtype(self, column: int) -> DType:
        if not self._mixed or _names(self)[column] in self.metadata.categories:  # merged codes may need the room
            return self.dtype
        if column not in self._own_dtypes:
            dtypes = {part.own_dtype(column) for part in self._mixed.values()} | self._even_dtypes
            self._own_dtypes[column] = np.result_type(*dtypes)
        return self._own_dtypes[column]

    def narrow_cells(self, rows: Indices, columns: Indices) -> Mask | None:
        if self.dtype != np.float64 or not (self._mixed or np.dtype(np.float32) in self._even_dtypes):
            return None
        found = np.zeros((len(rows), len(columns)), bool)
        for at, places, within in by_run(self.part_starts, rows):
            part = self.parts[at]
            found[places] = _have_dtype(part, columns, np.float32) if at in self._mixed else part.dtype == np.float32
            if at in self._mixed and (inner := part.narrow_cells(within, columns)) is not None:
                found[places] |= inner
        return found & _have_dtype(self, columns, np.float64) if self._mixed else found

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        if not self._mixed:
            return super().cells(rows, columns)
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        out = np.empty((len(numbers), len(np.arange(self.shape[1])[columns])), self.dtype)
        for at, places, within in by_run(self.part_starts, numbers):  # so that a part computes no other column
            run = slice(int(within[0]), int(within[-1]) + 1) if isinstance(rows, slice) else within
            out[places] = self._readers[at].cells(run, columns)
        return out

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
        tables = [self._readers[at].hold(ranges_within(ranges, starts[at], stops[at]) - starts[at]) for at in touched]
        return RowTable.join(tables, starts[touched].tolist())


def _may_mix_dtypes(part: Store) -> bool:
    """Whether a part is a view of columns that were joined or assigned, or of several parts."""
    return any(inner.wrapped or len(inner.parts) > 1 for inner, _ in part.wrapped)


def _have_dtype(store: Store, columns: Indices, dtype: type[np.generic]) -> Mask:
    return np.array([store.own_dtype(column) == dtype for column in columns.tolist()], bool)


# ---- Whether several files are parts of one matrix, and what is known about the whole.

_MOST_STEPS_TOLD = 4
_LIKE = "convert all the parts with like= (--like) naming one matrix, or convert their sources in one run"


def require_same_columns(first: Store, part: Store) -> None:
    """Refuse a part that cannot follow `first`."""
    mismatch = f"{_name(part)} cannot be opened with {_name(first)}"
    for one, other in ((first, part), (part, first)):
        for name in (name for name in one.metadata.sides if name in (other.metadata.columns or ())):
            where = f"is a side column in {_name(one)}, but in the array of {_name(other)}"
            raise FormatError(f"{mismatch}: {quoted(name or '')} {where}; {_LIKE}")
    if part.shape[1] != first.shape[1]:
        are_named = part.metadata.columns and first.metadata.columns
        which = f" ({column_differences(_names(part), _names(first))})" if are_named else ""
        raise FormatError(f"{mismatch}: it has {part.shape[1]:,} columns, not {first.shape[1]:,}{which}")
    if part.metadata.columns == first.metadata.columns or _names(part) == _names(first):
        return
    for nameless in (store for store in (first, part) if store.metadata.columns is None):
        raise FormatError(
            f"{mismatch}: {_name(nameless)} has no column names to compare; "
            "put back its .meta, or convert it with columns= (--columns)"
        )
    pairs = enumerate(zip(_names(part), _names(first), strict=True))
    at, (ours, theirs) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
    is_reordered = set(_names(part)) == set(_names(first))
    advice = "; open it alone, and give them one order with select(columns=...)" if is_reordered else ""
    raise FormatError(f"{mismatch}: its column {at + 1:,} is {quoted(ours)}, not {quoted(theirs)}{advice}")


def _common_dtype(parts: Sequence[Store]) -> DType:
    """The dtype that holds every part's values."""
    dtype = np.result_type(*{part.dtype for part in _filled(parts)})
    for part in (part for part in _filled(parts) if part.dtype.kind in "iu" and part.dtype.itemsize == 8):
        stats = moments.to_stats(_names(part)) if dtype.kind == "f" and (moments := _moments_of(part)) else None
        if dtype.kind not in "iu" and not (stats and max(-stats.min.min(), stats.max.max()) < 2**53):
            raise FormatError(
                f"{_name(part)} cannot be opened with the other files: its dtype is {part.dtype}, and {dtype} may not "
                "hold its values; convert it with dtype"
            )
    return dtype


def merged_metadata(parts: Sequence[Store], dtype: DType) -> Metadata:
    """The metadata of parts with the same columns. A side column that some lack is missing there."""
    filled = _filled(parts)
    has_labels = all(part.metadata.labels is not None for part in filled)
    positions = {key: part.metadata.positions.get(key, 0) for part in reversed(filled) for key in part.metadata.sides}
    keys = dict.fromkeys(key for part in filled for key in part.metadata.sides if key is not None or has_labels)
    units = {name: unit for part in filled for name, unit in part.metadata.units.items()}
    for part in filled:
        for name, unit in part.metadata.units.items() - units.items():
            raise FormatError(f"{quoted(name)} is in {unit} in {_name(part)}, but in {units[name]} in another file")
    return Metadata(
        columns=next((part.metadata.columns for part in parts if part.metadata.columns), None),
        sides={key: _chained(filled, key) for key in sorted(keys, key=positions.__getitem__)},
        index_name=filled[0].metadata.index_name if has_labels else None,
        categories=_merged_categories(filled, dtype),
        moments=_merged_moments(filled),
        provenance={"float64_for": names} if (names := parts[0].metadata.provenance.get("float64_for")) else {},
        positions=positions,
        units=units,
        ordered=filled[0].metadata.ordered,
        numeric=filled[0].metadata.numeric,
        ranks={name: list(it.values()) for name in filled[0].metadata.ordered if (it := _common_ranks(filled, name))},
    )


def _chained(parts: Sequence[Store], key: SideKey) -> SideColumn:
    found = [part.metadata.sides.get(key) for part in parts]
    some = next(column for column in found if column is not None)

    times = [(part, it.type) for part, it in zip(parts, found, strict=True) if it is not None and it.dtype.kind == "M"]
    has_zone = {own.zone is not None: _name(part) for part, own in times if not own.is_unmarked}
    if len(has_zone) > 1:
        raise FormatError(
            f"the times of the {side_in_words(key)} have a zone in {has_zone[True]}, but none in {has_zone[False]}, "
            "so they cannot be told on one clock; open the files apart"
        )

    def absent(part: Store) -> SideColumn:
        return PickedColumn(some, part.shape[0], lambda rows: np.full(len(rows), -1), may_lack=True)

    return ChainedColumn([absent(part) if own is None else own for part, own in zip(parts, found, strict=True)])


def _merged_moments(parts: Sequence[Store]) -> Moments | None:
    stored = [part.metadata.moments for part in parts if part.metadata.moments]
    return Moments.merged(parts[0].shape[1], stored) if len(stored) == len(parts) else None


def require_like_labels(parts: Sequence[Store]) -> None:
    """Refuse parts whose whole would lose the row labels of some, or the order of their times."""
    kinds = {_kind(part.metadata.labels): _name(part) for part in reversed(_filled(parts))}
    for odd in (kind for kind in ("", "times") if kind in kinds and len(kinds) > 1):
        kind, name = next(pair for pair in kinds.items() if pair[0] != odd)
        raise FormatError(
            f"{name} has {kind} as row labels, but {kinds[odd]} has {odd or 'none'}; "
            "convert the parts with the same index_col (--index-col), or with None"
        )


def _filled(parts: Sequence[Store]) -> Sequence[Store]:
    """The parts that have rows. A file without any had nothing to learn its labels or categories from."""
    return [part for part in parts if part.shape[0]] or parts[:1]


def _merged_categories(parts: Sequence[Store], dtype: DType) -> Mapping[str, tuple[str, ...]]:
    """All the parts' categories by first appearance, so that a part that is added changes no earlier one's codes.

    Those that were taken out of one ordered list go back into its order.
    """
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part.metadata.categories):
        for bare in (part for part in parts if name not in part.metadata.categories):
            if not _is_all_missing(bare, name):
                other = next(other for other in parts if name in other.metadata.categories)
                raise FormatError(
                    f"{quoted(name)} holds categories in {_name(other)} but numbers in {_name(bare)}; {_LIKE}"
                )
        lists = [part.metadata.categories.get(name, ()) for part in parts]
        merged[name] = max(lists, key=len)
        are_alike = all(has_same_codes(own, merged[name]) for own in lists)
        is_ordered = _states_order(parts[0], name)
        if not are_alike or (is_ordered and not _states_order(parts[lists.index(merged[name])], name)):
            ranked = _common_ranks(parts, name)
            merged[name] = tuple(ranked or (_merged_order(parts, name) if is_ordered else merged_texts(lists)))
            if len(merged[name]) > code_limit(dtype):
                raise FormatError(
                    f"{_name(parts[0])} and the other files have {len(merged[name]):,} categories in {quoted(name)} "
                    f"together, too many for {dtype}; convert each to a wider dtype"
                )
    return merged


def _states_order(part: Store, name: str) -> bool:
    """Whether a user or a source gave the order of a column's categories."""

    def is_implied(store: Store) -> bool:
        inner = [*(each for each in store.parts[:1] if each is not store), *(each for each, _ in store.wrapped)]
        is_own = store.metadata.is_order_implied and name in store.metadata.categories
        return is_own or any(map(is_implied, inner))

    return name in part.metadata.ordered and not is_implied(part)


def _merged_order(parts: Sequence[Store], name: str) -> list[str]:
    """The one order of all the parts' categories that agrees with each ordered list, by a topological sort."""
    ordered = {part.metadata.categories[name]: part for part in reversed(parts) if _states_order(part, name)}
    sorter = TopologicalSorter(dict.fromkeys(merged_texts(it.metadata.categories.get(name, ()) for it in parts), ()))
    for texts in ordered:
        for earlier, later in pairwise(texts):
            sorter.add(later, earlier)
    advice = f"convert each with the whole order, as in categorical={{{quoted(name)}: [...]}}"
    try:
        sorter.prepare()
    except CycleError as cycle:
        steps = {
            f"{_name(next(part for texts, part in ordered.items() if pair in pairwise(texts)))} has "
            f"{quoted(pair[0])} before {quoted(pair[1])}": None
            for pair in pairwise(cycle.args[1][: _MOST_STEPS_TOLD + 1])
        }
        raise FormatError(
            f"the ordered categories of {quoted(name)} contradict each other: {', and '.join(steps)}; {advice}"
        ) from None
    order: list[str] = []
    while ready := sorter.get_ready():
        if len(ready) > 1:
            raise FormatError(
                f"the categories of {quoted(name)} are ordered in {_name(parts[0])}, but no file says whether "
                f"{quoted(ready[0])} or {quoted(ready[1])} comes first; {advice}"
            )
        order += ready
        sorter.done(*ready)
    return order


def _common_ranks(parts: Sequence[Store], name: str) -> dict[str, int]:
    """The rank of each category, rising. Empty unless some part records ranks, and all agree with them."""
    if not any(name in part.metadata.ranks for part in parts):
        return {}
    pairs = sorted({(rank, text) for part in parts for text, rank in part.metadata.ranks_by_text(name).items()})
    ranks = {text: rank for rank, text in pairs}
    return ranks if len(set(ranks.values())) == len(pairs) else {}


def _moments_of(part: Store) -> Moments | None:
    """The stored moments of a part, or measured ones in place of those that are distrusted."""
    if part.metadata.moments or not part.stored:
        return part.metadata.moments
    rows, step = part.shape[0], scan_rows(part)
    runs = (part.read(start, min(start + step, rows)) for start in range(0, rows, step))
    return reduce(Moments.merge, map(Moments.of, runs), Moments.empty(part.shape[1]))


def _is_all_missing(part: Store, column: str) -> bool:
    moments, names = _moments_of(part), _names(part)
    return moments is not None and not moments.to_stats(names).count[names.index(column)]


def _names(part: Store) -> tuple[str, ...]:
    return part.metadata.columns or numbered_names(part.shape[1])


def _name(part: Store) -> str:
    return "a view of " * bool(part.wrapped) + (part.files[0].path if part.files else "a matrix in memory")


def _kind(labels: SideColumn | None) -> str:
    return "" if labels is None else kind_in_words(labels.dtype)


# ---- One of several files, with the dtype and the category codes that they have together.


def with_codes_of(parts: Sequence[Store], categories: Mapping[str, tuple[str, ...]], dtype: DType) -> list[Store]:
    """The parts in `dtype`, with the codes of `categories`, which has all their texts. Most stay as they are."""
    codes: dict[str, dict[str, int]] = {}
    results: list[Store] = []
    for part in parts:
        tables = {}
        for name, own in part.metadata.categories.items() if part.shape[0] else ():
            if not has_same_codes(own, categories[name]):
                codes[name] = codes.get(name) or codes_by_text(categories[name])
                tables[name] = recode(own, codes[name]).astype(dtype)
        results.append(RecodedStore(part, categories, tables, dtype) if tables or part.dtype != dtype else part)
    return results


class RecodedStore(ConvertedStore):
    """A part of a ConcatStore, in its dtype and codes. `tables` has, by column, the new code for each stored one."""

    def __init__(
        self, part: Store, categories: Mapping[str, tuple[str, ...]], tables: Mapping[str, Array], dtype: DType
    ) -> None:
        super().__init__(part, dtype)
        self.tables = tables
        places = positions_by_name(part.metadata.columns or ())
        self._places = {name: places[name] for name in tables}
        self.metadata = Metadata(part.metadata.columns, categories=categories)

    def convert(self, rows: Array) -> Array:
        return self._recoded(rows, self._places.items())

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        numbers = np.arange(self.shape[1])[columns]
        places = [
            (name, at) for name, place in self._places.items() for at in np.flatnonzero(numbers == place).tolist()
        ]
        return self._recoded(self.inner.cells(rows, columns), places)

    def _recoded(self, rows: Array, places: Iterable[tuple[str, int]]) -> Array:
        """Cells of the part, with the new codes of each named column at its place among them."""
        rows = rows.astype(self.dtype, copy=not rows.flags.writeable)
        for name, place in places:
            codes, table = rows[:, place], self.tables[name]
            for stray in codes[~are_codes(codes, len(table))][:1]:
                raise FormatError(
                    f"{self.files[0].path} is damaged: {stray} in {quoted(name)} is not the code of a category"
                )
            is_present = codes == codes
            codes[is_present] = table[codes[is_present].astype(np.intp)]
        return rows
