"""Proximal Newton's method for a convex loss L with the elastic net's penalty (Lee, Sun and Saunders, 2014).

At the coefficients w, with the gradient g and the Hessian H of L, the step d minimizes

    gᵀd + dᵀHd / 2 + Σ l1 |w + d| + Σ l2 (w + d)² / 2,

and is cut back until the objective falls as Armijo's rule demands. The *decrement* is the fall that the step would give
if L were linear. It is 0 at the minimum alone.

Each evaluation of L may read a whole file, and H costs several times what g does. So the solver goes on with an earlier
H, such as that of a sample, for as long as the decrement shrinks fast: the chord method. It is a generator, which
yields what it wants evaluated, so that one pass over the rows can serve many models.

Without a penalty there may be no minimum, because some direction *separates* the rows: it improves the predictions of
some and harms none. If an exact step moves no row's predictor by 1, no gradient of the quadratic model has changed its
sign, and those gradients balance. By Stiemke's theorem no direction then separates. So the solver stops only after a
short step, and steps that stay long while the decrement vanishes show separation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from mmapmatrix._base import Floats, Mask
from mmapmatrix._base.threads import stop_if_abandoned

Key = TypeVar("Key")

_MOST_EVALUATIONS = 200
_ARMIJO = 1e-4
_ROUNDING = 1e-12  # of the objective; a smaller fall may be lost in it
# The next are decrements, as shares of a problem's scale.
_FAR = 0.05  # after such a step, the Hessian has changed
_VANISHED = 1e-12
_FLAT = 1e-15  # the lasso's minimum need not be one point, and steps along it gain nothing
# And these are ratios of one decrement to the last.
_SLOW, _USUAL, _STALLED = 0.03, 0.01, 0.25
_LONGEST_MOVE = 8.0  # as a root mean square of the predictors; a longer step would be cut back anyway


class Curvature(Protocol):
    """A Hessian, in whatever form suits its shape."""

    def inverse(self, l2: Floats, is_free: Mask) -> Any:
        """The pseudoinverse of H + diag(l2) over the free places, which has `times` and `rank`."""

    def proximal_step(self, here: Floats, gradient: Floats, l1: Floats, l2: Floats, is_free: Mask) -> Floats:
        """The step under an l1 penalty."""


@dataclass(frozen=True)
class Problem:
    """All but the loss. Each array has a value for each coefficient, intercepts included."""

    l1: Floats
    l2: Floats
    is_free: Mask
    """The coefficients that are fitted. The others are 0."""
    reach: Callable[[Floats], Floats]
    """For a step, bounds on how far each feature moves any row's predictor."""
    scale: float
    """The mean curvature of the loss where there are no coefficients."""

    @property
    def has_penalty(self) -> bool:
        return bool(self.l1.any() or self.l2.any())

    def with_penalty(self, alpha: float, l1_ratio: float, units: Floats) -> Problem:
        """The elastic net's penalty, on each coefficient times its unit."""
        return replace(self, l1=alpha * l1_ratio * units, l2=alpha * (1 - l1_ratio) * np.square(units))

    def penalty(self, coefficients: Floats) -> float:
        return float(self.l1 @ np.abs(coefficients) + self.l2 @ np.square(coefficients) / 2)


@dataclass(frozen=True)
class Goal:
    """When the solver stops. Decrements are shares of the scale, so about the mean squared move of a predictor."""

    decrement: float
    enough: float
    """The decrement that will do once it has stopped shrinking fast, as it does where the steps are inexact."""
    move: float
    """The most that any one feature moves a predictor in the last step."""
    ends_exactly: bool = True
    """Whether the last step has the true Hessian, which about squares the error that is left."""
    reuses_hessians: bool = True


@dataclass(frozen=True)
class Request:
    coefficients: Floats
    wants_hessian: bool


@dataclass(frozen=True)
class Evaluation:
    loss: float
    gradient: Floats
    hessian: Curvature | None
    """The Hessian if it was asked for. Otherwise a better guess than the solver has, or None."""
    valid_loss: float = math.nan


@dataclass(frozen=True)
class Minimum:
    coefficients: Floats
    last_point: Floats
    """Where the last, short step began."""
    last: Evaluation
    hessian: Curvature
    first_objective: float


@dataclass(frozen=True)
class Guess:
    """A start that is probably better than the plain one, and a Hessian to go on with."""

    coefficients: Floats
    hessian: Curvature | None
    plain_objective: float
    """About the objective at the plain start. A guess can be far worse, where it has not seen some extreme rows."""


class NoMinimum(Exception):
    """The solver gave up. `moves` has how far each feature still moved the predictors in its last step."""

    def __init__(self, moves: Floats, is_separated: bool) -> None:
        super().__init__(moves, is_separated)
        self.moves, self.is_separated = moves, is_separated


Solver = Generator[Request, Evaluation, Minimum]


def minimize(problem: Problem, start: Floats, goal: Goal, guess: Guess | None = None) -> Solver:
    """Yield requests, receive their evaluations, and return the minimum."""
    steps, always_exact, hessian = _Steps(problem), not goal.reuses_hessians, guess.hessian if guess else None
    here, is_exact = np.where(problem.is_free, guess.coefficients if guess else start, 0), always_exact or not hessian
    found = yield Request(here, is_exact)
    if guess and not found.loss + problem.penalty(here) <= 2 * guess.plain_objective:
        here, is_exact = np.where(problem.is_free, start, 0), True
        found = yield Request(here, is_exact)
    first_objective = found.loss + problem.penalty(here)
    last_decrement, evaluations, most_rank = math.inf, 1, 0
    while True:
        hessian = found.hessian or hessian
        assert hessian is not None
        objective = found.loss + problem.penalty(here)
        if not (math.isfinite(objective) and np.isfinite(found.gradient).all()):
            raise NoMinimum(problem.reach(here), is_separated=False)
        step, fall = steps.take(hessian, here, found.gradient)
        decrement, moves = fall / problem.scale, problem.reach(step)
        ratio = decrement / last_decrement
        is_short = moves.max() <= goal.move and (problem.has_penalty or moves.sum() < 0.5)
        if is_exact and not problem.has_penalty:
            # A direction in which the Hessian has rounded to 0 gets no step, and would pass for settled.
            if steps.rank < most_rank:
                raise NoMinimum(problem.reach(here - start), is_separated=True)
            if decrement < _VANISHED and moves.sum() >= 0.5 and _STALLED < ratio < 1:
                raise NoMinimum(moves, is_separated=True)
            most_rank = steps.rank
        is_small = decrement <= goal.decrement or (is_exact and decrement <= goal.enough and ratio > _STALLED)
        is_short |= bool(problem.l1.any()) and decrement < _FLAT
        if is_small and is_short and (is_exact or not goal.ends_exactly):
            return Minimum(here + step, here, found, hessian, first_objective)

        always_exact |= not is_exact and ratio > _SLOW
        shrinking = min(2 * ratio, 1) if ratio > 0 and not is_exact else _USUAL
        is_ending = goal.ends_exactly and decrement * shrinking <= goal.decrement
        is_exact, last_decrement = always_exact or is_ending or decrement > _FAR, max(decrement, 1e-300)
        share = min(1.0, _LONGEST_MOVE / math.sqrt(last_decrement))
        while True:
            if (evaluations := evaluations + 1) > _MOST_EVALUATIONS:
                raise NoMinimum(moves, is_separated=False)
            there = here + share * step
            found = yield Request(there, is_exact)
            gain = objective - found.loss - problem.penalty(there)
            if gain >= _ARMIJO * share * fall - _ROUNDING * (abs(objective) + problem.scale):  # never true of a NaN
                break
            # The least of the parabola through what is known, but not much less than before.
            best = share * fall / (2 * (share * fall - gain)) if math.isfinite(gain) else 0
            share *= min(max(best, 0.1), 0.5)
            is_exact = True
        here = there


class _Steps:
    """Solves for steps. It keeps the factored Hessian for as long as that is in use."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.rank = problem, 0
        self._factored: tuple[Curvature, Any] | None = None

    def take(self, hessian: Curvature, here: Floats, gradient: Floats) -> tuple[Floats, float]:
        """The step and its decrement."""
        problem = self._problem
        slopes = gradient + problem.l2 * here
        if problem.l1.any():
            # A coefficient of 0 that meets its KKT condition sits this step out. The next gradient checks it again.
            is_live = problem.is_free & ((here != 0) | (np.abs(gradient) >= problem.l1))
            step = hessian.proximal_step(here, gradient, problem.l1, problem.l2, is_live)
        else:
            if self._factored is None or self._factored[0] is not hessian:
                self._factored = hessian, hessian.inverse(problem.l2, problem.is_free)
            step, self.rank = -self._factored[1].times(slopes), self._factored[1].rank
        return step, max(float(problem.l1 @ (np.abs(here) - np.abs(here + step)) - slopes @ step), 0.0)


def guess_from(near: Minimum, problem: Problem) -> Guess:
    """A guess for one penalty, from the quadratic model of the loss at the minimum for another."""
    here = np.where(problem.is_free, near.last_point, 0)
    step, _ = _Steps(problem).take(near.hessian, here, near.last.gradient)
    return Guess(here + step, near.hessian, near.last.loss + problem.penalty(here))


def solve_together(
    solvers: Mapping[Key, Solver], evaluate: Callable[[Mapping[Key, Request]], Mapping[Key, Evaluation]]
) -> dict[Key, Minimum | NoMinimum]:
    """Run solvers side by side, so that each call of `evaluate` serves all that are not done."""
    requests = {key: next(solver) for key, solver in solvers.items()}
    results: dict[Key, Minimum | NoMinimum] = {}
    while requests:
        for key, evaluation in evaluate(requests).items():
            stop_if_abandoned()
            try:
                requests[key] = solvers[key].send(evaluation)
            except (StopIteration, NoMinimum) as end:
                results[key] = end.value if isinstance(end, StopIteration) else end
                del requests[key]
    return results


def solve_alone(solver: Solver, evaluate: Callable[[Request], Evaluation]) -> Minimum:
    (result,) = solve_together({0: solver}, lambda requests: {0: evaluate(requests[0])}).values()
    if isinstance(result, NoMinimum):
        raise result
    return result
