"""`LinearRegressor`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Array, Floats, Kind, Mask, listed, notify
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._view.join_store import own_dtype
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._inference import coefficient_table
from mmapmatrix.regress._linear_model import Line, LinearModel, checked_alphas

if TYPE_CHECKING:  # the solvers are imported by the first fit, which a program that only predicts never makes
    from mmapmatrix._view.splits import Folding
    from mmapmatrix.regress._columns import Columns
    from mmapmatrix.regress._factors import Factor
    from mmapmatrix.regress._summarizing import Summaries


class LinearRegressor(LinearModel):
    """Exact least squares, or ridge where `alpha` is above 0, in one pass and in float64.

    `coef_` has a value for each of `coef_names_`: the features, with "name=category" for each category
    of a categorical one. For a list of targets it has a row a target, and `intercept_` a value a target.

    Args:
        alpha: The penalty on the squared coefficients. Of a list, `fit` takes the one that does best on
            its folds, as `alpha_`; `mse_path_` has the error of each of `alphas_` on each fold.
        fit_intercept: False makes the fit go through the origin.

    >>> from mmapmatrix.regress import LinearRegressor
    >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
    >>> model.coef_.round(1).tolist()
    [5.6]
    """

    _KIND = "LinearRegressor"

    rank_: int
    _standard_errors: Floats | None = None
    """A row for each target: that of the intercept, and then those of the coefficients."""
    _freedom = 0
    """The residual degrees of freedom."""
    _has_intercept = True
    """As it was fitted, since `fit_intercept` may be set anew."""

    def __init__(self, alpha: Any = 0.0, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    @property
    def stderr_(self) -> Floats:
        """The standard error of each of `coef_`, after a fit without a penalty. NaN where the data cannot give it."""
        if self._standard_errors is None:
            raise AttributeError(self._why_no_errors())
        return self._standard_errors[:, 1:].reshape(self.coef_.shape)

    def summary(self) -> Any:
        """A DataFrame of the intercept and coefficients, with standard errors, t, p and 95% intervals.

        They are for a fit without a penalty, and take the errors to be independent and normal, with one variance,
        or with variances inverse to the weights. For a list of targets, the index has a first level for them.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.summary().loc["area"].round(2).to_dict()
        {'coef': 5.57, 'stderr': 0.59, 't': 9.37, 'p': 0.01, 'lower': 3.01, 'upper': 8.13}
        """
        self._require_fitted()
        if self._standard_errors is None:
            raise ValueError(self._why_no_errors())
        estimates = np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)])
        first = 0 if self._has_intercept else 1
        names = ("(intercept)", *self.coef_names_)[first:]
        targets = None if self._schema.has_one_target else self._schema.targets
        return coefficient_table(
            estimates[:, first:], self._standard_errors[:, first:], self._freedom, names, targets
        )

    def _why_no_errors(self) -> str:
        if not self.__sklearn_is_fitted__():
            return "there are no standard errors before fit"
        if np.any(getattr(self, "alpha_", self.alpha)):
            return "a penalty biases the coefficients, so they have no standard errors; fit with alpha=0"
        return "this model was saved by a release that kept no standard errors; fit it again"

    def _checked_settings(self) -> Floats:
        return checked_alphas(self.alpha, "a finite number, 0 or more, or a list of them", allows_zero=True)

    def _fit_summaries(
        self, examples: Examples, summaries: Summaries, folding: Folding, alphas: Floats
    ) -> Line:
        from mmapmatrix.regress._least_squares import solve, solve_each

        inputs, fit_intercept, precision = examples.inputs, bool(self.fit_intercept), _precision(examples)

        def path(train: Factor) -> Floats:
            return solve_each(train, inputs, alphas, fit_intercept, precision)

        choice, whole = self._cross_validate(summaries, folding, inputs, alphas, path), summaries.whole()
        solution = solve(whole, inputs, choice.alpha, fit_intercept, precision)
        _report_dependence(inputs, solution.is_constant, solution.is_collinear)
        more = {"rank": np.array(solution.rank)}
        if not choice.alpha:
            freedom = whole.rows - solution.rank - fit_intercept
            more |= {"stderr": solution.standard_errors.T, "freedom": np.array(freedom)}
        return Line(whole.means, solution.coefficients, choice, more)

    def _fit_columns(self, columns: Columns, alphas: Floats, can_summarize: bool) -> Line | None:
        from mmapmatrix.regress._dual import solve_dual

        if (dual := solve_dual(columns, alphas, may_give_up=can_summarize)) is None:
            return None
        is_collinear = dual.is_live & (dual.rank < np.count_nonzero(dual.is_live))
        _report_dependence(columns.inputs, dual.is_constant, is_collinear)
        more = {"rank": np.array(dual.rank)}
        if not dual.choice.alpha:
            width, targets = dual.coefficients.shape
            more |= {"stderr": np.full((targets, 1 + width), np.nan), "freedom": np.array(0)}
        return Line(dual.means, dual.coefficients, dual.choice, more)

    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        from mmapmatrix.regress._dual import dual_bytes

        return dual_bytes(len(examples.view), len(folding))

    def _arrays(self) -> dict[str, Array]:
        arrays = {**super()._arrays(), "rank": np.array(self.rank_)}
        if self._standard_errors is not None:
            arrays |= {
                "stderr": self._standard_errors,
                "freedom": np.array(self._freedom),
                "has_intercept": np.array(int(self._has_intercept)),
            }
        return arrays

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.rank_, self._standard_errors = int(arrays["rank"]), None
        if "stderr" in arrays:
            self._standard_errors = arrays["stderr"].reshape(
                len(self._schema.targets), 1 + self._schema.width
            )
            self._freedom = int(arrays["freedom"])
            self._has_intercept = bool(arrays.get("has_intercept", self.fit_intercept))


def _precision(examples: Examples) -> Floats:
    """The relative rounding error of each input, in the dtype that it had before any join widened it."""
    view, inputs = examples.view, examples.inputs
    dtypes = [own_dtype(view, view.by_name[name]) for name in inputs.features]
    precisions = [float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps) for dtype in dtypes]
    return np.where(inputs.is_numeric, np.repeat(precisions, np.diff(inputs.starts)), 0.0)


def _report_dependence(schema: Inputs, is_constant: Mask, is_collinear: Mask) -> None:
    constant, collinear = (
        [schema.input_names[at] for at in np.flatnonzero(mask)] for mask in (is_constant, is_collinear)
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
