"""What a user gives for a label or a time, in the terms of the stored labels."""

from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Mask


def compare_times(comparison: np.ufunc, ours: Array, theirs: Array) -> Mask:
    """NumPy compares in the finer unit, where a far date wraps around; so the days are compared first."""
    our_days, their_days = ours.astype("M8[D]"), theirs.astype("M8[D]")
    mask: Mask = comparison(our_days, their_days)
    is_close = our_days == their_days
    mask[is_close] = comparison(ours[is_close], theirs[is_close])
    return mask


def as_time(value: Any) -> Any:
    """Raises ValueError. NumPy alone would take "20240201" for a year."""
    if isinstance(value, str) and value.isdecimal() and len(value) > 4:
        if len(value) != 8:
            raise ValueError(f"{value!r} is no date; write it as YYYY-MM-DD")
        value = f"{value[:4]}-{value[4:6]}-{value[6:]}"
    return value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value)


def as_label(label: Any, dtype: DType) -> Any:
    """`label` as `dtype` holds it, or None where that would be another label."""
    if dtype.hasobject:
        return str(label) if isinstance(label, str) else None
    try:
        if dtype.kind == "M":
            time = as_time(label)
            return time.astype(dtype) if time.astype(dtype).astype(time.dtype) == time else None
        number = int(label)
        return np.int64(number) if label in (number, str(number)) else None
    except (TypeError, ValueError, OverflowError):
        return None
