"""The alpha that the folds choose, and whether a better one may lie beyond those that were tried."""

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Kind, notify

_STEEP = 0.01  # of the error, as alpha doubles or goes to 0
_AS_NO_PENALTY = 1e-3  # an alpha of 0 counts as this share of the next


@dataclass(frozen=True)
class Choice:
    alphas: Floats
    errors: Floats
    """Alphas × folds: the mean squared error on the validation rows. With no folds, there is one alpha."""

    @property
    def best(self) -> int:
        return int(self.errors.mean(axis=1).argmin()) if self.errors.size else 0

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.best])


def tell_of_edge(
    choice: Choice, has_coefficients: bool, has_dropped: bool = False, better_settings: str = ""
) -> None:
    """A notice if the best alpha is the least or the greatest, unless the error has levelled off there.

    `has_dropped` says that the penalty keeps a feature at 0. A small one can come in after a long level stretch.
    """
    alphas, places = np.unique(choice.alphas, return_index=True)
    if len(alphas) < 2 or not choice.alpha:
        return
    alpha, errors = choice.alpha, choice.errors.mean(axis=1)[places]
    doublings = np.log2(alphas[1:] / np.where(alphas[:-1] > 0, alphas[:-1], alphas[1:] * _AS_NO_PENALTY))
    slopes = np.diff(errors) / doublings
    if alpha == alphas[0]:
        # Where the penalty is far too strong, the error falls by little, but faster at each step.
        is_gaining = slopes[0] > 0 and slopes.argmax() == 0
        gain_at_zero = (
            (errors[1] - errors[0]) * alpha / (alphas[1] - alpha)
        )  # if it went on in a straight line
        if has_dropped or is_gaining or gain_at_zero > _STEEP * errors[0]:
            _tell(alpha, "smaller", "smallest", alpha * 0.01 ** np.arange(4), better_settings)
    elif alpha == alphas[-1] and has_coefficients and -slopes[-1] > _STEEP * errors[-1]:
        _tell(alpha, "larger", "largest", alpha * 10.0 ** np.arange(4), "")


def _tell(alpha: float, further: str, furthest: str, others: Floats, better_settings: str) -> None:
    first = f"set {better_settings}, so that the columns' units do not matter, or " if better_settings else ""
    notify(
        Kind.ALPHA_AT_EDGE,
        f"the best alpha, {alpha:.3g}, is the {furthest} that was tried, and a {further} one may fit better; "
        f"{first}try alpha=[{','.join(f'{other:.3g}' for other in others)}]",
    )
