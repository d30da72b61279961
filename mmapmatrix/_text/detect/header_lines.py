"""What a line near the top of a table could be: a level of names, units, or the name of the index."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from mmapmatrix._base import Array, cached_property
from mmapmatrix._table.option_checks import SPACES
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.head import is_sentence
from mmapmatrix._text.detect.numeric_names import are_years_above_other_numbers, counts_in
from mmapmatrix._text.detect.sample import EMPTY, MISSING, TEXT, Sample, is_number
from mmapmatrix._text.detect.units import are_units, is_unit

MOST_LINES = 6
_MOST_JUDGED_CELLS = 1024
_NEARLY_A_NUMBER = re.compile(r"^\s*[-+]?\d+\w?$|\d[.,]|[.,]\d")


class HeaderLines:
    """`top` is the place of the first row among the sample's content, were the header one line."""

    def __init__(self, sample: Sample, top: int) -> None:
        self._sample, self._top = sample, top

    def rows(self, start: int, stop: int) -> list[int]:
        """Of the records that would be rows."""
        return list(self._sample.content[self._top + start : self._top + stop].tolist())

    def has_rows_below(self, record: int, count: int) -> bool:
        return bool(
            np.count_nonzero(self._sample.numbers[self._sample.content[self._sample.content > record]])
            >= count
        )

    def levels_above(self, record: int) -> list[int]:
        """The lines right above it that have the table's width, and are no titles."""
        sample, levels = self._sample, list[int]()
        for above in sample.content[sample.content < record][::-1][:MOST_LINES].tolist():
            is_title = sample.filled[above] < 2 or not self.fits(above) or is_sentence(sample, above)
            if is_title or (sample.dialect.sep == SPACES and levels):
                break
            levels.insert(0, above)
        return levels

    def names_index(self, record: int) -> bool:
        """Such as `city,,`: words above the labels, and nothing above the numbers."""
        sample = self._sample
        filled = sample.filled[record]
        if not filled < sample.counts[record] or (sample.looks_of(record)[:filled] != TEXT).any():
            return False
        return self.fits(record) and not any(text[:1].isdigit() for text in self.texts(record)[:filled])

    def is_sure_index_name(self, record: int, top: int) -> bool:
        """It is the only word above dates or ids, or the names above it repeat."""
        return self.repeats(top) or all(self.texts(row)[0][:1].isdigit() for row in self.after(record))

    def has_only_text(self, record: int) -> bool:
        """Above the numbers. It may be text such as `25%` or `7203.T`."""
        return bool((self._looks_over_numbers(record) == TEXT).any() and not self._sample.numbers[record])

    def _looks_over_numbers(self, record: int) -> Array:
        looks = self._sample.looks_of(record)[: len(self.is_numeric)]
        return np.asarray(looks[np.array(self.is_numeric[: len(looks)], bool)])

    def is_words(self, record: int) -> bool:
        """Nothing above the numbers is a number, or is meant as one."""
        looks = self._looks_over_numbers(record)
        if is_number(looks).any() or not (looks == TEXT).any() or not self.fits(record):
            return False
        texts = (
            text for text in self.over_numbers(record)[:256] if text not in ("", "-") and not is_unit(text)
        )
        return all(lookalikes.is_word(text) and not _NEARLY_A_NUMBER.search(text) for text in texts)

    def is_units(self, record: int) -> bool:
        if not self.is_words(record):
            return False
        if not are_units(texts := self.over_numbers(record)):
            return (
                set(texts) == {"-"} and not self.is_numeric[0] and not self.texts(record)[0]
            )  # none has a unit
        filled = list(filter(None, texts))
        return len(filled) > 1 or len(filled[0]) > 1 or not filled[0].isalpha()  # a lone letter is a slip

    def is_level(self, record: int, top: int) -> bool:
        """`absent,absent` is a row with an unknown missing value, unless the names above need it."""
        if not self.is_words(record) or self.texts(record) == self.texts(top):
            return False
        looks = self._looks_over_numbers(record)
        words = [text for text, look in zip(self.over_numbers(record), looks, strict=False) if look == TEXT]
        if set(words) == {"-"}:
            return False
        is_needed = self.repeats(top) or bool(self.names_index((self.after(record) or [record])[0]))
        has_no_label = not self.is_numeric[0] and not self.texts(record)[0]
        return (
            len(set(words)) > 1
            or (is_needed and len(words) > 1)
            or (has_no_label and not (looks == MISSING).any())
        )

    def is_numeric_level(self, record: int, top: int, last: int, is_alone: bool = False) -> bool:
        """Such as `year,2001,2002`. `is_alone` says that no name of the index follows to confirm it."""
        sample = self._sample
        if not sample.numbers[record] or not self.fits(record):
            return False
        numbers, rows = counts_in(sample, record), self.after(last)
        corner = sample.looks_of(record)[0]
        is_years = corner == TEXT and are_years_above_other_numbers(
            sample, sorted(set(numbers)), rows, least=1
        )
        if is_alone:
            is_unlabelled = corner == EMPTY == sample.looks_of(top)[0] and all(
                self.texts(row)[0] for row in rows
            )
            return is_years or (is_unlabelled and bool(numbers))
        below = sample.content[sample.content > last]
        has_empty_rows = bool((sample.filled[below] <= sample.filled[last]).any())
        is_counts = bool(numbers) and len(numbers) == sample.numbers[record]
        is_marked = self.repeats(top) and (is_counts or not has_empty_rows)
        return corner in (EMPTY, TEXT) and (is_marked or (is_years and sample.looks_of(top)[0] == EMPTY))

    def after(self, record: int) -> list[int]:
        return list(self._sample.content[self._sample.content > record][:3].tolist())

    def repeats(self, record: int, or_has_gaps: bool = False) -> bool:
        texts = self.texts(record)[1 : self._sample.width]
        filled = list(filter(None, self.texts(record)))
        return len(set(filled)) < len(filled) or (or_has_gaps and not all(texts[: len(self.is_numeric) - 1]))

    def fits(self, record: int) -> bool:
        sample = self._sample
        return bool(sample.filled[record] <= sample.width and sample.counts[record] >= len(self.is_numeric))

    def texts(self, record: int, most: int | None = _MOST_JUDGED_CELLS) -> list[str]:
        return [text.strip() for text in self._sample.strings(self._sample.cells_of(record)[:most])]

    def over_numbers(self, record: int) -> Sequence[str]:
        return list(itertools.compress(self.texts(record), self.is_numeric))

    @cached_property
    def is_numeric(self) -> list[bool]:
        """For each field up to the last that a row fills."""
        sample = self._sample
        rows = sample.content[self._top :]
        rows = rows[(sample.counts[rows] == sample.width) & (sample.numbers[rows] > 0)][-64:]
        looks = sample.looks[sample.grid(rows, sample.width)]
        is_numeric = (looks == TEXT).sum(axis=0) <= is_number(looks).sum(axis=0)
        return list(is_numeric[: sample.filled[rows].max(initial=1)].tolist()) or [True]
