"""What was passed over while a file was read, and the notices about it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from mmapmatrix._base import Kind, Total, counted, quoted
from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable
from mmapmatrix._table.categories import unseen_total
from mmapmatrix._text.parse import Parsed

_REPORTED_LINES = 10
_ADDED = ("rows", "lines", "blank_lines", "comment_lines", "repeated_headers", "skipped_rows")
_SUMMARY = re.compile(
    rb"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|all):?|(sources?|notes?|quelle)\s*:.{0,500}"
)


@dataclass
class Counts(Portable):
    """For one file. JSON-able through `dataclasses.asdict`."""

    rows: int = 0
    lines: int = 0
    blank_lines: int = 0
    comment_lines: int = 0
    repeated_headers: int = 0
    bare_rows: int = 0
    """Lines of separators alone after the last row so far. They are rows only if another row follows."""
    first_bare_line: int = 0
    skipped_rows: int = 0
    skipped_lines: list[int] = field(default_factory=list)
    unseen: dict[str, int] = field(default_factory=dict)
    summary_row: str = ""
    """The last row's label, where it reads like that of a total or a footnote."""
    footer_lines: int = 0
    footer: str = ""
    """The first of the closing lines that were skipped."""

    def nonzero(self) -> dict[str, Any]:
        """For the provenance."""
        counts = {name: value for name, value in asdict(self).items() if value and name != "first_bare_line"}
        return {"rows": self.rows, **counts}

    def add_rows(self, report: kernels.ParsedText, lines_before: int, unseen: Mapping[str, int]) -> None:
        self.rows += report.rows
        self.skipped_rows += report.skipped_rows
        # These two are replaced and never changed in place, since bookmarks share them.
        if report.skipped_rows:
            lines = [lines_before + line + 1 for line in report.skipped_lines]
            self.skipped_lines = (self.skipped_lines + lines)[:_REPORTED_LINES]
        if unseen:
            self.unseen = dict(Counter(self.unseen) + Counter(unseen))

    def note_last_label(self, parsed: Parsed) -> None:
        if parsed.report.rows:
            label = parsed.label(parsed.report.rows - 1)
            self.summary_row = label.decode() if _SUMMARY.fullmatch(label) else ""

    def note_footer(self, text: bytes) -> None:
        lines = [line for line in text.splitlines() if line.strip()]
        self.footer_lines, self.footer = len(lines), b"".join(lines[:1])[:200].decode(errors="replace")

    def add_lines(self, report: kernels.ParsedText) -> None:
        if report.pending_rows and not self.bare_rows:
            self.first_bare_line = self.lines + report.pending_line + 1
        self.bare_rows += report.pending_rows
        self.lines += report.lines
        self.blank_lines += report.blank_lines
        self.comment_lines += report.comment_lines
        self.repeated_headers += report.repeated_headers

    def followed_by(self, later: "Counts") -> "Counts":
        """`later` counts its lines from the end of these, at which no bare rows may be pending."""
        sums = {name: getattr(self, name) + getattr(later, name) for name in _ADDED}
        lines = self.skipped_lines + [self.lines + line for line in later.skipped_lines]
        return replace(
            later,
            **sums,
            first_bare_line=self.lines + later.first_bare_line,
            skipped_lines=lines[:_REPORTED_LINES],
            unseen=dict(Counter(self.unseen) + Counter(later.unseen)),
            summary_row=later.summary_row if later.rows else self.summary_row,
        )

    def totals(self, path: str, has_one_field: bool, has_like: bool) -> Iterator[Total]:
        """The notices about the file, to be merged with those of the others."""
        if self.skipped_rows:
            wording = partial(_bad_rows, path, self.skipped_lines)
            yield Total(Kind.BAD_ROWS, Counter(rows=self.skipped_rows), wording)
        if self.repeated_headers:
            wording = partial(_skipped, "repeat", "of the header")
            yield Total(Kind.REPEATED_HEADERS, Counter(lines=self.repeated_headers), wording)
        if self.bare_rows:
            wording = partial(_skipped, "row", "of bare separators below the table")
            yield Total(Kind.BARE_ROWS, Counter(lines=self.bare_rows), wording)
        if has_one_field:  # one blank line may end each file
            advice = "in a table of one column; write a missing value as NaN"
            wording = partial(_skipped, "blank line", advice)
            yield Total(Kind.BLANK_LINES, Counter(lines=self.blank_lines, harmless=1), wording)
        if self.summary_row:
            yield Total(Kind.SUMMARY_ROW, Counter(), partial(_summary_row, path, self.summary_row, self.rows))
        if self.footer_lines:
            yield Total(Kind.FOOTER, Counter(lines=self.footer_lines), partial(_footer, path, self.footer))
        yield unseen_total(self.unseen, has_like)


def _bad_rows(path: str, lines: list[int], counts: Counter[str]) -> str:
    rows = counts["rows"]
    shown = ", ".join(map(str, lines)) + ", ..." * (rows > len(lines))
    return f"skipped {counted(rows, 'bad row')}: {path}, line{'s' * (rows > 1)} {shown}"


def _skipped(noun: str, rest: str, counts: Counter[str]) -> str:
    return f"skipped {counted(counts['lines'], noun)} {rest}" if counts["lines"] > counts["harmless"] else ""


def _footer(path: str, first: str, counts: Counter[str]) -> str:
    lines = counted(counts["lines"], "closing line")
    return f"skipped {lines} with no numbers below the table, from {quoted(first)} in {path}"


def _summary_row(path: str, label: str, rows: int, counts: Counter[str]) -> str:
    advice = f"if it is a total or a footnote, pass nrows={rows - 1}"
    return f"the last row of {path} is labelled {quoted(label)}, and was kept; {advice}"
