"""The base of the sources whose rows are in memory, and come as blocks of NumPy arrays."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._convert.source import Request
from mmapmatrix._convert.sources.objects import ObjectSource
from mmapmatrix._convert.sources.typed import (
    LABELS,
    Loaded,
    loaded_or_first_fault,
    tell_of_text,
    whole_labels,
    words_of_present,
)
from mmapmatrix._table.casting import DigitsNotice, cast_masked, loses_digits
from mmapmatrix._table.categories import Words
from mmapmatrix._table.pieces import Split
from mmapmatrix._table.plan import Offer, Plan
from mmapmatrix._table.side_columns import ArrayLabels, Labels, TextLabels


class BlockSource(ObjectSource):
    """A *part* is some consecutive rows of the table, in the table's own form. A mask marks what is missing."""

    def __init__(self, request: Request, table: Any) -> None:
        self.table = table
        super().__init__(request)
        self._digits = DigitsNotice(request.job.dtype is None and self.dtype == np.float32)
        self.total = self.bytes_of(len(table))

    @abstractmethod
    def part(self, rows: slice) -> Any:
        """It is called on one thread at a time, and copies nothing."""

    @abstractmethod
    def blocks(self, part: Any) -> Iterator[tuple[Sequence[int], Array]]:
        """The plan's columns of numbers: where some of them go, and their rows. Raises Unfit."""

    @abstractmethod
    def column(self, part: Any, place: int, at: int) -> Array | Words:
        """One of the table's columns, for categories or labels. Raises Unfit, with the column `at`."""

    def head(self, part: Any, rows: int) -> Any:
        return part[:rows]

    def own_labels(self, part: Any) -> Labels | None:
        return None

    def splits(self) -> Iterator[Split]:
        rows, step = len(range(len(self.table))[: self.request.options.nrows]), self.rows_of_a_split()
        for start in range(0, rows, step) or [0]:  # a batch without rows carries the type of the labels
            stop = min(start + step, rows)
            load = partial(self._load, self.part(slice(start, stop)), start)
            yield self.split(
                partial(loaded_or_first_fault, load), self.bytes_of(stop), start, self.offer.where
            )

    def _decide(self) -> tuple[Offer, Plan]:
        offer, plan = super()._decide()
        tell_of_text(offer, plan.unasked)
        return offer, plan

    def _load(self, part: Any, start: int, rows: int | None) -> Loaded:
        part = part if rows is None else self.head(part, rows)
        plan, rounded, shortened = self.plan, list[int](), list[int]()
        values = np.empty((len(part), len(plan.columns)), self.dtype)
        for columns, block in self.blocks(part):
            is_whole = len(columns) == len(plan.columns) and list(columns) == sorted(columns)
            if self._digits.is_open(start) and block.dtype.kind == "f" and block.itemsize > 4:
                shortened += [columns[at] for at in loses_digits(np.asarray(np.ma.filled(block, 0)))]
            if is_whole and self.request.job.transform and not np.ma.isMaskedArray(block):
                values = np.array(
                    block, order="C"
                )  # in its own dtype; a copy, as a transform may write to it
                continue
            values[:, slice(None) if is_whole else columns], rounded_here = cast_masked(
                block, self.dtype, columns
            )
            rounded += rounded_here
        self._digits.note(start, [plan.columns[at] for at in sorted(shortened)])
        words = {at: _words(self.column(part, plan.places[at], at)) for at in plan.categorical}
        if plan.label is not None:
            return Loaded(values, _labels(self.column(part, plan.label, LABELS)), words, rounded)
        return Loaded(values, self.own_labels(part) if plan.has_labels else None, words, rounded)


def _words(column: Array | Words) -> Words:
    if isinstance(column, Words):
        return column
    is_present = ~np.ma.getmaskarray(column)
    return words_of_present(np.ma.getdata(column)[is_present], is_present)


def _labels(column: Array | Words) -> Labels:
    if isinstance(column, Words) or column.dtype.kind == "U":
        words = _words(column)
        return TextLabels.of(words.spelled_out())
    if column.dtype.kind == "M":
        times = np.ma.filled(column, np.datetime64("NaT"))
        return ArrayLabels(np.array(times, np.promote_types(times.dtype, "M8[s]")))
    return whole_labels(np.asarray(column), np.ma.getmaskarray(column))
