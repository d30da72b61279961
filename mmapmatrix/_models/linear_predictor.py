"""What every model with coefficients shares, whatever its loss: predicting from codes, and the table of errors."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, ClassVar

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, quoted
from mmapmatrix._base.checks import checked_progress
from mmapmatrix._load.features import Spec
from mmapmatrix._models.design import CodedEncoder, CodedRows, Design
from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import Examples, ReorderedSpec, groups_of, outline_of
from mmapmatrix._view.weights import GIVEN_WEIGHTS


class LinearPredictor(Regressor):
    """A model whose outputs are functions of the intercept plus the inputs times the coefficients."""

    _TEST: ClassVar[str] = "t"
    """Whether `summary` has t tests, or z tests."""

    fit_intercept: bool

    coef_: Floats
    coef_names_: tuple[str, ...]
    """The features, with "name=category" for each category of a categorical one, in the order of their texts."""
    intercept_: Any
    alpha_: float

    _standard_errors: Floats | None = None
    """The classical standard errors, in the shape of `_estimates`."""
    _freedom = 0
    """The residual degrees of freedom."""
    _has_intercept = True
    """Whether the model was fitted with an intercept. `fit_intercept` may have been set anew since."""
    _weight_column: str | None = None
    """The column that weighted the fit, or the name that weights given as values took."""
    _places: Indices | None = None
    """`ReorderedSpec.places`, unless the training matrix's codes were in the order of the categories."""

    @property
    def stderr_(self) -> Floats:
        """The classical standard error of each of `coef_`, after a fit without a penalty. NaN where there is none."""
        if self._standard_errors is None:
            raise AttributeError(self._why_no_errors())
        return self._standard_errors[:, 1:].reshape(self.coef_.shape)

    def summary(
        self,
        matrix: Any = None,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """A DataFrame of the intercept and coefficients, with standard errors, tests and 95% intervals.

        They are for a fit without a penalty. For a list of targets, or more than two classes, the index has a first
        level for those.

        Args:
            matrix: The rows that `fit` was given. The errors are then robust (HC1): they hold however the noise
                differs from row to row. Without it they are classical, and need the model's own noise.
            y: The targets, if `fit` was given them as values.
            groups: A column, a list of columns, or a value for each row. The errors are then clustered: they hold
                however the rows of a group depend on each other. That takes a few dozen groups at least.
            sample_weight: The weights, if `fit` was given them as values.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.summary().loc["area"].round(2).to_dict()
        {'coef': 5.57, 'stderr': 0.59, 't': 9.37, 'p': 0.01, 'lower': 3.01, 'upper': 8.13}
        >>> model.summary("homes.npy")["stderr"].round(2).tolist()
        [29.28, 0.39]
        """
        return self._summary(matrix, y, groups, sample_weight, progress)

    def _summary(self, matrix: Any, y: Any, groups: Any, sample_weight: Any, progress: Any, **more: Any) -> Any:
        """`summary`, where `more` has further arguments of `_examples_to_score`."""
        from mmapmatrix._models.inference import coefficient_table

        progress = checked_progress(progress)
        self._require_fitted()
        if self._standard_errors is None:
            raise ValueError(self._why_no_errors())
        errors, freedom = self._standard_errors, self._freedom
        if matrix is not None and np.isfinite(errors).any():
            robust, freedom = self._sandwich_errors(self._opened(matrix), y, groups, sample_weight, progress, more)
            errors = np.where(np.isnan(errors), np.nan, robust)
        elif matrix is None and any(given is not None for given in (y, groups, sample_weight, *more.values())):
            raise ValueError("robust errors need the rows that fit was given, as in summary(matrix, groups=...)")
        first = 0 if self._has_intercept else 1
        return coefficient_table(
            self._estimates()[:, first:],
            errors[:, first:],
            freedom if self._TEST == "t" else None,
            ("(intercept)", *self.coef_names_)[first:],
            self._summary_outputs(),
        )

    def _sandwich_errors(
        self, table: Any, y: Any, groups: Any, sample_weight: Any, progress: bool | None, more: dict[str, Any]
    ) -> tuple[Floats, int]:
        from mmapmatrix._models.inference import Fitted, sandwich_errors

        if sample_weight is None and (sample_weight := self._weight_column) is not None:
            outline = outline_of(table)
            if sample_weight not in outline.by_name and not outline.is_side(sample_weight):
                how = "values" if sample_weight.rstrip("_") == GIVEN_WEIGHTS else quoted(sample_weight)
                raise ValueError(f"the fit was weighted by {how}, so give summary the same weights as sample_weight")
        encoder = self._encoder(self._examples_to_score(table, y, sample_weight, **more))
        assert self._standard_errors is not None
        estimates = self._estimates()
        is_free = np.isfinite(self._standard_errors) | (estimates != 0)
        is_free[is_free.any(axis=1)] = is_free.any(axis=0)
        fitted = Fitted(estimates, is_free, self._known_rank(), self.n_samples_seen_, self._scores_and_curvatures)
        clusters = None if groups is None else groups_of(table, groups, len(encoder.view), "groups")
        return sandwich_errors(encoder, fitted, clusters, progress)

    def _scores_and_curvatures(self, batch: CodedRows, linear: Floats) -> tuple[Floats, Floats]:
        """Each row's first and second derivatives of its weighted loss, as `inference.Derivatives` describes."""
        raise NotImplementedError

    def _known_rank(self) -> int | None:
        """How many of an output's estimates are independent, if the fit knows that better than a Hessian can."""
        return None

    def _summary_outputs(self) -> Sequence[Any] | None:
        """The label of each row of `_estimates`, or None if the index needs no level for them."""
        return None if self._spec.has_one_target else self._spec.targets

    def _why_no_errors(self) -> str:
        if not self.__sklearn_is_fitted__():
            return "there are no standard errors before fit"
        if self.alpha_:
            return "a penalty biases the coefficients, so they have no standard errors; fit with alpha=0"
        return "this model was saved by a release that kept no standard errors; fit it again"

    def _fitted_spec(self) -> Spec:
        spec = super()._fitted_spec()
        return spec if self._places is None else ReorderedSpec.of(spec, self._places)

    def _encoder(self, examples: Examples) -> CodedEncoder:
        return CodedEncoder(examples.view, examples.spec)

    def _predict_rows(self, rows: CodedRows) -> Floats:
        return self._predictions(self._predictors(rows), rows)

    def _predictors(self, rows: CodedRows) -> Floats:
        return self._design().rows(rows).times(self._estimates().T)

    def _predictions(self, predictors: Floats, rows: Any) -> Floats:
        """What `_predict_rows` gives, from a column for each linear predictor, which has no exposure in it."""
        return predictors

    def _predict_shuffled(self, rows: CodedRows, orders: Sequence[Indices]) -> Generator[Floats, None, None]:
        """The predictions as they are, and then with each feature in each order, which changes only its own term."""
        design, coefficients, predictors = self._design(), self._estimates().T[1:], self._predictors(rows)
        layout, unchanged = design.layout, self._predictions(predictors, rows)
        by_level, numbers = layout.by_level(coefficients, design.means), iter(design.rows(rows).filled.T)
        yield unchanged
        for at, first in enumerate(self._spec.starts[:-1].tolist()):
            if at in self._spec.categorical:
                term = by_level[rows.levels[:, layout.features.index(at)]]
            else:
                term = np.outer(next(numbers), coefficients[first])
            for order in orders:
                yield self._predictions(predictors + (term[order] - term), rows) if term.any() else unchanged

    def _design(self) -> Design:
        return Design(self._spec, self._means[: self._spec.width], centred=False)

    def _estimates(self) -> Floats:
        """A row for each output, of the intercept and then the coefficients."""
        return np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)])

    def _remember(self, spec: Spec, means: Floats, seen: int, skipped: int) -> None:
        super()._remember(spec, means, seen, skipped)
        self._weight_column = spec.sample_weight

    def _arrays(self) -> dict[str, Array]:
        arrays = {"coef": np.atleast_2d(self.coef_), "intercept": np.atleast_1d(self.intercept_)}
        if self._places is not None:
            arrays["places"] = self._places
        if self._standard_errors is not None:
            arrays |= {
                "stderr": self._standard_errors,
                "freedom": np.array(self._freedom),
                "has_intercept": np.array(int(self._has_intercept)),
            }
            if self._weight_column is not None:
                arrays["weight_column"] = np.frombuffer(self._weight_column.encode(errors="surrogatepass"), np.uint8)
        return arrays

    def _restore(self, arrays: dict[str, Array]) -> None:
        spec = self._spec
        rows = arrays["intercept"].size if spec.has_one_target else len(spec.targets)
        outputs = () if spec.has_one_target and rows == 1 else (rows,)
        self.coef_ = np.ascontiguousarray(arrays["coef"]).reshape(*outputs, spec.width)
        self.intercept_ = arrays["intercept"].reshape(outputs)[()]
        self.coef_names_, self._standard_errors = spec.input_names, None
        self._places = _checked_places(arrays["places"], spec) if "places" in arrays else None
        if "stderr" in arrays:
            self._standard_errors = arrays["stderr"].reshape(rows, 1 + spec.width)
            self._freedom = int(arrays["freedom"])
            self._has_intercept = bool(arrays.get("has_intercept", self.fit_intercept))
        if "weight_column" in arrays:
            self._weight_column = arrays["weight_column"].tobytes().decode(errors="surrogatepass")


def _checked_places(places: Array, spec: Spec) -> Indices:
    counts = [len(spec.categories[name]) for name in spec.categorical.values()]
    for own, count in zip(np.split(places, np.cumsum(counts)[:-1]), counts, strict=True):
        if not np.array_equal(np.sort(own), np.arange(count)):
            raise ValueError("the places of the codes are not those of the categories")
    return places.astype(np.int64)
