"""The elastic net on more columns than memory holds.

Most coefficients stay 0. So each model holds a *working set* of columns, and solves its next few alphas on those
alone. One pass then checks all models against all other columns: a solution stands if none of them has a slope
steeper than the l1 penalty. The same pass brings back the columns that came nearest, as the next working set.
"""

from contextlib import closing

import numpy as np

from mmapmatrix._base import Floats, config, machine, ordered_map
from mmapmatrix.regress._blocks import Block, Pick, deviations
from mmapmatrix.regress._choice import Choice
from mmapmatrix.regress._columns import Columns
from mmapmatrix.regress._descent import FOR_A_FOLD, FOR_THE_MODEL, Descent
from mmapmatrix.regress._factors import one_blas_thread
from mmapmatrix.regress._search import MOST_ALPHAS_A_PASS, Finding, Search

_LEAST_CANDIDATES, _USUAL_CANDIDATES = 16, 1024
_COPIES = 3  # of a candidate: in the working set, on its way into the next, and while that is put together


def working_set_bytes(rows: int, folds: int, targets: int) -> int:
    """The least: the candidates and residuals of each model, and a column for each thread."""
    return 8 * rows * ((folds + 1) * targets * (_COPIES * _LEAST_CANDIDATES + 2 * MOST_ALPHAS_A_PASS) + 8)


def fit_by_working_sets(
    columns: Columns, descent: Descent, alphas: Floats | None, standardize: bool
) -> tuple[Floats, Floats, Choice]:
    """The means, the coefficients and the choice of alpha."""
    targets = range(columns.targets.shape[1])
    room = min(config.WORKING_SET_BYTES, machine.free_memory() // 3) // (8 * _COPIES * len(columns))
    wanted = max(2 * len(columns), _USUAL_CANDIDATES)
    count = max(min(room // (len(columns.folds) + 1) // len(targets), wanted), _LEAST_CANDIDATES)
    finals = [Search(columns, columns.whole, at, count, descent, FOR_THE_MODEL) for at in targets]
    folds = [
        [Search(columns, side, at, count, descent, FOR_A_FOLD) for at in targets] for side in columns.folds
    ]
    tested = [model for fold in folds for model in fold]

    means = _check(columns, [*finals, *tested], standardize)
    if alphas is None:
        alphas = descent.alphas_from(max(model.steepest[0] for model in finals))
    _follow(columns, tested, alphas, standardize)
    errors = np.array([np.mean([model.errors for model in fold], axis=0) for fold in folds])
    choice = Choice(alphas, errors.reshape(len(folds), len(alphas)).T)
    del folds, tested
    _follow(columns, finals, np.array([choice.alpha]), standardize)

    coefficients = np.zeros((columns.inputs.width, len(finals)))
    for at, model in enumerate(finals):
        coefficients[model.held.inputs, at] = model.start / model.held.scales
    return np.append(means, columns.target_means(columns.whole)), coefficients, choice


def _follow(columns: Columns, models: list[Search], alphas: Floats, standardize: bool) -> None:
    """Take each model through all the falling alphas."""
    while unfinished := [model for model in models if len(model.errors) < len(alphas)]:
        threads = min(machine.usable_cores(), len(unfinished))
        with (
            one_blas_thread(),
            closing(ordered_map(lambda model: model.propose(alphas), unfinished, threads)) as proposals,
        ):
            list(proposals)
        _check(columns, unfinished, standardize)
        for model in unfinished:
            model.accept()


def _check(columns: Columns, models: list[Search], standardize: bool) -> Floats:
    """The pass. Since it costs nothing more, it gives the means of the inputs over the first model's rows."""
    shares = np.array([model.side.shares for model in models])
    weightings = np.vstack([shares, *(model.residuals for model in models)])
    stops = len(models) + np.cumsum([len(model.residuals) for model in models])

    def of_block(block: Block) -> tuple[Floats, list[Finding]]:
        products, spreads = block.plain_products(weightings), None
        if standardize and products is not None:
            spreads = deviations(block.filled(columns.whole), shares)
        findings, means, scales = [], block.shift, np.ones(len(block.shift))
        pick: Pick
        for at, model in enumerate(models):
            own = [at, *range(stops[at] - len(model.residuals), stops[at])]
            if products is None:
                values = block.filled(model.side)
                found, pick = weightings[own] @ values, values.T.__getitem__
            else:
                found, pick = products[own], block.plain_columns
            if standardize:
                scales = deviations(values, shares[[at]])[0] if spreads is None else spreads[at]
                scales = np.where(scales > 0, scales, 1)
            findings.append(model.look_at(block.inputs.start, pick, found[0], scales, found[1:]))
            means = means if at else means + found[0]
        return means, findings

    means = []
    with closing(columns.map(of_block, "checking columns")) as blocks:
        for block_means, findings in blocks:
            means.append(block_means)
            for model, finding in zip(models, findings, strict=True):
                model.take(finding)
    return np.concatenate(means)
