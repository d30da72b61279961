"""What stands above the first row.

    Survey of 2020       a title: it does not fit the rows, or has mostly words
    2 3                  a shape line: the rows, then the columns
    time,speed,mass      the header: the first line with a word for each column
    [s],[m/s],[kg]       an underline: units in brackets, or a ruled line
    1,2.5,70             the first row: mostly numbers where the rows below have numbers

"Skip" below means passing over titles, which `skiprows` turns off. "Name" means taking a header.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmapmatrix._base import Kind, Notice, cached_property, counted, quoted
from mmapmatrix._native import kernels
from mmapmatrix._table.option_checks import INFER, SPACES
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.comment_names import names_in_comments
from mmapmatrix._text.detect.numeric_names import counts_in, is_count, is_series, judge_first_row
from mmapmatrix._text.detect.sample import EMPTY, REAL, TEXT, Refusal, Sample, is_number

_MOST_TITLES = 1000
_RULE = re.compile(r"(?=[-=_+|:\s]*?[-=_]{3})[-=_+|:\s]+")
_UNIT_IN_BRACKETS = re.compile(r"\s*(\[.*\]|\(.*\))\s*")


@dataclass
class Head:
    first_row: int = 0
    """The record at which the parser starts."""
    header: int | None = None
    names: list[str] | None = None
    """As written, for as many fields as the header has."""
    titles: list[int] = field(default_factory=list)
    stated_rows: tuple[int, int] | None = None
    """What a shape line says, and its line."""
    notices: list[Notice] = field(default_factory=list)
    stands_out: bool = False
    """Whether a header of numbers is so unlike the rows that a line like it is a repeat."""
    has_labels: bool = False
    """Whether the header shows that the first field holds row labels."""


@dataclass(frozen=True)
class _Line:
    """A record, measured against the columns that hold numbers further down."""

    record: int
    words: int
    """In those columns."""
    numbers: int
    is_junk: bool
    """It has an amount or a placeholder there, as only a row would."""
    names: int
    """How many different cells it has."""
    fits: bool


def find_head(sample: Sample) -> Head:
    options = sample.dialect.options
    if not len(sample.content):
        return Head(len(sample.records))
    if isinstance(options.header, int | tuple):
        return _given_header(
            sample, options.header if isinstance(options.header, tuple) else (options.header,)
        )
    return _Finder(sample).find()


def given_lines(sample: Sample, numbers: Sequence[int]) -> list[int]:
    """The records that `header` means. It counts neither blank lines nor comments."""
    lines = np.union1d(sample.content, np.flatnonzero((sample.filled == 0) & (sample.counts > 1)))
    if max(numbers) >= len(lines):
        raise Refusal(f"header={max(numbers)} is past the lines that open the file; for so many use skiprows")
    return [int(lines[number]) for number in numbers]


def _given_header(sample: Sample, numbers: tuple[int, ...]) -> Head:
    found = _Finder(sample).find() if numbers == (0,) else Head()
    if found.header is not None and found.header < sample.content[0]:  # in a comment
        head = found
    else:
        header = max(given_lines(sample, numbers))
        head = Head(header + 1, header, sample.strings(sample.cells_of(header)))
    if comments := int(sample.records["is_comment"][: head.header].sum()):
        text = (
            f"header does not count the {counted(comments, 'comment line')} above, so the names are "
            f"{quoted(sample.line_of(head.header or 0))}; pandas would count them. "
            "Pass comment=None to count them, or comment='#' to agree"
        )
        head.notices.append(Notice(Kind.HEADER_UNLIKE_PANDAS, text))
    return head


def with_known_header(sample: Sample, head: Head, known: tuple[str, ...]) -> Head:
    """A first row that equals an earlier file's header is the header."""
    for record in (
        sample.content[sample.content >= head.first_row][:1].tolist() if head.header is None else ()
    ):
        names = sample.strings(sample.cells_of(record))
        if tuple(names[: sample.filled[record]]) == known:
            notices = [notice for notice in head.notices if notice.kind != Kind.NUMBERS_AS_ROW]
            return replace(head, first_row=record + 1, header=record, names=names, notices=notices)
    return head


def titles_notice(sample: Sample, titles: list[int]) -> list[Notice]:
    if not titles:
        return []
    lines = f"{counted(len(titles), 'line')} above the table, from {quoted(sample.line_of(titles[0]))}"
    return [Notice(Kind.TITLE_LINES, f"skipped {lines}; pass skiprows to choose")]


def is_sentence(sample: Sample, record: int) -> bool:
    """Such as `Made by the lab, in May` or `Source: census,`, which only happen to have separators."""
    spaced, cells = sample.dialect.sep + " ", sample.cells_of(record)[:32]
    last_row = int(np.append(sample.content[-1:], sample.content[sample.numbers[sample.content] > 0])[-1])
    return any(
        len(text.split()) > 3 or ": " in text for text in sample.strings(cells[cells["is_quoted"] == 0])
    ) or (spaced in sample.line_of(record) and spaced not in sample.line_of(last_row))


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
        header = self._pick_header(above) if self._may_name else None
        if header is None:
            above = list(itertools.takewhile(self._is_title, above))
            first = int(np.append(sample.content, len(sample.records))[len(above)])
            if self._may_name and first < len(sample.records):
                is_header, head.notices = judge_first_row(sample, first, self._rows)
                header = first if is_header else None
                head.stands_out = is_header and int((self._below == REAL).any(axis=0).sum()) >= 3
        top = first if header is None else header

        is_bare = (sample.filled[:top] == 0) & (sample.counts[:top] > 1)
        bare = np.flatnonzero(is_bare).tolist() if self._may_skip or header is not None else []
        head.titles = sorted([line.record for line in above if line.record < top] + bare + sample.notes)
        if head.titles:
            head.first_row = head.titles[-1] + 1
            head.notices += titles_notice(sample, head.titles)
        if header is None:
            if self._may_name and (found := names_in_comments(sample, top)):
                head.header, head.names, notices = found
                head.first_row, head.notices = max(head.first_row, head.header + 1), head.notices + notices
            return head
        head.header, head.first_row = header, header + 1
        head.names = sample.strings(sample.cells_of(header))
        under = (line.record for line in above if line.record > header and self._may_skip)
        for record in itertools.takewhile(self._is_underline, under):
            head.titles.append(record)
            head.first_row = record + 1
            text = f"skipped {quoted(sample.line_of(record))} below the header; pass skiprows to choose"
            head.notices.append(Notice(Kind.UNDERLINE, text))
        return head

    def _is_underline(self, record: int) -> bool:
        """A ruled line such as `-----|-----`, or units such as `[s],(m/s)`. Bare words could be a faulty row."""
        sample = self._sample
        if _RULE.fullmatch(sample.line_of(record)):
            return sample.dialect.sep in (SPACES, "|") or bool(sample.counts[record] == 1 < sample.width)
        if sample.numbers[record]:
            return False
        cells = sample.cells_of(record)
        texts = sample.strings(cells[cells["look"] != EMPTY])
        if not all(_UNIT_IN_BRACKETS.fullmatch(text) and lookalikes.is_word(text) for text in texts):
            return False
        return all(kernels.vector_length(text.encode(), sample.dialect.native()) < 2 for text in texts)

    def _lines_above(self, head: Head) -> list[_Line]:
        """The records before the first that can only be a row, good (`1,2,3`) or bad (`1,oops,3`)."""
        lines: list[_Line] = []
        for record in self._sample.content[: _MOST_TITLES if self._may_skip else 1].tolist():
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
        """Such as `Year,2020,,`, which would be a labelled row if the header were not still to come."""
        is_short = self._sample.texts[line.record] and self._sample.filled[line.record] < self._widest
        return bool(is_short) and self._first_names is not None and line.record < self._first_names

    @cached_property
    def _first_names(self) -> int | None:
        """The first line like `a,b,c`, with a word for every column, if no full row stands above it."""
        sample = self._sample
        records = sample.content[:_MOST_TITLES]
        for record in records[sample.filled[records] >= self._widest].tolist():
            line = self._measure(record)
            if line.fits and line.words and not line.is_junk and self._is_names(line):
                return int(record)
            if self._is_row(line):
                break
        return None

    def _is_row(self, line: _Line) -> bool:
        """`1,2,oops` and `$5,$6,$7` are rows, if bad ones. `a,b,3` and `label,0,1,2` are not."""
        if not line.words:
            return bool(line.numbers) or (line.is_junk and line.fits)
        return line.fits and line.numbers > line.words and not self._counts_up(line)

    def _is_title(self, line: _Line) -> bool:
        """Such as `Results of run 7` above rows of three fields."""
        return self._may_skip and (not line.fits or (self._may_name and line.words > line.numbers))

    def _measure(self, record: int) -> _Line:
        sample = self._sample
        cells = sample.cells_of(record)
        is_numeric = np.append(self._is_numeric, np.ones(max(len(cells) - sample.width, 0), bool))[
            : len(cells)
        ]
        looks = sample.looks_of(record)
        texts = np.flatnonzero(is_numeric & (looks == TEXT))
        few = sample.strings(cells[texts[:32]])
        words = len(texts) * sum(map(lookalikes.is_word, few)) // max(len(few), 1)
        filled = np.flatnonzero(cells["look"] != EMPTY)
        return _Line(
            record,
            words,
            numbers=int(is_number(looks[is_numeric]).sum()) + sum(map(lookalikes.is_damaged, few)),
            is_junk=len(texts) > words,
            names=len(filled) if len(filled) > 256 else len(set(sample.strings(cells[filled]))),
            fits=bool(sample.filled[record] <= sample.width <= sample.counts[record]),
        )

    def _gives_shape(self, record: int) -> bool:
        """Such as `400000 50` or `400000` above word vectors. The count is checked once all rows are read."""
        sample = self._sample
        texts = sample.strings(sample.cells_of(record)[: min(sample.filled[record], 3)])
        if len(texts) > 2 or len(texts) >= sample.width or not all(map(is_count, texts)):
            return False
        columns = int(texts[1]) if len(texts) > 1 else sample.width
        if self._first_names == record + 1:  # it may be padded then, and not count columns of notes
            return columns <= sample.width
        return len(texts) == sample.counts[record] and columns in (sample.width, int(self._is_numeric.sum()))

    def _pick_header(self, above: list[_Line]) -> int | None:
        """Of `Sales, by region` and `north,south` above `1,2`, the line that has just a name for each column."""
        sample = self._sample
        if not len(self._below):  # no numbers at all
            tables = [line for line in above if line.fits and line.names > 1]
            return (tables or above)[0].record if above else None
        widest = self._widest
        named = [line for line in above if line.words > line.numbers or self._counts_up(line)]
        if self._may_skip and widest > 2:  # a spreadsheet pads its title with separators
            named = [line for line in named if sample.filled[line.record] > 1]
        whole = [line for line in named if widest - 1 <= sample.filled[line.record] <= sample.width]
        whole = [
            line
            for line in whole
            if sample.filled[line.record] >= widest or not is_sentence(sample, line.record)
        ]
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

    def _is_names(self, line: _Line) -> bool:
        """Such as `a,b,c`: several different words, and no number."""
        return line.names > 1 and not line.numbers and not is_sentence(self._sample, line.record)

    def _counts_up(self, line: _Line) -> bool:
        """Such as `label,0,1,2`."""
        names = counts_in(self._sample, line.record)
        return (
            bool(line.words) and len(names) >= 2 and (is_series(names) or is_series([n - 1 for n in names]))
        )
