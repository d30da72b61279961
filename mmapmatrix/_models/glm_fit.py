"""What the tall and the wide method of a generalized linear model are given, and what they find."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mmapmatrix._base import Floats, Mask, listed
from mmapmatrix._models.folds import AlphaChoice
from mmapmatrix._models.outcomes import Outcomes


@dataclass(frozen=True)
class Settings:
    alphas: Floats | None
    """They fall. None lets the data choose them."""
    l1_ratio: float
    fit_intercept: bool
    standardize: bool


@dataclass(frozen=True)
class GLMFit:
    outcomes: Outcomes
    means: Floats
    """The training means of the inputs."""
    estimates: Floats
    """A row for each predictor, of the intercept and then the coefficients."""
    choice: AlphaChoice
    rows: int
    """How many rows have a target."""
    target_mean: float
    null: Floats
    """The intercepts of the model without features."""
    # The rest is known only without a penalty.
    is_constant: Mask | None = None
    is_collinear: Mask | None = None
    errors: Floats | None = None
    """The classical standard error of each estimate."""
    freedom: int = 0
    dispersion: float = math.nan


def no_convergence(alpha: float, features: Sequence[str] = ()) -> ValueError:
    moving = f", as the coefficients of {listed(features)} were still moving" if features else ""
    return ValueError(
        f"Newton's method did not converge at alpha={alpha:.3g}{moving}; extreme values or nearly collinear features "
        "cause this, so leave those out, or raise alpha and set standardize=True"
    )
