"""The elastic net on more columns than memory holds.

Most coefficients stay 0. So each model holds a *working set* of columns, and solves its next few alphas on those
alone. One pass then checks all models against all other columns: a solution stands if none of them has a slope
steeper than the l1 penalty. The same pass brings back the columns that came nearest, as the next working set.
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Indices, machine, ordered_map, require_memory, tuning
from mmapmatrix.regress._columns import Block, Columns, Side, deviations
from mmapmatrix.regress._descent import FOR_A_FOLD, FOR_THE_MODEL, Descent, Effort
from mmapmatrix.regress._folds import Choice

_LEAST_CANDIDATES, _USUAL_CANDIDATES = 16, 1024
_COPIES = 3  # of a candidate: in the working set, on its way into the next, and while that is put together
_MOST_ALPHAS_A_PASS = 32
_SLACK = 1 + 1e-9  # for the rounding of a slope


def working_set_bytes(rows: int, folds: int, targets: int) -> int:
    """The least: the candidates and residuals of each model, and a column for each thread."""
    return 8 * rows * ((folds + 1) * targets * (_COPIES * _LEAST_CANDIDATES + 2 * _MOST_ALPHAS_A_PASS) + 8)


def fit_by_working_sets(
    columns: Columns, descent: Descent, alphas: Floats | None, standardize: bool
) -> tuple[Floats, Floats, Choice]:
    """The means, the coefficients and the choice of alpha."""
    targets = range(columns.targets.shape[1])
    room = min(tuning.WORKING_SET_BYTES, machine.free_memory() // 3) // (8 * _COPIES * len(columns))
    wanted = max(2 * len(columns), _USUAL_CANDIDATES)
    count = max(min(room // (len(columns.folds) + 1) // len(targets), wanted), _LEAST_CANDIDATES)
    finals = [_Model(columns, columns.whole, at, count, descent, FOR_THE_MODEL) for at in targets]
    folds = [
        [_Model(columns, side, at, count, descent, FOR_A_FOLD) for at in targets] for side in columns.folds
    ]
    tested = [model for fold in folds for model in fold]

    means = _check(columns, [*finals, *tested], standardize)
    if alphas is None:
        alphas = descent.alphas_from(max(model.steepest[0] for model in finals))
    _follow(columns, tested, alphas, standardize)
    errors = np.array([np.mean([model.errors for model in fold], axis=0) for fold in folds])
    choice = Choice(alphas, errors.reshape(len(folds), len(alphas)).T)
    del folds, tested
    _follow(columns, finals, np.array([choice.alpha]), standardize)

    coefficients = np.zeros((columns.inputs.width, len(finals)))
    for at, model in enumerate(finals):
        coefficients[model.held.inputs, at] = model.start / model.held.scales
    return np.append(means, columns.target_means(columns.whole)), coefficients, choice


def _follow(columns: Columns, models: list["_Model"], alphas: Floats, standardize: bool) -> None:
    """Take each model through all the falling alphas."""
    while unfinished := [model for model in models if len(model.errors) < len(alphas)]:
        threads = min(machine.usable_cores(), len(unfinished))
        with closing(ordered_map(lambda model: model.propose(alphas), unfinished, threads)) as proposals:
            list(proposals)
        _check(columns, unfinished, standardize)
        for model in unfinished:
            model.accept()


def _check(columns: Columns, models: list["_Model"], standardize: bool) -> Floats:
    """The pass. Since it costs nothing more, it gives the means of the inputs over the first model's rows."""
    shares = np.array([model.side.shares for model in models])
    weightings = np.vstack([shares, *(model.residuals for model in models)])
    stops = len(models) + np.cumsum([len(model.residuals) for model in models])

    def of_block(block: Block) -> tuple[Floats, list["_Finding"]]:
        products = weightings @ block.values if block.is_plain else None
        spreads = deviations(block.values, shares) if standardize and block.is_plain else None
        findings, means = [], block.shift
        for at, model in enumerate(models):
            values, own = block.filled(model.side), [at, *range(stops[at] - len(model.residuals), stops[at])]
            found = weightings[own] @ values if products is None else products[own]
            scales = np.ones(values.shape[1])
            if standardize:
                scales = deviations(values, shares[[at]])[0] if spreads is None else spreads[at]
                scales = np.where(scales > 0, scales, 1)
            findings.append(model.look_at(block.inputs.start, values, found[0], scales, found[1:]))
            means = means if at else means + found[0]
        return means, findings

    means = []
    with closing(columns.map(of_block, "checking columns")) as blocks:
        for block_means, findings in blocks:
            means.append(block_means)
            for model, finding in zip(models, findings, strict=True):
                model.take(finding)
    return np.concatenate(means)


@dataclass
class _Held:
    """Columns in memory, centred, scaled and weighted."""

    inputs: Indices
    scales: Floats
    train: Floats
    """A row for each input, with its values in the training rows."""
    valid: Floats

    def __getitem__(self, key: Indices | slice) -> "_Held":
        return _Held(*(values[key] for values in vars(self).values()))

    def __setitem__(self, key: Indices, other: "_Held") -> None:
        for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            ours[key] = theirs

    def then(self, other: "_Held") -> "_Held":
        return _Held(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class _Finding:
    """Of one block, for one model."""

    steepest: Floats
    """For each residual, the steepest slope outside the working set."""
    candidates: _Held
    scores: Floats


class _Model:
    """One target on one side. Before its first pass it has one residual, the target itself, to find candidates by."""

    residuals: Floats
    """Of the proposals. They are weighted, so that the product of one with a column is that column's slope."""
    steepest: Floats
    """For each of them, as far as the pass has come."""
    _candidates: _Held
    _scores: Floats
    """For each candidate, its steepest slope as a share of the penalty. 0 marks a free place."""

    def __init__(
        self, columns: Columns, side: Side, target: int, count: int, descent: Descent, effort: Effort
    ) -> None:
        self.side, self._descent, self._effort, self._centres = side, descent, effort, columns.fit_intercept
        self._train, self._valid = side.train, side.valid
        self._train_roots, self._valid_roots = (
            np.sqrt(side.shares[self._train]),
            np.sqrt(side.valid_shares[self._valid]),
        )
        values = columns.centred_targets(side)[:, target]
        self._target, self._truth = (
            values[self._train] * self._train_roots,
            values[self._valid] * self._valid_roots,
        )
        self._count = min(count, columns.inputs.width)
        self.held, self.start = self._blank(0), np.zeros(0)
        """`start` has the coefficients to go on from, and at the end the last solution."""
        self.errors: list[float] = []
        """For each alpha that is done."""
        self._reach = _MOST_ALPHAS_A_PASS
        self._await_pass(np.zeros((1, 0)), np.ones(1))

    def propose(self, alphas: Floats) -> None:
        """Take in the candidates, and solve the next alphas."""
        found = np.flatnonzero(self._scores > 0)
        require_memory(
            2 * 8 * len(self.side.shares) * (len(self.start) + len(found)),
            f"a working set of {len(self.start) + len(found):,} columns",
            "raise alpha or l1_ratio, so that fewer are in use",
        )
        order = np.argsort(np.append(self.held.inputs, self._candidates.inputs[found]))
        self.held = self.held.then(self._candidates[found])[order]
        self.start = np.append(self.start, np.zeros(len(found)))[order]
        some = alphas[len(self.errors) :][: self._reach]
        proposals = self._descent.path(self.held.train, self._target, some, self.start, self._effort)
        self._await_pass(proposals, some * self._descent.l1_ratio)

    def look_at(
        self, first: int, values: Floats, means: Floats, scales: Floats, products: Floats
    ) -> _Finding:
        """`products` are those of the residuals with a block's `values`. It runs on any thread, and changes nothing."""
        slopes = np.abs(products) / scales
        low, high = np.searchsorted(self.held.inputs, [first, first + len(scales)])
        slopes[:, self.held.inputs[low:high] - first] = 0
        scores = (slopes / self._limits[:, np.newaxis]).max(axis=0)
        picked = np.flatnonzero(scores > self._least_score)  # which only rises, so a stale one does no harm
        if len(picked) > self._count:
            picked = np.sort(picked[np.argpartition(-scores[picked], self._count)[: self._count]])
        rows = values.T[picked]
        rows -= means[picked, np.newaxis] * self._centres
        rows /= scales[picked, np.newaxis]
        train, valid = rows[:, self._train] * self._train_roots, rows[:, self._valid] * self._valid_roots
        return _Finding(
            slopes.max(axis=1, initial=0), _Held(first + picked, scales[picked], train, valid), scores[picked]
        )

    def take(self, finding: _Finding) -> None:
        """Better candidates take the places of the worst."""
        self.steepest = np.maximum(self.steepest, finding.steepest)
        if len(finding.scores):
            is_out = np.zeros(self._count + len(finding.scores), bool)
            is_out[
                np.argpartition(np.append(self._scores, finding.scores), len(finding.scores) - 1)[
                    : len(finding.scores)
                ]
            ] = True
            places, better = np.flatnonzero(is_out[: self._count]), np.flatnonzero(~is_out[self._count :])
            self._candidates[places], self._scores[places] = (
                finding.candidates[better],
                finding.scores[better],
            )
            self._least_score = self._scores.min()

    def accept(self) -> None:
        """Keep the proposals up to the first that the pass found fault with, and drop the columns that none uses."""
        if not np.isfinite(self.steepest).all():
            raise ValueError("a column's values are too large to square in float64; rescale it")
        proposals, stands = self._proposals, self.steepest <= self._limits * _SLACK
        done = len(stands) if stands.all() else int(stands.argmin())
        self.errors += np.square(proposals[:done] @ self.held.valid - self._truth).sum(axis=1).tolist()
        self.start = proposals[min(done, len(stands) - 1)]
        if (
            done or len(stands) > 1
        ):  # otherwise the set only grows, so that the search cannot go round in circles
            used = np.flatnonzero(proposals.any(axis=0))
            self.held, self.start = self.held[used], self.start[used]
        self._reach = min(max(2 * done, len(stands) // 2, 1), _MOST_ALPHAS_A_PASS)

    def _await_pass(self, proposals: Floats, limits: Floats) -> None:
        self._proposals, self._limits, self.steepest = proposals, limits, np.zeros(len(limits))
        self.residuals = np.zeros((len(limits), len(self.side.shares)))
        self.residuals[:, self._train] = (self._target - proposals @ self.held.train) * self._train_roots
        if self._centres:
            self.residuals -= np.outer(self.residuals.sum(axis=1), self.side.shares)
        self._candidates, self._scores, self._least_score = (
            self._blank(self._count),
            np.zeros(self._count),
            0.0,
        )

    def _blank(self, count: int) -> _Held:
        train, valid = np.empty((count, len(self._train))), np.empty((count, len(self._valid)))
        return _Held(np.zeros(count, np.int64), np.ones(count), train, valid)
