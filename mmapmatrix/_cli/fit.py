"""`mmapmatrix fit`."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

import mmapmatrix as mm
from mmapmatrix._base import counted, printable
from mmapmatrix._base.aligning import table_text
from mmapmatrix._base.long_calls import unfinished_calls
from mmapmatrix._cli.flags import Flags, items
from mmapmatrix._cli.terminal import show
from mmapmatrix._display.cells import number
from mmapmatrix._features.input_encoder import InputEncoder
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._write.workspace import Workspace
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.regress._base import Evaluation, Regressor
from mmapmatrix.regress._output import refuse_own_file


def add_flags(flags: Flags) -> None:
    flags.add_data()
    flags.add_out("MODEL", "The model file to write.")
    add = flags.add_argument
    add("--target", action="append", required=True, metavar="NAMES", help="What to predict, with commas.")
    add("--features", action="append", metavar="NAMES", help="With commas. By default, all other columns.")
    add("--model", choices=["linear", "mlp"], default="linear", help="By default, linear.")
    add("--valid", metavar="FILE", help="Held-out rows, instead of a random part of DATA.")
    add("--holdout", type=float, default=0.1, help="The part of DATA to hold out. By default, 0.1.")
    add("--alpha", type=float, help="The strength of the L2 penalty.")
    add("--hidden-layer-sizes", metavar="128,128", help="For the MLP.")
    add("--max-iter", type=int, help="The most epochs, for the MLP.")
    add("--device", help="For the MLP: cpu, cuda, cuda:1, mps. By default, a GPU if there is one.")
    add("--seed", type=int, default=0, help="For the split and the MLP. By default, 0.")
    flags.add_options("overwrite")


def run(given: argparse.Namespace) -> None:
    matrix, holdout, out = mm.open(given.sources, key=given.key), given.holdout, os.path.expanduser(given.out)
    if not 0 < holdout < 1:
        raise ValueError(f"--holdout is a fraction between 0 and 1, not {holdout}")
    valid = None if given.valid is None else mm.open(given.valid, key=given.key)
    fractions = 1 - holdout, holdout
    train, held_out = matrix.split(*fractions, seed=given.seed) if valid is None else (matrix, valid)
    if not len(held_out):
        raise ValueError("no row is held out; give a larger --holdout, or --valid with some rows")
    is_first_rank = os.environ.get("RANK", "0") == "0" or given.model == "linear"
    if is_first_rank:  # find out now, and not after the training
        refuse_own_file(view_of(matrix), out)
        refuse_own_file(view_of(held_out), out)
        Workspace(out, given.overwrite).discard()

    targets = _columns(given.target, matrix)
    wanted = targets[0] if len(targets) == 1 else targets
    inputs = _columns(given.features, matrix) if given.features else None
    # Likewise, find out now whether the held-out rows have the columns.
    InputEncoder(Inputs.of(view_of(train), wanted, inputs), view_of(held_out))

    regressor: Regressor
    if given.model == "linear":
        if given.hidden_layer_sizes is not None or given.max_iter is not None:
            raise ValueError("--hidden-layer-sizes and --max-iter are for --model mlp")
        if given.device is not None:
            raise ValueError("--device is for --model mlp")
        with _exiting_at_once():
            regressor = LinearRegressor(given.alpha or 0.0).fit(train, target=wanted, features=inputs)
    else:
        from mmapmatrix.torch import MLPRegressor

        sizes = _sizes(given.hidden_layer_sizes) if given.hidden_layer_sizes else None
        settings = {"alpha": given.alpha, "hidden_layer_sizes": sizes, "max_iter": given.max_iter}
        chosen = {name: value for name, value in settings.items() if value is not None}
        network = MLPRegressor(random_state=given.seed, **chosen)
        regressor = network.fit(
            train, target=wanted, features=inputs, valid=valid, device=_device(given.device)
        )
    if is_first_rank:
        regressor.save(out, overwrite=given.overwrite)
        evaluation = regressor._evaluate(held_out, progress=None)
        trained = counted(regressor.n_samples_seen_, "row")
        show(
            f"{printable(out)}: {regressor!r}, fitted on {trained}, tested on {evaluation.rows:,} held out\n"
        )
        show(_report(regressor._schema.targets, given.model, evaluation))


@contextmanager
def _exiting_at_once() -> Iterator[None]:
    """After Ctrl-C an ordinary exit would wait for the algebra under way, and there is nothing to clean up."""
    try:
        yield
    except KeyboardInterrupt:
        if unfinished_calls():
            os._exit(130)
        raise


def _columns(arguments: list[str], matrix: mm.Matrix) -> list[str | int]:
    """A name that is there wins over being split at its commas, or read as a position."""
    known = set(matrix.columns)
    names = [name for given in arguments for name in ([given] if given in known else items([given]))]
    return [int(name) if name not in known and name.removeprefix("-").isdecimal() else name for name in names]


def _device(given: str | None) -> str | None:
    from mmapmatrix.torch._device import checked_device

    try:
        return None if given is None else str(checked_device(given))
    except RuntimeError as error:
        raise ValueError(f"--device cannot be used: {error}") from None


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
