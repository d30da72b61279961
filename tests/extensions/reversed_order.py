"""An example of an order: the last row first."""

import numpy as np

from mmapmatrix._base.ranges import Runs
from mmapmatrix._load.order import Order, Window


class ReversedOrder(Order):
    def windows_of(self, interval):
        for start in interval[:: self.tiling.window_rows]:
            places = np.arange(start, min(start + self.tiling.window_rows, interval.stop))
            runs = Runs(firsts=self.tiling.rows - 1 - places, lengths=np.ones_like(places))
            yield Window(runs, key=None, served=range(len(places)))
