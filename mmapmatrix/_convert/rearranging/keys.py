"""The order of rows by their keys: stable, rising, exact, and with missing values last."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, Indices
from mmapmatrix._convert.rearranging.runs import Rows
from mmapmatrix._table.side_columns import Labels, SpelledLabels

Ranks = NDArray[np.unsignedinteger]
"""Whole numbers that compare as the keys do."""


@dataclass(frozen=True)
class Keys:
    columns: tuple[int | None, ...]
    """None stands for the row labels."""
    narrow_kind: int | None = None
    """What spelled labels compare as: one of `NARROW_KINDS`, or text."""

    def order(self, rows: Rows) -> Indices:
        """A radix sort with very long digits.

        A digit and the row's place share a word, so NumPy's fastest sort, which is not stable, gives a stable order.
        """
        places = np.arange(len(rows), dtype=np.uint64)
        place_bits, order = np.uint64(len(rows).bit_length()), None
        for digits in _digits(
            (self._ranks(rows, key) for key in reversed(self.columns)), 64 - int(place_bits)
        ):
            words = digits if order is None else digits[order]
            words <<= place_bits
            words |= places
            words.sort()
            words &= (np.uint64(1) << place_bits) - np.uint64(1)
            order = words.view(np.int64) if order is None else order[words.view(np.int64)]
        return places.view(np.int64) if order is None else order

    def marks(self, rows: Rows) -> Rows:
        """The rows with nothing but their keys."""
        kept = [key for key in self.columns if key is not None]
        return Rows(rows.values[:, kept], rows.labels if None in self.columns else None)

    def of_marks(self) -> "Keys":
        places = itertools.count()
        return Keys(tuple(None if key is None else next(places) for key in self.columns), self.narrow_kind)

    def _ranks(self, rows: Rows, key: int | None) -> Ranks:
        if key is not None:
            return _ranks(np.array(rows.values[:, key]))
        assert rows.labels is not None
        return _ranks(self._label_values(rows.labels))

    def _label_values(self, labels: Labels) -> Array:
        if isinstance(labels, SpelledLabels) and self.narrow_kind is not None:
            narrow = labels.narrowed(self.narrow_kind)
            assert narrow is not None
            return narrow
        return labels.take(np.arange(len(labels)))


def _ranks(values: Array) -> Ranks:
    """`values` is used up."""
    if values.dtype.hasobject:
        texts = values.tolist()
        rank_of = {text: rank for rank, text in enumerate(sorted(set(texts)))}
        return np.fromiter(map(rank_of.__getitem__, texts), np.uint64, len(texts))
    unsigned = np.dtype(f"u{values.itemsize}")
    sign, bits = unsigned.type(1 << (8 * values.itemsize - 1)), values.view(unsigned)
    if values.dtype.kind in "iu":
        return bits ^ sign if values.dtype.kind == "i" else bits
    is_missing = np.isnan(values)
    if values.dtype.kind == "f":  # the size counts down from the middle, or up, so that -0.0 is 0.0
        ranks: Ranks = np.where(bits >= sign, -bits, bits | sign)
    else:
        ranks = bits ^ sign
    ranks -= unsigned.type(1)  # no value has the rank 0, so this frees the highest
    ranks[is_missing] = np.iinfo(unsigned).max
    return ranks


def _digits(keys: Iterable[Ranks], size: int) -> Iterator[NDArray[np.uint64]]:
    """The bits in which the keys differ, from the least important on, so many at a time."""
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
