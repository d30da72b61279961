"""What a dataset of rows does in any framework."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property, config
from mmapmatrix._base.checks import boolean
from mmapmatrix._features.columns import Columns
from mmapmatrix._features.encoder import Encoder, Output, Role
from mmapmatrix._features.fitting import Choices, fit_spec, reuse_spec
from mmapmatrix._features.spec import Spec
from mmapmatrix._io.paths import Paths
from mmapmatrix._matrix.matrix import Matrix, matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._order.sequences import Sequences
from mmapmatrix._store.rows import positions
from mmapmatrix._view.reduce import moments_of
from mmapmatrix._view.view import View


class RowDataset(ABC):
    """A subclass says how an array becomes one of its framework's. The attributes are in users' pickles."""

    _sequences: Sequences | None = None
    """Where the items are sequences of rows."""

    def __init__(
        self,
        matrix_or_path: Matrix | Paths,
        *,
        target: Columns | None = None,
        features: Columns | None = None,
        exclude: Columns | None = None,
        sample_weight: str | int | None = None,
        dtype: Any = np.float32,
        target_dtype: Any = None,
        standardize: bool | Columns = False,
        standardize_target: bool = False,
        fill_missing: float | Literal["mean"] | None = None,
        split_categorical: bool = False,
        like: "RowDataset | Mapping[str, Any] | None" = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        with_rows = boolean(with_rows, "with_rows")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is a function of a batch, not {type(transform).__name__}")
        view = view_of(matrix_or_path)
        choices = Choices(
            target,
            features,
            exclude,
            sample_weight,
            self._dtype_name(dtype),
            None if target_dtype is None else self._dtype_name(target_dtype),
            standardize,
            boolean(standardize_target, "standardize_target"),
            fill_missing,
            boolean(split_categorical, "split_categorical"),
        )
        model = None if like is None else like._spec if isinstance(like, RowDataset) else Spec.from_dict(like)
        self._set_up(view, self._spec_for(view, choices, model), with_rows, transform)
        self._tell_of_missing(view)

    def _spec_for(self, view: View, choices: Choices, model: Spec | None) -> Spec:
        return fit_spec(view, choices) if model is None else reuse_spec(model, view, choices)

    def _set_up(
        self, view: View, spec: Spec, with_rows: bool = False, transform: Callable[[Any], Any] | None = None
    ) -> None:
        if view.dtype.kind == "c" or view.dtype.itemsize > 8:
            raise TypeError(f"a matrix of {view.dtype} cannot be trained on; save it as real 64-bit numbers")
        self._matrix = matrix_of(view)  # one of our own, which outlives the caller's `close`
        self._spec, self._with_rows, self._transform = spec, with_rows, transform

    def _tell_of_missing(self, view: View) -> None:
        with_nans, remark = self._encoder.unfilled_columns(view.known_moments or view.stored_moments), ""
        if with_nans and view.known_moments is None:  # the file has some, but these rows may not
            if view.store.shape[0] * view.store.row_bytes <= config.UNASKED_CHECK_BYTES:
                with_nans = self._encoder.unfilled_columns(moments_of(view))
            else:
                remark = ". If this view has none, ask for its stats first, which shows that in one pass"
        self._encoder.notify_of_missing(with_nans, remark)

    @staticmethod
    @abstractmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        """What makes a field of a batch of an array that the Encoder filled for this dtype."""

    @staticmethod
    @abstractmethod
    def _dtype_name(dtype: Any) -> str:
        """A key of `ELEMENTS` for one of the framework's dtypes."""

    @property
    def spec(self) -> dict[str, Any]:
        """What `like` reuses, as JSON-able data."""
        return self._spec.to_dict()

    @property
    def cardinalities(self) -> list[int]:
        """With `split_categorical`, how many codes each column of codes has, and so how many rows its embedding.

        The last stands for whatever is missing or not in the training rows.
        """
        return [len(self._spec.categories[name]) + 1 for name in self._spec.coded_features]

    def inverse_target(self, y: Any) -> Any:
        """Predictions in the target's own units. Without `standardize_target` they come back as they are.

        Args:
            y: A tensor or an array. With several targets, they are its last axis.

        >>> from mmapmatrix.numpy import MatrixDataset
        >>> dataset = MatrixDataset("homes.npy", target="price", standardize_target=True)
        >>> dataset.inverse_target(dataset[:2][1]).round().tolist()
        [300.0, 400.0]
        """
        mean, scale = self._spec.target_mean, self._spec.target_scale
        if mean is None:
            return y
        both = np.array([mean, scale])
        y, both = self._widened_with(y, both if len(mean) > 1 else both[:, 0])
        if len(mean) > 1 and tuple(y.shape[-1:]) != (len(mean),):
            raise ValueError(
                f"the last axis of y has the {len(mean)} targets, but its shape is {tuple(y.shape)}"
            )
        return y * both[1] + both[0]

    def _widened_with(self, y: Any, constants: Array) -> tuple[Any, Any]:
        """Both in one floating dtype of at least 32 bits, since a target's own units may be beyond 16."""
        y = y if hasattr(y, "astype") else np.asarray(y)
        dtype = np.float32 if hasattr(y, "dtype") and y.dtype.itemsize < 8 else np.float64
        return y.astype(dtype), constants.astype(dtype)

    def __len__(self) -> int:
        return len(self._matrix)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_encoder"}

    def __repr__(self) -> str:
        features, target = len(self._spec.features), self._spec.target
        return f"<MatrixDataset {len(self):,} × {features:,} {self._spec.dtype}, target {target!r}>"

    @cached_property
    def _encoder(self) -> Encoder:
        return self._new_encoder()

    def _new_encoder(self) -> Encoder:
        return Encoder(view_of(self._matrix), self._spec)

    def _batch(self, key: Any) -> Any:
        if isinstance(key, tuple):
            raise IndexError("a dataset is indexed by rows alone; choose columns with features and target")
        picked = positions(key, len(self), "row" if self._sequences is None else "sequence")
        numbers = picked.between(0, len(picked))
        arrays = self._encoder.allocate(len(numbers))
        self._encoder.fill(numbers, arrays)
        batch = next(self._cut(numbers, arrays, (0, len(numbers))))
        return batch if self._transform is None else self._transform(batch)

    def _cut(self, numbers: Indices, arrays: list[Array], edges: Sequence[int]) -> Iterator[Any]:
        """What was gathered, cut at `edges`: `x`, or tuples with `y`, the weights and the rows."""
        parts = list(itertools.starmap(slice, itertools.pairwise(edges)))
        whole = [
            (array.reshape(len(array), *self._item_shape(output)), output.dtype_name)
            for array, output in zip(arrays, self._encoder.outputs, strict=True)
        ]
        if self._with_rows:
            whole.append(
                (numbers if self._sequences is None else self._sequences.first_rows(numbers), "int64")
            )
        # Slicing before wrapping gives each batch a storage of just its own size.
        fields: list[Iterator[Any]] = [
            map(self._wrapper(dtype), map(array.__getitem__, parts)) for array, dtype in whole
        ]
        if self._spec.absent_codes is not None:
            fields[:2] = [zip(*fields[:2], strict=True)]
        return zip(*fields, strict=True) if len(fields) > 1 else fields[0]

    def _item_shape(self, output: Output) -> tuple[int, ...]:
        is_one_target = output.role is Role.TARGET and isinstance(self._spec.target, str)
        return () if is_one_target or output.role is Role.WEIGHT else (len(output.names),)


def require_dataset(dataset: Any, kind: Any, batch_size: Any) -> None:
    """For the loader of the framework whose `MatrixDataset` is `kind`."""
    if isinstance(dataset, Matrix | str | os.PathLike):
        raise TypeError(
            f"Loader takes a MatrixDataset, not {type(dataset).__name__}; wrap the matrix in one, which "
            f"says what x and y are: Loader(MatrixDataset(matrix, target=...), {batch_size!r})"
        )
    if isinstance(dataset, RowDataset) and not isinstance(dataset, kind):
        raise TypeError(
            f"this Loader takes the datasets of {kind.__module__}; import the Loader and the dataset from one module"
        )
    if not isinstance(dataset, kind):
        raise TypeError(
            f"Loader takes a MatrixDataset, not {type(dataset).__name__}; "
            "for part of the rows, make one of matrix.select(...) or matrix.split(...)"
        )
    if type(dataset).__getitem__ is not kind.__getitem__:
        raise TypeError("Loader would bypass this subclass's __getitem__; use transform instead")
