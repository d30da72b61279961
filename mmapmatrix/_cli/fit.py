"""`mmapmatrix fit`."""

import os
from enum import StrEnum
from typing import Annotated, Any

import typer

import mmapmatrix as mm
from mmapmatrix._cli._parameters import Key, Overwrite, Sources
from mmapmatrix._cli._read_flags import items
from mmapmatrix._cli._terminal import show
from mmapmatrix._display.cells import number
from mmapmatrix._display.text import table_text
from mmapmatrix._messages import counted, printable
from mmapmatrix._store.publish import Workspace
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.regress._base import Evaluation, Regressor
from mmapmatrix.regress._encoding import Encoder
from mmapmatrix.regress._output import refuse_own_file
from mmapmatrix.regress._schema import Schema


class Model(StrEnum):
    LINEAR = "linear"
    MLP = "mlp"


def command(
    sources: Sources,
    target: Annotated[
        list[str], typer.Option(metavar="NAMES", help="The column to predict; several with commas.")
    ],
    out: Annotated[str, typer.Option("-o", "--out", metavar="MODEL", help="The model file to write.")],
    features: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="With commas. By default, all other columns.")
    ] = None,
    model: Model = Model.LINEAR,
    valid: Annotated[
        str | None, typer.Option(metavar="FILE", help="Held-out rows, instead of a random part of DATA.")
    ] = None,
    holdout: Annotated[float, typer.Option(help="The part of DATA to hold out without --valid.")] = 0.1,
    alpha: Annotated[float | None, typer.Option(help="The strength of the L2 penalty.")] = None,
    hidden_layer_sizes: Annotated[str | None, typer.Option(metavar="128,128", help="For the MLP.")] = None,
    max_iter: Annotated[int | None, typer.Option(help="The most epochs, for the MLP.")] = None,
    seed: Annotated[int, typer.Option(help="For the split and the MLP.")] = 0,
    key: Key = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a regressor, save it, and print its error on held-out rows."""
    matrix = mm.open(sources, key=key)
    if not 0 < holdout < 1:
        raise ValueError(f"--holdout is a fraction between 0 and 1, not {holdout}")
    train, held_out = (
        (matrix, mm.open(valid, key=key)) if valid else matrix.split(1 - holdout, holdout, seed=seed)
    )
    if not len(held_out):
        raise ValueError("no row is held out; give a larger --holdout, or --valid with some rows")
    is_first_rank = os.environ.get("RANK", "0") == "0" or model == Model.LINEAR
    out = os.path.expanduser(out)
    if is_first_rank:  # find out now, and not after the training
        refuse_own_file(matrix, out)
        refuse_own_file(held_out, out)
        Workspace(out, overwrite).discard()

    targets = _columns(target, matrix)
    wanted = targets[0] if len(targets) == 1 else targets
    inputs = _columns(features, matrix) if features else None
    Encoder(Schema.of(train, wanted, inputs), held_out)  # likewise, that the held-out rows have the columns

    regressor: Regressor
    if model == Model.LINEAR:
        if hidden_layer_sizes or max_iter is not None:
            raise ValueError("--hidden-layer-sizes and --max-iter are for --model mlp")
        regressor = LinearRegressor(alpha or 0.0).fit(train, target=wanted, features=inputs)
    else:
        from mmapmatrix.torch import MLPRegressor

        sizes = _sizes(hidden_layer_sizes) if hidden_layer_sizes else None
        given: dict[str, Any] = {"alpha": alpha, "hidden_layer_sizes": sizes, "max_iter": max_iter}
        network = MLPRegressor(
            random_state=seed, **{name: it for name, it in given.items() if it is not None}
        )
        regressor = network.fit(train, target=wanted, features=inputs, valid=held_out if valid else None)
    if is_first_rank:
        regressor.save(out, overwrite=overwrite)
        evaluation = regressor._evaluate(held_out, progress=None)
        trained = counted(regressor.n_samples_seen_, "row")
        show(
            f"{printable(out)}: {regressor!r}, fitted on {trained}, tested on {evaluation.rows:,} held out\n"
        )
        show(_report(regressor._schema.targets, model, evaluation))


def _columns(arguments: list[str], matrix: mm.Matrix) -> list[str | int]:
    """A name that is there wins over being split at its commas, or read as a position."""
    known = set(matrix.columns)
    names = [name for given in arguments for name in ([given] if given in known else items([given]))]
    return [int(name) if name not in known and name.removeprefix("-").isdecimal() else name for name in names]


def _sizes(given: str) -> tuple[int, ...]:
    if not all(size.isdecimal() for size in items([given])):
        raise ValueError(f"--hidden-layer-sizes takes numbers with commas, such as 128,64, not {given!r}")
    return tuple(map(int, items([given])))


def _report(targets: tuple[str, ...], model: str, evaluation: Evaluation) -> str:
    rows = [["target", "model", "RMSE", "R²"]]
    for at, name in enumerate(targets):
        for label, errors in ((model, evaluation.model), ("the mean", evaluation.baseline)):
            rows.append([printable(name), label, number(errors.rmse[at], digits=5), f"{errors.r2[at]:z.4f}"])
    return table_text(rows, left=2)
