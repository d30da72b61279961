"""The `cv` of a fit, as a Folding of its rows, and the alpha that it chooses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, at_least
from mmapmatrix._matrix.keys import positions
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.rows import RowList, RowMap
from mmapmatrix._matrix.scans.folding import Folding, random_folds
from mmapmatrix._matrix.scans.parts import ConsecutiveParts, Partition
from mmapmatrix._matrix.split_methods import Folds, folding_of
from mmapmatrix._matrix.view import View

_COMPARED_ROWS = 4096
_KINDS = "cv is a number of folds, matrix.folds(...), a splitter of scikit-learn's, or (train, valid) pairs"


@dataclass(frozen=True)
class Choice:
    alphas: Floats
    errors: Floats
    """Alphas × folds: the mean squared error on the validation rows. With no folds, there is one alpha."""

    @property
    def best(self) -> int:
        return int(self.errors.mean(axis=1).argmin()) if self.errors.size else 0

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.best])


def folding_for(cv: Any, view: View) -> Folding:
    """With no `cv` there is one part, and no fold."""
    if cv is None:
        return Folding(ConsecutiveParts(view, np.array([0, len(view)])), *np.empty((2, 0, 1), bool))
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(np.empty((len(view), 0)))
    if isinstance(cv, int | np.integer):
        return random_folds(view, at_least(2, cv, "cv"), None, seed=0)  # type: ignore[arg-type]
    if isinstance(cv, str | Matrix) or not isinstance(cv, Iterable):
        raise TypeError(f"{_KINDS}, not a {type(cv).__name__}")
    pairs: Any = cv if isinstance(cv, Folds) else list(cv)
    if not len(pairs):
        raise ValueError("cv has no folds")
    if not isinstance(cv, Folds) and not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise TypeError(f"{_KINDS}; put a single pair in a list")
    if (folding := folding_of(pairs)) is None:
        return _listed(pairs, view)
    _require_same_rows(folding.partition.view, view)
    return folding


def require_rows(fold: int, has_training: bool, has_validation: bool) -> None:
    if not (has_training and has_validation):
        raise ValueError(
            f"fold {fold} has no row to {'validate' if has_training else 'train'} on that has a target and some "
            "weight; leave such rows out with filter before making the folds, or make fewer"
        )


def _require_same_rows(folded: View, view: View) -> None:
    """The columns may differ. Folds of other data go by position, as scikit-learn's do."""
    is_same = len(folded) == len(view)
    if is_same and len(view) and set(folded.store.files[:1]) & set(view.store.files[:1]):
        some = np.linspace(0, len(view) - 1, _COMPARED_ROWS).astype(np.int64)
        is_same = np.array_equal(_row_numbers(folded, some), _row_numbers(view, some))
    if not is_same:
        raise ValueError(
            f"cv has folds of {len(folded):,} rows, which are not the {len(view):,} that are being fitted; "
            "call folds on the matrix that fit is given"
        )


def _row_numbers(view: View, positions: Indices) -> Indices:
    return view.store.opened_rows(view.rows.take(positions))


@dataclass(frozen=True, eq=False)
class _ListedParts(Partition):
    parts: Indices

    def parts_between(self, start: int, stop: int) -> Indices:
        return self.parts[start:stop]

    def positions_in(self, is_chosen: Mask) -> RowMap:
        return RowList(np.flatnonzero(is_chosen[self.parts]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.view, self.parts)  # only a cluster pickles it, and keeps nothing


def _listed(pairs: list[Any], view: View) -> Folding:
    """Any folds. Rows are in one part if every fold does the same with them."""
    sides = [_positions(side, view) for pair in pairs for side in pair]
    parts = np.zeros(len(view), np.int64)
    for side in sides:
        parts *= 2
        parts[side] += 1
        parts = (np.cumsum(np.bincount(parts) > 0) - 1)[parts]
    has_part = np.zeros((len(sides), parts.max(initial=0) + 1), bool)
    for at, side in enumerate(sides):
        has_part[at, parts[side]] = True
    return Folding(_ListedParts(view, parts), has_part[::2], has_part[1::2])


def _positions(side: Any, view: View) -> Indices:
    """`side` is a view of some of the rows, their positions, or a mask."""
    if isinstance(side, Matrix):
        ours, theirs = _row_numbers(view, np.arange(len(view))), side.row_numbers()
        order = np.argsort(ours)
        found = order[np.minimum(np.searchsorted(ours, theirs, sorter=order), len(ours) - 1)]
        if side._view.store.files[:1] != view.store.files[:1] or (ours[found] != theirs).any():
            raise ValueError(
                "a fold in cv has rows that the matrix lacks; make the folds from the one that fit is given"
            )
    else:
        picked = positions(side, len(view))
        found = picked.between(0, len(picked))
    if np.bincount(found).max(initial=0) > 1:
        raise ValueError(
            "a fold in cv has a row twice on one side; count a row more often with sample_weight"
        )
    return found
