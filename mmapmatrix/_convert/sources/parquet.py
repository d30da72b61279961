"""The rows of Parquet files."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import Kind, Notice, column_differences, config, give, listed, quoted
from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources import arrow_columns
from mmapmatrix._convert.sources.arrow import ArrowOffer, ArrowSource, label_name
from mmapmatrix._convert.sources.parquet_file import ParquetFile
from mmapmatrix._convert.sources.parquet_lanes import Lanes, shared_out
from mmapmatrix._convert.sources.typed import MOST_ROWS
from mmapmatrix._io.names import is_url
from mmapmatrix._io.paths import identify
from mmapmatrix._io.remote import is_concurrent
from mmapmatrix._table.pieces import Check, Split, Strand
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
                if name in file.types and arrow_columns.is_vector(file.types[name]):
                    yield from (batch.column(0) for batch in file.batches([name], _LISTS_AT_A_TIME))

    def splits(self) -> Iterator[Split | Strand[Split]]:
        if all(is_concurrent(path) for path in self.request.paths if is_url(path)):
            return self._strands()
        return chain.from_iterable(strand.splits for strand in self._strands())

    def close(self) -> None:
        while self._open_files:
            self._open_files.pop().close()

    def recipe(self) -> dict[str, Any]:
        return {**(super().recipe() or {}), "the size of a split": self.step}

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        assert isinstance(offer, ArrowOffer)
        if partitions := [name for name in _PARTITION.findall(offer.where) if name not in offer.types]:
            text = f"left out {listed(partitions)}, which only the names of its folders hold"
            give(Notice(Kind.COLUMNS_LEFT_OUT, text).at(offer.where))
        label = label_name(offer, plan)
        if (
            isinstance(label, str)
            and pa.types.is_timestamp(offer.types[label])
            and self._has_far_int96(label)
        ):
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

    def _strands(self) -> Iterator[Strand[Split]]:
        """One for each row group that has wanted rows."""
        wanted, skip = self.request.options.nrows, self.rows_done
        rows_before = done = 0
        for path in self.request.paths:
            if wanted is not None and rows_before >= wanted:
                break
            self._open_files.add(file := ParquetFile(path, self.offer.int96_unit))
            self.identities.append(file.identity.to_json())
            if stop := file.rows if wanted is None else min(file.rows, wanted - rows_before):
                yield from self._strands_of(file, range(skip - rows_before, stop), rows_before, done)
            yield Strand(iter([Check(partial(self._finish, file))]))
            rows_before, done = rows_before + file.rows, done + file.identity.size

    def _strands_of(
        self, file: ParquetFile, wanted: range, rows_before: int, done: int
    ) -> Iterator[Strand[Split]]:
        label = self._label_of(file)
        self._require_same_columns(file)
        names = [self.offer.columns[place] for place in self.plan.places]
        read = list(dict.fromkeys([*names, *([label] if isinstance(label, str) else [])]))
        step = self.step
        if isinstance(label, str):
            step = min(step, max(config.LABEL_BYTES_AT_A_TIME // max(file.row_bytes(label), 1), 1))

        def done_at(row: int) -> int:
            return done + file.identity.size * row // file.rows

        def in_one_strand(group: int, rows: range) -> Iterator[Split]:
            for start, whole in file.batches_of(group, rows, read, step):
                batch = whole.slice(0, max(wanted.stop - start, 0))
                if start >= wanted.start:
                    yield self.split_of(
                        batch, label, start, done_at(start + len(batch)), file.name, rows_before
                    )
                if start + len(batch) == wanted.stop < file.rows:
                    return

        def by_lanes(group: int, rows: range, shares: list[list[str]]) -> Iterator[Split]:
            kept = range(max(rows.start, wanted.start), min(rows.stop, wanted.stop))
            lanes = Lanes((file.batches_of(group, rows, share, step) for share in shares), kept, rows)
            for start in kept[::step]:
                own = range(start, min(start + step, kept.stop))
                take = partial(lanes.take, own)
                yield self.split_of_parts(take, label, own, done_at(own.stop), file.name, rows_before)

        # A list would give its lane most of the work. Over a network, later groups have to be asked for early.
        is_even = not self.plan.lengths and not file.is_remote
        shares = shared_out(read, self.request.job.thread_count) if is_even else None
        for group, rows in enumerate(file.groups()):
            if max(rows.start, wanted.start) >= min(rows.stop, wanted.stop):
                continue
            if shares:
                yield Strand(by_lanes(group, rows, shares))
            else:
                yield Strand(in_one_strand(group, rows), file.reader_bytes(group, len(read)))

    def _finish(self, file: ParquetFile) -> None:
        file.refuse_if_changed()
        self._open_files.discard(file)
        file.close()

    def _label_of(self, file: ParquetFile) -> str | range | None:
        if self.label_dtype is None:
            return None
        label = file.index if self.plan.label is None else self.offer.columns[self.plan.label]
        kind = pa.int64() if isinstance(label, range) else file.types.get(label or "")
        dtype = None if kind is None else arrow_columns.label_dtype(kind)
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
                if not arrow_columns.is_vector(kind) and not pa.types.is_null(kind):
                    raise FormatError(f"{mismatch}: {quoted(name)} is of type {kind}, not a list of numbers")
                continue
            is_coded = arrow_columns.is_text(kind) and name in self.plan.categories
            if not is_coded and not arrow_columns.is_number(kind):
                raise FormatError(
                    f"{mismatch}: {quoted(name)} is of type {kind}; list it in categorical or exclude"
                )


open_source = ParquetSource
