"""A side column of text as categories, for an axis or a hue. It has no codes, so a scan first lists its texts."""

from typing import Any

import numpy as np

from mmapmatrix._base import quoted
from mmapmatrix._inspect.plots.figures import Quantity
from mmapmatrix._inspect.plots.series import Series, axis_named
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.natural_order import natural_ranks
from mmapmatrix._table.side_columns import TextColumn
from mmapmatrix._table.text_order import spelled_number
from mmapmatrix._view.reduce import Run, reduce, shown_if_long
from mmapmatrix._view.view import View

_MOST_TEXTS = 10_000
_SAMPLED_ROWS = 256


def is_side_text(view: View, key: Any, argument: str) -> bool:
    """Whether `key` names a side column of text. An error for an unknown name calls it `argument`."""
    return view.place_or_side(key, argument) is None and view.side(key).dtype.hasobject


def axis_or_texts(view: View, key: Any) -> Series:
    """`axis_named`, but text is categories unless it spells numbers, as labels such as 0.25 do."""
    if key is not None and is_side_text(view, key, "an axis"):
        sample = view.select(slice(None, None, max(len(view) // _SAMPLED_ROWS, 1))).side(key)[:]
        if any(text and spelled_number(text) is None for text in sample):
            return text_categories(view, key)
    return axis_named(view, key)


def text_categories(view: View, name: str) -> Series:
    """The series whose categories are a side column's texts, in their natural order."""
    seen = KeyTable("plotting")

    def add(run: Run) -> None:
        seen.add([run.side(name)._read()])
        if len(seen) > _MOST_TEXTS:
            raise ValueError(
                f"{quoted(name)} has over {_MOST_TEXTS:,} different texts, which are too many to plot; "
                "make a column of a few groups with m.assign"
            )

    reduce(view, add, lambda earlier, later: None, "listing the texts", progress=shown_if_long(view, passes=2))
    (texts,) = seen.keys()
    assert isinstance(texts, TextColumn)
    texts = texts.read(np.flatnonzero(~texts.is_missing()))
    if not len(texts):
        raise ValueError(f"there is nothing to plot: all the values of {quoted(name)} are missing")
    texts = texts.read(np.argsort(natural_ranks(texts), kind="stable"))
    quantity, codes = Quantity(name, True, tuple(texts.values)), KeyTable.of([texts])
    return Series(quantity, np.dtype(np.int64), side=name, places=np.arange(len(texts)), codes=codes)
