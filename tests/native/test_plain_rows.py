"""The vector kernels take stretches of plain rows in one go. The portable ones go row by row."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from mmapmatrix._native import kernels
from mmapmatrix._table.evidence import trait
from mmapmatrix._text.stream import TextBuffer
from tests.native.forcing import VECTOR_SETS, using_kernels

SPELLINGS = ["{:.0f}", "{:.2f}", "{:.6f}", "{:.5g}", "{:.11f}", "{!r}", "{:.18e}", "{:+.3E}"]
MISSING = ["", "NA", "nan", "NaN", "null", "-9", "-9.0"]
ODD_CELLS = [
    *[" 1", "2 ", "\t3", "  ", '"3"', '""', '" 4 "', '"4\n"', '"5"6', '7"', ' "8"', '"9" ', '"a""b"', 'a""b'],
    *["x", "#5", "%", "6!", "+7", ".5", "16777217", "1e99", "1,2", '"1,2"', "1 2", "\r", "é", "\0", "n\x01"],
]
ODD_LINES = [
    "",
    " ",
    "# note",
    "#{row}",
    "\ufeff{row}",
    "{header}",
    "{bare}",
    "1",
    "1\n1",
    "{row},",
    "{row} ",
]
WORDS = ["Oslo", "New York", "São Paulo", "NA", "", "a", "a\0", "sixteen letters.", "sixteen letters..", "e5"]
WORDS += [f"a name that is longer than thirty-two bytes {number}" for number in range(3)]
REQUESTS = [(False, None, False), (True, 333, False), (True, None, True), (True, None, False)]


@dataclass
class Table:
    """`roles` has a letter for each field: number, label, category, or - for one that is left out."""

    roles: str
    sep: str
    closes: bool
    """Each row ends in a separator."""
    dtype: str
    missing_numbers: list[float]
    is_reversed: bool

    @classmethod
    def draw(cls, chance):
        roles = chance.choice(["", "", "l", "lc", "c", "-", "nlc-nc"]) + "n" * chance.choice([1, 2, 3, 9, 60])
        sep = chance.choice([",", ",", "\t", " "])
        return cls(
            roles=chance.choice([roles] * 4 + [roles + "c", "lc"]),
            sep=sep,
            closes=sep != " " and not chance.randrange(6),
            dtype=chance.choice(["float32", "float32", "float64", "float16", "int16"]),
            missing_numbers=chance.choice([[], [], [-9.0]]),
            is_reversed=not chance.randrange(5),
        )

    def text(self, chance):
        rarity, holes = chance.choice([3, 100, 3000]), chance.choice([0, 0, 0.01, 0.3])
        spellings = ["{:.0f}"] if self.dtype == "int16" else chance.choices(SPELLINGS, k=chance.choice([1, 3]))
        quoted = chance.choice(["", "", "lc", "lcn-"])
        sep = chance.choice([self.sep] * 4 + [self.sep + " "])
        is_spaced = self.sep == " "
        if self.dtype == "int16":
            holes /= 30

        def cell(role):
            if role == "n":
                is_hole = chance.random() < holes
                text = chance.choice(MISSING) if is_hole else chance.choice(spellings).format(chance.gauss(9, 9))
            else:
                text = chance.choice([*WORDS[: 3 if self.dtype == "int16" else None], f"w{chance.randrange(999)}"])
            return f'"{text}"' if role in quoted or (is_spaced and (" " in text or not text)) else text

        lines = []
        for _ in range(6000 // len(self.roles)):
            cells = [cell(role) for role in self.roles]
            if not chance.randrange(rarity):
                cells[chance.randrange(len(cells))] = chance.choice(ODD_CELLS + MISSING)
            lines.append(sep.join(cells) + self.sep * self.closes)
            if not chance.randrange(4 * rarity):
                header, bare = self.sep.join(self.header), self.sep * (len(cells) - 1)
                lines.append(chance.choice(ODD_LINES).format(header=header, bare=bare, row=lines[-1]))
        return TextBuffer.of(chance.choice(["\n", "\r\n"]).join(lines).encode())

    @property
    def header(self):
        return [str(field) for field in range(len(self.roles))]

    def outcome(self, block, kernel, skips, most_rows, count_only):
        width, kept = len(self.roles), [at for at, role in enumerate(self.roles) if role in "nc"]
        columns = {field: at for at, field in enumerate(kept[:: -1 if self.is_reversed else 1])}
        runs = []
        for field in (field for field in kept if self.roles[field] == "n"):
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (field, columns[field]):
                runs[-1] = (*runs[-1][:2], runs[-1][2] + 1)
            else:
                runs.append((field, columns[field], 1))
        categories = [field for field in kept if self.roles[field] == "c"]
        texts, usual = [at for at, role in enumerate(self.roles) if role == "l"], width + self.closes
        allowed = np.full(len(kept), trait.ROUNDED * (self.dtype == "float32"), np.uint64)
        layout = kernels.Layout(
            width, usual, usual, len(kept), runs, categories, texts, self.header, skips, allowed=allowed, tallies=skips
        )
        dialect = kernels.Dialect(self.sep.strip(" "), '"', ".", "", "!", True, True, [], self.missing_numbers)
        out, buffer = (
            np.empty((block.size // width, len(kept)), self.dtype),
            np.frombuffer(block.buffer, np.uint8),
        )
        with using_kernels(kernel):
            got = kernels.parse(buffer, block.size, dialect, layout, out, most_rows, False, count_only, (300, 9, 2000))
        names = "rows lines blank_lines comment_lines repeated_headers pending_rows"
        names += " skipped_lines traits marks"
        found = {name: getattr(got, name) for name in names.split()}
        found["bad_row"] = got.bad_row and (got.bad_row.fault, got.bad_row.line, got.bad_row.field)
        found["texts"] = [(got.side_text(at).tobytes(), got.side_ends(at).tobytes()) for at in range(len(texts))]
        for at in range(len(categories)):
            values = got.category_values(at).to_list()
            lines = [got.category_line(at, code) for code in range(len(values))]
            found[at] = values, lines, got.category_codes(at).tobytes()
        numbers = [columns[field] for field in kept if self.roles[field] == "n"]
        return {**found, "values": None if count_only else out[: got.rows, numbers].tobytes()}


def assert_the_kernels_agree(seed):
    chance = random.Random(seed)
    table = Table.draw(chance)
    block = table.text(chance)
    for request in REQUESTS:
        expected = table.outcome(block, "portable", *request)
        for kernel in VECTOR_SETS:
            assert table.outcome(block, kernel, *request) == expected, (kernel, table)
    return expected["rows"] * len(table.roles)


@pytest.mark.parametrize("seed", range(0, 200, 20))
def test_the_kernels_agree(seed):
    assert sum(map(assert_the_kernels_agree, range(seed, seed + 20))) > 60_000


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
def test_the_kernels_agree_on_many_more_tables():
    assert sum(map(assert_the_kernels_agree, range(200, 5000))) > 10_000_000
