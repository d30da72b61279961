"""The column planner: what becomes of each column of a source, by the read options and `like`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from mmapmatrix._base import DType, Kind, Notice, counted, give, listed, quoted, unknown_column
from mmapmatrix._pickles import Portable
from mmapmatrix._table.option_checks import INFER, Column
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema


@dataclass(frozen=True, kw_only=True)
class Offer(Schema):
    """What a source has. `has_labels` is about labels of its own, which are not among `columns`."""

    where: str
    """The file, for messages."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """The columns that hold neither numbers nor categories, with their types."""
    texts: Collection[str] = ()
    """The columns that hold words, which become categories only on request."""
    doubles: Collection[str] = ()
    """The columns whose fractions have more digits than float32."""
    dtype: DType | None = None
    """That of all the columns, if they have one that can be stored."""
    is_named: bool = True
    """Without a header, options can give only positions."""


@dataclass(frozen=True)
class Plan(Schema, Portable):
    """The output's columns. `places` and `label` are positions among the source's."""

    places: tuple[int, ...]
    label: int | None
    """None where the labels, if any, are the source's own."""
    is_fixed: bool = False
    """Whether `categories` are those of `like`, and so cannot grow."""
    left_out: tuple[str, ...] = ()
    unasked: tuple[str, ...] = ()
    """The columns that get new categories although no option asked for it."""


class PlanRefusal(ValueError):
    """The source lacks what is wanted. Its `args` are the file and the reason."""

    def __str__(self) -> str:
        return ": ".join(self.args)


def position_of(column: Column, by_name: dict[str, int], width: int) -> int:
    """A name, a position, or a position in digits, as a command line gives it."""
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        if not (column.isascii() and column.removeprefix("-").isdigit()):
            hint = f"there is no column {quoted(column)}: the table has no header, so give positions or names"
            raise ValueError(unknown_column(column, by_name) if by_name else hint)
    if not -width <= int(column) < width:
        raise ValueError(f"there is no column at position {column}: the table has {counted(width, 'column')}")
    return int(column) % width


def find_label(offer: Offer, options: ReadOptions, like: Schema | None) -> int | None:
    """The column of row labels, for a source that knows its own names."""
    if options.index_col == INFER:
        wants_label = like is not None and like.has_labels and not offer.has_labels
        return offer.by_name.get(like.index_name or "") if like and wants_label else None
    if options.index_col is None or (offer.has_labels and options.index_col == offer.index_name):
        return None
    return position_of(options.index_col, offer.by_name, len(offer.columns))


def plan_columns(offer: Offer, label: int | None, options: ReadOptions, like: Schema | None) -> Plan:
    """Choose the columns, and give a notice of those that are left out unasked."""
    names = offer.columns

    def positions(columns: Iterable[Column]) -> set[int]:
        return {
            position_of(column, offer.by_name if offer.is_named else {}, len(names)) for column in columns
        }

    modelled = set(like.columns) if like else set()
    absent = {name for name in modelled.intersection(options.exclude) if name not in offer.by_name}
    done_without = absent if offer.is_named else set()
    asked = positions(options.categorical)
    if label is not None and label in asked:
        raise ValueError(f"{quoted(names[label])} cannot be both index_col and categorical")
    used = set(range(len(names))) if options.usecols is None else positions(options.usecols) | asked
    kept = sorted(used - positions(name for name in options.exclude if name not in done_without) - {label})
    coded = asked | {offer.by_name[name] for name in offer.categories}

    if like is None:
        unfit = {offer.by_name[name] for name in (*offer.unusable, *offer.texts)} - asked
        left_out = [at for at in kept if at in unfit] if unfit and options.usecols is None else []
        places = sorted(set(kept) - set(left_out)) if left_out else kept
        coded &= set(places if coded else ())
        categories = {names[at]: offer.categories.get(names[at], ()) for at in sorted(coded)}
        why = (_TEXT_LEFT_OUT if offer.texts else _UNUSABLE_LEFT_OUT) + ", or list it in exclude"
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
        why = "that like does not have: {}"

    _refuse_unusable(offer, places, has_others=bool(left_out) or label is not None)
    left_names = tuple(names[at] for at in left_out)
    if left_names:
        text = f"left out {counted(len(left_names), 'column')} {why.format(listed(left_names))}"
        give(Notice(Kind.COLUMNS_LEFT_OUT, text).at(offer.where))
    has_labels = label is not None or (options.index_col is not None and offer.has_labels)
    return Plan(
        columns=tuple([names[at] for at in places]),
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
    )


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
        raise PlanRefusal(offer.where, f"the table has over {MAX_COLUMNS:,} columns, which is the limit")
    if not places:
        remedy = "; check sep, or name the columns of text in categorical" if offer.texts else ""
        reason = "no column of numbers is left" if has_others else "usecols and exclude leave no column"
        raise PlanRefusal(offer.where, reason + remedy * has_others)
