"""A spec put to work on one view: positions in, arrays out. Every model and dataset gets its rows from here."""

import itertools
import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Kind, cached_property, listed, notify, quoted
from mmapmatrix._features.columns import as_list, require_same_kinds
from mmapmatrix._features.gathering import gather_for, in_runs
from mmapmatrix._features.spec import ELEMENTS, Spec
from mmapmatrix._features.weights import require_weights
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.rows import as_slice
from mmapmatrix._table.categories import UNSEEN, codes_by_text, has_same_codes, recode
from mmapmatrix._table.moments import Moments
from mmapmatrix._view.view import View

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


class Output:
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
        self.outputs = [Output(view, spec, role) for role in roles or roles_of(spec)]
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

    def notify_of_missing(self, with_nans: list[str], remark: str = "") -> None:
        """One notice for what will not reach a model as it is."""
        outputs = [output for output in self.outputs if output.role in (Role.FEATURES, Role.TARGET)]
        recoded = [(out.names[at], codes) for out in outputs for at, codes in out.recodings.items()]
        with_unseen = [name for name, codes in recoded if any(map(math.isnan, codes))]
        faults = [f"the file has missing values in {listed(with_nans)}"] if with_nans else []
        if with_unseen:
            faults.append(
                f"categories of {listed(with_unseen)} that the training data lacks count as missing"
            )
        if faults:
            notify(
                Kind.MISSING_VALUES,
                f"{', and '.join(faults)}; a NaN that reaches a model makes its loss NaN, so give the training "
                f"set fill_missing for the features, and select the rows that have a target{remark}",
            )

    def _misfit_error(self, output: Output, position: int, place: int) -> ValueError:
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
