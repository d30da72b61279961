"""A generalized linear model on a tall matrix. Each pass over the rows evaluates the loss for several models at once.

The models are those of each *side*, which is the training rows of a fold or all the rows, at some alphas. A fit starts
from the minimum on a sample, and goes on with the sample's Hessian, so that most passes cost two products with a
vector. A path takes a *stage* of close alphas at a time, each of which starts from the last stage's quadratic model.

One model thus takes the survey, two or three steps with the sample's Hessian, and a last one with the true Hessian,
which squares the remaining error and gives the classical standard errors. Where the sample's Hessian gains too little,
as with many rare categories or extreme values, each step takes the true one.

A vector of coefficients has the intercept and the inputs of one predictor after the other.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Floats,
    Mask,
    config,
    counted,
    listed,
    machine,
    ordered_map,
    progress_bar,
    require_memory,
    threads_for,
)
from mmapmatrix._load.features import Spec, require_some_weight
from mmapmatrix._models.cluster import Cluster
from mmapmatrix._models.design import CodedEncoder, CodedRows, Design, reduce_batches
from mmapmatrix._models.examples import Examples, report_skipped
from mmapmatrix._models.folds import AlphaChoice, follow_path, require_rows
from mmapmatrix._models.glm_fit import GLMFit, Settings, no_convergence
from mmapmatrix._models.glm_survey import Inputs, Survey, parts_of, sample_share, survey
from mmapmatrix._models.gram import Gram, Hessian, Layout, require_room_for_gram
from mmapmatrix._models.losses import Loss, Pearson, pairs
from mmapmatrix._models.newton import (
    Evaluation,
    Goal,
    Guess,
    Minimum,
    NoMinimum,
    Problem,
    Request,
    guess_from,
    minimize,
    solve_together,
)
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.solvers import Descent, used_inputs
from mmapmatrix._view.reduce import merged_in_tree
from mmapmatrix._view.splits import Folding

_IN_MEMORY = Goal(decrement=1e-16, enough=1e-9, move=1e-3)
_BY_PASSES = Goal(decrement=5e-7, enough=5e-7, move=5e-3)
_FOR_A_FOLD = Goal(decrement=1e-9, enough=1e-7, move=0.1, ends_exactly=False)
_FOR_A_START = Goal(decrement=1e-3, enough=1e-3, move=np.inf)
_MOST_ALPHAS_A_STAGE, _DEEPEST_STAGE = 12, 0.4
_MOST_ROWS_AT_ONCE, _MOST_PREDICTORS_AT_ONCE = 1 << 14, 1 << 16  # so that the loss's arrays stay in the cache
_ROWS_FOR_A_MEDIAN = 256
_SQUARES_ALIVE = 14  # of the Hessian of all the classes


def has_room_for_rows(spec: Spec, folds: int) -> bool:
    """Whether the Hessians of the numeric features fit in memory."""
    return machine.fits_in_memory(8 * (_SQUARES_ALIVE + 3 * folds) * int(spec.is_numeric.sum()) ** 2)


def fit_by_rows(
    examples: Examples, folding: Folding, outcomes: Outcomes, settings: Settings, client: Any, progress: bool | None
) -> GLMFit:
    spec, view = examples.spec, examples.view
    require_room_for_gram(spec, kept=3 * (1 + len(folding)))
    with ExitStack() as stack:
        cluster = None if client is None else stack.enter_context(Cluster(client, view, examples, folding))

        def over_rows(measure: Callable[..., Any], merge: Callable[[Any, Any], Any], doing: str) -> Any:
            if cluster is None:
                return measure(examples, folding, progress=progress)
            return cluster.reduce(measure, merge, doing, progress)

        found = over_rows(functools.partial(survey, outcomes=outcomes), Survey.merge, "measuring")
        report_skipped(view, spec.targets, found.rows, "the fit")
        require_some_weight(found.rows, len(found.tallies))
        if outcomes.family is None:
            outcomes = outcomes.with_classes(found.strata)
        stream = None if sample_share(examples) == 1 else lambda work: over_rows(work.over, _merged, "fitting")
        return _Fit(spec, folding, outcomes, settings, found, stream, progress).run()


# ---- One pass


@dataclass(frozen=True, eq=False)
class _Models:
    """Models that fill the gaps in the same way, so that one product gives the predictors of all."""

    means: Floats
    coefficients: Floats
    """Models × predictors × (1 + inputs)."""
    trains: Mask
    """Models × parts."""
    validates: Mask
    wants_hessian: Mask


@dataclass
class _Sums:
    """Weighted sums over some rows, for some `_Models`."""

    losses: Floats
    """For each model, the loss on the training rows and that on the validation rows."""
    gradients: Floats
    grams: dict[tuple[int, int], Gram] = field(default_factory=dict)
    """By model, and by the row of `Loss.curvatures`."""


def _merged(earlier: list[_Sums], later: list[_Sums]) -> list[_Sums]:
    for sums, more in zip(earlier, later, strict=True):
        with np.errstate(invalid="ignore"):  # a trial step may have overflowed
            sums.losses += more.losses
            sums.gradients += more.gradients
        for key, gram in more.grams.items():
            sums.grams[key] = sums.grams[key].merge(gram) if key in sums.grams else gram
    return earlier


def _shifted(spec: Spec, means: Floats, shift: Floats) -> Design:
    design = Design(spec, means)
    design.shift = shift
    return design


@dataclass(frozen=True)
class _Pass:
    loss: Loss
    outcomes: Outcomes
    shift: Floats
    groups: list[_Models]

    def over(
        self, examples: Examples, folding: Folding, progress: bool | None = False, share: range | None = None
    ) -> list[_Sums]:
        """The sums of all the rows, or of one `share` of them for a cluster's task."""
        encoder, designs = CodedEncoder(examples.view, examples.spec), self._designs(examples.spec)
        view = None if share is None else examples.view.select(slice(share.start, share.stop))

        def add(totals: list[_Sums], batch: CodedRows, start: int) -> None:
            for part, rows in parts_of(batch, folding, start + (share.start if share else 0)):
                self._add(totals, designs, part, batch if len(rows) == len(batch) else batch.only(rows))

        grams = max(len(pairs(self.loss.size)), 1) * sum(int(group.wants_hessian.sum()) for group in self.groups)
        cells = grams * Gram.cells(encoder.layout) + sum(group.coefficients.size for group in self.groups)
        return reduce_batches(encoder, self._zeros, add, _merged, "fitting", cells=cells, view=view, progress=progress)

    def over_batches(self, spec: Spec, batches: list[tuple[int, CodedRows]]) -> list[_Sums]:
        designs = self._designs(spec)

        def measure(batch: tuple[int, CodedRows]) -> list[_Sums]:
            self._add(totals := self._zeros(), designs, *batch)
            return totals

        is_worth_threads = sum(rows.numbers.size + len(rows) for _, rows in batches) > config().fit_batch_cells
        with closing(ordered_map(measure, batches, threads_for(len(batches)) if is_worth_threads else 1)) as results:
            return merged_in_tree(results, _merged)

    def _designs(self, spec: Spec) -> list[Design]:
        return [_shifted(spec, group.means, self.shift) for group in self.groups]

    def _zeros(self) -> list[_Sums]:
        return [_Sums(np.zeros((len(group.trains), 2)), np.zeros(group.coefficients.shape)) for group in self.groups]

    def _add(self, totals: list[_Sums], designs: list[Design], part: int, batch: CodedRows) -> None:
        for sums, design, group in zip(totals, designs, self.groups, strict=True):
            predictors = len(group.trains) * self.loss.size
            # Each step also costs a time for each input, which many categories would make the greater part.
            for_inputs = min(design.spec.width, 8 * config().fit_batch_cells // predictors)
            step = max(min(_MOST_PREDICTORS_AT_ONCE // predictors, _MOST_ROWS_AT_ONCE), for_inputs, 256)
            for start in range(0, len(batch), step):
                with np.errstate(all="ignore"):  # the line search deals with a step that overflows
                    self._add_rows(sums, design, group, part, batch.only(slice(start, start + step)))

    def _add_rows(self, sums: _Sums, design: Design, group: _Models, part: int, batch: CodedRows) -> None:
        trained = np.flatnonzero(group.trains[:, part])
        models = np.append(trained, np.flatnonzero(group.validates[:, part]))
        if not len(models):
            return
        rows, targets = design.rows(batch), np.ascontiguousarray(self.outcomes.numbered(batch.targets)[:, 0])
        coefficients, weights = group.coefficients[models], batch.weights
        products = rows.times(coefficients.reshape(-1, coefficients.shape[-1]).T)
        predictors = np.ascontiguousarray(products.T).reshape(len(models), -1, len(rows))
        if self.outcomes.exposure is not None:
            predictors += self.outcomes.offsets(batch.targets)
        losses, gradients = self.loss.terms(targets, predictors)
        sides = (np.arange(len(models)) >= len(trained)).astype(np.intp)
        sums.losses[models, sides] += losses.sum(axis=1) if weights is None else losses @ weights
        if not len(trained):
            return
        gradients = gradients[: len(trained)] if weights is None else gradients[: len(trained)] * weights
        by_input = rows.transposed_times(gradients.reshape(-1, len(rows)).T)
        sums.gradients[trained] += by_input.T.reshape(len(trained), self.loss.size, -1)
        for at in np.flatnonzero(group.wants_hessian[trained] & np.isfinite(sums.losses[trained, 0])).tolist():
            for number, curvatures in enumerate(self.loss.curvatures(targets, predictors[at])):
                if (key := (int(trained[at]), number)) not in sums.grams:
                    sums.grams[key] = Gram(design.layout)
                sums.grams[key].add(rows, curvatures if weights is None else curvatures * weights)


@dataclass(frozen=True, eq=False)
class _Curvature:
    """A Hessian of the mean loss, from that of the sum. It is put together when it is first used."""

    design: Design
    grams: list[Gram]
    size: int
    weight: float

    @functools.cached_property
    def hessian(self) -> Hessian:
        if self.size == 1:
            hessian = self.design.hessian(self.grams.pop())
            scaled = {name: getattr(hessian, name) / self.weight for name in ("weights", "missing", "cross", "among")}
            return replace(hessian, **scaled)
        width = 1 + self.design.spec.width
        blocks = np.zeros((self.size, width, self.size, width))
        for first, second in reversed(pairs(self.size)):
            block = self.design.hessian(self.grams.pop()).dense() / self.weight
            blocks[first, :, first] += block
            blocks[second, :, second] += block
            blocks[first, :, second] = blocks[second, :, first] = -block
        return Hessian.of_dense(blocks.reshape(self.size * width, -1))

    def inverse(self, l2: Floats, is_free: Mask) -> Any:
        return self.hessian.inverse(l2, is_free)

    def proximal_step(self, here: Floats, gradient: Floats, l1: Floats, l2: Floats, is_free: Mask) -> Floats:
        return self.hessian.descend(self.hessian.times(here) - gradient, l1, l2, is_free, here) - here


@dataclass(frozen=True)
class _Damped:
    """The Hessian of a sample, with the ridge that stands in for the rows that the sample lacks."""

    plain: Any
    ridge: Floats

    def inverse(self, l2: Floats, is_free: Mask) -> Any:
        return self.plain.inverse(l2 + self.ridge, is_free)

    def proximal_step(self, here: Floats, gradient: Floats, l1: Floats, l2: Floats, is_free: Mask) -> Floats:
        return np.asarray(self.plain.proximal_step(here, gradient - self.ridge * here, l1, l2 + self.ridge, is_free))


# ---- The sides, and the way from the sample along the alphas to the model


class _Side:
    """The rows that some models train on, and those that they are validated on."""

    def __init__(self, fit: _Fit, fold: int | None, whole: _Side | None = None) -> None:
        folding, spec, loss, self._fit, self.fold = fit.folding, fit.spec, fit.outcomes.loss, fit, fold
        everything = np.ones(folding.trains.shape[1], bool)
        self.trains = everything if fold is None else folding.trains[fold]
        self.validates = ~everything if fold is None else folding.validates[fold]
        self.tallies = fit.survey.by_stratum(self.trains)
        self.valid_weight = sum(each.sums[0] for (part, _), each in fit.survey.tallies.items() if self.validates[part])
        if fold is not None:
            require_rows(fold, bool(self.tallies), self.valid_weight > 0)
        self.inputs = inputs = Inputs.of(fit.survey, self.trains, spec, fit.layout)
        self.design: Design = _shifted(spec, inputs.means, fit.shift)
        if whole is not None and not whole.inputs.has_gaps:
            self.design = whole.design

        self.null = np.zeros((loss.size, 1 + spec.width))
        """The coefficients of the model without features."""
        sums = {stratum: tally.sums for stratum, tally in self.tallies.items()}
        self.null[:, 0], self.scale = fit.outcomes.null_model(sums, fold)
        shift = np.zeros(spec.width)
        shift[fit.layout.numeric] = self.design.shift
        self._extents = np.maximum(inputs.highest - shift, shift - inputs.lowest)
        self.is_constant = spec.is_numeric & (inputs.deviations == 0)
        if not fit.settings.fit_intercept:
            self.is_constant &= inputs.means == 0

    def problem(self, alpha: float) -> Problem:
        """With an infinite alpha, it is that of the intercepts alone."""
        spec, settings, inputs = self._fit.spec, self._fit.settings, self.inputs
        is_used = used_inputs(spec, inputs.means, alpha, settings.fit_intercept) & ~self.is_constant & (alpha < np.inf)
        is_free = np.tile(np.append(settings.fit_intercept, is_used), (len(self.null), 1))
        if len(is_free) > 1:  # only the differences between classes count, so the first is the reference
            is_free[0, : 1 if alpha else None] = False
        units = np.where(inputs.deviations > 0, inputs.deviations, 1) if settings.standardize else np.ones(spec.width)
        zeros = np.zeros(is_free.size)
        problem = Problem(zeros, zeros, is_free.ravel(), self._reach, self.scale)
        return problem.with_penalty(alpha if alpha < np.inf else 0, settings.l1_ratio, self.for_each(units))

    def for_each(self, by_input: Floats) -> Floats:
        """A value for each coefficient, with 0 for the intercepts."""
        return np.tile(np.append(0.0, by_input), len(self.null))

    def with_unseen(self, coefficients: Floats) -> Floats:
        """A row for each predictor, in which a category that training never saw counts as missing."""
        rows, means = coefficients.reshape(self.null.shape).copy(), self.inputs.means
        for group in self._fit.layout.inputs:
            own = rows[:, 1:][:, group]
            own[:, means[group] == 0] = (own @ means[group])[:, np.newaxis]
        return rows

    def pure_categories(self) -> ValueError | None:
        """The error for categories whose rows all lack some class, or are all 0."""
        fit = self._fit
        for stratum, tally in self.tallies.items():
            is_lacking = np.zeros(fit.spec.width, bool)
            for inputs, levels in zip(fit.layout.inputs, fit.layout.levels, strict=True):
                is_lacking[inputs] = (tally.levels[levels][:-1] == 0) & (self.inputs.means[inputs] > 0)
            if is_lacking.any() and (fit.outcomes.family is None or stratum):
                return fit.outcomes.pure_categories(list(itertools.compress(fit.spec.input_names, is_lacking)), stratum)
        return None

    def _reach(self, step: Floats) -> Floats:
        """The most that the intercept and each feature move a row's predictor, or the difference between two."""
        rows = step.reshape(self.null.shape)
        moves = np.abs(rows[0]) if len(rows) == 1 else np.ptp(rows, axis=0)
        starts = np.minimum(self._fit.spec.starts[:-1], len(self._extents))
        return np.append(moves[0], np.maximum.reduceat(np.append(moves[1:] * self._extents, 0.0), starts))


_Key = tuple[_Side, Hashable]


def _medians(sample: list[tuple[int, CodedRows]]) -> Floats:
    """A middle value of each numeric feature among a few rows, or 0 where those have none."""
    step = max(sum(len(rows) for _, rows in sample) // _ROWS_FOR_A_MEDIAN, 1)
    values = np.sort(np.concatenate([rows.numbers[::step] for _, rows in sample]).astype(np.float64), axis=0)
    middles = values[np.count_nonzero(~np.isnan(values), axis=0) // 2, np.arange(values.shape[1])]
    return np.asarray(np.nan_to_num(middles, posinf=0, neginf=0))


class _Fit:
    def __init__(
        self,
        spec: Spec,
        folding: Folding,
        outcomes: Outcomes,
        settings: Settings,
        found: Survey,
        stream: Callable[[_Pass], list[_Sums]] | None,
        progress: bool | None,
    ) -> None:
        """`stream` makes a pass over all the rows. It is None if the sample has them all."""
        self.spec, self.folding, self.outcomes, self.settings, self.survey = spec, folding, outcomes, settings, found
        self.layout, self._stream, size = Layout.of(spec), stream, outcomes.loss.size
        self._hessian_cells = Gram.cells(self.layout)
        if size > 1:
            self._hessian_cells = (size * (1 + spec.width)) ** 2
            require_memory(
                8 * (_SQUARES_ALIVE + 3 * len(folding)) * self._hessian_cells,
                f"a fit of {size:,} classes and {counted(spec.width, 'input')}",
                "choose fewer with features (--features), merge rare categories or classes, or use boosting",
            )
        self._sample = found.take_sample(max(config().fit_batch_cells // len(spec.features), spec.width, 1))
        self.shift = _medians(self._sample) * settings.fit_intercept
        """What the numbers are less. One wild value would move a mean so far that the others looked constant."""
        self._whole = _Side(self, None)
        self._folds = [_Side(self, fold, self._whole) for fold in range(len(folding))]
        self._latest: dict[_Side, Minimum] = {}
        self._alphas_done, self._progress = 0, progress

    def run(self) -> GLMFit:
        whole, alphas = self._whole, self.settings.alphas
        choice = self._automatic_path() if alphas is None else AlphaChoice(alphas, self._errors_of(alphas))
        self._latest.clear()
        if not choice.alpha and (error := whole.pure_categories()):
            raise error
        problem = whole.problem(choice.alpha)
        guess = self._guesses({whole: problem}).get(whole)
        solver = minimize(problem, whole.null.ravel(), _BY_PASSES if self._stream else _IN_MEMORY, guess)
        (found,) = solve_together({(whole, choice.alpha): solver}, self._evaluate).values()
        if isinstance(found, NoMinimum):
            raise self._failure(found, choice.alpha)
        estimates = whole.design.uncentred(found.coefficients.reshape(whole.null.shape).T).T
        mean = float(sum(tally.sums[1] for tally in whole.tallies.values()) / whole.inputs.weight)
        fit = GLMFit(self.outcomes, whole.inputs.means, estimates, choice, self.survey.rows, mean, whole.null[:, 0])
        return fit if choice.alpha else self._with_errors(fit, found, problem)

    def _automatic_path(self) -> AlphaChoice:
        whole, descent = self._whole, Descent(self.settings.l1_ratio)
        solver = minimize(whole.problem(np.inf), whole.null.ravel(), replace(_IN_MEMORY, ends_exactly=False))
        (found,) = solve_together({(whole, np.inf): solver}, self._evaluate).values()
        if isinstance(found, NoMinimum):
            raise self._failure(found, np.inf)
        problem = whole.problem(1.0)
        units = problem.l1 / self.settings.l1_ratio
        is_penalized = problem.is_free & (units > 0)
        steepest = (np.abs(found.last.gradient[is_penalized]) / units[is_penalized]).max(initial=0)
        spreads = whole.inputs.deviations / units[1 : 1 + self.spec.width] * np.sqrt(whole.scale)
        typical = np.append(spreads[self.layout.numeric], [spreads[at].max(initial=0) for at in self.layout.inputs])
        mild = descent.mild_alpha(typical, np.sqrt([whole.scale]))
        return follow_path(descent.highest_alpha(float(steepest)), self._errors_of, mild)

    def _errors_of(self, path: Floats) -> Floats:
        """Alphas × folds: the mean deviance on the validation rows, for the falling alphas that are not done yet."""
        if not self._folds:
            return np.empty((len(path), 0))
        alphas, self._alphas_done = path[self._alphas_done :].tolist(), len(path)
        room = machine.free_memory() // (8 * 8 * self._hessian_cells * len(self._folds) * threads_for())
        errors: list[list[float]] = []
        with progress_bar(self._progress, "validating", len(alphas), " alphas") as show:
            while len(errors) < len(alphas):
                count = max(min(room, _MOST_ALPHAS_A_STAGE), 1) if self._latest else 1
                first, *others = alphas[len(errors) :][:count]
                errors += self._stage_errors([first, *(alpha for alpha in others if alpha > _DEEPEST_STAGE * first)])
                show(len(errors))
        return np.array(errors)

    def _stage_errors(self, stage: list[float]) -> list[list[float]]:
        sides = [side for side in self._folds if stage[0] or not side.pure_categories()]
        guesses = {} if self._latest else self._guesses({side: side.problem(stage[0]) for side in sides})
        solvers = {}
        for side, (at, alpha) in itertools.product(sides, enumerate(stage)):
            problem, start, guess = side.problem(alpha), side.null.ravel(), guesses.get(side)
            if alpha and (near := self._latest.get(side)):  # without a penalty, other coefficients are free
                start, guess = near.coefficients, guess_from(near, problem)
                if at == len(stage) // 2:  # the middle of a stage gets the true Hessian, and lends it to the others
                    guess = replace(guess, hessian=None)
            goal = _FOR_A_FOLD if alpha else _BY_PASSES if self._stream else _IN_MEMORY
            solvers[side, at] = minimize(problem, start, goal, guess)
        errors = np.full((len(stage), len(self._folds)), np.inf)  # a fold that is separated has no model
        results = solve_together(solvers, self._evaluate)
        for side, at in solvers:
            if isinstance(found := results[side, at], Minimum):
                errors[at, side.fold], self._latest[side] = 2 * found.last.valid_loss, found
            elif stage[at] or not found.is_separated:
                raise self._failure(found, stage[at])
        return list(errors.tolist())

    def _guesses(self, problems: Mapping[_Side, Problem]) -> dict[_Side, Guess]:
        """Each side's minimum on the sample, under a ridge with the weight of one row so that there is a minimum."""
        if self._stream is None:
            return {}
        rows, solvers, ridges = sum(len(batch) for _, batch in self._sample), {}, {}
        for side, problem in problems.items():
            spreads = np.where(self.spec.is_numeric, side.inputs.deviations, 1)
            ridges[side] = side.for_each(side.scale * np.square(spreads) / rows)
            solvers[side, None] = minimize(
                replace(problem, l2=problem.l2 + ridges[side]), side.null.ravel(), _FOR_A_START
            )
        results = solve_together(solvers, functools.partial(self._evaluate, on_sample=True))
        return {
            side: Guess(found.coefficients, _Damped(found.hessian, ridges[side]), found.first_objective)
            for (side, _), found in results.items()
            if isinstance(found, Minimum)
        }

    def _evaluate(
        self, requests: Mapping[Any, Request], on_sample: bool = False, loss: Loss | None = None
    ) -> dict[Any, Evaluation]:
        """One pass. Each key begins with its side."""
        by_design: dict[Design, list[_Key]] = {}
        for key in requests:
            by_design.setdefault(key[0].design, []).append(key)
        groups = [
            _Models(
                design.means,
                np.array([key[0].with_unseen(requests[key].coefficients) for key in keys]),
                np.array([side.trains for side, _ in keys]),
                np.array([side.validates for side, _ in keys]),
                np.array([requests[key].wants_hessian for key in keys]),
            )
            for design, keys in by_design.items()
        ]
        work = _Pass(loss or self.outcomes.loss, self.outcomes, self.shift, groups)
        totals = work.over_batches(self.spec, self._sample) if on_sample or not self._stream else self._stream(work)
        found, fresh, size = {}, {}, work.loss.size
        for keys, sums in zip(by_design.values(), totals, strict=True):
            for at, key in enumerate(keys):
                side, hessian, (trained, validated) = key[0], None, sums.losses[at].tolist()
                weight = side.inputs.weight
                if requests[key].wants_hessian and np.isfinite(trained):
                    grams = [sums.grams[at, number] for number in range(max(len(pairs(size)), 1))]
                    hessian = fresh[side] = _Curvature(side.design, grams, size, weight)
                gradient = sums.gradients[at].ravel() / weight
                found[key] = Evaluation(trained / weight, gradient, hessian, validated / (side.valid_weight or 1))
        return {key: replace(each, hessian=each.hessian or fresh.get(key[0])) for key, each in found.items()}

    def _with_errors(self, fit: GLMFit, found: Minimum, problem: Problem) -> GLMFit:
        """The fit with its classical standard errors, from the expected information."""
        whole, family, hessian, squares = self._whole, self.outcomes.family, found.hessian, None
        if family is not None and family.power != 1:
            request = {(whole, None): Request(found.coefficients, wants_hessian=True)}
            (pearson,) = self._evaluate(request, loss=Pearson(family.power)).values()
            hessian, squares = pearson.hessian or hessian, pearson.loss * whole.inputs.weight
        inverse, shape = hessian.inverse(problem.l2, problem.is_free), whole.null.shape
        freedom = whole.inputs.rows - inverse.rank
        dispersion = 1.0 if squares is None else squares / freedom if freedom > 0 else np.nan
        if len(whole.null) == 1:
            variances = whole.design.variances(inverse)[np.newaxis]
        else:
            roots = inverse.root.reshape(*shape, -1)
            variances = np.array([np.square(whole.design.uncentred(root)).sum(axis=1) for root in roots])
        is_collinear = inverse.is_collinear.reshape(shape).any(axis=0)
        is_known = problem.is_free.reshape(shape) & ~is_collinear
        is_known[:, 0] &= not is_collinear.any()
        errors = np.sqrt(np.where(is_known, variances, np.nan) * dispersion / whole.inputs.weight)
        fit = replace(fit, is_constant=whole.is_constant, is_collinear=is_collinear[1:])
        return replace(fit, errors=errors, freedom=freedom, dispersion=dispersion)

    def _failure(self, failure: NoMinimum, alpha: float) -> ValueError:
        moves = np.nan_to_num(failure.moves[1:], nan=np.inf)
        order = np.argsort(-moves, kind="stable")
        names = [self.spec.features[at] for at in order[moves[order] >= 0.05 * moves.max()].tolist()]
        if not failure.is_separated:
            return no_convergence(alpha, names)
        told = "rows of 0 from the others" if self.outcomes.family else "the classes of some rows without fail"
        return self.outcomes.separation(f"{listed(names)} can tell {told}")
