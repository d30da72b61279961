"""`MatrixDataset` and `SequenceDataset`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch.utils.data import Dataset

from mmapmatrix._base import Array
from mmapmatrix._features.columns import Columns
from mmapmatrix._features.spec import ELEMENTS
from mmapmatrix._io.paths import Paths
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._load.sequence_dataset import SequencesOfRows
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.rows import is_scalar
from mmapmatrix.torch._collate import sample_of, samples_of


class MatrixDataset(RowDataset, Dataset[Any]):
    """The rows of a matrix as a map-style dataset. It never shards by itself.

    `ds[i]`, `ds[a:b]` and `ds[indices]` give `(x, y, weight, rows)` as fresh tensors, less what was not
    asked for. A value that a dtype cannot hold is a ValueError when its row is served.

    Args:
        matrix_or_path: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: The name or position of one column, for a `y` of shape `(B,)`, or a list, for `(B, k)`.
        features: The columns of `x`; by default all but the target and the weight.
        exclude: Columns to leave out of the features.
        sample_weight: The column of each row's weight, which is finite and not negative.
        dtype: That of `x`.
        target_dtype: By default int64 for a categorical target, and otherwise `dtype`.
        standardize: Scale to mean 0 and deviation 1 over this matrix's rows: all the features for True,
            or those of a list. A constant column gives 0, and category codes are left alone.
        standardize_target: Scale `y` too. `inverse_target` undoes it.
        fill_missing: A number or "mean", put for a missing feature before it is standardized. With
            "mean", or a number that is a category's code, a missing category gets the code after its
            column's last.
        split_categorical: Make `x` a pair: the numbers, and the categories' int64 codes, for embeddings
            with `cardinalities` rows.
        like: A dataset or its `spec`, whose columns, vocabularies, dtypes, scales and fills to use.
            A matrix without the target gives `x` alone.
        with_rows: Add each row's number in this matrix as a last item.
        transform: Gets each batch, as `ds[indices]` would give it, and returns what to give instead.

    >>> from mmapmatrix.torch import MatrixDataset
    >>> dataset = MatrixDataset("homes.npy", target="price", features=["rooms", "area"])
    >>> dataset[0]
    (tensor([ 2., 50.]), tensor(300.))
    """

    def __init__(
        self,
        matrix_or_path: Matrix | Paths,
        *,
        target: Columns | None = None,
        features: Columns | None = None,
        exclude: Columns | None = None,
        sample_weight: str | int | None = None,
        dtype: torch.dtype = torch.float32,
        target_dtype: torch.dtype | None = None,
        standardize: bool | Columns = False,
        standardize_target: bool = False,
        fill_missing: float | Literal["mean"] | None = None,
        split_categorical: bool = False,
        like: RowDataset | Mapping[str, Any] | None = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(
            matrix_or_path,
            target=target,
            features=features,
            exclude=exclude,
            sample_weight=sample_weight,
            dtype=dtype,
            target_dtype=target_dtype,
            standardize=standardize,
            standardize_target=standardize_target,
            fill_missing=fill_missing,
            split_categorical=split_categorical,
            like=like,
            with_rows=with_rows,
            transform=transform,
        )

    def __getitem__(self, key: Any) -> Any:
        return sample_of(self._batch(key), 0) if is_scalar(key) else self._batch(key)

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if type(self).__getitem__ is not MatrixDataset.__getitem__:  # a subclass expects one row at a time
            return [self[index] for index in indices]
        return samples_of(self[list(indices) if isinstance(indices, tuple) else indices], len(indices))

    @staticmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        if dtype == "bfloat16":  # NumPy has no such type, so its bits come as integers
            return lambda array: torch.from_numpy(array).view(torch.bfloat16)
        return torch.from_numpy

    @staticmethod
    def _dtype_name(dtype: Any) -> str:
        name = str(dtype).removeprefix("torch.")
        if not isinstance(dtype, torch.dtype) or name not in ELEMENTS:
            raise TypeError(f"a batch has a real torch dtype, such as torch.float32, not {dtype!r}")
        return name

    def _widened_with(self, y: Any, constants: Array) -> tuple[Any, Any]:
        if not isinstance(y, torch.Tensor):
            return super()._widened_with(y, constants)
        y = y if y.dtype == torch.float64 else y.float()
        return y, y.new_tensor(constants)


class SequenceDataset(SequencesOfRows, MatrixDataset):
    """Sequences of consecutive rows, for time series. They are gathered when asked for, and never stored.

    `x` has the shape `(B, length, features)`. A weight is that of the row that `y` comes from, and
    `with_rows` gives each sequence's first row.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        length: The rows of a sequence.
        horizon: With 0, `y` is the target in the sequence's last row. Otherwise it is the next so many
            targets, `(B, horizon)`, and the target's past is a feature by default.
        stride: A sequence starts at every `stride`-th row of a group.
        groups: A column, the name of the row labels, or a list of them. A sequence and its horizon stay in
            one group, whose rows must be consecutive. It is no feature by default.
        arguments: Those of `MatrixDataset`. `like` also gives `horizon` and `groups`, where they are left out.

    >>> from mmapmatrix.torch import SequenceDataset
    >>> dataset = SequenceDataset("homes.npy", 2, horizon=1, target="price", features=["price"])
    >>> x, y = dataset[:]
    >>> x[:, :, 0].tolist(), y.tolist()
    ([[300.0, 400.0], [400.0, 620.0]], [[620.0], [150.0]])
    """
