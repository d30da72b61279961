"""`m.filter`: one scan that leaves a bit for each row."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmapmatrix._base import Array, Mask
from mmapmatrix._matrix.join_store import own_dtype
from mmapmatrix._matrix.scan import even_edges, scan_into
from mmapmatrix._matrix.scans.comparing import CodedColumn
from mmapmatrix._matrix.scans.conditions import Test, all_of
from mmapmatrix._matrix.view import View
from mmapmatrix._store.rows import RowMask, RowRange, has_names
from mmapmatrix._store.store import scan_rows

_MAPPED_RUN_BYTES = 64 << 20  # a test touches a few columns, so short runs would be mostly overhead


class NamedBatch:
    """What a condition's function gets: some rows, as an array that also takes a column's name."""

    def __init__(self, run: View) -> None:
        self._run, self._values = run, run.read()
        self.shape, self.dtype, self.columns = run.shape, run.dtype, run.names

    def __getitem__(self, key: Any) -> Any:
        run = self._run
        if not has_names(key):
            return self._values[key]
        if run.names_labels(key):
            return run.index
        places = run.places_of(key)
        if not isinstance(key, str):
            return self._values[:, places]
        column = self._values[:, places[0]]
        if key in run.categories:
            return CodedColumn.of(column, run.categories[key])
        return column.astype(own_dtype(run, places[0]), copy=False)

    def __len__(self) -> int:
        return len(self._run)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._values.astype(dtype or self.dtype, copy=bool(copy))


def filtered(view: View, condition: Any) -> View:
    step = scan_rows(view.store)
    if isinstance(condition, Mapping):
        test = all_of(view, condition)
        is_in_place = view.store.array is not None and isinstance(view.rows, RowRange)
        if is_in_place and not any(view.names_labels(name) for name in condition):
            step = min(_MAPPED_RUN_BYTES // view.store.row_bytes + 1, 1 << 20)
    elif callable(condition):
        test = partial(_ask, condition)
    else:
        raise TypeError(
            "filter takes a dict from columns to values, lists or slices, or a function from a batch to a mask; "
            "for a mask that you have, use m.select(mask)"
        )
    return kept_rows(view, test, step, "filtering")


def kept_rows(view: View, test: Test, step: int, doing: str) -> View:
    """The rows that pass `test`, which gets about `step` of them at a time."""
    return view.with_rows(view.rows.pick(RowMask.smallest(passing_rows(view, test, step, doing))))


def passing_rows(view: View, test: Test, step: int, doing: str) -> NDArray[np.uint64]:
    """The same, as the words of a `RowMask`."""
    words = np.zeros(-(-len(view) // 64), "<u8")
    edges = even_edges(view, -(-step // 8) * 8)  # so that each run has whole bytes
    scan_into(
        words.view(np.uint8),
        view,
        lambda _, run: np.packbits(test(run), bitorder="little"),
        doing,
        edges=edges,
    )
    return words


def _ask(function: Callable[[NamedBatch], Any], run: View) -> Mask:
    mask = np.asarray(function(NamedBatch(run)))
    if mask.dtype != bool or mask.shape != (len(run),):
        raise TypeError(
            f"the condition must give one boolean for each of the batch's {len(run):,} rows, "
            f"not {mask.dtype} of shape {mask.shape}"
        )
    return mask
