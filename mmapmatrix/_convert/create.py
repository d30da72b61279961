"""`mmapmatrix.create`: writing a matrix from arrays, DataFrames and other matrices."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mmapmatrix._base import (
    Array,
    DType,
    cached_property,
    config,
    listed,
    machine,
    quoted,
    unknown_column,
)
from mmapmatrix._base.checks import boolean
from mmapmatrix._convert.create_sides import LabelKeeper, SideKeeper
from mmapmatrix._convert.sources.checking import DamageCheck
from mmapmatrix._io.publishing import Readers
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import scan_rows
from mmapmatrix._table.casting import RoundingWarner, Unfit, cast_rows, loses_digits
from mmapmatrix._table.categories import CategoryCoder, Listing, require_codes, words_of_codes
from mmapmatrix._table.frames import (
    Content,
    Frame,
    as_pandas,
    cast_columns,
    is_frame,
    is_plain,
)
from mmapmatrix._table.roles import FLOAT32, FLOAT64
from mmapmatrix._table.schema import Schema, Side, numbered_names, positions_by_name, storable_names
from mmapmatrix._table.units import require_same_units
from mmapmatrix._view.used_categories import UsedCategories
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from mmapmatrix._convert.writers.writer import Writer


@contextmanager
def create(
    out: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
    compression: str | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Appender]:
    """Write a matrix from arrays. The file appears when the `with` block ends, and not at all if it raises.

    Args:
        out: Its suffix picks `.npy` or `.h5`.
        columns: Their names. By default those of the first DataFrame, or else "0", "1", ...
        dtype: What the values are stored as. By default float32 if the first rows are such, or integers that it holds,
            and otherwise float64. A later value that this would change is then an error.
        overwrite: Replace the output if it exists.
        compression: "gzip", for HDF5.
        categories: For each categorical column, the texts of its codes 0, 1, ... An appended DataFrame or
            `Matrix` may add more.

    >>> with mm.create("squares.npy", columns=["n", "square"], dtype="int64") as writer:
    ...     for n in range(3):
    ...         writer.append([n, n * n])
    >>> mm.open("squares.npy")["square"].tolist()
    [0, 1, 4]
    """
    names = None if columns is None else storable_names(columns)
    if names == ():
        raise ValueError("a matrix has at least one column")
    declared = {} if categories is None else _declared(categories)
    for name in sorted(declared.keys() - set(names or declared)):
        raise ValueError(f"categories: {unknown_column(name, names or ())}")
    from mmapmatrix._convert.writers import MATRIX_WRITERS, writer_for  # late, for programs that only read

    path = os.path.expanduser(out)
    kind = writer_for(path, MATRIX_WRITERS)
    overwrite, cores = boolean(overwrite, "overwrite"), machine.usable_cores()
    with kind(path, np.float32 if dtype is None else dtype, overwrite, compression, cores) as writer:
        appender = Appender(writer, names, declared, dtype is not None)
        try:
            yield appender
            appender._finish()
        finally:
            appender._refusal = "this matrix is finished; append inside the `with` block"


def _declared(categories: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(categories, Mapping) or not all(isinstance(name, str) for name in categories):
        raise TypeError("categories is a dict from the names of columns to their texts")
    return {name: _texts(name, texts) for name, texts in categories.items()}


def _texts(name: str, texts: Any) -> tuple[str, ...]:
    is_list = isinstance(texts, Iterable) and not isinstance(texts, str | set | frozenset)
    given = tuple(texts) if is_list else ()
    if not is_list or not all(isinstance(text, str) for text in given) or len(set(given)) < len(given):
        raise ValueError(f"the categories of {quoted(name)} are a list of texts, each there once")
    return tuple(map(str, given))


class Appender:
    """What `create` gives: an open matrix to which rows are appended."""

    def __init__(
        self,
        writer: Writer,
        columns: tuple[str, ...] | None,
        categories: Mapping[str, Sequence[str]],
        is_dtype_given: bool,
    ) -> None:
        self._writer = writer
        self._columns = columns
        self._frame_columns: tuple[str, ...] | None = None
        self._declared, self._ordered, self._numeric = categories, set(categories), set[str]()
        self._lettered = {name for name, texts in categories.items() if not any(it[:1].isdigit() for it in texts)}
        self._coder: CategoryCoder | None = None
        self._units: dict[str, str] = {}
        self._labels = LabelKeeper(writer)
        self._is_dtype_given, self._has_rows = is_dtype_given, False
        self._sides = SideKeeper(writer, columns, categories, is_dtype_given)
        self._rounding = RoundingWarner(writer.dtype)
        self._batch: Array | None = None
        self._filled = 0

        self._refusal: str | None = None

    def append(self, rows: Any, index: Any = None) -> None:
        """Add rows. A value that the dtype cannot hold is a ValueError, and then none of these rows is added.

        Args:
            rows: A two-dimensional array or a single row, with categories as their codes. Or a DataFrame or
                a `Matrix`, whose columns go by their names, and whose labels, side columns and categories are kept.
                A column in another unit than earlier rows had is a ValueError.
            index: A label for each row: text, whole numbers or times. Give it every time, or never.

        >>> with mm.create("pairs.npy") as writer:
        ...     writer.append([[1, 2], [3, 4]], index=["a", "b"])
        >>> mm.open("pairs.npy").loc["b"].tolist()
        [3.0, 4.0]
        """
        if self._refusal:
            raise ValueError(self._refusal)
        if isinstance(rows, Matrix):
            self._take_over_from(rows._view)
        rows, sides, layout = self._sides.split(rows, picks_label=index is None)
        names = _column_names(rows)
        columns = self._columns or (names and storable_names(names))
        table = Appended(rows, columns, self._lettered)

        columns = columns or numbered_names(table.shape[1])
        order = self._order_of(names, columns)
        units = _units_of(rows._view, order, columns) if isinstance(rows, Matrix) and len(rows) else {}
        require_same_units(units, self._units, "earlier rows")
        if not self._has_rows and not self._is_dtype_given:
            self._writer.dtype = table.default_dtype()
        coder = self._coder or self._first_coder(table, order, columns)
        sizes = coder.sizes()
        try:
            labels = self._labels.check(rows, index, table.shape[0])
            # A categorical brings its own order, and its unused categories.
            for at, place in enumerate(np.arange(len(columns))[order].tolist() if table.listings else ()):
                if columns[at] in sizes and place in table.listings:
                    coder.extend(columns[at], table.listings[place])
            pieces: Iterable[Array] = self._cast(table, order, columns, coder)
            if math.prod(table.shape) <= config().append_cast_cells:
                pieces = list(pieces)
            else:  # the rows may be a map larger than memory, so they are checked in one pass and written in another
                deque(pieces, maxlen=0)
                pieces = self._cast(table, order, columns, coder)
        except BaseException:
            coder.restore(coder.categories(sizes))
            raise
        self._columns, self._frame_columns = columns, self._frame_columns or names
        self._units |= units

        self._coder = coder if table.shape[0] else self._coder
        # Should a write fail and the caller carry on, the file would have a gap.
        self._refusal = "an earlier append failed part-way, so this matrix cannot be finished"
        if not self._has_rows:
            places = np.arange(len(columns))[order].tolist() if table.categories else []
            self._ordered.update(columns[at] for at, place in enumerate(places) if place in table.ordered)
            self._numeric.update(columns[at] for at, place in enumerate(places) if place in table.numeric)
        self._has_rows = self._has_rows or table.shape[0] > 0
        self._labels.write(labels, table.shape)
        self._sides.write(sides, layout, table.shape)
        for piece in pieces:
            self._add(piece)
        self._refusal = None

    def _take_over_from(self, view: View) -> None:
        """Do for a matrix's rows what `convert` does: check them, and let nobody read them who cannot now."""
        check, workspace = DamageCheck(view), self._writer.workspace
        check.begin_wholes(view.side_positions)
        for run in view.bounded_runs(scan_rows(view.store)):
            check.check_rows(view.select(run))
        check.check_sides()
        workspace.readers &= Readers.of(view.paths)
        workspace.readers.restrict(workspace.folder)

    def _first_coder(self, table: Appended | None, order: Any, columns: tuple[str, ...]) -> CategoryCoder:
        """The coder of the matrix's categories. The first rows, and `categories`, decide which columns have any."""
        for name in sorted(self._declared.keys() - set(columns)):
            raise ValueError(f"categories: {unknown_column(name, columns)}")
        own = {} if table is None else table.used_categories()
        places = np.arange(len(columns))[order].tolist() if own else []
        known = {columns[at]: own[place] for at, place in enumerate(places) if place in own}
        known = {**known, **self._declared}
        return CategoryCoder(columns, known, self._writer.dtype, is_fixed=False, settled=self._declared)

    def _add(self, values: Array) -> None:
        if self._batch is None:
            shape = (max(config().append_batch_bytes // (values.shape[1] * values.itemsize), 1), values.shape[1])
            self._batch = np.empty(shape, values.dtype)
        while len(values):
            piece, values = np.split(values, [len(self._batch) - self._filled])
            self._batch[self._filled : self._filled + len(piece)] = piece
            self._filled += len(piece)
            if self._filled == len(self._batch):
                self._flush()

    def _order_of(self, names: tuple[str, ...] | None, columns: tuple[str, ...]) -> list[int] | slice:
        """Where each of our columns is among `names`. Frames that `columns` renames go by position."""
        for known in (columns, self._frame_columns):
            if names is None or names == known:
                return slice(None)
            if known and set(names) == set(known) and len(set(names)) == len(names):
                places = {name: place for place, name in enumerate(names)}
                return [places[name] for name in known]
        if self._frame_columns:
            raise ValueError(
                f"these rows have the columns {listed(names or ())}, but earlier ones had {listed(self._frame_columns)}"
            )
        return slice(None)

    def _cast(
        self, table: Appended, order: list[int] | slice, columns: tuple[str, ...], coder: CategoryCoder
    ) -> Iterator[Array]:
        step, first_row = max(config().append_cast_cells // len(columns), 1), self._writer.rows + self._filled
        for start in range(0, table.shape[0], step):
            try:
                dtype = self._writer.dtype
                is_checked = not self._is_dtype_given and table.dtypes != {dtype}
                wide = FLOAT64 if is_checked and dtype == FLOAT32 else dtype
                piece, rounded = table.cast(slice(start, start + step), order, columns, wide, coder)
                if is_checked:
                    piece = _without_loss(piece, rounded, dtype)
            except Unfit as unfit:
                raise unfit.placed(first_row + start, columns[unfit.column]) from None
            self._rounding.note(rounded, columns)
            yield piece

    def _flush(self) -> None:
        if self._batch is not None:
            self._writer.write(self._writer.prepare(self._batch[: self._filled], {}))
            self._filled = 0

    def _finish(self) -> None:
        if self._refusal:
            raise ValueError(self._refusal)
        if self._columns is None:
            raise ValueError("no rows were appended; give columns to create a matrix without rows")
        self._flush()
        categories = (self._coder or self._first_coder(None, None, self._columns)).categories()
        layout, labels = self._sides.layout or Schema(()), self._labels.type
        sides = [side for side in layout.sides if side.key is not None or labels]
        if labels and not layout.has_labels:
            sides.insert(0, Side(None, labels))
        typed = tuple(side._replace(type=labels) if labels and side.key is None else side for side in sides)
        schema = Schema(
            self._columns, categories, typed, self._labels.name, self._units, None, self._ordered, self._numeric
        )
        self._writer.finish(Metadata.of(schema))


def _without_loss(values: Array, rounded: list[int], dtype: DType) -> Array:
    """Rows in the dtype that the first rows chose, which must change none of their values. Raises Unfit."""
    advice = "which the first rows chose; give create a dtype"
    for column in rounded[:1]:
        row = int(np.nanargmax(np.abs(values[:, column])))
        raise Unfit(f"this integer has more digits than {dtype} holds, {advice}, such as 'int64'", row, column)
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype, copy=False)
    for row, column in np.argwhere((narrow != values) & (values == values))[:1].tolist():
        raise Unfit(f"{values[row, column]} would be changed by {dtype}, {advice}, such as 'float64'", row, column)
    return narrow


def _units_of(view: View, order: list[int] | slice, columns: tuple[str, ...]) -> dict[str, str]:
    """The units of an appended matrix, by the names that its columns get."""
    if not (units := view.schema.units):
        return {}
    own = view.names[order] if isinstance(order, slice) else [view.names[at] for at in order]
    renamed = dict(zip(own, columns, strict=True))
    return {renamed.get(name, name): unit for name, unit in units.items()}


def _column_names(rows: object) -> tuple[str, ...] | None:
    """The column names of a DataFrame or a Matrix, or None if they only count the columns."""
    names = tuple(getattr(rows, "columns", ()))
    is_text = all(isinstance(name, str) for name in names)
    return names if is_text and any(name != str(place) for place, name in enumerate(names)) else None


# ---- What can be appended: an array, a DataFrame or a Matrix.


class Appended:
    """The rows of one `append`: an array, a `Matrix`, or a DataFrame."""

    def __init__(self, rows: Any, columns: tuple[str, ...] | None, lettered: Collection[str]) -> None:
        """`lettered` are the columns with declared categories of which none could be taken for a number."""
        self._lettered, self._is_table = lettered, hasattr(rows, "columns")
        self.categories: dict[int, Sequence[str]] = {}
        """The columns that bring categories, by place, each with the texts of its codes if it is a matrix's."""
        self.listings: dict[int, Listing] = {}
        """The categories of a DataFrame's categoricals."""
        self.ordered: set[int] = set()
        """Those of them whose categories are listed in their order."""
        self.numeric: set[int] = set()
        """Those whose categories were numbers."""
        self._table: View | Frame | Array
        if isinstance(rows, Matrix):
            self._table = view = rows._view
            self.categories = {at: view.categories[view.names[at]] for at in view.schema.categorical}
            self.ordered = {view.by_name[name] for name in view.schema.ordered}
            self.numeric = {view.by_name[name] for name in view.schema.numeric}
        elif self._is_table and is_frame(rows):
            frame = Frame(as_pandas(rows))
            frame.refuse(Content.TIMES, Content.VECTORS, advice="the first rows had numbers or text there")
            coded = (Content.CATEGORIES, Content.TEXT, Content.OTHER)
            self.categories = {place: () for place, content in enumerate(frame.contents) if content in coded}
            self.listings, places = frame.listings(), positions_by_name(frame.names)
            self.ordered = {places[name] for name in frame.ordered}
            self.numeric = {places[name] for name in frame.numeric}
            is_one_block = len(set(frame.dtypes)) == 1 and is_plain(frame.dtypes[0])
            self._table = frame.block(range(len(frame.names))) if is_one_block else frame
        else:
            self._table = _as_array(rows, columns)
        table = self._table
        self.shape = (table.rows, len(table.names)) if isinstance(table, Frame) else table.shape
        if columns and self.shape[1] != len(columns):
            raise ValueError(f"the matrix has {len(columns):,} columns, but these rows have {self.shape[1]:,}")

    @cached_property
    def dtypes(self) -> set[DType]:
        """The dtypes of the numbers. What is not NumPy's own counts as the widest of its kind."""
        table = self._table
        if not isinstance(table, Frame):
            return {table.dtype}
        own = (table.dtypes[place] for place in table.places_with(Content.NUMBERS).values())
        return {it if is_plain(it) else FLOAT64 for it in (getattr(it, "numpy_dtype", it) for it in own)}

    def used_categories(self) -> Mapping[int, Sequence[str]]:
        """`categories`, without those that only the rows outside a view have."""
        if not isinstance(view := self._table, View):
            return self.categories
        used = UsedCategories.of_view(view).schema.categories
        return {at: used[view.names[at]] for at in self.categories}

    def default_dtype(self) -> DType:
        """The dtype for a matrix that opens with these rows."""
        if any(dtype.kind == "f" and dtype.itemsize > 4 for dtype in self.dtypes):
            return FLOAT64
        table, dtype, step = self._table, FLOAT32, max(config().append_cast_cells // max(self.shape[1], 1), 1)
        for rows in (slice(start, start + step) for start in range(0, self.shape[0], step)):
            if isinstance(table, Frame):
                blocks = [
                    np.ma.filled(it, 0).reshape(-1, 1) for it in table[rows].as_columns() if isinstance(it, np.ndarray)
                ]
            else:
                blocks = [table.read(rows) if isinstance(table, View) else table[rows]]
            for block in (block for block in blocks if block.dtype.kind in "iu" and loses_digits(block)):
                if len(self.dtypes) == 1 and not self.categories and cast_rows(block, FLOAT64)[1]:
                    return block.dtype.newbyteorder("=")
                dtype = np.promote_types(dtype, FLOAT64)
        return dtype

    def cast(
        self, rows: slice, order: list[int] | slice, columns: Sequence[str], dtype: DType, coder: CategoryCoder
    ) -> tuple[Array, list[int]]:
        """These rows with the coder's codes, and the columns in which a whole number was rounded. Raises Unfit."""
        sizes, table = coder.sizes(), self._table
        if isinstance(table, np.ndarray) and not sizes:
            return cast_rows(table[rows, order], dtype)
        places = np.arange(len(columns))[order].tolist()
        own = {at: self.categories[place] for at, place in enumerate(places) if place in self.categories}
        cells: list[Any] = table[rows].as_columns(places) if isinstance(table, Frame) else []
        for name in (columns[at] for at in own if columns[at] not in sizes):
            raise ValueError(f"{quoted(name)} has categories in these rows, but numbers in earlier ones")
        if isinstance(table, Frame):
            values, rounded = cast_columns(cells, len(range(table.rows)[rows]), dtype, coder)
        else:
            values = (table.read(rows) if isinstance(table, View) else table[rows])[:, order]
            words = {at: words_of_codes(values[:, at], columns[at], texts) for at, texts in own.items()}
            if words:
                values = values.copy()
                values[:, list(words)] = 0
            values, rounded = cast_rows(values, dtype)
            coder.encode(words, values)
        for at in (at for at, name in enumerate(columns) if name in sizes and at not in own):
            if self._is_table and (values[:, at] == values[:, at]).any():
                self._require_plain_codes(columns[at])
            require_codes(values[:, at], columns[at], sizes[columns[at]])
        return values, rounded

    def _require_plain_codes(self, name: str) -> None:
        """Refuse a table's numbers where they could be a category's texts, as when `read_csv` meets a chunk
        without letters.
        """
        if name not in self._lettered:
            raise ValueError(
                f"{quoted(name)} has categories, and its numbers in these rows could be their texts or their codes; "
                "make them text with astype(str) or read_csv's dtype, or append codes as an array"
            )


def _as_array(rows: ArrayLike, columns: tuple[str, ...] | None) -> Array:
    if np.ma.is_masked(rows):
        raise TypeError("masked values would be stored as numbers; fill them first, with NaN for instance")
    values = np.asarray(rows)
    if values.shape == (0,) and columns:
        values = values.reshape(0, len(columns))
    if values.ndim not in (1, 2) or not values.shape[-1]:
        raise ValueError(f"append takes a row or a two-dimensional array of rows, not shape {values.shape}")
    return np.atleast_2d(values)
