"""What the feeds of matrices and of Parquet share: codes, notices, and a place to come back to."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert.codes import Codes, Words, require_room
from mmapmatrix._convert.feed import Feed, Prepare, Ready
from mmapmatrix._convert.plan import Plan
from mmapmatrix._messages import quoted
from mmapmatrix._store.casting import RoundingNotice, Unfit
from mmapmatrix._store.labels import Labels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._threads import ordered_map

Loaded = tuple[NDArray[Any], Labels | None, list[int]]
"""Rows, their labels, and the columns in which a whole number was rounded."""


@dataclass(frozen=True)
class Piece:
    """A batch before its costly part, `load`, which runs on any thread."""

    where: str
    """What an error says before the row: a file's name and a comma, or nothing."""
    first_row: int
    rows: int
    words: Mapping[int, Words]
    """By column. Where there are any, `load` gives a fresh array in the output's dtype, for the codes to go in."""
    load: Callable[[], Loaded]
    done: int


class PlannedFeed(Feed):
    def __init__(self, plan: Plan, dtype: np.dtype[Any], provenance: Mapping[str, Any]) -> None:
        for name, known in plan.categories.items():
            require_room(name, len(known), dtype)
        self.plan = plan
        self.dtype = dtype
        self.has_labels = plan.has_labels
        self._provenance = provenance
        self._rows = 0
        self._unseen: Counter[str] = Counter()
        self._codes = self._codes_from(plan.categories)

    @abstractmethod
    def _pieces(self, skip: int) -> Generator[Piece, None, None]:
        """The batches after the first `skip` rows, which end one. Every run cuts them in the same places."""

    def metadata(self) -> Metadata:
        provenance = {**self._provenance, "left_out": self.plan.left_out, "unseen": dict(self._unseen)}
        return Metadata(
            self.plan.columns, None, self.plan.index_name, self._categories(), provenance=provenance
        )

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        names, rounding = self.plan.columns, RoundingNotice(self.dtype)

        def with_codes(piece: Piece) -> tuple[Piece, dict[int, tuple[NDArray[Any], int]]]:
            with self._placing(piece):
                return piece, {
                    at: self._codes[names[at]].encode(words, at) for at, words in piece.words.items()
                }

        def work(item: tuple[Piece, dict[int, tuple[NDArray[Any], int]]]) -> tuple[Ready, Any]:
            piece, codes = item
            with self._placing(piece):
                values, labels, rounded = piece.load()
            for at, (column, _) in codes.items():
                values[:, at] = column
            unseen = {names[at]: count for at, (_, count) in codes.items() if count}
            return prepare(values, labels), (piece.rows, piece.done, rounded, unseen)

        # The workers advance the pieces by turns, so the codes are given in the order of the rows.
        with closing(ordered_map(work, map(with_codes, self._pieces(self._rows)), threads)) as results:
            for ready, (rows, self.done, rounded, unseen) in results:
                self._rows += rows
                self._unseen.update(unseen)
                rounding.note(rounded, names)
                yield ready
        give_notices([("", Tally(unseen=dict(self._unseen)))], has_one_field=False)

    def position(self) -> dict[str, Any]:
        # The categories may be a few batches ahead, and those batches will find the same codes again.
        return {
            "rows": self._rows,
            "done": self.done,
            "unseen": dict(self._unseen),
            "categories": self._categories(),
        }

    def resume(self, position: dict[str, Any]) -> None:
        self._rows, self.done = position["rows"], position["done"]
        self._unseen = Counter(position["unseen"])
        self._codes = self._codes_from(position["categories"])

    def _categories(self) -> dict[str, tuple[str, ...]]:
        return {name: codes.categories for name, codes in self._codes.items()}

    def _codes_from(self, categories: Mapping[str, Any]) -> dict[str, Codes]:
        return {name: Codes(known, self.plan.is_fixed, self.dtype) for name, known in categories.items()}

    @contextmanager
    def _placing(self, piece: Piece) -> Iterator[None]:
        try:
            yield
        except Unfit as unfit:
            name = self.plan.index_name if unfit.column == LABELS else self.plan.columns[unfit.column]
            place = f"row {piece.first_row + unfit.row:,}, column {quoted(name or '')}"
            raise ValueError(f"{piece.where}{place}: {unfit}") from None


LABELS = -1
"""An Unfit's column, where it is about a row label."""


def whole_labels(values: NDArray[Any]) -> NDArray[np.int64]:
    """A column of numbers as row labels. Raises Unfit."""
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.int64)
    is_unfit = (labels != values) | ((labels < 0) != (values < 0))
    if is_unfit.any():
        row = int(is_unfit.argmax())
        raise Unfit(
            f"{values[row]} cannot be a row label, as it is no int64; choose another index_col, or None",
            row,
            LABELS,
        )
    return labels
