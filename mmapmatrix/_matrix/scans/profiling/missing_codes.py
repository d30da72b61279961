"""Which of a column's lowest and highest values look like codes for a missing value, such as -999."""

import numpy as np

from mmapmatrix._base import DType, Floats, Mask
from mmapmatrix._matrix.scans.profiling.first_pass import FirstPass, Occurrences

_NINES = [10**digits - 1 for digits in range(2, 8)]
_OF_EITHER_SIGN = [
    *_NINES,
    *(nines - less for nines in _NINES[1:] for less in (1, 2)),
    *(float(f"{nines}.{fraction}") for nines in _NINES[1:4] for fraction in (9, 99, 999)),
    *(7777, 8888, 2**15 - 1, 2**31 - 1, 1e20, 1e30, 1e35, 1e36, 1e38, 9.969209968386869e36),
    *(float(np.finfo(dtype).max) for dtype in (np.float32, np.float64)),
]
_CUSTOMARY = np.array(
    [
        *_OF_EITHER_SIGN,
        *(-code for code in _OF_EITHER_SIGN),
        *(9, -9, -9.99, -9.999, -99.9, -99.99, -99.999, -999.25, -777, -888),
        *(-(2**15), 2**16 - 1, -(2**31), 2**32 - 1, -(2**63), 2**63 - 1),
    ],
    np.float64,
)
_MANY_VALUES = 10  # with fewer, a column is a scale or a list of options, and gaps in it are natural
_JUDGED = 4  # values at each end. Each needs two further in to compare it with


def missing_codes(first: FirstPass) -> tuple[Mask, Mask]:
    """Marks for the places of `first.lowest` and `first.highest`."""
    with np.errstate(all="ignore"):
        return _codes_at(first, first.lowest, first.highest, 1), _codes_at(
            first, first.highest, first.lowest, -1
        )


def _codes_at(first: FirstPass, end: Occurrences, opposite: Occurrences, inwards: int) -> Mask:
    """`inwards` is the sign of a step from this end towards the other."""
    finite = np.where(np.isfinite(end.floats), end.floats, np.nan)
    values, neighbours = finite[:, :_JUDGED], finite[:, 1 : _JUDGED + 1]
    counts, neighbour_counts = end.counts[:, :_JUDGED], end.counts[:, 1 : _JUDGED + 1]
    has_many = first.has_distinct(_MANY_VALUES)[:, np.newaxis]

    # The other end may have codes or outliers of its own, so where there are many values we look past a few.
    outermost = np.where(np.isinf(opposite.floats[:, :1]), opposite.floats[:, 1:2], opposite.floats[:, :1])
    range_of_rest = inwards * (np.where(has_many, opposite.floats[:, 3:4], outermost) - neighbours)
    steps = abs(np.diff(finite))
    gaps = steps[:, :_JUDGED]
    is_far = gaps >= np.where(has_many, 0.5, np.where(values < 0, 2, 7)) * range_of_rest
    shortest_step, longest_step = (
        each.accumulate(steps[:, :0:-1], axis=1)[:, ::-1] for each in (np.fmin, np.fmax)
    )
    is_far &= ~(gaps < 6 * shortest_step) | ~has_many
    # Of just two values, such as 0 and 9, or -999 and 999, either is far from the other.
    is_far &= has_many | (range_of_rest > 0) | ((abs(values) >= 99) & (abs(neighbours) < abs(values) / 2))
    is_apart = has_many & (gaps >= 5 * longest_step)
    is_only_negative = has_many & (values < 0) & (neighbours >= 0)
    is_piled_up = counts >= 2 * neighbour_counts + 10

    is_customary = _is_customary(values, end.values.dtype)
    least_count = np.where(abs(values) < 99, 3, np.where(values < 0, 1, 2))
    stands_out = is_far | is_only_negative | (is_apart & is_piled_up)
    is_code = is_customary & (counts >= least_count) & stands_out
    # Any other whole number needs more against it. Zero is too often meant.
    is_whole = has_many & (values == values.round()) & (values != 0)
    is_code |= is_whole & is_only_negative & (counts >= 5) & (is_apart | ((values == -1) & is_piled_up))
    too_many_for_outliers = np.maximum(np.where(values < 0, 0, first.present[:, np.newaxis] // 25), 20)
    is_code |= is_whole & (gaps >= range_of_rest) & (counts >= too_many_for_outliers)
    is_code &= inwards * values < 0  # a low code is negative, and a high one positive

    # Of -9999 and -9998, only the second has a gap beside it.
    is_past_a_code = np.logical_or.accumulate(is_code[:, ::-1], axis=1)[:, ::-1]
    marks = np.zeros(end.counts.shape, bool)
    marks[:, :_JUDGED] = (is_code | (is_past_a_code & is_customary)) & ~first.is_categorical[:, np.newaxis]
    return marks


def _is_customary(values: Floats, dtype: DType) -> Mask:
    """Also as float32 rounds them, since a join may have widened the column."""
    rounded = _CUSTOMARY.astype(np.float16 if dtype == np.float16 else np.float32)
    return np.isin(values, np.append(_CUSTOMARY, rounded))
