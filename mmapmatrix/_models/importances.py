"""Permutation importances (Breiman, 2001): how much a model loses when one feature is shuffled among the rows."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, Indices, counted, progress_bar, require_memory
from mmapmatrix._load.features import require_some_weight
from mmapmatrix._models.examples import Examples, report_skipped, unused_names, view_of_array
from mmapmatrix._models.linear_predictor import LinearPredictor
from mmapmatrix._models.metrics import NEW_CLASS, Classes, Quantities, having_targets, report_new_classes
from mmapmatrix._models.predicting import Predictor
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_MOST_ROWS = 100_000
_MOST_CELLS = 1 << 24
_LEAST_ROWS = 1000
_WORST_LOSS = 745.0  # the log loss of the least probability above 0

Shuffled = Generator[Floats, None, None]
"""The predictions as they are, and then with each feature in turn in each of some orders."""


def losses_by_shuffling(
    model: Predictor, examples: Examples, size: int | None, repeats: int, seed: int, progress: bool | None
) -> Floats:
    """For each feature and shuffle, the loss that it adds, as a share of the loss without any features."""
    task, random, features = model._task(), np.random.default_rng(seed), examples.spec.features
    size = size or max(min(_MOST_CELLS // len(features), _MOST_ROWS), _LEAST_ROWS)
    examples = _sample(examples, size, random)
    encoder = model._scoring_encoder(examples)
    require_memory(24 * len(examples.view) * len(features), f"a sample of {size:,} rows", "give fewer as rows=")
    rows = encoder.read_complete(examples.view)
    model._warn_of_unseen(encoder)
    truth: Any = task.truth(rows)
    count = len(examples.view)
    weights = np.ones(count) if rows.weights is None else rows.weights
    if isinstance(task, Classes):  # no feature helps with a class that the model does not have
        report_new_classes(model, int(np.count_nonzero(truth == NEW_CLASS)), count, "which are left out")
        weights = np.where(truth == NEW_CLASS, 0, weights)
    require_some_weight(count, int(np.count_nonzero(weights)))
    is_counted = slice(None) if weights.all() else weights > 0
    shares = weights[is_counted] / weights.sum()

    def loss_of(predictions: Floats) -> Floats:
        with np.errstate(all="ignore"):
            losses = task.losses(truth[is_counted], predictions[is_counted])
        return np.asarray(shares @ (np.minimum(losses, _WORST_LOSS) if isinstance(task, Classes) else losses))

    least = loss_of(_best_constant(task, truth, weights, getattr(rows, "exposures", None)))
    if not (varies := np.ptp(rows.targets[is_counted, : task.width], axis=0) > 0).any():
        raise ValueError(
            f"the target is the same in all {counted(len(shares), 'sampled row')}, so no feature can matter; "
            "give rows in which it varies, or for a rare outcome a larger sample as rows="
        )
    orders = [random.permutation(count) for _ in range(repeats)]
    if isinstance(model, LinearPredictor):
        shuffled = model._predict_shuffled(rows, orders)
    else:
        shuffled = _predict_shuffled(model, examples, orders)
    with closing(shuffled), progress_bar(progress, "shuffling", len(features) * repeats, " columns") as show:
        own, added = loss_of(next(shuffled)), []
        for done, predictions in enumerate(shuffled, 1):
            added.append(loss_of(predictions) - own)
            show(done)
    shares_lost = np.array(added)[:, varies] / least[varies]
    return np.asarray(shares_lost.mean(axis=1).reshape(len(features), repeats))


def _sample(examples: Examples, size: int, random: np.random.Generator) -> Examples:
    """Up to so many rows that have a target. Where few have one, it draws more."""
    view, drawn, has_target = examples.view, size, having_targets(examples)
    while True:
        sample = view if drawn >= len(view) else view.select(np.sort(random.choice(len(view), drawn, replace=False)))
        found = np.flatnonzero(scan_into(np.empty(len(sample), bool), sample, has_target, "sampling"))
        if sample is view or 2 * len(found) >= size:
            break
        drawn *= 8
    if not len(found):
        report_skipped(view, examples.spec.targets, 0, "the importances")
    kept = found if len(found) <= size else np.sort(random.choice(found, size, replace=False))
    return replace(examples, view=sample.select(kept))


def _predict_shuffled(model: Predictor, examples: Examples, orders: Iterable[Indices]) -> Shuffled:
    """For any model, by shuffling a copy of the stored values. An exposure stays put even if it is a feature too."""
    spec, view = examples.spec, examples.view
    targets = [*spec.targets]
    for at in (at for at, name in enumerate(targets) if name in spec.features):
        (targets[at],) = unused_names(view, [targets[at]])
    read = dict(zip([*spec.features, *targets], [*spec.features, *spec.targets], strict=True))
    values = np.hstack([view.read(columns=list(names)) for names in (spec.features, spec.targets)])
    texts = {name: view.categories[source] for name, source in read.items() if source in view.categories}
    spec = replace(spec, target=tuple(targets), sample_weight=None, assigned={})
    copy = view_of_array(values, list(read), texts)
    encoder = model._scoring_encoder(replace(examples, view=copy, spec=spec))
    options = model._scan_options(encoder) | {"progress": False}

    def predict(run: View) -> Floats:
        return model._predict_rows(encoder.read_complete(run))

    def predictions() -> Floats:
        return scan_into(np.empty((len(copy), len(model._output_names()))), copy, predict, "shuffling", **options)

    yield predictions()
    for at in range(len(spec.features)):
        column = values[:, at].copy()
        for order in orders:
            values[:, at] = column[order]
            yield predictions()
        values[:, at] = column


def _best_constant(task: Quantities | Classes, truth: Any, weights: Floats, exposures: Floats | None) -> Floats:
    """The predictions of the best model without features for these very rows."""
    if isinstance(task, Classes):
        return np.tile(np.bincount(truth.clip(0), weights, task.count) / weights.sum(), (len(truth), 1))
    if exposures is None or task.family is None:
        return np.tile(weights @ truth / weights.sum(), (len(truth), 1))
    exposures = np.where(weights > 0, exposures, 1)
    scaled = weights * exposures ** (1 - task.family.power)
    return np.outer(exposures, scaled @ truth / (scaled @ exposures))
