"""A profile's findings, and which of very many are shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from mmapmatrix._base import listed
from mmapmatrix._pickles import Portable

KINDS = {
    "missing_code": "Missing code?",
    "outliers": "Far outliers",
    "infinite": "Infinities",
    "stuck": "Stuck",
    "rounded_ids": "Rounded ids",
    "time_goes_back": "Time goes back",
    "time_repeats": "Time repeats",
    "mostly_missing": "Mostly missing",
    "constant": "Constant",
    "duplicate": "Duplicate",
}
"""Each kind's heading. Those that make numbers wrong come first."""

_DROPPED_KINDS = ("mostly_missing", "constant", "duplicate")
_SHOWN_OF_A_KIND = 3

Words = tuple[str, ...]
"""Prose and code by turns."""


@dataclass(frozen=True)
class Finding(Portable):
    """Something to look at. It has a `kind`, a `column`, and a `message` with code between backticks."""

    kind: str
    column: str
    _words: Words = field(repr=False)

    @property
    def message(self) -> str:
        return plain(self._words)

    def __repr__(self) -> str:
        return f"Finding(kind={self.kind!r}, column={self.column!r}, message={self.message!r})"


def plain(words: Words) -> str:
    return "".join(f"`{part}`" if at % 2 else part for at, part in enumerate(words))


def digest(findings: Sequence[Finding]) -> list[tuple[str, list[Words]]]:
    """For each kind, its heading and its first few findings, with one more line for all the others."""
    sections = []
    for kind, group in groupby(findings, lambda finding: finding.kind):
        all_ = list(group)
        shown = len(all_) if len(all_) <= _SHOWN_OF_A_KIND + 1 else _SHOWN_OF_A_KIND
        lines = [finding._words for finding in all_[:shown]]
        if rest := [finding.column for finding in all_[shown:]]:
            each = f"for f in m.profile().findings if f.kind == {kind!r}"
            if kind in _DROPPED_KINDS:
                advice = f"To leave out all {len(all_):,}: ", f"m.select(exclude=[f.column {each}])"
            else:
                advice = f"To read all {len(all_):,}: ", f"[f.message {each}]"
            lines.append((f"Likewise {listed(rest, 4)}. {advice[0]}", advice[1]))
        sections.append((KINDS[kind], lines))
    return sections
