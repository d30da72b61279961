"""The first lines of a table, split under one dialect by the parser's own rules."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, cached_property
from mmapmatrix._native import kernels
from mmapmatrix._table.cells import census_of
from mmapmatrix._table.evidence import Traits, trait
from mmapmatrix._table.options import INFER, SPACES
from mmapmatrix._table.plan import FIRST_LISTS, is_even
from mmapmatrix._table.schema import MAX_COLUMNS
from mmapmatrix._table.side_columns import TextColumn
from mmapmatrix._text import errors as lookalikes
from mmapmatrix._text.errors import Remedy
from mmapmatrix._text.layout import Dialect

EMPTY, MISSING, INTEGER, REAL, WORD, TEXT = range(6)  # cell.hpp's Look; a WORD is true, false or inf

_FEW_CELLS = 1000
_TEXTS_A_STRAY_NUMBER = 4
_RECORD_FIELDS = ("start", "end", "line", "first_cell", "count", "is_comment", "has_stray_quote")
_RECORD = np.dtype([(name, "u4") for name in _RECORD_FIELDS])
_CELL = np.dtype([("begin", "u4"), ("end", "u4"), ("look", "u2"), ("is_quoted", "u2")])


class Sample:
    """The records and cells of some whole lines of `text`, as arrays with an entry for each.

    In `cells` an amount such as `$5` looks like text. In `looks` it is a number, if its column is one of amounts.
    """

    def __init__(self, text: bytes, dialect: Dialect, is_complete: bool = True) -> None:
        self.text = text
        self.dialect, self.native_dialect = dialect, dialect.for_any_column()
        self.needs_vectors = False
        """Whether the sample is a table only if its vectors are expanded."""
        self.has_vectors = False
        padded = np.frombuffer(text + bytes(kernels.TEXT_PADDING), np.uint8)
        records, cells = kernels.survey(padded, len(text), self.native_dialect, len(text), 2 * MAX_COLUMNS)
        self.records = np.frombuffer(records, _RECORD)
        self.cells = np.frombuffer(cells, _CELL)
        self._bounds: Indices = np.append(self.records["first_cell"].astype(np.int64), len(self.cells))
        self.looks = self.cells["look"].copy()
        self._traits = np.zeros(len(self.cells), np.uint64)
        if (is_text := self.looks == TEXT).any():
            self._traits[is_text] = self.census(self.cells[is_text])[1]
            self._judge_by_columns()
        self._keep(len(self.records) if is_complete else self._whole_records())

    def _judge_by_columns(self) -> None:
        """Make the amounts in columns of amounts look like numbers, and the stray numbers of a table of words text."""
        is_amount = self.have(trait.AMOUNT)
        is_plain = is_number(self.looks)
        if not is_amount.any() and np.count_nonzero(self.looks == TEXT) < _TEXTS_A_STRAY_NUMBER * is_plain.sum():
            return
        has_values = self._per_record(is_amount | is_plain) > 0
        is_row = self.records["is_comment"] == 0
        if not (has_values & is_row).any() and self.dialect.sep != SPACES:
            is_row |= self._opens_with_label()
        counts = np.where(is_row, np.diff(self._bounds), 0)
        if not (has_values := has_values & (counts > 0)).any():
            return
        width = int(np.bincount(counts[has_values]).argmax())
        grid = self.grid(np.flatnonzero(counts == width), width)
        below = slice(min(len(grid) - 1, 1), None)  # a first line may have names such as 25%
        is_amount = is_amount[grid]
        if width == 1 and self._may_be_several_fields(self.cells[grid[:, 0]], is_amount[:, 0]):
            return
        if (is_in_doubt := self.have(trait.GROUPS_IN_DOUBT)[grid]).any() and not self.shows_decimal_mark:
            is_amount &= ~is_in_doubt | self.have(trait.GROUPS)[grid].any(axis=0)
        amounts, texts = is_amount[below].sum(axis=0), (self.looks[grid[below]] == TEXT).sum(axis=0)
        for column in np.flatnonzero(2 * amounts > texts).tolist():
            places = grid[is_amount[:, column], column]
            if not self.census(self.cells[places])[0].traits & trait.OTHER_UNIT:
                self.looks[places] = REAL

        numbers = is_number(self.looks[grid])
        later_texts = ((self.looks[grid] == TEXT) & np.maximum.accumulate(numbers, axis=0)).sum(axis=0)
        if (later_texts >= _TEXTS_A_STRAY_NUMBER * numbers.sum(axis=0)).all():
            self.looks[grid[numbers]] = TEXT

    def _may_be_several_fields(self, cells: Array, is_amount: Mask) -> bool:
        """Whether a lone column's amounts may come of the wrong separator, as `100,200,300` and `1 apple` do."""
        amounts = "".join(self.strings(cells[is_amount & (cells["is_quoted"] == 0)][:32]))
        has_one_name = not is_amount[0] and self.strings(cells[:1])[0].isidentifier()
        return not has_one_name and ("," in amounts or " " in amounts)

    def have(self, traits: int) -> Mask:
        """Which cells, of those that are no plain numbers, have one of these traits."""
        return np.asarray(self._traits[: len(self.cells)] & np.uint64(traits) != 0)

    @cached_property
    def shows_decimal_mark(self) -> bool:
        """Whether the dialect's decimal mark is certain, so that the other sign can only part thousands.

        `2.5` and `1,234,567` show that it is a point. `2.500` does so only between commas, where a comma seldom is one.
        """
        dialect = self.dialect
        if dialect.options.decimal != INFER:
            return True
        if dialect.sep == ",":
            return dialect.decimal == "." and (bool((self.cells["look"] == REAL).any()) or self.has_sure_mark)
        return self.has_sure_mark

    @cached_property
    def has_sure_mark(self) -> bool:
        """Whether some number could not be read with the other decimal mark."""
        mark, other = (".", ",") if self.dialect.decimal == "." else (",", ".")
        cells = self.cells[(self.cells["look"] == REAL) | self.have(trait.AMOUNT)]
        texts = (text for at in range(0, len(cells), 256) for text in self.strings(cells[at : at + 256]))
        return any(
            (mark in text and not could_part_thousands(text)) or (text.count(other) > 1 and lookalikes.is_amount(text))
            for text in texts
        )

    @property
    def times(self) -> Indices:
        """How many dates each record has."""
        return self._per_record(self.have(trait.TIME))

    def _whole_records(self) -> int:
        """How many records come before a quote that the end of the sample has cut short."""
        strays = np.flatnonzero(self.records["has_stray_quote"] & ~self.records["is_comment"])
        if len(strays) and self.dialect.quotechar:
            rest = self.text[self.records["end"][strays[-1]] :]
            if self.dialect.quotechar.encode() not in rest.replace(self.dialect.quotechar.encode() * 2, b""):
                return int(strays[-1]) + 1
        return len(self.records)

    def _keep(self, records: int) -> None:
        self.records, self._bounds = self.records[:records], self._bounds[: records + 1]
        self.cells = self.cells[: self._bounds[-1]]
        self.counts = self.records["count"].astype(np.int64)
        self.looks = self.looks[: len(self.cells)]
        self.numbers = self._per_record(is_number(self.looks))
        self.texts = self._per_record(self.looks == TEXT)

    def first(self, records: int) -> Sample:
        """A copy with no more than so many records."""
        part = copy.copy(self)
        for name in ("filled", "content", "width"):
            vars(part).pop(name, None)
        part._keep(records)
        return part

    def with_numbers_at(self, cells: list[int]) -> Sample:
        """A copy in whose `looks` these cells are numbers. In `cells` they keep their own look."""
        other = copy.copy(self)
        other.looks = self.looks.copy()
        other.looks[cells], other.has_vectors = REAL, bool(cells)
        return other.first(len(self.records))

    def looks_of(self, record: int) -> Array:
        return self.looks[self._bounds[record] : self._bounds[record + 1]]

    @cached_property
    def notes(self) -> list[int]:
        """The records at the top that open with ! or ^, as in `!Series_title`, and are not the table's own."""
        options = self.dialect.options
        if options.header not in (INFER, None) or (options.skiprows, options.comment) != (INFER, INFER):
            return []
        records = np.flatnonzero((self.filled > 0) & (self.records["is_comment"] == 0))
        opens = np.frombuffer(self.text, np.uint8)[self.records["start"][records]]
        count = int(np.append((opens != ord("!")) & (opens != ord("^")), True).argmax())
        if not count:
            return []
        marked, below = records[:count], records[min(count, len(records) - 1) :][:1]
        if count < len(records) and self.texts[below[0]] > max(self.numbers[below[0]], 1):  # the header
            return list(marked.tolist())
        if count == len(records) > 1 and len(re.findall(rb"(?m)^![A-Za-z]", self.text)) > count // 2:
            return list(marked.tolist())  # the table is further down
        # Lines of the table's width may be its header, or rows with labels such as ^DJI.
        is_other = self.counts[marked] != self.counts[below]
        if count == len(records) and (is_other.any() or not self.numbers[marked].any()):
            return list(marked.tolist()) if count > 1 else []
        return list(marked[: np.flatnonzero(is_other).max(initial=-1) + 1].tolist())

    @cached_property
    def filled(self) -> Indices:
        """How many fields each record has, less the empty ones at its end."""
        places = np.append(0, np.flatnonzero(self.looks != EMPTY) + 1)
        last = places[np.searchsorted(places, self._bounds[1:], "right") - 1]
        return np.asarray(np.maximum(last - self._bounds[:-1], 0))

    @cached_property
    def content(self) -> Indices:
        """The records that are not blank, bare separators, comments or notes."""
        is_filled = self.filled > 0
        is_filled[self.notes] = False
        is_comment = self.records["is_comment"] > 0
        content = np.flatnonzero(is_filled & ~is_comment)
        if self.numbers[content].any():
            return np.union1d(content, self._marked_rows(content)) if is_comment.any() else content
        labelled = self._labelled_rows(content) if is_comment.any() else is_comment
        content = np.flatnonzero(is_filled & (~is_comment | labelled))
        return np.union1d(content, self._marked_rows(content)) if labelled.any() else content

    def _opens_with_label(self) -> Mask:
        """Which records open with a mark that is part of a label, as in `#ff0000`, and does not stand apart."""
        is_label = self.records["is_comment"] > 0
        firsts = self.cells[self._bounds[:-1][is_label]]
        seconds = np.frombuffer(self.text, np.uint8).take(firsts["begin"] + 1, mode="clip")
        is_label[is_label] = (firsts["end"] - firsts["begin"] > 1) & ~np.isin(seconds, list(b"#% \t"))
        return np.asarray(is_label)

    def _labelled_rows(self, unmarked: Indices) -> Mask:
        """Which records that open with # or % are rows, as of colours or orders, where no other has a number."""
        is_marked = self.records["is_comment"] > 0
        is_label, has_values = self._opens_with_label(), self.numbers + self.times > 0
        is_row = (self.numbers > 0) & (self.texts == 1) & (self.counts > 1)
        headers = unmarked[(self.counts[unmarked] > 1) | (len(unmarked) == 1)]
        is_below = np.arange(len(self.records)) > headers.min(initial=len(self.records))
        fits = is_below & np.isin(self.counts, self.counts[headers])
        if self.dialect.sep == SPACES or not (self.counts[is_marked] > 1).any():
            # Any sentence may pass for a label and some cells, or for a lone cell, so the label must look like an id.
            places = np.flatnonzero(is_label)
            firsts = self.strings(self.cells[self._bounds[places]])
            are_ids = [re.fullmatch(r".(\S*\d\S*|[a-fA-F]{6})", first) is not None for first in firsts]
            is_row |= fits & is_label & has_values
            is_label[places] = are_ids
            is_row |= fits & is_label
        else:
            is_row |= fits & (is_label | has_values)
        is_sure = is_label & has_values & (self.counts > 1)
        is_headless = not (self.counts[unmarked] > 1).any() and np.count_nonzero(is_sure) > len(unmarked)
        return np.asarray(is_marked & (is_row | (is_sure & (is_below | is_headless))))

    def _marked_rows(self, content: Indices) -> Indices:
        """The records below the first that open with # or %, but that the parser takes for rows, good or bad."""
        rows = content[self.numbers[content] > 0]
        if not len(rows) or self.looks_of(rows[-1])[0] != TEXT:
            return rows[:0]
        marked = np.flatnonzero((self.records["is_comment"] > 0) & (self.counts == self.counts[rows[-1]]))
        marked = marked[marked > content[0]]
        is_label = self._opens_with_label()[marked]
        numbers = self._per_record(is_number(self.looks) | self.have(trait.AMOUNT))[marked]
        return np.asarray(marked[(is_label & (self.dialect.sep != SPACES)) | (2 * numbers >= self.counts[marked])])

    @cached_property
    def width(self) -> int:
        """The commonest field count among records with numbers and their header; of equals, the first."""
        rows = self.content[self.numbers[self.content] > 0]
        counts = self.counts[rows if len(rows) else self.content]
        if not len(counts):
            return 0
        widths, firsts, times = np.unique(counts, return_index=True, return_counts=True)
        is_headed = np.zeros(len(widths), bool)
        if len(rows):
            above = np.searchsorted(self.content, rows[firsts]) - 1
            above = self.content[np.maximum(above, 0)]
            is_headed = (self.numbers[above] == 0) & (self.counts[above] == widths)
        return int(widths[np.lexsort((firsts, -times - is_headed))[0]])

    @property
    def has_spaced_rows(self) -> bool:
        """Whether the last row has a space after a separator."""
        rows = self.content[self.numbers[self.content] > 0]
        return any(self.is_spaced(int(row)) for row in (rows if len(rows) else self.content)[-1:])

    def is_spaced(self, record: int) -> bool:
        return self.dialect.sep + " " in self.line_of(record)

    def cells_of(self, record: int) -> Array:
        return self.cells[self._bounds[record] : self._bounds[record + 1]]

    def grid(self, records: Indices, width: int) -> Indices:
        """The numbers of the first `width` cells of records that have as many."""
        return self._bounds[records, np.newaxis] + np.arange(width)

    def strings(self, cells: Array) -> list[str]:
        """The text of cells as it stands, less enclosing quotes."""
        text, count = self.text, len(cells)
        if count > _FEW_CELLS and (cells["begin"][1:] == cells["end"][:-1] + 1).all():  # a wide header
            line, sep = text[cells["begin"][0] : cells["end"][-1]], self.dialect.sep.encode()
            is_separator = np.frombuffer(text, np.uint8)[cells["end"][:-1]] == sep[0]
            if len(sep) == 1 and is_separator.all() and line.count(sep) == count - 1:
                return line.decode("utf-8", "replace").split(self.dialect.sep)
        spans = zip(cells["begin"].tolist(), cells["end"].tolist(), strict=True)
        return [text[begin:end].decode("utf-8", "replace") for begin, end in spans]

    def census(self, cells: Array) -> tuple[kernels.Census, Traits]:
        """The census of some cells, and the traits of each."""
        stops, sizes = cells["end"].astype(np.int64), (cells["end"] - cells["begin"]).astype(np.int64)
        text = np.empty(sizes.sum(), np.uint8)
        kernels.pick_texts(np.frombuffer(self.text, np.uint8), stops, sizes, text)
        return census_of(TextColumn(text, np.cumsum(sizes)), self.native_dialect)

    def line_of(self, record: int) -> str:
        start, end = self.records[["start", "end"]][record].tolist()
        return self.text[start:end].decode(errors="replace").rstrip("\r\n")

    def _per_record(self, flags: Mask) -> Indices:
        return np.diff(np.searchsorted(np.flatnonzero(flags), self._bounds))


def is_number(looks: Array) -> Mask:
    return np.asarray((looks >= INTEGER) & (looks <= WORD))


def could_part_thousands(number: str) -> bool:
    """Whether a number or an amount has one point or comma, which stands as in `1,234`."""
    return re.fullmatch(r"\D*(?<![.,])[1-9]\d{0,2}[.,]\d{3}\D*", number) is not None


class Refusal(Exception):
    """The sample cannot be read as a table. `line` counts from 0, within the sample."""

    def __init__(
        self, reason: str, line: int | None = None, column: int | None = None, remedies: Sequence[Remedy] = ()
    ) -> None:
        super().__init__(reason)
        self.line = line
        self.column = column
        self.remedies = remedies


# ---- Vectors in a cell.
#
# id,emb                a column of vectors: most of its cells are one
# 7,"[0.1, 0.2]"
#
# 0.1 (1 2 3)           brackets hold a field together, where that reading has more numbers than the plain one
#
# name,pixels           without brackets, only a header that fits every row shows that the spaces are inside a cell
# cat,0 255 9
#
# Whether such a column is expanded is the planner's choice.

_MOST_CELLS = 48
_PART_OF_A_VECTOR = re.compile(r"[\[({]\s*[-+.\d]|[\d.]\s*[\])}]|[,;|]\s*-?\.?\d|^[-+\d.eE]+\s+[-+]?[\d.]+(\s|$|[eE])")

_PADDED = re.compile(r"^\+\d+ \d+ |(?<![\d.])(?<![eE][-+])0\d")  # as in telephone numbers


@dataclass(frozen=True)
class VectorColumn:
    length: int
    """The commonest length, and of equally common ones the first."""
    is_bracketed: bool
    is_even: bool
    """Whether those that were looked at are whole, and nearly all of that length."""


def vector_column(sample: Sample, cells: Array, is_asked: bool) -> VectorColumn | None:
    """A column of vectors, if these cells are one. Unless asked for, amounts such as `(3.2)` and `1 234` are none."""
    cells = cells[cells["look"] > MISSING]
    if not is_asked and not any(map(_PART_OF_A_VECTOR.search, sample.strings(cells[cells["look"] == TEXT][:3]))):
        return None
    if not is_asked and (sample.census(cells[:FIRST_LISTS])[1] & np.uint64(trait.TIME)).all():  # 31. 12. 2023
        return None
    texts = [text.strip() for text in sample.strings(cells[:FIRST_LISTS])]
    dialect = sample.native_dialect
    lengths = [kernels.vector_length(text.encode(), dialect) for text in texts]
    vectors = [text for text, length in zip(texts, lengths, strict=True) if length]
    is_clear = 2 * len(vectors) > len(texts) - (cells["look"][:FIRST_LISTS] == INTEGER).sum() * (
        len(vectors) > 1
    ) and not all(map(lookalikes.is_amount, vectors))
    if not vectors or not (is_asked or is_clear):
        return None
    length = Counter(filter(None, lengths)).most_common(1)[0][0]
    is_bracketed = vectors[0][-1] in "])}"
    are_codes = not is_bracketed and any(map(_PADDED.search, vectors))
    return VectorColumn(length, is_bracketed, is_even(lengths) and "..." not in vectors[0] and not are_codes)


def may_hold_vectors(sample: Sample) -> bool:
    """Whether a few rows hint at vectors. It is a quick test, which spares other files a second reading."""
    if sample.dialect.decimal == "," and len(sample.content) and "," in sample.line_of(sample.content[0]):
        return not sample.numbers[sample.content[0]] or _has_parts_of_vectors(sample)  # `id,v` above `1,2|3`
    return _has_parts_of_vectors(sample)


def _has_parts_of_vectors(sample: Sample) -> bool:
    for record in sample.content[:: len(sample.content) // 8 + 1].tolist():
        cells = sample.cells_of(record)
        if any(map(_PART_OF_A_VECTOR.search, sample.strings(cells[cells["look"] == TEXT][:_MOST_CELLS]))):
            return True
    return bool(sample.dialect.options.expand)


def cuts_a_vector(sample: Sample) -> bool:
    """Whether this dialect cuts a vector, so that the first row has a cell such as `[1.5`."""
    for record in sample.content[sample.numbers[sample.content] > 0][:1].tolist():
        texts = sample.strings(sample.cells_of(record)[:_MOST_CELLS])
        return any(re.fullmatch(r"[\[({]+\s*[-+.\deE]+", text) for text in texts)
    return False


def vector_cells(sample: Sample, with_bare: bool) -> list[int]:
    """The numbers of the cells that are vectors. `with_bare` takes in those without brackets."""
    places = np.flatnonzero(sample.cells["look"] == TEXT)
    begins, ends = sample.cells["begin"][places], sample.cells["end"][places].astype(np.int64)
    codes = np.frombuffer(sample.text, np.uint8)
    # The wrong separator makes a cell of every number, and those are too many to ask about one by one.
    is_candidate = np.isin(codes[ends - 1], list(b"])}"))
    if with_bare:
        gaps = np.cumsum(np.isin(codes, list(b" \t,;|")))
        is_candidate |= gaps[np.maximum(ends - 2, begins)] > gaps[begins]
    places, dialect = places[is_candidate], sample.native_dialect
    return [
        place
        for place, text in zip(places.tolist(), sample.strings(sample.cells[places]), strict=True)
        if (length := kernels.vector_length(text.encode(), dialect))
        and (length > 4 or text[0] in "[{" or not lookalikes.is_amount(text))
    ]
