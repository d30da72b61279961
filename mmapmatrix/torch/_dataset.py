"""`MatrixDataset`."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import torch
from torch.utils.data import Dataset

from mmapmatrix._matrix.keys import is_scalar, positions
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open as open_matrix
from mmapmatrix.torch._collate import sample_of, samples_of
from mmapmatrix.torch._gather import Gatherer
from mmapmatrix.torch._spec import Spec, fit_spec, reuse_spec

Columns = str | int | slice | Sequence[str | int]


class MatrixDataset(Dataset[Any]):
    """The rows of a matrix as a map-style dataset. It never shards by itself.

    `ds[i]`, `ds[a:b]` and `ds[indices]` give `(x, y)`, or `x` with no target, as fresh tensors. A value
    that a dtype cannot hold is a ValueError when its row is served.

    Args:
        target: One column, for a `y` of shape `(B,)`, or a list, for `(B, k)`.
        features: The columns of `x`; by default all but the target.
        target_dtype: By default int64 for a categorical target, and otherwise `dtype`.
        standardize: Scale the features to mean 0 and deviation 1 over this matrix's rows. A constant
            column gives 0, and category codes are left alone.
        fill_missing: A number or "mean", put for a missing feature before it is standardized. With
            "mean", a missing category gets the code after its column's last.
        like: A dataset or its `spec`, whose columns, vocabularies, dtypes, scales and fills to use.
            A matrix without the target gives `x` alone.
        with_rows: Add each row's number in this matrix as a last item.
        transform: Gets each batch, as `ds[indices]` would give it, and returns what to give instead.
    """

    def __init__(
        self,
        matrix_or_path: Matrix | str | os.PathLike[str],
        *,
        target: Columns | None = None,
        features: Columns | None = None,
        dtype: torch.dtype = torch.float32,
        target_dtype: torch.dtype | None = None,
        standardize: bool = False,
        fill_missing: float | Literal["mean"] | None = None,
        like: "MatrixDataset | Mapping[str, Any] | None" = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        matrix = as_matrix(matrix_or_path)
        if like is None:
            self._spec = fit_spec(matrix, target, features, dtype, target_dtype, standardize, fill_missing)
        else:
            spec = like._spec if isinstance(like, MatrixDataset) else Spec.from_dict(like)
            refits = standardize or fill_missing is not None
            self._spec = reuse_spec(spec, matrix, target, features, dtype, target_dtype, refits)
        self._matrix = matrix.select()  # a view of our own, which outlives the caller's `close`
        self._with_rows = with_rows
        self._transform = transform

        moments = matrix._stored_moments
        if like is None and (standardize or fill_missing == "mean"):
            self._gatherer.notify_of_missing(matrix.stats.missing)
        else:
            self._gatherer.notify_of_missing(moments.to_stats(matrix.columns).missing if moments else None)

    @property
    def spec(self) -> dict[str, Any]:
        """What `like` reuses, as JSON-able data."""
        return self._spec.to_dict()

    def __len__(self) -> int:
        return len(self._matrix)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            raise IndexError("a dataset is indexed by rows alone; choose columns with features and target")
        picked = positions(key, len(self))
        numbers = picked.between(0, len(picked))
        arrays = self._gatherer.allocate(len(numbers))
        self._gatherer.fill(numbers, arrays)
        batch = next(self._gatherer.batches(numbers, arrays, (0, len(numbers))))
        if self._transform is not None:
            batch = self._transform(batch)
        return sample_of(batch, 0) if is_scalar(key) else batch

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if type(self).__getitem__ is not MatrixDataset.__getitem__:  # a subclass expects one row at a time
            return [self[index] for index in indices]
        return samples_of(self[list(indices) if isinstance(indices, tuple) else indices], len(indices))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_gatherer"}

    def __repr__(self) -> str:
        features, target = len(self._spec.features), self._spec.target
        return f"<MatrixDataset {len(self):,} × {features:,} {self._spec.dtype}, target {target!r}>"

    @cached_property
    def _gatherer(self) -> Gatherer:
        return Gatherer(self._matrix, self._spec, self._with_rows)


def as_matrix(source: Any) -> Matrix:
    if isinstance(source, Matrix):
        return source
    if not isinstance(source, str | os.PathLike | list | tuple):
        raise TypeError(
            f"give a Matrix or a path, not {type(source).__name__}; mmapmatrix.create stores an array"
        )
    return open_matrix(source)  # type: ignore[arg-type,unused-ignore]
