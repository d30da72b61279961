"""Vectors in a cell, against the same numbers in plain columns: python benchmarks/vectors.py [ROWS]"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from reporting import medians, show

import mmapmatrix as mm

BLOCK = np.random.default_rng(0).normal(size=(500, 384)) / 20
DIGITS = {"8 decimals": "{:.8f}".format, "17 digits": repr, "pixels": lambda x: str(int(abs(x) * 900))}


def as_numpy_prints(cells):
    padded = [cell.rjust(len(cells[0].lstrip("-")) + 1) for cell in cells]
    return '"[' + "\n ".join(" ".join(padded[at : at + 6]) for at in range(0, len(cells), 6)) + ']"'


FORMS = {
    "plain": ",".join,
    "a list": lambda cells: '"[' + ", ".join(cells) + ']"',
    "NumPy's, with line breaks": as_numpy_prints,
    "PostgreSQL's": lambda cells: '"{' + ",".join(cells) + '}"',
    "spaces": " ".join,
    "bars": "|".join,
}


def write(path, form, spell, rows):
    names = ",".join(f"v{at}" for at in range(BLOCK.shape[1])) if form == "plain" else "v"
    lines = (f"{at},{FORMS[form](list(map(spell, row)))}\n" for at, row in enumerate(BLOCK.tolist()))
    path.write_text(f"id,{names}\n" + "".join(lines) * (rows // len(BLOCK)))
    return path


def measure(path, form, expected):
    out, started = path.with_name("out.npy"), time.perf_counter()
    result = mm.convert(path, out, expand=[] if form == "plain" else "v")
    seconds = time.perf_counter() - started
    assert np.array_equal(result[-len(BLOCK) :, 1:], expected)
    out.unlink()
    return {"seconds": seconds}


if __name__ == "__main__":
    rows, speeds = int(sys.argv[1]) if sys.argv[1:] else 40_000, {form: [] for form in FORMS}
    with tempfile.TemporaryDirectory() as folder:
        for spell in DIGITS.values():
            expected = np.float32([list(map(float, map(spell, row))) for row in BLOCK.tolist()])
            paths = {
                form: write(Path(folder, f"{at}.csv"), form, spell, rows) for at, form in enumerate(FORMS)
            }
            found = medians({form: partial(measure, path, form, expected) for form, path in paths.items()}, 5)
            for form, result in found.items():
                speeds[form].append(f"{found['plain']['seconds'] / result['seconds']:.2f}")
    show("Speed, as a share of plain columns'", ["", *DIGITS], [(form, *row) for form, row in speeds.items()])
