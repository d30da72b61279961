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
    return VectorColumn(Counter(filter(None, lengths)).most_common(1)[0][0], vectors[0][-1] in "])}")


def may_hold_vectors(sample: Sample) -> bool:
    """A quick look at a few rows, so that other files are not read again."""
    for record in sample.content[:: len(sample.content) // 8 + 1].tolist():
        cells = sample.cells_of(record)
        if any(map(_PART_OF_A_VECTOR.search, sample.strings(cells[cells["look"] == TEXT][:_MOST_CELLS]))):
            return True
    return bool(sample.dialect.options.expand)


def vector_cells(sample: Sample, with_bare: bool) -> list[int]:
    """The numbers of the cells that are vectors. `with_bare` takes in those without brackets."""
    places = (sample.cells["look"] == TEXT).nonzero()[0]
    dialect, found = sample.dialect.for_any_column(), []
    for place, text in zip(places.tolist(), sample.strings(sample.cells[places]), strict=True):
        is_candidate = with_bare or text.rstrip().endswith(("]", ")", "}"))
        if is_candidate and kernels.vector_length(text.encode(), dialect) and not lookalikes.is_amount(text):
            found.append(place)
    return found
