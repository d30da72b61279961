"""No row vanishes and none is invented, whichever way a table is read."""

import gzip
import os
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.convert.stopping import after_block, press_ctrl_c

NAN = float("nan")
TOWNS = "town,a,b\nUlm,1,2.5\nBonn,3,4.5\n"


@pytest.mark.parametrize(
    "text",
    [
        TOWNS + "Total,4,7\n",
        TOWNS + "Total (2 towns),4,7\n",
        TOWNS + ",,\n\nGRAND TOTAL:,4,\nSum,4,7.0\nSource: a survey,,\nThe end",
        TOWNS + 'Total, 4e0 ,"7.1"',
        '"town","a","b"\n"Ulm",1,2.5\n"Bonn",3,4.5\n"Total",4,7\n',
        TOWNS.replace(",", ";").replace(".", ",") + "Summe;4;7,0\r\n",
        TOWNS.replace(",", " ") + "total 4 7\n",
        "day,a,b\n2024-01-01,1,2.5\n2024-01-02,3,4.5\nTotal,4,7\n",
        ",town,a,b\n0,Ulm,1,2.5\n1,Bonn,3,4.5\n2,Total,4,7\n",
        "town,a,b\nUlm,$1,2.5%\nBonn,$3,4.5%\nTotal,$4,7%\n",
        "year,a,b\n2020,1,2.5\n2021,3,4.5\nTotal,4,7\n",
    ],
)
def test_a_last_row_of_totals_is_no_data(read, text):
    for options in ({}, {"dtype": None}, {"nrows": 3}):
        matrix = read(text, **options)
        assert (matrix[:][:, -2:].tolist(), matrix.warned) == ([[1, 2.5], [3, 4.5]], "")


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("Total,5,7\n", "'5' is not the sum of 'a', which is 4"),
        ("Total,4,7.3\n", "'7.3' is not the sum of 'b', which is 7"),
        ("Mean,2,3.5\n", "'2' is not the sum"),
        ("Source: us,1,2\n", "'1' is not the sum"),
        ("Total,,\n", "it does not hold the sums"),
    ],
)
def test_another_such_row_is_refused(read, rest, cause):
    with pytest.raises(mm.ParseError, match=f"line 4: .*{cause}.*pass skipfooter=1; .* skipfooter=0"):
        read(TOWNS + rest)
    assert [len(read(TOWNS + rest, **it)) for it in ({"skipfooter": 1}, {"nrows": 2}, {"skipfooter": 0})] == [2, 2, 3]


def test_the_advice_counts_all_the_closing_lines(read):
    with pytest.raises(mm.ParseError, match="line 5: .*skipfooter=4$"):
        read(TOWNS + "Total,4,7\nMean,2,3.5\nThe end\n1,2\n", skipfooter=1)


def test_totals_may_be_of_rows_that_were_rounded_or_written_in_full(read):
    assert len(read("k,share\nx,33.3\ny,33.3\nz,33.3\nTotal,100.0\n")) == 3
    values = np.random.default_rng(0).normal(size=2000)
    rows = "".join(f"r{row},{value}\n" for row, value in enumerate(values))
    for dtype in (None, "float32"):
        assert len(read(f"k,a\n{rows}Total,{values.sum()}\n", dtype=dtype)) == 2000


def test_totals_may_exceed_the_dtype_and_be_long(read):
    assert len(read("k,a\nx,100\ny,100\nTotal,200\n", dtype="int8")) == 2
    assert read("".join(f"{k}{f',{n}' * 3000}\n" for k, n in (("x", 2), ("y", 3), ("Total", 5)))).shape == (2, 3000)


@pytest.mark.parametrize("labels", ["all men women all", "men women Total Total", "Total"])
def test_a_label_that_other_rows_have_too_is_data(read, configure, labels):
    configure(text_piece_bytes_a_column=0)
    text = "k,a\n" + "".join(f"{label},1\n" for label in labels.split())
    for size in range(1, len(text), 2):
        configure(text_piece_bytes=size)
        assert len(read(text)) == len(labels.split())


def test_totals_are_found_wherever_the_text_is_cut(read, configure):
    configure(text_piece_bytes_a_column=0)
    for size in range(1, 60, 2):
        configure(text_piece_bytes=size)
        assert len(read(TOWNS + "Total,4,7\nSum,4,7\nThe end\n", threads=3)) == 2
        with pytest.raises(mm.ParseError, match="line 4"):
            read(TOWNS + "Total,4,8\n", threads=3)


def through_a_pipe(path, out):
    pipe = path.with_suffix(".pipe")
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()])
    writer.start()
    try:
        return mm.convert(pipe, out)
    finally:
        writer.join()


def from_an_archive(path, out):
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    return mm.convert(path.with_suffix(".gz"), out)


def after_an_interruption(path, out):
    with after_block(3, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        mm.convert(path, out)
    with warnings.catch_warnings(action="ignore"):
        return mm.convert(path, out)


@pytest.fixture(params=["convert", "open", "open with a dtype", "pipe", "archive", "resume", "cluster", "several"])
def any_way(request, tmp_path, small_steps, configure):
    """Gives the array of a text, which is read in many pieces."""
    configure(smallest_cluster_text_bytes=2000, index_piece_bytes=2000)
    ways = {
        "convert": mm.convert,
        "open": lambda path, _: mm.open(path),
        "open with a dtype": lambda path, _: mm.open(path, dtype="float64"),
        "pipe": through_a_pipe,
        "archive": from_an_archive,
        "resume": after_an_interruption,
        "cluster": lambda path, out: mm.convert(path, out.with_suffix(""), client=request.getfixturevalue("client")),
    }

    def array_of(text, name):
        path, out = tmp_path / f"{name}.csv", tmp_path / f"{name}.npy"
        path.write_text(text)
        if request.param == "several":
            path.with_suffix(".txt").write_text(text)
            return np.split(mm.convert([path, path.with_suffix(".txt")], out)[:], 2)[1]
        return ways[request.param](path, out)[:]

    return array_of


def test_totals_are_checked_in_every_way(any_way):
    rows = "a,b\n" + "".join(f"{row},{row / 4}\n" for row in range(5, 4005))
    assert any_way(rows + "Total,2004500\n", "right")[:, 0].tolist() == list(range(5, 4005))
    with pytest.raises(mm.ParseError, match="line 4002: .*which is 2004500.*skipfooter=1"):
        any_way(rows + "Total,2004501\n", "wrong")


def test_a_blank_line_in_one_column_is_a_missing_value_in_every_way(any_way):
    values = [NAN if row % 7 < 2 or 3000 < row < 6000 else row for row in range(12_000)] + [1]
    text = "y\n" + "".join("\n" if np.isnan(value) else f"{value}\n" for value in values) + "\n\n"
    assert_array_equal(any_way(text, "gaps")[:, 0], values)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("\n# a note\n\n1\n \n3\n\nThe last line: a note\n", [1, NAN, 3]),
        ("y\r\n\r\n1\r\n# a note\r\n3\r\n", [NAN, 1, 3]),
        ("y\r\r\n1\r\r\n3\r\r\n", [1, 3]),
        ("  1.5\n" + "\n" * 99 + "  2.5\n", [1.5, *[NAN] * 99, 2.5]),
        ("kind\ncat\n\ndog\ncat\n", [0, NAN, 1, 0]),
    ],
)
def test_which_blank_lines_are_missing_values(read, text, values, kernel):
    assert_array_equal(read(text)[:][:, 0], values)


@pytest.mark.parametrize("top", ["y\npending", "my value\nabout 1.5"])
def test_a_bad_first_cell_does_not_become_the_name_of_a_lone_column(read, top):
    with pytest.raises(mm.ParseError, match="line 2"):
        read(f"{top}\n2.5\n3\n")
    assert read("Sales report\ny\n2.5\n3\n").columns == ("y",)


def test_a_total_may_be_labelled_in_any_column(read):
    assert read("a,town\n1,Ulm\n2,Bonn\n3,Total\n").categories == {"town": ("Ulm", "Bonn")}


def test_a_blank_line_is_a_missing_value_that_integers_cannot_hold(read):
    with pytest.raises(mm.ParseError, match="line 3.*missing value"):
        read("y\n1\n\n3\n", dtype="int32")


@pytest.mark.parametrize("first", ["#ff0000", "red"])
@pytest.mark.parametrize("row", ["#00ff00,1x", "#00ff00,oops", "%a,oops", "#00ff00,1,2", "# 7,1x"])
def test_a_row_that_opens_as_a_comment_does_is_a_bad_row(read, first, row, kernel):
    text = f"colour,n\n{first},1\n{row}\n{first}0,3\n"
    with pytest.raises(mm.ParseError, match="line 3"):
        read(text)
    assert "1 bad row" in read(text, on_bad_lines="skip").warned


@pytest.mark.parametrize("options", [{}, {"header": 0}])
@pytest.mark.parametrize("sep", [",", ";", "\t", " "])
@pytest.mark.parametrize("cell", ["Oslo", "2024-01-31", "$2.50"])
@pytest.mark.parametrize("mark", ["#", "%"])
def test_a_table_whose_ids_all_open_with_a_mark_has_every_row(read, mark, cell, sep, options):
    text = f"order,x,amount\n{mark}1001,{cell},2.5\n{mark}1002,{cell},3.5\n".replace(",", sep)
    assert read(text, **options)["amount"][:].tolist() == [2.5, 3.5]


@pytest.mark.parametrize(
    "text",
    [
        "#ff0000,red,255\n#00ff00,green,0\n",
        "#1001 Oslo 2.5\n#1002 Rome 3.5\n",
        "#1001,$2.50\n#1002,$3.50\n",
        "order,price\n#1001,$2.50\n#1002,$3.50\n",
        "order,town\n#1001,Oslo\n#1002,Rome\n",
        "order town\n#1001 Oslo\n#1002 Rome\n",
        "order,town,n\n# 1001,Oslo,2\n# 1002,Rome,3\n",
        "#order,town,n\n#1001,Oslo,2\n#1002,Rome,3\n",
        "# made by hand\norder,town,n\n#1001,Oslo,2\n# a note\n#1002,Rome,3\nSource: a survey\n",
    ],
)
def test_marked_ids_are_rows_in_any_form_of_table(read, text):
    assert len(read(text)) == 2


def test_a_lone_column_of_marked_ids_has_every_row(read):
    assert len(read("order\n#1001\n#1002\n", categorical=["order"])) == 2


@pytest.mark.parametrize("options", [{}, {"categorical": ["town"]}])
def test_a_long_table_of_marked_ids_has_every_row(read, tmp_path, options):
    text = "order,town,amount\n" + "".join(f"#{row},{'Oslo' if row % 2 else 'Rome'},{row}\n" for row in range(20_000))
    assert read(text, **options)["amount"][:].tolist() == list(range(20_000))
    assert len(mm.open(tmp_path / "table.csv", **options)) == 20_000


@pytest.mark.parametrize(
    ("above", "row", "below"),
    [
        ("id,a,b\n1,2,3\n2,3,4", "#3,n.d.,5", "4,6,7"),
        ("id a b\n1 2 3\n2 3 4", "#3 n.d. 5", "4 6 7"),
        ("a,b\n1,2\n3,4", "#REF,5", "6,7"),
        ("a,b\n1,2\n3,4", "#3,oops", "6,7"),
        ("7,1.5\n1,2.5\n3,4.5", "%REF,5", "6,7"),
        ("a, b\n1, 2\n3, 4", "#REF, 5", "6, 7"),
        ("id,a,b\nA1,2,5\nA2,3,6", "# of items,n.a.,7", "A4,4,7"),
        ("id,a,b\nA1,2,5\nA2,3,6", "# of items,unknown,7", "A4,4,7"),
        ("id,a,b\nA1,2,5\nA2,3,6", "% change,-,7", "A4,4,7"),
        ("id,a,b\nA1,2,5\nA2,3,6", "% change,-,-", "A4,4,7"),
        ("id, a, b\nA1, 2, 5\nA2, 3, 6", "% change, -, 7", "A4, 4, 7"),
    ],
)
def test_a_marked_line_of_the_tables_width_with_a_bad_cell_is_an_error(read, above, row, below, kernel):
    text = f"{above}\n{row}\n{below}\n"
    with pytest.raises(mm.ParseError, match=f"line 4.*comment=.{row[0]}"):
        read(text)
    assert read(text, comment=row[0])[:].tolist() == read(f"{above}\n{below}\n")[:].tolist()


@pytest.mark.parametrize("first", ["1", "A1"])
@pytest.mark.parametrize("line", ["# id,a,b", "#id,a,b", "# by Ann, Bob, 2020", "# name,m,m/s", "# ---,---,---"])
def test_a_comment_of_the_tables_width_is_skipped(read, first, line):
    assert len(read(f"id,a,b\n{first},2,5\n{line}\n{first}0,3,6\n")) == 2


def test_settings_above_rows_of_numbers_are_comments(read):
    assert read("# rate,100\n#gain,2\n1.5,2\n3.5,4\n")[:].tolist() == [[1.5, 2], [3.5, 4]]
    assert len(read("# rate,100\n#N/A,2\n1.5,2\n3.5,4\n")) == 3
    with pytest.raises(mm.ParseError, match="line 2.*spreadsheet"):
        read("# rate,100\n#DIV/0!,2\n1.5,2\n3.5,4\n")


def test_comments_between_labelled_rows_are_still_comments(read):
    assert len(read("k,n\nx,1\n# a note, with a comma\n#bare\n## k,n\ny,3\n")) == 2


def test_skipping_cannot_drop_every_row(tmp_path, client, configure):
    configure(smallest_cluster_text_bytes=200)
    (path := tmp_path / "in.csv").write_text("a,b\n" + "1,2.5\n" * 500)
    for call in (
        lambda **options: mm.convert(path, tmp_path / "out.npy", **options),
        lambda **options: mm.convert(path, tmp_path / "parts", client=client, **options),
        lambda **options: mm.open(path, **options),
    ):
        with pytest.raises(mm.ParseError, match="line 2: .*every row.*'2.5' is not a whole number"):
            call(dtype="int32", on_bad_lines="skip")


def test_usecols_keeps_a_first_column_only_if_it_is_the_index(read):
    assert read("g,x\n" + "a,1\nb,2\n" * 100, usecols=["x"]).index is None
    assert read("g,x\na,1\nb,2\n", usecols=["x"]).index.name == "g"
    assert read("day,x\n" + "2024-01-01,1\n" * 200, usecols=["x"]).index.name == "day"


def test_the_metadata_has_no_skipped_text_and_no_folder(tmp_path):
    (folder := tmp_path / "secret folder").mkdir()
    (folder / "towns.csv").write_text(f"A secret title\n# a secret\n{TOWNS}Source: a secret,,\nThe secret end\n")
    assert "towns.csv" in str(mm.convert(folder / "towns.csv", tmp_path / "out.npy"))
    assert b"secret" not in (tmp_path / "out.npy.meta").read_bytes()
    assert "secret" not in str(mm.open(tmp_path / "out.npy")._view.store.metadata.provenance)


def test_a_column_that_only_the_folders_hold_is_not_lost_in_silence(tmp_path, client):
    for year in (2023, 2024):
        (folder := tmp_path / "in" / "run=1" / f"year={year}").mkdir(parents=True)
        (folder / "part.csv").write_text("a,b\n1,2\n")
    source, out = tmp_path / "in/*/*/*.csv", tmp_path / "out.npy"
    for call in (lambda: mm.convert(source, out), lambda: mm.open(source)):
        with pytest.raises(mm.ParseError, match=r"folders hold 'year'.*exclude=\['year'\]"):
            call()
    assert mm.convert(source, out, exclude=["year", "b"]).shape == (2, 1)
    assert mm.convert(source, tmp_path / "parts", exclude="year", client=client).shape == (2, 2)
    assert (mm.open(source, usecols=["a"]).shape, mm.open(folder / "*.csv").shape) == ((2, 1), (1, 2))


@pytest.mark.parametrize("row", ["#REF,oops", "#3,4", "%3,4"])
@pytest.mark.parametrize("above", ["a,b\n1,2\n", "a,b\n", "1,2\n"])
def test_a_mark_that_touches_the_first_cell_of_a_whole_row_does_not_hide_it(read, above, row):
    text, line = f"{above}{row}\n5,6\n", above.count("\n") + 1
    with pytest.raises(mm.ParseError, match=f"line {line}.*comment=.{row[0]}") as caught:
        read(text)
    assert "table" not in str(caught.value).partition("line")[2]
    assert read(text, comment=row[0])[-1].tolist() == [5, 6]


@pytest.mark.parametrize("options", [{"na_values": ["#REF"]}, {"exclude": ["a"]}])
def test_a_marked_row_stays_a_bad_row_when_its_first_cell_is_no_fault(read, options):
    with pytest.raises(mm.ParseError, match="line 3.*'oops'"):
        read("a,b\n1,2\n#REF,oops\n5,6\n", **options)


def test_a_marked_word_in_a_lone_column_is_a_bad_row(read):
    with pytest.raises(mm.ParseError, match="line 3.*'#3'"):
        read("y\n1\n#3\n5\n")


@pytest.mark.parametrize("text", ["a,b\n1,2\n# 3,4\n5,6\n", "1 2\n#3 4\n5 6\n"])
def test_a_row_that_is_commented_out_is_skipped(read, text):
    assert read(text)[:].tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize("at", [1, 2, 3])
def test_prose_with_a_comma_is_no_row_of_a_table_of_words(read, at):
    lines = ["name,city", "Ann,Oslo", "Bob,Rome"]
    lines.insert(at, "# a note, with a comma")
    assert read("\n".join(lines) + "\n").to_pandas()["city"].to_dict() == {"Ann": "Oslo", "Bob": "Rome"}


@pytest.mark.parametrize(
    "text",
    [
        "name,city\nAnn,Oslo\n# note,more\nBob,Rome\n",
        "name,city\nAnn,Oslo\n#a note, and more\nBob,Rome\n",
        "name, city\nAnn, Oslo\n# a note, and more\nBob, Rome\n",
        "word tag\nthe DET\n# SYM\ncat NOUN\n",
        "name,n\nAnn,1\n# made by Cy, 2020\nBob,2\n",
    ],
)
def test_a_line_that_could_be_a_comment_or_a_row_is_an_error(read, text):
    with pytest.raises(mm.ParseError, match="line 3.*a comment or a row.*comment='#'.*comment=None"):
        read(text)
    assert (len(read(text, comment="#")), len(read(text, comment=None))) == (2, 3)


def test_a_row_of_words_between_rows_is_not_said_to_be_a_second_table(read):
    with pytest.raises(mm.ParseError, match="line 3.*on_bad_lines.*if another table starts.*skiprows=2") as caught:
        read("a,b\n1,2\nREF,oops\n5,6\n7,8\n")
    assert "2 tables" not in str(caught.value)
