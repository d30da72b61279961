"""`ElasticNetRegressor`."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Floats
from mmapmatrix._base.checks import boolean
from mmapmatrix.regress._choice import tell_of_edge
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._linear_model import Line, LinearModel, checked_alphas

if TYPE_CHECKING:  # the solvers are imported by the first fit, which a program that only predicts never makes
    from mmapmatrix._view.splits import Folding
    from mmapmatrix.regress._columns import Columns
    from mmapmatrix.regress._factors import Factor
    from mmapmatrix.regress._summarizing import Summaries


class ElasticNetRegressor(LinearModel):
    """A linear model whose penalty sets many coefficients to 0. With `l1_ratio=1` it is the lasso.

    As in scikit-learn, it minimizes half the mean squared error, plus `alpha * l1_ratio` times the sum of the
    absolute coefficients, plus `alpha * (1 - l1_ratio) / 2` times the sum of their squares.

    Args:
        alpha: The strength of the penalty. Of a list, `fit` takes the one that does best on its folds, as
            `alpha_`; `mse_path_` has the error of each of `alphas_` on each fold. "auto" tries 100.
        l1_ratio: From 0 to 1, the share of the penalty that is on the absolute values.
        fit_intercept: False makes the fit go through the origin.
        standardize: Penalize the coefficients that the inputs would have at a standard deviation of 1.
            `coef_` is still for the inputs as they are.

    >>> from mmapmatrix.regress import ElasticNetRegressor
    >>> model = ElasticNetRegressor(alpha=50, l1_ratio=1).fit("homes.npy", target="price", exclude="city")
    >>> dict(zip(model.coef_names_, model.coef_.round(1).tolist()))
    {'rooms': 0.0, 'area': 5.5}
    """

    _KIND = "ElasticNetRegressor"

    def __init__(
        self, alpha: Any = 1.0, l1_ratio: float = 0.5, fit_intercept: bool = True, standardize: bool = False
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def _checked_settings(self) -> Floats | None:
        boolean(self.standardize, "standardize")
        if not isinstance(self.l1_ratio, numbers.Real) or not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio is from 0 to 1, not {self.l1_ratio!r}")
        if isinstance(self.alpha, str) and self.alpha == "auto":
            if not self.l1_ratio:
                raise ValueError(
                    'alpha="auto" starts where all coefficients are 0, so with l1_ratio=0 give a list'
                )
            return None
        wanted = '"auto", a finite number above 0 (LinearRegressor fits with none), or a list of such numbers'
        return -np.sort(-checked_alphas(self.alpha, wanted, allows_zero=False))

    def _tell_of_edge(self, line: Line) -> None:
        is_used = np.asarray(line.coefficients.any(axis=1))
        has_dropped = not is_used[self._schema.is_numeric].all()  # a lasso always drops one of the categories
        is_free_of_units = self.l1_ratio == 1 and self.standardize
        better = 'alpha="auto", l1_ratio=1 and standardize=True (--alpha auto --l1-ratio 1 --standardize)'
        tell_of_edge(line.choice, bool(is_used.any()), has_dropped, "" if is_free_of_units else better)

    def _fit_summaries(self, examples: Examples, summaries: Summaries, folding: Folding, alphas: Any) -> Line:
        from mmapmatrix.regress._descent import FOR_A_FOLD, FOR_THE_MODEL, Descent

        descent, inputs, whole = Descent(float(self.l1_ratio)), examples.inputs, summaries.whole()
        columns, targets, scales = self._problem(whole, inputs.width)
        if alphas is None:
            alphas = descent.alphas_from(np.abs(columns @ targets.T).max())
        zeros = np.zeros(inputs.width)

        def path(train: Factor) -> Floats:
            columns, targets, scales = self._problem(train, inputs.width)
            paths = [descent.path(columns, target, alphas, zeros, FOR_A_FOLD) / scales for target in targets]
            return np.stack(paths, axis=-1)

        choice = self._cross_validate(summaries, folding, inputs, alphas, path)
        coefficients = [
            descent.path(columns, target, [choice.alpha], zeros, FOR_THE_MODEL)[0] for target in targets
        ]
        descent.report()
        return Line(whole.means, (np.array(coefficients) / scales).T, choice)

    def _problem(self, factor: Factor, width: int) -> tuple[Floats, Floats, Floats]:
        """A row for each input, one for each target, and what the inputs were divided by."""
        from mmapmatrix.regress._factors import norms

        rows, scales = factor.system(self.fit_intercept).T / np.sqrt(factor.weight), np.ones(width)
        if self.standardize:
            deviations = norms(factor.system(True)[:, :width]) / np.sqrt(factor.weight)
            scales = np.where(deviations > 0, deviations, 1)
        return (
            np.ascontiguousarray(rows[:width] / scales[:, np.newaxis]),
            np.ascontiguousarray(rows[width:]),
            scales,
        )

    def _fit_columns(self, columns: Columns, alphas: Any, can_summarize: bool) -> Line | None:
        from mmapmatrix.regress._descent import Descent
        from mmapmatrix.regress._dual import solve_dual
        from mmapmatrix.regress._working_set import fit_by_working_sets

        standardize = bool(self.standardize)
        if not self.l1_ratio:  # every column is in use, and it is ridge
            dual = solve_dual(
                columns, alphas, may_give_up=can_summarize, standardize=standardize, is_for_mean=True
            )
            return None if dual is None else Line(dual.means, dual.coefficients, dual.choice)
        descent = Descent(float(self.l1_ratio))
        line = Line(*fit_by_working_sets(columns, descent, alphas, standardize))
        descent.report()
        return line

    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        from mmapmatrix.regress._dual import dual_bytes
        from mmapmatrix.regress._working_set import working_set_bytes

        rows, targets = len(examples.view), len(examples.inputs.targets)
        return (
            working_set_bytes(rows, len(folding), targets)
            if self.l1_ratio
            else dual_bytes(rows, len(folding))
        )
