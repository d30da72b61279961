"""From a source's rows to the output's: the transform, the cast, and the names and categories that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Kind, counted, listed, notify
from mmapmatrix._convert.source import Job, Source
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import RoundingNotice, Unfit, cast_rows
from mmapmatrix._table.categories import are_codes
from mmapmatrix._table.pieces import Batch
from mmapmatrix._table.schema import Schema, numbered_names, storable_names
from mmapmatrix._table.side_columns import Labels


@dataclass(frozen=True)
class Shaped:
    values: Array | None
    """None where a transform left no rows, whose width then means nothing."""
    labels: Labels | None = None
    has_lost_labels: bool = False
    rounded: Sequence[int] = ()
    highest_codes: Mapping[str, float] = field(default_factory=dict)
    """After a transform, for each categorical column. Infinite where it holds what is no code."""


class Shaper:
    """`shape` runs on any thread, and `note` then takes its results in order."""

    def __init__(self, source: Source, job: Job, needs_names: bool) -> None:
        """`needs_names` refuses a transform whose rows have another width than the names that are known now."""
        self._source, self._job = source, job
        self._width: int | None = None
        self._names = storable_names(self._names_for(None))
        self._needs_names = needs_names or bool(job.columns)
        watched = Schema(self._names, self.metadata().categories if job.transform else {}, False, None)
        self._coded = {self._names[at]: at for at in watched.categorical}
        self._highest_codes: dict[str, float] = {}
        self._rounding = RoundingNotice(source.dtype)

    def shape(self, batch: Batch) -> Shaped:
        values, transform = batch.values, self._job.transform
        if transform and len(values):
            values = _as_rows(transform(values if values.flags.writeable else values.copy()))
        has_lost_labels = batch.labels is not None and len(values) != len(batch.values)
        if transform and not len(values):
            return Shaped(None, None, has_lost_labels)
        width = values.shape[1]
        if width != len(self._names) and self._needs_names:
            self._names_for(width)  # refuses `columns` of another length
            raise ValueError(f"the transform gives {counted(width, 'column')}; name them with columns")
        try:
            values, rounded = cast_rows(values, self._source.dtype)
        except Unfit as unfit:
            raise unfit.placed(0, self._names_for(width)[unfit.column]) from None
        coded = self._coded if width == len(self._names) else {}
        highest = {name: _highest_code(values[:, at]) for name, at in coded.items()}
        return Shaped(values, None if has_lost_labels else batch.labels, has_lost_labels, rounded, highest)

    def note(self, shaped: Shaped) -> None:
        if shaped.values is not None and self._width is None:
            self._width, had = shaped.values.shape[1], len(self._names)
            if self._width != had and self._names != numbered_names(had):
                text = f"the transform makes {counted(self._width, 'column')} of {had:,}, so there is no telling which "
                notify(
                    Kind.NAMES_LEFT_OUT,
                    f"{text}is which, and they are named 0, 1, ...; name them with columns",
                )
        if shaped.rounded:
            self._rounding.note(shaped.rounded, self._names_for(self._width))
        for name, code in shaped.highest_codes.items():
            self._highest_codes[name] = max(self._highest_codes.get(name, code), code)

    def metadata(self) -> Metadata:
        """The output's names, and its categories so far."""
        plan, known = self._source.plan, self._source.coder.categories()
        names = self._names_for(self._width)
        if self._job.transform:  # it may move a column, so a category goes with its name
            kept = set(names) if self._job.columns or names is plan.columns else ()
            categories = {name: texts for name, texts in known.items() if name in kept}
        else:
            categories = {names[at]: known[plan.columns[at]] for at in plan.categorical}
        return Metadata(names, None, plan.index_name, categories)

    def final_metadata(self) -> Metadata:
        metadata, highest = self.metadata(), self._highest_codes
        known = metadata.categories
        kept = {name: texts for name, texts in known.items() if highest.get(name, -1) < len(texts)}
        if spoilt := [name for name in metadata.categories if name not in kept]:
            text = f"the categories of {listed(spoilt)} are left out, as the transform gives values that are no codes"
            notify(Kind.CATEGORIES_LEFT_OUT, text)
        return replace(metadata, categories=kept, provenance=self._source.provenance())

    def _names_for(self, width: int | None) -> tuple[str, ...]:
        """`width` is that of the rows, once it is known."""
        names, given = self._source.plan.columns, self._job.columns
        expected = width if self._job.transform else len(names)
        if given is not None and expected not in (None, len(given)):
            raise ValueError(
                f"columns has {counted(len(given), 'name')}, but the rows have {expected:,} columns"
            )
        return given or (names if width is None or width == len(names) else numbered_names(width))


def _as_rows(result: Any) -> Array:
    """What a transform gave, with one value a row as one column."""
    if np.ma.is_masked(result):
        raise TypeError("transform gave masked values, which would be stored as numbers; fill them with NaN")
    values = np.asarray(result)
    if values.ndim not in (1, 2):
        what = "None" if result is None else f"one of shape {values.shape}"
        raise ValueError(f"transform must give an array of rows, not {what}")
    return values.reshape(-1, 1) if values.ndim == 1 else values


def _highest_code(column: Array) -> float:
    codes = column[column == column].astype(np.float64)
    return float(codes.max(initial=-1)) if are_codes(codes, np.inf).all() else np.inf
