"""A wide matrix as blocks of columns. Its targets, weights and folds are in memory."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from mmapmatrix._base import (
    Array,
    Floats,
    Indices,
    Mask,
    cached_property,
    config,
    machine,
    ordered_map,
    progress_bar,
    threads_for,
)
from mmapmatrix._base.threads import one_blas_thread
from mmapmatrix._load.encoder import EncodedRows, Encoder, refuse_infinity, roles_of
from mmapmatrix._load.features import require_some_weight
from mmapmatrix._models.algebra import staged, weighted_rows
from mmapmatrix._models.examples import CANNOT_SUBTRACT, Examples, report_skipped, require_few_categories
from mmapmatrix._models.folds import require_rows
from mmapmatrix._store.gather import table_of
from mmapmatrix._store.store import span_of
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.products import as_staged, gram_of, run
from mmapmatrix._view.reduce import can_stay_mapped, scan
from mmapmatrix._view.splits import Folding
from mmapmatrix._view.view import View

Result = TypeVar("Result")

_COPIES_OF_A_BLOCK = 3  # in float64, on the thread that works on it


class WideMatrix:
    """A wide matrix, whose features are read again for each pass.

    Its rows are those with a target and some weight. Without an intercept, no block is shifted.
    """

    def __init__(
        self,
        examples: Examples,
        folding: Folding,
        fit_intercept: bool,
        progress: bool | None,
        checked: Callable[[Floats, Mask, View], Floats] | None = None,
    ) -> None:
        """`checked` gets the targets, which rows have them, and the view. What it gives takes their place."""
        self.spec, self.fit_intercept, self._progress = examples.spec, fit_intercept, progress
        require_few_categories(self.spec)
        self._encoder, view = examples.encoder(), examples.view
        self._features = self._encoder.outputs[0].recipe.columns
        batch = _outcomes_of(examples)
        self.rows_with_target, self._is_used = int(batch.has_target.sum()), batch.has_weight
        self._rows = np.flatnonzero(self._is_used)
        report_skipped(view, self.spec.targets, self.rows_with_target, "the fit")
        require_some_weight(self.rows_with_target, len(self._rows))

        self.targets = (checked(batch.targets, self._is_used, view) if checked else batch.targets)[self._rows]
        weights = np.ones(len(self._rows)) if batch.weights is None else batch.weights[self._rows]
        self.whole = Side(weights / weights.sum(), float(weights.sum()), np.zeros(len(weights)))
        self.folds: list[Side] = []
        parts = folding.partition.parts_between(0, len(view))[self._rows]
        for fold, sides in enumerate(zip(folding.trains, folding.validates, strict=True)):
            train, valid = (weights * is_chosen[parts] for is_chosen in sides)
            require_rows(fold, train.any(), valid.any())
            self.folds.append(Side(train / train.sum(), float(train.sum()), valid / valid.sum()))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def batch_width(self) -> int:
        """How many columns fill a batch. A block has half as many, unless `map` is asked for more."""
        return config().fit_batch_cells // len(self._encoder.view)

    def target_means(self, side: Side) -> Floats:
        first = self.targets[side.train[0]]
        return np.asarray(first + side.shares @ (self.targets - first))  # exact for a constant

    def centred_targets(self, side: Side) -> Floats:
        """The targets of all rows, less what a model with no coefficients would predict."""
        return self.targets - self.target_means(side) if self.fit_intercept else self.targets

    def map(
        self, work: Callable[[Block], Result], doing: str, least_width: int = 1, result_cells: int = 0
    ) -> Generator[Result, None, None]:
        """One pass: `work` of each block, in order, on as many threads as the blocks and results leave room for."""
        view, total = self._encoder.view, len(self.spec.features)
        width = max(self.batch_width // 2, least_width, 1)
        cells = max(width * len(view), result_cells)
        threads = threads_for(bytes_each=_COPIES_OF_A_BLOCK * 8 * cells)

        def run(piece: tuple[int, Array]) -> tuple[int, Result]:
            return piece[0] + piece[1].shape[1], work(self._block(*piece))

        results = ordered_map(run, self._pieces(width), threads)
        bar = progress_bar(self._progress, doing, total, " columns")
        with one_blas_thread() if threads > 1 else nullcontext(), closing(results), bar as show:
            for done, result in results:
                yield result
                show(done)

    def _pieces(self, width: int) -> Iterator[tuple[int, Array]]:
        """Each block's first feature, and its features as stored. They are read in panels of several blocks."""
        view, starts, places = self._encoder.view, self.spec.starts, self._features
        store = view.base.store
        # Other stores decode whole rows for each panel, so theirs are as few as memory allows.
        size = (
            config().panel_bytes if store.array is not None else max(config().panel_bytes, machine.free_memory() // 8)
        )
        edges = sorted({*np.searchsorted(starts, range(0, self.spec.width, width)).tolist(), len(places)})
        each = max(size // (width * len(view) * view.dtype.itemsize), 1)
        panels = [edges[at : at + each + 1] for at in range(0, len(edges) - 1, each)]
        groups = [places[panel[0] : panel[-1]] for panel in panels]
        is_paged = store.array is not None and not can_stay_mapped(store)
        for at, panel in enumerate(panels):
            for coming in groups[at + (at > 0) : at + 2] if is_paged else ():
                self._request(coming)
            (values,) = view.store.column_reader([groups[at]])(view.rows)
            for start, stop in pairwise(panel):
                yield start, values[:, start - panel[0] : stop - panel[0]]

    def _request(self, columns: Indices) -> None:
        """Have the disk read just these columns. Each row's first touch would wait, and bring in far more."""
        view = self._encoder.view
        base, in_base = view.base, view.store.base_columns(columns)
        span = span_of(in_base[in_base >= 0])
        assert base.store.array is not None
        rows = np.sort(base.rows.between(0, len(base)))
        if len(span) * base.dtype.itemsize * len(rows) <= 2 * config().panel_bytes:
            table_of(base.store.array[:, span.start : span.stop]).request(np.column_stack([rows, rows + 1]))

    def _block(self, first: int, features: Array) -> Block:
        stop, starts = first + features.shape[1], self.spec.starts
        inputs = slice(*starts[[first, stop]].tolist())
        one_hots = [
            slice(group.start - inputs.start, group.stop - inputs.start)
            for at, group in self.spec.one_hots.items()
            if first <= at < stop
        ]
        stored = as_staged(self._encoder.widened(features, first, self._is_used))
        is_shifted = self.spec.is_numeric[inputs] & self.fit_intercept
        return Block(inputs, self.spec.input_names, stored, self._rows, is_shifted, one_hots)


def _outcomes_of(examples: Examples) -> EncodedRows:
    """The targets and the weights of all the rows, with no inputs."""
    if not examples.spec.targets:
        nothing = np.empty((len(examples.view), 0))
        return EncodedRows(nothing, nothing, None, np.ones(len(nothing), bool))
    view, spec = examples.view, replace(examples.spec, one_hot=False)  # so that classes are numbered in order
    encoder = Encoder(view, spec, roles_of(spec)[1:])
    columns = view.store.base_columns(np.concatenate([output.recipe.columns for output in encoder.outputs]))
    # Read at once, other columns between these, or rows that need decoding, would all be in memory together.
    if view.base.store.array is not None and len(span_of(columns[columns >= 0])) <= 2:
        return encoder.read(view)
    runs = list(scan(view, encoder.read))
    targets, has_target = (np.vstack([run.targets for run in runs]), np.concatenate([run.has_target for run in runs]))
    weights = [run.weights for run in runs if run.weights is not None]
    return EncodedRows(targets[:, :0], targets, np.concatenate(weights) if weights else None, has_target)


# ---- Some columns of a wide matrix. A block has every row, so it can fill and scale itself for any fold.

ColumnPicker = Callable[[Indices], Floats]
"""Gives a row for each of some columns of a block."""

_SAFE_VARIANCE = 1e-4  # of the mean square; a smaller difference of squares would have few digits


@dataclass(frozen=True, eq=False)
class Side:
    """The rows that one model trains on: those of a fold, or all of them."""

    shares: Floats
    """Each row's part of the training weight, which is 0 for the others."""
    weight: float
    valid_shares: Floats
    """Each row's part of the validation weight. All are 0 for the model of all rows."""

    @property
    def train(self) -> Indices:
        return np.flatnonzero(self.shares)

    @property
    def valid(self) -> Indices:
        return np.flatnonzero(self.valid_shares)

    @property
    def rows(self) -> Indices:
        """The training rows, and then the validation rows."""
        return np.append(self.train, self.valid)

    @property
    def roots(self) -> Floats:
        """The square root of the share of each of `rows`."""
        return np.sqrt(np.append(self.shares[self.train], self.valid_shares[self.valid]))


class Block:
    """Some columns, whose values are `stored[rows]` less `shift`. It is *plain* if it has no categories and no gaps.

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
        """The products of the rows, or None if a value is missing or a column is categorical."""
        values = None if self.one_hots else staged(self._stored, self._rows, self.shift)
        return None if values is None else run(gram_of, values.T)

    def plain_products(self, weightings: Floats) -> Floats | None:
        return None if self.one_hots else weighted_rows(self._stored, self._rows, self.shift, weightings)

    def plain_columns(self, picked: Indices) -> Floats:
        """Some of the columns, as a row for each."""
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
