"""DataFrames of pandas: the one reader of their columns and labels, and making one of a matrix's rows.

`convert`, `append`, `join` and the regressors all read through `Frame`, so a column means the same to each of them.
pandas is imported only by functions that have been given a DataFrame, or are asked for one.
"""

from __future__ import annotations

import copy
import datetime
import decimal
import itertools
import numbers
import sys
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property, quoted, require
from mmapmatrix._native import kernels
from mmapmatrix._table.casting import Unfit, as_int64, cast_masked
from mmapmatrix._table.categories import (
    MISSING,
    CategoryCoder,
    Listing,
    Words,
    as_strings,
    as_text,
    distinct_values,
    letters_in,
    require_memory_to_code,
    require_memory_to_export,
    spelled,
    values_of_categories,
)
from mmapmatrix._table.plan import FIRST_LISTS, Vector, usual_length
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, Sides, SideType, TextColumn
from mmapmatrix._table.text_order import CategoryOrder
from mmapmatrix._table.times import name_of_zone, tzinfo_of

_EXACT_IN_A_FLOAT = 2**53
_FINEST = ("M8[ns]", "m8[ns]")
_BYTES_A_CATEGORY, _BYTES_A_LETTER = 170, 4  # while pandas makes their index, and checks that they differ
_ILOC_COST = 4  # how many columns `items` gives in the time that `iloc` takes for one
_FEW_CATEGORIES = 10_000  # it takes longer to estimate their size than to read them
_CATEGORICAL_DTYPES = WeakKeyDictionary[CategoryOrder, Any]()
"""pandas' dtype for the categories of open matrices, which takes longer to make than a small frame does."""
_SORTED_DTYPES = WeakKeyDictionary[CategoryOrder, Any]()

FrameColumn = Array | Words | HeldColumn
"""Numbers, masked where they are missing; texts, each once; or times."""


class Content(Enum):
    """What a column of a DataFrame holds."""

    NUMBERS = auto()
    TEXT = auto()
    CATEGORIES = auto()
    TIMES = auto()
    """Times, dates or durations."""
    VECTORS = auto()
    OTHER = auto()
    """Anything else, which is read as the text that Python prints for it."""


_CONTENT_OF_OBJECTS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"), Content.NUMBERS),
    "string": Content.TEXT,
    "categorical": Content.CATEGORIES,
    **dict.fromkeys(("datetime64", "datetime", "date", "timedelta64", "timedelta"), Content.TIMES),
}


def is_frame(value: Any) -> bool:
    """Whether this is a DataFrame or a Series, of pandas or of a library that can convert to it."""
    return hasattr(value, "iloc") or (hasattr(value, "to_pandas") and not hasattr(value, "_view"))


def as_pandas(table: Any) -> Any:
    """A DataFrame of pandas, from anything for which `is_frame` holds."""
    if not hasattr(table, "iloc"):
        is_arrow = type(table).__module__.partition(".")[0] in ("polars", "pyarrow")
        table = _from_arrow(table) if is_arrow and hasattr(table, "__arrow_c_stream__") else table.to_pandas()
    if table.ndim == 1 and table.name is None:
        raise ValueError("the Series has no name for its column; give it one with .rename(name)")
    return table.to_frame() if table.ndim == 1 else table


def _from_arrow(table: Any) -> Any:
    """A table of polars or pyarrow as a DataFrame. Arrow goes on backing the columns that NumPy would change."""
    pandas, arrow = require("pandas", "notebook"), require("pyarrow", "parquet")
    from mmapmatrix._table.polars import is_polars, reader_of_polars

    if is_polars(table):
        table = reader_of_polars(table).read_all()
    elif isinstance(table, arrow.ChunkedArray):
        return table.to_pandas()
    with_gaps = {column.type for column in table.columns if column.null_count}

    def dtype_of(kind: Any) -> Any:
        is_exact = arrow.types.is_floating(kind) or (arrow.types.is_integer(kind) and kind not in with_gaps)
        return None if is_exact or arrow.types.is_dictionary(kind) else pandas.ArrowDtype(kind)

    return table.to_pandas(types_mapper=dtype_of)


def frame_names(table: Any) -> tuple[str, ...]:
    """The names of a DataFrame's columns as text, with the levels of a MultiIndex joined by points."""
    if table.columns.nlevels == 1:
        return tuple(map(str, table.columns))
    return tuple(".".join(str(level) for level in levels if level != "") for levels in table.columns)


class Frame:
    """A DataFrame whose columns have been looked at whole, so that all its slices are read alike.

    Columns go by their `place` in the DataFrame. A fault is an Unfit, which has the column `at` that the caller gives.
    """

    def __init__(self, table: Any, coded: Collection[str] = ()) -> None:
        """A column that is named in `coded` is text even if all its values are missing."""
        # The labels are set aside. pandas hashes them to look up any attribute that a column lacks, and once it has,
        # it hashes those of each slice too.
        self._table, self._given_index = table.copy(deep=False), table.index
        self._table.index = range(len(table))
        self.names, self.dtypes = frame_names(table), list(table.dtypes)
        self._has_many_others = _ILOC_COST * sum(not is_plain(dtype) for dtype in self.dtypes) > len(self.dtypes)
        self.contents = [
            Content.NUMBERS if is_plain(dtype) else _content_of(self._series(place))
            for place, dtype in enumerate(self.dtypes)
        ]
        for place in (place for place, name in enumerate(self.names if coded else ()) if name in coded):
            if _is_blank(self._series(place)):
                self.contents[place] = Content.TEXT
        self.index_name = index_name(table.index)
        self.has_labels = not is_counter(table.index)

    @property
    def rows(self) -> int:
        return len(self._table)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice) -> Frame:
        """Some consecutive rows, with no copy. pandas lets only one thread at a time slice a DataFrame."""
        part = copy.copy(self)
        part._table, vars(part)["_index"] = self._table.iloc[rows], self._index[rows]
        vars(part).pop("_all_series", None)
        return part

    def places_with(self, *contents: Content) -> dict[str, int]:
        return {self.names[place]: place for place, each in enumerate(self.contents) if each in contents}

    def known_categories(self, *others: Content) -> dict[str, tuple[str, ...]]:
        """The categories of each categorical, the unused ones too, and none yet for the columns of `others`."""
        listings = self.listings()
        return {
            name: _distinct_texts(listings[place]) if place in listings else ()
            for name, place in self.places_with(Content.CATEGORIES, *others).items()
        }

    def listings(self) -> dict[int, Listing]:
        """The categories of each categorical, by its place."""
        dtypes = {place: self.dtypes[place] for place in self.places_with(Content.CATEGORIES).values()}
        return {place: _listing_of(dtype) for place, dtype in dtypes.items() if dtype.name == "category"}

    def side_types(self) -> dict[str, SideType]:
        """The types of the columns of times."""
        columns = {name: self._series(place) for name, place in self.places_with(Content.TIMES).items()}
        return {name: _times(it.iloc[:0] if _is_arrow(it) else it).type for name, it in columns.items()}

    def integer_types(self) -> dict[str, SideType]:
        """The types that the columns of integers would have as side columns."""
        types = {}
        for name, place in self.places_with(Content.NUMBERS).items():
            if (kind := self.dtypes[place].kind) == "O":
                column = self._series(place)
                integers = _numbers(column, place) if _is_arrow(column) else _whole_numbers(column.dropna().tolist())
                kind = "f" if integers is None else integers.dtype.kind
            if kind in "iu":
                types[name] = SideType(np.dtype(f"{kind}8"))
        return types

    @property
    def ordered(self) -> tuple[str, ...]:
        """The columns that are ordered categoricals."""
        pairs = zip(self.names, self.dtypes, strict=True)
        return tuple(name for name, dtype in pairs if getattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered", False))

    @property
    def numeric(self) -> tuple[str, ...]:
        """The columns that are categoricals of numbers or booleans."""
        pairs = zip(self.names, self.dtypes, strict=True)
        return tuple(name for name, it in pairs if hasattr(it, "categories") and it.categories.dtype.kind in "biuf")

    def labels(self) -> HeldColumn | None:
        """The index as row labels, or None for one that only counts the rows."""
        return labels_of_index(self._index) if self.has_labels else None

    def column(self, place: int, at: int) -> FrameColumn:
        return _read_column(self._series(place), self.contents[place], at)

    def side_cells(self, place: int) -> FrameColumn:
        """A column that is to stand beside the array, whose texts therefore need not be told apart."""
        if self.contents[place] in (Content.TEXT, Content.CATEGORIES):
            return _texts(self._series(place))
        return self.column(place, place)

    def category_cells(self, place: int) -> FrameColumn:
        """A column that is to be categorical. Decimals are texts then, with all their digits."""
        column = self._series(place)
        if self.contents[place] is Content.NUMBERS and not is_plain(column.dtype):
            first = next(itertools.filterfalse(_is_missing, column), None) if column.dtype == object else None
            if isinstance(first, decimal.Decimal):
                return _read_column(column, Content.OTHER, place)
            if _is_arrow(column):
                cells: FrameColumn = _arrow_columns().cells(_arrow_array(column), None)
                return cells
        return _read_column(column, self.contents[place], place)

    def block(self, places: Sequence[int]) -> Array:
        """Columns of one plain dtype together, since a wide frame cannot afford a Python step for each."""
        is_run = len(places) and list(places) == list(range(places[0], places[-1] + 1))  # a slice copies nothing
        block: Array = self._table.iloc[:, slice(places[0], places[-1] + 1) if is_run else places].to_numpy()
        return block

    def refuse(self, *contents: Content, advice: str) -> None:
        for name, place in self.places_with(*contents).items():
            raise ValueError(
                f"{quoted(name)} is of type {self.dtypes[place]}, which is neither numbers nor text; {advice}"
            )

    def as_columns(self, order: Sequence[int] | None = None) -> list[FrameColumn]:
        """Every column, in this order of places."""
        places = range(len(self.names)) if order is None else order
        try:
            return [_read_column(self._all_series[place], self.contents[place], place) for place in places]
        except Unfit as unfit:
            raise unfit.placed(0, self.names[unfit.column]) from None

    def vector_length(self, place: int, is_asked: bool) -> int | None:
        """The length of a column's vectors, or None if its lists are text."""
        if _is_arrow(column := self._series(place)):
            chunks = map(_arrow_columns().list_lengths, _arrow_chunks(column).chunks)
            return usual_length(list(itertools.islice(itertools.chain.from_iterable(chunks), FIRST_LISTS)), is_asked)
        cells = itertools.filterfalse(_is_missing, column)
        lengths = [0 if (it := _as_vector(cell)) is None else len(it) for cell in itertools.islice(cells, FIRST_LISTS)]
        return usual_length(lengths, is_asked)

    def elements(self, place: int, vector: Vector) -> Array:
        """The wanted elements of a column of vectors: a row for each cell, masked where the cell is missing."""
        column = self._series(place)
        if _is_arrow(column) and self.contents[place] is Content.VECTORS:
            flat: Array = _arrow_columns().exact_numbers(_arrow_columns().elements(_arrow_array(column), vector))
            return flat.reshape(len(column), len(vector.elements))
        rows, is_missing = [], np.zeros((len(column), len(vector.elements)), bool)
        for row, cell in enumerate(column):
            if _is_missing(cell):
                is_missing[row] = True
            elif (values := _as_vector(cell)) is None:
                raise Unfit("this is not a list of numbers; mend or drop the row", row, vector.columns[0])
            elif len(values) != vector.length:
                raise vector.wrong_length(len(values), row)
            else:
                rows.append(values)
        present = np.array(rows).reshape(len(rows), vector.length)[:, vector.elements]
        block = np.zeros(is_missing.shape, present.dtype)
        block[~is_missing[:, 0]] = present
        if block.dtype == np.float64:
            for row, at in np.argwhere(np.abs(block) >= _EXACT_IN_A_FLOAT).tolist():
                _require_exact(column.iloc[row][vector.elements[at]], block[row, at], row, vector.columns[at])
        return np.ma.MaskedArray(block, is_missing)

    def _series(self, place: int) -> Any:
        return self._all_series[place] if self._has_many_others else self._table.iloc[:, place]

    @cached_property
    def _all_series(self) -> list[Any]:
        return [column for _, column in self._table.items()]

    @cached_property
    def _index(self) -> Any:
        index = self._given_index
        if hasattr(index, "levels"):  # a MultiIndex, which `labels_of_index` refuses
            return index
        if _is_arrow(index):  # a new index has no hash table
            index = type(index)(index.array, copy=False)
        # With a name, no slice of a range passes for an index that only counts the rows.
        return (index.infer_objects() if index.dtype == object else index).rename("labels")


def is_plain(dtype: Any) -> bool:
    """Whether a column's dtype is one of NumPy's own for numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def dtype_for(column: Array | Words) -> DType:
    """The narrowest dtype that holds a column's numbers or codes, and its missing values."""
    if isinstance(column, Words):
        dtype, has_gaps = np.min_scalar_type(len(column.distinct)), bool((column.places < 0).any())
    else:
        dtype, has_gaps = column.dtype, np.ma.is_masked(column)
    return np.result_type(dtype, np.float32 if has_gaps else np.uint8 if dtype.kind == "b" else dtype)


def cast_columns(
    columns: Sequence[Array | Words], rows: int, dtype: DType, coder: CategoryCoder
) -> tuple[Array, list[int]]:
    """These columns as rows in `dtype`, and those of them in which a whole number was rounded. Raises Unfit."""
    values, words, rounded = np.empty((rows, len(columns)), dtype), {}, []
    for at, column in enumerate(columns):
        if isinstance(column, Words):
            words[at] = column
        else:
            values[:, at : at + 1], rounded_here = cast_masked(column.reshape(-1, 1), dtype, [at])
            rounded += rounded_here
    coder.encode(words, values)
    return values, rounded


# ---- Columns


def _is_arrow(column: Any) -> bool:
    """Whether Arrow backs a column or an index. pandas has no operations for many of its types, so Arrow reads it."""
    return str(getattr(column.dtype, "storage", "")).startswith("pyarrow")


def _is_blank(column: Any) -> bool:
    """Whether a column has nothing but missing values. Its first mostly tells."""
    return bool(column.array[:1].isna().all() and column.array.isna().all())


def _arrow_columns() -> ModuleType:
    from mmapmatrix._table import arrow_columns  # late, as it needs pyarrow

    return arrow_columns


def _arrow_chunks(column: Any) -> Any:
    return column.array.__arrow_array__()


def _arrow_array(column: Any) -> Any:
    return _arrow_columns().as_one(_arrow_chunks(column))


def _content_of_arrow(chunks: Any) -> Content:
    arrow, kind = _arrow_columns(), chunks.type
    if arrow.time_type(kind):
        return Content.TIMES
    if arrow.is_number(kind):
        return Content.OTHER if arrow.are_beyond_64_bits(chunks) else Content.NUMBERS
    if arrow.is_vector(kind):
        return Content.VECTORS
    is_coded = hasattr(kind, "index_type") and arrow.is_text(kind)
    if chunks.null_count == len(chunks) > 0 and not (is_coded and any(len(it.dictionary) for it in chunks.chunks)):
        return Content.NUMBERS  # as for any text without a single value
    return Content.CATEGORIES if is_coded else Content.TEXT if arrow.is_text(kind) else Content.OTHER


def _content_of(column: Any) -> Content:
    import pandas as pd

    if _is_arrow(column):
        return _content_of_arrow(_arrow_chunks(column))
    if column.dtype.kind in "biufMm":
        return Content.TIMES if column.dtype.kind in "Mm" else Content.NUMBERS
    if column.dtype.name == "category" and len(column.dtype.categories):
        return Content.CATEGORIES
    if found := _CONTENT_OF_OBJECTS.get(inferred := pd.api.types.infer_dtype(column, skipna=True)):
        if inferred in ("integer", "decimal"):
            integers = _whole_numbers(column.dropna().tolist())
            if integers is not None and integers.dtype.hasobject:
                return Content.OTHER
        if inferred in ("datetime", "date") and column.dtype == object:
            has_zone = {getattr(cell, "tzinfo", None) is not None for cell in column.dropna()}
            if len(has_zone) > 1:  # a time without a zone is no moment, so it cannot stand among those with one
                return Content.OTHER
        # Text without a single value says nothing of its column, so it counts as missing numbers, which fit anywhere.
        is_blank = found in (Content.TEXT, Content.CATEGORIES) and len(column) and _is_blank(column)
        return Content.NUMBERS if is_blank else found
    first = next((cell for cell in column if not _is_missing(cell)), None)
    if isinstance(first, numbers.Real) and all(isinstance(cell, numbers.Real) for cell in column.dropna()):
        return Content.NUMBERS  # of several types, such as booleans among floats
    return Content.OTHER if _as_vector(first) is None else Content.VECTORS


def _read_column(column: Any, content: Content, at: int) -> FrameColumn:
    if content is Content.TIMES:
        return _times(column)
    if content in (Content.VECTORS, Content.OTHER) and not _is_arrow(column):
        column = column.astype(object).map(as_text, na_action="ignore")
    return _numbers(column, at) if content is Content.NUMBERS else _words(column)


def _whole_numbers(cells: Sequence[Any]) -> Array | None:
    """Whole numbers of any type as bool, int64 or uint64, or as objects if none holds them. None for other cells."""

    def is_whole(cell: Any) -> bool:
        if isinstance(cell, decimal.Decimal):
            return cell.is_finite() and cell == cell.to_integral_value()
        return isinstance(cell, int | np.integer | np.bool_)

    if not all(map(is_whole, cells)):
        return None
    if all(isinstance(cell, bool | np.bool_) for cell in cells):
        return np.array(cells, bool)
    integers = list(map(int, cells))
    least, most = min(integers, default=0), max(integers, default=0)
    holders = (dtype for dtype in (np.int64, np.uint64) if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max)
    return np.array(integers, next(holders, object))


def _numbers(column: Any, at: int) -> Array:
    """A column's numbers. Missing values are masked, since integers would lose digits as floats."""
    if _is_arrow(column):
        exact: Array = _arrow_columns().exact_numbers(_arrow_array(column))
        return exact
    if column.dtype.kind in "biuf":
        if isinstance(column.dtype, np.dtype):
            return np.asarray(column)
        dtype = getattr(column.dtype, "numpy_dtype", None) or column.dtype.subtype  # the second is sparse
        if dtype.kind == "f":
            return np.asarray(column.to_numpy(dtype, na_value=np.nan))
        array = column.array if hasattr(column.dtype, "numpy_dtype") else column  # it has far less overhead
        return np.ma.MaskedArray(array.to_numpy(dtype, na_value=dtype.type(0).item()), np.asarray(array.isna()))
    cells = column.astype(object).to_numpy(object, na_value=0)
    values = _whole_numbers(cells.tolist())
    if values is None or values.dtype.hasobject:
        values = cells.astype(np.float64)
        for row in np.flatnonzero(np.abs(values) >= _EXACT_IN_A_FLOAT).tolist():
            _require_exact(cells[row], values[row], row, at)
    return np.ma.MaskedArray(values, column.isna().to_numpy())


def _require_exact(cell: Any, stored: float, row: int, at: int) -> None:
    """Refuse a long whole number that NumPy has rounded because floats stand beside it.

    Python compares them exactly. A decimal is rounded as its text would be.
    """
    if isinstance(cell, int | np.integer) and int(cell) != float(stored):
        raise Unfit(f"{cell} has more digits than the floats beside it; make them all one type", row, at)


def _words(column: Any) -> Words:
    """A column's texts. A categorical lists all its categories, in their order."""
    if _is_arrow(column):
        words: Words = _arrow_columns().words(_arrow_array(column))
        return words
    if column.dtype.name == "category":
        return Words(_listing_of(column.dtype), column.array.codes)
    places, distinct = column.factorize()
    return Words(distinct.tolist(), places)


def _texts(column: Any) -> TextColumn:
    """A column or an index of strings or categories as a side column. Raises Unfit."""
    if _is_arrow(column):
        texts: TextColumn = _arrow_columns().texts(_arrow_array(column))
        return texts
    if column.dtype.name == "category":
        codes, places = column.array.codes, np.full(len(column), MISSING)
        used, places[codes >= 0] = distinct_values(codes[codes >= 0])
        return Words(_category_texts(column.dtype.categories.take(used)), places).as_column()
    cells, is_missing = np.asarray(column, object), np.asarray(column.isna())
    places = np.where(is_missing, MISSING, np.cumsum(~is_missing) - 1)
    return Words(cells[~is_missing].tolist(), places).as_column()


def _listing_of(dtype: Any) -> Listing:
    return Listing(dtype.categories, partial(_category_texts, dtype.categories), bool(dtype.ordered))


def _category_texts(categories: Any) -> Sequence[str] | kernels.Texts:
    if _is_arrow(categories) and _arrow_columns().is_text(_arrow_chunks(categories).type):
        texts: kernels.Texts = _arrow_columns().texts_of(_arrow_array(categories))
        return texts
    if categories.dtype.kind in "iu":
        return list(map(str, categories.tolist()))
    if categories.dtype.kind == "f":
        return spelled(np.asarray(categories)).spelled_out()
    cells: list[str] = categories.tolist()
    return cells if categories.inferred_type == "string" else list(map(as_text, cells))


def _distinct_texts(listing: Listing) -> tuple[str, ...]:
    """The texts of a categorical's categories, each once: 1 and "1" are spelled alike."""
    if len(listing) > _FEW_CATEGORIES:
        require_memory_to_code(len(listing), letters_in(listing.source))
    texts = as_strings(listing)
    return tuple(dict.fromkeys(texts) if listing.source.dtype == object else texts)


def _times(column: Any) -> NumberColumn:
    """The times or durations of a column or an index. Those with a zone are stored in UTC."""
    import pandas as pd

    if _is_arrow(column):
        times: NumberColumn = _arrow_columns().cells(_arrow_array(column), None)
        return times
    is_date = False
    if not isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) or column.dtype == object:
        first = next(itertools.filterfalse(pd.isna, column), None)
        unit = getattr(first, "unit", "us") if column.dtype != object else _unit_of(column)
        if column.dtype.kind == "m" or isinstance(first, datetime.timedelta):
            return NumberColumn(np.asarray(pd.TimedeltaIndex(column).as_unit(unit)))
        is_date, own = type(first) is datetime.date, getattr(first, "tzinfo", None)
        column = pd.DatetimeIndex(pd.to_datetime(column, utc=True)).as_unit(unit).tz_convert(own)
    zone = getattr(column.dtype, "tz", None)
    values = np.asarray(column if zone is None else pd.DatetimeIndex(column).tz_convert(None))
    return NumberColumn(values, SideType(values.dtype, zone and name_of_zone(zone), decimals=-is_date))


def _unit_of(cells: Any) -> str:
    """The unit that holds all of some times or durations, which as objects may each have their own."""
    is_fine = any(getattr(cell, "unit", None) == "ns" or getattr(cell, "dtype", None) in _FINEST for cell in cells)
    return "ns" if is_fine else "us"


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is sys.modules["pandas"].NA or (isinstance(cell, float) and cell != cell)


def _as_vector(cell: Any) -> Array | None:
    if not isinstance(cell, list | tuple | np.ndarray) or np.ma.is_masked(cell):
        return None
    try:
        values = np.asarray(cell)
        if values.dtype.hasobject:
            values = np.array([np.nan if _is_missing(item) else item for item in cell])
    except (TypeError, ValueError):  # lists of different lengths inside it
        return None
    return values if values.ndim == 1 and values.dtype.kind in "biuf" else None


# ---- The index


def index_name(index: Any) -> str | None:
    return None if getattr(index, "name", None) is None else str(index.name)


def is_counter(index: Any) -> bool:
    """Whether the index only counts the rows, as the default one does."""
    return type(index).__name__ == "RangeIndex" and (index.start, index.step, index.name) == (0, 1, None)


def labels_of_index(index: Any) -> HeldColumn | None:
    """An index as row labels, or None for one that only counts the rows."""
    if hasattr(index, "levels"):
        raise ValueError("a row has one label, not a MultiIndex; call reset_index, and set_index with one column")
    if is_counter(index):
        return None
    if index.dtype.name == "category":
        index = index.astype(index.categories.dtype)
    content = _content_of_index(index)
    if content is Content.TIMES:
        return _times(index)
    if content is Content.NUMBERS and (values := _numbers(index, 0)).dtype.kind in "iuf":
        labels, is_exact = as_int64(np.ma.filled(values, 0))
        if is_exact.all() and not np.ma.is_masked(values):
            return NumberColumn(labels)
        if np.ma.is_masked(values) or np.isnan(values).any():
            raise ValueError(
                "a row label that is a number cannot be missing; fill the index, or drop it with reset_index(drop=True)"
            )
    if content in (Content.TEXT, Content.CATEGORIES):
        return _texts(index).as_served()
    raise ValueError(
        f"row labels are text, times or whole numbers, and the index is of type {index.dtype}; "
        "convert it, or drop it with reset_index(drop=True)"
    )


def _content_of_index(index: Any) -> Content:
    import pandas as pd

    if _is_arrow(index):
        chunks = _arrow_chunks(index)
        return Content.TEXT if _arrow_columns().is_text(chunks.type) else _content_of_arrow(chunks)
    if index.dtype.kind in "Mm" or index.inferred_type == "date":
        return Content.TIMES
    if index.dtype.kind in "iuf":
        return Content.NUMBERS
    is_text = pd.api.types.infer_dtype(index, skipna=True) == "string" or index.isna().all()
    return Content.TEXT if is_text else Content.OTHER


# ---- From a matrix's rows


def frame_of(
    values: Array, schema: Schema, sides: Sides, unlabelled: Any, order_of: Callable[[str], CategoryOrder] | None = None
) -> Any:
    """A DataFrame that takes `values` over, with no copy. Rows without labels get the index `unlabelled`.

    `order_of` is that of the view whose schema this is, and lets its frames share their categories.
    """
    pandas = require("pandas", "notebook")
    index = pandas.Index(for_pandas(sides[None], False) if None in sides else unlabelled, name=schema.index_name)

    def categorical(at: int) -> Any:
        codes = np.where(values[:, at] == values[:, at], values[:, at], np.int8(MISSING))
        name = schema.columns[at]
        order = order_of(name) if order_of else CategoryOrder(name, schema.categories[name], False)
        if (dtype := _CATEGORICAL_DTYPES.get(order)) is None:
            dtype = _CATEGORICAL_DTYPES[order] = _categorical_dtype(order.texts, name in schema.numeric)
        return pandas.Categorical.from_codes(codes.astype(np.int64), dtype=dtype)

    # Setting or inserting a column takes a step for each of the others, so the runs of like columns are joined once.
    runs, coded = [], set(schema.categorical)
    entries = (it for it in schema.order() if isinstance(it, int) or it.key is not None)
    for is_numbers, group in itertools.groupby(entries, lambda it: isinstance(it, int) and it not in coded):
        run: list[Any] = list(group)
        if is_numbers:
            runs.append(pandas.DataFrame(values[:, run[0] : run[-1] + 1], copy=False))
        else:
            columns = (categorical(it) if isinstance(it, int) else for_pandas(sides[it.key], True) for it in run)
            runs.append(pandas.DataFrame(dict(enumerate(columns)), copy=False))
    never_copy = {"copy": False} if pandas.__version__.startswith("2.") else {}
    runs = runs or [pandas.DataFrame(values)]
    frame = pandas.concat(runs, axis=1, **never_copy) if len(runs) > 1 else runs[0]
    frame.index, frame.columns = index, pandas.Index(schema.names())
    return frame


def sorted_dtype(order: CategoryOrder, codes: Indices, is_numeric: bool) -> Any:
    """The CategoricalDtype of some distinct codes that are in their order. That of all the codes is made only once."""
    is_whole = len(codes) == len(order.texts)
    if not is_whole or (dtype := _SORTED_DTYPES.get(order)) is None:
        many = 8 * len(codes) > len(order.texts)  # NumPy picks faster, but has to take all the texts first
        texts = np.array(order.texts, object)[codes].tolist() if many else [order.texts[at] for at in codes.tolist()]
        dtype = _categorical_dtype(texts, is_numeric)
    return _SORTED_DTYPES.setdefault(order, dtype) if is_whole else dtype


def _categorical_dtype(texts: Sequence[str], is_numeric: bool) -> Any:
    require_memory_to_export([texts], _BYTES_A_CATEGORY, _BYTES_A_LETTER, "pandas")
    return sys.modules["pandas"].CategoricalDtype((is_numeric and values_of_categories(texts)) or list(texts))


def for_pandas(column: HeldColumn, empty_is_missing: bool) -> Any:
    pandas = sys.modules["pandas"]
    if column.type.is_text and _is_arrow(strings := pandas.Index([""])):  # then no text becomes a Python object
        from mmapmatrix._table.arrow import arrow_array

        return strings.dtype.__from_arrow__(arrow_array(column, empty_is_missing))
    values = column.values
    if column.type.zone:
        return pandas.DatetimeIndex(values, tz="UTC").tz_convert(tzinfo_of(column.type.zone)).array
    if column.has_gaps:
        return pandas.arrays.IntegerArray(values, column.is_missing())
    if column.type.is_text and empty_is_missing:
        values[column.is_missing()] = None
    return values
