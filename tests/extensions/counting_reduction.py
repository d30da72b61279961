"""An example of a reduction: how many zeros each column has."""

import numpy as np

from mmapmatrix._view.reduce import reduce


def count_zeros(view):
    return reduce(view, lambda run: (run.read() == 0).sum(axis=0), np.add, "counting zeros")
