"""The tables that convert.py reads. Each is one random piece over and over, so a result can be checked."""

import gzip
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CITIES = [f"city {number}" for number in range(200)]
_PIECE_CELLS = 1_000_000
_PIECES_A_ROW_GROUP = 10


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
    has_ids: bool = False
    """Each row opens with its number, under the name `id`."""
    is_gzip: bool = False
    is_parquet: bool = False
    files: int = 1

    @property
    def fields(self):
        before = ["word"] * self.has_words + ["id"] * self.has_ids + ["date", "city"] * self.has_date_and_city
        return before + [f"x{column}" for column in range(self.numbers)]

    @property
    def columns(self):
        return [field for field in self.fields if field not in ("word", "id", "date")]

    def piece(self):
        """Its lines, but for the words and ids, and the values that they spell."""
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
    "short": Shape("`id` and 3 × `%.2f`", 3, "{:.2f}".format, has_ids=True),
    "gzips": Shape("100 × `%.6f`, 50 gzip files", 100, "{:.6f}".format, is_gzip=True, files=50),
    "parquet": Shape("100 × `%.6f`, as Parquet", 100, "{:.6f}".format, is_parquet=True),
    "labels": Shape("a word and 2 × `%.2f`", 2, "{:.2f}".format, sep=" ", has_words=True),
}
PLAIN = ["decimals", "scientific", "shortest", "pixels", "wide"]
VARIED = ["tabs", "words", "mixed", "short", "gzip", "gzips", "parquet"]


@dataclass(frozen=True)
class Table:
    name: str
    paths: list[Path]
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
    """The files are written once, and kept in the folder."""
    shape = SHAPES[name]
    lines, values = shape.piece()
    label = "w{:08} " if shape.has_words else "1{:08}," if shape.has_ids else ""
    piece_bytes = sum(map(len, lines)) + len(label.format(0)) * len(lines)
    pieces = max(round(megabytes * 1e6 / piece_bytes / shape.files), 1)
    suffix = "parquet" if shape.is_parquet else "csv.gz" if shape.is_gzip else "csv"
    paths = [folder / f"{name}-{megabytes:g}-{number:02}.{suffix}" for number in range(shape.files)]
    if not paths[-1].exists():
        unfinished = folder / "unfinished"
        if shape.is_parquet:
            write_parquet(unfinished, shape, lines, pieces)
        else:
            write_text(unfinished, shape, lines, pieces, label)
        for path in paths[:-1]:
            shutil.copy(unfinished, path)
        unfinished.rename(paths[-1])
    return Table(name, paths, shape.files * pieces * piece_bytes, shape.files * pieces * len(lines), values)


def write_text(path, shape, lines, pieces, label):
    text = "".join(lines).encode()
    with gzip.open(path, "wb", 6) if shape.is_gzip else path.open("wb") as file:
        if not shape.has_words:
            file.write((shape.sep.join(shape.fields) + shape.line_end).encode())
        for first in range(0, pieces * len(lines), len(lines)):
            if label:
                text = "".join(label.format(row) + line for row, line in enumerate(lines, first)).encode()
            file.write(text)


def write_parquet(path, shape, lines, pieces):
    """float64, as pandas would save it. There is no dictionary, as only the repeated piece would make one pay."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    piece = pa.table(list(np.loadtxt(lines, delimiter=shape.sep).T), shape.fields)
    table = pa.concat_tables([piece] * pieces)
    pq.write_table(table, path, row_group_size=_PIECES_A_ROW_GROUP * len(piece), use_dictionary=False)
