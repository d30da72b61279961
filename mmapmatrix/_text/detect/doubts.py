"""Readings that stand, but are told, as another could be meant.

a;b                   points that could all part thousands, in a file of semicolons
2.155;980

Row labels that are vectors, or that pandas would take from another column.
A later file whose header, decimal point or titles are not as in the first.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mmapmatrix._base import Kind, Notice, Total, counted, quoted
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._text.detect.sample import REAL, Sample
from mmapmatrix._text.layout import Layout

_MOST_FILES_SHOWN = 3


def points_in_doubt(sample: Sample, layout: Layout, first_row: int) -> Iterator[Notice]:
    dialect, options = sample.dialect, sample.dialect.options
    if dialect.sep != ";" or dialect.decimal != "." or options.decimal != INFER or options.thousands:
        return
    rows = sample.content[
        (sample.content >= first_row) & (sample.counts[sample.content] >= len(layout.fields.names))
    ]
    cells = sample.cells[sample.grid(rows, len(layout.fields.names))[:, np.array(layout.fields.of_columns)]]
    cells = cells[cells["look"] == REAL]
    is_grouped = re.compile(r"\s*[-+−]?[1-9]\d{0,2}\.\d{3}\s*").fullmatch
    if len(cells) and all(all(map(is_grouped, sample.strings(some))) for some in (cells[:8], cells)):
        example = quoted(sample.strings(cells[:1])[0])
        text = f"took the point in {example} as a decimal point"
        text += "; pass thousands='.' if it parts the thousands, or else decimal='.'"
        yield Notice(Kind.POINTS_AS_DECIMAL, text)


def label_in_doubt(
    label: int, names: Sequence[str] | None, options: ReadOptions, used: list[int], is_vectors: bool
) -> Iterator[Notice]:
    """`used` are the positions of the `usecols`."""
    index_col = options.index_col
    if is_vectors and index_col == INFER:
        how = f"pass expand={[names[label] if names else label]} to make columns of them"
        yield Notice(Kind.VECTORS_AS_LABELS, f"took the first column's vectors as row labels; {how}")
    if not used or index_col is None or index_col == INFER or index_col in (names or ()):
        return
    at = int(index_col)
    if -len(used) <= at < len(used) and used[at] != label:
        ours, theirs = (quoted(names[it]) if names else f"column {it}" for it in (label, used[at]))
        text = (
            f"index_col={at} counts among the file's columns, so the row labels are {ours}; "
            f"pandas counts among the usecols, and would take {theirs}. "
            f"For that pass index_col={used[at]}, or give its name"
        )
        yield Notice(Kind.INDEX_UNLIKE_PANDAS, text)


def differences(sample: Sample, layout: Layout, first: Layout) -> Iterator[Total]:
    """A Total, so that no file's difference is dropped as a repeat of another's."""
    found = []
    if (layout.header_line is None) != (first.header_line is None):
        found.append("with no header" if layout.header_line is None else "with a header")
    if layout.dialect.decimal != first.dialect.decimal and (sample.looks == REAL).any():
        found.append("with a decimal " + ("comma" if layout.dialect.decimal == "," else "point"))
    if layout.titles != first.titles:
        found.append(f"with {counted(layout.titles, 'line')} skipped above its rows")
    if found and layout.has_rows:
        is_told = len(found) == 1 and layout.titles > 0 == first.titles
        yield Total(
            Kind.FILES_DIFFER, Counter([f"{' and '.join(found)}\0{layout.path}"]), partial(_wording, is_told)
        )


def _wording(is_first_told: bool, counts: Counter[str]) -> str:
    """The first file with titles has had a notice of its own."""
    if is_first_told and len(counts) == 1:
        return ""
    paths: dict[str, list[str]] = {}
    for how, _, path in (key.partition("\0") for key in counts):
        paths.setdefault(how, []).append(path)
    parts = []
    for how, names in paths.items():
        more = f" and {len(names) - _MOST_FILES_SHOWN:,} more" * (len(names) > _MOST_FILES_SHOWN)
        parts.append(f"{', '.join(names[:_MOST_FILES_SHOWN])}{more} {how}")
    return f"unlike the first file, read {'; '.join(parts)}"
