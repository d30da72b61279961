"""Advice for a bad row. It is tried before it is given, so an error names only options that make the sample read.

For a bad row past the sample, the trial is on the sample and on the lines from that row on.
"""

from __future__ import annotations

import copy
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from mmapmatrix._base import Array, DType, Indices, collecting_warnings, printable
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.names import source_name
from mmapmatrix._native import kernels
from mmapmatrix._table.options import Column, ReadOptions
from mmapmatrix._table.roles import FLOAT64, Rules
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.survey import Survey
from mmapmatrix._text import errors as lookalikes
from mmapmatrix._text.detect.sample import TEXT, Sample, is_number
from mmapmatrix._text.detect.sniff import Opening, Table, find_tables, sniff
from mmapmatrix._text.errors import BadRow, Fault, Remedy
from mmapmatrix._text.footer import Footer
from mmapmatrix._text.sampling import Sampler, parser_for, require_columns
from mmapmatrix._text.stream import TextBuffer, TextStream, line_ends
from mmapmatrix.errors import ParseError

_LINES_FROM_A_LATE_ROW = 32
_MOST_TRIED_BYTES = 1 << 23
_MOST_TRIALS = 60
_MOST_STEPS = 4
_MOST_TABLES = 4


@dataclass(frozen=True)
class Adviser:
    opening: Opening
    options: ReadOptions
    rules: Rules
    like: Schema | None
    call: Call

    @property
    def dtype(self) -> DType:
        return FLOAT64 if self.rules.dtype is None else self.rules.dtype

    def advise(self, fault: Fault) -> ParseError:
        message, remedies = str(fault), list[Remedy]()
        if (text := self.opening.as_file()) is not None:
            trials = _Trials(self, text, fault)
            remedies = trials.working()
            message += f"; the file holds {trials.table_count} tables" if trials.table_count else ""
        elif fault.bad or fault.remedies:
            message += ". The first lines are too long to try options on"
            untried = fault.remedies or remedies_for(fault.bad, fault.line or 1, self.dtype)  # type: ignore[arg-type]
            remedies = [remedy for remedy in untried if remedy is not SKIP]
        if remedies:
            advice = printable("; ".join(f"{when}, pass {spelled(options)}" for when, options in remedies))
            message += f". {advice[0].upper()}{advice[1:]}"
        elif fault.bad or fault.remedies:
            message += ". No option that was tried gives a table, so the file has to be mended"
        error = ParseError(message, fault.path, fault.line, fault.column)
        if remedies:
            self.call.note_on(error, fault.path or "", self.options, remedies[0].options)
        return error


class _Read(NamedTuple):
    rows: int
    skipped: int


class _Memory(io.BytesIO):
    """Text in memory, with as much of a ByteStream's interface as a TextStream uses."""

    name, has_ranges = "the sample", False
    fill = io.BytesIO.readinto

    def skip(self, count: int) -> None:
        self.seek(count, io.SEEK_CUR)


class _Trials:
    def __init__(self, adviser: Adviser, text: bytes, fault: Fault) -> None:
        self._adviser, self._fault = adviser, fault
        self._text, self._is_complete = text, adviser.opening.is_complete
        # The text is without the lines that skipfooter skips.
        self._passed = as_passed(replace(adviser.options, skipfooter=adviser.options.skipfooter and None))
        self.table_count, self._has_tables = 0, False
        self._late_lines = self._hidden_lines = self._hidden_rows = 0
        if fault.bad and not self._is_complete:
            self._text = _whole_records(text, fault.bad.layout.dialect.native())
            self._joint = len(line_ends(self._text))
            if (fault.line or 0) > self._joint:
                ends = line_ends(fault.bad.text)[:_LINES_FROM_A_LATE_ROW]
                self._late_lines, self._hidden_lines = len(ends), (fault.line or 0) - 1 - self._joint
                self._text += fault.bad.text[: ends.max(initial=0)]
                self._is_complete = fault.bad.is_last and ends.max(initial=0) == len(fault.bad.text)
        self._left = max(min(_MOST_TRIALS, _MOST_TRIED_BYTES // (len(self._text) + 1)), 8)

    def working(self) -> list[Remedy]:
        fault = self._fault
        if not fault.bad and not fault.remedies:
            return []
        again = self._read({})
        if not isinstance(again, Fault):
            return []
        if again.bad and fault.bad:
            self._hidden_rows = fault.bad.rows_above - again.bad.rows_above
            tables = find_tables(Sample(self._text, again.bad.layout.dialect, self._is_complete))
            self._has_tables = len(tables) > 1 and (not tables[1].may_be_rows or fault.bad.is_below_blank)
            start = {"skiprows": tables[0].line} if len(tables) > 1 else {}
            if start and isinstance(self._read(start), _Read):  # the others were repeats of its header
                return [Remedy("to start at the header", start)]
            if self._has_tables and (found := list(self._choices(tables))):
                self.table_count = len(tables) if len(found) > 1 else 0
                return found if len(found) > 1 else [Remedy("for the one table that can be read", found[0].options)]
            if len(tables) > 1 and not self._has_tables and len(found := list(self._choices(tables))) > 1:
                found[0] = Remedy("if another table starts at this line, then for table 1", found[0].options)
                return [*self._tried(self._remedies(again)), *found]
        return list(self._tried(self._remedies(again)))

    def _choices(self, tables: list[Table]) -> Iterator[Remedy]:
        """A remedy for each of the first few tables, which is read alone to count its rows."""
        starts = [0, *line_ends(self._text).tolist()]
        for number, table in enumerate(tables[:_MOST_TABLES], 1):
            alone = copy.copy(self)
            if number < len(tables):
                alone._text, alone._is_complete = self._text[: starts[tables[number].line]], True
            alone._passed = {name: value for name, value in self._passed.items() if name != "nrows"}
            start = {"skiprows": table.line}
            options = alone._completed(start, alone._read(start), _MOST_STEPS)
            if options is not None and isinstance(read := alone._read(options), _Read):
                if alone._is_complete:
                    options.pop("skipfooter", None)
                    options["nrows"] = read.rows
                if isinstance(self._read(options), _Read):
                    yield Remedy(f"for table {number}", self._for_the_file(options))

    def _tried(self, remedies: list[Remedy]) -> Iterator[Remedy]:
        """The remedies that work. Until one does, each is completed with what its next faults ask for.

        A list of lines to skip always is, as it is the other reading of a line that could be a part of the header.
        """
        outcomes = [(remedy, self._read(remedy.options)) for remedy in remedies]
        seen: list[Any] = []
        for (when, options), outcome in outcomes:
            may_grow = not seen or isinstance(options.get("skiprows"), list)
            whole = self._completed(options, outcome, _MOST_STEPS if may_grow else 0)
            if whole is not None and when not in seen and whole not in seen:
                seen += [when, whole]
                yield Remedy(when, self._for_the_file(whole))

    def _completed(self, options: dict[str, Any], outcome: _Read | Fault | None, steps: int) -> dict[str, Any] | None:
        if isinstance(outcome, _Read):
            return options if self._is_sound(options, outcome) else None
        first, bad = self._fault.bad, outcome and outcome.bad
        if first and bad and first.row.field == bad.row.field and options.keys() & {"thousands", "decimal"}:
            return None  # that spelling has not read the column
        is_all_left_out = outcome is not None and not outcome.bad and "exclude" in options
        for _, more in self._remedies(outcome) if outcome and steps and not is_all_left_out else ():
            merged = options | more
            changed = [name for name in options.keys() - {"dtype"} if merged[name] != options[name]]
            undoes = any(not isinstance(merged[name], list | dict) for name in changed)
            if merged != options and not undoes and self._left > 0:
                further = self._read(merged)
                has_moved_on = not isinstance(further, Fault) or str(further) != str(outcome)
                if has_moved_on and (whole := self._completed(merged, further, steps - 1)) is not None:
                    return whole
        return None

    def _remedies(self, fault: Fault) -> list[Remedy]:
        if fault.bad:
            return list(remedies_for(fault.bad, fault.line or 1, self._adviser.dtype))
        has_no_numbers = any("categorical" in remedy.options for remedy in fault.remedies)
        return [*(other_separators(self._text) if has_no_numbers else ()), *fault.remedies]

    def _is_sound(self, options: dict[str, Any], read: _Read) -> bool:
        """Whether these options read the table itself, and not just what is left after dropping most of it."""
        if "on_bad_lines" in options:
            drops_the_rest = self._late_lines > 3 and 2 * read.skipped > self._late_lines and not self._is_complete
            return 0 < read.skipped <= read.rows and not drops_the_rest and not self._has_tables
        if "skipfooter" in options:  # it must not take good rows with it
            rest = self._read({name: it for name, it in options.items() if name != "skipfooter"} | SKIP.options)
            return isinstance(rest, _Read) and rest.rows == read.rows >= rest.skipped
        return read.rows > 0

    def _for_the_file(self, options: dict[str, Any]) -> dict[str, Any]:
        """Options that worked on the trial's text, with their line numbers changed to those of the whole file."""
        options = dict(options)
        if "skipfooter" in options:
            options["skipfooter"] += self._adviser.options.skipfooter or 0
        if self._late_lines and isinstance(start := options.get("skiprows"), int):
            if start >= self._joint:
                options["skiprows"] += self._hidden_lines
            elif "nrows" in options:
                options["nrows"] += self._hidden_rows
        return options

    def _read(self, changes: dict[str, Any]) -> _Read | Fault | None:
        """Read the trial's text with these changes to the options. None where they are refused outright."""
        self._left -= 1
        given = self._passed | changes
        rules = self._adviser.rules
        if "dtype" in given:
            rules = replace(rules, dtype=np.dtype(given.pop("dtype")), is_dtype_given=True)
        try:
            with collecting_warnings():
                options = ReadOptions.of(given)
                stream = TextStream(cast(ByteStream, _Memory(self._text)), options.skipfooter)
                layout = sniff(Opening(stream), options, self._adviser.like, None, rules.is_dtype_given)
                sampler = Sampler(stream, layout, rules, len(self._text))
                survey = Survey(sampler.draft, sampler.guess(None, is_only_file=True), can_read_again=False)
                if sampler.is_sound:  # or else the bad row comes first
                    require_columns(survey, layout)
                parser = parser_for(layout, survey, survey.dtype)
        except Fault as fault:
            return fault
        except ValueError:
            return None
        rest = stream.peek(len(self._text) + 1)[0]
        if not self._is_complete:
            rest = _whole_records(rest, parser.dialect)
        if not rest:
            return _Read(0, 0)
        text = TextBuffer.of(rest)
        size = text.size
        if self._is_complete and changes:
            size = Footer(parser, layout, stream).start(text.buffer, size, True, True, False)
        parsed = parser.parse(
            replace(text, size=size, is_last=self._is_complete and size == text.size), most_rows=options.nrows
        )
        if error := parser.error_in(parsed, parser.layout.lines_above, 0):
            return error if isinstance(error, Fault) else None
        return _Read(parsed.report.rows, parsed.report.skipped_rows)


def _whole_records(lines: bytes, dialect: kernels.Dialect) -> bytes:
    """The lines without a last record that goes on below. A lone record stays, as its quote is never closed."""
    padded = np.frombuffer(lines + bytes(kernels.TEXT_PADDING), np.uint8)
    return lines[: kernels.whole_records(padded, len(lines), dialect)] or lines


# ---- The options that might get past a bad row, the least lossy first.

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
    """The remedies to try for a bad row, which is on this `line`, counted from 1."""
    rules, fault = _Rules(bad, line), bad.row.fault
    if fault == kernels.Fault.STRAY_QUOTE:
        yield Remedy("if quotes are plain text", {"quotechar": None})
    elif fault in (kernels.Fault.FRACTION, kernels.Fault.MISSING):
        yield Remedy("for a float dtype", {"dtype": "float32" if dtype.itemsize < 4 else "float64"})
    elif fault == kernels.Fault.MAY_BE_COMMENT:
        yield Remedy("if such lines are comments", {"comment": bad.row.text[:1].decode()})
        yield Remedy("if they are rows", {"comment": None})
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
    """Remedies that take what stands between the digits of the last line for the separator."""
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
            yield from (Remedy(when, options) for pattern, when, options in _SPELLINGS if re.search(pattern, cell))
        elif kernels.vector_length(self._bad.row.text, self._layout.dialect.native()):
            yield from other_separators(self._bad.row.text)
            yield Remedy("if it is a vector", self._adding("expand", [self._column(self._bad.row.field)]))
        is_text = lookalikes.is_word(cell) and not lookalikes.may_touch(cell)
        for_column = list(self.for_the_column(is_text))
        if _is_code(cell):  # as a missing value it would be lost
            yield from for_column[:-1]
            del for_column[:-1]
        if _may_be_missing(cell) and len(tokens := self._unknown_tokens()) <= _MOST_TOKENS:
            when = "if it stands for a missing value" if len(tokens) == 1 else "if these stand for missing values"
            yield Remedy(when, self._adding("na_values", tokens))
        yield from for_column

    def for_the_column(self, is_text: bool) -> Iterator[Remedy]:
        """Remedies for the bad cell's column, and for the others that are as bad, so that one more call is enough."""
        fields, cells = self._numeric_cells()
        looks = cells["look"]
        is_bad = (looks == TEXT).sum(axis=0) > np.maximum(is_number(looks).sum(axis=0), 1)
        columns = list(map(self._column, sorted({self._bad.row.field, *fields[is_bad].tolist()})))
        own = looks[:, fields == self._bad.row.field]
        is_mostly_text = (own == TEXT).sum() >= is_number(own).sum() and (own.size > 1 or not self._bad.rows_above)
        if is_text and (is_mostly_text or _is_code(self._cell)):
            yield Remedy("if the column holds codes or text", self._adding("categorical", columns))
        elif is_mostly_text and lookalikes.is_amount(self._cell):
            yield Remedy("to keep it as text", self._adding("side_columns", columns))
        options = self._adding("exclude", columns)
        if expand := self._passed.get("expand"):
            options |= {"expand": [it for it in expand if it not in columns]} if set(expand) & set(columns) else {}
        yield Remedy("to do without the column" + "s" * (len(columns) > 1), options)

    def for_a_large_number(self, dtype: DType) -> Iterator[Remedy]:
        """Remedies for a number that the dtype cannot hold. None holds an id beyond 64 bits, but text does."""
        is_whole = re.fullmatch(r"[-+]?\d{1,400}", self._cell) is not None
        if dtype.kind != "f" and is_whole:
            wider = [
                it
                for it in ("int16", "int32", "int64", "uint64")
                if np.iinfo(it).min <= int(self._cell) <= np.iinfo(it).max
            ]
            yield from (
                Remedy("for a wider dtype", {"dtype": it}) for it in wider if np.dtype(it).itemsize >= dtype.itemsize
            )
            if not wider:
                yield Remedy("to keep it exact", self._adding("side_columns", [self._column(self._bad.row.field)]))
                yield Remedy("to round it", {"dtype": "float64"})
        elif dtype != np.float64:
            yield Remedy("for a wider dtype", {"dtype": "float64"})
        if not (is_whole and len(self._cell) > 18):
            yield Remedy("if it stands for a missing value", self._adding("na_values", [self._cell]))
        yield from self.for_the_column(is_text=False)

    def for_a_line_that_is_no_row(self, only_words: bool) -> Iterator[Remedy]:
        """Remedies that skip the first line under the header.

        One of nothing but words is more likely no row than a bad one.
        """
        layout, line = self._layout, self._line
        if self._bad.rows_above or only_words != (
            not self._sample.numbers[:1].any() and lookalikes.is_word(self._cell)
        ):
            return
        when, header = "if this line is no row", layout.header_line
        if header is None and not lookalikes.is_damaged(self._cell):
            yield Remedy(
                "if this line names the columns", {"header": 0, "skiprows": line - 1} if line > 1 else {"header": 0}
            )
        if header is not None and only_words and line - header < _MOST_TOKENS:
            above = {"skiprows": header - 1} if header > 1 else {}
            yield Remedy("if this line is a part of the header", {"header": list(range(line - header + 1)), **above})
        if header is not None and line <= _MOST_TOKENS:
            yield Remedy(when, {"skiprows": [at for at in range(line) if at != header - 1]})
        is_other_width = self._bad.row.fault != kernels.Fault.NOT_NUMBER
        if header is not None and is_other_width and len(set(self._sample.counts[:2])) == 1:
            yield Remedy("if the line above is a title", {"skiprows": line - 1})
        elif header is None or is_other_width:
            yield Remedy("if the table starts below it", {"skiprows": line})

    def for_a_preamble(self) -> Iterator[Remedy]:
        """Remedies for keys and values that pass for rows.

        The table starts where the lines have one width from then on.
        """
        sample, content = self._sample, self._sample.content
        is_other = sample.counts[content] != sample.width
        start = int(np.flatnonzero(is_other[: len(content) // 4]).max(initial=0)) + 1
        is_header = start > 1 and len(content) > start and sample.filled[content[start - 1]] == sample.width - 1
        if start > 1 and not self._bad.rows_above:
            first = content[start - (is_header and not sample.numbers[content[start - 1]])]
            yield Remedy(
                "if the table starts further down", {"skiprows": self._line - 1 + int(sample.records["line"][first])}
            )

    def for_a_comment(self) -> Iterator[Remedy]:
        """Remedies for a comment, such as `1,2 # a remark`, or a line that opens with `;`."""
        line = self._sample.line_of(0) if len(self._sample.records) else ""
        if found := re.search(r"^\s*([;!/*@$&](?=\D)|[#%](?![A-Z/0]+[!?])(?=\s?[-+.]?\w))|\s([#!;%])\s?[^\W\d]", line):
            yield Remedy(f"if {found[1] or found[2]!r} opens a comment", {"comment": found[1] or found[2]})

    def for_a_footer(self) -> Iterator[Remedy]:
        lines = len(line_ends(self._bad.text))
        if self._bad.is_last and self._bad.rows_above and lines <= _MOST_FOOTER_LINES:
            yield Remedy("if the table ends above this line", {"skipfooter": lines})

    def _numeric_cells(self) -> tuple[Indices, Array]:
        """The fields of plain numbers, and their cells in the rows from the bad one on."""
        sample, layout, plan = self._sample, self._layout, self._layout.plan
        other = plan.categorical + [at for vector in plan.vectors.values() for at in vector.columns]
        fields, width = np.delete(layout.of_columns, other), len(layout.fields.names)
        rows = sample.content[(sample.counts[sample.content] >= width) & (sample.filled[sample.content] <= width)]
        rows = rows[rows <= np.flatnonzero(sample.numbers).max(initial=0)]  # without the closing lines
        first = list(layout.header[:1])
        is_repeat = [not sample.numbers[row] and sample.strings(sample.cells_of(row)[:1]) == first for row in rows]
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
        """An option as it was passed, with these items added."""
        given = self._passed.get(name, [])
        if not isinstance(given, dict):
            return {name: list(dict.fromkeys([*given, *items]))}
        if name in ("categorical", "side_columns"):
            return {name: dict.fromkeys(items) | given}
        column = self._column(self._bad.row.field)
        return {name: given | {column: [*given.get(column, ()), *items]}}


def _is_code(text: str) -> bool:
    """Whether a cell is like `2A`, which says that the numbers of its column may be codes too."""
    return re.search(r"\d", text) is not None and " " not in text and lookalikes.is_word(text)


def _may_be_missing(text: str) -> bool:
    """Whether a cell may stand for a missing value, as `<0.01` may. Other amounts have a value, which would be lost."""
    return text.startswith(("<", ">", "≤", "≥")) or not (
        lookalikes.is_meant_as_number(text) or lookalikes.may_touch(text) or "\ufffd" in text or len(text) > 60
    )


# ---- Advice as a whole call, for Python and for the command line.

_MOST_PATHS = 3
_ABOUT_LINES = {"skiprows", "nrows", "skipfooter", "header"}


class Variable(str):
    """An argument that has no spelling, and is shown by its name."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Call:
    """The call that the user made, apart from its read options."""

    function: str
    paths: Sequence[str] | Variable
    out: str | None
    keywords: Mapping[str, Any]

    @classmethod
    def of_open(cls, paths: Sequence[str], dtype: DType | None) -> Call:
        return cls("open", paths, None, {} if dtype is None else {"dtype": str(dtype)})

    def note_on(self, error: Exception, path: str, options: ReadOptions, changes: Mapping[str, Any]) -> None:
        """Add the whole advised call to an error.

        As a note, it leaves the message the same however the file was read.
        """
        is_one_of_several = isinstance(self.paths, Variable) or len(self.paths) > 1
        only_file = (
            path if is_one_of_several and changes.keys() & _ABOUT_LINES else None
        )  # other files have other lines
        arguments = [repr(only_file or self._source()), *([] if self.out is None else [repr(self.out)])]
        keywords = spelled({**self.keywords, **as_passed(options), **changes})
        error.add_note(f"The whole call: mmapmatrix.{self.function}({', '.join(arguments)}, {keywords})")
        vars(error)["_advice"] = dict(changes), only_file

    def _source(self) -> Any:
        if isinstance(self.paths, Variable) or len(self.paths) > _MOST_PATHS:
            return Variable("source")
        names = list(map(source_name, self.paths))
        return names if len(names) > 1 else names[0]


def advice_in(error: Exception) -> tuple[dict[str, Any], str | None] | None:
    """The options that were advised, and the file if they are for that one alone."""
    return vars(error).get("_advice")


def spelled(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def as_passed(options: ReadOptions) -> dict[str, Any]:
    """The keyword arguments from which `ReadOptions.of` would make these options."""
    passed = {name: list(value) if isinstance(value, tuple) else value for name, value in options.changed().items()}
    if options.missing_by_column:
        passed["na_values"] = {column: list(texts) for column, texts in options.missing_by_column.items()}
    if given := options.given_categories:
        passed["categorical"] = {it: list(given[it]) if it in given else None for it in options.categorical_columns}
    if texts := options.text_columns:
        passed["side_columns"] = {it: "text" if it in texts else None for it in options.side_column_names}
    if isinstance(options.date_format, tuple):
        passed["date_format"] = dict(options.date_format)
    if (ranges := passed.get("skiprows")) is not None:
        lines = range(*ranges[0]) if len(ranges) == 1 else [line for pair in ranges for line in range(*pair)]
        is_count = not lines or (lines[0] == 0 and lines[-1] == len(lines) - 1)
        passed["skiprows"] = len(lines) if is_count else lines if len(lines) > 1 else list(lines)
    return passed
