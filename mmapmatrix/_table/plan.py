"""The column planner: what a source offers, and the plan that it gets back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import (
    Indices,
    cached_property,
    counted,
    listed,
    quoted,
    unknown_column,
)
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.options import INFER, Column, ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema, Side
from mmapmatrix._table.side_columns import FLOATS, INTEGERS, TEXT, SideType, name_of_labels
from mmapmatrix._table.units import require_same_units

TOO_WIDE = f"the table has over {MAX_COLUMNS:,} columns, which is the limit"

FIRST_LISTS = 256
"""How many lists of a column show whether they are vectors."""

_MOST_RECORDED = 1000


class Family(Enum):
    """What a column is known to hold, where its role or its type is still for the evidence to decide."""

    NUMBERS = auto()
    IDS = auto()
    """Numbers of which the first rows have integers that float64 does not hold."""
    OPEN = auto()
    """Nothing yet."""
    TEXT = auto()
    TIMES = auto()
    ASKED_TIMES = auto()
    """What `parse_dates` names, so that any other cell is a fault."""
    EXACT = auto()
    """Anything, but beside the array, as the row labels are."""


@dataclass(frozen=True, kw_only=True)
class Offer(Schema):
    """The columns that a source has. Of `sides` it has only its own row labels, if those are not among `columns`.

    Its `dtype` is that of all its numbers, if they have one that can be stored.
    """

    where: str
    """The file, for messages."""
    families: Mapping[str, Family] = field(default_factory=dict)
    """The columns of text, and in a table of text those of times."""
    side_types: Mapping[str, SideType] = field(default_factory=dict)
    """The columns that can only be side columns, with their types."""
    integers: Mapping[str, SideType] = field(default_factory=dict)
    """The columns of integers, with the types that they would have beside the array. With `dtype` it may be empty."""
    is_typed: bool = True
    """Whether the source knows its columns' types, as all but text do."""
    is_named: bool = True
    """Whether the columns have names. Without a header, options can give only positions."""
    vectors: Mapping[str, int] = field(default_factory=dict)
    """The columns whose cells hold several numbers, with how many."""
    sequence: tuple[int, ...] = ()
    """The order of a stored matrix's columns. Its side columns come last in `columns`, where positions pass them by."""

    sides_before_labels: int = 0

    def position_of(self, column: Column) -> int:
        width = len(self.columns) - (len(self.side_types) + len(self.families) if self.sequence else 0)
        return position_of(column, self.by_name if self.is_named else {}, width)

    def integer_type(self, name: str) -> SideType | None:
        if self.dtype is None or self.dtype.kind == "f":
            return self.integers.get(name)
        return SideType(self.dtype) if self.dtype == np.uint64 else INTEGERS

    def exact_type(self, name: str, is_label: bool) -> SideType:
        """The type that a column of a typed source has beside the array. Row labels are never floats."""
        if name in self.side_types or name in self.families or name in self.categories:
            return self.side_types.get(name, TEXT)
        return self.integer_type(name) or (INTEGERS if is_label else FLOATS)


class Vector(NamedTuple):
    """Where a column of vectors goes: of its `length` elements, `elements[i]` becomes the output's `columns[i]`."""

    length: int
    elements: list[int]
    columns: list[int]

    def wrong_length(self, length: int, row: int) -> Unfit:
        reason = f"this list has {counted(length, 'value')}, but the first has {self.length:,}"
        return Unfit(
            f"{reason}; pad the lists to one length, or keep them as text with side_columns", row, self.columns[0]
        )


@dataclass(frozen=True, kw_only=True)
class Plan(Schema):
    """The output's columns. A *place* is a position among the source's."""

    places: tuple[int, ...]
    side_places: tuple[int | None, ...] = ()
    """The place of each of `sides`, or None for row labels that are not among the source's columns."""
    elements: tuple[int | None, ...] = ()
    """For each column, which element of the vector at its place it is. Empty where nothing is expanded."""
    lengths: tuple[tuple[int, int], ...] = ()
    """The place and the length of each vector that is expanded."""
    left_out: tuple[str, ...] = ()
    unasked: frozenset[str] = frozenset()
    """The columns that get categories because their texts repeat."""
    given: tuple[str, ...] = ()
    """The columns whose categories were listed in `categorical`, and so cannot grow."""
    date_formats: Mapping[int, str] = field(default_factory=dict)
    """The places that are said to hold times, each with its format, which is empty for the usual spellings."""
    amounts: Mapping[int, int] = field(default_factory=dict)
    """For each place in the array that has amounts, the traits that their decorations may have."""
    verbatim_places: tuple[int, ...] = ()
    """Row labels to which `na_values` do not apply."""
    is_named: bool = True
    is_guarded: bool = False
    """Whether the apostrophe that our CSV puts before a formula is no part of a text, which `like` implies."""

    # What the evidence has yet to decide, which `roles.py` does.
    families: Mapping[int, Family] = field(default_factory=dict)
    like_types: Mapping[int, SideType] = field(default_factory=dict)
    like_units: Mapping[str, str] = field(default_factory=dict)
    is_free: bool = True
    """Whether the evidence may move columns at all, which `like` forbids."""
    picks_label: bool = False
    pinned: tuple[int, ...] = ()
    """The places that `side_columns` names, which therefore do not become the index."""
    moves_ids: bool = False
    """Whether integers that float64 does not hold leave the array."""

    # What it has said
    widening: tuple[int, ...] = ()
    """Places whose values float32 would change."""
    faulty: tuple[int, ...] = ()
    """The places with a cell that has been read, but is a fault after all."""
    remarks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A source may state its units at once, or show them in any later row. Either way they come as a new plan.
        require_same_units(self.units, self.like_units, "like")

    @property
    def sides_at(self) -> list[tuple[Side, int | None]]:
        return list(zip(self.sides, self.side_places, strict=True))

    @cached_property
    def label(self) -> int | None:
        """The place of the row labels. None where those, if any, are not among the source's columns."""
        return next((place for side, place in self.sides_at if side.key is None), None)

    @cached_property
    def place_array(self) -> Indices:
        return np.array(self.places, np.int64)

    @property
    def vectors(self) -> dict[int, Vector]:
        """The vectors that are expanded, by their place in the source."""
        vectors = {place: Vector(length, [], []) for place, length in self.lengths}
        for column, element in enumerate(self.elements):
            if element is not None:
                vectors[self.places[column]].elements.append(element)
                vectors[self.places[column]].columns.append(column)
        return vectors

    def name_at(self, place: int) -> str:
        return self._names_by_place[place]

    def side_type_at(self, place: int) -> SideType | None:
        return self._side_types.get(place)

    @cached_property
    def _side_types(self) -> dict[int | None, SideType]:
        return {place: side.type for side, place in self.sides_at}

    def provenance(self) -> dict[str, Any]:
        """What a matrix records of its plan."""
        widening = [name for place in self.widening[:_MOST_RECORDED] if (name := self._names_by_place.get(place))]
        return {"left_out": self.left_out} | ({"float64_for": widening} if widening else {})

    def stores_like(self, other: Plan) -> bool:
        """Whether rows that were stored by this plan are what the other would give."""
        fields = ("columns", "places", "categorical", "sides", "side_places", "dtype", "units")
        return all(getattr(self, name) == getattr(other, name) for name in fields)

    @cached_property
    def _names_by_place(self) -> dict[int | None, str]:
        sides = {place: side.key or name_of_labels(self.index_name) for side, place in self.sides_at}
        return {**dict(zip(self.places, self.columns, strict=True)), **sides}


class PlanRefusal(ValueError):
    """The source lacks what is wanted. Its `args` are the file and the reason."""

    def __str__(self) -> str:
        return ": ".join(self.args)


def position_of(column: Column, by_name: dict[str, int], width: int) -> int:
    """The position of a column that is given by name, by position, or by a position in digits, as on a command line."""
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        if not (column.isascii() and column.removeprefix("-").isdigit()):
            hint = f"there is no column {quoted(column)}: the table has no header, so give positions or names"
            raise ValueError(unknown_column(column, by_name) if by_name else hint)
    if not -width <= int(column) < width:
        raise ValueError(f"there is no column at position {column}: the table has {counted(width, 'column')}")
    return int(column) % width


# ---- The column planner: what becomes of each column of a source, by the read options and `like`.


def find_label(offer: Offer, options: ReadOptions, like: Schema | None) -> int | None:
    """The column of row labels, for a source that knows its own names."""
    if options.index_col == INFER:
        wants_label = like is not None and like.has_labels and not offer.has_labels
        return offer.by_name.get(like.index_name or "") if like and wants_label else None
    if options.index_col is None or (offer.has_labels and options.index_col == offer.index_name):
        return None
    usecols = options.resolved(offer.columns).usecols
    known = (it for it in usecols or () if it in offer.by_name or is_position(it))  # type: ignore[union-attr]
    used = sorted({position_of(it, offer.by_name, len(offer.columns)) for it in known})
    return label_position(options.index_col, used, offer.by_name, len(offer.columns))


def is_position(column: Column) -> bool:
    return str(column).removeprefix("-").isdigit()


def label_position(index_col: Column, used: Sequence[int], by_name: dict[str, int], width: int) -> int:
    """The column that `index_col` means. As in pandas, a position counts among the `used` columns, if there are any."""
    if not used or index_col in by_name or not is_position(index_col):
        return position_of(index_col, by_name, width)
    if not -len(used) <= int(index_col) < len(used):
        reason = f"index_col={index_col} counts among the usecols, which are {len(used):,}"
        raise ValueError(f"{reason}; give the column's name, or add it to usecols and count there")
    return used[int(index_col)]


def plan_columns(
    offer: Offer, label: int | None, options: ReadOptions, like: Schema | None, is_dtype_given: bool = False
) -> Plan:
    """Choose the columns, and settle what the options say of them. `roles.decide` does the rest."""
    options = options.resolved(offer.columns)
    lengths = vectors_to_expand(offer, label, options, like)
    if not lengths:
        return _Planner(offer, label, options, like).plan(is_dtype_given)
    flat, sources = flattened(offer, lengths)
    flat_label = None if label is None else sources.index((label, None))
    plan = _Planner(flat, flat_label, flattened_options(offer, options, sources), like).plan(is_dtype_given)
    places = tuple(sources[at][0] for at in plan.places)
    for at in (at for at in plan.side_places if at is not None and sources[at][1] is not None):
        raise PlanRefusal(
            offer.where, f"{quoted(flat.columns[at])} is an element of a list, so it cannot be a side column"
        )

    def by_place(by_column: Mapping[int, Any]) -> dict[int, Any]:
        return {sources[at][0]: value for at, value in by_column.items()}

    return replace(
        plan,
        places=places,
        side_places=tuple(None if at is None else sources[at][0] for at in plan.side_places),
        pinned=tuple(sources[at][0] for at in plan.pinned),
        verbatim_places=tuple(sources[at][0] for at in plan.verbatim_places),
        elements=tuple(sources[at][1] for at in plan.places),
        lengths=tuple((place, lengths[place]) for place in dict.fromkeys(places) if place in lengths),
        **{name: by_place(getattr(plan, name)) for name in ("families", "like_types", "date_formats")},  # type: ignore[arg-type]
    )


class _Planner:
    def __init__(self, offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> None:
        self._offer, self._label, self._options, self._like = offer, label, options, like
        self._names = names = offer.columns
        self._asked = self._positions(options.categorical_columns)
        self._given = {names[offer.position_of(column)]: texts for column, texts in options.given_categories.items()}
        self._exact = self._positions(options.side_column_names) | ({label} if label is not None else set())
        self._texts = self._positions(options.text_columns)
        self._formats = {offer.position_of(column): text for column, text in options.date_formats.items()}
        if options.parse_dates is True and label is not None:
            self._formats[label] = options.date_format if isinstance(options.date_format, str) else ""
        for at in sorted(self._asked & {*self._exact, *self._formats}):
            other = "index_col" if at == label else "side_columns" if at in self._exact else "parse_dates"
            raise ValueError(f"{quoted(names[at])} cannot be both {other} and categorical")
        self._like_types = {
            place: side.type
            for side in (like.sides if like else ())
            if (place := label if side.key is None else offer.by_name.get(side.key)) is not None
        }
        self._families: dict[int, Family] = {}

    def plan(self, is_dtype_given: bool) -> Plan:
        offer, label, like, names = self._offer, self._label, self._like, self._names
        kept = self._kept()
        named = (*offer.families, *offer.side_types) if like is None else ()
        beside = {*self._exact, *self._formats, *self._like_types, *map(offer.by_name.__getitem__, named)} - self._asked
        in_array = list(filterfalse(beside.__contains__, kept)) if beside else kept
        if like is None:
            places, left_out, before = in_array, [], self._counts_before(kept, beside)
            coded = sorted((self._asked | {offer.by_name[name] for name in offer.categories}).intersection(places))
            categories = {names[at]: self._given.get(names[at]) or offer.categories.get(names[at], ()) for at in coded}
        else:
            places, categories = self._of_like(like, in_array)
            left_out, before = [names[at] for at in in_array if names[at] not in like.by_name], {}
            for side in like.sides:
                if (place := label if side.key is None else offer.by_name.get(side.key)) is not None and place in kept:
                    before[place] = len(set(like.columns[: side.position]).intersection(names[it] for it in places))
            before |= {at: len(places) for at in kept if at in beside and at not in before}
        if label is not None and (like is None or label not in self._like_types):
            before = {label: 0} | {at: count for at, count in before.items() if at != label}
        sides: list[tuple[Side, int | None]] = [
            (Side(None if at == label else names[at], self._type_of(at), count), at) for at, count in before.items()
        ]
        if keeps_own := label is None and self._options.index_col is not None and offer.has_labels:
            own = offer.sides[0]._replace(position=min(offer.sides[0].position, len(places)))
            earlier = sum(side.position < own.position for side, _ in sides)
            sides.insert(
                max(earlier, min(offer.sides_before_labels, sum(side.position <= own.position for side, _ in sides))),
                (own, None),
            )
        if len(places) > MAX_COLUMNS:
            raise PlanRefusal(offer.where, TOO_WIDE)
        if not places and not self._families:
            raise PlanRefusal(offer.where, NO_NUMBERS if sides else "usecols and exclude leave no column")
        may_pick = self._options.index_col == INFER and like is None and not offer.sequence
        return Plan(
            tuple(map(names.__getitem__, places)),
            categories,
            tuple(side for side, _ in sides),
            names[label] if label is not None else offer.index_name if keeps_own else None,
            {name: unit for name, unit in offer.units.items() if offer.by_name.get(name) in kept},
            ordered=tuple(name for name in categories if name in self._given or name in (like or offer).ordered),
            numeric=tuple(filter(self._is_numeric, categories)),
            places=tuple(places),
            side_places=tuple(at for _, at in sides),
            left_out=tuple(left_out),
            given=tuple(name for name in categories if name in self._given),
            date_formats={
                at: self._formats.get(at, "") for at, it in self._families.items() if it is Family.ASKED_TIMES
            },
            verbatim_places=() if label is None or label in self._formats else (label,),
            is_named=offer.is_named,
            is_guarded=like is not None and not offer.is_typed,
            families=self._families,
            like_types=self._like_types,
            like_units=like.units if like else {},
            is_free=like is None,
            picks_label=may_pick and label is None and not keeps_own,
            pinned=tuple(self._exact),
            moves_ids=like is None and not is_dtype_given,
        )

    def _is_numeric(self, name: str) -> bool:
        """Whether a categorical column is not text in its source. In a table of text, only its cells can tell."""
        offer, known = self._offer, self._like or self._offer
        if name in known.categories:
            return name in known.numeric
        return not offer.is_typed or (name not in offer.families and name not in offer.side_types)

    def _positions(self, columns: Iterable[Column]) -> set[int]:
        return {self._offer.position_of(column) for column in columns}

    @cached_property
    def _done_without(self) -> set[Column]:
        """The columns of `like` that `exclude` names, and that the source lacks anyway."""
        like, offer = self._like, self._offer
        modelled = {*like.columns, *(side.key for side in like.sides)} if like and offer.is_named else set()
        return {name for name in self._options.exclude if name in modelled and name not in offer.by_name}

    def _kept(self) -> list[int]:
        """The places that `usecols` and `exclude` leave, in the source's order."""
        options, every = self._options, self._offer.sequence or range(len(self._names))
        dropped = self._positions(name for name in options.exclude if name not in self._done_without) - {self._label}
        if isinstance(options.usecols, tuple):
            used = {*self._positions(options.usecols), *self._asked, *self._exact, *self._formats}
            return list(filter((used - dropped).__contains__, every))
        return list(filterfalse(dropped.__contains__, every))

    @staticmethod
    def _counts_before(kept: list[int], beside: set[int]) -> dict[int, int]:
        """For each side column, how many columns of the array stand before it."""
        found = [(number, at) for number, at in enumerate(kept if beside else ()) if at in beside]
        return {at: number - earlier for earlier, (number, at) in enumerate(found)}

    def _of_like(self, like: Schema, available: list[int]) -> tuple[list[int], dict[str, tuple[str, ...]]]:
        offer, names = self._offer, self._names
        wanted = [name for name in like.columns if name not in self._done_without]
        if lacking := [name for name in wanted if name not in offer.by_name and self._options.usecols is None]:
            reason = f"the columns {listed(lacking)} of like are not here; list them in exclude to do without"
            raise PlanRefusal(offer.where, reason)
        is_available = set(available).__contains__
        places = [offer.by_name[name] for name in wanted if is_available(offer.by_name.get(name))]
        categories = {names[at]: like.categories[names[at]] for at in places if names[at] in like.categories}
        others = {*(names[at] for at in self._asked), *offer.categories, *offer.families, *offer.side_types}
        if fresh := [names[at] for at in places if names[at] in others and names[at] not in categories]:
            raise ValueError(f"{listed(fresh)} cannot be categorical, text or times, as it holds numbers in like")
        if other := [name for name, texts in categories.items() if self._given.get(name, tuple(texts)) != tuple(texts)]:
            raise ValueError(f"categorical gives {listed(other)} other categories than like has; leave one of them out")
        return places, categories

    def _type_of(self, at: int) -> SideType:
        """A side column's type. Where that is still open, it is text for now, and the column gets a family."""
        offer, name, like = self._offer, self._names[at], self._like_types.get(at)
        if at in self._texts or like == TEXT:
            return TEXT
        if name in offer.side_types and not (at in self._formats and offer.side_types[name] == TEXT):
            return offer.side_types[name]
        if at in self._formats or (like and like.dtype.kind == "M" and at != self._label):
            self._families[at] = Family.ASKED_TIMES
        elif at not in self._exact and like is None:
            self._families[at] = offer.families[name]
        elif offer.is_typed:
            return offer.exact_type(name, at == self._label)
        else:
            self._families[at] = Family.EXACT
        return TEXT


NO_NUMBERS = "no column of numbers or of categories is left"


# ---- Which vectors become columns.
#
# A column of vectors, such as a Parquet list, goes into `Offer.vectors` with its length, and into `families` as text,
# which is what it stays if an option takes it for something else. The source then reads `plan.vectors`: for each such
# place, its length and where its elements go. It must refuse a vector of another length.


def vectors_to_expand(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> dict[int, int]:
    """The lengths of the vectors that become columns, by their place in the source."""
    if not offer.vectors and not options.expand:
        return {}
    names = offer.columns

    def among(columns: Iterable[Column]) -> set[int]:
        known = (it for it in columns if it in offer.by_name or is_position(it))
        return {offer.position_of(column) for column in known}

    taken = {label, *among([*options.categorical_columns, *options.side_column_names])}
    chosen = {offer.position_of(column) for column in options.expand}
    for at in sorted(chosen):
        if at in taken:
            raise ValueError(
                f"{quoted(names[at])} cannot be both in expand and in index_col, categorical or side_columns"
            )
        if names[at] not in offer.vectors:
            raise PlanRefusal(offer.where, f"{quoted(names[at])} holds no vectors of numbers; take it out of expand")
    free = {offer.by_name[name] for name in offer.vectors} - taken
    if like is not None:
        stems = {name.rpartition(".")[0] for name in like.columns if name not in offer.by_name}
        chosen |= {at for at in free if names[at] in stems}
    elif isinstance(options.usecols, tuple):
        stems = {str(name).rpartition(".")[0] for name in options.usecols if name not in offer.by_name}
        chosen |= free & among([*options.usecols, *stems])
    else:
        chosen |= free - among(options.exclude)
    return {at: offer.vectors[names[at]] for at in sorted(chosen)}


def flattened(offer: Offer, lengths: Mapping[int, int]) -> tuple[Offer, Sequence[tuple[int, int | None]]]:
    """The offer with a column for each element, and the place and the element that each column stands for."""
    if len(offer.columns) + sum(lengths.values()) - len(lengths) > MAX_COLUMNS:
        raise PlanRefusal(offer.where, TOO_WIDE)
    sources: list[tuple[int, int | None]] = []
    for at in range(len(offer.columns)):
        sources += [(at, element) for element in range(lengths[at])] if at in lengths else [(at, None)]
    names = tuple(offer.columns[at] + ("" if it is None else f".{it}") for at, it in sources)
    for name, (at, element) in zip(names, sources, strict=True):
        if element is not None and name in offer.by_name:
            reason = f"{quoted(offer.columns[at])} cannot be expanded, as there is a column {quoted(name)} already"
            raise PlanRefusal(offer.where, f"{reason}; rename one of them")
    gone = {offer.columns[at] for at in lengths}
    families = {name: family for name, family in offer.families.items() if name not in gone}
    return replace(offer, columns=names, families=families), sources


def flattened_options(offer: Offer, options: ReadOptions, sources: Sequence[tuple[int, int | None]]) -> ReadOptions:
    """The options, for the columns of `flattened`."""
    spans: dict[int, list[int]] = {}
    for at, (place, _) in enumerate(sources):
        spans.setdefault(place, []).append(at)

    def moved(columns: Iterable[Column]) -> tuple[Column, ...]:
        """The flat columns that stand for these. An unknown name may be an element's, or one that only `like` has."""
        result: list[Column] = []
        for column in columns:
            is_other = offer.is_named and column not in offer.by_name and not is_position(column)
            result += [column] if is_other else spans[offer.position_of(column)]
        return tuple(result)

    given = options.given_categories
    return replace(
        options,
        usecols=moved((*options.usecols, *options.expand)) if isinstance(options.usecols, tuple) else None,
        exclude=moved(options.exclude),
        side_columns=tuple(
            (moved(it[:1])[0], it[1]) if isinstance(it, tuple) else moved([it])[0] for it in options.side_columns
        ),
        parse_dates=options.parse_dates if isinstance(options.parse_dates, bool) else moved(options.parse_dates),
        date_format=tuple((moved([it])[0], text) for it, text in options.date_formats.items()) or options.date_format,
        categorical=tuple(
            (moved([it])[0], given[it]) if it in given else moved([it])[0] for it in options.categorical_columns
        ),
    )


def is_even(lengths: Sequence[int]) -> bool:
    """Whether a column's first lists are vectors, so that one of another length is a fault, and not text."""
    others = len(lengths) - max(Counter(lengths).values(), default=0)
    return 20 * others <= len(lengths) or (others == 1 and len(lengths) > 5)


def usual_length(lengths: Sequence[int], is_asked: bool) -> int | None:
    """The length of a column's vectors, from those of its first lists. None if it is text, unless `expand` names it."""
    commonest = Counter(filter(None, lengths)).most_common(1)
    return commonest[0][0] if commonest and (is_asked or is_even(lengths)) else None
