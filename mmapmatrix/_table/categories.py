"""Categories: texts that are stored as the codes 0, 1, ..., with NaN for a missing one."""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import MAX_PREC, Context, Decimal
from functools import cache
from itertools import repeat, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, DType, Indices, Mask, listed, quoted, require_memory
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.side_columns import EMPTY_TEXT, TextColumn

MISSING, UNSEEN = -1, -2
_MOST_PLACES = 400  # of a decimal that is written without an exponent
_WIDEN = "choose a wider dtype, or leave the column out with exclude"
_FEWER = "keep a column with so many texts beside the array with side_columns, or leave it out"
# What a category takes from its first row until the output is open: in the hash table, as a string, and as JSON.
_BYTES_A_CATEGORY, _BYTES_A_LETTER = 220, 7
_BYTES_IN_A_DICT = 100  # for each entry and its code, while the table doubles
_UNCHECKED_BYTES = 16 << 20
_SAMPLED_TEXTS = 256


@dataclass(frozen=True)
class Listing:
    """The categories that a source lists for a column. Many batches share them, so they are read only when new."""

    source: Any
    """The pandas Index or the Arrow array, which costs little to compare with another."""
    read: Callable[[], Sequence[str] | kernels.Texts]
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, at: int) -> str:
        return self.read()[at]

    def repeats(self, other: "Listing") -> bool:
        ours, theirs = self.source, other.source
        is_alike = type(ours) is type(theirs) and getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)
        return ours is theirs or (is_alike and bool(ours.equals(theirs)))


Texts = Sequence[str] | kernels.Texts | Listing


@dataclass(frozen=True)
class Words:
    """One batch of a categorical column, before it has codes: each row's place in `distinct`, or MISSING."""

    distinct: Texts
    places: NDArray[np.integer[Any]]

    def spelled_out(self) -> list[str]:
        """The text of each row, with "" for a missing one."""
        return list(np.array([*as_strings(self.distinct), ""], object)[self.places])

    def as_texts(self) -> kernels.Texts:
        return _as_texts(self.distinct)

    def as_column(self) -> TextColumn:
        """The text of each row, as a side column has it. Raises Unfit."""
        texts = self.as_texts()
        if (unfit := texts.first_not_utf8()) is not None and (self.places == unfit).any():
            raise Unfit("this text has a lone surrogate, and so is no UTF-8", int((self.places == unfit).argmax()))
        distinct = marked_as_empty(TextColumn.of_texts(texts), np.diff(texts.ends, prepend=0) == 0)
        with_missing = TextColumn(distinct.text, np.append(distinct.ends, len(distinct.text)))
        return with_missing.read(np.where(self.places < 0, len(texts), self.places.astype(np.int64)))

    @classmethod
    def of_column(cls, column: TextColumn) -> "Words":
        """A side column's texts as categories, by first appearance."""
        distinct, places = _numbered(column, ~column.is_missing())
        distinct = distinct.as_served()
        return cls(kernels.Texts.of_arrays(distinct.text, distinct.ends), places)


def as_strings(texts: Texts) -> Sequence[str]:
    texts = texts.read() if isinstance(texts, Listing) else texts
    return texts.to_list() if isinstance(texts, kernels.Texts) else texts


def _as_texts(texts: Texts) -> kernels.Texts:
    texts = texts.read() if isinstance(texts, Listing) else texts
    return texts if isinstance(texts, kernels.Texts) else kernels.Texts(texts)


def marked_as_empty(column: TextColumn, is_empty: Mask) -> TextColumn:
    """A side column in which those of the texts without bytes that `is_empty` marks do not count as missing."""
    if not is_empty.any():
        return column
    return TextColumn(np.insert(column.text, column.ends[is_empty], ord(EMPTY_TEXT)), column.ends + np.cumsum(is_empty))


def _numbered(column: Any, is_present: Mask) -> tuple[Any, Indices]:
    """The distinct values of an array or a text column by first appearance, and each row's place among them."""
    table = KeyTable("finding categories", _FEWER)
    if is_present.all():
        places = table.add([column])
    else:
        places, rows = np.full(len(column), MISSING), np.flatnonzero(is_present)
        places[rows] = table.add([column.read(rows) if isinstance(column, TextColumn) else column[rows]])
    return table.keys()[0], places


@dataclass(frozen=True)
class LookedUp:
    """Words with the codes that they had when they were looked up. `table` ends with one more entry, for MISSING.

    The texts of a Listing are left for the batch's turn, and are not here.
    """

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
            if len(table) > len(places):
                table, places = table[places], np.arange(len(places))
            stored = np.where(table < 0, np.nan, table) if values.dtype.kind == "f" else table
            values[:, column] = stored.astype(values.dtype)[places]


def distinct_values(values: Array) -> tuple[Array, NDArray[np.intp]]:
    """The values other than NaN, by first appearance, and each row's place among them."""
    return _numbered(values, values == values)


def spelled(values: Array) -> Words:
    """Numbers or NumPy's strings as categories. 3.0 is "3", as it would be in a column of integers."""
    if values.dtype.kind in "UO":
        codes: dict[str, int] = {}
        places = np.array([codes.setdefault(str(text), len(codes)) for text in values.tolist()], np.int64)
        return Words(list(codes), places)
    distinct, places = distinct_values(values)
    if values.dtype.kind in "biu":
        return Words(list(map(str, distinct.tolist())), places)
    return Words([str(int(x) if float(x).is_integer() else x) for x in distinct], places)


def as_text(cell: Any) -> str:
    """A value as text, with bytes in hexadecimal, and lists as in JSON."""
    if isinstance(cell, bytes):
        return cell.hex()
    if isinstance(cell, Decimal):
        return spelled_decimal(cell)
    if isinstance(cell, list | tuple | dict | np.ndarray):
        return json.dumps(cell, ensure_ascii=False, default=_for_json)
    return str(cell)


def _for_json(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return as_text(value)
    return (value.astype(str) if value.dtype.kind in "Mm" else value).tolist()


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


def values_of_categories(texts: Sequence[str]) -> list[Any] | None:
    """The numbers or booleans that a DataFrame has for these categories, or None if it has their texts."""
    values: list[Any] = []
    with suppress(ValueError):  # most are integers, which this finds several times as fast
        values = list(map(int, texts))
    if list(map(str, values)) != list(texts):
        values = list(takewhile(lambda value: value is not None, map(value_of_category, texts)))
    return values if len(set(values)) == len(texts) and max(map(abs, values), default=0) < 2**53 else None


def are_values(texts: Sequence[str]) -> bool:
    return values_of_categories(texts) is not None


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
    return Words(list(map(categories.__getitem__, codes.astype(np.int64).tolist())), places)


def codes_in_use(values: Array, name: str, count: int) -> Mask:
    """Which of a column's `count` codes occur among `values`."""
    require_codes(values, name, count)
    is_used = np.zeros(count, bool)
    is_used[values[values == values].astype(np.intp)] = True
    return is_used


def has_same_codes(ours: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether our codes mean what they do in `wanted`, which may go on further."""
    return tuple(ours) == tuple(wanted[: len(ours)])


def codes_by_text(categories: Collection[str]) -> dict[str, int]:
    _require_memory_to_match(len(categories))
    return dict(zip(categories, range(len(categories)), strict=True))


def merged_texts(lists: Iterable[Collection[str]]) -> tuple[str, ...]:
    """The texts of several lists of categories, each once, by first appearance."""
    merged: dict[str, None] = {}
    for texts in lists:
        _require_memory_to_match(len(merged) + len(texts))
        merged.update(zip(texts, repeat(None)))
    return tuple(merged)


def _require_memory_to_match(count: int) -> None:
    require_memory(count * _BYTES_IN_A_DICT, f"matching {count:,} categories by their texts", _FEWER)


def recode(texts: Iterable[str], codes: Mapping[str, int]) -> Indices:
    """The code of each text, or UNSEEN."""
    return np.fromiter(map(codes.get, texts, repeat(UNSEEN)), np.int64)


def require_room(name: str, count: int, dtype: DType) -> None:
    if count > code_limit(dtype):
        raise ValueError(f"{quoted(name)} has {count:,} categories, too many for {dtype}; {_WIDEN}")


def require_memory_to_code(count: int, letters: int) -> None:
    """Raise a MemoryError unless so many categories, with so many bytes of text in all, can be coded and stored."""
    require_memory(_bytes_to_code(count, letters), f"storing some {count:,} categories", _FEWER)


def require_memory_to_export(columns: Iterable[Sequence[str]], bytes_each: int, bytes_a_letter: int, to: str) -> None:
    """Raise a MemoryError unless the categories of some columns fit once more, in the form that `to` gives them."""
    count = letters = 0
    for texts in columns:
        count, letters = count + len(texts), letters + letters_in(texts)
    remedy = "select the other columns, or convert the matrix with such a column in side_columns"
    require_memory(count * bytes_each + letters * bytes_a_letter, f"handing {count:,} categories to {to}", remedy)


def letters_in(texts: Any) -> int:
    """About how many bytes a sequence or an index of texts has, going by a sample."""
    step = len(texts) // _SAMPLED_TEXTS + 1
    return step * len("".join(map(str, texts[::step])).encode(errors="surrogatepass"))


def _bytes_to_code(count: int, letters: int) -> int:
    return count * _BYTES_A_CATEGORY + letters * _BYTES_A_LETTER


class CategoryCoder:
    """Gives each category a code by first appearance, after those that are `known`. It must get the batches in order.

    A fixed coder adds no code, so any thread may use it, and what it does not know becomes missing. In the columns
    whose categories are `given`, any other text is an error. Ordered listings must agree in their order, unless the
    user has `settled` it.
    """

    def __init__(
        self,
        columns: Sequence[str],
        known: Mapping[str, Sequence[str]],
        dtype: DType,
        is_fixed: bool,
        given: Collection[str] = (),
        settled: Collection[str] = (),
    ) -> None:
        for name, texts in known.items():
            require_room(name, len(texts), dtype)
        self._columns, self._dtype, self._fixed = columns, dtype, frozenset(known if is_fixed else given)
        self._given, self._decoding = frozenset(given), threading.Lock()
        self._follows_order = dict.fromkeys(settled, False)
        """For each column that has had a listing, whether its codes have the order that the first one stated."""
        self.restore(known)

    def restore(self, known: Mapping[str, Sequence[str]]) -> None:
        self._books = {name: kernels.Codebook() for name in known}
        self._decoded = dict.fromkeys(known, tuple[str, ...]())
        self._listed: dict[str, tuple[Listing, Indices]] = {}
        self._count = self._letters = self._cleared_bytes = 0
        for name, texts in known.items():
            self.extend(name, texts)
            if len(self._books[name]) == len(texts):  # there is then no need for a second string of each
                self._decoded[name] = tuple(texts)

    def extend(self, name: str, texts: Texts) -> Indices:
        """Give the next codes to those of a column's `texts` that are new, in their order. Returns their table."""
        if isinstance(texts, Listing):
            return self._table_of_listing(name, texts, adds=True)
        texts = _as_texts(texts)
        self._add_unseen(name, texts, (table := self._table_of(name, texts))[:-1])
        return table

    def _table_of(self, name: str, texts: kernels.Texts) -> Indices:
        """The code of each text or UNSEEN, and after those MISSING."""
        table = np.full(len(texts) + 1, MISSING)
        self._books[name].look_up(texts, table[:-1])
        return table

    def _table_of_listing(self, name: str, listing: Listing, adds: bool) -> Indices:
        last = self._listed.get(name)
        if last and listing.repeats(last[0]):
            return last[1]
        table = self.extend(name, listing.read()) if adds else self._table_of(name, _as_texts(listing))
        require_room(name, len(self._books[name]), self._dtype)
        if adds:
            self._require_same_order(name, listing, table[:-1])
        self._listed[name] = listing, table
        return table

    def _require_same_order(self, name: str, listing: Listing, codes: Indices) -> None:
        falls = np.flatnonzero(np.diff(codes) < 0) if listing.is_ordered else codes[:0]
        if self._follows_order.setdefault(name, listing.is_ordered and not len(falls)) and len(falls):
            first, second = (quoted(listing[int(falls[0]) + step]) for step in (0, 1))
            raise ValueError(
                f"the ordered categories of {quoted(name)} change: some rows have {first} before {second}, which is "
                f"not so in the rows above them; list the whole order, as in categorical={{{quoted(name)}: [...]}}, "
                "or for create in categories"
            )

    def _add_unseen(self, name: str, texts: kernels.Texts, codes: Indices) -> None:
        if not (unseen := int(np.count_nonzero(codes == UNSEEN))):
            return
        book, size = self._books[name], len(texts.text) / len(texts)
        count, letters = self._count + unseen, self._letters + int(unseen * size)
        if (needed := _bytes_to_code(count, letters)) > self._cleared_bytes + _UNCHECKED_BYTES:
            require_memory_to_code(count, letters)
            self._cleared_bytes = needed
        before = len(book)
        book.add(texts, codes)
        self._count, self._letters = self._count + len(book) - before, self._letters + int((len(book) - before) * size)

    def sizes(self) -> dict[str, int]:
        return {name: len(book) for name, book in self._books.items()}

    def categories(self, sizes: Mapping[str, int] | None = None) -> dict[str, tuple[str, ...]]:
        """The categories so far, or those that there were when `sizes` was taken."""
        with self._decoding:
            for name, texts in self._decoded.items():
                if len(self._books[name]) > len(texts):
                    self._decoded[name] += tuple(self._books[name].texts_from(len(texts)).to_list())
            return {name: texts[: sizes[name] if sizes else None] for name, texts in self._decoded.items()}

    def encode(self, words: Mapping[int, Words], values: Array) -> None:
        """Write the codes of each column of `words` into `values`."""
        self.assign(self.look_up(words)).write(values)

    def look_up(self, words: Mapping[int, Words]) -> dict[int, LookedUp]:
        """The part of `encode` that any thread can do, without the GIL."""
        found = {}
        for column, batch in words.items():
            texts = _as_texts(() if isinstance(batch.distinct, Listing) else batch.distinct)
            found[column] = LookedUp(texts, self._table_of(self._columns[column], texts), batch)
        return found

    def add(self, column: int, found: LookedUp) -> int:
        """Give codes to a column's new texts, and return how many categories it now has."""
        name = self._columns[column]
        if isinstance(found.words.distinct, Listing):
            self.extend(name, found.words.distinct)
        self._add_unseen(name, found.texts, found.table[:-1])
        return len(self._books[name])

    def assign(self, found: Mapping[int, LookedUp]) -> BatchCodes:
        """The part of `encode` that needs the batches before. Raises Unfit for the first row that can have no code."""
        codes, faults = BatchCodes(), []
        for column, each in found.items():
            table, batch, name = each.table, each.words, self._columns[column]
            if isinstance(batch.distinct, Listing):
                table = self._table_of_listing(name, batch.distinct, adds=name not in self._fixed)
            elif name not in self._fixed:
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
        if len(self._books[self._columns[column]]) > limit and table.max() >= limit:
            extra = quoted(batch.distinct[int((table >= limit).argmax())])
            reason = f"there are more categories, from {extra} on, than the {limit:,} that {self._dtype} can number"
            return Unfit(f"{reason}; {_WIDEN}", int((table[batch.places] >= limit).argmax()), column)
        if self._columns[column] in self._given and (is_unseen := table[batch.places] == UNSEEN).any():
            row = int(is_unseen.argmax())
            text, known = batch.distinct[int(batch.places[row])], self.categories()[self._columns[column]]
            advice = "add it there, or list it in na_values if it stands for a missing value"
            return Unfit(f"{quoted(text)} is not among {listed(known)}, which categorical lists; {advice}", row, column)
        if self._dtype.kind == "f" or not (lacks_code := table[batch.places] < 0).any():
            return None
        reason = "this value is missing, and only a float dtype can hold a missing value"
        return Unfit(reason, int(lacks_code.argmax()), column)


@cache
def code_limit(dtype: DType) -> int:
    """How many codes the dtype holds exactly."""
    return int(2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max) + 1
