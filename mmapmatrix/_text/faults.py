"""What to say about text that cannot be read: the place, the text and the cause."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import DType, config, counted, not_utf8, quoted
from mmapmatrix._base.wording import separator_in_words
from mmapmatrix._native import kernels
from mmapmatrix._table.option_checks import SPACES
from mmapmatrix._text import lookalikes
from mmapmatrix._text.layout import Layout
from mmapmatrix.errors import ParseError


class Remedy(NamedTuple):
    when: str
    options: dict[str, Any]
    """As a user would pass them."""


class BadRow(NamedTuple):
    layout: Layout
    row: kernels.BadRow
    rows_above: int
    text: bytes
    """From its own line on."""
    is_last: bool
    """Whether the file ends with `text`."""


class Fault(ParseError):
    """An error that names no option yet. `detect/advice.py` adds those that it has tried."""

    def __init__(self, error: ParseError, remedies: Sequence[Remedy] = (), bad: BadRow | None = None) -> None:
        super().__init__(str(error), error.path, error.line, error.column)
        self.remedies, self.bad = remedies, bad


def parse_error(
    path: str, reason: str, line: int | None = None, field: int | None = None, name: str | None = None
) -> ParseError:
    """`line` counts from 1, and `field` from 0."""
    column = None if field is None else field + 1
    place = path + (f", line {line}" if line else "") + (f", column {column}" if column else "")
    return ParseError(f"{place}{f' ({quoted(name)})' if name else ''}: {reason}", path, line, column)


def cell_error(layout: Layout, reason: str, line: int, field: int) -> ParseError:
    names = layout.fields.names
    return parse_error(layout.path, reason, line, field, names[field] if field < len(names) else None)


def line_too_long(path: str, line: int) -> ParseError:
    limit = config.MAX_LINE_BYTES >> 20
    reason = f"this line is over {limit} MiB long, which is the limit; is the file a table of text?"
    return parse_error(path, reason, line)


def bad_row_error(bad: BadRow, lines_before: int, dtype: DType) -> Fault:
    reason = _reason(bad.layout, bad.row, dtype)
    return Fault(cell_error(bad.layout, reason, lines_before + bad.row.line + 1, bad.row.field), bad=bad)


def _reason(layout: Layout, row: kernels.BadRow, dtype: DType) -> str:
    text = row.text.decode(errors="replace")
    shown = quoted(text)
    match row.fault:
        case kernels.Fault.SHORT_ROW | kernels.Fault.LONG_ROW:
            width = len(layout.fields.names)
            expected = layout.fields.usual_count if row.field_count >= width else width
            separators = separator_in_words(layout.dialect.sep)
            found = (
                f"the row has {counted(row.field_count, 'field')} separated by {separators}, not {expected:,}"
            )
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
            fields, vectors = layout.fields.of_columns, layout.plan.vectors.values()
            length = next(it.length for it in vectors if fields[it.columns[0]] == row.field)
            return f"{shown} has the length {row.field_count:,}, but the column's vectors have {length:,}"
        case kernels.Fault.ABRIDGED:
            return f"the vector {shown} is abridged with '...', so its numbers are lost; save it again, as a list"
        case kernels.Fault.FRACTION:
            return f"{shown} is not a whole number, so {dtype} cannot hold it"
        case kernels.Fault.MISSING:
            return f"{shown} is a missing value, which {dtype} cannot hold"
    if "\ufffd" in text[:-3] or ("\ufffd" in text and len(row.text) < 400):
        return not_utf8(row.text)
    if "\0" in text:
        return f"{shown} has a NUL byte, so the file may be damaged or in another encoding"
    why = "it may be numbers that touch" if lookalikes.may_touch(text) else lookalikes.cause(text)
    return f"{shown} is not a number" + (f": {why}" if why else "")
