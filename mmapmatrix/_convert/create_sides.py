"""The side columns and the row labels of the rows that `create` is given."""

from __future__ import annotations

import datetime
import sys
from collections.abc import Collection
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import (
    counted,
    listed,
    quoted,
)
from mmapmatrix._convert.sources.memory import plan_of_frame
from mmapmatrix._convert.sources.typed import as_side
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._table.casting import Unfit
from mmapmatrix._table.frames import (
    Content,
    Frame,
    as_pandas,
    index_name,
    is_frame,
    labels_of_index,
)
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.plan import Plan, Vector
from mmapmatrix._table.roles import FLOAT64
from mmapmatrix._table.schema import Schema, positions_by_name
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

if TYPE_CHECKING:
    from mmapmatrix._convert.writers.writer import Writer


class SideKeeper:
    """The side columns of appended DataFrames and matrices. The first rows decide which there are, as in `convert`."""

    def __init__(
        self, writer: Writer, columns: tuple[str, ...] | None, declared: Collection[str], is_dtype_given: bool
    ) -> None:
        self._writer, self._columns, self._declared, self._is_dtype_given = writer, columns, declared, is_dtype_given
        self.layout: Schema | None = None
        """The side columns, once there are rows. A Plan also has the vectors and the label of frames."""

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
        codes_all = is_in_array or len(frame.names) == 1  # a matrix needs a column
        named = {*self._declared, *(self._columns or ())}
        coded = [name for name in texts if codes_all or name in named]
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
            name: frame.side_cells(places[name]) for name in names if name in places and name != label
        }
        table = table.set_axis(list(frame.names), axis=1)
        beside = set(names)
        kept = [place for place, name in enumerate(frame.names) if name not in beside]
        for name, run in groupby(kept, lambda place: frame.names[place] if frame.names[place] in lengths else None):
            if name is None:
                parts.append(table.iloc[:, list(run)])
                continue
            every = list(range(lengths[name]))
            try:
                block = frame.elements(places[name], Vector(lengths[name], every, every))
            except Unfit as unfit:
                raise ValueError(f"row {unfit.row:,} of these, column {quoted(name)}: {unfit}") from None
            parts.append(pandas.DataFrame(block, table.index, [f"{name}.{at}" for at in every]))
        rest = parts[0] if len(parts) == 1 else pandas.concat(parts, axis=1)
        return rest.set_axis(pandas.Index(table[label])) if label in places else rest, cells


class LabelKeeper:
    """The labels of appended rows."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.type: SideType | None = None
        self._has_rows = False
        self.name: str | None = None

    def check(self, rows: Any, index: Any, count: int) -> tuple[HeldColumn | None, str | None]:
        """The labels of some rows, and their name."""
        is_own = index is None and hasattr(rows, "columns")
        index = self._own_index(rows) if is_own else index
        try:
            labels = None if index is None else given_labels(index)
            if labels is not None and len(labels) != count:
                raise ValueError(f"index has {counted(len(labels), 'label')} for {counted(count, 'row')}")
            return self._like_earlier(labels) if count and self._has_rows else labels, index_name(index)
        except ValueError as error:
            advice = "; make a DataFrame's index a column with reset_index(), or drop it with reset_index(drop=True)"
            raise ValueError(f"{error}{advice * (is_own and 'reset_index' not in str(error))}") from None

    def _own_index(self, rows: Any) -> Any:
        """A table's index, unless that only counts its rows.

        Of the chunks of `pandas.read_csv`, those that were filtered have integers without a name, and the others a
        range. The first rows decide whether such numbers are kept.
        """
        own: Any = getattr(rows, "index", None)
        if not hasattr(own, "nlevels") or index_name(own) is not None or own.dtype.kind not in "iu":
            return own
        is_kept = self.type is not None and self.name is None if self._has_rows else type(own).__name__ != "RangeIndex"
        return own if is_kept else None

    def write(self, checked: tuple[HeldColumn | None, str | None], shape: tuple[int, int]) -> None:
        if not shape[0]:
            return
        labels, name = checked
        self._has_rows, self.name = True, self.name or name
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
