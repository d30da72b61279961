"""`Profile`, which `Matrix.profile` gives, and its layout as text and as HTML."""

from __future__ import annotations

import os
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import counted, printable, require
from mmapmatrix._base.wording import padded, shortened, side_by_side, text_width
from mmapmatrix._inspect.profile.columns import MEASURES, ColumnProfiles, Histogram
from mmapmatrix._inspect.profile.findings import KINDS, Finding, MessageParts, digest, plain
from mmapmatrix._inspect.profile.sides import SideProfile
from mmapmatrix._inspect.rendering import (
    NAME_LENGTH,
    bar_outline,
    bars_svg,
    bars_text,
    cell_html,
    escaped,
    framed,
    heading_html,
    name_html,
    svg_html,
    table_html,
)
from mmapmatrix._inspect.summary import Heading
from mmapmatrix._saving import Pickled, make_public

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Pickled):
    """What `Matrix.profile` gives: an exact report on every row. It shows as HTML in Jupyter, and elsewhere as text.

    >>> profile = mm.open("homes.npy").profile()
    >>> profile.findings
    []
    """

    _heading: Heading
    _columns: ColumnProfiles
    findings: list[Finding]
    """What to look at. Each has a `kind`, a `column` and a `message`."""
    _sides: tuple[SideProfile, ...] = ()

    def to_pandas(self) -> DataFrame:
        """A row for each column: its counts, measures, commonest values, histogram and kinds of findings.

        A side column has no measures. Its lowest and highest value are in `range`, as text, which keeps every digit.

        >>> float(mm.open("homes.npy").profile().to_pandas().loc["price", "max"])
        620.0
        """
        pandas = require("pandas", "notebook")
        names = ["count", "missing", "infinite", "distinct", *MEASURES]
        names += ["commonest", "histogram", "edges", "below", "above", "findings", "type", "range"]
        records = records_of(self)
        frame = pandas.DataFrame(records, pandas.Index([each["column"] for each in records], name="column"), names)
        return frame.astype({"distinct": "Int64"})

    def __repr__(self) -> str:
        return profile_text(layout_of(self))

    def _repr_html_(self) -> str:
        return profile_html(layout_of(self))


def layout_of(profile: Profile) -> ProfileLayout:
    return ProfileLayout(profile._heading, profile._columns, profile.findings, profile._sides)


def records_of(profile: Profile) -> list[dict[str, Any]]:
    """All that is known of each column, in Python's own types."""
    columns, rows, kinds = profile._columns, profile._heading.shape[0], defaultdict(list)
    for finding in profile.findings:
        kinds[finding.column].append(finding.kind)
    records = []
    for at, name in enumerate(columns.names):
        present, distinct, histogram = (int(columns.present[at]), int(columns.distinct[at]), columns.histogram_of(at))
        measures = columns.measures(at)
        records.append(
            {
                "column": name,
                "count": present,
                "missing": rows - present,
                "infinite": int(columns.infinite[at]),
                "distinct": distinct if distinct >= 0 else None,
                **{measure: measures[measure].item() if measures else np.nan for measure in MEASURES},
                "commonest": [
                    (value if isinstance(value, str) else value.item(), count) for value, count in columns.commonest(at)
                ],
                "histogram": histogram.counts,
                "edges": histogram.edges,
                "below": histogram.below,
                "above": histogram.above,
                "findings": list(dict.fromkeys(kinds.get(name, ()))),
                "type": "categories" if name in columns.categories else str(profile._heading.dtype),
                "range": None,
            }
        )
    for side in reversed(profile._sides):
        counts = {"count": side.present, "missing": rows - side.present, "infinite": 0, "distinct": side.distinct}
        blanks = {"histogram": [], "edges": [], "below": 0, "above": 0, "findings": []}
        own = {"commonest": side.commonest, **blanks, "type": side.type, "range": side.range}
        records.insert(side.position, {"column": side.name, **counts, **dict.fromkeys(MEASURES, np.nan), **own})
    return records


# ---- What the page and the text of a profile have in common.

_ALL_COLUMNS, _SOME_COLUMNS = 60, 24
_COLUMNS_OF_A_KIND = 3


@dataclass(frozen=True)
class ProfileLayout:
    heading: Heading
    columns: ColumnProfiles
    findings: Sequence[Finding]
    sides: Sequence[SideProfile]

    @property
    def verdict(self) -> str:
        if not all(self.heading.shown_shape):
            return "There are no values to profile."
        return counted(len(self.findings), "finding") if self.findings else "No findings"

    @property
    def shown(self) -> list[int]:
        """The columns to show. Of very many, they are the first few with each kind of finding, and the first of all."""
        names = self.columns.names
        if len(names) <= _ALL_COLUMNS:
            return list(range(len(names)))
        by_kind: dict[str, list[str]] = {}
        for finding in self.findings:
            by_kind.setdefault(finding.kind, []).append(finding.column)
        flagged = {name for some in by_kind.values() for name in some[:_COLUMNS_OF_A_KIND]}
        places = [at for at, name in enumerate(names) if name in flagged][:_SOME_COLUMNS]
        others = [at for at in range(_SOME_COLUMNS) if at not in places]
        return sorted(places + others[: max(_SOME_COLUMNS - len(places), 1)])

    def with_gaps(self, shown: list[int]) -> list[int | SideProfile | None]:
        """The columns to show and the first side columns, in their order, with None wherever some are left out."""
        places: list[tuple[float, int | SideProfile | None]] = [
            (it.position - 0.5, it) for it in self.sides[:_ALL_COLUMNS]
        ]
        for at, following in pairwise([*shown, len(self.columns.names)]):
            places += [(at, at)] if following == at + 1 else [(at, at), (at, None)]
        return [entry for _, entry in sorted(places, key=lambda pair: pair[0])]

    def remark(self, shown: int) -> MessageParts:
        """A remark on the columns that are left out, if any."""
        width, shown = self.heading.shown_shape[1], shown + len(self.sides[:_ALL_COLUMNS])
        if shown == width:
            return ()
        which = ", with some that have findings" * bool(self.findings)
        return f"Showing {shown} of {width:,} columns{which}. For all of them: ", "m.profile().to_pandas()"


# ---- A profile as plain text.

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


def profile_text(layout: ProfileLayout, last: MessageParts = ()) -> str:
    """A profile as text that fits the terminal, and ends with the words `last`."""
    heading, shown, width = layout.heading, layout.shown, shutil.get_terminal_size((120, 24)).columns
    sections = [f"Profile of {heading.title}\n{heading.origin(with_folder=True)}", layout.verdict]
    for kind, lines in digest(layout.findings):
        sections.append("\n".join([kind, *(_wrapped(line, min(width, _WIDEST_PROSE)) for line in lines)]))
    if all(heading.shown_shape):
        sections.append(_table(layout, shown, width))
    sections.append("\n".join(printable(plain(line)) for line in (layout.remark(len(shown)), last) if line))
    return "\n\n".join(filter(None, sections))


def _wrapped(words: MessageParts, width: int) -> str:
    """A finding as wrapped lines. The code at its end has a line to itself, so that it can be copied."""
    prose = plain(words[:-1]).rstrip()
    lines = textwrap.wrap(prose, max(width, 20), initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join([*lines, f"    {words[-1]}"])


def _table(layout: ProfileLayout, shown: list[int], width: int) -> str:
    entries = layout.with_gaps(shown)
    lines = [{"column": "…"} if at is None else _line(layout, at) for at in entries]
    table = {
        heading: padded([heading, *texts], left=heading in ("column", "histogram", "commonest"))
        for heading in ("column", *_HEADINGS)
        if any(texts := [line.get(heading, "") for line in lines])
    }
    for headings in _LEFT_OUT_FIRST:
        if sum(text_width(texts[0]) + 2 for texts in table.values()) - 2 > width:
            table = {heading: texts for heading, texts in table.items() if heading not in headings}
    # What is said of a side column runs on under the measures, which it lacks.
    heading, *rows = side_by_side(list(table.values())).split("\n")
    for at, side in enumerate(entries):
        if isinstance(side, SideProfile):
            rows[at] += "  " + side.texts(layout.heading.shape[0], 2)["commonest"]
    return "\n".join([heading, *rows])


def _line(layout: ProfileLayout, at: int | SideProfile) -> dict[str, str]:
    if isinstance(at, SideProfile):
        return at.texts(layout.heading.shape[0], 0) | {"column": shortened(at.name, NAME_LENGTH), "commonest": ""}
    columns = layout.columns
    return columns.texts(at, layout.heading.shape[0]) | {
        "column": shortened(columns.names[at], NAME_LENGTH),
        "histogram": _text_bars(columns.histogram_of(at)),
        "commonest": columns.commonest_text(at, 1),
    }


def _text_bars(histogram: Histogram) -> str:
    """A histogram as block characters, with an arrow on each side that has values beyond the range."""
    counts = histogram.counts
    if not any(counts):
        return ""
    if histogram.edges and len(counts) > _MOST_BARS:
        counts = [sum(counts[at : at + 2]) for at in range(0, len(counts), 2)]
    return f"{'<' if histogram.below else ' '}{bars_text(counts[:_MOST_BARS])}{'>' * bool(histogram.above)}"


# ---- A profile in Jupyter or in a file: HTML and SVG with no script, in the colour of the text around it.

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


def profile_page(layout: ProfileLayout, last: MessageParts) -> str:
    """A profile as a whole HTML document, which ends with the words `last`."""
    title = escaped(f"Profile of {os.path.basename(layout.heading.paths[0])}")
    return _PAGE.format(title=title, body=profile_html(layout, last))


def profile_html(layout: ProfileLayout, last: MessageParts = ()) -> str:
    heading, shown = layout.heading, layout.shown
    parts = [_STYLE, heading_html(heading, "Profile of "), f'<div class="mm-verdict">{layout.verdict}</div>']
    if sections := digest(layout.findings):
        items = (
            f'<div class="mm-kind">{kind}</div><div>{"".join(f"<p>{_words(line)}</p>" for line in lines)}</div>'
            for kind, lines in sections
        )
        parts.append(f'<div class="mm-findings">{"".join(items)}</div>')
    if all(heading.shown_shape):
        parts.append(f'<div class="mm-profile">{_columns_table(layout, shown)}</div>')
        legend = "From every row. Orange bars hold the values beyond a histogram's range."
        parts += [
            f'<div class="mm-dim">{_words(line)}</div>' for line in [layout.remark(len(shown)), (legend,), last] if line
        ]
    return framed(parts)


def _columns_table(layout: ProfileLayout, shown: list[int]) -> str:
    columns, rows = layout.columns, []
    kinds: dict[str, dict[str, None]] = {columns.names[at]: {} for at in shown}
    for finding in layout.findings:
        kinds.get(finding.column, {})[KINDS[finding.kind]] = None
    gap = f'<th class="mm-dim" colspan="{len(_MEASURES) + 6}">⋮</th>'
    for at in layout.with_gaps(shown):
        if at is None:
            rows.append(gap)
            continue
        if isinstance(at, SideProfile):
            name, texts, bars = at.name, at.texts(layout.heading.shape[0], 4), ""
        else:
            name, texts = columns.names[at], columns.texts(at, layout.heading.shape[0])
            bars = _bars(columns.histogram_of(at))
        flag = f'<span class="mm-flag" title="{", ".join(kinds[name])}">●</span>' if kinds.get(name) else ""
        cells = [name_html(name), f"<td>{flag}</td><td>{bars}</td>"]
        cells += [cell_html(texts["missing"], texts["missing"] != "0"), cell_html(texts["distinct"])]
        has_measures = "mean" in texts
        cells += [cell_html(texts[measure]) for measure in _MEASURES if has_measures]
        span = 1 if has_measures else len(_MEASURES) + 1
        rows.append("".join(cells) + f'<td class="mm-left" colspan="{span}">{escaped(texts["commonest"])}</td>')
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


def _words(words: MessageParts) -> str:
    return "".join(f"<code>{escaped(part)}</code>" if at % 2 else escaped(part) for at, part in enumerate(words))


make_public("mmapmatrix", Finding, Profile)
