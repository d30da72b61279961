"""`MLPRegressor`: a multilayer perceptron, its training loop, and the batches that it trains on."""

from __future__ import annotations

import atexit
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn

from mmapmatrix._base import Array, Floats, at_least, counted, listed, progress_bar, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._load.encoder import OneHotTables, widen
from mmapmatrix._load.features import Spec, as_list
from mmapmatrix._load.tensors import Loader, MatrixDataset, checked_device, find_rank
from mmapmatrix._models.estimator import Regressor, errors_of
from mmapmatrix._models.examples import (
    CANNOT_SQUARE,
    Examples,
    is_array,
    is_stored,
    opened,
    outline_of,
    readers_of,
    report_skipped,
    require_few_categories,
)
from mmapmatrix._models.moments import Measures, measure_examples
from mmapmatrix._models.validation import cutting_by_time, hold_out, refuse_overlap, refuse_shared_memory
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view.splits import shard_rows
from mmapmatrix._view.time_order import time_index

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
        validation_fraction: The share of the rows to hold out for that, unless `fit` is given `valid`. With a
            time index they are the latest, and otherwise random.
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
            y: The values to predict, in place of `target`. A Series goes by its labels, and an array by position.
            target: The name or position of the column to predict, or a list of them.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            valid: Other rows to validate on, in place of a held-out share of `matrix`. They have its target, or are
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
        matrix = opened(matrix)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight)
        view, spec = examples.view, examples.spec
        require_few_categories(spec)
        sizes = self._layer_sizes(spec)
        weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
        remedy = "choose fewer features, or smaller hidden_layer_sizes"
        require_memory(_BYTES_A_WEIGHT * weights, f"training {weights:,} weights", remedy)
        place = Place.find(device)
        progress = progress if place.rank == 0 else False

        train, held_out = examples, None
        if valid is not None:
            held_out = self._given_rows(valid, spec, spec.sample_weight if is_scalar(sample_weight) else None)
            refuse_shared_memory(matrix, _rows_and_truth(valid)[0])
            refuse_overlap(view, held_out.view)
        elif self.early_stopping:
            with cutting_by_time("give the rows to stop on as valid"):
                parts = hold_out(view, self.validation_fraction, self.random_state, time_index(view) is not None)
            train, held_out = (replace(examples, view=part) for part in parts)
        validation = None if held_out is None else measure_examples(held_out.encoder(), progress)
        measures = measure_examples(train.encoder(), progress)
        seen, validated = measures.rows, 0 if validation is None else validation.rows
        used = seen + validated * (valid is None)
        report_skipped(view, spec.targets, used, "the fit")
        if validation is not None and not (seen and validated):
            raise ValueError(
                f"{listed(spec.targets)} is there in {counted(seen, 'row')} to train on and {validated:,} to "
                "validate on; give more rows, or early_stopping=False without valid"
            )

        scaling = Scaling.of(spec, measures)
        size = min(max(len(train.view) // (128 * place.world_size), 32), 1024)
        size = size if self.batch_size == "auto" else self.batch_size
        trainer = Trainer(sizes, place, self.learning_rate_init, 2 * self.alpha / size, self.random_state)
        training = _batches(train, scaling, place, size, shuffle=True, seed=self.random_state)
        validate = None
        if held_out is not None and validation is not None:
            # Each rank takes its own shard, which may be empty, since nothing waits for it step by step.
            shard = held_out.view.with_rows(shard_rows(held_out.view.rows, place.world_size, place.rank))
            batches = _batches(
                replace(held_out, view=shard), scaling, place, max(size, _VALIDATION_BATCH), world_size=1
            )
            validate = batches, (validation.stats.std / scaling.scales)[spec.width :] ** 2
        learned = self._train(trainer, training, validate, progress)
        self._remember(spec, scaling.means, seen, len(view) - used)
        self._readers = readers_of(matrix)
        self._restore({"scales": scaling.scales, **learned})
        return self

    def _given_rows(self, valid: Any, spec: Spec, weight: str | None) -> Examples:
        rows, truth = _rows_and_truth(valid)
        rows = opened(rows)
        has_weight = weight is not None and not is_array(rows) and weight in outline_of(rows).by_name
        return Examples.to_score(spec, type(self).__name__, rows, truth, weight if has_weight else None)

    def _train(
        self, trainer: Trainer, training: Batches, validate: tuple[Batches, Floats] | None, progress: bool | None
    ) -> dict[str, Array]:
        """Train until the loss stops falling. Every rank gets the same losses, and so takes the same decisions.

        `validate` has the validation rows, and the variance of each of their standardized targets.
        """
        losses: list[float] = []
        scores: list[float] = []
        best, stale, layers = math.inf, 0, {}
        for epoch in range(1, self.max_iter + 1):
            status = f"epoch {epoch}" + (f", validation R² {scores[-1]:.4f}" if scores else "")
            loss = float(trainer.train_epoch(training, status, progress).mean())
            losses.append(loss)
            if validate is not None:
                batches, variance = validate
                squared = trainer.evaluate(batches)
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

    def _layer_sizes(self, spec: Spec) -> list[int]:
        return [spec.width, *_as_tuple(self.hidden_layer_sizes), len(spec.targets)]

    def _fitted_spec(self) -> Spec:
        return _standardizing(self._spec, self._means, self._scales)

    def _predict_batch(self, inputs: Array) -> Floats:
        width, scales = self._spec.width, self._scales
        step = max(_ACTIVATIONS_AT_A_TIME // max(map(len, self.intercepts_)), 1)
        predictions = np.empty((len(inputs), len(self._spec.targets)))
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
        shapes = list(enumerate(itertools.pairwise([self._spec.width, *hidden, len(self._spec.targets)])))
        self.coefs_ = [arrays[f"coef_{layer}"].reshape(shape) for layer, shape in shapes]
        self.intercepts_ = [arrays[f"intercept_{layer}"].reshape(shape[1]) for layer, shape in shapes]
        self._scales = arrays["scales"].reshape(self._means.shape)
        self.loss_curve_ = arrays["loss_curve"].tolist()
        self.validation_scores_ = arrays["validation_scores"].tolist()
        self.n_iter_ = len(self.loss_curve_)


def _rows_and_truth(valid: Any) -> tuple[Any, Any]:
    return valid if isinstance(valid, tuple) and len(valid) == 2 and not is_stored(valid) else (valid, None)


def _as_tuple(sizes: Any) -> tuple[int, ...]:
    return tuple(np.atleast_1d(sizes).tolist())


# ---- The MLP's network and its passes, on one rank of any number.


class Trainer:
    """Trains the network. A pass returns each target's weighted mean squared error over the rows of all ranks."""

    def __init__(self, sizes: list[int], place: Place, learning_rate: float, decay: float, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):  # the caller's own random numbers stay as they were
            torch.default_generator.manual_seed(seed)
            self._layers = [nn.Linear(*shape, dtype=torch.float32) for shape in itertools.pairwise(sizes)]
        steps = [step for layer in self._layers for step in (layer, nn.ReLU())]
        self._network = nn.Sequential(*steps[:-1]).to(place.device)
        self._shared = self._network if place.world_size == 1 else nn.parallel.DistributedDataParallel(self._network)
        self._place, self._targets = place, sizes[-1]
        groups: list[dict[str, Any]] = [
            {"params": [layer.weight for layer in self._layers], "weight_decay": decay},
            {"params": [layer.bias for layer in self._layers]},
        ]
        self._optimizer = torch.optim.Adam(groups, learning_rate, fused=True)

    def train_epoch(self, batches: Batches, status: str, progress: bool | None) -> Floats:
        totals = self._zeros()
        with torch.enable_grad(), progress_bar(progress, status, len(batches), " batches") as advance:
            for step, squared in enumerate(self._squared_errors(self._shared, batches, totals), 1):
                self._optimizer.zero_grad()
                squared.mean().backward()
                self._optimizer.step()
                advance(step)
        return self._mean(totals)

    def evaluate(self, batches: Batches) -> Floats:
        totals = self._zeros()
        with torch.no_grad():
            for _ in self._squared_errors(self._network, batches, totals):
                pass
        return self._mean(totals)

    def halve_learning_rate(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] /= 2

    def layers(self) -> dict[str, Array]:
        """A copy of the weights, laid out as scikit-learn does."""
        return {
            f"{name}_{at}": values.detach().cpu().numpy().T.copy()
            for at, layer in enumerate(self._layers)
            for name, values in (("coef", layer.weight), ("intercept", layer.bias))
        }

    def _squared_errors(self, network: nn.Module, batches: Batches, totals: Tensor) -> Iterator[Tensor]:
        for inputs, targets, weights in batches:
            squared = (network(inputs) - targets).square() * weights
            totals += torch.cat([squared.detach(), weights], dim=1).sum(dim=0).to(totals.device)
            yield squared

    def _zeros(self) -> Tensor:
        """Empty sums of each target's squared errors, and of the weights.

        They stay on the device, so that no step waits.
        """
        device = "cpu" if self._place.device.type == "mps" else self._place.device  # MPS has no float64
        return torch.zeros(self._targets + 1, dtype=torch.float64, device=device)

    def _mean(self, totals: Tensor) -> Floats:
        if self._place.world_size > 1:
            torch.distributed.all_reduce(totals)
        return (totals[:-1] / totals[-1]).cpu().numpy()


# ---- What the MLP trains on: standardized, one-hot batches from a `Loader`, on this rank's device.

_VALIDATION_BATCH = 1024


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int
    world_size: int

    @classmethod
    def find(cls, device: Any) -> Place:
        """Under `torchrun`, this starts the process group if the script has not."""
        has_group = distributed.is_available() and distributed.is_initialized()
        ranks = distributed.get_world_size() if has_group else int(os.environ.get("WORLD_SIZE") or 1)
        device = _best_device(ranks) if device is None else checked_device(device)
        if ranks > 1 and device.type == "mps":
            raise ValueError("several ranks cannot train on MPS; start one process, or train on the CPU")
        if ranks > 1 and not has_group:
            if device.type == "cuda":
                device = _own_gpu() if device.index is None else device
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave_group)
        return cls(device, *find_rank(None, None))


def _best_device(ranks: int) -> torch.device:
    if torch.cuda.is_available():
        return _own_gpu()
    return torch.device("mps" if ranks == 1 and torch.backends.mps.is_available() else "cpu")


def _own_gpu() -> torch.device:
    """The GPU that the script has set, or else this rank's. A scheduler may show each rank only its own."""
    by_rank = int(os.environ.get("LOCAL_RANK") or 0) % torch.cuda.device_count()
    chosen = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return torch.device("cuda", chosen or by_rank)


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@dataclass(frozen=True)
class Scaling:
    """The network sees `(value - mean) / scale`, for each input and then each target."""

    means: Floats
    scales: Floats
    """The standard deviations. One is infinite for an input that never varies in training, which then always gives 0.
    """
    mean_weight: float
    """What the weights are divided by, so that their unit changes neither the steps nor the penalty."""

    @classmethod
    def of(cls, spec: Spec, measures: Measures) -> Scaling:
        stats = measures.stats
        varies, width = stats.min < stats.max, spec.width
        if not np.isfinite(stats.std[varies]).all() or not stats.std[varies].all():
            raise ValueError(CANNOT_SQUARE)
        input_scales = np.where(varies[:width], np.where(spec.is_numeric, stats.std[:width], 1), np.inf)
        target_scales = np.where(varies[width:], stats.std[width:], 1)
        return cls(np.nan_to_num(stats.mean), np.append(input_scales, target_scales), measures.weight / measures.rows)


def _standardizing(spec: Spec, means: Floats, scales: Floats) -> Spec:
    """`spec` with its inputs filled and scaled. The arrays are those of a `Scaling`."""
    means, scales = means[: spec.width], scales[: spec.width]
    return replace(spec, fill=means, mean=means, scale=np.where(np.isinf(scales), 0, scales))


@dataclass(frozen=True)
class Batches:
    """Each pass gives inputs, targets, and the weight of each row, which is 0 if it lacks a target."""

    loader: Loader
    one_hot_tables: OneHotTables
    """The tables that widen the categories. They are on the device, so that only the codes have to travel."""

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        return ((widen(x, self.one_hot_tables, torch), y, weights) for x, y, weights in self.loader)


def _batches(examples: Examples, scaling: Scaling, place: Place, size: int, **order: Any) -> Batches:
    """A loader of standardized rows. `order` has its arguments for shuffling and for ranks."""
    spec = examples.spec
    # A dataset would check the weights of the rows that have no target too, so they go as a last target.
    weight = as_list(spec.sample_weight)
    served = replace(
        _standardizing(spec, scaling.means, scaling.scales),
        dtype="float32",
        target=(*spec.targets, *weight),
        sample_weight=None,
        target_mean=np.append(scaling.means[spec.width :], [0.0] * len(weight)),
        target_scale=np.append(scaling.scales[spec.width :], [scaling.mean_weight] * len(weight)),
    )
    dataset = MatrixDataset.__new__(MatrixDataset)
    dataset._set_up(examples.view, served, transform=lambda batch: _weighted(len(spec.targets), *batch))
    tables = {
        at: (torch.tensor(rows, device=place.device), torch.tensor(table, dtype=torch.float32, device=place.device))
        for at, (rows, table) in dataset._encoder.one_hot_tables.items()
    }
    return Batches(Loader(dataset, size, device=place.device, **order), tables)


def _weighted(target_count: int, features: Tensor, outcomes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give rows without a target no weight. Dropping them could leave a rank without its batch."""
    targets, given = outcomes.tensor_split([target_count], dim=1)
    has_targets = ~targets.isnan().any(dim=1, keepdim=True)
    weights = torch.where(has_targets, given, 0) if given.shape[1] else has_targets
    is_used = weights > 0  # any other row was never checked, and an infinity in it would spread through a weight of 0
    return torch.where(is_used, features, 0), torch.where(is_used, targets, 0).float(), weights.float()
