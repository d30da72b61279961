"""A matrix written as CSV reads back, in other tools too."""

import csv
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._convert.writers.csv import CsvWriter
from mmapmatrix._native import kernels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.side_columns import NumberColumn, TextColumn

nan = np.nan


@pytest.fixture
def written(tmp_path):
    def write(values, labels=None, columns=None, **metadata):
        values = np.asarray(values)
        sides = {} if labels is None else {None: labels}
        metadata = Metadata(tuple(columns or "abcdefgh"[: values.shape[1]]), sides, **metadata)
        with CsvWriter(str(tmp_path / "out.csv"), "float64", True) as writer:
            writer.start(lambda: metadata)
            writer.write(writer.prepare(values, sides))
            writer.finish(metadata)
        assert os.listdir(tmp_path) == ["out.csv"]
        return (tmp_path / "out.csv").read_bytes().decode()

    return write


def test_numbers_are_short(written):
    row = [0.1, 100000, -0.0, 1e30, nan, -np.inf, 1 / 3]
    assert written(np.float32([row])) == "a,b,c,d,e,f,g\n0.1,100000,-0.0,1e+30,,-inf,0.33333334\n"
    assert written(np.float16([[0.1, 65504, -6e-8]])) == "a,b,c\n0.1,65504,-6e-08\n"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "int64", "uint64"])
def test_any_bit_pattern_reads_back(written, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(1 << 16), dtype)
    if dtype == "float16":
        values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    parse = float if values.dtype.kind == "f" else int
    lines = written(values.reshape(-1, 1)).splitlines()[1:]
    assert_array_equal(np.array([parse(line) for line in lines], dtype), values, strict=True)


def test_a_row_of_nans_is_not_a_blank_line(written):
    assert written([[1], [nan]]) == "a\n1\nNaN\n"
    assert written([[1, nan], [nan, nan]]) == "a,b\n1,\nNaN,NaN\n"


def test_labels_of_each_kind(written):
    values = [[1], [nan]]
    assert written(values, NumberColumn(np.array([-7, 2**62])), index_name="id") == f"id,a\n-7,1\n{2**62},\n"
    times = np.array(["2024-02-29T01:02:03", "NaT"], "datetime64[s]")
    assert written(values, NumberColumn(times)) == ",a\n2024-02-29T01:02:03,1\n,NaN\n"
    assert written(values, TextColumn.of(["the", "a b"])) == ",a\nthe,1\na b,\n"


def test_text_survives_quoting(written, tmp_path):
    texts = ["a,b", 'say "hi"', "two\nlines", "cr\rlf", " padded ", "", "#1", "é", "-5", "-"]
    words = [text or "%2" for text in texts]  # no category can be empty
    codes = np.zeros((len(texts), len(texts)))
    codes[:, 0] = range(len(texts))
    for labels in (texts, *([text] * len(texts) for text in texts)):
        written(codes, TextColumn.of(labels), texts, categories={"a,b": tuple(words)})
        with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        assert (header[1:], [row[0] for row in rows], [row[1] for row in rows]) == (texts, labels, words)


def test_formulas_stay_text(written):
    with pytest.warns(mm.MatrixWarning, match="before 4 texts"):
        text = written([[0]], TextColumn.of(["@x"]), ["=1+1"], index_name="+a", categories={"=1+1": ("-b,c",)})
    assert text == "'+a,'=1+1\n'@x,\"'-b,c\"\n"


def test_pandas_reads_it(written, tmp_path):
    written([[1, 2.5], [nan, nan], [0, -1]], TextColumn.of("xyz"), categories={"a": ("no", "yes")})
    expected = pd.DataFrame({"a": ["yes", nan, "no"], "b": [2.5, nan, -1]}, index=list("xyz"))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", index_col=0), expected)


@pytest.mark.parametrize("labels", [None, TextColumn.of([]), NumberColumn(np.zeros(0, "M8[s]"))])
def test_no_rows(written, labels):
    assert written(np.zeros((0, 2)), labels) == ("a,b\n" if labels is None else ",a,b\n")


@pytest.mark.parametrize("code", [-1, 2, 0.5, np.inf])
def test_a_stray_code_is_refused_and_leaves_nothing(written, code, tmp_path):
    with pytest.raises(ValueError, match="'a' is not one of the codes"):
        written([[float(code)]], categories={"a": ("no", "yes")})
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("code", "label_ends", "word_ends", "bounds"),
    [(1, [1], [1], [0, 1]), (0, [3], [1], [0, 1]), (0, [], [1], [0, 1]), (0, [1], [-1], [0, 1]),
     (0, [1], [1], [0, 2]), (0, [1], [1], [1, 0]), (0, [1], [1], [0])],
)  # fmt: skip
def test_the_kernel_checks_its_indices(code, label_ends, word_ends, bounds):
    text = np.frombuffer(b"ab", np.uint8)
    with pytest.raises(ValueError):
        kernels.format_lines(
            np.array([[code]]), [(text, np.int64(label_ends), 0)], text, np.int64(word_ends), np.int64(bounds)
        )
