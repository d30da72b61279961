"""The vector kernel takes stretches of plain rows in one go. The portable one goes row by row."""

import random

import numpy as np
import pytest

from mmapmatrix._native import kernels
from mmapmatrix._text.stream import TextBuffer
from tests.native.forcing import VECTOR_SETS, using_kernels

ODD_CELLS = [
    "",
    "NA",
    " 1",
    "2 ",
    '"3"',
    '"4\n"',
    "x",
    "#5",
    "6!",
    "+7",
    ".5",
    "16777217",
    "1e99",
    "1,2",
    "\r",
]
ODD_LINES = ["", "# note", "\ufeff1", "{header}", "{bare}", "1"]


def text_of(chance, width):
    rarity, line_end = chance.choice([3, 100, 3000]), chance.choice(["\n", "\r\n"])
    lines = []
    for _ in range(20_000 // width):
        cells = [f"{chance.gauss(0, 9):.{chance.randrange(4)}f}" for _ in range(width)]
        if not chance.randrange(rarity):
            cells[chance.randrange(width)] = chance.choice(ODD_CELLS)
        lines.append(",".join(cells))
        if not chance.randrange(4 * rarity):
            lines.append(
                chance.choice(ODD_LINES).format(header=",".join("h" * width), bare="," * (width - 1))
            )
    return TextBuffer.of(line_end.join(lines).encode())


def outcome(block, width, kernel, skips, most_rows, count_only):
    dialect = kernels.Dialect(",", '"', ".", "", "!", True, True, [], [])
    layout = kernels.Layout(width, width, width, width, [(0, 0, width)], [], None, ["h"] * width, skips)
    out, buffer = np.empty((block.size // width, width), "float32"), np.frombuffer(block.buffer, np.uint8)
    with using_kernels(kernel):
        got = kernels.parse(
            buffer, block.size, dialect, layout, out, most_rows, False, count_only, (300, 9, 2000)
        )
    names = "rows lines blank_lines comment_lines repeated_headers pending_rows skipped_lines rounded_columns marks"
    found = {name: getattr(got, name) for name in names.split()}
    found["bad_row"] = got.bad_row and (got.bad_row.fault, got.bad_row.line, got.bad_row.field)
    return {**found, "values": None if count_only else out[: got.rows].tobytes()}


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("vectors", VECTOR_SETS)
def test_the_kernels_agree(seed, vectors):
    chance = random.Random(seed)
    width = chance.choice([1, 2, 3, 9, 50])
    block = text_of(chance, width)
    for request in [(True, None, False), (False, None, False), (True, 333, False), (True, None, True)]:
        assert outcome(block, width, vectors, *request) == outcome(block, width, "portable", *request)
    assert outcome(block, width, vectors, True, None, False)["rows"] > 10_000 // width
