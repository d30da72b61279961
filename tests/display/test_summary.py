import re
from html.parser import HTMLParser

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._base.wording import shortened, text_width
from mmapmatrix._inspect.cells import number
from mmapmatrix._inspect.summary import histogram
from tests.matrices import write_matrix


class Page(HTMLParser):
    """The tags and attributes of a summary, and the texts of its tables' rows."""

    def __init__(self, matrix):
        super().__init__()
        self.names, self.rows, self.text, self.in_cell = set(), [], "", False
        self.feed(matrix._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}
        self.rows += [[]] * (tag == "tr")
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self.in_cell:
            self.rows[-1][-1] += data


@pytest.fixture
def pets(tmp_path):
    values = np.array([[1, 0.1, 0], [2, np.nan, 1], [3, 0.3, 1]], "float32")
    names, kinds = ["legs", "mass", "kind"], {"kind": ("cat", "dog")}
    return write_matrix(tmp_path / "pets.npy", values, names, index=["a", "b", "c"], categories=kinds)


def test_the_text(pets, tmp_path, monkeypatch):
    assert str(tmp_path / "pets.npy") in repr(pets)
    monkeypatch.chdir(tmp_path)
    assert repr(pets).splitlines() == [
        "Matrix: 3 rows × 3 columns, float32",
        "pets.npy (npy, 191 B on disk)",
        "",
        "   legs  mass  kind",
        "a     1   0.1   cat",
        "b     2   NaN   dog",
        "c     3   0.3   dog",
        "",
        "column  missing  mean     std  min  max      histogram",
        "legs          0     2  0.8165    1    3    1 ███ 3",
        "mass          1   0.2     0.1  0.1  0.3  0.1 █              █ 0.3",
        "kind          0  2 categories: dog, cat      █▄",
    ]


def test_the_html_says_the_same(pets):
    page = Page(pets)
    assert "3 rows × 3 columns, float32" in page.text
    assert "pets.npy (npy, 191 B on disk)" in page.text
    assert ["b", "2", "NaN", "dog"] in page.rows
    assert ["mass", "0.1", "", "0.3", "1", "0.2", "0.1", "0.1", "0.3"] in page.rows
    assert "svg" in page.names


def test_users_text_stays_text(tmp_path):
    hostile = '"><script onload=x>\x1b[2J\n\u202e'
    names = [hostile, hostile * 3]
    matrix = write_matrix(
        tmp_path / "<img>\x1b.npy",
        np.zeros((1, 2)),
        names,
        index=[hostile],
        categories={hostile: ("<i>\x07",)},
    )
    matrix._view.store.metadata.provenance.update({hostile: hostile, "more": [{hostile: [hostile]}]})
    page = Page(matrix)
    assert not page.names & {"script", "img", "i", "onload"}
    assert r'"><script onload=x>\x1b[2J\n\u202e' in page.text
    for text in (repr(matrix), page.text):
        assert not set(text) & set("\x1b\x07\u202e")


def test_it_says_what_is_sampled(tmp_path):
    values = np.random.default_rng(0).normal(50, 1, (20_000, 2))
    values[::4, 1] = np.nan
    matrix = write_matrix(tmp_path / "long.npy", values)
    assert "Statistics cover every row; histograms are from a sample of 4,096 rows." in repr(matrix)
    assert ["1", "5,000"] in [row[:5:4] for row in Page(matrix).rows]
    assert ["19999", *(f"{value:.6g}" for value in values[-1])] in Page(matrix).rows

    view = matrix.select(slice(10_000))
    assert "a view of 20,000 × 2 in" in repr(view)
    assert "Statistics (≈) and histograms are from a sample" in Page(view).text
    assert re.search(r"\n1 +25% +(49\.9|50)", repr(view))
    assert "≈mean" in repr(view)
    assert view.stats.missing[1] == 2500
    assert re.search(r"\n1 +2,500 ", repr(view))


def test_a_histogram_says_where_it_ends_and_that_outliers_lie_beyond(tmp_path):
    values = np.tile(np.arange(10.0, 51), (2, 500)).T
    values[12_345, 1] = 99_999  # which the sample misses, and the stored statistics have
    matrix = write_matrix(tmp_path / "m.npy", values, ["plain", "fare"])
    assert [row[:4] for row in Page(matrix).rows[-2:]] == [["plain", "10", "", "50"], ["fare", "10", "", "50 ▸"]]
    assert re.search(r"\nfare .* 10 [▁-█]+ 50 ▸\n", repr(matrix))


def test_a_wide_matrix_is_elided(tmp_path, monkeypatch):
    matrix = write_matrix(tmp_path / "wide.npy", np.arange(400_000.0).reshape(8, 50_000))
    assert Page(matrix).rows[0] == ["", *"01234567", "…", "49996", "49997", "49998", "49999"]
    assert len(matrix._repr_html_()) < 15_000
    assert "Showing 12 of 50,000 columns." in repr(matrix)
    monkeypatch.setenv("COLUMNS", "40")
    table = repr(matrix).split("\n\n")[1].splitlines()
    assert max(map(len, table)) <= 40
    assert table[0].split() == ["0", "1", "…", "49998", "49999"]
    assert table[-1].split() == ["7", "350000", "350001", "…", "399998", "399999"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.zeros((0, 3)), "no values"),
        (np.zeros((3, 0)), "3 rows × 0 columns"),
        (np.full((2, 2), np.nan), "no values"),
        (np.array([[np.inf], [-np.inf], [1]]), "-inf"),
        (np.array([[1.7e308], [-1.7e308]]), "-1.7e+308"),
        (np.array([[5e-324], [0]]), "4.9407e-324"),
        (np.array([[True, False]]), "True"),
        (np.array([[1 + 2j]]), "(1+2j)"),
        (np.array([[2**64 - 1]], "uint64"), "18446744073709551615"),
        (np.array([[65504, 0.1]], ">f2"), "65504"),
    ],
)
def test_unusual_matrices(tmp_path, values, expected):
    np.save(tmp_path / "odd.npy", values)
    matrix = mm.open(tmp_path / "odd.npy")
    assert expected in repr(matrix)
    assert expected in Page(matrix).text


def test_a_closed_matrix_still_has_a_repr(pets):
    pets.close()
    assert repr(pets) == "<Matrix 3 × 3 float32: this matrix is closed>"
    assert pets._repr_html_() is None


def test_provenance_is_shown_whatever_it_holds(pets):
    pets._view.store.metadata.provenance.update(
        sources=[f"{day}.csv" for day in range(7)],
        read_options={"sep": "\t"},
        skipped_lines=0,
        nothing=[],
        neither=(),
        files=[{"rows": 1, "skipped": [4, 5]}, {"rows": 2}],
    )
    assert repr(pets).splitlines()[-4:] == [
        "sources: 0.csv; 1.csv; 2.csv; 3.csv; and 3 more",
        r"read options: sep='\t'",
        "skipped lines: 0",
        "files (the first of 2): rows=1, skipped=[4, 5]",
    ]


@pytest.mark.parametrize(
    ("value", "short", "exact"),
    [
        (np.float32(0.1), "0.1", "0.1"),
        (np.float32(16777216), "16777216", "16777216"),
        (np.float64(1234567.25), "1234567", "1234567.25"),
        (np.float64(1 / 3), "0.33333", "0.3333333333333333"),
        (np.float64(-1.5e-9), "-1.5e-09", "-1.5e-09"),
        (np.int64(-(2**63)), "-9223372036854775808", "-9223372036854775808"),
    ],
)
def test_numbers(value, short, exact):
    assert (number(value, 5), number(value, None)) == (short, exact)


def test_long_and_wide_names():
    assert shortened("temperature_of_sensor_17", 12) == "temper…or_17"
    assert text_width("価格e\u0301") == 5


def test_histograms():
    values = np.random.default_rng(0).normal(size=500)
    for ours, numpys in zip(histogram(np.append(values, [np.nan, np.inf]), 16), np.histogram(values, 16), strict=True):
        np.testing.assert_allclose(ours, numpys)
    assert histogram(np.arange(24.0), 16)[0].tolist() == [2] * 12


def test_a_source_in_the_working_folder_is_named_from_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = mm.convert(write_matrix("first.npy", np.eye(2, dtype="f4")), "second.npy")
    assert "source: first.npy" in repr(copy)
    assert str(tmp_path) not in copy._repr_html_()


def test_stored_assigned_columns_are_listed_by_name(tmp_path):
    made = mm.convert(np.ones((3, 1)), tmp_path / "a.npy").assign(twice=lambda r: 2 * r["0"], one=1)
    assert "\nassigned: twice, one" in repr(mm.convert(made, tmp_path / "b.npy"))
