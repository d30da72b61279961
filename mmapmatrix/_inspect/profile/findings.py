"""A profile's findings: their kinds, their wording, and which of very many are shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import counted, listed
from mmapmatrix._inspect.cells import number
from mmapmatrix._inspect.preview import numbered_cells
from mmapmatrix._inspect.profile.columns import percent
from mmapmatrix._inspect.profile.places import Place
from mmapmatrix._saving import Pickled
from mmapmatrix._view.view import View, row_number

KINDS = {
    "missing_code": "Missing code?",
    "outliers": "Far outliers",
    "infinite": "Infinities",
    "negatives": "Negative",
    "spellings": "Spelled twice?",
    "stuck": "Stuck",
    "rounded_ids": "Rounded ids",
    "time_goes_back": "Time goes back",
    "time_gap": "Gap in time",
    "missing_stretch": "Missing stretch",
    "mostly_missing": "Mostly missing",
    "constant": "Constant",
    "duplicate": "Duplicate",
}
"""The heading of each kind of finding. Those that make numbers wrong come first."""

_DROPPED_KINDS = ("mostly_missing", "constant", "duplicate")
_SHOWN_OF_A_KIND = 3

MessageParts = tuple[str, ...]
"""A message as prose and code by turns."""


@dataclass(frozen=True)
class Finding(Pickled):
    """Something in a profile to look at. It has a `kind`, a `column`, a `message` and `rows`.

    >>> finding = mm.open("homes.npy").filter({"city": "Lima"}).profile().findings[0]
    >>> finding.kind, finding.column
    ('constant', 'city')
    """

    kind: str
    column: str
    _words: MessageParts = field(repr=False)
    _place: Place | None = field(default=None, repr=False, compare=False)

    @property
    def message(self) -> str:
        """What was found, and what to type about it, with code between backticks."""
        return plain(self._words)

    @property
    def rows(self) -> Any:
        """A view of the rows that it is about, or None if it is about a whole column. Finding them may take a scan.

        >>> homes = mm.open("homes.npy").assign(rate=lambda r: r["price"] / (r["rooms"] - 1))
        >>> list(homes.profile().findings[0].rows.index)
        ['d']
        """
        return None if self._place is None else self._place.matrix()

    def __repr__(self) -> str:
        return f"Finding(kind={self.kind!r}, column={self.column!r}, message={self.message!r})"


def plain(words: MessageParts) -> str:
    return "".join(f"`{part}`" if at % 2 else part for at, part in enumerate(words))


def heading_of_kind(kind: str) -> str:
    """A kind's heading. A profile that an earlier release pickled may have a kind that is no longer looked for."""
    return KINDS.get(kind) or kind.replace("_", " ").capitalize()


class Line(NamedTuple):
    words: MessageParts
    number: int | None
    """The finding's place among all, or None for a line about several."""


def digest(findings: Sequence[Finding]) -> list[tuple[str, list[Line]]]:
    """For each kind, its heading and its first few findings, with one more line for all the others."""
    sections = []
    for kind, group in groupby(enumerate(findings), lambda pair: pair[1].kind):
        all_ = list(group)
        shown = len(all_) if len(all_) <= _SHOWN_OF_A_KIND + 1 else _SHOWN_OF_A_KIND
        lines = [Line(finding._words, number) for number, finding in all_[:shown]]
        if rest := [finding.column for _, finding in all_[shown:]]:
            each = f"for f in m.profile().findings if f.kind == {kind!r}"
            if kind in _DROPPED_KINDS:
                advice = f"To leave out all {len(all_):,}: ", f"m.select(exclude=[f.column {each}])"
            else:
                advice = f"To read all {len(all_):,}: ", f"[f.message {each}]"
            lines.append(Line((f"Likewise {listed(rest, 4)}. {advice[0]}", advice[1]), None))
        sections.append((heading_of_kind(kind), lines))
    return sections


# ---- How a finding names a row and spells a value, and the code that it advises.


def row_name(view: View, position: int) -> str:
    """A row as a message names it: by its number in the matrix that was opened, and its label."""
    name = f"row {row_number(view, position):,}"
    if view.index is None:
        return name
    return f"{name} ({numbered_cells(view.select(columns=slice(0)), np.array([position])).label_texts()[0]})"


def rows_and_share(count: int, rows: int) -> str:
    return counted(count, "row") + (f" ({percent(count, rows)})" if count * 1000 >= rows else "")


def first_at(view: View, position: int, count: int) -> str:
    return f"{'first ' * (count > 1)}at {row_name(view, position)}"


def literal(value: Any) -> str:
    """A finite number as Python code that compares equal to it."""
    return number(value, None)


def key_of(view: View, column: int) -> str:
    """Python code for a column: its name, unless an earlier column has that too."""
    name = view.names[column]
    return repr(name if view.by_name[name] == column else column)


def in_batch(view: View, column: int) -> str:
    """Python code for a column of the batch `rows`, which a filter's function gets."""
    key = key_of(view, column)
    return f"rows[:, {key}]" if key.isdecimal() else f"rows[{key}]"
