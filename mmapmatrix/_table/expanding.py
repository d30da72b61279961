"""Which vectors become columns.

A column of vectors, such as a Parquet list, goes into `Offer.vectors` with its length, and into `unusable`
or `texts` as well, which is what it stays unless it is expanded. The planner expands it where `expand`,
`usecols` or `like` asks for it, or where no other column would be left. The source then reads
`plan.vectors`: for each such place, its length and where its elements go. It must refuse a vector of another
length. The other columns are those whose `plan.places` entry is not in `plan.vectors`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mmapmatrix._base import quoted
from mmapmatrix._table.option_checks import Column
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.plan import TOO_WIDE, Offer, PlanRefusal
from mmapmatrix._table.schema import MAX_COLUMNS, Schema


def vectors_to_expand(
    offer: Offer, label: int | None, options: ReadOptions, like: Schema | None
) -> dict[int, int]:
    """Their lengths, by place."""
    if not offer.vectors and not options.expand:
        return {}
    names = offer.columns
    taken = {label, *(offer.position_of(column) for column in options.categorical_columns)}
    chosen = {offer.position_of(column) for column in options.expand}
    for at in sorted(chosen):
        if at in taken:
            raise ValueError(f"{quoted(names[at])} cannot be both in expand and in index_col or categorical")
        if names[at] not in offer.vectors:
            raise PlanRefusal(
                offer.where, f"{quoted(names[at])} holds no vectors of numbers; take it out of expand"
            )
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
            reason = (
                f"{quoted(offer.columns[at])} cannot be expanded, as there is a column {quoted(name)} already"
            )
            raise PlanRefusal(offer.where, f"{reason}; rename one of them")
    gone = {offer.columns[at] for at in lengths}
    flat = replace(
        offer,
        columns=names,
        unusable={name: kind for name, kind in offer.unusable.items() if name not in gone},
        texts=[name for name in offer.texts if name not in gone],
    )
    return flat, sources


def flattened_options(
    offer: Offer, options: ReadOptions, sources: Sequence[tuple[int, int | None]]
) -> ReadOptions:
    """The options, for the columns of `flattened`."""
    spans: dict[int, list[int]] = {}
    for at, (place, _) in enumerate(sources):
        spans.setdefault(place, []).append(at)

    def moved(columns: Iterable[Column]) -> tuple[Column, ...]:
        """The same among the flat columns. Any other name may be an element's, or one that only `like` has."""
        result: list[Column] = []
        for column in columns:
            is_other = (
                offer.is_named and column not in offer.by_name and not str(column).lstrip("-").isdigit()
            )
            result += [column] if is_other else spans[offer.position_of(column)]
        return tuple(result)

    given = options.given_categories
    return replace(
        options,
        usecols=moved((*options.usecols, *options.expand)) if isinstance(options.usecols, tuple) else None,
        exclude=moved(options.exclude),
        categorical=tuple(
            (moved([it])[0], given[it]) if it in given else moved([it])[0]
            for it in options.categorical_columns
        ),
    )
