"""Seeded tables in any mix of forms come out right, or are refused with advice that makes them so."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.text.advice import advised_options

PREAMBLES = [
    *[[]] * 4,
    ["Results of the second run, as of May"],
    ["^SERIES = one", '!title\t"a test"', "!sizes\t3\t4", "!table_begin"],
    ["# made by hand", ""],
]
FOOTERS = [
    *[[]] * 4,
    ["!table_end"],
    ["", "Source: our own survey of May"],
    ["Made by us", "All rights are reserved by us"],
]
VECTORS = [("[", ", ", "]"), ("[ ", "\n ", "]"), ("{", ",", "}"), ("(", " ", ")")]
# The seeds come in batches, each well within the time limit of a test.
MORE_SEEDS = [pytest.param(range(first, first + 480), marks=pytest.mark.exhaustive) for first in range(120, 3000, 480)]


@dataclass
class Dressed:
    text: str
    options: dict
    values: np.ndarray
    names: list | None
    labels: list | None
    needs_advice: bool


def dressed(seed):
    chance = random.Random(seed)
    width, height = chance.choice([2, 3, 6]), chance.choice([4, 9, 30])
    sep, options = chance.choice([",", ",", ";", "\t", "|", "::"]), {}
    cells = [[f"{chance.gauss(0, 50):.{chance.choice([1, 2, 5])}f}" for _ in range(width)] for _ in range(height)]
    values = np.array(cells, float)
    token = chance.choice(["", "NA", "\\N", "-1.#IND", "1.#INF", "-", "n.d.", "absent"])
    for row in chance.sample(range(1, height), chance.choice([0, 1])):
        column = chance.randrange(width)
        cells[row][column], values[row, column] = token, np.inf if "INF" in token else np.nan
    needs_advice = any(cell in ("-", "n.d.", "absent") for row in cells for cell in row)

    labels = [f"g{row}" for row in range(height)] if chance.random() < 0.5 else None
    form = chance.choice(["none", "names", "names", "units", "logger", "levels"] + ["pivot"] * bool(labels))
    names = [f"col_{at}" for at in range(width)]
    header = {"none": [], "names": [names]}.get(form)
    if form in ("units", "logger"):
        header = [names, [chance.choice(["m/s", "kg", "degC", "hPa"]) for _ in names]]
        header += [[chance.choice(["Avg", "Smp"]) for _ in names]] * (form == "logger")
    elif form in ("levels", "pivot"):
        lower = [str(2001 + at) for at in range(width)] if form == "pivot" else names
        groups = ["left", "right"] if form == "levels" and width == 2 else ["left", "left"]  # one alone is a title
        header = [[*groups, *["right"] * (width - 2)], lower]
        header += [[""] * width] * (form == "pivot")
        needs_advice |= groups[0] != groups[1] and not labels  # words below names that all differ could be a bad row
        names = [f"{upper}.{name}" for upper, name in zip(*header[:2], strict=True)]
    corners = {"pivot": ["", "year", "id"], "levels": ["id", ""]}.get(form, ["id", "", ""])

    if form == "names" and chance.random() < 0.5:
        opening, gap, closing = chance.choice(VECTORS)
        vectors = np.array([[round(chance.random(), 3) for _ in range(3)] for _ in range(height)])
        cells = [[*row, f'"{opening}{gap.join(map(str, v))}{closing}"'] for row, v in zip(cells, vectors, strict=True)]
        values, header, options["expand"] = np.hstack([values, vectors]), [[*names, "emb"]], ["emb"]
        names = [*names, "emb.0", "emb.1", "emb.2"]
    if labels:
        header = [[corner, *line] for corner, line in zip(corners, header, strict=False)]
        cells = [[label, *row] for label, row in zip(labels, cells, strict=True)]

    below = chance.choice(FOOTERS)
    if chance.random() < 0.15:
        below, needs_advice = [sep.join(["mean", *["1.5"] * (len(cells[0]) + 1)])], True
        if chance.random() < 0.5:
            options["skipfooter"] = 1
    elif header and chance.random() < 0.1:
        below, needs_advice = ["", sep.join("uvwxyzabcd"), *[sep.join("0123456789")] * 2], True
    lines = [*chance.choice(PREAMBLES), *map(sep.join, header + cells), *below, ""]
    text = chance.choice(["\n", "\r\n"]).join(lines)
    return Dressed(text, options, values, names if header else None, labels, needs_advice)


def assert_comes_out_right(read, tmp_path, seed):
    table = dressed(seed)
    options, story = table.options, f"seed {seed}:\n{table.text}"
    try:
        matrix = read(table.text, **options)
    except mm.ParseError as error:
        if not (table.needs_advice and advised_options(error)):
            pytest.fail(f"{error}\n{story}")
        options, story = options | advised_options(error)[0], f"{error}\n{story}"
        matrix = read(table.text, **options)
    assert_array_equal(matrix[:], table.values, err_msg=story, strict=True)
    assert table.names in (None, list(matrix.columns)), story
    assert (matrix.index and list(matrix.index)) == table.labels, story
    opened = mm.open(tmp_path / "table.csv", dtype="float64", **options)
    assert_array_equal(opened[:], table.values, err_msg=story, strict=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("seeds", [range(120), *MORE_SEEDS], ids=str)
def test_a_dressed_table_comes_out_right(read, tmp_path, configure, seeds):
    configure(index_piece_bytes=300)
    for seed in seeds:
        assert_comes_out_right(read, tmp_path, seed)
