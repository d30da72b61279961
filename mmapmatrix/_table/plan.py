"""The column planner: what a source offers, and the plan that it gets back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import NamedTuple

from mmapmatrix._base import DType, WarningKind, WarningRecord, counted, emit, listed, quoted, unknown_column
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.options import INFER, Column, ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema

TOO_WIDE = f"the table has over {MAX_COLUMNS:,} columns, which is the limit"


@dataclass(frozen=True, kw_only=True)
class Offer(Schema):
    """The columns that a source has. `has_labels` is about labels of its own, which are not among `columns`."""

    where: str
    """The file, for messages."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """The columns that hold neither numbers nor categories, with their types."""
    texts: Collection[str] = ()
    """The columns that hold words, which become categories only on request."""
    dtype: DType | None = None
    """The dtype of all the columns, if they have one that can be stored."""
    is_named: bool = True
    """Whether the columns have names. Without a header, options can give only positions."""
    vectors: Mapping[str, int] = field(default_factory=dict)
    """The columns whose cells hold several numbers, with how many."""
    only_as_vectors: Collection[str] = ()
    """The columns of vectors that are expanded unasked, as they cannot pass for text."""

    def position_of(self, column: Column) -> int:
        return position_of(column, self.by_name if self.is_named else {}, len(self.columns))


class Vector(NamedTuple):
    """Where a column of vectors goes: of its `length` elements, `elements[i]` becomes the output's `columns[i]`."""

    length: int
    elements: list[int]
    columns: list[int]

    def wrong_length(self, length: int, row: int) -> Unfit:
        reason = f"this list has {counted(length, 'value')}, but the first has {self.length:,}"
        return Unfit(f"{reason}; pad the lists to one length, or list their column in exclude", row, self.columns[0])


@dataclass(frozen=True)
class Plan(Schema):
    """The output's columns. `places` and `label` are positions among the source's."""

    places: tuple[int, ...]
    label: int | None
    """The source's column of row labels. None where the labels, if any, are not among its columns."""
    is_fixed: bool = False
    """Whether `categories` are those of `like`, and so cannot grow."""
    left_out: tuple[str, ...] = ()
    unasked: tuple[str, ...] = ()
    """The columns that get new categories although no option asked for it."""
    given: tuple[str, ...] = ()
    """The columns whose categories were listed in `categorical`."""
    elements: tuple[int | None, ...] = ()
    """For each column, which element of the vector at its place it is. Empty where nothing is expanded."""
    lengths: tuple[tuple[int, int], ...] = ()
    """The place and the length of each vector that is expanded."""

    @property
    def vectors(self) -> dict[int, Vector]:
        """The vectors that are expanded, by their place in the source."""
        vectors = {place: Vector(length, [], []) for place, length in self.lengths}
        for column, element in enumerate(self.elements):
            if element is not None:
                vectors[self.places[column]].elements.append(element)
                vectors[self.places[column]].columns.append(column)
        return vectors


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
    return position_of(options.index_col, offer.by_name, len(offer.columns))


def plan_columns(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> Plan:
    """Choose the columns, and give a warning of those that are left out or expanded unasked."""
    options = options.resolved(offer.columns)
    lengths = vectors_to_expand(offer, label, options, like)
    if not lengths:
        return _plan(offer, label, options, like)
    flat, sources = flattened(offer, lengths)
    flat_label = None if label is None else sources.index((label, None))
    plan = _plan(flat, flat_label, flattened_options(offer, options, sources), like)
    places = tuple(sources[at][0] for at in plan.places)
    kept = [(place, lengths[place]) for place in dict.fromkeys(places) if place in lengths]
    asked = {offer.position_of(column) for column in options.expand}
    if unasked := [offer.columns[place] for place, _ in kept if place not in asked and like is None]:
        text = f"expanded the vectors of {listed(unasked)} into columns; list such a column in expand or exclude"
        emit(WarningRecord(WarningKind.EXPANDED, text).at(offer.where))
    elements = tuple(sources[at][1] for at in plan.places)
    return replace(plan, places=places, label=label, elements=elements, lengths=tuple(kept))


def _plan(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> Plan:
    names = offer.columns

    def positions(columns: Iterable[Column]) -> set[int]:
        return {offer.position_of(column) for column in columns}

    modelled = set(like.columns) if like else set()
    absent = {name for name in modelled.intersection(options.exclude) if name not in offer.by_name}
    done_without = absent if offer.is_named else set()
    asked = positions(options.categorical_columns)
    given = {names[offer.position_of(column)]: texts for column, texts in options.given_categories.items()}
    if label is not None and label in asked:
        raise ValueError(f"{quoted(names[label])} cannot be both index_col and categorical")
    used = sorted(positions(options.usecols) | asked) if isinstance(options.usecols, tuple) else range(len(names))
    dropped = positions(name for name in options.exclude if name not in done_without) | {label}
    kept = list(filterfalse(dropped.__contains__, used))
    coded = asked | {offer.by_name[name] for name in offer.categories}

    if like is None:
        unfit = {offer.by_name[name] for name in (*offer.unusable, *offer.texts)} - asked
        left_out = [at for at in kept if at in unfit] if unfit and options.usecols is None else []
        places = sorted(set(kept) - set(left_out)) if left_out else kept
        coded &= set(places if coded else ())
        categories = {names[at]: given.get(names[at]) or offer.categories.get(names[at], ()) for at in sorted(coded)}
        why = (_TEXT_LEFT_OUT if offer.texts else _UNUSABLE_LEFT_OUT) + ", or list it in exclude"
        vectors = [names[at] for at in left_out if names[at] in offer.vectors]
    else:
        wanted = [name for name in like.columns if name not in done_without]
        if lacking := [name for name in wanted if name not in offer.by_name and options.usecols is None]:
            reason = f"the columns {listed(lacking)} of like are not here; list them in exclude to do without"
            raise PlanRefusal(offer.where, reason)
        left_out, available = [at for at in kept if names[at] not in modelled], set(kept)
        places = [offer.by_name[name] for name in wanted if offer.by_name.get(name) in available]
        categories = {names[at]: like.categories[names[at]] for at in places if names[at] in like.categories}
        if fresh := [names[at] for at in places if at in coded and names[at] not in categories]:
            raise ValueError(f"{listed(fresh)} cannot be categorical, as it holds numbers in like")
        if other := [name for name in categories if name in given and given[name] != tuple(categories[name])]:
            raise ValueError(f"categorical gives {listed(other)} other categories than like has; leave one of them out")
        why, vectors = "that like does not have: {}", []

    _refuse_unusable(offer, places, has_others=bool(left_out) or label is not None)
    left_names = tuple(names[at] for at in left_out)
    if left_names:
        text = f"left out {counted(len(left_names), 'column')} {why.format(listed(left_names))}"
        if vectors:
            how = (
                f"pass expand={[*options.expand, *vectors[:6]]}" if offer.is_named else "give their positions in expand"
            )
            text += f". To make columns of the vectors in {listed(vectors)}, {how}"
        emit(WarningRecord(WarningKind.COLUMNS_LEFT_OUT, text).at(offer.where))
    has_labels = label is not None or (options.index_col is not None and offer.has_labels)
    return Plan(
        columns=tuple(map(names.__getitem__, places)),
        categories=categories,
        has_labels=has_labels,
        index_name=names[label] if label is not None else offer.index_name if has_labels else None,
        places=tuple(places),
        label=label,
        is_fixed=like is not None,
        left_out=left_names,
        unasked=tuple(
            name for name, known in categories.items() if not (like or known or offer.by_name[name] in asked)
        ),
        given=tuple(name for name in categories if name in given),
    )


NO_NUMBERS = "no column of numbers is left"
_TEXT_LEFT_OUT = "of text: {}; keep one as codes with categorical or as row labels with index_col"
_UNUSABLE_LEFT_OUT = "of neither numbers nor text: {}; keep one as row labels with index_col"


def _refuse_unusable(offer: Offer, places: list[int], has_others: bool) -> None:
    kept = {offer.columns[at] for at in places} if offer.unusable else ()
    for name in (name for name in offer.unusable if name in kept):
        raise PlanRefusal(
            offer.where,
            f"{quoted(name)} is of type {offer.unusable[name]}, which is neither numbers nor text; "
            "list it in exclude, or make it the row labels with index_col",
        )
    if len(places) > MAX_COLUMNS:
        raise PlanRefusal(offer.where, TOO_WIDE)
    if not places:
        raise PlanRefusal(offer.where, NO_NUMBERS if has_others else "usecols and exclude leave no column")


# ---- Which vectors become columns.
#
# A column of vectors, such as a Parquet list, goes into `Offer.vectors` with its length, and into `unusable`
# or `texts` as well, which is what it stays unless it is expanded. The planner expands it where `expand`,
# `usecols` or `like` asks for it, or where no other column would be left. The source then reads
# `plan.vectors`: for each such place, its length and where its elements go. It must refuse a vector of another
# length. The other columns are those whose `plan.places` entry is not in `plan.vectors`.


def vectors_to_expand(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> dict[int, int]:
    """The lengths of the vectors that become columns, by their place in the source."""
    if not offer.vectors and not options.expand:
        return {}
    names = offer.columns
    taken = {label, *(offer.position_of(column) for column in options.categorical_columns)}
    chosen = {offer.position_of(column) for column in options.expand}
    for at in sorted(chosen):
        if at in taken:
            raise ValueError(f"{quoted(names[at])} cannot be both in expand and in index_col or categorical")
        if names[at] not in offer.vectors:
            raise PlanRefusal(offer.where, f"{quoted(names[at])} holds no vectors of numbers; take it out of expand")
    free = {offer.by_name[name] for name in offer.vectors} - taken

    def among(columns: Iterable[Column]) -> set[int]:
        known = (it for it in columns if it in offer.by_name or str(it).lstrip("-").isdigit())
        return {offer.position_of(column) for column in known}

    if like is not None:
        stems = {name.rpartition(".")[0] for name in like.columns if name not in offer.by_name}
        chosen |= {at for at in free if names[at] in stems}
    elif isinstance(options.usecols, tuple):
        stems = {str(name).rpartition(".")[0] for name in options.usecols if name not in offer.by_name}
        chosen |= free & among([*options.usecols, *stems])
    else:
        chosen |= {at for at in free if names[at] in offer.only_as_vectors}
        unfit = {offer.by_name[name] for name in (*offer.unusable, *offer.texts)} - taken
        if not chosen and len(unfit | among(options.exclude) | ({label} - {None})) == len(names):
            chosen = free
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
    flat = replace(
        offer,
        columns=names,
        unusable={name: kind for name, kind in offer.unusable.items() if name not in gone},
        texts=[name for name in offer.texts if name not in gone],
    )
    return flat, sources


def flattened_options(offer: Offer, options: ReadOptions, sources: Sequence[tuple[int, int | None]]) -> ReadOptions:
    """The options, for the columns of `flattened`."""
    spans: dict[int, list[int]] = {}
    for at, (place, _) in enumerate(sources):
        spans.setdefault(place, []).append(at)

    def moved(columns: Iterable[Column]) -> tuple[Column, ...]:
        """The flat columns that stand for these. An unknown name may be an element's, or one that only `like` has."""
        result: list[Column] = []
        for column in columns:
            is_other = offer.is_named and column not in offer.by_name and not str(column).lstrip("-").isdigit()
            result += [column] if is_other else spans[offer.position_of(column)]
        return tuple(result)

    given = options.given_categories
    return replace(
        options,
        usecols=moved((*options.usecols, *options.expand)) if isinstance(options.usecols, tuple) else None,
        exclude=moved(options.exclude),
        categorical=tuple(
            (moved([it])[0], given[it]) if it in given else moved([it])[0] for it in options.categorical_columns
        ),
    )
