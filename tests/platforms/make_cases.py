"""Writes text and what it must be parsed to, for `replay.py`. Under emulation, making them would take many minutes.

Usage: python -m tests.platforms.make_cases FILE [FOLDER]

The .txt files of FOLDER add strings with known bits. Each line has the float16, float32 and float64 in hex and
then the string, as in nigeltao/parse-number-fxx-test-data.
"""

import pickle
import random
import sys
from pathlib import Path

import numpy as np

from tests.native.oracle import nearest_float
from tests.native.test_numbers import FLOATS, near_ties, of_one_spelling, spellings
from tests.native.test_plain_rows import REQUESTS, Table


def generated_floats(dtype):
    texts = [*spellings(1, 6000), *near_ties(2, dtype, 1200), *of_one_spelling(4, 1000)]
    values = [nearest_float(text, dtype) for text in texts]
    return np.array(texts, object), np.array([np.inf if value is None else value for value in values], dtype)


def published_floats(folder, dtype):
    lines = [line.split() for path in sorted(Path(folder).glob("*.txt")) for line in path.read_text().splitlines()]
    if not lines:
        sys.exit(f"{folder} has no .txt file with strings")
    bits = np.array([int(line[FLOATS.index(dtype)], 16) for line in lines], f"u{np.dtype(dtype).itemsize}")
    return np.array([line[-1] for line in lines], object), bits.view(dtype)


def table_with_outcomes(seed):
    chance = random.Random(seed)
    table = Table.draw(chance)
    block = table.text(chance)
    return table, block, {request: table.outcome(block, "portable", *request) for request in REQUESTS}


def main(path, folder=None):
    floats = {f"generated-{dtype}": generated_floats(dtype) for dtype in FLOATS}
    floats |= {f"published-{dtype}": published_floats(folder, dtype) for dtype in FLOATS if folder}
    Path(path).write_bytes(pickle.dumps((floats, [table_with_outcomes(seed) for seed in range(200)])))


if __name__ == "__main__":
    main(*sys.argv[1:])
