"""Keeping validation rows apart from training rows: holding some out, and refusing those that training has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from mmapmatrix._base import Array, counted, listed, printable, unknown_column
from mmapmatrix._models.overlap import is_copy, shared_rows
from mmapmatrix._view.groups import shared_groups
from mmapmatrix._view.splits import past_and_future, share_a_file, split_rows
from mmapmatrix._view.view import View


def hold_out(view: View, share: float, seed: int, takes_latest: bool) -> tuple[View, View]:
    """The rows to train on, and a share of the rows that are the latest or else random."""
    kept, held = split_rows(view.rows, (1 - share, share), seed, random=not takes_latest)
    if takes_latest and len(kept) and len(held):
        return past_and_future(view, len(held))
    return view.with_rows(kept), view.with_rows(held)


@contextmanager
def cutting_by_time(way_on: str) -> Iterator[None]:
    """Add to an error about the rows' times why they matter here, and how the caller does without them."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"validation takes the latest rows, but {error}; or {way_on}") from None


def refuse_overlap(train: View, valid: View) -> None:
    """Refuse validation rows that are training rows, of the same file or of a copy."""
    count, first = shared_rows(train, valid)
    if count:
        _refuse(f"{counted(count, 'training row')}, such as row {first:,}")
    if not share_a_file(train, valid) and is_copy(train, valid):
        _refuse("a copy of the training rows")


def refuse_shared_memory(train: Any, valid: Any) -> None:
    """Refuse an array or a DataFrame with rows of another. Those are in no file, so `refuse_overlap` cannot tell."""
    count = 0
    if hasattr(train, "iloc") and hasattr(valid, "iloc") and train.index.is_unique and valid.index.is_unique:
        labels, names = train.index.intersection(valid.index), train.columns.intersection(valid.columns)
        # Unrelated frames share the labels 0, 1, ..., but not the values in all of those rows.
        count = len(labels) * (len(names) > 0 and train.loc[labels, names].equals(valid.loc[labels, names]))
    elif isinstance(train, np.ndarray) and isinstance(valid, np.ndarray) and np.may_share_memory(train, valid):
        count = int(np.isin(_addresses(train), _addresses(valid)).sum())
    if count:
        _refuse(counted(count, "training row"))


def refuse_shared_groups(train: View, valid: View, names: list[str]) -> None:
    for name in (name for name in names if name not in valid.by_name and not valid.is_side(name)):
        raise KeyError(f"the validation rows need their groups too, but {unknown_column(name, valid.names)}")
    if len(train) and len(valid) and (count := len((shared := shared_groups(train, valid, names))[0])):
        first = (texts.take(np.array([0]))[0] for texts in shared)
        example = printable(", ".join(f"{name}={text}" for name, text in zip(names, first, strict=True)))
        raise ValueError(
            f"the training and the validation rows share {counted(count, 'group')} by {listed(names)}, such "
            f"as {example}, which would flatter the model; take both from one split by those groups"
        )


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"the validation rows include {what}, so their error would flatter the model; "
        "take both from one call of split or folds"
    )


def _addresses(rows: Array) -> Array:
    return np.asarray(rows.__array_interface__["data"][0] + rows.strides[0] * np.arange(len(rows)))
