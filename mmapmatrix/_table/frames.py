"""A DataFrame or Series that is in memory, as numbers, categories and labels."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, emit, quoted, require
from mmapmatrix._table.casting import Unfit, cast_masked
from mmapmatrix._table.categories import (
    CategoryCoder,
    Words,
    distinct_values,
    require_codes,
    spelled,
    unseen_total,
)
from mmapmatrix._table.side_columns import NumberColumn, SideColumn, TextColumn

EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class Frame:
    names: tuple[str, ...]
    columns: list[Array | Words]
    rows: int

    @classmethod
    def of(cls, table: Any) -> "Frame":
        """`table` comes from `as_pandas`. Text becomes categories, by first appearance."""
        names = tuple(map(str, table.columns))
        columns = [_column(name, column) for name, (_, column) in zip(names, table.items(), strict=True)]
        return cls(names, columns, len(table))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.names)

    def part(self, rows: slice) -> "Frame":
        columns = [
            Words(it.distinct, it.places[rows]) if isinstance(it, Words) else it[rows] for it in self.columns
        ]
        return Frame(self.names, columns, len(range(self.rows)[rows]))

    def values(self, dtype: DType, coder: CategoryCoder, order: Sequence[int]) -> tuple[Array, list[int]]:
        """Our columns in this `order`, and those of them in which a whole number was rounded. Raises Unfit."""
        values, words, rounded = np.empty((self.rows, len(order)), dtype), {}, []
        for at, column in enumerate(self.columns[place] for place in order):
            if isinstance(column, Words):
                words[at] = column
                continue
            values[:, at : at + 1], rounded_here = cast_masked(column.reshape(-1, 1), dtype, [at])
            rounded += rounded_here
        emit(unseen_total(coder.encode(words, values)))
        return values, rounded


def is_frame(value: Any) -> bool:
    return hasattr(value, "iloc") or (hasattr(value, "to_pandas") and not hasattr(value, "_view"))


def as_pandas(table: Any) -> Any:
    """A DataFrame of pandas, from that or a Series, or from polars' own."""
    table = table if hasattr(table, "iloc") else table.to_pandas()
    if table.ndim == 1 and table.name is None:
        raise ValueError("the Series has no name for its column; give it one with .rename(name)")
    return table.to_frame() if table.ndim == 1 else table


def index_name(index: Any) -> str | None:
    return None if getattr(index, "name", None) is None else str(index.name)


def is_counter(index: Any) -> bool:
    """Whether the index only counts the rows, as the default one does."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step, index.name) == (0, 1, None)


def category_texts(categories: Any, codes: Array | None = None) -> list[str]:
    """The categories of a categorical column, or those with these codes, as text."""
    texts = categories if codes is None else categories.take(codes)
    if texts.dtype.kind in "iuf":
        texts = spelled(np.asarray(texts)).distinct
    return [str(text) for text in texts]


def _column(name: str, column: Any) -> Array | Words:
    if column.dtype.name == "category":
        return Words(category_texts(column.cat.categories), column.cat.codes.to_numpy())
    places, texts = (None, ()) if column.dtype.kind in "biuf" else column.factorize()
    if places is not None and all(isinstance(text, str) for text in texts):
        return Words(list(texts), places) if len(texts) else np.full(len(column), np.nan)
    if all(isinstance(value, numbers.Real) for value in texts):
        try:
            return numbers_of(column, 0)
        except Unfit as unfit:
            raise unfit.placed(0, name) from None
    raise ValueError(
        f"{quoted(name)} is of type {column.dtype}, which is neither numbers nor text; "
        "drop it, or make it the row labels with set_index"
    )


def labels_of_index(index: Any) -> SideColumn | None:
    """None for an index that only counts the rows. Times with a zone become UTC."""
    if index.nlevels > 1:
        raise ValueError(
            "a row has one label, not a MultiIndex; call reset_index, and set_index with one column"
        )
    if is_counter(index):
        return None
    if index.dtype.name == "category":
        index = index.astype(index.categories.dtype)
    if index.dtype.kind == "M":
        return NumberColumn(
            np.asarray(index if getattr(index, "tz", None) is None else index.tz_convert(None))
        )
    if index.dtype.kind in "iuf":
        values = np.asarray(index)
        with np.errstate(invalid="ignore"):
            labels = values.astype(np.int64)
        if (labels == values).all() and ((labels < 0) == (values < 0)).all():
            return NumberColumn(labels)
    elif all(isinstance(label, str) for label in index.dropna()):
        return TextColumn.of(index.fillna(""))
    raise ValueError(
        f"row labels are text, times or whole numbers, and the index is of type {index.dtype}; "
        "convert it, or drop it with reset_index(drop=True)"
    )


def words_of_codes(values: Array, name: str, categories: Sequence[str]) -> Words:
    codes, places = distinct_values(values)
    require_codes(codes, name, len(categories))
    return Words([categories[int(code)] for code in codes], places)


def numbers_of(column: Any, at: int) -> Array:
    """Masked where they are missing, since integers would lose digits as floats. Raises Unfit, at the column `at`."""
    if column.dtype.kind in "biuf":
        if isinstance(column.dtype, np.dtype):
            return np.asarray(column)
        dtype = getattr(column.dtype, "numpy_dtype", None) or column.dtype.subtype  # the second is sparse
        if dtype.kind == "f":
            return np.asarray(column.to_numpy(dtype, na_value=np.nan))
        return np.ma.MaskedArray(column.to_numpy(dtype, na_value=0), column.isna().to_numpy())
    cells = column.to_numpy(object, na_value=0)
    values = np.array(cells.tolist())
    if values.dtype.kind not in "biu":
        values = cells.astype(np.float64)
        for row in np.flatnonzero(np.abs(values) >= EXACT_IN_A_FLOAT).tolist():
            require_exact(cells[row], values[row], row, at)
    return np.ma.MaskedArray(values, column.isna().to_numpy())


def require_exact(cell: Any, stored: float, row: int, at: int) -> None:
    """Among floats, NumPy makes a float of a long whole number too. Python's comparison is exact."""
    if (cell.item() if isinstance(cell, np.generic) else cell) != float(stored):
        raise Unfit(f"{cell} has more digits than the floats beside it; make them all one type", row, at)


def frame_of(
    values: Array,
    names: Sequence[str],
    labels: Any,
    index_name: str | None,
    categories: Mapping[str, Sequence[str]],
) -> Any:
    """The frame takes `values` over, with no copy."""
    pandas = require("pandas", "notebook")
    frame = pandas.DataFrame(values, pandas.Index(labels, name=index_name), list(names), copy=False)
    for at, name in enumerate(names):
        if name in categories:
            codes = np.nan_to_num(values[:, at].astype(np.float64), nan=-1).astype(np.int64)
            frame.isetitem(at, pandas.Categorical.from_codes(codes, list(categories[name])))
    return frame
