"""What was passed over while reading, and the notices about it."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from mmapmatrix._messages import counted, listed, notify, quoted
from mmapmatrix._native import kernels
from mmapmatrix._text.parse import Parsed

_REPORTED_LINES = 10
_SUMMARY = re.compile(
    rb"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|all):?|(sources?|notes?|quelle)\s*:.{0,500}"
)


@dataclass
class Tally:
    """For one file. JSON-able through `dataclasses.asdict`."""

    rows: int = 0
    lines: int = 0
    blank_lines: int = 0
    comment_lines: int = 0
    repeated_headers: int = 0
    bare_rows: int = 0
    """Of separators alone, after the last row so far."""
    first_bare_line: int = 0
    skipped_rows: int = 0
    skipped_lines: list[int] = field(default_factory=list)
    unseen: dict[str, int] = field(default_factory=dict)
    summary_row: str = ""
    """The last row's label, where it reads like that of a total or a footnote."""

    def counts(self) -> dict[str, Any]:
        """For the provenance."""
        counts = {name: value for name, value in asdict(self).items() if value and name != "first_bare_line"}
        return {"rows": self.rows, **counts}

    def add_rows(self, report: kernels.ParsedText, lines_before: int, unseen: dict[str, int]) -> None:
        self.rows += report.rows
        self.skipped_rows += report.skipped_rows
        self.skipped_lines += [lines_before + line + 1 for line in report.skipped_lines]
        del self.skipped_lines[_REPORTED_LINES:]
        for name, count in unseen.items():
            self.unseen[name] = self.unseen.get(name, 0) + count

    def note_last_label(self, parsed: Parsed) -> None:
        if parsed.report.rows:
            ends = parsed.label_ends[-2:].tolist()
            label = parsed.label_text[ends[0] if len(ends) > 1 else 0 :]
            self.summary_row = label.decode() if _SUMMARY.fullmatch(label) else ""

    def add_lines(self, report: kernels.ParsedText) -> None:
        if report.pending_rows and not self.bare_rows:
            self.first_bare_line = self.lines + report.pending_line + 1
        self.bare_rows += report.pending_rows
        self.lines += report.lines
        self.blank_lines += report.blank_lines
        self.comment_lines += report.comment_lines
        self.repeated_headers += report.repeated_headers


def give_notices(tallies: list[tuple[str, Tally]], has_one_field: bool) -> None:
    """One notice of each kind, however many files there are."""

    def total(name: str) -> int:
        return sum(getattr(tally, name) for _, tally in tallies)

    if skipped := total("skipped_rows"):
        path, first = next((path, tally) for path, tally in tallies if tally.skipped_rows)
        lines = ", ".join(map(str, first.skipped_lines)) + ", ..." * (skipped > len(first.skipped_lines))
        notify(f"skipped {counted(skipped, 'bad row')}: {path}, line{'s' * (skipped > 1)} {lines}")
    if repeats := total("repeated_headers"):
        notify(f"skipped {counted(repeats, 'repeat')} of the header")
    if bare := total("bare_rows"):
        notify(f"skipped {counted(bare, 'row')} of bare separators below the table")
    if has_one_field and (blank := total("blank_lines")) > len(tallies):
        notify(
            f"skipped {counted(blank, 'blank line')} in a table of one column; write a missing value as NaN"
        )
    for path, tally in [(path, tally) for path, tally in tallies if tally.summary_row][:1]:
        notify(
            f"the last row of {path} is labelled {quoted(tally.summary_row)}, and was kept; "
            f"if it is a total or a footnote, pass nrows={tally.rows - 1}"
        )
    unseen: dict[str, int] = {}
    for _, tally in tallies:
        unseen |= {name: unseen.get(name, 0) + count for name, count in tally.unseen.items()}
    if unseen:
        where = ", ".join(f"{count:,} in {quoted(name)}" for name, count in list(unseen.items())[:6])
        more = f" and more in {listed(list(unseen)[6:])}" if len(unseen) > 6 else ""
        notify(f"values that are not among the categories of like became missing: {where}{more}")
