"""Choosing the rows of a preview, so that it reads a bounded amount whatever the layout."""

import random
from itertools import pairwise

import numpy as np

from mmapmatrix._base import Indices
from mmapmatrix._matrix.view import View

_SHORT_RUN = 8


def spread_rows(view: View, most: int, runs: int, budget: int) -> Indices:
    """Up to `most` rising positions, in runs at seeded random places, that cost about `budget` bytes.

    There are at most `runs` of them, unless many short ones are affordable too.
    The first and last rows are among them, whatever they cost.
    """
    rows = len(view)
    if rows <= most and _cost(view, np.arange(rows)) <= budget:
        return np.arange(rows)
    most = min(most, rows)
    if most > _SHORT_RUN * runs:
        positions = _runs(rows, most // _SHORT_RUN, _SHORT_RUN)
        if _cost(view, positions) <= budget:
            return positions
    runs = min(runs, most)
    length = most // runs
    while True:
        positions = _runs(rows, runs, length)
        cost = _cost(view, positions)
        if cost <= budget or len(positions) <= 2:
            return positions
        # Shorter runs keep the spread, but save nothing once a run is within one read.
        if length > 1 and (runs <= 2 or _cost(view, _runs(rows, runs, length // 2)) < 0.75 * cost):
            length //= 2
        else:
            runs = max(runs // 2, 2)


def random_rows(rows: int, count: int, seed: int | None) -> Indices:
    """`count` distinct positions, rising."""
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False, shuffle=False))


def spread_columns(width: int, most: int) -> Indices:
    count = min(width, most)
    return np.arange(count) * (width - 1) // max(count - 1, 1)


def _runs(rows: int, runs: int, length: int) -> Indices:
    """One run in each of `runs` equal stretches. At even steps, they could all fall in with a cycle in the data."""
    chance, edges = random.Random(0), [rows * run // runs for run in range(runs + 1)]
    starts = [low + int(chance.random() * (high - low - length + 1)) for low, high in pairwise(edges)]
    starts[-1], starts[0] = rows - length, 0
    return np.add.outer(np.array(starts, np.int64), np.arange(length)).reshape(-1)


def _cost(view: View, positions: Indices) -> int:
    return view.store.read_cost(view.rows.take(positions), view.column_numbers) if len(positions) else 0
