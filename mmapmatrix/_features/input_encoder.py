"""From a view's rows to a regressor's inputs: its features, with their categories widened to one-hot."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Kind, Mask, cached_property, config, listed, notify
from mmapmatrix._features.column_reader import ColumnReader
from mmapmatrix._features.columns import require_same_kinds
from mmapmatrix._features.inputs import Inputs, by_position
from mmapmatrix._features.weighted_moments import WeightedMoments
from mmapmatrix._features.weights import require_weights
from mmapmatrix._table.categories import UNSEEN, recode, require_codes
from mmapmatrix._table.moments import Stats
from mmapmatrix._view.reduce import even_edges, scan
from mmapmatrix._view.view import View, row_number

if TYPE_CHECKING:  # only a model that standardizes needs them
    from mmapmatrix._features.encoder import Encoder
    from mmapmatrix._features.spec import Spec

Result = TypeVar("Result")


@dataclass(frozen=True)
class Batch:
    inputs: Array
    targets: Floats
    weights: Floats | None
    has_target: Mask
    """For each row. Only these rows are sure to have sound targets and weights."""

    @classmethod
    def of(
        cls, inputs: Array, outcomes: Array, names: tuple[str, ...], run: View, weight: str | None
    ) -> "Batch":
        """`outcomes` has the targets of these `names` in the rows of `run`, and then any column `weight`."""
        outcomes = outcomes.astype(np.float64)
        targets = outcomes[:, : len(names)]
        has_target: Mask = np.ones(len(outcomes), bool)
        if not np.isfinite(targets).all():
            refuse_infinity(np.isinf(targets), names)
            has_target = np.asarray(~np.isnan(targets).any(axis=1))
        weights = None
        if weight is not None:
            weights = np.ascontiguousarray(outcomes[:, -1])
            require_weights(np.where(has_target, weights, 0), weight, lambda at: row_number(run, at))
        return cls(inputs, targets, weights, has_target)

    @property
    def has_weight(self) -> Mask:
        """The rows that count."""
        return self.has_target if self.weights is None else self.has_target & (self.weights > 0)

    def only(self, is_kept: Mask) -> "Batch":
        if is_kept.all():
            return self
        weights = None if self.weights is None else self.weights[is_kept]
        return Batch(self.inputs[is_kept], self.targets[is_kept], weights, self.has_target[is_kept])


@dataclass(frozen=True)
class Measures:
    """Of the rows that have a target."""

    stats: Stats
    """Weighted: of the inputs, and then the targets."""
    rows: int
    weight: float


class InputEncoder:
    """Matches columns and categories by name. Thread-safe.

    `means` and `scales` are those of training, for each input. With `means`, a missing value takes its mean,
    and so does a category that training never saw. With `scales` too, the inputs are standardized.
    `weight` is the column of the rows' weights.
    """

    def __init__(
        self,
        inputs: Inputs,
        view: View,
        means: Floats | None = None,
        scales: Floats | None = None,
        *,
        targets: bool = True,
        weight: str | None = None,
        dtype: str = "float64",
    ) -> None:
        if view.dtype.kind == "c":
            raise ValueError("a regressor takes real numbers, and this matrix is complex")
        self.inputs, self.view, self.weight = inputs, view, weight
        self._means, self._scales, self._dtype = means, scales, dtype
        self._targets = inputs.targets if targets else ()
        self._outcomes = self._targets + (() if weight is None else (weight,))
        self.places, self.outcome_places = _places(view, inputs.features), _places(view, self._outcomes)
        if view.categories or inputs.vocabularies:
            require_same_kinds(inputs.features + self._targets, inputs.vocabularies, view)
        self.unknown_categories: set[str] = set()
        self.one_hots = {at: self._one_hot(at, means, scales) for at in inputs.one_hots}

    @cached_property
    def spec(self) -> "Spec":
        """Its `x` has the features, not yet widened, and its `y` the targets and then the weight."""
        from mmapmatrix._features.spec import Spec

        inputs = self.inputs

        def by_feature(values: Floats | None, for_codes: float) -> list[float] | None:
            """Codes go through the Encoder as they are, since `widen` needs them."""
            if values is None or self._scales is None:
                return None
            chosen = np.full(len(inputs.features), for_codes)
            numeric = np.delete(np.arange(len(chosen)), list(inputs.one_hots))
            chosen[numeric] = values[inputs.starts[numeric]]
            return list(np.nan_to_num(chosen, nan=np.nan, posinf=0))

        return Spec(
            features=list(inputs.features),
            target=list(self._outcomes) or None,
            dtype=self._dtype,
            target_dtype="float64",
            categories={name: list(self.view.categories[name]) for name in inputs.vocabularies},
            fill=by_feature(self._means, np.nan),
            mean=by_feature(self._means, 0.0),
            scale=by_feature(self._scales, 1.0),
        )

    def read(self, run: View) -> Batch:
        """Some of the view's rows. Unless they are scaled, their inputs are as stored, missing values too."""
        features, *rest = self._reader.read(run) if self._scales is None else self._encoder.encode(run)
        batch = Batch.of(
            features, rest[0] if rest else np.empty((len(run), 0)), self._targets, run, self.weight
        )
        return replace(batch, inputs=self.widened(features, 0, batch.has_target))

    def widened(self, features: Array, first: int, is_used: Mask) -> Array:
        """The inputs of consecutive features, from the one at `first`. The rows that are not used may hold anything."""
        stop = first + features.shape[1]
        one_hots = {at - first: each for at, each in self.one_hots.items() if first <= at < stop}
        if not one_hots:
            return features
        features = features.astype(np.float64)
        features[~is_used] = np.nan
        for at, (rows, table) in one_hots.items():
            self._note_unknown(self.inputs.features[first + at], features[:, at], rows[:-1] == len(table) - 1)
        inputs: Array = widen(features, one_hots, np)
        return inputs

    def complete(self, run: View) -> Batch:
        """The rows that have a target, with finite inputs. It takes the `means`."""
        batch = self.read(run)
        batch = batch.only(batch.has_target)
        if np.isfinite(values := batch.inputs).all():
            return batch
        assert self._means is not None
        # Where the Encoder has filled and scaled, a NaN is an infinity times 0.
        refuse_infinity(
            np.isinf(values) if self._scales is None else ~np.isfinite(values), self.inputs.input_names
        )
        return replace(batch, inputs=np.where(np.isnan(values), self._means[: self.inputs.width], values))

    @property
    def row_cells(self) -> int:
        """About how many values a row takes while it is read."""
        return max(len(self._reader.span), self.inputs.width + len(self._outcomes))

    def scan(
        self, work: Callable[[View], Result], doing: str, progress: bool | None
    ) -> Generator[Result, None, None]:
        """A scan in runs whose inputs take a bounded amount of memory."""
        step = max(config.FIT_BATCH_CELLS // self.row_cells, 1)
        threads = max(config.FIT_CELLS_IN_FLIGHT // (step * self.row_cells), 1)
        view, edges = self.view, even_edges(self.view, step)
        return scan(view, work, edges=edges, threads=threads, doing=doing, progress=progress, uses_blas=True)

    def measure(self, progress: bool | None) -> Measures:
        inputs, names = self.inputs, self.inputs.input_names + self.inputs.targets
        if not inputs.vocabularies and self.weight is None and (known := self.view.known_moments) is not None:
            stats = known.pick(np.append(self.places, self.outcome_places)).to_stats(names)
            if not stats.missing[inputs.width :].any() and not np.isinf([stats.min, stats.max]).any():
                return Measures(stats, len(self.view), len(self.view))

        def measure_run(run: View) -> tuple[int, WeightedMoments]:
            batch = self.read(run)
            counted = batch.only(batch.has_weight)
            values = np.hstack([counted.inputs, counted.targets])
            return int(batch.has_target.sum()), WeightedMoments.of(values, counted.weights)

        rows, moments = 0, WeightedMoments.of(np.empty((0, len(names))), None)
        with closing(self.scan(measure_run, "measuring", progress)) as parts:
            for run_rows, run_moments in parts:
                rows += run_rows
                moments.merge(run_moments)
        require_weight(rows, moments.rows)
        stats = moments.to_stats(names)
        refuse_infinity(np.isinf([stats.min, stats.max]), names)
        return Measures(stats, rows, float(moments.totals[-1]))

    @cached_property
    def _reader(self) -> ColumnReader:
        return ColumnReader(self.view, [self.places, self.outcome_places])

    @cached_property
    def _encoder(self) -> "Encoder":
        from mmapmatrix._features.encoder import Encoder

        return Encoder(self.view, self.spec)

    def report_unknown_categories(self) -> None:
        if self.unknown_categories:
            names = listed(sorted(self.unknown_categories))
            outcome = "such a category is treated as missing, and takes the training mean"
            notify(Kind.UNSEEN_CATEGORIES, f"training saw no {names}; {outcome}")

    def _one_hot(self, feature: int, means: Floats | None, scales: Floats | None) -> tuple[Indices, Floats]:
        """A table with the inputs for each of the model's codes, and last for a missing one.

        It comes after the row of that table for each of the view's codes, and last for a missing one.
        """
        name, span = self.inputs.features[feature], self.inputs.one_hots[feature]
        texts = self.inputs.vocabularies[name]
        shares = np.full(len(texts), np.nan) if means is None else means[span]
        seen = {text: code for code, text in enumerate(texts) if shares[code] != 0}
        rows = np.append(recode(self.view.categories[name], seen), UNSEEN)
        table = np.vstack([np.eye(len(texts)), shares])
        rows[rows == UNSEEN] = len(texts)
        return rows, table if scales is None else (table - shares) / scales[span]

    def _note_unknown(self, name: str, codes: Array, is_unknown: Mask) -> None:
        require_codes(codes, name, len(is_unknown))
        if is_unknown.any():
            used = np.unique(codes[codes == codes]).astype(np.int64)
            texts = self.view.categories[name]
            self.unknown_categories.update(f"{name}={texts[code]}" for code in used[is_unknown[used]])


def widen(features: Any, one_hots: Mapping[int, tuple[Any, Any]], library: Any) -> Any:
    """Each categorical feature becomes a row of its table. `library` is NumPy, or torch on any device."""
    pieces, start = [], 0
    for at, (rows, table) in one_hots.items():
        codes = library.asarray(library.nan_to_num(features[:, at], nan=-1), dtype=library.int64)
        pieces += [features[:, start:at], table[rows[codes]]]
        start = at + 1
    return library.concatenate([*pieces, features[:, start:]], axis=1) if pieces else features


def _places(view: View, names: tuple[str, ...]) -> Indices:
    """Most often they are consecutive columns, which spares a wide matrix a look-up for each."""
    if not names:
        return np.empty(0, np.int64)
    first = by_position(view, names[0])
    if isinstance(first, int) and view.names[first : first + len(names)] == names:
        return np.arange(first, first + len(names))
    return view.places_of(names)


def require_weight(rows: int, rows_with_weight: int) -> None:
    if rows and not rows_with_weight:
        raise ValueError("sample_weight is zero in every row that has a target")


def refuse_infinity(is_infinite: Mask, names: tuple[str, ...]) -> None:
    if infinite := [names[at] for at in np.flatnonzero(is_infinite.any(axis=0))]:
        raise ValueError(
            f"there is an infinite value in {listed(infinite)}; leave those rows or columns out with select, "
            "or convert with na_values=['inf', '-inf']"
        )
