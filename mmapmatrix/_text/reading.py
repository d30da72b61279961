"""How far the text files of a table have been read."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mmapmatrix._base import Array, counted, give
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._table.casting import RoundingNotice
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._text.counts import Counts
from mmapmatrix._text.faults import parse_error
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
    """Where the next split starts, in the unpacked text."""
    counts: Counts
    stated_rows: Sequence[int] | None
    """The rows that a line above the table promises, and the number of that line."""

    @classmethod
    def start(cls, layout: Layout, identity: FileIdentity | None) -> "FileRecord":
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
class Stretch:
    """The records of a file that end within some of its bytes: a task's share, on a cluster."""

    start: int
    stop: int | None
    """None for the end of the file."""
    after: FileRecord | None = None
    """The file up to the stretch. Without it the first record is guessed, and lines are counted from there."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of the rows before, along with `after`."""

    @property
    def is_guessed(self) -> bool:
        return self.start > 0 and self.after is None


@dataclass(frozen=True)
class Reached:
    """What a task found in its file or stretch."""

    first_offset: int
    record: FileRecord
    categories: Mapping[str, tuple[str, ...]]


@dataclass
class Reading:
    """What the files of one table share. Only commits change it, apart from `streams` and the spare memory."""

    coder: CategoryCoder
    rounding: RoundingNotice
    rows_wanted: int | None
    file_count: int
    streams: dict[int, TextStream]
    """Those that are open, by the number of their file."""
    count_only: bool = False
    """Find the rows, and leave their numbers unparsed."""
    records: list[FileRecord] = field(default_factory=list)
    done: int = 0
    """The stored bytes of the files that are finished."""
    stretch: Stretch | None = None
    first_offset: int = 0
    """Where the stretch was taken to start."""
    spare_texts: deque[Text] = field(default_factory=deque)
    spare_values: deque[Array] = field(default_factory=deque)
    """Memory is used again, as fresh pages cost more than parsing into them."""

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """Later commits run ahead of the writer, so this copies what they will change."""
        count, sizes = len(self.records), self.coder.sizes()
        last = {**vars(self.records[-1]), "counts": dict(vars(self.records[-1].counts))}
        return lambda: {
            "files": [*map(asdict, self.records[: count - 1]), last],
            "categories": self.coder.categories(sizes),
        }


def tell_totals(records: Iterable[FileRecord], layout: Layout) -> None:
    for record in records:
        give(*record.counts.totals(record.name, len(layout.fields.names) == 1, has_like=layout.plan.is_fixed))
