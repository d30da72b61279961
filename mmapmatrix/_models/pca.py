"""Principal components: the estimator, and its passes over the rows or columns. `pca_solvers.py` has the algebra."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from mmapmatrix._base import Array, Floats, config, counted, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._load.features import Spec
from mmapmatrix._models import pca_solvers as solvers
from mmapmatrix._models.algebra import norms
from mmapmatrix._models.coded_statistics import summarize_coded
from mmapmatrix._models.estimator import Model
from mmapmatrix._models.examples import (
    CANNOT_SQUARE,
    Examples,
    is_array,
    opened,
    readers_of,
    require_few_categories,
    rows_of,
)
from mmapmatrix._models.folds import folding_for
from mmapmatrix._models.moments import measure_examples
from mmapmatrix._models.statistics import statistics_bytes, summarize
from mmapmatrix._models.wide import Block, WideMatrix
from mmapmatrix._table.products import blas_threads_for, gram_of, run
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from mmapmatrix._matrix.matrix import Matrix

_SQUARES_OF_THE_DUAL = 8  # at the peak, in float64 arrays of rows × rows
_COPIES_OF_COMPONENTS = 4
_ROUNDING = 4 * np.finfo(np.float64).eps
_NOISE_OF_A_CATEGORY = 1e-9  # far below the deviation of one that a single row has
_FULL_SPEED_WIDTH = 512  # with narrower blocks, adding up their squares takes much of the time


class PCA(Model):
    """Principal components in float64, with scikit-learn's attributes and signs.

    A missing value takes its column's mean, and a categorical feature is widened to one-hot. `components_` has a row
    for each component, and a value for each of `input_names_`.

    Args:
        n_components: How many to keep; or between 0 and 1, the share of the variance that they must explain.
            By default all.
        standardize: Divide each input by its standard deviation first, as `StandardScaler` does.

    >>> from mmapmatrix.decomposition import PCA
    >>> pca = PCA(1, standardize=True).fit("homes.npy", features=["area", "price"])
    >>> pca.components_.round(2).tolist(), pca.explained_variance_ratio_.round(2).tolist()
    ([[0.71, 0.71]], [0.99])
    """

    _KIND = "PCA"
    _estimator_type = "transformer"

    components_: Floats
    input_names_: tuple[str, ...]
    """The features, with "name=category" for each category of a categorical one."""
    explained_variance_: Floats
    explained_variance_ratio_: Floats
    singular_values_: Floats
    noise_variance_: float
    """The mean variance of the components that are left out."""
    mean_: Floats
    scale_: Floats
    """What each input is divided by: 1 without `standardize`, and for a constant."""
    n_components_: int
    n_samples_: int

    _total: float
    """The sum of the squares of all centred and scaled inputs."""

    def __init__(self, n_components: float | None = None, *, standardize: bool = False) -> None:
        self.n_components = n_components
        self.standardize = standardize

    def fit(
        self, matrix: Any, y: Any = None, *, features: Any = None, exclude: Any = None, progress: bool | None = None
    ) -> Self:
        """Find the components.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: Is not used. scikit-learn's pipelines pass it.
            features: Names or positions. By default, all columns.
            exclude: Columns that are no features.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.decomposition import PCA
        >>> PCA(2).fit("homes.npy", exclude="price").input_names_
        ('rooms', 'area', 'city=Oslo', 'city=Lima')
        """
        matrix, standardize = opened(matrix), boolean(self.standardize, "standardize")
        if isinstance(y, str) or (isinstance(y, list | tuple) and len(y) != len(matrix)):
            raise TypeError("PCA has no target; choose its columns with features= or exclude=")
        examples = Examples.to_fit(matrix, None, None, features, exclude, None, needs_target=False)
        require_few_categories(examples.spec)
        job = _Job(examples, _checked_count(self.n_components, examples), standardize, checked_progress(progress))
        with blas_threads_for(job.size):
            found = job.solve()
        self._remember(examples.spec, found.means, len(examples.view), 0)
        components = np.ascontiguousarray(solvers.with_signs(found.axes))
        learned = {"singular_values": np.sqrt(found.squares), "total": np.array(found.total), "scales": found.scales}
        self._restore({"components": components, **learned})
        self._readers = readers_of(matrix)
        return self

    @overload
    def transform(self, matrix: Any, *, progress: bool | None = None) -> Floats: ...

    @overload
    def transform(
        self, matrix: Any, out: PathName, *, keep: Any = None, overwrite: bool = False, progress: bool | None = None
    ) -> Matrix | None: ...

    def transform(
        self,
        matrix: Any,
        out: PathName | None = None,
        *,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Floats | Matrix | None:
        """Each row's float64 coordinates along the components, with columns and categories matched by name.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A `.npy`, `.h5`, `.csv` or `.parquet` file to stream them to, with the row labels. The result
                is then that file as a `Matrix`, or None for CSV and Parquet.
            keep: Columns to copy into `out`, before the coordinates.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.decomposition import PCA
        >>> pca = PCA(2).fit("homes.npy", exclude="price")
        >>> pca.transform("homes.npy", "reduced.npy", keep="price").columns
        ('price', 'pca0', 'pca1')
        """
        return self._apply(matrix, "transforming", out, keep, overwrite, progress)

    def fit_transform(
        self, matrix: Any, y: Any = None, *, features: Any = None, exclude: Any = None, progress: bool | None = None
    ) -> Floats:
        """`fit`, and then `transform` of the same rows as an array.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: Is not used. scikit-learn's pipelines pass it.
            features: Names or positions. By default, all columns.
            exclude: Columns that are no features.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.decomposition import PCA
        >>> PCA(2).fit_transform("homes.npy").shape
        (4, 2)
        """
        self.fit(matrix := opened(matrix), y, features=features, exclude=exclude, progress=progress)
        if is_array(matrix) and (features is not None or exclude is not None):
            matrix = rows_of(matrix)[:, list(map(int, self.feature_names_in_))]
        return self.transform(matrix, progress=progress)

    def inverse_transform(self, coordinates: Any) -> Floats:
        """The rows that some coordinates stand for, with a column for each of `input_names_`.

        Args:
            coordinates: An array with a column for each component.

        >>> from mmapmatrix.decomposition import PCA
        >>> pca = PCA(2).fit("homes.npy", features=["area", "price"])
        >>> pca.inverse_transform(pca.transform("homes.npy"))[0].round().tolist()
        [50.0, 300.0]
        """
        self._require_fitted()
        if (values := rows_of(coordinates)).shape[1] != self.n_components_:
            raise ValueError(
                f"the coordinates have {counted(values.shape[1], 'column')}, and this PCA has "
                f"{counted(self.n_components_, 'component')}"
            )
        require_memory(8 * len(values) * len(self.mean_), f"restoring {len(values):,} rows", "give fewer at a time")
        rows: Floats = values @ (self.components_ * self.scale_)
        rows += self.mean_
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives.

        Args:
            input_features: Changes nothing. scikit-learn passes it.

        >>> from mmapmatrix.decomposition import PCA
        >>> PCA(2).fit("homes.npy").get_feature_names_out().tolist()
        ['pca0', 'pca1']
        """
        self._require_fitted()
        return np.array(self._output_names(), object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(required=False), TransformerTags(), input_tags=InputTags(allow_nan=True))

    def _output_names(self) -> tuple[str, ...]:
        return tuple(f"pca{at}" for at in range(self.n_components_))

    def _fitted_spec(self) -> Spec:
        return _centring(self._spec, self._means, self.scale_)

    def _predict_batch(self, inputs: Array) -> Floats:
        return np.asarray(inputs @ self.components_.T)

    def _arrays(self) -> dict[str, Array]:
        learned = {"singular_values": self.singular_values_, "total": np.array(self._total), "scales": self.scale_}
        return {"components": self.components_, **learned}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self.singular_values_, self._total = arrays["singular_values"].reshape(-1), float(arrays["total"].item())
        spec, rows, squares = self._spec, self.n_samples_seen_, self.singular_values_**2
        self.components_ = arrays["components"].reshape(len(squares), spec.width)
        self.mean_, self.scale_ = self._means.copy(), arrays["scales"].reshape(spec.width)
        self.input_names_, self.n_components_, self.n_samples_ = spec.input_names, len(squares), rows
        self.explained_variance_, self.explained_variance_ratio_ = squares / (rows - 1), squares / (self._total or 1)
        left_out = min(rows, spec.width) - len(squares)
        self.noise_variance_ = max(self._total - float(squares.sum()), 0) / (rows - 1) / left_out if left_out else 0.0


def _checked_count(wanted: Any, examples: Examples) -> int | float:
    """`n_components` as a count, or as a share of the variance."""
    rows, width = len(examples.view), examples.spec.width
    if rows < 2:
        raise ValueError(f"PCA needs at least 2 rows, and got n_samples={rows}")
    if wanted is None:
        return min(rows, width)
    if isinstance(wanted, numbers.Integral) and not isinstance(wanted, bool) and int(wanted) > 0:
        if int(wanted) > min(rows, width):
            raise ValueError(
                f"n_components is {wanted}, but {counted(rows, 'row')} of {counted(width, 'input')} have at most "
                f"{counted(min(rows, width), 'component')} (n_samples={rows}, n_features={width})"
            )
        return int(wanted)
    if isinstance(wanted, numbers.Real) and 0 < float(wanted) < 1:
        return float(wanted)
    raise ValueError(
        f"n_components is a whole number from 1, a share of the variance between 0 and 1, or None, not {wanted!r}"
    )


def _centring(spec: Spec, means: Floats, scales: Floats) -> Spec:
    return replace(spec, fill=means, mean=means, scale=scales)


# ---- The passes


@dataclass(frozen=True)
class _Decomposition:
    means: Floats
    scales: Floats
    total: float
    squares: Floats
    """Each component's part of the total squares."""
    axes: Floats


@dataclass(frozen=True)
class _Job:
    examples: Examples
    wanted: int | float
    standardize: bool
    progress: bool | None

    @property
    def size(self) -> int:
        """The side of the smaller square, and the most components that there are."""
        return min(len(self.examples.view), self.examples.spec.width)

    @property
    def iterates(self) -> bool:
        shape = len(self.examples.view), self.examples.spec.width
        return isinstance(self.wanted, int) and solvers.is_iterating_quicker(self.wanted, *shape)

    def solve(self) -> _Decomposition:
        if self.examples.spec.width > max(len(self.examples.view), config().least_wide_inputs):
            return self._by_columns()
        return self._by_iterating() if self.iterates else self._by_statistics()

    def _by_statistics(self) -> _Decomposition:
        examples, folding = self.examples, folding_for(None, self.examples.view)
        self._require_room(statistics_bytes(examples, folding))
        if examples.spec.one_hots:
            factor = summarize_coded(examples, folding, None, self.progress).whole(folding).widened()
        else:
            factor = summarize(examples, folding, self.progress).whole(folding)
        rows = factor.system(True)
        scales = self._scales(norms(rows) / np.sqrt(factor.weight), factor.means)
        total = _sum_of_squares(rows := rows / scales)
        return _Decomposition(factor.means, scales, total, *solvers.of_factor(rows, self._count_for))

    def _by_iterating(self) -> _Decomposition:
        """One pass over the rows for each product with XᵀX."""
        view, spec, count = self.examples.view, self.examples.spec, int(self.wanted)
        self._require_room(solvers.iterating_bytes(count, spec.width))
        stats = measure_examples(self.examples.encoder(), self.progress).stats
        means, varies = np.nan_to_num(stats.mean), stats.min < stats.max
        deviations = np.where(varies, stats.std, 0) * np.sqrt(stats.count / len(view))  # once the gaps are filled
        if not ((deviations > 0) & (deviations < np.inf))[varies].all():
            raise ValueError(CANNOT_SQUARE)
        scales = self._scales(deviations, means)
        total = _sum_of_squares(deviations / scales * np.sqrt(len(view)))
        encoder = Examples(view, _centring(spec, means, scales)).encoder()

        def times(vectors: Floats) -> Floats:
            def measure(some: View) -> Floats:
                return _gram_times(encoder.read_complete(some).inputs, vectors)

            options = encoder.scan_options(least_rows=vectors.shape[1])
            return reduce(view, measure, np.add, "iterating", progress=self.progress, **options)

        squares, vectors = solvers.leading_eigenpairs(times, spec.width, count)
        return _Decomposition(means, scales, total, squares, vectors.T.copy())

    def _by_columns(self) -> _Decomposition:
        """The dual: the eigenvectors U of XXᵀ, by one pass over the columns or by iterating, and a last for UᵀX."""
        rows, width = len(self.examples.view), self.examples.spec.width
        least = solvers.iterating_bytes(int(self.wanted), rows) if self.iterates else 8 * _SQUARES_OF_THE_DUAL * rows**2
        self._require_room(max(least, 8 * _COPIES_OF_COMPONENTS * int(self.wanted) * width))
        columns = WideMatrix(self.examples, folding_for(None, self.examples.view), True, self.progress)

        def centred(block: Block) -> tuple[Floats, Floats, Floats]:
            values = block.filled(columns.whole)
            values -= (offsets := columns.whole.shares @ values)
            means, scales = block.shift + offsets, np.ones(len(offsets))
            if self.standardize:
                values /= (scales := self._scales(norms(values) / np.sqrt(rows), means, block.inputs))
            return values, means, scales

        def summed(work: Callable[[Floats], Floats], doing: str, cells: int) -> Floats:
            least_width = min(cells // rows, _FULL_SPEED_WIDTH)
            with closing(columns.map(lambda block: work(centred(block)[0].T), doing, least_width, cells)) as parts:
                total = next(parts)
                for part in parts:
                    with np.errstate(all="ignore"):
                        total += part
            if not np.isfinite(total).all():
                raise ValueError(CANNOT_SQUARE)
            return total

        def times(vectors: Floats) -> Floats:
            return summed(lambda values: _gram_times(values, vectors), "iterating", vectors.size)

        if self.iterates:
            _, vectors = solvers.leading_eigenpairs(times, rows, int(self.wanted))
        else:
            squares, vectors = solvers.eigenpairs(summed(lambda values: run(gram_of, values), "fitting", rows**2))
            vectors = vectors[:, : self._count_for(squares)]
            self._require_room(8 * _COPIES_OF_COMPONENTS * vectors.shape[1] * width)
        weightings = np.ascontiguousarray(vectors.T)
        means, scales, projections = np.empty(width), np.empty(width), np.empty((len(weightings), width))

        def project(block: Block) -> float:
            values, means[block.inputs], scales[block.inputs] = centred(block)
            projections[:, block.inputs] = weightings @ values
            return _sum_of_squares(values)

        total = sum(columns.map(project, "finishing"))
        return _Decomposition(means, scales, total, *solvers.of_projections(projections))

    def _scales(self, deviations: Floats, means: Floats, inputs: slice = slice(None)) -> Floats:
        """What some inputs are divided by. The rounding errors of a constant must not be scaled up to a variance."""
        noise = np.where(self.examples.spec.is_numeric[inputs], _ROUNDING * np.abs(means), _NOISE_OF_A_CATEGORY)
        return np.where(self.standardize & (deviations > noise), deviations, 1)

    def _count_for(self, squares: Floats) -> int:
        """How many components to keep, given the squares of them all."""
        if isinstance(self.wanted, int):
            return self.wanted
        return min(int(np.searchsorted(np.cumsum(squares), self.wanted * squares.sum(), "right")) + 1, self.size)

    def _require_room(self, size: int) -> None:
        what = f"PCA of {counted(len(self.examples.view), 'row')} and {counted(self.examples.spec.width, 'input')}"
        require_memory(size, what, "give n_components as a smaller whole number, or choose fewer features")


def _gram_times(values: Array, vectors: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(((values @ vectors).T @ values).T)


def _sum_of_squares(values: Floats) -> float:
    with np.errstate(all="ignore"):
        total = float(np.vdot(values, values))
    if not total < np.inf or (total < 1e-250 and values.any()):
        raise ValueError(CANNOT_SQUARE)
    return total
