"""Some rows of a matrix with their names, and numbers as text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._base.wording import shortened


@dataclass(frozen=True)
class Cells:
    values: Array
    names: tuple[str, ...]
    labels: Array
    """The row labels, or else the row numbers."""
    index_name: str | None
    categories: Mapping[str, tuple[str, ...]]
    row_gap: int | None = None
    """The row before which some are left out."""
    column_gap: int | None = None
    text_length: int = 32
    """The length beyond which labels and categories are cut in the middle."""

    def label_texts(self) -> list[str]:
        labels = self.labels
        if labels.dtype.kind == "M":
            units = ("D", "s", "ms", "us")
            unit = next((unit for unit in units if (labels.astype(f"M8[{unit}]") == labels).all()), None)
            labels = labels.astype(f"M8[{unit}]") if unit else labels
        return [shortened(str(label), self.text_length) for label in labels]

    def column_texts(self, column: int, digits: int | None) -> list[str]:
        """A column's cells as text that is safe to print.

        With `digits=None`, a number reads back as the very same value.
        """
        vocabulary = self.categories.get(self.names[column], ())
        return [_cell(value, vocabulary, digits, self.text_length) for value in self.values[:, column]]


def number(value: Any, digits: int | None) -> str:
    """A number as text: an integer in full, and a float to `digits` significant digits, or its whole part if longer."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return "NaN"
    shortest = str(value).removesuffix(".0")
    if 1 <= abs(float(value)) < 1e15 and value == np.round(value):
        return f"{value:.0f}"
    if digits is None:
        return shortest
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(float(value)) < 1e15 else f"{float(shortest):.{digits}g}"


def _cell(value: Any, vocabulary: Sequence[str], digits: int | None, length: int) -> str:
    if vocabulary and 0 <= value < len(vocabulary):
        return shortened(vocabulary[int(value)], length)
    return number(value, digits)
