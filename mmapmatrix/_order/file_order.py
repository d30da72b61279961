"""The rows as they are stored."""

from collections.abc import Iterator

import numpy as np

from mmapmatrix._order.blocks import Runs
from mmapmatrix._order.windows import Order, Window


class FileOrder(Order):
    def windows_of(self, interval: range) -> Iterator[Window]:
        # Here a window only sets how far ahead to read, and a short one starts sooner.
        longest_chunk = int(np.diff(self.tiling.chunks).max(initial=1))
        step = min(max(self.tiling.window_rows // 16, 16 * longest_chunk), self.tiling.window_rows)
        for start in range(0, len(interval), step):
            part = interval[start : start + step]
            yield Window(Runs.of(part), None, range(len(part)))
