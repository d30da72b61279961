"""Plain text: `repr`, and the commands `info` and `head`."""

import contextlib
import math
import os
import shutil
import unicodedata
from collections.abc import Sequence

from mmapmatrix._base import printable
from mmapmatrix._display.cells import Cells, shortened
from mmapmatrix._display.summary import STATISTICS, ColumnSummary, Summary, with_gap

_BARS = " ▁▂▃▄▅▆▇█"
_GAP = "…"
_NAME_LENGTH = 24


def summary_text(summary: Summary) -> str:
    sections = [f"Matrix: {summary.title}\n{summary.origin(printable(_nearby(summary.paths[0])))}"]
    if summary.shape[0] and summary.shape[1]:
        sections.append(cells_text(summary.edges, shutil.get_terminal_size((100, 24)).columns, digits=6))
    if columns := summary.columns:
        sections.append(_columns_text(summary.headings, columns, summary.edges.column_gap))
    if facts := summary.facts:
        sections.append("\n".join(f"{printable(name)}: {value}" for name, value in facts))
    if remarks := summary.remarks:
        sections.append("\n".join(remarks))
    return "\n\n".join(sections)


def cells_text(cells: Cells, width: float, digits: int | None) -> str:
    """An aligned table, with columns left out of its middle until it fits `width`."""
    name_length = _NAME_LENGTH if digits else 1024

    def column(name: str, texts: list[str]) -> list[str]:
        return [shortened(name, name_length), *with_gap(texts, cells.row_gap, _GAP)]

    labels = _padded(column(cells.index_name or "", cells.label_texts()), left=True)
    columns = [_padded(column(name, cells.column_texts(at, digits))) for at, name in enumerate(cells.names)]
    gap = cells.column_gap
    used = sum(_width(texts[0]) + 2 for texts in (labels, *columns)) - 2
    while used + 3 * (gap is not None) > width and len(columns) > 2:
        gap = len(columns) // 2 if gap is None else gap
        gap -= 2 * gap > len(columns)
        used -= _width(columns.pop(gap)[0]) + 2
    return _side_by_side([labels, *with_gap(columns, gap, [_GAP] * len(labels))])


def table_text(rows: Sequence[Sequence[str]], left: int) -> str:
    """Printable texts in columns, the first `left` of them aligned to the left."""
    return _side_by_side([_padded(texts, at < left) for at, texts in enumerate(zip(*rows, strict=True))])


def _columns_text(headings: tuple[str, ...], columns: list[ColumnSummary], gap: int | None) -> str:
    heading = ColumnSummary("column", headings[0], headings[1:], ())
    lines = [heading, *with_gap(columns, gap, ColumnSummary(_GAP, "", ("",), ()))]
    names = _padded([shortened(line.name, _NAME_LENGTH) for line in lines], left=True)
    missing = _padded([line.missing for line in lines])
    measured = [line.statistics for line in lines if len(line.statistics) == len(STATISTICS)]
    widths = [max(map(len, texts)) for texts in zip(*measured, strict=True)]
    statistics = [
        "  ".join(map(str.rjust, line.statistics, widths)) if len(line.statistics) > 1 else line.statistics[0]
        for line in lines
    ]
    bars = ["histogram", *(_bars(line.histogram) for line in lines[1:])]
    return _side_by_side([names, missing, _padded(statistics, left=True), bars])


def _side_by_side(columns: list[list[str]]) -> str:
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _nearby(path: str) -> str:
    """Relative where it is under the working folder."""
    with contextlib.suppress(OSError):  # which may have been removed
        return path.removeprefix(os.getcwd() + os.sep)
    return path


def _bars(counts: Sequence[int]) -> str:
    return "".join(_BARS[math.ceil(count / max(counts) * (len(_BARS) - 1))] for count in counts)


def _padded(texts: Sequence[str], left: bool = False) -> list[str]:
    width = max(map(_width, texts))
    spaces = [" " * (width - _width(text)) for text in texts]
    return [text + space if left else space + text for text, space in zip(texts, spaces, strict=True)]


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )
