"""A profile in Jupyter or in a file: HTML and SVG with no script, in the colour of the text around it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import replace

from mmapmatrix._base import counted
from mmapmatrix._inspect.profile.columns import Histogram
from mmapmatrix._inspect.profile.findings import MessageParts, digest, heading_of_kind
from mmapmatrix._inspect.profile.layout import ProfileLayout
from mmapmatrix._inspect.profile.sides import SideProfile
from mmapmatrix._inspect.rendering import (
    bar_outline,
    bars_svg,
    cell_html,
    escaped,
    framed,
    heading_html,
    name_html,
    svg_html,
    table_html,
)

_MEASURES = ("mean", "std", "min", "25%", "50%", "75%", "max")
_WIDTH, _HEIGHT, _MARGIN, _TEXT_HEIGHT = 128, 20, 8, 11  # the margins hold the bars of what is outside
_WIDEST_BAR = 16
_MOST_FLAGS = 8  # of one name, which very many columns may share
_COLUMNS_OF_A_FILE = 2000
_MOST_WITHOUT_SCROLLING = 40  # lines

LEGEND = ("From every row. Orange bars count the values beyond a histogram's range, on a log scale.",)

_STYLE = """<style>
.mmapmatrix .mm-verdict {margin-top: 8px; font-weight: bold}
.mmapmatrix .mm-findings {display: grid; grid-template-columns: max-content minmax(0, 62em); gap: 7px 12px;
  margin: 6px 0 14px; align-items: baseline}
.mmapmatrix .mm-kind {padding: 1px 7px; border-left: 3px solid #e68625; background: #e6862526}
.mmapmatrix .mm-findings p {margin: 0 0 3px; font-size: inherit; text-align: left; overflow-wrap: anywhere}
div.mmapmatrix.mmapmatrix code {font-size: 12px; padding: 1px 4px; border-radius: 3px; background: #8882;
  color: inherit; white-space: pre-wrap; display: inline-block; user-select: all}
div.mmapmatrix .mm-profile table th, div.mmapmatrix .mm-profile table td {padding: 3px 6px}
.mmapmatrix .mm-long .mm-scroll {max-height: 900px; overflow-y: auto}
div.mmapmatrix .mm-long thead th {position: sticky; top: 0; z-index: 1; background: var(--jp-layout-color0, Canvas)}
.mmapmatrix .mm-flag {color: #e68625; cursor: default}
.mmapmatrix svg text {font-size: 10px; fill: currentColor; opacity: .7}
</style>""".replace("\n", "")

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>{title}</title></head>
<body style="font-family: system-ui, sans-serif; margin: 24px">{body}</body></html>"""


def profile_page(layout: ProfileLayout, last: MessageParts) -> str:
    """A profile as a whole HTML document, which ends with the words `last`."""
    title = escaped(f"Profile of {os.path.basename(layout.heading.paths[0])}")
    return _PAGE.format(title=title, body=profile_html(replace(layout, most_lines=_COLUMNS_OF_A_FILE), last))


def profile_html(layout: ProfileLayout, last: MessageParts = ()) -> str:
    """The whole report, without controls."""
    parts = [findings_html(layout)]
    if all(layout.heading.shown_shape):
        parts.append(columns_html(layout, layout.with_gaps()))
        parts += [f'<div class="mm-dim">{words_html(line)}</div>' for line in (layout.remark, LEGEND, last) if line]
    return styled(parts)


def styled(parts: list[str]) -> str:
    return framed([_STYLE, *parts])


def findings_html(layout: ProfileLayout, is_live: bool = False) -> str:
    """The heading and the findings. With `is_live`, each has a button that the widget listens to."""

    def paragraph(words: MessageParts, number: int | None) -> str:
        button = _button(layout, number, "mm-show", "Show") if is_live and number is not None else ""
        return f"<p>{button}<span>{words_html(words)}</span></p>"

    items = "".join(
        f'<div class="mm-kind">{escaped(kind)}</div><div>{"".join(paragraph(*line) for line in lines)}</div>'
        for kind, lines in digest(layout.findings)
    )
    verdict = f'<div class="mm-verdict">{layout.verdict}</div>'
    return (
        heading_html(layout.heading, "Profile of ") + verdict + f'<div class="mm-findings">{items}</div>' * bool(items)
    )


def _button(layout: ProfileLayout, number: int, style: str, text: str) -> str:
    """A button that opens the browser at a finding, or nothing if the finding no longer knows its matrix."""
    finding = layout.findings[number]
    if finding._place is None or not finding._place.origin.is_known:
        return ""
    label = escaped(f"Show in the browser: {finding.column} ({heading_of_kind(finding.kind).lower()})")
    return f'<button class="{style}" data-finding="{number}" title="{label}" aria-label="{label}">{text}</button>'


def columns_html(layout: ProfileLayout, lines: Iterable[int | range], is_live: bool = False) -> str:
    """The table of these lines, in which a range stands for lines that are left out."""
    gap = f'<th class="mm-dim" colspan="{len(_MEASURES) + 6}">⋮ &nbsp; {{}}</th>'.format
    rows = [
        gap(counted(len(line), "more column")) if isinstance(line, range) else _row(layout, line, is_live)
        for line in lines
    ]
    numbers = "".join(map(name_html, ("missing", "distinct", *_MEASURES)))
    left = '<th class="mm-left">{}</th>'.format
    table = table_html(f"<th>column</th><th></th>{left('histogram')}{numbers}{left('commonest')}", rows)
    return f'<div class="mm-profile{" mm-long" * (len(rows) > _MOST_WITHOUT_SCROLLING)}">{table}</div>'


def _row(layout: ProfileLayout, line: int, is_live: bool) -> str:
    entry, name, rows = layout.entries[line], layout.names[line], layout.heading.shape[0]
    if isinstance(entry, SideProfile):
        texts, bars = entry.texts(rows, 4), ""
    else:
        texts, bars = layout.columns.texts(entry, rows), _bars(layout.columns.histogram_of(entry))
    numbers = layout.findings_of.get(name, [])[:_MOST_FLAGS]
    flags = "".join(_button(layout, number, "mm-flag", "●") for number in numbers) if is_live else ""
    if numbers and not flags:
        kinds = ", ".join(dict.fromkeys(heading_of_kind(layout.findings[number].kind) for number in numbers))
        flags = f'<span class="mm-flag" title="{escaped(kinds)}">●</span>'
    cells = [name_html(name), f"<td>{flags}</td><td>{bars}</td>"]
    cells += [cell_html(texts["missing"], texts["missing"] != "0"), cell_html(texts["distinct"])]
    has_measures = "mean" in texts
    cells += [cell_html(texts[measure]) for measure in _MEASURES if has_measures]
    span = 1 if has_measures else len(_MEASURES) + 1
    return "".join(cells) + f'<td class="mm-left" colspan="{span}">{escaped(texts["commonest"])}</td>'


def _bars(histogram: Histogram) -> str:
    counts, edges = histogram.counts, histogram.edges
    if not any(counts):
        return ""
    step, total = min(_WIDTH / len(counts), _WIDEST_BAR), sum(counts) + histogram.below + histogram.above
    end = _MARGIN + step * len(counts)
    shapes = [bars_svg(counts, _MARGIN, step, _HEIGHT)]
    if edges:
        for left, count, side in [(0.0, histogram.below, "below"), (end + 3, histogram.above, "above")]:
            tip = f"<title>{counted(count, 'value')} {side} the range</title>"
            outline = bar_outline(left, 4, 2 + (_HEIGHT - 2) * math.log1p(count) / math.log1p(total), _HEIGHT)
            shapes += [f'<path fill="#e68625" d="{outline}">{tip}</path>'] * bool(count)
        first, last = histogram.ends
        base = _HEIGHT + _TEXT_HEIGHT - 1
        right = max(end - 1, _MARGIN + 6.4 * len(first + last) + 5)  # so that the two never run together
        if right <= _WIDTH + 2 * _MARGIN:  # a number that was cut off would be a wrong one
            shapes.append(f'<text x="{_MARGIN}" y="{base}">{first}</text>')
            shapes += [f'<text x="{right:.0f}" y="{base}" text-anchor="end">{last}</text>'] * (first != last)
    return svg_html(_WIDTH + 2 * _MARGIN, _HEIGHT + _TEXT_HEIGHT * bool(edges), shapes)


def words_html(words: MessageParts) -> str:
    return "".join(f"<code>{escaped(part)}</code>" if at % 2 else escaped(part) for at, part in enumerate(words))
