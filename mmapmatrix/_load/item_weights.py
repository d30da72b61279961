"""The weights of `Loader(weights=...)`: each block's sum, found by a scan, and the way to each item's own."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, config, quoted
from mmapmatrix._base.permutations import digest_of
from mmapmatrix._features.encoder import Encoder
from mmapmatrix._features.spec import Spec
from mmapmatrix._features.weights import require_weights, weight_column
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._order.sequences import Sequences
from mmapmatrix._order.weighted import BlockWeights
from mmapmatrix._order.windows import Tiling
from mmapmatrix._pickles import Portable
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.reduce import scan, shown_if_long
from mmapmatrix._view.view import View

_FEW_CLASSES = 16  # whose counts in every block are kept meanwhile, which saves a second scan


@dataclass(frozen=True, eq=False)
class ItemWeights(Portable):
    """An item weighs its value in the one column of `view`, or else what its value's class does."""

    view: View
    sequences: Sequences | None
    sums: Floats
    classes: Floats | None = None
    class_weights: Floats | None = None

    def rows_of(self, items: Indices) -> Indices:
        """A sequence weighs what the first row of its `y` does."""
        sequences = self.sequences
        return items if sequences is None else sequences.first_rows(items) + sequences.target_steps[0]

    def weights_of(self, values: Floats) -> Floats:
        if self.classes is None or self.class_weights is None:
            return values
        return self.class_weights[_places_among(self.classes, values)]

    def for_order(self) -> BlockWeights:
        view = self.view
        categories = {name: list(texts) for name, texts in view.categories.items()}
        encoder = Encoder(
            view, Spec(list(view.names), None, "float64", "float64", categories, None, None, None)
        )

        def read(items: Indices, table: RowTable | None) -> Floats:
            values = encoder.allocate(len(items))
            encoder.fill(self.rows_of(items), values, table)
            return self.weights_of(values[0][:, 0])

        return BlockWeights(self.sums, read)

    def fingerprint(self) -> str:
        kind = "column" if self.classes is None else "classes"
        return f"{kind} {self.view.names[0]} {digest_of(self.sums, '<f8')}"


def measure_weights(dataset: RowDataset, key: Any, tiling: Tiling) -> ItemWeights:
    view, spec = view_of(dataset._matrix), dataset._spec
    is_balanced = isinstance(key, str) and key == "balanced"
    if is_balanced and key in view.by_name and key not in spec.targets:
        raise ValueError(
            f'weights="balanced" could also mean the column of that name; give its position, {view.by_name[key]}, '
            'to draw by it, or make the dataset of matrix.select(exclude="balanced") to even out the classes'
        )
    if is_balanced and len(spec.targets) != 1:
        raise ValueError(
            'weights="balanced" evens out the classes of one target, so the dataset needs just one'
        )
    name = spec.targets[0] if is_balanced else weight_column(view, key, "weights")
    weights = ItemWeights(view.select(columns=name), dataset._sequences, np.empty(0))
    if not tiling.rows:
        return weights
    weights = _balanced(weights, tiling) if is_balanced else _summed(weights, tiling)
    with np.errstate(over="ignore"):
        total = weights.sums.sum()
    if not 0 < total < np.inf:
        raise ValueError(
            f"the weights in {quoted(name)} add up to {total:g}, so nothing can be drawn by them"
        )
    return weights


def _summed(weights: ItemWeights, tiling: Tiling) -> ItemWeights:
    sums = []
    for run in _scan_blocks(weights, tiling):
        values = weights.weights_of(run.values)
        require_weights(values, weights.view.names[0], run.rows.__getitem__)
        sums.append(np.bincount(run.blocks, values))  # which adds in order, and so alike on every machine
    return replace(weights, sums=np.concatenate(sums))


def _balanced(weights: ItemWeights, tiling: Tiling) -> ItemWeights:
    """Each class that occurs gets the same weight in all."""
    classes: Floats = np.empty(0)
    counts: Array = np.empty(0)
    tables = []
    for run in _scan_blocks(weights, tiling):
        found = np.unique(run.values)
        _require_classes(found, run, weights.view.names[0])
        places = _places_among(found, run.values)
        classes, merged = np.unique(np.append(classes, found), return_inverse=True)
        counts = np.bincount(merged, np.append(counts, np.bincount(places)))
        if len(classes) > config.MOST_BALANCED_CLASSES:
            raise _not_classes(
                weights.view.names[0], f"over {config.MOST_BALANCED_CLASSES:,} different values"
            )
        if len(classes) <= _FEW_CLASSES:
            table = np.bincount(run.blocks * len(found) + places, minlength=(run.blocks[-1] + 1) * len(found))
            tables.append((found, table.reshape(-1, len(found)).astype(np.min_scalar_type(table.max()))))
    weights = replace(weights, classes=classes, class_weights=1 / counts)
    if len(classes) > _FEW_CLASSES:
        return _summed(weights, tiling)
    sums = [np.cumsum(table * weights.weights_of(found), axis=1)[:, -1].copy() for found, table in tables]
    return replace(weights, sums=np.concatenate(sums))


def _places_among(classes: Floats, values: Floats) -> Indices:
    """A search is slow, and most classes are the numbers from 0."""
    if classes[0] == 0 and classes[-1] == len(classes) - 1:
        return values.astype(np.int64)
    return np.searchsorted(classes, values)


def _require_classes(found: Floats, run: "_Run", name: str) -> None:
    for value in found[~np.isfinite(found) | (found != np.floor(found))][:1]:
        if not np.isnan(value):
            raise _not_classes(
                name, f"the value {value:g} in row {run.rows[(run.values == value).argmax()]:,}"
            )
        raise ValueError(
            f"row {run.rows[np.isnan(run.values).argmax()]:,} has a missing value in the target {quoted(name)}, "
            'and so no class for weights="balanced"; select the rows that have a target'
        )


def _not_classes(name: str, found: str) -> ValueError:
    return ValueError(
        f'weights="balanced" needs a target of classes, as categories or whole numbers, and {quoted(name)} has '
        f"{found}; give weights the name of a column of weights instead"
    )


@dataclass(frozen=True)
class _Run:
    """The items of some whole blocks."""

    rows: Indices
    values: Floats
    blocks: Indices
    """Numbered from 0 within the run."""


def _scan_blocks(weights: ItemWeights, tiling: Tiling) -> Iterator[_Run]:
    view, edges = weights.view, tiling.edges
    starts = weights.rows_of(edges[:-1])
    step = min(scan_rows(view.store), config.WEIGHTS_AT_A_TIME)
    cuts = np.append(np.flatnonzero(np.diff(starts // step, prepend=-1)), len(starts))
    row_edges = [0, *starts[cuts[1:-1]].tolist(), len(view)]
    runs = scan(
        view,
        lambda run: run.read()[:, 0].astype(np.float64),
        edges=row_edges,
        doing="weighing",
        progress=shown_if_long(view),
    )
    with closing(runs):
        for values, first_row, start, stop in zip(runs, row_edges, cuts, cuts[1:], strict=False):
            rows = weights.rows_of(np.arange(edges[start], edges[stop]))
            blocks = np.repeat(np.arange(stop - start), np.diff(edges[start : stop + 1]))
            yield _Run(rows, values if len(rows) == len(values) else values[rows - first_row], blocks)
