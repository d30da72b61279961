"""Categories that differ only in letter case, spaces or Unicode form."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Array, Indices, quoted
from mmapmatrix._view.groups import codes_of

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SPACES_TO_DROP = re.compile(r"(?<!\d) | (?!\d)")  # "1 23" is not "12 3"
_LIKE_BASE_62 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*(\d[A-Za-z]|[a-z][A-Z](?![a-z]{2})))[\w+/=-]+")
_LONGEST_SYMBOL = 2  # letters, up to which the case often has a meaning, as in the genotypes AA, Aa and aa
_SAMPLED_TEXTS = 200


class Spelling(NamedTuple):
    code: int
    rows: int
    first_row: int


def look_alikes(texts: Sequence[str]) -> list[list[int]]:
    """The codes of each set of texts that differ only so. In a column of random keys the case tells texts apart."""
    rough = [
        (text if text.isascii() and text.isprintable() else _bare(text)).replace(" ", "").casefold() for text in texts
    ]
    if len(counts := Counter(rough)) == len(texts):
        return []
    sample = texts[:: len(texts) // _SAMPLED_TEXTS + 1]
    has_keys = len(sample) >= 50 and 5 * sum(bool(_LIKE_BASE_62.fullmatch(text)) for text in sample) >= len(sample)
    codes_by_form = defaultdict(list)
    for code in (code for code, form in enumerate(rough) if counts[form] > 1):
        form = _with_case(texts[code])
        codes_by_form[form if has_keys else form.casefold()].append(code)
    return [codes for codes in codes_by_form.values() if len(codes) > 1]


def _bare(text: str) -> str:
    """A text in one Unicode form, with single spaces between its words and none around them."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))).split())


def _with_case(text: str) -> str:
    bare = _bare(text)
    return _SPACES_TO_DROP.sub("", bare) if " " in bare else bare


@dataclass(frozen=True)
class SpellingCounter:
    """Counts the look-alikes of a column that has more categories than a profile keeps the counts of."""

    codes: Indices
    slots: Indices
    """For each code, and last for a missing one, its place in `codes` or -1."""

    @classmethod
    def of(cls, sets: list[list[int]], categories: int) -> SpellingCounter:
        codes, slots = np.concatenate(sets), np.full(categories + 1, -1)
        slots[codes] = np.arange(len(codes))
        return cls(codes, slots)

    def measure(self, column: Array) -> Indices:
        """For each of `codes`: how many of these rows have it, and in a second row the first that does."""
        slots = self.slots.take(codes_of(column, len(self.slots) - 1), mode="wrap")
        rows = np.flatnonzero(slots >= 0)
        first_rows = np.full(len(self.codes), len(column))
        np.minimum.at(first_rows, slots[rows], rows)
        return np.array([np.bincount(slots[rows], minlength=len(self.codes)), first_rows])

    @staticmethod
    def merge(earlier: Indices, later: Indices, earlier_rows: int) -> Indices:
        return np.array([earlier[0] + later[0], np.where(earlier[0] > 0, earlier[1], later[1] + earlier_rows)])


def in_use(sets: list[list[int]], spellings: Sequence[Spelling], texts: Sequence[str]) -> list[list[Spelling]]:
    """The sets of which the rows have several spellings, each from its commonest, and the worst set first."""
    by_code = {spelling.code: spelling for spelling in spellings if spelling.rows}
    used = (sorted((by_code[it] for it in codes if it in by_code), key=lambda it: -it.rows) for codes in sets)
    found = [each for each in used if len(each) > 1 and not _are_symbols(each, texts)]
    return sorted(found, key=lambda each: -sum(spelling.rows for spelling in each[1:]))


def _are_symbols(spellings: list[Spelling], texts: Sequence[str]) -> bool:
    """Whether these are very short, differ in their case, and are too common to be slips."""
    forms = {_with_case(texts[spelling.code]) for spelling in spellings}
    is_short = len(forms) == len(spellings) and max(map(len, forms)) <= _LONGEST_SYMBOL
    return is_short and 10 * spellings[1].rows >= spellings[0].rows


def told_apart(texts: Sequence[str], spell: Callable[[str], str] = quoted) -> list[str]:
    """Some texts in quotes, with escapes where they would otherwise look the same."""
    look_same = len({unicodedata.normalize("NFKC", text) for text in texts}) < len(texts)
    return [spell(text).encode("ascii", "backslashreplace").decode() if look_same else spell(text) for text in texts]
