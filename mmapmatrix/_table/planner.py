"""The column planner: what becomes of each column of a source, by the read options and `like`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse

from mmapmatrix._base import Kind, Notice, counted, give, listed, quoted
from mmapmatrix._table.expanding import flattened, flattened_options, vectors_to_expand
from mmapmatrix._table.option_checks import INFER, Column
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.plan import TOO_WIDE, Offer, Plan, PlanRefusal, position_of
from mmapmatrix._table.schema import MAX_COLUMNS, Schema


def find_label(offer: Offer, options: ReadOptions, like: Schema | None) -> int | None:
    """The column of row labels, for a source that knows its own names."""
    if options.index_col == INFER:
        wants_label = like is not None and like.has_labels and not offer.has_labels
        return offer.by_name.get(like.index_name or "") if like and wants_label else None
    if options.index_col is None or (offer.has_labels and options.index_col == offer.index_name):
        return None
    return position_of(options.index_col, offer.by_name, len(offer.columns))


def plan_columns(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> Plan:
    """Choose the columns, and give a notice of those that are left out or expanded unasked."""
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
        text = (
            f"expanded the vectors of {listed(unasked)} into columns; list such a column in expand or exclude"
        )
        give(Notice(Kind.EXPANDED, text).at(offer.where))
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
    used = (
        sorted(positions(options.usecols) | asked)
        if isinstance(options.usecols, tuple)
        else range(len(names))
    )
    dropped = positions(name for name in options.exclude if name not in done_without) | {label}
    kept = list(filterfalse(dropped.__contains__, used))
    coded = asked | {offer.by_name[name] for name in offer.categories}

    if like is None:
        unfit = {offer.by_name[name] for name in (*offer.unusable, *offer.texts)} - asked
        left_out = [at for at in kept if at in unfit] if unfit and options.usecols is None else []
        places = sorted(set(kept) - set(left_out)) if left_out else kept
        coded &= set(places if coded else ())
        categories = {
            names[at]: given.get(names[at]) or offer.categories.get(names[at], ()) for at in sorted(coded)
        }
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
            raise ValueError(
                f"categorical gives {listed(other)} other categories than like has; leave one of them out"
            )
        why, vectors = "that like does not have: {}", []

    _refuse_unusable(offer, places, has_others=bool(left_out) or label is not None)
    left_names = tuple(names[at] for at in left_out)
    if left_names:
        text = f"left out {counted(len(left_names), 'column')} {why.format(listed(left_names))}"
        if vectors:
            how = (
                f"pass expand={[*options.expand, *vectors[:6]]}"
                if offer.is_named
                else "give their positions in expand"
            )
            text += f". To make columns of the vectors in {listed(vectors)}, {how}"
        give(Notice(Kind.COLUMNS_LEFT_OUT, text).at(offer.where))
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
