"""The generalized linear models: what they share, and then the regressor and the classifier.

Both minimize the mean of a loss (`losses.py`) by Newton's method (`newton.py`), on a tall matrix by passes over its
rows (`glm_rows.py`), and on a wide one by blocks of its columns (`glm_wide.py`).
"""

from __future__ import annotations

import numbers
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mmapmatrix._base import Array, Floats, config, counted, listed, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._models.classifier import Classifier, class_values, classes_found, examples_of_classes
from mmapmatrix._models.design import CodedEncoder
from mmapmatrix._models.estimator import UNCHANGED
from mmapmatrix._models.examples import (
    FOR_THE_RATES,
    Examples,
    factor_and_exposure,
    found_again,
    opened,
    readers_of,
)
from mmapmatrix._models.folds import AlphaChoice, warn_of_edge
from mmapmatrix._models.glm_fit import GLMFit, Settings
from mmapmatrix._models.linear import checked_penalty, folding_to_fit, report_dependence
from mmapmatrix._models.linear_predictor import LinearPredictor
from mmapmatrix._models.losses import Loss, Tweedie, log_loss_for
from mmapmatrix._models.metrics import Quantities
from mmapmatrix._models.outcomes import CheckedRows, CheckingEncoder, Outcomes
from mmapmatrix._models.predicting import Outputs
from mmapmatrix._view.splits import Folding

FAMILIES = ("poisson", "gamma", "tweedie")


class GeneralizedLinearModel(LinearPredictor):
    """A model whose predictions are a function of linear predictors, and whose loss is a deviance."""

    _TEST = "z"

    alpha: Any
    l1_ratio: float
    fit_intercept: bool
    standardize: bool

    alpha_: float
    alphas_: Floats
    deviance_path_: Floats

    _null: Floats
    """The intercepts of the model without features."""

    @abstractmethod
    def _outcomes(self, examples: Examples) -> Outcomes:
        """The rules for the targets of these rows, once the model is fitted."""

    @abstractmethod
    def _loss(self) -> Loss:
        """The loss that the model was fitted by."""

    def _settings(self) -> Settings:
        alphas = checked_penalty(self.alpha, self.l1_ratio, self.standardize, allows_zero=True)
        fit_intercept = boolean(self.fit_intercept, "fit_intercept")
        return Settings(alphas, float(self.l1_ratio), fit_intercept, bool(self.standardize))

    def _fit(
        self,
        matrix: Any,
        examples: Examples,
        outcomes: Outcomes,
        settings: Settings,
        cv: Any,
        client: Any,
        progress: Any,
    ) -> GLMFit:
        from mmapmatrix._models.cluster import require_client
        from mmapmatrix._table.products import blas_threads_for

        view, spec, progress = examples.view, examples.spec, checked_progress(progress)
        if client is not None:
            require_client(client)
        if len(targets := spec.targets[: len(spec.targets) - (examples.exposure is not None)]) > 1:
            raise ValueError(f"{type(self).__name__} takes one target, so fit a model for each of {listed(targets)}")
        folding = folding_to_fit(cv, examples, matrix, settings.alphas)
        with blas_threads_for(min(len(view), spec.width)):
            return _fit_by_shape(examples, folding, outcomes, settings, client, progress)

    def _keep(self, fit: GLMFit, matrix: Any, examples: Examples, settings: Settings, own: dict[str, Array]) -> None:
        """Become the fitted model. `own` has the arrays that only a subclass saves."""
        spec, estimates = replace(examples.spec, target=examples.spec.targets[0]), fit.estimates + 0.0
        if len(estimates) > 1 and fit.choice.alpha:  # as in scikit-learn
            estimates[:, 0] -= estimates[:, 0].mean()
        arrays = {"coef": estimates[:, 1:], "intercept": estimates[:, 0], "null": fit.null, **own}
        arrays |= {"alphas": fit.choice.alphas, "deviance_path": fit.choice.errors}
        if fit.errors is not None:
            arrays |= {"stderr": fit.errors, "freedom": np.array(fit.freedom)}
            arrays |= {"has_intercept": np.array(int(settings.fit_intercept))}
        self._remember(spec, np.append(fit.means, fit.target_mean), fit.rows, len(examples.view) - fit.rows)
        self._restore(arrays)
        self._readers, self._places = readers_of(matrix), examples.places_of_codes()
        if fit.is_constant is not None and fit.is_collinear is not None:
            report_dependence(spec, fit.is_constant, fit.is_collinear)
        if settings.alphas is not None:
            is_used = np.asarray(estimates[:, 1:].any(axis=0))
            warn_of_edge(
                fit.choice, bool(is_used.any()), bool(settings.l1_ratio) and not is_used[spec.is_numeric].all()
            )

    def _scores_and_curvatures(self, batch: Any, linear: Floats) -> tuple[Floats, Floats]:
        loss, targets = self._loss(), batch.targets[:, 0]
        predictors = linear.T if batch.exposures is None else linear.T + np.log(batch.exposures)
        weights = 1 if batch.weights is None else batch.weights
        return (loss.terms(targets, predictors)[1] * weights).T, (loss.hessians(targets, predictors) * weights).T

    def _encoder(self, examples: Examples) -> CheckingEncoder:
        return CheckingEncoder(examples, self._outcomes(examples))

    def _predict_baseline(self, rows: Any) -> Floats:
        return self._predictions(np.tile(self._null, (len(rows), 1)), rows)

    def _arrays(self) -> dict[str, Array]:
        return {**super()._arrays(), "alphas": self.alphas_, "deviance_path": self.deviance_path_, "null": self._null}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.alphas_, errors, self._null = arrays["alphas"], arrays["deviance_path"], arrays["null"]
        self.deviance_path_ = errors.reshape(len(self.alphas_), errors.shape[1])
        self.alpha_ = AlphaChoice(self.alphas_, self.deviance_path_).alpha


def _fit_by_shape(
    examples: Examples, folding: Folding, outcomes: Outcomes, settings: Settings, client: Any, progress: bool | None
) -> GLMFit:
    from mmapmatrix._models.glm_rows import fit_by_rows, has_room_for_rows
    from mmapmatrix._models.glm_wide import column_bytes, fit_by_columns

    rows, features = len(examples.view), len(examples.spec.features)
    shape = f"{counted(rows, 'row')} and {counted(features, 'feature')}"
    is_wide = features > max(rows, config().least_wide_inputs)
    if settings.alphas is not None and not settings.alphas.min():
        if is_wide:
            raise ValueError(
                f"with {shape}, some coefficients fit the rows exactly, so an alpha of 0 has no answer; "
                'set a penalty, such as alpha="auto" with l1_ratio=1 (--alpha auto --l1-ratio 1)'
            )
    elif is_wide or (settings.l1_ratio and not has_room_for_rows(examples.spec, len(folding))):
        remedy = "choose fewer with features (--features), or fewer folds"
        require_memory(column_bytes(examples, folding, settings), f"a fit of {shape}", remedy)
        return fit_by_columns(examples, folding, outcomes, settings, progress)
    return fit_by_rows(examples, folding, outcomes, settings, client, progress)


# ---- Counts and amounts


class GLMRegressor(GeneralizedLinearModel):
    """A regressor for counts and amounts, which predicts `exposure * exp(intercept_ + features @ coef_)`.

    As in scikit-learn, it minimizes half the mean deviance, plus `alpha * l1_ratio` times the sum of the absolute
    coefficients, plus `alpha * (1 - l1_ratio) / 2` times the sum of their squares.

    Args:
        family: "poisson" for counts, "gamma" for amounts above 0, or "tweedie" for amounts that may be 0.
        alpha: The strength of the penalty. Of a list, `fit` takes the one that does best on its folds, as `alpha_`;
            `deviance_path_` has the mean deviance of each of `alphas_` on each fold. "auto" finds its own.
        l1_ratio: From 0 to 1, the share of the penalty that is on the absolute values.
        power: For "tweedie", from 1 to 2. The variance is taken to grow as the mean to this power.
        fit_intercept: False leaves the intercept at 0.
        standardize: Penalize the coefficients that the inputs would have at a standard deviation of 1.
            `coef_` is still for the inputs as they are.

    >>> from mmapmatrix.regress import GLMRegressor
    >>> model = GLMRegressor("gamma").fit("homes.npy", target="price", features=["area"])
    >>> model.coef_.round(3).tolist()
    [0.016]
    """

    _KIND = "GLMRegressor"

    power_: float
    dispersion_: float
    """The variance of a target over its mean to the power, by Pearson's residuals. NaN with a penalty."""
    exposure_: str | bool
    """The column of exposures in training. True if they were given as values, and False if there were none."""

    def __init__(
        self,
        family: str,
        *,
        alpha: Any = 0.0,
        l1_ratio: float = 0.0,
        power: float = 1.5,
        fit_intercept: bool = True,
        standardize: bool = False,
    ) -> None:
        self.family = family
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.power = power
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(
        self,
        matrix: Any,
        y: Any = None,
        *,
        target: Any = None,
        features: Any = None,
        exclude: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
        cv: Any = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Self:
        """Learn from the rows that have a target. A missing feature takes its mean over those.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: The values to predict, in place of `target`. A Series goes by its labels, and an array by position.
            target: The name or position of the column to predict.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            exposure: What each row's target is in proportion to, such as its years of cover: a column's name, or a
                value for each row.
            cv: The folds that each alpha is tested on, as for `LinearRegressor.fit`.
            client: A `distributed.Client`, whose workers then read the rows.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> model = GLMRegressor("gamma").fit("homes.npy", target="price", features=["rooms"], exposure="area")
        >>> model.exposure_, model.n_samples_seen_
        ('area', 4)
        """
        family, settings, matrix = self._family(), self._settings(), opened(matrix)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight, exposure).in_order_of_texts()
        fit = self._fit(matrix, examples, Outcomes.of(examples, family), settings, cv, client, progress)
        own = {"power": np.array(family.power), "dispersion": np.array(fit.dispersion)}
        own["exposure"] = np.array(examples.exposure if isinstance(exposure, str) else exposure is not None)
        self._keep(fit, matrix, examples, settings, own)
        return self

    def predict(
        self,
        matrix: Any,
        *,
        exposure: Any = None,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """The expected target of every row, in float64, with columns and categories matched by name.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            exposure: A column's name, a value for each row, or one number, so that 1 gives the rates.
                By default, the column that `fit` was given.
            out: A file to stream them to, as for `LinearRegressor.predict`.
            keep: Columns to copy into `out`, before the predictions.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> model = GLMRegressor("gamma").fit("homes.npy", target="price", features=["rooms"], exposure="area")
        >>> model.predict("homes.npy", exposure=1).round(1).tolist()
        [5.4, 5.5, 5.5, 5.3]
        """
        self._require_fitted()
        matrix = self._opened(matrix)
        factor, exposure = factor_and_exposure(found_again(matrix, exposure, self.exposure_, "exposure", FOR_THE_RATES))
        outputs = Outputs(self._output_names(), lambda rows: factor * self._predict_rows(rows), exposure=exposure)
        return self._apply(matrix, "predicting", out, keep, overwrite, progress, outputs)

    def score(
        self,
        matrix: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        progress: bool | None = None,
    ) -> float:
        """D²: the share of the deviance that the model explains, against one rate for all the rows that have a target.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            y: The true values, in place of the column that has the target's name.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            exposure: A column's name, or a value for each row. By default, the column that `fit` was given.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> model = GLMRegressor("gamma").fit("homes.npy", target="price", features=["area"])
        >>> round(model.score("homes.npy"), 2)
        0.93
        """
        return self._score(self._examples_to_score(matrix, y, sample_weight, exposure), progress)

    def summary(
        self,
        matrix: Any = None,
        y: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """A DataFrame of the intercept and coefficients, with standard errors, z tests and 95% intervals.

        Args:
            matrix: The rows that `fit` was given. The errors are then robust (HC1). Without it they are classical,
                and too small for counts that vary more than Poisson's do.
            y: The targets, if `fit` was given them as values.
            groups: A column, a list of columns, or a value for each row. The errors are then clustered.
            sample_weight: The weights, if `fit` was given them as values.
            exposure: The exposures, if `fit` was given them as values.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> model = GLMRegressor("gamma").fit("homes.npy", target="price", features=["area"])
        >>> model.summary().loc["area", ["coef", "stderr"]].round(3).to_dict()
        {'coef': 0.016, 'stderr': 0.003}
        """
        return self._summary(matrix, y, groups, sample_weight, progress, exposure=exposure)

    def set_fit_request(self, *, sample_weight: Any = UNCHANGED, exposure: Any = UNCHANGED) -> Self:
        """Say whether scikit-learn's tools pass their weights and exposures to `fit`, where its metadata routing is on.

        Args:
            sample_weight: True or False, or the name that they have the weights under.
            exposure: The same for the exposures.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> GLMRegressor("poisson").set_fit_request(exposure=True).get_metadata_routing().fit.requests
        {'sample_weight': None, 'exposure': True}
        """
        return self._with_request("fit", sample_weight=sample_weight, exposure=exposure)

    def set_score_request(self, *, sample_weight: Any = UNCHANGED, exposure: Any = UNCHANGED) -> Self:
        """Say whether scikit-learn's tools pass their weights and exposures to `score`, where its routing is on.

        Args:
            sample_weight: True or False, or the name that they have the weights under.
            exposure: The same for the exposures.

        >>> from mmapmatrix.regress import GLMRegressor
        >>> GLMRegressor("poisson").set_score_request(exposure="years").get_metadata_routing().score.requests
        {'sample_weight': None, 'exposure': 'years'}
        """
        return self._with_request("score", sample_weight=sample_weight, exposure=exposure)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.positive_only = False, True
        return tags

    def _family(self) -> Tweedie:
        if not isinstance(self.family, str) or self.family not in FAMILIES:
            raise ValueError(
                f'family is "poisson", "gamma" or "tweedie", not {self.family!r}; '
                "LinearRegressor has the normal family, and LogisticRegression the binomial"
            )
        if not isinstance(self.power, numbers.Real) or not 1 <= float(self.power) <= 2:
            raise ValueError(f"power is from 1 to 2, not {self.power!r}")
        power = {"poisson": 1.0, "gamma": 2.0}.get(self.family, float(self.power))
        if self.power not in (power, 1.5):
            raise ValueError(f'power is for the family "tweedie"; that of "{self.family}" is {power:g}')
        return Tweedie(power)

    def _examples_to_score(
        self, matrix: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Examples:
        self._require_fitted()
        matrix = self._opened(matrix)
        exposure = found_again(matrix, exposure, self.exposure_, "exposure")
        return Examples.to_score(self._fitted_spec(), type(self).__name__, matrix, y, sample_weight, exposure)

    def _task(self) -> Quantities:
        return Quantities(1, self._loss())

    def _loss(self) -> Tweedie:
        return Tweedie(self.power_)

    def _outcomes(self, examples: Examples) -> Outcomes:
        return Outcomes.of(examples, self._loss())

    def _predictions(self, predictors: Floats, rows: CheckedRows) -> Floats:
        with np.errstate(over="ignore"):
            means = np.exp(predictors)
        return means if rows.exposures is None else means * rows.exposures[:, np.newaxis]

    def _arrays(self) -> dict[str, Array]:
        own = {"power": self.power_, "dispersion": self.dispersion_, "exposure": self.exposure_}
        return super()._arrays() | {name: np.array(value) for name, value in own.items()}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.power_, self.dispersion_ = float(arrays["power"]), float(arrays["dispersion"])
        self.exposure_ = arrays["exposure"].item()


# ---- Classes


class LogisticRegression(Classifier, GeneralizedLinearModel):
    """A classifier for two or more classes, whose log odds are linear in the features.

    It minimizes the mean log loss, plus `alpha * l1_ratio` times the sum of the absolute coefficients, plus
    `alpha * (1 - l1_ratio) / 2` times the sum of their squares. So `alpha` is scikit-learn's `1 / (C * rows)`.

    With two classes, `coef_` has one row, for the odds of the second of `classes_`. With more, it has one for each.

    Args:
        alpha: The strength of the penalty. Of a list, `fit` takes the one that does best on its folds, as `alpha_`;
            `deviance_path_` has twice the mean log loss of each of `alphas_` on each fold. "auto" finds its own.
        l1_ratio: From 0 to 1, the share of the penalty that is on the absolute values.
        fit_intercept: False leaves the intercept at 0.
        standardize: Penalize the coefficients that the inputs would have at a standard deviation of 1.
            `coef_` is still for the inputs as they are.

    >>> from mmapmatrix.regress import LogisticRegression
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
    >>> model.classes_.tolist(), model.coef_.round(2).tolist()
    (['no', 'yes'], [[0.91]])
    """

    _KIND = "LogisticRegression"

    def __init__(
        self, alpha: Any = 0.0, l1_ratio: float = 0.0, fit_intercept: bool = True, standardize: bool = False
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(
        self,
        matrix: Any,
        y: Any = None,
        *,
        target: Any = None,
        features: Any = None,
        exclude: Any = None,
        sample_weight: Any = None,
        cv: Any = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Self:
        """Learn from the rows that have a class. A missing feature takes its mean over those.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: The classes, in place of `target`. A Series goes by its labels, and an array by position.
            target: The name or position of the column of classes, which is categorical or has whole numbers.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            cv: The folds that each alpha is tested on, as for `LinearRegressor.fit`.
            client: A `distributed.Client`, whose workers then read the rows.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> LogisticRegression(alpha=0.1).fit("homes.npy", target="city", features=["area"]).classes_.tolist()
        ['Lima', 'Oslo']
        """
        settings, matrix = self._settings(), opened(matrix)
        examples, outcomes = examples_of_classes(matrix, y, target, features, exclude, sample_weight)
        examples = examples.in_order_of_texts()
        fit = self._fit(matrix, examples, outcomes, settings, cv, client, progress)
        self._keep(fit, matrix, examples, settings, {"classes": classes_found(fit.outcomes, y)})
        return self

    def decision_function(self, matrix: Any, *, progress: bool | None = None) -> Any:
        """For every row, the log odds of the second class, or with more classes the linear predictor of each.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
        >>> model.decision_function([[4]]).round(2).tolist()
        [1.36]
        """
        self._require_fitted()
        outputs = Outputs(self._output_names()[-len(self.coef_) :], self._predictors)
        return self._apply(matrix, "predicting", None, None, False, progress, outputs)

    def _loss(self) -> Loss:
        return log_loss_for(len(self.classes_))

    def _outcomes(self, examples: Examples) -> Outcomes:
        return replace(Outcomes.of(examples, None), classes=class_values(self.classes_))

    def _scoring_encoder(self, examples: Examples) -> CodedEncoder:
        return CodedEncoder(examples.view, examples.spec)  # it lets a class pass that training never saw

    def _predictions(self, predictors: Floats, rows: CheckedRows) -> Floats:
        if predictors.shape[1] == 1:
            return self._loss().means(np.hstack([-predictors, predictors]))
        return np.ascontiguousarray(self._loss().means(predictors.T).T)

    def _summary_outputs(self) -> list[Any] | None:
        return list(self.classes_.tolist()) if len(self.classes_) > 2 else None

    def _arrays(self) -> dict[str, Array]:
        return {**super()._arrays(), "classes": self.classes_}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self._set_classes(arrays["classes"])
        super()._restore(arrays)
        self.coef_ = np.reshape(self.coef_, (self._loss().size, -1))
        self.intercept_ = np.reshape(self.intercept_, self._loss().size)
