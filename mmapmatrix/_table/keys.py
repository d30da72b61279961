"""Keys: numbering the distinct values of some columns with a hash table, and sorting rows by them.

The keys of some rows are a list of columns, each a held side column or a one-dimensional array of numbers or times.
Missing values equal each other and nothing else, and so an empty text differs from a missing one. -0.0 equals 0.0.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, DType, Indices, Mask, require_memory
from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn

KeyColumn = HeldColumn | Array
Keys = Sequence[KeyColumn]
Ranks = NDArray[np.unsignedinteger]
"""Whole numbers that compare as some keys do."""

ABSENT = -1
_HEADROOM = 40 << 20  # asked for beyond what a table needs, so that the free memory is looked up only now and then
_SORTING_BYTES_A_TEXT = 48
_SAMPLED_KEYS, _LEAST_DENSE_ROWS, _MOST_DENSE_KEYS = 256, 4096, 1 << 21
_ALL_BITS = (1 << 64) - 1


class KeyTable:
    """Numbers distinct keys from 0, in the order in which they are added. Any thread may use it.

    Each call takes the keys of a run of rows, whose columns must have the dtypes of the first that were added. Its
    memory is 20 to 32 bytes a key beside the texts. Before it outgrows the free memory it raises a MemoryError, which
    says what it was `doing` and ends with the `remedy`.
    """

    def __init__(self, doing: str, remedy: str = "work on each of m.shards(size=...)") -> None:
        self._doing, self._remedy = doing, remedy
        self._dtypes: list[DType] = []
        self._table: kernels.HashTable | None = None
        self._inner: dict[int, KeyTable] = {}
        """Among several columns, one of text has a table of its own, whose numbers stand for it."""
        self._cleared_bytes = self._expected = 0

    @classmethod
    def of(cls, keys: Keys, doing: str = "looking up values") -> KeyTable:
        table = cls(doing)
        table.add(keys)
        return table

    def __len__(self) -> int:
        return 0 if self._table is None else len(self._table)

    def expect(self, count: int) -> None:
        """Say before the first `add` that there will be about so many keys, which spares the table its growing."""
        self._expected = count

    def add(self, keys: Keys, found: Indices | None = None) -> Indices:
        """Each row's number. `found` is what `find` gave for them, perhaps on another thread, and is filled in."""
        table = self._started(keys) if self._table is None else self._table
        if found is not None and found.min(initial=0) != ABSENT:
            return found
        numbers = np.full(len(keys[0]), ABSENT) if found is None else found
        arrays = self._arrays(keys, adds=True)
        if not len(table) and len(keys) == 1 and not self._inner and (window := _dense_range(keys[0])):
            table.open_window(window.start, len(window), keys[0].dtype.kind == "f")
        self._require_room(table, len(numbers), len(arrays[0]) if len(arrays) == 2 else 0)
        table.add(*arrays, numbers)  # type: ignore[call-overload]
        return numbers

    def find(self, keys: Keys) -> Indices:
        """Each row's number, or ABSENT."""
        if self._table is None:
            return np.full(len(keys[0]), ABSENT)
        numbers = np.empty(len(keys[0]), np.int64)
        self._table.find(*self._arrays(keys, adds=False), numbers)  # type: ignore[call-overload]
        return numbers

    def has(self, keys: Keys) -> Mask:
        return np.asarray(self.find(keys) != ABSENT)

    def find_one(self, key: bytes | int) -> int:
        """`find` for one key of one column: a text as UTF-8, an integer, or a time as the count of its unit."""
        if self._table is None:
            return ABSENT
        return self._table.find_text(key) if isinstance(key, bytes) else self._table.find_word(key & _ALL_BITS)

    def keys(self) -> list[TextColumn | Array]:
        """A copy of the distinct keys, in the order of their numbers. Something must have been added, if no rows."""
        table = self._table
        assert table is not None
        require_memory(16 * len(table) * len(self._dtypes) + table.text_bytes, self._what(len(table)), self._remedy)
        if self._is_one_text:
            texts = TextColumn(np.empty(table.text_bytes, np.uint8), np.empty(len(table), np.int64))
            table.copy_texts(texts.text, texts.ends)
            return [texts]
        words = np.empty((len(table), len(self._dtypes)), np.uint64)
        table.copy_words(words)
        return [self._column_of(words[:, at], at) for at in range(len(self._dtypes))]

    @property
    def _is_one_text(self) -> bool:
        return len(self._dtypes) == 1 and self._dtypes[0].hasobject

    def _started(self, keys: Keys) -> kernels.HashTable:
        self._dtypes = [column.dtype for column in keys]
        for at, dtype in enumerate(() if self._is_one_text else self._dtypes):
            if dtype.hasobject or _is_wider_than_a_word(dtype):
                self._inner[at] = KeyTable(self._doing, self._remedy)
        table = kernels.HashTable(0 if self._is_one_text else len(keys))
        self._require_room(table, self._expected, 0)
        table.reserve(self._expected)
        self._table, self._cleared_bytes = table, 0
        return table

    def _arrays(self, keys: Keys, adds: bool) -> tuple[Any, ...]:
        """The keys as the kernel takes them."""
        if [column.dtype for column in keys] != self._dtypes:
            raise TypeError(f"these keys are not of the table's types, {self._dtypes}")
        if isinstance(first := keys[0], TextColumn) and len(keys) == 1:
            return first.text, first.ends
        if len(keys) == 1 and first.dtype.kind in "iumM" and first.dtype.itemsize == 8 and first.dtype.isnative:
            return (np.ascontiguousarray(values_of(first)).view(np.uint64).reshape(-1, 1),)
        words = np.empty((len(first), len(keys)), np.uint64)
        for at, column in enumerate(keys):
            if (inner := self._inner.get(at)) is not None:
                texts = column if isinstance(column, TextColumn) else TextColumn.of(map(str, values_of(column) + 0))
                column = inner.add([texts]) if adds else inner.find([texts])
            kernels.fill_words(_plain_numbers(values_of(column)), words, at)
        return (words,)

    def _column_of(self, words: Array, at: int) -> TextColumn | Array:
        dtype = self._dtypes[at]
        if at not in self._inner:
            return words.view({"f": np.float64, "u": np.uint64}.get(dtype.kind, np.int64)).astype(
                dtype, "C", copy=False
            )
        texts = self._inner[at].keys()[0]
        assert isinstance(texts, TextColumn)
        texts = texts.read(words.astype(np.int64))
        return texts if dtype.hasobject else np.array([dtype.type(text) for text in texts.values], dtype)

    def _require_room(self, table: kernels.HashTable, keys: int, text: int) -> None:
        if (most := table.bytes_with(keys, text)) > max(self._cleared_bytes, _HEADROOM):
            require_memory(most + _HEADROOM - table.bytes_with(0, 0), self._what(len(table) + keys), self._remedy)
            self._cleared_bytes = table.bytes_with(0, 0) + _HEADROOM

    def _what(self, count: int) -> str:
        return f"{self._doing}, with some {count:,} different values,"


def _dense_range(column: KeyColumn) -> range | None:
    """The whole numbers around a sample of the first keys, if a slot for each takes about what a hash table would."""
    if len(column) < _LEAST_DENSE_ROWS or column.dtype.kind not in "iuf":
        return None
    sample = values_of(column)[:: len(column) // _SAMPLED_KEYS].astype(np.float64)
    sample = sample[np.abs(sample) < 2**53]
    if not len(sample) or (sample != np.floor(sample)).any():
        return None
    low, high = int(sample.min()), int(sample.max())
    spare = (high - low) // 4 + _SAMPLED_KEYS
    return range(low - spare, high + spare) if high - low < min(8 * len(column), _MOST_DENSE_KEYS) else None


def _is_wider_than_a_word(dtype: DType) -> bool:
    return dtype.kind == "c" or dtype.itemsize > 8


def values_of(column: KeyColumn) -> Array:
    return column if isinstance(column, np.ndarray) else column.values


def _plain_numbers(values: Array) -> Array:
    """Values in a dtype and a layout that the kernels know."""
    if not values.dtype.isnative or not values.flags.aligned:
        values = values.astype(values.dtype.newbyteorder("="))
    return values.view({"M": np.int64, "m": np.int64, "b": np.uint8}.get(values.dtype.kind, values.dtype))


def rows_of(keys: Keys, rows: Indices) -> list[KeyColumn]:
    """A copy of some rows of these keys."""
    return [column[rows] if isinstance(column, np.ndarray) else column.read(rows) for column in keys]


class Tally:
    """How often each number of a `KeyTable` has come."""

    def __init__(self) -> None:
        self._counts, self._size = np.zeros(0, np.int64), 0

    def add(self, numbers: Indices, size: int) -> None:
        """Count some rows' numbers, which are all below `size`."""
        if size > len(self._counts):
            require_memory(16 * size, f"counting {size:,} different values", "work on each of m.shards(size=...)")
            earlier, self._counts = self.counts, np.zeros(2 * size, np.int64)
            self._counts[: len(earlier)] = earlier
        self._size = size
        kernels.tally(numbers, self._counts)

    @property
    def counts(self) -> Indices:
        return self._counts[: self._size]


# ---- The order of rows by their keys: stable, rising, exact, and with missing values last.


def sorting_order(keys: Keys) -> Indices:
    """The order that sorts the rows, by the first column first. Texts go by their code points, as `str` does."""
    return order_by_ranks(map(key_ranks, reversed(keys)), len(keys[0]))


def order_by_ranks(ranks: Iterable[Ranks], rows: int) -> Indices:
    """The order that sorts by some columns of ranks, of which the last counts most.

    This is a least-significant-digit radix sort with very long digits. A digit and the row's place share a word, so
    NumPy's fastest sort, which is not stable, gives a stable order.
    """
    places = np.arange(rows, dtype=np.uint64)
    place_bits, order = np.uint64(rows.bit_length()), None
    for digits in _digits(ranks, 64 - int(place_bits)):
        words = digits if order is None else digits[order]
        words <<= place_bits
        words |= places
        words.sort()
        words &= (np.uint64(1) << place_bits) - np.uint64(1)
        order = words.view(np.int64) if order is None else order[words.view(np.int64)]
    return places.view(np.int64) if order is None else order


def key_ranks(column: KeyColumn) -> Ranks:
    """Unsigned integers that compare as the column's values do, with missing ones last."""
    if isinstance(column, TextColumn):
        return text_ranks(column).view(np.uint64)
    values = values_of(column)
    if _is_wider_than_a_word(values.dtype):
        return np.unique(values, return_inverse=True)[1].view(np.uint64)
    unsigned = np.dtype(f"u{values.itemsize}")
    sign, bits = unsigned.type(1 << (8 * values.itemsize - 1)), _plain_numbers(np.array(values)).view(unsigned)
    if values.dtype.kind in "ub":
        return bits
    if values.dtype.kind != "f":
        bits ^= sign
        if values.dtype.kind != "i" or (isinstance(column, NumberColumn) and column.has_gaps):
            bits -= unsigned.type(1)  # the lowest int64 marks a gap, which wraps to the end
        return bits
    # The magnitude counts down from the middle, or up, so that -0.0 equals 0.0.
    ranks: Ranks = np.where(bits >= sign, -bits, bits | sign)
    ranks[np.isnan(bits.view(f"f{values.itemsize}"))] = np.iinfo(unsigned).max
    return ranks


def text_ranks(texts: TextColumn) -> Indices:
    """Each text's place among the distinct ones, from 0. An empty text is the first, and a missing one the last."""
    require_memory(len(texts) * _SORTING_BYTES_A_TEXT, f"sorting {len(texts):,} texts", "take fewer rows at a time")
    ranks, is_missing, is_empty = np.zeros(len(texts), np.int64), texts.is_missing(), texts.is_empty()
    rows = np.flatnonzero(~(is_missing | is_empty))
    ranks[is_missing] = kernels.rank_texts(texts.text, texts.ends, rows, int(is_empty.any()), ranks)
    return ranks


def _digits(keys: Iterable[Ranks], size: int) -> Iterator[NDArray[np.uint64]]:
    """The bits in which the keys differ, from the least significant on, `size` at a time."""
    digit, filled = np.empty(0, np.uint64), 0
    for ranks in filter(len, keys):
        rest = ranks.astype(np.uint64, copy=False) - np.uint64(ranks.min())
        used = int(np.bitwise_or.reduce(rest))
        lowest = max((used & -used).bit_length() - 1, 0)
        while lowest < used.bit_length():
            count = min(used.bit_length() - lowest, size - filled)
            piece = rest >> np.uint64(lowest)
            piece &= np.uint64((1 << count) - 1)
            digit = digit | (piece << np.uint64(filled)) if filled else piece
            lowest, filled = lowest + count, (filled + count) % size
            if not filled:
                yield digit
    if filled:
        yield digit
