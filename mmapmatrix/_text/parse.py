"""One block of text to its rows. Blocks are independent, so any thread can parse any of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._text.faults import bad_row_error, cell_error, not_utf8
from mmapmatrix._text.options import SPACES
from mmapmatrix._text.stream import TextBlock
from mmapmatrix._text.table import Table
from mmapmatrix.errors import ParseError


@dataclass(frozen=True)
class Parsed:
    """`values` lacks the codes of its categorical columns until a Vocabularies has put them in."""

    text: TextBlock
    values: NDArray[Any]
    report: kernels.ParsedText
    label_text: bytes
    bad_label: int | None
    """The row of the first label that is not UTF-8."""

    @property
    def label_ends(self) -> NDArray[np.int64]:
        return np.frombuffer(self.report.label_ends, np.int64)


class BlockParser:
    def __init__(self, table: Table, dtype: np.dtype[Any], marks: tuple[int, int, int] | None = None) -> None:
        """`marks` asks for places between records: least bytes and lines apart, and most bytes."""
        self._marks = marks
        self.table = table
        self.dtype = dtype
        self.dialect = table.dialect.native()
        self._layout = table.layout()
        self._skips_bad_rows = table.dialect.options.on_bad_lines == "skip"

    def room_for(self, text: TextBlock) -> int:
        """How many values the block could hold. Memory that is never touched costs nothing."""
        least_row_bytes = len(self.table.fields.names) * (2 if self.table.dialect.sep == SPACES else 1)
        return (text.size // least_row_bytes + 1) * len(self.table.schema.columns)

    def parse(
        self,
        text: TextBlock,
        room: NDArray[Any] | None = None,
        *,
        most_rows: int | None = None,
        rows_follow: bool = False,
        count_only: bool = False,
    ) -> Parsed:
        """Bad text raises nothing here, as the line numbers are not known yet: ask `error_in`.

        Rows of bare separators at the end are left pending, unless `rows_follow`. With `count_only`
        the report is right about the rows and their widths, and there are no values.
        """
        size = self.room_for(text)
        room = np.empty(size, self.dtype) if room is None else room[:size]
        out = room.reshape(-1, len(self.table.schema.columns))
        buffer = np.frombuffer(text.buffer, np.uint8)
        report = kernels.parse(
            buffer,
            text.size,
            self.dialect,
            self._layout,
            out,
            most_rows,
            rows_follow,
            count_only,
            self._marks,
        )
        labels, bad_label = report.label_text, None
        try:
            labels.isascii() or labels.decode()
        except UnicodeDecodeError as error:
            bad_label = int(np.searchsorted(np.frombuffer(report.label_ends, np.int64), error.start, "right"))
        return Parsed(text, out[: 0 if count_only else report.rows], report, labels, bad_label)

    def has_error(self, parsed: Parsed) -> bool:
        return parsed.bad_label is not None or (
            parsed.report.bad_row is not None and not self._skips_bad_rows
        )

    def error_in(self, parsed: Parsed, lines_before: int) -> ParseError | None:
        """The first fault in a block that has so many lines before it."""
        if parsed.bad_label is not None:
            assert self.table.fields.label is not None
            line = self.parse(parsed.text, most_rows=parsed.bad_label + 1).report.lines
            start, stop = [0, *parsed.label_ends][parsed.bad_label : parsed.bad_label + 2]
            reason = not_utf8(parsed.label_text[start:stop])
            return cell_error(self.table, reason, lines_before + line, self.table.fields.label)
        if parsed.report.bad_row is not None and not self._skips_bad_rows:
            return bad_row_error(self.table, parsed.report.bad_row, lines_before, self.dtype)
        return None

    def bare_rows(self, count: int) -> TextBlock:
        """The text of rows that were left pending."""
        return TextBlock.of(
            (self.table.dialect.sep * (max(self.table.fields.usual_count, 2) - 1) + "\n").encode() * count
        )
