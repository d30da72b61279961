"""The rows of Parquet files."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import DType, Kind, Notice, column_differences, give, listed, quoted, tuning
from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources import arrow_columns
from mmapmatrix._convert.sources.parquet_file import ParquetFile
from mmapmatrix._convert.sources.typed import Loaded, TypedSource
from mmapmatrix._io.paths import identify, is_url
from mmapmatrix._table.casting import DigitsNotice
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.planner import Offer, Plan
from mmapmatrix._table.splits import Split
from mmapmatrix.errors import FormatError

_MOST_ROWS = 1 << 16
_PARTITION = re.compile(r"(?:^|/)(\w+)=[^/]*(?=/)")


@dataclass(frozen=True, kw_only=True)
class _ParquetOffer(Offer):
    types: Mapping[str, Any]
    index: str | range | None
    index_levels: Sequence[str]
    int96_unit: str = "ns"


class ParquetSource(TypedSource):
    offer: _ParquetOffer

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._step = min(max(tuning.PARQUET_SPLIT_CELLS // len(self.plan.columns), 16), _MOST_ROWS)
        self._digits, self._numbers = DigitsNotice(request.job.dtype is None), itertools.count()
        self._label_dtype = _label_dtype(self.offer, self.plan)
        if len(request.paths) == 1 or not any(map(is_url, request.paths)):  # each URL would cost a request
            self.total = sum(identity.size for identity in map(identify, request.paths) if identity)

    def describe(self) -> _ParquetOffer:
        for path in self.request.paths:  # a file without rows may lack the types
            with closing(ParquetFile(path)) as file:
                if file.rows:
                    break
        self._first_path, index_col = path, self.request.options.index_col
        is_index_kept = index_col in (INFER, file.index_name) and index_col is not None
        hidden = file.index if is_index_kept or file.index_name is None else None
        kinds = {name: kind for name, kind in file.types.items() if name != hidden}
        is_counter = file.index == range(file.rows) and file.index_name is None
        texts = {name: () for name, kind in kinds.items() if arrow_columns.is_text(kind)}
        return _ParquetOffer(
            columns=tuple(kinds),
            categories=texts,
            has_labels=file.index is not None and not is_counter and is_index_kept,
            index_name=file.index_name,
            where=file.name,
            unusable={
                name: str(kind)
                for name, kind in kinds.items()
                if name not in texts and not arrow_columns.is_number(kind)
            },
            types=file.types,
            index=file.index,
            index_levels=file.index_levels,
        )

    def splits(self) -> Iterator[Split]:
        wanted, skip = self.request.options.nrows, self.rows_done
        rows_before = done = 0
        for path in self.request.paths:
            if wanted is not None and rows_before >= wanted:
                break
            with closing(ParquetFile(path, self.offer.int96_unit)) as file:
                self.identities.append(file.identity.to_json())
                if stop := file.rows if wanted is None else min(file.rows, wanted - rows_before):
                    yield from self._splits_of(file, skip - rows_before, stop, done)
            rows_before, done = rows_before + file.rows, done + file.identity.size

    def recipe(self) -> dict[str, Any]:
        return {**(super().recipe() or {}), "the size of a split": self._step}

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        assert isinstance(offer, _ParquetOffer)
        if plain := [name for name in plan.unasked if not pa.types.is_dictionary(offer.types[name])]:
            text = (
                f"the text in {listed(plain)} becomes the codes of categories; "
                "list such a column in categorical or exclude, or make it the row labels with index_col"
            )
            give(Notice(Kind.TEXT_AS_CATEGORIES, text).at(offer.where))
        if partitions := [name for name in _PARTITION.findall(offer.where) if name not in offer.types]:
            text = f"left out {listed(partitions)}, which only the names of its folders hold"
            give(Notice(Kind.COLUMNS_LEFT_OUT, text).at(offer.where))
        asked = self.request.options.resolved(offer.columns).named_columns
        if levels := [name for name in offer.index_levels if name in plan.columns and name not in asked]:
            text = (
                f"{listed(levels)} of pandas' MultiIndex became columns, as a row has only one label; "
                "choose that with index_col, and list the others in exclude, categorical or usecols"
            )
            give(Notice(Kind.INDEX_LEVELS, text).at(offer.where))
        label = _label_name(offer, plan)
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
                for _, batch in file.batches([label], _MOST_ROWS, 0) if file.is_int96(label) else ():
                    microseconds = batch.column(0).drop_null().cast(pa.int64()).to_numpy()
                    if np.abs(microseconds).max(initial=0) >= 2**63 // 1000:
                        return True
        return False

    def _splits_of(self, file: ParquetFile, skip: int, stop: int, done: int) -> Iterator[Split]:
        label = self._label_of(file)
        self._require_same_columns(file)
        read = list(dict.fromkeys([*self.plan.columns, *([label] if isinstance(label, str) else [])]))
        step = self._step
        if isinstance(label, str):
            step = min(step, max(tuning.LABEL_BYTES_AT_A_TIME // max(file.row_bytes(label), 1), 1))
        for start, whole in file.batches(read, step, skip):
            batch = whole.slice(0, max(stop - start, 0))
            if isinstance(label, range):
                numbers = label[start : start + len(batch)]
                labels = pa.array(np.arange(numbers.start, numbers.stop, numbers.step))
            else:
                labels = None if label is None else batch.column(label)
            so_far = done + file.identity.size * (start + len(batch)) // file.rows
            yield self.split(
                partial(self._load, batch, labels, next(self._numbers)), so_far, start, file.name
            )
            if start + len(batch) == stop < file.rows:
                return

    def _load(self, batch: Any, labels: Any, number: int) -> Loaded:
        plan, words, rounded = self.plan, {}, []
        columns = np.empty((len(plan.columns), len(batch)), self.dtype)
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        for at, name in enumerate(plan.columns):
            if name in plan.categories:
                words[at] = arrow_columns.words(arrays[name])
            else:
                columns[at], is_rounded = arrow_columns.numbers(arrays[name], self.dtype, at)
                rounded += [at] * is_rounded
        if self._digits.is_open(number):
            numeric = (name for name in plan.columns if name not in plan.categories)
            self._digits.note(
                number, [name for name in numeric if arrow_columns.is_rounded_by_float32(arrays[name])]
            )
        labels = None if self._label_dtype is None else arrow_columns.labels(labels, self._label_dtype)
        return Loaded(np.ascontiguousarray(columns.T), labels, words, rounded)

    def _label_of(self, file: ParquetFile) -> str | range | None:
        if self._label_dtype is None:
            return None
        label = file.index if self.plan.label is None else self.offer.columns[self.plan.label]
        kind = pa.int64() if isinstance(label, range) else file.types.get(label or "")
        dtype = None if kind is None else arrow_columns.label_dtype(kind)
        if dtype is None or dtype.kind != self._label_dtype.kind:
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
        for name in self.plan.columns:
            kind = file.types[name]
            is_coded = arrow_columns.is_text(kind) and name in self.plan.categories
            if not is_coded and not arrow_columns.is_number(kind):
                raise FormatError(
                    f"{mismatch}: {quoted(name)} is of type {kind}; list it in categorical or exclude"
                )


def _label_name(offer: _ParquetOffer, plan: Plan) -> str | range | None:
    return offer.columns[plan.label] if plan.label is not None else offer.index if plan.has_labels else None


def _label_dtype(offer: _ParquetOffer, plan: Plan) -> DType | None:
    if not plan.has_labels:
        return None
    label = _label_name(offer, plan)
    kind = offer.types[label] if isinstance(label, str) else pa.int64()
    if (dtype := arrow_columns.label_dtype(kind)) is None:
        raise ValueError(
            f"{offer.where}: row labels cannot be of type {kind}; choose another index_col, or None"
        )
    return dtype


open_source = ParquetSource
