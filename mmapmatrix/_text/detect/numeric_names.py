"""Whether a first row of numbers names the columns.

first row            next row
,10,20               a,1,2           names: an empty corner above labels
"10","20"            1,2             names: quoted above bare numbers, as R writes them
0,1,2                0.5,1.5,2.5     names: pandas' default ones, or years, above fractions
land,1960,1961,1962  Chad,3,4,5      names: years above other numbers
kind,1,2,3           A,.5,.2,.7      names: 1 to n above nothing but fractions
7738,7675,7174,7170  64.3,67.6,67,61  names: codes, each over ten times all that stands below it
0,1,2                4,5,6           a row, with a notice: the same series, but nothing sets it apart
1,2,3,4,5,6          9,2,7,1,8,3     a row, with a notice: in order, as wavelengths are
"""

import contextlib
import itertools

import numpy as np

from mmapmatrix._base import Indices, Kind, Notice, quoted
from mmapmatrix._text.detect.sample import EMPTY, INTEGER, REAL, TEXT, Sample, is_number

_YEARS = range(1700, 2301)
_LONG_RUN = 6  # one row of random numbers in 360 is in order for so long


def judge_first_row(sample: Sample, record: int, rows: Indices) -> tuple[bool, list[Notice]]:
    """Whether it is the header, and a notice where that is in doubt. `rows` are the whole rows of numbers."""
    rows = rows[rows > record]
    below = sample.looks[sample.grid(rows, sample.width)]
    looks = sample.cells_of(record)["look"][: sample.width]
    if len(looks) < sample.width:
        return False, []
    names = counts_in(sample, record)
    opens_empty = looks[0] == EMPTY and sample.width > 1 and (looks[1 : sample.filled[record]] != EMPTY).all()
    has_labels = len(below) and (below[:, 0] == TEXT).all()
    is_real = below[:, looks == INTEGER] == REAL
    next_rows = rows[:3].tolist()
    is_fractions = bool(is_real.size) and bool((2 * is_real.sum(axis=0) > len(is_real)).all())
    counts_from_one = len(names) >= 3 and names == list(range(1, len(names) + 1))
    are_codes = _are_far_above(sample, names, rows)
    is_header = (
        (opens_empty and has_labels)
        or _is_quoted_above_bare_numbers(sample, record)
        or (is_series(names) and (opens_empty or is_real.any(axis=0).sum() >= 3))
        or (looks[0] == TEXT and are_years_above_other_numbers(sample, names, next_rows))
        or (
            counts_from_one
            and len(below) > 1
            and is_fractions
            and len(names) >= (3 if looks[0] == TEXT else 4)
        )
        or (are_codes and len(below) >= 5 and len(names) >= 4 and is_fractions)
    )
    line = quoted(sample.line_of(record))
    if is_header:
        text = f"took {line} as the column names; pass header=None if it is a row"
        return True, [Notice(Kind.NUMBERS_AS_HEADER, text)]
    stands_out = len(set(names)) == len(names) >= 3 and is_fractions and (len(below) > 2 or counts_from_one)
    is_axis = (
        next_rows and _is_in_order(sample, record) and not any(_is_in_order(sample, r) for r in next_rows)
    )
    if (is_series(names) and len(names) > 1) or stands_out or is_axis or are_codes:
        text = f"took {line} as a row; pass header=0 if it names the columns"
        return False, [Notice(Kind.NUMBERS_AS_ROW, text)]
    return False, []


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19


def counts_in(sample: Sample, record: int) -> list[int]:
    """The record's numbers, if all are plain counts."""
    cells = sample.cells_of(record)
    numbers = cells[is_number(cells["look"])]
    if (numbers["look"] != INTEGER).any():
        return []
    texts = [text.strip() for text in sample.strings(numbers)]
    return list(map(int, texts)) if all(map(is_count, texts)) else []


def is_series(numbers: list[int]) -> bool:
    """pandas' default names, or years."""
    return bool(numbers) and (_are_years(numbers) or numbers == list(range(len(numbers))))


def _are_years(numbers: list[int]) -> bool:
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    is_regular = len(steps) <= 1 or (len(numbers) >= _LONG_RUN and min(steps) * max(steps) > 0)
    return all(number in _YEARS for number in numbers) and is_regular and 0 not in steps


def _are_far_above(sample: Sample, names: list[int], rows: Indices) -> bool:
    """Such as the numbers of sensors above their readings."""
    if len(set(names)) < max(len(names), 3) or len(rows) < 3:
        return False
    some = rows[np.linspace(0, len(rows) - 1, 16).astype(int)].tolist()
    return all(
        10 * abs(value) < least for least in [min(names)] for row in some for value in _values(sample, row)
    )


def are_years_above_other_numbers(sample: Sample, names: list[int], rows: list[int], least: int = 3) -> bool:
    """Such as `country,1960,1961,1962` above populations."""
    if len(names) < least or not rows or not _are_years(names):
        return False
    return not any(all(_YEARS[0] <= value <= _YEARS[-1] for value in _values(sample, row)) for row in rows)


def _is_in_order(sample: Sample, record: int) -> bool:
    """As the wavelengths above spectra are."""
    values = _values(sample, record)
    ordered = sorted(set(values))
    return len(values) >= _LONG_RUN and values in (ordered, ordered[::-1])


def _values(sample: Sample, record: int) -> list[float]:
    """The first few numbers that are spelled plainly."""
    cells = sample.cells_of(record)
    values = []
    for text in sample.strings(cells[(cells["look"] == INTEGER) | (cells["look"] == REAL)][:64]):
        with contextlib.suppress(ValueError):
            values.append(float(text.replace(sample.dialect.decimal, ".")))
    return values


def _is_quoted_above_bare_numbers(sample: Sample, record: int) -> bool:
    """As R writes names that look like numbers."""
    cells = sample.cells_of(record)
    below = sample.cells[sample.records["first_cell"][record] + len(cells) :]
    is_quoted = below["is_quoted"][is_number(below["look"])]
    return bool(
        len(cells) == sample.width and cells["is_quoted"].all() and len(is_quoted) and not is_quoted.any()
    )
