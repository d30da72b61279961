"""Readings that stand, but are told, as another could be meant.

a;b                   points that could all part thousands, in a file of semicolons
2.155;980

A later file whose header, decimal point or titles are not as in the first.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from mmapmatrix._base import Kind, Notice, Total, counted, quoted
from mmapmatrix._table.option_checks import INFER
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
