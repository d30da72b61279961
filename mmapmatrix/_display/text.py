"""Plain text: `repr`, and the commands `info` and `head`."""

import math
import shutil
from collections.abc import Sequence

from mmapmatrix._base import printable
from mmapmatrix._base.wording import padded, shortened, side_by_side, text_width
from mmapmatrix._display.cells import Cells
from mmapmatrix._display.summary import STATISTICS, ColumnSummary, Summary, with_gap

_BARS = " ▁▂▃▄▅▆▇█"
_GAP = "…"
NAME_LENGTH = 24


def summary_text(summary: Summary) -> str:
    sections = [f"Matrix: {summary.title}\n{summary.origin(with_folder=True)}"]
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
    name_length = NAME_LENGTH if digits else max(1024, cells.text_length)

    def column(name: str, texts: list[str]) -> list[str]:
        return [shortened(name, name_length), *with_gap(texts, cells.row_gap, _GAP)]

    labels = padded(column(cells.index_name or "", cells.label_texts()), left=True)
    columns = [padded(column(name, cells.column_texts(at, digits))) for at, name in enumerate(cells.names)]
    gap = cells.column_gap
    used = sum(text_width(texts[0]) + 2 for texts in (labels, *columns)) - 2
    while used + 3 * (gap is not None) > width and len(columns) > 2:
        gap = len(columns) // 2 if gap is None else gap
        gap -= 2 * gap > len(columns)
        used -= text_width(columns.pop(gap)[0]) + 2
    return side_by_side([labels, *with_gap(columns, gap, [_GAP] * len(labels))])


def _columns_text(headings: tuple[str, ...], columns: list[ColumnSummary], gap: int | None) -> str:
    heading = ColumnSummary("column", headings[0], headings[1:], ())
    lines = [heading, *with_gap(columns, gap, ColumnSummary(_GAP, "", ("",), ()))]
    names = padded([shortened(line.name, NAME_LENGTH) for line in lines], left=True)
    missing = padded([line.missing for line in lines])
    measured = [line.statistics for line in lines if len(line.statistics) == len(STATISTICS)]
    widths = [max(map(len, texts)) for texts in zip(*measured, strict=True)]
    statistics = [
        "  ".join(map(str.rjust, line.statistics, widths)) if len(line.statistics) > 1 else line.statistics[0]
        for line in lines
    ]
    bars = ["histogram", *(bars_text(line.histogram) for line in lines[1:])]
    return side_by_side([names, missing, padded(statistics, left=True), bars])


def bars_text(counts: Sequence[int]) -> str:
    return "".join(_BARS[math.ceil(count / max(counts) * (len(_BARS) - 1))] for count in counts)
