"""A spec put to work on one view: positions in, arrays out. Every model and dataset gets its rows from here."""

import math
from collections.abc import Callable

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Kind, listed, notify, quoted
from mmapmatrix._features.columns import require_same_kinds
from mmapmatrix._features.gathering import gather_for
from mmapmatrix._features.spec import ELEMENTS, Spec
from mmapmatrix._matrix.keys import column_positions
from mmapmatrix._matrix.view import View
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._table.categories import UNSEEN, codes_by_text, has_same_codes, recode

Allocate = Callable[[tuple[int, int], DType], Array]

_LARGEST_EXACT_CODE = {"bfloat16": 1 << 8, "float16": 1 << 11, "float32": 1 << 24}


class Output:
    """`x` or `y`."""

    def __init__(self, view: View, spec: Spec, is_target: bool) -> None:
        self.names = spec.targets if is_target else spec.features
        self.dtype_name = spec.target_dtype if is_target else spec.dtype
        self.is_target = is_target
        self.dtype = np.dtype("int16" if self.dtype_name == "bfloat16" else self.dtype_name)
        self.places = column_positions(self.names, view.by_name, view.shape[1])
        self.recodings = self._recodings(view, spec)
        can_be_missing = view.dtype.kind == "f" or bool(self.recodings)
        self._adjustments = ([], [], []) if is_target else _adjustments(spec, can_be_missing)
        self.columns = view.column_numbers[self.places]
        """In the store."""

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
            if not has_same_codes(view.categories[name], wanted):
                codes = recode(view.categories[name], codes_by_text(wanted))
                recodings[place] = np.where(codes == UNSEEN, np.nan, codes).tolist()
        return recodings


def _adjustments(spec: Spec, can_be_missing: bool) -> tuple[list[float], list[float], list[float]]:
    """The recipe's fill, shift and factor."""
    width = len(spec.features)
    if spec.mean is not None and spec.scale is not None:
        return spec.fill or [math.nan] * width, spec.mean, [scale and 1 / scale for scale in spec.scale]
    return (spec.fill, [0.0] * width, [1.0] * width) if spec.fill and can_be_missing else ([], [], [])


class Encoder:
    """Thread-safe. It holds native objects, so it is made anew in each process."""

    def __init__(self, view: View, spec: Spec) -> None:
        self.view, self.spec = view, spec
        self.outputs = [Output(view, spec, is_target=False)]
        if spec.targets:
            self.outputs.append(Output(view, spec, is_target=True))
        self._gather = gather_for(view.store, self.outputs)
        self.row_bytes = sum(len(output.names) * output.dtype.itemsize for output in self.outputs)

    def allocate(self, rows: int, empty: Allocate = np.empty) -> list[Array]:
        return [empty((rows, len(output.names)), output.dtype) for output in self.outputs]

    def encode(self, run: View) -> list[Array]:
        """`x`, and `y` if there is a target, for some rows of the view. The spec's dtypes must hold any value.

        Where nothing is to be recoded, filled or scaled, they come as stored, so that most need no copy.
        """
        if (
            self.spec.fill is None
            and self.spec.mean is None
            and not any(out.recodings for out in self.outputs)
        ):
            first = min(out.places.min() for out in self.outputs)
            stored = run.read(columns=slice(first, max(out.places.max() for out in self.outputs) + 1))
            return [stored[:, _as_slice(out.places - first)] for out in self.outputs]
        arrays = self.allocate(len(run))
        self._gather(run.rows.between(0, len(run)), arrays, None)
        return arrays

    def fill(self, positions: Indices, arrays: list[Array], table: RowTable | None = None) -> None:
        """Gather checked `positions` of the view into `arrays`, from `table` where the caller holds their rows."""
        if misfit := self._gather(self.view.rows.take(positions), arrays, table):
            raise self._misfit_error(self.outputs[misfit[0]], int(positions[misfit[1]]), misfit[2])

    def notify_of_missing(self, counts: Indices | None) -> None:
        """One notice for what will not reach a model as it is. `counts` has each column's NaNs, if known."""
        unfilled = [output for output in self.outputs if output.is_target or self.spec.fill is None]
        places = [] if counts is None else [(out, np.flatnonzero(counts[out.places])) for out in unfilled]
        with_nans = [output.names[at] for output, found in places for at in found]
        recoded = [(out.names[at], codes) for out in self.outputs for at, codes in out.recodings.items()]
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
                "set fill_missing for the features, and select the rows that have a target",
            )

    def _misfit_error(self, output: Output, position: int, place: int) -> ValueError:
        value = self.view.read(position, int(output.places[place]))[0, 0]
        found, remedy = str(value), f"choose another {'target_dtype' if output.is_target else 'dtype'}"
        if np.isnan(value):
            found = "a missing value"
        elif place in output.recodings and np.isnan(output.recodings[place][int(value)]):
            found = f"the new category {quoted(self.view.categories[output.names[place]][int(value)])}"
        if found != str(value):
            remedy = "select the other rows" if output.is_target else "give a fill_missing that it can"
        return ValueError(
            f"row {position:,} has {found} in column {quoted(output.names[place])}, "
            f"which {output.dtype_name} cannot hold; {remedy}"
        )


def _as_slice(places: Indices) -> slice | Indices:
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
