"""A CSV that is opened in place equals the same file, converted."""

import gzip
import json
import os
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._store import text as text_store
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import Schema

NUMBERS = "a,b,c\n" + "".join(f"{row},{row / 8},-{row}\n" for row in range(300))


@pytest.fixture
def small_pieces(configure):
    configure(index_piece_bytes=200, largest_text_chunk_bytes=40, text_span_bytes=300)


def written(folder, *texts):
    paths = [folder / f"part-{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode(errors="surrogateescape"))
    return paths


def outcome(make):
    """All that a user can see of a matrix, or of the error in its place."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            matrix = make()
            values = np.asarray(matrix)
        except mm.ParseError as error:
            return {"error": (str(error), error.path, error.line, error.column)}
        order = np.random.default_rng(0).permutation(len(matrix))
        assert_array_equal(matrix[order], values[order])
        assert_array_equal(np.asarray(pickle.loads(pickle.dumps(matrix))), values)
        index = matrix.index
        return {
            "values": (values.dtype, values.shape, values.tobytes()),
            "columns": matrix.columns,
            "categories": dict(matrix.categories),
            "labels": None if index is None else (index.name, index.dtype, index[order].tolist()),
            # A run of skipped lines is listed once for each split that it lies in.
            "warned": sorted(re.sub(r"(lines \d+), .*", r"\1", str(warning.message)) for warning in warned),
        }


def as_converted(paths, **options):
    converted = outcome(lambda: mm.convert(paths, paths[0].parent / "out.npy", overwrite=True, **options))
    assert outcome(lambda: mm.open(paths, **options)) == converted
    return converted


def labelled(label, last=None):
    return "id,x\n" + "".join(f"{label(row)},{row}\n" for row in range(99)) + f"{last or label(99)},99\n"


CASES = {
    "plain": (NUMBERS, {}),
    "no last line end": (NUMBERS.rstrip(), {}),
    "crlf": (NUMBERS.replace("\n", "\r\n"), {}),
    "cr": (NUMBERS.replace("\n", "\r"), {}),
    "header alone": ("a,b,c\n", {}),
    "titles and a byte order mark": ("\ufeffSales\n\n" + NUMBERS, {}),
    "decimal comma": (NUMBERS.replace(",", ";").replace(".", ","), {"dtype": "float64"}),
    "spaces": (NUMBERS.replace(",", "   "), {"usecols": ["c", "a"], "dtype": "int16"}),
    "blank lines": (NUMBERS.replace("0\n", "0\n" + "\n" * 250), {}),
    "comments and headers": (NUMBERS.replace("7\n", '7\n# "note\na,b,c\n'), {}),
    "bare rows": (NUMBERS.replace("50\n", "50\n" + ",,\n" * 150) + ",,\n" * 150, {}),
    "bare rows below integers": ("a,b\n" + "1,2\n" * 90 + ",\n" * 200, {"dtype": "int8"}),
    "nrows": (NUMBERS + "x\n", {"nrows": 123}),
    "nrows within bare rows": (NUMBERS + ",,\n" * 200 + "1,2,3\n", {"nrows": 400}),
    "no rows wanted": (NUMBERS, {"nrows": 0}),
    "skipped rows": (NUMBERS.replace("5,-1", "x,-1") + "1,2\n", {"on_bad_lines": "skip"}),
    "missing numbers": (NUMBERS, {"na_values": [-7, 2.5]}),
    "rounding": (NUMBERS + "16777217,1,1\n", {}),
    "quoted lines": (labelled(lambda row: f'"line {row}\n{"x,1" * (row % 30)}\n"'), {"index_col": 0}),
    "integer labels": (labelled(lambda row: 5 * row), {"index_col": "id"}),
    "integers, then text": (labelled(lambda row: row, "007"), {"index_col": "id"}),
    "times": (labelled(lambda row: f"20{row:02}-01-01T10:00Z"), {}),
    "fine times": (labelled(lambda row: f"20{row:02}-01-01", "2100-01-01 00:00:00.000000001"), {}),
    "empty labels": (labelled(lambda row: ""), {"index_col": 0}),
    "categories": (labelled(lambda row: f"kind {row // 9}", "NA"), {"categorical": ["id"]}),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("pieces", ["small", "usual"])
def test_it_equals_the_converted_file(name, pieces, tmp_path, request):
    if pieces == "small":
        request.getfixturevalue("small_pieces")
    text, options = CASES[name]
    assert "error" not in as_converted(written(tmp_path, text), **options)


LONG = NUMBERS + "1,2,3\n" * 30_000  # past the sample that is sniffed
FAULTS = {
    "text": (LONG + "1,x,3\n1,2,3\n", {}, 30_302),
    "a short row": (LONG + "\n1,2", {}, 30_303),
    "text above a short row": (LONG + "1,x,3\n" + NUMBERS + "1,2\n", {}, 30_302),
    "a stray quote": (LONG + '1,"2,3\n1,2,3\n', {}, 30_302),
    "out of range": (NUMBERS, {"dtype": "int8", "usecols": ["a"]}, 130),
    "a bare row of integers": ("a,b\n1,2\n" + ",\n" * 300 + "3,4\n", {"dtype": "int8"}, 3),
    "a label that is not UTF-8": (LONG + "\udcff,2,3\n", {"index_col": 0}, 30_302),
    "too many categories": (NUMBERS, {"dtype": "int8", "usecols": ["a"], "categorical": ["a"]}, 130),
    "a wrong shape line": ("9 3\n" + "w 1 2 3\n" * 5, {}, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_errors_are_those_of_convert(name, tmp_path, small_pieces):
    text, options, line = FAULTS[name]
    assert as_converted(written(tmp_path, text), **options)["error"][2] == line


LINES = [
    "1,2,3",
    "4,5.5,6",
    "7,,9",
    ",,",
    "",
    "# note",
    "a,b,c",
    '"8\n",1,2',
    "1,2",
    "1,x,3",
    '"1,2,3',
    "k,1,2",
]
OPTIONS = st.fixed_dictionaries(
    {"sep": st.just(","), "header": st.just(0), "quotechar": st.just('"')},
    optional={
        "nrows": st.integers(0, 150),
        "on_bad_lines": st.just("skip"),
        "dtype": st.just("int16"),
        "index_col": st.just(0),
        "categorical": st.just(["b"]),
    },
)
RUNS = st.tuples(st.sampled_from(LINES[:7] * 3 + LINES), st.sampled_from([1, 1, 2, 30, 80]))


@pytest.mark.slow
@settings(max_examples=120)
@given(runs=st.lists(RUNS, max_size=8), end=st.sampled_from(["\n", "\r\n", "\r"]), options=OPTIONS)
def test_any_mix_of_lines(tmp_path_factory, runs, end, options):
    text = "a,b,c\n" + "1,2,3\n" * 12 + "".join(f"{line}\n" * count for line, count in runs)
    with configured(index_piece_bytes=150, largest_text_chunk_bytes=30):
        as_converted(written(tmp_path_factory.mktemp("mix"), text.replace("\n", end)), **options)


@pytest.mark.parametrize("nrows", [None, 2, 4])
def test_files_share_their_columns_labels_and_codes(tmp_path, nrows):
    texts = ["id,kind,x\n", "id,kind,x\n1,cat,1\n2,dog,2\n3,cat,3\n", "x;id;kind\n4;4;eel\n5;five;cat\n"]
    seen = as_converted(written(tmp_path, *texts), index_col="id", categorical=["kind"], nrows=nrows)
    assert seen["categories"]["kind"] == ("cat", "dog", "eel")[: nrows or 3]
    assert len(mm.open(tmp_path / "*.csv", index_col="id", categorical=["kind"], nrows=nrows)) == (nrows or 5)


def test_rows_by_label(tmp_path, small_pieces):
    matrix = mm.open(written(tmp_path, labelled(lambda row: f"word{row}")))
    assert matrix.loc[["word70", "word3"]].tolist() == [[70], [3]]


def test_a_bad_cell_is_found_while_the_dtype_is_chosen_or_else_when_it_is_read(tmp_path):
    paths = written(tmp_path, LONG + "1,x,3\n")
    with pytest.raises(mm.ParseError, match="line 30302, column 2"):
        mm.open(paths)
    matrix = mm.open(paths, dtype="float32")
    assert matrix[8].tolist() == [8, 1, -8]
    with pytest.raises(mm.ParseError, match="line 30302, column 2"):
        matrix[-1]


def keeping_size_and_time(path):
    status = path.stat()
    path.write_text(NUMBERS.replace("299,", "999,"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [lambda path: os.truncate(path, 50), lambda path: path.write_text("\n" + NUMBERS), keeping_size_and_time],
)
def test_a_changed_file_is_an_error(tmp_path, change):
    (path,) = written(tmp_path, NUMBERS)
    matrix, pickled = mm.open(path), pickle.dumps(mm.open(path))
    change(path)
    for read in (lambda: matrix[-1], lambda: pickle.loads(pickled)[-1]):
        with pytest.raises(mm.FormatError, match="changed since it was opened"):
            read()


def test_the_index_is_sparse_and_travels(tmp_path, monkeypatch):
    matrix = mm.open(written(tmp_path, "a,b\n" + f"{'0' * 200}1,2\n" * 20_000))
    pickled = pickle.dumps(matrix)
    assert len(pickled) < len(matrix) / 2
    monkeypatch.delattr(text_store, "index_files")
    assert pickle.loads(pickled)[-1].tolist() == [1, 2]


def test_a_row_costs_one_chunk(tmp_path, monkeypatch):
    matrix, read, sizes = mm.open(written(tmp_path, LONG)), os.preadv, []
    monkeypatch.setattr(os, "preadv", lambda *arguments: sizes.append(read(*arguments)))
    assert matrix[20_000].tolist() == matrix[20_001].tolist() == [1, 2, 3]
    assert len(sizes) == 1
    assert sizes[0] < 20_000


def test_indexing_can_wait_for_the_first_use(tmp_path, monkeypatch):
    (path,) = written(tmp_path, NUMBERS)
    passes, arguments = [], (str(path), ReadOptions(), Schema(("a", "b", "c")), np.dtype("float32"))
    index_files = text_store.index_files
    monkeypatch.setattr(text_store, "index_files", lambda *given: passes.append(1) or index_files(*given))
    matrix = mm.Matrix(text_store.open_text_later(*arguments, (300, 3)))
    assert (matrix.shape, passes) == ((300, 3), [])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda row: matrix[row, "a"], range(8))) == list(range(8))
    assert passes == [1]
    with pytest.raises(mm.FormatError, match=r"\(300, 3\), not \(299, 3\)"):
        mm.Matrix(text_store.open_text_later(*arguments, (299, 3)))[0]


def test_what_cannot_be_read_in_place_points_to_convert(tmp_path):
    (tmp_path / "packed.csv").write_bytes(gzip.compress(NUMBERS.encode()))
    os.mkfifo(tmp_path / "pipe")
    for source in (tmp_path / "packed.csv", tmp_path / "pipe", "-"):
        with pytest.raises(ValueError, match="convert it"):
            mm.open(source)
    with pytest.raises(ValueError, match="convert"):
        mm.open(written(tmp_path, NUMBERS), encoding="cp1252")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_points_to_convert(tmp_path, encoding):
    (tmp_path / "other.csv").write_text(NUMBERS.replace("a", "é"), encoding)
    with pytest.raises(mm.ParseError, match="convert"):
        mm.open(tmp_path / "other.csv")


def test_options_that_do_not_apply_are_refused(tmp_path):
    (path,) = written(tmp_path, NUMBERS)
    mm.convert(path, tmp_path / "part-0.npy")
    with pytest.raises(mm.FormatError, match="cannot be opened with"):
        mm.open(tmp_path / "part-*")
    for name in ("dtype", "sep"):
        with pytest.raises(TypeError, match=f"{name} is not an option"):
            mm.open(tmp_path / "part-0.npy", **{name: "f"})
    with pytest.raises(ValueError, match="key has no meaning"):
        mm.open(path, key="x")
    with pytest.raises(TypeError, match="did you mean sep"):
        mm.open(path, delimiter=",")


def test_info_and_head(tmp_path, cli):
    (path,) = written(tmp_path, NUMBERS)
    assert "300 rows × 3 columns" in cli("info", path)[1]
    assert json.loads(cli("info", "--json", path)[1])["provenance"]["sources"][0]["sep"] == ","
    assert cli("head", "-n", 2, path)[1].split()[-3:] == ["1", "0.125", "-1"]
