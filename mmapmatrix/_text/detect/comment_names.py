"""Names in the last comment line above the table, as numpy.savetxt writes them.

# x y           names: a word for each column
1 2

# time speed    names, where the line below them can only be units
# s m/s
1 2
"""

from dataclasses import replace

import numpy as np

from mmapmatrix._base import Kind, Notice, quoted
from mmapmatrix._table.option_checks import SPACES
from mmapmatrix._text.detect.sample import Sample
from mmapmatrix._text.detect.units import cannot_be_names


def names_in_comments(sample: Sample, first_row: int) -> tuple[int, list[str], list[Notice]] | None:
    """The record that has them, the names, and what to tell."""
    comments = np.flatnonzero(sample.records["is_comment"][:first_row]).tolist()
    if not comments:
        return None
    last = comments[-1]
    is_units = last - 1 in comments and cannot_be_names(_comment_cells(sample, last)[0])
    if is_units and (names := _names_in_comment(sample, last - 1)):
        text = f"took {quoted(sample.line_of(last))} as units, and the line above it as the names"
        return last - 1, names, [Notice(Kind.UNDERLINE, f"{text}; pass skiprows to choose")]
    names = _names_in_comment(sample, last)
    return (last, names, []) if names else None


def _names_in_comment(sample: Sample, record: int) -> list[str] | None:
    texts, names = _comment_cells(sample, record)
    widest = sample.filled[sample.content[sample.counts[sample.content] == sample.width]].max()
    return texts if names.texts[0] > names.numbers[0] and widest <= names.filled[0] <= sample.width else None


def _comment_cells(sample: Sample, record: int) -> tuple[list[str], Sample]:
    line = sample.line_of(record).lstrip(" \t")
    bare = line.lstrip(line[0])
    is_own_name = sample.dialect.sep != SPACES and bare.lstrip(" ").startswith(sample.dialect.sep)
    dialect = sample.dialect
    if dialect.sep == SPACES and bare.count(",") == sample.width - 1 >= max(len(bare.split()) - 1, 1):
        dialect = replace(dialect, sep=",", decimal=".")  # numpy.savetxt leaves the names as it is given them
    names = Sample(f"{line if is_own_name else bare}\n".encode(), dialect)
    return names.strings(names.cells_of(0)), names
