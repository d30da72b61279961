"""Sources whose rows come as Arrow record batches: their base, and the streams of polars, DuckDB and pyarrow."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import DType, WarningKind, WarningRecord, emit, listed
from mmapmatrix._convert.sources import arrow_rows
from mmapmatrix._convert.sources.arrow_rows import RowMaker
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import (
    Loaded,
    ObjectSource,
    TypedPiece,
    TypedSource,
    VectorLengths,
    loaded_or_first_fault,
    name_of,
    refuse_labels_of_type,
    warn_of_text,
)
from mmapmatrix._table.casting import DigitsWarner
from mmapmatrix._table.options import INFER
from mmapmatrix._table.pieces import Piece, SpillFile
from mmapmatrix._table.plan import Offer, Plan
from mmapmatrix.errors import FormatError


@dataclass(frozen=True, kw_only=True)
class ArrowOffer(Offer):
    types: Mapping[str, Any]
    index: str | range | None
    index_levels: Sequence[str]
    int96_unit: str = "ns"
    """The unit of the INT96 timestamps in the Parquet files of Spark and Hive."""


class ArrowSource(TypedSource):
    """A source of record batches.

    A subclass calls `offer_of`, and yields `piece_of` each batch of at most `step` rows.
    """

    offer: ArrowOffer

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.step = self.rows_of_a_piece()
        self._digits = DigitsWarner(request.job.dtype is None)
        self._row_maker = RowMaker(self.offer.columns, self.plan, self.dtype)
        self.label_dtype = _label_dtype(self.offer, self.plan)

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
        texts = {name: () for name, kind in kinds.items() if arrow_rows.is_text(kind)}
        vectors = [name for name, kind in kinds.items() if arrow_rows.is_vector(kind)]

        def length_of(name: str) -> int | None:
            fixed = getattr(kinds[name], "list_size", None)
            return fixed or next(filter(None, map(arrow_rows.first_length, self.first_arrays(name))), None)

        return ArrowOffer(
            columns=tuple(kinds),
            categories=texts,
            has_labels=table.index is not None and not is_counter and is_index_kept,
            index_name=table.index_name,
            where=table.name,
            unusable={
                name: str(kind) for name, kind in kinds.items() if name not in texts and not arrow_rows.is_number(kind)
            },
            vectors=VectorLengths(table.name, vectors, length_of),
            types=table.types,
            index=table.index,
            index_levels=table.index_levels,
        )

    def piece_of(
        self, batch: Any, label: str | range | None, start: int, done: int, where: str, rows_before: int = 0
    ) -> Piece:
        """The piece of a batch whose first row is number `start` in the table `where`, which follows
        `rows_before` others.
        """
        held = _HeldBatch(batch)
        rows = range(start, start + len(batch))
        piece = self.piece_of_parts(lambda: [held.take()], label, rows, done, where, rows_before)
        piece.held_bytes, piece.on_set_aside = batch.get_total_buffer_size(), held.set_aside
        return piece

    def piece_of_parts(
        self,
        read: Callable[[], Sequence[Any]],
        label: str | range | None,
        rows: range,
        done: int,
        where: str,
        rows_before: int,
    ) -> TypedPiece:
        """A piece whose rows are read only when it is loaded, as batches that lie side by side."""
        label = label[rows.start : rows.stop] if isinstance(label, range) else label

        def load() -> Loaded:
            return loaded_or_first_fault(partial(self._load, read(), label, rows_before + rows.start))

        return self.piece(load, done, rows.start, where)

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        assert isinstance(offer, ArrowOffer)
        warn_of_text(offer, [name for name in plan.unasked if not pa.types.is_dictionary(offer.types[name])])
        asked = self.request.options.resolved(offer.columns).named_columns
        if levels := [name for name in offer.index_levels if name in plan.columns and name not in asked]:
            text = (
                f"{listed(levels)} of pandas' MultiIndex became columns, as a row has only one label; "
                "choose that with index_col, and list the others in exclude, categorical or usecols"
            )
            emit(WarningRecord(WarningKind.INDEX_LEVELS, text).at(offer.where))
        # Only the lengths that were measured are kept, as an offer travels to a cluster's workers.
        return replace(offer, vectors={offer.columns[at]: length for at, length in plan.lengths}), plan

    def _load(self, parts: Sequence[Any], label: str | range | None, number: int, count: int | None) -> Loaded:
        parts = parts if count is None else [part.slice(0, count) for part in parts]
        if isinstance(label, range):
            labels = pa.array(np.arange(label.start, label.stop, label.step)[:count])
        else:
            holders = (part for part in parts if part.schema.get_field_index(label) >= 0)
            labels = None if label is None else next(holders).column(label)
        minds_digits = self._digits.is_open(number)
        rows = self._row_maker.rows_of(parts, minds_digits)
        if minds_digits:
            self._digits.note(number, self._row_maker.inexact_names(rows))
        labels = None if self.label_dtype is None else arrow_rows.labels(labels, self.label_dtype)
        return Loaded(rows.values, labels, rows.words, rows.rounded)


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


def label_name(offer: ArrowOffer, plan: Plan) -> str | range | None:
    return offer.columns[plan.label] if plan.label is not None else offer.index if plan.has_labels else None


def _label_dtype(offer: ArrowOffer, plan: Plan) -> DType | None:
    if not plan.has_labels:
        return None
    label = label_name(offer, plan)
    kind = offer.types[label] if isinstance(label, str) else pa.int64()
    if (dtype := arrow_rows.label_dtype(kind)) is None:
        refuse_labels_of_type(offer.where, kind)
    return dtype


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
        levels = about.get("index_columns", ())
        self.index_levels = [level for level in levels if isinstance(level, str)] if len(levels) > 1 else []
        if len(levels) == 1:
            self._find_index(levels[0], rows)
        unnamed = [each.get("field_name") for each in about.get("columns", ()) if each.get("name") is None]
        if isinstance(self.index, str) and self.index in unnamed:
            self.index_name = None

    def _find_index(self, level: Any, rows: int | None) -> None:
        if isinstance(level, str):
            if level in self.types:
                self.index, self.index_name = level, None if level == "__index_level_0__" else level
            return
        labels = range(level["start"], level["stop"], level["step"])
        if len(labels) == rows:  # a tool that drops rows may leave pandas' note as it was
            self.index, self.index_name = labels, None if level["name"] is None else str(level["name"])


# ---- The rows of anything that has `__arrow_c_stream__`, such as a polars DataFrame or a DuckDB relation.

_MOST_BYTES_AHEAD = 256 << 20


class ArrowStreamSource(ObjectSource, ArrowSource):
    """An Arrow stream.

    It may be good for only one pass, so no batch is asked for until the options have been checked.
    """

    def __init__(self, request: Request) -> None:
        self._ahead = deque[Any]()
        """The batches that were read to find the length of a list."""
        self._reader, self._rows = _reader_of(request.table), _rows_of(request.table)
        super().__init__(request)
        self.total = None if self._rows is None else self.bytes_of(self._rows)

    def describe(self) -> ArrowOffer:
        return self.offer_of(ArrowTable(name_of(self.request.table), self._reader.schema, self._rows))

    def first_arrays(self, name: str) -> Iterator[Any]:
        yield from (batch.column(name) for batch in list(self._ahead))
        held = sum(batch.nbytes for batch in self._ahead)
        while held < _MOST_BYTES_AHEAD and (batch := next(self._reader, None)) is not None:
            self._ahead.append(batch)
            held += batch.nbytes
            yield batch.column(name)

    def pieces(self) -> Iterator[Piece]:
        label, start = label_name(self.offer, self.plan), 0
        for batch in self._batches():
            yield self.piece_of(batch, label, start, self.bytes_of(start + len(batch)), self.offer.where)
            start += len(batch)

    def _batches(self) -> Iterator[Any]:
        wanted, rows = self.request.options.nrows, 0
        while rows != wanted:
            batch = self._ahead.popleft() if self._ahead else next(self._reader, None)
            if batch is None:
                break
            batch = batch if wanted is None else batch.slice(0, wanted - rows)
            yield from (batch.slice(start, self.step) for start in range(0, len(batch), self.step))
            rows += len(batch)
        if not rows:  # a batch carries the type of the labels
            schema = self._reader.schema
            yield pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _reader_of(table: Any) -> Any:
    if isinstance(table, pa.RecordBatchReader):  # through the C interface, its errors would lose their types
        return table
    name = name_of(table)
    if hasattr(table, "collect_batches"):  # a LazyFrame of polars
        table = table.collect_batches()
    elif hasattr(table, "to_frame"):  # a Series
        table = table.to_frame()
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"{name} gives no Arrow stream; upgrade its library, or pass its collect()")
    try:
        return pa.RecordBatchReader.from_stream(table)
    except pa.ArrowInvalid as error:
        raise TypeError(f"{name} is not a table ({error}); pass a table with named columns") from None


def _rows_of(table: Any) -> int | None:
    """A table's row count, but only where it costs nothing: the length of a query takes running it."""
    name = {"pyarrow": "num_rows", "polars": "height"}.get(type(table).__module__.partition(".")[0])
    return getattr(table, name, None) if name else None


open_source = ArrowStreamSource
