"""The sparse index of a text file: where its chunks of rows start."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from mmapmatrix._base import Indices, config
from mmapmatrix._pickles import Portable
from mmapmatrix._text.parse import Parsed
from mmapmatrix._text.stream import Text


@dataclass(frozen=True, eq=False)
class Chunks(Portable):
    """Consecutive pieces of whole records. Each array but `checksums` has a further entry for the end."""

    offsets: Indices
    lines: Indices
    rows: Indices
    """Within a split, lines of bare separators count as rows, since a later row may make them so."""
    checksums: NDArray[np.uint32]

    @classmethod
    def joined(cls, splits: Sequence["Chunks"], offset: int, lines: int, rows: int) -> "Chunks":
        """The chunks of splits that start at `offset`, below `lines` lines, up to the last of `rows` rows."""

        def edges(name: str, first: int) -> Indices:
            steps = (np.diff(getattr(split, name)) for split in splits)
            return np.cumsum(np.concatenate([[first], *steps]), dtype=np.int64)

        starts = np.minimum(edges("rows", 0), rows)
        assert starts[-1] == rows
        count = int(np.searchsorted(starts, rows))
        checksums = np.concatenate([np.empty(0, np.uint32), *(split.checksums for split in splits)])
        kept = slice(count + 1)
        return cls(
            edges("offsets", offset)[kept], edges("lines", lines)[kept], starts[kept], checksums[:count]
        )


def checksums_of(buffer: Text, offsets: Indices) -> list[int]:
    text = memoryview(buffer)
    return [xxhash.xxh3_64_intdigest(text[a:b]) & 0xFFFFFFFF for a, b in pairwise(offsets.tolist())]


def chunk_spacing() -> tuple[int, int, int]:
    """The `marks` of a Parser whose splits go to `chunks_of`."""
    return config.SMALLEST_TEXT_CHUNK_BYTES, config.TEXT_CHUNK_LINES, config.LARGEST_TEXT_CHUNK_BYTES


def chunks_of(parsed: Parsed) -> Chunks:
    """The chunks of one split, counted from its start."""
    offsets, lines, rows = np.frombuffer(parsed.report.marks, np.int64).reshape(-1, 3).T
    return Chunks(offsets, lines, rows, np.array(checksums_of(parsed.text.buffer, offsets), np.uint32))
