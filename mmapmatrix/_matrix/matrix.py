"""`Matrix`: the public face of a view. Each method documents a call, and hands it to `_view/` or `_inspect/`.

Methods import what they need when they are called, which keeps `import mmapmatrix` quick.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mmapmatrix._base import Array, DType, Indices, at_least, cached_property, printable, require_memory
from mmapmatrix._base.checks import boolean, require_order, whole_number
from mmapmatrix._matrix.groupby import GroupBy
from mmapmatrix._saving import Pickled, pickled_state, saved_fields
from mmapmatrix._store.rows import RowMap, RowRange, listed_if_set
from mmapmatrix._store.store import Store, read_array, scan_rows
from mmapmatrix._table.moments import Stats
from mmapmatrix._view.comparing import compare
from mmapmatrix._view.index import Index, Locator, require_index, rows_by_label
from mmapmatrix._view.indexing import Indexer
from mmapmatrix._view.reduce import moments_of
from mmapmatrix._view.splits import Folding
from mmapmatrix._view.view import ChosenSides, View, require_aligned_mask, row_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series

    from mmapmatrix._inspect.preview import Preview
    from mmapmatrix._inspect.profile.report import Profile

Axis = int | tuple[int, ...] | None
Groups = str | int | Sequence[str | int]


class Matrix:
    """A two-dimensional table of numbers on disk. Immutable and thread-safe; get one from `open` or `convert`.

    `m[rows]`, `m[rows, columns]` and `m["name"]` give NumPy arrays. Two arrays pick rows × columns,
    as `DataFrame.iloc` does. It pickles as its files' names and identities, never as its data.
    The examples here read the file that the example of `convert` writes.

    >>> m = mm.open("homes.npy")
    >>> m[0]
    array([  2.,  50.,   0., 300.], dtype=float32)
    >>> m[:2, ["area", "price"]]
    array([[ 50., 300.],
           [ 80., 400.]], dtype=float32)
    """

    _fold: tuple[Folding, int, bool] | None = None
    """Set on a side of a fold: the folds, its number among them, and whether this side validates."""

    def __init__(
        self, store: Store, rows: RowMap | None = None, columns: RowMap | None = None, sides: ChosenSides | None = None
    ) -> None:
        view = View(store, rows, columns, sides)
        self._open_view: View | None = view
        self._shape, self._dtype = view.shape, view.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype of every column."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions, which is always 2."""
        return 2

    @property
    def size(self) -> int:
        """How many values there are."""
        return self._shape[0] * self._shape[1]

    @property
    def nbytes(self) -> int:
        """How many bytes the values would take in memory."""
        return self.size * self._dtype.itemsize

    @property
    def columns(self) -> tuple[str, ...]:
        """The column names: "0", "1", ... where the file has none."""
        return self._names

    @property
    def index(self) -> Index | None:
        """The row labels, if there are any."""
        return self._view.index

    @property
    def side_columns(self) -> tuple[str, ...]:
        """The names of the exact columns beside the array, such as ids and times, without that of the row labels."""
        return tuple(name for name in self._view.side_positions if name is not None)

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """For each categorical column, the text that its codes 0, 1, ... stand for."""
        return MappingProxyType(self._view.categories)

    def __len__(self) -> int:
        return self._shape[0]

    # ---- Reading rows

    def __getitem__(self, key: Any) -> Any:
        return self._indexer[key]

    @property
    def loc(self) -> Locator:
        """Rows by label: `m.loc["the"]`, `m.loc[["the", "of"], columns]`, or a whole month: `m.loc["2024-02"]`.

        A label that several rows have gives them all.
        """
        return Locator(self)

    def __iter__(self) -> Iterator[Array]:
        for batch in self.batches(scan_rows(self._view.store)):
            yield from batch

    def batches(self, size: int) -> Iterator[Array]:
        """Arrays of consecutive rows, in order.

        Args:
            size: The rows of each. The last may have fewer.

        >>> [batch.shape for batch in mm.open("homes.npy").batches(3)]
        [(3, 4), (1, 4)]
        """
        size = at_least(1, size, "size")
        if not self._view.store.keeps_kinds:
            return (self[start : start + size] for start in range(0, len(self), size))
        step = size * max(scan_rows(self._view.store) // size, 1)  # assigned columns are computed a run at a time
        runs = (self[start : start + step] for start in range(0, len(self), step))
        return (run[start : start + size] for run in runs for start in range(0, len(run), size))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        view = self._view
        is_strided = isinstance(view.rows, RowRange) and isinstance(view.columns, RowRange)
        is_view = is_strided and view.store.array is not None and view.store.array.dtype == view.dtype
        if copy is False and not (is_view and (dtype is None or dtype == view.dtype)):
            raise ValueError("this matrix cannot be had as an array without a copy")
        return read_array(view.store, view.rows, view.columns, np.dtype(dtype or view.dtype), bool(copy))

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = True) -> Array:
        """All the values as an array in memory, with categories as their codes. Too many are a MemoryError.

        Args:
            dtype: By default the matrix's. A value that it cannot hold is an error.
            copy: False allows a read-only view of the file, as `numpy.asarray` gives, which takes no memory.

        >>> mm.open("homes.npy").to_numpy("int32")[0].tolist()
        [2, 50, 0, 300]
        """
        from mmapmatrix._view.export import to_numpy

        is_as_stored = not boolean(copy, "copy") and (dtype is None or np.dtype(dtype) == self.dtype)
        return self._view.read() if is_as_stored else to_numpy(self._view, dtype)

    def to_pandas(self) -> DataFrame:
        """All the rows as a DataFrame, with the names, labels and categories. Too many are a MemoryError.

        >>> mm.open("homes.npy").to_pandas().loc["b", "city"]
        'Lima'
        """
        from mmapmatrix._view.export import to_pandas

        return to_pandas(self._view)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """The rows for DuckDB, polars or pyarrow, read as they ask for them."""
        from mmapmatrix._view.export import arrow_reader

        return arrow_reader(self._view).__arrow_c_stream__(requested_schema)

    def row_numbers(self) -> Indices:
        """Where this view's rows are in the matrix that was opened.

        >>> mm.open("homes.npy").filter({"city": "Lima"}).row_numbers().tolist()
        [1, 3]
        """
        require_memory(8 * len(self), f"the numbers of {len(self):,} rows", "go through m.shards(size=...)")
        return row_numbers(self._view)

    # ---- Views

    def select(self, rows: Any = None, columns: Any = None, *, labels: Any = None, exclude: Any = None) -> Matrix:
        """A view of some rows and columns. No value is read.

        Args:
            rows: A slice, positions or a mask. By default all.
            columns: The same, or names, or a slice of names, which includes both ends. Of the side columns, only those
                that it names stay.
            labels: In place of `rows`: the rows that `loc` gives for these labels. An absent one is a KeyError.
            exclude: Columns to leave out.

        >>> m = mm.open("homes.npy")
        >>> m.select(m["area"] > 60, ["rooms", "price"]).shape
        (2, 2)
        >>> m.select(labels=["d", "a"], exclude=["city", "area"])[:].tolist()
        [[1.0, 150.0], [2.0, 300.0]]
        """
        view = self._view
        require_aligned_mask(view, rows)
        if labels is not None:
            if rows is not None:
                raise TypeError("give rows or labels, not both")
            require_order(labels, "labels")
            rows = rows_by_label(require_index(view.index), labels)
        picked = view.select(*(... if key is None else key for key in (rows, columns)))
        if exclude is not None:
            gone = listed_if_set(exclude)
            if columns is not None:  # positions count this matrix's columns, and a name need not be among those picked
                every = view.select(columns=gone)
                gone = [
                    name
                    for name in (*every.names, *every.side_positions)
                    if name in picked.by_name or name in picked.side_positions
                ]
                gone = [name for name in gone if name is not None]
            picked = picked.without(gone)
        return matrix_of(picked)

    def filter(self, condition: Mapping[Any, Any] | Callable[[Any], Any]) -> Matrix:
        """A view of the rows that meet a condition, in their order. It takes one scan, and a bit a row.

        Args:
            condition: A dict from columns, or the name of the labels, to a value, a list of values or a
                half-open `slice`. Categories go by their text, and None or NaN finds what is missing.
                Or else a function from a batch, which is indexed by column name, to a mask.

        >>> m = mm.open("homes.npy")
        >>> list(m.filter({"city": "Lima", "area": slice(50, None)}).index)
        ['b']
        >>> len(m.filter(lambda batch: batch["price"] / batch["area"] > 5.5))
        2
        """
        from mmapmatrix._view.filter import filtered

        return matrix_of(filtered(self._view, condition))

    def join(self, other: Any, *, on: Groups | None = None, how: str = "exact") -> Matrix:
        """A view with the columns of both, in this matrix's row order and the dtype that holds both.

        Args:
            other: A `Matrix`, a DataFrame, a Series, an Arrow table or a DuckDB result. Its labels, each there once,
                are matched with ours. Where neither side has labels, or both have the same in the same order, rows go
                by position.
            on: A column of ours to match its labels with, in place of our labels, or a list with one for each level
                of its index. A table without labels is matched by its own columns of these names.
            how: What becomes of a row of ours with no match: "exact" makes it an error, "inner" drops it,
                and "left" gives it NaN.

        >>> import pandas as pd
        >>> tax = pd.Series({"Lima": 18, "Oslo": 25}, name="tax")
        >>> mm.open("homes.npy").join(tax, on="city")["tax"].tolist()
        [25.0, 18.0, 25.0, 18.0]
        """
        from mmapmatrix._view.join import joined

        return matrix_of(joined(self._view, other._view if isinstance(other, Matrix) else other, on, how))

    def assign(self, /, **columns: Any) -> Matrix:
        """A view with columns added or replaced, in the dtype that holds them all. They are computed when read.

        Args:
            columns: For each name, a function of a batch, as `filter` takes, which may use the columns before it. It
                works row by row, and gives numbers, booleans, times or a Categorical. Or else a single value, an
                array with a value for each row, or a Series, which is matched by its labels.

        >>> m = mm.open("homes.npy").assign(rate=lambda r: r["price"] / r["area"], dear=lambda r: r["rate"] > 5.5)
        >>> m["rate"][:2].tolist(), m["dear"].tolist()
        ([6.0, 5.0], [1.0, 0.0, 1.0, 0.0])
        """
        from mmapmatrix._view.assign import assigned

        return matrix_of(assigned(self._view, columns))

    def nlargest(self, n: int, column: str | int) -> Matrix:
        """A view of the rows with the largest values in a column, from the largest. It takes one scan.

        Args:
            n: How many. As in pandas, ties keep their order and missing values come last.
            column: One of any kind, which may be a side column or the labels.

        >>> list(mm.open("homes.npy").nlargest(2, "price").index)
        ['c', 'b']
        """
        from mmapmatrix._view.extremes import extreme_rows

        return matrix_of(extreme_rows(self._view, at_least(0, n, "n"), column, is_largest=True))

    def nsmallest(self, n: int, column: str | int) -> Matrix:
        """A view of the rows with the smallest values in a column, from the smallest. It takes one scan.

        Args:
            n: How many. As in pandas, ties keep their order and missing values come last.
            column: One of any kind, which may be a side column or the labels.

        >>> list(mm.open("homes.npy").nsmallest(2, "price").index)
        ['d', 'a']
        """
        from mmapmatrix._view.extremes import extreme_rows

        return matrix_of(extreme_rows(self._view, at_least(0, n, "n"), column, is_largest=False))

    def split(
        self, *fractions: float, seed: int = 0, random: bool = True, groups: Groups | None = None
    ) -> tuple[Matrix, ...]:
        """Views that have each row once between them. The rows keep their order within each.

        Args:
            fractions: The share of the rows for each view. They add up to 1.
            seed: The same seed gives the same views, in every release.
            random: False cuts by position instead, or along the sorted groups. To cut by time, group by the times.
            groups: A column, the name of the row labels, or a list of them. Rows that agree in them go to
                one view, so the shares are as near as whole groups allow.

        >>> train, valid = mm.open("homes.npy").split(0.75, 0.25)
        >>> len(train), len(valid)
        (3, 1)
        >>> [list(part.index) for part in mm.open("homes.npy").split(0.5, 0.5, groups="city", random=False)]
        [['b', 'd'], ['a', 'c']]
        """
        from mmapmatrix._view.groups import group_columns
        from mmapmatrix._view.splits import share_groups, shares_of, split_rows

        view, random = self._view, boolean(random, "random")
        seed = whole_number(seed, "seed") if random else 0
        if groups is None:
            views = [view.with_rows(rows) for rows in split_rows(view.rows, fractions, seed, random)]
        else:
            names = group_columns(view, groups)
            parts = share_groups(view, names, shares_of(fractions), seed if random else None)
            views = [parts.view_of_parts(is_chosen) for is_chosen in np.eye(len(fractions), dtype=bool)]
        return tuple(map(matrix_of, views))

    def folds(
        self, count: int = 5, *, groups: Groups | None = None, walk_forward: bool = False, gap: int = 0, seed: int = 0
    ) -> Folds:
        """A `(train, valid)` pair of views for each fold of a cross-validation.

        By default the rows are dealt out at random, and each is validated on once.

        Args:
            count: How many folds.
            groups: A column, the name of the row labels, or a list of them. Rows that agree in them are
                never on both sides of a fold.
            walk_forward: Train only on what comes before the validation rows, cut as by scikit-learn's
                `TimeSeriesSplit`: over the sorted distinct groups, or else over the rows, which go by their time if
                the labels are times.
            gap: With `walk_forward`, how many rows or groups to leave out between the two sides.
            seed: The same seed gives the same folds, in every release.

        >>> for train, valid in mm.open("homes.npy").folds(2, walk_forward=True):
        ...     print(list(train.index), list(valid.index))
        ['a', 'b'] ['c']
        ['a', 'b', 'c'] ['d']
        """
        from mmapmatrix._view.groups import group_columns
        from mmapmatrix._view.splits import forward_folds, random_folds

        view, count, gap = self._view, at_least(2, count, "count"), at_least(0, gap, "gap")
        names = None if groups is None else group_columns(view, groups)
        if boolean(walk_forward, "walk_forward"):
            return Folds(forward_folds(view, count, names, gap))
        if gap:
            raise ValueError("gap lies between the past and the future, so it needs walk_forward=True")
        return Folds(random_folds(view, count, names, whole_number(seed, "seed")))

    def shard(self, count: int, index: int) -> Matrix:
        """One of several views of consecutive rows, whose lengths differ by at most one.

        Args:
            count: How many there are.
            index: Which one, from 0.

        >>> list(mm.open("homes.npy").shard(2, 1).index)
        ['c', 'd']
        """
        from mmapmatrix._view.splits import shard_rows

        return matrix_of(self._view.with_rows(shard_rows(self._view.rows, count, index)))

    def shards(self, *, size: int) -> Iterator[Matrix]:
        """Views of consecutive rows, in order.

        Args:
            size: The rows of each. The last may have fewer.

        >>> [len(shard) for shard in mm.open("homes.npy").shards(size=3)]
        [3, 1]
        """
        size = at_least(1, size, "size")
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))

    # ---- Computing over all rows. Each is a scan on every core, or none where the stored statistics have the answer.

    @property
    def stats(self) -> Stats:
        """Each column's statistics. The converter stored them; a view of some rows or a foreign file takes one scan."""
        return self._stats

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The sum, in float64. That of integers is exact, and an OverflowError beyond 64 bits.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").sum(axis=0).tolist()
        [10.0, 270.0, nan, 1470.0]
        """
        return self._reduce("sum", axis, dtype, out, keepdims, **more)

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The mean, in float64. `numpy.nanmean(m)` leaves missing values out.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").mean(axis=0).tolist()
        [2.5, 67.5, nan, 367.5]
        """
        return self._reduce("mean", axis, dtype, out, keepdims, **more)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The variance, in float64.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            ddof: What is taken from the count in the divisor.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").var(axis=0).round(2).tolist()
        [1.25, 918.75, nan, 29168.75]
        """
        return self._reduce("var", axis, dtype, out, keepdims, ddof=ddof, **more)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The standard deviation, in float64.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            ddof: What is taken from the count in the divisor.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").std(axis=0, ddof=1).round(1).tolist()
        [1.3, 35.0, nan, 197.2]
        """
        return self._reduce("std", axis, dtype, out, keepdims, ddof=ddof, **more)

    def min(self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **more: Any) -> Any:
        """The lowest value.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").min(axis=0).tolist()
        [1.0, 30.0, nan, 150.0]
        """
        return self._reduce("min", axis, None, out, keepdims, **more)

    def max(self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **more: Any) -> Any:
        """The highest value.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").select(exclude="city").max(axis=1).tolist()
        [300.0, 400.0, 620.0, 150.0]
        """
        return self._reduce("max", axis, None, out, keepdims, **more)

    def quantile(self, q: ArrayLike = 0.5) -> Any:
        """Each column's exact quantiles, as `numpy.nanquantile(m, q, axis=0)` gives them. It takes a few scans.

        Args:
            q: A share from 0 to 1, or a list of them, for which the result has a row each.

        >>> mm.open("homes.npy").quantile([0.25, 0.5]).tolist()
        [[1.75, 45.0, nan, 262.5], [2.5, 65.0, nan, 350.0]]
        """
        from mmapmatrix._view.quantiles import column_quantiles

        return column_quantiles(self._view, q)

    def value_counts(self, column: str | int, *, normalize: bool = False, dropna: bool = True) -> Series:
        """How often each value of a column occurs, from the commonest, as in pandas. Categories go by their text.

        Args:
            column: Its name or position, or the name of the labels.
            normalize: Give shares in place of counts.
            dropna: False counts the missing values too.

        >>> mm.open("homes.npy").value_counts("city").to_dict()
        {'Oslo': 2, 'Lima': 2}
        """
        from mmapmatrix._view.counts import value_counts

        return value_counts(self._view, column, boolean(normalize, "normalize"), boolean(dropna, "dropna"))

    def corr(self) -> DataFrame:
        """Pearson's r for each pair of numeric columns, over the rows where both are finite. It is exact, in one scan.

        >>> mm.open("homes.npy").corr().round(2)["price"].to_dict()
        {'rooms': 0.99, 'area': 0.99, 'price': 1.0}
        """
        from mmapmatrix._view.correlation import table

        return table(self._view, is_correlation=True)

    def cov(self) -> DataFrame:
        """The covariance of each pair of numeric columns, with ddof 1, over the rows where both are finite.

        >>> mm.open("homes.npy").cov().round(1)["area"].to_dict()
        {'rooms': 45.0, 'area': 1225.0, 'price': 6825.0}
        """
        from mmapmatrix._view.correlation import table

        return table(self._view, is_correlation=False)

    def corrwith(self, column: str | int) -> Series:
        """One column of `corr`, in time and memory that suit a million columns.

        Args:
            column: Its name or position. It may be a side column of numbers, or a part of a time.

        >>> mm.open("homes.npy").corrwith("price").round(2).to_dict()
        {'rooms': 0.99, 'area': 0.99, 'price': 1.0}
        """
        from mmapmatrix._view.correlation import with_column

        return with_column(self._view, column)

    def groupby(self, keys: Groups) -> GroupBy:
        """The rows in groups, of which `count`, `sum`, `mean`, `std`, `min` and `max` each take one scan.

        Args:
            keys: A column, a side column, a part of a time, the name of the row labels, or a list of them. A row that
                lacks one of its keys is in no group.

        >>> m = mm.open("homes.npy")
        >>> usual = m.groupby("city").mean("price")
        >>> m.join(usual.rename("usual"), on="city")["usual"].tolist()
        [460.0, 275.0, 460.0, 275.0]
        """
        from mmapmatrix._view.groups import group_columns

        return GroupBy(self._view, group_columns(self._view, keys, "keys"))

    def __matmul__(self, other: Any) -> Any:
        from mmapmatrix._view.arithmetic import multiply

        is_plain = isinstance(other, np.ndarray | list | tuple | Matrix) and getattr(other, "ndim", 1) < 3
        return multiply(self._view, other) if is_plain else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from mmapmatrix._view.numpy_functions import call

        return call(self, self._view, function, types, arguments, options)

    def __eq__(self, value: object) -> Any:
        return compare(self._open_view, np.equal, value)

    def __ne__(self, value: object) -> Any:
        return compare(self._open_view, np.not_equal, value)

    __hash__ = object.__hash__

    if not TYPE_CHECKING:  # so that a type checker still reports a wrong name

        def __getattr__(self, name: str) -> Any:
            from mmapmatrix._view.advice import no_attribute

            if hasattr(type(self), name):  # a property has failed, and its own error says why
                return object.__getattribute__(self, name)
            raise no_attribute(vars(self).get("_open_view"), name)

        def __setitem__(self, key: Any, value: Any) -> None:
            raise TypeError("a matrix never changes; m = m.assign(name=values) gives a view with a new column")

    def __contains__(self, item: object) -> bool:
        raise TypeError("`in` is ambiguous for a matrix; ask m.columns or m.index")

    # ---- Looking at it. Most of these need the `notebook` extra.

    def head(self, n: int = 5) -> DataFrame:
        """The first rows as a DataFrame, under their labels, with categories decoded.

        Without labels, a row has its number in the matrix that was opened.

        Args:
            n: How many.

        >>> mm.open("homes.npy").head(2)["city"].tolist()
        ['Oslo', 'Lima']
        """
        return self._preview().head(n)

    def tail(self, n: int = 5) -> DataFrame:
        """The last rows, as `head` gives the first.

        Args:
            n: How many.

        >>> mm.open("homes.npy").tail(1).index.tolist()
        ['d']
        """
        return self._preview().tail(n)

    def sample(self, n: int = 5, *, seed: int | None = None) -> DataFrame:
        """Rows drawn at random without repeats, in the matrix's order, as a DataFrame.

        Args:
            n: How many.
            seed: Makes the draw repeatable.

        >>> mm.open("homes.npy").sample(2, seed=0).shape
        (2, 4)
        """
        return self._preview().sample(n, seed)

    def describe(self) -> DataFrame:
        """`stats` as a table. Where those would cost a long pass, it is of a sample, and its corner says so.

        >>> float(mm.open("homes.npy").describe().loc["mean", "price"])
        367.5
        """
        return self._preview().describe()

    def profile(self) -> Profile:
        """An exact report on each column, with findings about what looks wrong. It takes a few scans.

        It shows as HTML in Jupyter and as text elsewhere. Its `to_pandas()` has a row for each column, and each
        of its `findings` has a `kind`, a `column`, a `message` and the view of its `rows`.

        >>> profile = mm.open("homes.npy").filter({"city": "Lima"}).profile()
        >>> float(profile.to_pandas().loc["price", "50%"])
        275.0
        >>> print(profile.findings[0].message)
        'city' is 'Lima' in every row. To leave it out: `m.select(exclude=['city'])`
        """
        from mmapmatrix._inspect.profile.measure import profile_of

        return profile_of(self._view, face=Matrix)

    def plot(
        self,
        kind: Literal["overview", "hist", "corr", "line", "scatter", "mean"] = "overview",
        *,
        x: Any = None,
        y: Any = None,
        hue: Any = None,
        log: bool | Literal["x", "y", "xy"] = False,
        bins: int | tuple[int, int] | None = None,
        range: Any = None,
        ax: Any = None,
    ) -> Figure:
        """A matplotlib figure, whose title says which rows are in it.

        Args:
            kind: "line" has the lowest and highest value of each pixel column, "scatter" the density of the
                points, "mean" the mean and standard deviation of `y` in each bin or category of `x`, and "hist" a
                histogram of each column; these read every row. "overview" is a heat map of a sample, and "corr"
                the columns' correlations.
            x: A column, side column or part of a time. By default the rows' numbers. For "hist", one or more.
            y: A column, or for "line" and "mean" several.
            hue: A column of categories or of few numbers. Each value gets a colour.
            log: Which axes are logarithmic: "x", "y" or "xy". True means "y", and for "scatter" both.
            bins: How many pixel columns, bars or squares; for "scatter" also a pair, across and up.
            range: `(low, high)` of x, or a pair of those for x and y. Both ends count, and None leaves one open.
            ax: The Axes to draw into, or one for each line or histogram.

        >>> m = mm.open("homes.npy")
        >>> m.plot("hist").savefig("homes.png")
        >>> m.plot("scatter", x="area", y="price", range=(40, 100)).axes[0].get_title("left")
        '2 of 4 rows; the rest are missing or out of range'
        """
        from mmapmatrix._inspect.plots.plot import plot

        return plot(self._view, kind, ax, x=x, y=y, hue=hue, log=log, bins=bins, range=range)

    def browse(self, row: int | None = None, column: str | int | None = None) -> Any:
        """A grid in a notebook that scrolls through, sorts and filters every row, and reads only what it shows.

        It is a Jupyter widget, whose `view` is the matrix on screen and whose `code` is the Python that makes that.
        Where a widget cannot run, it is the summary, with the reason.

        Args:
            row: The row to open at, by the number that the grid shows, or counted from the end if negative.
            column: The column to open at, by name or position.

        >>> print(repr(mm.open("homes.npy").browse(2, "price")).splitlines()[0])
        The browser runs only in a notebook with a kernel, so here is the summary.
        """
        from mmapmatrix._inspect.browser.opening import browse

        return browse(self._view, matrix_of, row, column)

    def __repr__(self) -> str:
        try:
            return self._preview().text()
        except (ValueError, OSError) as error:  # debuggers and tracebacks ask even a closed or damaged matrix
            return f"<Matrix {self._shape[0]:,} × {self._shape[1]:,} {self._dtype}: {printable(str(error))}>"

    def _repr_html_(self) -> str | None:
        with suppress(ValueError, OSError):
            return self._preview().html()
        return None  # Jupyter then shows the text, which says what is wrong

    def _ipython_key_completions_(self) -> list[str]:
        return [*self.columns, *self.side_columns]

    # ---- Its files

    def close(self) -> None:
        """Let go of the files. Views and arrays taken earlier stay valid, and hold them until they go.

        >>> with mm.open("homes.npy") as m:  # calls close
        ...     prices = m["price"]
        >>> prices.tolist()
        [300.0, 400.0, 620.0, 150.0]
        """
        self._open_view = self._fold = None
        vars(self).pop("_indexer", None)

    def __enter__(self) -> Matrix:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return pickled_state(view=self._view)

    def __setstate__(self, state: dict[str, Any]) -> None:
        view = saved_fields(state)["view"]
        Matrix.__init__(self, view.store, view.rows, view.columns, view.chosen_sides)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """The token by which Dask names the data.

        Dask would also call a `copy` method and load the matrix, so there is none.
        """
        return self._view.token

    @property
    def _view(self) -> View:
        view = self._open_view
        if view is None:
            raise ValueError("this matrix is closed")
        return view

    @cached_property
    def _indexer(self) -> Indexer:
        return Indexer(self._view)

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return self._view.names

    @cached_property
    def _stats(self) -> Stats:
        return moments_of(self._view).to_stats(self.columns)._without_measures_of(self._view.schema.categorical)

    def _preview(self) -> Preview:
        from mmapmatrix._inspect.preview import Preview

        return Preview(self._view)

    def _reduce(self, name: str, *arguments: Any, **more: Any) -> Any:
        from mmapmatrix._view.arithmetic import summarize

        return summarize(self._view, name, False, *arguments, **more)


def matrix_of(view: View) -> Matrix:
    return Matrix(view.store, view.rows, view.columns, view.chosen_sides)


class Folds(Pickled, Sequence[tuple[Matrix, Matrix]]):
    """What `Matrix.folds` gives: a sequence of `(train, valid)` pairs of views.

    A pair is made when it is asked for, since with groups each side costs a scan.

    >>> len(mm.open("homes.npy").folds(2))
    2
    """

    def __init__(self, folding: Folding) -> None:
        self._folding = folding

    def __len__(self) -> int:
        return len(self._folding)

    @overload
    def __getitem__(self, key: int) -> tuple[Matrix, Matrix]: ...
    @overload
    def __getitem__(self, key: slice) -> Folds: ...
    def __getitem__(self, key: int | slice) -> tuple[Matrix, Matrix] | Folds:
        if isinstance(key, slice):
            return Folds(self._folding.pick(key))
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"fold {key} is out of range for {len(self)} folds")
        number = operator.index(key) % len(self)
        train, valid = map(matrix_of, self._folding.views(number))
        train._fold, valid._fold = (self._folding, number, False), (self._folding, number, True)
        return train, valid

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        """The folds as arrays of positions, which is how `lightgbm.cv` and scikit-learn's tools ask for them.

        Args:
            X: The data, which has a row for each of the matrix's.
            y: Its labels. Those of a set from `to_lightgbm` tell which rows it has left out.
            groups: Changes nothing, as the folds have their groups already.

        >>> [valid.tolist() for _, valid in mm.open("homes.npy").folds(3, walk_forward=True).split()]
        [[1], [2], [3]]
        """
        from mmapmatrix._view.fold_positions import fold_positions

        return fold_positions(self._folding, X, y)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds, for scikit-learn's tools.

        Args:
            X: Changes nothing.
            y: Changes nothing.
            groups: Changes nothing.

        >>> mm.open("homes.npy").folds(2).get_n_splits()
        2
        """
        return len(self)

    def __repr__(self) -> str:
        return f"<{len(self)} folds of {len(self._folding.partition.view):,} rows, each (train, valid)>"


def folding_of(pairs: Iterable[Any]) -> Folding | None:
    """The description of `m.folds(...)`, or of a list of pairs from one such call. None for any others."""
    if isinstance(pairs, Folds):
        return pairs._folding
    sides = [tuple(getattr(side, "_fold", None) for side in pair) for pair in pairs]
    if not sides or any(len(pair) != 2 or None in pair for pair in sides):
        return None
    known: list[Any] = sides
    folding, numbers = known[0][0][0], [train[1] for train, _ in known]
    is_intact = sides == [((folding, number, False), (folding, number, True)) for number in numbers]
    return folding.pick(numbers) if is_intact else None
