"""From a view's rows to a regressor's inputs: the Encoder's `x`, with its categories widened to one-hot."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Kind, Mask, listed, notify, tuning
from mmapmatrix._features.columns import require_same_kinds
from mmapmatrix._features.encoder import Encoder
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._features.spec import Spec
from mmapmatrix._matrix.keys import column_positions
from mmapmatrix._matrix.scan import even_edges, scan
from mmapmatrix._matrix.view import View
from mmapmatrix._table.categories import UNSEEN, recode, require_codes
from mmapmatrix._table.moments import Moments, Stats

Result = TypeVar("Result")


class InputEncoder:
    """Matches columns and categories by name. Thread-safe.

    `means` and `scales` are those of training, for each input. With `means`, a missing value takes its mean,
    and so does a category that training never saw. With `scales` too, the inputs are standardized.
    """

    def __init__(
        self,
        inputs: Inputs,
        view: View,
        means: Floats | None = None,
        scales: Floats | None = None,
        *,
        targets: bool = True,
        dtype: str = "float64",
    ) -> None:
        if view.dtype.kind == "c":
            raise ValueError("a regressor takes real numbers, and this matrix is complex")
        self.inputs, self.view, self._means = inputs, view, means
        self._names = inputs.features + (inputs.targets if targets else ())
        self._places = column_positions(self._names, view.by_name, view.shape[1])
        require_same_kinds(self._names, inputs.vocabularies, view)
        self.unknown_categories: set[str] = set()

        def by_feature(values: Floats | None, for_codes: float) -> list[float] | None:
            """Codes go through the Encoder as they are, since `widen` needs them."""
            if values is None or scales is None:
                return None
            chosen = np.full(len(inputs.features), for_codes)
            numeric = np.delete(np.arange(len(chosen)), list(inputs.one_hots))
            chosen[numeric] = values[inputs.starts[numeric]]
            return list(np.nan_to_num(chosen, nan=np.nan, posinf=0))

        self.spec = Spec(
            features=list(inputs.features),
            target=list(inputs.targets) if targets else None,
            dtype=dtype,
            target_dtype="float64",
            categories={name: list(view.categories[name]) for name in inputs.vocabularies},
            fill=by_feature(means, np.nan),
            mean=by_feature(means, 0.0),
            scale=by_feature(scales, 1.0),
        )
        self._encoder = Encoder(view, self.spec)
        self.one_hots = {at: self._one_hot(at, means, scales) for at in inputs.one_hots}

    def split(self, run: View) -> tuple[Array, Floats]:
        """The inputs and targets of some of the view's rows, less those that lack a target."""
        features, *rest = self._encoder.encode(run)
        targets = rest[0].astype(np.float64) if rest else np.empty((len(run), 0))
        if not np.isfinite(targets).all():
            _refuse_infinity(np.isinf(targets), self.inputs.targets)
            is_kept = ~np.isnan(targets).any(axis=1)
            features, targets = features[is_kept], targets[is_kept]
        features = features.astype(np.float64, copy=False) if self.one_hots else features
        for at, (rows, table) in self.one_hots.items():
            self._note_unknown(self.inputs.features[at], features[:, at], rows[:-1] == len(table) - 1)
        values = widen(features, self.one_hots, np)
        means = self._means
        return values if means is None else self.filled(values, lambda: means[: self.inputs.width]), targets

    def filled(self, values: Array, means: Callable[[], Floats]) -> Array:
        """`means` is called only if a value is missing, since a fit may need a scan to find them."""
        if np.isfinite(values).all():
            return values
        # Where the Encoder has filled and scaled, a NaN is an infinity times 0.
        _refuse_infinity(
            ~np.isfinite(values) if self.spec.fill else np.isinf(values), self.inputs.input_names
        )
        return np.where(np.isnan(values), means(), values)

    def scan(
        self, work: Callable[[View], Result], doing: str, progress: bool | None, least_rows: int = 1
    ) -> Generator[Result, None, None]:
        """A scan in runs whose inputs take a bounded amount of memory."""
        width = max(int(np.ptp(self._places)) + 1, self.inputs.width)
        step = max(tuning.FIT_BATCH_CELLS // width, least_rows, 1)
        threads = max(tuning.FIT_CELLS_IN_FLIGHT // (step * width), 1)
        view, edges = self.view, even_edges(self.view, step)
        return scan(view, work, edges=edges, threads=threads, doing=doing, progress=progress, uses_blas=True)

    def measure(self, progress: bool | None) -> Stats:
        """The statistics of the inputs and then the targets, over the rows that have a target."""
        inputs, names = self.inputs, self.inputs.input_names + self.inputs.targets
        if not inputs.vocabularies and (known := self.view.known_moments) is not None:
            stats = known.pick(self._places).to_stats(names)
            if not stats.missing[inputs.width :].any() and not np.isinf([stats.min, stats.max]).any():
                return stats

        parts = self.scan(lambda run: Moments.of(np.hstack(self.split(run))), "measuring", progress)
        with closing(parts):
            stats = Moments.merged(len(names), parts).to_stats(names)
        _refuse_infinity(np.isinf([stats.min, stats.max]), names)
        return stats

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


def _refuse_infinity(is_infinite: Mask, names: tuple[str, ...]) -> None:
    if infinite := [names[at] for at in np.flatnonzero(is_infinite.any(axis=0))]:
        raise ValueError(
            f"there is an infinite value in {listed(infinite)}; leave those rows or columns out with select, "
            "or convert with na_values=['inf', '-inf']"
        )
