"""What makes a column fit to be weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted
from mmapmatrix._features.columns import as_list, column_names
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view.view import View

GIVEN_WEIGHTS = "sample_weight"
"""Stands for the column, where the weights came as values."""


def weight_column(view: View, key: Any, argument: str) -> str:
    """Its name. `argument` is what the caller passed `key` as."""
    if not is_scalar(key) or isinstance(key, bool):
        raise TypeError(
            f"{argument} is the name or position of one column, not a {type(key).__name__}; to weigh by values "
            "of your own, make them a column with matrix.join(series), and give its name"
        )
    (name,) = as_list(column_names(view, key, argument))
    if name in view.categories:
        raise ValueError(f"{argument} takes a column of numbers, and {quoted(name)} is categorical")
    return name


def require_weights(weights: Array, name: str, row_at: Callable[[int], Any]) -> None:
    """`row_at` gives the row of a place in `weights`."""
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        at = int(np.argmin((weights >= 0) & (weights < np.inf)))
        found = "a missing weight" if np.isnan(weights[at]) else f"the weight {weights[at]:g}"
        place, remedy = f"column {quoted(name)}", f"matrix.filter({{{quoted(name)}: slice(0, numpy.inf)}})"
        if name.rstrip("_") == GIVEN_WEIGHTS:  # with underscores, if the name was taken
            place, remedy = GIVEN_WEIGHTS, "filter"
        raise ValueError(
            f"row {row_at(at):,} has {found} in {place}, but a weight is finite and not negative; "
            f"leave such rows out with {remedy}"
        )
