"""A summary and some cells as plain text, for `repr`, `info` and `head`, and as HTML for Jupyter."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from html import escape

from mmapmatrix._base import printable
from mmapmatrix._base.wording import padded, shortened, side_by_side, text_width
from mmapmatrix._inspect.cells import Cells
from mmapmatrix._inspect.plots.figures import BLUE
from mmapmatrix._inspect.summary import BINS, STATISTICS, ColumnSummary, Heading, Summary, with_gap

_BARS = " ▁▂▃▄▅▆▇█"
_GAP = "…"
NAME_LENGTH = 24


def summary_text(summary: Summary) -> str:
    sections = [f"Matrix: {summary.title}\n{summary.origin(with_folder=True)}"]
    if all(summary.shown_shape):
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

    labels = padded(column(cells.schema.index_name or "", cells.label_texts()), left=True)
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
    statistics = ["  ".join(map(str.rjust, line.statistics, widths)) for line in lines]
    # A remark without bars, such as a range of times, runs on under theirs, so that it does not widen the table.
    width = max(len(statistics[0]), *(text_width(line.statistics[0]) for line in lines if line.histogram), 0)
    rest = [
        line.statistics[0] if len(line.statistics) == 1 else text for line, text in zip(lines, statistics, strict=True)
    ]
    firsts = padded([line.ends[0] for line in lines])
    bars = ["histogram", *(f"{bars_text(line.histogram)} {line.ends[1]}" for line in lines[1:])]
    bars = [f"{first} {bar}" if first else bar for first, bar in zip(firsts, bars, strict=True)]
    ends = [f"{text}{' ' * (width - text_width(text))}  {bar}" for text, bar in zip(rest, bars, strict=True)]
    return side_by_side([names, missing, ends])


def bars_text(counts: Sequence[int]) -> str:
    return "".join(_BARS[math.ceil(count / max(counts) * (len(_BARS) - 1))] for count in counts)


# ---- The summary in Jupyter: HTML and SVG with no script, in the colour of the text around it.

_NAME_LENGTH = 28
_BAR_WIDTH, _BAR_HEIGHT = 6, 18

# Without these rules, as on GitHub or in an untrusted notebook, the tables are still readable.
_STYLE = """<style>
.mmapmatrix {font-size: 13px; line-height: 1.4; font-variant-numeric: tabular-nums}
.mmapmatrix .mm-scroll {overflow-x: auto; margin: 8px 0}
.mmapmatrix table {border-collapse: collapse; border: 0; margin: 0; table-layout: auto; width: auto;
  font-size: inherit; color: inherit}
div.mmapmatrix table tr, div.mmapmatrix table tbody tr:nth-child(n) {background: none}
div.mmapmatrix table th, div.mmapmatrix table td {padding: 2px 9px; text-align: right; white-space: nowrap;
  max-width: none; vertical-align: middle; border: 0; border-bottom: 1px solid #8883}
div.mmapmatrix table thead th {border-bottom: 1px solid #888}
div.mmapmatrix table tbody th {font-weight: normal}
div.mmapmatrix table .mm-left, div.mmapmatrix table tr > :first-child {text-align: left}
div.mmapmatrix table .mm-middle {text-align: center}
div.mmapmatrix table td.mm-end {font-size: 11px; padding: 2px 4px 0; vertical-align: bottom;
  color: color-mix(in srgb, currentColor 70%, transparent)}
div.mmapmatrix table td.mm-bars {padding: 2px 0}
.mmapmatrix .mm-dim {opacity: .7}
.mmapmatrix .mm-missing {background: #e6862540}
.mmapmatrix svg {display: block; max-width: none}
.mmapmatrix summary {cursor: pointer}
</style>""".replace("\n", "")


def summary_html(summary: Summary) -> str:
    parts = [heading_html(summary)]
    if all(summary.shown_shape):
        parts.append(_cells_table(summary.edges))
    if columns := summary.columns:
        parts.append(_columns_table(summary.headings, columns, summary.edges.column_gap))
    if remarks := summary.remarks:
        parts.append(f'<div class="mm-dim">{escaped(" ".join(remarks))}</div>')
    if facts := summary.facts:
        lines = "".join(f"<div><b>{escaped(name)}</b>: {escaped(value)}</div>" for name, value in facts)
        parts.append(f'<details class="mm-dim"><summary>How it was made</summary>{lines}</details>')
    return framed(parts)


def heading_html(heading: Heading, before: str = "") -> str:
    origin = escaped(heading.origin(with_folder=False))
    return f'<div><b>{before}{heading.title}</b> &nbsp; <span class="mm-dim">{origin}</span></div>'


def framed(parts: list[str]) -> str:
    # The last two classes keep MathJax from reading "$" in a name as a formula.
    return f'<div class="mmapmatrix tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}</div>'


def _cells_table(cells: Cells) -> str:
    columns = [cells.column_texts(at, digits=6) for at in range(len(cells.names))]
    rows = [
        f'<th class="mm-dim">{escaped(label)}</th>'
        + "".join(
            with_gap([cell_html(text, text in ("NaN", "NaT")) for text in texts], cells.column_gap, cell_html("…"))
        )
        for label, *texts in zip(cells.label_texts(), *columns, strict=True)
    ]
    names = [cells.schema.index_name or "", *with_gap(cells.names, cells.column_gap, "…")]
    gap = f'<th class="mm-dim" colspan="{len(names)}">⋮</th>'
    return table_html("".join(map(name_html, names)), with_gap(rows, cells.row_gap, gap))


def _columns_table(headings: tuple[str, ...], columns: list[ColumnSummary], gap: int | None) -> str:
    rows = []
    for column in columns:
        statistics = "".join(map(cell_html, column.statistics))
        if len(column.statistics) == 1:
            statistics = f'<td class="mm-left" colspan="{len(STATISTICS)}">{escaped(column.statistics[0])}</td>'
        missing = cell_html(column.missing, column.missing not in ("0", "0%", "≈0%"))
        rows.append(f"{name_html(column.name)}{_histogram_cells(column)}{missing}{statistics}")
    heading = '<th>column</th><th colspan="3" class="mm-middle">histogram</th>' + "".join(map(name_html, headings))
    return table_html(heading, with_gap(rows, gap, f'<th class="mm-dim" colspan="{5 + len(STATISTICS)}">⋮</th>'))


def _histogram_cells(column: ColumnSummary) -> str:
    """The bars, between the two ends of their range. Those of numbers fill the width, so that they reach both."""
    (first, last), width = column.ends, BINS * _BAR_WIDTH
    step = width / max(len(column.histogram), 1)
    bars = bars_svg(column.histogram, 0, step if first else min(step, 4 * _BAR_WIDTH), _BAR_HEIGHT)
    return (
        f'<td class="mm-end">{escaped(first)}</td><td class="mm-bars">{svg_html(width, _BAR_HEIGHT, [bars])}</td>'
        f'<td class="mm-end mm-left">{escaped(last)}</td>'
    )


def bars_svg(counts: Sequence[int], left: float, step: float, height: int) -> str:
    """An SVG path of bars. The tallest has the whole `height`, and every count but 0 shows."""
    tallest = max(counts, default=0)
    path = "".join(
        bar_outline(left + at * step, step - 1, max(count / tallest * height, 1), height)
        for at, count in enumerate(counts)
        if count
    )
    return f'<path fill="{BLUE}" d="{path}"/>'


def bar_outline(left: float, width: float, height: float, base: int) -> str:
    return f"M{left:.1f} {base}v-{height:.1f}h{width:.1f}V{base}z"


def svg_html(width: int, height: int, shapes: list[str]) -> str:
    return f'<svg width="{width}" height="{height}" role="img" aria-label="histogram">{"".join(shapes)}</svg>'


def table_html(heading: str, rows: list[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="mm-scroll"><table><thead><tr>{heading}</tr></thead><tbody>{body}</tbody></table></div>'


def name_html(name: str) -> str:
    short = shortened(name, _NAME_LENGTH)
    return f"<th>{escaped(name)}</th>" if short == name else f'<th title="{escaped(name)}">{escaped(short)}</th>'


def cell_html(text: str, is_missing: bool = False) -> str:
    return f'<td class="mm-missing">{escaped(text)}</td>' if is_missing else f"<td>{escaped(text)}</td>"


def escaped(text: str) -> str:
    return escape(printable(text))
