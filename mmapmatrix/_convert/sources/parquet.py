"""The rows of Parquet files."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import WarningKind, WarningRecord, column_differences, config, emit, listed, quoted
from mmapmatrix._convert.sources import arrow_rows
from mmapmatrix._convert.sources.arrow import ArrowOffer, ArrowSource, ArrowTable, label_name
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import MOST_ROWS
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._io.names import is_url, source_name
from mmapmatrix._io.paths import identify
from mmapmatrix._io.remote import RemoteFile, is_concurrent
from mmapmatrix._table.pieces import Check, Piece, SerialPieces
from mmapmatrix._table.plan import Offer, Plan
from mmapmatrix.errors import FormatError

_LISTS_AT_A_TIME = 256  # while their length is unknown
_PARTITION = re.compile(r"(?:^|/)(\w+)=[^/]*(?=/)")


class ParquetSource(ArrowSource):
    def __init__(self, request: Request) -> None:
        self._open_files: set[ParquetFile] = set()
        super().__init__(request)
        if len(request.paths) == 1 or not any(map(is_url, request.paths)):  # each URL would cost a request
            self.total = sum(identity.size for identity in map(identify, request.paths) if identity)

    def describe(self) -> ArrowOffer:
        for path in self.request.paths:  # a file without rows may lack the types
            with closing(ParquetFile(path)) as file:
                if file.rows:
                    break
        self._first_path = path
        return self.offer_of(file)

    def first_arrays(self, name: str) -> Iterator[Any]:
        for path in self.request.paths:
            with closing(ParquetFile(path)) as file:
                if name in file.types and arrow_rows.is_vector(file.types[name]):
                    yield from (batch.column(0) for batch in file.batches([name], _LISTS_AT_A_TIME))

    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        if all(is_concurrent(path) for path in self.request.paths if is_url(path)):
            return self._all_series()
        return chain.from_iterable(strand.pieces for strand in self._all_series())

    def close(self) -> None:
        while self._open_files:
            self._open_files.pop().close()

    def recipe(self) -> dict[str, Any]:
        return {**(super().recipe() or {}), "the size of a piece": self.step}

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        assert isinstance(offer, ArrowOffer)
        if partitions := [name for name in _PARTITION.findall(offer.where) if name not in offer.types]:
            text = f"left out {listed(partitions)}, which only the names of its folders hold"
            emit(WarningRecord(WarningKind.COLUMNS_LEFT_OUT, text).at(offer.where))
        label = label_name(offer, plan)
        if isinstance(label, str) and pa.types.is_timestamp(offer.types[label]) and self._has_far_int96(label):
            with closing(ParquetFile(self._first_path, "us")) as file:
                offer = replace(offer, int96_unit="us", types=file.types)
        return offer, plan

    def _has_far_int96(self, label: str) -> bool:
        """Whether a label lies beyond the years 1678 to 2261 of nanoseconds. Such columns have no statistics."""
        for path in self.request.paths:
            with closing(ParquetFile(path, "us")) as file:
                for batch in file.batches([label], MOST_ROWS) if file.is_int96(label) else ():
                    microseconds = batch.column(0).drop_null().cast(pa.int64()).to_numpy()
                    if np.abs(microseconds).max(initial=0) >= 2**63 // 1000:
                        return True
        return False

    def _all_series(self) -> Iterator[SerialPieces[Piece]]:
        """A series of pieces for each row group that has wanted rows."""
        wanted, skip = self.request.options.nrows, self.rows_done
        rows_before = done = 0
        for path in self.request.paths:
            if wanted is not None and rows_before >= wanted:
                break
            self._open_files.add(file := ParquetFile(path, self.offer.int96_unit))
            self.identities.append(file.identity.to_json())
            if stop := file.rows if wanted is None else min(file.rows, wanted - rows_before):
                yield from self._series_of(file, range(skip - rows_before, stop), rows_before, done)
            yield SerialPieces(iter([Check(partial(self._finish, file))]))
            rows_before, done = rows_before + file.rows, done + file.identity.size

    def _series_of(
        self, file: ParquetFile, wanted: range, rows_before: int, done: int
    ) -> Iterator[SerialPieces[Piece]]:
        label = self._label_of(file)
        self._require_same_columns(file)
        names = [self.offer.columns[place] for place in self.plan.places]
        read = list(dict.fromkeys([*names, *([label] if isinstance(label, str) else [])]))
        step = self.step
        if isinstance(label, str):
            step = min(step, max(config().label_bytes_at_a_time // max(file.row_bytes(label), 1), 1))

        def done_at(row: int) -> int:
            return done + file.identity.size * row // file.rows

        def in_one_strand(group: int, rows: range) -> Iterator[Piece]:
            for start, whole in file.batches_of(group, rows, read, step):
                batch = whole.slice(0, max(wanted.stop - start, 0))
                if start >= wanted.start:
                    yield self.piece_of(batch, label, start, done_at(start + len(batch)), file.name, rows_before)
                if start + len(batch) == wanted.stop < file.rows:
                    return

        def by_lanes(group: int, rows: range, shares: list[list[str]]) -> Iterator[Piece]:
            kept = range(max(rows.start, wanted.start), min(rows.stop, wanted.stop))
            lanes = Lanes((file.batches_of(group, rows, share, step) for share in shares), kept, rows)
            for start in kept[::step]:
                own = range(start, min(start + step, kept.stop))
                take = partial(lanes.take, own)
                yield self.piece_of_parts(take, label, own, done_at(own.stop), file.name, rows_before)

        # Lanes do not suit a list, which would give its lane most of the work, nor a network, over which later groups
        # have to be asked for early.
        is_even = not self.plan.lengths and not file.is_remote
        shares = shared_out(read, step, self.request.job.thread_count) if is_even else None
        for group, rows in enumerate(file.groups()):
            if max(rows.start, wanted.start) >= min(rows.stop, wanted.stop):
                continue
            if shares:
                yield SerialPieces(by_lanes(group, rows, shares))
            else:
                yield SerialPieces(in_one_strand(group, rows), file.reader_bytes(group, len(read)))

    def _finish(self, file: ParquetFile) -> None:
        file.refuse_if_changed()
        self._open_files.discard(file)
        file.close()

    def _label_of(self, file: ParquetFile) -> str | range | None:
        if self.label_dtype is None:
            return None
        label = file.index if self.plan.label is None else self.offer.columns[self.plan.label]
        kind = pa.int64() if isinstance(label, range) else file.types.get(label or "")
        dtype = None if kind is None else arrow_rows.label_dtype(kind)
        if dtype is None or dtype.kind != self.label_dtype.kind:
            raise FormatError(
                f"{file.name} does not have row labels of the kind that {self.offer.where} has; "
                "pass index_col=None to do without"
            )
        return label

    def _require_same_columns(self, file: ParquetFile) -> None:
        mismatch = f"{file.name}: its columns differ from those of {self.offer.where}"
        expected = self.offer.columns
        names = [name for name in file.types if name != file.index or name in expected]
        if differences := column_differences(names, expected):
            raise FormatError(f"{mismatch}: {differences}")
        for name in dict.fromkeys(expected[place] for place in self.plan.places):
            kind = file.types[name]
            if name in self.offer.vectors:
                if not arrow_rows.is_vector(kind) and not pa.types.is_null(kind):
                    raise FormatError(f"{mismatch}: {quoted(name)} is of type {kind}, not a list of numbers")
                continue
            is_coded = arrow_rows.is_text(kind) and name in self.plan.categories
            if not is_coded and not arrow_rows.is_number(kind):
                raise FormatError(f"{mismatch}: {quoted(name)} is of type {kind}; list it in categorical or exclude")


open_source = ParquetSource


# ---- One Parquet file, local or behind a URL, read a few rows at a time.

_BUFFER_BYTES = 16 << 10  # for each column; what passes through it is copied once more
_READER_BYTES_A_COLUMN = 3 << 20  # a page, and a dictionary both packed and decoded


class ParquetFile(ArrowTable):
    def __init__(self, path: str, int96_unit: str = "ns") -> None:
        """`int96_unit` is that of the timestamps of Spark and Hive, which wrap around where it cannot hold them."""
        self.name = source_name(path)
        self.identity = identify(path) or FileIdentity.of(path)
        self._path, self.is_remote = path, is_url(path)
        # Over a network each column of a row group is one request, where a buffer would make many.
        source, buffer_size = (RemoteFile(path), 0) if self.is_remote else (pa.OSFile(path), _BUFFER_BYTES)
        with self._errors():
            self._file = pq.ParquetFile(
                source,
                buffer_size=buffer_size,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
            self.rows: int = self._file.metadata.num_rows
            super().__init__(self.name, self._file.schema_arrow, self.rows)

    def is_int96(self, name: str) -> bool:
        return any(column.path == name and column.physical_type == "INT96" for column in self._file.schema)

    def row_bytes(self, name: str) -> int:
        """The most that a row of this column takes on average in any row group, before compression."""
        metadata = self._file.metadata
        at = next(at for at, column in enumerate(self._file.schema) if column.path == name)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return max((each.column(at).total_uncompressed_size // max(each.num_rows, 1) for each in groups), default=0)

    def groups(self) -> list[range]:
        """The rows of each row group."""
        metadata = self._file.metadata
        counts = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        return list(starmap(range, pairwise(accumulate(counts, initial=0))))

    def reader_bytes(self, group: int, columns: int) -> int:
        """About what it takes in memory to read so many columns of a row group."""
        whole: int = self._file.metadata.row_group(group).total_byte_size
        return whole if self.is_remote else min(whole, columns * _READER_BYTES_A_COLUMN)

    def batches(self, columns: list[str], size: int) -> Iterator[Any]:
        for group, rows in enumerate(self.groups()):
            yield from (batch for _, batch in self.batches_of(group, rows, columns, size))
        self.refuse_if_changed()

    def batches_of(self, group: int, rows: range, columns: list[str], size: int) -> Iterator[tuple[int, Any]]:
        """A row group's batches, each with the number of its first row, and all but the last with `size` rows.

        Threads may read different groups or columns at once, with one `size`.
        """
        start, pieces = rows.start, []
        with self._errors():
            for piece in self._file.iter_batches(size, [group], columns, use_threads=False) if rows else ():
                pieces.append(piece)
                if (count := sum(map(len, pieces))) < min(size, rows.stop - start):
                    continue
                if count > min(size, rows.stop - start):
                    break
                batch, pieces = _joined(pieces), []
                yield start, batch
                start += count
        if start != rows.stop or pieces:
            raise FormatError(f"{self.name} is damaged: its row group {group} has the wrong length")

    def refuse_if_changed(self) -> None:
        if not self.is_remote and identify(self._path) != self.identity:
            raise changed_while_read(self.name)

    def close(self) -> None:
        self._file.close(force=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            is_ours = isinstance(error, OSError) and (error.errno or self.name in str(error))
            if is_ours or isinstance(error, MemoryError):
                raise
            raise FormatError(f"{self.name} is cut off or damaged: {error}") from error


def _joined(pieces: list[Any]) -> Any:
    """One batch of several.

    Arrow cuts a batch where a column has more than the 2 GiB of text that its type can hold.
    """
    if len(pieces) == 1:
        return pieces[0]
    table = pa.Table.from_batches(pieces)
    fields = [each.with_type(pa.large_string()) if each.type == pa.string() else each for each in table.schema]
    [batch] = table.cast(pa.schema(fields)).combine_chunks().to_batches()
    return batch


# ---- One row group, decoded by many threads.
#
# A column can only be decoded from its start, and its reader holds a page or two. So to read several row groups at
# once takes much memory, and does nothing for a file that has only one. Instead the columns are shared out into
# *lanes*, and each piece takes its rows from one lane after another, beginning with those that no thread is in.
# Pieces are cut at the same rows with any number of lanes, or with none.

NumberedBatches = Iterator[tuple[int, Any]]
"""Record batches, each with the number of its first row."""


def shared_out(columns: list[str], rows: int, threads: int) -> list[list[str]] | None:
    """The columns of each lane, for pieces of so many `rows`. None if they are too few to keep the threads busy."""
    worthwhile = max(rows * len(columns) // config().least_lane_cells, 1)
    if len(columns) < min(threads, worthwhile):
        return None
    count = min(2 * threads - 1, worthwhile, len(columns))
    cuts = [len(columns) * lane // count for lane in range(count + 1)]
    return [columns[start:stop] for start, stop in pairwise(cuts)]


class Lanes:
    def __init__(self, batches: Iterable[NumberedBatches], wanted: range, rows: range) -> None:
        """`wanted` is among the group's `rows`, and starts where a batch does."""
        self._lanes = [_Lane(each, wanted.start, rows.stop) for each in batches]

    def take(self, rows: range) -> list[Any]:
        """A batch of these rows from each lane. Any thread may call this, once for each piece, in any order."""
        busy = [lane for lane in self._lanes if not lane.reach(rows.start, waits=False)]
        for lane in busy:
            lane.reach(rows.start, waits=True)
        return [lane.take(rows) for lane in self._lanes]


class _Lane:
    """Some columns' decoder.

    A thread that comes early also decodes the batches before its own, so none waits its turn.
    """

    def __init__(self, batches: NumberedBatches, first_wanted: int, end: int) -> None:
        self._batches, self._first_wanted, self._end = batches, first_wanted, end
        self._lock = threading.Lock()
        self._ready: dict[int, Any] = {}
        self._failure: Exception | None = None

    def reach(self, start: int, waits: bool) -> bool:
        """Decode up to the batch that begins at `start`. False if another thread is in the way."""
        if start in self._ready:
            return True
        if not self._lock.acquire(waits):
            return False
        try:
            while start not in self._ready and not self._failure:
                self._decode()
        except Exception as error:  # the pieces that lack their batch raise it, so that it comes in its place
            self._failure = error
        finally:
            self._lock.release()
        return True

    def take(self, rows: range) -> Any:
        if rows.start not in self._ready:
            assert self._failure
            raise self._failure
        batch = self._ready.pop(rows.start)
        return batch if len(batch) == len(rows) else batch.slice(0, len(rows))

    def _decode(self) -> None:
        start, batch = next(self._batches)
        if start + len(batch) == self._end:
            next(self._batches, None)  # the reader checks that no row is left, and frees its pages
        if start >= self._first_wanted:
            self._ready[start] = batch
