"""How far the text files of a table have been read, and what was passed over in them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, WarningKind, WarningTotal, counted, emit, quoted
from mmapmatrix._base.buffers import BufferPool
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import RoundingWarner
from mmapmatrix._table.categories import CategoryCoder, unseen_total
from mmapmatrix._table.survey import Survey
from mmapmatrix._text.errors import parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.stream import Text, TextStream


@dataclass
class FileRecord:
    """How far a file has been read, and what was found. All of it is JSON-able."""

    name: str
    identity: list[Any] | None
    size: int
    """The stored bytes so far."""
    decisions: dict[str, Any]
    offset: int
    """Where the next piece starts, in the unpacked text."""
    counts: Counts
    stated_rows: Sequence[int] | None
    """The rows that a line above the table promises, and the number of that line."""

    @classmethod
    def start(cls, layout: Layout, identity: FileIdentity | None) -> FileRecord:
        counts = Counts(lines=layout.lines_above, comment_lines=layout.comments_above)
        return cls(
            layout.path,
            identity.to_json() if identity else None,
            0,
            layout.decisions(),
            layout.offset,
            counts,
            layout.stated_rows,
        )

    def require_stated_rows(self) -> None:
        if self.stated_rows and self.stated_rows[0] != self.counts.rows + self.counts.skipped_rows:
            stated, line = self.stated_rows
            reason = (
                "this line is too short for a row, and is not the table's shape either: "
                f"it gives {counted(stated, 'row')}, but {self.counts.rows:,} follow. "
                f"The file may be cut off; if not, pass skiprows={line}"
            )
            raise parse_error(self.name, reason, line)


@dataclass(frozen=True)
class FileSection:
    """The records of a file that end within some of its bytes: a task's share, on a cluster."""

    start: int
    stop: int | None
    """Where the section ends, or None for the end of the file."""
    after: FileRecord | None = None
    """The file up to the section. Without it the first record is guessed, and lines are counted from there."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The categories of the rows before. They come with `after`."""

    @property
    def is_guessed(self) -> bool:
        return self.start > 0 and self.after is None


@dataclass(frozen=True)
class Reached:
    """What a task found in its file or section."""

    first_offset: int
    record: FileRecord
    categories: Mapping[str, tuple[str, ...]]


@dataclass
class Reading:
    """What the files of one table share. Only commits change it, apart from `streams` and the two pools."""

    coder: CategoryCoder
    survey: Survey
    rows_wanted: int | None
    file_count: int
    streams: dict[int, TextStream]
    """The streams that are open, by the number of their file."""
    count_only: bool = False
    """Whether only to find the rows, and leave their numbers unparsed."""
    records: list[FileRecord] = field(default_factory=list)
    done: int = 0
    """The stored bytes of the files that are finished."""
    section: FileSection | None = None
    first_offset: int = 0
    """Where the section was taken to start."""
    texts: BufferPool[Text] = field(default_factory=lambda: BufferPool(bytearray))
    values: BufferPool[Array] = field(init=False)

    def __post_init__(self) -> None:
        self.rounding = RoundingWarner(self.survey.dtype)
        self.values = BufferPool(lambda size: np.empty(size * 9 // 8, self.survey.dtype))

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the present place for a checkpoint. It copies what later commits will change."""
        count, sizes, survey = len(self.records), self.coder.sizes(), self.survey.bookmark()
        last = {**vars(self.records[-1]), "counts": dict(vars(self.records[-1].counts))}
        return lambda: {
            "files": [*map(asdict, self.records[: count - 1]), last],
            "categories": self.coder.categories(sizes),
            "survey": survey(),
        }


def warn_of_totals(records: Iterable[FileRecord], layout: Layout) -> None:
    for record in records:
        emit(*record.counts.totals(record.name, len(layout.fields.names) == 1))


# ---- What was passed over while a file was read, and the warnings about it.

_REPORTED_LINES = 10
_ADDED = ("rows", "lines", "blank_lines", "comment_lines", "repeated_headers", "skipped_rows")
_SUMMARY = re.compile(
    rb"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|all):?|(sources?|notes?|quelle)\s*:.{0,500}"
)


@dataclass
class Counts:
    """The rows of one file, and the lines that were no rows. It is JSON-able through `dataclasses.asdict`."""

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
        """The counts that the matrix's provenance records."""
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

    def note_last_label(self, label: bytes) -> None:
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

    def followed_by(self, later: Counts) -> Counts:
        """The counts of two sections together.

        `later` starts its lines from 0, and no bare rows may be pending before it.
        """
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

    def totals(self, path: str, has_one_field: bool) -> Iterator[WarningTotal]:
        """The warnings about the file, to be merged with those of the others."""
        if self.skipped_rows:
            wording = partial(_bad_rows, path, self.skipped_lines)
            yield WarningTotal(WarningKind.BAD_ROWS, Counter(rows=self.skipped_rows), wording)
        if self.repeated_headers:
            wording = partial(_skipped, "repeat", "of the header")
            yield WarningTotal(WarningKind.REPEATED_HEADERS, Counter(lines=self.repeated_headers), wording)
        if self.bare_rows:
            wording = partial(_skipped, "row", "of bare separators below the table")
            yield WarningTotal(WarningKind.BARE_ROWS, Counter(lines=self.bare_rows), wording)
        if has_one_field:  # one blank line may end each file
            advice = "in a table of one column; write a missing value as NaN"
            wording = partial(_skipped, "blank line", advice)
            yield WarningTotal(WarningKind.BLANK_LINES, Counter(lines=self.blank_lines, harmless=1), wording)
        if self.summary_row:
            yield WarningTotal(
                WarningKind.SUMMARY_ROW, Counter(), partial(_summary_row, path, self.summary_row, self.rows)
            )
        if self.footer_lines:
            yield WarningTotal(
                WarningKind.FOOTER, Counter(lines=self.footer_lines), partial(_footer, path, self.footer)
            )
        yield unseen_total(self.unseen)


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
