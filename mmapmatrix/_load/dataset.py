"""What a dataset of rows does in any framework."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mmapmatrix._base import Array, Indices, cached_property
from mmapmatrix._features.encoder import Encoder
from mmapmatrix._features.spec import Spec
from mmapmatrix._matrix.keys import positions
from mmapmatrix._matrix.matrix import matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._matrix.view import View


class RowDataset(ABC):
    """A subclass says how an array becomes one of its framework's. The attributes are in users' pickles."""

    def _set_up(
        self, view: View, spec: Spec, with_rows: bool = False, transform: Callable[[Any], Any] | None = None
    ) -> None:
        if view.dtype.kind == "c" or view.dtype.itemsize > 8:
            raise TypeError(f"a matrix of {view.dtype} cannot be trained on; save it as real 64-bit numbers")
        self._matrix = matrix_of(view)  # one of our own, which outlives the caller's `close`
        self._spec, self._with_rows, self._transform = spec, with_rows, transform

    def _tell_of_missing(self, view: View) -> None:
        moments = view.known_moments or view.stored_moments
        self._encoder.notify_of_missing(moments.to_stats(view.names).missing if moments else None)

    @staticmethod
    @abstractmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        """What makes a field of a batch of an array that the Encoder filled for this dtype."""

    @property
    def spec(self) -> dict[str, Any]:
        """What `like` reuses, as JSON-able data."""
        return self._spec.to_dict()

    def __len__(self) -> int:
        return len(self._matrix)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_encoder"}

    def __repr__(self) -> str:
        features, target = len(self._spec.features), self._spec.target
        return f"<MatrixDataset {len(self):,} × {features:,} {self._spec.dtype}, target {target!r}>"

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(view_of(self._matrix), self._spec)

    def _batch(self, key: Any) -> Any:
        if isinstance(key, tuple):
            raise IndexError("a dataset is indexed by rows alone; choose columns with features and target")
        picked = positions(key, len(self))
        numbers = picked.between(0, len(picked))
        arrays = self._encoder.allocate(len(numbers))
        self._encoder.fill(numbers, arrays)
        batch = next(self._cut(numbers, arrays, (0, len(numbers))))
        return batch if self._transform is None else self._transform(batch)

    def _cut(self, numbers: Indices, arrays: list[Array], edges: Sequence[int]) -> Iterator[Any]:
        """What was gathered, cut at `edges`: `x`, or tuples with `y` and the rows."""
        spec, parts = self._spec, list(itertools.starmap(slice, itertools.pairwise(edges)))
        whole = [(arrays[0], spec.dtype)]
        whole += [(y[:, 0] if isinstance(spec.target, str) else y, spec.target_dtype) for y in arrays[1:]]
        whole += [(numbers, "int64")] * bool(self._with_rows)
        # Slicing before wrapping gives each batch a storage of just its own size.
        fields = [map(self._wrapper(dtype), map(array.__getitem__, parts)) for array, dtype in whole]
        return zip(*fields, strict=True) if len(fields) > 1 else fields[0]
