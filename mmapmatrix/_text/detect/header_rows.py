"""Headers of several rows. Their names are joined with a point, and units are no part of a name.

,sales,sales          levels above the index's name, as pandas writes them: sales.2001 and sales.2002
year,2001,2002
city,,

part,nose,nose        levels: more lines of words under the names. The corner names the levels, so a first
coord,x,y             column that counts from 0 is the labels

time,wind,rain        units: skipped, with whatever stands between them and the rows
s,m/s,mm
,Avg,Tot

x,1.5,oops            a row, if a bad one: it has a number, or only one word
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mmapmatrix._base import Array, Kind, Notice, cached_property, counted, quoted
from mmapmatrix._table.option_checks import INFER, SPACES
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.head import Head, given_lines, is_sentence, titles_notice
from mmapmatrix._text.detect.numeric_names import are_years_above_other_numbers, counts_in
from mmapmatrix._text.detect.sample import EMPTY, MISSING, REAL, TEXT, Sample, is_number
from mmapmatrix._text.detect.units import are_units, cannot_be_names, is_unit

_MOST_LINES = 6
_MOST_JUDGED_CELLS = 1024
_NEARLY_A_NUMBER = re.compile(r"^\s*[-+]?\d+\w?$|\d[.,]|[.,]\d")


def with_header_rows(sample: Sample, head: Head) -> Head:
    """`head` has at most one line of names."""
    header = sample.dialect.options.header
    if header is None or not len(sample.content):
        return head
    lines = _HeaderRows(sample, head)
    if isinstance(header, tuple):
        return lines.declared(given_lines(sample, header))
    if header != INFER:
        return lines.declared_last(header)
    return (
        head
        if lines.are_plain_rows()
        else lines.above_index_name() or lines.under_counts() or lines.under_names() or head
    )


class _HeaderRows:
    def __init__(self, sample: Sample, head: Head) -> None:
        self._sample, self._head = sample, head
        self._top = int(np.searchsorted(sample.content, head.first_row))

    def declared(self, levels: list[int]) -> Head:
        if len(levels) > 2 and self._names_index(levels[-1]):
            return self._joined(levels[:-1], levels[-1], max(levels), is_told=False)
        index_name = next(filter(self._names_index, self._rows(0, 1)), None)
        return self._joined(
            levels, index_name, max(levels) if index_name is None else index_name, is_told=False
        )

    def declared_last(self, number: int) -> Head:
        """With `header=1` of two levels, the index's name is still no row."""
        head = self._head
        if number and head.header is not None and len(self._levels_above(head.header)) > 0:
            for record in filter(self._names_index, self._rows(0, 1)):
                return self._joined([head.header], record, record, is_told=False)
        return head

    def are_plain_rows(self) -> bool:
        """A quick test, which most files pass."""
        sample, rows = self._sample, self._rows(0, _MOST_LINES)
        if not rows or self._top > 1 or not sample.numbers[rows].all():
            return False
        looks = sample.looks_of(rows[0])
        return bool(is_number(looks[:1]).all() or (looks == REAL).any())

    def above_index_name(self) -> Head | None:
        for record in filter(self._names_index, self._rows(0, _MOST_LINES)):
            levels = self._levels_above(record)
            if len(levels) < 2 or levels[0] > self._rows(0, 1)[0] or not self._has_rows_below(record, 1):
                continue
            if any(self._is_level(below, record) for below in self._after(record)[:1]):
                continue  # the header goes on, so this was its line of units
            # A row of missing values looks the same, so the lines above must not pass for a header and rows.
            top = levels[0]
            is_level = (
                self._has_only_text
                if self._is_sure_index_name(record, top)
                else partial(self._is_level, top=top)
            )
            if all(is_level(it) or self._is_numeric_level(it, top, record) for it in levels[1:]):
                return self._joined(levels, record, record)
        return None

    def under_counts(self) -> Head | None:
        """Levels of whole numbers that repeat, above a last level of words."""
        sample = self._sample
        for record in filter(self._is_words, self._rows(1, _MOST_LINES)):
            levels = self._levels_above(record)
            are_counts = [
                bool(counts_in(sample, it)) and sample.looks_of(it)[0] in (EMPTY, TEXT) for it in levels
            ]
            is_above_fractions = any((sample.looks_of(row) == REAL).any() for row in self._after(record))
            is_top = bool(levels) and levels[0] <= self._rows(0, 1)[0] and self._repeats(levels[0])
            if is_top and all(are_counts) and is_above_fractions and self._is_level(record, levels[0]):
                return self._joined([*levels, record], None, record)
        return None

    def under_names(self) -> Head | None:
        sample, header = self._sample, self._head.header
        if header is None or sample.records["is_comment"][header] or not self._fits(header):
            return None
        under = self._under(header)
        if sample.dialect.options.on_bad_lines == "skip" and under and not sample.numbers[under].any():
            return None  # they are dropped as bad rows, as asked, and the names stay those of the first line
        is_units_for_names = cannot_be_names(self._over_numbers(header)) and any(
            map(self._is_words, self._levels_above(header)[-1:])
        )
        is_slight = (
            sum(len(text) for record in under for text in self._over_numbers(record)) <= 2
        )  # such as m,s
        if not (under or is_units_for_names) or not self._has_rows_below(
            (under or [header])[-1], 1 + is_slight
        ):
            return None
        block = [*self._levels_above(header), header, *under]
        units = next(
            (at for at in range(1, len(block)) if self._ends_names(block[at - 1], block[at])), len(block)
        )
        levels = block[:units]
        # Above names that are whole by themselves, only a line that groups them is a level.
        last = units - 1 if units < len(block) else block.index(header)
        while last and self._repeats(levels[last - 1], or_has_gaps=True):
            last -= 1
        return self._joined(levels[last:], None, block[-1]) if len(block) > 1 else None

    def _under(self, header: int) -> list[int]:
        """The further lines of the header. One with few words counts only above one that is sure."""
        sample, records, sure = self._sample, self._rows(0, _MOST_LINES), 0
        follows_units = self._head.first_row > header + 1
        for count, record in enumerate(records, 1):
            is_units = self._is_units(record)
            is_numeric_level = self._repeats(header) and self._is_numeric_level(record, header, record, True)
            if (
                is_units
                or is_numeric_level
                or self._is_level(record, header)
                or (follows_units and self._is_words(record))
            ):
                sure, follows_units = count, follows_units or is_units
            elif sample.numbers[record] or not (self._is_words(record) or self._names_index(record)):
                break
        return records[:sure]

    def _ends_names(self, above: int, record: int) -> bool:
        """Units do, and so does a line with gaps, such as `RN,,`, under whole names."""
        texts = self._over_numbers(record)
        if self._repeats(above, or_has_gaps=True):
            return self._is_units(record) and any(
                len(text) > 1 or not text.isalpha() for text in texts if text
            )
        return self._is_units(record) or not all(texts)

    def _joined(self, levels: list[int], index_name: int | None, last: int, is_told: bool = True) -> Head:
        sample, head = self._sample, self._head
        lines = [self._texts(level, most=None) for level in levels]
        if self._repeats(levels[-1]) and self._repeats(levels[0], or_has_gaps=True) and is_told:
            for at in range(1, len(lines[0])):  # a spreadsheet's merged cells
                lines[0][at] = lines[0][at] or lines[0][at - 1]
        names = [".".join(filter(None, parts)) for parts in itertools.zip_longest(*lines, fillvalue="")]
        has_labels = index_name is not None or (len(levels) > 1 and self._corner_names_levels(levels, last))
        if index_name is not None:
            names[: sample.filled[index_name]] = self._texts(index_name, None)[: sample.filled[index_name]]
        elif has_labels:
            names[0] = ""
        titles = [record for record in sample.content[: self._top].tolist() if record < min(levels)]
        titles = (
            sorted({*titles, *(record for record in head.titles if record < min(levels))}) if is_told else []
        )
        notices = titles_notice(sample, titles) if is_told else list(head.notices)
        skipped = [
            it
            for it in sample.content[sample.content <= last].tolist()
            if it > levels[-1] and it != index_name
        ]
        if is_told and skipped:
            opening = quoted(sample.line_of(skipped[0]))
            text = f"skipped {counted(len(skipped), 'line')} below the header, from {opening}"
            notices.append(Notice(Kind.UNDERLINE, f"{text}; pass header or skiprows to choose"))
        if is_told and len(levels) > 1:
            text = f"joined {len(levels)} lines into column names such as {quoted(names[-1])}; pass header to choose"
            notices.append(Notice(Kind.HEADER_ROWS, text))
        elif index_name is not None:
            text = (
                f"took {quoted(sample.line_of(index_name))} as the name of the row labels, and not as a row"
            )
            notices.append(Notice(Kind.HEADER_ROWS, text))
        is_above_bare_line = last + 1 < len(sample.records) and not sample.filled[last + 1]
        if is_above_bare_line and len(levels) > 1 and index_name is None and not names[0]:
            last += 1  # where the index's name would stand
        changes = {"titles": titles + skipped * is_told, "notices": notices, "has_labels": has_labels}
        return replace(head, first_row=last + 1, header=levels[0], names=names, stands_out=False, **changes)  # type: ignore[arg-type]

    def _corner_names_levels(self, levels: list[int], last: int) -> bool:
        sample = self._sample
        rows = sample.content[sample.content > last][:8].tolist()
        firsts = [self._texts(row)[0] for row in rows]
        has_corner = all(self._texts(level)[0] for level in levels) and self._repeats(levels[0])
        is_own = self._texts(levels[0]).count(self._texts(levels[0])[0]) == 1
        return (
            has_corner and is_own and (firsts == list(map(str, range(len(rows)))) or not self._is_numeric[0])
        )

    def _rows(self, start: int, stop: int) -> list[int]:
        """Of the records that would be rows."""
        return list(self._sample.content[self._top + start : self._top + stop].tolist())

    def _has_rows_below(self, record: int, count: int) -> bool:
        return bool(
            np.count_nonzero(self._sample.numbers[self._sample.content[self._sample.content > record]])
            >= count
        )

    def _levels_above(self, record: int) -> list[int]:
        """The lines right above it that have the table's width, and are no titles."""
        sample, levels = self._sample, list[int]()
        for above in sample.content[sample.content < record][::-1][:_MOST_LINES].tolist():
            is_title = sample.filled[above] < 2 or not self._fits(above) or is_sentence(sample, above)
            if is_title or (sample.dialect.sep == SPACES and levels):
                break
            levels.insert(0, above)
        return levels

    def _names_index(self, record: int) -> bool:
        """Such as `city,,`: words above the labels, and nothing above the numbers."""
        sample = self._sample
        filled = sample.filled[record]
        if not filled < sample.counts[record] or (sample.looks_of(record)[:filled] != TEXT).any():
            return False
        return self._fits(record) and not any(text[:1].isdigit() for text in self._texts(record)[:filled])

    def _is_sure_index_name(self, record: int, top: int) -> bool:
        """It is the only word above dates or ids, or the names above it repeat."""
        return self._repeats(top) or all(self._texts(row)[0][:1].isdigit() for row in self._after(record))

    def _has_only_text(self, record: int) -> bool:
        """Above the numbers. It may be text such as `25%` or `7203.T`."""
        return bool((self._looks_over_numbers(record) == TEXT).any() and not self._sample.numbers[record])

    def _looks_over_numbers(self, record: int) -> Array:
        looks = self._sample.looks_of(record)[: len(self._is_numeric)]
        return np.asarray(looks[np.array(self._is_numeric[: len(looks)], bool)])

    def _is_words(self, record: int) -> bool:
        """Nothing above the numbers is a number, or is meant as one."""
        looks = self._looks_over_numbers(record)
        if is_number(looks).any() or not (looks == TEXT).any() or not self._fits(record):
            return False
        texts = (
            text for text in self._over_numbers(record)[:256] if text not in ("", "-") and not is_unit(text)
        )
        return all(lookalikes.is_word(text) and not _NEARLY_A_NUMBER.search(text) for text in texts)

    def _is_units(self, record: int) -> bool:
        if not self._is_words(record):
            return False
        if not are_units(texts := self._over_numbers(record)):
            return (
                set(texts) == {"-"} and not self._is_numeric[0] and not self._texts(record)[0]
            )  # none has a unit
        filled = list(filter(None, texts))
        return len(filled) > 1 or len(filled[0]) > 1 or not filled[0].isalpha()  # a lone letter is a slip

    def _is_level(self, record: int, top: int) -> bool:
        """`absent,absent` is a row with an unknown missing value, unless the names above need it."""
        if not self._is_words(record) or self._texts(record) == self._texts(top):
            return False
        looks = self._looks_over_numbers(record)
        words = [text for text, look in zip(self._over_numbers(record), looks, strict=False) if look == TEXT]
        if set(words) == {"-"}:
            return False
        is_needed = self._repeats(top) or bool(self._names_index((self._after(record) or [record])[0]))
        has_no_label = not self._is_numeric[0] and not self._texts(record)[0]
        return (
            len(set(words)) > 1
            or (is_needed and len(words) > 1)
            or (has_no_label and not (looks == MISSING).any())
        )

    def _is_numeric_level(self, record: int, top: int, last: int, is_alone: bool = False) -> bool:
        """Such as `year,2001,2002`. `is_alone` says that no name of the index follows to confirm it."""
        sample = self._sample
        if not sample.numbers[record] or not self._fits(record):
            return False
        numbers, rows = counts_in(sample, record), self._after(last)
        corner = sample.looks_of(record)[0]
        is_years = corner == TEXT and are_years_above_other_numbers(
            sample, sorted(set(numbers)), rows, least=1
        )
        if is_alone:
            is_unlabelled = corner == EMPTY == sample.looks_of(top)[0] and all(
                self._texts(row)[0] for row in rows
            )
            return is_years or (is_unlabelled and bool(numbers))
        below = sample.content[sample.content > last]
        has_empty_rows = bool((sample.filled[below] <= sample.filled[last]).any())
        is_counts = bool(numbers) and len(numbers) == sample.numbers[record]
        is_marked = self._repeats(top) and (is_counts or not has_empty_rows)
        return corner in (EMPTY, TEXT) and (is_marked or (is_years and sample.looks_of(top)[0] == EMPTY))

    def _after(self, record: int) -> list[int]:
        return list(self._sample.content[self._sample.content > record][:3].tolist())

    def _repeats(self, record: int, or_has_gaps: bool = False) -> bool:
        texts = self._texts(record)[1 : self._sample.width]
        filled = list(filter(None, self._texts(record)))
        return len(set(filled)) < len(filled) or (or_has_gaps and not all(texts[: len(self._is_numeric) - 1]))

    def _fits(self, record: int) -> bool:
        sample = self._sample
        return bool(sample.filled[record] <= sample.width and sample.counts[record] >= len(self._is_numeric))

    def _texts(self, record: int, most: int | None = _MOST_JUDGED_CELLS) -> list[str]:
        return [text.strip() for text in self._sample.strings(self._sample.cells_of(record)[:most])]

    def _over_numbers(self, record: int) -> Sequence[str]:
        return list(itertools.compress(self._texts(record), self._is_numeric))

    @cached_property
    def _is_numeric(self) -> list[bool]:
        """For each field up to the last that a row fills."""
        sample = self._sample
        rows = sample.content[self._top :]
        rows = rows[(sample.counts[rows] == sample.width) & (sample.numbers[rows] > 0)][-64:]
        looks = sample.looks[sample.grid(rows, sample.width)]
        is_numeric = (looks == TEXT).sum(axis=0) <= is_number(looks).sum(axis=0)
        return list(is_numeric[: sample.filled[rows].max(initial=1)].tolist()) or [True]
