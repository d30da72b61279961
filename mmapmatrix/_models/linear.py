"""The linear models: what ridge and the elastic net share, and then each of them.

A tall matrix is fitted from the R factors of its rows (`statistics.py`, `solvers.py`), or if it has categories from
sums by category (`coded_statistics.py`, `grouped.py`). A wide one is fitted by blocks of its columns
(`wide.py`), through the dual (`dual.py`) or a working set (`working_set.py`). The dual loses digits if a few features
are many thousand times larger than the rest. The fit then starts again by the tall method, if that fits in memory.
"""

from __future__ import annotations

import math
import numbers
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mmapmatrix._base import (
    Array,
    Floats,
    Mask,
    WarningKind,
    config,
    counted,
    listed,
    machine,
    require_memory,
    warn,
)
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._load.features import Spec, column_places, require_some_weight
from mmapmatrix._models.cluster import Cluster, require_client
from mmapmatrix._models.design import CodedRows
from mmapmatrix._models.examples import CANNOT_SQUARE, MAX_CATEGORIES, Examples, opened, readers_of, report_skipped
from mmapmatrix._models.folds import AlphaChoice, folding_for, follow_path, warn_of_edge
from mmapmatrix._models.gram import Layout, gram_bytes, require_room_for_gram
from mmapmatrix._models.linear_predictor import LinearPredictor
from mmapmatrix._table.frames import is_frame

if TYPE_CHECKING:
    from mmapmatrix._models.algebra import Factor
    from mmapmatrix._models.grouped import GroupedFactor, GroupedNet
    from mmapmatrix._models.solvers import DenseNet, Descent
    from mmapmatrix._models.statistics import PartStatistics
    from mmapmatrix._models.wide import WideMatrix
    from mmapmatrix._view.splits import Folding

    Parts = PartStatistics[Any, Any]
    AnyFactor = Factor | GroupedFactor

DEFAULT_FOLDS = 5
_GRAMS_A_PART = 4  # its own, those of the unions that folds share, and those of runs under way
_MOST_WIDENED_CATEGORIES = 100  # the elastic net of a feature with more is quicker by elimination


@dataclass(frozen=True)
class LinearFit:
    """What a fit learned."""

    means: Floats
    """The training means of the inputs, and then of the targets."""
    coefficients: Floats
    """The coefficients, with a row for each input and a column for each target."""
    choice: AlphaChoice
    more: dict[str, Array] = field(default_factory=dict)


class LinearModel(LinearPredictor):
    """A linear model that minimizes the squared error.

    A subclass fits from the rows' statistics, and from blocks of columns where those are the more.
    """

    alpha: Any

    alphas_: Floats
    mse_path_: Floats

    def fit(
        self,
        matrix: Any,
        y: Any = None,
        *,
        target: Any = None,
        features: Any = None,
        exclude: Any = None,
        sample_weight: Any = None,
        cv: Any = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Self:
        """Learn from the rows that have a target. A missing feature takes its mean over those.

        `n_samples_seen_` and `n_samples_skipped_` count the rows with and without one. Weights also weigh the means,
        the scales and the errors of the folds. An integer that labels a column of a DataFrame means that column.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: The values to predict, in place of `target`. A Series goes by its labels, and an array by position.
            target: The name or position of the column to predict, or a list of them.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            cv: The folds that each alpha is tested on: a count, `matrix.folds(...)`, a splitter of
                scikit-learn's, or `(train, valid)` pairs. With several alphas, by default 5. With a time index, a
                count walks forward. Folds of other data go by position, if a sample of the row labels agrees.
            client: A `distributed.Client`, whose workers then read the rows.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor([0, 1e6]).fit("homes.npy", target="price", features=["area"], cv=4)
        >>> model.n_samples_seen_, model.alpha_, model.mse_path_.shape
        (4, 0.0, (2, 4))
        """
        from mmapmatrix._table.products import blas_threads_for

        alphas, progress = self._checked_settings(), checked_progress(progress)
        boolean(self.fit_intercept, "fit_intercept")
        if client is not None:
            require_client(client)
        matrix = opened(matrix)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight).in_order_of_texts()
        view, spec, folding = examples.view, examples.spec, folding_to_fit(cv, examples, matrix, alphas)
        with blas_threads_for(min(len(view), spec.width)):
            line, rows = self._fit_by_shape(examples, folding, alphas, client, progress)
        self._keep(line, spec, rows, len(view) - rows)
        self._readers, self._places = readers_of(matrix), examples.places_of_codes()
        if alphas is not None:
            self._warn_of_edge(line)
        return self

    def _warn_of_edge(self, line: LinearFit) -> None:
        warn_of_edge(line.choice, bool(line.coefficients.any()))

    def _fit_by_shape(
        self, examples: Examples, folding: Folding, alphas: Floats | None, client: Any, progress: bool | None
    ) -> tuple[LinearFit, int]:
        """Fit by rows or by columns, whichever suits the shape. Returns the fit, and how many rows have a target."""
        from mmapmatrix._models.coded_statistics import summarize_coded
        from mmapmatrix._models.statistics import PartStatistics, statistics_bytes, summarize
        from mmapmatrix._models.wide import WideMatrix

        view, spec, layout = examples.view, examples.spec, Layout.of(examples.spec)
        kept = _GRAMS_A_PART * folding.trains.shape[1]
        for_rows = gram_bytes(spec, kept=kept) if spec.one_hots else statistics_bytes(examples, folding)
        for_columns, can_summarize = self._column_bytes(examples, folding), machine.fits_in_memory(for_rows)
        is_wide = spec.width > max(len(view), config().least_wide_inputs)
        can_widen = layout.largest.stop - layout.largest.start <= MAX_CATEGORIES
        by_columns = can_widen and (is_wide or (not can_summarize and for_columns < for_rows))
        if by_columns:
            _require_room(for_columns, examples)
            columns = WideMatrix(examples, folding, bool(self.fit_intercept), progress)
            if (line := self._fit_columns(columns, alphas, can_summarize)) is not None:
                return line, columns.rows_with_target
        statistics: Parts
        if spec.one_hots:
            require_room_for_gram(spec, kept=kept)
            statistics = summarize_coded(examples, folding, client, progress)
        elif client is None:
            _require_room(for_rows, examples)
            statistics = summarize(examples, folding, progress)
        else:
            _require_room(for_rows, examples)
            with Cluster(client, view, examples, folding) as cluster:
                statistics = cluster.reduce(summarize, PartStatistics.merge, "fitting", progress)
        if not by_columns:
            report_skipped(view, spec.targets, statistics.rows, "the fit")
        require_some_weight(statistics.rows, len(statistics.parts))
        statistics.progress = progress
        return self._fit_statistics(examples, statistics, folding, alphas), statistics.rows

    @abstractmethod
    def _checked_settings(self) -> Floats | None:
        """Check the settings. Returns the alphas, or None if the data is to choose them."""

    @abstractmethod
    def _fit_statistics(self, examples: Examples, statistics: Parts, folding: Folding, alphas: Any) -> LinearFit: ...

    @abstractmethod
    def _fit_columns(self, columns: WideMatrix, alphas: Any, can_summarize: bool) -> LinearFit | None:
        """Fit a wide matrix by its columns.

        None if that would lose accuracy, and the rows' statistics can serve instead.
        """

    @abstractmethod
    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        """The least memory that `_fit_columns` needs."""

    def _cross_validate(
        self,
        statistics: Parts,
        folding: Folding,
        spec: Spec,
        alphas: Floats,
        path: Callable[[int, Any], Floats],
    ) -> AlphaChoice:
        """Each alpha's error on each fold.

        `path` gives the coefficients for each alpha, from a fold's number and training rows. It runs on any thread.
        """

        def errors_of(fold: int, train: AnyFactor, valid: AnyFactor) -> Floats:
            coefficients, means = path(fold, train), train.means
            for group in spec.one_hots.values():  # a category that training never saw counts as missing
                unseen = group.start + np.flatnonzero(means[group] == 0)
                coefficients[:, unseen] = (means[group] @ coefficients[:, group])[:, np.newaxis]
            errors = valid.squared_errors(coefficients, means if self.fit_intercept else 0.0)
            return np.asarray(errors.mean(axis=1) / valid.weight)

        errors = np.reshape(statistics.map_folds(errors_of, folding), (len(folding), len(alphas)))
        return AlphaChoice(alphas, np.ascontiguousarray(errors.T))

    def _keep(self, line: LinearFit, spec: Spec, seen: int, skipped: int) -> None:
        means, choice = line.means, line.choice
        intercepts = means[spec.width :] - means[: spec.width] @ line.coefficients
        learned = {"coef": line.coefficients.T, "intercept": intercepts * bool(self.fit_intercept) + 0.0}
        if not all(np.isfinite(values).all() for values in (*learned.values(), choice.errors)):
            raise ValueError(CANNOT_SQUARE)
        self._remember(spec, means, seen, skipped)
        self._restore({**learned, "alphas": choice.alphas, "mse_path": choice.errors, **line.more})

    def _arrays(self) -> dict[str, Array]:
        return super()._arrays() | {"alphas": self.alphas_, "mse_path": self.mse_path_}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        if "alphas" not in arrays:  # a model of release fad22ad, which had no folds
            arrays = {"alphas": np.array([self.alpha], np.float64), "mse_path": np.empty((1, 0))}
        self.alphas_, errors = arrays["alphas"], arrays["mse_path"]
        self.mse_path_ = errors.reshape(len(self.alphas_), errors.shape[1])
        self.alpha_ = AlphaChoice(self.alphas_, self.mse_path_).alpha


def folding_to_fit(cv: Any, examples: Examples, table: Any, alphas: Floats | None) -> Folding:
    """The folds of a fit, which has some by default if it is to choose among alphas. No rows are an error."""
    if not len(examples.view):
        report_skipped(examples.view, examples.spec.targets, 0, "the fit")
    if cv is None and (alphas is None or len(alphas) > 1):
        cv = DEFAULT_FOLDS
    return folding_for(cv, examples.view, table.index if is_frame(table) else None)


def checked_alphas(alpha: Any, wanted: str, allows_zero: bool) -> Floats:
    """One alpha or several as an array. `wanted` says in words what they may be."""
    given = np.atleast_1d(np.asarray(alpha, object))
    is_number = [not isinstance(each, str) and hasattr(each, "__float__") for each in given.flat]
    if given.ndim == 1 and len(given) and all(is_number):
        alphas = given.astype(np.float64)
        if ((alphas > 0) | (allows_zero & (alphas == 0))).all() and alphas.max() < math.inf:
            return alphas
    raise ValueError(f"alpha is {wanted}, not {alpha!r}")


def checked_penalty(alpha: Any, l1_ratio: Any, standardize: Any, allows_zero: bool) -> Floats | None:
    """Check the settings of an elastic net. Returns the falling alphas, or None if the data is to choose them."""
    boolean(standardize, "standardize")
    if not isinstance(l1_ratio, numbers.Real) or not 0 <= float(l1_ratio) <= 1:
        raise ValueError(f"l1_ratio is from 0 to 1, not {l1_ratio!r}")
    if isinstance(alpha, str) and alpha == "auto":
        if not l1_ratio:
            raise ValueError(
                'alpha="auto" starts where all coefficients are 0, so with l1_ratio=0 give a list; '
                "or set l1_ratio=1 for the lasso"
            )
        return None
    number = "a finite number, 0 or more" if allows_zero else "a finite number above 0 (LinearRegressor fits with none)"
    return -np.sort(-checked_alphas(alpha, f'"auto", {number}, or a list of such numbers', allows_zero))


def _require_room(size: int, examples: Examples) -> None:
    require_memory(
        size,
        f"an exact fit of {counted(len(examples.view), 'row')} and {counted(examples.spec.width, 'feature')}",
        "choose fewer with features (--features), or fewer folds, or use MLPRegressor (--model mlp)",
    )


# ---- Least squares and ridge


class LinearRegressor(LinearModel):
    """Exact least squares, or ridge where `alpha` is above 0, in float64 and mostly in one pass.

    `coef_` has a value for each of `coef_names_`: the features, with "name=category" for each category
    of a categorical one. For a list of targets it has a row a target, and `intercept_` a value a target.

    Args:
        alpha: The penalty on the squared coefficients. Of a list, `fit` takes the one that does best on
            its folds, as `alpha_`; `mse_path_` has the error of each of `alphas_` on each fold.
        fit_intercept: False makes the fit go through the origin.

    >>> from mmapmatrix.regress import LinearRegressor
    >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
    >>> model.coef_.round(1).tolist()
    [5.6]
    """

    _KIND = "LinearRegressor"

    rank_: int

    def __init__(self, alpha: Any = 0.0, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def _scores_and_curvatures(self, batch: CodedRows, linear: Floats) -> tuple[Floats, Floats]:
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        return (linear - batch.targets) * weights[:, np.newaxis], weights

    def _known_rank(self) -> int:
        return self.rank_ + self._has_intercept

    def _checked_settings(self) -> Floats:
        return checked_alphas(self.alpha, "a finite number, 0 or more, or a list of them", allows_zero=True)

    def _fit_statistics(self, examples: Examples, statistics: Parts, folding: Folding, alphas: Floats) -> LinearFit:
        from mmapmatrix._models.grouped import solve_each_grouped, solve_grouped
        from mmapmatrix._models.solvers import solve, solve_each

        spec, fit_intercept, precision = examples.spec, bool(self.fit_intercept), _precision(examples)

        def path(fold: int, train: Any) -> Floats:
            return (solve_each_grouped if spec.one_hots else solve_each)(train, spec, alphas, fit_intercept, precision)

        choice, whole = self._cross_validate(statistics, folding, spec, alphas, path), statistics.whole(folding)
        solution = (solve_grouped if spec.one_hots else solve)(whole, spec, choice.alpha, fit_intercept, precision)
        report_dependence(spec, solution.is_constant, solution.is_collinear)
        more = {"rank": np.array(solution.rank)}
        if not choice.alpha:
            freedom = whole.rows - solution.rank - fit_intercept
            more |= {"stderr": solution.standard_errors.T, "freedom": np.array(freedom)}
        return LinearFit(whole.means, solution.coefficients, choice, more)

    def _fit_columns(self, columns: WideMatrix, alphas: Floats, can_summarize: bool) -> LinearFit | None:
        from mmapmatrix._models.dual import solve_dual

        if (dual := solve_dual(columns, alphas, may_give_up=can_summarize)) is None:
            return None
        is_collinear = dual.is_live & (dual.rank < np.count_nonzero(dual.is_live))
        report_dependence(columns.spec, dual.is_constant, is_collinear)
        more = {"rank": np.array(dual.rank)}
        if not dual.choice.alpha:
            width, targets = dual.coefficients.shape
            more |= {"stderr": np.full((targets, 1 + width), np.nan), "freedom": np.array(0)}
        return LinearFit(dual.means, dual.coefficients, dual.choice, more)

    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        from mmapmatrix._models.dual import dual_bytes

        return dual_bytes(len(examples.view), len(folding))

    def _arrays(self) -> dict[str, Array]:
        return super()._arrays() | {"rank": np.array(self.rank_)}

    def _restore(self, arrays: dict[str, Array]) -> None:
        super()._restore(arrays)
        self.rank_ = int(arrays["rank"])


def _precision(examples: Examples) -> Floats:
    """The relative rounding error of each input, in the dtype that it had before any join widened it."""
    view, spec = examples.view, examples.spec
    dtypes = [view.own_dtype(place) for place in column_places(view, spec.features).tolist()]
    precisions = [float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps) for dtype in dtypes]
    return np.where(spec.is_numeric, np.repeat(precisions, np.diff(spec.starts)), 0.0)


def report_dependence(spec: Spec, is_constant: Mask, is_collinear: Mask) -> None:
    constant, collinear = (
        [spec.input_names[at] for at in np.flatnonzero(mask)] for mask in (is_constant, is_collinear)
    )
    findings = []
    if constant:
        findings.append(f"the coefficient is 0 for what never varies in training: {listed(constant)}")
    if collinear:
        findings.append(
            f"{listed(collinear)} are collinear, so their coefficients are the smallest of many that fit "
            "equally well; leave one out of features, or set alpha"
        )
    if findings:
        warn(WarningKind.DEPENDENT_FEATURES, "; and ".join(findings))


# ---- The elastic net


class ElasticNetRegressor(LinearModel):
    """A linear model whose penalty sets many coefficients to 0. With `l1_ratio=1` it is the lasso.

    As in scikit-learn, it minimizes half the mean squared error, plus `alpha * l1_ratio` times the sum of the
    absolute coefficients, plus `alpha * (1 - l1_ratio) / 2` times the sum of their squares. With `l1_ratio` below 1,
    the balance of the two depends on the target's units. Several targets each get their own coefficients.

    Coordinate descent stops by the duality gap, which bounds how far the objective is above its minimum. As a share
    of the target's variance, that is 1e-7 for the model and 1e-4 for a fold. A fit that does not get there gives a
    warning, and a model whose gap stays above 1e-4 is an error.

    Args:
        alpha: The strength of the penalty. Of a list, `fit` takes the one that does best on its folds, as
            `alpha_`; `mse_path_` has the error of each of `alphas_` on each fold. "auto" tries 100, and
            more while the error falls.
        l1_ratio: From 0 to 1, the share of the penalty that is on the absolute values.
        fit_intercept: False makes the fit go through the origin.
        standardize: Penalize the coefficients that the inputs would have at a standard deviation of 1.
            `coef_` is still for the inputs as they are.

    >>> from mmapmatrix.regress import ElasticNetRegressor
    >>> model = ElasticNetRegressor(alpha=50, l1_ratio=1).fit("homes.npy", target="price", exclude="city")
    >>> dict(zip(model.coef_names_, model.coef_.round(1).tolist()))
    {'rooms': 0.0, 'area': 5.5}
    """

    _KIND = "ElasticNetRegressor"

    def __init__(
        self, alpha: Any = 1.0, l1_ratio: float = 0.5, fit_intercept: bool = True, standardize: bool = False
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def _checked_settings(self) -> Floats | None:
        return checked_penalty(self.alpha, self.l1_ratio, self.standardize, allows_zero=False)

    def _why_no_errors(self) -> str:
        return "a penalty biases the coefficients, so they have no standard errors; fit LinearRegressor"

    def _warn_of_edge(self, line: LinearFit) -> None:
        is_used = np.asarray(line.coefficients.any(axis=1))
        has_dropped = not is_used[self._spec.is_numeric].all()  # a lasso always drops one of the categories
        is_free_of_units = self.l1_ratio == 1 and self.standardize
        better = 'alpha="auto", l1_ratio=1 and standardize=True (--alpha auto --l1-ratio 1 --standardize)'
        warn_of_edge(line.choice, bool(is_used.any()), has_dropped, "" if is_free_of_units else better)

    def _fit_statistics(self, examples: Examples, statistics: Parts, folding: Folding, alphas: Any) -> LinearFit:
        from mmapmatrix._models.solvers import FOR_A_FOLD, FOR_THE_MODEL, Descent

        descent, spec, whole = Descent(float(self.l1_ratio)), examples.spec, statistics.whole(folding)
        net, zeros, done = self._net(whole, descent), np.zeros((spec.width, len(spec.targets))), 0
        starts = [zeros] * len(folding)  # the last solutions, to go on from

        def errors_of(path: Floats) -> Floats:
            nonlocal done
            further, done = path[done:], len(path)

            def solutions(fold: int, train: AnyFactor) -> Floats:
                found = self._net(train, descent).path(further, starts[fold], FOR_A_FOLD)
                starts[fold] = found[-1].copy()
                return found

            return self._cross_validate(statistics, folding, spec, further, solutions).errors

        if alphas is None:
            # Rare categories would pass for columns of small units, so each one-hot feature counts as its commonest.
            lengths = net.input_norms
            typical = np.append(lengths[spec.is_numeric], [lengths[at].max(initial=0) for at in spec.one_hots.values()])
            highest = descent.highest_alpha(net.steepest)
            choice = follow_path(highest, errors_of, descent.mild_alpha(typical, net.target_norms))
        else:
            choice = AlphaChoice(alphas, errors_of(alphas))
        (coefficients,) = net.path(np.array([choice.alpha]), zeros, FOR_THE_MODEL)
        descent.report(choice.alphas)
        return LinearFit(whole.means, coefficients, choice)

    def _net(self, factor: AnyFactor, descent: Descent) -> DenseNet | GroupedNet:
        from mmapmatrix._models.grouped import GroupedFactor, GroupedNet
        from mmapmatrix._models.solvers import DenseNet

        settings = descent, bool(self.fit_intercept), bool(self.standardize)
        if not isinstance(factor, GroupedFactor):
            return DenseNet(factor, *settings)
        if len(factor.shares) > max(_MOST_WIDENED_CATEGORIES, len(factor.layout.others)):
            return GroupedNet(factor, *settings)
        return DenseNet(factor.widened(), *settings)

    def _fit_columns(self, columns: WideMatrix, alphas: Any, can_summarize: bool) -> LinearFit | None:
        from mmapmatrix._models.dual import solve_dual
        from mmapmatrix._models.solvers import Descent
        from mmapmatrix._models.working_set import fit_by_working_sets

        standardize = bool(self.standardize)
        if not self.l1_ratio:  # without an l1 penalty every column is in use, and the model is ridge
            dual = solve_dual(columns, alphas, may_give_up=can_summarize, standardize=standardize, is_for_mean=True)
            return None if dual is None else LinearFit(dual.means, dual.coefficients, dual.choice)
        descent = Descent(float(self.l1_ratio))
        line = LinearFit(*fit_by_working_sets(columns, descent, alphas, standardize))
        descent.report(line.choice.alphas)
        return line

    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        from mmapmatrix._models.dual import dual_bytes
        from mmapmatrix._models.working_set import working_set_bytes

        rows, targets = len(examples.view), len(examples.spec.targets)
        return working_set_bytes(rows, len(folding), targets) if self.l1_ratio else dual_bytes(rows, len(folding))
