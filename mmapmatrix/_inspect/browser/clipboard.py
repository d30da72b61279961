"""Some cells as a spreadsheet takes them from the clipboard: as tab-separated text, and as an HTML table.

A spreadsheet runs pasted text that looks like a formula, so such text gets an apostrophe before it, as OWASP advises
against CSV injection. The table also gives the format of text to all that a spreadsheet would otherwise change: text
such as "007" or "1-2", and whole numbers of more than the 15 digits that it keeps.
"""

from __future__ import annotations

import re
from html import escape
from typing import NamedTuple

import numpy as np

from mmapmatrix._inspect.cells import Cells, side_texts
from mmapmatrix._inspect.preview import numbered_cells
from mmapmatrix._table.schema import Side
from mmapmatrix._table.side_columns import HeldColumn, name_of_labels
from mmapmatrix._view.view import View

_FORMULA = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20]")  # the last four are the same in full width
_LONG_INTEGER = re.compile(r"-?\d{16,}")
_PLAIN = re.compile(r"-?\d[\d.]*(e[-+]?\d+)?")
_AS_TEXT = """ style='mso-number-format:"\\@";white-space:pre-wrap' sdnum="1033;0;@\""""  # Excel's and LibreOffice's
_LINE_BREAK = '<br style="mso-data-placement:same-cell">'


class _Cell(NamedTuple):
    text: str
    is_text: bool


def copied(view: View, with_names: bool) -> dict[str, str]:
    """All of a small view, with nothing cut short. `with_names` adds the header, and the labels or rows' numbers."""
    cells = numbered_cells(view, np.arange(len(view)))
    columns = [_column(view, cells, at) for at in range(len(cells.entries))]
    if with_names:
        if view.index is None:
            corner, labels = "row", [_Cell(str(number), False) for number in cells.numbers]
        else:
            corner, labels = name_of_labels(view.index.name), _side(cells.sides[None])
        named = zip([corner, *cells.names], [labels, *columns], strict=True)
        columns = [[_text(name), *column] for name, column in named]
    lines = list(zip(*columns, strict=True))
    table = "".join(f"<tr>{''.join(map(_in_html, line))}</tr>" for line in lines)
    return {
        "text/plain": "\n".join("\t".join(map(_in_plain_text, line)) for line in lines),
        "text/html": f'<meta charset="utf-8"><table>{table}</table>',
    }


def _column(view: View, cells: Cells, at: int) -> list[_Cell]:
    entry = cells.entries[at]
    if isinstance(entry, Side):
        return _side(cells.sides[entry.key])
    if (texts := view.categories.get(view.names[entry])) is None:
        return list(map(_value, cells.texts_or_none(at, None, view.own_dtype(entry))))
    codes = cells.values[:, entry]
    return [_text(texts[int(code)] if 0 <= code < len(texts) else "") for code in codes]


def _side(column: HeldColumn) -> list[_Cell]:
    return list(map(_text, column.values) if column.type.is_text else map(_value, side_texts(column)))


def _text(text: str) -> _Cell:
    return _Cell(f"'{text}" if _FORMULA.match(text) else text, True)


def _value(text: str | None) -> _Cell:
    """A number or a time. "-inf" and a negative duration are no numbers to a spreadsheet, and so would be formulas."""
    if text and text.startswith("-") and not _PLAIN.fullmatch(text):
        return _text(text)
    return _Cell(text or "", bool(text and _LONG_INTEGER.fullmatch(text)))


def _in_plain_text(cell: _Cell) -> str:
    return '"{}"'.format(cell.text.replace('"', '""')) if re.search(r'^"|[\t\r\n]', cell.text) else cell.text


def _in_html(cell: _Cell) -> str:
    text = re.sub(r"\r\n?|\n", _LINE_BREAK, escape(cell.text))
    return f"<td{_AS_TEXT if cell.is_text else ''}>{text}</td>"
