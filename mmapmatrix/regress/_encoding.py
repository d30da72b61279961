"""From a matrix's rows to a model's inputs and targets."""

from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

from mmapmatrix._matrix.keys import column_positions
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import listed, notify, quoted
from mmapmatrix._progress import progress_bar
from mmapmatrix._stats import Moments, Stats
from mmapmatrix._threads import ordered_map, usable_cores
from mmapmatrix.regress._schema import Schema

Result = TypeVar("Result")

_BLOCK_CELLS = 1 << 20
_CELLS_IN_FLIGHT = 8 << 20  # so that memory does not grow with the cores
_UNKNOWN = -1


class Encoder:
    """Reads `matrix` as `schema` wants it, matching columns and vocabularies by name. Thread-safe.

    Given the inputs' training `means`, it treats a category that training never saw as missing.
    """

    def __init__(
        self, schema: Schema, matrix: Matrix, means: NDArray[np.float64] | None = None, targets: bool = True
    ) -> None:
        if matrix.dtype.kind == "c":
            raise ValueError("a regressor takes real numbers, and this matrix is complex")
        self.schema = schema
        self.matrix = matrix
        self.names = schema.features + (schema.targets if targets else ())
        self.unknown_categories: set[str] = set()
        numbers = column_positions(self.names, matrix._by_name, matrix.shape[1])
        _refuse_other_kinds(schema, self.names, matrix)

        self.columns = matrix.select(columns=slice(int(numbers.min()), int(numbers.max()) + 1))
        """The run of columns that holds ours: `split` takes rows of this view."""
        numbers = numbers - numbers.min()
        self._features = _as_slice(numbers[: len(schema.features)])
        self._targets = numbers[len(schema.features) :]
        self._numeric_features = np.delete(np.arange(len(schema.features)), list(schema.one_hots))
        self._recodings = {at: self._recoding(at, means) for at in schema.one_hots}

    def split(self, rows: NDArray[Any], labelled: bool = True) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Inputs, with NaN where missing, and targets. `labelled` leaves out the rows that lack a target."""
        features, targets = rows[:, self._features], rows[:, self._targets].astype(np.float64)
        if labelled and not np.isfinite(targets).all():
            _refuse_infinity(targets, self.schema.targets)
            is_kept = ~np.isnan(targets).any(axis=1)
            features, targets = features[is_kept], targets[is_kept]
        return self._widened(features) if self._recodings else features, targets

    def filled(self, inputs: NDArray[Any], means: Callable[[], NDArray[np.float64]]) -> NDArray[Any]:
        """`inputs` with each NaN replaced. `means` is called only if there is one."""
        if np.isfinite(inputs).all():
            return inputs
        _refuse_infinity(inputs, self.schema.input_names)
        return np.where(np.isnan(inputs), means(), inputs)

    def map_blocks(
        self, work: Callable[[NDArray[Any]], Result], doing: str, progress: bool | None, least_rows: int = 1
    ) -> Iterator[Result]:
        """`work` on each block of rows of `columns`, on several threads, in order."""
        width = max(self.columns.shape[1], self.schema.width)
        step = max(_BLOCK_CELLS // width, least_rows, 1)
        starts = range(0, len(self.matrix), step)
        threads = max(min(usable_cores(), _CELLS_IN_FLIGHT // (step * width), len(starts)), 1)
        results = ordered_map(lambda start: work(self.columns[start : start + step]), starts, threads)
        # BLAS threads under ours would fight for the cores, at many times the cost of the work.
        one_blas_thread = threadpool_limits(1, "blas") if threads > 1 else nullcontext()
        with (
            one_blas_thread,
            closing(results),
            progress_bar(progress, doing, len(self.matrix), " rows") as advance,
        ):
            for start, result in zip(starts, results, strict=True):
                advance(start)
                yield result

    def measure(self, progress: bool | None) -> Stats:
        """The statistics of the inputs and then the targets, over the rows that have a target."""
        schema = self.schema
        if not schema.vocabularies and (known := self.matrix._known_moments) is not None:
            numbers = column_positions(self.names, self.matrix._by_name, self.matrix.shape[1])
            stats = known.pick(numbers).to_stats(self.names)
            if not stats.missing[schema.width :].any() and not np.isinf([stats.min, stats.max]).any():
                return stats

        names = schema.input_names + schema.targets

        def measure_block(rows: NDArray[Any]) -> Moments:
            values = np.hstack(self.split(rows))
            _refuse_infinity(values, names)
            return Moments.of(values)

        moments = Moments.empty(len(names))
        for part in self.map_blocks(measure_block, "measuring", progress):
            moments.merge(part)
        return moments.to_stats(names)

    def report_unknown_categories(self) -> None:
        if self.unknown_categories:
            notify(
                f"training saw no {listed(sorted(self.unknown_categories))}; "
                "such a category is treated as missing, and takes the training mean"
            )

    def _recoding(self, feature: int, means: NDArray[np.float64] | None) -> NDArray[np.int64]:
        """For each of the matrix's codes, the model's."""
        name, inputs = self.schema.features[feature], self.schema.one_hots[feature]
        codes = {
            value: code
            for code, value in enumerate(self.schema.vocabularies[name])
            if means is None or means[inputs][code] > 0
        }
        return np.array([codes.get(value, _UNKNOWN) for value in self.matrix.categories[name]], np.int64)

    def _widened(self, features: NDArray[Any]) -> NDArray[np.float64]:
        inputs = np.zeros((len(features), self.schema.width))
        inputs[:, self.schema.is_numeric] = features[:, self._numeric_features]
        for at, recoding in self._recodings.items():
            name, one_hot = self.schema.features[at], inputs[:, self.schema.one_hots[at]]
            rows = np.flatnonzero(~np.isnan(features[:, at]))
            stored = features[rows, at]
            if ((stored < 0) | (stored >= len(recoding)) | (stored != np.round(stored))).any():
                raise ValueError(f"{quoted(name)} has a value that is the code of none of its categories")
            stored = stored.astype(np.int64)
            is_known = recoding[stored] != _UNKNOWN
            for code in np.unique(stored[~is_known]).tolist():
                self.unknown_categories.add(f"{name}={self.matrix.categories[name][code]}")
            one_hot[rows[is_known], recoding[stored[is_known]]] = 1
            one_hot[~one_hot.any(axis=1)] = np.nan
        return inputs


def _as_slice(numbers: NDArray[np.int64]) -> slice | NDArray[np.int64]:
    """A slice where one can say it, since that picks columns without a copy."""
    return slice(numbers[0], numbers[-1] + 1) if (np.diff(numbers) == 1).all() else numbers


def _refuse_other_kinds(schema: Schema, names: tuple[str, ...], matrix: Matrix) -> None:
    categories = matrix.categories
    for name in names:
        if (name in schema.vocabularies) != (name in categories):
            then, now = ("numeric", "categorical") if name in categories else ("categorical", "numeric")
            raise ValueError(
                f"{quoted(name)} was {then} in training, but is {now} here; "
                "convert this data with like= the training matrix"
            )


def _refuse_infinity(values: NDArray[Any], names: tuple[str, ...]) -> None:
    if infinite := [names[at] for at in np.flatnonzero(np.isinf(values).any(axis=0))]:
        raise ValueError(
            f"there is an infinite value in {listed(infinite)}; leave those rows or columns out with select, "
            "or convert with na_values=['inf', '-inf']"
        )
