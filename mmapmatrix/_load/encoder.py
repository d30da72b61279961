"""The one encoder: a spec put to work on one view. Every dataset and every model gets its rows from here.

It matches columns and categories by name, and has two ways out:

- `gather` takes any positions, and fills arrays in the spec's dtypes natively. The loader uses it.
- `read` takes a run of a scan, and copies no more than it must. Fits, predictions and boosting use it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Array,
    DType,
    Floats,
    Indices,
    Mask,
    WarningKind,
    cached_property,
    config,
    listed,
    quoted,
    warn,
)
from mmapmatrix._load.features import (
    ELEMENTS,
    Spec,
    as_list,
    column_places,
    require_same_kinds,
    units_of,
)
from mmapmatrix._load.order import Sequences
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Gather, Recipe, gather_all, in_runs
from mmapmatrix._store.store import ColumnReader, span_of
from mmapmatrix._table.categories import UNSEEN, are_codes, codes_by_text, codes_in_use, has_same_codes, recode
from mmapmatrix._table.units import require_same_units
from mmapmatrix._view.advice import require_assigned
from mmapmatrix._view.view import View, row_number
from mmapmatrix._view.weights import require_weights

Allocate = Callable[[tuple[int, int], DType], Array]
OneHotTables = Mapping[int, tuple[Any, Any]]
"""For each feature that is widened, by its position: two arrays or tensors, as `Encoder.one_hot_tables` describes."""

_LARGEST_EXACT_CODE = {"bfloat16": 1 << 8, "float16": 1 << 11, "float32": 1 << 24}
_COPIES_OF_A_RUN = 4  # in float64, on the thread that works on it


class Role(Enum):
    """What an array of a batch holds."""

    FEATURES = auto()
    CODES = auto()
    """The categorical features, where `split_categorical` takes them out of the others."""
    TARGET = auto()
    WEIGHT = auto()


def roles_of(spec: Spec) -> list[Role]:
    is_there = True, spec.absent_codes is not None, bool(spec.targets), spec.sample_weight is not None
    return list(itertools.compress(Role, is_there))


class OutputArray:
    """One array of a batch: which of the view's columns it has, and the recipe that makes it of them."""

    def __init__(self, view: View, spec: Spec, role: Role) -> None:
        self.role = role
        self.names, self.dtype_name = _columns_and_dtype(spec, role)
        self.dtype = np.dtype("int16" if self.dtype_name == "bfloat16" else self.dtype_name)
        require_assigned(view, self.names, spec.assigned)
        self.places = column_places(view, self.names)
        require_same_units(units_of(view, self.names), spec.units, "training")
        has_categories = role is not Role.WEIGHT and bool(spec.categories or view.categories)
        self.recodings = self._recodings(view, spec) if has_categories else {}
        adjustments = _adjustments(spec, role, view.dtype.kind == "f" or bool(self.recodings))
        columns, element = view.columns.take(self.places), ELEMENTS[self.dtype_name]
        must_be_finite = spec.refuses_missing and role is not Role.WEIGHT  # weights have a stricter check of their own
        self.recipe = Recipe(columns, element, self.recodings, adjustments, must_be_finite)
        self._is_scaled = (spec.target_mean if role is Role.TARGET else spec.mean) is not None
        self._converters: dict[DType, kernels.Recipe] = {}

    def converted(self, stored: Array) -> Array:
        """Our columns of some rows, recoded and scaled. If that changes nothing, they stay as they are stored."""
        if not self.recodings and not (self._is_scaled and self.recipe.adjustments is not None):
            return stored
        # In a dtype that holds any value, so that there is never a misfit.
        is_single = self.dtype == np.float32 and np.can_cast(stored.dtype, np.float32)
        out = np.empty(stored.shape, np.float32 if is_single else np.float64)
        if stored.dtype not in self._converters:
            columns, element = np.arange(len(self.names)), ELEMENTS[out.dtype.name]
            recipe = self.recipe._replace(columns=columns, element=element, must_be_finite=False)
            self._converters[stored.dtype] = recipe.native(stored.dtype)
        gather_all(stored, [self._converters[stored.dtype]], [out])
        return out

    def _recodings(self, view: View, spec: Spec) -> dict[int, list[float]]:
        """For each column whose codes mean something else in the spec: the spec's code for each of the view's."""
        require_same_kinds(self.names, spec.categories, view)
        recodings = {}
        is_widened = spec.one_hot and self.role is Role.FEATURES  # one-hot tables go by the view's codes
        for place, name in enumerate(() if is_widened else self.names):
            if (wanted := spec.categories.get(name)) is None:
                continue
            if len(wanted) > _LARGEST_EXACT_CODE.get(self.dtype_name, math.inf):
                raise ValueError(
                    f"{self.dtype_name} cannot tell the {len(wanted):,} categories of {quoted(name)} apart; "
                    "use a wider dtype"
                )
            absent = (spec.absent_codes or {})[name] if self.role is Role.CODES else None
            # Codes for an embedding always go through a table, so that a stray value cannot index past it.
            if absent is not None or not has_same_codes(view.categories[name], wanted):
                codes = recode(view.categories[name], codes_by_text(wanted))
                recodings[place] = np.where(np.isin(codes, [UNSEEN, *(absent or ())]), np.nan, codes).tolist()
        return recodings


def _columns_and_dtype(spec: Spec, role: Role) -> tuple[tuple[str, ...], str]:
    if role is Role.TARGET:
        return spec.targets, spec.target_dtype
    if role is Role.WEIGHT:
        return tuple(as_list(spec.sample_weight)), "float64" if spec.dtype == "float64" else "float32"
    if role is Role.CODES:
        return tuple(spec.coded_features), "int64"
    coded = set(spec.coded_features)
    return tuple(name for name in spec.features if name not in coded) if coded else spec.features, spec.dtype


def _adjustments(spec: Spec, role: Role, can_be_missing: bool) -> Floats | None:
    """A recipe's fill, shift and factor for each column, or None where none is changed."""
    if role is Role.CODES:
        return _stacked(np.array([len(spec.categories[name]) for name in spec.coded_features], float), None, None)
    if role is Role.TARGET:
        return _stacked(None, spec.target_mean, spec.target_scale)
    if role is Role.WEIGHT or (spec.mean is None and not can_be_missing):
        return None
    by_input = _stacked(spec.fill, spec.mean, spec.scale)
    if by_input is None or not (spec.one_hots or spec.coded_features):
        return by_input
    is_numeric = np.ones(len(spec.features), bool)
    is_numeric[list(spec.categorical)] = False
    if not spec.one_hot:
        return by_input[:, is_numeric]
    by_feature = np.tile([[np.nan], [0], [1]], len(spec.features))  # codes pass unchanged, to be widened later
    by_feature[:, is_numeric] = by_input[:, spec.is_numeric]
    return by_feature


def _stacked(fill: Floats | None, mean: Floats | None, scale: Floats | None) -> Floats | None:
    if mean is None or scale is None:
        return None if fill is None else np.array([fill, np.zeros(len(fill)), np.ones(len(fill))])
    factors = np.divide(1, scale, out=np.zeros(len(scale)), where=scale != 0)
    return np.array([np.full(len(mean), np.nan) if fill is None else fill, mean, factors])


@dataclass(frozen=True)
class EncodedRows:
    """What `Encoder.read` gives. Only the rows that have a target are sure to have sound targets and weights."""

    inputs: Array
    targets: Floats
    weights: Floats | None
    has_target: Mask

    @property
    def has_weight(self) -> Mask:
        """The rows that count in a fit or a score."""
        return self.has_target if self.weights is None else self.has_target & (self.weights > 0)

    def only(self, is_kept: Mask) -> EncodedRows:
        if is_kept.all():
            return self
        weights = None if self.weights is None else self.weights[is_kept]
        return EncodedRows(self.inputs[is_kept], self.targets[is_kept], weights, self.has_target[is_kept])


class Encoder:
    """Makes an array for each of `roles`, by default all that the spec has.

    It is thread-safe. It holds native objects, so it is made anew in each process.
    """

    def __init__(self, view: View, spec: Spec, roles: Sequence[Role] | None = None) -> None:
        self.view, self.spec = view, spec
        self.outputs = [OutputArray(view, spec, role) for role in roles or roles_of(spec)]
        self.row_bytes = sum(len(output.names) * output.dtype.itemsize for output in self.outputs)
        self.unseen: set[str] = set()
        """The categories that `read` has widened although training never saw them, each as "name=category"."""

    # ---- Any rows, for a loader

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[Array]:
        return [empty((rows, len(output.names)), output.dtype) for output in self.outputs]

    def gather(self, positions: Indices, arrays: list[Array], table: RowTable | None = None) -> None:
        """Fill `arrays` with these checked positions of the view, from `table` where the caller holds their rows.

        One-hot features are left as codes, which the caller can `widen` on its own device.
        """
        self._gather_runs(positions, 1, arrays, table)

    def _gather_runs(self, firsts: Indices, run_rows: int, arrays: list[Array], table: RowTable | None) -> None:
        """`gather`, for `run_rows` consecutive positions from each of `firsts`."""
        self.view.store.require_whole()
        rows = self.view.rows.take(firsts)
        if run_rows > 1 and not self._are_runs_in_store(firsts, rows, run_rows):
            self._gather_runs(in_runs(firsts, run_rows), 1, arrays, table)
            return

        def position(at: int) -> int:
            return int(firsts[at // run_rows]) + at % run_rows

        gathered, gather = self._gatherer
        if misfit := gather(rows, [arrays[at] for at in gathered], table, run_rows):
            raise self._misfit_error(self.outputs[gathered[misfit.array]], position(misfit.row), misfit.column)
        if self.outputs[-1].role is Role.WEIGHT:
            require_weights(arrays[-1][:, 0], self.outputs[-1].names[0], position)

    @cached_property
    def _gatherer(self) -> tuple[list[int], Gather]:
        """The outputs that have columns, which either side of `split_categorical` may lack, and what fills them."""
        gathered = [at for at, output in enumerate(self.outputs) if output.names]
        return gathered, self.view.store.gatherer([self.outputs[at].recipe for at in gathered])

    def _are_runs_in_store(self, firsts: Indices, rows: Indices, run_rows: int) -> bool:
        """Whether the view leaves out no rows within these runs, which start at `rows` of the store."""
        if self._spread in (None, 1):
            return self._spread == 1
        return bool((self.view.rows.take(firsts + (run_rows - 1)) - rows < run_rows).all())

    @cached_property
    def _spread(self) -> Fraction | None:
        return self.view.rows.spread

    def _misfit_error(self, output: OutputArray, position: int, place: int) -> ValueError:
        value, name = self.view.read(position, int(output.places[place]))[0, 0], output.names[place]
        is_target, codes = output.role is Role.TARGET, output.recodings.get(place)
        found, is_missing = str(value), True
        if np.isnan(value):
            found = "a missing value"
        elif codes is not None and not are_codes(np.array([value]), len(codes))[0]:
            found = f"{value}, which is no category's code,"
        elif codes is not None and np.isnan(codes[int(value)]):
            found = f"the new category {quoted(self.view.categories[name][int(value)])}"
        else:
            is_missing = False
        fault = f"row {position:,} has {found} in column {quoted(name)}"
        if not output.recipe.must_be_finite or "float" not in output.dtype_name or not (is_missing or np.isinf(value)):
            remedy = f"choose another {'target_dtype' if is_target else 'dtype'}"
            if is_missing:
                remedy = self._leaving_out(name) if is_target else "give a fill_missing that it can"
            return ValueError(f"{fault}, which {output.dtype_name} cannot hold; {remedy}")
        filling = 'give the training set fill_missing="mean" or a number, ' * (is_missing and not is_target)
        with_fill = "like=this_dataset with " * (self.spec.fill is not None)
        return ValueError(
            f"{fault}, which would make a loss NaN; {filling}{self._leaving_out(name)}, "
            f'or pass {with_fill}fill_missing="keep" to serve it as it is'
        )

    def _leaving_out(self, name: str) -> str:
        if name in self.spec.categories:
            known = f"list(matrix.categories[{quoted(name)}])"
            if not set(self.view.categories[name]) <= set(self.spec.categories[name]):
                return f"filter the matrix by the categories of {quoted(name)} that the training set has"
            return f"leave such rows out with matrix.filter({{{quoted(name)}: {known}}})"
        return f"leave such rows out with matrix.filter(lambda rows: numpy.isfinite(rows[{quoted(name)}]))"

    # ---- Runs of rows, for a model

    def read(self, run: View) -> EncodedRows:
        """Some of the view's rows. Inputs that are neither recoded nor scaled are as stored, missing values too."""
        stored = zip(self.outputs, self._reader(run.rows), strict=True)
        arrays = {output.role: (output, values) for output, values in stored}
        empty = np.empty((len(run), 0))
        inputs, targets = (
            arrays[role][0].converted(arrays[role][1]) if role in arrays else empty
            for role in (Role.FEATURES, Role.TARGET)
        )
        targets, has_target, weights = targets.astype(np.float64), np.ones(len(run), bool), None
        if not np.isfinite(targets).all():
            refuse_infinity(np.isinf(targets), self.spec.targets)
            has_target = np.asarray(~np.isnan(targets).any(axis=1))
        if Role.WEIGHT in arrays:
            output, values = arrays[Role.WEIGHT]
            weights = np.ascontiguousarray(values[:, 0], np.float64)
            require_weights(np.where(has_target, weights, 0), output.names[0], lambda at: row_number(run, at))
        return EncodedRows(self.widened(inputs, 0, has_target), targets, weights, has_target)

    def read_complete(self, run: View) -> EncodedRows:
        """The rows that have a target, with every input finite. The spec must have a `fill`."""
        rows = self.read(run)
        rows = rows.only(rows.has_target)
        if np.isfinite(values := rows.inputs).all():
            return rows
        assert self.spec.fill is not None
        # Scaled inputs were filled already, so there a NaN is an infinity times 0.
        refuse_infinity(np.isinf(values) if self.spec.mean is None else ~np.isfinite(values), self.spec.input_names)
        return replace(rows, inputs=np.where(np.isnan(values), self.spec.fill, values))

    def widened(self, features: Array, first: int, is_used: Mask) -> Array:
        """The inputs of consecutive features, from the one at `first`. Rows that are not used may hold anything."""
        stop = first + features.shape[1]
        tables = {at - first: each for at, each in self.one_hot_tables.items() if first <= at < stop}
        if not tables:
            return features
        features = features.astype(np.float64)
        features[~is_used] = np.nan
        for at, (rows, table) in tables.items():
            name = self.spec.features[first + at]
            is_unseen = codes_in_use(features[:, at], name, len(rows) - 1) & (rows[:-1] == len(table) - 1)
            self.unseen.update(named_categories(self.view, name, is_unseen))
        inputs: Array = widen(features, tables, np)
        return inputs

    @cached_property
    def one_hot_tables(self) -> OneHotTables:
        """For each feature that is widened: which row of a table each of the view's codes takes, and that table.

        The last entry of each is for a missing value. Its inputs are the spec's fill, which is each category's share
        of the training rows. A category with no share was never seen in training, and counts as missing.
        """
        spec, tables = self.spec, {}
        by_input = _stacked(spec.fill, spec.mean, spec.scale) if spec.one_hots else None
        for at, inputs in spec.one_hots.items():
            texts = spec.categories[spec.features[at]]
            shares, shift, factors = (np.full(len(texts), np.nan), 0, 1) if by_input is None else by_input[:, inputs]
            seen = {text: code for code, text in enumerate(texts) if shares[code] != 0}
            rows = np.append(recode(self.view.categories[spec.features[at]], seen), UNSEEN)
            rows[rows == UNSEEN] = len(texts)
            tables[at] = rows, (np.vstack([np.eye(len(texts)), shares]) - shift) * factors
        return tables

    def scan_options(self, batches: int = 1, least_rows: int = 1) -> dict[str, Any]:
        """The options of `scan` or `reduce` for runs of about so many batches' worth of cells."""
        columns = self.view.store.base_columns(np.concatenate([output.recipe.columns for output in self.outputs]))
        made = self.spec.width + sum(len(output.names) for output in self.outputs[1:])
        row_cells, cells = max(len(span_of(columns[columns >= 0])), made), config().fit_batch_cells
        step = max(min(batches * cells // row_cells, cells // batches), least_rows)
        return {"step": step, "run_bytes": _COPIES_OF_A_RUN * 8 * step * row_cells // batches, "uses_blas": True}

    @cached_property
    def _reader(self) -> ColumnReader:
        return self.view.store.column_reader([output.recipe.columns for output in self.outputs])


class SequenceEncoder(Encoder):
    """The encoder of sequences. A position is a sequence's, and a row of an array has its rows end to end."""

    def __init__(self, view: View, spec: Spec, sequences: Sequences) -> None:
        super().__init__(view, spec)
        self._sequences = sequences
        inputs = [role for role in roles_of(spec) if role in (Role.FEATURES, Role.CODES)]
        outcomes = roles_of(spec)[len(inputs) :]
        self._sides = [(Encoder(view, spec, inputs), range(sequences.length))]
        """The encoder of `x` and that of the other arrays, each with its rows within a sequence."""
        if outcomes:
            self._sides.append((Encoder(view, spec, outcomes), sequences.target_steps))
        self.row_bytes = sum(encoder.row_bytes * len(steps) for encoder, steps in self._sides)

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[Array]:
        return [
            empty((rows, len(steps) * len(output.names)), output.dtype)
            for encoder, steps in self._sides
            for output in encoder.outputs
        ]

    def gather(self, positions: Indices, arrays: list[Array], table: RowTable | None = None) -> None:
        firsts, unfilled = self._sequences.first_rows(positions), iter(arrays)
        for encoder, steps in self._sides:
            rows = len(firsts) * len(steps)
            by_row = [next(unfilled).reshape(rows, len(output.names)) for output in encoder.outputs]
            encoder._gather_runs(firsts + steps.start, len(steps), by_row, table)


def widen(features: Any, tables: OneHotTables, library: Any) -> Any:
    """Replace each categorical feature by a row of its table. `library` is NumPy, or torch on any device."""
    pieces, start = [], 0
    for at, (rows, table) in tables.items():
        codes = library.asarray(library.nan_to_num(features[:, at], nan=-1), dtype=library.int64)
        pieces += [features[:, start:at], table[rows[codes]]]
        start = at + 1
    return library.concatenate([*pieces, features[:, start:]], axis=1) if pieces else features


def named_categories(view: View, name: str, is_chosen: Mask) -> list[str]:
    return [f"{name}={view.categories[name][code]}" for code in np.flatnonzero(is_chosen).tolist()]


def warn_of_unseen(categories: Sequence[str], then: str = "") -> None:
    """Warn of categories that training never saw. `then` says what becomes of a missing value."""
    if categories:
        text = f"training saw no {listed(categories)}; such a category is treated as missing{then}"
        warn(WarningKind.UNSEEN_CATEGORIES, text)


def refuse_infinity(is_infinite: Mask, names: Sequence[str]) -> None:
    """Refuse an infinite value. `is_infinite` has some rows of the columns with these names."""
    if infinite := [names[at] for at in np.flatnonzero(is_infinite.any(axis=0)).tolist()]:
        raise ValueError(
            f"there is an infinite value in {listed(infinite)}; leave those rows or columns out with select, "
            "or convert with na_values=['inf', '-inf']"
        )
