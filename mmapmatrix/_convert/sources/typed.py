"""The base of the sources that know their own names and types, as all but text do.

A subclass writes two methods: `describe` says what columns it has, and `pieces` yields `self.piece(...)`
for each run of rows. Choosing columns, category codes, warnings, resuming and clusters are done here.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mmapmatrix._base import (
    Array,
    DType,
    Mask,
    WarningKind,
    WarningRecord,
    collecting_warnings,
    config,
    emit,
    listed,
    quoted,
)
from mmapmatrix._convert.sources.source import Request, Source
from mmapmatrix._io.names import source_name
from mmapmatrix._table.casting import RoundingWarner, Unfit, as_int64
from mmapmatrix._table.categories import MISSING, CategoryCoder, LookedUp, Words, spelled, unseen_total
from mmapmatrix._table.pieces import Batch, Piece, SpillFile
from mmapmatrix._table.plan import Offer, Plan, PlanRefusal, find_label, plan_columns
from mmapmatrix._table.side_columns import NumberColumn, SideColumn

MOST_ROWS = 1 << 16
# Each column of a piece costs the same for any rows, so a wide table gets larger pieces.
_WIDE_COLUMNS, _MOST_WIDENING = 4096, 3


@dataclass(frozen=True)
class Loaded:
    values: Array
    """The plan's columns. Where there are `words`, a fresh array in the source's `dtype`, to take their codes."""
    labels: SideColumn | None = None
    words: Mapping[int, Words] = field(default_factory=dict)
    """The texts of each categorical column."""
    rounded: Sequence[int] = ()
    """The columns in which a whole number was rounded."""


class TypedSource(Source):
    offer: Offer

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.offer, self.plan = self.decided = request.decided or self._decide()
        self.request = replace(request, options=request.options.resolved(self.offer.columns))
        self._is_exact = request.prefers_own_dtype and self.offer.dtype is not None
        if self._is_exact:
            self.dtype = np.dtype(self.offer.dtype)
        plan = self.plan
        self.coder = CategoryCoder(plan.columns, plan.categories, self.dtype, plan.is_fixed, plan.given)
        self.rows_done = 0
        """Where `pieces` starts. After `resume`, that is where a piece of the earlier run ended."""
        self.identities: list[Any] = []
        """`pieces` adds `to_json()` of each file's identity as it opens the file, so that `resume` can check it."""
        self._unseen = Counter[str]()
        self._rounding = RoundingWarner(self.dtype)

    @abstractmethod
    def describe(self) -> Offer:
        """The columns of the first file."""

    def piece(self, load: Callable[[], Loaded], done: int, first_row: int, file: str | None = None) -> TypedPiece:
        """A piece whose `load` may run on any thread. `done` is the bytes behind it, and the rest places a message."""
        return TypedPiece(self, load, done, first_row, file)

    def rows_of_a_piece(self) -> int:
        """How many rows a piece has, in a source that is read by columns.

        A vector counts whole, whatever is kept of it.
        """
        width = len(set(self.plan.places)) + sum(length - 1 for _, length in self.plan.lengths)
        factor = min(1 + width // _WIDE_COLUMNS, _MOST_WIDENING)
        return min(max(factor * config().parquet_piece_cells // width, 16), MOST_ROWS)

    def provenance(self) -> dict[str, Any]:
        sources = [{"path": source_name(path)} for path in self.request.paths]
        return {"sources": sources, "options": self.request.options.changed(), **self._passed_over()}

    def recipe(self) -> dict[str, Any] | None:
        choice = [self.request.options.nrows, asdict(self.plan)]
        return {**self._listed_sources(), "the choice of rows and columns": choice}

    def resume(self, bookmark: dict[str, Any]) -> None:
        self._require_same_files(bookmark["files"])
        self.rows_done, self._unseen = bookmark["rows"], Counter(bookmark["unseen"])
        self.coder.restore(bookmark["categories"])
        emit(unseen_total(self._unseen, self.plan.is_fixed))

    def commit(self, loaded: Loaded, found: Mapping[int, LookedUp], done: int) -> Batch:
        codes = self.coder.assign(found)
        if codes.unseen:
            emit(unseen_total(codes.unseen, self.plan.is_fixed))
            self._unseen += codes.unseen
        self._rounding.note(loaded.rounded, self.plan.columns)
        self.rows_done += len(loaded.values)
        sizes, place = self.coder.sizes(), {"rows": self.rows_done, "unseen": dict(self._unseen)}
        most = config().max_unasked_categories
        for name in (name for name in self.plan.unasked if sizes[name] > most):
            raise ValueError(
                f"{self.offer.where}: {quoted(name)} has over {most:,} different texts, which "
                "would all be held in memory; make it the row labels with index_col, "
                "or name it in exclude or categorical"
            )

        def bookmark() -> dict[str, Any]:
            return {**place, "categories": self.coder.categories(sizes), "files": list(self.identities)}

        return Batch(loaded.values, loaded.labels, done, bookmark, complete=partial(codes.write, loaded.values))

    def _decide(self) -> tuple[Offer, Plan]:
        offer, options, like = self.describe(), self.request.options, self.request.like
        plan = plan_columns(offer, find_label(offer, options, like), options, like)
        for at in (at for at in plan.categorical if plan.elements and plan.elements[at] is not None):
            reason = f"{quoted(plan.columns[at])} is an element of a list, so it cannot be categorical"
            raise PlanRefusal(offer.where, f"{reason}; convert it as numbers first, and then that matrix")
        return offer, plan

    def _passed_over(self) -> dict[str, Any]:
        return {"left_out": self.plan.left_out, "unseen": dict(self._unseen)}


@dataclass
class TypedPiece(Piece):
    source: TypedSource
    loader: Callable[[], Loaded]
    done: int
    first_row: int
    file: str | None
    on_release: Callable[[], None] = lambda: None
    on_set_aside: Callable[[SpillFile], None] | None = None

    def set_aside(self, spill: SpillFile) -> None:
        assert self.on_set_aside
        self.on_set_aside(spill)

    def load(self) -> None:
        with self._placing():
            self._loaded = self.loader()
        self._found = self.source.coder.look_up(self._loaded.words)

    def commit(self) -> list[Batch]:
        with self._placing():
            return [self.source.commit(self._loaded, self._found, self.done)]

    def release(self) -> None:
        self.on_release()

    @contextmanager
    def _placing(self) -> Iterator[None]:
        try:
            yield
        except Unfit as unfit:
            plan = self.source.plan
            name = plan.index_name if unfit.column == LABELS else plan.columns[unfit.column]
            cell = unfit.placed(self.first_row, name or "")
            raise ValueError(f"{self.file}, {cell}" if self.file else str(cell)) from None


class VectorLengths(Mapping[str, int]):
    """An offer's `vectors`, for a source that has to read to learn a length.

    The planner asks only for those it expands.
    """

    def __init__(self, where: str, names: Collection[str], measure: Callable[[str], int | None]) -> None:
        self._where, self._names, self._measure = where, dict.fromkeys(names), measure

    def __getitem__(self, name: str) -> int:
        if name not in self._names:
            raise KeyError(name)
        if not (length := self._measure(name)):
            reason = f"found no list with values in {quoted(name)}, so there is no telling its length"
            raise PlanRefusal(self._where, f"{reason}; list it in exclude, or cast it to a list of fixed size")
        return length

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def loaded_or_first_fault(load: Callable[[int | None], Loaded]) -> Loaded:
    """Load a piece, or raise its first fault by row. `load` takes a row count, or None for all.

    Loading goes by columns, and so may meet a later row's fault first. A bisection then finds the earliest.
    """
    try:
        return load(None)
    except Unfit as unfit:
        first, sound_rows = unfit, 0
    while sound_rows < first.row:
        rows = (sound_rows + first.row + 1) // 2
        try:
            with collecting_warnings():
                load(rows)
            sound_rows = rows
        except Unfit as unfit:
            first = unfit
    raise first


def single_numbers(plan: Plan) -> list[int]:
    """The columns that are neither categorical nor the element of a vector."""
    elements = plan.elements or [None] * len(plan.columns)
    return [at for at, name in enumerate(plan.columns) if name not in plan.categories and elements[at] is None]


def warn_of_text(offer: Offer, names: Sequence[str]) -> None:
    """Warn of columns of plain text that become categories unasked."""
    if names:
        text = (
            f"the text in {listed(names)} becomes the codes of categories; "
            "list such a column in categorical or exclude, or make it the row labels with index_col"
        )
        emit(WarningRecord(WarningKind.TEXT_AS_CATEGORIES, text).at(offer.where))


def common_dtype(dtypes: Sequence[DType], may_be_missing: bool) -> DType | None:
    """An offer's `dtype`, from those of its columns of numbers."""
    native = {dtype.newbyteorder("=") for dtype in set(dtypes)}
    kinds = "f" if may_be_missing else "fiu"
    return next((each for each in native if len(native) == 1 and each.kind in kinds and each.itemsize <= 8), None)


def refuse_labels_of_type(where: str, kind: object) -> NoReturn:
    raise ValueError(f"{where}: row labels cannot be of type {kind}; choose another index_col, or None")


LABELS = -1
"""The column that an Unfit has when it is about a row label."""


def whole_labels(values: Array, is_missing: Mask | None = None) -> NumberColumn:
    """A column of numbers as row labels. Raises Unfit."""
    if is_missing is not None and is_missing.any():
        reason = "a row label that is a number cannot be missing; choose another index_col"
        raise Unfit(reason, int(is_missing.argmax()), LABELS)
    labels, is_exact = as_int64(values)
    if not is_exact.all():
        row = int(is_exact.argmin())
        raise Unfit(
            f"{values[row]} cannot be a row label, as it is no int64; choose another index_col, or None", row, LABELS
        )
    return NumberColumn(labels)


def words_of_present(values: Array, is_present: Mask) -> Words:
    """A column as categories, from the `values` of those of its rows that have one."""
    present, places = spelled(values), np.full(len(is_present), MISSING)
    places[is_present] = present.places
    return Words(present.distinct, places)


# ---- What the sources share that are Python objects, and not files.


class ObjectSource(TypedSource):
    def provenance(self) -> dict[str, Any]:
        return {**super().provenance(), "sources": [{"path": self.offer.where}]}

    def recipe(self) -> None:
        """An object cannot resume, since there is no telling whether it is the same as before."""

    def bytes_of(self, rows: int) -> int:
        """The bytes of so many rows of the output, which is what the progress bar counts for an object."""
        wanted = self.request.options.nrows
        return min(rows, rows if wanted is None else wanted) * len(self.plan.columns) * self.dtype.itemsize


def name_of(table: object) -> str:
    """An object's name in messages and records, such as <pandas.DataFrame>. Its `repr` would hold data."""
    kind = type(table)
    return f"<{kind.__module__.partition('.')[0].lstrip('_')}.{kind.__name__}>"
