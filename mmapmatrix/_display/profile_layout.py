"""What the page and the text of a profile have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mmapmatrix._base import counted
from mmapmatrix._display.findings import Finding, Words
from mmapmatrix._display.profile_columns import Columns
from mmapmatrix._display.summary import Heading

_ALL_COLUMNS, _SOME_COLUMNS = 60, 24
_COLUMNS_OF_A_KIND = 3


@dataclass(frozen=True)
class Layout:
    heading: Heading
    columns: Columns
    findings: Sequence[Finding]

    @property
    def verdict(self) -> str:
        if not all(self.heading.shape):
            return "There are no values to profile."
        return counted(len(self.findings), "finding") if self.findings else "No findings"

    @property
    def shown(self) -> list[int]:
        """Of very many columns: the first few with each kind of finding, and the first of all."""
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

    def with_gaps(self, shown: list[int]) -> list[int | None]:
        """With None wherever columns are left out."""
        places: list[int | None] = []
        for at, following in pairwise([*shown, len(self.columns.names)]):
            places += [at] if following == at + 1 else [at, None]
        return places

    def remark(self, shown: int) -> Words:
        """What is left out."""
        width = len(self.columns.names)
        if shown == width:
            return ()
        which = ", with some that have findings" * bool(self.findings)
        return f"Showing {shown} of {width:,} columns{which}. For all of them: ", "m.profile().to_pandas()"
