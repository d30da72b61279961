"""Labels that are all spelled alike, as integers or as timestamps. Their text need not be kept.

A column of labels is stored as numbers only if every label is one, and that is known only at its end. So
the numbers of a batch come with a *pattern*, such as `####-##-## ##:##`, that can spell them again.
"""

import re
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import ArrayLabels, Labels, SpelledLabels

INTEGERS = "#"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)([-+:Z\d]{0,9})", re.ASCII)
_LONGEST_TIME = 35
_AFTER_DATE = len("1970-01-01")


@dataclass(eq=False)
class PatternedLabels(ArrayLabels):
    """`values` are int64, whatever they stand for."""

    pattern: str


def compacted(labels: Labels | None) -> Labels | None:
    """What a spool that will be narrowed takes for less work. Any thread may call it."""
    if not isinstance(labels, SpelledLabels) or not len(labels) or labels.ends[0] > _LONGEST_TIME:
        return labels
    values = np.empty(len(labels), np.int64)
    if time := _TIME.fullmatch(labels.text[: labels.ends[0]].tobytes().decode("latin-1")):
        pattern = re.sub(r"\d", "#", time[1]) + time[2]
        fits = kernels.parse_time_labels(labels.text, labels.ends, values, 6, _has_zone(pattern), pattern)
    else:
        pattern, fits = INTEGERS, kernels.parse_integer_labels(labels.text, labels.ends, values)
    return PatternedLabels(values, pattern) if fits else labels


def kind_of(pattern: str) -> int:
    """The place of its values in NARROW_KINDS."""
    return 0 if pattern == INTEGERS else 1 + _has_zone(pattern)


def spelled(values: Array, pattern: str) -> SpelledLabels:
    """The very text that `compacted` was given."""
    if pattern == INTEGERS:
        return SpelledLabels.of_integers(values)
    # The first moment of 1970, in the pattern's zone, is as far from 0 as the zone's clocks are from UTC.
    epoch = SpelledLabels.of(["1970-01-01" + pattern[_AFTER_DATE:].replace("#", "0")])
    behind = epoch.narrowed(kind_of(pattern))
    assert behind is not None
    local = (values - behind.view(np.int64)).view(behind.dtype)
    text = local.astype(f"S{_LONGEST_TIME}").view(np.uint8).reshape(len(values), -1)[:, : len(pattern)]
    fixed = np.frombuffer(pattern.encode(), np.uint8)
    text = np.where(fixed == ord("#"), text, fixed)
    return SpelledLabels(text.reshape(-1), np.arange(1, len(values) + 1) * len(pattern))


def _has_zone(pattern: str) -> bool:
    return any(sign in pattern[_AFTER_DATE:] for sign in "Z+-")
