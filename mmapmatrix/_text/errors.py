"""What to say about text that cannot be read: the place, the text and the cause."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import DType, config, counted, not_utf8, quoted
from mmapmatrix._base.wording import separator_in_words
from mmapmatrix._native import kernels
from mmapmatrix._table.options import SPACES
from mmapmatrix._text.layout import Layout
from mmapmatrix.errors import ParseError


class Remedy(NamedTuple):
    when: str
    options: dict[str, Any]
    """The options, as a user would pass them."""


class BadRow(NamedTuple):
    layout: Layout
    row: kernels.BadRow
    rows_above: int
    text: bytes
    """The text from the bad row's own line on."""
    is_last: bool
    """Whether the file ends with `text`."""
    is_below_blank: bool = False


class Fault(ParseError):
    """An error that names no option yet. `detect/advice.py` adds those that it has tried."""

    def __init__(self, error: ParseError, remedies: Sequence[Remedy] = (), bad: BadRow | None = None) -> None:
        super().__init__(str(error), error.path, error.line, error.column)
        self.remedies, self.bad = remedies, bad


def parse_error(
    path: str, reason: str, line: int | None = None, field: int | None = None, name: str | None = None
) -> ParseError:
    """A ParseError that names its place. `line` counts from 1, and `field` from 0."""
    column = None if field is None else field + 1
    place = path + (f", line {line}" if line else "") + (f", column {column}" if column else "")
    return ParseError(f"{place}{f' ({quoted(name)})' if name else ''}: {reason}", path, line, column)


def cell_error(layout: Layout, reason: str, line: int, field: int) -> ParseError:
    names = layout.fields.names
    return parse_error(layout.path, reason, line, field, names[field] if field < len(names) else None)


def line_too_long(path: str, line: int) -> ParseError:
    limit = config().max_line_bytes >> 20
    reason = f"this line is over {limit} MiB long, which is the limit; is the file a table of text?"
    return parse_error(path, reason, line)


def bad_row_error(bad: BadRow, lines_before: int, dtype: DType) -> Fault:
    reason = bad_row_reason(bad.layout, bad.row, dtype)
    return Fault(cell_error(bad.layout, reason, lines_before + bad.row.line + 1, bad.row.field), bad=bad)


def bad_row_reason(layout: Layout, row: kernels.BadRow, dtype: DType) -> str:
    text = row.text.decode(errors="replace")
    shown = quoted(text)
    match row.fault:
        case kernels.Fault.SHORT_ROW | kernels.Fault.LONG_ROW:
            width = len(layout.fields.names)
            expected = layout.fields.usual_count if row.field_count >= width else width
            separators = separator_in_words(layout.dialect.sep)
            found = f"the row has {counted(row.field_count, 'field')} separated by {separators}, not {expected:,}"
            if row.fault == kernels.Fault.LONG_ROW:
                return f"{found}, and {shown} is too many"
            is_touching = layout.dialect.sep == SPACES and re.search(r"\d-\d*\.\d", text)
            return f"{found}, and ends with {shown}; " + (
                "its numbers touch" if is_touching else "the file may be cut off"
            )
        case kernels.Fault.STRAY_QUOTE:
            limit = kernels.LONGEST_QUOTED_FIELD >> 20
            return f"the quote that opens {shown} is not closed at the end of a field within {limit} MiB"
        case kernels.Fault.OUT_OF_RANGE:
            limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            return f"{shown} is outside {dtype} ({limits.min} to {limits.max})"
        case kernels.Fault.OTHER_LENGTH:
            fields, vectors = layout.of_columns, layout.plan.vectors.values()
            length = next(it.length for it in vectors if fields[it.columns[0]] == row.field)
            return f"{shown} has the length {row.field_count:,}, but the column's vectors have {length:,}"
        case kernels.Fault.ABRIDGED:
            return f"the vector {shown} is abridged with '...', so its numbers are lost; save it again, as a list"
        case kernels.Fault.MAY_BE_COMMENT:
            return f"the line that opens with {shown} has the table's width, so it could be a comment or a row"
        case kernels.Fault.FRACTION:
            return f"{shown} is not a whole number, so {dtype} cannot hold it"
        case kernels.Fault.MISSING:
            return f"{shown} is a missing value, which {dtype} cannot hold"
    if "\ufffd" in text[:-3] or ("\ufffd" in text and len(row.text) < 400):
        return not_utf8(row.text)
    if "\0" in text:
        return f"{shown} has a NUL byte, so the file may be damaged or in another encoding"
    why = "it may be numbers that touch" if may_touch(text) else cause(text)
    return f"{shown} is not a number" + (f": {why}" if why else "")


# ---- Text that stands where a number was meant. It is never dropped as text, and its error names the cause.

_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"\d{1,3}(?:(?:\.\d{3})+(?:,\d+)?|(?:[,'’_\s]\d{2,3})*[,'’_\s]\d{3}(?:[.,]\d+)?)"
_SIGNED = rf"[-+−–]?\s?(?:{_GROUPED}|{_NUMBER})"
_CURRENCY_WORDS: tuple[str, ...] = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD")
_CURRENCY_WORDS += ("kr", "kr.", "zł", "Rs", "Rs.")
_PLACEHOLDERS = {"na", "nd", "bdl", "bql", "lod", "missing", "nil"}
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥\u20a0-\u20bf]|{'|'.join(map(re.escape, _CURRENCY_WORDS))})"
_MARKED = rf"[-+−]?(?:{_CURRENCY}\s*)?{_SIGNED}\s*(?:{_CURRENCY}|[%‰])?"
_ADDRESS = r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}"
_REWRITE = "it has to be a plain number"
_FIXED = r"\d*\.\d+"
_SCIENTIFIC = r"\d*\.\d*[eEdD][-+]\d{2,3}"
_TOUCHING = "it is numbers that touch, as full fields of a fixed width do; write them with a separator"

_MISSING = rf"(?i:[\W_]+|[<>]\s*[a-z]{{2,4}}|n\.?[ad]\.?|{'|'.join(_PLACEHOLDERS)}|\\N)"

# Each kind of lookalike has an example, a pattern and a cause. The first that matches counts.
# fmt: off
AMOUNTS = [
    ("1,234", r"[-+]?[1-9]\d{0,2},\d{3}", "its comma is a decimal point or parts the thousands"),
    ("1,5", r"[-+]?\d*,\d+([eE][-+]?\d+)?", "it has a decimal comma"),
    ("1,234.5", r"[-+]?\d{1,3}(,\d{2,3})+(\.\d+)?", "it has commas between its thousands"),
    ("1.234,5", r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?", "it has points between its thousands"),
    ("1.5", r"[-+]?\d*\.\d+([eE][-+]?\d+)?", "other cells have a decimal comma"),
    ("1 234", r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?", "it has spaces between its thousands"),
    ("1'234", rf"[-+]?{_GROUPED}", "it has thousands separators"),
    ("'5'", rf"'{_SIGNED}'", "it is in single quotes"),
    ('"5"', rf'"{_SIGNED}"', "it is in quotes"),
    ("12,5%", r"[-+−]?\d*,\d+\s*[%‰]", "it is a percentage with a comma"),
    ("12%", rf"{_SIGNED}\s*[%‰]", "it is a percentage, and the column's other numbers are none"),
    ("($5)", rf"{_CURRENCY}?\s*\({_MARKED}\)|{_SIGNED}-",
        f"it is a negative amount in an unknown form; {_REWRITE}"),
    ("$5", _MARKED, f"it is an amount in an unknown form; {_REWRITE}"),
    ("<0.01", rf"[<>≤≥~]=?\s*{_SIGNED}", "it is a bound, not a value"),
    ('="007"', rf"""(?:=["']?|["']){_SIGNED}["']?""", f"a spreadsheet has marked it as text; {_REWRITE}"),
]
DAMAGED = [
    ("1.0E+00-2.0E+00", rf"[-+]?{_SCIENTIFIC}(?:[-+]?{_SCIENTIFIC}|[-+]{_FIXED})+|[-+]?{_FIXED}(?:[-+]{_SCIENTIFIC})+",
        _TOUCHING),
    ("-1.25-2.50", rf"-{_FIXED}-{_FIXED}|[-+]?{_FIXED}(?:-{_FIXED}){{2,}}|-?\d+\.\d{{5,}}\.\d{{3,}}", _TOUCHING),
    ("2.5-120", r"[-+]?\d?\.\d+[-+](?:[12]\d\d|3[0-2]\d)",
        "Fortran leaves out the E before an exponent of three digits; write it with a format such as ES15.6E3"),
    ("1\x009", r"(?=.*\d)[-+\d.,eE]*\0[-+\d.,eE\0]*", "it has a NUL byte, so the file may be damaged"),
]
ERROR_VALUE = r"#[A-Z/0]+[!?]|#{3,}"
OTHERS = [
    ("#DIV/0!", ERROR_VALUE,
        "it is a spreadsheet's error value"),
    ("n.d.", _MISSING, "it looks like a placeholder"),
    ("1;2;3", rf"{_SIGNED}(\s*[;|,\t]\s*{_SIGNED})+", "it holds several numbers"),
]
# fmt: on
_LONGEST = 64  # which also bounds what the patterns can cost


def is_amount(text: str) -> bool:
    """Whether a cell is a number with a decoration: 1,234.5 or $5 or 12%."""
    return _kind(text) in AMOUNTS


def is_damaged(text: str) -> bool:
    """Whether a cell was a number, or several, before its writer or its disk spoiled it."""
    return _kind(text) in DAMAGED


def is_meant_as_number(text: str) -> bool:
    return _kind(text) in AMOUNTS + DAMAGED


def may_touch(text: str) -> bool:
    """Whether a cell is like 1.25-2.50: a range among labels, but two numbers among fields of a fixed width."""
    found = re.fullmatch(r"\d+\.(\d{2,})-\d+\.(\d+)", text)
    return found is not None and len(found[1]) == len(found[2])


def are_touching(text: str) -> bool:
    return cause(text) == _TOUCHING or may_touch(text)


def is_word(text: str) -> bool:
    """Whether a cell that is not a number is text in its own right."""
    return _kind(text) is None


def cause(text: str) -> str | None:
    kind = _kind(text)
    return kind[2] if kind else None


def _kind(text: str) -> tuple[str, str, str] | None:
    if len(text := text.strip()) <= _LONGEST:
        return _first_match(text)
    start = re.match(r"[-+\d.eEdD]*\d(?=-\d*\.)", text[:_LONGEST])  # a whole row of numbers may touch
    return _kind(start[0]) if start and is_damaged(start[0]) else None


@lru_cache(maxsize=1024)  # detection asks several things of the same cells, and many files have one header
def _first_match(text: str) -> tuple[str, str, str] | None:
    is_name = text[:1].isalpha() and text.replace(" ", "_").isidentifier()
    if is_name and not (text.startswith(_CURRENCY_WORDS) and " " in text) and text.lower() not in _PLACEHOLDERS:
        return None  # so that a clean file never waits for the patterns to compile
    if re.fullmatch(r"\d{4}-\d\d-\d\d[-+ \d:.TZ]*", text):
        return None  # nor does a file with dates
    if re.fullmatch(_ADDRESS, text):
        return None  # 192.168.100.200 has no thousands
    return next((kind for kind in AMOUNTS + DAMAGED + OTHERS if re.fullmatch(kind[1], text)), None)
