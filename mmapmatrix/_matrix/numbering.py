"""The numbers that a view's rows have in the matrix that was opened, which are those shown to the user."""

from bisect import bisect_left

import numpy as np

from mmapmatrix._base import Indices
from mmapmatrix._matrix.join_store import JoinStore
from mmapmatrix._matrix.view import View
from mmapmatrix._store.rows import RowRange


def row_numbers(view: View, positions: Indices | None = None) -> Indices:
    """Of these positions, or of all."""
    rows = view.rows.between(0, len(view)) if positions is None else view.rows.take(positions)
    return view.store.opened_rows(rows)


def row_number(view: View, position: int) -> int:
    return int(row_numbers(view, np.array([position]))[0])


def direction(view: View) -> int:
    """1 where the numbers rise from each row to the next, -1 where they fall, and 0 where they may do either."""
    if isinstance(view.rows, RowRange):
        own = 1 if view.rows.rows.step > 0 else -1
    else:
        own = int(view.rows.spread is not None)
    return own * direction(view.store.left) if isinstance(view.store, JoinStore) else own


def positions_between(view: View, low: float, high: float) -> range:
    """Those of the rows numbered from `low` to `high`, both included. The view must have a direction."""
    sign = direction(view)
    first, last = sorted((sign * low, sign * high))
    positions = range(len(view))
    start = bisect_left(positions, True, key=lambda at: sign * row_number(view, at) >= first)
    return range(
        start, bisect_left(positions, True, start, key=lambda at: sign * row_number(view, at) > last)
    )
