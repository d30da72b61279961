"""The base of the sources whose rows come as Arrow record batches."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._base import DType, Kind, Notice, give, listed
from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources import arrow_columns
from mmapmatrix._convert.sources.arrow_table import ArrowTable
from mmapmatrix._convert.sources.typed import (
    Loaded,
    TypedSource,
    VectorLengths,
    refuse_labels_of_type,
    tell_of_text,
)
from mmapmatrix._table.casting import DigitsNotice
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.planner import Offer, Plan
from mmapmatrix._table.splits import Split


@dataclass(frozen=True, kw_only=True)
class ArrowOffer(Offer):
    types: Mapping[str, Any]
    index: str | range | None
    index_levels: Sequence[str]
    int96_unit: str = "ns"
    """For the timestamps in the Parquet files of Spark and Hive."""


class ArrowSource(TypedSource):
    """A subclass describes itself with `offer_of`, and yields `split_of` each batch of at most `step` rows."""

    offer: ArrowOffer

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.step = self.rows_of_a_split()
        self._digits, self._numbers = DigitsNotice(request.job.dtype is None), itertools.count()
        self._vectors = self.plan.vectors
        self._scalars = [
            (at, place) for at, place in enumerate(self.plan.places) if place not in self._vectors
        ]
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
        texts = {name: () for name, kind in kinds.items() if arrow_columns.is_text(kind)}
        vectors = [name for name, kind in kinds.items() if arrow_columns.is_vector(kind)]

        def length_of(name: str) -> int | None:
            fixed = getattr(kinds[name], "list_size", None)
            return fixed or next(filter(None, map(arrow_columns.first_length, self.first_arrays(name))), None)

        return ArrowOffer(
            columns=tuple(kinds),
            categories=texts,
            has_labels=table.index is not None and not is_counter and is_index_kept,
            index_name=table.index_name,
            where=table.name,
            unusable={
                name: str(kind)
                for name, kind in kinds.items()
                if name not in texts and not arrow_columns.is_number(kind)
            },
            vectors=VectorLengths(table.name, vectors, length_of),
            types=table.types,
            index=table.index,
            index_levels=table.index_levels,
        )

    def split_of(self, batch: Any, label: str | range | None, start: int, done: int, where: str) -> Split:
        """`start` is the number of the batch's first row in the table `where`."""
        if isinstance(label, range):
            numbers = label[start : start + len(batch)]
            labels = pa.array(np.arange(numbers.start, numbers.stop, numbers.step))
        else:
            labels = None if label is None else batch.column(label)
        return self.split(partial(self._load, batch, labels, next(self._numbers)), done, start, where)

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        assert isinstance(offer, ArrowOffer)
        tell_of_text(offer, [name for name in plan.unasked if not pa.types.is_dictionary(offer.types[name])])
        asked = self.request.options.resolved(offer.columns).named_columns
        if levels := [name for name in offer.index_levels if name in plan.columns and name not in asked]:
            text = (
                f"{listed(levels)} of pandas' MultiIndex became columns, as a row has only one label; "
                "choose that with index_col, and list the others in exclude, categorical or usecols"
            )
            give(Notice(Kind.INDEX_LEVELS, text).at(offer.where))
        # Only the lengths that were measured are kept, as an offer travels to a cluster's workers.
        return replace(offer, vectors={offer.columns[at]: length for at, length in plan.lengths}), plan

    def _load(self, batch: Any, labels: Any, number: int) -> Loaded:
        plan, names, words, rounded = self.plan, self.offer.columns, {}, []
        values = np.empty((len(plan.columns), len(batch)), self.dtype)
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        numeric = []
        for at, place in self._scalars:
            if names[place] in plan.categories:
                words[at] = arrow_columns.words(arrays[names[place]])
            else:
                numeric.append((names[place], arrays[names[place]], [at]))
        for place, vector in self._vectors.items():
            numeric.append(
                (names[place], arrow_columns.elements(arrays[names[place]], vector), vector.columns)
            )
        for _, array, columns in numeric:
            block, rounded_here = arrow_columns.numbers(array, self.dtype, columns)
            values[columns[0] if len(columns) == 1 else columns] = block.T
            rounded += rounded_here
        if self._digits.is_open(number):
            self._digits.note(
                number, [name for name, array, _ in numeric if arrow_columns.is_rounded_by_float32(array)]
            )
        labels = None if self.label_dtype is None else arrow_columns.labels(labels, self.label_dtype)
        return Loaded(np.ascontiguousarray(values.T), labels, words, rounded)


def label_name(offer: ArrowOffer, plan: Plan) -> str | range | None:
    return offer.columns[plan.label] if plan.label is not None else offer.index if plan.has_labels else None


def _label_dtype(offer: ArrowOffer, plan: Plan) -> DType | None:
    if not plan.has_labels:
        return None
    label = label_name(offer, plan)
    kind = offer.types[label] if isinstance(label, str) else pa.int64()
    if (dtype := arrow_columns.label_dtype(kind)) is None:
        refuse_labels_of_type(offer.where, kind)
    return dtype
