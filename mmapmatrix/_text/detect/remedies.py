"""The options that might get past a bad row, the least lossy first. `advice.py` tries them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices
from mmapmatrix._native import kernels
from mmapmatrix._table.option_checks import Column
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.calls import as_passed
from mmapmatrix._text.detect.sample import TEXT, Sample, is_number
from mmapmatrix._text.faults import BadRow, Remedy
from mmapmatrix._text.stream import line_ends

SKIP = Remedy("to drop such rows", {"on_bad_lines": "skip"})
_MOST_TOKENS = 20
_MOST_FOOTER_LINES = 20
_SPELLINGS = [
    (r"\d,\d{2,3}\b", "if the comma parts the thousands", {"thousands": ","}),
    (r"\d\.\d{3}\b", "if the point parts the thousands", {"thousands": ".", "decimal": ","}),
    (r"^[^.]*,\d", "if the comma is the decimal point", {"decimal": ","}),
    (r"^[^,]*\.\d", "if the point is the decimal point", {"decimal": "."}),
    (r"\d\s\d{3}", "to read it", {"thousands": " "}),
    (r"\d'\d{3}", "to read it", {"thousands": "'"}),
    (r"\d_\d{3}", "to read it", {"thousands": "_"}),
    (r"^'.*'$", "to read it", {"quotechar": "'"}),
    (r'^".*"$', "to read it", {"quotechar": '"'}),
]


def remedies_for(bad: BadRow, line: int, dtype: DType) -> Iterator[Remedy]:
    """`line` is the bad row's, from 1."""
    rules, fault = _Rules(bad, line), bad.row.fault
    if fault == kernels.Fault.STRAY_QUOTE:
        yield Remedy("if quotes are plain text", {"quotechar": None})
    elif fault in (kernels.Fault.FRACTION, kernels.Fault.MISSING):
        yield Remedy("for a float dtype", {"dtype": "float32" if dtype.itemsize < 4 else "float64"})
    elif fault == kernels.Fault.OUT_OF_RANGE:
        yield from rules.for_a_large_number(dtype)
    elif fault in (kernels.Fault.OTHER_LENGTH, kernels.Fault.ABRIDGED):
        yield from rules.for_the_column(is_text=False)
    else:
        is_cell = fault == kernels.Fault.NOT_NUMBER
        yield from () if is_cell else rules.for_a_preamble()
        yield from rules.for_a_line_that_is_no_row(only_words=True)
        yield from rules.for_a_comment()
        yield from rules.for_a_cell() if is_cell else ()
        yield from rules.for_a_line_that_is_no_row(only_words=False)
    yield from rules.for_a_footer()
    yield SKIP


def other_separators(text: bytes) -> Iterator[Remedy]:
    """What stands between the digits of the last line."""
    last = b"".join(text[-4096:].splitlines()[-1:]).decode(errors="replace")
    for sep in list(dict.fromkeys(re.findall(r"(?<=\d)[^\w\s.+-]{1,3}(?=[-+.]?\d)", last)))[:2]:
        yield Remedy(f"if {sep!r} separates the fields", {"sep": sep})


class _Rules:
    def __init__(self, bad: BadRow, line: int) -> None:
        self._bad, self._line, self._layout = bad, line, bad.layout
        self._cell = bad.row.text.decode(errors="replace").strip()
        self._passed = as_passed(bad.layout.dialect.options)
        self._sample = Sample(bad.text[: line_ends(bad.text).max(initial=0)], bad.layout.dialect)

    def for_a_cell(self) -> Iterator[Remedy]:
        cell = self._cell
        if lookalikes.are_touching(cell):
            return  # the fields beside it are out of place too
        if lookalikes.is_amount(cell):
            yield from (
                Remedy(when, options) for pattern, when, options in _SPELLINGS if re.search(pattern, cell)
            )
        elif kernels.vector_length(self._bad.row.text, self._layout.dialect.native()):
            yield from other_separators(self._bad.row.text)
            yield Remedy("if it is a vector", self._adding("expand", [self._column(self._bad.row.field)]))
        if _may_be_missing(cell) and len(tokens := self._unknown_tokens()) <= _MOST_TOKENS:
            when = (
                "if it stands for a missing value"
                if len(tokens) == 1
                else "if these stand for missing values"
            )
            yield Remedy(when, self._adding("na_values", tokens))
        yield from self.for_the_column(is_text=lookalikes.is_word(cell) and not lookalikes.may_touch(cell))

    def for_the_column(self, is_text: bool) -> Iterator[Remedy]:
        """With the other columns that are as bad, so that one call does."""
        fields, cells = self._numeric_cells()
        looks = cells["look"]
        is_bad = (looks == TEXT).sum(axis=0) > np.maximum(is_number(looks).sum(axis=0), 1)
        columns = list(map(self._column, sorted({self._bad.row.field, *fields[is_bad].tolist()})))
        own = looks[:, fields == self._bad.row.field]
        if (
            is_text
            and (own == TEXT).sum() >= is_number(own).sum()
            and (own.size > 1 or not self._bad.rows_above)
        ):
            yield Remedy("if the column is text", self._adding("categorical", columns))
        options = self._adding("exclude", columns)
        if expand := self._passed.get("expand"):
            options |= (
                {"expand": [it for it in expand if it not in columns]} if set(expand) & set(columns) else {}
            )
        yield Remedy("to do without the column" + "s" * (len(columns) > 1), options)

    def for_a_large_number(self, dtype: DType) -> Iterator[Remedy]:
        """No dtype holds an id beyond 64 bits, but labels do."""
        is_whole = re.fullmatch(r"[-+]?\d{1,400}", self._cell) is not None
        if dtype.kind != "f" and is_whole:
            wider = [
                it
                for it in ("int16", "int32", "int64", "uint64")
                if np.iinfo(it).min <= int(self._cell) <= np.iinfo(it).max
            ]
            yield from (
                Remedy("for a wider dtype", {"dtype": it})
                for it in wider
                if np.dtype(it).itemsize >= dtype.itemsize
            )
            if not wider:
                yield Remedy(
                    "to keep it exact, as a row label", {"index_col": self._column(self._bad.row.field)}
                )
                yield Remedy("to round it", {"dtype": "float64"})
        elif dtype != np.float64:
            yield Remedy("for a wider dtype", {"dtype": "float64"})
        if not (is_whole and len(self._cell) > 18):
            yield Remedy("if it stands for a missing value", self._adding("na_values", [self._cell]))
        yield from self.for_the_column(is_text=False)

    def for_a_line_that_is_no_row(self, only_words: bool) -> Iterator[Remedy]:
        """For the first line under the header. One of nothing but words is more likely that than a bad row."""
        layout, line = self._layout, self._line
        if self._bad.rows_above or only_words != (
            not self._sample.numbers[:1].any() and lookalikes.is_word(self._cell)
        ):
            return
        when, header = "if this line is no row", layout.header_line
        if header is None and not lookalikes.is_damaged(self._cell):
            yield Remedy(
                "if this line names the columns",
                {"header": 0, "skiprows": line - 1} if line > 1 else {"header": 0},
            )
        if header is not None and line <= _MOST_TOKENS:
            yield Remedy(when, {"skiprows": [at for at in range(line) if at != header - 1]})
        if header is not None and only_words and line - header < _MOST_TOKENS:
            above = {"skiprows": header - 1} if header > 1 else {}
            yield Remedy("if it is a part of the header", {"header": list(range(line - header + 1)), **above})
        is_other_width = self._bad.row.fault != kernels.Fault.NOT_NUMBER
        if header is not None and is_other_width and len(set(self._sample.counts[:2])) == 1:
            yield Remedy("if the line above is a title", {"skiprows": line - 1})
        elif header is None or is_other_width:
            yield Remedy("if the table starts below it", {"skiprows": line})

    def for_a_preamble(self) -> Iterator[Remedy]:
        """Keys and values can pass for rows. The table starts where the lines have one width from then on."""
        sample, content = self._sample, self._sample.content
        is_other = sample.counts[content] != sample.width
        start = int(np.flatnonzero(is_other[: len(content) // 4]).max(initial=0)) + 1
        is_header = (
            start > 1 and len(content) > start and sample.filled[content[start - 1]] == sample.width - 1
        )
        if start > 1 and not self._bad.rows_above:
            first = content[start - (is_header and not sample.numbers[content[start - 1]])]
            yield Remedy(
                "if the table starts further down",
                {"skiprows": self._line - 1 + int(sample.records["line"][first])},
            )

    def for_a_comment(self) -> Iterator[Remedy]:
        """Such as `1,2 # a remark`, or a line that opens with `;`."""
        line = self._sample.line_of(0) if len(self._sample.records) else ""
        if found := re.search(r"^\s*([;!/*@$&])\D|\s([#!;%])\s?[^\W\d]", line):
            yield Remedy(f"if {found[1] or found[2]!r} opens a comment", {"comment": found[1] or found[2]})

    def for_a_footer(self) -> Iterator[Remedy]:
        lines = len(line_ends(self._bad.text))
        if self._bad.is_last and self._bad.rows_above and lines <= _MOST_FOOTER_LINES:
            yield Remedy("if the table ends above this line", {"skipfooter": lines})

    def _numeric_cells(self) -> tuple[Indices, Array]:
        """The fields of plain numbers, and their cells in the rows from the bad one on."""
        sample, layout, plan = self._sample, self._layout, self._layout.plan
        other = plan.categorical + [at for vector in plan.vectors.values() for at in vector.columns]
        fields, width = np.delete(np.array(layout.fields.of_columns), other), len(layout.fields.names)
        rows = sample.content[
            (sample.counts[sample.content] >= width) & (sample.filled[sample.content] <= width)
        ]
        rows = rows[rows <= np.flatnonzero(sample.numbers).max(initial=0)]  # less closing lines
        first = list(layout.header[:1])
        is_repeat = [
            not sample.numbers[row] and sample.strings(sample.cells_of(row)[:1]) == first for row in rows
        ]
        return fields, sample.cells[sample.grid(rows[~np.array(is_repeat, bool)], width)[:, fields]]

    def _unknown_tokens(self) -> list[str]:
        cells = self._numeric_cells()[1]
        texts = dict.fromkeys(
            [self._cell, *(text.strip() for text in self._sample.strings(cells[cells["look"] == TEXT]))]
        )
        return list(filter(_may_be_missing, list(texts)[: 10 * _MOST_TOKENS]))

    def _column(self, field: int) -> Column:
        is_named = self._layout.header_line is not None or "names" in self._passed
        return self._layout.fields.names[field] if is_named else field

    def _adding(self, name: str, items: list[Any]) -> dict[str, Any]:
        """The option as it was passed, with these too."""
        given = self._passed.get(name, [])
        if not isinstance(given, dict):
            return {name: list(dict.fromkeys([*given, *items]))}
        if name == "categorical":
            return {name: dict.fromkeys(items) | given}
        column = self._column(self._bad.row.field)
        return {name: given | {column: [*given.get(column, ()), *items]}}


def _may_be_missing(text: str) -> bool:
    """A bound such as <0.01 may. Other amounts and spoiled numbers have a value, which would be lost."""
    return text.startswith(("<", ">", "≤", "≥")) or not (
        lookalikes.is_meant_as_number(text)
        or lookalikes.may_touch(text)
        or "\ufffd" in text
        or len(text) > 60
    )
