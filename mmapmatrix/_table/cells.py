"""The cells of one column, from text to the type that a plan gives them, and what they show on the way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Mask, quoted
from mmapmatrix._native import kernels
from mmapmatrix._table.evidence import Hashes, Observed, Traits, trait
from mmapmatrix._table.plan import Family
from mmapmatrix._table.side_columns import INTEGERS, HeldColumn, NumberColumn, SideType, TextColumn
from mmapmatrix._table.survey import Survey

PLAIN = kernels.Dialect("", "", ".", "", "", False, True, [], [])
"""How texts that do not come from a file of text spell their numbers."""
_ORDERS = trait.DAY_FIRST | trait.MONTH_FIRST | trait.EITHER_FIRST


def census_of(
    cells: TextColumn, dialect: kernels.Dialect, spelling: kernels.TimeSpelling | None = None
) -> tuple[kernels.Census, Traits]:
    """The census of some cells, and the traits of each."""
    traits = np.empty(len(cells), np.uint64)
    return kernels.census(cells.text, cells.ends, dialect, spelling or kernels.TimeSpelling(), traits), traits


def hashes_of(cells: TextColumn) -> Hashes:
    """The hashes of the texts that are not missing."""
    hashes = np.empty(len(cells), np.uint64)
    kernels.hash_texts(cells.text, cells.ends, hashes)
    return hashes[~is_missing] if (is_missing := cells.is_missing()).any() else hashes


def are_guarded(cells: TextColumn) -> Mask:
    """Which texts open with the apostrophe that our CSV puts before what a spreadsheet would run as a formula."""
    is_guarded = np.empty(len(cells), bool)
    kernels.mark_guarded(cells.text, cells.ends, is_guarded)
    return is_guarded


def without_guards(cells: TextColumn) -> TextColumn:
    if not (is_guarded := are_guarded(cells)).any():
        return cells
    starts = np.append(0, cells.ends[:-1])
    return TextColumn(np.delete(cells.text, starts[is_guarded]), cells.ends - np.cumsum(is_guarded))


@dataclass(frozen=True)
class CellReader:
    """Reads the column at one place of a source. Any thread may use it."""

    place: int
    type: SideType
    dialect: kernels.Dialect = PLAIN
    is_asked: bool = False
    """Whether `parse_dates` names the column."""
    date_format: str = ""

    def read(self, cells: TextColumn, survey: Survey | None, observed: Observed) -> HeldColumn:
        """The cells in our type. If one does not fit, its row goes into `observed`, and the result means nothing."""
        watch = survey if survey and survey.is_watching else None
        if self.type.is_text:
            if watch:
                self.watch_text(cells, watch, observed)
            return cells
        column, misfit = (
            self._times(cells, observed) if self.type.dtype.kind == "M" else self._numbers(cells, watch, observed)
        )
        if misfit is not None:
            observed.misfits[self.place] = misfit
            self._take_census(cells, observed)
        return column

    def watch_text(self, cells: TextColumn, survey: Survey, observed: Observed) -> None:
        """Note what texts show. For a categorical column they may be its distinct ones."""
        family = survey.draft.family_of(self.place)
        is_undecided = self.place in survey.draft.plan.families or survey.draft.number_places[self.place]
        if family is Family.TEXT:
            if survey.counts_texts(self.place):
                hashes = observed.hashes[self.place] = hashes_of(cells)
                observed.evidence.note(self.place, trait.MISSING * (len(hashes) < len(cells)))
        elif family is Family.OPEN or (is_undecided and not survey.evidence.of(self.place) & trait.WORD):
            census = self._take_census(cells, observed)
            if family is Family.OPEN:
                observed.hashes[self.place] = np.frombuffer(census.hashes, np.uint64)

    def fault_in(self, cell: str) -> str:
        """Why a cell of a column that `parse_dates` names cannot be read."""
        census, _ = census_of(TextColumn.of([cell]), self.dialect, self._spelling)
        if not census.traits & trait.TIME:
            how = f"of the format {self.date_format!r}" if self.date_format else "in any usual spelling"
            advice = "pass date_format, or list it in na_values if it stands for a missing value"
            return f"{quoted(cell)} is no time {how}; {advice}"
        if self.type.day_first is None and census.traits & _ORDERS:
            return f"{quoted(cell)} could have the day or the month first, as could every date here; pass dayfirst"
        return (
            f"{quoted(cell)} differs from the column's other times in its order of day and month, its zone or its range"
        )

    @property
    def _spelling(self) -> kernels.TimeSpelling:
        return kernels.TimeSpelling(bool(self.type.day_first), self.is_asked, self.date_format)

    def _take_census(self, cells: TextColumn, observed: Observed) -> kernels.Census:
        census, _ = census_of(cells, self.dialect, self._spelling)
        observed.evidence.note_census(self.place, census)
        return census

    def _times(self, cells: TextColumn, observed: Observed) -> tuple[NumberColumn, int | None]:
        order = {None: _ORDERS, True: trait.MONTH_FIRST, False: trait.DAY_FIRST}[self.type.day_first]
        refused, ticks = order | (trait.NAIVE if self.type.zone else trait.ZONED), np.empty(len(cells), np.int64)
        is_fine = self.type.dtype == "M8[ns]"
        census, misfit = kernels.read_times(
            cells.text, cells.ends, self.dialect, self._spelling, is_fine, refused, ticks
        )
        observed.evidence.note_census(self.place, census)
        return NumberColumn(ticks.view(self.type.dtype), self.type), misfit

    def _numbers(self, cells: TextColumn, survey: Survey | None, observed: Observed) -> tuple[NumberColumn, int | None]:
        values = np.empty(len(cells), self.type.dtype)
        # What plain integers show is seen in their values, but for whether float32 would keep them.
        is_explained = not survey or self.place in survey.draft.plan.families or not survey.seeks_witness
        is_own = self.type == INTEGERS and not self.dialect.has_own_missing
        if is_own and is_explained and kernels.read_own_integers(cells.text, cells.ends, values):
            signs = (trait.NUMBER | trait.BARE | trait.NEGATIVE * bool(values.min() < 0)) if len(values) else 0
            observed.evidence.note(self.place, signs | trait.LONG * bool(survey and len(values) and _has_long(values)))
            return NumberColumn(values), None
        is_gap = np.empty(len(cells), bool)
        if (misfit := kernels.read_numbers(cells.text, cells.ends, self.dialect, values, is_gap)) is not None:
            return NumberColumn(values), misfit
        if survey:
            self._take_census(cells, observed)
        return NumberColumn.with_gaps(values, is_gap), None


def _has_long(values: Array) -> bool:
    """Whether float64 would change one of some int64."""
    if values.min() >= -(2**53) and values.max() <= 2**53:
        return False
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.float64).astype(np.int64) != values).any())
