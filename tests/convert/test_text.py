"""`convert` of text, as a whole: outputs, order, several files, and what it refuses."""

import io
import os
import threading

import h5py
import numpy as np
import pytest

import mmapmatrix as mm

NAMES = ("a", "b", "c", "d", "e")
VALUES = (np.random.default_rng(0).normal(size=(3000, 5)) + np.array([0, 1e6, 0, 0, 0])).astype(np.float32)
VALUES[::7, 2] = np.nan


def as_text(values=VALUES, names=NAMES):
    text = io.StringIO()
    np.savetxt(text, values, "%.9e", ",", header=",".join(names), comments="")
    return text.getvalue()


@pytest.fixture(autouse=True)
def folder(in_a_folder, tmp_path, configure):
    configure(text_piece_bytes=2000)
    (tmp_path / "in.csv").write_text(as_text())
    return tmp_path


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_npy_is_what_numpy_would_save(folder, threads):
    matrix = mm.convert("in.csv", "out.npy", threads=threads)
    np.save("expected.npy", VALUES)
    assert (folder / "out.npy").read_bytes() == (folder / "expected.npy").read_bytes()
    assert matrix.columns == NAMES
    assert sorted(os.listdir()) == ["expected.npy", "in.csv", "out.npy", "out.npy.meta"]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_hdf5_is_read_by_h5py(compression):
    mm.convert("in.csv", "out.h5", compression=compression)
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["data"], VALUES)
        assert (file["data"].compression, file["data"].chunks[1]) == (compression, 5)


@pytest.mark.parametrize("out", ["out.npy", "out.h5"])
def test_statistics_and_checksums_come_from_the_pass(out):
    matrix = mm.convert("in.csv", out)
    assert matrix._view.known_moments is not None
    exact = VALUES.astype(np.float64)
    np.testing.assert_array_equal(matrix.stats.missing, np.isnan(exact).sum(axis=0))
    for name, oracle in {"mean": np.nanmean, "std": np.nanstd, "min": np.nanmin, "max": np.nanmax}.items():
        np.testing.assert_allclose(getattr(matrix.stats, name), oracle(exact, axis=0), rtol=1e-9)
    mm.verify(out)


def test_statistics_do_not_depend_on_the_threads():
    one, many = (mm.convert("in.csv", f"{threads}.npy", threads=threads).stats for threads in (1, 5))
    assert (one.mean.tobytes(), one.std.tobytes()) == (many.mean.tobytes(), many.std.tobytes())


def test_a_line_may_be_longer_than_a_block(folder, configure):
    configure(text_piece_bytes_a_column=0)
    wide = VALUES.reshape(5, -1)
    (folder / "in.csv").write_text(as_text(wide, [f"x{at}" for at in range(wide.shape[1])]))
    np.testing.assert_array_equal(mm.convert("in.csv", "out.npy"), wide)


def test_a_named_pipe_is_read_once(folder):
    os.mkfifo("pipe")
    writer = threading.Thread(target=(folder / "pipe").write_text, args=[as_text()])
    writer.start()
    matrix = mm.convert("pipe", "out.npy")
    assert matrix.dtype == np.float64
    np.testing.assert_array_equal(matrix[:].astype(np.float32), VALUES)
    writer.join()


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("out", ["out.npy", "out.h5"])
def test_the_first_error_is_reported_and_nothing_is_left(folder, threads, out):
    lines = as_text().splitlines()
    lines[2499] = "1,2,3x,4,5"
    lines[2530:] = ["1,2"] * 5000
    (folder / "in.csv").write_text("\n".join(lines))
    with pytest.raises(mm.ParseError, match=r"in\.csv.*line 2,?500.*'c'.*'3x'") as caught:
        mm.convert("in.csv", out, threads=threads)
    assert (caught.value.path, caught.value.line, caught.value.column) == ("in.csv", 2500, 3)
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("out", ["out.npy", "out.h5"])
def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(folder, out):
    mm.convert("in.csv", out)
    (folder / "bad.csv").write_text(as_text() + "1,2\n")
    with pytest.raises(FileExistsError, match="overwrite"):
        mm.convert("in.csv", out, nrows=3)
    with pytest.raises(mm.ParseError):
        mm.convert("bad.csv", out, overwrite=True)
    np.testing.assert_array_equal(mm.open(out), VALUES)
    assert len(mm.convert("in.csv", out, nrows=3, overwrite=True)) == 3


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["out.npy", "out.npy.meta"])
def test_the_source_is_never_the_output(folder, link, name):
    link("in.csv", name)
    with pytest.raises(ValueError, match="source"):
        mm.convert("in.csv", "out.npy", overwrite=True)
    assert (folder / name).read_text() == as_text()


@pytest.mark.parametrize("out", ["out.npy", "out.h5"])
def test_a_header_alone_gives_no_rows(folder, out):
    (folder / "in.csv").write_text("a,b\n")
    matrix = mm.convert("in.csv", out)
    assert (matrix.shape, matrix.columns) == ((0, 2), ("a", "b"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": "out.txt"}, "ends in"),
        ({"dtype": "complex64"}, "dtype is"),
        ({"compression": "gzip"}, "cannot be compressed"),
        ({"threads": 0}, "at least 1"),
        ({"columns": ["x"]}, "1 name"),
    ],
)
def test_bad_arguments_leave_nothing(arguments, message):
    with pytest.raises(ValueError, match=message):
        mm.convert("in.csv", **{"out": "out.npy", **arguments})
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("source", ["parts", "parts/*.csv", ["parts/1.csv", "parts/2.csv", "parts/10.csv"]])
def test_files_are_joined_in_natural_order_and_by_name(folder, source):
    os.mkdir("parts")
    (folder / "parts/1.csv").write_text(as_text(VALUES[:1000]))
    (folder / "parts/2.csv").write_text(as_text(VALUES[1000:2000, ::-1], NAMES[::-1]))
    (folder / "parts/10.csv").write_text(as_text(VALUES[2000:]).replace(",", "\t"))
    np.testing.assert_array_equal(mm.convert(source, "out.npy"), VALUES)


def test_a_file_with_other_columns_is_named_with_them(folder):
    (folder / "other.csv").write_text(as_text(names=["a", "b", "c", "d", "z"]))
    with pytest.raises(mm.ParseError, match=r"other\.csv.*lacks 'e' and adds 'z'"):
        mm.convert(["in.csv", "other.csv"], "out.npy")


def test_an_error_in_a_later_file_has_that_files_line(folder):
    (folder / "other.csv").write_text(as_text(VALUES[:2]) + "1,2,3,4,oops\n")
    with pytest.raises(mm.ParseError) as caught:
        mm.convert(["in.csv", "other.csv"], "out.npy")
    assert (caught.value.path, caught.value.line, caught.value.column) == ("other.csv", 4, 5)
