"""Categories: texts that are stored as the codes 0, 1, ..., with NaN for a missing one."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import MAX_PREC, Context, Decimal
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, DType, Indices, Mask, listed, quoted
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.side_columns import EMPTY_TEXT, TEXT, TextColumn, concatenated, missing_column

MISSING, UNSEEN = -1, -2
_MOST_PLACES = 400  # of a decimal that is written without an exponent
_WIDEN = "choose a wider dtype, or leave the column out with exclude"


@dataclass(frozen=True)
class Words:
    """One batch of a categorical column, before it has codes: each row's place in `distinct`, or MISSING."""

    distinct: Sequence[str] | kernels.Texts
    places: NDArray[np.integer[Any]]

    def spelled_out(self) -> list[str]:
        """The text of each row, with "" for a missing one."""
        texts = self.distinct.to_list() if isinstance(self.distinct, kernels.Texts) else self.distinct
        return list(np.array([*texts, ""], object)[self.places])

    def as_texts(self) -> kernels.Texts:
        return self.distinct if isinstance(self.distinct, kernels.Texts) else kernels.Texts(self.distinct)

    def as_column(self) -> TextColumn:
        """The text of each row, as a side column has it."""
        texts = self.distinct.to_list() if isinstance(self.distinct, kernels.Texts) else self.distinct
        distinct = concatenated([TextColumn.of(texts, EMPTY_TEXT), missing_column(TEXT, 1)])
        assert isinstance(distinct, TextColumn)
        return distinct.read(np.where(self.places < 0, len(texts), self.places).astype(np.int64))

    @classmethod
    def of_column(cls, column: TextColumn) -> "Words":
        """A side column's texts as categories, by first appearance."""
        codes: dict[str, int] = {}
        is_missing, places = column.is_missing(), np.full(len(column), MISSING)
        places[~is_missing] = [codes.setdefault(text, len(codes)) for text in column.values[~is_missing]]
        return cls(list(codes), places)


@dataclass(frozen=True)
class LookedUp:
    """Words with the codes that they had when they were looked up. `table` ends with one more entry, for MISSING."""

    texts: kernels.Texts
    table: Indices
    words: Words


@dataclass(frozen=True)
class BatchCodes:
    """The codes that the words of one batch were given."""

    columns: list[tuple[int, Indices, NDArray[np.integer[Any]]]] = field(default_factory=list)
    """For each column: its position, the codes of its distinct words, and its rows' places among those."""

    def write(self, values: Array) -> None:
        for column, table, places in self.columns:
            stored = np.where(table < 0, np.nan, table) if values.dtype.kind == "f" else table
            values[:, column] = stored.astype(values.dtype)[places]


def distinct_values(values: Array) -> tuple[Array, NDArray[np.intp]]:
    """The values other than NaN, by first appearance, and each row's place among them."""
    is_present = values == values
    distinct, first, inverse = np.unique(values[is_present], return_index=True, return_inverse=True)
    order = np.argsort(first)
    places = np.full(len(values), MISSING, np.intp)
    places[is_present] = np.argsort(order)[inverse]
    return distinct[order], places


def spelled(values: Array) -> Words:
    """Numbers as categories. 3.0 is "3", as it would be in a column of integers."""
    distinct, places = distinct_values(values)
    is_float = values.dtype.kind == "f"
    return Words([str(int(x) if is_float and float(x).is_integer() else x) for x in distinct], places)


def spelled_decimal(number: Decimal) -> str:
    """A decimal as a category, with all its digits and no zeros behind them."""
    return f"{number.normalize(Context(prec=MAX_PREC)):f}" if abs(number.adjusted()) < _MOST_PLACES else str(number)


def value_of_category(text: str) -> Any:
    """The number or boolean of which a text is Python's own spelling, or None."""
    for parse in ({"False": False, "True": True}.get, int, float):
        with suppress(ValueError):
            if (value := parse(text)) is not None and str(value) == text and text not in ("nan", "inf", "-inf"):
                return value
    return None


def are_values(texts: Sequence[str]) -> bool:
    """Whether a DataFrame has these categories as numbers or booleans, and not as texts."""
    values = set(takewhile(lambda value: value is not None, map(value_of_category, texts)))
    return len(values) == len(texts) and all(abs(value) < 2**53 for value in values)


def are_codes(values: Array, count: float) -> Mask:
    """Which values are missing, or the code of one of `count` categories."""
    wide = values.astype(np.float64, copy=False)
    return np.asarray(np.isnan(wide) | ((wide >= 0) & (wide < count) & (wide == np.floor(wide))))


def require_codes(values: Array, name: str, count: int) -> None:
    for stray in values[~are_codes(values, count)][:1]:
        raise ValueError(f"{stray} in the column {quoted(name)} is not one of the codes of its {count:,} categories")


def words_of_codes(values: Array, name: str, categories: Sequence[str]) -> Words:
    """A column of codes as the texts that they stand for."""
    codes, places = distinct_values(values)
    require_codes(codes, name, len(categories))
    return Words([categories[int(code)] for code in codes], places)


def codes_in_use(values: Array, name: str, count: int) -> Mask:
    """Which of a column's `count` codes occur among `values`."""
    require_codes(values, name, count)
    is_used = np.zeros(count, bool)
    is_used[values[values == values].astype(np.intp)] = True
    return is_used


def has_same_codes(ours: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether our codes mean what they do in `wanted`, which may go on further."""
    return tuple(ours) == tuple(wanted[: len(ours)])


def codes_by_text(categories: Iterable[str]) -> dict[str, int]:
    return {text: code for code, text in enumerate(categories)}


def recode(texts: Iterable[str], codes: Mapping[str, int]) -> Indices:
    """The code of each text, or UNSEEN."""
    return np.array([codes.get(text, UNSEEN) for text in texts], np.int64)


def require_room(name: str, count: int, dtype: DType) -> None:
    if count > code_limit(dtype):
        raise ValueError(f"{quoted(name)} has {count:,} categories, too many for {dtype}; {_WIDEN}")


class CategoryCoder:
    """Gives each category a code by first appearance, after those that are `known`. It must get the batches in order.

    A fixed coder adds no code, so any thread may use it, and what it does not know becomes missing. In the columns
    whose categories are `given`, any other text is an error.
    """

    def __init__(
        self,
        columns: Sequence[str],
        known: Mapping[str, Sequence[str]],
        dtype: DType,
        is_fixed: bool,
        given: Collection[str] = (),
    ) -> None:
        for name, texts in known.items():
            require_room(name, len(texts), dtype)
        self._columns, self._dtype, self._fixed = columns, dtype, frozenset(known if is_fixed else given)
        self._given, self._decoding = frozenset(given), threading.Lock()
        self.restore(known)

    def restore(self, known: Mapping[str, Sequence[str]]) -> None:
        self._books = {name: kernels.Codebook() for name in known}
        self._decoded = {name: list[str]() for name in known}
        for name, texts in known.items():
            self.extend(name, texts)

    def extend(self, name: str, texts: Sequence[str]) -> None:
        """Give the next codes to those of a column's `texts` that are new, in their order."""
        self._books[name].add(kernels.Texts(texts), np.full(len(texts), UNSEEN, np.int64))

    def sizes(self) -> dict[str, int]:
        return {name: len(book) for name, book in self._books.items()}

    def categories(self, sizes: Mapping[str, int] | None = None) -> dict[str, tuple[str, ...]]:
        """The categories so far, or those that there were when `sizes` was taken."""
        with self._decoding:
            for name, texts in self._decoded.items():
                texts += self._books[name].texts_from(len(texts)).to_list()
            return {name: tuple(texts[: sizes[name] if sizes else None]) for name, texts in self._decoded.items()}

    def encode(self, words: Mapping[int, Words], values: Array) -> None:
        """Write the codes of each column of `words` into `values`."""
        self.assign(self.look_up(words)).write(values)

    def look_up(self, words: Mapping[int, Words]) -> dict[int, LookedUp]:
        """The part of `encode` that any thread can do, without the GIL."""
        found = {}
        for column, batch in words.items():
            texts = batch.as_texts()
            table = np.empty(len(texts) + 1, np.int64)
            self._books[self._columns[column]].look_up(texts, table[:-1])
            table[-1] = MISSING
            found[column] = LookedUp(texts, table, batch)
        return found

    def add(self, column: int, found: LookedUp) -> int:
        """Give codes to a column's new texts, and return how many categories it now has."""
        book = self._books[self._columns[column]]
        book.add(found.texts, found.table[:-1])
        return len(book)

    def assign(self, found: Mapping[int, LookedUp]) -> BatchCodes:
        """The part of `encode` that needs the batches before. Raises Unfit for the first row that can have no code."""
        codes, faults = BatchCodes(), []
        for column, each in found.items():
            table, batch = each.table, each.words
            if self._columns[column] not in self._fixed:
                self.add(column, each)
            if fault := self._fault(table, batch, column):
                faults.append(fault)
                continue
            codes.columns.append((column, table, batch.places))
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        return codes

    def _fault(self, table: Indices, batch: Words, column: int) -> Unfit | None:
        limit = code_limit(self._dtype)
        if table.max() >= limit:
            extra = quoted(batch.distinct[int((table >= limit).argmax())])
            reason = f"there are more categories, from {extra} on, than the {limit:,} that {self._dtype} can number"
            return Unfit(f"{reason}; {_WIDEN}", int((table[batch.places] >= limit).argmax()), column)
        if self._columns[column] in self._given and (is_unseen := (table == UNSEEN)[batch.places]).any():
            row = int(is_unseen.argmax())
            text, known = batch.distinct[int(batch.places[row])], self.categories()[self._columns[column]]
            advice = "add it there, or list it in na_values if it stands for a missing value"
            return Unfit(f"{quoted(text)} is not among {listed(known)}, which categorical lists; {advice}", row, column)
        if self._dtype.kind == "f" or not (lacks_code := (table < 0)[batch.places]).any():
            return None
        reason = "this value is missing, and only a float dtype can hold a missing value"
        return Unfit(reason, int(lacks_code.argmax()), column)


@cache
def code_limit(dtype: DType) -> int:
    """How many codes the dtype holds exactly."""
    return int(2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max) + 1
