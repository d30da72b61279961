"""The rule for the weights of rows, which fits, loaders and groups share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted

GIVEN_WEIGHTS = "sample_weight"
"""What messages call the weights, where they came as values and not as a column."""


def require_weights(weights: Array, name: str, row_at: Callable[[int], Any]) -> None:
    """Refuse a weight that is missing, negative or infinite. `row_at` gives the row of a place in `weights`."""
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
