"""A rank's batches as lists of positions, for a loader that fetches the rows itself."""

from collections.abc import Iterator

import numpy as np

from mmapmatrix._order.shares import Schedule
from mmapmatrix._order.windows import Order


def positions_of_batches(order: Order, schedule: Schedule, rank: int) -> Iterator[list[int]]:
    windows = order.windows(schedule.ahead_of(0, rank))
    window, taken = None, 0
    for step in range(schedule.steps):
        positions = np.empty(
            schedule.rows_before(step + 1, rank) - schedule.rows_before(step, rank), np.int64
        )
        unfilled = positions
        while len(unfilled):
            if window is None or taken == len(window):
                window, taken = next(windows), 0
                window.prepare(None, 1, lambda: False)
            count = min(len(unfilled), len(window) - taken)
            window.fill(taken, unfilled[:count])
            unfilled, taken = unfilled[count:], taken + count
        yield positions.tolist()
