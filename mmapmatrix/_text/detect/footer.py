"""Closing lines, which are skipped however far into the file they are.

Source: a survey      a note: it is no row, it has words, and none of its cells is a number
!table_end            so is an end marker, or a ruled line
g3,NA                 a row, if a bad one: it has a cell that only a row would have
g3,oops,oops          a row too: it fills a table that has labels
g                     with no line end, it may be a row that was cut off in its label

A note with a row below it stays an error. Each split holds back the notes at its end, for the next to judge.
"""

import re

import numpy as np

from mmapmatrix._base import cached_property
from mmapmatrix._native import kernels
from mmapmatrix._table.option_checks import INFER, SPACES
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.sample import EMPTY, TEXT, Sample
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.stream import Text, TextBuffer

_MOST_LINES = 1000
_LONGEST_LINE = 4096
_NO_ROW = (
    kernels.Fault.SHORT_ROW,
    kernels.Fault.LONG_ROW,
    kernels.Fault.NOT_NUMBER,
    kernels.Fault.OTHER_LENGTH,
)
_ONLY_NUMBERS = re.compile(rb"[-+ \t]*\.?\d[-+\d.eE,;| \t]*[\r\n]+")
_NUMBER = re.compile(rb"-?\d+(\.\d+)?[\r\n]+")
_RULE = re.compile(rb"[-=_*+|`~ \t]{3,}[\r\n]+")
_WORDS_OF_NUMBERS = ("nan", "null", "none", "n/a", "infinity", "true", "false")


class Footer:
    def __init__(self, parser: Parser) -> None:
        self._parser, self._layout = parser, parser.layout
        self._quote = (self._layout.dialect.quotechar or "\0").encode()

    @cached_property
    def _numeric(self) -> set[int]:
        fields = self._layout.fields.of_columns
        return set(fields) - {fields[at] for at in self._layout.plan.categorical}

    def start(self, text: Text, size: int, is_first: bool, is_cut_off: bool) -> int:
        """Where the notes at the end of `text[:size]` begin, or `size`. `is_first` says that no row came before."""
        found, stop, notes = size, size, list[bytes]()
        for _ in range(_MOST_LINES):
            if not stop:
                found = size if is_first else found
                break
            floor = max(stop - _LONGEST_LINE, 0)
            end = stop - 1 - (text[max(stop - 2, 0) : stop] == b"\r\n")
            start = max(text.rfind(b"\n", floor, end), text.rfind(b"\r", floor, end)) + 1
            line = bytes(text[start:stop]) if start or not floor else b""
            if (
                not line
                or self._ends_in_a_number(line)
                or _ONLY_NUMBERS.fullmatch(line)
                or (line.count(self._quote) % 2 and line[:1] not in b"#%")
            ):
                break
            report = self._parser.parse(TextBuffer.of(line)).report
            if report.rows or (
                report.bad_row and not (report.bad_row.fault in _NO_ROW and self._is_note(line))
            ):
                break
            if report.bad_row:
                found, notes = start, [*notes, line]
            stop = start
        else:
            return size
        if (
            found < size
            and kernels.whole_records(np.frombuffer(text, np.uint8), found, self._parser.dialect) < found
        ):
            return size  # those lines are the end of a quoted field
        is_doubtful = is_cut_off and len(notes) == 1 and found + len(notes[0]) == size
        return size if is_doubtful and self._may_open_a_row(notes[0]) else found

    def _ends_in_a_number(self, line: bytes) -> bool:
        """Such a line is no note. Nearly every split ends with one, and is spared a parse while the others wait."""
        dialect = self._layout.dialect
        _, separator, last = line.rpartition(b" " if dialect.sep == SPACES else dialect.sep.encode())
        is_unmarked = line[:1].isalnum() or line.startswith(self._quote)
        has_comment = (
            dialect.options.comment not in (None, INFER) and str(dialect.options.comment).encode() in line
        )
        return bool(separator and is_unmarked and not has_comment and _NUMBER.fullmatch(last))

    def _is_note(self, line: bytes) -> bool:
        dialect, width = self._layout.dialect, len(self._layout.fields.names)
        sample = Sample(line, dialect)
        if dialect.options.comment is None and line.startswith(
            (b"#", b"%")
        ):  # such lines were said to be rows
            return False
        is_short = sample.counts[0] < width
        if re.match(rb"[!^][A-Za-z]", line) and (is_short or not sample.numbers[0]):
            return True
        if _RULE.fullmatch(line):  # elsewhere, `---,---` is a row of placeholders
            return bool(is_short and sample.counts[0] == 1) or (
                b"--" in line and dialect.sep in (SPACES, "|")
            )
        cells = sample.cells[sample.looks != EMPTY]
        texts = [text.strip() for text in sample.strings(cells)]
        if (
            (cells["look"] != TEXT).any()
            or b"\0" in line
            or not any(char.isalpha() for char in "".join(texts))
        ):
            return False
        if any(map(lookalikes.is_meant_as_number, texts)) or not lookalikes.is_word(texts[0]):
            return False
        if any(re.match(r"[-+\[{]*\.?\d", text) and not re.search(r"[^\W\d]{3}", text) for text in texts):
            return False  # such as 4x, or a date
        is_long = len(texts[0].split()) > 2 or any(len(text.split()) > 3 for text in texts)
        is_sentence = is_long or ":" in texts[0] or (dialect.sep == SPACES and len(texts) > 2)
        is_one_word_for_all = len(texts) > 1 and len(set(texts[len(texts) > 2 :])) == 1
        fills_a_row = width <= sample.counts[0] and sample.filled[0] <= width and len(texts) > 1
        has_words = len(self._numeric) < width
        return not (fills_a_row and (is_one_word_for_all or (has_words and not is_sentence)))

    def _may_open_a_row(self, line: bytes) -> bool:
        text = line.decode(errors="replace").strip().lower()
        if 0 in self._numeric:
            return any(word.startswith(text) for word in _WORDS_OF_NUMBERS)
        return not re.match(r"[!^][a-z]|[^,;\t|]*: \w|\(.*\)$", text)
