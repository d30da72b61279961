"""How texts compare. A category's code is only storage: equality and order go by its text."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property, listed, quoted
from mmapmatrix._table.categories import codes_by_text, recode
from mmapmatrix._table.natural_order import ranks_of
from mmapmatrix._table.side_columns import TextColumn

_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,9})?\s*", re.ASCII)
_SORTABLE_TIME = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+Z?)?)?")
_YEAR, _MONTH_NUMBER = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_MONTH = re.compile(
    rf"({_MONTH_NAME}|q[1-4](?!\d))[ ,'/-]*({_YEAR}|\d\d)|{_MONTH_NUMBER}[/-]{_YEAR}|{_YEAR}[ /-]{_MONTH_NAME}"
    rf"|{_YEAR}-(0[1-9]|1[0-2])",
    re.IGNORECASE,
)
"""A month or a quarter with its year, which no table's column is read as unless `parse_dates` names it."""
_SAMPLED_TEXTS = 256
_MOST_SEARCHES = _KEPT_BOUNDS = 8


def spelled_number(text: str) -> Decimal | None:
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def refuse_dates(name: str, texts: Iterable[str], allows_iso: bool = True) -> None:
    """Refuse to order texts that spell dates or months. In ISO's order they are allowed, as those sort as time does."""
    from mmapmatrix._table.cells import PLAIN, census_of  # late, as they bring in the planner
    from mmapmatrix._table.evidence import trait

    some = [text for text, _ in zip(filter(None, texts), range(_SAMPLED_TEXTS), strict=False)]
    is_date = census_of(TextColumn.of(some), PLAIN)[1] & np.uint64(trait.TIME) != 0
    dates = [text for text, passes in zip(some, is_date, strict=True) if passes or _MONTH.fullmatch(text)]
    if 2 * len(dates) > len(some) and not (allows_iso and all(map(_SORTABLE_TIME.fullmatch, dates))):
        raise ValueError(
            f"{quoted(name)} holds dates as text, such as {quoted(dates[0])}, and text does not run as time does; "
            f"convert with parse_dates=[{quoted(name)}], and with dayfirst or date_format if it asks for them, "
            "or list its texts in their order in categorical"
        )


class CategoryOrder:
    """The categories of one column. With `is_listed_in_order` their list is their order, and else that is natural."""

    def __init__(self, name: str, texts: Sequence[str], is_listed_in_order: bool) -> None:
        self.name, self.texts, self.is_listed_in_order = name, texts, is_listed_in_order
        self._searched: dict[str, int | None] = {}
        self._signs: dict[str | Decimal, _Signs] = {}
        self._codes_in: WeakKeyDictionary[CategoryOrder, Indices] = WeakKeyDictionary()
        self._ranks_beside: WeakKeyDictionary[CategoryOrder, tuple[Indices, Indices]] = WeakKeyDictionary()

    @cached_property
    def ranks(self) -> Indices:
        """The place of each code in the order."""
        return np.arange(len(self.texts)) if self.is_listed_in_order else ranks_of(self.texts)

    @property
    def in_order(self) -> tuple[str, ...]:
        return tuple(np.array(self.texts, object)[np.argsort(self.ranks)])

    def ranks_among(self, codes: Indices) -> Indices:
        """Numbers that rise with the order, for some distinct codes. A few do not pay for ordering all the texts."""
        if self.is_listed_in_order:
            return codes
        if "ranks" in vars(self) or 2 * len(codes) >= len(self.texts):
            return self.ranks[codes]
        return ranks_of(list(map(self.texts.__getitem__, codes.tolist())))

    def require_meaning(self) -> None:
        """Refuse to sort, slice or cut by an order that would mislead."""
        if not self.is_listed_in_order:
            refuse_dates(self.name, self.texts)

    def codes_of(self, value: Any, must_exist: bool = False) -> list[int]:
        """The codes of a text, or of the texts that spell a number."""
        if not isinstance(value, str | numbers.Real | Decimal | np.bool_):
            raise TypeError(f"{quoted(self.name)} holds categories, so it cannot be compared with {value!r}")
        is_word = isinstance(value, str | bool | np.bool_)
        codes = self._codes_of_text(str(value)) if is_word else self._codes_of_number(self._as_number(value))
        if not codes and (must_exist or isinstance(value, bool | np.bool_)):
            shown = quoted(value) if isinstance(value, str) else value
            raise ValueError(f"{quoted(self.name)} has no category {shown}; it has {listed(self.texts)}")
        return codes

    def signs_against(self, bound: Any) -> Callable[[Array], Array]:
        """A function of codes that gives -1, 0 or 1 as each one's text is below, at or above a bound.

        It gives NaN for a missing value, and for a word where the bound is a number.
        """
        self.require_meaning()
        if self.is_listed_in_order and (isinstance(bound, str) or not self.spells_numbers):
            rank = self.codes_of(bound, must_exist=True)[0]
            return lambda codes: np.sign(np.asarray(codes, np.float64) - rank)
        key = str(bound) if isinstance(bound, str) else self._as_number(bound)
        if (signs := self._signs.get(key)) is None:
            if len(self._signs) >= _KEPT_BOUNDS:
                self._signs.clear()
            signs = self._signs[key] = _Signs(self.texts, key)
        return signs.of

    @cached_property
    def spells_numbers(self) -> bool:
        return any(map(_DECIMAL.fullmatch, self.texts))

    def as_numbers(self) -> Array:
        """The number that each text spells, or NaN."""
        return self._numbers

    def codes_in(self, other: CategoryOrder) -> Indices:
        """The code that each of our texts has in another column, or a negative number."""
        if other not in self._codes_in:
            self._codes_in[other] = recode(self.texts, other._codes)
        return self._codes_in[other]

    def ranks_beside(self, other: CategoryOrder) -> tuple[Indices, Indices]:
        """The ranks of our codes and of another column's, in one order of the texts of both."""
        if other.texts is self.texts:
            return self.ranks, self.ranks
        if other not in self._ranks_beside:
            every = list(dict.fromkeys([*self.texts, *other.texts]))
            ranks = np.arange(len(every)) if self.is_listed_in_order else ranks_of(every)
            self._ranks_beside[other] = ranks[: len(self.texts)], ranks[recode(other.texts, codes_by_text(every))]
        return self._ranks_beside[other]

    def _as_number(self, value: Any) -> Decimal:
        if not isinstance(value, numbers.Real | Decimal) or (self.texts and not self.spells_numbers):
            raise TypeError(
                f"{quoted(self.name)} holds the categories {listed(self.texts)}, so compare it with one of those, and "
                f"not with {value}; numpy.asarray gives its codes"
            )
        return Decimal(str(value))

    def _codes_of_text(self, text: str) -> list[int]:
        """Search the list for the first few texts, since a dict of them all costs as much as dozens of searches."""
        if text not in self._searched and len(self._searched) < _MOST_SEARCHES:
            try:
                self._searched[text] = self.texts.index(text)
            except ValueError:
                self._searched[text] = None
        code = self._searched[text] if text in self._searched else self._codes.get(text)
        return [] if code is None else [code]

    def _codes_of_number(self, number: Decimal) -> list[int]:
        """Several numbers may round to one float, so the texts that have it are compared exactly."""
        if number.is_nan():
            return []
        floats, codes = self._by_number
        near = codes[floats.searchsorted(float(number)) : floats.searchsorted(float(number), "right")]
        return sorted(code for code in near.tolist() if Decimal(self.texts[code]) == number)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return codes_by_text(self.texts)

    @cached_property
    def _numbers(self) -> Array:
        joined = "".join(self.texts)
        if joined.isascii() and joined.isdigit() and all(self.texts):
            return np.fromiter(map(float, self.texts), np.float64, len(self.texts))
        return np.array([float(text) if _DECIMAL.fullmatch(text) else np.nan for text in self.texts], np.float64)

    @cached_property
    def _by_number(self) -> tuple[Array, Array]:
        codes = np.argsort(self._numbers)
        return self._numbers[codes], codes


class _Signs:
    """How texts compare with one bound. Each is compared when its code is first met, as most may never be."""

    _UNKNOWN, _UNORDERED = 0, 4  # beside them stand the signs, plus 2

    def __init__(self, texts: Sequence[str], bound: str | Decimal) -> None:
        self._texts, self._bound = texts, bound
        self._known = np.zeros(len(texts), np.int8)

    def of(self, codes: Array) -> Array:
        if (is_new := by_code(self._known, codes, self._UNORDERED) == self._UNKNOWN).any():
            new = np.unique(np.asarray(codes)[is_new]).astype(np.intp)
            self._known[new] = self._compared([self._texts[code] for code in new.tolist()])
        return np.array([0, -1, 0, 1, np.nan], np.float32)[by_code(self._known, codes, self._UNORDERED)]

    def _compared(self, texts: list[str]) -> Any:
        if isinstance(bound := self._bound, str):
            ranks = ranks_of([bound, *texts])
            return 2 + np.sign(ranks[1:] - ranks[0])
        spelled = [None] * len(texts) if bound.is_nan() else map(spelled_number, texts)
        return [self._UNORDERED if it is None else 2 + (it > bound) - (it < bound) for it in spelled]


def by_code(table: Array, codes: Array, missing: Any) -> Array:
    """Each code's entry in `table`, and `missing` for NaN."""
    codes = np.asarray(codes)
    dtype = np.result_type(table.dtype, np.asarray(missing).dtype)
    if not len(table):
        return np.full(codes.shape, missing, dtype)
    if (is_present := codes >= 0).all():
        return np.asarray(table.take(codes.astype(np.intp)), dtype)
    entries = np.asarray(table.take(np.where(is_present, codes, 0).astype(np.intp)), dtype)
    entries[~is_present] = missing
    return entries
