"""The design matrix [1, X] of a linear model, by batches, with its categories as levels and never widened.

A vector of coefficients has the intercept, and then a value for each of the spec's inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Floats, Mask, cached_property
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._load.encoder import Encoder, named_categories, refuse_infinity
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import staged, weighted_rows
from mmapmatrix._models.examples import CANNOT_SUBTRACT, require_real
from mmapmatrix._models.gram import Gram, Hessian, Inverse, Layout
from mmapmatrix._native import kernels
from mmapmatrix._table.categories import UNSEEN, codes_by_text, codes_in_use, has_same_codes, recode, require_codes
from mmapmatrix._table.products import as_staged, zero_tile
from mmapmatrix._view.reduce import Run, reduce
from mmapmatrix._view.view import View

Total = TypeVar("Total")

TILE_CELLS = 1 << 17  # as float64, they stay in a core's own cache
_MOST_KERNEL_PRODUCTS = 4  # with more, it pays to make the numbers float64 for BLAS
_CELLS_READ_A_CELL_KEPT = 2  # so that clearing and merging a run's total takes less time than reading the run


@dataclass(frozen=True)
class CodedRows:
    """What `CodedEncoder.read` gives. Only the rows that have a target are sure to have sound values."""

    numbers: Array
    """The numeric features as stored, missing values too."""
    levels: Array
    """A column for each categorical feature, in the order and with the levels of the `Layout`."""
    targets: Floats
    weights: Floats | None
    has_target: Mask

    def __len__(self) -> int:
        return len(self.has_target)

    @property
    def has_weight(self) -> Mask:
        """The rows that count in a fit or a score."""
        return self.has_target if self.weights is None else self.has_target & (self.weights > 0)

    def only(self, kept: Array | slice) -> CodedRows:
        """The rows of a mask, of a slice or at some positions."""
        if not isinstance(kept, slice) and kept.dtype == bool and kept.all():
            return self
        weights = None if self.weights is None else self.weights[kept]
        return CodedRows(self.numbers[kept], self.levels[kept], self.targets[kept], weights, self.has_target[kept])


class CodedEncoder:
    """An `Encoder` that gives categorical features as levels. With a fill, a category of no share counts as missing."""

    def __init__(self, view: View, spec: Spec) -> None:
        require_real(view)
        self.view, self.spec, self.layout = view, spec, Layout.of(spec)
        self.unseen: set[str] = set()
        """The categories that `read` has met although training never saw them, each as "name=category"."""
        own = {name: view.categories[name] for name in spec.categorical.values() if name in view.categories}
        self._stored = Encoder(view, replace(spec, categories={**spec.categories, **own}, one_hot=False, fill=None))
        self.outputs = self._stored.outputs
        self._tables = [self._table(at) for at in range(len(self.layout.features))]
        numeric = np.delete(np.arange(len(spec.features)), self.layout.features)
        is_span = len(numeric) and numeric[-1] - numeric[0] == len(numeric) - 1
        self._numeric = slice(numeric[0], numeric[-1] + 1) if is_span else numeric

    def read(self, run: View) -> CodedRows:
        rows = self._stored.read(run)
        features = as_staged(rows.inputs)
        levels = np.empty((len(features), len(self._tables)), np.int32)
        for at, (table, is_unseen) in enumerate(self._tables):
            column = self.layout.features[at]
            name = self.spec.features[column]
            if not kernels.look_up_levels(features, column, table, levels, at):
                codes = np.where(rows.has_target, features[:, column], np.nan)
                require_codes(codes, name, len(is_unseen))
                kernels.look_up_levels(codes[:, np.newaxis], 0, table, levels, at)
            if is_unseen.any():
                codes = features[(levels[:, at] == table[-1]) & rows.has_target, column]
                self.unseen.update(named_categories(self.view, name, codes_in_use(codes, name, len(is_unseen))))
        is_span = isinstance(self._numeric, slice)
        numbers = features[:, self._numeric] if is_span else features.take(self._numeric, axis=1)  # type: ignore[arg-type]
        return CodedRows(numbers, levels, rows.targets, rows.weights, rows.has_target)

    def read_complete(self, run: View) -> CodedRows:
        """The rows that have a target. A `Design` fills their gaps."""
        rows = self.read(run)
        return rows.only(rows.has_target)

    def scan_options(self, batches: int = 1, least_rows: int = 1) -> dict[str, Any]:
        return self._stored.scan_options(batches, least_rows)

    def _table(self, at: int) -> tuple[Array, Mask]:
        """The level of each of the view's codes and then of a missing value, and which codes count as missing."""
        name, levels = self.spec.features[self.layout.features[at]], self.layout.levels[at]
        ours, wanted = self.view.categories[name], self.spec.categories[name]
        codes = np.arange(len(ours)) if has_same_codes(ours, wanted) else recode(ours, codes_by_text(wanted))
        codes[codes == UNSEEN] = len(wanted)
        shares = np.ones(len(wanted)) if self.spec.fill is None else self.spec.fill[self.layout.inputs[at]]
        is_unseen = np.append(shares, 0.0)[codes] == 0
        codes[is_unseen] = len(wanted)
        return (levels.start + np.append(codes, len(wanted))).astype(np.int32), is_unseen


def reduce_batches(
    encoder: CodedEncoder,
    start: Callable[[], Total],
    add: Callable[[Total, CodedRows, int], object],
    merge: Callable[[Total, Total], Total],
    doing: str,
    *,
    cells: int = 0,
    view: View | None = None,
    **options: Any,
) -> Total:
    """`reduce`, for a total of so many `cells`. Each run has enough batches to be worth a total of its own.

    `add` gets a total, a batch and the position of its first row in `view`, which by default is the encoder's.
    """
    sizes, view = encoder.scan_options(), encoder.view if view is None else view
    step = sizes["step"]

    def measure(run: Run) -> Total:
        total = start()
        for first in range(0, len(run), step):
            stop_if_abandoned()
            batch = run if len(run) <= step else Run(view, run.start + first, run.start + min(first + step, len(run)))
            add(total, encoder.read(batch), run.start + first)
        return total

    batches = max(_CELLS_READ_A_CELL_KEPT * cells // (step * (1 + len(encoder.spec.features))), 1)
    sizes |= {"step": step * batches, "run_bytes": sizes["run_bytes"] + 3 * 8 * cells}
    return reduce(view, measure, merge, doing, **sizes, **options)


class Design:
    """How batches become rows of [1, X]. Gaps take the `means`, and `centred` numbers are less their means."""

    def __init__(self, spec: Spec, means: Floats, centred: bool = True) -> None:
        self.spec, self.means, self.layout = spec, means, Layout.of(spec)
        self.fills = means[self.layout.numeric]
        self.shift = self.fills if centred else np.zeros(len(self.fills))

    def rows(self, batch: CodedRows) -> DesignRows:
        return DesignRows(self, batch.numbers, batch.levels)

    def hessian(self, gram: Gram) -> Hessian:
        return Hessian.of(gram, self.layout, self.means)

    def uncentred(self, coefficients: Floats) -> Floats:
        """The coefficients of the same model for the numbers as they are, which differ in the intercept."""
        plain = coefficients.copy()
        plain[0] -= self.shift @ coefficients[1 + self.layout.numeric]
        return plain

    def variances(self, inverse: Inverse) -> Floats:
        """The diagonal of an inverse Hessian, for the `uncentred` coefficients."""
        diagonal, columns, signs = inverse.parts()
        return np.asarray(diagonal + np.square(self.uncentred(columns)) @ signs)

    def by_input(self, dense: Floats, by_level: Floats) -> Floats:
        """Sums for the intercept and each input, from those of the dense columns and of the levels."""
        layout, sums = self.layout, np.empty((1 + self.layout.width, *dense.shape[1:]))
        sums[0], sums[1 + layout.numeric] = dense[0], dense[1:]
        for inputs, levels in zip(layout.inputs, layout.levels, strict=True):
            own = by_level[levels]
            sums[1:][inputs] = own[:-1] + np.multiply.outer(self.means[inputs], own[-1])
        return sums


class DesignRows:
    """Some rows of a design matrix. Their numbers are multiplied as stored, unless some are missing."""

    def __init__(self, design: Design, numbers: Array, levels: Array) -> None:
        self.levels = np.ascontiguousarray(levels)
        self._design, self._numbers, self._all = design, numbers, np.arange(len(levels))

    def __len__(self) -> int:
        return len(self.levels)

    def times(self, coefficients: Floats) -> Floats:
        """X·w, for one vector of coefficients or a column of them for each result."""
        design, numbers, columns = self._design, self._numbers, coefficients.reshape(len(coefficients), -1)
        factors, products = columns[1 + design.layout.numeric], np.empty((len(self), columns.shape[1]))
        is_direct = self._may_be_direct and columns.shape[1] <= _MOST_KERNEL_PRODUCTS
        if not (is_direct and kernels.multiply_rows(numbers, self._all, design.shift, factors.T.copy(), products)):
            products = self.filled @ factors
        products += columns[0]
        by_level = design.layout.by_level(columns[1:], design.means)
        for levels in self.levels.T:
            products += by_level.take(levels, axis=0)
        return products.reshape(len(self), *coefficients.shape[1:])

    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ·r, for one value for each row or several."""
        design, columns = self._design, np.ascontiguousarray(values if values.ndim > 1 else values[:, np.newaxis])
        sums = weighted_rows(self._numbers, self._all, design.shift, columns.T.copy()) if self._may_be_direct else None
        dense = np.vstack([columns.sum(axis=0), self.filled.T @ columns if sums is None else sums.T])
        by_level = np.zeros((design.layout.level_count, columns.shape[1]))
        if len(by_level):
            kernels.add_level_sums(self.levels, columns, np.ones(len(self)), by_level)
        return design.by_input(dense, by_level).reshape(-1, *values.shape[1:])

    def tiles(self, scales: Floats) -> Iterator[tuple[Floats, Array]]:
        """The dense columns times a scale for each row, and the levels. Each tile is overwritten by the next."""
        design, columns = self._design, 1 + self._numbers.shape[1]
        step = max(TILE_CELLS // max(columns, kernels.GRAM_STEP), 2 * columns)
        buffer = zero_tile(min(step, len(self)), columns)
        for first in range(0, len(self), step):
            some = slice(first, first + step)
            tile = buffer[: len(self._all[some])]
            tile[:, 0] = scales[some]
            out = tile[:, 1:columns]
            if not kernels.stage(self._numbers, self._all[some], design.shift, design.fills, scales[some], out):
                raise self._misfit()
            yield tile, self.levels[some]

    @cached_property
    def filled(self) -> Floats:
        """The numbers in float64, filled and shifted."""
        if (values := staged(self._numbers, self._all, self._design.shift, self._design.fills)) is None:
            raise self._misfit()
        return values

    @property
    def _may_be_direct(self) -> bool:
        numbers = self._numbers
        return "filled" not in vars(self) and numbers.size > 0 and numbers.strides[1] == numbers.itemsize

    def _misfit(self) -> ValueError:
        refuse_infinity(np.isinf(self._numbers), numeric_names(self._design.spec))
        return ValueError(CANNOT_SUBTRACT)


def numeric_names(spec: Spec) -> list[str]:
    return [name for name in spec.features if name not in spec.categories]
