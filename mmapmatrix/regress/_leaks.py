"""Finding the columns that a `y` was taken from. As features they would give the answer away."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Kind, listed, notify
from mmapmatrix._view.view import View

_SAMPLED_ROWS = 16


def leave_out_targets(view: View, y: Any, values: Array, left_out: Collection[str]) -> list[str]:
    """The further columns to leave out, with a notice: those with the name or the values of one of `y`."""
    labels = [getattr(y, "name", None)] if values.ndim == 1 else getattr(y, "columns", ())
    # Integer labels are often pandas' own numbering, which says nothing.
    found = [label for label in labels if isinstance(label, str) and label in view.names]
    for target in [values] if values.ndim == 1 else values.T:
        found += _copies(view, target, {*found, *left_out})
    found = [name for name in dict.fromkeys(found) if name not in left_out]
    if found:
        notify(
            Kind.TARGET_AS_FEATURE,
            f"y has the name or the values of {listed(found)}, left out of the features so as not to give the "
            "answer away; to settle it, name that in exclude, or in features",
        )
    return found


def _copies(view: View, target: Array, known: Collection[str]) -> list[str]:
    """A few rows rule out nearly every column, so the others can be read whole."""
    present = np.flatnonzero(np.isfinite(target))
    if not len(present) or view.dtype.kind == "c":
        return []
    extremes = present[[target[present].argmin(), target[present].argmax()]]
    if target[extremes[0]] == target[extremes[1]]:
        return []
    rows = np.union1d(extremes, present[:: max(len(present) // _SAMPLED_ROWS, 1)])
    suspects = np.arange(view.shape[1])
    for row in rows.tolist():
        suspects = suspects[_is_same(view.read(row)[0, suspects], target[row : row + 1])]
        if not len(suspects):
            return []
    return [
        view.names[at]
        for at in suspects.tolist()
        if view.names[at] not in known and _is_same(view.read(columns=at)[present, 0], target[present]).all()
    ]


def _is_same(stored: Array, given: Array) -> Array:
    """Either may be the other, rounded to a narrower float."""
    floats = [each.dtype for each in (stored, given) if each.dtype.kind == "f"]
    dtype = min(floats, key=lambda each: each.itemsize, default=np.dtype(np.float64))
    with np.errstate(over="ignore"):
        return np.asarray(stored.astype(dtype) == given.astype(dtype))
