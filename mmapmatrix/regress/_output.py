"""Streaming predictions to a file."""

from collections.abc import Iterable

import numpy as np

from mmapmatrix._base import Floats
from mmapmatrix._convert.writers import writer_for
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.paths import is_same_file
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import RoundingNotice, cast_rows
from mmapmatrix._table.schema import storable_names
from mmapmatrix._view.index import bounded_runs
from mmapmatrix._view.view import View

_DTYPE = np.dtype(np.float64)


def write_predictions(
    batches: Iterable[Floats], kept: View, targets: tuple[str, ...], out: str, overwrite: bool
) -> Matrix | None:
    """Write each row of `kept`, with its label and then its predictions. The file appears whole or not at all."""
    refuse_own_file(kept, out)
    predicted = [f"predicted_{name}" if name in kept.by_name else name for name in targets]
    names = storable_names([*kept.names, *predicted])
    metadata = Metadata(columns=names, index_name=kept.schema.index_name, categories=kept.categories)
    rounding = RoundingNotice(_DTYPE)
    with writer_for(out)(out, _DTYPE, overwrite) as writer:
        writer.start(lambda: metadata)
        for batch in batches:
            rows = kept.select(slice(writer.rows, writer.rows + len(batch)))
            if kept.names:
                copied, rounded = cast_rows(rows.read(), _DTYPE)
                rounding.note(rounded, names)
                batch = np.hstack([copied, batch])
            for run in bounded_runs(kept.store.metadata.labels, rows.rows, max(len(batch), 1)):
                writer.write(writer.prepare(batch[run], rows.select(run).read_labels()))
        writer.finish(metadata)
    return Matrix(writer.open_result()) if is_matrix_name(out) else None


def refuse_own_file(view: View, out: str) -> None:
    if any(is_same_file(path, out) for path in view.paths):
        raise ValueError(f"{out} is the data itself; write to another file")
