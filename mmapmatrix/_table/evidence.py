"""What a source's cells have shown of their columns. It only adds up, so their order does not count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels

trait = SimpleNamespace(**kernels.TRAITS)
"""The bits that `_native/text/traits.hpp` defines and explains."""
SCALES: int = trait.THOUSANDS | trait.MILLIONS | trait.BILLIONS | trait.TRILLIONS
DECORATIONS: int = trait.AMOUNT | trait.CURRENCY | trait.UNIT | trait.GROUPS | trait.GROUPS_IN_DOUBT | SCALES

Traits = NDArray[np.uint64]
Hashes = NDArray[np.uint64]


class Details(NamedTuple):
    """The little about a column that traits cannot say, as `kernels.Census` has it."""

    unit: str = ""
    scaled: int = 0
    offset_minutes: int | None = None
    word: str = ""


@dataclass
class Evidence:
    """The evidence of some rows. Columns go by their place in the source."""

    traits: Traits
    rows: int = 0
    details: dict[int, Details] = field(default_factory=dict)
    distinct: Mapping[int, int] = field(default_factory=dict)
    """How many different texts each column of text has: counted, or for a guess estimated."""
    is_whole: bool = False
    """Whether these are all the rows of the source."""
    has_wide_results: bool = False
    """Whether a transform has made values of them that float32 does not hold."""

    @classmethod
    def blank(cls, width: int, rows: int = 0) -> Evidence:
        return cls(np.zeros(width, np.uint64), rows)

    def of(self, place: int) -> int:
        return int(self.traits[place])

    def places_with(self, traits: int) -> Iterator[int]:
        return iter(np.flatnonzero(self.traits & np.uint64(traits)).tolist())

    def note(self, place: int, traits: int) -> None:
        self.traits[place] |= np.uint64(traits)

    def note_census(self, place: int, census: kernels.Census) -> None:
        self.note(place, census.traits)
        offset = census.offset_minutes if census.traits & trait.ZONED else None
        unit, word = census.unit.decode(errors="replace"), census.word.decode(errors="replace")
        self._note_details(place, Details(unit, census.scaled, offset, word))

    def add(self, later: Evidence) -> None:
        self.traits |= later.traits
        self.rows, self.has_wide_results = self.rows + later.rows, self.has_wide_results or later.has_wide_results
        for place, details in later.details.items():
            self._note_details(place, details)

    def copy(self, **changes: Any) -> Evidence:
        return replace(self, **{"traits": self.traits.copy(), "details": dict(self.details), **changes})

    def to_json(self) -> dict[str, Any]:
        pairs = {"details": list(self.details.items()), "distinct": list(self.distinct.items())}
        return {**vars(self), "traits": self.traits.tolist(), **pairs}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Evidence:
        details = {place: Details(*each) for place, each in saved["details"]}
        traits = np.array(saved["traits"], np.uint64)
        return cls(
            traits, saved["rows"], details, dict(saved["distinct"]), saved["is_whole"], saved["has_wide_results"]
        )

    def _note_details(self, place: int, later: Details) -> None:
        if later == Details():
            return
        own = self.details.get(place, Details())
        if own.unit and later.unit and own.unit != later.unit:
            self.note(place, trait.OTHER_UNIT)
        if len({own.offset_minutes, later.offset_minutes} - {None}) > 1:
            self.note(place, trait.OTHER_OFFSET)
        offset = later.offset_minutes if own.offset_minutes is None else own.offset_minutes
        self.details[place] = Details(own.unit or later.unit, own.scaled + later.scaled, offset, own.word or later.word)


@dataclass
class Observed:
    """What one piece of a source has shown."""

    evidence: Evidence
    hashes: dict[int, Hashes] = field(default_factory=dict)
    """Those of the texts in each column that may or may not become categorical."""
    misfits: dict[int, int] = field(default_factory=dict)
    """For each side column that cannot be stored as planned, the first row that shows it."""

    def add(self, later: Observed) -> None:
        self.evidence.add(later.evidence)
        for place, hashes in later.hashes.items():
            self.hashes[place] = np.append(self.hashes.get(place, hashes[:0]), hashes)


def estimated_distinct(hashes: Hashes, rows_sampled: int, rows: int) -> int:
    """About how many different texts a column has, from a sample in the order of its rows.

    This is the estimator Chao2 (Chao, 1987), over sixteen blocks of the sample. It counts a text once a block, so
    neighbours that repeat one another, as in a sorted file, do not pass for repeats all over the file.
    """
    blocks = [np.unique(block) for block in np.array_split(hashes, 16)]
    times = np.unique(np.concatenate(blocks), return_counts=True)[1]
    once, twice = int((times == 1).sum()), int((times == 2).sum())
    most = once * rows // max(rows_sampled, 1) + len(times) - once
    # A text that lies across the edge of two blocks says nothing.
    return min(len(times) + once**2 // (2 * twice), most) if twice > 16 or once < 16 * twice else most
