"""Applying a fitted model to every row of a table by batches, into an array or a file."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, config, listed, require_memory
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._convert.sources.checking import DamageCheck
from mmapmatrix._convert.writers import writer_for
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.paths import PathName, is_same_file
from mmapmatrix._io.publishing import Readers, readable_only_by
from mmapmatrix._load.encoder import warn_of_unseen
from mmapmatrix._load.features import Spec, as_list, column_names
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._models.examples import (
    Examples,
    by_label,
    is_array,
    outline_of,
    readers_of,
    take_labels,
)
from mmapmatrix._models.metrics import Classes, Quantities
from mmapmatrix._store.metadata import RANKS, Metadata
from mmapmatrix._table.casting import RoundingWarner, cast_rows
from mmapmatrix._table.frames import index_name, is_frame
from mmapmatrix._table.schema import storable_names
from mmapmatrix._view.reduce import scan
from mmapmatrix._view.used_categories import UsedCategories
from mmapmatrix._view.view import View

_TERMS_AN_OUTPUT = 8  # that a score computes for each row


@dataclass(frozen=True)
class Outputs:
    """What a model gives for each row."""

    names: tuple[str, ...]
    of_rows: Callable[[Any], Floats]
    """Gives a column for each name, from a batch of the model's encoder."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The texts of the columns that hold codes."""
    exposure: Any = None
    init_score: Any = None


def predicted(target: str) -> str:
    """The name of a target's predictions in a file, where they may stand beside the true values."""
    return f"predicted_{target}"


class Predictor(ABC):
    """What gives some numbers for each row: one of our models, or another library's booster."""

    _spec: Spec
    _readers = Readers()
    """Who may read what the model was fitted on, or loaded from. Nobody else may read the files that it writes."""

    @abstractmethod
    def _require_fitted(self) -> None: ...

    @abstractmethod
    def _opened(self, table: Any) -> Any:
        """A table, as `examples.opened` gives it for this model."""

    @abstractmethod
    def _fitted_spec(self) -> Spec:
        """How rows become what `_predict_rows` takes."""

    @abstractmethod
    def _encoder(self, examples: Examples) -> Any:
        """What reads the batches that `_predict_rows` takes."""

    @abstractmethod
    def _predict_rows(self, rows: Any) -> Floats:
        """A column for each output, from what the encoder's `read_complete` gave. It is called from many threads."""

    @abstractmethod
    def _output_names(self) -> tuple[str, ...]:
        """The names of the columns that `_predict_rows` gives."""

    def _task(self) -> Quantities | Classes:
        """The metrics that suit the outputs."""
        raise TypeError(f"{self._name} predicts no target")

    def _predict_baseline(self, rows: Any) -> Floats:
        """`_predict_rows` for a model without features."""
        raise NotImplementedError

    def _scoring_encoder(self, examples: Examples) -> Any:
        """`_encoder`, for rows whose targets `_task` takes."""
        return self._encoder(examples)

    def _scan_options(self, encoder: Any) -> dict[str, Any]:
        """The encoder's options for a scan, in runs that are short enough for the outputs too."""
        options: dict[str, Any] = encoder.scan_options()
        return options | {"step": min(options["step"], max(config().fit_batch_cells // self._cells_a_row(), 1))}

    def _cells_a_row(self) -> int:
        return _TERMS_AN_OUTPUT * len(self._output_names())

    def _warn_of_unseen(self, encoder: Any) -> None:
        warn_of_unseen(sorted(encoder.unseen), ", and takes the training mean")

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _apply(
        self,
        matrix: Any,
        doing: str,
        out: PathName | None,
        keep: Any,
        overwrite: bool,
        progress: bool | None,
        outputs: Outputs | None = None,
    ) -> Floats | Matrix | None:
        """The outputs for every row, as an array or in the file `out`. By default they are `_predict_rows`."""
        overwrite, progress = boolean(overwrite, "overwrite"), checked_progress(progress)
        self._require_fitted()
        if keep is not None and (out is None or is_array(matrix)):
            raise ValueError("keep copies named columns into a file, so it needs out=, and a Matrix or a DataFrame")
        matrix = self._opened(matrix)
        kept = [] if keep is None else _kept_columns(matrix, keep)
        outputs = outputs or Outputs(self._output_names(), self._predict_rows)
        examples = Examples.to_predict(
            self._fitted_spec(), self._name, matrix, kept, outputs.exposure, outputs.init_score
        )
        view, names, encoder = examples.view, outputs.names, self._encoder(examples)

        def predict(run: View) -> Floats:
            return outputs.of_rows(encoder.read_complete(run))

        def batches() -> Generator[Floats, None, None]:
            yield from scan(view, predict, doing=doing, progress=progress, **self._scan_options(encoder))
            self._warn_of_unseen(encoder)

        if out is not None:
            if is_frame(matrix):
                take_labels(view, matrix)
            # Without `closing`, a failed write would leave the threads waiting.
            with readable_only_by(self._readers & readers_of(matrix)), closing(batches()) as stream:
                path = os.path.expanduser(out)
                return write_predictions(stream, view.select(columns=kept), names, path, overwrite, outputs.categories)
        remedy = "stream them to a file with out="
        require_memory(8 * len(view) * len(names), f"{doing} {len(view):,} rows", remedy)
        predictions, done = np.empty((len(view), len(names))), 0
        for batch in batches():
            predictions[done : done + len(batch)] = batch
            done += len(batch)
        return predictions[:, 0] if self._spec.has_one_target and len(names) == 1 else predictions


def _kept_columns(table: Any, keep: Any) -> list[str]:
    """The columns that `keep` names. The row labels are always kept, so their name asks for nothing more."""
    view = outline_of(table)
    if isinstance(keep, str | list | tuple):
        own = index_name(table.index) if is_frame(table) else None
        keys = [keep] if isinstance(keep, str) else keep
        keep = [key for key in keys if not view.names_labels(key) and (key != own or key in view.by_name)]
    keep = by_label(table, keep, "keep")
    if isinstance(keep, list) and any(map(view.is_side, keep)):
        return [key if view.is_side(key) else str(column_names(view, key, "keep")) for key in keep]
    return as_list(column_names(view, keep, "keep"))


# ---- Streaming predictions to a file.

_DTYPE = np.dtype(np.float64)


def write_predictions(
    batches: Iterable[Floats],
    kept: View,
    outputs: tuple[str, ...],
    out: str,
    overwrite: bool,
    categories: Mapping[str, tuple[str, ...]] | None = None,
) -> Matrix | None:
    """Write each row of `kept`, with its label and then its predictions. The file appears whole or not at all."""
    refuse_own_file(kept, out)
    damage, keys = DamageCheck(kept), {*kept.names, *kept.side_positions}
    damage.begin_wholes(keys | {key.rpartition(".")[0] for key in keys if key})  # "day.hour" comes from "day"
    if taken := [name for name in outputs if name in kept.by_name or name in kept.side_positions]:
        raise ValueError(
            f"keep has {listed(taken)}, and so has what the model writes; leave it out, or keep a copy under another "
            f"name, from matrix.assign(earlier=lambda r: r[{taken[0]!r}])"
        )
    names = storable_names([*kept.names, *outputs])
    # A DataFrame keeps the categories of the rows that were dropped from it, with nothing to show that any were.
    is_in_memory = bool(kept.categories) and not kept.paths
    used = UsedCategories.of_values(kept.schema, kept.read()) if is_in_memory else UsedCategories.of_view(kept)
    ranks = {
        name: list(map(kept.store.metadata.ranks_by_text(name).get, used.schema.categories[name]))
        for name in used.is_used
        if name in used.schema.ordered
    }
    stored_names = dict(zip(outputs, names[len(kept.names) :], strict=True))
    coded = {**used.schema.categories, **{stored_names[name]: texts for name, texts in (categories or {}).items()}}
    schema = replace(used.schema, columns=names, categories=coded)
    metadata = replace(Metadata.of(schema), provenance={RANKS: ranks} if ranks else {})
    rounding = RoundingWarner(_DTYPE)
    with writer_for(out)(out, _DTYPE, overwrite) as writer:
        writer.start(lambda: metadata)
        for batch in batches:
            rows = kept.select(slice(writer.rows, writer.rows + len(batch)))
            if kept.names:
                damage.check_rows(rows)
                own = rows.read_for_export(_DTYPE) if writer.has_room_for_every_digit else rows.read_as_written()
                copied, rounded = cast_rows(own, _DTYPE)
                rounding.note(rounded, names)
                batch = np.hstack([used.recoded(copied), batch])
            for run in rows.bounded_runs(max(len(batch), 1)):
                writer.write(writer.prepare(batch[run], rows.select(run).read_sides()))
        damage.check_sides()
        writer.finish(metadata)
    return Matrix(writer.open_result()) if is_matrix_name(out) else None


def refuse_own_file(view: View, out: str) -> None:
    if any(is_same_file(path, out) for path in view.paths):
        raise ValueError(f"{out} is the data itself; write to another file")
