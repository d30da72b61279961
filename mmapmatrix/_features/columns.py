"""Which columns are the features and the target."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import quoted
from mmapmatrix._store.rows import has_names, is_scalar, listed_if_set
from mmapmatrix._view.view import View

Columns = str | int | slice | Sequence[str | int]


_HOW_TO_JOIN = (
    "; to train on values of your own, make them columns with matrix.join(other), where other is a DataFrame "
    "or a named Series with the matrix's row labels, if it has any, and then give their names"
)


def column_names(view: View, key: Any, argument: str) -> str | list[str]:
    """The name of one column, or the names of several. `argument` is what the caller passed `key` as."""
    key = listed_if_set(key) if argument in ("exclude", "standardize") else key
    if _holds_values(view, key, is_target=argument == "target"):
        advice = _HOW_TO_JOIN if argument in ("target", "features") else ""
        raise ValueError(
            f"{argument} takes the names or positions of columns, but this {type(key).__name__} "
            f"holds values for {len(key):,} rows{advice}"
        )
    names = list(view.select(columns=key).names)
    return names[0] if is_scalar(key) else names


def _holds_values(view: View, key: Any, is_target: bool) -> bool:
    """Whether `key` is data, as scikit-learn's `y` is. Class numbers would pass for positions."""
    if is_scalar(key) or not hasattr(key, "__len__") or not len(key):
        return False
    if np.ndim(key) != 1:
        return np.ndim(key) > 1
    rows, width = view.shape
    items = np.asarray(key)
    has_one_a_row = len(items) == rows
    is_series = hasattr(key, "to_frame") and hasattr(key, "index")
    if has_names(key):
        has_repeats = len(set(items.tolist())) < len(items)
        return (has_repeats and has_one_a_row) or (is_series and not set(key) & set(view.by_name))
    if is_target and is_series and has_one_a_row and list(key.index) != list(view.names):
        return True
    if items.dtype == bool:
        return has_one_a_row and rows != width
    if items.dtype.kind not in "iu":
        return has_one_a_row or len(items) > width
    # Too many for targets: the values of all the rows, perhaps, given for a part of a split.
    if is_target and len(items) > width:
        return True
    try:
        return has_one_a_row and len(np.unique(view.places_of(items))) < rows
    except IndexError:
        return has_one_a_row


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def choose_columns(view: View, target: Any, features: Any) -> tuple[list[str], str | list[str] | None]:
    """The names of the features, by default all but the target, and the target's name or names."""
    target = None if target is None else column_names(view, target, "target")
    targets = set(as_list(target))
    others = [name for name in view.names if name not in targets]
    names = others if features is None else as_list(column_names(view, features, "features"))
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
