"""A spec put to work on one view: positions in, arrays out. Every model and dataset gets its rows from here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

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
    Inputs,
    Spec,
    as_list,
    by_position,
    require_same_kinds,
    require_weights,
)
from mmapmatrix._load.order import Sequences
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import Recipe, RowTable
from mmapmatrix._store.row_tables import table_of
from mmapmatrix._store.rows import RowRange, as_slice
from mmapmatrix._store.store import Store, scan_rows
from mmapmatrix._table.categories import UNSEEN, codes_by_text, has_same_codes, recode, require_codes
from mmapmatrix._table.moments import Moments, Stats
from mmapmatrix._view.join_store import JoinStore, base_of
from mmapmatrix._view.reduce import even_edges, scan
from mmapmatrix._view.view import View, row_number

Allocate = Callable[[tuple[int, int], DType], Array]
Adjustments = tuple[list[float], list[float], list[float]]
"""A recipe's fill, shift and factor."""

_LARGEST_EXACT_CODE = {"bfloat16": 1 << 8, "float16": 1 << 11, "float32": 1 << 24}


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
    """One array of a batch."""

    def __init__(self, view: View, spec: Spec, role: Role) -> None:
        self.role = role
        self.names, self.dtype_name = _columns_and_dtype(spec, role)
        self.dtype = np.dtype("int16" if self.dtype_name == "bfloat16" else self.dtype_name)
        self.places = view.places_of(self.names)
        self.recodings = {} if role is Role.WEIGHT else self._recodings(view, spec)
        self._adjustments = _adjustments(spec, role, view.dtype.kind == "f" or bool(self.recodings))
        self.columns = view.column_numbers[self.places]
        """In the store."""

    @property
    def is_as_stored(self) -> bool:
        return not self.recodings and not self._adjustments[0]

    def recipe(self, stored: DType, columns: Indices, picks: Indices | None = None) -> kernels.Recipe:
        """Makes the output of these `columns` of stored rows, or only its own columns `picks`."""
        recodings, adjustments = self.recodings, self._adjustments
        if picks is not None:
            recodings = {at: recodings[pick] for at, pick in enumerate(picks.tolist()) if pick in recodings}
            adjustments = tuple(np.take(each, picks).tolist() if each else [] for each in adjustments)  # type: ignore[assignment]
        element = stored.kind.replace("b", "u"), min(stored.itemsize, 8)
        return kernels.Recipe(element, ELEMENTS[self.dtype_name], columns.tolist(), recodings, *adjustments)

    def _recodings(self, view: View, spec: Spec) -> dict[int, list[float]]:
        """For each column whose codes mean something else in the spec: the spec's code for each of ours."""
        require_same_kinds(self.names, spec.categories, view)
        recodings = {}
        for place, name in enumerate(self.names):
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


def _columns_and_dtype(spec: Spec, role: Role) -> tuple[list[str], str]:
    if role is Role.TARGET:
        return spec.targets, spec.target_dtype
    if role is Role.WEIGHT:
        return as_list(spec.sample_weight), "float64" if spec.dtype == "float64" else "float32"
    if role is Role.CODES:
        return spec.coded_features, "int64"
    coded = set(spec.coded_features)
    return [name for name in spec.features if name not in coded], spec.dtype


def _adjustments(spec: Spec, role: Role, can_be_missing: bool) -> Adjustments:
    if role is Role.CODES:
        last_codes = [float(len(spec.categories[name])) for name in spec.coded_features]
        return _filling_and_scaling(last_codes, None, None)
    if role is Role.TARGET:
        return _filling_and_scaling(None, spec.target_mean, spec.target_scale)
    if role is Role.WEIGHT or (spec.mean is None and not can_be_missing):
        return [], [], []
    coded = set(spec.coded_features)
    is_kept = [name not in coded for name in spec.features]
    lists = (each and list(itertools.compress(each, is_kept)) for each in (spec.fill, spec.mean, spec.scale))
    return _filling_and_scaling(*lists)


def _filling_and_scaling(
    fill: list[float] | None, mean: list[float] | None, scale: list[float] | None
) -> Adjustments:
    if mean is not None and scale is not None:
        return fill or [math.nan] * len(mean), mean, [each and 1 / each for each in scale]
    return (fill, [0.0] * len(fill), [1.0] * len(fill)) if fill else ([], [], [])


class Encoder:
    """Thread-safe. It holds native objects, so it is made anew in each process.

    It makes an array for each of `roles`, by default all that the spec has.
    """

    def __init__(self, view: View, spec: Spec, roles: Sequence[Role] | None = None) -> None:
        self.view, self.spec = view, spec
        self.outputs = [OutputArray(view, spec, role) for role in roles or roles_of(spec)]
        # Either side of `split_categorical` may have no columns.
        self._gathered = [at for at, output in enumerate(self.outputs) if output.names]
        self._gather = gather_for(view.store, [self.outputs[at] for at in self._gathered])
        self.row_bytes = sum(len(output.names) * output.dtype.itemsize for output in self.outputs)

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[Array]:
        return [empty((rows, len(output.names)), output.dtype) for output in self.outputs]

    def encode(self, run: View) -> list[Array]:
        """`x`, and `y` if there is a target, for some rows of the view. The spec's dtypes must hold any value.

        Where nothing is to be recoded, filled or scaled, they come as stored, so that most need no copy.
        """
        if self.spec.fill is None and all(output.is_as_stored for output in self.outputs):
            first = min(out.places.min() for out in self.outputs)
            stored = run.read(columns=slice(first, max(out.places.max() for out in self.outputs) + 1))
            return [stored[:, as_slice(out.places - first)] for out in self.outputs]
        run.store.require_whole()
        arrays = self.allocate(len(run))
        self._gather(run.rows.between(0, len(run)), arrays, None, 1)
        return arrays

    def fill(self, positions: Indices, arrays: list[Array], table: RowTable | None = None) -> None:
        """Gather checked `positions` of the view into `arrays`, from `table` where the caller holds their rows."""
        self.fill_runs(positions, 1, arrays, table)

    def fill_runs(self, firsts: Indices, run_rows: int, arrays: list[Array], table: RowTable | None) -> None:
        """The same for `run_rows` consecutive positions from each of `firsts`."""
        self.view.store.require_whole()
        rows = self.view.rows.take(firsts)
        if run_rows > 1 and not self._are_runs_in_store(firsts, rows, run_rows):
            self.fill_runs(in_runs(firsts, run_rows), 1, arrays, table)
            return

        def position(at: int) -> int:
            return int(firsts[at // run_rows]) + at % run_rows

        if misfit := self._gather(rows, [arrays[at] for at in self._gathered], table, run_rows):
            raise self._misfit_error(self.outputs[self._gathered[misfit[0]]], position(misfit[1]), misfit[2])
        if self.outputs[-1].role is Role.WEIGHT:
            require_weights(arrays[-1][:, 0], self.outputs[-1].names[0], position)

    def _are_runs_in_store(self, firsts: Indices, rows: Indices, run_rows: int) -> bool:
        """Whether the view has no rows left out within these runs. They start at `rows` of the store."""
        if self._spread in (None, 1):
            return self._spread == 1
        return bool((self.view.rows.take(firsts + (run_rows - 1)) - rows < run_rows).all())

    @cached_property
    def _spread(self) -> Fraction | None:
        return self.view.rows.spread

    def unfilled_columns(self, moments: Moments | None) -> list[str]:
        """The features and targets that would be served with NaNs, as far as these moments of the view tell."""
        if moments is None:
            return []
        counts = moments.to_stats(self.view.names).missing
        roles = [Role.TARGET, Role.FEATURES] if self.spec.fill is None else [Role.TARGET]
        places = [(out, np.flatnonzero(counts[out.places])) for out in self.outputs if out.role in roles]
        return list(dict.fromkeys(output.names[at] for output, found in places for at in found))

    def warn_of_missing(self, with_nans: list[str], remark: str = "") -> None:
        """One warning for what will not reach a model as it is."""
        outputs = [output for output in self.outputs if output.role in (Role.FEATURES, Role.TARGET)]
        recoded = [(out.names[at], codes) for out in outputs for at, codes in out.recodings.items()]
        with_unseen = [name for name, codes in recoded if any(map(math.isnan, codes))]
        faults = [f"the file has missing values in {listed(with_nans)}"] if with_nans else []
        if with_unseen:
            faults.append(
                f"categories of {listed(with_unseen)} that the training data lacks count as missing"
            )
        if faults:
            warn(
                WarningKind.MISSING_VALUES,
                f"{', and '.join(faults)}; a NaN that reaches a model makes its loss NaN, so give the training "
                f"set fill_missing for the features, and select the rows that have a target{remark}",
            )

    def _misfit_error(self, output: OutputArray, position: int, place: int) -> ValueError:
        value = self.view.read(position, int(output.places[place]))[0, 0]
        is_target = output.role is Role.TARGET
        found, remedy = str(value), f"choose another {'target_dtype' if is_target else 'dtype'}"
        if np.isnan(value):
            found = "a missing value"
        elif place in output.recodings and np.isnan(output.recodings[place][int(value)]):
            found = f"the new category {quoted(self.view.categories[output.names[place]][int(value)])}"
        if found != str(value):
            remedy = "select the other rows" if is_target else "give a fill_missing that it can"
        return ValueError(
            f"row {position:,} has {found} in column {quoted(output.names[place])}, "
            f"which {output.dtype_name} cannot hold; {remedy}"
        )


# ---- The Encoder for sequences: each stands for its rows, which are gathered like any others.


class SequenceEncoder(Encoder):
    """Its positions are those of sequences, and a row of one of its arrays has a sequence's rows end to end."""

    def __init__(self, view: View, spec: Spec, sequences: Sequences) -> None:
        super().__init__(view, spec)
        self._sequences = sequences
        inputs = [role for role in roles_of(spec) if role in (Role.FEATURES, Role.CODES)]
        outcomes = roles_of(spec)[len(inputs) :]
        self._sides = [(Encoder(view, spec, inputs), range(sequences.length))]
        """The encoders of `x` and of the rest, each with its rows within a sequence."""
        if outcomes:
            self._sides.append((Encoder(view, spec, outcomes), sequences.target_steps))
        self.row_bytes = sum(encoder.row_bytes * len(steps) for encoder, steps in self._sides)

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[Array]:
        return [
            empty((rows, len(steps) * len(output.names)), output.dtype)
            for encoder, steps in self._sides
            for output in encoder.outputs
        ]

    def fill(self, positions: Indices, arrays: list[Array], table: RowTable | None = None) -> None:
        firsts, unfilled = self._sequences.first_rows(positions), iter(arrays)
        for encoder, steps in self._sides:
            rows = len(firsts) * len(steps)
            by_row = [next(unfilled).reshape(rows, len(output.names)) for output in encoder.outputs]
            encoder.fill_runs(firsts + steps.start, len(steps), by_row, table)


# ---- Getting a store's rows to the native gather.

Misfit = tuple[int, int, int]
"""The output, row and column of a value that does not fit."""
Gather = Callable[[Indices, list[Array], RowTable | None, int], Misfit | None]
"""Fills an array for each output with these rows of the store, from a table where the caller holds them.

Each row stands for a run of so many consecutive ones."""


def in_runs(firsts: Indices, run_rows: int) -> Indices:
    return firsts if run_rows == 1 else np.add.outer(firsts, np.arange(run_rows)).reshape(-1)


def gather_for(store: Store, outputs: Sequence[OutputArray]) -> Gather:
    if isinstance(store, JoinStore):
        return _JoinGather(store, outputs)
    return partial(_gather, store, [output.recipe(store.dtype, output.columns) for output in outputs])


def _gather(
    store: Store,
    recipes: list[Recipe],
    rows: Indices,
    arrays: list[Array],
    table: RowTable | None,
    run_rows: int = 1,
) -> Misfit | None:
    is_long = store.dtype.itemsize > 8
    if not is_long and (table := table or store.mapped_rows) is not None:
        return table.gather(rows, recipes, arrays, run_rows)
    rows, step = in_runs(rows, run_rows), 8 * scan_rows(store)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        is_run = len(some) > 1 and bool((np.diff(some) == 1).all())
        taken = store.read(int(some[0]), int(some[-1]) + 1) if is_run else store.take(some)
        if misfit := _gather_all(taken, recipes, [out[start : start + step] for out in arrays]):
            return misfit[0], start + misfit[1], misfit[2]
    return None


def _gather_all(values: Array, recipes: list[Recipe], arrays: list[Array]) -> Misfit | None:
    # The kernel knows no long double.
    table = table_of(values.astype(np.float64) if values.dtype.itemsize > 8 else values)
    return table.gather(np.arange(len(values)), recipes, arrays)


class _JoinGather:
    """The large side is gathered as if there were no join, and the added columns are then written over their places.

    Until then, each of those places holds a second copy of one of the large side's columns.
    """

    def __init__(self, store: JoinStore, outputs: Sequence[OutputArray]) -> None:
        self._store, self._base = store, store.base
        wanted = np.concatenate([output.columns for output in outputs])
        self._added = np.unique(wanted[store.base_columns[wanted] < 0])
        # Where all that is added lies in one array, it is gathered straight from there.
        width, aligned = store.left.shape[1], store.aligned
        is_direct = aligned is not None and aligned.itemsize <= 8 and (self._added >= width).all()
        self._table = table_of(aligned) if aligned is not None and is_direct else None
        self._base_picks: dict[int, Indices] = {}
        self._added_picks: dict[int, Indices] = {}
        self._base_recipes, self._added_recipes = [], []
        for at, output in enumerate(outputs):
            columns = store.base_columns[output.columns]
            if (is_base := columns >= 0).any():
                picks = self._base_picks[at] = np.where(is_base, np.arange(len(columns)), is_base.argmax())
                self._base_recipes.append(output.recipe(self._base.dtype, columns[picks], picks))
            if not is_base.all():
                picks = self._added_picks[at] = np.flatnonzero(~is_base)
                added = output.columns[picks]
                places = added - width if is_direct else np.searchsorted(self._added, added)
                stored = store.right.dtype if is_direct else store.dtype
                self._added_recipes.append(output.recipe(stored, places, picks))

    def __call__(
        self, rows: Indices, arrays: list[Array], table: RowTable | None, run_rows: int
    ) -> Misfit | None:
        rows = in_runs(rows, run_rows)
        if self._base_picks:
            under, filled = self._base.rows.take(rows), [arrays[at] for at in self._base_picks]
            if misfit := _gather(self._base.store, self._base_recipes, under, filled, table):
                return _placed(misfit, self._base_picks)
        return self._add(rows, arrays) if self._added_picks and len(rows) else None

    def _add(self, rows: Indices, arrays: list[Array]) -> Misfit | None:
        made = [
            np.empty((len(rows), len(picks)), arrays[at].dtype) if at in self._base_picks else arrays[at]
            for at, picks in self._added_picks.items()
        ]
        if self._table is None:
            misfit = _gather_all(self._store.cells(rows, self._added), self._added_recipes, made)
        else:
            misfit = self._table.gather(rows, self._added_recipes, made)
        for (at, picks), values in zip(self._added_picks.items(), made, strict=True):
            if values is not arrays[at]:
                arrays[at][:, picks] = values
        return misfit and _placed(misfit, self._added_picks)


def _placed(misfit: Misfit, picks: dict[int, Indices]) -> Misfit:
    output = list(picks)[misfit[0]]
    return output, misfit[1], int(picks[output][misfit[2]])


# ---- From a view's rows to a regressor's inputs: its features, with their categories widened to one-hot.

Result = TypeVar("Result")


@dataclass(frozen=True)
class EncodedRows:
    inputs: Array
    targets: Floats
    weights: Floats | None
    has_target: Mask
    """For each row. Only these rows are sure to have sound targets and weights."""

    @classmethod
    def of(
        cls, inputs: Array, outcomes: Array, names: tuple[str, ...], run: View, weight: str | None
    ) -> EncodedRows:
        """`outcomes` has the targets of these `names` in the rows of `run`, and then any column `weight`."""
        outcomes = outcomes.astype(np.float64)
        targets = outcomes[:, : len(names)]
        has_target: Mask = np.ones(len(outcomes), bool)
        if not np.isfinite(targets).all():
            refuse_infinity(np.isinf(targets), names)
            has_target = np.asarray(~np.isnan(targets).any(axis=1))
        weights = None
        if weight is not None:
            weights = np.ascontiguousarray(outcomes[:, -1])
            require_weights(np.where(has_target, weights, 0), weight, lambda at: row_number(run, at))
        return cls(inputs, targets, weights, has_target)

    @property
    def has_weight(self) -> Mask:
        """The rows that count."""
        return self.has_target if self.weights is None else self.has_target & (self.weights > 0)

    def only(self, is_kept: Mask) -> EncodedRows:
        if is_kept.all():
            return self
        weights = None if self.weights is None else self.weights[is_kept]
        return EncodedRows(self.inputs[is_kept], self.targets[is_kept], weights, self.has_target[is_kept])


@dataclass(frozen=True)
class Measures:
    """Of the rows that have a target."""

    stats: Stats
    """Weighted: of the inputs, and then the targets."""
    rows: int
    weight: float


class InputEncoder:
    """Matches columns and categories by name. Thread-safe.

    `means` and `scales` are those of training, for each input. With `means`, a missing value takes its mean,
    and so does a category that training never saw. With `scales` too, the inputs are standardized.
    `weight` is the column of the rows' weights.
    """

    def __init__(
        self,
        inputs: Inputs,
        view: View,
        means: Floats | None = None,
        scales: Floats | None = None,
        *,
        targets: bool = True,
        weight: str | None = None,
        dtype: str = "float64",
    ) -> None:
        if view.dtype.kind == "c":
            raise ValueError("a regressor takes real numbers, and this matrix is complex")
        self.inputs, self.view, self.weight = inputs, view, weight
        self._means, self._scales, self._dtype = means, scales, dtype
        self._targets = inputs.targets if targets else ()
        self._outcomes = self._targets + (() if weight is None else (weight,))
        self.places, self.outcome_places = _places(view, inputs.features), _places(view, self._outcomes)
        if view.categories or inputs.vocabularies:
            require_same_kinds(inputs.features + self._targets, inputs.vocabularies, view)
        self.unknown_categories: set[str] = set()
        self.one_hots = {at: self._one_hot(at, means, scales) for at in inputs.one_hots}

    @cached_property
    def spec(self) -> Spec:
        """Its `x` has the features, not yet widened, and its `y` the targets and then the weight."""
        from mmapmatrix._load.features import Spec

        inputs = self.inputs

        def by_feature(values: Floats | None, for_codes: float) -> list[float] | None:
            """Codes go through the Encoder as they are, since `widen` needs them."""
            if values is None or self._scales is None:
                return None
            chosen = np.full(len(inputs.features), for_codes)
            numeric = np.delete(np.arange(len(chosen)), list(inputs.one_hots))
            chosen[numeric] = values[inputs.starts[numeric]]
            return list(np.nan_to_num(chosen, nan=np.nan, posinf=0))

        return Spec(
            features=list(inputs.features),
            target=list(self._outcomes) or None,
            dtype=self._dtype,
            target_dtype="float64",
            categories={name: list(self.view.categories[name]) for name in inputs.vocabularies},
            fill=by_feature(self._means, np.nan),
            mean=by_feature(self._means, 0.0),
            scale=by_feature(self._scales, 1.0),
        )

    def read(self, run: View) -> EncodedRows:
        """Some of the view's rows. Unless they are scaled, their inputs are as stored, missing values too."""
        features, *rest = self._reader.read(run) if self._scales is None else self._encoder.encode(run)
        batch = EncodedRows.of(
            features, rest[0] if rest else np.empty((len(run), 0)), self._targets, run, self.weight
        )
        return replace(batch, inputs=self.widened(features, 0, batch.has_target))

    def widened(self, features: Array, first: int, is_used: Mask) -> Array:
        """The inputs of consecutive features, from the one at `first`. The rows that are not used may hold anything."""
        stop = first + features.shape[1]
        one_hots = {at - first: each for at, each in self.one_hots.items() if first <= at < stop}
        if not one_hots:
            return features
        features = features.astype(np.float64)
        features[~is_used] = np.nan
        for at, (rows, table) in one_hots.items():
            self._note_unknown(self.inputs.features[first + at], features[:, at], rows[:-1] == len(table) - 1)
        inputs: Array = widen(features, one_hots, np)
        return inputs

    def complete(self, run: View) -> EncodedRows:
        """The rows that have a target, with finite inputs. It takes the `means`."""
        batch = self.read(run)
        batch = batch.only(batch.has_target)
        if np.isfinite(values := batch.inputs).all():
            return batch
        assert self._means is not None
        # Where the Encoder has filled and scaled, a NaN is an infinity times 0.
        refuse_infinity(
            np.isinf(values) if self._scales is None else ~np.isfinite(values), self.inputs.input_names
        )
        return replace(batch, inputs=np.where(np.isnan(values), self._means[: self.inputs.width], values))

    @property
    def row_cells(self) -> int:
        """About how many values a row takes while it is read."""
        return max(len(self._reader.span), self.inputs.width + len(self._outcomes))

    def scan(
        self, work: Callable[[View], Result], doing: str, progress: bool | None
    ) -> Generator[Result, None, None]:
        """A scan in runs whose inputs take a bounded amount of memory."""
        step = max(config.FIT_BATCH_CELLS // self.row_cells, 1)
        threads = max(config.FIT_CELLS_IN_FLIGHT // (step * self.row_cells), 1)
        view, edges = self.view, even_edges(self.view, step)
        return scan(view, work, edges=edges, threads=threads, doing=doing, progress=progress, uses_blas=True)

    def measure(self, progress: bool | None) -> Measures:
        inputs, names = self.inputs, self.inputs.input_names + self.inputs.targets
        if not inputs.vocabularies and self.weight is None and (known := self.view.known_moments) is not None:
            stats = known.pick(np.append(self.places, self.outcome_places)).to_stats(names)
            if not stats.missing[inputs.width :].any() and not np.isinf([stats.min, stats.max]).any():
                return Measures(stats, len(self.view), len(self.view))

        def measure_run(run: View) -> tuple[int, WeightedMoments]:
            batch = self.read(run)
            counted = batch.only(batch.has_weight)
            values = np.hstack([counted.inputs, counted.targets])
            return int(batch.has_target.sum()), WeightedMoments.of(values, counted.weights)

        rows, moments = 0, WeightedMoments.of(np.empty((0, len(names))), None)
        with closing(self.scan(measure_run, "measuring", progress)) as parts:
            for run_rows, run_moments in parts:
                rows += run_rows
                moments.merge(run_moments)
        require_weight(rows, moments.rows)
        stats = moments.to_stats(names)
        refuse_infinity(np.isinf([stats.min, stats.max]), names)
        return Measures(stats, rows, float(moments.totals[-1]))

    @cached_property
    def _reader(self) -> ColumnReader:
        return ColumnReader(self.view, [self.places, self.outcome_places])

    @cached_property
    def _encoder(self) -> Encoder:

        return Encoder(self.view, self.spec)

    def report_unknown_categories(self) -> None:
        if self.unknown_categories:
            names = listed(sorted(self.unknown_categories))
            outcome = "such a category is treated as missing, and takes the training mean"
            warn(WarningKind.UNSEEN_CATEGORIES, f"training saw no {names}; {outcome}")

    def _one_hot(self, feature: int, means: Floats | None, scales: Floats | None) -> tuple[Indices, Floats]:
        """A table with the inputs for each of the model's codes, and last for a missing one.

        It comes after the row of that table for each of the view's codes, and last for a missing one.
        """
        name, span = self.inputs.features[feature], self.inputs.one_hots[feature]
        texts = self.inputs.vocabularies[name]
        shares = np.full(len(texts), np.nan) if means is None else means[span]
        seen = {text: code for code, text in enumerate(texts) if shares[code] != 0}
        rows = np.append(recode(self.view.categories[name], seen), UNSEEN)
        table = np.vstack([np.eye(len(texts)), shares])
        rows[rows == UNSEEN] = len(texts)
        return rows, table if scales is None else (table - shares) / scales[span]

    def _note_unknown(self, name: str, codes: Array, is_unknown: Mask) -> None:
        require_codes(codes, name, len(is_unknown))
        if is_unknown.any():
            used = np.unique(codes[codes == codes]).astype(np.int64)
            texts = self.view.categories[name]
            self.unknown_categories.update(f"{name}={texts[code]}" for code in used[is_unknown[used]])


def widen(features: Any, one_hots: Mapping[int, tuple[Any, Any]], library: Any) -> Any:
    """Each categorical feature becomes a row of its table. `library` is NumPy, or torch on any device."""
    pieces, start = [], 0
    for at, (rows, table) in one_hots.items():
        codes = library.asarray(library.nan_to_num(features[:, at], nan=-1), dtype=library.int64)
        pieces += [features[:, start:at], table[rows[codes]]]
        start = at + 1
    return library.concatenate([*pieces, features[:, start:]], axis=1) if pieces else features


def _places(view: View, names: tuple[str, ...]) -> Indices:
    """Most often they are consecutive columns, which spares a wide matrix a look-up for each."""
    if not names:
        return np.empty(0, np.int64)
    first = by_position(view, names[0])
    if isinstance(first, int) and view.names[first : first + len(names)] == names:
        return np.arange(first, first + len(names))
    return view.places_of(names)


def require_weight(rows: int, rows_with_weight: int) -> None:
    if rows and not rows_with_weight:
        raise ValueError("sample_weight is zero in every row that has a target")


def refuse_infinity(is_infinite: Mask, names: tuple[str, ...]) -> None:
    if infinite := [names[at] for at in np.flatnonzero(is_infinite.any(axis=0))]:
        raise ValueError(
            f"there is an infinite value in {listed(infinite)}; leave those rows or columns out with select, "
            "or convert with na_values=['inf', '-inf']"
        )


# ---- Reading some columns of a view as they are stored, with as little copying as their places allow.

_MOST_SLICES = 16  # copying a few slices is several times as fast as picking each column


class ColumnReader:
    """Gives an array for each of some groups of columns. Thread-safe.

    The two sides of a join are read apart, so that a target beside a mapped file costs no copy of its rows.
    """

    def __init__(self, view: View, groups: Sequence[Indices]) -> None:
        store = view.store
        self._groups = [view.columns.take(places) for places in groups]
        self._in_base = self._groups
        if isinstance(store, JoinStore):
            self._in_base = [store.base_columns[columns] for columns in self._groups]
        in_base = np.concatenate(self._in_base)
        self._added = np.array(sorted(np.concatenate(self._groups)[in_base < 0].tolist()), np.int64)
        stored = in_base[in_base >= 0]
        self.span = range(stored.min(), stored.max() + 1) if len(stored) else range(0)
        """The columns that are read of the stored matrix."""
        self._slices = [_slices(columns[columns >= 0] - self.span.start) for columns in self._in_base]

    def read(self, run: View) -> list[Array]:
        """`run` has some rows of the view."""
        base = base_of(run)
        stored = View(base.store, base.rows, RowRange(self.span)).read()
        arrays = [_picked(stored, slices) for slices in self._slices]
        if not len(self._added):
            return arrays
        assert isinstance(run.store, JoinStore)
        added = run.store.cells(run.rows.between(0, len(run)), self._added)
        for at, columns in enumerate(self._groups):
            if (is_added := self._in_base[at] < 0).any():
                both = np.empty((len(run), len(columns)), run.dtype)
                both[:, is_added] = added[:, np.searchsorted(self._added, columns[is_added])]
                both[:, as_slice(np.flatnonzero(~is_added))] = arrays[at]
                arrays[at] = both
        return arrays


def _slices(columns: Indices) -> list[slice] | Indices:
    """The runs of consecutive columns, unless there are many."""
    breaks = np.flatnonzero(np.diff(columns) != 1) + 1
    if len(breaks) >= _MOST_SLICES or not len(columns):
        return columns
    return [slice(run[0], run[-1] + 1) for run in np.split(columns, breaks)]


def _picked(stored: Array, slices: list[slice] | Indices) -> Array:
    if not isinstance(slices, list):
        return stored.take(slices, axis=1)
    return stored[:, slices[0]] if len(slices) == 1 else np.hstack([stored[:, each] for each in slices])


# ---- Column statistics in which each row counts by its weight.


@dataclass
class WeightedMoments:
    plain: Moments
    weighted: Moments
    """With sums of weights in place of counts, which merge by the same rule."""

    @classmethod
    def of(cls, values: Array, weights: Floats | None) -> WeightedMoments:
        """The weights are above 0."""
        plain = Moments.of(values)
        if weights is None or not len(values):
            return cls(plain, Moments(plain.rows, plain.table.copy()))
        _, centres, _, lowest, highest = plain.table
        is_present = ~np.isnan(values)
        with np.errstate(invalid="ignore", over="ignore"):  # the caller finds infinities by the extremes
            deviations = np.where(is_present, values - centres, 0)
            totals = weights @ is_present
            offsets = weights @ deviations / np.where(totals > 0, totals, 1)
            squares = weights @ np.square(np.where(is_present, deviations - offsets, 0))
        return cls(
            plain, Moments(plain.rows, np.array([totals, centres + offsets, squares, lowest, highest]))
        )

    @property
    def rows(self) -> int:
        return self.plain.rows

    @property
    def totals(self) -> Floats:
        """For each column, the weight of the rows that have it."""
        totals: Floats = self.weighted.table[0]
        return totals

    def merge(self, other: WeightedMoments) -> None:
        self.plain.merge(other.plain)
        self.weighted.merge(other.weighted)

    def to_stats(self, columns: tuple[str, ...]) -> Stats:
        totals, means, squares, _, _ = self.weighted.table
        totals = np.where(totals > 0, totals, np.nan)
        means = np.where(np.isnan(totals), np.nan, means)
        return replace(self.plain.to_stats(columns), mean=means, std=np.sqrt(squares / totals))
