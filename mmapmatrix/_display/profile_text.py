"""A profile as plain text."""

import shutil
import textwrap

from mmapmatrix._base import printable
from mmapmatrix._base.wording import padded, shortened, side_by_side, text_width
from mmapmatrix._display.findings import Words, digest, plain
from mmapmatrix._display.profile_columns import Histogram
from mmapmatrix._display.profile_layout import Layout
from mmapmatrix._display.text import NAME_LENGTH, bars_text

_HEADINGS = (
    "missing",
    "distinct",
    "mean",
    "std",
    "min",
    "1%",
    "25%",
    "50%",
    "75%",
    "99%",
    "max",
    "histogram",
    "commonest",
)
_LEFT_OUT_FIRST = (("1%", "99%"), ("25%", "75%"), ("commonest",), ("std",), ("distinct",), ("mean",))
_MOST_BARS = 16
_WIDEST_PROSE = 110


def profile_text(layout: Layout, last: Words = ()) -> str:
    """It fits the terminal, and ends with the words `last`."""
    heading, shown, width = layout.heading, layout.shown, shutil.get_terminal_size((120, 24)).columns
    sections = [
        f"Profile of {heading.title}\n{heading.origin(with_folder=True)}",
        layout.verdict,
    ]
    for kind, lines in digest(layout.findings):
        sections.append("\n".join([kind, *(_wrapped(line, min(width, _WIDEST_PROSE)) for line in lines)]))
    if all(heading.shape):
        sections.append(_table(layout, shown, width))
    sections.append("\n".join(printable(plain(line)) for line in (layout.remark(len(shown)), last) if line))
    return "\n\n".join(filter(None, sections))


def _wrapped(words: Words, width: int) -> str:
    """The code at the end has a line to itself, so that it can be copied."""
    prose = plain(words[:-1]).rstrip()
    lines = textwrap.wrap(
        prose, max(width, 20), initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
    )
    return "\n".join([*lines, f"    {words[-1]}"])


def _table(layout: Layout, shown: list[int], width: int) -> str:
    lines = [{"column": "…"} if at is None else _line(layout, at) for at in layout.with_gaps(shown)]
    table = {
        heading: padded([heading, *texts], left=heading in ("column", "histogram", "commonest"))
        for heading in ("column", *_HEADINGS)
        if any(texts := [line.get(heading, "") for line in lines])
    }
    for headings in _LEFT_OUT_FIRST:
        if sum(text_width(texts[0]) + 2 for texts in table.values()) - 2 > width:
            table = {heading: texts for heading, texts in table.items() if heading not in headings}
    return side_by_side(list(table.values()))


def _line(layout: Layout, at: int) -> dict[str, str]:
    columns = layout.columns
    return columns.texts(at, layout.heading.shape[0]) | {
        "column": shortened(columns.names[at], NAME_LENGTH),
        "histogram": _text_bars(columns.histogram_of(at)),
        "commonest": columns.commonest_text(at, 1),
    }


def _text_bars(histogram: Histogram) -> str:
    """With an arrow on each side that has values beyond the range."""
    counts = histogram.counts
    if not any(counts):
        return ""
    if histogram.edges and len(counts) > _MOST_BARS:
        counts = [sum(counts[at : at + 2]) for at in range(0, len(counts), 2)]
    return f"{'<' if histogram.below else ' '}{bars_text(counts[:_MOST_BARS])}{'>' * bool(histogram.above)}"
