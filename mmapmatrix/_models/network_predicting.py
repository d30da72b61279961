"""A trained network's outputs, by batches: with NumPy on the CPU, and with torch on any other device."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mmapmatrix._base import Array, Floats, Indices
from mmapmatrix._models.network_inputs import Bins
from mmapmatrix._models.network_layers import interpolated
from mmapmatrix._native import kernels

_ACTIVATIONS_AT_A_TIME = {"cpu": 1 << 18, "other": 1 << 24}


class Embeddings:
    """The trained tables, and the way from rows to places in them."""

    def __init__(self, bins: Bins, numbers: Array, categories: Array, level_starts: Indices) -> None:
        count, slots, size = numbers.shape
        if slots != bins.slots or count != len(bins) or len(categories) != level_starts[-1]:
            raise ValueError("the embeddings are not those of the features")
        self._bins = bins
        self.tables = [(np.arange(count + 1) * slots, numbers.reshape(count * slots, size)), (level_starts, categories)]
        """For the numbers and for the categories: each feature's first row and then the end, and the table."""
        self.width = sum((len(starts) - 1) * table.shape[1] for starts, table in self.tables)

    def places(self, rows: Any) -> list[Array]:
        """The places in each of `tables`, of what a `CodedEncoder` has read."""
        return [self._bins.places(rows.numbers), (rows.levels - self.tables[1][0][:-1]).astype(np.float32)]


class Forward:
    """Gives the last layer's outputs for some rows. With embeddings it computes in float32, on `device`.

    A plain network computes in float64 on the CPU, as it did when earlier releases saved it.
    """

    def __init__(
        self, coefs: list[Array], intercepts: list[Array], embeddings: Embeddings | None, device: torch.device
    ) -> None:
        self._weights, self._embeddings = [*coefs, *intercepts], embeddings
        self._uses_torch = embeddings is not None and uses_torch(device)
        self._moved: Callable[[Array], Any] = lambda array: torch.tensor(array, device=device)
        if not self._uses_torch:
            self._moved = np.asarray
        self._layers = [tuple(map(self._moved, layer)) for layer in zip(coefs, intercepts, strict=True)]
        self._tables = [tuple(map(self._moved, each)) for each in (embeddings.tables if embeddings else ())]
        widest = max(*map(len, intercepts), 0 if embeddings is None else embeddings.width // 4)
        self._step = max(_ACTIVATIONS_AT_A_TIME["other" if self._uses_torch else "cpu"] // widest, 1)

    def is_of(self, coefs: list[Array], intercepts: list[Array]) -> bool:
        weights = [*coefs, *intercepts]
        return len(weights) == len(self._weights) and all(map(operator.is_, weights, self._weights))

    def __call__(self, rows: Any) -> Floats:
        outputs = np.empty((len(rows.has_target), len(self._weights[-1])))
        for start in range(0, len(outputs), self._step):
            some = slice(start, start + self._step)
            values = rows.inputs[some] if self._embeddings is None else self._embedded(rows.only(some))
            for at, (weights, biases) in enumerate(self._layers):
                if at:
                    values = values.relu_() if self._uses_torch else np.maximum(values, 0, out=values)
                values = values @ weights
                values += biases
            outputs[some] = values.cpu().numpy() if self._uses_torch else values
        return outputs

    def _embedded(self, rows: Any) -> Any:
        assert self._embeddings is not None
        look_up: Callable[..., Any] = interpolated if self._uses_torch else _looked_up
        parts = zip(self._embeddings.places(rows), self._tables, strict=True)
        found = [look_up(self._moved(places), *table) for places, table in parts if places.shape[1]]
        return (torch.hstack if self._uses_torch else np.hstack)(found) if len(found) > 1 else found[0]


def uses_torch(device: torch.device) -> bool:
    """On the CPU a scan's threads share out the rows, and torch would start threads of its own in each of them."""
    return device.type != "cpu"


def _looked_up(places: Array, starts: Indices, table: Array) -> Array:
    embeddings = np.empty((len(places), places.shape[1] * table.shape[1]), np.float32)
    kernels.interpolate(places, starts, table, embeddings)
    return embeddings
