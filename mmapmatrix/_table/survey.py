"""The one answer to a late surprise: a plan is guessed from a sample, and every row then adds to the evidence.

While each cell fits the guess, rows are written. Once one does not, the rest of the source is only looked at. If the
evidence of all the rows then gives another plan, the source is read once more by that, however many columns were
guessed wrongly. A source that cannot be read again keeps its guess where that loses nothing, and is otherwise refused.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import DType, WarningKind, byte_size, config, listed, quoted, warn
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import RoundingWarner
from mmapmatrix._table.categories import BatchCodes, CategoryCoder, LookedUp
from mmapmatrix._table.evidence import DECORATIONS, SCALES, Evidence, Observed, Traits, estimated_distinct, trait
from mmapmatrix._table.plan import Family, Plan
from mmapmatrix._table.roles import FLOAT32, FLOAT64, Draft, decide
from mmapmatrix._table.side_columns import TEXT

UNKNOWN_ROWS = 1_000_000
"""How many rows a source is taken to have if it does not tell its size."""


@dataclass(frozen=True)
class Basis:
    """The evidence that a plan rests on. It is final once it is that of a whole pass, and then nothing is watched."""

    evidence: Evidence
    is_final: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"evidence": self.evidence.to_json(), "is_final": self.is_final}


class Replan(Exception):
    """The source has to be read from its start, by the plan of another basis."""

    def __init__(self, basis: Basis) -> None:
        super().__init__(basis)
        self.basis = basis


class LateSurprise(ValueError):
    """A column that cannot be stored as planned, where there is no reading it again."""

    def __init__(self, reason: str, place: int) -> None:
        super().__init__(reason, place)
        self.place = place

    def __str__(self) -> str:
        return str(self.args[0])


def guessed(head: Observed, others: list[Observed], rows: int | None, is_whole: bool) -> Basis:
    """The basis that a sample gives, for a source of about so many `rows`."""
    sample = Observed(head.evidence.copy(is_whole=is_whole), dict(head.hashes))
    for other in others:
        sample.add(other)
    evidence, distinct = sample.evidence, {}
    rows = evidence.rows if is_whole else max(UNKNOWN_ROWS if rows is None else rows, evidence.rows)
    for place, hashes in sample.hashes.items():
        is_counted = rows == evidence.rows
        distinct[place] = len(set(hashes.tolist())) if is_counted else estimated_distinct(hashes, evidence.rows, rows)
    return Basis(replace(evidence, rows=rows, distinct=distinct), is_final=is_whole)


class Survey:
    """One pass over a source, by the plan of `basis`. It takes `note` of each piece in order, and then concludes."""

    def __init__(self, draft: Draft, basis: Basis, can_read_again: bool = True) -> None:
        self.draft, self.basis, self._can_read_again = draft, basis, can_read_again
        self.plan = decide(draft, basis.evidence)
        assert self.plan.dtype is not None
        self.dtype: DType = self.plan.dtype
        self.is_surprised = not self.plan.columns and not basis.is_final and can_read_again
        """Whether a cell has not fitted, so that the rows are no longer wanted."""
        self.is_watching = not basis.is_final
        # The first rows come again, so only their traits are taken here. Those of the other samples may be of no true
        # rows, as a sample can start inside quotes.
        details = {place: each._replace(scaled=0) for place, each in draft.head.details.items()}
        self.evidence = draft.head.copy(rows=0, details=details)
        self._distinct: dict[int, kernels.DistinctTexts] = {}
        self._has_witness = bool(draft.rounded_places(draft.head))
        self._has_told_cost = False
        self._fatal = self._fatal_traits()

    @property
    def seeks_witness(self) -> bool:
        """Whether cells have to be checked against float32, as none has yet shown that float64 is needed."""
        return self.is_watching and self.draft.dtype is None and not self._has_witness

    def allowed(self, plan: Plan, dtype: DType) -> Traits:
        """For each column of a plan's array, the traits that are no fault, as `kernels.Layout` takes them."""
        draft = self.draft
        if not self.is_watching:
            return allowed_by(plan, len(draft.head.traits))
        is_bare = draft.head.traits & np.uint64(trait.BARE | trait.UNIT) == trait.BARE
        by_place = np.where(is_bare, DECORATIONS & ~trait.UNIT, DECORATIONS).astype(np.uint64)
        by_place |= np.uint64(trait.LONG * plan.moves_ids)
        if draft.open_places is not None:
            by_place[draft.open_places] |= np.uint64(trait.WORD)
        by_place[list(dict(plan.lengths))] = 0
        return by_place[plan.place_array] | np.uint64(trait.ROUNDED * (draft.dtype is None and dtype == FLOAT32))

    @property
    def needs_tallies(self) -> bool:
        """Whether the values of some column may yet show something that counts."""
        both = np.uint64(trait.FRACTION | trait.BARE)
        return self.is_watching and bool((self.draft.head.traits[self.draft.number_places] & both != both).any())

    def counts_texts(self, place: int) -> bool:
        """Whether the hashes of a column's texts are still wanted."""
        is_undecided = self.is_watching and self.draft.family_of(place) in (Family.TEXT, Family.OPEN)
        return is_undecided and len(self._distinct.get(place, ())) <= self.draft.most_categories

    def note(self, observed: Observed) -> None:
        """Take in a piece. Raises LateSurprise if it does not fit, and there can be no other pass."""
        found, misfits = observed.evidence, list(observed.misfits)
        if self.is_watching:
            misfits += np.flatnonzero(found.traits & self._fatal).tolist()
            if self._has_witness:  # which later pieces were still checked depends on the threads
                found.traits &= ~np.uint64(trait.ROUNDED)
            self.evidence.add(found)
            self._has_witness = self._has_witness or bool(self.draft.rounded_places(found))
            for place in observed.hashes.keys() - self._distinct.keys():
                self._distinct[place] = kernels.DistinctTexts(self.draft.most_categories)
            ids = (place for place in found.places_with(trait.LONG * self.plan.moves_ids) if self._fatal[place])
            misfits += [place for place in ids if not self.evidence.of(place) & trait.FRACTION]
        for place in misfits[:1]:
            self.note_misfit(place)

    def assign(self, coder: CategoryCoder, found: Callable[[], Mapping[int, LookedUp]]) -> BatchCodes:
        """Give a piece's categories their codes, unless its rows are not wanted, or they are too many after all."""
        looked_up = {} if self.is_surprised else found()
        most, plan = self.draft.most_categories, self.plan
        for column in (at for at in looked_up if plan.columns[at] in plan.unasked):
            if coder.add(column, looked_up[column]) > most:
                self.note_misfit(plan.places[column])
        return BatchCodes() if self.is_surprised else coder.assign(looked_up)

    def note_misfit(self, place: int) -> None:
        if not (self.is_watching and self._can_read_again):
            raise self._refusal(place, decide(self.draft, self._so_far()))
        self.is_surprised = True

    def note_wide_results(self) -> None:
        """Learn that a transform gives values which float32 does not hold."""
        if not self.is_watching:
            raise Replan(Basis(self.basis.evidence.copy(has_wide_results=True), is_final=True))
        self.is_surprised = self._has_witness = self.evidence.has_wide_results = True

    def first_fault(self, observed: Observed) -> tuple[int, int] | None:
        """The row and the place of the first cell among the `parse_dates` that no other plan would read either."""
        is_last_pass = not (self.is_watching and self._can_read_again)
        faults = [
            (row, place)
            for place, row in observed.misfits.items()
            if place in self.plan.date_formats and (is_last_pass or observed.evidence.of(place) & trait.WORD)
        ]
        return min(faults, default=None)

    def count_texts(self, observed: Observed) -> None:
        """The costly part of `note`, which any thread can do after it."""
        for place, hashes in observed.hashes.items() if self.is_watching else ():
            self._distinct[place].add(hashes)

    def conclude(self) -> Plan:
        """The plan of all the rows, which is the one that they were read by. Otherwise this raises Replan."""
        whole = self._so_far(is_whole=True) if self.is_watching else self.basis.evidence
        if self.is_watching:
            wanted = decide(self.draft, whole)
            if self._can_read_again and (self.is_surprised or wanted.faulty or not wanted.stores_like(self.plan)):
                raise Replan(Basis(whole, is_final=True))
            if not self._can_read_again:
                wanted = self._kept_guess(wanted)
        else:
            wanted = self.plan
        for remark in wanted.remarks:
            warn(WarningKind.KEPT_AS_TEXT, remark)
        if not self.draft.is_dtype_given:
            long = list(whole.places_with(trait.LONG))
            RoundingWarner(FLOAT64).note(
                np.flatnonzero(np.isin(wanted.place_array, long)).tolist() if long else (), wanted.columns
            )
        return wanted

    def tell_cost(self) -> None:
        """Warn, once, if a large matrix has turned out to need float64."""
        if self._has_told_cost or self.draft.dtype is not None:
            return
        places = self.plan.widening or (self.draft.rounded_places(self.evidence) if self.is_surprised else ())
        size = self.basis.evidence.rows * len(self.plan.columns) * FLOAT64.itemsize
        self._has_told_cost = bool(places)
        if places and size >= config().costly_float64_bytes:
            names = [self.draft.plan.name_at(place) for place in places]
            warn(WarningKind.FLOAT64, float64_remark(names, size, "will take about"))

    def _so_far(self, is_whole: bool = False) -> Evidence:
        return self.evidence.copy(distinct={at: len(each) for at, each in self._distinct.items()}, is_whole=is_whole)

    def _fatal_traits(self) -> Traits:
        """For each column, the traits of a cell that its place in the array cannot take."""
        plan, fatal = self.plan, np.zeros(len(self.draft.head.traits), np.uint64)
        is_narrow = self.draft.dtype is None and plan.dtype == FLOAT32
        fatal[plan.place_array] = trait.WORD | trait.TIME | (trait.ROUNDED | trait.VAST_INTEGER) * is_narrow
        for at in plan.categorical:
            lacks_nan = self.dtype.kind != "f" and plan.columns[at] in plan.unasked
            fatal[plan.places[at]] = trait.MISSING * lacks_nan
        return fatal

    def _kept_guess(self, wanted: Plan) -> Plan:
        """The guess, with what is known now, unless a column of numbers or times was read wrongly."""
        plan = self.plan
        for place in {*wanted.faulty, *wanted.side_places, *plan.side_places} - {None}:
            assert place is not None
            ours, theirs = plan.side_type_at(place), wanted.side_type_at(place)
            is_read = ours != TEXT and plan.name_at(place) not in plan.categories
            if is_read and (place in wanted.faulty or (theirs == TEXT) or (ours is None) != (theirs is None)):
                raise self._refusal(place, wanted)
        known = {plan.name_at(place) for place in (*plan.places, *plan.side_places) if place is not None}
        units = {name: unit for name, unit in wanted.units.items() if name in known and name not in plan.categories}
        return replace(plan, units=units, remarks=tuple(dict.fromkeys(wanted.remarks or plan.remarks)))

    def _refusal(self, place: int, wanted: Plan) -> LateSurprise:
        plan, traits = self.plan, self.evidence.of(place)
        name, ours = plan.name_at(place), plan.side_type_at(place)
        column: str | int = name if plan.is_named and (place != plan.label or plan.index_name) else place
        if name in plan.categories:
            what, option = "has too many different texts for categories, or a missing one", f"side_columns=[{column!r}]"
        elif (
            ours is not None
            and ours.dtype.kind == "M"
            and traits & (trait.DAY_FIRST | trait.MONTH_FIRST | trait.EITHER_FIRST)
        ):
            what, option = (
                "has a cell that is no time like its first",
                f"dayfirst, or side_columns={ {column: 'text'} }",
            )
        elif ours is not None:
            what, option = f"has a cell that {ours} cannot hold", f"side_columns={ {column: 'text'} }"
        elif traits & (trait.WORD | trait.TIME):
            kind = "categorical" if traits & trait.WORD else "parse_dates"
            what, option = "began empty and now has text", f"{kind}=[{column!r}] or side_columns=[{column!r}]"
        elif place in wanted.faulty and traits & trait.GROUPS_IN_DOUBT:
            what, option = "has a separator that could part thousands or be a decimal mark", "thousands or decimal"
        elif traits & (SCALES | trait.OTHER_UNIT | trait.UNIT):
            what, option = "has amounts that do not agree", f"side_columns=[{column!r}]"
        else:
            what, option = "has a number with more digits than the array holds", f"side_columns=[{column!r}]"
        why = (
            "a pipe or a stream is read only once" if not self._can_read_again else "an earlier pass did not show that"
        )
        return LateSurprise(f"{quoted(name)} {what}, and {why}; pass {option}", place)

    # ---- For checkpoints and clusters

    def bookmark(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the survey's present state as JSON-able data.

        By then it may have the traits and texts of later rows, which does no harm, as those add nothing a second time.
        """
        rows, details = self.evidence.rows, dict(self.evidence.details)
        return lambda: self.state(self.evidence.copy(rows=rows, details=details))

    def state(self, evidence: Evidence | None = None) -> dict[str, Any]:
        counters = list(self._distinct.items())
        hashes = [(place, base64.b64encode(each.hashes()).decode(), len(each)) for place, each in counters]
        found = {"evidence": (evidence or self.evidence).to_json(), "hashes": hashes, "is_surprised": self.is_surprised}
        return {"basis": self.basis.to_json(), **found}

    def resume(self, state: Mapping[str, Any]) -> None:
        """Go on from an earlier run. Raises Replan if that had another plan."""
        basis = Basis(Evidence.from_json(state["basis"]["evidence"]), state["basis"]["is_final"])
        if basis.is_final != self.basis.is_final or not decide(self.draft, basis.evidence).stores_like(self.plan):
            raise Replan(basis)
        self.add_state(state, is_surprised=False)

    def add_state(self, state: Mapping[str, Any], is_surprised: bool | None = None) -> None:
        """Take in what the survey of other rows has found."""
        self.evidence.add(Evidence.from_json(state["evidence"]))
        self._has_witness = bool(self.draft.rounded_places(self.evidence))
        self.is_surprised |= state["is_surprised"] if is_surprised is None else is_surprised
        for place, hashes, count in state["hashes"]:
            counter = self._distinct.setdefault(place, kernels.DistinctTexts(self.draft.most_categories))
            counter.add(np.frombuffer(base64.b64decode(hashes), np.uint64))
            if count > self.draft.most_categories:
                counter.pass_limit()


def allowed_by(plan: Plan, width: int) -> Traits:
    """For each column of the array, the decorations that a final plan has found in it."""
    by_place = np.zeros(width, np.uint64)
    by_place[list(plan.amounts)] = list(plan.amounts.values())
    return by_place[plan.place_array]


def float64_remark(names: list[str], size: int, verb: str) -> str:
    return (
        f"float32 would change values in {listed(names)}, so the matrix is float64 and {verb} {byte_size(size)}; "
        f'with dtype="float32" they are rounded to about 7 digits, in {byte_size(size // 2)}'
    )
