"""Streaming predictions to a file."""

from collections.abc import Iterable

from mmapmatrix._base import Floats
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.paths import is_same_file
from mmapmatrix._matrix.index import bounded_runs
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.view import View
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._write.choosing import writer_for


def write_predictions(
    batches: Iterable[Floats], view: View, targets: tuple[str, ...], out: str, overwrite: bool
) -> Matrix | None:
    """Write a row for each of `view`, under its label. The file appears whole or not at all."""
    refuse_own_file(view, out)
    metadata = Metadata(columns=targets, index_name=view.schema.index_name)
    with writer_for(out)(out, "float64", overwrite) as writer:
        writer.start(lambda: metadata)
        for batch in batches:
            rows = view.select(slice(writer.rows, writer.rows + len(batch)))
            for run in bounded_runs(view.store.metadata.labels, rows.rows, max(len(batch), 1)):
                writer.write(writer.prepare(batch[run], rows.select(run).read_labels()))
        writer.finish(metadata)
    return Matrix(writer.open_result()) if is_matrix_name(out) else None


def refuse_own_file(view: View, out: str) -> None:
    if any(is_same_file(path, out) for path in view.paths):
        raise ValueError(f"{out} is the data itself; write to another file")
