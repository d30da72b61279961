"""The Encoder for sequences: each stands for its rows, which are gathered like any others."""

import numpy as np

from mmapmatrix._base import Array, Indices
from mmapmatrix._features.encoder import Allocate, Encoder, Role, roles_of
from mmapmatrix._features.spec import Spec
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._order.sequences import Sequences
from mmapmatrix._view.view import View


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
