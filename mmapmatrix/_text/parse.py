"""Whole records of text to their rows. A parse needs no text before it, so any thread can do any of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, DType, not_utf8
from mmapmatrix._native import kernels
from mmapmatrix._table.categories import Words
from mmapmatrix._table.options import SPACES
from mmapmatrix._table.side_columns import UntypedText
from mmapmatrix._text.errors import BadRow, bad_row_error, cell_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.stream import TextBuffer
from mmapmatrix.errors import ParseError

_MOST_QUOTED_BYTES = 1 << 20


@dataclass(frozen=True)
class Parsed:
    """The rows of some text. `values` lacks the codes of its categories until a CategoryCoder has put them in."""

    text: TextBuffer
    values: Array
    report: kernels.ParsedText
    words: Mapping[int, Words]
    """The texts of each categorical column. Bytes that are not UTF-8 come as lone surrogates."""

    @property
    def labels(self) -> UntypedText:
        """The row labels, as a view of the report's memory."""
        return UntypedText(self.report.label_text, self.report.label_ends)

    def label(self, row: int) -> bytes:
        ends = self.report.label_ends
        return self.report.label_text[ends[row - 1] if row else 0 : ends[row]].tobytes()

    @property
    def bad_label(self) -> int | None:
        """The row of the first label that is not UTF-8."""
        return self.report.bad_label


class Parser:
    def __init__(self, layout: Layout, dtype: DType, marks: tuple[int, int, int] | None = None) -> None:
        """`marks` asks for offsets between records, for an index. It has the least bytes and the least lines from one
        to the next, and the most bytes.
        """
        self.marks = marks
        self.layout = layout
        self.dtype = dtype
        self.dialect = layout.dialect.native()
        self._native = layout.native()
        self._categorical = layout.plan.categorical
        self._skips_bad_rows = layout.dialect.options.on_bad_lines == "skip"

    def room_for(self, text: TextBuffer) -> int:
        """How many values the text could hold. Memory that is never touched costs nothing."""
        least_row_bytes = len(self.layout.fields.names) * (2 if self.layout.dialect.sep == SPACES else 1)
        rows = text.size // least_row_bytes
        if self.layout.plan.lengths:  # a missing vector fills many columns from no text at all
            rows = min(rows, kernels.most_lines(np.frombuffer(text.buffer, np.uint8), text.size))
        return (rows + 1) * len(self.layout.plan.columns)

    def parse(
        self,
        text: TextBuffer,
        room: Array | None = None,
        *,
        most_rows: int | None = None,
        rows_follow: bool = False,
        count_only: bool = False,
    ) -> Parsed:
        """Parse whole records. Bad text raises nothing here, as the line numbers are not known yet: ask `error_in`.

        `room` has the size that `room_for` gives.
        Rows of bare separators at the end are left pending, unless `rows_follow`. With `count_only`
        the report is right about the rows and their widths, and there are no values.
        """
        room = np.empty(self.room_for(text), self.dtype) if room is None else room
        out = room.reshape(-1, len(self.layout.plan.columns))
        buffer = np.frombuffer(text.buffer, np.uint8)
        request = most_rows, rows_follow, count_only, self.marks
        report = kernels.parse(buffer, text.size, self.dialect, self._native, out, *request)
        words = {
            column: Words(report.category_values(at), report.category_codes(at))
            for at, column in enumerate(self._categorical)
        }
        return Parsed(text, out[: 0 if count_only else report.rows], report, words)

    def has_error(self, parsed: Parsed) -> bool:
        return parsed.bad_label is not None or (parsed.report.bad_row is not None and not self._skips_bad_rows)

    def error_in(self, parsed: Parsed, lines_before: int, rows_before: int) -> ParseError | None:
        """The first fault in text that has so many lines and rows before it."""
        if parsed.bad_label is not None:
            assert self.layout.fields.label is not None
            line = self.parse(parsed.text, most_rows=parsed.bad_label + 1).report.lines
            reason = not_utf8(parsed.label(parsed.bad_label))
            return cell_error(self.layout, reason, lines_before + line, self.layout.fields.label)
        if parsed.report.bad_row is not None and not self._skips_bad_rows:
            row, text = parsed.report.bad_row, parsed.text
            lines = bytes(text.buffer[row.start : min(row.start + _MOST_QUOTED_BYTES, text.size)])
            is_last = text.is_last and row.start + len(lines) == text.size
            found = BadRow(self.layout, row, rows_before + parsed.report.rows, lines, is_last)
            return bad_row_error(found, lines_before, self.dtype)
        return None

    def bare_rows(self, count: int) -> TextBuffer:
        """The text of rows that were left pending."""
        line = self.layout.dialect.sep * (max(self.layout.fields.usual_count, 2) - 1) + "\n"
        return TextBuffer.of(line.encode() * count)
