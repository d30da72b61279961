"""`MLPRegressor` and `MLPClassifier`: their settings, what a fit keeps, and how that predicts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray

from mmapmatrix._base import Array, Floats, at_least
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._load.encoder import warn_of_unseen
from mmapmatrix._load.features import Spec
from mmapmatrix._models.classifier import Classifier, class_values, classes_found, classes_to_score, examples_of_classes
from mmapmatrix._models.design import CodedEncoder
from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import Examples, is_array, is_stored, opened, outline_of, readers_of
from mmapmatrix._models.gram import Layout
from mmapmatrix._models.network_batches import standardizing
from mmapmatrix._models.network_devices import Place
from mmapmatrix._models.network_fit import Rows, class_weights, fit_network
from mmapmatrix._models.network_inputs import Bins, level_starts
from mmapmatrix._models.network_predicting import Embeddings, Forward
from mmapmatrix._models.validation import refuse_overlap, refuse_shared_memory
from mmapmatrix._store.rows import is_scalar

_FORMAT_VERSION = 3


class Network(Regressor):
    """What the regressor and the classifier share."""

    embedding_size = 0  # what a model has that was pickled before there were embeddings

    coefs_: list[NDArray[np.float32]]
    intercepts_: list[NDArray[np.float32]]
    embeddings_: dict[str, Array] | None = None
    """The arrays that a model's file has for the embeddings, by their names there. None in a plain network."""
    loss_curve_: list[float]
    """Each round's mean loss: the squared error of the standardized targets, or the log loss."""
    validation_scores_: list[float]
    """After each round, the share of the validation rows' loss that the features explain: R², or D² for classes."""
    n_iter_: int
    """The epochs that were begun."""
    _scales: Floats
    _device = torch.device("cpu")
    _forward: Forward | None = None

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (128, 128),
        *,
        embedding_size: int = 8,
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
        self.embedding_size = embedding_size
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.random_state = random_state

    def _given_rows(
        self, matrix: Any, examples: Examples, valid: Any, sample_weight: Any, to_score: Callable[..., Examples]
    ) -> Examples:
        """`valid` as examples. `to_score` takes a table, its true values and its column of weights."""
        is_pair = isinstance(valid, tuple) and len(valid) == 2 and not is_stored(valid)
        given, truth = valid if is_pair else (valid, None)
        rows, weight = opened(given), examples.spec.sample_weight if is_scalar(sample_weight) else None
        has_weight = weight is not None and not is_array(rows) and weight in outline_of(rows).by_name
        held_out = to_score(rows, truth, weight if has_weight else None)
        refuse_shared_memory(matrix, given)
        refuse_overlap(examples.view, held_out.view)
        return held_out

    def _fit(
        self, matrix: Any, rows: Rows, valid: Rows | None, place: Place, progress: bool | None
    ) -> dict[str, Array]:
        """Train, and note the columns. It gives the arrays for `_restore`."""
        fit = fit_network(self, _as_tuple(self.hidden_layer_sizes), rows, valid, place, progress)
        self._remember(rows.examples.spec, fit.means, fit.seen, fit.skipped)
        self._readers, self._device = readers_of(matrix), place.device
        return fit.arrays

    def _check_settings(self) -> None:
        for size in _as_tuple(self.hidden_layer_sizes):
            at_least(1, size, "each of hidden_layer_sizes")
        at_least(0, self.embedding_size, "embedding_size")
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

    def _format_version(self) -> int:
        return _FORMAT_VERSION if self._spec.knows_conventions else 1

    def _fitted_spec(self) -> Spec:
        if self.embeddings_ is None:
            return standardizing(self._spec, self._means, self._scales)
        return super()._fitted_spec()

    def _encoder(self, examples: Examples) -> Any:
        return examples.encoder() if self.embeddings_ is None else CodedEncoder(examples.view, examples.spec)

    def _warn_of_unseen(self, encoder: Any) -> None:
        warn_of_unseen(sorted(encoder.unseen), ", and takes the training mean" * (self.embeddings_ is None))

    def _outputs(self, rows: Any) -> Floats:
        """What the last layer gives."""
        if self._forward is None or not self._forward.is_of(self.coefs_, self.intercepts_):  # unpickled, or edited
            self._forward = Forward(self.coefs_, self.intercepts_, self._embeddings(), self._device)
        return self._forward(rows)

    def _embeddings(self) -> Embeddings | None:
        if (arrays := self.embeddings_) is None:
            return None
        layout = Layout.of(self._spec)
        has_gaps = arrays["has_gaps"].astype(bool).reshape(len(layout.numeric))
        bins = Bins(self._spec, arrays["edges"], self._means[layout.numeric], has_gaps)
        return Embeddings(bins, arrays["number_embeddings"], arrays["category_embeddings"], level_starts(layout))

    def _arrays(self) -> dict[str, Array]:
        return {
            "scales": self._scales,
            "loss_curve": np.array(self.loss_curve_),
            "validation_scores": np.array(self.validation_scores_),
            "epochs": np.array(self.n_iter_),
            **(self.embeddings_ or {}),
            **{f"coef_{layer}": weights for layer, weights in enumerate(self.coefs_)},
            **{f"intercept_{layer}": biases for layer, biases in enumerate(self.intercepts_)},
        }

    def _restore(self, arrays: dict[str, Array]) -> None:
        # Nothing comes from the settings, which `set_params` may have changed since the fit.
        names = "edges", "has_gaps", "number_embeddings", "category_embeddings"
        self.embeddings_ = {name: arrays[name] for name in names} if "edges" in arrays else None
        inputs = self._spec.width if (embeddings := self._embeddings()) is None else embeddings.width
        layers = sum(name.startswith("intercept_") for name in arrays)
        hidden = [arrays[f"intercept_{layer}"].size for layer in range(layers - 1)]
        shapes = list(enumerate(itertools.pairwise([inputs, *hidden, len(self._output_names())])))
        self.coefs_ = [arrays[f"coef_{layer}"].reshape(shape) for layer, shape in shapes]
        self.intercepts_ = [arrays[f"intercept_{layer}"].reshape(shape[1]) for layer, shape in shapes]
        self._forward = Forward(self.coefs_, self.intercepts_, embeddings, self._device)
        self._scales = arrays["scales"].reshape(self._means.shape)
        self.loss_curve_ = arrays["loss_curve"].tolist()
        self.validation_scores_ = arrays["validation_scores"].tolist()
        self.n_iter_ = int(arrays.get("epochs", len(self.loss_curve_)))
        if "epochs" not in arrays:  # the file is from before there were embeddings
            self.embedding_size = 0


class MLPRegressor(Network):
    """A small ReLU network on embeddings of the numbers and categories, trained with Adam through `Loader`.

    It trains and predicts on a CUDA or MPS device if there is one, and trains with DDP under `torchrun`.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        embedding_size: The length of each feature's embedding, or less in a table of many features. 0 gives a plain
            network on standardized numbers and one-hot categories.
        alpha: The L2 penalty on the layers' weights.
        batch_size: On each rank. "auto" grows with the rows, from 32 to 1,024.
        learning_rate_init: Halved after every six rounds without improvement, or three in a plain network. A round is
            an epoch, or a part of a long one.
        max_iter: The most epochs.
        early_stopping: Stop once the validation loss no longer improves, and keep the best weights.
        validation_fraction: The share of the rows to hold out for that, unless `fit` is given `valid`. With a
            time index they are the latest, and otherwise random.
        n_iter_no_change: How many rounds without improvement end the training.
        tol: The share of the best loss that counts as an improvement.
        random_state: Seeds the split, the initial weights and the order of the rows.

    >>> from mmapmatrix.torch import MLPRegressor
    >>> model = MLPRegressor(8, max_iter=2, early_stopping=False).fit("homes.npy", target="price")
    >>> model.predict("homes.npy").shape
    (4,)
    """

    _KIND = "MLPRegressor"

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
        """Learn from the rows that have a target. Features may be missing.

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
        progress, matrix = checked_progress(progress), opened(matrix)
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight)
        place, held_out = Place.find(device), None
        if valid is not None:
            to_score = partial(Examples.to_score, examples.spec, self._name)
            held_out = Rows(self._given_rows(matrix, examples, valid, sample_weight, to_score))
        self._restore(self._fit(matrix, Rows(examples), held_out, place, progress))
        return self

    def _predict_rows(self, rows: Any) -> Floats:
        return self._outputs(rows) * self._scales[self._spec.width :] + self._means[self._spec.width :]


class MLPClassifier(Network, Classifier):
    """`MLPRegressor`'s network for two or more classes. It minimizes the log loss.

    Args:
        hidden_layer_sizes: The units of each hidden layer.
        embedding_size: The length of each feature's embedding, or less in a table of many features. 0 gives a plain
            network on standardized numbers and one-hot categories.
        alpha: The L2 penalty on the layers' weights.
        batch_size: On each rank. "auto" grows with the rows, from 32 to 1,024.
        learning_rate_init: Halved after every six rounds without improvement, or three in a plain network. A round is
            an epoch, or a part of a long one.
        max_iter: The most epochs.
        early_stopping: Stop once the validation loss no longer improves, and keep the best weights.
        validation_fraction: The share of the rows to hold out for that, unless `fit` is given `valid`. With a
            time index they are the latest, and otherwise random.
        n_iter_no_change: How many rounds without improvement end the training.
        tol: The share of the best loss that counts as an improvement.
        random_state: Seeds the split, the initial weights and the order of the rows.

    >>> from mmapmatrix.torch import MLPClassifier
    >>> model = MLPClassifier(8, max_iter=2, early_stopping=False).fit("homes.npy", target="city")
    >>> model.predict_proba("homes.npy").shape
    (4, 2)
    """

    _KIND = "MLPClassifier"

    class_prior_: Floats
    """Each class's share of the rows' weight."""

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
        """Learn from the rows that have a class. Features may be missing.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, a DataFrame or an array.
            y: The classes, in place of `target`. A Series goes by its labels, and an array by position.
            target: The name or position of the column of classes, which is categorical or has whole numbers.
            features: Names or positions. By default, all other columns.
            exclude: Columns that are no features.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            valid: Other rows to validate on, in place of a held-out share of `matrix`. They have its target, or are
                a pair `(X, y)`. They are weighted if `sample_weight` names a column that they have.
            device: Where to train. By default this rank's CUDA device, or else MPS, or else the CPU.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.torch import MLPClassifier
        >>> MLPClassifier(8, max_iter=2, early_stopping=False).fit("homes.npy", target="city").classes_.tolist()
        ['Lima', 'Oslo']
        """
        self._check_settings()
        progress, matrix = checked_progress(progress), opened(matrix)
        examples, outcomes = examples_of_classes(matrix, y, target, features, exclude, sample_weight)
        place, held_out = Place.find(device), None
        values, weights = class_weights(examples, outcomes, progress if place.rank == 0 else False)
        outcomes = outcomes.with_classes(values)
        classes = classes_found(outcomes, y)
        if valid is not None:
            spec = examples.spec
            to_score = partial(classes_to_score, spec, self._name, classes)
            given = self._given_rows(matrix, examples, valid, sample_weight, to_score)
            texts = given.spec.categories.get(given.spec.targets[0])
            held_out = Rows(given, replace(outcomes, classes=class_values(classes), texts=texts))
        learned = self._fit(matrix, Rows(examples, outcomes, weights / weights.sum()), held_out, place, progress)
        self._restore({**learned, "classes": classes, "class_prior": weights / weights.sum()})
        return self

    def _predict_rows(self, rows: Any) -> Floats:
        outputs = self._outputs(rows)
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _predict_baseline(self, rows: Any) -> Floats:
        return np.tile(self.class_prior_, (len(rows.targets), 1))

    def _arrays(self) -> dict[str, Array]:
        return {**super()._arrays(), "classes": self.classes_, "class_prior": self.class_prior_}

    def _restore(self, arrays: dict[str, Array]) -> None:
        self._set_classes(arrays["classes"])
        self.class_prior_ = arrays["class_prior"].reshape(len(self.classes_))
        super()._restore(arrays)


def _as_tuple(sizes: Any) -> tuple[int, ...]:
    return tuple(np.atleast_1d(sizes).tolist())
