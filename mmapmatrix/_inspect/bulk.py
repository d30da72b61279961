"""Where the *bulk* of some values lies, so that a few far ones cannot squeeze the rest into a corner of a picture."""

import numpy as np

from mmapmatrix._base import Floats
from mmapmatrix._inspect.profile.passes import histogram_range

_PERCENTS = 1, 5, 25, 50, 75, 95, 99
_FEWEST = 20
_UNSEEN_TAIL = 0.15  # how far the rows that a sample missed may reach past it, as a share of its range
_WORTH_KEEPING = 0.5  # an extreme that adds only this share to the range is kept, as are those of 1e9 normal values
_CROWD, _NEAR = 0.01, 2  # this share of the values is a crowd, and is near within so many times the bulk's width
_NARROWEST = 1e-12  # of a range, as a share of its distance from 0, for floats to be trusted with it


def roomy_range(sample: Floats, lowest: float, highest: float) -> tuple[float, float]:
    """`bulk_range` for a picture with more bins than a histogram, which has room for more of the values.

    Where most values are the same, as with rain or claims, the range is judged by the others.
    """
    middle = np.sort(sample)[len(sample) // 2 :][:1]
    others = sample[sample != middle]
    if not _FEWEST <= len(others) < len(sample) / 2:
        return bulk_range(sample, lowest, highest, keeps_crowds=True)
    low, high = bulk_range(others, lowest, highest, keeps_crowds=True)
    return min(low, middle.item()), max(high, middle.item())


def bulk_range(sample: Floats, lowest: float, highest: float, keeps_crowds: bool = False) -> tuple[float, float]:
    """The range that the profile's histogram would have, judged from a sample of finite values and the true extremes.

    An end with nothing far beyond it is the extreme itself. With `keeps_crowds`, the range also reaches over a near
    cluster of many values, such as a city's airport.
    """
    if len(sample) < _FEWEST:
        return lowest, highest
    ordered, last = np.sort(sample), len(sample) - 1
    # A rank is rounded towards the middle, so that the last of few values is no 95th percentile.
    ranks = {it: -(-last * it // 100) if it <= 50 else last * it // 100 for it in _PERCENTS}
    at = {percent: ordered[[rank]] for percent, rank in ranks.items()}
    at[0], at[100] = np.array([lowest]), np.array([highest])
    with np.errstate(all="ignore"):
        low, high = (end.item() for end in histogram_range(at, at[0][np.newaxis], at[100][np.newaxis]))
        inside = ordered[(ordered >= low) & (ordered <= high)].tolist() or [np.nan]
    first, final = inside[0], inside[-1]
    if not abs(first) * _NARROWEST < (span := final - first) < np.inf:
        return lowest, highest
    if keeps_crowds:
        below = ordered[(ordered < first) & (ordered >= first - _NEAR * span)].tolist()
        above = ordered[(ordered > final) & (ordered <= final + _NEAR * span)].tolist()
        if len(below) >= _CROWD * len(ordered):
            first, low = below[0], -np.inf
        if len(above) >= _CROWD * len(ordered):
            final, high = above[-1], np.inf
    return (
        lowest if first - lowest <= _WORTH_KEEPING * span else max(low, first - _UNSEEN_TAIL * span),
        highest if highest - final <= _WORTH_KEEPING * span else min(high, final + _UNSEEN_TAIL * span),
    )
