"""How texts compare. A category's code is only storage: equality and order go by its text."""

import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, cached_property, listed, quoted
from mmapmatrix._table.categories import codes_by_text
from mmapmatrix._table.side_columns import TextColumn

_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,9})?\s*", re.ASCII)
_DIGITS = re.compile(r"([0-9]+)")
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


def spelled_number(text: str) -> Decimal | None:
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def natural_key(text: str) -> tuple[Any, ...]:
    """Numbers come first, by value. Other texts follow in any letter case, with `a2` before `a10`."""
    if (number := spelled_number(text)) is not None:
        return 0, number, text
    pieces = _DIGITS.split(text.casefold())
    return 1, [Decimal(piece) if at % 2 else piece for at, piece in enumerate(pieces)], text


def ranks_of(texts: Sequence[str], key: Callable[[str], Any] = natural_key) -> Indices:
    """The place of each text among the distinct ones in order."""
    rank_of = codes_by_text(sorted(set(texts), key=key))
    return np.fromiter(map(rank_of.__getitem__, texts), np.int64, len(texts))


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

    @cached_property
    def ranks(self) -> Indices:
        """The place of each code in the order."""
        return np.arange(len(self.texts)) if self.is_listed_in_order else ranks_of(self.texts)

    @property
    def in_order(self) -> tuple[str, ...]:
        return tuple(self.texts[code] for code in np.argsort(self.ranks).tolist())

    def require_meaning(self) -> None:
        """Refuse to sort, slice or cut by an order that would mislead."""
        if not self.is_listed_in_order:
            refuse_dates(self.name, self.texts)

    def codes_of(self, value: Any, must_exist: bool = False) -> list[int]:
        """The codes of a text, or of the texts that spell a number."""
        if not isinstance(value, str | numbers.Real | Decimal | np.bool_):
            raise TypeError(f"{quoted(self.name)} holds categories, so it cannot be compared with {value!r}")
        is_word = isinstance(value, str | bool | np.bool_)
        if is_word:
            codes = [self._codes[str(value)]] if str(value) in self._codes else []
        else:
            codes = self._codes_by_number.get(self._as_number(value), [])
        if not codes and (must_exist or isinstance(value, bool | np.bool_)):
            shown = quoted(value) if isinstance(value, str) else value
            raise ValueError(f"{quoted(self.name)} has no category {shown}; it has {listed(self.texts)}")
        return codes

    def compared(self, compare: Callable[[Any, Any], Any], bound: Any) -> Mask:
        """For each code, whether its text is below or above a bound, as `compare` asks."""
        self.require_meaning()
        if self.is_listed_in_order and (isinstance(bound, str) or not self._codes_by_number):
            return np.asarray(compare(self.ranks, self.codes_of(bound, must_exist=True)[0]))
        if not isinstance(bound, str):
            number, passes = self._as_number(bound), np.zeros(len(self.texts), bool)
            for own, codes in self._codes_by_number.items() if not number.is_nan() else ():
                passes[codes] = compare(int(own.compare(number)), 0)
            return passes
        theirs = natural_key(bound)
        signs = [(ours > theirs) - (ours < theirs) for ours in map(natural_key, self.texts)]
        return np.asarray(compare(np.array(signs, np.int64), 0))

    @property
    def spells_numbers(self) -> bool:
        return bool(self._codes_by_number)

    def as_numbers(self) -> Array:
        """The number that each text spells, or NaN."""
        values = np.full(len(self.texts), np.nan)
        for number, codes in self._codes_by_number.items():
            values[codes] = float(number)
        return values

    def _as_number(self, value: Any) -> Decimal:
        if not isinstance(value, numbers.Real | Decimal) or (self.texts and not self.spells_numbers):
            raise TypeError(
                f"{quoted(self.name)} holds the categories {listed(self.texts)}, so compare it with one of those, and "
                f"not with {value}; numpy.asarray gives its codes"
            )
        return Decimal(str(value))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return codes_by_text(self.texts)

    @cached_property
    def _codes_by_number(self) -> dict[Decimal, list[int]]:
        found: dict[Decimal, list[int]] = {}
        for code, text in enumerate(self.texts):
            if (number := spelled_number(text)) is not None:
                found.setdefault(number, []).append(code)
        return found


def by_code(table: Array, codes: Array, missing: Any) -> Array:
    """Each code's entry in `table`, and `missing` for NaN."""
    codes = np.asarray(codes)
    return np.append(table, missing)[np.where(codes == codes, codes, -1).astype(np.intp)]
