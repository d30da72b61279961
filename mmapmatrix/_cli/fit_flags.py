"""The flags of `mmapmatrix fit`, and which of them go together."""

import argparse
from typing import Any

from mmapmatrix._base import Kind, notify
from mmapmatrix._cli.flags import Flags, items


def add_flags(flags: Flags) -> None:
    flags.add_data()
    flags.add_out("MODEL", "The model file to write.")
    add = flags.add_argument
    add("--target", action="append", required=True, metavar="NAMES", help="What to predict, with commas.")
    add("--features", action="append", metavar="NAMES", help="With commas. By default, all other columns.")
    add("--exclude", action="append", metavar="NAMES", help="Columns that are no features.")
    add("--sample-weight", metavar="NAME", help="The column that says how much each row counts.")
    add(
        "--model",
        choices=["linear", "elastic-net", "mlp"],
        default="linear",
        help="By default, linear. Unless told otherwise, the elastic net is a lasso on standardized features.",
    )
    add("--valid", metavar="FILE", help="Held-out rows, instead of a random part of DATA.")
    add("--holdout", type=float, default=0.1, help="The part of DATA to hold out. By default, 0.1.")
    add(
        "--alpha",
        action="append",
        type=_alpha,
        help="The strength of the penalty, or several with commas, of which the folds pick one. "
        "The elastic net tries 100 by default, or for auto.",
    )
    add(
        "--l1-ratio",
        type=float,
        metavar="SHARE",
        help="For the elastic net: the share of the penalty that is on absolute values. By default 1, the lasso.",
    )
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="For the elastic net: penalize as if each feature had a standard deviation of 1. By default, on.",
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
        action="store_true",
        help="Hold out the last rows, or the last of the sorted groups, and train each fold on its past.",
    )
    add("--hidden-layer-sizes", metavar="128,128", help="For the MLP.")
    add("--max-iter", type=int, help="The most epochs, for the MLP.")
    add("--device", help="For the MLP: cpu, cuda, cuda:1, mps. By default, a GPU if there is one.")
    add("--seed", type=int, default=0, help="For the split, the folds and the MLP. By default, 0.")
    flags.add_options("overwrite", "progress")


def settle_flags(given: argparse.Namespace) -> None:
    """Refuses what cannot be fitted, and leaves one `alpha` or list of them."""
    if not 0 < given.holdout < 1:
        raise ValueError(f"--holdout is a fraction between 0 and 1, not {given.holdout}")
    given.alpha = _last_alpha(given.alpha)
    _refuse_flags_of_other_models(given)


def layer_sizes(given: str) -> tuple[int, ...]:
    if not all(size.isdecimal() for size in items([given])):
        raise ValueError(f"--hidden-layer-sizes takes numbers with commas, such as 128,64, not {given!r}")
    return tuple(map(int, items([given])))


def _alpha(given: str) -> float | list[float] | str:
    try:
        return (
            given if given == "auto" else list(map(float, items([given]))) if "," in given else float(given)
        )
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"give a number, several with commas, or auto, not {given!r}"
        ) from None


def _last_alpha(alphas: list[Any] | None) -> Any:
    """Unlike other lists, as a script may rely on a later flag to override an earlier one."""
    if alphas and len(alphas) > 1:
        notify(
            Kind.REPEATED_FLAG, "only the last --alpha counts; to try several, give them to one, with commas"
        )
    return alphas[-1] if alphas else None


def _refuse_flags_of_other_models(given: argparse.Namespace) -> None:
    if given.alpha == "auto" and given.model != "elastic-net":
        raise ValueError("--alpha auto is for --model elastic-net")
    if given.model != "elastic-net" and (given.l1_ratio is not None or given.standardize is not None):
        raise ValueError("--l1-ratio, --standardize and --no-standardize are for --model elastic-net")
    if given.l1_ratio is not None and not 0 <= given.l1_ratio <= 1:
        raise ValueError(f"--l1-ratio is from 0 to 1, not {given.l1_ratio}")
    if given.l1_ratio == 0 and given.alpha in (None, "auto"):
        raise ValueError("with --l1-ratio 0 no alpha is found by itself; give some, as in --alpha 0.01,0.1,1")
    if given.cv is not None and given.cv < 2:
        raise ValueError(f"--cv is at least 2, not {given.cv}")
    if given.model == "mlp":
        if given.cv is not None or isinstance(given.alpha, list):
            raise ValueError("--cv and several alphas are for --model linear and --model elastic-net")
    elif given.hidden_layer_sizes is not None or given.max_iter is not None:
        raise ValueError("--hidden-layer-sizes and --max-iter are for --model mlp")
    elif given.device is not None:
        raise ValueError("--device is for --model mlp")
