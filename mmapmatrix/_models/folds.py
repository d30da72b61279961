"""Cross-validation: the `cv` of a fit as a Folding of its rows, and the alpha that the folds choose."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, WarningKind, at_least, quoted, warn
from mmapmatrix._matrix.matrix import Folds, Matrix, folding_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._models.validation import cutting_by_time
from mmapmatrix._store.rows import RowList, RowMap, positions
from mmapmatrix._table.frames import is_counter, labels_of_index
from mmapmatrix._view.splits import (
    ABSENT,
    ConsecutiveParts,
    Folding,
    Partition,
    forward_folds,
    positions_in,
    random_folds,
    sampled_positions,
    share_a_file,
    stored_rows,
)
from mmapmatrix._view.time_order import time_index
from mmapmatrix._view.view import View, row_numbers

_ADVICE = "call folds on the matrix that fit is given"
_KINDS = "cv is a number of folds, matrix.folds(...), a splitter of scikit-learn's, or (train, valid) pairs"


def folding_for(cv: Any, view: View, frame_index: Any = None) -> Folding:
    """The folds that `cv` means. None is one part and no fold. A DataFrame's view has its labels in `frame_index`."""
    if cv is None:
        return Folding(ConsecutiveParts(view, np.array([0, len(view)])), *np.empty((2, 0, 1), bool))
    if hasattr(cv, "get_n_splits") and not isinstance(cv, Folds):
        cv = cv.split(np.empty((len(view), 0)))
    if isinstance(cv, int | np.integer):
        count = at_least(2, cv, "cv")  # type: ignore[arg-type]
        with cutting_by_time("give folds of your own, as in cv=matrix.folds(5, ...)"):
            if time_index(view) is not None:
                return forward_folds(view, count, None, gap=0)
        return random_folds(view, count, None, seed=0)
    if isinstance(cv, str | Matrix) or not isinstance(cv, Iterable):
        raise TypeError(f"{_KINDS}, not a {type(cv).__name__}")
    pairs: Any = cv if isinstance(cv, Folds) else list(cv)
    if not len(pairs):
        raise ValueError("cv has no folds")
    if not isinstance(cv, Folds) and not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"{_KINDS}; put a single pair in a list")
    if (folding := folding_of(pairs)) is None:
        return _listed(pairs, view)
    _require_same_rows(folding.partition.view, view, frame_index)
    return folding


def require_rows(fold: int, has_training: bool, has_validation: bool) -> None:
    if not (has_training and has_validation):
        raise ValueError(
            f"fold {fold} has no row to {'validate' if has_training else 'train'} on that has a target and some "
            "weight; leave such rows out with filter before making the folds, or make fewer"
        )


def _require_same_rows(folded: View, view: View, frame_index: Any) -> None:
    """Refuse folds of other rows. Those of other data go by position, if the labels bear that out."""
    some, is_same_file = sampled_positions(view), share_a_file(view, folded)
    if len(folded) != len(view):
        raise ValueError(
            f"cv has folds of {len(folded):,} rows, which are not the {len(view):,} that are being fitted; {_ADVICE}"
        )
    if is_same_file and not np.array_equal(stored_rows(view, folded, some), row_numbers(view, some)):
        raise ValueError(f"cv has folds of other rows than are being fitted, or of another order; {_ADVICE}")
    has_only_positions = not view.store.files and (frame_index is None or is_counter(frame_index))
    if not is_same_file and not has_only_positions:
        _compare_labels(_labels(folded, None, some), _labels(view, frame_index, some), some)


def _labels(view: View, frame_index: Any, rows: Indices) -> Array | None:
    if frame_index is not None:
        with suppress(ValueError):  # an index that no matrix could have
            labels = labels_of_index(frame_index[rows])
            return None if labels is None else labels.take(np.arange(len(rows)))
    return None if view.index is None else np.asarray(view.index[rows])


def _compare_labels(theirs: Array | None, ours: Array | None, rows: Indices) -> None:
    if theirs is not None and ours is not None:
        is_same_kind = theirs.dtype.kind == ours.dtype.kind
        differs = theirs.astype(str) != ours.astype(str)
        if is_same_kind:
            differs &= theirs != ours  # times may be in different units
        if not differs.any():
            return
        if is_same_kind:
            at = differs.argmax()
            raise ValueError(
                f"cv has folds of other rows, or of another order: row {rows[at]:,} is {quoted(str(theirs[at]))} "
                f"there, and {quoted(str(ours[at]))} in what is being fitted; {_ADVICE}"
            )
    raise ValueError(
        f"cv has folds of other data, and no row labels show that the order is the same; {_ADVICE}, "
        "after a join with any column of groups that it lacks"
    )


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
    """A Folding of any list of pairs. Rows are in one part if every fold does the same with them."""
    sides = [_positions(side, view) for pair in pairs for side in pair]
    parts = np.zeros(len(view), np.int64)
    for side in sides:
        parts *= 2
        parts[side] += 1
        parts = (np.cumsum(np.bincount(parts) > 0) - 1)[parts]
    has_part = np.zeros((len(sides), parts.max(initial=0) + 1), bool)
    for at, side in enumerate(sides):
        has_part[at, parts[side]] = True
    trains, validates = has_part[::2], has_part[1::2]
    if (overlaps := (trains & validates).any(axis=1)).any():
        fold = overlaps.argmax()
        shared = np.count_nonzero((trains[fold] & validates[fold])[parts])
        raise ValueError(
            f"fold {fold} in cv trains on {shared:,} of the rows that it validates on, which would favour the least "
            "alpha; give each pair two sides with no row in common, as split and folds do"
        )
    return Folding(_ListedParts(view, parts), trains, validates)


def _positions(side: Any, view: View) -> Indices:
    """The positions of one side of a fold, which is a view of some of the rows, their positions, or a mask."""
    if isinstance(side, Matrix):
        theirs = view_of(side)
        found = positions_in(view, theirs, np.arange(len(theirs)))
        if (found == ABSENT).any():
            raise ValueError(
                "a fold in cv has rows that the matrix lacks; make the folds from the one that fit is given"
            )
    else:
        picked = positions(side, len(view))
        found = picked.between(0, len(picked))
    if np.bincount(found).max(initial=0) > 1:
        raise ValueError("a fold in cv has a row twice on one side; count a row more often with sample_weight")
    return found


# ---- The alpha that the folds choose, and whether a better one may lie beyond those that were tried.

_STEEP = 0.01  # of the error, as alpha doubles or goes to 0
_PATH_LENGTH, _PATH_DEPTH = 100, 1e-3
_A_DECADE = 33  # alphas, at the spacing of those
_LONGEST_PATH = _PATH_LENGTH + 40 * _A_DECADE
_AS_EXACT = 1e-8  # of the error with no coefficients
_AS_NO_PENALTY = 1e-3  # an alpha of 0 counts as this share of the next


@dataclass(frozen=True)
class AlphaChoice:
    alphas: Floats
    errors: Floats
    """Alphas × folds: the mean squared error on the validation rows. With no folds, there is one alpha."""

    @property
    def best(self) -> int:
        return int(self.errors.mean(axis=1).argmin()) if self.errors.size else 0

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.best])


def follow_path(highest: float, errors_of: Callable[[Floats], Floats], mild: float = math.inf) -> AlphaChoice:
    """The automatic path: alphas that fall evenly in log from `highest`, until the error has levelled off.

    `errors_of` takes the path so far, and gives the errors of the alphas that it has not seen yet. The error can be
    level while the penalty still shuts out a feature of small units, so the path goes down to `mild` at least.
    What follows the first hundred alphas is kept only if it gains something.
    """
    alphas, ratio = np.geomspace(highest, highest * _PATH_DEPTH, _PATH_LENGTH), 0.1 ** (1 / _A_DECADE)
    first = path = AlphaChoice(alphas, errors_of(alphas))
    while len(alphas) < _LONGEST_PATH:
        errors = path.errors.mean(axis=1)
        is_falling = path.best == len(alphas) - 1 and _still_falls(alphas[::-1], errors[::-1])
        if errors.min() <= _AS_EXACT * errors[0] or not (is_falling or alphas[-1] > mild):
            break
        alphas = np.append(alphas, alphas[-1] * ratio ** np.arange(1, 1 + _A_DECADE))
        path = AlphaChoice(alphas, np.vstack([path.errors, errors_of(alphas)]))
    gains = path.errors[path.best].mean() < (1 - _STEEP) * first.errors[first.best].mean()
    return path if gains else first


def _slopes(alphas: Floats, errors: Floats) -> Floats:
    """How much the error grows as alpha doubles, between each two of some rising alphas."""
    return np.diff(errors) / np.log2(alphas[1:] / np.where(alphas[:-1] > 0, alphas[:-1], alphas[1:] * _AS_NO_PENALTY))


def _still_falls(alphas: Floats, errors: Floats) -> bool:
    """Whether an alpha below these rising ones would have a smaller error, by more than a trifle."""
    slopes = _slopes(alphas, errors)
    # Where the penalty is far too strong, the error falls by little, but faster at each step.
    is_gaining = slopes[0] > 0 and slopes.argmax() == 0
    gain_at_zero = (errors[1] - errors[0]) * alphas[0] / (alphas[1] - alphas[0])  # if it went on in a straight line
    return bool(is_gaining or gain_at_zero > _STEEP * errors[0])


def warn_of_edge(
    choice: AlphaChoice, has_coefficients: bool, has_dropped: bool = False, better_settings: str = ""
) -> None:
    """Warn if the best of the given alphas is the least or the greatest, unless the error has levelled off.

    `has_dropped` says that the penalty keeps a feature at 0. A weak one can come in after a long level range of alphas.
    """
    alphas, places = np.unique(choice.alphas, return_index=True)
    if len(alphas) < 2 or not choice.alpha:
        return
    alpha, errors = choice.alpha, choice.errors.mean(axis=1)[places]
    if alpha == alphas[0]:
        if has_dropped or _still_falls(alphas, errors):
            _tell(alpha, "smaller", "smallest", alpha * 0.01 ** np.arange(4), better_settings)
    elif alpha == alphas[-1] and has_coefficients and -_slopes(alphas, errors)[-1] > _STEEP * errors[-1]:
        _tell(alpha, "larger", "largest", alpha * 10.0 ** np.arange(4), "")


def _tell(alpha: float, further: str, furthest: str, others: Floats, better_settings: str) -> None:
    first = f"set {better_settings}, so that the columns' units do not matter, or " if better_settings else ""
    warn(
        WarningKind.ALPHA_AT_EDGE,
        f"the best alpha, {alpha:.3g}, is the {furthest} that was tried, and a {further} one may fit better; "
        f"{first}try alpha=[{','.join(f'{other:.3g}' for other in others)}]",
    )
