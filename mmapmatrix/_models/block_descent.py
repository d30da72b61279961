"""The elastic net on a Gram matrix with one diagonal block, which may be very large.

Given the other coefficients, each of that block's is a soft threshold. What remains is a convex function of the others
alone, piecewise quadratic like Huber's loss, and proximal Newton steps minimize it (Lee, Sun and Saunders, 2014).
Each step is a small lasso, which coordinate descent solves. Plain descent over all coefficients would crawl here,
since the block's columns add up to the intercept's.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Mask
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._models.gram import Hessian
from mmapmatrix._native import kernels
from mmapmatrix._table.products import run

_MOST_STEPS, _MOST_HALVINGS = 500, 40
_EXACT = 1e-14
_SUFFICIENT = 0.1  # of the fall that a step promises
_LEAST_CURVATURE = 1e-10  # of the diagonal; it keeps the steps finite among collinear columns
_WORK_A_STEP = 1e8


@dataclass(frozen=True)
class _Point:
    """Some coefficients of the others, with the best ones of the largest block."""

    others: Floats
    largest: Floats
    pulls: Floats
    """What the largest block's coefficients are soft thresholds of."""
    slopes: Floats
    """The gradient by the others, of all but their l1 penalty."""
    objective: float


def descend_by_blocks(
    hessian: Hessian, right: Floats, l1: Floats, l2: Floats, is_free: Mask, start: Floats, tolerance: float = _EXACT
) -> Floats:
    """The w that minimizes  wᵀHw / 2 − rightᵀw + Σ l1 |w| + Σ l2 w² / 2,  with 0 where it is not free.

    It stops when a step promises no more than `tolerance` of the objective.
    """
    largest, others = hessian.largest, hessian.others
    own, thresholds, penalties = hessian.weights + l2[largest], l1[largest], l1[others]
    reciprocals = np.divide(1, own, out=np.zeros(len(own)), where=is_free[largest] & (own > 0))
    diagonal = hessian.among.diagonal() + l2[others]
    live = np.flatnonzero(is_free[others] & (diagonal > 0))
    live = live[np.argsort(penalties[live] > 0, kind="stable")]

    def point_at(coefficients: Floats) -> _Point:
        plain = right[largest] - hessian.cross @ coefficients
        best, pulls = _thresholded(hessian, plain, thresholds, reciprocals)
        alone = hessian.among @ coefficients + l2[others] * coefficients
        of_others = coefficients @ (alone / 2 - right[others]) + penalties @ np.abs(coefficients)
        of_largest = -(own @ np.square(best) + hessian.missing * (hessian.shares @ best) ** 2) / 2  # at their minimum
        slopes = alone + best @ hessian.cross - right[others]
        return _Point(coefficients, best, pulls, slopes, float(of_others + of_largest))

    point, damping = point_at(np.where(is_free[others] & (diagonal > 0), start[others], 0)), 0.1
    for _ in range(_MOST_STEPS):
        stop_if_abandoned()
        # A damping of 1 gives the curvature of reweighted least squares, which never overshoots.
        held = damping * thresholds / np.where(point.largest != 0, np.abs(point.pulls), np.inf)
        curvature, _ = hessian.complement(reciprocals * (point.largest != 0) * (1 - held))
        curvature = (curvature + np.diag(l2[others] + _LEAST_CURVATURE * diagonal))[np.ix_(live, live)]
        step = np.zeros(len(others))
        step[live] = _lasso_step(curvature, point.slopes[live], penalties[live], point.others[live])
        promise = -(point.slopes @ step + penalties @ (np.abs(point.others + step) - np.abs(point.others)))
        if promise <= tolerance * abs(point.objective):
            last = point_at(point.others + step)
            point = last if last.objective <= point.objective + tolerance * abs(point.objective) else point
            break
        for halvings in range(_MOST_HALVINGS):
            tried = point_at(point.others + step / 2**halvings)
            if tried.objective < point.objective - _SUFFICIENT * promise / 2**halvings:
                break
        else:  # rounding errors hide any further gain
            break
        point, damping = tried, min(damping * 10, 1) if halvings else damping / 10
    else:
        raise ValueError(
            "the elastic net did not converge; nearly collinear features cause this, so raise alpha, lower l1_ratio "
            "or set standardize=True"
        )
    return hessian.joined(point.largest, point.others)


def _thresholded(hessian: Hessian, plain: Floats, thresholds: Floats, reciprocals: Floats) -> tuple[Floats, Floats]:
    """The best coefficients of the largest block, and their pulls.

    Rows that miss the feature tie these together, through the one number u = missing · sharesᵀw. It is the root of a
    rising, piecewise linear function, which Newton's method finds within a bracket.
    """
    shares, missing, tie, low, high = hessian.shares, hessian.missing, 0.0, -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        pulls = plain - tie * shares if tie else plain
        best = (pulls - np.clip(pulls, -thresholds, thresholds)) * reciprocals
        excess = tie - missing * float(shares @ best) if missing else 0.0
        if not excess or abs(excess) <= _EXACT * missing * float(shares @ np.abs(best)):
            break
        low, high = (low, tie) if excess > 0 else (tie, high)
        guess = tie - excess / (1 + missing * float(np.square(shares) @ (reciprocals * (best != 0))))
        tie = guess if low < guess < high else (low + high) / 2
        if not low < tie < high:
            break
    return best, pulls


def _lasso_step(curvature: Floats, slopes: Floats, penalties: Floats, now: Floats) -> Floats:
    """The step d that minimizes  dᵀCd / 2 + slopesᵀd + Σ penalties |now + d|.  The unpenalized places come first."""
    plain = int(np.count_nonzero(penalties == 0))
    lower = run(np.linalg.cholesky, curvature)
    pull, step = -run(np.linalg.solve, lower, slopes), np.zeros(len(now))
    if plain < len(now):
        columns = lower[plain:, plain:] / penalties[plain:, np.newaxis]
        scaled = now[plain:] * penalties[plain:]
        target = scaled @ columns + pull[plain:]
        kernels.descend(columns, target, 1.0, 0.0, _EXACT * float(target @ target), _WORK_A_STEP, scaled)
        step[plain:] = scaled / penalties[plain:] - now[plain:]
    step[:plain] = np.linalg.solve(lower[:plain, :plain].T, pull[:plain] - step[plain:] @ lower[plain:, :plain])
    return step
