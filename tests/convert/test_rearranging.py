"""Sorting and transposing, in memory, in many runs, and with so many that they are merged twice."""

import os
import shutil
import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._convert import rearrange
from mmapmatrix._convert import transpose as transposer

SMALL_PIECES = {"matrix_piece_bytes": 1 << 10, "text_piece_bytes": 1 << 10, "smallest_part_bytes": 1 << 11}
SIZES = {
    "in memory": SMALL_PIECES,
    "in runs": SMALL_PIECES | {"most_rearranging_bytes": 1 << 17, "mark_every_bytes": 100},
    "merged twice": SMALL_PIECES | {"most_rearranging_bytes": 1 << 14, "mark_every_bytes": 100},
}
DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


@pytest.fixture(params=SIZES)
def size(in_a_folder, request, configure):
    configure(**SIZES[request.param])
    return request.param


def stored(frame, path="in.npy", dtype="float64"):
    with mm.create(path, columns=list(frame.columns), dtype=dtype, overwrite=True) as writer:
        writer.append(frame)
    return mm.open(path)


def assert_same(matrix, frame):
    assert matrix.columns == tuple(frame.columns)
    np.testing.assert_array_equal(matrix[:], frame.to_numpy())
    np.testing.assert_array_equal(matrix.index[:], frame.index.to_numpy())


def awkward_values(dtype, rng, count):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        about = np.finfo(dtype)
        edges = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, about.max, about.min, about.smallest_subnormal]
        pool = np.array([*edges, 1, 1 + about.eps, -1, *rng.normal(size=20)], dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.array([low, low + 1, high, high - 1, 0, 1, *rng.integers(low, high, 20, dtype)], dtype)
    return rng.choice(pool, count)


@pytest.mark.parametrize("dtype", DTYPES)
def test_keys_are_exact_and_ties_keep_their_order(size, dtype):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: awkward_values(dtype, rng, 1500) for name in "abc"}, pd.Index(range(1500), name="i"))
    result = mm.convert(stored(frame, dtype=dtype), "out.npy", dtype=dtype, sort_by=["c", "a", "b"])
    wide = frame.astype("f8") if dtype == "f2" else frame
    assert_same(result, frame.loc[wide.sort_values(["c", "a", "b"], kind="stable").index])
    assert sorted(os.listdir()) == ["in.npy", "in.npy.meta", "out.npy", "out.npy.meta"]
    mm.verify("out.npy")


@pytest.mark.parametrize(("size", "files"), [("in memory", 0), ("in runs", 1), ("merged twice", 2)], indirect=["size"])
def test_the_sizes_take_the_paths_that_they_are_named_for(size, files, monkeypatch):
    made = []
    create = rearrange.RowFile.__init__
    monkeypatch.setattr(rearrange.RowFile, "__init__", lambda *given: made.append(create(*given)))
    mm.convert(stored(pd.DataFrame({"a": np.arange(1500.0)})), "out.npy", dtype="f8", sort_by="a")
    assert min(len(made), 2) == files


LABELS = {
    "ids": lambda rng: 2**62 + rng.integers(-300, 300, 900),
    "times": lambda rng: np.datetime64("2024-01-01", "ns") + rng.integers(-300, 300, 900).astype("m8[ns]"),
    "text": lambda rng: rng.choice(["b", "a", "ab", "B", "é", "zz" * 40, "a b"], 900),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("source", ["in.csv", "in.npy", "in.h5"])
def test_the_labels_are_a_key_by_their_name(size, kind, source):
    rng = np.random.default_rng(1)
    index = pd.Index(LABELS[kind](rng), name="at")
    frame = pd.DataFrame({"meter": rng.integers(0, 3, 900), "row": np.arange(900)}, index)
    frame.to_csv(source) if source == "in.csv" else stored(frame, source)
    result = mm.convert(source, "out.npy", index_col="at", sort_by=["meter", "at"])
    assert_same(result, frame.sort_values(["meter", "at"], kind="stable"))
    assert result.index.name == "at"


def test_labels_that_spell_numbers_sort_by_value_though_the_last_is_none(size):
    labels = [*map(str, np.random.default_rng(2).integers(0, 200, 1500)), "7b"]
    frame = pd.DataFrame({"row": range(1501)}, pd.Index(labels, name="id"))
    frame.to_csv("in.csv")
    result = mm.convert("in.csv", "out.npy", index_col="id", sort_by="id")
    assert_same(result, frame.sort_index(kind="stable", key=lambda it: it.str.replace("7b", "200").astype(int)))


def test_times_sort_by_the_instant_with_a_missing_one_last(size):
    with open("in.csv", "w") as file:
        file.write("t,x\n2024-01-01T01:30+01:00,1\n,2\n2024-01-01T02:00+02:00,3\n2024-01-01T00:15Z,4\n")
    assert mm.convert("in.csv", "out.npy", index_col="t", sort_by="t")[:, 0].tolist() == [3, 4, 1, 2]


def test_categories_sort_by_their_texts_in_every_output(size):
    frame = pd.DataFrame({"city": ["Oslo", None, "Lima", "Bern"] * 300, "row": range(1200)})
    frame.to_csv("in.csv", index=False)
    wanted = [*range(3, 1200, 4), *range(2, 1200, 4), *range(0, 1200, 4), *range(1, 1200, 4)]
    for out in ("out.npy", "out.h5", "out.csv"):
        result = mm.convert("in.csv", out, categorical="city", sort_by="city")
        assert result["row"].tolist() == wanted
        assert result.to_pandas()["city"][[0, 300, 600]].tolist() == ["Bern", "Lima", "Oslo"]


def test_the_key_is_a_column_of_the_output(size):
    source = stored(pd.DataFrame({"x": np.arange(2000.0)}, pd.Index(range(2000), name="id")))

    def odd_with_negative(rows):
        kept = rows[(rows[:, 0] % 2 == 1) | (rows[:, 0] < 1500)]
        return np.column_stack([kept, -kept])

    options = {"transform": odd_with_negative, "dtype": "f8", "index_col": None}
    result = mm.convert(source, "out.npy", columns=["x", "minus"], sort_by="minus", **options)
    assert result.index is None
    assert result["x"][:2].tolist() == [1999, 1997]
    assert result["x"][-2:].tolist() == [1, 0]
    with pytest.raises(ValueError, match="name them with columns"):
        mm.convert(source, "other.npy", sort_by="x", **options)


@pytest.mark.parametrize("option", [{"sort_by": "0"}, {"transpose": True}])
def test_the_result_rests_on_neither_threads_nor_memory(option, configure, tmp_path):
    np.save(tmp_path / "in.npy", np.random.default_rng(3).normal(size=(900, 90)).astype("f4").round(1))
    seen = set()
    for size, threads in zip(SIZES, (1, 2, 32), strict=True):
        configure(**SIZES[size])
        result = mm.convert(tmp_path / "in.npy", tmp_path / "out.npy", overwrite=True, threads=threads, **option)
        seen.add((result[:].tobytes(), result.stats.std.tobytes(), result._view.store.metadata.checksums.tobytes()))
    assert len(seen) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (333, 77), (40, 1200)])
@pytest.mark.parametrize("out", ["out.npy", "out.h5", "out.csv"])
def test_a_bare_array_is_transposed(size, shape, out):
    values = np.arange(np.prod(shape), dtype="f4").reshape(shape) + 0.5
    np.save("in.npy", values)
    result = mm.convert("in.npy", out, transpose=True)
    np.testing.assert_array_equal(result[:], values.T)
    assert result.index is None


def test_names_and_labels_change_places_and_back(size):
    genes = pd.Index([f"G{at}" for at in range(600)], name="gene")
    frame = pd.DataFrame(np.arange(18000.0).reshape(600, 30), genes, [f"S{at}" for at in range(30)])
    frame.to_csv("in.tsv", sep="\t")
    turned = mm.convert("in.tsv", "out.npy", transpose=True, exclude="S3")
    assert_same(turned, frame.drop(columns="S3").T)
    np.testing.assert_allclose(turned.stats.mean, frame.drop(columns="S3").mean(axis=1))
    assert_same(mm.convert(turned, "back.h5", transpose=True), frame.drop(columns="S3"))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (np.array([7, 2**62 + 1]), ("7", str(2**62 + 1))),
        (np.array(["2024-01-01", "2024-01-02"], "M8[us]"), ("2024-01-01", "2024-01-02")),
        (np.array(["2024-01-01", "2024-01-01T06"], "M8[us]"), ("2024-01-01T00:00:00", "2024-01-01T06:00:00")),
    ],
)
def test_numbers_and_times_survive_as_names(labels, names, tmp_path):
    source = stored(pd.DataFrame({"a": [1, 2]}, labels), tmp_path / "in.npy", "f4")
    turned = mm.convert(source, tmp_path / "out.npy", transpose=True)
    assert turned.columns == names
    np.testing.assert_array_equal(mm.convert(turned, tmp_path / "back.npy", transpose=True).index[:], labels)


def test_repeated_labels_become_distinct_names(tmp_path):
    source = stored(pd.DataFrame({"a": [1, 2, 3]}, ["TP53", "", "TP53"]), tmp_path / "in.npy", "f4")
    with pytest.warns(mm.MatrixWarning, match="2 row labels that repeated or were empty"):
        assert mm.convert(source, tmp_path / "out.npy", transpose=True).columns == (
            "TP53",
            "Unnamed: 1",
            "TP53.1",
        )
    assert mm.convert(source, tmp_path / "named.npy", transpose=True, columns=list("xyz")).columns == (
        "x",
        "y",
        "z",
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sort_by": "prise"}, ValueError, "'prise'.*'price'.*beside the array are 'id'"),
        ({"sort_by": "price", "exclude": "price"}, ValueError, "price"),
        ({"sort_by": 2}, ValueError, "position 2"),
        ({"sort_by": []}, ValueError, "names no column"),
        ({"sort_by": "price", "transpose": True}, ValueError, "convert twice"),
        ({"sort_by": "price", "client": object()}, ValueError, "one machine"),
        ({"transpose": "no"}, TypeError, "transpose"),
        ({"transpose": True}, ValueError, "categories of 'city'"),
        ({"transpose": True, "exclude": "city", "columns": ["a"]}, ValueError, "1 name, but .* 2 columns"),
        ({"transpose": True, "exclude": "city", "nrows": 0}, ValueError, "no rows"),
    ],
)
def test_bad_arguments_fail_before_a_row_is_read(options, error, message, tmp_path, monkeypatch):
    frame = pd.DataFrame({"price": [2, 1], "city": ["Oslo", "Lima"]}, pd.Index(["a", "b"], name="id"))
    source = stored(frame, tmp_path / "in.npy", "f4")
    monkeypatch.setattr(type(source._view), "read", lambda *given: pytest.fail("a row was read"))
    with pytest.raises(error, match=message):
        mm.convert(source, tmp_path / "out.npy", **options)
    assert sorted(os.listdir(tmp_path)) == ["in.npy", "in.npy.meta"]


def test_too_many_rows_to_be_columns_are_refused_without_reading_on(size, monkeypatch):
    monkeypatch.setattr(transposer, "MAX_COLUMNS", 100)
    with open("in.csv", "w") as file:
        file.write("a,b\n" + "1,2\n" * 20_000 + "bad,row,here\n")
    with pytest.raises(ValueError, match="over 100 rows"):
        mm.convert("in.csv", "out.npy", transpose=True)


@pytest.mark.parametrize("size", ["in runs"], indirect=True)
@pytest.mark.parametrize("option", [{"sort_by": 0}, {"transpose": True}])
def test_a_full_disk_or_a_kill_leaves_the_old_output(size, option, monkeypatch):
    np.save("in.npy", np.arange(60_000, dtype="f4").reshape(-1, 3)[::-1])
    np.save("out.npy", np.ones((1, 1)))

    def no_room(file, rows):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(rearrange.RowFile, "append", no_room)
        with pytest.raises(OSError, match=r"no room to write out\.npy"):
            mm.convert("in.npy", "out.npy", overwrite=True, **option)
    assert sorted(os.listdir()) == ["in.npy", "out.npy"]
    script = f"""
import os, mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._convert.rearrange import RowFile
RowFile.read = lambda *given: os._exit(9)
with configured(most_rearranging_bytes=1 << 17, matrix_piece_bytes=1 << 10):
    mm.convert("in.npy", "out.npy", overwrite=True, **{option})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert np.load("out.npy").tolist() == [[1]]
    assert os.path.exists("out.npy.partial")
    result = mm.convert("in.npy", "out.npy", overwrite=True, **option)
    assert result.sum(dtype="f8") == sum(range(60_000))
    assert not os.path.exists("out.npy.partial")


def test_the_disk_must_hold_the_runs_and_the_output(tmp_path, monkeypatch, configure):
    np.save(tmp_path / "in.npy", np.ones((1000, 25), "f4"))
    configure(estimate_after_bytes=1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=150_000))
    mm.convert(tmp_path / "in.npy", tmp_path / "copy.npy")
    with pytest.warns(mm.MatrixWarning, match=r"will need about 200\.0 kB"):
        mm.convert(tmp_path / "in.npy", tmp_path / "out.npy", sort_by=0)


def test_the_flags(in_a_folder, cli, tmp_path):
    (tmp_path / "in.csv").write_text("id,a,b\nx,2,1\ny,1,9\nz,1,3\n")
    assert cli("convert", "in.csv", "-o", "sorted.npy", "--sort-by", "a,b")[0] == 0
    assert mm.open("sorted.npy").index[:].tolist() == ["z", "y", "x"]
    assert "sort_by=['a', 'b']" in cli("info", "sorted.npy")[1]
    assert "2 × 3" in cli("convert", "in.csv", "-o", "turned.npy", "--transpose")[1]
    status, _, message = cli("convert", "in.csv", "-o", "bad.npy", "--sort-by", "c")
    assert status
    assert "'c'" in message
    assert "Traceback" not in message


STEPS = ["filter", "select", "join", "sort", "transpose"]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    steps=st.lists(st.sampled_from(STEPS), min_size=2, max_size=5),
    store=st.sampled_from(["npy", "h5", "gzip", "csv"]),
    size=st.sampled_from(list(SIZES)),
)
def test_any_chain_agrees_with_pandas(seed, steps, store, size, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("chain"), np.random.default_rng(seed)
    values = rng.choice([np.nan, -1, 0, 0.5, 2, 3], (rng.choice([1, 7, 300]), 4))
    frame = pd.DataFrame(values, [f"r{at}" for at in range(len(values))], list("abcd"))

    def saved(source, number, **options):
        out = folder / f"{number}.{'h5' if store == 'gzip' else store}"
        return mm.convert(source, out, compression="gzip" if store == "gzip" else None, **options)

    with configured(**SIZES[size]), warnings.catch_warnings():
        warnings.simplefilter("ignore", mm.MatrixWarning)
        matrix = saved(stored(frame, folder / "in.npy", "f4"), "first")
        for number, step in enumerate(steps):
            names = rng.permutation(frame.columns)[: rng.integers(1, 4)].tolist()
            if step == "filter":
                low = rng.choice([-1, 0, 2, 9])
                matrix, frame = matrix.filter({names[0]: slice(low, None)}), frame[frame[names[0]] >= low]
            elif step == "select":
                labels = rng.permutation(frame.index)[: len(frame) * 2 // 3 + 1].tolist()
                matrix, frame = matrix.select(columns=names, labels=labels), frame.loc[labels, names]
            elif step == "join":
                # A join in which nothing matches is refused, so a single row keeps its match.
                labels = [*rng.permutation(frame.index)[int(len(frame) > 1) :], "stranger"]
                other = pd.DataFrame({f"j{number}": np.arange(len(labels), dtype="f4")}, labels)
                matrix, frame = matrix.join(other, how="left"), frame.join(other)
            elif step == "sort":
                matrix, frame = saved(matrix, number, sort_by=names), frame.sort_values(names, kind="stable")
            elif len(frame):
                matrix, frame = saved(matrix, number, transpose=True), frame.T
            assert_same(matrix, frame) if len(frame) else np.testing.assert_equal(matrix.shape, frame.shape)
