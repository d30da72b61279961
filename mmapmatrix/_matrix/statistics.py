"""The scan for a view's statistics."""

from contextlib import closing

from mmapmatrix._matrix.scan import scan
from mmapmatrix._matrix.view import View
from mmapmatrix._table.moments import Moments


def moments_of(view: View) -> Moments:
    moments = view.known_moments
    if moments is None:
        with closing(scan(view, lambda run: Moments.of(run.read()))) as parts:
            moments = view.measured_moments = Moments.merged(view.shape[1], parts)
    return moments
