"""When the elastic net's coordinate descent stops, and which alphas it tries."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mmapmatrix._base import Floats, Kind, notify
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._native import kernels
from mmapmatrix.regress._faults import CANNOT_SQUARE

_PATH_LENGTH, _PATH_DEPTH = 100, 1e-3
_EXACT = 1e-14
_WORK_A_CALL = 2e8  # Ctrl-C is heard between calls
_MOST_SWEEPS = 5000


@dataclass(frozen=True)
class Effort:
    """Gaps are shares of the target's mean square, as scikit-learn's `tol` is. Work counts multiplications.

    Descent first spends `spare_work` on an exact solution, which small problems reach. Then a gap of `enough` will do.
    """

    spare_work: float
    enough: float
    least_patience: float


FOR_A_FOLD = Effort(spare_work=4e6, enough=1e-4, least_patience=1e8)
FOR_THE_MODEL = Effort(spare_work=5e7, enough=1e-7, least_patience=4e9)


@dataclass
class Descent:
    """Solves one alpha after another, and remembers those that it had to give up on. Thread-safe."""

    l1_ratio: float
    unconverged: list[tuple[Effort, float, float]] = field(default_factory=list)

    def solve(
        self, columns: Floats, target: Floats, alpha: float, coefficients: Floats, effort: Effort
    ) -> None:
        """Improve `coefficients`, which are the start. `columns` has a row for each input.

        It minimizes |target − coefficients @ columns|² / 2 and the penalties, so the caller weights the rows.
        """
        problem = columns, target, alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
        size, patience = float(target @ target), max(effort.least_patience, 2 * _MOST_SWEEPS * columns.size)
        gap = kernels.descend(*problem, _EXACT * size, effort.spare_work, coefficients)
        while gap > effort.enough * size and patience > 0:
            stop_if_abandoned()
            work = min(max(_WORK_A_CALL, 50 * columns.size), patience)
            gap, patience = (
                kernels.descend(*problem, effort.enough * size, work, coefficients),
                patience - work,
            )
        if not np.isfinite(gap):
            raise ValueError(CANNOT_SQUARE)
        if gap > effort.enough * size:
            self.unconverged.append((effort, alpha, gap / size))

    def path(
        self, columns: Floats, target: Floats, alphas: Iterable[float], start: Floats, effort: Effort
    ) -> Floats:
        """A row of coefficients for each of the falling alphas. Each starts from the one before."""
        coefficients, found = start.copy(), []
        for alpha in alphas:
            self.solve(columns, target, alpha, coefficients, effort)
            found.append(coefficients.copy())
        return np.array(found)

    def alphas_from(self, steepest: float) -> Floats:
        """They start at the least that keeps every coefficient at 0, given the steepest slope there."""
        if not np.isfinite(steepest):
            raise ValueError(CANNOT_SQUARE)
        highest = steepest / self.l1_ratio or 1.0  # with no slope at all, any alpha gives the same model
        return np.geomspace(highest, highest * _PATH_DEPTH, _PATH_LENGTH)

    def report(self) -> None:
        for effort, what in ((FOR_THE_MODEL, "coef_"), (FOR_A_FOLD, "mse_path_")):
            if failures := [(gap, alpha) for each, alpha, gap in self.unconverged if each is effort]:
                gap, alpha = max(failures)
                notify(
                    Kind.INEXACT_FIT,
                    f"coordinate descent did not converge, so {what} is inexact: at alpha={alpha:.3g} the duality "
                    f"gap is {gap:.1e} of the target's variance, above {effort.enough:.0e}; nearly collinear "
                    "features cause this, so raise alpha, lower l1_ratio or set standardize=True",
                )
