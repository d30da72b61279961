"""What ridge and the elastic net share: `fit`, which chooses the method and the alpha, and the fitted line."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mmapmatrix._base import Array, Floats, Kind, config, counted, machine, notify, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._features.input_encoder import require_weight
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._table.frames import is_frame
from mmapmatrix.regress._base import Regressor
from mmapmatrix.regress._choice import Choice, tell_of_edge
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._faults import CANNOT_SQUARE, report_skipped
from mmapmatrix.regress._tables import opened

if TYPE_CHECKING:  # the solvers are imported by the first fit, which a program that only predicts never makes
    from mmapmatrix._view.splits import Folding
    from mmapmatrix.regress._columns import Columns
    from mmapmatrix.regress._factors import Factor
    from mmapmatrix.regress._summarizing import Summaries

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Line:
    """What a fit learned."""

    means: Floats
    """Of the inputs, then the targets."""
    coefficients: Floats
    """A row for each input, a column for each target."""
    choice: Choice
    more: dict[str, Array] = field(default_factory=dict)


class LinearModel(Regressor):
    """A subclass fits from summaries of the rows, and from blocks of columns where those are the more."""

    alpha: Any
    fit_intercept: bool

    coef_: Floats
    coef_names_: tuple[str, ...]
    """The features, with "name=category" for each category of a categorical one."""
    intercept_: Any
    alpha_: float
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

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: The values to predict, in the order of the rows, in place of `target`.
            target: The name or position of the column to predict, or a list of them.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            cv: The folds that each alpha is tested on: a count, `matrix.folds(...)`, a splitter of
                scikit-learn's, or `(train, valid)` pairs. With several alphas, by default 5.
            client: A `distributed.Client`, whose workers then read the rows.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor([0, 1e6]).fit("homes.npy", target="price", features=["area"], cv=4)
        >>> model.n_samples_seen_, model.alpha_, model.mse_path_.shape
        (4, 0.0, (2, 4))
        """
        from mmapmatrix.regress._cluster import require_client
        from mmapmatrix.regress._factors import one_blas_thread
        from mmapmatrix.regress._folds import folding_for

        alphas, progress = self._checked_settings(), checked_progress(progress)
        boolean(self.fit_intercept, "fit_intercept")
        if client is not None:
            require_client(client)
        matrix = opened(matrix)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight)
        view, inputs = examples.view, examples.inputs
        if not len(view):
            report_skipped(inputs.targets, 0, 0, "the fit")
        has_choice = alphas is None or len(alphas) > 1
        frame_index = matrix.index if is_frame(matrix) else None
        folding = folding_for(DEFAULT_FOLDS if cv is None and has_choice else cv, view, frame_index)

        with one_blas_thread(min(len(view), inputs.width)):
            line, rows = self._fit_by_shape(examples, folding, alphas, client, progress)
        self._keep(line, inputs, rows, len(view) - rows)
        self._tell_of_edge(line)
        return self

    def _tell_of_edge(self, line: Line) -> None:
        tell_of_edge(line.choice, bool(line.coefficients.any()))

    def _fit_by_shape(
        self, examples: Examples, folding: Folding, alphas: Floats | None, client: Any, progress: bool | None
    ) -> tuple[Line, int]:
        """The line, and how many rows have a target."""
        from mmapmatrix.regress._cluster import summarize_on_cluster
        from mmapmatrix.regress._columns import Columns
        from mmapmatrix.regress._summarizing import summarize, summary_bytes

        view, inputs = examples.view, examples.inputs
        for_rows, for_columns = summary_bytes(examples, folding), self._column_bytes(examples, folding)
        can_summarize, is_wide = (
            machine.fits_in_memory(for_rows),
            inputs.width > max(len(view), config.LEAST_WIDE_INPUTS),
        )
        by_columns = is_wide or (not can_summarize and for_columns < for_rows)
        _require_room(for_columns if by_columns else for_rows, examples)
        if by_columns:
            if client is not None:
                notify(
                    Kind.FITTED_HERE,
                    "a wide matrix is fitted by its columns, in this process and not on the cluster",
                )
            columns = Columns(examples, folding, bool(self.fit_intercept), progress)
            if (line := self._fit_columns(columns, alphas, can_summarize)) is not None:
                return line, columns.rows_with_target
        if client is None:
            summaries = summarize(examples, folding, progress)
        else:
            summaries = summarize_on_cluster(client, examples, folding, progress)
        if not by_columns:
            report_skipped(inputs.targets, len(view), summaries.rows, "the fit")
        require_weight(summaries.rows, len(summaries.parts))
        return self._fit_summaries(examples, summaries, folding, alphas), summaries.rows

    @abstractmethod
    def _checked_settings(self) -> Floats | None:
        """Gives the alphas, or None if the data is to choose them."""

    @abstractmethod
    def _fit_summaries(
        self, examples: Examples, summaries: Summaries, folding: Folding, alphas: Any
    ) -> Line: ...

    @abstractmethod
    def _fit_columns(self, columns: Columns, alphas: Any, can_summarize: bool) -> Line | None:
        """None if that would lose accuracy, and summaries can serve instead."""

    @abstractmethod
    def _column_bytes(self, examples: Examples, folding: Folding) -> int:
        """The least memory that `_fit_columns` needs."""

    def _cross_validate(
        self,
        summaries: Summaries,
        folding: Folding,
        inputs: Inputs,
        alphas: Floats,
        path: Callable[[Factor], Floats],
    ) -> Choice:
        """`path` gives the coefficients for each alpha, from a fold's training rows."""
        errors, width = np.empty((len(alphas), len(folding))), inputs.width
        for fold, (train, valid) in enumerate(summaries.folds(folding)):
            coefficients, means = path(train), train.means
            for group in inputs.one_hots.values():  # a category that training never saw counts as missing
                unseen = group.start + np.flatnonzero(means[group] == 0)
                coefficients[:, unseen] = (means[group] @ coefficients[:, group])[:, np.newaxis]
            rows = valid.about(means if self.fit_intercept else 0.0)
            misses = rows[:, :width] @ coefficients - rows[:, width:]
            errors[:, fold] = np.square(misses).sum(axis=1).mean(axis=1) / valid.weight
        return Choice(alphas, errors)

    def _keep(self, line: Line, inputs: Inputs, seen: int, skipped: int) -> None:
        means, choice = line.means, line.choice
        intercepts = means[inputs.width :] - means[: inputs.width] @ line.coefficients
        learned = {"coef": line.coefficients.T, "intercept": intercepts * bool(self.fit_intercept) + 0.0}
        if not all(np.isfinite(values).all() for values in (*learned.values(), choice.errors)):
            raise ValueError(CANNOT_SQUARE)
        self._remember(inputs, means, seen, skipped)
        self._restore({**learned, "alphas": choice.alphas, "mse_path": choice.errors, **line.more})

    def _predict_batch(self, inputs: Array) -> Floats:
        predictions: Floats = inputs.astype(np.float64, copy=False) @ np.atleast_2d(self.coef_).T
        predictions += self.intercept_
        return predictions

    def _arrays(self) -> dict[str, Array]:
        learned = {"coef": np.atleast_2d(self.coef_), "intercept": np.atleast_1d(self.intercept_)}
        return learned | (
            {"alphas": self.alphas_, "mse_path": self.mse_path_} if hasattr(self, "alphas_") else {}
        )

    def _restore(self, arrays: dict[str, Array]) -> None:
        schema = self._schema
        targets = () if schema.has_one_target else (len(schema.targets),)
        self.coef_ = np.ascontiguousarray(arrays["coef"]).reshape(*targets, schema.width)
        self.intercept_ = arrays["intercept"].reshape(targets)[()]
        self.coef_names_ = schema.input_names
        if "alphas" not in arrays:  # a file from before there were folds
            arrays = {"alphas": np.array([self.alpha], np.float64), "mse_path": np.empty((1, 0))}
        self.alphas_, errors = arrays["alphas"], arrays["mse_path"]
        self.mse_path_ = errors.reshape(len(self.alphas_), errors.shape[1])
        self.alpha_ = Choice(self.alphas_, self.mse_path_).alpha


def checked_alphas(alpha: Any, wanted: str, allows_zero: bool) -> Floats:
    """`wanted` says in words what one may be."""
    given = np.atleast_1d(np.asarray(alpha, object))
    is_number = [not isinstance(each, str) and hasattr(each, "__float__") for each in given.flat]
    if given.ndim == 1 and len(given) and all(is_number):
        alphas = given.astype(np.float64)
        if ((alphas > 0) | (allows_zero & (alphas == 0))).all() and alphas.max() < math.inf:
            return alphas
    raise ValueError(f"alpha is {wanted}, not {alpha!r}")


def _require_room(size: int, examples: Examples) -> None:
    require_memory(
        size,
        f"an exact fit of {counted(len(examples.view), 'row')} and {counted(examples.inputs.width, 'feature')}",
        "choose fewer with features (--features), or fewer folds, or use MLPRegressor (--model mlp)",
    )
