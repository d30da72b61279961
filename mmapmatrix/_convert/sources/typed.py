"""The base of the sources that know their own names and types, as all but text do.

A subclass writes two methods: `describe` says what columns it has, and `pieces` yields `self.piece(...)`
for each run of rows. Choosing columns and their types, category codes, warnings, resuming and clusters are done here.
"""

from __future__ import annotations

import hashlib
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Array,
    DType,
    collecting_warnings,
    config,
    counted,
    quoted,
)
from mmapmatrix._convert.sources.source import Request, Source
from mmapmatrix._io.names import source_name
from mmapmatrix._table.casting import RoundingWarner, Unfit, cast_rows, loses_digits, loses_in_print
from mmapmatrix._table.categories import MISSING, CategoryCoder, LookedUp, Words, spelled
from mmapmatrix._table.cells import CellReader
from mmapmatrix._table.evidence import Evidence, Observed, trait
from mmapmatrix._table.pieces import Batch, Piece, SpillFile
from mmapmatrix._table.plan import NO_NUMBERS, Family, Offer, Plan, PlanRefusal, find_label, plan_columns
from mmapmatrix._table.roles import FLOAT32, FLOAT64, Draft
from mmapmatrix._table.schema import Side
from mmapmatrix._table.side_columns import (
    INTEGERS,
    TEXT,
    HeldColumn,
    NumberColumn,
    SideKey,
    SideType,
    TextColumn,
    in_unit,
    kind_in_words,
    missing_column,
)
from mmapmatrix._table.survey import Basis, Survey, guessed

MOST_ROWS = 1 << 16

_SAMPLE_CELLS = 1 << 17
# Each column of a piece costs the same for any rows, so a wide table gets larger pieces.
_WIDE_COLUMNS, _MOST_WIDENING = 4096, 3


Cells = Array | Words | HeldColumn
"""A column that is not plain numbers of the array, in whichever form its source has it. Numbers may be masked."""


@dataclass(frozen=True)
class Loaded:
    values: Array
    """The plan's columns. Where some are categorical, a fresh array in the wanted dtype, to take their codes."""
    cells: Mapping[int | None, Cells] = field(default_factory=dict)
    """Those of each of `cell_places`. The source's own row labels go by None."""
    rounded: Sequence[int] = ()
    """The columns in which casting has rounded a whole number."""
    inexact: Sequence[int] = ()
    """The columns that casting to float32 has changed. It is needed only where `minds_digits`."""


Loader = Callable[[DType], Loaded]
"""Gives some rows, in this dtype or else in their own. It may be called twice."""


@dataclass(frozen=True)
class _Examined:
    loaded: Loaded
    words: dict[int, Words]
    sides: dict[SideKey, HeldColumn]
    observed: Observed


class TypedSource(Source):
    offer: Offer
    can_read_again = True
    expected_rows: int | None = None
    """About how many rows there are, where that is cheap to know. It is set by the time of `samples`."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.rows_done = 0
        """Where `pieces` starts. After `resume`, that is where a piece of the earlier run ended."""
        self.identities: list[Any] = []
        """`pieces` adds `to_json()` of each file's identity as it opens the file, so that `resume` can check it."""
        self.offer, draft = request.decided or (self.describe(), None)
        self.request = replace(request, options=request.options.resolved(self.offer.columns))
        draft, guess = (draft, None) if draft else self._guess()
        basis = request.basis or guess
        assert basis
        self.decided, self.survey = (self.offer, draft), Survey(draft, basis, self.can_read_again)
        if not self.survey.plan.columns and not self.survey.is_surprised:
            ids = [side.type for side in self.survey.plan.sides if side.key and side.type.dtype.kind in "iu"]
            advice = "to store texts as codes, name them in categorical"
            advice = f"to keep whole numbers beyond float64 in the array, pass dtype='{ids[0]}'" if ids else advice
            raise PlanRefusal(self.offer.where, f"{NO_NUMBERS}; {advice}")
        self._use(self.survey.plan)
        self.coder = CategoryCoder(self.plan.columns, self.plan.categories, self.dtype, False, self.plan.given)
        self._rounding = RoundingWarner(self.dtype)

    @property
    def plan(self) -> Plan:
        return self._plan

    @abstractmethod
    def describe(self) -> Offer:
        """The columns of the first file."""

    def prepare(self) -> None:
        """Get ready to load rows by `plan`. That is a draft for the samples, and then the one that they have given."""

    def samples(self) -> Iterator[tuple[Loader, int, str | None]]:
        """Some of the wanted rows, none of them twice, each time with their first row and their file for messages."""
        for piece in itertools.islice(self.pieces(), 1):
            assert isinstance(piece, TypedPiece)
            yield piece.loader, piece.first_row, piece.file
        self.identities.clear()

    def needs_float64(self) -> bool:
        """Whether the default dtype is float64 whatever the values are."""
        return False

    def fits_float32(self) -> bool:
        """Whether the types alone show that float32 holds every number."""
        dtype = self.offer.dtype
        return dtype is not None and (dtype.itemsize <= 2 or dtype == FLOAT32)

    def decimal_columns(self) -> list[int]:
        """The plan's columns of decimals, whose type tells neither if they are whole nor if 64 bits hold them."""
        return []

    @property
    def minds_digits(self) -> bool:
        """Whether rows that are loaded as float32 have to say which columns that changes."""
        return self.survey.is_watching and self.survey.draft.dtype is None

    def piece(self, load: Loader, done: int, first_row: int, file: str | None = None) -> TypedPiece:
        """A piece whose `load` may run on any thread. `done` is the bytes behind it, and the rest places a message."""
        return TypedPiece(self, load, done, first_row, file)

    def rows_of_a_sample(self) -> int:
        wanted = self.request.options.nrows
        most = min(config().sample_rows, max(_SAMPLE_CELLS // max(len(self.plan.columns), 1), 16))
        return most if wanted is None else min(most, wanted)

    def rows_of_a_piece(self) -> int:
        """How many rows a piece has, in a source that is read by columns.

        A vector counts whole, whatever is kept of it.
        """
        width = len({*self.plan.places, *self.plan.side_places}) + sum(length - 1 for _, length in self.plan.lengths)
        factor = min(1 + width // _WIDE_COLUMNS, _MOST_WIDENING)
        return min(max(factor * config().parquet_piece_cells // width, 16), MOST_ROWS)

    def provenance(self, plan: Plan) -> dict[str, Any]:
        sources = [{"path": source_name(path)} for path in self.request.paths]
        return {"sources": sources, "options": self.request.options.changed(), **self._passed_over(plan)}

    def recipe(self) -> dict[str, Any] | None:
        return {**self._listed_sources(), "the choice of rows and columns": self._choice()}

    def resume(self, bookmark: dict[str, Any]) -> None:
        self._require_same_files(bookmark["files"])
        self.survey.resume(bookmark["survey"])
        self.rows_done = bookmark["rows"]
        self.coder.restore(bookmark["categories"])

    def examine(self, load: Loader) -> _Examined:
        """Load some rows, and find what they show. Any thread may call this. Raises Unfit."""
        plan, loaded = self.plan, self._loaded(load)
        observed = Observed(Evidence.blank(len(self.offer.columns), len(loaded.values)))
        if self.survey.is_watching and not self.survey.draft.is_dtype_given:
            self._note_digits(loaded, observed.evidence)
        words, sides = {}, {}
        for at in (at for at in plan.categorical if plan.places[at] in loaded.cells):  # the others have their codes
            found = _as_words(loaded.cells[plan.places[at]])
            words[at] = found
            if plan.columns[at] in plan.unasked and self.survey.is_watching:
                words[at] = Words(texts := found.as_texts(), found.places)
                CellReader(plan.places[at], TEXT).watch_text(TextColumn.of_texts(texts), self.survey, observed)
                observed.evidence.note(plan.places[at], trait.MISSING * bool((found.places < 0).any()))
        for number, (side, place) in enumerate(plan.sides_at):
            try:
                sides[side.key] = self._side(loaded.cells[place], side, place, observed)
            except Unfit as unfit:
                raise Unfit(str(unfit), unfit.row, side_column_number(number)) from None
        return _Examined(loaded, words, sides, observed)

    def commit(self, examined: _Examined, found: Mapping[int, LookedUp], done: int) -> Batch:
        loaded, survey, observed = examined.loaded, self.survey, examined.observed
        if fault := survey.first_fault(observed):
            row, place = fault
            number = self.plan.side_places.index(place)
            reason = self._cell_reader(self.plan.sides[number], place).fault_in(
                _as_text(loaded.cells[place]).values[row]
            )
            raise Unfit(reason, row, side_column_number(number))
        survey.note(observed)
        codes = survey.assign(self.coder, lambda: found)
        if survey.draft.is_dtype_given:
            self._rounding.note(loaded.rounded, self.plan.columns)
        self.rows_done += len(loaded.values)
        sizes, state = self.coder.sizes(), survey.bookmark()
        reached = {"rows": self.rows_done}

        def bookmark() -> dict[str, Any]:
            categories = self.coder.categories(sizes)
            return {**reached, "categories": categories, "files": list(self.identities), "survey": state()}

        def complete() -> None:
            survey.count_texts(observed)
            codes.write(loaded.values)

        return Batch(loaded.values, examined.sides, done, bookmark, complete=complete)

    @contextmanager
    def placing(self, first_row: int, file: str | None) -> Iterator[None]:
        """Give a fault of some rows its place in the source."""
        try:
            yield
        except Unfit as unfit:
            plan = self.plan
            is_side = unfit.column < 0
            name = (
                plan.sides[side_column_number(unfit.column)].key or plan.index_name
                if is_side
                else plan.columns[unfit.column]
            )
            cell = unfit.placed(first_row, name or "")
            raise ValueError(f"{file}, {cell}" if file else str(cell)) from None

    def _guess(self) -> tuple[Draft, Basis]:
        offer, request = self.offer, self.request
        rules = self.rules(self.needs_float64())
        if request.never_narrows and offer.dtype is not None and not rules.is_dtype_given:
            if not request.job.transform:
                rules = replace(rules, dtype=offer.dtype, is_dtype_given=True)
            elif offer.dtype == FLOAT32:  # its results decide, as float64 would print digits that were never there
                rules = replace(rules, dtype=None)
        label = find_label(offer, request.options, request.like)
        plan = plan_columns(offer, label, request.options, request.like, rules.is_dtype_given)
        for at in (at for at in plan.categorical if plan.elements and plan.elements[at] is not None):
            reason = f"{quoted(plan.columns[at])} is an element of a list, so it cannot be categorical"
            raise PlanRefusal(offer.where, f"{reason}; convert it as numbers first, and then that matrix")

        head = Observed(Evidence.blank(len(offer.columns)))
        self.survey = Survey(Draft.after_head(plan, head.evidence, rules), Basis(head.evidence))
        self._use(plan)
        if not self.can_read_again:
            self._require_possible_names(plan)
        is_settled = self.fits_float32() or (
            offer.dtype is not None and offer.dtype.kind == "f" and rules.dtype is not None
        )
        for load, first_row, file in (
            self.samples() if plan.families or not (rules.is_dtype_given or is_settled) else ()
        ):
            with self.placing(first_row, file):
                examined = self.examine(load)
                head.add(examined.observed)
            if rules.dtype is None and not self.fits_float32():
                numbers = np.delete(np.arange(len(plan.columns)), plan.categorical)
                losing = numbers[loses_in_print(examined.loaded.values[:, numbers].astype(np.float64))]
                head.evidence.traits[plan.place_array[losing]] |= np.uint64(trait.ROUNDED)
        rows, wanted = self.expected_rows, request.options.nrows
        rows = rows if wanted is None else min(wanted, wanted if rows is None else rows)
        is_whole = head.evidence.rows == rows
        return Draft.after_head(plan, head.evidence, rules), guessed(head, [], rows, is_whole)

    def _require_possible_names(self, draft: Plan) -> None:
        """Refuse `columns` that no plan can fit, before a sample takes rows that cannot be put back."""
        job = self.request.job
        if job.columns is None or job.transform or job.transpose:
            return
        least = len(draft.columns) - sum(name in self.offer.integers for name in draft.columns) * draft.moves_ids
        most = len(draft.columns) + len(draft.families)
        if not least <= len(job.columns) <= most:
            bound = f"at least {counted(least, 'column')}"
            bound = bound if len(job.columns) < least else f"at most {counted(most, 'column')}"
            raise ValueError(f"columns has {counted(len(job.columns), 'name')}, but the rows have {bound}")

    def _use(self, plan: Plan) -> None:
        self._plan = plan
        self.cell_places = [
            *(plan.places[at] for at in plan.categorical),
            *(at for at in plan.side_places if at is not None),
        ]
        """The places of the columns that are not plain numbers of the array."""
        self.keeps_own_labels = None in plan.side_places
        self._decimals = self.decimal_columns()
        self.prepare()

    def _loaded(self, load: Loader) -> Loaded:
        """Some rows in the planned dtype, or in float64 where float32 was a guess that they prove wrong."""
        if not self.minds_digits:
            return load(self.dtype)
        if self.dtype == FLOAT32 and not self.survey.is_surprised:
            with suppress(Unfit):
                loaded = load(FLOAT32)
                if not loaded.rounded and not loaded.inexact:
                    return loaded
        return load(FLOAT64)

    def _note_digits(self, loaded: Loaded, evidence: Evidence) -> None:
        plan, values, survey = self.plan, loaded.values, self.survey
        is_integer = values.dtype.kind in "iu"
        is_checked = survey.draft.dtype is None and (survey.seeks_witness or self.dtype == FLOAT32)
        inexact = set(loses_digits(values) if is_checked or is_integer else ()) - set(plan.categorical)
        long = set(cast_rows(values, FLOAT64)[1] if is_integer and inexact else loaded.rounded)
        evidence.traits[plan.place_array[list(inexact - long)]] |= np.uint64(trait.ROUNDED)
        for at in self._decimals:
            evidence.note(plan.places[at], trait.FRACTION * bool((np.modf(np.abs(values[:, at]))[0] > 0).any()))
        for at in long:
            name, sizes = self.offer.columns[plan.places[at]], np.abs(values[:, at].astype(np.float64))
            if plan.moves_ids and plan.elements and plan.elements[at] is not None:
                reason = "float64 cannot hold every whole number of these lists; pass dtype='int64'"
                raise Unfit(f"{reason}, or keep them as text with side_columns", int((sizes >= 2**53).argmax()), at)
            if at in self._decimals:
                reach = trait.BEYOND_64_BITS * bool((sizes >= 2**63).any())
            else:
                kind = self.offer.integer_type(name)
                reach = trait.FRACTION if kind is None else trait.BEYOND_INT64 * (kind != INTEGERS)
            evidence.note(plan.places[at], trait.NUMBER | trait.VAST_INTEGER | trait.LONG | reach)

    def _cell_reader(self, side: Side, place: int) -> CellReader:
        formats = self.plan.date_formats
        return CellReader(place, side.type, is_asked=place in formats, date_format=formats.get(place, ""))

    def _side(self, cells: Cells, side: Side, place: int | None, observed: Observed) -> HeldColumn:
        family = None if place is None else self.plan.families.get(place)
        is_misfit = family is Family.IDS and not side.type.is_text and isinstance(cells, TextColumn)
        if place is not None and (is_misfit or family in (Family.TEXT, Family.ASKED_TIMES)):
            return self._cell_reader(side, place).read(_as_text(cells), self.survey, observed)
        return as_side(cells, side.type, is_label=side.key is None)

    def _choice(self) -> list[Any]:
        return [self.request.options.nrows, hashlib.sha256(repr(self.survey.draft.plan).encode()).hexdigest()]

    def _passed_over(self, plan: Plan) -> dict[str, Any]:
        return plan.provenance()


@dataclass
class TypedPiece(Piece):
    source: TypedSource
    loader: Loader
    done: int
    first_row: int
    file: str | None
    on_release: Callable[[], None] = lambda: None
    on_set_aside: Callable[[SpillFile], None] | None = None

    def set_aside(self, spill: SpillFile) -> None:
        assert self.on_set_aside
        self.on_set_aside(spill)

    def load(self) -> None:
        with self.source.placing(self.first_row, self.file):
            self._examined = self.source.examine(self.loader)
        self._found = self.source.coder.look_up(self._examined.words)

    def commit(self) -> list[Batch]:
        with self.source.placing(self.first_row, self.file):
            return [self.source.commit(self._examined, self._found, self.done)]

    def release(self) -> None:
        self.on_release()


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


def common_dtype(dtypes: Sequence[DType], may_be_missing: bool) -> DType | None:
    """An offer's `dtype`, from those of its columns of numbers."""
    native = {dtype.newbyteorder("=") for dtype in set(dtypes)}
    kinds = "f" if may_be_missing else "fiu"
    return next((each for each in native if len(native) == 1 and each.kind in kinds and each.itemsize <= 8), None)


def side_column_number(number: int) -> int:
    """The `column` of an Unfit about the side column with this number, and the reverse."""
    return -1 - number


def as_side(cells: Cells, type: SideType, is_label: bool = False) -> HeldColumn:
    """A column as a side column of this type. Raises Unfit."""
    if type.is_text:
        return _as_text(cells)
    is_missing = np.ma.getmaskarray(cells) if isinstance(cells, np.ndarray) else _as_held(cells).is_missing()
    if is_label and type.dtype.kind in "iu" and is_missing.any():
        raise Unfit(
            "a row label that is a number cannot be missing; choose another index_col", int(is_missing.argmax())
        )
    if is_missing.all():
        return missing_column(type, len(is_missing))
    values = (
        np.ma.filled(cells, 0)
        if isinstance(cells, np.ndarray) and cells.dtype.kind not in "Mm"
        else _as_held(cells).values
    )
    if values.dtype.kind not in ("biuf" if type.dtype.kind in "iuf" else type.dtype.kind):
        raise Unfit(f"this column holds {kind_in_words(values.dtype)} here, but {type} in its first rows")
    if type.dtype.kind in "Mm":
        if (times := in_unit(values, type.dtype)) is None:
            row = next(row for row in range(len(values)) if in_unit(values[row : row + 1], type.dtype) is None)
            raise Unfit(f"{values[row]} does not fit {type.dtype}, the type of the column's first rows", row)
        return NumberColumn(times, type)
    values = np.where(is_missing, values.dtype.type(0), values)
    try:
        exact, _ = cast_rows(values.reshape(-1, 1), type.dtype)
    except Unfit as unfit:
        advice = "choose another index_col, or None" if is_label else "keep it as text with side_columns"
        what = "a row label" if is_label else "in this side column"
        raise Unfit(f"{values[unfit.row]} cannot be {what}, as it is no {type}; {advice}", unfit.row) from None
    try:
        return NumberColumn.with_gaps(exact[:, 0], is_missing)
    except ValueError as error:
        raise Unfit(str(error), int(is_missing.argmax())) from None


def _as_held(cells: Cells) -> HeldColumn:
    if isinstance(cells, Words):
        return cells.as_column()
    if not isinstance(cells, np.ndarray):
        return cells
    if cells.dtype.kind == "U":
        return _as_words(cells).as_column()
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(cells.dtype.kind, cells.dtype.newbyteorder("="))
    return NumberColumn.with_gaps(np.ma.getdata(cells).astype(wide), np.ma.getmaskarray(cells))


def _as_text(cells: Cells) -> TextColumn:
    if isinstance(cells, np.ma.MaskedArray):  # as text, no integer has to stand for a gap
        return _as_held(cells.data).spelled().without(np.ma.getmaskarray(cells))
    return _as_held(cells).spelled()


def _as_words(cells: Cells) -> Words:
    if isinstance(cells, Words):
        return cells
    if not isinstance(cells, np.ndarray) or cells.dtype.kind in "Mm":
        return Words.of_column(_as_text(cells))
    is_present = ~np.ma.getmaskarray(cells)
    present, places = spelled(np.ma.getdata(cells)[is_present]), np.full(len(cells), MISSING)
    places[is_present] = present.places
    return Words(present.distinct, places)


# ---- What the sources share that are Python objects, and not files.


class ObjectSource(TypedSource):
    def provenance(self, plan: Plan) -> dict[str, Any]:
        return {**super().provenance(plan), "sources": [{"path": self.offer.where}]}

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
