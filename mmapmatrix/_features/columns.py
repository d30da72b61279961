"""Which columns are the features and the target."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from mmapmatrix._base import quoted
from mmapmatrix._matrix.keys import is_scalar
from mmapmatrix._matrix.view import View

Columns = str | int | slice | Sequence[str | int]


def column_names(view: View, key: Any) -> str | list[str]:
    """The name of one column, or the names of several."""
    names = list(view.select(columns=key).names)
    return names[0] if is_scalar(key) else names


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def choose_columns(view: View, target: Any, features: Any) -> tuple[list[str], str | list[str] | None]:
    """The names of the features, by default all but the target, and the target's name or names."""
    target = None if target is None else column_names(view, target)
    targets = set(as_list(target))
    others = [name for name in view.names if name not in targets]
    names = others if features is None else as_list(column_names(view, features))
    if not names or target == []:
        raise ValueError("there must be at least one feature, and a list of targets cannot be empty")
    return names, target


def require_same_kinds(names: Iterable[str], trained: Collection[str], view: View) -> None:
    """`trained` are the columns that had categories in training."""
    for name in (name for name in names if (name in trained) != (name in view.categories)):
        then, now = ("categorical", "numeric") if name in trained else ("numeric", "categorical")
        raise ValueError(
            f"{quoted(name)} was {then} in training, but is {now} here, and a column that is categorical in only one "
            "of them cannot be matched; convert this data with like= the training matrix"
        )
