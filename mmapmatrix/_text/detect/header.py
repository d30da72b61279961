"""What stands above the first row.

    Survey of 2020       a title: it does not fit the rows, or has mostly words
    2 3                  a shape line: the rows, then the columns
    time,speed,mass      the header: the first line with a word for each column
    [s],[m/s],[kg]       an underline: units in brackets, or a ruled line
    1,2.5,70             the first row: mostly numbers where the rows below have numbers

"Skip" below means passing over titles, which `skiprows` turns off. "Name" means taking a header.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import NoReturn

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property, quoted
from mmapmatrix._native import kernels
from mmapmatrix._table.options import INFER, SPACES
from mmapmatrix._text import errors
from mmapmatrix._text.detect.sample import EMPTY, INTEGER, MISSING, REAL, TEXT, Refusal, Sample, is_number
from mmapmatrix._text.errors import Remedy

MOST_TITLES = 1000
_RULE = re.compile(r"(?=[-=_+|:\s]*?[-=_]{3})[-=_+|:\s]+")
_UNIT_IN_BRACKETS = re.compile(r"\s*(\[.*\]|\(.*\))\s*")


@dataclass
class Head:
    first_row: int = 0
    """The record at which the parser starts."""
    header: int | None = None
    names: list[str] | None = None
    """The names as written, for as many fields as the header has."""
    titles: list[int] = field(default_factory=list)
    stated_rows: tuple[int, int] | None = None
    """The row count that a shape line states, and the number of that line."""
    doubtful_row: int | None = None
    """The first row, where it could as well be the header."""
    stands_out: bool = False
    """Whether a header of numbers is so unlike the rows that a line like it is a repeat."""
    has_labels: bool = False
    """Whether the header shows that the first field holds row labels."""


@dataclass(frozen=True)
class _Line:
    """A record, measured against the columns that hold numbers further down."""

    record: int
    words: int
    """How many words the record has in those columns."""
    numbers: int
    is_junk: bool
    """Whether it has an amount or a placeholder there, as only a row would."""
    names: int
    """How many different cells it has."""
    fits: bool


def find_head(sample: Sample) -> Head:
    options = sample.dialect.options
    if not len(sample.content):
        return Head(len(sample.records))
    if isinstance(options.header, int | tuple):
        return _given_header(sample, options.header if isinstance(options.header, tuple) else (options.header,))
    return _Finder(sample).find()


def given_lines(sample: Sample, numbers: Sequence[int]) -> list[int]:
    """The records that `header` means. As in pandas, it counts all but blank lines and what `comment` removes."""
    lines = np.flatnonzero((sample.filled > 0) | (sample.counts > 1))
    if max(numbers) >= len(lines):
        raise Refusal(f"header={max(numbers)} is past the lines that open the file; for so many use skiprows")
    return [int(lines[number]) for number in numbers]


def _given_header(sample: Sample, numbers: tuple[int, ...]) -> Head:
    header = max(given_lines(sample, numbers))
    if not sample.records["is_comment"][header] or header in sample.content:
        return Head(header + 1, header, sample.strings(sample.cells_of(header)))
    # A line of names below the comment would be a bad row, so taking it for the header contradicts no reading.
    if numbers == (0,) and (found := _Finder(sample).find()).header is not None:
        return found
    names = _comment_cells(sample, header)[0]
    if len(numbers) > 1 or len(names) == sample.width:
        return Head(header + 1, header, names)
    remedies = [Remedy("if comments do not count", {"comment": sample.line_of(header).lstrip()[0]})]
    reason = f"header={numbers[0]} counts comment lines, as pandas does, and this one does not name the columns"
    raise Refusal(reason, int(sample.records["line"][header]), remedies=remedies)


def with_known_header(sample: Sample, head: Head, is_known: Callable[[list[str]], bool]) -> Head:
    """The head of a file whose columns are known from another. Its first row is the header if it has their names."""
    for record in sample.content[sample.content >= head.first_row][:1].tolist() if head.header is None else ():
        names = sample.strings(sample.cells_of(record))
        if is_known(names[: sample.filled[record]]):
            return replace(head, first_row=record + 1, header=record, names=names)
    return replace(head, doubtful_row=None)


def refuse_doubtful_row(sample: Sample, head: Head) -> None:
    """Refuse a first row that could as well be the header. With `names` it is a row, as in pandas."""
    record = head.doubtful_row
    if record is None or head.header is not None or sample.dialect.options.names:
        return
    line = int(sample.records["line"][record])
    position = _header_number(sample, record)
    remedies = [Remedy("if it names the columns", {"header": position}), Remedy("if it is a row", {"header": None})]
    raise Refusal(f"{quoted(sample.line_of(record))} could be the header or a row", line, remedies=remedies)


def _refuse_title_or_header(sample: Sample, record: int, next_header: int | None = None) -> NoReturn:
    """Refuse a line that is a field short of the rows. `next_header` is the `header` that holds if it is a title."""
    line = int(sample.records["line"][record])
    remedies = [
        Remedy("if it names the columns behind the row labels", {"header": _header_number(sample, record)}),
        Remedy("if it is a title", {"header": next_header}),
    ]
    raise Refusal(f"{quoted(sample.line_of(record))} could be the header or a title", line, remedies=remedies)


def _header_number(sample: Sample, record: int) -> int:
    """The value of `header` that means this record."""
    return int(np.count_nonzero((sample.filled[:record] > 0) | (sample.counts[:record] > 1)))


def below_blank_lines(sample: Sample, head: Head) -> Head:
    """The head of a table of one field, in which a blank line is a missing value only below a header or a row."""
    if sample.width != 1 or (head.header is not None and not sample.records["is_comment"][head.header]):
        return head
    first = int(np.append(sample.content[sample.content >= head.first_row], len(sample.records))[0])
    blanks = np.flatnonzero(sample.filled[head.first_row : first] == 0)
    is_blank = [not sample.line_of(head.first_row + at).strip() for at in blanks.tolist()]
    return replace(head, first_row=head.first_row + int(blanks[is_blank].max(initial=-1)) + 1)


def is_sentence(sample: Sample, record: int) -> bool:
    """Whether a line is prose that happens to have separators, such as `Made by the lab, in May`."""
    return _has_long_cell(sample, record) or _is_spaced_as_prose(sample, record)


def _has_long_cell(sample: Sample, record: int) -> bool:
    cells = sample.cells_of(record)[:32]
    return any(len(text.split()) > 3 or ": " in text for text in sample.strings(cells[cells["is_quoted"] == 0]))


def _is_spaced_as_prose(sample: Sample, record: int) -> bool:
    """Whether a line has a space after its separators, which the last row has not."""
    return sample.is_spaced(record) and not sample.has_spaced_rows


def _opens_with_error_value(sample: Sample, record: int) -> bool:
    """Whether a line's # is that of `#N/A`, `#DIV/0!` or `#####`, and so opens a row. A ruled line has no numbers."""
    first = sample.strings(sample.cells_of(record)[:1])[0]
    is_error = re.fullmatch(errors.ERROR_VALUE, first) and (first.strip("#") or sample.numbers[record])
    return bool(is_error or sample.looks_of(record)[0] != TEXT)


class _Finder:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._may_skip = sample.dialect.options.skiprows == INFER
        self._may_name = sample.dialect.options.header is not None
        content, width = sample.content, sample.width
        rows = content[(sample.counts[content] == width) & (sample.numbers[content] > 0)]
        self._rows = rows
        self._below = sample.looks[sample.grid(rows[1:] if len(rows) > 1 else rows, width)]
        self._is_numeric = (self._below == TEXT).sum(axis=0) <= is_number(self._below).sum(axis=0)
        self._widest = int((self._below != EMPTY).any(axis=0).nonzero()[0].max(initial=-1)) + 1

    def find(self) -> Head:
        sample, head = self._sample, Head()
        above = self._lines_above(head)
        if len(self._below):
            header = self._pick_header(above)
            if header is None and above and not self._is_numeric[0]:
                first_row = int(np.append(sample.content, 0)[len(above)])
                header = above[-1].record if self._is_short_header(above[-1], first_row) else None
        else:
            above, header = self._above_words(above, head)
        header = header if self._may_name else None
        if header is None:
            above = list(itertools.takewhile(self._is_title, above))
            first = int(np.append(sample.content, len(sample.records))[len(above)])
            if self._may_name and first < len(sample.records):
                verdict = judge_first_row(sample, first, self._rows)
                is_header = verdict is FirstLine.HEADER
                head.doubtful_row = first if verdict is FirstLine.IN_DOUBT else head.doubtful_row
                header = first if is_header else None
                head.stands_out = is_header and int((self._below == REAL).any(axis=0).sum()) >= 3
        top = first if header is None else header

        is_bare = (sample.filled[:top] == 0) & (sample.counts[:top] > 1)
        bare = np.flatnonzero(is_bare).tolist() if self._may_skip or header is not None else []
        head.titles = sorted([line.record for line in above if line.record < top] + bare + sample.notes)
        if head.titles:
            head.first_row = head.titles[-1] + 1
        if header is None:
            if self._may_name and (found := names_in_comments(sample, top)):
                head.header, head.names = found
                head.first_row = max(head.first_row, head.header + 1)
            if top in self._rows[:1] and sample.looks_of(top)[0] != TEXT:
                # Above rows that have no labels, `# rate,100` is a comment, though the parser would call it a bad row.
                comments = np.flatnonzero(sample.records["is_comment"][:top]).tolist()
                notes = itertools.takewhile(lambda record: not _opens_with_error_value(sample, record), comments)
                head.first_row = max(head.first_row, max(notes, default=-1) + 1)
            return head
        head.header, head.first_row = header, header + 1
        head.names = sample.strings(sample.cells_of(header))
        under = (line.record for line in above if line.record > header and self._may_skip)
        for record in itertools.takewhile(self._is_underline, under):
            head.titles.append(record)
            head.first_row = record + 1
        return head

    def _above_words(self, lines: list[_Line], head: Head) -> tuple[list[_Line], int | None]:
        """Of the first lines of a table without numbers, those that are no rows, and the header among them."""
        sample = self._sample
        whole = [at for at, line in enumerate(lines) if line.fits and (line.names > 1 or sample.width == 1)]
        whole = whole or [at for at, line in enumerate(lines) if line.fits]
        if not whole:
            return lines[:1], lines[0].record if lines and len(sample.content) == 1 else None
        top = whole[0]
        lead = lead_as_names(sample, lines[top].record)
        if whole[1:2] == [top + 1] and _is_spaced_as_prose(sample, lines[top].record):
            top += lead_as_names(sample, lines[top + 1].record) > 0
            lead = lead_as_names(sample, lines[top].record)
        if top and lead <= 0 and self._is_short_header(above := lines[top - 1], lines[top].record):
            is_sure = sample.width > 2 or lead < 0 or sample.cells_of(above.record)["is_quoted"].all()
            if self._may_name and not is_sure:
                _refuse_title_or_header(sample, above.record, _header_number(sample, lines[top].record))
            return lines[:top], above.record
        if self._may_name and 0 < -lead < min(sample.width, 2):
            head.doubtful_row = lines[top].record
        if lead < 0 or not self._may_name:
            return lines[:top], None
        return lines, lines[top].record

    def _is_short_header(self, line: _Line, first_row: int) -> bool:
        """Whether a line right above the rows has a name for each field but the labels, as R writes it."""
        sample, record = self._sample, line.record
        if line.numbers or not line.names == sample.counts[record] == sample.width - 1:
            return False
        if sample.width == 2:  # any title has one field
            return record + 1 == first_row and not is_sentence(sample, record)
        if _is_spaced_as_prose(sample, record):
            if self._may_name and record + 1 == first_row and not _has_long_cell(sample, record):
                _refuse_title_or_header(sample, record)
            return False
        return sample.dialect.sep != SPACES or not is_sentence(sample, record)

    def _is_underline(self, record: int) -> bool:
        """Whether a line is ruled, as `-----|-----`, or has units, as `[s],(m/s)`. Bare words could be a faulty row."""
        sample = self._sample
        if _RULE.fullmatch(sample.line_of(record)):
            return sample.dialect.sep in (SPACES, "|") or bool(sample.counts[record] == 1 < sample.width)
        if sample.numbers[record]:
            return False
        cells = sample.cells_of(record)
        texts = sample.strings(cells[cells["look"] != EMPTY])
        if not all(_UNIT_IN_BRACKETS.fullmatch(text) and errors.is_word(text) for text in texts):
            return False
        return all(kernels.vector_length(text.encode(), sample.dialect.native()) < 2 for text in texts)

    def _lines_above(self, head: Head) -> list[_Line]:
        """The records before the first that can only be a row, good (`1,2,3`) or bad (`1,oops,3`)."""
        lines: list[_Line] = []
        for record in self._sample.content[: MOST_TITLES if self._may_skip else 1].tolist():
            line = self._measure(record)
            if self._may_skip and head.stated_rows is None and self._gives_shape(record):
                rows = int(self._sample.strings(self._sample.cells_of(record))[0])
                head.stated_rows = rows, int(self._sample.records["line"][record])
            elif self._is_row(line) and not (
                (lines and self._is_underline(record)) or (self._may_skip and self._is_key_and_value(line))
            ):
                break
            lines.append(line)
        return lines

    def _is_key_and_value(self, line: _Line) -> bool:
        """Whether a line is like `Year,2020,,`, which would be a labelled row if the header were not still to come."""
        is_short = self._sample.texts[line.record] and self._sample.filled[line.record] < self._widest
        return bool(is_short) and self._first_names is not None and line.record < self._first_names

    @cached_property
    def _first_names(self) -> int | None:
        """The first line like `a,b,c`, with a word for every column, if no full row stands above it."""
        sample = self._sample
        records = sample.content[:MOST_TITLES]
        for record in records[sample.filled[records] >= self._widest].tolist():
            line = self._measure(record)
            if line.fits and line.words and not line.is_junk and self._is_names(line):
                return int(record)
            if self._is_row(line):
                break
        return None

    def _is_row(self, line: _Line) -> bool:
        """Whether a line is a row.

        `1,2,oops` and `$5,$6,$7` are, if bad ones, and `a,b,3` and `label,0,1,2` are not.
        """
        if not line.words:
            return bool(line.numbers) or (line.is_junk and line.fits)
        return line.fits and line.numbers > line.words and not self._counts_up(line)

    def _is_title(self, line: _Line) -> bool:
        """Whether a line is a title, such as `Results of run 7` above rows of three fields."""
        return self._may_skip and (not line.fits or (self._may_name and line.words > line.numbers))

    def _measure(self, record: int) -> _Line:
        sample = self._sample
        cells = sample.cells_of(record)
        is_numeric = np.append(self._is_numeric, np.ones(max(len(cells) - sample.width, 0), bool))
        # Names that are one short leave out the labels, and so stand above the other fields.
        lacks_label = 1 < len(cells) == sample.width - 1 and not is_numeric[0] and not sample.numbers[record]
        is_numeric = is_numeric[int(lacks_label) :][: len(cells)]
        looks = sample.looks_of(record)
        texts = np.flatnonzero(is_numeric & (looks == TEXT))
        few = sample.strings(cells[texts[:32]])
        words = len(texts) * sum(map(errors.is_word, few)) // max(len(few), 1)
        filled = np.flatnonzero(cells["look"] != EMPTY)
        return _Line(
            record,
            words,
            numbers=int(is_number(looks[is_numeric]).sum()) + sum(map(errors.is_damaged, few)),
            is_junk=len(texts) > words,
            names=len(filled) if len(filled) > 256 else len(set(sample.strings(cells[filled]))),
            fits=bool(sample.filled[record] <= sample.width <= sample.counts[record]),
        )

    def _gives_shape(self, record: int) -> bool:
        """Whether a line states the shape, as `400000 50` does above word vectors. The count is checked at the end."""
        sample = self._sample
        texts = sample.strings(sample.cells_of(record)[: min(sample.filled[record], 3)])
        if len(texts) > 2 or len(texts) >= sample.width or not all(map(is_count, texts)):
            return False
        if _is_quoted_above_bare_numbers(sample, record):
            return False
        columns = int(texts[1]) if len(texts) > 1 else sample.width
        if self._first_names == record + 1:  # above a header it may be padded, and may not count columns of notes
            return columns <= sample.width
        return len(texts) == sample.counts[record] and columns in (sample.width, int(self._is_numeric.sum()))

    def _pick_header(self, above: list[_Line]) -> int | None:
        """The header among the lines above the rows: of `Sales, by region` and `north,south` above `1,2`, the
        second.
        """
        sample = self._sample
        widest = self._widest
        named = [line for line in above if line.words > line.numbers or self._counts_up(line)]
        if self._may_skip and widest > 2:  # a spreadsheet pads its title with separators
            named = [line for line in named if sample.filled[line.record] > 1]
        whole = [line for line in named if widest - 1 <= sample.filled[line.record] <= sample.width]
        whole = [line for line in whole if sample.filled[line.record] >= widest or not is_sentence(sample, line.record)]
        if sample.width == 1 and len(whole) > 1 and self._may_be_bad_row(whole[-1].record, whole[-2].record):
            whole.pop()
        if sample.dialect.sep == SPACES:
            # Any sentence may have the right number of words, so only the last lines can be names.
            last = list(itertools.takewhile(lambda line: line in whole or not line.words, reversed(above)))
            candidates = [line for line in last if line in whole]
            return max(candidates, key=lambda line: line.names).record if candidates else None
        if whole:
            # What stands between names and the rows is reported as a bad row, not dropped.
            sure = [line for line in whole if sample.filled[line.record] >= widest and self._is_names(line)]
            return sure[0].record if sure else max(reversed(whole), key=lambda line: not line.numbers).record
        # Names of another number are more likely a header over faulty rows than a title.
        if named and named[-1] is above[-1] and (not self._may_skip or self._is_names(named[-1])):
            return named[-1].record
        return None

    def _may_be_bad_row(self, record: int, above: int) -> bool:
        """Whether the last word above a lone column is rather a cell, as in `y` above `pending` or `about 1.5`."""
        sample = self._sample
        if record != above + 1 or is_sentence(sample, above):
            return False
        return sample.line_of(above).isidentifier() or re.search(r"\d\W\d", sample.line_of(record)) is not None

    def _is_names(self, line: _Line) -> bool:
        """Whether a line is like `a,b,c`: several different words, and no number."""
        return line.names > 1 and not line.numbers and not is_sentence(self._sample, line.record)

    def _counts_up(self, line: _Line) -> bool:
        """Whether a line is like `label,0,1,2`: a word, and then a series."""
        names = counts_in(self._sample, line.record)
        return bool(line.words) and len(names) >= 2 and (is_series(names) or is_series([n - 1 for n in names]))


# ---- Headers of several rows. Their names are joined with a point, and units are no part of a name.
#
# ,sales,sales          levels above the index's name, as pandas writes them: sales.2001 and sales.2002
# year,2001,2002
# city,,
#
# part,nose,nose        levels: more lines of words under the names. The corner names the levels, so a first
# coord,x,y             column that counts from 0 is the labels
#
# net,1,1               levels of counts that repeat, above a level of words
# side,l,r
#
# time,wind,rain        units: skipped, with whatever stands between them and the rows
# s,m/s,mm
# ,Avg,Tot
#
# x,1.5,oops            a row, if a bad one: it has a number, or only one word


def with_header_rows(sample: Sample, head: Head) -> Head:
    """`head`, which has at most one line of names, extended by any further rows of the header."""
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
        return self._joined(levels, index_name, max(levels) if index_name is None else index_name, is_detected=False)

    def declared_last(self, number: int) -> Head:
        """The head for a `header` that names the last of several levels, below which the index's name is
        still no row.
        """
        head = self._head
        if number and head.header is not None and len(self._lines.levels_above(head.header)) > 0:
            for record in filter(self._lines.names_index, self._lines.rows(0, 1)):
                return self._joined([head.header], record, record, is_detected=False)
        return head

    def are_plain_rows(self) -> bool:
        """Whether the first rows are plainly no part of the header. It is a quick test, which most files pass."""
        sample, rows = self._sample, self._lines.rows(0, MOST_LINES)
        if not rows or self._top > 1 or not sample.numbers[rows].all():
            return False
        looks = sample.looks_of(rows[0])
        return bool(is_number(looks[:1]).all() or (looks == REAL).any())

    def above_index_name(self) -> Head | None:
        for record in filter(self._lines.names_index, self._lines.rows(0, MOST_LINES)):
            levels = self._lines.levels_above(record)
            if len(levels) < 2 or levels[0] > self._lines.rows(0, 1)[0] or not self._lines.has_rows_below(record, 1):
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
        """The head of a file that has levels of repeating whole numbers, above a last level of words."""
        sample = self._sample
        for record in filter(self._lines.is_words, self._lines.rows(1, MOST_LINES)):
            levels = self._lines.levels_above(record)
            are_counts = [bool(counts_in(sample, it)) and sample.looks_of(it)[0] in (EMPTY, TEXT) for it in levels]
            is_above_fractions = any((sample.looks_of(row) == REAL).any() for row in self._lines.after(record))
            is_top = bool(levels) and levels[0] <= self._lines.rows(0, 1)[0] and self._lines.repeats(levels[0])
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
        is_slight = sum(len(text) for record in under for text in self._lines.over_numbers(record)) <= 2  # such as m,s
        if not (under or is_units_for_names) or not self._lines.has_rows_below((under or [header])[-1], 1 + is_slight):
            return None
        block = [*self._lines.levels_above(header), header, *under]
        units = next((at for at in range(1, len(block)) if self._ends_names(block[at - 1], block[at])), len(block))
        levels = block[:units]
        # Above names that are whole by themselves, only a line that groups them is a level.
        last = units - 1 if units < len(block) else block.index(header)
        while last and self._lines.repeats(levels[last - 1], or_has_gaps=True):
            last -= 1
        if len(block) < 2 or (units == len(block) and self._may_be_a_row(levels[last:])):
            return None
        return self._joined(levels[last:], None, block[-1])

    def _may_be_a_row(self, levels: list[int]) -> bool:
        """Whether these are names that are whole by themselves, above what could be a first row of words."""
        lines = self._lines
        return len(levels) > 1 and not lines.repeats(levels[0], or_has_gaps=True) and bool(lines.texts(levels[1])[0])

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
            elif sample.numbers[record] or not (self._lines.is_words(record) or self._lines.names_index(record)):
                break
        return records[:sure]

    def _ends_names(self, above: int, record: int) -> bool:
        """Whether the names end above this line. They do above units, and above a line with gaps, such as `RN,,`."""
        texts = self._lines.over_numbers(record)
        if self._lines.repeats(above, or_has_gaps=True):
            return self._lines.is_units(record) and any(len(text) > 1 or not text.isalpha() for text in texts if text)
        return self._lines.is_units(record) or not all(texts)

    def _joined(self, levels: list[int], index_name: int | None, last: int, is_detected: bool = True) -> Head:
        """The head whose names join these `levels`. `last` is the header's last line."""
        sample = self._sample
        names = self._names(levels, fills_gaps=is_detected)
        has_labels = index_name is not None or (len(levels) > 1 and self._corner_names_levels(levels, last))
        if index_name is not None:
            count = sample.filled[index_name]
            names[:count] = self._lines.texts(index_name, None)[:count]
        elif has_labels:
            names[0] = ""
        titles = self._passed_over(levels, index_name, last) if is_detected else []
        is_above_bare_line = last + 1 < len(sample.records) and not sample.filled[last + 1]
        if is_above_bare_line and len(levels) > 1 and index_name is None and not names[0]:
            last += 1  # where the index's name would stand
        return Head(last + 1, levels[0], names, titles, self._head.stated_rows, has_labels=has_labels)

    def _names(self, levels: list[int], fills_gaps: bool) -> list[str]:
        """The levels' names joined by points.

        `fills_gaps` repeats a cell that a spreadsheet merged over several columns.
        """
        lines = [self._lines.texts(level, most=None) for level in levels]
        if fills_gaps and len(levels) > 1 and self._lines.repeats(levels[-1]):
            for at in range(1, len(lines[-1][: len(lines[0])])):
                lines[0][at] = lines[0][at] or (lines[0][at - 1] if lines[-1][at] else "")
        return [".".join(filter(None, parts)) for parts in itertools.zip_longest(*lines, fillvalue="")]

    def _passed_over(self, levels: list[int], index_name: int | None, last: int) -> list[int]:
        """The titles above the names and the units below them."""
        sample = self._sample
        records = sample.content[sample.content <= last].tolist()
        titles = sorted(it for it in {*records, *self._head.titles} if it < levels[0])
        units = [it for it in records if it > levels[-1] and it != index_name]
        return titles + units

    def _corner_names_levels(self, levels: list[int], last: int) -> bool:
        sample = self._sample
        rows = sample.content[sample.content > last][:8].tolist()
        firsts = [self._lines.texts(row)[0] for row in rows]
        has_corner = all(self._lines.texts(level)[0] for level in levels) and self._lines.repeats(levels[0])
        is_own = self._lines.texts(levels[0]).count(self._lines.texts(levels[0])[0]) == 1
        return has_corner and is_own and (firsts == list(map(str, range(len(rows)))) or not self._lines.is_numeric[0])


# ---- What a line near the top of a table could be: a level of names, units, or the name of the index.

MOST_LINES = 6
_MOST_JUDGED_CELLS = 1024
_NEARLY_A_NUMBER = re.compile(r"^\s*[-+]?\d+\w?$|\d[.,]|[.,]\d")


class HeaderLines:
    """Tests of the first lines.

    `top` is the place of the first row among the sample's content, were the header one line.
    """

    def __init__(self, sample: Sample, top: int) -> None:
        self._sample, self._top = sample, top

    def rows(self, start: int, stop: int) -> list[int]:
        """A slice of the records that would be rows."""
        return list(self._sample.content[self._top + start : self._top + stop].tolist())

    def has_rows_below(self, record: int, count: int) -> bool:
        return bool(
            np.count_nonzero(self._sample.numbers[self._sample.content[self._sample.content > record]]) >= count
        )

    def levels_above(self, record: int) -> list[int]:
        """The lines right above a record that have the table's width, and are no titles."""
        sample, levels = self._sample, list[int]()
        for above in sample.content[sample.content < record][::-1][:MOST_LINES].tolist():
            is_title = sample.filled[above] < 2 or not self.fits(above) or is_sentence(sample, above)
            if is_title or (sample.dialect.sep == SPACES and levels):
                break
            levels.insert(0, above)
        return levels

    def names_index(self, record: int) -> bool:
        """Whether a line is like `city,,`: words above the labels, and nothing above the numbers."""
        sample = self._sample
        filled = sample.filled[record]
        if not filled < sample.counts[record] or (sample.looks_of(record)[:filled] != TEXT).any():
            return False
        return self.fits(record) and not any(text[:1].isdigit() for text in self.texts(record)[:filled])

    def is_sure_index_name(self, record: int, top: int) -> bool:
        """Whether a line surely names the index: it is the only word above dates or ids, or the names above
        it repeat.
        """
        return self.repeats(top) or all(self.texts(row)[0][:1].isdigit() for row in self.after(record))

    def has_only_text(self, record: int) -> bool:
        """Whether a line has only text above the numbers, be it text such as `25%` or `7203.T`."""
        return bool((self._looks_over_numbers(record) == TEXT).any() and not self._sample.numbers[record])

    def _looks_over_numbers(self, record: int) -> Array:
        looks = self._sample.looks_of(record)[: len(self.is_numeric)]
        return np.asarray(looks[np.array(self.is_numeric[: len(looks)], bool)])

    def is_words(self, record: int) -> bool:
        """Whether nothing that a line has above the numbers is a number, or is meant as one."""
        looks = self._looks_over_numbers(record)
        if is_number(looks).any() or not (looks == TEXT).any() or not self.fits(record):
            return False
        texts = (text for text in self.over_numbers(record)[:256] if text not in ("", "-") and not is_unit(text))
        return all(errors.is_word(text) and not _NEARLY_A_NUMBER.search(text) for text in texts)

    def is_units(self, record: int) -> bool:
        if not self.is_words(record):
            return False
        if not are_units(texts := self.over_numbers(record)):
            return set(texts) == {"-"} and not self.is_numeric[0] and not self.texts(record)[0]  # none has a unit
        filled = list(filter(None, texts))
        return len(filled) > 1 or len(filled[0]) > 1 or not filled[0].isalpha()  # a lone letter is a slip

    def is_level(self, record: int, top: int) -> bool:
        """Whether a line is a level of names.

        `absent,absent` is a row of missing values, unless the names above need it.
        """
        if not self.is_words(record) or self.texts(record) == self.texts(top):
            return False
        looks = self._looks_over_numbers(record)
        words = [text for text, look in zip(self.over_numbers(record), looks, strict=False) if look == TEXT]
        if set(words) == {"-"}:
            return False
        is_needed = self.repeats(top) or bool(self.names_index((self.after(record) or [record])[0]))
        has_no_label = not self.is_numeric[0] and not self.texts(record)[0]
        return len(set(words)) > 1 or (is_needed and len(words) > 1) or (has_no_label and not (looks == MISSING).any())

    def is_numeric_level(self, record: int, top: int, last: int, is_alone: bool = False) -> bool:
        """Whether a line is a level such as `year,2001,2002`. `is_alone` says that no name of the index confirms it."""
        sample = self._sample
        if not sample.numbers[record] or not self.fits(record):
            return False
        numbers, rows = counts_in(sample, record), self.after(last)
        corner = sample.looks_of(record)[0]
        is_years = corner == TEXT and are_years_above_other_numbers(sample, sorted(set(numbers)), rows, least=1)
        if is_alone:
            is_unlabelled = corner == EMPTY == sample.looks_of(top)[0] and all(self.texts(row)[0] for row in rows)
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
        """Whether each field holds numbers, up to the last that a row fills."""
        sample = self._sample
        rows = sample.content[self._top :]
        rows = rows[(sample.counts[rows] == sample.width) & (sample.numbers[rows] > 0)][-64:]
        looks = sample.looks[sample.grid(rows, sample.width)]
        is_numeric = (looks == TEXT).sum(axis=0) <= is_number(looks).sum(axis=0)
        return list(is_numeric[: sample.filled[rows].max(initial=1)].tolist()) or [True]


# ---- Whether a first row of numbers names the columns.
#
# first row            next row
# ,10,20               a,1,2           names: an empty corner above labels
# "10","20"            1,2             names: quoted above bare numbers, as R writes them
# 0,1,2                0.5,1.5,2.5     names: pandas' default ones, or years, above fractions
# land,1960,1961,1962  Chad,3,4,5      names: years above other numbers
# kind,1,2,3           A,.5,.2,.7      names: 1 to n above nothing but fractions
# 7738,7675,7174,7170  64.3,67.6,67,61  names: codes, each over ten times all that stands below it
# 0,1,2                4,5,6           in doubt: the same series, but nothing sets it apart
# 1,2,3,4,5,6          9,2,7,1,8,3     in doubt: in order, as wavelengths are
# 81234,2019,1000      1,7,0.5         in doubt: whole numbers far outside their columns

_YEARS = range(1700, 2301)
_LEAST_ROWS_FOR_A_RANGE = 8
_LONG_RUN = 6  # one row of random numbers in 360 is in order for so long


class FirstLine(Enum):
    HEADER = auto()
    ROW = auto()
    IN_DOUBT = auto()


def judge_first_row(sample: Sample, record: int, rows: Indices) -> FirstLine:
    """Whether a first row of numbers is the header. `rows` are the whole rows of numbers."""
    rows = rows[rows > record]
    below = sample.looks[sample.grid(rows, sample.width)]
    looks = sample.cells_of(record)["look"][: sample.width]
    names = counts_in(sample, record)
    has_labels = len(below) and (below[:, 0] == TEXT).all()
    if len(looks) < sample.width:
        is_one_short = has_labels and len(looks) == sample.width - 1 == sample.numbers[record]
        are_names = _is_quoted_above_bare_numbers(sample, record) or (len(names) > 1 and is_series(names))
        return FirstLine.HEADER if is_one_short and are_names else FirstLine.ROW
    opens_empty = looks[0] == EMPTY and sample.width > 1 and (looks[1 : sample.filled[record]] != EMPTY).all()
    is_real = below[:, looks == INTEGER] == REAL
    next_rows = rows[:3].tolist()
    is_fractions = bool(is_real.size) and bool((2 * is_real.sum(axis=0) > len(is_real)).all())
    counts_from_one = len(names) >= 3 and names == list(range(1, len(names) + 1))
    are_codes = _are_far_above(sample, names, rows)
    is_header = (
        (opens_empty and has_labels)
        or (sample.counts[record] == sample.width and _is_quoted_above_bare_numbers(sample, record))
        or (is_series(names) and (opens_empty or is_real.any(axis=0).sum() >= 3))
        or (looks[0] == TEXT and are_years_above_other_numbers(sample, names, next_rows))
        or (counts_from_one and len(below) > 1 and is_fractions and len(names) >= (3 if looks[0] == TEXT else 4))
        or (are_codes and len(below) >= 5 and len(names) >= 4 and is_fractions)
    )
    if is_header:
        return FirstLine.HEADER
    stands_out = len(set(names)) == len(names) >= 3 and is_fractions and (len(below) > 2 or counts_from_one)
    is_axis = next_rows and _is_in_order(sample, record) and not any(_is_in_order(sample, r) for r in next_rows)
    is_in_doubt = (is_series(names) and len(names) > 1) or stands_out or is_axis or are_codes
    return FirstLine.IN_DOUBT if is_in_doubt or _lies_far_outside(sample, record, rows) else FirstLine.ROW


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19


def counts_in(sample: Sample, record: int) -> list[int]:
    """The record's numbers, if all are plain counts."""
    cells = sample.cells_of(record)
    numbers = cells[is_number(cells["look"])]
    if (numbers["look"] != INTEGER).any():
        return []
    texts = [text.strip() for text in sample.strings(numbers)]
    return list(map(int, texts)) if all(map(is_count, texts)) else []


def is_series(numbers: list[int]) -> bool:
    """Whether these are pandas' default column names, or years."""
    return bool(numbers) and (_are_years(numbers) or numbers == list(range(len(numbers))))


def _are_years(numbers: list[int]) -> bool:
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    is_regular = len(steps) <= 1 or (len(numbers) >= _LONG_RUN and min(steps) * max(steps) > 0)
    return all(number in _YEARS for number in numbers) and is_regular and 0 not in steps


def _are_far_above(sample: Sample, names: list[int], rows: Indices) -> bool:
    """Whether the names are far larger than the values below them, as the numbers of sensors are above readings."""
    if len(set(names)) < max(len(names), 3) or len(rows) < 3:
        return False
    some = rows[np.linspace(0, len(rows) - 1, 16).astype(int)].tolist()
    return all(10 * abs(value) < least for least in [min(names)] for row in some for value in _values(sample, row))


def _lies_far_outside(sample: Sample, record: int, rows: Indices) -> bool:
    """Whether a line has distinct whole numbers, most of them over ten times their column's range away from it."""
    cells = sample.cells_of(record)[: min(sample.width, _MOST_COMPARED_COLUMNS)]
    fields = np.flatnonzero(cells["look"] == INTEGER)
    if len(rows) < _LEAST_ROWS_FOR_A_RANGE or not len(fields) or (cells["look"] == REAL).any():
        return False
    firsts = _numbers_in(sample, cells[fields])
    if len(set(firsts)) < len(firsts):
        return False
    # The next rows are among those compared, as a sorted column falls fastest at its top.
    some = np.append(rows[:4], rows[:: -(len(rows) // 24 + 1)])
    grid, far = sample.cells[sample.grid(some, len(cells))], 0
    for done, (first, at) in enumerate(zip(firsts, fields.tolist(), strict=False), 1):
        if values := _numbers_in(sample, grid[:, at]):
            low, high = min(values), max(values)
            far += max(low - first, first - high) > 10 * max(high - low, 1)
        if 2 * (done - far) >= len(fields):
            return False
    return 2 * far > len(fields)


def are_years_above_other_numbers(sample: Sample, names: list[int], rows: list[int], least: int = 3) -> bool:
    """Whether the names are years above numbers that are not, as in `country,1960,1961,1962` above populations."""
    if len(names) < least or not rows or not _are_years(names):
        return False
    return not any(all(_YEARS[0] <= value <= _YEARS[-1] for value in _values(sample, row)) for row in rows)


def _is_in_order(sample: Sample, record: int) -> bool:
    """Whether a line's numbers rise or fall throughout, as the wavelengths above spectra do."""
    values = _values(sample, record)
    ordered = sorted(set(values))
    return len(values) >= _LONG_RUN and values in (ordered, ordered[::-1])


def _values(sample: Sample, record: int) -> list[float]:
    """The first few numbers that are spelled plainly."""
    return _numbers_in(sample, sample.cells_of(record))


def _numbers_in(sample: Sample, cells: Array) -> list[float]:
    values = []
    for text in sample.strings(cells[(cells["look"] == INTEGER) | (cells["look"] == REAL)][:64]):
        with contextlib.suppress(ValueError):
            values.append(float(text.replace(sample.dialect.decimal, ".")))
    return values


def _is_quoted_above_bare_numbers(sample: Sample, record: int) -> bool:
    """Whether a line is quoted and the numbers below it are not, which is how R writes names that look like numbers."""
    cells = sample.cells_of(record)
    below = sample.cells[sample.records["first_cell"][record] + len(cells) :]
    is_quoted = below["is_quoted"][is_number(below["look"])]
    return bool(cells["is_quoted"].all() and len(is_quoted) and not is_quoted.any())


# ---- Whether a line of words names the columns of words below it. Each column has a say.
#
# Ann,Oslo        a row: Oslo comes again in its column
# A17,2024-01-31  a row: its cells have the digits and signs of those below
# name,city       names: cities repeat but `city` does not, and all else has a capital or a digit

_MOST_COMPARED_ROWS, _MOST_COMPARED_COLUMNS = 1000, 32


def lead_as_names(sample: Sample, record: int) -> int:
    """How many more signs there are that a line is the header than that it is a row. On a tie it is the header."""
    width = min(sample.width, _MOST_COMPARED_COLUMNS)
    below = sample.content[(sample.content > record) & (sample.counts[sample.content] >= sample.width)]
    names = sample.strings(sample.cells_of(record)[:width])
    rows = [sample.strings(cells) for cells in sample.cells[sample.grid(below[:_MOST_COMPARED_ROWS], width)]]
    others = [row for row in rows if row != names]  # joined files repeat their header
    if not others:
        return -2 if len(rows) > 1 or sample.times[record] else 0
    lead = -int(0 < sample.times[record] <= sample.times[below[:_MOST_COMPARED_ROWS]].max())  # a date above dates
    for name, *cells in zip(names, *(others if width > 1 else rows), strict=True):
        texts, unlike = list(filter(None, cells)), set(cells) - {name, ""}
        if name and texts:
            lead -= name in texts or (_has_digit(name) and _shape(name) in map(_shape, texts[:32]))
            lead += name not in texts and 2 * len(unlike) <= len(texts)
            lacked = (has for has in (_has_digit, _has_capital) if not has(name))
            lead += bool(unlike) and any(all(map(has, unlike)) for has in lacked)
    return lead


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _has_capital(text: str) -> bool:
    return text != text.lower()


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))


# ---- Names in the last comment line above the table, as numpy.savetxt writes them.
#
# # x y           names: a word for each column
# 1 2
#
# # time speed    names, where the line below them can only be units
# # s m/s
# 1 2


def names_in_comments(sample: Sample, first_row: int) -> tuple[int, list[str]] | None:
    """The comment that has the names, if one does: its record, and the names."""
    comments = np.flatnonzero(sample.records["is_comment"][:first_row]).tolist()
    if not comments:
        return None
    last = comments[-1]
    is_units = last - 1 in comments and cannot_be_names(_comment_cells(sample, last)[0])
    if is_units and (names := _names_in_comment(sample, last - 1)):
        return last - 1, names
    names = _names_in_comment(sample, last)
    return (last, names) if names else None


def _names_in_comment(sample: Sample, record: int) -> list[str] | None:
    texts, names = _comment_cells(sample, record)
    rows = sample.content[sample.counts[sample.content] == sample.width]
    widest = sample.filled[rows].max()
    if widest > 2 and not names.numbers[0] and not _has_long_cell(names, 0):  # the labels need no name
        is_prose = _is_spaced_as_prose(sample, record)
        widest -= not is_prose and bool((sample.looks[sample.grid(rows, 1)] == TEXT).all())
    return texts if names.texts[0] > names.numbers[0] and widest <= names.filled[0] <= sample.width else None


def _comment_cells(sample: Sample, record: int) -> tuple[list[str], Sample]:
    line = sample.line_of(record).lstrip(" \t")
    bare = line.lstrip(line[0])
    is_own_name = sample.dialect.sep != SPACES and bare.lstrip(" ").startswith(sample.dialect.sep)
    dialect = sample.dialect
    if dialect.sep == SPACES and bare.count(",") == sample.width - 1 >= max(len(bare.split()) - 1, 1):
        dialect = replace(dialect, sep=",", decimal=".")  # numpy.savetxt leaves the names as it is given them
    names = Sample(f"{line if is_own_name else bare}\n".encode(), dialect)
    return names.strings(names.cells_of(0)), names


# ---- Telling a line of units from a line of names.

_SYMBOL = (
    r"[fpnuµμmcdhkMGT]?(?:m|g|s|A|K|V|W|J|N|Pa|Hz|[lL]|mol|eV|Wh|Ah|bar|rad|[oO]hms?|Ω|Sv|Gy|lx)|[CFST]|[kMGT]B"
    r"|h|hrs?|sec|min|d|yrs?|ft|in|mi|lbs?|kts?|mph|rpm|psi|atm|pp[mbt]|dB\w?|px|mmHg|cal|kcal|USD|EUR|GBP"
)
_WORD = (
    r"(?i:(?:milli|micro|centi|kilo)?(?:seconds?|met(?:er|re)s?|grams?|volts?|amps?|watts?|lit(?:er|re)s?)"
    r"|minutes|hours|days|years|percent|unitless|counts|celsius|kelvin|fahrenheit|knots|feet|inches"
    r"|deg(?:rees?)?[ _]?(?:[a-z]|north|east|celsius)?|utc|[ymdhs]{2,4}(?:[-/:. T][ymdhs]{2,4})+)"
)
_FACTOR = rf"(?:{_SYMBOL}|{_WORD}|[°º]\s?[A-Z]?|[%‰$€£])(?:\^?-?\d|[²³]|\*\*-?\d)?"
_UNIT = (
    rf"(?!\([-+−$€£]*[\d.,]+%?\)|.[-+.\d]+[,\s]+[-+.\d])(?:\[.*\]|\(.*\))|(?:1/)?{_FACTOR}(?:[/*·. ]{_FACTOR}){{0,4}}"
)
_ALSO_A_NAME = r"[^sm%]|[A-Za-z]{4,}(?<!deg[CFKT])|[A-Z]{3}|min|in|\w\d"


def is_unit(text: str) -> bool:
    """Whether a text is a unit, such as `m/s`, `Deg C`, `%`, `W/m^2` or `[ticks]`."""
    return len(text) <= 32 and re.fullmatch(_UNIT, text.strip()) is not None


def cannot_be_names(texts: Sequence[str]) -> bool:
    """Whether these are so surely units that the line above has the names. `T V` and `hours volts` could be names."""
    symbols = [text.strip() for text in texts[:256] if is_unit(text) and not re.fullmatch(_ALSO_A_NAME, text.strip())]
    return bool(symbols) and are_units(texts)


def are_units(texts: Sequence[str]) -> bool:
    """Whether most of these are units. Single letters and `min` could as well be names, so those alone must all be."""
    filled = [text.strip() for text in texts[:256] if text.strip() not in ("", "-")]
    units = list(filter(is_unit, filled))
    is_sure = any(not (len(unit) == 1 and unit.isalpha()) and not re.fullmatch(r"min|in|\w\d", unit) for unit in units)
    if is_sure:
        return 2 * len(units) >= len(filled)
    return bool(filled) and len(units) == len(filled) and not any(unit[-1].isdigit() for unit in units)
