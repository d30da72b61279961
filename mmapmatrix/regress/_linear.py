"""`LinearRegressor`."""

import functools
import math
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Any, Self

import numpy as np

from mmapmatrix._base import Array, Floats, Kind, Mask, counted, listed, notify, require_memory
from mmapmatrix._base.checks import boolean
from mmapmatrix._features.input_encoder import InputEncoder
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._io.paths import Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._matrix.view import View
from mmapmatrix.regress._base import Regressor, checked_progress, report_skipped
from mmapmatrix.regress._least_squares import Factor, Solution, solve

_SQUARES_ALIVE = 20  # at the peak, in float64 arrays of inputs × inputs


class LinearRegressor(Regressor):
    """Exact least squares, or ridge where `alpha` is above 0, in one pass and in float64.

    `coef_` has a value for each of `coef_names_`: the features, with "name=category" for each category
    of a categorical one. For a list of targets it has a row a target, and `intercept_` a value a target.

    Args:
        alpha: The penalty on the squared coefficients.
        fit_intercept: False makes the fit go through the origin.

    >>> from mmapmatrix.regress import LinearRegressor
    >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
    >>> model.coef_.round(1).tolist()
    [5.6]
    """

    _KIND = "LinearRegressor"

    coef_: Floats
    coef_names_: tuple[str, ...]
    intercept_: Any
    rank_: int

    def __init__(self, alpha: float = 0.0, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(
        self, matrix: Matrix | Paths, *, target: Any, features: Any = None, progress: bool | None = None
    ) -> Self:
        """Learn from the rows that have a target. A missing feature takes its mean over those.

        Args:
            matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
            target: The name or position of the column to predict, or a list of them.
            features: Names or positions. By default, all other columns.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.n_samples_seen_
        4
        """
        if not 0 <= self.alpha < math.inf:
            raise ValueError(f"alpha is a finite number, 0 or more, not {self.alpha}")
        fit_intercept, progress = boolean(self.fit_intercept, "fit_intercept"), checked_progress(progress)
        view = view_of(matrix)
        schema = Inputs.of(view, target, features)
        require_memory(
            _SQUARES_ALIVE * 8 * (schema.width + len(schema.targets)) ** 2,
            f"an exact fit of {counted(schema.width, 'feature')}",
            "choose fewer with features (--features), or use MLPRegressor (--model mlp)",
        )
        encoder = InputEncoder(schema, view)
        factor = _factor(encoder, progress)
        report_skipped(schema, len(view), factor.rows if factor else 0, "the fit")
        assert factor is not None

        means = factor.means
        for inputs in schema.one_hots.values():  # rounding must not make an absent category look seen
            means[inputs] *= means[inputs] > 0.5 / factor.rows
        stored_precision = np.finfo(view.dtype if view.dtype.kind == "f" else np.float64).eps
        precision = np.where(schema.is_numeric, float(stored_precision), 0.0)
        solution = solve(factor, self._used_inputs(schema, means), self.alpha, fit_intercept, precision)
        _report_dependence(schema, solution)
        self._remember(schema, means, factor.rows, len(view) - factor.rows)
        learned = {"coef": solution.coefficients.T, "intercept": solution.intercepts}
        self._restore({**learned, "rank": np.array(solution.rank)})
        return self

    def _used_inputs(self, schema: Inputs, means: Floats) -> Mask:
        """A one-hot group sums to 1 as the intercept does, so its commonest category is the reference."""
        is_used = schema.is_numeric | (means[: schema.width] > 0)
        groups = [inputs for inputs in schema.one_hots.values() if is_used[inputs].any()]
        for inputs in [] if self.alpha else groups if self.fit_intercept else groups[1:]:
            is_used[inputs.start + means[inputs].argmax()] = False
        return is_used

    def _predict_batch(self, inputs: Array) -> Floats:
        predictions: Floats = inputs.astype(np.float64, copy=False) @ np.atleast_2d(self.coef_).T
        predictions += self.intercept_
        return predictions

    def _arrays(self) -> dict[str, Array]:
        learned = {"coef": np.atleast_2d(self.coef_), "intercept": np.atleast_1d(self.intercept_)}
        return {**learned, "rank": np.array(self.rank_)}

    def _restore(self, arrays: dict[str, Array]) -> None:
        schema = self._schema
        targets = () if schema.has_one_target else (len(schema.targets),)
        self.coef_ = np.ascontiguousarray(arrays["coef"]).reshape(*targets, schema.width)
        self.intercept_ = arrays["intercept"].reshape(targets)[()]
        self.coef_names_ = schema.input_names
        self.rank_ = int(arrays["rank"])


def _factor(encoder: InputEncoder, progress: bool | None) -> Factor | None:
    """One pass, and another for the means only if a missing feature calls for them and none are stored."""
    width = encoder.inputs.width
    means = _once(lambda: np.nan_to_num(encoder.measure(progress=False).mean[:width]))

    def factor_run(run: View) -> Factor | None:
        inputs, targets = encoder.split(run)
        return Factor.of(encoder.filled(inputs, means), targets) if len(inputs) else None

    total = None
    with closing(encoder.scan(factor_run, "fitting", progress, least_rows=2 * width)) as parts:
        for part in filter(None, parts):
            total = part if total is None else total.merged(part)
    return total


def _once(compute: Callable[[], Floats]) -> Callable[[], Floats]:
    lock, cached = threading.Lock(), functools.cache(compute)

    def result() -> Floats:
        with lock:
            return cached()

    return result


def _report_dependence(schema: Inputs, solution: Solution) -> None:
    constant, collinear = (
        [schema.input_names[at] for at in np.flatnonzero(mask)]
        for mask in (solution.is_constant, solution.is_collinear)
    )
    findings = []
    if constant:
        findings.append(f"the coefficient is 0 for what never varies in training: {listed(constant)}")
    if collinear:
        findings.append(
            f"{listed(collinear)} are collinear, so their coefficients are the smallest of many that fit "
            "equally well; leave one out of features, or set alpha"
        )
    if findings:
        notify(Kind.DEPENDENT_FEATURES, "; and ".join(findings))
