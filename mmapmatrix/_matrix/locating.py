"""`m.loc` and `m.select(labels=...)`: from labels to rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Kind, notify, quoted
from mmapmatrix._matrix.index import Index, require_index


class Locator:
    """`m.loc[label]`, `m.loc[labels]`, and either with columns after a comma."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def __getitem__(self, key: Any) -> Any:
        index = require_index(self._matrix.index)
        labels, *columns = key if isinstance(key, tuple) else (key,)
        return self._matrix[(rows_by_label(index, labels), *columns)]


def rows_by_label(index: Index, labels: Any) -> Any:
    """For `loc` and `select`: a position for one label, and an array for a list, a mask or a period."""
    if isinstance(labels, slice):
        raise TypeError(
            "loc takes a label or a list of them, and so does select; for a range, use a mask such as m.index >= x"
        )
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        wanted = labels if isinstance(labels, np.ndarray) else list(labels)
        is_mask = len(wanted) and isinstance(wanted[0], bool | np.bool_)
        return np.asarray(wanted) if is_mask else _rows_of_labels(index, wanted)
    if isinstance(labels, bool | np.bool_):
        return np.array([labels])
    period = index._rows_in_period(labels)
    if period is not None and not len(period):
        raise KeyError(f"no row has a label within {labels!r}")
    return _rows_of_labels(index, [labels])[0] if period is None else period


def _rows_of_labels(index: Index, wanted: Sequence[Any] | Array) -> Indices:
    """Refuses an absent label, and tells of a repeated one."""
    rows, is_repeated = index._find(wanted, counts_repeats=True)
    if (rows < 0).any():
        raise KeyError(f"no row has the label {wanted[int(rows.argmin())]!r}")
    if is_repeated.any():
        label = index[int(rows[is_repeated.argmax()])]
        first = str(label) if index.dtype.kind == "i" else quoted(str(label))
        advice = f"the first is taken; m[m.index == {first}] gives them all"
        notify(Kind.REPEATED_LABEL, f"several rows have the label {first}, and {advice}")
    return rows
