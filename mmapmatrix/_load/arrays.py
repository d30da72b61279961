"""The datasets and the loader of `mmapmatrix.numpy`."""

from __future__ import annotations

import os
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._load.dataset import RowDataset, SequencesOfRows, map_fields
from mmapmatrix._load.features import ELEMENTS
from mmapmatrix._load.loader import EpochLoader, checked_rank


class MatrixDataset(RowDataset):
    """The rows of a matrix as `mmapmatrix.torch.MatrixDataset` gives them, but in NumPy arrays.

    `ds[i]`, `ds[a:b]` and `ds[indices]` give `(x, y, weight, rows)`, less what was not asked for.

    Args:
        matrix_or_path: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: One column, for a `y` of shape `(B,)`, or a list of them, for `(B, k)`.
        features: The columns of `x`; by default all but the target and the weight.
        exclude: Columns that are no features.
        sample_weight: The column with the rows' weights.
        dtype: That of `x`: a real one of NumPy's, or JAX's bfloat16.
        target_dtype: That of `y`; by default int64 for categories, and otherwise `dtype`.
        standardize: True, or a list of features, to scale them to mean 0 and deviation 1.
        standardize_target: The same for `y`, which `inverse_target` undoes.
        fill_missing: A number or "mean", for the features that are missing, or "keep" to serve NaN and infinities.
        split_categorical: Give `x` as `(numbers, codes)`, with `cardinalities` codes in each column.
        like: A dataset of either module, or its `spec`, to take the columns and their scaling from.
        with_rows: Add the rows' numbers in this matrix.
        transform: A function that each batch goes through.

    >>> from mmapmatrix.numpy import MatrixDataset
    >>> dataset = MatrixDataset("homes.npy", target="price", split_categorical=True)
    >>> (numbers, codes), y = dataset[:2]
    >>> numbers.tolist(), codes.tolist(), dataset.cardinalities
    ([[2.0, 50.0], [3.0, 80.0]], [[0], [1]], [3])
    """

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)

    @staticmethod
    def _first_of(batch: Any) -> Any:
        if hasattr(batch, "ndim"):  # a transform may give arrays of any library
            return batch[0] if batch.ndim else batch
        return map_fields(MatrixDataset._first_of, batch)

    @staticmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        if dtype != "bfloat16":
            return itemgetter(())  # an array without axes becomes a scalar
        try:
            from ml_dtypes import bfloat16  # type: ignore[import-not-found,unused-ignore]
        except ModuleNotFoundError:
            raise TypeError("NumPy has no bfloat16; pip install ml_dtypes, or give another dtype") from None
        return lambda array: array.view(bfloat16)[()]

    @staticmethod
    def _dtype_name(dtype: Any) -> str:
        try:
            name = None if dtype is None else np.dtype(dtype).name
        except TypeError:
            name = None
        if name not in ELEMENTS:
            raise TypeError(f"a batch has a real NumPy dtype, such as numpy.float32, not {dtype!r}")
        return str(name)


class SequenceDataset(SequencesOfRows, MatrixDataset):
    """Sequences of consecutive rows as `mmapmatrix.torch.SequenceDataset` gives them, but in NumPy arrays.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        length: The second axis of `x`, which has the shape `(B, length, features)`.
        horizon: How many of the targets after a sequence are its `y`. With 0, that in its last row is.
        stride: The rows from the start of one sequence to that of the next.
        groups: The column or columns within whose runs of rows a sequence stays.
        max_gap: With a time index, the longest step within a sequence, or False to take the rows as they come.
        arguments: Those of `MatrixDataset`.

    >>> from mmapmatrix.numpy import SequenceDataset
    >>> x, y = SequenceDataset("homes.npy", 3, target="price", exclude="city")[:]
    >>> x.shape, y.tolist()
    ((2, 3, 2), [620.0, 150.0])
    """


class Loader(EpochLoader):
    """The batches of `mmapmatrix.torch.Loader` as NumPy arrays: the same order, and the same state.

    Args:
        dataset: A `MatrixDataset` or `SequenceDataset` of this module.
        batch_size: The items of a batch, in each process.
        shuffle: True for a shuffle that stays fast beyond memory, and "full" for data that is cached.
        seed: With the epoch, it decides the order. Each pass is the next epoch.
        weights: A column to draw the items in proportion to, with replacement, or "balanced".
        drop_last: Serve full batches only, which spares `jax.jit` a second shape.
        rank: This process, from 0, such as `jax.process_index()`.
        world_size: How many processes share the items, such as `jax.process_count()`. By default one.

    >>> from mmapmatrix.numpy import Loader, MatrixDataset
    >>> [x.shape for x, y in Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)]
    [(3, 3), (1, 3)]
    """

    _dataset_class = MatrixDataset

    def _find_rank(self) -> tuple[int, int]:
        rank, world_size = self._given_rank, self._given_world_size
        if rank is not None and world_size is not None:
            return checked_rank(rank, world_size)
        if rank or world_size not in (None, 1):
            raise ValueError("give both rank and world_size, as mmapmatrix.numpy has no process group to ask")
        if world_size is None and int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise RuntimeError(
                f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, and every process would see all rows; give rank and "
                "world_size, or world_size=1 if that is meant"
            )
        return 0, 1
