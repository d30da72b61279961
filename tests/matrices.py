"""Small matrices for tests."""

import numpy as np

import mmapmatrix as mm
from mmapmatrix._convert.writers import writer_for
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.side_columns import NumberColumn, TextColumn


def write_matrix(path, values, columns=None, *, index=None, categories=None, compression=None):
    """Store `values` in their own dtype, replacing what is there, and open the result."""
    values = np.asarray(values)
    sides = {}
    if index is not None:
        sides[None] = TextColumn.of(index) if isinstance(index[0], str) else NumberColumn(np.asarray(index))
    names = tuple(columns or map(str, range(values.shape[1])))
    with writer_for(str(path))(str(path), values.dtype, True, compression) as writer:
        writer.write(writer.prepare(values, sides))
        writer.finish(Metadata(columns=names, sides=sides, categories=categories or {}))
    return mm.open(path)
