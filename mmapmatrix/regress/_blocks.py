"""Some columns of a wide matrix. A block has every row, so it can fill and scale itself for any fold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, cached_property
from mmapmatrix._features.input_encoder import refuse_infinity
from mmapmatrix._table.moments import Moments
from mmapmatrix.regress._faults import CANNOT_SUBTRACT
from mmapmatrix.regress._products import row_products, staged, weighted_rows

Pick = Callable[[Indices], Floats]
"""Gives a row for each of some columns of a block."""

_SAFE_VARIANCE = 1e-4  # of the mean square; a smaller difference of squares would have few digits


@dataclass(frozen=True, eq=False)
class Side:
    """The rows that one model trains on: those of a fold, or all."""

    shares: Floats
    """Each row's part of the training weight, which is 0 for the others."""
    weight: float
    valid_shares: Floats
    """Likewise for validation. All are 0 for the model of all rows."""

    @property
    def train(self) -> Indices:
        return np.flatnonzero(self.shares)

    @property
    def valid(self) -> Indices:
        return np.flatnonzero(self.valid_shares)


class Block:
    """Its values are `stored[rows]` less `shift`. It is *plain* if it has no categories and nothing is missing.

    A plain block is the same for every side. The methods for one give None for any other.
    """

    def __init__(
        self,
        inputs: slice,
        names: tuple[str, ...],
        stored: Array,
        rows: Indices,
        is_shifted: Mask,
        one_hots: list[slice],
    ) -> None:
        self.inputs, self.one_hots = inputs, one_hots
        self._names, self._stored, self._rows = names, stored, rows
        self.shift: Floats = np.where(is_shifted, stored[rows[0]], 0).astype(np.float64)
        if (is_unfit := ~np.isfinite(self.shift)).any():
            self.shift[is_unfit] = Moments.of(stored[:, is_unfit][rows]).to_stats(()).max
            np.nan_to_num(self.shift, copy=False, posinf=0, neginf=0)

    def plain_kernel(self) -> Floats | None:
        """The products of the rows, on and above the diagonal."""
        return None if self.one_hots else row_products(self._stored, self._rows, self.shift)

    def plain_products(self, weightings: Floats) -> Floats | None:
        return None if self.one_hots else weighted_rows(self._stored, self._rows, self.shift, weightings)

    def plain_columns(self, picked: Indices) -> Floats:
        """A row for each."""
        return np.asarray(self._stored.T[picked][:, self._rows] - self.shift[picked, np.newaxis], np.float64)

    def filled(self, side: Side) -> Floats:
        """The values, with the side's training means for what is missing, and for categories that it never saw."""
        known, is_missing = self._known
        if is_missing is None and not self.one_hots:
            return known
        offsets, values = side.shares @ known, known.copy()
        if is_missing is not None:
            present = side.shares @ ~is_missing
            offsets = np.where(present > 0, offsets / np.where(present > 0, present, 1), -self.shift)
            np.copyto(values, offsets, where=is_missing | (present == 0))
        for group in self.one_hots:
            is_unseen = offsets[group] == 0
            values[known[:, group][:, is_unseen].any(axis=1), group] = offsets[group]
        return values

    @cached_property
    def _known(self) -> tuple[Floats, Mask | None]:
        """The values, with 0 for those that are missing, and which those are."""
        if (values := staged(self._stored, self._rows, self.shift)) is not None:
            return values, None
        used = self._stored[self._rows]
        if (values := staged(self._stored, self._rows, self.shift, fills=self.shift)) is None:
            refuse_infinity(np.isinf(used), self._names[self.inputs])
            raise ValueError(CANNOT_SUBTRACT)
        return values, np.isnan(used)


def deviations(values: Floats, shares: Floats) -> Floats:
    """The standard deviation of each column, under each row of `shares`. It is exactly 0 for a constant."""
    means, squares = shares @ values, shares @ np.square(values)
    variances = squares - means**2
    for at, is_doubtful in enumerate((variances <= _SAFE_VARIANCE * squares) & (squares > 0)):
        if is_doubtful.any():
            rows = np.flatnonzero(shares[at])
            apart = values[:, is_doubtful][rows] - values[rows[0], is_doubtful]
            variances[at, is_doubtful] = shares[at, rows] @ np.square(apart - shares[at, rows] @ apart)
    return np.sqrt(variances)
