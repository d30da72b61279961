"""The generalized linear models: what they share, and then the regressor and the classifier.

Both minimize the mean of a loss (`losses.py`) by Newton's method (`newton.py`), on a tall matrix by passes over its
rows (`glm_rows.py`), and on a wide one by blocks of its columns (`glm_wide.py`).
"""

from __future__ import annotations

import math
import numbers
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mmapmatrix._base import Array, Floats, config, counted, listed, quoted, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._load.encoder import warn_of_unseen
from mmapmatrix._load.features import require_some_weight
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._models.estimator import TAKES_THE_MEAN, UNCHANGED, Outputs
from mmapmatrix._models.examples import Examples, is_array, opened, outline_of, readers_of, report_skipped
from mmapmatrix._models.folds import AlphaChoice, folding_for, warn_of_edge
from mmapmatrix._models.glm_fit import GLMFit, Settings
from mmapmatrix._models.linear import DEFAULT_FOLDS, checked_penalty, report_dependence
from mmapmatrix._models.linear_predictor import LinearPredictor
from mmapmatrix._models.losses import Loss, Tweedie, log_loss_for
from mmapmatrix._models.outcomes import CheckedRows, CheckingEncoder, Outcomes, is_text, texts_of, with_values
from mmapmatrix._table.frames import is_frame
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.splits import Folding
from mmapmatrix._view.view import View

FAMILIES = ("poisson", "gamma", "tweedie")


@dataclass(frozen=True)
class Fitness:
    """How well a model predicts some rows. Each array has the model's figure, and then that of the training mean."""

    rows: int
    deviances: Floats
    """The mean deviance."""
    scores: Floats
    """What `score` gives."""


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

    @abstractmethod
    def _predictions(self, predictors: Floats, rows: CheckedRows) -> Floats:
        """What `_predict_rows` gives, from a column for each predictor, which has no exposure in it."""

    @abstractmethod
    def _unit_deviances(self, targets: Floats, predictions: Floats) -> Floats:
        """Each row's deviance, from the first column of a batch's targets, and from `_predict_rows`."""

    @abstractmethod
    def _fitness(self, examples: Examples, progress: bool | None) -> Fitness: ...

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
        if not len(view):
            report_skipped(view, spec.targets, 0, "the fit")
        has_choice = settings.alphas is None or len(settings.alphas) > 1
        frame_index = matrix.index if is_frame(matrix) else None
        folding = folding_for(DEFAULT_FOLDS if cv is None and has_choice else cv, view, frame_index)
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
        self._readers = readers_of(matrix)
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

    def _predictors(self, rows: CheckedRows) -> Floats:
        return super()._predict_rows(rows)

    def _predict_rows(self, rows: Any) -> Floats:
        return self._predictions(self._predictors(rows), rows)

    def _totals(self, examples: Examples, encoder: Any, progress: bool | None, terms: Any) -> tuple[int, Floats]:
        """How many rows have a target, and the weighted means of `terms(rows, predictions)`.

        Those are taken for the model's predictions, and in a second row for those of the model without features.
        """

        def measure(run: View) -> tuple[int, float, Floats]:
            complete = encoder.read_complete(run)
            rows = complete.only(complete.has_weight)
            weights = np.ones(len(rows)) if rows.weights is None else rows.weights
            both = self._predict_rows(rows), self._predictions(np.tile(self._null, (len(rows), 1)), rows)
            return len(complete), weights.sum(), np.array([np.array(terms(rows, each)) @ weights for each in both])

        def merge(earlier: Any, later: Any) -> Any:
            return tuple(first + second for first, second in zip(earlier, later, strict=True))

        view, spec = examples.view, examples.spec
        rows, weight, sums = reduce(view, measure, merge, "scoring", progress=progress, **encoder.scan_options())
        report_skipped(view, spec.targets, rows, "the score", (*self._spec.targets, *spec.targets[1:]))
        require_some_weight(rows, weight > 0)
        warn_of_unseen(sorted(encoder.unseen), TAKES_THE_MEAN)
        return rows, sums / weight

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
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight, exposure)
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
        if isinstance(exposure, numbers.Real):
            if not 0 <= (factor := float(exposure)) < math.inf or isinstance(exposure, bool):
                raise ValueError(f"an exposure is finite, and 0 or more, not {exposure!r}")
            outputs = Outputs(self._spec.targets, lambda rows: factor * self._predict_rows(rows))
        else:
            remedy = ", or exposure=1 for the rates"
            outputs = Outputs(self._spec.targets, self._predict_rows, exposure=self._exposure(matrix, exposure, remedy))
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
        examples = self._examples_to_score(matrix, y, sample_weight, exposure)
        return float(self._fitness(examples, checked_progress(progress)).scores[0])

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

    def _exposure(self, matrix: Any, given: Any, remedy: str = "") -> Any:
        """The exposure that is given, or else the column of training."""
        if given is not None or not self.exposure_:
            return given
        if self.exposure_ is not True and not is_array(matrix):
            view = outline_of(matrix)
            if self.exposure_ in view.by_name or view.is_side(self.exposure_):
                return self.exposure_
        known = (
            "an exposure" if self.exposure_ is True else f"the exposure {quoted(self.exposure_)}, which these rows lack"
        )
        raise ValueError(f"this model was fitted with {known}; give exposure= as a column's name or as values{remedy}")

    def _examples_to_score(
        self, matrix: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Examples:
        self._require_fitted()
        matrix = self._opened(matrix)
        exposure = self._exposure(matrix, exposure)
        return Examples.to_score(self._fitted_spec(), type(self).__name__, matrix, y, sample_weight, exposure)

    def _loss(self) -> Tweedie:
        return Tweedie(self.power_)

    def _outcomes(self, examples: Examples) -> Outcomes:
        return Outcomes.of(examples, self._loss())

    def _predictions(self, predictors: Floats, rows: CheckedRows) -> Floats:
        with np.errstate(over="ignore"):
            means = np.exp(predictors)
        return means if rows.exposures is None else means * rows.exposures[:, np.newaxis]

    def _unit_deviances(self, targets: Floats, predictions: Floats) -> Floats:
        return self._loss().deviances(targets, predictions.T)

    def _fitness(self, examples: Examples, progress: bool | None) -> Fitness:
        power = self.power_

        def terms(rows: CheckedRows, predictions: Floats) -> list[Floats]:
            targets, means = rows.targets[:, 0], predictions[:, 0]
            with np.errstate(all="ignore"):
                return [
                    self._unit_deviances(targets, predictions),
                    targets * means ** (1 - power),
                    means ** (2 - power),
                ]

        rows, means = self._totals(examples, self._encoder(examples), progress, terms)
        # The best rate for these rows is that of training times a ratio, and gains the deviance of that ratio from 1.
        deviances, (observed, expected) = means[:, 0], means[1, 1:]
        least = deviances[1] - expected * self._unit_deviances(np.array([observed / expected]), np.ones((1, 1)))[0]
        return Fitness(rows, deviances, 1 - deviances / least if least > 0 else (deviances == 0) * 1.0)

    def _arrays(self) -> dict[str, Array]:
        own = {"power": self.power_, "dispersion": self.dispersion_, "exposure": self.exposure_}
        return super()._arrays() | {name: np.array(value) for name, value in own.items()}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.power_, self.dispersion_ = float(arrays["power"]), float(arrays["dispersion"])
        self.exposure_ = arrays["exposure"].item()


# ---- Classes


class LogisticRegression(GeneralizedLinearModel):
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
    _estimator_type = "classifier"

    classes_: Array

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
        settings, matrix, y, texts = self._settings(), opened(matrix), _plain(y), None
        if is_text(y):
            texts, places = texts_of(y)
            y = with_values(y, places)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight, takes_classes=True)
        outcomes = Outcomes.of(examples, None)
        outcomes = outcomes if texts is None else replace(outcomes, texts=tuple(texts.tolist()))
        fit = self._fit(matrix, examples, outcomes, settings, cv, client, progress)
        classes = np.asarray(fit.outcomes.classes)
        if outcomes.texts is not None:
            classes = np.array([outcomes.texts[int(place)] for place in classes.tolist()])
        elif y is not None and not (dtype := np.asarray(y).dtype).hasobject:
            classes = classes.astype(dtype)
        elif np.abs(classes).max() < 2**63:
            classes = classes.astype(np.int64)
        self._keep(fit, matrix, examples, settings, {"classes": classes})
        return self

    def predict(
        self,
        matrix: Any,
        *,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """The likeliest of `classes_` for every row. For a rare outcome that is nearly always the common one.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A file to stream them to, as for `LinearRegressor.predict`.
            keep: Columns to copy into `out`, before the predictions.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
        >>> model.predict([[0], [5]]).tolist()
        ['no', 'yes']
        """
        self._require_fitted()
        names, texts = self._spec.targets, self._texts()
        values = self.classes_ if out is not None and texts is None else np.arange(len(self.classes_))

        def likeliest(rows: CheckedRows) -> Floats:
            return np.asarray(values[self._predict_rows(rows).argmax(axis=1), np.newaxis], np.float64)

        outputs = Outputs(names, likeliest, {} if texts is None else {names[0]: texts})
        found: Any = self._apply(matrix, "predicting", out, keep, overwrite, progress, outputs)
        return self.classes_[found.astype(np.intp)] if out is None else found

    def predict_proba(
        self,
        matrix: Any,
        *,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """For every row, the probability of each of `classes_`.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A file to stream them to, as for `LinearRegressor.predict`. Its columns are named "target=class".
            keep: Columns to copy into `out`, before the probabilities.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
        >>> model.predict_proba([[4]]).round(2).tolist()
        [[0.2, 0.8]]
        """
        return self._apply(matrix, "predicting", out, keep, overwrite, progress)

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

    def score(self, matrix: Any, y: Any = None, *, sample_weight: Any = None, progress: bool | None = None) -> float:
        """The accuracy over the rows that have a class.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            y: The true classes, in place of the column that has the target's name.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> x, y = [[1], [2], [3], [4]], ["no", "yes", "no", "yes"]
        >>> LogisticRegression().fit(x, y).score(x, y)
        0.5
        """
        examples = self._examples_to_score(matrix, y, sample_weight)
        return float(self._fitness(examples, checked_progress(progress)).scores[0])

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = replace(super().__sklearn_tags__(), estimator_type="classifier", regressor_tags=None)
        tags.classifier_tags, tags.target_tags.multi_output = ClassifierTags(), False
        return tags

    def _texts(self) -> tuple[str, ...] | None:
        return tuple(self.classes_.tolist()) if self.classes_.dtype.kind == "U" else None

    def _output_names(self) -> tuple[str, ...]:
        return tuple(f"{self._spec.targets[0]}={each}" for each in self.classes_.tolist())

    def _examples_to_score(self, matrix: Any, y: Any = None, sample_weight: Any = None) -> Examples:
        self._require_fitted()
        if (texts := self._texts()) is None:
            return super()._examples_to_score(matrix, _plain(y), sample_weight)
        spec, (name,) = self._fitted_spec(), self._spec.targets
        if y is not None:
            given, places = texts_of(y := _plain(y))
            numbers = {text: number for number, text in enumerate(dict.fromkeys([*texts, *given.tolist()]))}
            table = np.array([*map(numbers.get, given.tolist()), np.nan], np.float64)
            y = with_values(y, table[np.nan_to_num(places, nan=-1).astype(np.intp)])
            spec = replace(spec, categories={key: each for key, each in spec.categories.items() if key != name})
        examples = Examples.to_score(spec, type(self).__name__, self._opened(matrix), y, sample_weight)
        if y is not None:
            return examples
        # Classes that training never saw come after the others, so that they are not taken for missing.
        known = {name: tuple(dict.fromkeys([*texts, *examples.view.categories.get(name, ())]))}
        return replace(examples, spec=replace(examples.spec, categories={**spec.categories, **known}))

    def _loss(self) -> Loss:
        return log_loss_for(len(self.classes_))

    def _outcomes(self, examples: Examples) -> Outcomes:
        classes = self.classes_ if self._texts() is None else np.arange(len(self.classes_))
        return replace(Outcomes.of(examples, None), classes=classes.astype(np.float64))

    def _predictions(self, predictors: Floats, rows: CheckedRows) -> Floats:
        if predictors.shape[1] == 1:
            return self._loss().means(np.hstack([-predictors, predictors]))
        return np.ascontiguousarray(self._loss().means(predictors.T).T)

    def _unit_deviances(self, targets: Floats, predictions: Floats) -> Floats:
        chances = np.where(targets < 0, 0, predictions[np.arange(len(targets)), targets.astype(np.intp)])
        with np.errstate(divide="ignore"):
            return np.asarray(-2 * np.log(chances))

    def _summary_outputs(self) -> list[Any] | None:
        return list(self.classes_.tolist()) if len(self.classes_) > 2 else None

    def _fitness(self, examples: Examples, progress: bool | None) -> Fitness:
        def terms(rows: CheckedRows, chances: Floats) -> list[Array]:
            return [self._unit_deviances(rows.targets[:, 0], chances), chances.argmax(axis=1) == rows.targets[:, 0]]

        encoder = CheckingEncoder(examples, replace(self._outcomes(examples), allows_new_classes=True))
        rows, means = self._totals(examples, encoder, progress, terms)
        return Fitness(rows, *means.T)

    def _arrays(self) -> dict[str, Array]:
        return {**super()._arrays(), "classes": self.classes_}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self.classes_ = arrays["classes"]
        if (texts := self._texts()) is not None:
            self._spec = replace(self._spec, categories={**self._spec.categories, self._spec.targets[0]: texts})
        super()._restore(arrays)
        self.coef_ = np.reshape(self.coef_, (self._loss().size, -1))
        self.intercept_ = np.reshape(self.intercept_, self._loss().size)


def _plain(y: Any) -> Any:
    """Classes as an array, a Series or a DataFrame, in which a categorical of numbers is those numbers."""
    if isinstance(y, Matrix):
        y = y.to_pandas()
    elif y is not None and not isinstance(y, str) and not hasattr(y, "iloc") and not np.ma.isMaskedArray(y):
        return np.asarray(y)
    is_categorical = hasattr(y, "iloc") and "category" in map(str, np.atleast_1d(y.dtypes))
    return with_values(y, np.asarray(y)) if is_categorical and not is_text(y) else y
