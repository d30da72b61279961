"""Headers of several rows. Their names are joined with a point, and units are no part of a name.

,sales,sales          levels above the index's name, as pandas writes them: sales.2001 and sales.2002
year,2001,2002
city,,

part,nose,nose        levels: more lines of words under the names. The corner names the levels, so a first
coord,x,y             column that counts from 0 is the labels

net,1,1               levels of counts that repeat, above a level of words
side,l,r

time,wind,rain        units: skipped, with whatever stands between them and the rows
s,m/s,mm
,Avg,Tot

x,1.5,oops            a row, if a bad one: it has a number, or only one word
"""

import itertools
from functools import partial

import numpy as np

from mmapmatrix._base import Kind, Notice, counted, quoted
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._text.detect.head import Head, given_lines, titles_notice
from mmapmatrix._text.detect.header_lines import MOST_LINES, HeaderLines
from mmapmatrix._text.detect.numeric_names import counts_in
from mmapmatrix._text.detect.sample import EMPTY, REAL, TEXT, Sample, is_number
from mmapmatrix._text.detect.units import cannot_be_names


def with_header_rows(sample: Sample, head: Head) -> Head:
    """`head` has at most one line of names."""
    header = sample.dialect.options.header
    if header is None or not len(sample.content):
        return head
    rules = _HeaderRows(sample, head)
    if isinstance(header, tuple):
        return rules.declared(given_lines(sample, header))
    if header != INFER:
        return rules.declared_last(header)
    return (
        head
        if rules.are_plain_rows()
        else rules.above_index_name() or rules.under_counts() or rules.under_names() or head
    )


class _HeaderRows:
    def __init__(self, sample: Sample, head: Head) -> None:
        self._sample, self._head = sample, head
        self._top = int(np.searchsorted(sample.content, head.first_row))
        self._lines = HeaderLines(sample, self._top)

    def declared(self, levels: list[int]) -> Head:
        if len(levels) > 2 and self._lines.names_index(levels[-1]):
            return self._joined(levels[:-1], levels[-1], max(levels), is_detected=False)
        index_name = next(filter(self._lines.names_index, self._lines.rows(0, 1)), None)
        return self._joined(
            levels, index_name, max(levels) if index_name is None else index_name, is_detected=False
        )

    def declared_last(self, number: int) -> Head:
        """With `header=1` of two levels, the index's name is still no row."""
        head = self._head
        if number and head.header is not None and len(self._lines.levels_above(head.header)) > 0:
            for record in filter(self._lines.names_index, self._lines.rows(0, 1)):
                return self._joined([head.header], record, record, is_detected=False)
        return head

    def are_plain_rows(self) -> bool:
        """A quick test, which most files pass."""
        sample, rows = self._sample, self._lines.rows(0, MOST_LINES)
        if not rows or self._top > 1 or not sample.numbers[rows].all():
            return False
        looks = sample.looks_of(rows[0])
        return bool(is_number(looks[:1]).all() or (looks == REAL).any())

    def above_index_name(self) -> Head | None:
        for record in filter(self._lines.names_index, self._lines.rows(0, MOST_LINES)):
            levels = self._lines.levels_above(record)
            if (
                len(levels) < 2
                or levels[0] > self._lines.rows(0, 1)[0]
                or not self._lines.has_rows_below(record, 1)
            ):
                continue
            if any(self._lines.is_level(below, record) for below in self._lines.after(record)[:1]):
                continue  # the header goes on, so this was its line of units
            # A row of missing values looks the same, so the lines above must not pass for a header and rows.
            top = levels[0]
            is_level = (
                self._lines.has_only_text
                if self._lines.is_sure_index_name(record, top)
                else partial(self._lines.is_level, top=top)
            )
            if all(is_level(it) or self._lines.is_numeric_level(it, top, record) for it in levels[1:]):
                return self._joined(levels, record, record)
        return None

    def under_counts(self) -> Head | None:
        """Levels of whole numbers that repeat, above a last level of words."""
        sample = self._sample
        for record in filter(self._lines.is_words, self._lines.rows(1, MOST_LINES)):
            levels = self._lines.levels_above(record)
            are_counts = [
                bool(counts_in(sample, it)) and sample.looks_of(it)[0] in (EMPTY, TEXT) for it in levels
            ]
            is_above_fractions = any(
                (sample.looks_of(row) == REAL).any() for row in self._lines.after(record)
            )
            is_top = (
                bool(levels) and levels[0] <= self._lines.rows(0, 1)[0] and self._lines.repeats(levels[0])
            )
            if is_top and all(are_counts) and is_above_fractions and self._lines.is_level(record, levels[0]):
                return self._joined([*levels, record], None, record)
        return None

    def under_names(self) -> Head | None:
        sample, header = self._sample, self._head.header
        if header is None or sample.records["is_comment"][header] or not self._lines.fits(header):
            return None
        under = self._under(header)
        if sample.dialect.options.on_bad_lines == "skip" and under and not sample.numbers[under].any():
            return None  # they are dropped as bad rows, as asked, and the names stay those of the first line
        is_units_for_names = cannot_be_names(self._lines.over_numbers(header)) and any(
            map(self._lines.is_words, self._lines.levels_above(header)[-1:])
        )
        is_slight = (
            sum(len(text) for record in under for text in self._lines.over_numbers(record)) <= 2
        )  # such as m,s
        if not (under or is_units_for_names) or not self._lines.has_rows_below(
            (under or [header])[-1], 1 + is_slight
        ):
            return None
        block = [*self._lines.levels_above(header), header, *under]
        units = next(
            (at for at in range(1, len(block)) if self._ends_names(block[at - 1], block[at])), len(block)
        )
        levels = block[:units]
        # Above names that are whole by themselves, only a line that groups them is a level.
        last = units - 1 if units < len(block) else block.index(header)
        while last and self._lines.repeats(levels[last - 1], or_has_gaps=True):
            last -= 1
        return self._joined(levels[last:], None, block[-1]) if len(block) > 1 else None

    def _under(self, header: int) -> list[int]:
        """The further lines of the header. One with few words counts only above one that is sure."""
        sample, records, sure = self._sample, self._lines.rows(0, MOST_LINES), 0
        follows_units = self._head.first_row > header + 1
        for count, record in enumerate(records, 1):
            is_units = self._lines.is_units(record)
            is_numeric_level = self._lines.repeats(header) and self._lines.is_numeric_level(
                record, header, record, True
            )
            if (
                is_units
                or is_numeric_level
                or self._lines.is_level(record, header)
                or (follows_units and self._lines.is_words(record))
            ):
                sure, follows_units = count, follows_units or is_units
            elif sample.numbers[record] or not (
                self._lines.is_words(record) or self._lines.names_index(record)
            ):
                break
        return records[:sure]

    def _ends_names(self, above: int, record: int) -> bool:
        """Units do, and so does a line with gaps, such as `RN,,`, under whole names."""
        texts = self._lines.over_numbers(record)
        if self._lines.repeats(above, or_has_gaps=True):
            return self._lines.is_units(record) and any(
                len(text) > 1 or not text.isalpha() for text in texts if text
            )
        return self._lines.is_units(record) or not all(texts)

    def _joined(self, levels: list[int], index_name: int | None, last: int, is_detected: bool = True) -> Head:
        """`last` is the header's last line."""
        sample = self._sample
        names = self._names(levels, fills_gaps=is_detected)
        has_labels = index_name is not None or (len(levels) > 1 and self._corner_names_levels(levels, last))
        if index_name is not None:
            count = sample.filled[index_name]
            names[:count] = self._lines.texts(index_name, None)[:count]
        elif has_labels:
            names[0] = ""
        titles, notices = (
            self._passed_over(levels, index_name, last) if is_detected else ([], [*self._head.notices])
        )
        if is_detected and len(levels) > 1:
            text = f"joined {len(levels)} lines into column names such as {quoted(names[-1])}"
            notices.append(Notice(Kind.HEADER_ROWS, f"{text}; pass header to choose"))
        elif index_name is not None:
            text = f"took {quoted(sample.line_of(index_name))} as the name of the row labels"
            notices.append(Notice(Kind.HEADER_ROWS, f"{text}, and not as a row"))
        is_above_bare_line = last + 1 < len(sample.records) and not sample.filled[last + 1]
        if is_above_bare_line and len(levels) > 1 and index_name is None and not names[0]:
            last += 1  # where the index's name would stand
        return Head(
            last + 1, levels[0], names, titles, self._head.stated_rows, notices, has_labels=has_labels
        )

    def _names(self, levels: list[int], fills_gaps: bool) -> list[str]:
        """A spreadsheet leaves gaps after a cell that is merged over several columns."""
        lines = [self._lines.texts(level, most=None) for level in levels]
        if fills_gaps and len(levels) > 1 and self._lines.repeats(levels[-1]):
            for at in range(1, len(lines[-1][: len(lines[0])])):
                lines[0][at] = lines[0][at] or (lines[0][at - 1] if lines[-1][at] else "")
        return [".".join(filter(None, parts)) for parts in itertools.zip_longest(*lines, fillvalue="")]

    def _passed_over(
        self, levels: list[int], index_name: int | None, last: int
    ) -> tuple[list[int], list[Notice]]:
        """The titles above the names and the units below them."""
        sample = self._sample
        records = sample.content[sample.content <= last].tolist()
        titles = sorted(it for it in {*records, *self._head.titles} if it < levels[0])
        units = [it for it in records if it > levels[-1] and it != index_name]
        notices = titles_notice(sample, titles)
        if units:
            text = f"skipped {counted(len(units), 'line')} below the header, from {quoted(sample.line_of(units[0]))}"
            notices.append(Notice(Kind.UNDERLINE, f"{text}; pass header or skiprows to choose"))
        return titles + units, notices

    def _corner_names_levels(self, levels: list[int], last: int) -> bool:
        sample = self._sample
        rows = sample.content[sample.content > last][:8].tolist()
        firsts = [self._lines.texts(row)[0] for row in rows]
        has_corner = all(self._lines.texts(level)[0] for level in levels) and self._lines.repeats(levels[0])
        is_own = self._lines.texts(levels[0]).count(self._lines.texts(levels[0])[0]) == 1
        return (
            has_corner
            and is_own
            and (firsts == list(map(str, range(len(rows)))) or not self._lines.is_numeric[0])
        )
