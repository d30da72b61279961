"""Which columns a profile shows, and the profile as plain text."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

from mmapmatrix._base import cached_property, counted, printable
from mmapmatrix._base.wording import padded, shortened, side_by_side, text_width
from mmapmatrix._inspect.profile.columns import ColumnProfiles, Histogram
from mmapmatrix._inspect.profile.findings import Finding, MessageParts, digest, plain
from mmapmatrix._inspect.profile.sides import SideProfile
from mmapmatrix._inspect.rendering import (
    NAME_LENGTH,
    bars_text,
)
from mmapmatrix._inspect.summary import Heading

_ALL_COLUMNS = 200
_COLUMNS_AT_AN_END, _COLUMNS_OF_A_KIND, _MOST_FLAGGED = 10, 3, 16  # that are shown of more


@dataclass(frozen=True)
class ProfileLayout:
    """What the page and the text of a profile have in common. A *line* is a place among the columns and sides."""

    heading: Heading
    columns: ColumnProfiles
    findings: Sequence[Finding]
    sides: Sequence[SideProfile]
    most_lines: int = _ALL_COLUMNS

    @property
    def verdict(self) -> str:
        if not all(self.heading.shown_shape):
            return "There are no values to profile."
        return counted(len(self.findings), "finding") if self.findings else "No findings"

    @cached_property
    def entries(self) -> list[int | SideProfile]:
        """What each line is about: a column's position, or a side column."""
        entries = list[int | SideProfile](range(len(self.columns.names)))
        for side in reversed(self.sides):
            entries.insert(side.position, side)
        return entries

    @cached_property
    def names(self) -> list[str]:
        return [it.name if isinstance(it, SideProfile) else self.columns.names[it] for it in self.entries]

    @cached_property
    def findings_of(self) -> dict[str, list[int]]:
        """For each column that has findings, their places among all."""
        numbers: dict[str, list[int]] = {}
        for number, finding in enumerate(self.findings):
            numbers.setdefault(finding.column, []).append(number)
        return numbers

    @cached_property
    def shown(self) -> list[int]:
        """The lines to show. Of very many: the first, the last, where targets tend to be, and some with findings."""
        count = len(self.names)
        if count <= self.most_lines:
            return list(range(count))
        kinds = groupby(self.findings, lambda finding: finding.kind)
        flagged = {finding.column for _, some in kinds for finding in islice(some, _COLUMNS_OF_A_KIND)}
        lines = [line for line, name in enumerate(self.names) if name in flagged][:_MOST_FLAGGED]
        return sorted({*range(_COLUMNS_AT_AN_END), *lines, *range(count - _COLUMNS_AT_AN_END, count)})

    def with_gaps(self) -> Iterator[int | range]:
        """The lines that are shown, and between them those that are left out."""
        for line, following in pairwise([*self.shown, len(self.names)]):
            yield line
            if following > line + 1:
                yield range(line + 1, following)

    @property
    def remark(self) -> MessageParts:
        """A remark on the columns that are left out, if any."""
        if len(self.shown) == len(self.names):
            return ()
        which = ", with some that have findings" * bool(self.findings)
        text = f"Showing {len(self.shown)} of {len(self.names):,} columns{which}. For all of them: "
        return text, "m.profile().to_pandas()"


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
    heading, width = layout.heading, shutil.get_terminal_size((120, 24)).columns
    sections = [f"Profile of {heading.title}\n{heading.origin(with_folder=True)}", layout.verdict]
    for kind, lines in digest(layout.findings):
        sections.append("\n".join([kind, *(_wrapped(line.words, min(width, _WIDEST_PROSE)) for line in lines)]))
    if all(heading.shown_shape):
        sections.append(_table(layout, width))
    sections.append("\n".join(printable(plain(line)) for line in (layout.remark, last) if line))
    return "\n\n".join(filter(None, sections))


def _wrapped(words: MessageParts, width: int) -> str:
    """A finding as wrapped lines. The code at its end has a line to itself, so that it can be copied."""
    prose = plain(words[:-1]).rstrip()
    lines = textwrap.wrap(prose, max(width, 20), initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join([*lines, f"    {words[-1]}"])


def _table(layout: ProfileLayout, width: int) -> str:
    entries = [None if isinstance(line, range) else layout.entries[line] for line in layout.with_gaps()]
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
