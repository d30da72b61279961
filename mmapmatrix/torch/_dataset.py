"""`MatrixDataset`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch.utils.data import Dataset

from mmapmatrix._base import Array
from mmapmatrix._base.checks import boolean
from mmapmatrix._features.columns import Columns
from mmapmatrix._features.spec import ELEMENTS, Spec, fit_spec, reuse_spec
from mmapmatrix._io.paths import Paths
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._matrix.keys import is_scalar
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix.torch._collate import sample_of, samples_of


class MatrixDataset(RowDataset, Dataset[Any]):
    """The rows of a matrix as a map-style dataset. It never shards by itself.

    `ds[i]`, `ds[a:b]` and `ds[indices]` give `(x, y)`, or `x` with no target, as fresh tensors. A value
    that a dtype cannot hold is a ValueError when its row is served.

    Args:
        matrix_or_path: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: The name or position of one column, for a `y` of shape `(B,)`, or a list, for `(B, k)`.
        features: The columns of `x`; by default all but the target.
        dtype: That of `x`.
        target_dtype: By default int64 for a categorical target, and otherwise `dtype`.
        standardize: Scale to mean 0 and deviation 1 over this matrix's rows: all the features for True,
            or those of a list. A constant column gives 0, and category codes are left alone.
        fill_missing: A number or "mean", put for a missing feature before it is standardized. With
            "mean", or a number that is a category's code, a missing category gets the code after its
            column's last.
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
        dtype: torch.dtype = torch.float32,
        target_dtype: torch.dtype | None = None,
        standardize: bool | Columns = False,
        fill_missing: float | Literal["mean"] | None = None,
        like: "MatrixDataset | Mapping[str, Any] | None" = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        with_rows = boolean(with_rows, "with_rows")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is a function of a batch, not {type(transform).__name__}")
        view = view_of(matrix_or_path)
        dtypes = _dtype_name(dtype), None if target_dtype is None else _dtype_name(target_dtype)
        if like is None:
            spec = fit_spec(view, target, features, *dtypes, standardize, fill_missing)
        else:
            model = like._spec if isinstance(like, MatrixDataset) else Spec.from_dict(like)
            spec = reuse_spec(model, view, target, features, *dtypes, standardize, fill_missing)
        self._set_up(view, spec, with_rows, transform)
        self._tell_of_missing(view)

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


def _dtype_name(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if not isinstance(dtype, torch.dtype) or name not in ELEMENTS:
        raise TypeError(f"a batch has a real torch dtype, such as torch.float32, not {dtype!r}")
    return name
