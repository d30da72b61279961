"""Folds as pairs of arrays of positions, which is how scikit-learn and LightGBM take them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices
from mmapmatrix._view.splits import ABSENT, Folding, positions_in, share_a_file
from mmapmatrix._view.view import View

_ADVICE = "call folds on the matrix that is being fitted"
_rows_by_labels: dict[int, View] = {}
"""The rows behind each living array of a data set's labels, by the array's id."""


def note_rows_of(labels: Array, rows: View) -> None:
    """Remember which rows a data set has. It leaves out those without a target, which shifts the others' positions."""
    if id(labels) not in _rows_by_labels:
        _rows_by_labels[id(labels)] = rows
        weakref.finalize(labels, _rows_by_labels.pop, id(labels))


def fold_positions(folding: Folding, table: Any, labels: Any) -> Iterator[tuple[Indices, Indices]]:
    """For each fold, the positions in `table` to train on, and those to validate on."""
    folded, rows = folding.partition.view, _rows_by_labels.get(id(labels))
    parts = folding.partition.parts_between(0, len(folded))
    if rows is not None and share_a_file(folded, rows):
        found = positions_in(folded, rows, np.arange(len(rows)))
        if (found == ABSENT).any():
            raise ValueError(f"the data set has rows that are in none of these folds; {_ADVICE}")
        parts = parts[found]
    elif table is not None and (count := table.shape[0] if hasattr(table, "shape") else len(table)) != len(folded):
        raise ValueError(f"these are folds of {len(folded):,} rows, and the data has {count:,}; {_ADVICE}")
    return (
        (np.flatnonzero(trains[parts]), np.flatnonzero(validates[parts]))
        for trains, validates in zip(folding.trains, folding.validates, strict=True)
    )
