"""Each option means what it does in `pandas.read_csv`. docs/reference/text.md lists the differences."""

import io
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._table.options import READ_OPTIONS

ABOUT_TIMES = ("parse_dates", "date_format", "dayfirst")


def table_and_options(seed):
    chance = random.Random(seed)

    def maybe():
        return chance.random() < 0.3

    sep = chance.choice([",", ";", "\t", "::", r"\s+"])
    options, gap = {"sep": sep}, "  " if sep == r"\s+" else sep
    names, width, height = list("abcde"), 5, 8
    cells = [[f"{chance.uniform(-9000, 9000):_.2f}" for _ in names] for _ in range(height)]
    thousands = options["thousands"] = "_" if maybe() else None
    decimal = options["decimal"] = "," if sep != "," and maybe() else "."
    cells = [[cell.replace("_", thousands or "").replace(".", decimal) for cell in row] for row in cells]
    for at, row in enumerate(cells):
        row[0] = str(at * 3)
    if maybe():
        cells[2][1], cells[3][2], cells[4][1] = "gone", "-7", "-7"
        options["na_values"] = chance.choice([["gone", "-7"], {1: ["gone"], 2: ["-7"]}])
        options["keep_default_na"] = not maybe()
    if options.get("keep_default_na", True):
        cells[5][3] = chance.choice(["NA", "null", "#N/A", "-1.#IND", "#NA", "None", "nan"])
    if len(sep) == 1 and maybe():
        options["quotechar"], cells[1][4] = "~", f"~{cells[1][4]}~"

    options["header"] = chance.choice([None, 0, 0, 1, [0, 1]])
    head = {"None": [], "0": [names], "1": [list("vwxyz"), names]}.get(str(options["header"]), [list("ppqqq"), names])
    is_plain = options["header"] != [0, 1]
    if is_plain and maybe():
        places = sorted(chance.sample(range(width), 3))
        by_name = [names[at] for at in places]
        options["usecols"] = chance.choice([places, by_name, lambda name: name in by_name] if head else [places])
    if is_plain and not isinstance(options.get("na_values"), dict) and maybe():
        usecols = options.get("usecols")
        if usecols is None or (isinstance(usecols, list) and isinstance(usecols[0], int)):
            options["names"] = list("ABCDE")[: chance.choice([width, len(usecols or names)])]
    if isinstance(options.get("na_values"), dict) and ("usecols" in options or not is_plain):
        options["na_values"] = ["gone", "-7"]
    if "usecols" not in options and maybe():
        options["index_col"] = 0

    lines = [gap.join(row) for row in head + cells]
    if "usecols" not in options and maybe():
        options["on_bad_lines"] = "skip"
        lines.insert(-2, gap.join("1234567"))
    if maybe():
        options["comment"] = "!"
        lines[-1] += "! a remark"
        lines.insert(-3, "! a line")
    if maybe():
        options["skiprows"] = chance.choice([2, [0, 1]])
        lines = ["junk 1", "junk, 2", *lines]
    if maybe():
        options["skipfooter"] = 2
        lines += ["7", "the end"]
    elif maybe():
        options["nrows"] = chance.randrange(1, 6)
    options["encoding"] = chance.choice(["utf-8", "utf-8", "utf-16", "cp1252"])
    return "\n".join([*lines, ""]).encode(options["encoding"]), options


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 3000), marks=pytest.mark.exhaustive)], ids=len)
def test_the_options_mean_what_they_do_in_pandas(read, seeds):
    compared = set()
    for seed in seeds:
        text, options = table_and_options(seed)
        story = f"seed {seed}: {options}\n{text.decode(options['encoding'])}"
        frame = pd.read_csv(io.BytesIO(text), engine="python", **options)
        matrix = read(text, **options)
        assert_array_equal(matrix[:], frame.to_numpy(np.float64), err_msg=story, strict=True)
        if options["header"] is not None or "names" in options:
            assert list(matrix.columns) == [".".join(np.atleast_1d(name)) for name in frame.columns], story
        assert (matrix.index and list(matrix.index)) == (list(frame.index) if "index_col" in options else None), story
        compared |= options.keys()
    assert READ_OPTIONS.keys() - compared == {"exclude", "categorical", "expand", "side_columns", *ABOUT_TIMES}


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["01/02/2024", "03/04/2024"], {"dayfirst": True}),
        (["01/02/2024", "03/04/2024"], {"dayfirst": False}),
        (["20240131", "", "20240201"], {}),
        (["2024-01", "2024-02"], {}),
        (["24/01/31 07h05", "69/02/01 19h30"], {"date_format": "%y/%m/%d %Hh%M"}),
        (["2024 366", "2023 001"], {"date_format": {"t": "%Y %j"}}),
    ],
)
def test_the_options_about_times_mean_what_they_do_in_pandas(read, cells, options):
    text = "a,t\n" + "".join(f"1,{cell}\n" for cell in cells)
    expected = pd.read_csv(io.StringIO(text), parse_dates=["t"], **options)["t"].to_numpy("M8[us]")
    assert_array_equal(np.asarray(read(text, parse_dates=["t"], **options).index), expected, strict=True)


def test_words_that_pandas_takes_for_missing_are_categories_unless_they_are_listed(read):
    words = ("none", "None", "NA", "null", "NULL", "nan", "n/a", "#N/A", "<NA>", "x")
    text = "k,a\n" + "".join(f"{word},1\n" for word in words)
    assert read(text, categorical="k").categories["k"] == words
    assert read(text, categorical="k", na_values=words[1:-1]).categories["k"] == ("none", "x")


@pytest.mark.parametrize("options", [{"header": 2}, {"header": 1, "comment": "#"}, {"header": [1, 2]}])
def test_header_counts_comments_as_pandas_does(read, options):
    text = "# a,note\n\nx,y\na,b\n1,2\n"
    frame, matrix = pd.read_csv(io.StringIO(text), **options), read(text, **options)
    assert list(matrix.columns) == [".".join(np.atleast_1d(name)) for name in frame.columns]
    assert matrix[:].tolist() == frame.values.tolist()


def test_a_header_that_points_at_a_comment(read):
    assert read("# a note\n# a,b\n1,2\n", header=1).columns == ("a", "b")
    assert read("# a note\na,b\n1,2\n", header=0).columns == ("a", "b")
    with pytest.raises(ValueError, match="line 2: header=1 counts comment lines.*comment='#'"):
        read("# one\n# two\nu,v,w\na,b,c\n1,2,3\n", header=1)


@pytest.mark.parametrize("usecols", [[1, 3, 2], ["d", "b", "c"], lambda name: name != "a"])
@pytest.mark.parametrize("index_col", [0, 1, -1, "c"])
def test_index_col_counts_among_the_usecols(read, usecols, index_col):
    text, options = "a,b,c,d\n1,2,3,4\n", {"usecols": usecols, "index_col": index_col}
    frame, matrix = pd.read_csv(io.StringIO(text), **options), read(text, **options)
    assert (matrix.index.name, matrix.columns) == (frame.index.name, tuple(frame.columns))


def test_an_index_col_past_the_usecols_is_refused(read):
    with pytest.raises(ValueError, match="counts among the usecols, which are 2; give the column's name"):
        read("a,b,c\n1,2,3\n", usecols=[0, 1], index_col=2)
