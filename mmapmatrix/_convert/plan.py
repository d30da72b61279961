"""What becomes of each column of a source that knows its own names and types."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import counted, listed, notify, quoted
from mmapmatrix._text.columns import position_of
from mmapmatrix._text.options import INFER, Column, ReadOptions

OPTIONS = ("usecols", "exclude", "nrows", "index_col", "categorical")
"""The read options that are not about text."""


@dataclass(frozen=True)
class Offer:
    """What a source has."""

    where: str
    names: Sequence[str]
    categories: Mapping[str, tuple[str, ...]]
    """Empty for a column whose categories show only as it is read."""
    has_labels: bool
    index_name: str | None
    unusable: Mapping[str, str] = field(default_factory=dict)
    """The columns that are neither numbers nor categories, with their types."""
    doubles: Collection[str] = ()
    """The columns whose fractions have more digits than float32."""


@dataclass(frozen=True)
class Plan:
    """The output's columns. `places` and `label` are positions among the source's."""

    columns: tuple[str, ...]
    places: tuple[int, ...]
    categories: Mapping[str, tuple[str, ...]]
    is_fixed: bool
    """Whether `categories` are like's, and so cannot grow."""
    has_labels: bool
    label: int | None
    """None where the labels, if any, are the source's own."""
    index_name: str | None
    left_out: tuple[str, ...]
    doubles: tuple[str, ...]
    unasked: tuple[str, ...]
    """The columns with categories that neither categorical nor like asked for."""


def plan_columns(offer: Offer, options: ReadOptions, like: Matrix | None) -> Plan:
    """Choose the columns as the same options would in text, and give notice of those left out unasked."""
    names = offer.names
    by_name = {name: at for at, name in reversed(list(enumerate(names)))}

    def positions(columns: Iterable[Column]) -> set[int]:
        return {position_of(column, by_name, len(names)) for column in columns}

    is_own_index = options.index_col == INFER or (offer.has_labels and options.index_col == offer.index_name)
    label = None
    if options.index_col is not None and not is_own_index:
        label = positions([options.index_col]).pop()
    elif options.index_col == INFER and not offer.has_labels and like is not None and like.index is not None:
        label = by_name.get(like.index.name or "")
    has_labels = label is not None or (options.index_col is not None and offer.has_labels)

    modelled = set(like.columns) if like is not None else set()
    done_without = {name for name in options.exclude if name in modelled and name not in by_name}
    categorical = positions(options.categorical)
    if label is not None and label in categorical:
        raise ValueError(f"{quoted(names[label])} cannot be both index_col and categorical")
    used = set(range(len(names))) if options.usecols is None else positions(options.usecols) | categorical
    excluded = positions(name for name in options.exclude if name not in done_without)
    kept = sorted(used - excluded - {label})

    if like is None:
        is_unasked = options.usecols is None
        left_out = [at for at in kept if is_unasked and names[at] in offer.unusable and at not in categorical]
        places = sorted(set(kept) - set(left_out))
        categories = {
            names[at]: offer.categories.get(names[at], ())
            for at in places
            if at in categorical or names[at] in offer.categories
        }
        reason = "of neither numbers nor text"
        remedy = "; keep one as row labels with index_col, or list it in exclude"
    else:
        wanted = [name for name in like.columns if name not in done_without]
        if absent := [name for name in wanted if name not in by_name and options.usecols is None]:
            raise ValueError(
                f"{offer.where}: the columns {listed(absent)} of like are not here; list them in exclude to do without"
            )
        left_out = [at for at in kept if names[at] not in modelled]
        available = set(kept)
        places = [by_name[name] for name in wanted if by_name.get(name) in available]
        known = like.categories
        categories = {names[at]: known[names[at]] for at in places if names[at] in known}
        coded = (names[at] for at in places if at in categorical or names[at] in offer.categories)
        if fresh := [name for name in coded if name not in known]:
            raise ValueError(f"{listed(fresh)} cannot be categorical, as it holds numbers in like")
        reason, remedy = "that like does not have", ""

    for name in (names[at] for at in places if names[at] in offer.unusable):
        raise ValueError(
            f"{offer.where}: {quoted(name)} is of type {offer.unusable[name]}, which is neither numbers nor text; "
            "list it in exclude, or make it the row labels with index_col"
        )
    if not places:
        raise ValueError(f"{offer.where}: no column of numbers or categories is left")
    left_names = tuple(names[at] for at in left_out)
    if left_names:
        notify(
            f"{offer.where}: left out {counted(len(left_names), 'column')} {reason}: {listed(left_names)}{remedy}"
        )
    return Plan(
        columns=tuple(names[at] for at in places),
        places=tuple(places),
        categories=categories,
        is_fixed=like is not None,
        has_labels=has_labels,
        label=label,
        index_name=names[label] if label is not None else offer.index_name if has_labels else None,
        left_out=left_names,
        unasked=tuple(name for name in categories if like is None and by_name[name] not in categorical),
        doubles=tuple(
            names[at] for at in places if names[at] in offer.doubles and names[at] not in categories
        ),
    )


def note_lost_digits(doubles: Sequence[str], is_default_dtype: bool) -> None:
    """A copy is taken to be exact, so it says when the default dtype makes it less."""
    if doubles and is_default_dtype:
        notify(
            f"the values of {listed(doubles)} are rounded to float32, which keeps about 7 digits; "
            "pass dtype='float64' to keep them all, or dtype='float32' to accept that"
        )
