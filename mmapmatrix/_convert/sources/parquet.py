"""The rows of Parquet files, and of the folders in which Hive and Spark keep them."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import cached_property, column_differences, config, ordered_map, quoted
from mmapmatrix._convert.sources.arrow import ArrowOffer, ArrowSource, ArrowTable
from mmapmatrix._convert.sources.hive import key_column, key_types
from mmapmatrix._convert.sources.source import Request
from mmapmatrix._convert.sources.typed import MOST_ROWS, Loader
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._io.names import hive_keys, is_url, source_name
from mmapmatrix._io.paths import identify
from mmapmatrix._io.remote import RemoteFile, is_concurrent
from mmapmatrix._table import arrow_columns
from mmapmatrix._table.arrow import side_type_of
from mmapmatrix._table.pieces import Check, Piece, SerialPieces
from mmapmatrix._table.plan import FIRST_LISTS
from mmapmatrix.errors import FormatError


class ParquetSource(ArrowSource):
    file_class: type[ArrowFile]

    def __init__(self, request: Request) -> None:
        self._open_files: set[ArrowFile] = set()
        self._keys = request.decided[0].key_types if request.decided else key_types(request.paths)
        if len(request.paths) == 1 or not any(map(is_url, request.paths)):  # each URL would cost a request
            self.total = sum(identity.size for identity in map(identify, request.paths) if identity)
        super().__init__(request)

    def describe(self) -> ArrowOffer:
        for path in self.request.paths:  # a file without rows may lack the types
            with closing(self._open(path)) as file:
                blank = set(filter(file.is_blank, file.types)) if len(self.request.paths) > 1 and file.rows else set()
                if file.rows:
                    break
        self._first_path, has_one_file = path, len(self.request.paths) == 1
        self.expected_rows = file.rows if has_one_file else None
        if self.total and not has_one_file:  # one more, so that the first file never passes for all
            self.expected_rows = file.rows * self.total // max(file.identity.size, 1) + 1
        unit = "us" if self._has_far_int96(file.int96_columns) else "ns"
        if unit != "ns":
            with closing(self._open(path, unit)) as file:
                pass
        file.types |= self._types_elsewhere(blank, unit)
        return replace(self.offer_of(file), key_types=self._keys, int96_unit=unit)

    def first_arrays(self, name: str) -> Iterator[Any]:
        for path in self.request.paths:
            with closing(self._open(path)) as file:
                if name in file.types and arrow_columns.is_vector(file.types[name]):
                    yield from (batch.column(0) for batch in file.batches([name], FIRST_LISTS))

    def samples(self) -> Iterator[tuple[Loader, int, str | None]]:
        """The start of the first row group, and of the last, where counters are highest."""
        with closing(self._open(self._first_path, self.offer.int96_unit)) as file:
            groups, size = [each for each in enumerate(file.groups()) if each[1]], self.rows_of_a_sample()
            has_more = len(groups) > 1 and self.request.options.nrows is None and not file.is_remote
            label, names = self._wanted_of(file)
            threads = self.request.job.thread_count
            shares = (shared_out(names, self.step, threads) if file.has_lanes else None) or [names]
            for group, rows in (groups[:1] + groups[-1:] * has_more) if size else ():
                # A column's first page is decoded whole, and may be most of the file, so the threads share that work.
                firsts = ordered_map(partial(file.first_batch, group, rows, size), shares, min(threads, len(shares)))
                own = label[rows.start :] if isinstance(label, range) else label
                yield self.loader_of(partial(list, list(firsts)), own), rows.start, file.name

    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        if all(is_concurrent(path) for path in self.request.paths if is_url(path)):
            return self._all_series()
        return chain.from_iterable(strand.pieces for strand in self._all_series())

    def close(self) -> None:
        while self._open_files:
            self._open_files.pop().close()

    def recipe(self) -> dict[str, Any]:
        return {**(super().recipe() or {}), "the size of a piece": config().parquet_piece_cells}

    def _open(self, path: str, int96_unit: str = "ns") -> ArrowFile:
        return self.file_class(path, int96_unit, self._keys)

    def _types_elsewhere(self, blank: set[str], int96_unit: str) -> dict[str, Any]:
        """The types that the other files give the columns which the first has nothing but nulls in."""
        found: dict[str, Any] = {}
        for path in self.request.paths:
            if len(found) == len(blank):
                break
            with closing(self._open(path, int96_unit)) as file:
                names = (name for name in blank - found.keys() if name in file.types and file.rows)
                found |= {name: file.types[name] for name in names if not file.is_blank(name)}
        return found

    def _has_far_int96(self, names: Sequence[str]) -> bool:
        """Whether a time lies beyond the years 1678 to 2261 of nanoseconds. Such columns have no statistics."""
        for path in self.request.paths if names else ():
            with closing(self._open(path, "us")) as file:
                own = [name for name in file.int96_columns if name in names]
                for column in (it for batch in (file.batches(own, MOST_ROWS) if own else ()) for it in batch.columns):
                    if np.abs(column.drop_null().cast(pa.int64()).to_numpy()).max(initial=0) >= 2**63 // 1000:
                        return True
        return False

    def _all_series(self) -> Iterator[SerialPieces[Piece]]:
        """A series of pieces for each row group that has wanted rows."""
        wanted, skip = self.request.options.nrows, self.rows_done
        rows_before = done = 0
        for path in self.request.paths:
            if wanted is not None and rows_before >= wanted:
                break
            self._open_files.add(file := self._open(path, self.offer.int96_unit))
            self.identities.append(file.identity.to_json())
            if stop := file.rows if wanted is None else min(file.rows, wanted - rows_before):
                yield from self._series_of(file, range(skip - rows_before, stop), done)
            yield SerialPieces(iter([Check(partial(self._finish, file))]))
            rows_before, done = rows_before + file.rows, done + file.identity.size

    def _series_of(self, file: ArrowFile, wanted: range, done: int) -> Iterator[SerialPieces[Piece]]:
        label, read = self._wanted_of(file)
        texts = [
            label if at is None else self.offer.columns[at] for side, at in self.plan.sides_at if side.type.is_text
        ]
        text_bytes = sum(file.row_bytes(name) for name in texts if isinstance(name, str))
        step = min(self.step, max(config().label_bytes_at_a_time // max(text_bytes, 1), 1))

        def done_at(row: int) -> int:
            return done + file.identity.size * row // file.rows

        def in_one_strand(group: int, rows: range) -> Iterator[Piece]:
            for start, whole in file.batches_of(group, rows, read, step):
                batch = whole.slice(0, max(wanted.stop - start, 0))
                if start >= wanted.start:
                    yield self.piece_of(batch, label, start, done_at(start + len(batch)), file.name)
                if start + len(batch) == wanted.stop < file.rows:
                    return

        def by_lanes(group: int, rows: range, shares: list[list[str]]) -> Iterator[Piece]:
            kept = range(max(rows.start, wanted.start), min(rows.stop, wanted.stop))
            lanes = Lanes((file.batches_of(group, rows, share, step) for share in shares), kept, rows)
            for start in kept[::step]:
                own = range(start, min(start + step, kept.stop))
                take = partial(lanes.take, own)
                yield self.piece_of_parts(take, label, own, done_at(own.stop), file.name)

        # Lanes do not suit a list, which would give its lane most of the work, nor a network, over which later groups
        # have to be asked for early.
        is_even = file.has_lanes and not self.plan.lengths and not file.is_remote
        shares = shared_out(read, step, self.request.job.thread_count) if is_even else None
        for group, rows in enumerate(file.groups()):
            if max(rows.start, wanted.start) >= min(rows.stop, wanted.stop):
                continue
            if shares:
                yield SerialPieces(by_lanes(group, rows, shares))
            else:
                yield SerialPieces(in_one_strand(group, rows), file.reader_bytes(group, len(read)))

    def _finish(self, file: ArrowFile) -> None:
        file.refuse_if_changed()
        self._open_files.discard(file)
        file.close()

    def _wanted_of(self, file: ArrowFile) -> tuple[str | range | None, list[str]]:
        """A file's own row labels, if they are kept, and the columns to read. Refuses one unlike the first."""
        offer, mismatch = self.offer, f"{file.name}: its columns differ from those of {self.offer.where}"
        label = file.index if self.keeps_own_labels else None
        if self.keeps_own_labels:
            own = pa.int64() if isinstance(label, range) else file.types.get(label or "")
            if own is None or _sort_of(own) != _sort_of(
                offer.types[offer.index] if isinstance(offer.index, str) else pa.int64()
            ):
                raise FormatError(
                    f"{file.name} does not have row labels of the kind that {offer.where} has; "
                    "pass index_col=None to do without"
                )
        names = [name for name in file.types if name != file.index or name in offer.by_name]
        if differences := column_differences(names, offer.columns):
            raise FormatError(f"{mismatch}: {differences}")
        wanted = list(dict.fromkeys(offer.columns[place] for place in (*self.plan.places, *self.cell_places)))
        spelled = {
            *self.plan.categories,
            *(side.key for side in self.plan.sides if side.type.is_text),
        } - offer.vectors.keys()
        for name in (name for name in wanted if file.types[name] != offer.types[name] and name not in spelled):
            if _sort_of(file.types[name]) != _sort_of(offer.types[name]):
                if not file.is_blank(name):
                    raise FormatError(
                        f"{mismatch}: {quoted(name)} is of type {file.types[name]}, not {offer.types[name]}; "
                        "list it in categorical or exclude"
                    )
                file.read_as_nulls.add(name)
        return label, list(dict.fromkeys([*wanted, *([label] if isinstance(label, str) else [])]))


def _sort_of(kind: Any) -> Any:
    """What types have in common that can follow one another in a column."""
    if own := side_type_of(arrow_columns.value_type(kind)):
        return own.dtype.kind, own.zone is None
    return "numbers" if arrow_columns.is_number(kind) else "lists" if arrow_columns.is_vector(kind) else "text"


# ---- One file, local or behind a URL, read a few rows at a time.

_BUFFER_BYTES = 16 << 10  # for each column; what passes through it is copied once more
_READER_BYTES_A_COLUMN = 3 << 20  # a page, and a dictionary both packed and decoded


class ArrowFile(ArrowTable, ABC):
    """A file of row groups, which also has the `keys` of its folders as columns."""

    has_lanes = True
    """Whether its columns can be decoded apart."""
    group_rows: list[int]
    int96_columns: Sequence[str] = ()

    def __init__(self, path: str, int96_unit: str, keys: Mapping[str, Any]) -> None:
        """`int96_unit` is that of the timestamps of Spark and Hive, which wrap around where it cannot hold them."""
        self.name, self.path, self.is_remote = source_name(path), path, is_url(path)
        self.identity = identify(path) or FileIdentity.of(path)
        with self._errors():
            schema = self._open(int96_unit)
            self.rows = sum(self.group_rows)
            super().__init__(self.name, schema, self.rows)
        values = hive_keys(path)
        self._keys = {name: values.get(name) for name in keys if name not in self.types}
        self.types |= {name: keys[name] for name in self._keys}
        self.read_as_nulls: set[str] = set()

    @abstractmethod
    def _open(self, int96_unit: str) -> Any:
        """Open the file, set `group_rows`, and return its schema."""

    @abstractmethod
    def _read(self, group: int, columns: list[str], size: int) -> Iterator[Any]:
        """A row group in batches of at most `size` rows."""

    @abstractmethod
    def is_blank(self, name: str) -> bool:
        """Whether a column has nothing but nulls, so that its type says nothing."""

    @abstractmethod
    def reader_bytes(self, group: int, columns: int) -> int:
        """About what it takes in memory to read so many columns of a row group."""

    @abstractmethod
    def close(self) -> None: ...

    def row_bytes(self, name: str) -> int:
        """About what a row of a column of text takes, where the file says so."""
        return 0

    def groups(self) -> list[range]:
        """The rows of each row group."""
        return list(starmap(range, pairwise(accumulate(self.group_rows, initial=0))))

    def batches(self, columns: list[str], size: int) -> Iterator[Any]:
        for group, rows in enumerate(self.groups()):
            yield from (batch for _, batch in self.batches_of(group, rows, columns, size))
        self.refuse_if_changed()

    def first_batch(self, group: int, rows: range, size: int, columns: list[str]) -> Any:
        return next(self.batches_of(group, rows, columns, size))[1]

    def batches_of(self, group: int, rows: range, columns: list[str], size: int) -> Iterator[tuple[int, Any]]:
        """A row group's batches, each with the number of its first row, and all but the last with `size` rows.

        Threads may read different groups or columns at once, with one `size`.
        """
        made = [name for name in columns if name in self._keys or name in self.read_as_nulls]
        stored, start, pieces = [name for name in columns if name not in made], rows.start, []
        with self._errors():
            for piece in self._read(group, stored, size) if rows else ():
                pieces.append(piece)
                if (count := sum(map(len, pieces))) < min(size, rows.stop - start):
                    continue
                if count > min(size, rows.stop - start):
                    break
                batch, pieces = _joined(pieces), []
                for name in made:
                    batch = batch.append_column(name, key_column(self._keys.get(name), self.types[name], count))
                yield start, batch
                start += count
        if start != rows.stop or pieces:
            raise FormatError(f"{self.name} is damaged: its row group {group} has the wrong length")

    def refuse_if_changed(self) -> None:
        if not self.is_remote and identify(self.path) != self.identity:
            raise changed_while_read(self.name)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            is_ours = isinstance(error, OSError) and (error.errno or self.name in str(error))
            if is_ours or isinstance(error, MemoryError):
                raise
            raise FormatError(f"{self.name} is cut off or damaged: {error}") from error


class ParquetFile(ArrowFile):
    def _open(self, int96_unit: str) -> Any:
        # Over a network each column of a row group is one request, where a buffer would make many.
        source, buffer_size = (RemoteFile(self.path), 0) if self.is_remote else (pa.OSFile(self.path), _BUFFER_BYTES)
        self._file = pq.ParquetFile(
            source,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        )
        metadata, schema = self._file.metadata, self._file.schema_arrow
        self._groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self.group_rows = [group.num_rows for group in self._groups]
        if sum(self.group_rows) != metadata.num_rows:
            raise FormatError(f"{self.name} is damaged: its row groups do not have its {metadata.num_rows:,} rows")
        if any(map(pa.types.is_timestamp, schema.types)):
            self.int96_columns = [
                it.path for it in self._file.schema if it.physical_type == "INT96" and it.path in schema.names
            ]
        return schema

    def _read(self, group: int, columns: list[str], size: int) -> Iterator[Any]:
        batches: Iterator[Any] = self._file.iter_batches(size, [group], columns, use_threads=False)
        return batches

    def is_blank(self, name: str) -> bool:
        if pa.types.is_null(self.types[name]) or (at := self._leaves.get(name)) is None:
            return bool(pa.types.is_null(self.types[name]))
        found = ((group.column(at).statistics, group.num_rows) for group in self._groups)
        return all(stats is not None and stats.has_null_count and stats.null_count == rows for stats, rows in found)

    def row_bytes(self, name: str) -> int:
        """The most that a row of this column takes on average in any row group, before compression."""
        groups = self._groups if name in self._leaves else []
        return max(
            (it.column(self._leaves[name]).total_uncompressed_size // max(it.num_rows, 1) for it in groups), default=0
        )

    def reader_bytes(self, group: int, columns: int) -> int:
        whole: int = self._groups[group].total_byte_size
        return whole if self.is_remote else min(whole, columns * _READER_BYTES_A_COLUMN)

    def close(self) -> None:
        self._file.close(force=True)

    @cached_property
    def _leaves(self) -> dict[str, int]:
        return {column.path: at for at, column in enumerate(self._file.schema)}


ParquetSource.file_class = ParquetFile
open_source = ParquetSource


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
