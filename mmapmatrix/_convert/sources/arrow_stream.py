"""The rows of anything that has `__arrow_c_stream__`, such as a polars DataFrame or a DuckDB relation."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources.arrow import ArrowOffer, ArrowSource, label_name
from mmapmatrix._convert.sources.arrow_table import ArrowTable
from mmapmatrix._convert.sources.objects import ObjectSource, name_of
from mmapmatrix._table.pieces import Split

_MOST_BYTES_AHEAD = 256 << 20


class ArrowStreamSource(ObjectSource, ArrowSource):
    """A stream may be good for one pass, so no batch is asked for until the options have been checked."""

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

    def splits(self) -> Iterator[Split]:
        label, start = label_name(self.offer, self.plan), 0
        for batch in self._batches():
            yield self.split_of(batch, label, start, self.bytes_of(start + len(batch)), self.offer.where)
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
    """Only where it costs nothing: the length of a query takes running it."""
    name = {"pyarrow": "num_rows", "polars": "height"}.get(type(table).__module__.partition(".")[0])
    return getattr(table, name, None) if name else None


open_source = ArrowStreamSource
