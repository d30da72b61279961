"""The tables that convert.py reads. Each is one random piece over and over, so a result can be checked."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CITIES = [f"city {number}" for number in range(200)]
_PIECE_CELLS = 1_000_000


def normal(random, shape):
    return random.normal(size=shape)


def pixels(random, shape):
    return random.integers(1, 256, shape) * (random.random(shape) < 0.2)


@dataclass(frozen=True)
class Shape:
    title: str
    numbers: int
    """How many columns of numbers."""
    spell: Callable[[float], str]
    draw: Callable = normal
    sep: str = ","
    line_end: str = "\n"
    has_words: bool = False
    """Each row opens with a word of its own, and there is no header."""
    has_date_and_city: bool = False
    is_gzip: bool = False

    @property
    def fields(self):
        before = ["word"] * self.has_words + ["date", "city"] * self.has_date_and_city
        return before + [f"x{column}" for column in range(self.numbers)]

    @property
    def columns(self):
        return [field for field in self.fields if field not in ("word", "date")]

    def piece(self):
        """Its lines, but for the words, and the values that they spell."""
        rows = max(_PIECE_CELLS // self.numbers, 1)
        drawn = self.draw(np.random.default_rng(0), (rows, self.numbers))
        cells = [list(map(self.spell, row)) for row in drawn.tolist()]
        values = np.array([list(map(float, row)) for row in cells], np.float32)
        if self.has_date_and_city:
            codes = np.append(
                np.arange(len(CITIES)), np.random.default_rng(1).integers(len(CITIES), size=rows)
            )
            dates = np.datetime64("2020-01-01") + np.arange(rows) // 50
            cells = [[str(dates[at]), CITIES[codes[at]], *row] for at, row in enumerate(cells)]
            values = np.column_stack([codes[:rows].astype(np.float32), values])
        return [self.sep.join(row) + self.line_end for row in cells], values


SHAPES = {
    "decimals": Shape("100 × `%.6f`", 100, "{:.6f}".format),
    "scientific": Shape("29 × `%.18e`", 29, "{:.18e}".format),
    "shortest": Shape("50 × `repr(float)`", 50, repr),
    "pixels": Shape("785 pixels, 80% zeros", 785, str, pixels),
    "wide": Shape("50,000 × `%.4f`", 50_000, "{:.4f}".format),
    "tabs": Shape("100 × `%.6f`, tabs and CRLF", 100, "{:.6f}".format, sep="\t", line_end="\r\n"),
    "words": Shape("word vectors of 300", 300, "{:.5g}".format, sep=" ", has_words=True),
    "mixed": Shape("date, city and 20 × `%.4f`", 20, "{:.4f}".format, has_date_and_city=True),
    "gzip": Shape("100 × `%.6f`, gzip", 100, "{:.6f}".format, is_gzip=True),
    "labels": Shape("a word and 2 × `%.2f`", 2, "{:.2f}".format, sep=" ", has_words=True),
}
PLAIN = ["decimals", "scientific", "shortest", "pixels", "wide"]
VARIED = ["tabs", "words", "mixed", "gzip"]


@dataclass(frozen=True)
class Table:
    name: str
    path: Path
    text_bytes: int
    rows: int
    piece: np.ndarray

    def check(self, result):
        """Raises unless `result` is the whole table. The piece went through doubles, so a last bit may differ."""
        if result.shape != (self.rows, self.piece.shape[1]) or result.dtype != np.float32:
            raise ValueError(f"the result is {result.shape} {result.dtype}")
        for start in range(0, self.rows, len(self.piece)):
            rows = result[start : start + len(self.piece)]
            if not np.array_equal(rows, self.piece):
                np.testing.assert_allclose(rows, self.piece, rtol=2**-23)


def make(folder, name, megabytes):
    """The file is written once, and kept in the folder."""
    shape = SHAPES[name]
    lines, values = shape.piece()
    text = "".join(lines).encode()
    piece_bytes = len(text) + len("w00000000 ") * len(lines) * shape.has_words
    pieces = max(round(megabytes * 1e6 / piece_bytes), 1)
    path = folder / f"{name}-{megabytes:g}.csv{'.gz' * shape.is_gzip}"
    if not path.exists():
        unfinished = folder / "unfinished"
        with gzip.open(unfinished, "wb", 6) if shape.is_gzip else unfinished.open("wb") as file:
            if not shape.has_words:
                file.write((shape.sep.join(shape.fields) + shape.line_end).encode())
            for first in range(0, pieces * len(lines), len(lines)):
                if shape.has_words:
                    text = "".join(f"w{row:08} {line}" for row, line in enumerate(lines, first)).encode()
                file.write(text)
        unfinished.rename(path)
    return Table(name, path, pieces * piece_bytes, pieces * len(lines), values)
