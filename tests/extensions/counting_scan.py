"""An example of a scan."""

from mmapmatrix._view.reduce import scan


def count_zeros(view):
    return sum(scan(view, lambda run: (run.read() == 0).sum(axis=0)))
