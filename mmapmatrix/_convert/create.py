"""`mmapmatrix.create`: writing a matrix from arrays, DataFrames and other matrices."""

from __future__ import annotations

import datetime
import math
import os
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mmapmatrix._base import (
    Array,
    DType,
    WarningKind,
    cached_property,
    config,
    counted,
    listed,
    machine,
    quoted,
    unknown_column,
    warn,
)
from mmapmatrix._base.checks import boolean
from mmapmatrix._convert.sources.memory import plan_of_frame
from mmapmatrix._convert.sources.typed import as_side
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import RoundingWarner, Unfit, cast_rows, loses_digits
from mmapmatrix._table.categories import CategoryCoder, require_codes, words_of_codes
from mmapmatrix._table.frames import (
    Content,
    Frame,
    as_pandas,
    cast_columns,
    index_name,
    is_frame,
    is_plain,
    labels_of_index,
)
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.plan import Plan, Vector
from mmapmatrix._table.roles import FLOAT32, FLOAT64
from mmapmatrix._table.schema import Schema, Side, numbered_names, positions_by_name, storable_names
from mmapmatrix._table.side_columns import (
    HeldColumn,
    NumberColumn,
    SideKey,
    Sides,
    SideType,
    TextColumn,
    in_unit,
    missing_column,
)
from mmapmatrix._view.index import Index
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
    for name in (name for name in declared if names and name not in names):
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
        self._declared = categories
        self._coder: CategoryCoder | None = None
        self._labels = _LabelKeeper(writer)
        self._is_dtype_given, self._has_rows = is_dtype_given, False
        self._sides = _SideKeeper(writer, columns, categories, is_dtype_given)
        self._rounding = RoundingWarner(writer.dtype)
        self._batch: Array | None = None
        self._filled = 0

        self._refusal: str | None = None

    def append(self, rows: Any, index: Any = None) -> None:
        """Add rows. A value that the dtype cannot hold is a ValueError, and then none of these rows is added.

        Args:
            rows: A two-dimensional array or a single row, with categories as their codes. Or a DataFrame or
                a `Matrix`, whose columns go by their names, and whose labels, side columns and categories are kept.
            index: A label for each row: text, whole numbers or times. Give it every time, or never.

        >>> with mm.create("pairs.npy") as writer:
        ...     writer.append([[1, 2], [3, 4]], index=["a", "b"])
        >>> mm.open("pairs.npy").loc["b"].tolist()
        [3.0, 4.0]
        """
        if self._refusal:
            raise ValueError(self._refusal)
        rows, sides, layout = self._sides.split(rows, picks_label=index is None)
        names = _column_names(rows)
        columns = self._columns or (names and storable_names(names))
        table = Appended(rows, columns, self._declared)

        columns = columns or numbered_names(table.shape[1])
        order = self._order_of(names, columns)
        if not self._has_rows and not self._is_dtype_given:
            self._writer.dtype = table.default_dtype()
        coder = self._coder or self._first_coder(table, order, columns)
        sizes = coder.sizes()
        try:
            labels = self._labels.check(rows, index, table.shape[0])
            if self._coder or self._declared:  # a categorical brings its own order, and its unused categories
                for at, place in enumerate(np.arange(len(columns))[order].tolist() if table.is_frame else ()):
                    if columns[at] in sizes and table.categories.get(place):
                        coder.extend(columns[at], table.categories[place])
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

        self._coder = coder if table.shape[0] else self._coder
        # Should a write fail and the caller carry on, the file would have a gap.
        self._refusal = "an earlier append failed part-way, so this matrix cannot be finished"
        self._has_rows = self._has_rows or table.shape[0] > 0
        self._labels.write(labels, table.shape)
        self._sides.write(sides, layout, table.shape)
        for piece in pieces:
            self._add(piece)
        self._refusal = None

    def _first_coder(self, table: Appended | None, order: Any, columns: tuple[str, ...]) -> CategoryCoder:
        """The coder of the matrix's categories. The first rows, and `categories`, decide which columns have any."""
        for name in (name for name in self._declared if name not in columns):
            raise ValueError(f"categories: {unknown_column(name, columns)}")
        own = {} if table is None else table.categories
        places = np.arange(len(columns))[order].tolist() if own else []
        known = {columns[at]: own[place] for at, place in enumerate(places) if place in own}
        return CategoryCoder(columns, {**known, **self._declared}, self._writer.dtype, is_fixed=False)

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
        units = {name: unit for name, unit in layout.units.items() if name in self._columns}
        self._writer.finish(Metadata.of(Schema(self._columns, categories, typed, self._labels.name, units)))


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


class _SideKeeper:
    """The side columns of appended DataFrames and matrices. The first rows decide which there are, as in `convert`."""

    def __init__(
        self, writer: Writer, columns: tuple[str, ...] | None, declared: Collection[str], is_dtype_given: bool
    ) -> None:
        self._writer, self._columns, self._declared, self._is_dtype_given = writer, columns, declared, is_dtype_given
        self.layout: Schema | None = None
        """The side columns and the units, once there are rows. A Plan also has the vectors and the label of frames."""

    def split(self, rows: Any, picks_label: bool) -> tuple[Any, Sides, Schema]:
        """The rows without their side columns, those columns, and the layout that they follow."""
        layout, cells = self.layout, dict[SideKey, Any]()
        if isinstance(rows, Matrix):
            view = rows._view
            layout = layout or view.schema
            cells = {key: view.read_side(key) for key in view.side_positions if key is not None}
        elif hasattr(rows, "columns") and is_frame(rows):
            rows = as_pandas(rows)
            layout = layout or self._plan(rows, picks_label)
            rows, cells = self._split_frame(rows, layout)
        layout, count = layout or Schema(()), len(rows) if hasattr(rows, "columns") else None
        named = [side for side in layout.sides if side.key is not None]
        if others := cells.keys() - {side.key for side in named}:
            raise ValueError(
                f"these rows have the side columns {listed(sorted(map(str, others)))}, but earlier ones had not"
            )
        sides = {}
        for side in (side for side in named if count and side.key in cells):
            try:
                sides[side.key] = as_side(cells[side.key], side.type)
            except Unfit as unfit:
                raise ValueError(f"row {unfit.row:,} of these, column {quoted(side.key or '')}: {unfit}") from None
        return rows, sides, layout

    def write(self, sides: Sides, layout: Schema, shape: tuple[int, int]) -> None:
        """Write the side columns of some rows. Those that the rows lack are missing."""
        if not shape[0]:
            return
        self.layout = layout
        if named := [side for side in layout.sides if side.key is not None]:
            filled = {it.key: sides[it.key] if it.key in sides else missing_column(it.type, shape[0]) for it in named}
            self._writer.write(self._writer.prepare(np.empty((0, shape[1]), self._writer.dtype), filled))

    def _plan(self, table: Any, picks_label: bool) -> Schema:
        frame = Frame(table)
        if not len(table) or len(set(frame.names)) < len(frame.names):
            return Schema(())
        texts = frame.places_with(Content.TEXT)
        is_in_array = self._columns is not None and not set(self._columns) < set(frame.names)
        coded = [name for name in texts if is_in_array or name in self._declared or name in (self._columns or ())]
        has_own_labels = type(table.index).__name__ != "RangeIndex" or frame.index_name is not None
        given = {"categorical": coded} | ({} if picks_label and not has_own_labels else {"index_col": None})
        dtype = self._writer.dtype if self._is_dtype_given else FLOAT64 if is_in_array else None
        return plan_of_frame(table.reset_index(drop=True), ReadOptions.of(given), dtype)

    def _split_frame(self, table: Any, layout: Schema) -> tuple[Any, dict[SideKey, Any]]:
        lengths = (
            {layout.name_at(at).rpartition(".")[0]: n for at, n in layout.lengths} if isinstance(layout, Plan) else {}
        )
        label = layout.index_name if isinstance(layout, Plan) and layout.has_labels else None
        names = [name for name in (label, *(side.key for side in layout.sides)) if name is not None]
        if not names and not lengths:
            return table, {}
        frame, pandas = Frame(table), sys.modules["pandas"]
        places, parts = positions_by_name(frame.names), []
        cells: dict[SideKey, Any] = {
            name: frame.column(places[name], 0) for name in names if name in places and name != label
        }
        table = table.set_axis(list(frame.names), axis=1)
        for name in (name for name in frame.names if name not in names):
            if name not in lengths:
                parts.append(table[name])
                continue
            every = list(range(lengths[name]))
            try:
                block = frame.elements(places[name], Vector(lengths[name], every, every))
            except Unfit as unfit:
                raise ValueError(f"row {unfit.row:,} of these, column {quoted(name)}: {unfit}") from None
            parts.append(pandas.DataFrame(block, table.index, [f"{name}.{at}" for at in every]))
        rest = pandas.concat(parts, axis=1)
        return rest.set_axis(pandas.Index(table[label])) if label in places else rest, cells


class _LabelKeeper:
    """The labels of appended rows.

    A DataFrame's were not asked for, so a fault in them only drops them, with a warning.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.type: SideType | None = None
        self._has_rows = self._was_asked = False
        self.name: str | None = None

    def check(self, rows: Any, index: Any, count: int) -> tuple[HeldColumn | None, str | None, bool] | str:
        """The labels, their name and whether they were asked for; or else why the matrix can have none."""
        is_asked = index is not None
        own = getattr(rows, "index", None) if hasattr(rows, "columns") else None
        # The chunks of pandas.read_csv count on from each other, and label nothing.
        is_counter = type(own).__name__ == "RangeIndex" and index_name(own) is None
        index = index if is_asked else None if is_counter else own
        if is_asked and None in self._writer.dropped:
            raise ValueError("earlier rows have no labels, so these cannot have any")
        try:
            labels = None if index is None else given_labels(index)
            if labels is not None and len(labels) != count:
                raise ValueError(f"index has {counted(len(labels), 'label')} for {counted(count, 'row')}")
            return (self._like_earlier(labels) if count and self._has_rows else labels, index_name(index), is_asked)
        except ValueError as error:
            if is_asked or self._was_asked:
                raise
            return str(error)

    def write(self, checked: tuple[HeldColumn | None, str | None, bool] | str, shape: tuple[int, int]) -> None:
        if not shape[0] or None in self._writer.dropped:
            return
        if isinstance(checked, str):
            warn(WarningKind.LABELS_CHANGED, f"the row labels are left out, as {checked}")
            self._writer.dropped.add(None)
            return
        labels, name, is_asked = checked
        self._has_rows, self._was_asked, self.name = True, self._was_asked or is_asked, self.name or name
        if labels is not None:  # the labels go to a file of their own, so they need not wait for their rows
            self.type = self.type or labels.type
            self._writer.write(self._writer.prepare(np.empty((0, shape[1]), self._writer.dtype), {None: labels}))

    def _like_earlier(self, labels: HeldColumn | None) -> HeldColumn | None:
        if (labels is None) != (self.type is None):
            raise ValueError("some rows have labels and others have none")
        if labels is None or self.type is None:
            return None
        if labels.dtype.kind == self.type.dtype.kind and (labels.type.zone is None) == (self.type.zone is None):
            if isinstance(labels, TextColumn):
                return labels
            if (values := in_unit(labels.values, self.type.dtype)) is not None:
                return NumberColumn(values, self.type, labels.has_gaps)
        ours, theirs = (f"{it.dtype}{f' in {it.zone}' * bool(it.zone)}" for it in (labels.type, self.type))
        raise ValueError(f"labels of dtype {ours} cannot follow labels of dtype {theirs}")


def _column_names(rows: object) -> tuple[str, ...] | None:
    """The column names of a DataFrame or a Matrix, or None if they only count the columns."""
    names = tuple(getattr(rows, "columns", ()))
    is_text = all(isinstance(name, str) for name in names)
    return names if is_text and any(name != str(place) for place, name in enumerate(names)) else None


# ---- What can be appended: an array, a DataFrame or a Matrix.


class Appended:
    """The rows of one `append`: an array, a `Matrix`, or a DataFrame."""

    def __init__(self, rows: Any, columns: tuple[str, ...] | None, declared: Mapping[str, Sequence[str]]) -> None:
        self._declared, self._is_table = declared, hasattr(rows, "columns")
        self.categories: dict[int, Sequence[str]] = {}
        """The columns that bring categories, by place, each with those that are known before its rows are read."""
        self.is_frame = self._is_table and is_frame(rows)
        self._table: View | Frame | Array
        if isinstance(rows, Matrix):
            self._table = view = rows._view
            self.categories = {at: view.categories[view.names[at]] for at in view.schema.categorical}
        elif self.is_frame:
            frame = Frame(as_pandas(rows))
            frame.refuse(Content.TIMES, Content.VECTORS, advice="the first rows had numbers or text there")
            known = frame.known_categories(Content.TEXT, Content.OTHER)
            self.categories = {place: known[name] for place, name in enumerate(frame.names) if name in known}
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
        return {it if is_plain(it) else getattr(it, "numpy_dtype", FLOAT64) for it in own}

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
        if name not in self._declared or any(text[:1].isdigit() for text in self._declared[name]):
            raise ValueError(
                f"{quoted(name)} has categories, and its numbers in these rows could be their texts or their codes; "
                "make them text with astype(str) or read_csv's dtype, or append codes as an array"
            )


def given_labels(index: Any) -> HeldColumn | None:
    if isinstance(index, Index):
        return index._read()
    if hasattr(index, "nlevels"):
        return labels_of_index(index.rename("given"))  # with a name, even 0, 1, ... are labels
    given = [index] if isinstance(index, str) else index
    if isinstance(given, list | tuple) and all(isinstance(label, str) for label in given):
        return TextColumn.of(given)  # NumPy would drop a NUL at the end
    labels = np.atleast_1d(np.asarray(given))
    if labels.dtype.hasobject and all(isinstance(label, datetime.date) for label in labels):
        labels = np.array([getattr(label, "asm8", label) for label in labels], "datetime64")
    if labels.ndim == 1 and labels.dtype.kind == "M":
        return NumberColumn(labels)
    if labels.ndim == 1 and labels.dtype.kind in "iu" and (labels <= np.iinfo(np.int64).max).all():
        return NumberColumn(labels.astype(np.int64))
    if labels.ndim == 1 and not isinstance(given, list | tuple) and all(isinstance(label, str) for label in labels):
        return TextColumn.of(labels)
    raise ValueError(
        f"row labels are all text, all times or all whole numbers, not {labels.dtype} of shape {labels.shape}"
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
