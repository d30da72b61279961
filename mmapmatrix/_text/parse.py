"""Whole records of text to their rows. A parse needs no text before it, so any thread can do any of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, DType, cached_property, not_utf8
from mmapmatrix._native import kernels
from mmapmatrix._table.categories import Words
from mmapmatrix._table.cells import CellReader, are_guarded, without_guards
from mmapmatrix._table.evidence import Evidence, Observed, Traits, trait
from mmapmatrix._table.options import SPACES
from mmapmatrix._table.roles import FLOAT64
from mmapmatrix._table.side_columns import TEXT, HeldColumn, SideKey, TextColumn
from mmapmatrix._table.survey import Survey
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

    def cells(self, side: int) -> TextColumn:
        """A side column's cells as they are written, as a view of the report's memory."""
        return TextColumn(self.report.side_text(side), self.report.side_ends(side))

    @property
    def traits(self) -> Traits:
        """The traits of each column of the array."""
        return np.frombuffer(self.report.traits, np.uint64)

    @property
    def bad_text(self) -> tuple[int, int] | None:
        """The row and the side column of the first cell that is not UTF-8."""
        return min(((row, side) for side, row in enumerate(self.report.bad_texts) if row is not None), default=None)


class Parser:
    def __init__(
        self,
        layout: Layout,
        dtype: DType,
        marks: tuple[int, int, int] | None = None,
        allowed: Traits | None = None,
        tallies: bool = False,
    ) -> None:
        """`marks` asks for offsets between records, for an index. It has the least bytes and the least lines from one
        to the next, and the most bytes. `allowed` and `tallies` are as in `layout.hpp`.
        """
        self.marks = marks
        self.layout = layout
        self.dtype = dtype
        self.dialect = layout.dialect.native()
        self._native = layout.native(allowed, tallies)
        self._categorical = layout.plan.categorical
        self._skips_bad_rows = layout.dialect.options.on_bad_lines == "skip"
        self._is_widened = allowed is not None and bool(int(allowed[:1].sum()) & trait.ROUNDED)

    @cached_property
    def readers(self) -> list[CellReader]:
        """One for each side column."""
        return [
            self.layout.cell_reader(place, side.type) for side, place in self.layout.plan.sides_at if place is not None
        ]

    def observe(self, parsed: Parsed, survey: Survey | None) -> tuple[dict[SideKey, HeldColumn], Observed]:
        """The side columns of some rows, and what all their cells show."""
        plan, sides = self.layout.plan, {}
        observed = Observed(Evidence.blank(len(self.layout.fields.names), parsed.report.rows))
        if survey and survey.is_watching:
            self.note_numbers(parsed, observed)
            for column, reader in self._unasked_readers.items():
                texts = parsed.words[column].as_texts()
                reader.watch_text(TextColumn.of_texts(texts), survey, observed)
                if self.dtype.kind != "f" and (parsed.words[column].places < 0).any():
                    observed.evidence.note(reader.place, trait.MISSING)
        for at, (side, reader) in enumerate(zip(plan.sides, self.readers, strict=True)):
            sides[side.key] = reader.read(self.as_meant(parsed.cells(at), reader), survey, observed)
        return sides, observed

    def note_numbers(self, parsed: Parsed, observed: Observed) -> None:
        plan, traits = self.layout.plan, parsed.traits
        if plan.lengths:
            np.bitwise_or.at(observed.evidence.traits, plan.place_array, traits)
        else:
            observed.evidence.traits[plan.place_array] |= traits
        for column, census in parsed.report.censuses.items():
            observed.evidence.note_census(plan.places[column], census)
            if census.traits & (trait.WORD | trait.TIME):
                observed.hashes[plan.places[column]] = np.frombuffer(census.hashes, np.uint64)

    def as_meant(self, cells: TextColumn, reader: CellReader) -> TextColumn:
        """A column of text without any formula guards, and without the cells that `na_values` names."""
        if reader.type.is_text and self.layout.plan.is_guarded:
            cells = without_guards(cells)
        if not reader.type.is_text or not reader.dialect.has_own_missing:
            return cells
        is_missing = np.empty(len(cells), bool)
        kernels.mark_missing_categories(cells.text, cells.ends, reader.dialect, is_missing)
        return cells.without(is_missing)

    @cached_property
    def _unasked_readers(self) -> dict[int, CellReader]:
        plan = self.layout.plan
        return {
            at: self.layout.cell_reader(plan.places[at], TEXT)
            for at in self._categorical
            if plan.columns[at] in plan.unasked
        }

    def error_at(self, parsed: Parsed, row: int, field: int, reason: str, lines_before: int) -> ParseError:
        """The error about a cell of a row that the parser took."""
        line = self.parse(parsed.text, most_rows=row + 1).report.lines
        return cell_error(self.layout, reason, lines_before + line, field)

    def room_for(self, text: TextBuffer) -> int:
        """How many values the text could hold. Memory that is never touched costs nothing."""
        fields = self.layout.fields
        least_row_bytes = len(fields.names) * (
            2 if self.layout.dialect.sep == SPACES and not fields.blank_is_row else 1
        )
        rows = text.size // least_row_bytes
        if self.layout.plan.lengths:  # a missing vector fills many columns from no text at all
            rows = min(rows, kernels.most_lines(np.frombuffer(text.buffer, np.uint8), text.size))
        return (rows + 1) * max(len(self.layout.plan.columns), 1)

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
        width = len(self.layout.plan.columns)
        out = room.reshape(-1, width) if width else np.empty((len(room), 0), self.dtype)
        buffer = np.frombuffer(text.buffer, np.uint8)
        request = most_rows, rows_follow, count_only, self.marks
        report = kernels.parse(buffer, text.size, self.dialect, self._native, out, *request)
        words = {
            column: Words(self._categories_of(column, report.category_values(at)), report.category_codes(at))
            for at, column in enumerate(self._categorical)
        }
        return Parsed(text, out[: 0 if count_only else report.rows], report, words)

    def _categories_of(self, column: int, texts: kernels.Texts) -> kernels.Texts:
        """The texts without their formula guards, but for any that `like` has only with its apostrophe."""
        plan = self.layout.plan
        if not plan.is_guarded or not (is_guarded := are_guarded(TextColumn.of_texts(texts))).any():
            return texts
        if texts.first_not_utf8() is not None:  # that is an error anyway
            return texts
        known, bare = set(plan.categories[plan.columns[column]]), texts.to_list()
        for at in np.flatnonzero(is_guarded).tolist():
            bare[at] = bare[at][bare[at][1:] in known or bare[at] not in known :]
        return kernels.Texts(bare)

    def has_error(self, parsed: Parsed) -> bool:
        return parsed.bad_text is not None or (parsed.report.bad_row is not None and not self._skips_bad_rows)

    def error_in(self, parsed: Parsed, lines_before: int, rows_before: int) -> ParseError | None:
        """The first fault in text that has so many lines and rows before it."""
        if bad_text := parsed.bad_text:
            number, side = bad_text
            reason = not_utf8(parsed.cells(side).cell(number))
            return self.error_at(parsed, number, self.layout.side_fields[side], reason, lines_before)
        if parsed.report.bad_row is not None and not self._skips_bad_rows:
            row, text = parsed.report.bad_row, parsed.text
            lines = bytes(text.buffer[row.start : min(row.start + _MOST_QUOTED_BYTES, text.size)])
            is_last = text.is_last and row.start + len(lines) == text.size
            is_below_blank = bytes(text.buffer[max(row.start - 3, 0) : row.start]).endswith((b"\n\n", b"\n\r\n"))
            found = BadRow(self.layout, row, rows_before + parsed.report.rows, lines, is_last, is_below_blank)
            return bad_row_error(found, lines_before, FLOAT64 if self._is_widened else self.dtype)
        return None

    def bare_rows(self, count: int) -> TextBuffer:
        """The text of rows that were left pending."""
        fields = self.layout.fields
        line = ("" if fields.blank_is_row else self.layout.dialect.sep * (max(fields.usual_count, 2) - 1)) + "\n"
        return TextBuffer.of(line.encode() * count)


def rounded_columns(parsed: Parsed) -> list[int]:
    """The columns in which the dtype has rounded a whole number."""
    return [column for column, census in parsed.report.censuses.items() if census.traits & trait.ROUNDED_WHOLE]
