"""The trial that shows whether a user's function works row by row, as those of `assign` and `convert` have to."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from mmapmatrix._base import Array, Indices, Mask

TRIED_ROWS = 64
_ROUNDING_STEPS = 1024  # a matrix product rounds differently for different numbers of rows


def works_row_by_row(apply: Callable[[Indices], Array], rows: Indices, whole: Array, is_steady: Mask) -> bool:
    """Whether `apply`, which gave `whole` for these rows, gives the same for them in pieces and backwards.

    Its results have two dimensions, and only the columns that `is_steady` marks count.
    """
    cuts = sorted({0, len(rows) // 3 or 1, len(rows)})
    filled = [piece for start, stop in pairwise(cuts) if len(piece := apply(rows[start:stop]))]
    results = [np.concatenate(filled) if len({piece.shape[1] for piece in filled}) == 1 else whole[:0]]
    results += [apply(rows[::-1])[::-1]] * (len(whole) <= len(rows))
    return all(it.shape == whole.shape and are_close(it, whole)[:, is_steady].all() for it in results)


def are_close(ours: Array, theirs: Array) -> Mask:
    """Which cells are equal but for rounding, which is measured against the largest value of their column."""
    is_same = np.asarray((ours == theirs) | ((ours != ours) & (theirs != theirs)))
    if theirs.dtype.kind != "f":
        return is_same
    size = np.abs(theirs, where=np.isfinite(theirs), out=np.zeros_like(theirs)).max(axis=0, initial=0)
    slack = min(_ROUNDING_STEPS * float(np.finfo(theirs.dtype).eps), 0.01)
    with np.errstate(all="ignore"):
        return np.asarray(is_same | (abs(ours - theirs) <= slack * size))
