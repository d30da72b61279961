"""What both regressors share: predicting, scoring, saving and loading."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open as open_matrix
from mmapmatrix._memory import require_memory
from mmapmatrix._messages import counted, listed, notify
from mmapmatrix._stats import Moments
from mmapmatrix.errors import FormatError
from mmapmatrix.regress._encoding import Encoder
from mmapmatrix.regress._model_file import ModelFile
from mmapmatrix.regress._output import write_predictions
from mmapmatrix.regress._schema import Schema

Floats = NDArray[np.float64]
Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Errors:
    """One value a target."""

    rmse: Floats
    r2: Floats


@dataclass(frozen=True)
class Evaluation:
    rows: int
    model: Errors
    baseline: Errors
    """Of always predicting the training mean."""


class Regressor(ABC):
    """Fitted attributes end in an underscore, as in scikit-learn."""

    _KIND: ClassVar[str]

    feature_names_in_: tuple[str, ...]
    n_features_in_: int
    n_samples_seen_: int
    n_samples_skipped_: int
    """Training rows that were left out for a missing target."""

    _schema: Schema
    _means: Floats
    """The training means of the inputs, then of the targets."""

    @overload
    def predict(self, matrix: Matrix | Path, *, progress: bool | None = None) -> Floats: ...

    @overload
    def predict(
        self, matrix: Matrix | Path, *, out: Path, overwrite: bool = False, progress: bool | None = None
    ) -> Matrix | None: ...

    def predict(
        self,
        matrix: Matrix | Path,
        *,
        out: Path | None = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Floats | Matrix | None:
        """A float64 prediction for every row, with columns and categories matched by name.

        With `out`, they stream to a `.npy`, `.h5` or `.csv` file with the row labels, and the result is
        that file as a `Matrix`, or None for CSV.
        """
        encoder = self._encoder(matrix, targets=False)
        rows, targets = len(encoder.matrix), self._schema.targets

        def blocks() -> Generator[Floats, None, None]:
            yield from encoder.map_blocks(
                lambda rows: self._apply(encoder, encoder.split(rows)[0]), "predicting", progress
            )
            encoder.report_unknown_categories()

        if out is not None:
            with closing(blocks()) as stream:  # or a failed write would leave the threads waiting
                return write_predictions(stream, encoder.matrix, targets, os.path.expanduser(out), overwrite)
        require_memory(
            8 * rows * len(targets), f"predicting {rows:,} rows", "stream them to a file with out="
        )
        predictions, done = np.empty((rows, len(targets))), 0
        for block in blocks():
            predictions[done : done + len(block)] = block
            done += len(block)
        return predictions[:, 0] if self._schema.has_one_target else predictions

    def score(self, matrix: Matrix | Path, *, progress: bool | None = None) -> float:
        """R² over the rows that have a target; with several targets, their average."""
        return float(self._evaluate(matrix, progress).model.r2.mean())

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Write the fitted model to one versioned file, with no pickle in it."""
        self._require_fitted()
        description = {
            "settings": {name: np.asarray(value).tolist() for name, value in self._settings().items()},
            "schema": asdict(self._schema),
            "rows": [self.n_samples_seen_, self.n_samples_skipped_],
        }
        arrays = {"means": self._means, **self._arrays()}
        ModelFile(self._KIND, description, arrays).write(os.path.expanduser(path), overwrite)

    @classmethod
    def load(cls, path: Path) -> Self:
        """The model that `save` wrote."""
        path = os.path.expanduser(path)
        file = ModelFile.read(path)
        if file.kind != cls._KIND:
            raise FormatError(f"{path} holds a model of class {file.kind}; use {file.kind}.load")
        try:
            model = cls(**file.description["settings"])
            schema = Schema.from_json(file.description["schema"])
            means = file.arrays["means"].reshape(schema.width + len(schema.targets))
            model._remember(schema, means, *file.description["rows"])
            model._restore(file.arrays)
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise FormatError(f"{path} is damaged: its parts do not fit together ({error})") from error
        return model

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{key}={value!r}" for key, value in self._settings().items() if value != defaults[key].default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    @abstractmethod
    def _predict_block(self, inputs: NDArray[Any]) -> Floats:
        """A column a target, from finite inputs. Called from many threads."""

    @abstractmethod
    def _arrays(self) -> dict[str, NDArray[Any]]:
        """What was learned."""

    @abstractmethod
    def _restore(self, arrays: dict[str, NDArray[Any]]) -> None:
        """Take back what `_arrays` gave."""

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _remember(self, schema: Schema, means: Floats, seen: int, skipped: int) -> None:
        self._schema, self._means = schema, means
        self.feature_names_in_, self.n_features_in_ = schema.features, len(schema.features)
        self.n_samples_seen_, self.n_samples_skipped_ = seen, skipped

    def _require_fitted(self) -> None:
        if not hasattr(self, "_schema"):
            raise ValueError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _encoder(self, matrix: Matrix | Path, targets: bool) -> Encoder:
        self._require_fitted()
        return Encoder(self._schema, as_matrix(matrix), self._means, targets)

    def _apply(self, encoder: Encoder, inputs: NDArray[Any]) -> Floats:
        return self._predict_block(encoder.filled(inputs, lambda: self._means[: self._schema.width]))

    def _evaluate(self, matrix: Matrix | Path, progress: bool | None) -> Evaluation:
        encoder = self._encoder(matrix, targets=True)
        names = self._schema.targets

        def measure(rows: NDArray[Any]) -> tuple[Moments, Floats]:
            inputs, targets = encoder.split(rows)
            return Moments.of(targets), np.square(self._apply(encoder, inputs) - targets).sum(axis=0)

        moments, squared_error = Moments.empty(len(names)), np.zeros(len(names))
        for block_moments, block_error in encoder.map_blocks(measure, "scoring", progress):
            moments.merge(block_moments)
            squared_error += block_error
        report_skipped(self._schema, len(encoder.matrix), moments.rows, "the score")
        encoder.report_unknown_categories()
        stats = moments.to_stats(names)
        variance = stats.std**2
        of_the_mean = variance + (stats.mean - self._means[self._schema.width :]) ** 2
        return Evaluation(
            moments.rows, errors_of(squared_error / moments.rows, variance), errors_of(of_the_mean, variance)
        )


def as_matrix(source: Matrix | Path) -> Matrix:
    if isinstance(source, Matrix):
        return source
    if isinstance(source, str | os.PathLike):
        return open_matrix(source)
    raise TypeError(
        f"a regressor takes a Matrix or a path, not {type(source).__name__}; m[rows] is an array, "
        "and m.select(rows) is a Matrix"
    )


def report_skipped(schema: Schema, rows: int, used: int, purpose: str) -> None:
    """Count the rows that had no target, and refuse to go on if no row had one."""
    targets = listed(schema.targets)
    if not used:
        cause = f"{targets} is missing in all of them" if rows else "the matrix is empty"
        raise ValueError(f"there are no rows for {purpose}: {cause}")
    if used < rows:
        notify(f"{targets} is missing in {rows - used:,} of {counted(rows, 'row')}, left out of {purpose}")


def errors_of(mean_squared: Floats, variance: Floats) -> Errors:
    # A constant target scores 1 if it is hit and 0 if not, as in scikit-learn.
    unexplained = np.divide(mean_squared, variance, out=np.sign(mean_squared), where=variance > 0)
    return Errors(np.sqrt(mean_squared), 1 - unexplained)
