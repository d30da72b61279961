"""`mmapmatrix fit`."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mmapmatrix as mm
from mmapmatrix._base import counted, printable, quoted
from mmapmatrix._base.threads import unfinished_calls
from mmapmatrix._cli.columns import columns_of
from mmapmatrix._cli.fit_flags import add_flags, layer_sizes, settle_flags
from mmapmatrix._cli.fit_report import errors_text, linear_paragraphs
from mmapmatrix._cli.terminal import show
from mmapmatrix._io.publishing import Workspace
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._matrix.scans.groups import group_columns
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from mmapmatrix.regress._base import Regressor
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._linear_model import DEFAULT_FOLDS, LinearModel
from mmapmatrix.regress._output import refuse_own_file
from mmapmatrix.regress._shared_rows import tell_of_overlap

__all__ = ["add_flags", "run"]


def run(given: argparse.Namespace) -> None:
    matrix, out = mm.open(given.sources, key=given.key), os.path.expanduser(given.out)
    settle_flags(given)
    valid = None if given.valid is None else mm.open(given.valid, key=given.key)
    is_first_rank = os.environ.get("RANK", "0") == "0" or given.model != "mlp"
    if is_first_rank:  # find out now, and not after the training
        for each in (matrix, *([] if valid is None else [valid])):
            refuse_own_file(view_of(each), out)
        Workspace(out, given.overwrite).discard()

    given.groups = given.groups and group_columns(view_of(matrix), columns_of(given.groups, matrix))
    columns = _columns_to_fit(given, matrix)
    examples = Examples.to_fit(matrix, None, **columns)
    weight = examples.weight if valid is None or examples.weight in valid.columns else None
    if valid is not None:  # likewise, find out now whether it has the columns
        Examples.to_score(examples.inputs, given.model, valid, None, weight).encoder()
        if given.model != "mlp":  # whose own fit tells of it
            tell_of_overlap(examples.view, view_of(valid))
    train, held_out = _split(matrix, given.holdout, given) if valid is None else (matrix, valid)
    if not len(held_out):
        raise ValueError("no row is held out; give a larger --holdout, or --valid with some rows")

    regressor = (
        _fit_mlp(given, train, valid, columns) if given.model == "mlp" else _fit_linear(given, train, columns)
    )
    if is_first_rank:
        regressor.save(out, overwrite=given.overwrite)
        evaluation = regressor._evaluate(held_out, progress=given.progress, sample_weight=weight)
        trained = counted(regressor.n_samples_seen_, "row")
        tested = f"{evaluation.rows:,} held out" + (
            "" if weight is None else f", weighted by {quoted(weight)}"
        )
        paragraphs = [
            f"{printable(out)}: {regressor!r}, fitted on {trained}, tested on {tested}",
            errors_text(regressor._schema.targets, given.model, evaluation),
            *(linear_paragraphs(regressor) if isinstance(regressor, LinearModel) else []),
        ]
        show("\n\n".join(paragraphs))


def _columns_to_fit(given: argparse.Namespace, matrix: mm.Matrix) -> dict[str, Any]:
    """The arguments of `fit` that name columns."""
    targets = columns_of(given.target, matrix)
    weights = [] if given.sample_weight is None else columns_of([given.sample_weight], matrix)
    if len(weights) > 1:
        raise ValueError(f"--sample-weight takes one column, not {quoted(given.sample_weight)}")
    left_out = list(matrix.select(columns=columns_of(given.exclude, matrix)).columns) if given.exclude else []
    if given.groups and not given.features:
        left_out += [name for name in given.groups if name in matrix.columns and name not in left_out]
    return {
        "target": targets[0] if len(targets) == 1 else targets,
        "features": columns_of(given.features, matrix) if given.features else None,
        "exclude": left_out or None,
        "sample_weight": weights[0] if weights else None,
    }


def _split(matrix: mm.Matrix, share: float, given: argparse.Namespace) -> tuple[mm.Matrix, ...]:
    return matrix.split(1 - share, share, seed=given.seed, random=not given.walk_forward, groups=given.groups)


def _fit_linear(given: argparse.Namespace, train: mm.Matrix, columns: dict[str, Any]) -> Regressor:
    regressor: LinearModel = LinearRegressor(given.alpha or 0.0)
    if given.model == "elastic-net":
        # Only with these defaults does the path not depend on the units of the features and the target.
        alpha = "auto" if given.alpha is None else given.alpha
        l1_ratio = 1.0 if given.l1_ratio is None else given.l1_ratio
        regressor = ElasticNetRegressor(alpha, l1_ratio, standardize=given.standardize is not False)
    folds = None
    if given.cv is not None or isinstance(regressor.alpha, list | str):
        count = given.cv or DEFAULT_FOLDS
        folds = train.folds(count, groups=given.groups, walk_forward=given.walk_forward, seed=given.seed)
    with _exiting_at_once():
        return regressor.fit(train, cv=folds, progress=given.progress, **columns)


def _fit_mlp(
    given: argparse.Namespace, train: mm.Matrix, valid: mm.Matrix | None, columns: dict[str, Any]
) -> Regressor:
    from mmapmatrix.torch import MLPRegressor

    sizes = layer_sizes(given.hidden_layer_sizes) if given.hidden_layer_sizes else None
    settings = {"alpha": given.alpha, "hidden_layer_sizes": sizes, "max_iter": given.max_iter}
    chosen = {name: value for name, value in settings.items() if value is not None}
    network, device = MLPRegressor(random_state=given.seed, **chosen), _device(given.device)
    if valid is None and (given.groups or given.walk_forward):  # its own choice of rows to stop on is random
        train, valid = _split(train, network.validation_fraction, given)
    return network.fit(train, valid=valid, device=device, progress=given.progress, **columns)


@contextmanager
def _exiting_at_once() -> Iterator[None]:
    """After Ctrl-C an ordinary exit would wait for the algebra under way, and there is nothing to clean up."""
    try:
        yield
    except KeyboardInterrupt:
        if unfinished_calls():
            os._exit(130)
        raise


def _device(given: str | None) -> str | None:
    from mmapmatrix.torch._device import checked_device

    try:
        return None if given is None else str(checked_device(given))
    except RuntimeError as error:
        raise ValueError(f"--device cannot be used: {error}") from None
