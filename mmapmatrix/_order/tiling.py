"""How the positions of a view are cut into blocks and windows."""

import hashlib
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import tuning


def past_chunks(cuts: NDArray[np.int64], chunks: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each cut, put off to the end of the chunk that it would divide. A chunk is a start and a stop."""
    if not len(chunks):
        return cuts
    starts, stops = chunks[np.minimum(np.searchsorted(chunks[:, 1], cuts, "right"), len(chunks) - 1)].T
    return np.where((starts < cuts) & (cuts < stops), stops, cuts)


@dataclass(frozen=True, eq=False)
class Tiling:
    rows: int
    block_rows: int
    window_rows: int
    chunks: NDArray[np.int64]
    """A start and a stop position for each run that is decoded whole, and so stays in one block."""

    @classmethod
    def of(
        cls, rows: int, row_bytes: int, spread: Fraction, chunks: NDArray[np.int64], chunk_bytes: int
    ) -> "Tiling":
        """`spread` is the average distance between the stored rows of two positions.

        `chunk_bytes` is the size of the largest chunk."""
        # However far apart rows are, one costs no more to read than its own block.
        position_bytes = min(row_bytes * spread, Fraction(max(tuning.BLOCK_BYTES, chunk_bytes, row_bytes)))
        return cls(
            rows,
            max(tuning.BLOCK_BYTES // position_bytes, 1),
            max(tuning.WINDOW_BYTES // position_bytes, 1),
            chunks,
        )

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """Where blocks start, and then `rows`."""
        edges = past_chunks(np.append(np.arange(0, self.rows, self.block_rows), self.rows), self.chunks)
        return edges[np.diff(edges, prepend=-1) > 0]

    def fingerprint(self) -> str:
        if self.rows <= self.window_rows:
            return "one window"
        chunks = hashlib.sha256(np.ascontiguousarray(self.chunks, "<i8").tobytes()).hexdigest()
        return f"{self.block_rows} {self.window_rows} {chunks}"
