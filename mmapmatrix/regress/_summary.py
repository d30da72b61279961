"""A summary of some rows, which merges with others, and from which any linear model is fitted or tested.

What a missing value is filled with depends on the fold, so a summary leaves that open. A feature with *gaps* gets one
more column, which is 1 where it is missing. Adding a multiple of that column fills the gaps with any value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, config
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._features.input_encoder import Batch, refuse_infinity
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments
from mmapmatrix.regress._factors import Factor, root_by_cholesky, root_by_qr
from mmapmatrix.regress._faults import CANNOT_SUBTRACT
from mmapmatrix.regress._products import as_staged, column_products, zero_tile

_SHIFT_ROWS = 64
_NO_GAPS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Summary:
    rows: int
    shift: Floats
    """For X, then Y. It is near their means, so that a large mean cancels no digits."""
    root: Floats
    """Of [1, gaps, X, Y] less the shift, with 0 for what is missing."""
    gaps: Indices
    """The features that have some, each by its first input. They rise."""
    present: Floats
    """For each input, the weight of the rows that have it."""
    leaders: Indices
    """For each input, the first input of its feature."""

    @classmethod
    def of(cls, batch: Batch, rows: Indices, inputs: Inputs, means: Callable[[], Floats] | None) -> "Summary":
        """At least one row, all with targets and some weight. If there are `means`, gaps take those at once."""
        step = max(len(rows) // _SHIFT_ROWS, 1)
        sample = np.hstack([batch.inputs[rows[::step]], batch.targets[rows[::step]]]).astype(np.float64)
        with np.errstate(all="ignore"):
            shift = sample[0] + (sample - sample[0]).mean(axis=0)  # exact for a constant column
        weights = None if batch.weights is None else batch.weights[rows]
        present = np.full(inputs.width, len(rows) if weights is None else weights.sum(), np.float64)
        staging = _Staging(
            as_staged(batch.inputs), batch.targets, rows, weights, shift, [*inputs.one_hots.values()]
        )
        if (root := staging.root()) is not None:
            return cls(len(rows), shift, root, _NO_GAPS, present, inputs.leaders)

        values, gaps = batch.inputs[rows], _NO_GAPS
        counts, centres, _, lowest, highest = Moments.of(values).table
        refuse_infinity(np.isinf([lowest, highest]) & (counts > 0), inputs.input_names)
        if means is not None and (counts < len(rows)).any():
            staging = replace(staging, fills=means())
            shift[: inputs.width] = np.where(counts > 0, centres, means())
        else:
            shift[: inputs.width] = centres
            gaps = np.flatnonzero((counts < len(rows)) & (inputs.leaders == np.arange(inputs.width)))
            staging = replace(staging, fills=centres, gaps=gaps, is_missing=np.isnan(values[:, gaps]))
            present = counts if weights is None else np.einsum("i,ij->j", weights, ~np.isnan(values))
        if (root := staging.root()) is None:
            raise ValueError(CANNOT_SUBTRACT)
        return cls(len(rows), shift, root, gaps, present, inputs.leaders)

    def merged(self, other: "Summary") -> "Summary":
        gaps, shift = (
            np.array(sorted({*self.gaps.tolist(), *other.gaps.tolist()}), np.int64),
            self.shift.copy(),
        )
        unseen = np.flatnonzero(self.present == 0)
        shift[unseen] = other.shift[unseen]
        stacked = np.vstack([self._restated(gaps, shift), other._restated(gaps, shift)])
        root = root_by_qr(stacked, 1 + len(gaps) + len(self.present))
        return Summary(self.rows + other.rows, shift, root, gaps, self.present + other.present, self.leaders)

    def filled(self, means: Floats | None = None) -> Factor:
        """With each gap filled with the input's value in `means`: by default its mean here, or 0 if it has none."""
        if not len(self.gaps):
            return Factor(self.rows, self.shift, self.root)
        (inputs, marks), shift = self._marks(), self.shift.copy()
        root, has_any = np.delete(self.root, slice(1, 1 + len(self.gaps)), axis=1), self.present[inputs] > 0
        if means is None:
            shift[inputs] *= has_any
            offsets = root[0, 0] * root[0, 1 + inputs] / np.where(has_any, self.present[inputs], 1)
        else:
            offsets = means[inputs] - shift[inputs]
        root[:, 1 + inputs] += marks * offsets
        return Factor(self.rows, shift, root_by_qr(root, 1 + len(self.present)))

    def _marks(self) -> tuple[Indices, Floats]:
        """The inputs that have gaps, and for each the column that marks them."""
        inputs = np.flatnonzero(np.isin(self.leaders, self.gaps))
        return inputs, self.root[:, 1 + np.searchsorted(self.gaps, self.leaders[inputs])]

    def _restated(self, gaps: Indices, shift: Floats) -> Floats:
        """The root for more gaps and another shift."""
        change, first = self.shift - shift, 1 + len(gaps)
        change[np.flatnonzero(self.present == 0)] = 0
        root = np.zeros((len(self.root), first + len(shift)))
        root[:, 0], root[:, first:] = self.root[:, 0], self.root[:, 1 + len(self.gaps) :]
        root[0, first:] += root[0, 0] * change
        if len(self.gaps):
            root[:, 1 + np.searchsorted(gaps, self.gaps)] = self.root[:, 1 : 1 + len(self.gaps)]
            inputs, marks = self._marks()
            root[:, first + inputs] -= marks * change[inputs]
        return root


class _NotFinite(Exception):
    pass


@dataclass(frozen=True)
class _Staging:
    """Turns rows into float64 a tile at a time, so that they are multiplied while they are in the cache."""

    inputs: Array
    targets: Floats
    rows: Indices
    weights: Floats | None
    shift: Floats
    one_hots: list[slice]
    fills: Floats | None = None
    gaps: Indices = field(default_factory=_NO_GAPS.copy)
    is_missing: Mask | None = None
    """A column for each of `gaps`."""

    @property
    def unknowns(self) -> int:
        return 1 + len(self.gaps) + int(self.inputs.shape[1])

    @property
    def columns(self) -> int:
        return self.unknowns + int(self.targets.shape[1])

    def root(self) -> Floats | None:
        """None if a value is missing that has no fill, or is infinite."""
        try:
            gram = column_products(self._tiles(config.FIT_TILE_CELLS), self.columns)
        except _NotFinite:
            return None
        if (root := self._root_of_gram(gram)) is not None:
            return root
        roots = [
            root_by_qr(tile[:, : self.columns], self.unknowns) for tile in self._tiles(config.FIT_BATCH_CELLS)
        ]
        return roots[0] if len(roots) == 1 else root_by_qr(np.vstack(roots), self.unknowns)

    def _root_of_gram(self, gram: Floats) -> Floats | None:
        """A one-hot group adds up to 1, which Cholesky cannot take. So one of each is found from the rest."""
        first, is_left_out, implied = 1 + len(self.gaps), np.zeros(len(gram), bool), []
        for group in self.one_hots:
            if (squares := gram.diagonal()[first:][group]).any():
                implied.append((group, first + group.start + int(squares.argmax())))
                is_left_out[implied[-1][1]] = True
        gram[is_left_out] = gram[:, is_left_out] = 0
        root = root_by_cholesky(gram, self.unknowns, lambda is_asked: self._is_zero(is_asked & ~is_left_out))
        if root is not None:
            for group, column in implied:
                present = root[:, 0] - root[:, 1:first][:, self.gaps == group.start].sum(axis=1)
                root[:, column] = (1 - self.shift[group].sum()) * present - root[:, first:][:, group].sum(
                    axis=1
                )
        return root

    def _is_zero(self, is_asked: Mask) -> bool:
        width = self.inputs.shape[1]
        first = self.unknowns - width
        columns = np.flatnonzero(is_asked[first : self.unknowns])
        values = np.hstack(
            [self.inputs[:, columns][self.rows], self.targets[:, is_asked[self.unknowns :]][self.rows]]
        )
        if self.fills is not None:
            np.copyto(
                values[:, : len(columns)], self.fills[columns], where=np.isnan(values[:, : len(columns)])
            )
        return not is_asked[:first].any() and bool((values == self.shift[is_asked[first:]]).all())

    def _tiles(self, cells: int) -> Iterator[Floats]:
        """Each is overwritten by the next."""
        unknowns, columns, width = self.unknowns, self.columns, self.inputs.shape[1]
        step = min(max(cells // columns, 2 * columns), len(self.rows))
        buffer, shift = zero_tile(step, columns), self.shift
        buffer[:, 0] = 1
        for start in range(0, len(self.rows), step):
            stop_if_abandoned()
            rows = self.rows[start : start + step]
            tile, scales = buffer[: len(rows)], None
            if self.is_missing is not None:
                tile[:, 1 : unknowns - width] = self.is_missing[start : start + step]
            if self.weights is not None:
                tile[:, 0] = scales = np.sqrt(self.weights[start : start + step])
                tile[:, 1 : unknowns - width] *= scales[:, np.newaxis]
            if not (
                kernels.stage(
                    self.inputs, rows, shift[:width], self.fills, scales, tile[:, unknowns - width : unknowns]
                )
                and kernels.stage(self.targets, rows, shift[width:], None, scales, tile[:, unknowns:columns])
            ):
                raise _NotFinite
            yield tile
