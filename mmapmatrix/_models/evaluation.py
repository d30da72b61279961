"""`evaluate`, `importances` and `predict`, which take any of our models, or a booster of LightGBM or XGBoost."""

from __future__ import annotations

from typing import Any

import numpy as np

from mmapmatrix._base import at_least, require
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._models.boosted import BoostedModel
from mmapmatrix._models.boosting_trees import trees_of
from mmapmatrix._models.classifier import Classifier, predict_classes
from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import FOR_THE_RATES, Examples, factor_and_exposure, groups_of, require_one_truth
from mmapmatrix._models.glm import GLMRegressor
from mmapmatrix._models.importances import losses_by_shuffling
from mmapmatrix._models.metrics import measure
from mmapmatrix._models.predicting import Outputs, Predictor


def evaluate(
    model: Any,
    matrix: Any,
    y: Any = None,
    *,
    by: Any = None,
    sample_weight: Any = None,
    target: Any = None,
    exposure: Any = None,
    init_score: Any = None,
    progress: bool | None = None,
) -> Any:
    """A DataFrame of the metrics that suit a model, with a row for each target and group.

    `rows` counts the rows that have a target. Numbers get `rmse`, `mae`, `r2` and Pearson's `corr`, and from a
    Poisson, gamma or Tweedie model also the mean `deviance`. Classes get `log_loss`, `accuracy` and `auc`.
    The AUC of two classes is exact for 4 million rows, and `attrs["auc_error"]` has the most that any can be off.

    Args:
        model: One of our models, or a booster of LightGBM or XGBoost, or their scikit-learn estimator.
        matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame, matched by name. Or an array of just
            the features.
        y: The true values, in place of the target's column.
        by: A column, a list of columns, or a value for each row. The index then has these groups in place of the
            target, or after it if there are several.
        sample_weight: How much each row counts: a column's name or position, or a value for each row.
        target: The column of true values, for a booster that was not trained on a set from `to_lightgbm` or
            `to_xgboost`.
        exposure: A column's name, or a value for each row. By default, the column of training.
        init_score: The same for a booster's starting scores.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> from mmapmatrix.regress import LinearRegressor, evaluate
    >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
    >>> evaluate(model, "homes.npy").loc["price", ["rows", "r2"]].round(2).to_dict()
    {'rows': 4.0, 'r2': 0.98}
    """
    pandas, progress = require("pandas", "notebook"), checked_progress(progress)
    model, table, examples = _to_score(model, matrix, y, sample_weight, target, exposure, init_score)
    groups = None if by is None else groups_of(table, by, len(examples.view), "by")
    (figures,) = measure(model, examples, progress, groups)
    if "r2" in figures:  # as in scikit-learn
        figures["r2"] = np.where(figures["rows"] > 1, figures["r2"], np.nan)
    targets, index = model._spec.targets, None if groups is None else groups.index()
    names = ("rows", *model._task().shown)
    if index is None:
        result = pandas.DataFrame({name: figures[name][0] for name in names}, pandas.Index(targets, name="target"))
    else:
        tables = [pandas.DataFrame({name: figures[name][:, at] for name in names}, index) for at in range(len(targets))]
        result = tables[0] if model._spec.has_one_target else pandas.concat(tables, keys=targets, names=["target"])
    if "auc_error" in figures:
        result.attrs["auc_error"] = float(np.nan_to_num(figures["auc_error"]).max(initial=0))
    return result


def importances(
    model: Any,
    matrix: Any,
    y: Any = None,
    *,
    rows: int | None = None,
    repeats: int = 5,
    seed: int = 0,
    sample_weight: Any = None,
    target: Any = None,
    exposure: Any = None,
    init_score: Any = None,
    progress: bool | None = None,
) -> Any:
    """A DataFrame of how much a model needs each feature, with the most important first.

    `importance` is how far R² falls when that feature is shuffled among a sample of the rows, and `std` how much that
    varies between shuffles. For a deviance or a log loss, D² takes the place of R². Give it held-out rows.

    Args:
        model: As for `evaluate`.
        matrix: As for `evaluate`.
        y: As for `evaluate`.
        rows: The size of the sample. By default 100,000, or fewer with hundreds of features.
        repeats: How often each feature is shuffled.
        seed: Of the sample and the shuffles.
        sample_weight: As for `evaluate`.
        target: As for `evaluate`.
        exposure: As for `evaluate`.
        init_score: As for `evaluate`.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> from mmapmatrix.regress import LinearRegressor, importances
    >>> model = LinearRegressor(alpha=10).fit("homes.npy", target="price", features=["rooms", "area"])
    >>> importances(model, "homes.npy").index.tolist()
    ['area', 'rooms']
    """
    pandas, progress = require("pandas", "notebook"), checked_progress(progress)
    rows = None if rows is None else at_least(2, rows, "rows")
    repeats, seed = at_least(1, repeats, "repeats"), at_least(0, seed, "seed")
    model, _, examples = _to_score(model, matrix, y, sample_weight, target, exposure, init_score)
    losses = losses_by_shuffling(model, examples, rows, repeats, seed, progress)
    columns = {"importance": losses.mean(axis=1), "std": losses.std(axis=1)}
    table = pandas.DataFrame(columns, pandas.Index(examples.spec.features, name="feature"))
    return table.sort_values("importance", ascending=False, kind="stable")


def predict(
    model: Any,
    matrix: Any,
    *,
    out: PathName | None = None,
    keep: Any = None,
    probabilities: bool = False,
    exposure: Any = None,
    init_score: Any = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Any:
    """What a model's own `predict` gives, but by batches, and with columns and categories matched by name.

    Args:
        model: One of our models, or a booster of LightGBM or XGBoost, or their scikit-learn estimator.
        matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the features.
        out: A `.npy`, `.h5`, `.csv` or `.parquet` file to stream them to, with the row labels. The result is then
            that file as a `Matrix`, or None for CSV and Parquet. A column is named `predicted_TARGET`, or for a
            probability `TARGET=CLASS`.
        keep: Columns to copy into `out`, before the predictions.
        probabilities: Give a column for each class, from any kind of classifier.
        exposure: A column's name, a value for each row, or one number, so that 1 gives the rates. By default, the
            column of training.
        init_score: A booster's starting scores: a column's name, or a value for each row. By default, the column of
            training.
        overwrite: Replace `out` if it exists.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> import lightgbm
    >>> from mmapmatrix.regress import predict, to_lightgbm
    >>> booster = lightgbm.train({"verbose": -1}, to_lightgbm("homes.npy", target="price"))
    >>> predict(booster, "homes.npy", out="answers.npy", keep="area").columns
    ('area', 'predicted_price')
    """
    options = {"out": out, "keep": keep, "overwrite": overwrite, "progress": progress}
    probabilities = boolean(probabilities, "probabilities")
    if (trees := trees_of(model)) is not None:
        boosted = BoostedModel(trees, matrix, exposure, init_score, remedy=FOR_THE_RATES)
        return _predict_boosted(boosted, probabilities, options)
    options |= _own_options(model, exposure, init_score)
    if probabilities and not isinstance(model, Classifier):
        raise ValueError(f"{type(model).__name__} predicts numbers, and so has no probabilities")
    return (model.predict_proba if probabilities else model.predict)(matrix, **options)


def _predict_boosted(model: BoostedModel, probabilities: bool, options: dict[str, Any]) -> Any:
    names, objective, first = model._output_names(), model.trees.objective, 0
    factor, exposure = factor_and_exposure(model.offsets["exposure"])
    offsets = model.offsets | {"exposure": exposure}
    if model.classes is None and probabilities:
        raise ValueError(f"the objective {objective.name!r} predicts numbers, and so has no probabilities")
    if model.classes is not None and not probabilities:
        if model.trees.gives_classes:
            return predict_classes(model, model.classes, model.table, **options, **offsets)
        first = int(objective.kind == "two classes")
    outputs = Outputs(names[first:], lambda rows: factor * model._predict_rows(rows)[:, first:], **offsets)
    return model._apply(model.table, "predicting", **options, outputs=outputs)


def _to_score(
    model: Any, matrix: Any, y: Any, sample_weight: Any, target: Any, exposure: Any, init_score: Any
) -> tuple[Predictor, Any, Examples]:
    """The model as a `Predictor`, the table once it is open, and its examples."""
    require_one_truth(y, target)
    if (trees := trees_of(model)) is not None:
        boosted = BoostedModel(trees, matrix, exposure, init_score, target)
        return boosted, boosted.table, boosted.examples_to_score(y, sample_weight)
    options = _own_options(model, exposure, init_score)
    if target is not None and np.atleast_1d(target).tolist() != list(model._spec.targets):
        raise ValueError(f"this model's target is {model._spec.target!r}; give any other true values as y")
    table = model._opened(matrix)
    return model, table, model._examples_to_score(table, y, sample_weight, **options)


def _own_options(model: Any, exposure: Any, init_score: Any) -> dict[str, Any]:
    """The further arguments for one of our own models. It is an error if the model is none, or does not take them."""
    if not isinstance(model, Regressor):
        raise TypeError(
            "model is one of mmapmatrix's regressors or classifiers, or a booster of LightGBM or XGBoost, "
            f"not this {type(model).__name__}"
        )
    model._require_fitted()
    if init_score is not None:
        raise ValueError(f"init_score is for a booster, and {type(model).__name__} takes none")
    if exposure is not None and not isinstance(model, GLMRegressor):
        raise ValueError(f"exposure is for GLMRegressor and boosters, and {type(model).__name__} takes none")
    return {} if exposure is None else {"exposure": exposure}
