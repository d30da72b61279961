"""Vectors in a cell.

id,emb                a column of vectors: most of its cells are one
7,"[0.1, 0.2]"

0.1 (1 2 3)           brackets hold a field together, where that reading has more numbers than the plain one

name,pixels           without brackets, only a header that fits every row shows that the spaces are inside a cell
cat,0 255 9

Whether such a column is expanded is the planner's choice.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array
from mmapmatrix._native import kernels
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.sample import MISSING, TEXT, Sample

_MOST_CELLS = 48
_PART_OF_A_VECTOR = re.compile(
    r"[\[({]\s*[-+.\d]|[\d.]\s*[\])}]|[,;|]\s*-?\.?\d|^[-+\d.eE]+\s+[-+]?[\d.]+(\s|$|[eE])"
)


@dataclass(frozen=True)
class VectorColumn:
    length: int
    """The commonest; of equals, the first."""
    is_bracketed: bool
    is_even: bool
    """Whether all that were looked at are whole, and of that length."""


def vector_column(sample: Sample, cells: Array, is_asked: bool) -> VectorColumn | None:
    """Unasked, amounts such as `(3.2)` and `1 234` are no vectors."""
    cells = cells[cells["look"] > MISSING]
    if not is_asked and not any(map(_PART_OF_A_VECTOR.search, sample.strings(cells[:3]))):
        return None
    texts = [text.strip() for text in sample.strings(cells[:: max(len(cells) // _MOST_CELLS, 1)])]
    dialect = sample.dialect.for_any_column()
    lengths = [kernels.vector_length(text.encode(), dialect) for text in texts]
    vectors = [text for text, length in zip(texts, lengths, strict=True) if length]
    is_clear = 2 * len(vectors) > len(texts) and not all(map(lookalikes.is_amount, vectors))
    if not vectors or not (is_asked or is_clear):
        return None
    length = Counter(filter(None, lengths)).most_common(1)[0][0]
    is_even = len(set(lengths)) == 1 and "..." not in vectors[0]
    return VectorColumn(length, vectors[0][-1] in "])}", is_even)


def may_hold_vectors(sample: Sample) -> bool:
    """A quick look at a few rows, so that other files are not read again."""
    if sample.dialect.decimal == "," and len(sample.content) and "," in sample.line_of(sample.content[0]):
        return not sample.numbers[sample.content[0]] or _has_parts_of_vectors(sample)  # `id,v` above `1,2|3`
    return _has_parts_of_vectors(sample)


def _has_parts_of_vectors(sample: Sample) -> bool:
    for record in sample.content[:: len(sample.content) // 8 + 1].tolist():
        cells = sample.cells_of(record)
        if any(map(_PART_OF_A_VECTOR.search, sample.strings(cells[cells["look"] == TEXT][:_MOST_CELLS]))):
            return True
    return bool(sample.dialect.options.expand)


def cuts_a_vector(sample: Sample) -> bool:
    """Whether its first row has a cell such as `[1.5`."""
    for record in sample.content[sample.numbers[sample.content] > 0][:1].tolist():
        texts = sample.strings(sample.cells_of(record)[:_MOST_CELLS])
        return any(re.fullmatch(r"[\[({]+\s*[-+.\deE]+", text) for text in texts)
    return False


def vector_cells(sample: Sample, with_bare: bool) -> list[int]:
    """The numbers of the cells that are vectors. `with_bare` takes in those without brackets."""
    places = np.flatnonzero(sample.cells["look"] == TEXT)
    begins, ends = sample.cells["begin"][places], sample.cells["end"][places].astype(np.int64)
    codes = np.frombuffer(sample.text, np.uint8)
    # The wrong separator makes a cell of every number, and those are too many to ask about one by one.
    is_candidate = np.isin(codes[ends - 1], list(b"])}"))
    if with_bare:
        gaps = np.cumsum(np.isin(codes, list(b" \t,;|")))
        is_candidate |= gaps[np.maximum(ends - 2, begins)] > gaps[begins]
    places, dialect = places[is_candidate], sample.dialect.for_any_column()
    return [
        place
        for place, text in zip(places.tolist(), sample.strings(sample.cells[places]), strict=True)
        if (length := kernels.vector_length(text.encode(), dialect))
        and (length > 4 or text[0] in "[{" or not lookalikes.is_amount(text))
    ]
