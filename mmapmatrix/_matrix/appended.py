"""What can be appended: an array, a DataFrame or a Matrix."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmapmatrix._base import Array, DType, Kind, notify, quoted
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._table.casting import cast_rows
from mmapmatrix._table.categories import CategoryCoder, Words, require_codes
from mmapmatrix._table.frames import Frame, as_pandas, is_frame, labels_of_index, words_of_codes
from mmapmatrix._table.side_columns import ArrayLabels, Labels, TextLabels
from mmapmatrix._view.view import View


class Appended:
    """`categories` has the positions of the columns that bring some, with those that are known at once."""

    follows_a_matrix = False

    def __init__(
        self, rows: Any, columns: tuple[str, ...] | None, declared: Mapping[str, Sequence[str]]
    ) -> None:
        self._declared, self._is_table = declared, hasattr(rows, "columns")
        self.categories: dict[int, Sequence[str]] = {}
        self._table: Any = None
        if isinstance(rows, Matrix):
            self._table = view = rows._view
            self.categories = {at: view.categories[view.names[at]] for at in view.schema.categorical}
        elif hasattr(rows, "columns") and is_frame(rows):
            table = as_pandas(rows)
            # Categories that are numbers stay the numbers that they are.
            kinds = [getattr(dtype, "categories", np.empty(0, object)).dtype.kind for dtype in table.dtypes]
            coded = [at for at, dtype in enumerate(table.dtypes) if dtype.kind == "O" and kinds[at] == "O"]
            if coded or not all(isinstance(dtype, np.dtype) for dtype in table.dtypes):
                numeric = {at: np.asarray(table.iloc[:, at]) for at, kind in enumerate(kinds) if kind != "O"}
                frame = Frame.of(table)
                self._table = replace(
                    frame, columns=[numeric.get(at, it) for at, it in enumerate(frame.columns)]
                )
                self.categories = {
                    at: () for at, it in enumerate(self._table.columns) if isinstance(it, Words)
                }
        self._table = _as_array(rows, columns) if self._table is None else self._table
        self.shape: tuple[int, int] = self._table.shape
        if columns and self.shape[1] != len(columns):
            raise ValueError(
                f"the matrix has {len(columns):,} columns, but these rows have {self.shape[1]:,}"
            )

    def cast(
        self,
        rows: slice,
        order: list[int] | slice,
        columns: Sequence[str],
        dtype: DType,
        coder: CategoryCoder,
    ) -> tuple[Array, list[int]]:
        """These rows with the coder's codes, and the columns in which a whole number was rounded. Raises Unfit."""
        sizes, table = coder.sizes(), self._table
        places = np.arange(len(columns))[order].tolist() if sizes or self.categories else []
        own = {at: self.categories[place] for at, place in enumerate(places) if place in self.categories}
        for at in [at for at in own if columns[at] not in sizes]:
            text = f"{quoted(columns[at])} has categories in these rows, but numbers in earlier ones"
            if not isinstance(table, View):
                raise ValueError(text)
            notify(Kind.CODE_OR_TEXT, f"{text}, so its codes are stored as numbers")
            del own[at]
        if isinstance(table, Frame):
            values, rounded = table.part(rows).values(dtype, coder, np.arange(len(columns))[order].tolist())
        elif own:
            values = np.array(table.read(rows)[:, order])
            words = {at: words_of_codes(values[:, at], columns[at], texts) for at, texts in own.items()}
            values[:, list(words)] = 0
            values, rounded = cast_rows(values, dtype)
            coder.encode(words, values)
        else:
            values, rounded = cast_rows(
                (table.read(rows) if isinstance(table, View) else table[rows])[:, order], dtype
            )
        for at in (at for at in range(len(places)) if columns[at] in sizes and at not in own):
            if self._is_table and (values[:, at] == values[:, at]).any():
                self._require_plain_codes(columns[at])
            require_codes(values[:, at], columns[at], sizes[columns[at]])
        return values, rounded

    def _require_plain_codes(self, name: str) -> None:
        """A table's numbers may be values, as when `read_csv` meets a chunk without letters."""
        if name in self._declared and not any(text[:1].isdigit() for text in self._declared[name]):
            return
        text = f"{quoted(name)} has categories, and its numbers in these rows could be their texts or their codes"
        if self.follows_a_matrix:  # release fad22ad took such rows
            notify(Kind.CODE_OR_TEXT, f"{text}; they are taken for codes")
        else:
            raise ValueError(
                f"{text}; make them text with astype(str) or read_csv's dtype, or append codes as an array"
            )


def given_labels(index: Any) -> Labels | None:
    if hasattr(index, "nlevels"):
        return labels_of_index(index.rename("given"))  # with a name, even 0, 1, ... are labels
    given = [index] if isinstance(index, str) else index
    if isinstance(given, list | tuple) and all(isinstance(label, str) for label in given):
        return TextLabels.of(given)  # NumPy would drop a NUL at the end
    labels = np.atleast_1d(np.asarray(given))
    if labels.dtype.hasobject and all(isinstance(label, datetime.date) for label in labels):
        labels = np.array([getattr(label, "asm8", label) for label in labels], "datetime64")
    if labels.ndim == 1 and labels.dtype.kind == "M":
        return ArrayLabels(labels)
    if labels.ndim == 1 and labels.dtype.kind in "iu" and (labels <= np.iinfo(np.int64).max).all():
        return ArrayLabels(labels.astype(np.int64))
    if (
        labels.ndim == 1
        and not isinstance(given, list | tuple)
        and all(isinstance(label, str) for label in labels)
    ):
        return TextLabels.of(labels)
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
