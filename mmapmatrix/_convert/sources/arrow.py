"""Sources whose rows come as Arrow record batches: their base, and the streams of polars, DuckDB and pyarrow."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import DType
from mmapmatrix._convert.sources.arrow_rows import RowMaker
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import (
    Cells,
    Loaded,
    Loader,
    ObjectSource,
    TypedPiece,
    TypedSource,
    loaded_or_first_fault,
    name_of,
    side_column_number,
)
from mmapmatrix._table import arrow_columns
from mmapmatrix._table.arrow import NUMERIC_KEY, ORDERED_KEY, UNITS_KEY, side_type_of
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.options import INFER
from mmapmatrix._table.pieces import Piece, SpillFile
from mmapmatrix._table.plan import FIRST_LISTS, Family, Offer, usual_length
from mmapmatrix._table.polars import is_polars, reader_of_polars
from mmapmatrix._table.roles import FLOAT32
from mmapmatrix._table.schema import Side
from mmapmatrix._table.side_columns import INTEGERS, TEXT
from mmapmatrix.errors import FormatError


@dataclass(frozen=True, kw_only=True)
class ArrowOffer(Offer):
    types: Mapping[str, Any]
    index: str | range | None
    simplified: Mapping[str, str | None]
    """The columns that `arrow_columns.simpler` has to change, each with its dtype if it has periods."""
    key_types: Mapping[str, Any] = field(default_factory=dict)
    """The columns that the names of folders hold."""
    int96_unit: str = "ns"
    """The unit of the INT96 timestamps in the Parquet files of Spark and Hive."""


class ArrowSource(TypedSource):
    """A source of record batches.

    A subclass calls `offer_of`, and yields `piece_of` each batch of at most `step` rows.
    """

    offer: ArrowOffer

    def prepare(self) -> None:
        self.step = self.rows_of_a_piece()
        self._row_maker = RowMaker(self.offer.columns, self.plan)
        self._side_numbers = {place: number for number, place in enumerate(self.plan.side_places)}

    @abstractmethod
    def first_arrays(self, name: str) -> Iterator[Any]:
        """A column from its start, for as long as that leaves the rows to be read again."""

    def offer_of(self, table: ArrowTable) -> ArrowOffer:
        index_col = self.request.options.index_col
        is_index_kept = index_col in (INFER, table.index_name) and index_col is not None
        hidden = table.index if is_index_kept or table.index_name is None else None
        kinds = {name: kind for name, kind in table.types.items() if name != hidden}
        is_range = isinstance(table.index, range) and table.index == range(len(table.index))
        is_counter = is_range and table.index_name is None
        times = {name: found for name, kind in kinds.items() if (found := side_type_of(arrow_columns.value_type(kind)))}
        coded = {
            name: () for name, kind in kinds.items() if pa.types.is_dictionary(kind) and arrow_columns.is_text(kind)
        }
        texts = [
            name
            for name, kind in kinds.items()
            if not (arrow_columns.is_number(kind) or name in times or name in coded)
        ]
        options, places = self.request.options, {name: at for at, name in enumerate(kinds)}

        def length_of(name: str) -> int | None:
            if fixed := getattr(kinds[name], "list_size", None):
                return int(fixed)
            lengths = chain.from_iterable(map(arrow_columns.list_lengths, self._within_nrows(self.first_arrays(name))))
            return usual_length(list(islice(lengths, FIRST_LISTS)), bool({name, places[name]} & {*options.expand}))

        lists = (name for name in texts if arrow_columns.is_vector(kinds[name]) and name not in options.exclude)
        has_labels = table.index is not None and not is_counter and is_index_kept
        label_kind = table.types[table.index] if isinstance(table.index, str) else pa.int64()
        label_type = side_type_of(arrow_columns.value_type(label_kind)) or (
            (arrow_columns.integer_type(label_kind) or INTEGERS) if arrow_columns.is_number(label_kind) else TEXT
        )
        return ArrowOffer(
            columns=tuple(kinds),
            categories=coded,
            sides=(Side(None, label_type, self._position_of_labels(table, kinds, {*times, *texts})),) * has_labels,
            index_name=table.index_name,
            units={name: unit for name, unit in table.units.items() if name in kinds},
            ordered=table.ordered,
            numeric=table.numeric,
            where=table.name,
            families=dict.fromkeys(texts, Family.TEXT),
            side_types=times,
            integers={name: found for name, kind in kinds.items() if (found := arrow_columns.integer_type(kind))},
            vectors={name: length for name in lists if (length := length_of(name))},
            types=table.types,
            index=table.index,
            simplified=table.simplified,
        )

    def fits_float32(self) -> bool:
        kinds = self.offer.types.values()
        return all(
            arrow_columns.fits_float32(it) for it in kinds if arrow_columns.is_number(it) or arrow_columns.is_vector(it)
        )

    def decimal_columns(self) -> list[int]:
        kinds = (self.offer.types[self.offer.columns[place]] for place in self.plan.places)
        return [at for at, kind in enumerate(kinds) if pa.types.is_decimal(arrow_columns.value_type(kind))]

    def _within_nrows(self, arrays: Iterator[Any]) -> Iterator[Any]:
        """These arrays up to `nrows`, with none asked for beyond that."""
        left = self.request.options.nrows
        while left != 0 and (array := next(arrays, None)) is not None:
            yield array.slice(0, left)
            left = None if left is None else max(left - len(array), 0)

    @staticmethod
    def _position_of_labels(table: ArrowTable, kinds: Mapping[str, Any], beside: set[str]) -> int:
        """How many columns stand before the labels in a file of ours. pandas puts them last, and means them first."""
        before = takewhile(lambda name: name != table.index, table.types) if table.is_ours else ()
        return sum(name in kinds and name not in beside for name in before)

    def piece_of(self, batch: Any, label: str | range | None, start: int, done: int, where: str) -> Piece:
        """The piece of a batch whose first row is number `start` in the table `where`."""
        held = _HeldBatch(batch)
        rows = range(start, start + len(batch))
        piece = self.piece_of_parts(lambda: [held.take()], label, rows, done, where)
        piece.held_bytes, piece.on_set_aside = batch.get_total_buffer_size(), held.set_aside
        return piece

    def piece_of_parts(
        self,
        read: Callable[[], Sequence[Any]],
        label: str | range | None,
        rows: range,
        done: int,
        where: str,
    ) -> TypedPiece:
        """A piece whose rows are read only when it is loaded, as batches that lie side by side."""
        label = label[rows.start : rows.stop] if isinstance(label, range) else label
        return self.piece(self.loader_of(read, label), done, rows.start, where)

    def loader_of(self, read: Callable[[], Sequence[Any]], label: str | range | None) -> Loader:
        """`label` is the name of the rows' own labels, or their very numbers."""
        once = cache(read)
        return lambda dtype: loaded_or_first_fault(partial(self._load, once(), label, dtype))

    def _load(self, parts: Sequence[Any], label: str | range | None, dtype: DType, count: int | None) -> Loaded:
        parts = parts if count is None else [part.slice(0, count) for part in parts]
        parts = list(map(self._simplified, parts))
        rows, plan = self._row_maker.rows_of(parts, dtype, self.minds_digits and dtype == FLOAT32), self.plan
        cells: dict[int | None, Cells] = {}
        for place in (*self.cell_places, *[None] * self.keeps_own_labels):
            name = label if place is None else self.offer.columns[place]
            if isinstance(name, range):
                cells[place] = np.arange(name.start, name.stop, name.step)[: len(parts[0])]
                continue
            array = next(part for part in parts if part.schema.get_field_index(name) >= 0).column(name)
            number = self._side_numbers.get(place)
            try:
                cells[place] = arrow_columns.cells(array, None if number is None else plan.sides[number].type)
            except Unfit as unfit:
                if place is not None and plan.families.get(place) is Family.IDS:
                    cells[place] = arrow_columns.cells(array, TEXT)  # decimals, whose text shows what they need instead
                    continue
                column = plan.places.index(place) if number is None else side_column_number(number)
                raise Unfit(str(unfit), unfit.row, column) from None
        return Loaded(rows.values, cells, rows.rounded, rows.inexact if self.minds_digits else ())

    def _simplified(self, part: Any) -> Any:
        for name, period in self.offer.simplified.items():
            if (at := part.schema.get_field_index(name)) >= 0 and not pa.types.is_null(part.column(at).type):
                part = part.set_column(at, name, arrow_columns.simpler(part.column(at), period))
        return part


class _HeldBatch:
    """A record batch, in memory or in a spill file."""

    def __init__(self, batch: Any) -> None:
        self._fetch: Callable[[], Any] = lambda: batch

    def set_aside(self, spill: SpillFile) -> None:
        batch, sink = self._fetch(), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        place = spill.put(sink.getvalue())

        def fetch() -> Any:
            spill.get(place, buffer := pa.allocate_buffer(len(place)))
            return pa.ipc.open_stream(buffer).read_next_batch()

        self._fetch = fetch

    def take(self) -> Any:
        batch, self._fetch = self._fetch(), lambda: None
        return batch


# ---- What the schema of an Arrow table says about its columns and its row labels.


class ArrowTable:
    """An Arrow table's schema. `index` is pandas' index if it has one level: a column's name, or a range not stored."""

    def __init__(self, name: str, schema: Any, rows: int | None) -> None:
        """`rows` is None for a stream that does not tell its length."""
        self.name = name
        self.types: dict[str, Any] = dict(zip(schema.names, schema.types, strict=True))
        if len(self.types) < len(schema.names):
            raise FormatError(f"{name} has two columns of the same name; rename one")
        self.index: str | range | None = None
        self.index_name: str | None = None
        about = schema.pandas_metadata or {}
        self.simplified: dict[str, str | None] = {}
        self._simplify(about.get("columns", ()))
        levels = about.get("index_columns", ())
        self.units: dict[str, str] = json.loads((schema.metadata or {}).get(UNITS_KEY.encode(), "{}"))
        self.numeric: list[str] = json.loads((schema.metadata or {}).get(NUMERIC_KEY.encode(), "[]"))
        listed_in_order = json.loads((schema.metadata or {}).get(ORDERED_KEY.encode(), "[]"))
        self.ordered = (
            *listed_in_order,
            *(name for name, kind in self.types.items() if getattr(kind, "ordered", False)),
        )
        self.is_ours = bool(about) and "creator" not in about
        if len(levels) == 1:
            self._find_index(levels[0], rows)
        unnamed = [each.get("field_name") for each in about.get("columns", ()) if each.get("name") is None]
        if isinstance(self.index, str) and self.index in unnamed:
            self.index_name = None

    def _simplify(self, pandas_columns: Sequence[Mapping[str, Any]]) -> None:
        for name, kind in self.types.items():
            if isinstance(kind, pa.FixedShapeTensorType):
                self.simplified[name], self.types[name] = None, kind.storage_type
        for column in (it for it in pandas_columns if str(it.get("numpy_type")).startswith("period[")):
            kind = self.types.get(name := column["field_name"])
            if getattr(kind, "storage_type", kind) == pa.int64():
                self.simplified[name], self.types[name] = column["numpy_type"], pa.large_string()

    def _find_index(self, level: Any, rows: int | None) -> None:
        if isinstance(level, str):
            if level in self.types:
                self.index, self.index_name = level, None if level == "__index_level_0__" else level
            return
        labels = range(level["start"], level["stop"], level["step"])
        if len(labels) == rows:  # a tool that drops rows may leave pandas' note as it was
            self.index, self.index_name = labels, None if level["name"] is None else str(level["name"])


# ---- The rows of anything that has `__arrow_c_stream__`, such as a polars DataFrame or a DuckDB relation.

_MOST_BYTES_AHEAD = 32 << 20  # for the sample, which ends with the batch that passes this


class ArrowStreamSource(ObjectSource, ArrowSource):
    """An Arrow stream.

    It may be good for only one pass, so no batch is asked for until the options have been checked.
    """

    def __init__(self, request: Request) -> None:
        self._ahead = deque[Any]()
        """The batches that were read for a sample, or to find the length of a list."""
        self._reader, self.expected_rows = _reader_of(request.table, request.options.exclude), _rows_of(request.table)
        self._rows, self.can_read_again = self.expected_rows, self.expected_rows is not None
        try:
            super().__init__(request)
        except BaseException:
            self.close()
            raise
        self.total = None if self._rows is None else self.bytes_of(self._rows)

    def close(self) -> None:
        """Let go of the stream, which blocks a DuckDB connection. An error's traceback may keep this source for long.

        The reader is dropped and not closed, as it may be the user's own, or a worker may still be waiting in it.
        """
        self._reader = iter(())

    def needs_float64(self) -> bool:
        return not self.can_read_again and not (self.fits_float32() and not self.request.job.transform)

    def samples(self) -> Iterator[tuple[Loader, int, str | None]]:
        start, most, label = 0, self.rows_of_a_sample(), self.offer.index
        for batch in self._first_batches() if most else ():
            part = batch.slice(0, most - start)
            own = label[start:] if isinstance(label, range) else label
            yield self.loader_of(partial(list, [part]), own), start, self.offer.where
            if (start := start + len(part)) == most:
                return
        self.expected_rows = start if self._has_ended else self.expected_rows

    def describe(self) -> ArrowOffer:
        return self.offer_of(ArrowTable(name_of(self.request.table), self._reader.schema, self._rows))

    def first_arrays(self, name: str) -> Iterator[Any]:
        return (batch.column(name) for batch in self._first_batches())

    _has_ended = False

    def _first_batches(self) -> Iterator[Any]:
        yield from list(self._ahead)
        held = sum(batch.nbytes for batch in self._ahead)
        while held < _MOST_BYTES_AHEAD and not self._has_ended:
            self._has_ended = (batch := next(self._reader, None)) is None
            if batch is not None:
                self._ahead.append(batch)
                held += batch.nbytes
                yield batch

    def pieces(self) -> Iterator[Piece]:
        label, start = self.offer.index, 0
        for batch in self._batches():
            yield self.piece_of(batch, label, start, self.bytes_of(start + len(batch)), self.offer.where)
            start += len(batch)

    def _batches(self) -> Iterator[Any]:
        wanted, rows = self.request.options.nrows, 0
        while rows != wanted:
            batch = self._ahead.popleft() if self._ahead else None if self._has_ended else next(self._reader, None)
            if batch is None:
                break
            batch = batch if wanted is None else batch.slice(0, wanted - rows)
            yield from (batch.slice(start, self.step) for start in range(0, len(batch), self.step))
            rows += len(batch)


def _reader_of(table: Any, excluded: Collection[Any]) -> Any:
    if isinstance(table, pa.RecordBatchReader):  # through the C interface, its errors would lose their types
        return table
    name = name_of(table)
    if is_polars(table):
        return reader_of_polars(table, excluded)
    if hasattr(table, "to_frame"):  # a Series
        table = table.to_frame()
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"{name} gives no Arrow stream; upgrade its library")
    try:
        return pa.RecordBatchReader.from_stream(table)
    except pa.ArrowInvalid as error:
        raise TypeError(f"{name} is not a table ({error}); pass a table with named columns") from None


def _rows_of(table: Any) -> int | None:
    """A table's row count, but only where it costs nothing: the length of a query takes running it."""
    name = {"pyarrow": "num_rows", "polars": "height"}.get(type(table).__module__.partition(".")[0])
    return getattr(table, name, None) if name else None


open_source = ArrowStreamSource
