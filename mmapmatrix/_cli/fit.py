"""`mmapmatrix fit`: hold out some rows, fit a regressor on the others, save it, and print how well it does."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

import mmapmatrix as mm
from mmapmatrix._base import Floats, counted, printable, quoted
from mmapmatrix._base.threads import has_long_calls
from mmapmatrix._base.wording import shortened, table_text
from mmapmatrix._cli.flags import Flags, columns_of, items
from mmapmatrix._cli.terminal import show
from mmapmatrix._inspect.cells import number
from mmapmatrix._io.publishing import Workspace
from mmapmatrix._matrix.matrix import matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.glm import FAMILIES, GeneralizedLinearModel
from mmapmatrix._models.linear import DEFAULT_FOLDS, LinearModel
from mmapmatrix._models.metrics import Figures, measure
from mmapmatrix._models.predicting import refuse_own_file
from mmapmatrix._models.validation import cutting_by_time, hold_out, refuse_overlap, refuse_shared_groups
from mmapmatrix._view.groups import group_columns
from mmapmatrix._view.time_order import time_index
from mmapmatrix.regress import ElasticNetRegressor, GLMRegressor, LinearRegressor, LogisticRegression

__all__ = ["add_flags", "run"]

_HOLDOUT = 0.1
_GENERALIZED = (*FAMILIES, "logistic")
_NETWORKS = ("mlp", "mlp-classifier")
_PENALIZED = ("elastic-net", *_GENERALIZED)
_WITHOUT_TIMES = "name the column to cut by with --groups, or pass --no-walk-forward to hold out random rows"


def run(given: argparse.Namespace) -> None:
    matrix, out = mm.open(given.sources, key=given.key), os.path.expanduser(given.out)
    settle_flags(given)
    if given.walk_forward is None:
        with cutting_by_time(_WITHOUT_TIMES):
            given.walk_forward = _draws_rows(given) and not given.groups and time_index(view_of(matrix)) is not None
    valid = None if given.valid is None else mm.open(given.valid, key=given.key)
    is_first_rank = os.environ.get("RANK", "0") == "0" or given.model not in _NETWORKS
    if is_first_rank:  # a bad output is refused now, and not after the training
        for each in (matrix, *([] if valid is None else [valid])):
            refuse_own_file(view_of(each), out)
        Workspace(out, given.overwrite).discard()

    given.groups = given.groups and group_columns(view_of(matrix), columns_of(given.groups, matrix))
    columns = _columns_to_fit(given, matrix)
    examples = Examples.to_fit(matrix, None, **columns, takes_classes=given.model in ("logistic", *_NETWORKS))
    if given.model == "mlp" and not examples.spec.categories.keys().isdisjoint(examples.spec.targets):
        given.model = "mlp-classifier"
    weight = examples.spec.sample_weight if valid is None or examples.spec.sample_weight in valid.columns else None
    if valid is not None:  # so is a validation file that lacks a column
        refuse_overlap(examples.view, Examples.to_score(examples.spec, given.model, valid, None, weight).encoder().view)
        if given.groups:
            refuse_shared_groups(view_of(matrix), view_of(valid), given.groups)
    train, held_out = _split(matrix, given.holdout, given) if valid is None else (matrix, valid)
    if not len(held_out):
        raise ValueError("no row is held out; give a larger --holdout, or --valid with some rows")

    regressor = (_fit_mlp if given.model in _NETWORKS else _fit_linear)(given, train, columns)
    if is_first_rank:
        regressor.save(out, overwrite=given.overwrite)
        scored = regressor._examples_to_score(held_out, None, weight)
        figures = measure(regressor, scored, given.progress, with_baseline=True)
        findings = [metrics_text(regressor._spec.targets, given.model, figures)]
        if isinstance(regressor, GeneralizedLinearModel):
            findings += generalized_paragraphs(regressor)
        elif isinstance(regressor, LinearModel):
            findings += linear_paragraphs(regressor)
        trained = counted(regressor.n_samples_seen_, "row")
        tested = f"{figures[0]['rows'][0, 0]:,} held out" + " at the end" * (valid is None and given.walk_forward)
        tested += "" if weight is None else f", weighted by {quoted(weight)}"
        heading = f"{printable(out)}: {regressor!r}, fitted on {trained}, tested on {tested}"
        show("\n\n".join([heading, *findings]))


def _columns_to_fit(given: argparse.Namespace, matrix: mm.Matrix) -> dict[str, Any]:
    """The arguments of `fit` that name columns."""
    targets = columns_of(given.target, matrix)
    weights = [] if given.sample_weight is None else columns_of([given.sample_weight], matrix)
    if len(weights) > 1:
        raise ValueError(f"--sample-weight takes one column, not {quoted(given.sample_weight)}")
    excluded = [key for key in columns_of(given.exclude or [], matrix) if not view_of(matrix).is_side(key)]
    left_out = list(matrix.select(columns=excluded).columns) if excluded else []
    if given.groups and not given.features:
        left_out += [name for name in given.groups if name in matrix.columns and name not in left_out]
    return {
        "target": targets[0] if len(targets) == 1 else targets,
        "features": columns_of(given.features, matrix) if given.features else None,
        "exclude": left_out or None,
        "sample_weight": weights[0] if weights else None,
        **({} if given.exposure is None else {"exposure": given.exposure}),
    }


def _split(matrix: mm.Matrix, share: float, given: argparse.Namespace) -> tuple[mm.Matrix, ...]:
    if given.groups:
        return matrix.split(1 - share, share, seed=given.seed, random=not given.walk_forward, groups=given.groups)
    with cutting_by_time(_WITHOUT_TIMES):
        return tuple(map(matrix_of, hold_out(view_of(matrix), share, given.seed, given.walk_forward)))


def _fit_linear(given: argparse.Namespace, train: mm.Matrix, columns: dict[str, Any]) -> Regressor:
    regressor: Any = LinearRegressor(given.alpha or 0.0)
    if given.model == "elastic-net":
        # Only with these defaults does the path not depend on the units of the features and the target.
        alpha = "auto" if given.alpha is None else given.alpha
        l1_ratio = 1.0 if given.l1_ratio is None else given.l1_ratio
        regressor = ElasticNetRegressor(alpha, l1_ratio, standardize=given.standardize is not False)
    elif given.model in _GENERALIZED:
        settings: dict[str, Any] = {"alpha": given.alpha or 0.0, "l1_ratio": given.l1_ratio or 0.0}
        settings["standardize"] = bool(given.alpha) and given.standardize is not False
        settings |= {} if given.power is None else {"power": given.power}
        regressor = (
            LogisticRegression(**settings) if given.model == "logistic" else GLMRegressor(given.model, **settings)
        )
    folds = None
    if _has_folds(given):
        count = given.cv or DEFAULT_FOLDS
        with cutting_by_time(_WITHOUT_TIMES) if given.walk_forward and not given.groups else nullcontext():
            folds = train.folds(count, groups=given.groups, walk_forward=given.walk_forward, seed=given.seed)
    with _exiting_at_once():
        fitted: Regressor = regressor.fit(train, cv=folds, progress=given.progress, **columns)
    return fitted


def _fit_mlp(given: argparse.Namespace, train: mm.Matrix, columns: dict[str, Any]) -> Regressor:
    from mmapmatrix.torch import MLPClassifier, MLPRegressor

    sizes = layer_sizes(given.hidden_layer_sizes) if given.hidden_layer_sizes else None
    settings = {"alpha": given.alpha, "hidden_layer_sizes": sizes, "max_iter": given.max_iter}
    settings["embedding_size"] = given.embedding_size
    chosen = {name: value for name, value in settings.items() if value is not None}
    kind = MLPRegressor if given.model == "mlp" else MLPClassifier
    network, device = kind(random_state=given.seed, **chosen), _device(given.device)
    train, stopped_on = _split(train, network.validation_fraction, given)  # never the rows that it is scored on
    return network.fit(train, valid=stopped_on, device=device, progress=given.progress, **columns)


@contextmanager
def _exiting_at_once() -> Iterator[None]:
    """Exit at once on Ctrl-C.

    An ordinary exit would wait for the algebra under way, and there is nothing to clean up.
    """
    try:
        yield
    except KeyboardInterrupt:
        if has_long_calls():
            os._exit(130)
        raise


def _device(given: str | None) -> str | None:
    from mmapmatrix._load.devices import checked_device

    try:
        return None if given is None else str(checked_device(given))
    except RuntimeError as error:
        raise ValueError(f"--device cannot be used: {error}") from None


# ---- The flags of `mmapmatrix fit`, and which of them go together.


def add_flags(flags: Flags) -> None:
    flags.add_data()
    flags.add_out("MODEL", "The model file to write.")
    add = flags.add_argument
    add("--target", action="append", required=True, metavar="NAMES", help="What to predict, with commas.")
    add("--features", action="append", metavar="NAMES", help="With commas. By default, all other columns.")
    add("--exclude", action="append", metavar="NAMES", help="Columns that are no features.")
    add("--sample-weight", metavar="NAME", help="The column that says how much each row counts.")
    add("--exposure", metavar="NAME", help="For poisson, gamma and tweedie: what the target is in proportion to.")
    add(
        "--model",
        choices=["linear", "elastic-net", *_GENERALIZED, *_NETWORKS],
        default="linear",
        help="By default, linear. Unless told otherwise, the elastic net is a lasso on standardized features. "
        "poisson is for counts, gamma for amounts above 0, tweedie for those that may be 0, and logistic for classes. "
        "mlp is a network, which classifies a categorical target. mlp-classifier takes whole numbers as classes too.",
    )
    add("--power", type=float, help="For tweedie: from 1 to 2. By default, 1.5.")
    add("--valid", metavar="FILE", help="Held-out rows, instead of a part of DATA.")
    add("--holdout", type=float, help=f"The part of DATA to hold out. By default, {_HOLDOUT}.")
    add(
        "--alpha",
        action="extend",
        type=_alphas,
        help="The strength of the penalty, or several with commas, of which the folds pick one. "
        "With auto the folds find their own, as the elastic net does by default.",
    )
    add(
        "--l1-ratio",
        type=float,
        metavar="SHARE",
        help="The share of the penalty that is on absolute values. "
        "By default 1, the lasso, for the elastic net and with --alpha auto, and otherwise 0.",
    )
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="Penalize as if each feature had a standard deviation of 1. By default on, but not for linear or mlp.",
    )
    add("--cv", type=int, metavar="FOLDS", help="How many folds test each alpha. With several, by default 5.")
    add(
        "--groups",
        action="append",
        metavar="NAMES",
        help="Rows that agree in these are held out together, in the folds too. By default they are no features.",
    )
    add(
        "--walk-forward",
        action=argparse.BooleanOptionalAction,
        help="Hold out the last rows, or the last of the sorted groups, and train each fold on its past. "
        "By default, on with a time index and no --groups.",
    )
    add("--hidden-layer-sizes", metavar="128,128", help="For the MLP.")
    add("--embedding-size", type=int, metavar="SIZE", help="For the MLP. By default 8, and 0 gives a plain network.")
    add("--max-iter", type=int, help="The most epochs, for the MLP.")
    add("--device", help="For the MLP: cpu, cuda, cuda:1, mps. By default, a GPU if there is one.")
    add("--seed", type=int, help="For the split, the folds and the MLP. By default, 0.")
    flags.add_options("overwrite", "progress")


def settle_flags(given: argparse.Namespace) -> None:
    """Refuse flags that do not go together, and leave `alpha` as one value or a list."""
    if given.holdout is not None and not 0 < given.holdout < 1:
        raise ValueError(f"--holdout is a fraction between 0 and 1, not {given.holdout}")
    if given.alpha is not None and len(given.alpha) == 1:
        given.alpha = given.alpha[0]
    elif given.alpha is not None and "auto" in given.alpha:
        raise ValueError("--alpha takes numbers or auto, not both")
    _refuse_flags_of_other_models(given)
    if given.model in _GENERALIZED:
        _settle_penalty(given)
    if given.valid is not None:
        _refuse_flags_that_valid_ignores(given)
    given.holdout, given.seed = given.holdout or _HOLDOUT, given.seed or 0


def _settle_penalty(given: argparse.Namespace) -> None:
    """For a model that has no penalty unless it is asked for."""
    if given.alpha is None and given.l1_ratio:
        given.alpha = "auto"
    if given.alpha == "auto" and given.l1_ratio is None:
        given.l1_ratio = 1.0
    if not given.alpha and given.standardize is not None:
        raise ValueError("--standardize and --no-standardize change the penalty, so give --alpha too")


def _has_folds(given: argparse.Namespace) -> bool:
    is_automatic = given.alpha == "auto" or (given.model == "elastic-net" and given.alpha is None)
    return given.cv is not None or isinstance(given.alpha, list) or is_automatic


def _draws_rows(given: argparse.Namespace) -> bool:
    """Whether any rows of DATA are set aside: as the holdout, for folds, or for the MLP to stop on."""
    return given.valid is None or given.model in _NETWORKS or _has_folds(given)


def _refuse_flags_that_valid_ignores(given: argparse.Namespace) -> None:
    if given.holdout is not None:
        raise ValueError("--valid has the held-out rows, so --holdout would do nothing; leave out one of them")
    walking = "--walk-forward" if given.walk_forward else "--no-walk-forward"
    for flag, value in (("--seed", given.seed), (walking, given.walk_forward)):
        if value is not None and not _draws_rows(given):
            raise ValueError(
                f"--valid has the held-out rows and this fit has no folds, so {flag} would do nothing; "
                "leave out one of them"
            )


def layer_sizes(given: str) -> tuple[int, ...]:
    if not all(size.isdecimal() for size in items([given])):
        raise ValueError(f"--hidden-layer-sizes takes numbers with commas, such as 128,64, not {given!r}")
    return tuple(map(int, items([given])))


def _alphas(given: str) -> list[float] | list[str]:
    try:
        return [given] if given == "auto" else [float(item) for item in items([given]) or [given]]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number, several with commas, or auto, not {given!r}") from None


def _refuse_flags_of_other_models(given: argparse.Namespace) -> None:
    penalized = "--model elastic-net, poisson, gamma, tweedie and logistic"
    if given.alpha == "auto" and given.model not in _PENALIZED:
        raise ValueError(f"--alpha auto is for {penalized}")
    if given.model not in _PENALIZED and (given.l1_ratio is not None or given.standardize is not None):
        raise ValueError(f"--l1-ratio, --standardize and --no-standardize are for {penalized}")
    if given.exposure is not None and given.model not in FAMILIES:
        raise ValueError("--exposure is for --model poisson, gamma and tweedie")
    if given.power is not None and given.model != "tweedie":
        raise ValueError("--power is for --model tweedie")
    if given.l1_ratio is not None and not 0 <= given.l1_ratio <= 1:
        raise ValueError(f"--l1-ratio is from 0 to 1, not {given.l1_ratio}")
    if given.l1_ratio == 0 and given.alpha in (None, "auto"):
        raise ValueError("with --l1-ratio 0 no alpha is found by itself; give some, as in --alpha 0.01,0.1,1")
    if given.cv is not None and given.cv < 2:
        raise ValueError(f"--cv is at least 2, not {given.cv}")
    if given.model in _NETWORKS:
        if given.cv is not None or isinstance(given.alpha, list):
            raise ValueError("--cv and several alphas are for --model linear and the others, but not for mlp")
    elif given.hidden_layer_sizes is not None or given.max_iter is not None:
        raise ValueError("--hidden-layer-sizes and --max-iter are for --model mlp")
    elif given.device is not None or given.embedding_size is not None:
        raise ValueError(f"{'--embedding-size' if given.device is None else '--device'} is for --model mlp")


# ---- What `mmapmatrix fit` prints of a fitted model.

_MOST_COEFFICIENTS = 10
_NAME_WIDTH = 60
_PRINTED = ("log_loss", "accuracy", "auc"), ("deviance", "d2"), ("rmse", "r2")
_HEADINGS = {"log_loss": "log loss", "auc": "AUC", "d2": "D²", "rmse": "RMSE", "r2": "R²"}


def metrics_text(targets: tuple[str, ...], model: str, figures: list[Figures]) -> str:
    """For each target, a line for the model and one for always predicting the training mean."""
    error, *shares = next(names for names in _PRINTED if figures[0].keys() >= set(names))
    rows = [["target", "model", *(_HEADINGS.get(name, name) for name in (error, *shares))]]
    for at, target in enumerate(targets):
        for label, own in zip((model, "the mean"), figures, strict=True):
            cells = number(own[error][0, at], digits=5), *(f"{own[name][0, at]:z.4f}" for name in shares)
            rows.append([printable(target), label, *cells])
    return table_text(rows, left=2)


def generalized_paragraphs(model: GeneralizedLinearModel) -> list[str]:
    """What the folds found, if there were any, and the coefficients of each predictor."""
    coefficients, errors = np.atleast_2d(model.coef_), model.deviance_path_
    names = model._output_names() if isinstance(model, LogisticRegression) else model._spec.targets
    pairs = zip(names[-len(coefficients) :], coefficients, strict=True)
    paragraphs = [_coefficients_text(name, model.coef_names_, values) for name, values in pairs]
    if not errors.size:
        return paragraphs
    least = errors.mean(axis=1).min()
    figure = ("a log loss", least / 2) if isinstance(model, LogisticRegression) else ("a deviance", least)
    return [_alpha_text(model, *figure, errors.shape[1]), *paragraphs]


def linear_paragraphs(model: LinearModel) -> list[str]:
    """What the folds found, if there were any, and the coefficients of each target."""
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    if isinstance(model, LinearRegressor) and not model.mse_path_.size and not is_terminal:
        return []  # scripts read the errors of a plain fit from its last lines
    pairs = zip(model._spec.targets, np.atleast_2d(model.coef_), strict=True)
    paragraphs = [_coefficients_text(target, model.coef_names_, values) for target, values in pairs]
    if not (errors := model.mse_path_).size:
        return paragraphs
    return [_alpha_text(model, "an RMSE", np.sqrt(errors.mean(axis=1).min()), errors.shape[1]), *paragraphs]


def _alpha_text(model: LinearModel | GeneralizedLinearModel, metric: str, error: float, folds: int) -> str:
    alpha, alphas = model.alpha_, model.alphas_
    found = f"{metric} of {number(error, digits=5)} on {counted(folds, 'fold')}"
    if len(alphas) == 1:
        return f"alpha {alpha:g} has {found}"
    text = f"alpha {alpha:g} is the best of {len(alphas):,}, with {found}"
    if 0 < alpha == alphas.min() and not isinstance(model.alpha, str):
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
