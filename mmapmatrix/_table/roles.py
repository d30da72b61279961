"""What becomes of each column: the array, categories or a side column, and which of them is the index.

A `Draft` has what the options and the start of a source settle. `decide` makes a plan of it and of some evidence. It
is a pure function, so the evidence of all the rows always gives the same plan, whatever was guessed on the way.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import DType, Mask, cached_property, config, quoted
from mmapmatrix._table.categories import code_limit
from mmapmatrix._table.evidence import DECORATIONS, SCALES, Details, Evidence, trait
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.plan import Family, Plan
from mmapmatrix._table.schema import Side
from mmapmatrix._table.side_columns import FLOATS, INTEGERS, TEXT, SideType
from mmapmatrix._table.times import zone_of_offset

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FEW_ROWS = 100
"""A table with fewer rows is too short to tell whether its texts repeat."""
VARIED_WORDS = 3
"""Among numbers, fewer different words than this are slips or placeholders."""
_MANY_SCALED = 100
_NOTABLE = DECORATIONS | trait.LONG | trait.WORD | trait.TIME


class Home(Enum):
    ARRAY = auto()
    CATEGORIES = auto()
    NOWHERE = auto()


Role = Home | SideType


class Verdict(NamedTuple):
    role: Role
    remark: str = ""
    """Why the column is text although it looks like numbers or times."""
    refused: int = 0
    """The decorations that are faults in a column of the array."""


@dataclass(frozen=True)
class Rules:
    """What the call says about the columns, apart from naming any."""

    dtype: DType | None = None
    """The dtype, unless the evidence is to choose it."""
    is_dtype_given: bool = False
    dayfirst: bool | None = None
    reads_dates: bool = True
    needs_labels: bool = False
    """Whether a first column of text is the index even if it repeats, as a transposed table needs."""

    @classmethod
    def of(cls, options: ReadOptions, dtype: DType | None, is_wide: bool, needs_labels: bool = False) -> Rules:
        """`is_wide` makes float64 the default, where a narrower guess could not be taken back or would be no gain."""
        default = FLOAT64 if is_wide else None
        reads_dates = options.parse_dates is not False
        return cls(default if dtype is None else dtype, dtype is not None, options.dayfirst, reads_dates, needs_labels)


@dataclass(frozen=True, kw_only=True)
class Draft(Rules):
    plan: Plan
    """The columns that are kept. One whose family leaves its type open is a side column of text here."""
    head: Evidence
    """The evidence of the source's first rows, which are the same rows on every machine."""
    open_places: Mask | None = None
    """The columns that have no value in the first rows, and so may hold anything."""
    has_sure_mark: bool = False
    """Whether the decimal mark is known, so that the other sign can only part thousands."""

    @classmethod
    def after_head(cls, plan: Plan, head: Evidence, rules: Rules, **more: Any) -> Draft:
        """The draft of a plan whose first rows have been looked at. Long integers there mark a column of ids."""
        is_id = (head.traits & np.uint64(trait.LONG | trait.FRACTION) == trait.LONG) & plan.moves_ids
        ids = {
            at: Family.IDS
            for at in np.flatnonzero(is_id).tolist()
            if at in plan.places and at not in dict(plan.lengths)
        }
        return cls(plan=replace(plan, families={**ids, **plan.families}), head=head, **vars(rules), **more)

    def family_of(self, place: int) -> Family:
        is_open = self.open_places is not None and self.open_places[place]
        return self.plan.families.get(place, Family.OPEN if is_open else Family.NUMBERS)

    @property
    def most_categories(self) -> int:
        return min(config().max_unasked_categories, code_limit(FLOAT32 if self.dtype is None else self.dtype))

    @cached_property
    def number_places(self) -> Mask:
        """The columns that begin as numbers in the array."""
        is_number = np.zeros(len(self.head.traits), bool)
        is_number[np.delete(self.plan.place_array, self.plan.categorical)] = True
        is_number[list(self.plan.families)] = False
        return is_number

    def rounded_places(self, evidence: Evidence) -> list[int]:
        """The columns that need float64, wherever they end up. If one leaves, the others then need no second look."""
        is_rounded = (evidence.traits & np.uint64(trait.ROUNDED) != 0) & self.number_places
        return list(np.flatnonzero(is_rounded).tolist()) if self.dtype is None else []


def decide(draft: Draft, evidence: Evidence) -> Plan:
    plan, vectors = draft.plan, dict(draft.plan.lengths)
    notable = [place for place in evidence.places_with(_NOTABLE) if draft.number_places[place] and place not in vectors]
    verdicts = {place: _verdict(draft, evidence, place) for place in sorted({*plan.families, *notable})}
    label = _label(draft, evidence, verdicts)
    if label is not None and verdicts[label].role is Home.CATEGORIES:
        verdicts[label] = Verdict(TEXT)
    in_array = {place: each for place, each in verdicts.items() if each.role is Home.ARRAY}
    vast = [
        place
        for place in evidence.places_with(trait.VAST_INTEGER if draft.dtype is None else 0)
        if place in in_array or (place not in verdicts and draft.number_places[place])
    ]
    widening = tuple(sorted({*draft.rounded_places(evidence), *vast}))
    chosen = FLOAT64 if widening or evidence.has_wide_results else FLOAT32
    arranged = _arranged(plan, {place: each.role for place, each in verdicts.items()}, label)
    with_units = (place for place, each in verdicts.items() if each.role not in (TEXT, Home.CATEGORIES, Home.NOWHERE))
    units = {place: unit for place in with_units if (unit := evidence.details.get(place, Details()).unit)}
    return replace(
        arranged,
        dtype=chosen if draft.dtype is None else draft.dtype,
        units={**plan.units, **{arranged.name_at(place): unit for place, unit in units.items()}},
        amounts={place: evidence.of(place) & DECORATIONS & ~each.refused for place, each in in_array.items()},
        faulty=tuple(place for place, each in in_array.items() if each.refused),
        widening=widening,
        remarks=tuple(
            f"kept {quoted(plan.name_at(place))} as text, as {each.remark}"
            for place, each in verdicts.items()
            if each.remark
        ),
    )


def _verdict(draft: Draft, evidence: Evidence, place: int) -> Verdict:
    family, traits = draft.family_of(place), evidence.of(place)
    if family is Family.TEXT:
        return _of_text(draft, evidence, place)
    if family in (Family.TIMES, Family.ASKED_TIMES):
        return _of_times(draft, evidence, place)
    if family is Family.EXACT:
        return _of_exact(draft, evidence, place)
    if family is Family.OPEN and traits & (trait.WORD | trait.TIME):
        if traits & trait.TIME:
            is_mixed = traits & (trait.NUMBER | trait.WORD) or not draft.reads_dates
            return Verdict(TEXT) if is_mixed else _of_times(draft, evidence, place)
        if not traits & trait.NUMBER:
            return _of_text(draft, evidence, place)
        if evidence.distinct.get(place, 0) >= VARIED_WORDS:
            return Verdict(TEXT)
    if traits & (trait.WORD | trait.TIME):
        return Verdict(TEXT) if family is Family.IDS else Verdict(Home.ARRAY, refused=trait.WORD)
    return _of_numbers(draft, evidence, place)


def _of_text(draft: Draft, evidence: Evidence, place: int) -> Verdict:
    distinct, rows = evidence.distinct.get(place, 0), evidence.rows
    repeats = distinct <= draft.most_categories and (rows < FEW_ROWS or 2 * distinct <= rows)
    lacks_nan = draft.dtype is not None and draft.dtype.kind != "f"
    return Verdict(Home.CATEGORIES if repeats and not (lacks_nan and evidence.of(place) & trait.MISSING) else TEXT)


def _of_numbers(draft: Draft, evidence: Evidence, place: int) -> Verdict:
    traits, head, details = evidence.of(place), draft.head.of(place), evidence.details.get(place, Details())
    if traits & trait.UNIT and head & trait.BARE and not head & trait.UNIT:  # among bare numbers, 4x is a slip
        return Verdict(Home.ARRAY, refused=trait.UNIT)
    is_mixed = traits & trait.OTHER_UNIT or (traits & trait.UNIT and traits & trait.BARE)
    if is_mixed and not draft.plan.is_free:
        return Verdict(Home.ARRAY, refused=trait.UNIT | trait.CURRENCY)
    if traits & trait.OTHER_UNIT:
        return Verdict(TEXT, f"not all its amounts are in {details.unit}")
    if traits & trait.UNIT and traits & trait.BARE:
        return Verdict(TEXT, f"some of its numbers are in {details.unit}, and some have no unit")
    if traits & SCALES and not traits & trait.CURRENCY:
        is_alone, in_head = (traits & SCALES).bit_count() == 1, draft.head.details.get(place, Details()).scaled
        are_many = details.scaled >= _MANY_SCALED or (in_head > 1 and 10 * in_head >= draft.head.rows)
        if (traits & trait.BARE and not are_many) or (is_alone and not draft.plan.is_free):
            return Verdict(Home.ARRAY, refused=SCALES)
        if is_alone:
            return Verdict(TEXT, "one of the letters K, M and B alone could be a unit, a code or a factor")
    is_proven = traits & (trait.GROUPS | trait.FRACTION) or draft.has_sure_mark
    if traits & trait.GROUPS_IN_DOUBT and not is_proven:
        return Verdict(Home.ARRAY, refused=trait.GROUPS_IN_DOUBT)
    if traits & trait.LONG and not traits & trait.FRACTION and draft.plan.moves_ids:
        return Verdict(_integer_type(traits))
    return Verdict(Home.ARRAY)


def _integer_type(traits: int) -> SideType:
    if traits & trait.BEYOND_64_BITS or (traits & trait.BEYOND_INT64 and traits & trait.NEGATIVE):
        return TEXT
    return SideType(np.dtype(np.uint64)) if traits & trait.BEYOND_INT64 else INTEGERS


def _of_exact(draft: Draft, evidence: Evidence, place: int) -> Verdict:
    """The type that suits a column which an option or the header has put beside the array."""
    traits, is_label = evidence.of(place), place == draft.plan.label
    if traits & trait.TIME and not traits & (trait.NUMBER | trait.WORD) and draft.reads_dates:
        return _of_times(draft, evidence, place)
    if not traits & (trait.NUMBER | trait.WORD | trait.TIME | trait.MISSING_WORD):
        is_blank_label = is_label and evidence.is_whole  # a first column that is all empty labels nothing
        return Verdict(Home.NOWHERE if is_blank_label else draft.plan.like_types.get(place, TEXT))
    unspelled = trait.WORD | trait.TIME | trait.BOOLEAN | trait.PADDED | trait.AMOUNT
    if not traits & trait.NUMBER or traits & (unspelled | (trait.RESPELLED | trait.MISSING if is_label else 0)):
        return Verdict(TEXT)
    if traits & trait.FRACTION or (draft.plan.like_types.get(place) == FLOATS and not traits & trait.LONG):
        return Verdict(TEXT if traits & trait.LONG else FLOATS)
    return Verdict(_integer_type(traits))


def _of_times(draft: Draft, evidence: Evidence, place: int) -> Verdict:
    traits, details = evidence.of(place), evidence.details.get(place, Details())
    is_asked = draft.plan.families.get(place) is Family.ASKED_TIMES
    like = draft.plan.like_types.get(place)
    given = like.day_first if like and draft.dayfirst is None else draft.dayfirst
    if not is_asked and (doubt := next(_doubts(traits, details, given), None)):
        return Verdict(TEXT, doubt)
    # Where times were asked for and the cells disagree, the first rows decide, and a later cell is the fault.
    first = draft.head.of(place)
    order = trait.DAY_FIRST | trait.MONTH_FIRST
    shown = first & order if traits & order == order and first & order else traits & order
    day_first = bool(shown & trait.DAY_FIRST) if shown else given if traits & trait.EITHER_FIRST else None
    is_zoned = traits & trait.ZONED and (not traits & trait.NAIVE or first & trait.ZONED)
    zone = zone_of_offset(0 if traits & trait.OTHER_OFFSET else details.offset_minutes or 0) if is_zoned else None
    finest = (
        (trait.NANOSECONDS, 9),
        (trait.MICROSECONDS, 6),
        (trait.MILLISECONDS, 3),
        (trait.CLOCK, 0),
        (trait.TIME, -1),
    )
    decimals = next((places for bit, places in finest if first & bit), 0)
    return Verdict(SideType(np.dtype("M8[ns]" if traits & trait.NANOSECONDS else "M8[us]"), zone, day_first, decimals))


def _doubts(traits: int, details: Details, dayfirst: bool | None) -> Iterator[str]:
    """The reasons not to take a column of dates for times."""

    def has(*bits: int) -> bool:
        return all(traits & bit for bit in bits)

    if has(trait.WORD):
        yield f"{quoted(details.word)} among its times is none; if it stands for a missing one, list it in na_values"
    if has(trait.NUMBER):
        yield "it has numbers among its times; if they stand for missing values, list them in na_values"
    if has(trait.DAY_FIRST, trait.MONTH_FIRST):
        yield "some of its dates have the day first, and some the month"
    if has(trait.ZONED, trait.NAIVE):
        yield "some of its times have a zone, and some have none"
    if has(trait.NANOSECONDS, trait.FAR):
        yield "its times need nanoseconds, which span only the years 1678 to 2261"
    if dayfirst is None and has(trait.EITHER_FIRST) and not has(trait.DAY_FIRST | trait.MONTH_FIRST):
        yield "each of its dates could have the day or the month first; pass dayfirst=True or dayfirst=False"
    if dayfirst is None and has(trait.YEAR_IN_DOUBT) and not has(trait.YEAR_LAST):
        yield "the years of two digits in its dates could stand first or last; pass dayfirst, or else date_format"
    if has(trait.CENTURY_IN_DOUBT):
        yield "its years of two digits from 40 to 68 could be of either century; parse_dates puts them after 2000"


def _label(draft: Draft, evidence: Evidence, verdicts: dict[int, Verdict]) -> int | None:
    """The column that becomes the index although nothing has made it so."""
    if not draft.plan.picks_label:
        return None
    first = verdicts[0].role if 0 in verdicts and 0 not in draft.plan.pinned else None
    is_unique = evidence.rows < FEW_ROWS and evidence.distinct.get(0) == evidence.rows
    if first == TEXT or (first is Home.CATEGORIES and (is_unique or draft.needs_labels)):
        return 0
    # A side column whose type the source gives has no verdict yet.
    verdicts |= {at: Verdict(side.type) for side, at in draft.plan.sides_at if at is not None and at not in verdicts}
    times = (at for at, (role, *_) in verdicts.items() if isinstance(role, SideType) and role.dtype.kind == "M")
    free = sorted(at for at in times if at not in draft.plan.pinned)
    if len(free) > 1 and isinstance(role := verdicts[free[0]].role, SideType):
        verdicts[free[0]] = Verdict(replace(role, is_one_of_several=True))
    return free[0] if free else None


def _arranged(draft: Plan, roles: Mapping[int, Role], label: int | None) -> Plan:
    """The draft with each of these columns in its role, and the order of all columns as it was."""
    planned = set(draft.side_places)
    if all(role is Home.ARRAY and place not in planned for place, role in roles.items()):
        return draft
    columns, places, elements = list[str](), list[int](), list[int | None]()
    categories, unasked, sides, side_places = dict(draft.categories), list[str](), list[Side](), list[int | None]()
    index_name, side_place = draft.index_name, {side.key: place for side, place in draft.sides_at}
    role: Role
    for entry in draft.order():
        if isinstance(entry, Side):
            name, place, element, role = entry.key, side_place[entry.key], None, entry.type
        else:
            name, place, role = draft.columns[entry], draft.places[entry], Home.ARRAY
            element = draft.elements[entry] if draft.elements else None
        role = roles.get(place, role) if place is not None else role
        if name is not None and label == 0 and not draft.is_named:  # the columns count from the one after the labels
            number, mark, rest = name.partition(".")
            renamed = f"{int(number) - 1}{mark}{rest}"
            categories |= {renamed: categories.pop(name)} if name in categories else {}
            name = renamed
        if isinstance(role, SideType):
            if label is not None and place == label:
                index_name, name = name if draft.is_named else None, None
            sides.append(Side(name, role, len(columns)))
            side_places.append(place)
        elif role is not Home.NOWHERE:
            assert name is not None
            assert place is not None
            columns.append(name)
            places.append(place)
            elements.append(element)
            unasked += [name] * (role is Home.CATEGORIES)
    categories |= dict.fromkeys(unasked, ())
    has_labels = any(side.key is None for side in sides)
    shifted = label == 0 and not draft.is_named
    return replace(
        draft,
        columns=tuple(columns),
        places=tuple(places),
        elements=tuple(elements) if draft.elements else (),
        categories={name: categories[name] for name in columns if name in categories} if categories else {},
        unasked=frozenset(unasked),
        given=tuple(str(int(name) - 1) for name in draft.given) if shifted else draft.given,
        numeric=tuple(str(int(name) - 1) for name in draft.numeric) if shifted else draft.numeric,
        ordered=tuple(str(int(name) - 1) for name in draft.ordered) if shifted else draft.ordered,
        sides=tuple(sides),
        side_places=tuple(side_places),
        index_name=index_name if has_labels else None,
        verbatim_places=(0,) if label == 0 and draft.families.get(0) is Family.TEXT else draft.verbatim_places,
    )
