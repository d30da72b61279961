"""The network as torch modules: embeddings of numbers and of categories, and the layers after them.

Numbers have the piecewise-linear embeddings of Gorishniy, Rubachev and Babenko, "On embeddings for numerical features
in tabular deep learning" (2022). There an embedding is the sum over all bins of a vector times the share of the bin
that lies below the value. Here the vectors are summed once a step, into a table of the embedding at each edge, and a
value interpolates between two rows of it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from mmapmatrix._base import Array, Floats, Indices
from mmapmatrix._native import kernels

_DROPOUT = 0.1
_GAIN_SPEED = 25  # of a gain's logarithm, as a multiple of other weights', so that a short fit can reach a sharp curve
_MOST_LOG_GAIN = 5  # either way, so that a high learning rate cannot make it overflow
_CATEGORY_SPREAD = 0.1  # of the initial vectors, which is small so that a rare category starts out as an average one
_ROWS_TO_BE_TRUSTED = 2.0  # a category of so many rows passes for missing half of the time
_MOST_DENSE_LEVELS = 1000  # of one feature; Adam's step over more vectors would outweigh the batch
_SPARSE_RATE_FACTOR = 25  # Adagrad's steps shrink and Adam's do not, so they start larger


def looked_up(places: Tensor, starts: Tensor, table: Tensor) -> Tensor:
    """Each row's embeddings, end to end. A column's rows of `table` begin at its entry of `starts`."""
    if table.device.type == "cpu":
        return _NativeLookup.apply(places, starts, table)  # type: ignore[no-any-return]
    return interpolated(places, starts, table)


def interpolated(places: Tensor, starts: Tensor, table: Tensor) -> Tensor:
    """`looked_up` on any device."""
    low, high = (nn.functional.embedding(each.long() + starts[:-1], table) for each in (places, places.ceil()))
    return torch.lerp(low, high, places.frac().unsqueeze(2)).flatten(1)


class _NativeLookup(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, places: Tensor, starts: Tensor, table: Tensor) -> Tensor:
        context.places, context.starts, context.shape = places.numpy(), starts.numpy(), table.shape
        embeddings = table.new_empty((len(places), places.shape[1] * table.shape[1]))
        kernels.interpolate(context.places, context.starts, table.detach().numpy(), embeddings.numpy())
        return embeddings

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[None, None, Tensor]:
        table = gradients.new_zeros(context.shape)
        kernels.add_interpolated(context.places, context.starts, gradients.contiguous().numpy(), table.numpy())
        return None, None, table


class NumberEmbeddings(nn.Module):
    """A vector for each bin, which starts at 0, with linear terms in the value and in its rank.

    A learned *gain* for each number multiplies its bins' vectors. So a number with a jagged effect learns it fast,
    while one with a smooth effect or none stays near its line.
    """

    starts: Tensor
    lines: Tensor

    def __init__(self, edges: Floats, means: Floats, scales: Floats, size: int) -> None:
        super().__init__()
        count, slots = edges.shape
        bins = np.isfinite(edges).sum(axis=1, keepdims=True) - 1
        lines = np.zeros((count, slots + 1, 2), np.float32)  # each edge's rank and value, both standardized
        lines[:, :-1, 0] = (np.arange(slots) - bins / 2) / np.maximum(bins, 1) * 12**0.5
        lines[:, :-1, 1] = np.where(np.isfinite(edges), edges - means[:, np.newaxis], 0) / scales[:, np.newaxis]
        self.register_buffer("lines", torch.from_numpy(lines))
        self.register_buffer("starts", torch.arange(count + 1, device="cpu") * (slots + 1))
        self.steps = nn.Parameter(torch.zeros(count, slots, size, dtype=torch.float32))
        self.missing = nn.Parameter(torch.zeros(count, 1, size, dtype=torch.float32))
        self.gains = nn.Parameter(torch.zeros(count, 1, 1, dtype=torch.float32))
        slopes = torch.empty(count, 2, size, dtype=torch.float32).uniform_(-1, 1) * size**-0.5
        self.slopes = nn.Parameter(slopes.copysign(slopes[:, :1]))  # of one sign, so that the two do not cancel

    def table(self) -> Tensor:
        """For each number, the embedding at each edge and then that of a missing value."""
        gains = ((self.gains * (_GAIN_SPEED / _MOST_LOG_GAIN)).tanh() * _MOST_LOG_GAIN).exp()
        curves = torch.cat([self.steps.cumsum(dim=1) * gains, self.missing], dim=1)
        return torch.baddbmm(curves, self.lines, self.slopes)

    def forward(self, places: Tensor) -> Tensor:
        return looked_up(places, self.starts, self.table().flatten(0, 1))


class CategoryEmbeddings(nn.Module):
    """A vector for each category of the features that have few."""

    starts: Tensor

    def __init__(self, starts: Indices, size: int) -> None:
        super().__init__()
        self.register_buffer("starts", torch.from_numpy(starts))
        self.vectors = nn.Parameter(_CATEGORY_SPREAD * torch.randn(int(starts[-1]), size, dtype=torch.float32))

    def forward(self, places: Tensor) -> Tensor:
        return looked_up(places, self.starts, self.vectors)


class SparseEmbeddings(nn.Module):
    """A vector for each category of the features that have many. A step changes only those of its batch.

    They are no parameters of the optimizer, and learn by Adagrad with one sum of squares for each vector.
    """

    starts: Tensor
    vectors: Tensor
    squares: Tensor

    def __init__(self, starts: Indices, size: int) -> None:
        super().__init__()
        self.register_buffer("starts", torch.from_numpy(starts))
        self.register_buffer("vectors", torch.zeros(int(starts[-1]), size, dtype=torch.float32))
        self.register_buffer("squares", torch.zeros(int(starts[-1]), dtype=torch.float32))

    def forward(self, places: Tensor) -> Tensor:
        self._rows = (places.long() + self.starts[:-1]).flatten()
        self._found = self.vectors.index_select(0, self._rows).requires_grad_(self.training)
        return self._found.view(len(places), -1)

    def step(self, rate: float, ranks: int, batch_size: int) -> None:
        """Descend by the last batch's gradients, and by those of the other ranks."""
        assert self._found.grad is not None
        rows, gradients = self._rows, self._found.grad
        if ranks > 1:
            rows, gradients = (_of_all(each, ranks, batch_size * (len(self.starts) - 1)) for each in (rows, gradients))
        self.squares.index_add_(0, rows, gradients.square().mean(dim=1))
        rates = (self.squares.index_select(0, rows) + 1e-30).rsqrt_()
        self.vectors.index_add_(0, rows, gradients * rates.unsqueeze(1), alpha=-rate * _SPARSE_RATE_FACTOR)


def _of_all(values: Tensor, ranks: int, length: int) -> Tensor:
    """Every rank's rows, with each rank's padded to one length by zeros."""
    padded = values.new_zeros((length, *values.shape[1:]))
    padded[: len(values)] = values
    parts = [torch.empty_like(padded) for _ in range(ranks)]
    distributed.all_gather(parts, padded)
    return torch.cat(parts)


class Noise:
    """Random numbers as windows of one pool, since drawing them anew would take as long as the rest of a step."""

    _OFFSETS = 1 << 16

    def __init__(self, most: int, seed: Sequence[int], device: torch.device) -> None:
        self._random = np.random.default_rng(seed)
        self.pool = torch.from_numpy(self._random.random(most + self._OFFSETS, np.float32)).to(device)

    def like(self, values: Tensor, pool: Tensor | None = None) -> Tensor:
        """A window of the pool, or of something computed from it."""
        first = int(self._random.integers(self._OFFSETS))
        return (self.pool if pool is None else pool)[first : first + values.numel()].view(values.shape)


class Layers(nn.Module):
    """Linear layers with ReLU between them, which is the whole of the plain network."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.linear: Any = nn.ModuleList(nn.Linear(*shape, dtype=torch.float32) for shape in itertools.pairwise(sizes))

    def forward(self, values: Tensor) -> Tensor:
        *hidden, last = self.linear
        for layer in hidden:
            values = layer(values).relu_()
        return last(self.thinned(values) if hidden else values)  # type: ignore[no-any-return]

    def thinned(self, values: Tensor) -> Tensor:
        """What the last layer gets of the units before it."""
        return values

    def arrays(self) -> dict[str, Array]:
        """A copy of the weights, laid out as scikit-learn does."""
        return {
            f"{name}_{at}": values.detach().cpu().numpy().T.copy()
            for at, layer in enumerate(self.linear)
            for name, values in (("coef", layer.weight), ("intercept", layer.bias))
        }


class EmbeddingNetwork(Layers):
    """Embeddings and then layers, with dropout. It takes the places of the numbers and of the categories.

    In training a category passes for missing now and then, the more often the rarer it is (Kiperwasser and Goldberg,
    2016). That keeps rare ones from being learned by heart, and teaches the network what to make of a new one.
    """

    starts: Tensor
    hiding: Tensor

    def __init__(
        self, numbers: NumberEmbeddings, starts: Indices, counts: Floats, size: int, sizes: Sequence[int], noise: Noise
    ) -> None:
        """`counts` has the training rows of each category, and `sizes` the units of each layer."""
        super().__init__([numbers.steps.shape[0] * numbers.steps.shape[2] + (len(starts) - 1) * size, *sizes])
        many = int((np.diff(starts) > _MOST_DENSE_LEVELS).sum())  # the features with most categories come first
        self.numbers = numbers
        self.sparse = SparseEmbeddings(starts[: many + 1], size)
        self.categories = CategoryEmbeddings(starts[many:] - starts[many], size)
        self.register_buffer("starts", torch.from_numpy(starts))
        hiding = _ROWS_TO_BE_TRUSTED / (_ROWS_TO_BE_TRUSTED + counts)
        self.register_buffer("hiding", torch.from_numpy(hiding.astype(np.float32)))
        for part in (numbers, self.categories):
            part.requires_grad_(len(part.starts) > 1)
        self._noise, self._kept = noise, (noise.pool >= _DROPOUT).float() / (1 - _DROPOUT)

    @property
    def many(self) -> int:
        """How many features have sparse embeddings."""
        return len(self.sparse.starts) - 1

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:  # type: ignore[override]
        if self.training and codes.shape[1]:
            is_hidden = self._noise.like(codes) < self.hiding.take(codes.long() + self.starts[:-1])
            codes = torch.where(is_hidden, self.starts.diff() - 1, codes)
        parts = (self.numbers, numbers), (self.sparse, codes[:, : self.many]), (self.categories, codes[:, self.many :])
        found = [embed(places.contiguous()) for embed, places in parts if places.shape[1]]
        return super().forward(torch.cat(found, dim=1) if len(found) > 1 else found[0])

    def thinned(self, values: Tensor) -> Tensor:
        """Dropout. Before a ReLU it would shift the mean, and so bias the predictions on a table of little noise."""
        return values * self._noise.like(values, self._kept) if self.training else values

    def arrays(self) -> dict[str, Array]:
        tables = {
            "number_embeddings": self.numbers.table(),
            "category_embeddings": torch.cat([self.sparse.vectors, self.categories.vectors]),
        }
        return super().arrays() | {name: table.detach().cpu().numpy() for name, table in tables.items()}
