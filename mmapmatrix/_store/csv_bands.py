"""The sparse index of a text file: where its bands of rows start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._text.parse import Parsed
from mmapmatrix._text.stream import TextBlock, line_ends

# A random row costs the parse of its band, and a band costs 28 bytes of index.
SMALLEST_BAND_BYTES = 16 << 10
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


def cut_block(
    parsed: Parsed, dialect: kernels.Dialect, count_rows: Callable[[TextBlock], int], is_whole: bool
) -> Bands:
    """The bands of one block, counted from its start. Unless `is_whole`, the parse may have stopped early."""
    text, report = parsed.text, parsed.report
    line_bytes = text.size / max(report.lines, 1)
    size = int(min(max(_BAND_LINES * line_bytes, SMALLEST_BAND_BYTES), _LARGEST_BAND_BYTES))
    feeds = np.flatnonzero(np.frombuffer(text.buffer, np.uint8, text.size) == ord("\n"))
    if is_whole and report.rows == report.lines == len(feeds) and feeds[-1] == text.size - 1:  # a row a line
        rows = lines = np.append(np.arange(0, len(feeds), max(int(size / line_bytes), 1)), len(feeds))
        offsets = np.append(0, feeds[lines[1:] - 1] + 1)
    else:
        whole = bytes(memoryview(text.buffer)[: text.size])
        ends = line_ends(whole)
        offsets = _record_starts(text, ends, size, dialect)
        lines = np.searchsorted(ends, offsets, "right")
        rows = np.cumsum([0, *(count_rows(TextBlock.of(whole[a:b])) for a, b in pairwise(offsets))])
    return Bands(offsets, lines, rows, np.array(checksums_of(text.buffer, offsets), np.uint32))


def _record_starts(
    text: TextBlock, ends: NDArray[np.intp], size: int, dialect: kernels.Dialect
) -> NDArray[np.int64]:
    """Places about `size` bytes apart that no quoted field spans, from 0 to the end."""
    codes, starts, wanted = np.frombuffer(text.buffer, np.uint8), [0], size
    while (start := starts[-1]) + wanted < text.size:
        stop = int(ends[np.searchsorted(ends, start + wanted)])
        if stop == text.size:
            break
        if length := kernels.whole_records(codes[start:], stop - start, dialect):
            starts.append(start + length)
        wanted = size if length else 2 * wanted
    return np.array([*starts, text.size], np.int64)
