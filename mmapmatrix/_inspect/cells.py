"""Some rows of a matrix with their names, and numbers as text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property
from mmapmatrix._base.wording import shortened
from mmapmatrix._table.schema import Schema, Side
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, Sides
from mmapmatrix._table.times import local_times

_DECIMALS = {"D": -1, "s": 0, "ms": 3, "us": 6}


@dataclass(frozen=True)
class Cells:
    values: Array
    schema: Schema
    sides: Sides
    numbers: Indices
    """What stands for the row labels where there are none."""
    row_gap: int | None = None
    """The row before which some are left out."""
    column_gap: int | None = None
    text_length: int = 32
    """The length beyond which texts are cut in the middle."""

    @cached_property
    def entries(self) -> list[int | Side]:
        """The columns that are shown, as `Schema.order` gives them, but for the labels."""
        return [entry for entry in self.schema.order() if isinstance(entry, int) or entry.key is not None]

    @property
    def names(self) -> list[str]:
        return self.schema.names()

    def label_texts(self) -> list[str]:
        if None not in self.sides:
            return list(map(str, self.numbers))
        return [text or missing_mark(self.sides[None].dtype) for text in side_texts(self.sides[None], self.text_length)]

    def texts_or_none(self, at: int, digits: int | None, dtype: DType | None = None) -> list[str | None]:
        """The cells of one of `entries` as text that is safe to print, with None for a missing one.

        With `digits=None`, a number reads back as the very same value of `dtype`, which is by default the array's.
        """
        entry = self.entries[at]
        if isinstance(entry, Side):
            return side_texts(self.sides[entry.key], self.text_length)
        vocabulary = self.schema.categories.get(self.schema.columns[entry], ())
        values = self.values[:, entry].astype(dtype or self.values.dtype, copy=False)
        return [_cell(value, vocabulary, digits, self.text_length) if value == value else None for value in values]

    def column_texts(self, at: int, digits: int | None) -> list[str]:
        entry = self.entries[at]
        mark = missing_mark(entry.type.dtype if isinstance(entry, Side) else self.values.dtype) or "NaN"
        return [mark if text is None else text for text in self.texts_or_none(at, digits)]


def missing_mark(dtype: DType) -> str:
    return {"M": "NaT", "m": "NaT", "O": ""}.get(dtype.kind, "NaN")


def side_texts(column: HeldColumn, length: int = 32) -> list[str | None]:
    """A side column as text that is safe to print, with None where it is missing. Times all get the same digits."""
    if column.dtype.kind == "M":
        times = local_times(column.values[~column.is_missing()], column.type.zone)
        units = _DECIMALS.items()
        decimals = next((count for unit, count in units if (times.astype(f"M8[{unit}]") == times).all()), 9)
        column = NumberColumn(column.values, replace(column.type, decimals=max(decimals, -(not column.type.zone))))
    texts = zip(column.spelled().values, column.is_missing(), strict=True)
    return [
        None if is_missing else shortened(text, length if column.type.is_text else 64) for text, is_missing in texts
    ]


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
