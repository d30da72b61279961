"""Matrices, views and other tools' arrays as sources."""

import os
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from tests.convert.copies import CITIES, assert_same, decoded, sales
from tests.matrices import write_matrix

VALUES = np.arange(600, dtype="float32").reshape(200, 3)


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(matrix_piece_bytes=400, unmap_every_bytes=1000)


@pytest.mark.parametrize("source", ["in.npy", "in.h5"])
@pytest.mark.parametrize(("out", "compression"), [("out.npy", None), ("out.h5", None), ("out.h5", "gzip")])
def test_a_copy_keeps_names_labels_and_categories(source, out, compression):
    original = sales(source)
    copy = mm.convert(source, out, compression=compression, threads=3)
    assert_same(copy, original)
    assert_allclose(copy.stats.mean, original.stats.mean)
    mm.verify(out)


@pytest.mark.parametrize("rows", [slice(None), slice(250, 10, -7), [5, 5, 299, 0], slice(0)], ids=str)
@pytest.mark.parametrize("columns", [None, ["price", "city"], ["id"]], ids=str)
def test_a_view(rows, columns):
    view = sales("in.npy").select(rows, columns)
    assert_same(mm.convert(view, "like.npy", like=view), view)
    assert mm.convert(view, "out.npy").to_pandas().astype(object).equals(view.to_pandas().astype(object))


def test_a_split_of_many_files():
    sales("part-1.npy", 100), sales("part-2.h5", 50, compression="gzip")
    assert_same(mm.convert("part-*", "whole.npy"), mm.open("part-*"))
    train, _ = mm.open("part-*").split(0.7, 0.3)
    assert_same(mm.convert(train, "train.npy"), train)


@pytest.mark.parametrize("index", [np.array([2**62, -1]), np.array(["2024-02-29", "NaT"], "M8[us]"), ["007", "8"]])
def test_labels_keep_their_kind(index):
    original = write_matrix("in.npy", VALUES[:2], index=index)
    assert_same(mm.convert(original, "out.h5"), original)


def test_an_unconverted_csv():
    with open("in.csv", "w") as file:
        file.write("name,city,x\na,Oslo,1.5\nb,Lima,2\n")
    original = mm.open("in.csv", index_col="name", categorical=["city"])
    assert_same(mm.convert(original, "out.npy"), original)


@pytest.mark.parametrize(
    "values", [VALUES, np.asfortranarray(VALUES), VALUES.astype(">i2"), VALUES > 9, VALUES[:, 0], VALUES[:0]]
)
def test_foreign_arrays(values):
    np.save("in.npy", values)
    np.savez("stored.npz", x=values, y=[1])
    np.savez_compressed("packed.npz", x=values, y=[1])
    with h5py.File("in.h5", "w") as file:
        file["y"] = [1]
        file.create_dataset("x", data=values, compression="gzip")
    expected = (values[:, None] if values.ndim == 1 else values).astype("float32")
    for source, key in [("in.npy", None), ("stored.npz", "x"), ("packed.npz", "x"), ("in.h5", "x")]:
        assert_array_equal(mm.convert(source, "out.npy", key=key, overwrite=True)[:], expected, strict=True)


def test_a_compressed_array_too_large_to_open(configure):
    configure(cache_bytes=1000, npz_chunk_bytes=300)
    np.savez_compressed("in.npz", VALUES)
    with pytest.raises(mm.FormatError, match="convert it"):
        mm.open("in.npz")
    assert_array_equal(mm.convert("in.npz", "out.npy", threads=3)[:], VALUES)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_bounded(configure):
    def mapped_bytes():
        with open("/proc/self/status") as status:
            return sum(int(line.split()[1]) << 10 for line in status if line.startswith(("RssFile", "RssShmem")))

    def watch(rows):
        mapped.append(mapped_bytes())
        return rows[:, :8]

    configure(matrix_piece_bytes=1 << 20, unmap_every_bytes=4 << 20)
    np.save("in.npy", np.ones((64 << 10, 512), "int16"))
    mapped = []
    tracemalloc.start()
    try:
        mm.convert("in.npy", "out.npy", transform=watch, threads=2)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert max(mapped) - mapped[0] < 32 << 20


def test_the_default_dtype_keeps_every_digit():
    seconds = write_matrix("seconds.npy", [[1_700_000_000.25]], ["time"])
    assert_same(mm.convert(seconds, "default.npy"), seconds)
    assert mm.convert(seconds, "asked.npy", dtype="float32").dtype == "float32"

    ids = write_matrix("ids.npy", [[1, 2**24 + 1]], ["small", "id"])
    assert_array_equal(mm.convert(ids, "wide.npy")[:], np.float64([[1, 2**24 + 1]]), strict=True)
    assert_array_equal(mm.convert(ids, "small.npy", usecols=["small"])[:], np.float32([[1]]), strict=True)
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'id' exactly"):
        mm.convert(ids, "rounded.npy", dtype="float32")


@pytest.mark.parametrize(("value", "reason"), [(0.5, "not a whole number"), (np.nan, ""), (4e4, "outside int16")])
@pytest.mark.parametrize("categorical", [[], ["a"]])
def test_a_value_that_does_not_fit_is_placed(value, reason, categorical):
    values = VALUES.copy()
    values[150, 2] = value
    write_matrix("in.npy", values, "abc")
    with pytest.raises(ValueError, match=f"row 150, column 'c': .*{reason}"):
        mm.convert("in.npy", "out.npy", dtype="int16", categorical=categorical)
    assert sorted(os.listdir()) == ["in.npy", "in.npy.meta"]


def test_options_choose_rows_and_columns():
    original = sales("in.npy")
    copy = mm.convert(original, "a.npy", index_col="id", exclude=["price"], nrows=5, columns=["town"])
    assert (copy.index.name, copy.index[:].tolist()) == ("id", [0, 1, 2, 3, 4])
    assert decoded(copy, "town") == ["Oslo", None, "Pune", "Oslo", "Lima, Peru"]
    copy = mm.convert(original, "b.npy", index_col=None, usecols=["price"], categorical=["price"], nrows=3)
    assert (copy.index, decoded(copy, "price")) == (None, ["0", None, "0.25"])


def test_like_reorders_and_recodes():
    model = write_matrix("model.npy", VALUES[:0], ["price", "city", "id"], categories={"city": CITIES[:0:-1]})
    original = sales("in.npy")
    copy = mm.convert(original, "out.npy", like=model)
    assert (copy.columns, copy.categories) == (model.columns, {"city": (*CITIES[:0:-1], "Oslo")})
    assert decoded(copy, "city") == decoded(original, "city")
    assert_array_equal(copy["id"], original["id"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("in.npy", {"sep": ";"}, "not text, so sep cannot apply"),
        ("in.npy", {"columns": ["a"]}, "1 name, but the rows have 3"),
        ("in.npy", {"index_col": "price"}, "row 1, column 'price': a row label .* cannot be missing"),
        ("in.csv", {"key": "x"}, "key names an array"),
        (["in.npy", "in.csv"], {}, "different kinds"),
        ("two.npz", {}, "choose one of 'x', 'y' with key"),
        ("two.npz", {"key": "y"}, "only real numbers"),
    ],
)
def test_refusals(source, options, message):
    sales("in.npy")
    np.savez("two.npz", x=VALUES, y=VALUES * 1j)
    np.savetxt("in.csv", VALUES)
    before = sorted(os.listdir())
    with pytest.raises(ValueError, match=message):
        mm.convert(source, "out.npy", **options)
    assert sorted(os.listdir()) == before


def test_another_librarys_array_is_pointed_to_create():
    with pytest.raises(TypeError, match=r"this memoryview cannot be a source.*mmapmatrix\.create"):
        mm.convert(VALUES.data, "out.npy")


def test_a_sparse_matrix_gets_advice_that_works():
    from scipy.sparse import csr_matrix

    with pytest.raises(TypeError, match=r"pass its toarray\(\)"):
        mm.convert(csr_matrix(VALUES), "out.npy")


def test_a_source_is_never_the_output():
    original = sales("in.npy")
    for source in ("in.npy", original.select(slice(5))):
        with pytest.raises(ValueError, match="is a source"):
            mm.convert(source, "./in.npy", overwrite=True)


def test_the_command(cli):
    np.savez("in.npz", x=VALUES.astype("float64") + 0.1, y=[1])
    status, output, errors = cli("convert", "in.npz", "-o", "out.h5", "--key", "x", "--columns", "a,b,c")
    assert (status, mm.open("out.h5").columns) == (0, ("a", "b", "c"))
    assert output.startswith("out.h5: 200 × 3 float64")
    assert not errors
