"""What `mmapmatrix fit` prints of a fitted model."""

import sys

import numpy as np

from mmapmatrix._base import Floats, counted, printable, quoted
from mmapmatrix._base.wording import shortened, table_text
from mmapmatrix._display.cells import number
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.regress._base import Evaluation
from mmapmatrix.regress._linear_model import LinearModel

_MOST_COEFFICIENTS = 10
_NAME_WIDTH = 60


def errors_text(targets: tuple[str, ...], model: str, evaluation: Evaluation) -> str:
    rows = [["target", "model", "RMSE", "R²"]]
    for at, name in enumerate(targets):
        for label, errors in ((model, evaluation.model), ("the mean", evaluation.baseline)):
            rows.append([printable(name), label, number(errors.rmse[at], digits=5), f"{errors.r2[at]:z.4f}"])
    return table_text(rows, left=2)


def linear_paragraphs(model: LinearModel) -> list[str]:
    """What the folds found, if there were any, and the coefficients of each target."""
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    if isinstance(model, LinearRegressor) and not model.mse_path_.size and not is_terminal:
        return []  # scripts read the errors of a plain fit from its last lines
    pairs = zip(model._schema.targets, np.atleast_2d(model.coef_), strict=True)
    paragraphs = [_coefficients_text(target, model.coef_names_, values) for target, values in pairs]
    return [_alpha_text(model), *paragraphs] if model.mse_path_.size else paragraphs


def _alpha_text(model: LinearModel) -> str:
    alpha, alphas, errors = model.alpha_, model.alphas_, model.mse_path_.mean(axis=1)
    rmse, folds = number(np.sqrt(errors.min()), digits=5), counted(model.mse_path_.shape[1], "fold")
    if len(alphas) == 1:
        return f"alpha {alpha:g} has an RMSE of {rmse} on {folds}"
    text = f"alpha {alpha:g} is the best of {len(alphas):,}, with an RMSE of {rmse} on {folds}"
    if 0 < alpha == alphas.min():
        return f"{text}; it is the smallest, so a smaller one may do better"
    if alpha == alphas.max() and model.coef_.any():
        return f"{text}; it is the largest, so a larger one may do better"
    return text


def _coefficients_text(target: str, names: tuple[str, ...], values: Floats) -> str:
    used = np.count_nonzero(values)
    share = f"{used:,} of {counted(len(values), 'coefficient')}"
    heading = f"for {quoted(target)}, {share} {'is' if used == 1 else 'are'} not 0"
    if not used:
        return heading
    largest = np.argsort(-np.abs(values), kind="stable")[: min(used, _MOST_COEFFICIENTS)]
    rows = [[f"  {shortened(names[at], _NAME_WIDTH)}", number(values[at], digits=5)] for at in largest]
    return f"{heading}; the largest, each per unit of its feature:\n{table_text(rows, left=1)}"
