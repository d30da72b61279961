"""`create`."""

import errno
import io
import os
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm


def created(path, *pieces, **options):
    with mm.create(path, **options) as writer:
        for piece in pieces:
            writer.append(piece)
    return mm.open(path)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint8", "uint32", "int64"])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (70_001, 5), (2, 12_345)])
def test_the_npy_is_what_numpy_saves(dtype, shape, tmp_path):
    values, expected = np.random.default_rng(0).integers(100, size=shape), io.BytesIO()
    created(tmp_path / "x.npy", *np.array_split(values, 3), dtype=dtype)
    np.save(expected, values.astype(dtype))
    assert (tmp_path / "x.npy").read_bytes() == expected.getvalue()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_h5py_reads_the_hdf5(compression, tmp_path):
    values = np.random.default_rng(0).normal(size=(100_003, 7)).astype(np.float32)
    created(tmp_path / "x.h5", values[:5], values[5:], compression=compression)
    with h5py.File(tmp_path / "x.h5") as file:
        assert_array_equal(file["data"][:], values, strict=True)
        assert (file["data"].chunks[1], file["data"].compression) == (7, compression)


def test_rows_come_in_many_forms(tmp_path):
    pieces = [
        [1, 2],
        [],
        [[3, 4]],
        np.array([[5, 7], [6, 8]]).T,
        np.array([True, False]),
        np.array([9, 10], ">f8"),
    ]
    matrix = created(tmp_path / "x.npy", *pieces, columns=["é", ""])
    assert matrix[:].tolist() == [[1, 2], [3, 4], [5, 6], [7, 8], [1, 0], [9, 10]]
    assert matrix.columns == ("é", "")


def test_the_callers_array_may_be_reused(tmp_path):
    row = np.zeros(1, np.float32)
    with mm.create(tmp_path / "x.npy") as writer:
        for row[0] in range(3):
            writer.append(row)
    assert mm.open(tmp_path / "x.npy")[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("columns", "names", "row"),
    [(None, "ab", [1, 2]), (["b", "a"], "ba", [2, 1]), (["x", "y"], "xy", [1, 2])],
)
def test_frames_go_by_name(columns, names, row, tmp_path):
    frame = pd.DataFrame({"a": [1], "b": [2.0]})
    matrix = created(tmp_path / "x.npy", frame, frame[["b", "a"]], frame, columns=columns)
    assert (matrix.columns, matrix[:].tolist()) == (tuple(names), [row] * 3)
    with pytest.raises(ValueError, match="'a', 'c', but earlier ones had 'a', 'b'"):
        created(tmp_path / "y.npy", frame, frame.rename(columns={"b": "c"}), columns=columns)


def test_a_large_array_is_cast_in_pieces(tmp_path, configure):
    configure(append_cast_cells=10_000)
    values = np.ones((1_000_000, 4))
    tracemalloc.start()
    with mm.create(tmp_path / "x.npy", dtype="float32") as writer:
        writer.append(values)
        values[-1, 2] = 1e300
        with pytest.raises(ValueError, match="row 1,999,999, column '2': 1e\\+300 is outside float32"):
            writer.append(values)
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert len(mm.open(tmp_path / "x.npy")) == 1_000_000


@pytest.mark.parametrize(
    ("rows", "kind", "message"),
    [
        ([1, 2, 3], ValueError, "has 2 columns, but these rows have 3"),
        (np.zeros((1, 1, 2)), ValueError, "not shape"),
        (5, ValueError, "not shape"),
        (["1", "2"], TypeError, "real numbers"),
        ([1j, 2], TypeError, "real numbers"),
        (np.ma.masked_equal([1, 2], 2), TypeError, "masked"),
        ([[3, 4], [5, 300]], ValueError, "row 2, column '1': 300 is outside int8"),
    ],
)
def test_refused_rows_leave_the_rest(rows, kind, message, tmp_path):
    with mm.create(tmp_path / "x.npy", dtype="int8") as writer:
        writer.append([1, 2])
        with pytest.raises(kind, match=message):
            writer.append(rows)
    assert mm.open(tmp_path / "x.npy")[:].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "options", "kind", "message"),
    [
        ("x.txt", {}, ValueError, "ends in .npy"),
        ("x.npy", {"compression": "gzip"}, ValueError, "write .h5"),
        ("x.h5", {"compression": "lzf"}, ValueError, "'gzip' or None"),
        ("x.npy", {"dtype": "complex64"}, ValueError, "dtype is"),
        ("x.npy", {"columns": ["a", "a"]}, ValueError, "twice"),
        ("x.npy", {"columns": "ab"}, TypeError, "list of names"),
        ("x.npy", {"columns": []}, ValueError, "at least one column"),
        ("x.npy", {}, ValueError, "no rows were appended"),
        ("absent/x.npy", {}, FileNotFoundError, "does not exist"),
        ("s3://bucket/x.npy", {}, ValueError, "a memory map needs a local file"),
    ],
)
def test_refusals_leave_nothing(in_a_folder, name, options, kind, message, tmp_path):
    with pytest.raises(kind, match=message):
        created(name, **options)
    assert not os.listdir(tmp_path)


def test_replacing_takes_overwrite(tmp_path):
    created(tmp_path / "x.npy", [1])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        created(tmp_path / "x.npy", [2])
    assert created(tmp_path / "x.npy", [3], overwrite=True)[0, 0] == 3


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_an_interrupt_leaves_nothing(name, tmp_path):
    with pytest.raises(KeyboardInterrupt), mm.create(tmp_path / name) as writer:  # noqa: PT012
        writer.append(np.zeros((300_000, 2)))
        raise KeyboardInterrupt
    assert not os.listdir(tmp_path)
    with pytest.raises(ValueError, match="inside the `with` block"):
        writer.append([1, 2])


def test_a_failed_write_cannot_be_passed_over(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.EIO, "the disk failed")

    def carry_on():
        with mm.create(tmp_path / "x.npy") as writer, monkeypatch.context() as patched:
            patched.setattr(os, "pwrite", fail)
            with pytest.raises(OSError, match="the disk failed"):
                writer.append(np.zeros((300_000, 2)))

    with pytest.raises(ValueError, match="failed part-way"):
        carry_on()
    assert not os.listdir(tmp_path)


def test_rounded_ids_get_one_warning(tmp_path):
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'id'") as warnings:
        created(tmp_path / "x.npy", [2**24 + 1, 0.1], [2**24 + 3, 0.2], columns=["id", "x"], dtype="f4")
    assert len(warnings) == 1


def test_labels_and_categories_are_kept_from_arrays_frames_and_matrices(tmp_path):
    with mm.create(tmp_path / "a.npy", columns=["x", "site"], dtype="f4", categories={"site": ["N", "S"]}) as writer:
        writer.append([[1, 1], [2, np.nan]], index=["a", "b"])
        writer.append(pd.DataFrame({"site": ["E", "N"], "x": pd.array([3, None])}, pd.Index(["c", "d"], name="id")))
        for rows, index, message in [
            ([5, 3], "e", "not one of the codes"),
            ([5, 0], None, "others have none"),
            ([5, 0], 7, "cannot follow"),
            ([5, 0], ["e", "f"], "2 labels for 1 row"),
            (pd.DataFrame({"site": ["W"], "x": [1e99]}, ["e"]), None, "outside float32"),
        ]:
            with pytest.raises(ValueError, match=message):
                writer.append(rows, index)
    first = mm.open(tmp_path / "a.npy")
    assert (first.categories, first.index.name, list(first.index)) == (
        {"site": ("N", "S", "E")},
        "id",
        list("abcd"),
    )
    np.testing.assert_array_equal(first, [[1, 1], [2, np.nan], [3, 2], [np.nan, 0]])
    with mm.create(tmp_path / "b.h5", categories={"site": ["E"]}) as writer:
        writer.append(first)
        writer.append(first.select([2], ["site", "x"]))
    second = mm.open(tmp_path / "b.h5").to_pandas()
    assert second["site"].cat.codes.tolist() == [1, -1, 0, 2, 0]
    assert (second["site"].dropna().tolist(), second.index.tolist()) == (list("SENE"), list("abcdc"))


def test_frames_whose_index_labels_nothing_and_whose_categories_are_numbers(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "n": pd.Categorical([10, 20, 10, 20])})
    with mm.create(tmp_path / "chunks.npy") as writer:
        writer.append(frame[:2])
        writer.append(frame[2:])
    matrix = mm.open(tmp_path / "chunks.npy")
    converted = mm.convert(frame, tmp_path / "whole.npy")
    assert (matrix.index, matrix.categories) == (None, {"n": ("10", "20")})
    assert (matrix.categories, matrix[:].tolist()) == (converted.categories, converted[:].tolist())
    odd = frame.iloc[[3, 0, 1]]
    assert created(tmp_path / "odd.npy", odd, frame).index[:].tolist() == [3, 0, 1, 0, 1, 2, 3]
    assert created(tmp_path / "plain.npy", frame, odd).index is None
    for parts in (
        [frame.set_axis([0.5] * 4)],
        [frame.set_axis(list("abcd")), frame],
        [frame, frame.set_axis(list("abcd"))],
    ):
        with pytest.raises(ValueError, match="reset_index"):
            created(tmp_path / "refused.npy", *parts)


@pytest.mark.parametrize("dtype", ["Int64", object])
def test_long_integers_beside_a_missing_value_are_never_rounded_in_silence(dtype, tmp_path):
    frame = pd.DataFrame({"id": pd.Series([2**53 + 1, None], dtype=dtype)})
    with pytest.warns(mm.MatrixWarning, match="'id'"), mm.create(tmp_path / "m.npy", dtype="f8") as writer:
        writer.append(frame)
    both = mm.open(tmp_path / "m.npy").join(frame["id"].rename("other"))
    np.testing.assert_array_equal(both[:], [[2.0**53], [np.nan]])
    assert both["other"].tolist() == [2**53 + 1, None]
    with mm.create(tmp_path / "exact.npy", dtype="i8") as writer:
        writer.append(frame[:1])
    assert mm.open(tmp_path / "exact.npy")[0, 0] == 2**53 + 1


def test_a_later_categorical_brings_its_order_and_its_unused_categories(tmp_path):
    later = pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"])
    m = created(tmp_path / "m.npy", pd.DataFrame({"v": pd.Categorical(["a"])}), pd.DataFrame({"v": later}))
    assert (m["v"].tolist(), m.categories["v"]) == ([0, 3, 1], ("a", "lo", "mid", "hi"))


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_a_column_without_values_fits_beside_numbers(dtype, tmp_path):
    blank, numbers = pd.DataFrame({"v": pd.Series([None], dtype=dtype)}), pd.DataFrame({"v": [1.0]})
    assert_array_equal(created(tmp_path / "m.npy", blank, numbers, blank)["v"], [np.nan, 1, np.nan])


def test_a_multiindex_of_one_level_is_no_labels(tmp_path):
    frame = pd.DataFrame({"v": [1.0, 2.0]}, pd.MultiIndex.from_arrays([["a", "b"]]))
    with pytest.raises(ValueError, match="MultiIndex"):
        created(tmp_path / "m.npy", frame)


def test_an_appended_matrix_is_checked_and_stays_as_private_as_it_was(tmp_path):
    frame = pd.DataFrame({"x": np.arange(50_000.0), "who": ["kept", "private"] * 25_000})
    source = mm.convert(frame, tmp_path / "in.npy")
    (tmp_path / "in.npy").chmod(0o600)
    assert created(tmp_path / "part.npy", source.filter({"who": "kept"})).categories == {"who": ("kept",)}
    assert [(tmp_path / name).stat().st_mode & 0o077 for name in ("part.npy", "part.npy.meta")] == [0, 0]
    np.load(tmp_path / "in.npy", mmap_mode="r+")[1234, 0] = -1
    with pytest.raises(mm.FormatError, match="checksum of rows"):
        created(tmp_path / "copy.npy", mm.open(tmp_path / "in.npy"))
