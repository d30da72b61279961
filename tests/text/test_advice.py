"""An error names only options that work, and gives the whole call."""

import shlex
import warnings
from pathlib import Path

import pytest

import mmapmatrix as mm
from tests.text.advice import advised_options

GOOD = "1,2\n3,4\n5,6\n"
FAULTY = {
    "placeholders": ("a,b\n1,-\nn.d.,2\n3,x y\n" + GOOD, {}),
    "late placeholders": ("a,b\n" + GOOD * 20_000 + "1,-\nx,2\n", {"na_values": ["-9"]}),
    "two faults": ('a,b\n"1,234.5",-\n' + GOOD, {"skiprows": 0}),
    "a total": ("a,b\n" + GOOD + "mean,3,4\n", {}),
    "a total above a declared footer": ("a,b\n" + GOOD + "mean,3,4\n7\n", {"skipfooter": 1}),
    "units above one row": ("Title\na,b\nm,s\n1,2\n", {}),
    "remarks": ("a,b\n1,2 # first\n" + GOOD, {}),
    "colons": ("1:2\n3:4\n", {}),
    "a short header": ("junk\na,b\n1,2,3\n4,5,6\n", {"skiprows": 1}),
    "a tie": ("1;x,2\n3;y,4\n", {}),
    "commas in doubt": ("a;b\n1,234;5\n", {}),
    "an open quote": ('a,"b\n' + GOOD, {}),
    "only ids": ("id\n" + "".join(f"k{row}\n" for row in range(100)), {}),
    "a code": ("a,b\n" + GOOD + "7,2A\n", {}),
    "amounts in an unknown form": ("a,b\n1,1_000\n2,2_000\n", {}),
    "a fraction": ("a,b\n1,2.5\n", {"dtype": "int16"}),
    "a long id": ("id,b\n123456789012345678901234,2\n", {"dtype": "int64"}),
}


@pytest.fixture(autouse=True)
def prepared(in_a_folder):
    with warnings.catch_warnings(action="ignore", category=mm.MatrixWarning):
        yield


def refusal(text, read=lambda **options: mm.convert("in.csv", "out.npy", **options), **options):
    Path("in.csv").write_text(text)
    with pytest.raises(mm.ParseError) as caught:
        read(**options)[:]
    return caught.value


@pytest.mark.parametrize(("text", "options"), FAULTY.values(), ids=FAULTY)
def test_all_that_is_advised_works(text, options):
    error = refusal(text, **options)
    assert len(eval(error.__notes__[0].removeprefix("The whole call: "), {"mmapmatrix": mm}))
    for advised in advised_options(error):
        assert len(mm.convert("in.csv", "out.npy", overwrite=True, **options | advised)), advised
    opened = refusal(text, lambda **options: mm.open("in.csv", **options), **options)
    assert str(opened) == str(error)
    assert len(eval(opened.__notes__[0].removeprefix("The whole call: "), {"mmapmatrix": mm})[:])


@pytest.mark.parametrize(("text", "options"), FAULTY.values(), ids=FAULTY)
def test_the_command_line_gets_a_command(cli, text, options):
    Path("my table.csv").write_text(text)
    flags = [f"--{name.replace('_', '-')}={str(value).strip('[]' + chr(39))}" for name, value in options.items()]
    status, _, said = cli("convert", "my table.csv", "-o", "out.npy", *flags)
    assert status == 1
    assert cli(*shlex.split(said.partition("The whole command: mmapmatrix ")[2]))[0] == 0


def test_the_start_of_the_table_is_found_below_keys_and_values():
    error = refusal("radius 6.4\ndegree 180\nend of the head =\n" + "g 1 2\n" * 20)
    assert advised_options(error)[0] == {"skiprows": 3}


def test_all_unknown_tokens_are_named_at_once():
    assert advised_options(refusal(FAULTY["placeholders"][0]))[0] == {"na_values": ["-", "n.d.", "x y"]}


def test_a_code_among_numbers_is_first_offered_categories():
    assert advised_options(refusal(FAULTY["a code"][0]))[0] == {"categorical": ["b"]}


@pytest.mark.parametrize("row", ["7,#####", "#####,7"])
def test_a_cell_that_a_spreadsheet_had_no_room_for_is_offered_as_missing(row):
    assert advised_options(refusal(f"a,b\n{GOOD}{row}\n"))[0] == {"na_values": ["#####"]}


def test_no_spelling_is_advised_for_a_column_that_it_does_not_read():
    assert "thousands=" not in str(refusal("a,b\n1,1.234.567\n2,0.5\n3,2.5\n"))


@pytest.mark.parametrize(
    "text", ["a,b\n" + GOOD + "7,<8\n" * 5, "a,b\n" + GOOD * 20_000 + "7,8,9\n" * 100_000], ids=len
)
def test_skipping_is_not_advised_where_it_would_drop_most_rows(text):
    assert "on_bad_lines" not in str(refusal(text))


def test_skipfooter_is_not_advised_where_it_would_drop_good_rows():
    assert "skipfooter" not in str(refusal("a,b\n" + GOOD + "7\n8,9\n"))


def test_no_wider_dtype_is_advised_where_there_is_none():
    error = refusal(FAULTY["a long id"][0], dtype="int64")
    assert "wider" not in str(error)
    matrix = mm.convert("in.csv", "out.npy", dtype="int64", **advised_options(error)[0])
    assert matrix["id"][0] == "123456789012345678901234"
    assert "wider" not in str(refusal("a,b\n1,1e999\n", dtype="float64", overwrite=True))


def test_advice_about_lines_is_for_that_file_alone():
    Path("first.csv").write_text("a,b\n" + GOOD)
    error = refusal(FAULTY["a total"][0], lambda: mm.convert(["first.csv", "in.csv"], "out.npy"))
    assert error.__notes__ == ["The whole call: mmapmatrix.convert('in.csv', 'out.npy', skipfooter=1)"]


def test_the_call_shows_no_secret(cli):
    error = refusal(FAULTY["a total"][0], storage_options={"secret": "hush"})
    assert "storage_options=storage_options" in error.__notes__[0]
    said = cli("convert", "in.csv", "-o", "out.npy", "--storage-options", '{"secret": "hush"}')[2]
    assert "--storage-options ..." in said
    assert "hush" not in said


def test_flags_take_dicts_and_lists_of_lines(cli):
    Path("in.csv").write_text("a,y\nx,x\n-1,1\n2,0\n")
    flags = "--header", "0,1", "--na-values", '{"a.x": [-1]}', "--categorical", '{"y.x": ["0", "1"]}'
    assert cli("convert", "in.csv", "-o", "out.npy", *flags)[0] == 0
    assert str(mm.open("out.npy")[:].tolist()) == "[[nan, 1.0], [2.0, 0.0]]"


def test_words_below_whole_names_get_both_readings_beside_another_fault(read):
    text = "left,right\nlow,high\n1.5,2.5\n-,3.5\n4.5,5.5\n6.5,7.5\n"
    with pytest.raises(mm.ParseError) as caught:
        read(text)
    joined, skipped = (read(text, **options) for options in advised_options(caught.value)[:2])
    assert (joined.columns, skipped.columns) == (("left.low", "right.high"), ("left", "right"))
    assert joined[:, 1].tolist() == skipped[:, 1].tolist() == [2.5, 3.5, 5.5, 7.5]
