"""What to say about text that cannot be read: the place, the text and the remedy."""

import numpy as np

from mmapmatrix._base import DType, counted, not_utf8, quoted, tuning
from mmapmatrix._native import kernels
from mmapmatrix._text import lookalikes
from mmapmatrix._text.dialect import separator_in_words
from mmapmatrix._text.layout import Layout
from mmapmatrix.errors import ParseError

_SKIP = "pass on_bad_lines='skip' to drop such rows"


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
    limit = tuning.MAX_LINE_BYTES >> 20
    reason = f"this line is over {limit} MiB long, which is the limit; is the file a table of text?"
    return parse_error(path, reason, line)


def bad_row_error(layout: Layout, row: kernels.BadRow, lines_before: int, dtype: DType) -> ParseError:
    line = lines_before + row.line + 1
    reason = _reason(layout, row, dtype, is_near_top=line - layout.lines_above <= 1)
    return cell_error(layout, reason, line, row.field)


def _reason(layout: Layout, row: kernels.BadRow, dtype: DType, is_near_top: bool) -> str:
    text = row.text.decode(errors="replace")
    shown = quoted(text)
    top = ". If this line is no row, pass header, skiprows or comment" if is_near_top else ""
    match row.fault:
        case kernels.Fault.SHORT_ROW | kernels.Fault.LONG_ROW:
            width = len(layout.fields.names)
            expected = layout.fields.usual_count if row.field_count >= width else width
            separators = separator_in_words(layout.dialect.sep)
            found = f"{counted(row.field_count, 'field')} separated by {separators}"
            if row.fault == kernels.Fault.LONG_ROW:
                return f"the row has {found}, not {expected:,}, and {shown} is too many; mend it, or {_SKIP}{top}"
            return (
                f"the row has {found}, not {expected:,}, and ends with {shown}; the file may be cut off. "
                f"Mend it, stop above it with nrows, or {_SKIP}{top}"
            )
        case kernels.Fault.STRAY_QUOTE:
            return (
                f"the quote that opens {shown} is not closed at the end of a field within "
                f"{kernels.LONGEST_QUOTED_FIELD >> 20} MiB; close it, or pass quotechar=None if quotes are plain text"
            )
        case kernels.Fault.OUT_OF_RANGE:
            limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            return (
                f"{shown} is outside {dtype} ({limits.min} to {limits.max}); "
                "choose a wider dtype, or list it in na_values if it stands for a missing value"
            )
        case kernels.Fault.FRACTION:
            return f"{shown} is not a whole number, so {dtype} cannot hold it; choose a float dtype"
        case kernels.Fault.MISSING:
            return f"{shown} is a missing value, which {dtype} cannot hold; choose a float dtype, or {_SKIP}"
    if "\ufffd" in text[:-3] or ("\ufffd" in text and len(row.text) < 400):
        return not_utf8(row.text)
    if "\0" in text:
        return (
            f"{shown} has a NUL byte, so the file may be damaged or in another encoding; mend it, or {_SKIP}"
        )
    remedy = lookalikes.remedy(text) or (
        "list it in na_values if it stands for a missing value, name the column in exclude or categorical "
        f"if it is text, or {_SKIP}"
    )
    return f"{shown} is not a number: {remedy}{top}"
