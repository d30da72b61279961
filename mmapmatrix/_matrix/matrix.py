"""`Matrix`: some rows and columns of a store. Imports inside methods keep `import mmapmatrix` quick."""

import operator
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmapmatrix._matrix.index import Index, Locator
from mmapmatrix._matrix.keys import column_positions, has_names, is_scalar, positions
from mmapmatrix._matrix.reading import piece_rows, read_array, read_cells
from mmapmatrix._matrix.rows import RowList, RowMap, RowRange
from mmapmatrix._stats import Moments, Stats
from mmapmatrix._store.contract import Store
from mmapmatrix._threads import ordered_map, usable_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from mmapmatrix._matrix.looking import Look


class Matrix:
    """A two-dimensional table of numbers on disk. Immutable and thread-safe; get one from `open`.

    `m[rows]`, `m[rows, columns]` and `m["name"]` give NumPy arrays. Two arrays pick rows × columns,
    as `DataFrame.iloc` does. It pickles as its files' names and identities, never as its data.
    """

    def __init__(self, store: Store, rows: RowMap | None = None, columns: RowMap | None = None) -> None:
        self._open_store: Store | None = store
        self._rows = RowRange(range(store.shape[0])) if rows is None else rows
        self._columns = RowRange(range(store.shape[1])) if columns is None else columns
        self._dtype = store.dtype
        self._measured_moments: Moments | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), len(self._columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return 2

    @property
    def nbytes(self) -> int:
        """What the values would take in memory."""
        return len(self._rows) * len(self._columns) * self._dtype.itemsize

    @property
    def columns(self) -> tuple[str, ...]:
        """The column names: "0", "1", ... where the file has none."""
        return self._names

    @property
    def index(self) -> Index | None:
        """The row labels, if there are any."""
        return self._index

    @property
    def loc(self) -> Locator:
        """Rows by label: `m.loc["the"]`, `m.loc[["the", "of"], columns]`."""
        return Locator(self)

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """For each categorical column, the text that its codes 0, 1, ... stand for."""
        stored = self._store.metadata.categories
        return MappingProxyType({name: values for name, values in stored.items() if name in self._by_name})

    @property
    def stats(self) -> Stats:
        """Stored by the converter; for a view of some rows or a foreign file, one pass on first use."""
        return self._stats

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) or (len(key) > 2 and all(isinstance(item, str) for item in key)):
            key = (slice(None), key) if has_names(key) else (key, slice(None))
        if len(key) > 2:
            raise IndexError(f"a matrix has 2 dimensions, but {len(key)} were indexed")
        rows, columns = (*key, slice(None), slice(None))[:2]
        cells = read_cells(self._store, self._pick_rows(rows), self._pick_columns(columns))
        return cells[0 if is_scalar(rows) else slice(None), 0 if is_scalar(columns) else slice(None)]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for batch in self.batches(piece_rows(self._store)):
            yield from batch

    def __contains__(self, item: object) -> bool:
        raise TypeError("`in` is ambiguous for a matrix; ask m.columns or m.index")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        is_strided = isinstance(self._rows, RowRange) and isinstance(self._columns, RowRange)
        stored = self._store.array
        is_view = is_strided and stored is not None and stored.dtype == self._dtype
        if copy is False and not (is_view and (dtype is None or dtype == self._dtype)):
            raise ValueError("this matrix cannot be had as an array without a copy")
        return read_array(self._store, self._rows, self._columns, np.dtype(dtype or self._dtype), bool(copy))

    def select(self, rows: Any = None, columns: Any = None) -> "Matrix":
        """A view of some rows and columns, picked as in `m[rows, columns]`. Nothing is read."""
        return Matrix(
            self._store,
            self._rows if rows is None else self._pick_rows(rows),
            self._columns if columns is None else self._pick_columns(columns),
        )

    def split(self, *fractions: float, seed: int = 0, random: bool = True) -> tuple["Matrix", ...]:
        """Views that have each row once between them, in these fractions, which add up to 1.

        Rows go to the parts at random and keep their order. `random=False` cuts by position instead.
        """
        from mmapmatrix._matrix.split import split_rows

        parts = split_rows(self._rows, fractions, seed, random)
        return tuple(Matrix(self._store, rows, self._columns) for rows in parts)

    def shard(self, count: int, index: int) -> "Matrix":
        """One of `count` views of consecutive rows, whose lengths differ by at most one."""
        from mmapmatrix._matrix.split import shard_rows

        return Matrix(self._store, shard_rows(self._rows, count, index), self._columns)

    def shards(self, *, size: int) -> Iterator["Matrix"]:
        """Views of `size` consecutive rows each, the short last one included."""
        if operator.index(size) < 1:
            raise ValueError(f"a shard has at least one row, not {size}")
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))

    def batches(self, size: int) -> Iterator[NDArray[Any]]:
        """The rows in order, `size` at a time, the short last batch included."""
        if operator.index(size) < 1:
            raise ValueError(f"a batch has at least one row, not {size}")
        return (self[start : start + size] for start in range(0, len(self), size))

    def head(self, n: int = 5) -> "DataFrame":
        """The first rows, under their labels, with categories decoded."""
        return self._look().head(n)

    def tail(self, n: int = 5) -> "DataFrame":
        """The last rows."""
        return self._look().tail(n)

    def sample(self, n: int = 5, *, seed: int | None = None) -> "DataFrame":
        """Rows drawn at random without repeats, in the matrix's order."""
        return self._look().sample(n, seed)

    def describe(self) -> "DataFrame":
        """`stats` as a table. Where those would cost a long pass, it is of a sample, and its corner says so."""
        return self._look().describe()

    def plot(self, kind: Literal["overview", "hist", "corr"] = "overview") -> "Figure":
        """From sampled rows: a heat map of the whole matrix, histograms, or correlations."""
        return self._look().plot(kind)

    def close(self) -> None:
        """Let go of the files. Views and arrays taken earlier stay valid, and hold them until they go."""
        self._open_store = None
        self.__dict__.pop("_index", None)

    def __enter__(self) -> "Matrix":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Matrix, (self._store, self._rows, self._columns)

    def __repr__(self) -> str:
        return self._look().text()

    def _repr_html_(self) -> str | None:
        return self._look().html()

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.columns)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """Names the data without reading it. Dask would also call a `copy` method, so there is none."""
        from mmapmatrix._matrix.token import store_token

        return store_token(self._store), self._rows.fingerprint(), self._columns.fingerprint()

    @property
    def _store(self) -> Store:
        store = self._open_store
        if store is None:
            raise ValueError("this matrix is closed")
        return store

    @property
    def _column_numbers(self) -> NDArray[np.int64]:
        """Where our columns are in the store."""
        return self._columns.between(0, len(self._columns))

    @cached_property
    def _names(self) -> tuple[str, ...]:
        stored = self._store.metadata.columns
        if stored is not None and self._columns == RowRange(range(len(stored))):
            return stored
        return tuple(map(str if stored is None else stored.__getitem__, self._column_numbers.tolist()))

    @cached_property
    def _by_name(self) -> dict[str, int]:
        by_name: dict[str, int] = {}
        for position, name in enumerate(self._names):
            by_name.setdefault(name, position)
        return by_name

    @cached_property
    def _index(self) -> Index | None:
        metadata = self._store.metadata
        return None if metadata.labels is None else Index(metadata.labels, self._rows, metadata.index_name)

    @property
    def _stored_moments(self) -> Moments | None:
        """Our columns' moments over all the rows of the store, where those cost no pass."""
        moments = self._store.metadata.moments
        return None if moments is None else moments.pick(self._column_numbers)

    @property
    def _has_all_rows(self) -> bool:
        return self._rows == RowRange(range(self._store.shape[0]))

    @property
    def _known_moments(self) -> Moments | None:
        """The moments of our rows, if they are stored or were measured earlier."""
        return self._measured_moments or (self._stored_moments if self._has_all_rows else None)

    @cached_property
    def _stats(self) -> Stats:
        moments = self._known_moments
        if moments is None:
            moments, step = Moments.empty(self.shape[1]), piece_rows(self._store)
            starts = range(0, len(self), step)
            parts = ordered_map(lambda start: Moments.of(self[start : start + step]), starts, usable_cores())
            with closing(parts):
                for part in parts:
                    moments.merge(part)
            self._measured_moments = moments
        return moments.to_stats(self.columns)

    def _look(self) -> "Look":
        from mmapmatrix._matrix.looking import Look

        return Look(self)

    def _pick_rows(self, key: Any) -> RowMap:
        return self._rows.pick(positions(key, len(self._rows)))

    def _pick_columns(self, key: Any) -> RowMap:
        if not has_names(key):
            return self._columns.pick(positions(key, self.shape[1], "column"))
        numbers = column_positions(key, self._by_name, self.shape[1])
        if len(numbers) == 1:  # as a range, one column of a .npy is a view
            return self._pick_columns(int(numbers[0]))
        return self._columns.pick(RowList(numbers))
