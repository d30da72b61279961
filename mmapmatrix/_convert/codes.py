"""The codes of a categorical column that does not come from text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import quoted
from mmapmatrix._store.casting import Unfit
from mmapmatrix._text.vocabularies import code_limit

MISSING = -1
_UNSEEN = -2
_WIDEN = "choose a wider dtype, or leave the column out with exclude"


@dataclass(frozen=True)
class Words:
    """One batch of a column: each row's place in `distinct`, or MISSING."""

    distinct: Sequence[str]
    places: NDArray[np.integer[Any]]


def distinct_values(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The values other than NaN, by first appearance, and each row's place among them."""
    is_present = values == values
    distinct, first, inverse = np.unique(values[is_present], return_index=True, return_inverse=True)
    order = np.argsort(first)
    places = np.full(len(values), MISSING, np.intp)
    places[is_present] = np.argsort(order)[inverse]
    return distinct[order], places


def spelled(values: NDArray[Any]) -> Words:
    """Numbers as categories. 3.0 is "3", as it would be in a column of integers."""
    distinct, places = distinct_values(values)
    is_float = values.dtype.kind == "f"
    return Words([str(int(x) if is_float and float(x).is_integer() else x) for x in distinct], places)


def require_room(name: str, count: int, dtype: np.dtype[Any]) -> None:
    if count > code_limit(dtype):
        raise ValueError(f"{quoted(name)} has {count:,} categories, too many for {dtype}; {_WIDEN}")


class Codes:
    """Starts from `known` and, unless it is fixed, grows by first appearance. Takes the batches in order."""

    def __init__(self, known: Sequence[str], is_fixed: bool, dtype: np.dtype[Any]) -> None:
        self._codes = {word: code for code, word in enumerate(known)}
        self._is_fixed = is_fixed
        self._dtype = dtype
        self._limit = code_limit(dtype)

    def __len__(self) -> int:
        return len(self._codes)

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(self._codes)

    def encode(self, words: Words, column: int) -> tuple[NDArray[Any], int]:
        """The codes in the dtype, and how many values a fixed list lacks. Raises Unfit, at `column`."""
        known = self._codes
        if self._is_fixed:
            table = [known.get(word, _UNSEEN) for word in words.distinct]
        else:
            table = [known.setdefault(word, len(known)) for word in words.distinct]
        codes = np.array([*table, MISSING], np.int64)[words.places]
        if len(known) > self._limit:
            reason = f"there are more categories than the {self._limit:,} that {self._dtype} can number"
            raise Unfit(f"{reason}; {_WIDEN}", int((codes >= self._limit).argmax()), column)
        if self._dtype.kind == "f":
            unseen = int(np.count_nonzero(codes == _UNSEEN))
            return np.where(codes < 0, np.nan, codes).astype(self._dtype), unseen
        if (codes < 0).any():
            row = int((codes < 0).argmax())
            what = "this value is missing"
            if codes[row] == _UNSEEN:
                what = f"{quoted(words.distinct[words.places[row]])} is not a category of like"
            raise Unfit(f"{what}, and only a float dtype can hold a missing value", row, column)
        return codes.astype(self._dtype), 0
