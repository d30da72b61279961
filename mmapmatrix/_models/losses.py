"""The losses of generalized linear models, with their derivatives (McCullagh and Nelder, 1989).

A row's *predictor* is η = intercept + xᵀw, plus the log of its exposure if it has one. Its loss is half its unit
deviance, which is 0 for an exact prediction. Arrays have the rows on their last axis, and a model's predictors on the
axis before it. A model has one predictor, or with more than two classes one for each.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Mask

_LEAST_CURVATURE = 1e-12  # of the greatest, so that a gradient can be divided by its root


class Loss(ABC):
    """A convex function of a row's predictors."""

    @property
    def size(self) -> int:
        """The number of predictors."""
        return 1

    @abstractmethod
    def means(self, predictors: Floats) -> Floats:
        """The inverse link: the expected targets, or the probability of each class but a first of two."""

    @abstractmethod
    def link(self, means: Floats) -> Floats:
        """The predictors that give these means."""

    @abstractmethod
    def terms(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, and its derivative by each predictor. Any axes before those of one model are kept."""

    @abstractmethod
    def curvatures(self, targets: Floats, predictors: Floats) -> Floats:
        """Each row's second derivative. With several predictors, there is one for each of `pairs`."""

    def hessians(self, targets: Floats, predictors: Floats) -> Floats:
        """Each row's second derivative, or with several predictors the matrix of them."""
        return np.asarray(self.curvatures(targets, predictors)[0])

    def deviances(self, targets: Floats, means: Floats) -> Floats:
        """Each row's unit deviance, from what `means` gives."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * self.terms(targets, self.link(means))[0]

    def scale(self, means: Floats) -> float:
        """The curvature of the loss where all rows have these means, as their targets do on average."""
        return float(self.curvatures(means[:1], self.link(means[:, np.newaxis])).sum())

    def squared_form(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        """For each row a matrix L and a vector u, such that its Hessian is LLᵀ and its gradient is Lu."""
        curvatures = self.curvatures(targets, predictors)
        roots = np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE * curvatures.max()))
        return roots[np.newaxis], self.terms(targets, predictors)[1] / roots


@dataclass(frozen=True)
class Tweedie(Loss):
    """The Tweedie loss with a log link, for a variance of μ^power. Power 1 is Poisson's, and power 2 the gamma loss.

    loss = y^(2−p) / ((1−p)(2−p))  −  y μ^(1−p) / (1−p)  +  μ^(2−p) / (2−p),   where μ = exp(η).
    """

    power: float

    def is_in_range(self, targets: Floats) -> Mask:
        return targets > 0 if self.power == 2 else targets >= 0

    def means(self, predictors: Floats) -> Floats:
        return np.exp(predictors)

    def link(self, means: Floats) -> Floats:
        return np.log(means)

    def terms(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        rising, falling = self._halves(targets, predictors)
        gradients, power = rising - falling, self.power
        if power == 1:
            losses = gradients + targets * (np.log(np.where(targets > 0, targets, 1)) - predictors)
        elif power == 2:
            losses = predictors - np.log(targets) - gradients
        else:
            exact = targets ** (2 - power)
            losses = (rising - exact) / (2 - power) + (falling - exact) / (power - 1)
        return losses[..., 0, :], gradients

    def curvatures(self, targets: Floats, predictors: Floats) -> Floats:
        rising, falling = self._halves(targets, predictors)
        return np.asarray((2 - self.power) * rising + (self.power - 1) * falling)

    def _halves(self, targets: Floats, predictors: Floats) -> tuple[Floats | float, Floats]:
        """μ^(2−p) and y μ^(1−p), whose difference is the gradient."""
        rising = 1.0 if self.power == 2 else np.exp((2 - self.power) * predictors)
        if self.power == 1:
            return rising, targets
        return rising, np.where(targets > 0, targets * np.exp((1 - self.power) * predictors), 0)


@dataclass(frozen=True)
class Pearson(Tweedie):
    """For classical standard errors: the squared Pearson residual as the loss, and the expected curvature."""

    def terms(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        means = np.exp(predictors)
        return (np.square(targets - means) / means**self.power)[..., 0, :], np.zeros(means.shape)

    def curvatures(self, targets: Floats, predictors: Floats) -> Floats:
        return np.exp((2 - self.power) * predictors)


@dataclass(frozen=True)
class Binomial(Loss):
    """The log loss of two classes, log(1 + exp(η)) − yη, where the target is 0 or 1."""

    def means(self, predictors: Floats) -> Floats:
        smaller = np.exp(-np.abs(predictors))
        return np.asarray(np.where(predictors > 0, 1, smaller) / (1 + smaller))

    def link(self, means: Floats) -> Floats:
        return np.asarray(np.log(means) - np.log1p(-means))

    def terms(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        # Each row is seen from its own class, so that the small gradient of a sure row keeps all its digits.
        signs = 1 - 2 * targets
        against = signs * predictors
        odds = np.exp(np.minimum(against, 700))
        totals = 1 + odds
        losses = np.maximum(np.log(totals), against)  # log1p is far slower, and a sum needs no more digits
        odds *= signs
        odds /= totals
        return losses[..., 0, :], odds

    def curvatures(self, targets: Floats, predictors: Floats) -> Floats:
        smaller = np.exp(-np.abs(predictors))
        return np.asarray(smaller / np.square(1 + smaller))


@dataclass(frozen=True)
class Multinomial(Loss):
    """The log loss of several classes, log Σ exp(ηₖ) − η of the row's class. The target is that class's number.

    With the probabilities p, a row's Hessian is the sum over the pairs of classes of pₐ pₑ (eₐ − eₑ)(eₐ − eₑ)ᵀ.
    """

    classes: int

    @property
    def size(self) -> int:
        return self.classes

    def means(self, predictors: Floats) -> Floats:
        odds = np.exp(predictors - predictors.max(axis=-2, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-2, keepdims=True))

    def link(self, means: Floats) -> Floats:
        return np.log(means)

    def terms(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        own = ..., targets.astype(np.intp), np.arange(len(targets))
        lowered = predictors - predictors.max(axis=-2, keepdims=True)
        gradients = np.exp(lowered)
        totals = gradients.sum(axis=-2, keepdims=True)
        gradients /= totals
        gradients[own] = 0
        gradients[own] = -gradients.sum(axis=-2)
        return np.log(totals[..., 0, :]) - lowered[own], gradients

    def curvatures(self, targets: Floats, predictors: Floats) -> Floats:
        chances = self.means(predictors)
        return np.array([chances[first] * chances[second] for first, second in pairs(self.classes)])

    def hessians(self, targets: Floats, predictors: Floats) -> Floats:
        chances = self.means(predictors)
        return np.asarray((np.eye(self.classes)[:, :, np.newaxis] - chances[:, np.newaxis]) * chances)

    def squared_form(self, targets: Floats, predictors: Floats) -> tuple[Floats, Floats]:
        chances = self.means(predictors)
        roots = np.sqrt(np.maximum(chances, _LEAST_CURVATURE))
        factors = (np.eye(self.classes)[:, :, np.newaxis] - chances[:, np.newaxis]) * roots
        return factors, self.terms(targets, predictors)[1] / roots


def pairs(size: int) -> list[tuple[int, int]]:
    """Each two of so many predictors."""
    return list(itertools.combinations(range(size), 2))


def log_loss_for(classes: int) -> Loss:
    return Binomial() if classes == 2 else Multinomial(classes)
