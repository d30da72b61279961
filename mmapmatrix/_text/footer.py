"""Closing lines, which are skipped however far into the file they are.

    Source: a survey      a note: it is no row, it has words, and none of its cells is a number
    !table_end            so is an end marker, or a ruled line
    Total,4,6             a summary, which `totals.py` checks once the rows have been read
    g3,NA                 a row, if a bad one: it has a cell that only a row would have
    pending,failed        a row too: it fills the table, and is no prose
    g                     with no line end, it may be a row that was cut off in its label

A note with a row below it stays an error. Each piece holds back the closing lines at its end, for the next to judge.
"""

from __future__ import annotations

import re

import numpy as np

from mmapmatrix._base import cached_property
from mmapmatrix._native import kernels
from mmapmatrix._table.options import INFER, SPACES
from mmapmatrix._text import errors as lookalikes
from mmapmatrix._text.detect.sample import EMPTY, TEXT, Sample
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.stream import Text, TextBuffer, TextStream
from mmapmatrix._text.totals import HEAD_BYTES, SummaryRows

_MOST_SUMMARIES = 8
_MOST_LINES = 1000
_LONGEST_LINE = 4096
_NO_ROW = (kernels.Fault.SHORT_ROW, kernels.Fault.LONG_ROW, kernels.Fault.NOT_NUMBER, kernels.Fault.OTHER_LENGTH)
_ONLY_NUMBERS = re.compile(rb"[-+ \t]*\.?\d[-+\d.eE,;| \t]*[\r\n]+")
_NUMBER = re.compile(rb"-?\d+(\.\d+)?[\r\n]+")
_RULE = re.compile(rb"[-=_*+|`~ \t]{3,}[\r\n]+")
_WORDS_OF_NUMBERS = ("nan", "null", "none", "n/a", "infinity", "true", "false")


class Footer:
    """`layout` is as it was detected, before any evidence has moved a column. `stream` stands at its first row."""

    def __init__(self, parser: Parser, layout: Layout, stream: TextStream) -> None:
        self._parser, self._layout = parser, parser.layout
        self.summaries = SummaryRows(layout, stream.peek(HEAD_BYTES)[0])
        self._quote = (self._layout.dialect.quotechar or "\0").encode()

    @cached_property
    def _numeric(self) -> set[int]:
        return set(np.delete(self._layout.of_columns, self._layout.plan.categorical).tolist())

    def start(self, text: Text, size: int, is_first: bool, is_last: bool, is_cut_off: bool) -> int:
        """Where the closing lines of `text[:size]` begin, or `size`. `is_first` says that no row came before."""
        found, stop, notes = size, size, list[bytes]()
        summaries: list[tuple[str, int]] = []  # from the bottom, each label with where the lines below it close
        for _ in range(_MOST_LINES):
            if not stop:
                if is_first and (is_last or not summaries):  # there is no table for them to close
                    found = summaries[0][1] if summaries else size
                break
            start = _start_of_line(text, stop)
            line = bytes(text[start:stop])
            if len(summaries) < _MOST_SUMMARIES and (label := self.summaries.label_of(line)):
                summaries.append((label, found))
                found = stop = start
                continue
            if (
                len(line) > _LONGEST_LINE
                or self._ends_in_a_number(line)
                or _ONLY_NUMBERS.fullmatch(line)
                or (line.count(self._quote) % 2 and line[:1] not in b"#%")
            ):
                break
            report = self._parser.parse(TextBuffer.of(line)).report
            if report.rows or (report.bad_row and not (report.bad_row.fault in _NO_ROW and self._is_note(line))):
                break
            if report.bad_row:
                found, notes = start, [*notes, line]
            stop = start
        else:
            return size
        labels = [label for label, _ in summaries]
        if is_last and (below_rows := [below for label, below in summaries if labels.count(label) > 1]):
            found = below_rows[0]
        if found < size and kernels.whole_records(np.frombuffer(text, np.uint8), found, self._parser.dialect) < found:
            return size  # those lines are the end of a quoted field
        is_doubtful = is_cut_off and len(notes) == 1 and found + len(notes[0]) == size
        return size if is_doubtful and self._may_open_a_row(notes[0]) else found

    def _ends_in_a_number(self, line: bytes) -> bool:
        """Whether a line ends in a number, and so is no note.

        This spares nearly every piece a parse while others wait.
        """
        dialect = self._layout.dialect
        _, separator, last = line.rpartition(b" " if dialect.sep == SPACES else dialect.sep.encode())
        is_unmarked = line[:1].isalnum() or line.startswith(self._quote)
        has_comment = dialect.options.comment not in (None, INFER) and str(dialect.options.comment).encode() in line
        return bool(separator and is_unmarked and not has_comment and _NUMBER.fullmatch(last))

    def _is_note(self, line: bytes) -> bool:
        dialect, width = self._layout.dialect, len(self._layout.fields.names)
        sample = Sample(line, dialect)
        if dialect.options.comment is None and line.startswith((b"#", b"%")):  # such lines were said to be rows
            return False
        is_short = sample.counts[0] < width
        if re.match(rb"[!^][A-Za-z]", line) and (is_short or not sample.numbers[0]):
            return True
        if _RULE.fullmatch(line):  # elsewhere, `---,---` is a row of placeholders
            return bool(is_short and sample.counts[0] == 1) or (b"--" in line and dialect.sep in (SPACES, "|"))
        cells = sample.cells[sample.looks != EMPTY]
        texts = [text.strip() for text in sample.strings(cells)]
        if (cells["look"] != TEXT).any() or b"\0" in line or not any(char.isalpha() for char in "".join(texts)):
            return False
        if any(map(lookalikes.is_meant_as_number, texts)) or not lookalikes.is_word(texts[0]):
            return False
        if any(re.match(r"[-+\[{]*\.?\d", text) and not re.search(r"[^\W\d]{3}", text) for text in texts):
            return False  # such as 4x, or a date
        fills_a_row = width <= sample.counts[0] and sample.filled[0] <= width
        return not fills_a_row or self._is_prose(texts, line.decode(errors="replace").strip())

    def _is_prose(self, texts: list[str], line: str) -> bool:
        """Whether a line of words that has the table's width is a note all the same."""
        sep = self._layout.dialect.sep
        if len(texts) > 1 and len(set(texts[len(texts) > 2 :])) == 1:  # one word for every missing value
            return False
        if ":" in texts[0] or (line[0], line[-1]) == ("(", ")"):
            return True
        if sep == SPACES:
            return len(texts) > 2 and line.endswith(".")
        words = max(len(text.split()) for text in texts)
        if len(texts) == 1:
            return words > (2 if len(self._layout.fields.names) > 1 else 3)
        return words > 2 and f"{sep} " in line

    def _may_open_a_row(self, line: bytes) -> bool:
        text = line.decode(errors="replace").strip().lower()
        if 0 in self._numeric:
            return any(word.startswith(text) for word in _WORDS_OF_NUMBERS)
        return not re.match(r"[!^][a-z]|[^,;\t|]*: \w|\(.*\)$", text)


def _start_of_line(text: Text, stop: int) -> int:
    """Where the line starts that ends at `stop`."""
    end, reach = stop - 1 - (text[max(stop - 2, 0) : stop] == b"\r\n"), _LONGEST_LINE
    while True:
        floor = max(stop - reach, 0)
        start = max(text.rfind(b"\n", floor, end), text.rfind(b"\r", floor, end)) + 1
        if start or not floor:
            return start
        reach *= 8
