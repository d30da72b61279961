"""How well a model predicts some rows: every metric, for each target and group, from one scan.

`score`, `evaluate` and the `fit` command all measure here. A run's thread predicts its rows and totals them by group,
and the totals are merged in the order of the runs, so no figure depends on the threads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, WarningKind, counted, listed, require_memory, warn
from mmapmatrix._load.encoder import Encoder, Role
from mmapmatrix._load.features import Spec, require_some_weight
from mmapmatrix._models.auc import Curves, Points
from mmapmatrix._models.examples import Examples, report_skipped
from mmapmatrix._models.losses import Tweedie
from mmapmatrix._table.keys import ABSENT
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._view.group_totals import Totalling
from mmapmatrix._view.groups import GROUPING_REMEDY
from mmapmatrix._view.reduce import Run, scan
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from mmapmatrix._models.predicting import Predictor
    from mmapmatrix._view.sorted_groups import SortedGroups

Figures = dict[str, Array]
"""For each metric, an array of groups × targets."""

NEW_CLASS = -1
"""The number of a class that training never saw."""
_FLOATS = SideType(np.dtype(np.float64))


class Quantities:
    """The metrics of predicted numbers. With a `family`, they include its deviance."""

    def __init__(self, targets: int, family: Tweedie | None = None) -> None:
        self.width, self.family = targets, family
        self.shown = ("rmse", "mae", "r2", "corr", *(() if family is None else ("deviance",)))
        self.scored = "r2" if family is None else "d2"

    def truth(self, rows: Any) -> Floats:
        return np.asarray(rows.targets)

    def losses(self, truth: Floats, predictions: Floats) -> Floats:
        """What the model minimizes, for each row and target."""
        if self.family is None:
            return np.square(truth - predictions)
        deviances = self.family.deviances(truth.T[:, np.newaxis], predictions.T[:, np.newaxis]).T
        # The formula has no value where a prediction has underflowed to 0, or overflowed.
        return np.where(np.isnan(deviances), np.where(truth == predictions, 0, np.inf), deviances)

    def terms(self, truth: Floats, predictions: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """For each row and target, the values whose means the metrics need, and those whose variances they need."""
        errors = truth - predictions
        means = {"squared": np.square(errors), "mae": np.abs(errors)}
        if self.family is not None:
            means["deviance"] = self.losses(truth, predictions)
        return means, {"truth": truth, "predictions": predictions, "errors": errors}

    def figures(self, means: Figures, variances: Figures) -> Figures:
        truth, predictions = variances["truth"], variances["predictions"]
        covariance, scale = (truth + predictions - variances["errors"]) / 2, np.sqrt(truth) * np.sqrt(predictions)
        found = {"rmse": np.sqrt(means["squared"]), "r2": r_squared(means["squared"], truth)}
        return {**means, **found, "corr": np.where(scale > 0, covariance / scale, np.nan).clip(-1, 1)}

    def least_terms(self, truth: Floats, baseline: Floats) -> dict[str, Floats]:
        """The terms of `least_deviance`, from predictions that are one rate times the exposure."""
        assert self.family is not None
        scaled = baseline ** (1 - self.family.power)
        return {"observed": truth * scaled, "expected": baseline * scaled}

    def least_deviance(self, means: Figures) -> Floats:
        """The deviance of the best single rate. It is the baseline's times a ratio, whose deviance it gains."""
        ratio = means["observed"] / means["expected"]
        return np.asarray(means["deviance"] - means["expected"] * self.losses(ratio, np.ones(ratio.shape)))


class Classes:
    """The metrics of predicted probabilities. `values` has each class as it is read from the column of targets.

    `is_by_sign` says that any target above 0 is read as 1, and any other as 0.
    """

    width, shown, scored = 1, ("log_loss", "accuracy", "auc"), "accuracy"

    def __init__(self, values: Array, is_by_sign: bool = False) -> None:
        self._order, self._is_by_sign = np.argsort(values), is_by_sign
        self._sorted = np.asarray(values, np.float64)[self._order]
        self.count = len(values)
        self.curves = 1 if self.count == 2 else self.count
        """With more than two classes, each has a ROC curve against the rest."""

    def truth(self, rows: Any) -> Indices:
        """The number of each row's class, or NEW_CLASS."""
        values = rows.targets[:, 0] > 0 if self._is_by_sign else rows.targets[:, 0]
        if self.count == 2:
            places = (values == self._sorted[1]).view(np.uint8)
        else:
            places = self._sorted[:-1].searchsorted(values)
        return np.where(self._sorted.take(places) == values, self._order.take(places), NEW_CLASS)

    def losses(self, truth: Indices, predictions: Floats) -> Floats:
        chances = predictions.ravel().take(np.arange(0, predictions.size, self.count) + truth)
        return np.asarray(-np.log(np.where(truth == NEW_CLASS, 0, chances)))[:, np.newaxis]

    def terms(self, truth: Indices, predictions: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        likeliest = predictions[:, 1] > predictions[:, 0] if self.count == 2 else predictions.argmax(axis=1)
        is_right = (likeliest == truth).astype(np.float64)
        return {"log_loss": self.losses(truth, predictions), "accuracy": is_right[:, np.newaxis]}, {}

    def figures(self, means: Figures, variances: Figures) -> Figures:
        return dict(means)

    def points(self, truth: Indices, predictions: Floats, groups: Indices | None, weights: Floats | None) -> Points:
        if self.count == 2:
            return Points.of(predictions[:, 1], truth == 1, groups, weights)
        classes = np.arange(self.count)
        curves = np.tile(classes, len(truth)) if groups is None else (self.count * groups[:, None] + classes).ravel()
        weights = None if weights is None else weights.repeat(self.count)
        return Points.of(predictions.ravel(), (truth[:, np.newaxis] == classes).ravel(), curves, weights)


def r_squared(mean_squared: Floats, variance: Floats) -> Floats:
    """1 less the share of the variance that is left. A constant target scores 1 or 0, as in scikit-learn."""
    return np.asarray(1 - np.divide(mean_squared, variance, out=np.sign(mean_squared), where=variance > 0))


def measure(
    model: Predictor,
    examples: Examples,
    progress: bool | None,
    groups: SortedGroups | None = None,
    *,
    with_baseline: bool = False,
    with_auc: bool = True,
) -> list[Figures]:
    """The model's figures, and `with_baseline` then those of the model without features. D² needs both.

    `rows` counts the rows that have a target, and `auc_error` is the most that `auc` can be off.
    """
    task, encoder, view = model._task(), model._scoring_encoder(examples), examples.view
    count = 1 if groups is None else len(groups)
    tallies = [
        _Tally(task, predict, count, with_auc, is_baseline=at > 0)
        for at, predict in enumerate([model._predict_rows, model._predict_baseline][: 1 + with_baseline])
    ]
    has_target = having_targets(examples)

    def work(run: Run) -> tuple[Indices, _RunGroups, list[Any]]:
        rows, numbers = encoder.read_complete(run), None
        used, is_counted = len(rows.targets), rows.has_weight
        weighted = int(np.count_nonzero(is_counted))
        if groups is not None:
            numbers = groups.numbers_between(run.start, run.start + len(run))
            numbers = numbers if used == len(run) else numbers[has_target(run)]
            is_counted = is_counted & (numbers != ABSENT)
        own, rows = _RunGroups.of(numbers, is_counted, count), rows.only(is_counted)
        truth = task.truth(rows)
        new = np.count_nonzero(truth == NEW_CLASS) if isinstance(task, Classes) else 0
        return np.array([used, weighted, len(truth), new]), own, [tally.of_run(rows, truth, own) for tally in tallies]

    sizes, counts = np.zeros(count, np.int64), np.zeros(4, np.int64)
    with closing(scan(view, work, doing="scoring", progress=progress, **model._scan_options(encoder))) as runs:
        for own_counts, own, results in runs:
            counts += own_counts
            sizes[own.present] += own.sizes
            for tally, result in zip(tallies, results, strict=True):
                tally.merge(own.present, result)
    read, (used, weighted, scored, new) = examples.spec.targets, counts.tolist()
    report_skipped(view, read, used, "the score", (*model._spec.targets, *read[task.width :]))
    require_some_weight(used, weighted)
    report_new_classes(model, new, scored, "so the log loss is infinite" if with_auc else None)
    model._warn_of_unseen(encoder)
    with np.errstate(all="ignore"):
        found = [{"rows": np.tile(sizes[:, np.newaxis], task.width), **tally.figures()} for tally in tallies]
        if isinstance(task, Quantities) and task.family is not None and with_baseline:
            least = task.least_deviance(found[1])
            for figures in found:
                figures["d2"] = r_squared(figures["deviance"], least)
    return found


def report_new_classes(model: Predictor, count: int, rows: int, effect: str | None) -> None:
    """Warn of the `effect` of rows whose class training never saw. If all are such, they are spelled otherwise."""
    if not count:
        return
    if count == rows:
        raise ValueError(
            f"no row has any of the model's classes, which are {listed(model._output_names())}; "
            "give the true classes as they were spelled in training"
        )
    if effect is not None:
        share = f"{count:,} of {counted(rows, 'row')}"
        warn(WarningKind.UNSEEN_CATEGORIES, f"training never saw the class of {share}, {effect}")


def having_targets(examples: Examples) -> Callable[[View], Mask]:
    """A function that tells which rows of a run have a target, and reads nothing else."""
    own = {name: examples.view.categories[name] for name in examples.spec.targets if name in examples.view.categories}
    encoder = Encoder(examples.view, Spec((), examples.spec.target, categories=own), [Role.TARGET])
    return lambda run: encoder.read(run).has_target


@dataclass(frozen=True)
class _RunGroups:
    """The groups of one run. Its totals are for the `present` ones alone, as all may be more than its rows."""

    present: Indices
    sizes: Indices
    """The rows with a target in each of them."""
    numbers: Indices | None
    """The group of each row that counts. None without groups."""
    places: Indices | None
    """Where that group is among the present ones."""

    @classmethod
    def of(cls, numbers: Indices | None, is_counted: Array, count: int) -> _RunGroups:
        if numbers is None:
            return cls(np.zeros(1, np.int64), np.array([len(is_counted)]), None, None)
        grouped, kept = numbers[numbers != ABSENT], numbers[is_counted]
        if count <= len(numbers):
            return cls(np.arange(count), np.bincount(grouped, minlength=count), kept, kept)
        present, places, sizes = np.unique(grouped, return_inverse=True, return_counts=True)
        return cls(present, sizes, kept, places[is_counted[numbers != ABSENT]])


class _Tally:
    """The running totals of one way to predict."""

    def __init__(
        self,
        task: Quantities | Classes,
        predict: Callable[[Any], Floats],
        count: int,
        with_auc: bool,
        is_baseline: bool,
    ) -> None:
        self._task, self._predict, self._count, self._is_baseline = task, predict, count, is_baseline
        self._curves = Curves(count * task.curves) if with_auc and isinstance(task, Classes) else None
        if isinstance(task, Classes):  # no rows tell which terms there are
            terms = self._terms(np.zeros(0, np.int64), np.zeros((0, task.count)))
        else:
            terms = self._terms(np.zeros((0, task.width)), np.zeros((0, task.width)))
        self._names = [list(each) for each in terms]
        self._totallings = [
            Totalling(statistic, [""] * task.width, _FLOATS, False, True)  # type: ignore[arg-type]
            for statistic, names in zip(("mean", "std"), self._names, strict=True)
            for _ in names
        ]
        size = 2 * count * sum(each.bytes_a_group for each in self._totallings)
        require_memory(size, f"the metrics of {count:,} groups", GROUPING_REMEDY)
        self._totals = [each.zeros(count) for each in self._totallings]

    def of_run(self, rows: Any, truth: Any, groups: _RunGroups) -> tuple[list[Floats], Points | None]:
        """A run's totals and its points for the AUC. Any thread may call it."""
        if not len(truth):
            return [each.zeros(len(groups.present)) for each in self._totallings], None
        predictions, task = self._predict(rows), self._task
        terms = [values for each in self._terms(truth, predictions) for values in each.values()]
        totals = [
            _totals_of(each, values, groups, rows.weights) for each, values in zip(self._totallings, terms, strict=True)
        ]
        if self._curves is None or not isinstance(task, Classes):
            return totals, None
        return totals, task.points(truth, predictions, groups.numbers, rows.weights)

    def merge(self, present: Indices, result: tuple[list[Floats], Points | None]) -> None:
        for each, totals, later in zip(self._totallings, self._totals, result[0], strict=True):
            each.merge(totals, present, later)
        if self._curves is not None and result[1] is not None:
            self._curves.add(result[1])

    def figures(self) -> Figures:
        # The last field of a total is a weighted sum: of the values, or of their squared deviations.
        ratios = iter([totals[:, -1] / totals[:, 0] for totals in self._totals])
        found = self._task.figures(*({name: next(ratios) for name in names} for names in self._names))
        if self._curves is not None:
            assert isinstance(self._task, Classes)
            for name, values in zip(("auc", "auc_error"), self._curves.areas(), strict=True):
                by_class = values.reshape(self._count, self._task.curves)
                present = np.isfinite(by_class).sum(axis=1, keepdims=True)
                found[name] = np.nansum(by_class, axis=1, keepdims=True) / present
        return found

    def _terms(self, truth: Any, predictions: Floats) -> Sequence[dict[str, Floats]]:
        task = self._task
        with np.errstate(all="ignore"):
            means, spreads = task.terms(truth, predictions)
            if self._is_baseline and isinstance(task, Quantities) and task.family is not None:
                means |= task.least_terms(truth, predictions)
        return means, spreads


def _totals_of(totalling: Totalling, values: Floats, groups: _RunGroups, weights: Floats | None) -> Floats:
    totals = totalling.zeros(len(groups.present))
    if groups.places is not None:
        totalling.add(totals, groups.places, (values, np.arange(values.shape[1])), weights)
        return totals
    # One group needs no scattering, and whole columns are several times faster.
    weight = len(values) if weights is None else weights.sum()

    def total(column: Floats) -> float:
        return float(column.sum() if weights is None else weights @ column)

    with np.errstate(all="ignore"):
        for at, column in enumerate(values.T):
            if totalling.statistic == "mean":
                totals[0, :, at] = weight, total(column)
            else:
                deviations = column - column[0]  # so that a constant has no spread at all
                deviations -= (shift := total(deviations) / weight)
                totals[0, :, at] = weight, column[0] + shift, total(np.square(deviations, out=deviations))
    return totals
