"""A last row of totals, which is no data once it has been checked against the sums of the rows above it.

    Total,4,6        no data, if each of its numbers is the sum of its column
    Source: us,,     no data either: a note that a spreadsheet has padded to the table's width
    Mean,2,3         an error, as it could be a summary or a row that happens to have such a label

A label that also stands above ordinary rows, or on several of the last ones, is a category like any other.
So is one in quotes where the others have none, which is how our own CSV ends in such a row.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Array, DType, cached_property, quoted
from mmapmatrix._native import kernels
from mmapmatrix._text.detect.sample import EMPTY, TEXT, Sample
from mmapmatrix._text.errors import parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.stream import TextBuffer

HEAD_BYTES = 1 << 16
"""How much of a file's first rows shows which labels are its own."""

_SEARCHED_BYTES = 4096
_WORDS: tuple[str, ...] = ("total", "totals", "totale", "subtotal", "sum", "summe", "gesamt", "insgesamt")
_WORDS += ("итого", "合计", "合計", "mean", "average", "all", "overall")
_NOTE_WORDS = ("source", "sources", "note", "notes", "quelle")
_SUMMARY = rf"(?:grand )?(?:{'|'.join(_WORDS)}):?|(?:grand )?totals?[ (].*"
_NOTE = rf"(?:{'|'.join(_NOTE_WORDS)})\s*:.*"


def is_summary_label(text: str) -> bool:
    return re.fullmatch(f"{_SUMMARY}|{_NOTE}", text.strip(), re.IGNORECASE) is not None


@dataclass
class ColumnSums:
    """The sums of the array's columns. They are added row by row, so no cut into pieces changes them."""

    width: int
    dtype: DType
    rows: int = 0
    sums: Array = field(init=False)
    magnitudes: Array = field(init=False)

    def __post_init__(self) -> None:
        self.sums, self.magnitudes = np.zeros((2, self.width))

    def add(self, values: Array) -> None:
        kernels.add_columns(values, self.sums, self.magnitudes)
        self.rows += len(values)

    def has_total(self, column: int, total: float, cell: str, decimal: str) -> bool:
        """Whether a column adds up to the `total` that a cell spells, to within the digits that are written."""
        fraction, exponent = re.search(rf"{re.escape(decimal)}(\d+)", cell), re.search(r"[\d.,][eE]([-+]?\d+)", cell)
        places = (len(fraction[1]) if fraction else 0) - (int(exponent[1][:5]) if exponent else 0)
        # Where the total has decimals, the rows may have been rounded to as many. Their errors mostly cancel.
        units = 0.5 + (min(self.rows / 2, 2 * math.sqrt(self.rows)) if places > 0 else 0)
        stored = float(np.finfo(self.dtype).eps) if self.dtype.kind == "f" else 0
        noise = (stored + float(np.finfo(float).eps) * (4 + math.sqrt(self.rows))) * float(self.magnitudes[column])
        return abs(total - float(self.sums[column])) <= units * 10.0 ** min(-places, 300) + noise


class _Labelled(NamedTuple):
    """A line whose label is Total or the like."""

    sample: Sample
    field: int
    label: str


class SummaryRows:
    """Finds and checks the summaries of one file. `head` is the text of its first rows."""

    def __init__(self, layout: Layout, head: bytes) -> None:
        self._layout, self._head, self._width = layout, head, len(layout.fields.names)
        has_numbers = len(layout.plan.columns) > len(layout.plan.categories)
        self.are_possible = self._width > 1 and has_numbers and layout.dialect.options.skipfooter != 0

    def label_of(self, line: bytes) -> str | None:
        """The label of a line that fits the table and reads like a summary."""
        found = self._summary_in(line)
        return found.label if found else None

    def check(self, footer: bytes, lines_above: int, parser: Parser, summed: Callable[[], ColumnSums]) -> None:
        """Refuse a summary among the closing lines that is neither a note nor the totals. `parser` gives float64."""
        lines, sums = footer.splitlines(keepends=True), None
        summaries = [(at, found) for at, line in enumerate(lines) if (found := self._summary_in(line))]
        for at, (sample, label_field, label) in summaries:
            if re.fullmatch(_NOTE, label, re.IGNORECASE) and not sample.numbers[0]:
                continue
            sums = sums or summed()
            if reason := self._why_no_totals(sample, label_field, parser, sums):
                skipped = self._layout.dialect.options.skipfooter or 0
                advice = f"If it is no data, pass skipfooter={skipped + len(lines) - summaries[0][0]}"
                advice += "" if skipped else "; to keep it as a row, pass skipfooter=0"
                reason = f"the table ends in a row labelled {quoted(label)}, but {reason}. {advice}"
                raise parse_error(self._layout.path, reason, lines_above + at + 1)

    def _why_no_totals(self, sample: Sample, label_field: int, parser: Parser, sums: ColumnSums) -> str | None:
        layout, cells = parser.layout, sample.cells_of(0)
        begin, end = cells[["begin", "end"]][label_field].tolist()
        # The label may stand in a column of numbers, such as years.
        values = parser.parse(TextBuffer.of(sample.text[:begin] + b"0" + sample.text[end:])).values
        is_compared = layout.of_columns != label_field
        is_compared[layout.plan.categorical] = False
        columns = np.flatnonzero(is_compared & ~np.isnan(values[0])).tolist() if len(values) else []
        texts = sample.strings(cells)
        for column in columns:
            cell = texts[layout.of_columns[column]]
            if not sums.has_total(column, float(values[0, column]), cell, layout.dialect.decimal):
                name = quoted(layout.plan.columns[column])
                return f"{quoted(cell)} is not the sum of {name}, which is {sums.sums[column]:.15g}"
        return None if columns else "it does not hold the sums of the columns"

    def _summary_in(self, line: bytes) -> _Labelled | None:
        found = self._labelled(line) if self.are_possible else None
        return found if found and found.label not in self._own_labels and not self._is_marked_as_row(found) else None

    def _is_marked_as_row(self, found: _Labelled) -> bool:
        """Whether a label is in quotes although those of the first rows are not, as our own CSV has it."""
        if not found.sample.cells["is_quoted"][found.field]:
            return False
        head = self._first_rows
        cells = head.cells[
            head.grid(head.content[head.counts[head.content] >= self._width], self._width)[:, found.field]
        ]
        return bool(((cells["look"] == TEXT) & (cells["is_quoted"] == 0)).any())

    @cached_property
    def _first_rows(self) -> Sample:
        return Sample(self._head, self._layout.dialect)

    def _labelled(self, line: bytes) -> _Labelled | None:
        opening = line[:_SEARCHED_BYTES].decode(errors="replace").lower()
        if not any(word in opening for word in _WORDS + _NOTE_WORDS):  # which spares nearly every line the rest
            return None
        sample = Sample(line, self._layout.dialect)
        if len(sample.records) != 1 or not self._fits(sample, 0) or sample.records["has_stray_quote"][0]:
            return None
        cells, label = sample.cells_of(0), self._layout.plan.label
        fields = {int((cells["look"] != EMPTY).argmax())}
        if label is not None:  # pandas writes its own numbers before a table's labels
            fields |= {self._layout.fields.at(label), int(label == 0 and self._layout.plan.index_name is None)}
        texts = sample.strings(cells)
        fields |= {at for at, text in enumerate(texts[:_SEARCHED_BYTES]) if text.lower() in ("total", "grand total")}
        for at in sorted(fields) if tuple(texts[: len(self._layout.header) or None]) != self._layout.header else ():
            if is_summary_label(texts[at]):
                return _Labelled(sample, at, texts[at].strip())
        return None

    def _fits(self, sample: Sample, record: int) -> bool:
        return bool(sample.filled[record] <= self._width <= sample.counts[record])

    @cached_property
    def _own_labels(self) -> set[str]:
        """The categories that are known, and the labels that the first rows have above an ordinary row."""
        sample, labels, has_row_below = self._first_rows, set[str](), False
        for record in reversed(sample.content.tolist()):
            found = self._labelled(f"{sample.line_of(record)}\n".encode())
            if found and has_row_below:
                labels.add(found.label)
            has_row_below = has_row_below or bool(not found and sample.numbers[record] and self._fits(sample, record))
        return labels.union(*self._layout.plan.categories.values())
