"""The rows of a matrix."""

import hashlib
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert.codes import Words, distinct_values, spelled
from mmapmatrix._convert.feed import Prepare, Ready
from mmapmatrix._convert.plan import Offer, Plan, plan_columns
from mmapmatrix._convert.planned_feed import Loaded, Piece, PlannedFeed, whole_labels
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import quoted
from mmapmatrix._store.casting import cast_rows
from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._text.options import ReadOptions

BATCH_BYTES = 1 << 20
_UNMAP_EVERY_BYTES = 16 << 20
_FEWEST_ROWS = 8  # a block's moments cost the same whatever its rows


def plan_matrix(matrix: Matrix, options: ReadOptions, like: Matrix | None) -> Plan:
    if matrix.dtype.kind == "c":
        raise ValueError(f"the source is {matrix.dtype}, and only real numbers can be converted")
    index = matrix.index
    name = None if index is None else index.name
    doubles = set(matrix.columns) if matrix.dtype.kind == "f" and matrix.dtype.itemsize > 4 else ()
    where = matrix._store.files[0].path
    offer = Offer(where, matrix.columns, matrix.categories, index is not None, name, doubles=doubles)
    return plan_columns(offer, options, like)


class MatrixFeed(PlannedFeed):
    """Gives the rows in the matrix's own dtype, unless it has to change codes."""

    def __init__(
        self,
        matrix: Matrix,
        plan: Plan,
        dtype: np.dtype[Any],
        provenance: Mapping[str, Any],
        identity: Any = None,
        first_row: int = 0,
    ) -> None:
        """`identity` stands for files that are passing copies. Errors count rows from `first_row`."""
        super().__init__(plan, dtype, provenance)
        self._matrix = matrix
        self._identity = identity
        self._first_row = first_row
        is_every_column = plan.places == tuple(range(matrix.shape[1]))
        self._picked = matrix if is_every_column else matrix.select(columns=list(plan.places))
        self._own = matrix.categories
        self._recoded = [at for at, name in enumerate(plan.columns) if self._needs_codes(name)]
        self._row_bytes = matrix.shape[1] * matrix.dtype.itemsize
        self._step = max(BATCH_BYTES // (matrix.shape[1] * max(matrix.dtype.itemsize, 4)), _FEWEST_ROWS)
        self.total = matrix.nbytes

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        unmapped = self._rows
        with closing(super().batches(prepare, threads)) as results:
            for ready in results:
                yield ready
                if (self._rows - unmapped) * self._matrix._store.row_bytes >= _UNMAP_EVERY_BYTES:
                    self._unmap(unmapped, self._rows)
                    unmapped = self._rows
        for file in self._matrix._store.files:
            with suppress(FileNotFoundError):  # a map keeps the bytes of a file that was removed or replaced
                now = FileIdentity.of(file.path)
                if now.inode == file.inode and now != file:
                    raise OSError(f"{file.path} changed while it was read; convert it once it is complete")

    def recipe(self) -> dict[str, Any]:
        token = repr((self._matrix.__dask_tokenize__(), self._matrix._store.metadata.digest))
        return {
            "the source": self._identity or hashlib.sha256(token.encode()).hexdigest(),
            "the choice of rows and columns": [len(self._matrix), asdict(self.plan)],
            "the size of a block": self._step,
        }

    def _unmap(self, start: int, stop: int) -> None:
        """Pages that were read count as the process's memory, for which Dask would stop a worker."""
        if (table := self._matrix._store.mapped_rows) is not None:
            rows = self._matrix._rows.take(np.linspace(start, stop - 1, 64).astype(np.int64))
            table.release(np.array([[rows.min(), rows.max() + 1]]))

    def _needs_codes(self, name: str) -> bool:
        own, wanted = self._own.get(name), self.plan.categories.get(name)
        return wanted is not None and (own is None or own != wanted[: len(own)])

    def _pieces(self, skip: int) -> Generator[Piece, None, None]:
        count = len(self._matrix)
        # A matrix without rows gives one batch, which carries the type of its labels.
        for start in range(skip, max(count, 1), self._step):
            rows = slice(start, min(start + self._step, count))
            words = {at: self._words(self.plan.places[at], rows) for at in self._recoded}
            load = partial(self._load, rows)
            yield Piece(
                "", self._first_row + start, rows.stop - start, words, load, rows.stop * self._row_bytes
            )

    def _load(self, rows: slice) -> Loaded:
        values, rounded = self._picked[rows], list[int]()
        if self._recoded:
            values = values.copy()
            values[:, self._recoded] = 0
            values, rounded = cast_rows(values, self.dtype)
        return values, self._labels(rows) if self.has_labels else None, rounded

    def _words(self, place: int, rows: slice) -> Words:
        name, values = self._matrix.columns[place], self._matrix[rows, place]
        if name not in self._own:
            return spelled(values)
        own = self._own[name]
        codes, places = distinct_values(values)
        for code in codes[(codes < 0) | (codes >= len(own)) | (codes % 1 != 0)]:
            raise ValueError(
                f"{code} in {quoted(name)} is not one of the codes of its {len(own):,} categories"
            )
        return Words([own[int(code)] for code in codes], places)

    def _labels(self, rows: slice) -> Labels:
        place = self.plan.label
        if place is None:
            assert self._matrix.index is not None
            labels: NDArray[Any] = self._matrix.index[rows]
            return TextLabels.of(labels) if labels.dtype.hasobject else ArrayLabels(labels)
        if self._matrix.columns[place] in self._own:
            words = self._words(place, rows)
            return TextLabels.of(np.array([*words.distinct, ""], object)[words.places])
        return ArrayLabels(whole_labels(self._matrix[rows, place]))
