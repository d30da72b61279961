"""A `.csv` output reads back as what was written."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.convert.copies import assert_same, decoded, sales
from tests.matrices import write_matrix


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(matrix_piece_bytes=400, text_piece_bytes=2048)


def test_names_labels_and_categories_come_back():
    original = sales("in.npy")
    for copy in (mm.convert(original, "out.csv"), mm.convert("out.csv", "back.npy", categorical=["city"])):
        assert (copy.columns, copy.index[:].tolist()) == (original.columns, original.index[:].tolist())
        assert decoded(copy, "city") == decoded(original, "city")
    assert_same(mm.convert("out.csv", "like.npy", like=original), original)
    assert pd.read_csv("out.csv", index_col=0).loc["row 4"].tolist() == [4, "Lima, Peru", 0.5]


def with_category(word):
    values = np.float32([[0, 1], [1, np.nan], [np.nan, 3], [np.nan, np.nan]])
    return write_matrix("in.npy", values, "ab", categories={"a": ("x", word)})


@pytest.mark.parametrize("word", [" x ", "1", 'a"b', "a\nb", "#", "é", "NA", "None", "?", "NaN"])
def test_odd_categories(word):
    original = with_category(word)
    assert_same(mm.convert(original, "out.csv"), original)


def test_a_category_that_a_csv_cannot_keep():
    with pytest.raises(ValueError, match="'a' has an empty category.*write .parquet"):
        mm.convert(with_category(""), "out.csv")
    assert not os.path.exists("out.csv")


FORMULAS = ["=1+1", "'=1+1", "''=1+1", "@bob", "-ve", "+49 30", "-5", "'plain", '=A1&"x"']


def test_formula_guards_come_off_with_like():
    frame = pd.DataFrame({"=k": pd.Categorical(FORMULAS), "-x": 1.5, "+note": FORMULAS}, pd.Index(FORMULAS, name="@id"))
    original = mm.convert(frame, "in.npy", side_columns=["+note"])
    with pytest.warns(mm.MatrixWarning, match="apostrophe.*with like"):
        written = mm.convert(original, "out.csv")
    for copy in (written, mm.convert("out.csv", "back.npy", like=original)):
        pd.testing.assert_frame_equal(
            copy.to_pandas(), original.to_pandas(), check_dtype=False, check_categorical=False
        )
        assert set(copy.categories["=k"]) == set(FORMULAS)
    shutil.copy("out.csv", "more.csv")
    assert len(mm.convert(["out.csv", "more.csv"], "both.npy", like=original).categories["=k"]) == len(FORMULAS)


def test_apostrophes_that_like_has_too_are_kept(tmp_path):
    (tmp_path / "in.csv").write_text("'=x,k\n1,'=a\n2,b\n")
    train = mm.convert("in.csv", "train.npy")
    assert (train.columns, train.categories["k"]) == (("'=x", "k"), ("'=a", "b"))
    assert_same(mm.convert("in.csv", "test.npy", like=train), train)


def test_a_guarded_text_and_its_bare_form_are_one_category(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n'=y,1\n=y,2\n")
    matrix = mm.convert("in.csv", "back.npy", like=with_category("z"))
    assert (matrix.categories["a"], matrix[:][:, 0].tolist()) == (("x", "z", "=y"), [2, 2])


@pytest.mark.parametrize("label", ["Total", "mean"])
def test_a_last_row_of_ours_that_reads_like_a_summary(label):
    original = mm.convert(pd.DataFrame({"a": [1.0, 2, 3]}, ["x", "y", label]), "in.npy")
    assert len(mm.convert(original, "out.csv")[:]) == 3
    assert_same(mm.convert("out.csv", "back.npy", like=original), original)
    assert list(pd.read_csv("out.csv", index_col=0).index) == ["x", "y", label]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint64"])
def test_every_digit_is_written(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(4800), dtype).reshape(-1, 3)
    original = write_matrix("in.npy", values, "abc")
    assert_same(mm.convert("in.npy", "out.csv"), original)
    assert_same(mm.convert("out.csv", "back.npy", dtype=dtype), original)


@pytest.mark.parametrize("names", [["0"], ["0", "1"], ["400", "450", "700"], ["true", "inf"], ["NA", "$5"]])
def test_names_that_look_like_numbers_come_back(names):
    original = write_matrix("in.npy", np.ones((3, len(names)), "float32"), names)
    assert_same(mm.convert(original, "out.csv"), original)
    assert_same(mm.convert("out.csv", "back.npy"), original)


def test_dtype_rounds_on_request(tmp_path):
    mm.convert(write_matrix("in.npy", [[1 / 3]], "x"), "out.csv", dtype="float32")
    assert (tmp_path / "out.csv").read_text() == "x\n0.33333334\n"


@pytest.mark.parametrize("index", [np.array([2**62, -1]), np.array(["2024-02-29", "2024-03-01"], "M8[us]")])
def test_labels_of_other_kinds(index):
    original = write_matrix("in.npy", np.float32([[1], [np.nan]]), "x", index=index)
    assert_same(mm.convert(original, "out.csv"), original)
    assert_same(mm.convert("out.csv", "back.npy"), original)


def test_no_rows(tmp_path):
    assert mm.convert(sales("in.npy").select(slice(0)), "out.csv")[:].shape == (0, 3)
    assert (tmp_path / "out.csv").read_text() == ",id,city,price\n"


def test_categories_that_grow_while_it_is_written(tmp_path):
    lines = ["word;x", *(f"w{n // 3};{n},5" for n in range(2000))]
    (tmp_path / "in.txt").write_text("\n".join(lines))
    mm.convert("in.txt", "out.csv", categorical=["word"], threads=3)
    assert (tmp_path / "out.csv").read_text().split() == [line.replace(",", ".").replace(";", ",") for line in lines]


def test_refusals(tmp_path):
    original = sales("in.npy")
    (tmp_path / "old.csv").write_text("kept")
    with pytest.raises(FileExistsError):
        mm.convert(original, "old.csv")
    with pytest.raises(ValueError, match="without compression"):
        mm.convert(original, "out.csv", compression="gzip")
    with pytest.raises(ValueError, match="name them with columns"):
        mm.convert(original, "out.csv", index_col=None, transform=lambda rows: rows[:, :2])
    with pytest.raises(ValueError, match=r"\.csv"):
        mm.convert(original, "out.tsv")
    assert sorted(os.listdir()) == ["in.npy", "in.npy.meta", "old.csv"]


def test_the_command(cli):
    sales("in.npy")
    status, output, errors = cli("convert", "in.npy", "-o", "out.csv")
    assert (status, errors) == (0, "")
    assert output.startswith("out.csv: 300 × 3 float32")
