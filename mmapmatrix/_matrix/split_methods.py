"""The methods of `Matrix` that cut it up for training and validation."""

import operator
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np

from mmapmatrix._base import at_least
from mmapmatrix._base.checks import boolean, whole_number
from mmapmatrix._matrix.split import shares_of, split_rows
from mmapmatrix._matrix.view import View
from mmapmatrix._pickles import pickled_as

if TYPE_CHECKING:
    from mmapmatrix._matrix.scans.folding import Folding

Groups = str | int | Sequence[str | int]
Side = TypeVar("Side", bound="SplitMethods")


class SplitMethods:
    """All give views, in which the rows keep their order."""

    _fold: "tuple[Folding, int, bool] | None" = None
    """For a side of a fold: the folds, its number among them, and whether this side validates."""

    @property
    @abstractmethod
    def _view(self) -> View: ...

    @classmethod
    @abstractmethod
    def _face_of(cls, view: View) -> Any:
        """The `Matrix` of a view."""

    def split(
        self, *fractions: float, seed: int = 0, random: bool = True, groups: Groups | None = None
    ) -> tuple[Self, ...]:
        """Views that have each row once between them. The rows keep their order within each.

        Args:
            fractions: The share of the rows for each view. They add up to 1.
            seed: The same seed gives the same views, in every release.
            random: False cuts by position instead, as for a time series, or along the sorted groups.
            groups: A column, the name of the row labels, or a list of them. Rows that agree in them go to
                one view, so the shares are as near as whole groups allow.

        >>> train, valid = mm.open("homes.npy").split(0.75, 0.25)
        >>> len(train), len(valid)
        (3, 1)
        >>> [list(part.index) for part in mm.open("homes.npy").split(0.5, 0.5, groups="city", random=False)]
        [['a', 'c'], ['b', 'd']]
        """
        view, random = self._view, boolean(random, "random")
        seed = whole_number(seed, "seed") if random else 0
        if groups is None:
            views = [view.with_rows(rows) for rows in split_rows(view.rows, fractions, seed, random)]
        else:
            from mmapmatrix._matrix.scans.groups import group_columns  # late, for a quick start
            from mmapmatrix._matrix.scans.parts import share_groups

            names = group_columns(view, groups)
            parts = share_groups(view, names, shares_of(fractions), seed if random else None)
            views = [parts.view_of_parts(is_chosen) for is_chosen in np.eye(len(fractions), dtype=bool)]
        return tuple(map(self._face_of, views))

    def folds(
        self,
        count: int = 5,
        *,
        groups: Groups | None = None,
        walk_forward: bool = False,
        gap: int = 0,
        seed: int = 0,
    ) -> Sequence[tuple[Self, Self]]:
        """A `(train, valid)` pair of views for each fold of a cross-validation.

        By default the rows are dealt out at random, and each is validated on once.

        Args:
            count: How many folds.
            groups: A column, the name of the row labels, or a list of them. Rows that agree in them are
                never on both sides of a fold.
            walk_forward: Train only on what comes before the validation rows, cut as by scikit-learn's
                `TimeSeriesSplit`: over the rows, or over the sorted distinct groups.
            gap: With `walk_forward`, how many rows or groups to leave out between the two sides.
            seed: The same seed gives the same folds, in every release.

        >>> for train, valid in mm.open("homes.npy").folds(2, walk_forward=True):
        ...     print(list(train.index), list(valid.index))
        ['a', 'b'] ['c']
        ['a', 'b', 'c'] ['d']
        """
        from mmapmatrix._matrix.scans.folding import forward_folds, random_folds
        from mmapmatrix._matrix.scans.groups import group_columns

        view, count, gap = self._view, at_least(2, count, "count"), at_least(0, gap, "gap")
        names = None if groups is None else group_columns(view, groups)
        if boolean(walk_forward, "walk_forward"):
            return Folds(forward_folds(view, count, names, gap), type(self))
        if gap:
            raise ValueError("gap lies between the past and the future, so it needs walk_forward=True")
        return Folds(random_folds(view, count, names, whole_number(seed, "seed")), type(self))


class Folds(Sequence[tuple[Side, Side]]):
    """What `Matrix.folds` gives. A pair is made when it is asked for, as groups cost a scan for each side."""

    def __init__(self, folding: "Folding", face: type[Side]) -> None:
        self._folding, self._face = folding, face

    def __len__(self) -> int:
        return len(self._folding)

    @overload
    def __getitem__(self, key: int) -> tuple[Side, Side]: ...
    @overload
    def __getitem__(self, key: slice) -> "Folds[Side]": ...
    def __getitem__(self, key: int | slice) -> "tuple[Side, Side] | Folds[Side]":
        if isinstance(key, slice):
            return Folds(self._folding.pick(key), self._face)
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"fold {key} is out of range for {len(self)} folds")
        number = operator.index(key) % len(self)
        train, valid = map(self._face._face_of, self._folding.views(number))
        train._fold, valid._fold = (self._folding, number, False), (self._folding, number, True)
        return train, valid

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as("Folds", folding=self._folding, face=self._face)

    def __repr__(self) -> str:
        return f"<{len(self)} folds of {len(self._folding.partition.view):,} rows, each (train, valid)>"


def folding_of(pairs: Iterable[Any]) -> "Folding | None":
    """The description of `m.folds(...)`, or of a list of pairs from one such call. None for any others."""
    if isinstance(pairs, Folds):
        return pairs._folding
    sides = [tuple(getattr(side, "_fold", None) for side in pair) for pair in pairs]
    if not sides or any(len(pair) != 2 or None in pair for pair in sides):
        return None
    known: list[Any] = sides
    folding, numbers = known[0][0][0], [train[1] for train, _ in known]
    is_intact = sides == [((folding, number, False), (folding, number, True)) for number in numbers]
    return folding.pick(numbers) if is_intact else None
