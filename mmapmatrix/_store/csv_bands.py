"""The sparse index of a text file: where its bands of rows start."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from mmapmatrix._text.parse import Parsed

# A random row costs the parse of its band, and a band costs 28 bytes of index.
_SMALLEST_BAND_BYTES = 16 << 10
_LARGEST_BAND_BYTES = 256 << 10
_BAND_LINES = 64


@dataclass(frozen=True, eq=False)
class Bands:
    """Consecutive pieces of whole records. Each array but `checksums` has a further entry for the end."""

    offsets: NDArray[np.int64]
    lines: NDArray[np.int64]
    rows: NDArray[np.int64]
    """Counts bare separators as rows wherever they could be, since the rows that follow are not known."""
    checksums: NDArray[np.uint32]

    @classmethod
    def joined(cls, blocks: Sequence["Bands"], offset: int, lines: int, rows: int) -> "Bands":
        """The bands of blocks that start at `offset`, below `lines` lines, up to the last of `rows` rows."""

        def edges(name: str, first: int) -> NDArray[np.int64]:
            steps = (np.diff(getattr(block, name)) for block in blocks)
            return np.cumsum(np.concatenate([[first], *steps]), dtype=np.int64)

        starts = np.minimum(edges("rows", 0), rows)
        assert starts[-1] == rows
        count = int(np.searchsorted(starts, rows))
        checksums = np.concatenate([np.empty(0, np.uint32), *(block.checksums for block in blocks)])
        kept = slice(count + 1)
        return cls(
            edges("offsets", offset)[kept], edges("lines", lines)[kept], starts[kept], checksums[:count]
        )


def checksums_of(buffer: bytearray, offsets: NDArray[np.int64]) -> list[int]:
    text = memoryview(buffer)
    return [xxhash.xxh3_64_intdigest(text[a:b]) & 0xFFFFFFFF for a, b in pairwise(offsets.tolist())]


def band_spacing() -> tuple[int, int, int]:
    """The `marks` of a BlockParser whose blocks go to `bands_of`."""
    return _SMALLEST_BAND_BYTES, _BAND_LINES, _LARGEST_BAND_BYTES


def bands_of(parsed: Parsed) -> Bands:
    """The bands of one block, counted from its start."""
    offsets, lines, rows = np.frombuffer(parsed.report.marks, np.int64).reshape(-1, 3).T
    return Bands(offsets, lines, rows, np.array(checksums_of(parsed.text.buffer, offsets), np.uint32))
