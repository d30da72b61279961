"""A profile in Jupyter or in a file: HTML and SVG with no script, in the colour of the text around it."""

import os

from mmapmatrix._base import counted
from mmapmatrix._display.findings import KINDS, Words, digest
from mmapmatrix._display.html import (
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
from mmapmatrix._display.profile_columns import Histogram
from mmapmatrix._display.profile_layout import Layout

_MEASURES = ("mean", "std", "min", "25%", "50%", "75%", "max")
_WIDTH, _HEIGHT, _MARGIN, _TEXT_HEIGHT = 128, 20, 8, 11  # the margins hold the bars of what is outside
_WIDEST_BAR = 16

_STYLE = """<style>
.mmapmatrix .mm-verdict {margin-top: 8px; font-weight: bold}
.mmapmatrix .mm-findings {display: grid; grid-template-columns: max-content minmax(0, 62em); gap: 7px 12px;
  margin: 6px 0 14px; align-items: baseline}
.mmapmatrix .mm-kind {padding: 1px 7px; border-left: 3px solid #e68625; background: #e6862526}
.mmapmatrix .mm-findings p {margin: 0 0 3px; font-size: inherit; text-align: left; overflow-wrap: anywhere}
div.mmapmatrix.mmapmatrix code {font-size: 12px; padding: 1px 4px; border-radius: 3px; background: #8882;
  color: inherit; white-space: pre-wrap; display: inline-block; user-select: all}
div.mmapmatrix .mm-profile table th, div.mmapmatrix .mm-profile table td {padding: 3px 6px}
.mmapmatrix .mm-flag {color: #e68625; cursor: default}
.mmapmatrix svg text {font-size: 10px; fill: currentColor; opacity: .7}
</style>""".replace("\n", "")

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>{title}</title></head>
<body style="font-family: system-ui, sans-serif; margin: 24px">{body}</body></html>"""


def profile_page(layout: Layout, last: Words) -> str:
    """A whole document, which ends with the words `last`."""
    title = escaped(f"Profile of {os.path.basename(layout.heading.paths[0])}")
    return _PAGE.format(title=title, body=profile_html(layout, last))


def profile_html(layout: Layout, last: Words = ()) -> str:
    heading, shown = layout.heading, layout.shown
    parts = [_STYLE, heading_html(heading, "Profile of "), f'<div class="mm-verdict">{layout.verdict}</div>']
    if sections := digest(layout.findings):
        items = (
            f'<div class="mm-kind">{kind}</div><div>{"".join(f"<p>{_words(line)}</p>" for line in lines)}</div>'
            for kind, lines in sections
        )
        parts.append(f'<div class="mm-findings">{"".join(items)}</div>')
    if all(heading.shape):
        parts.append(f'<div class="mm-profile">{_columns_table(layout, shown)}</div>')
        legend = "From every row. Orange bars hold the values beyond a histogram's range."
        parts += [
            f'<div class="mm-dim">{_words(line)}</div>'
            for line in [layout.remark(len(shown)), (legend,), last]
            if line
        ]
    return framed(parts)


def _columns_table(layout: Layout, shown: list[int]) -> str:
    columns, rows = layout.columns, []
    kinds: dict[str, dict[str, None]] = {columns.names[at]: {} for at in shown}
    for finding in layout.findings:
        kinds.get(finding.column, {})[KINDS[finding.kind]] = None
    gap = f'<th class="mm-dim" colspan="{len(_MEASURES) + 6}">⋮</th>'
    for at in layout.with_gaps(shown):
        if at is None:
            rows.append(gap)
            continue
        name, texts = columns.names[at], columns.texts(at, layout.heading.shape[0])
        flag = f'<span class="mm-flag" title="{", ".join(kinds[name])}">●</span>' if kinds[name] else ""
        cells = [name_html(name), f"<td>{flag}</td><td>{_bars(columns.histogram_of(at))}</td>"]
        cells += [cell_html(texts["missing"], texts["missing"] != "0"), cell_html(texts["distinct"])]
        has_measures = "mean" in texts
        cells += [cell_html(texts[measure]) for measure in _MEASURES if has_measures]
        span = 1 if has_measures else len(_MEASURES) + 1
        rows.append(
            "".join(cells) + f'<td class="mm-left" colspan="{span}">{escaped(texts["commonest"])}</td>'
        )
    numbers = "".join(map(name_html, ("missing", "distinct", *_MEASURES)))
    left = '<th class="mm-left">{}</th>'.format
    return table_html(f"<th>column</th><th></th>{left('histogram')}{numbers}{left('commonest')}", rows)


def _bars(histogram: Histogram) -> str:
    counts, edges = histogram.counts, histogram.edges
    if not any(counts):
        return ""
    step, tallest = min(_WIDTH / len(counts), _WIDEST_BAR), max(counts)
    end = _MARGIN + step * len(counts)
    shapes = [bars_svg(counts, _MARGIN, step, _HEIGHT)]
    if edges:
        for left, count, side in [(0.0, histogram.below, "below"), (end + 3, histogram.above, "above")]:
            tip = f"<title>{counted(count, 'value')} {side} the range</title>"
            outline = bar_outline(left, 4, min(max(count / tallest * _HEIGHT, 3), _HEIGHT), _HEIGHT)
            shapes += [f'<path fill="#e68625" d="{outline}">{tip}</path>'] * bool(count)
        first, last = histogram.ends
        base = _HEIGHT + _TEXT_HEIGHT - 1
        right = max(end - 1, _MARGIN + 6.4 * len(first + last) + 5)  # so that the two never run together
        if right <= _WIDTH + 2 * _MARGIN:  # a number that was cut off would be a wrong one
            shapes.append(f'<text x="{_MARGIN}" y="{base}">{first}</text>')
            shapes += [f'<text x="{right:.0f}" y="{base}" text-anchor="end">{last}</text>'] * (first != last)
    return svg_html(_WIDTH + 2 * _MARGIN, _HEIGHT + _TEXT_HEIGHT * bool(edges), shapes)


def _words(words: Words) -> str:
    return "".join(
        f"<code>{escaped(part)}</code>" if at % 2 else escaped(part) for at, part in enumerate(words)
    )
