"""`Matrix`: the public face of a View."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, Indices, cached_property, printable, require_memory
from mmapmatrix._base.checks import boolean, count_from, require_order
from mmapmatrix._matrix.array_methods import ArrayMethods
from mmapmatrix._matrix.index import Index, require_index
from mmapmatrix._matrix.locating import Locator, rows_by_label
from mmapmatrix._matrix.numbering import row_numbers
from mmapmatrix._matrix.profile_methods import ProfileMethods
from mmapmatrix._matrix.scan import moments_of
from mmapmatrix._matrix.scans.comparing import CodedColumn, compare
from mmapmatrix._matrix.split import shard_rows
from mmapmatrix._matrix.split_methods import SplitMethods
from mmapmatrix._matrix.view import View
from mmapmatrix._matrix.visual_methods import VisualMethods
from mmapmatrix._store.rows import RowMap, RowRange, has_names, is_scalar, listed_if_set
from mmapmatrix._store.store import Store, read_array, scan_rows
from mmapmatrix._table.moments import Stats

if TYPE_CHECKING:
    from pandas import DataFrame

    from mmapmatrix._matrix.preview import Preview


class Matrix(ArrayMethods, VisualMethods, SplitMethods, ProfileMethods):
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

    def __init__(self, store: Store, rows: RowMap | None = None, columns: RowMap | None = None) -> None:
        view = View(store, rows, columns)
        self._open_view: View | None = view
        self._shape, self._dtype = view.shape, view.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """That of every column."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """Always 2."""
        return 2

    @property
    def size(self) -> int:
        """How many values there are."""
        return self._shape[0] * self._shape[1]

    @property
    def nbytes(self) -> int:
        """What the values would take in memory."""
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
    def loc(self) -> Locator:
        """Rows by label: `m.loc["the"]`, `m.loc[["the", "of"], columns]`, or a whole month: `m.loc["2024-02"]`."""
        return Locator(self)

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """For each categorical column, the text that its codes 0, 1, ... stand for."""
        return MappingProxyType(self._view.categories)

    @property
    def stats(self) -> Stats:
        """Stored by the converter; for a view of some rows or a foreign file, one pass on first use."""
        return self._stats

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) or (len(key) > 2 and all(isinstance(item, str) for item in key)):
            key = (slice(None), key) if has_names(key) else (key, slice(None))
        if len(key) > 2:
            raise IndexError(f"a matrix has 2 dimensions, but {len(key)} were indexed")
        rows, columns = (*key, slice(None), slice(None))[:2]
        picked = self._view.select(rows, columns)
        cells = picked.read()
        if picked.shape[1] == 1 and (is_scalar(columns) or has_names(columns)) and picked.categories:
            cells = CodedColumn.of(cells, *picked.categories.values())
        return cells[0 if is_scalar(rows) else slice(None), 0 if is_scalar(columns) else slice(None)]

    def __eq__(self, value: object) -> Any:
        return compare(self._open_view, np.equal, value)

    def __ne__(self, value: object) -> Any:
        return compare(self._open_view, np.not_equal, value)

    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[Array]:
        for batch in self.batches(scan_rows(self._view.store)):
            yield from batch

    def __contains__(self, item: object) -> bool:
        raise TypeError("`in` is ambiguous for a matrix; ask m.columns or m.index")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        view = self._view
        is_strided = isinstance(view.rows, RowRange) and isinstance(view.columns, RowRange)
        is_view = is_strided and view.store.array is not None and view.store.array.dtype == view.dtype
        if copy is False and not (is_view and (dtype is None or dtype == view.dtype)):
            raise ValueError("this matrix cannot be had as an array without a copy")
        return read_array(view.store, view.rows, view.columns, np.dtype(dtype or view.dtype), bool(copy))

    def select(
        self, rows: Any = None, columns: Any = None, *, labels: Any = None, exclude: Any = None
    ) -> "Matrix":
        """A view of some rows and columns. No value is read.

        Args:
            rows: A slice, positions or a mask. By default all.
            columns: The same, or names.
            labels: In place of `rows`: the rows that `loc` gives for these labels. An absent one is a KeyError.
            exclude: Columns to leave out.

        >>> m = mm.open("homes.npy")
        >>> m.select(m["area"] > 60, ["rooms", "price"]).shape
        (2, 2)
        >>> m.select(labels=["d", "a"], exclude=["city", "area"])[:].tolist()
        [[1.0, 150.0], [2.0, 300.0]]
        """
        view = self._view
        if labels is not None:
            if rows is not None:
                raise TypeError("give rows or labels, not both")
            require_order(labels, "labels")
            rows = rows_by_label(require_index(view.index), labels)
        if exclude is not None:
            kept = view.places_of(... if columns is None else columns)
            columns = kept[~np.isin(kept, view.places_of(listed_if_set(exclude)))]
        return matrix_of(view.select(*(... if key is None else key for key in (rows, columns))))

    def filter(self, condition: Mapping[Any, Any] | Callable[[Any], Any]) -> "Matrix":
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
        from mmapmatrix._matrix.scans.filtering import filtered  # late, like those below, for a quick start

        return matrix_of(filtered(self._view, condition))

    def join(self, other: Any, *, on: str | int | None = None, how: str = "exact") -> "Matrix":
        """A view with the columns of both, in this matrix's row order and the dtype that holds both.

        Args:
            other: A `Matrix`, a DataFrame or a Series. Its labels, each there once, are matched with ours.
                Where neither side has labels, rows are matched by position.
            on: A column of ours to match its labels with, in place of our labels.
            how: What becomes of a row of ours with no match: "exact" makes it an error, "inner" drops it,
                and "left" gives it NaN.

        >>> import pandas as pd
        >>> tax = pd.Series({"Lima": 18, "Oslo": 25}, name="tax")
        >>> mm.open("homes.npy").join(tax, on="city")["tax"].tolist()
        [25.0, 18.0, 25.0, 18.0]
        """
        from mmapmatrix._matrix.scans.joining import joined

        return matrix_of(joined(self._view, other._view if isinstance(other, Matrix) else other, on, how))

    def row_numbers(self) -> Indices:
        """Where this view's rows are in the matrix that was opened.

        >>> mm.open("homes.npy").filter({"city": "Lima"}).row_numbers().tolist()
        [1, 3]
        """
        require_memory(8 * len(self), f"the numbers of {len(self):,} rows", "go through m.shards(size=...)")
        return row_numbers(self._view)

    def to_numpy(self, dtype: DTypeLike | None = None, copy: bool = True) -> Array:
        """All the values as an array in memory, with categories as their codes. Too many are a MemoryError.

        Args:
            dtype: By default the matrix's. A value that it cannot hold is an error.
            copy: False allows a read-only view of the file, as `numpy.asarray` gives, which takes no memory.

        >>> mm.open("homes.npy").to_numpy("int32")[0].tolist()
        [2, 50, 0, 300]
        """
        from mmapmatrix._matrix.scans.exporting import to_numpy

        is_as_stored = not boolean(copy, "copy") and (dtype is None or np.dtype(dtype) == self.dtype)
        return self._view.read() if is_as_stored else to_numpy(self._view, dtype)

    def to_pandas(self) -> "DataFrame":
        """All the rows as a DataFrame, with the names, labels and categories. Too many are a MemoryError.

        >>> mm.open("homes.npy").to_pandas().loc["b", "city"]
        'Lima'
        """
        from mmapmatrix._matrix.scans.exporting import to_pandas

        return to_pandas(self._view)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """The rows for DuckDB, polars or pyarrow, read as they ask for them."""
        from mmapmatrix._matrix.scans.exporting import arrow_reader

        return arrow_reader(self._view).__arrow_c_stream__(requested_schema)

    def shard(self, count: int, index: int) -> "Matrix":
        """One of several views of consecutive rows, whose lengths differ by at most one.

        Args:
            count: How many there are.
            index: Which one, from 0.

        >>> list(mm.open("homes.npy").shard(2, 1).index)
        ['c', 'd']
        """
        return matrix_of(self._view.with_rows(shard_rows(self._view.rows, count, index)))

    def shards(self, *, size: int) -> Iterator["Matrix"]:
        """Views of consecutive rows, in order.

        Args:
            size: The rows of each. The last may have fewer.

        >>> [len(shard) for shard in mm.open("homes.npy").shards(size=3)]
        [3, 1]
        """
        size = count_from(1, size, "size")
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))

    def batches(self, size: int) -> Iterator[Array]:
        """Arrays of consecutive rows, in order.

        Args:
            size: The rows of each. The last may have fewer.

        >>> [batch.shape for batch in mm.open("homes.npy").batches(3)]
        [(3, 4), (1, 4)]
        """
        size = count_from(1, size, "size")
        return (self[start : start + size] for start in range(0, len(self), size))

    def head(self, n: int = 5) -> "DataFrame":
        """The first rows as a DataFrame, under their labels, with categories decoded.

        Without labels, the index has positions in this view. `row_numbers` gives those in the opened matrix.

        Args:
            n: How many.

        >>> mm.open("homes.npy").head(2)["city"].tolist()
        ['Oslo', 'Lima']
        """
        return self._preview().head(n)

    def tail(self, n: int = 5) -> "DataFrame":
        """The last rows, as `head` gives the first.

        Args:
            n: How many.

        >>> mm.open("homes.npy").tail(1).index.tolist()
        ['d']
        """
        return self._preview().tail(n)

    def sample(self, n: int = 5, *, seed: int | None = None) -> "DataFrame":
        """Rows drawn at random without repeats, in the matrix's order, as a DataFrame.

        Args:
            n: How many.
            seed: Makes the draw repeatable.

        >>> mm.open("homes.npy").sample(2, seed=0).shape
        (2, 4)
        """
        return self._preview().sample(n, seed)

    def describe(self) -> "DataFrame":
        """`stats` as a table. Where those would cost a long pass, it is of a sample, and its corner says so.

        >>> float(mm.open("homes.npy").describe().loc["mean", "price"])
        367.5
        """
        return self._preview().describe()

    def close(self) -> None:
        """Let go of the files. Views and arrays taken earlier stay valid, and hold them until they go.

        >>> with mm.open("homes.npy") as m:  # calls close
        ...     prices = m["price"]
        >>> prices.tolist()
        [300.0, 400.0, 620.0, 150.0]
        """
        self._open_view = self._fold = None

    def __enter__(self) -> "Matrix":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self._view.store, self._view.rows, self._view.columns)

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
        return list(self.columns)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """Dask would also call a `copy` method, and so load the matrix. That is why there is none."""
        return self._view.token

    @property
    def _view(self) -> View:
        view = self._open_view
        if view is None:
            raise ValueError("this matrix is closed")
        return view

    @classmethod
    def _face_of(cls, view: View) -> "Matrix":
        return matrix_of(view)

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return self._view.names

    @cached_property
    def _stats(self) -> Stats:
        return moments_of(self._view).to_stats(self.columns)

    def _preview(self) -> "Preview":
        from mmapmatrix._matrix.preview import Preview  # late, to keep `import mmapmatrix` quick

        return Preview(self._view)


def matrix_of(view: View) -> Matrix:
    return Matrix(view.store, view.rows, view.columns)
