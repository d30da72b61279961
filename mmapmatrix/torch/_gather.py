"""A spec put to work on one matrix: positions in, batches out."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mmapmatrix._matrix.keys import column_positions
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.reading import piece_rows
from mmapmatrix._messages import listed, notify, quoted
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.tables import table_of
from mmapmatrix.torch._spec import ELEMENTS, Spec

Allocate = Callable[[tuple[int, int], np.dtype[Any]], NDArray[Any]]

_LARGEST_EXACT_CODE = {"bfloat16": 1 << 8, "float16": 1 << 11, "float32": 1 << 24}


class _Output:
    """`x` or `y`."""

    def __init__(self, matrix: Matrix, spec: Spec, is_target: bool) -> None:
        self.names = spec.targets if is_target else spec.features
        self.dtype_name = spec.target_dtype if is_target else spec.dtype
        self.is_target = is_target
        self.is_flat = is_target and isinstance(spec.target, str)
        self.dtype = np.dtype("int16" if self.dtype_name == "bfloat16" else self.dtype_name)
        self.places = column_positions(self.names, matrix._by_name, matrix.shape[1])
        self.recodings = self._recodings(matrix, spec)
        can_be_missing = matrix.dtype.kind == "f" or bool(self.recodings)
        adjustments = ([], [], []) if is_target else _adjustments(spec, can_be_missing)
        self.recipe = kernels.Recipe(
            (matrix.dtype.kind.replace("b", "u"), matrix.dtype.itemsize),
            ELEMENTS[self.dtype_name],
            matrix._column_numbers[self.places].tolist(),
            self.recodings,
            *adjustments,
        )

    def _recodings(self, matrix: Matrix, spec: Spec) -> dict[int, list[float]]:
        recodings, categories = {}, matrix.categories
        for place, name in enumerate(self.names):
            ours, wanted = categories.get(name), spec.categories.get(name)
            if (ours is None) != (wanted is None):
                raise ValueError(
                    f"column {quoted(name)} is categorical in only one of this matrix and the training data; "
                    "convert it with like= the training matrix"
                )
            if ours is None or wanted is None:
                continue
            if len(wanted) > _LARGEST_EXACT_CODE.get(self.dtype_name, math.inf):
                raise ValueError(
                    f"{self.dtype_name} cannot tell the {len(wanted):,} categories of {quoted(name)} apart; "
                    "use a wider dtype"
                )
            if list(ours) != wanted[: len(ours)]:
                codes = {category: float(code) for code, category in enumerate(wanted)}
                recodings[place] = [codes.get(category, math.nan) for category in ours]
        return recodings

    def tensors(self, array: NDArray[Any], parts: Sequence[slice]) -> Iterator[torch.Tensor]:
        # Slicing the array, not a tensor, gives each batch a storage of just its own size.
        tensors = map(torch.from_numpy, map((array[:, 0] if self.is_flat else array).__getitem__, parts))
        return (
            (tensor.view(torch.bfloat16) for tensor in tensors) if self.dtype_name == "bfloat16" else tensors
        )


def _adjustments(spec: Spec, can_be_missing: bool) -> tuple[list[float], list[float], list[float]]:
    """The recipe's fill, shift and factor."""
    width = len(spec.features)
    if spec.mean is not None and spec.scale is not None:
        return spec.fill or [math.nan] * width, spec.mean, [scale and 1 / scale for scale in spec.scale]
    return (spec.fill, [0.0] * width, [1.0] * width) if spec.fill and can_be_missing else ([], [], [])


class Gatherer:
    """Thread-safe. It holds native objects, so it is made anew in each process."""

    def __init__(self, matrix: Matrix, spec: Spec, with_rows: bool) -> None:
        if matrix.dtype.kind == "c" or matrix.dtype.itemsize > 8:
            raise TypeError(
                f"a matrix of {matrix.dtype} cannot be trained on; save it as real 64-bit numbers"
            )
        self._matrix, self._spec, self._with_rows = matrix, spec, with_rows
        self._outputs = [_Output(matrix, spec, is_target=False)]
        if spec.targets:
            self._outputs.append(_Output(matrix, spec, is_target=True))
        self._recipes = [output.recipe for output in self._outputs]
        self.row_bytes = sum(len(output.names) * output.dtype.itemsize for output in self._outputs)

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[NDArray[Any]]:
        return [empty((rows, len(output.names)), output.dtype) for output in self._outputs]

    def fill(
        self, positions: NDArray[np.int64], arrays: list[NDArray[Any]], table: RowTable | None = None
    ) -> None:
        """Gather checked `positions` into `arrays`, from `table` where the caller holds their rows."""
        store, rows = self._matrix._store, self._matrix._rows.take(positions)
        table = table or store.mapped_rows
        if table is not None:
            self._gather(table, rows, positions, arrays)
            return
        step = 8 * piece_rows(store)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            taken = store.take(rows[part])
            self._gather(
                table_of(taken), np.arange(len(taken)), positions[part], [out[part] for out in arrays]
            )

    def batches(
        self, positions: NDArray[np.int64], arrays: list[NDArray[Any]], edges: Sequence[int]
    ) -> Iterator[Any]:
        """What was gathered, cut at `edges`: `x`, or tuples with `y` and the rows."""
        parts = list(itertools.starmap(slice, itertools.pairwise(edges)))
        fields = [output.tensors(array, parts) for output, array in zip(self._outputs, arrays, strict=True)]
        if self._with_rows:
            fields.append(map(torch.from_numpy, map(positions.__getitem__, parts)))
        return zip(*fields, strict=True) if len(fields) > 1 else fields[0]

    def notify_of_missing(self, counts: NDArray[np.int64] | None) -> None:
        """One notice for what will not reach a model as it is. `counts` has each column's NaNs, if known."""
        unfilled = [output for output in self._outputs if output.is_target or self._spec.fill is None]
        with_nans = [
            output.names[at]
            for output in (unfilled if counts is not None else [])
            for at in np.flatnonzero(counts[output.places])  # type: ignore[index]
        ]
        with_unseen = [
            output.names[place]
            for output in self._outputs
            for place, codes in output.recodings.items()
            if any(map(math.isnan, codes))
        ]
        faults = [f"the file has missing values in {listed(with_nans)}"] if with_nans else []
        if with_unseen:
            faults.append(
                f"categories of {listed(with_unseen)} that the training data lacks count as missing"
            )
        if faults:
            notify(
                f"{', and '.join(faults)}; a NaN that reaches a model makes its loss NaN, so give the training "
                "set fill_missing for the features, and select the rows that have a target"
            )

    def _gather(
        self,
        table: RowTable,
        rows: NDArray[np.int64],
        positions: NDArray[np.int64],
        arrays: list[NDArray[Any]],
    ) -> None:
        misfit = table.gather(rows, self._recipes, arrays)
        if misfit is None:
            return
        output, position, place = self._outputs[misfit[0]], int(positions[misfit[1]]), misfit[2]
        value = self._matrix[position, int(output.places[place])]
        found, remedy = str(value), f"choose another {'target_dtype' if output.is_target else 'dtype'}"
        if np.isnan(value):
            found = "a missing value"
        elif place in output.recodings and np.isnan(output.recodings[place][int(value)]):
            found = f"the new category {quoted(self._matrix.categories[output.names[place]][int(value)])}"
        if found != str(value):
            remedy = "select the other rows" if output.is_target else "give a fill_missing that it can"
        raise ValueError(
            f"row {position:,} has {found} in column {quoted(output.names[place])}, "
            f"which {output.dtype_name} cannot hold; {remedy}"
        )
