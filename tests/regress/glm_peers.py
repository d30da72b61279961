"""Seeded problems for the generalized linear models, and what statsmodels and scikit-learn make of them."""

from dataclasses import dataclass, replace

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model, metrics
from sklearn.preprocessing import StandardScaler

from mmapmatrix.regress import GLMRegressor, LogisticRegression
from tests.regress.peers import Problem

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
CLASSES = {"binomial": 2, "multinomial": 3}


def model_of(family, **settings):
    return LogisticRegression(**settings) if family in CLASSES else GLMRegressor(family, **settings)


def estimates_of(model):
    return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])


@dataclass
class Case:
    family: str
    problem: Problem
    exposures: np.ndarray | None

    @classmethod
    def of(cls, family, seed, rows, width, has_rare_category=False):
        """The low bits of the seed choose weights, categories, missing values and an exposure."""
        problem, random = Problem.of(seed & ~8, rows, width), np.random.default_rng(seed)
        if problem.codes is not None and not has_rare_category:
            problem.codes[problem.codes == 3] = 0
        given = problem.targets[:, 0]
        signal = np.nan_to_num(0.8 * (given - np.nanmean(given)) / np.nanstd(given))
        exposures = random.uniform(0.2, 3, rows) if seed & 8 and family in POWERS else None
        means = np.exp(signal) * (1 if exposures is None else exposures)
        if family in CLASSES:
            targets = np.outer(signal, [-1, 1, 0][: CLASSES[family]]) + random.gumbel(size=(rows, CLASSES[family]))
            targets = targets.argmax(axis=1)
        elif family == "gamma":
            targets = 500 * random.gamma(2, means / 2)
        else:
            targets = random.poisson(means) * (1 if family == "poisson" else random.gamma(2, 10, rows))
        return cls(family, replace(problem, targets=np.where(np.isnan(given), np.nan, targets)[:, None]), exposures)

    def store(self, path):
        matrix, arguments = self.problem.store(path)
        return matrix, arguments | {"target": "y0"} | ({} if self.exposures is None else {"exposure": self.exposures})

    def training(self, rows=None):
        """The rows that count, their weights, and the inputs of every row."""
        train, weights = self.problem.used(np.arange(len(self.problem.targets)) if rows is None else rows)
        return train, weights, self.problem.inputs(train, weights)

    def by_statsmodels(self, is_used):
        """Its results for the intercept and the used inputs."""
        train, weights, inputs = self.training()
        x, y = sm.add_constant(inputs[train][:, is_used]), self.problem.targets[train, 0]
        if self.family == "multinomial":
            assert self.problem.weights is None
            return sm.MNLogit(y, x).fit(disp=False, tol=1e-12)
        family = sm.families.Binomial()
        if self.family in POWERS:
            kinds = {"poisson": sm.families.Poisson, "gamma": sm.families.Gamma}
            family = kinds.get(self.family, lambda link: sm.families.Tweedie(link, 1.5))(sm.families.links.Log())
        exposure = None if self.exposures is None else self.exposures[train]
        return sm.GLM(y, x, family, exposure=exposure, var_weights=weights).fit(tol=1e-12, tol_criterion="params")

    def by_scikit_learn(self, alpha, l1_ratio=0.0, standardize=False, rows=None, fit_intercept=True):
        """Its intercepts and coefficients, and its predictions for every row."""
        train, weights, inputs = self.training(rows)
        scales = StandardScaler().fit(inputs[train], sample_weight=weights).scale_ if standardize else 1
        y, exposures = (
            self.problem.targets[train, 0],
            np.ones(len(inputs)) if self.exposures is None else self.exposures,
        )
        if self.family in CLASSES:
            solver = "saga" if l1_ratio else "newton-cg" if inputs.shape[1] > 100 else "newton-cholesky"
            peer = linear_model.LogisticRegression(
                C=1 / (alpha * weights.sum()), l1_ratio=l1_ratio, solver=solver, tol=1e-10, max_iter=20_000
            )
        else:
            # An offset is the same as a rate with a weight, which changes the mean that the penalty is set against.
            assert not l1_ratio
            more = weights * exposures[train] ** (2 - POWERS[self.family])
            peer = linear_model.TweedieRegressor(
                power=POWERS[self.family], link="log", solver="newton-cholesky", tol=1e-12
            )
            peer.alpha, y, weights = alpha * weights.sum() / more.sum(), y / exposures[train], more
        peer.set_params(fit_intercept=fit_intercept).fit(inputs[train] / scales, y, sample_weight=weights)
        predictions = peer.predict_proba(inputs / scales) if self.family in CLASSES else peer.predict(inputs / scales)
        estimates = np.column_stack([np.atleast_1d(peer.intercept_), np.atleast_2d(peer.coef_) / scales])
        return estimates, predictions if self.family in CLASSES else predictions * exposures

    def deviance(self, predictions, rows):
        rows, weights = self.problem.used(rows)
        y = self.problem.targets[rows, 0]
        if self.family in CLASSES:
            return 2 * metrics.log_loss(y, predictions[rows], sample_weight=weights, labels=range(CLASSES[self.family]))
        return metrics.mean_tweedie_deviance(y, predictions[rows], sample_weight=weights, power=POWERS[self.family])

    def deviance_path(self, alphas, folds, **settings):
        return [
            [
                self.deviance(self.by_scikit_learn(alpha, rows=train.row_numbers(), **settings)[1], valid.row_numbers())
                for train, valid in folds
            ]
            for alpha in alphas
        ]

    def violation(self, model):
        """How far the model is from the KKT conditions of its objective, as a share of its penalty."""
        train, weights, inputs = self.training()
        x, y, coefficients = inputs[train], self.problem.targets[train, 0], np.atleast_2d(model.coef_)
        predictors = x @ coefficients.T + model.intercept_
        if self.family in CLASSES:
            odds = np.exp(predictors if self.family == "multinomial" else predictors * [0, 1])
            misses = odds / odds.sum(axis=1, keepdims=True) - (y[:, None] == range(odds.shape[1]))
            misses = misses[:, -len(coefficients) :]
        else:
            means = np.exp(predictors) * (1 if self.exposures is None else self.exposures[train, None])
            misses = (means - y[:, None]) * means ** (1 - POWERS[self.family])
        misses *= weights[:, None] / weights.sum()
        scales = StandardScaler().fit(x, sample_weight=weights).scale_ if model.standardize else 1
        slopes = misses.T @ x / scales + model.alpha_ * (1 - model.l1_ratio) * coefficients * scales
        limit = model.alpha_ * model.l1_ratio
        excess = np.where(coefficients == 0, np.abs(slopes) - limit, np.abs(slopes + limit * np.sign(coefficients)))
        return max(excess.max(), np.abs(misses.sum(axis=0)).max() * model.fit_intercept) / model.alpha_
