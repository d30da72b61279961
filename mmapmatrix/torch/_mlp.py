"""`MLPRegressor`."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array, Floats, at_least, counted, listed, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._features.input_encoder import Measures
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view.splits import split_rows, tell_of_overlap
from mmapmatrix.regress._base import Regressor, errors_of
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._faults import report_skipped
from mmapmatrix.regress._tables import is_array, is_stored, opened, outline_of
from mmapmatrix.torch._mlp_batches import Batches, Place, Scaling
from mmapmatrix.torch._mlp_training import Trainer

_ACTIVATIONS_AT_A_TIME = 1 << 18
_BYTES_A_WEIGHT = 24  # with its gradient, Adam's two moments, the best so far, and DDP's copy
_EPOCHS_TO_SLOW_DOWN = 3


class MLPRegressor(Regressor):
    """A small ReLU network, trained with Adam through `Loader` on standardized features and targets.

    It trains on a CUDA or MPS device if there is one, and with DDP under `torchrun`; it predicts on the CPU.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        alpha: The L2 penalty on the weights.
        batch_size: On each rank. "auto" grows with the rows, from 32 to 1,024.
        learning_rate_init: Halved after every three epochs without improvement.
        max_iter: The most epochs.
        early_stopping: Stop once the validation loss no longer improves, and keep the best weights.
        validation_fraction: The share of the rows to hold out for that, unless `fit` is given `valid`.
        n_iter_no_change: How many epochs without improvement end the training.
        tol: The share of the best loss that counts as an improvement.
        random_state: Seeds the split, the initial weights and the order of the rows.

    >>> from mmapmatrix.torch import MLPRegressor
    >>> model = MLPRegressor(8, max_iter=2, early_stopping=False).fit("homes.npy", target="price")
    >>> model.predict("homes.npy").shape
    (4,)
    """

    _KIND = "MLPRegressor"

    coefs_: list[NDArray[np.float32]]
    intercepts_: list[NDArray[np.float32]]
    loss_curve_: list[float]
    """Each epoch's mean squared error on the standardized targets."""
    validation_scores_: list[float]
    """Each epoch's R² on the validation rows."""
    n_iter_: int
    _scales: Floats

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (128, 128),
        *,
        alpha: float = 1e-4,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate_init: float = 2e-3,
        max_iter: int = 100,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-3,
        random_state: int = 0,
    ) -> None:
        # scikit-learn's `clone` gives back the tuple that it found here, and checks that the very same is kept.
        sizes: Any = hidden_layer_sizes
        is_plain = type(sizes) is tuple and all(type(size) is int for size in sizes)
        self.hidden_layer_sizes: tuple[int, ...] = sizes if is_plain else _as_tuple(sizes)
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.random_state = random_state

    def fit(
        self,
        matrix: Any,
        y: Any = None,
        *,
        target: Any = None,
        features: Any = None,
        exclude: Any = None,
        sample_weight: Any = None,
        valid: Any = None,
        device: Any = None,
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
            valid: Rows to validate on, in place of a held-out share of `matrix`. They have its target, or are
                a pair `(X, y)`. They are weighted if `sample_weight` names a column that they have.
            device: Where to train. By default this rank's CUDA device, or else MPS, or else the CPU.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.torch import MLPRegressor
        >>> model = MLPRegressor(8, max_iter=2, early_stopping=False).fit("homes.npy", target="price")
        >>> model.n_iter_
        2
        """
        self._check_settings()
        progress = checked_progress(progress)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight)
        view, schema = examples.view, examples.inputs
        sizes = self._layer_sizes(schema)
        weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
        remedy = "choose fewer features, or smaller hidden_layer_sizes"
        require_memory(_BYTES_A_WEIGHT * weights, f"training {weights:,} weights", remedy)
        place = Place.find(device)
        progress = progress if place.rank == 0 else False

        train, held_out = examples, None
        if valid is not None:
            held_out = self._given_rows(valid, schema, examples.weight if is_scalar(sample_weight) else None)
            tell_of_overlap(view, held_out.view)
        elif self.early_stopping:
            share = self.validation_fraction
            parts = split_rows(view.rows, (1 - share, share), self.random_state, random=True)
            train, held_out = (replace(examples, view=view.with_rows(rows)) for rows in parts)
        validation = None if held_out is None else held_out.encoder().measure(progress)
        measures = train.encoder().measure(progress)
        seen, validated = measures.rows, 0 if validation is None else validation.rows
        used = seen + validated * (valid is None)
        report_skipped(schema.targets, len(view), used, "the fit")
        if validation is not None and not (seen and validated):
            raise ValueError(
                f"{listed(schema.targets)} is there in {counted(seen, 'row')} to train on and {validated:,} to "
                "validate on; give more rows, or early_stopping=False without valid"
            )

        scaling = Scaling.of(schema, measures)
        size = min(max(len(train.view) // (128 * place.world_size), 32), 1024)
        size = size if self.batch_size == "auto" else self.batch_size
        trainer = Trainer(sizes, place, self.learning_rate_init, 2 * self.alpha / size, self.random_state)
        batches = Batches(schema, scaling, place, size, self.random_state)
        learned = self._train(trainer, batches, train, held_out, validation, progress)
        self._remember(schema, scaling.means, seen, len(view) - used)
        self._restore({"scales": scaling.scales, **learned})
        return self

    def _given_rows(self, valid: Any, schema: Inputs, weight: str | None) -> Examples:
        is_pair = isinstance(valid, tuple) and len(valid) == 2 and not is_stored(valid)
        rows, truth = valid if is_pair else (valid, None)
        rows = opened(rows)
        has_weight = weight is not None and not is_array(rows) and weight in outline_of(rows).by_name
        return Examples.to_score(schema, type(self).__name__, rows, truth, weight if has_weight else None)

    def _train(
        self,
        trainer: Trainer,
        batches: Batches,
        train: Examples,
        held_out: Examples | None,
        validation: Measures | None,
        progress: bool | None,
    ) -> dict[str, Array]:
        """Every rank gets the same losses, and so takes the same decisions."""
        targets = slice(batches.schema.width, None)
        training = batches.shuffled(train)
        validating = None if held_out is None else batches.in_order(held_out)
        losses: list[float] = []
        scores: list[float] = []
        best, stale, layers = math.inf, 0, {}
        for epoch in range(1, self.max_iter + 1):
            status = f"epoch {epoch}" + (f", validation R² {scores[-1]:.4f}" if scores else "")
            loss = float(trainer.train_epoch(training, status, progress).mean())
            losses.append(loss)
            if validating is not None and validation is not None:
                squared = trainer.evaluate(validating)
                variance = (validation.stats.std[targets] / batches.scaling.scales[targets]) ** 2
                scores.append(float(errors_of(squared, variance).r2.mean()))
                loss = float(squared.mean())
            if not math.isfinite(loss + losses[-1]):
                raise ValueError(f"the loss is not finite in epoch {epoch}; lower learning_rate_init")
            stale = 0 if loss < best * (1 - self.tol) else stale + 1
            if loss < best or not self.early_stopping:
                best, layers = min(loss, best), trainer.layers()
            if self.early_stopping and stale >= self.n_iter_no_change:
                break
            if stale and stale % _EPOCHS_TO_SLOW_DOWN == 0:
                trainer.halve_learning_rate()
        return {"loss_curve": np.array(losses), "validation_scores": np.array(scores), **layers}

    def _check_settings(self) -> None:
        for size in _as_tuple(self.hidden_layer_sizes):
            at_least(1, size, "each of hidden_layer_sizes")
        if self.batch_size != "auto":
            at_least(1, self.batch_size, "batch_size")
        boolean(self.early_stopping, "early_stopping")
        at_least(1, self.max_iter, "max_iter")
        at_least(1, self.n_iter_no_change, "n_iter_no_change")
        at_least(0, self.random_state, "random_state")
        for name, is_valid, wanted in (
            ("alpha", 0 <= self.alpha < math.inf, "finite and 0 or more"),
            ("learning_rate_init", 0 < self.learning_rate_init < math.inf, "finite and above 0"),
            ("validation_fraction", 0 < self.validation_fraction < 1, "between 0 and 1"),
            ("tol", 0 <= self.tol < 1, "from 0 to below 1"),
        ):
            if not is_valid:
                raise ValueError(f"{name} is {wanted}, not {getattr(self, name)}")

    def _layer_sizes(self, schema: Inputs) -> list[int]:
        return [schema.width, *_as_tuple(self.hidden_layer_sizes), len(schema.targets)]

    def _predict_batch(self, inputs: Array) -> Floats:
        width, scales = self._schema.width, self._scales
        step = max(_ACTIVATIONS_AT_A_TIME // max(map(len, self.intercepts_)), 1)
        predictions = np.empty((len(inputs), len(self._schema.targets)))
        for start in range(0, len(inputs), step):
            values = inputs[start : start + step]
            for layer, (weights, biases) in enumerate(zip(self.coefs_, self.intercepts_, strict=True)):
                values = (np.maximum(values, 0) if layer else values) @ weights + biases
            predictions[start : start + step] = values * scales[width:] + self._means[width:]
        return predictions

    def _arrays(self) -> dict[str, Array]:
        return {
            "scales": self._scales,
            "loss_curve": np.array(self.loss_curve_),
            "validation_scores": np.array(self.validation_scores_),
            **{f"coef_{layer}": weights for layer, weights in enumerate(self.coefs_)},
            **{f"intercept_{layer}": biases for layer, biases in enumerate(self.intercepts_)},
        }

    def _restore(self, arrays: dict[str, Array]) -> None:
        # Not from `hidden_layer_sizes`, which `set_params` may have changed since the fit.
        layers = sum(name.startswith("intercept_") for name in arrays)
        hidden = [arrays[f"intercept_{layer}"].size for layer in range(layers - 1)]
        shapes = list(enumerate(itertools.pairwise([self._schema.width, *hidden, len(self._schema.targets)])))
        self.coefs_ = [arrays[f"coef_{layer}"].reshape(shape) for layer, shape in shapes]
        self.intercepts_ = [arrays[f"intercept_{layer}"].reshape(shape[1]) for layer, shape in shapes]
        self._scales = arrays["scales"].reshape(self._means.shape)
        self.loss_curve_ = arrays["loss_curve"].tolist()
        self.validation_scores_ = arrays["validation_scores"].tolist()
        self.n_iter_ = len(self.loss_curve_)


def _as_tuple(sizes: Any) -> tuple[int, ...]:
    return tuple(np.atleast_1d(sizes).tolist())
