"""How far the text files of a table have been read, and what was passed over in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, WarningKind, WarningTotal, counted, emit
from mmapmatrix._base.buffers import BufferPool
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import RoundingWarner
from mmapmatrix._table.categories import CategoryCoder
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
    first_fault: str = ""
    """Why the first row was skipped, if it was."""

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

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "counts": dict(vars(self.counts))}

    def require_its_rows(self) -> None:
        """Refuse a file that was read to its end, if all its rows were skipped or it has others than it states."""
        if self.counts.skipped_rows and not self.counts.rows:
            reason = f"on_bad_lines='skip' would drop every row of the file; in this first one, {self.first_fault}"
            raise parse_error(self.name, f"{reason}. Leave out on_bad_lines for advice", self.counts.skipped_lines[0])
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
        last = self.records[-1].to_json()
        return lambda: {
            "files": [*map(FileRecord.to_json, self.records[: count - 1]), last],
            "categories": self.coder.categories(sizes),
            "survey": survey(),
        }


def warn_of_bad_rows(records: Iterable[FileRecord]) -> None:
    for record in (record for record in records if record.counts.skipped_rows):
        wording = partial(_bad_rows, record.name, record.counts.skipped_lines)
        emit(WarningTotal(WarningKind.BAD_ROWS, Counter(rows=record.counts.skipped_rows), wording))


# ---- What was passed over while a file was read. It goes into the .meta, so it holds none of their text.

_REPORTED_LINES = 10
_ADDED = ("rows", "lines", "blank_lines", "comment_lines", "repeated_headers", "skipped_rows")


@dataclass
class Counts:
    """The rows of one file, and the lines that were no rows. All of it is JSON-able."""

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
    footer_lines: int = 0

    def nonzero(self) -> dict[str, Any]:
        """The counts that the matrix's provenance records."""
        counts = {name: value for name, value in vars(self).items() if value and name != "first_bare_line"}
        return {"rows": self.rows, **counts}

    def add_rows(self, report: kernels.ParsedText, lines_before: int) -> None:
        self.rows += report.rows
        self.skipped_rows += report.skipped_rows
        # The list is replaced and never changed in place, since bookmarks share it.
        if report.skipped_rows:
            lines = [lines_before + line + 1 for line in report.skipped_lines]
            self.skipped_lines = (self.skipped_lines + lines)[:_REPORTED_LINES]

    def note_footer(self, text: bytes) -> None:
        self.footer_lines = sum(1 for line in text.splitlines() if line.strip())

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
        )


def _bad_rows(path: str, lines: list[int], counts: Counter[str]) -> str:
    rows = counts["rows"]
    shown = ", ".join(map(str, lines)) + ", ..." * (rows > len(lines))
    return f"skipped {counted(rows, 'bad row')}: {path}, line{'s' * (rows > 1)} {shown}"
