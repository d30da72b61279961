"""Messages and summaries say what a user can act on."""

import numpy as np
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix


@pytest.fixture(autouse=True)
def folder(in_a_folder, tmp_path):
    (tmp_path / "in.csv").write_text(f"id;x;kind\n{'long' * 20};1,5;{'wide' * 20}\n\nb;2;c\n")


@pytest.mark.parametrize(
    "write",
    [
        lambda **given: mm.convert("in.csv", "x.npy", **given),
        lambda **given: mm.create("x.npy", **given).__enter__(),
    ],
)
def test_a_dtype_for_each_column_is_explained(write):
    with pytest.raises(ValueError, match="one dtype for all its columns"):
        write(dtype={"x": "int32"})
    for nonsense in ("f4,,", ["f4"], ("f4", -1)):
        with pytest.raises(ValueError, match="dtype is float16"):
            write(dtype=nonsense)


@pytest.mark.parametrize(
    ("value", "dtype", "advice"),
    [
        (300, "int8", "choose a wider dtype"),
        (-1, "uint64", "choose a signed dtype"),
        (np.uint64(2**63), "int64", "only uint64 holds it"),
        (1e30, "int64", "no integer dtype holds it, so choose float64"),
        (np.inf, "int32", "choose float64"),
        (1e300, "float32", "choose a wider dtype"),
    ],
)
def test_advice_about_a_value_that_does_not_fit_can_be_followed(value, dtype, advice):
    with pytest.raises(ValueError, match=advice), mm.create("x.npy", dtype=dtype) as writer:
        writer.append([value])


def test_what_is_not_true_or_false_is_refused():
    matrix = write_matrix("x.npy", np.ones((4, 1)))
    for call in (
        lambda: matrix.split(0.5, 0.5, random="no"),
        lambda: mm.create("x.npy", overwrite="no").__enter__(),
        lambda: mm.verify("x.npy", progress="no"),
    ):
        with pytest.raises(TypeError, match="is True or False, not 'no'"):
            call()


def test_head_gives_a_pipe_whole_labels_and_categories(cli):
    mm.convert("in.csv", "x.npy", categorical="kind")
    assert cli("head", "x.npy")[1].splitlines()[1].split() == ["long" * 20, "1.5", "wide" * 20]


def test_a_progress_bar_spells_out_escape_codes(capsys):
    mm.convert("in.csv", "\x1b[2J.npy", exclude="kind", progress=True)
    shown = capsys.readouterr().err
    assert "\\x1b[2J.npy" in shown
    assert "\x1b[2J" not in shown


def test_the_summary_says_in_words_how_the_source_was_read():
    assert (
        "source: in.csv (183 B, separated by semicolons, decimal comma, header on line 1, "
        "row labels from column 1, 1 blank line skipped)"
    ) in repr(mm.convert("in.csv", "x.npy", exclude="kind"))


def test_stats_show_as_a_table():
    assert repr(write_matrix("x.npy", [[1, np.nan], [2, 1e-7]], ["a", "\x1b"]).stats).splitlines() == [
        "Stats of 2 columns",
        "column  count  missing   mean  std    min    max",
        "a           2        0    1.5  0.5      1      2",
        "\\x1b        1        1  1e-07    0  1e-07  1e-07",
    ]
    assert len(repr(write_matrix("x.npy", np.ones((1, 5000))).stats).splitlines()) == 15
