"""Sources behind URLs, on an S3 server on loopback."""

import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.bucket import bucket, s3_proxy  # noqa: F401
from tests.convert.copies import assert_same, sales

# ruff: noqa: F811

VALUES = np.random.default_rng(0).random((15_000, 3), "float32")
NAMES = ["in.csv", "in.csv.gz", "in.parquet", "in.npy", "in.npz", "in.h5"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    frame = pd.DataFrame(VALUES, columns=list("abc"))
    frame.to_csv(folder / "in.csv", index=False)
    (folder / "in.csv.gz").write_bytes(gzip.compress((folder / "in.csv").read_bytes(), 1))
    frame.to_parquet(folder / "in.parquet")
    np.save(folder / "in.npy", VALUES)
    np.savez_compressed(folder / "in.npz", VALUES)
    with h5py.File(folder / "in.h5", "w") as file:
        file["x"] = VALUES
    return {name: (folder / name).read_bytes() for name in NAMES}


pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_dropped_connection_is_made_again(bucket, files, name):
    url = bucket.put(name, files[name])
    bucket.proxy.drops = 2
    assert_array_equal(mm.convert(url, "out.npy")[:], VALUES, strict=True)
    assert bucket.proxy.dropped == 2
    assert sorted(os.listdir()) == ["out.npy", "out.npy.meta"]


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz", "in.parquet", "in.npy"])
def test_a_connection_that_always_drops_is_an_error(bucket, files, name):
    url = bucket.put(name, files[name])
    bucket.proxy.drops = 1000
    with pytest.raises(OSError, match=f"cannot read {url} at byte") as failure:
        mm.convert(url, "out.npy")
    assert not isinstance(failure.value, mm.FormatError)
    assert not os.listdir()


def test_a_connection_lost_after_some_rows_gives_no_short_matrix(bucket, files, configure):
    def lose_connection(rows):
        bucket.proxy.drops = 1000
        return rows

    configure(largest_request_bytes=1 << 20)
    header, _, lines = files["in.csv"].partition(b"\n")
    url = bucket.put("long.csv", header + b"\n" + lines * 16)
    with pytest.raises(OSError, match=r"cannot read .* at byte [1-9]"):
        mm.convert(url, "out.npy", transform=lose_connection, threads=1)
    assert not os.listdir()


def test_a_matrix_comes_with_its_meta(bucket):
    original = sales("in.npy")
    bucket.put("in.npy.meta", Path("in.npy.meta").read_bytes())
    url = bucket.put("in.npy", Path("in.npy").read_bytes())
    assert_same(mm.convert(url, "out.h5"), original)
    assert_same(mm.convert(bucket.url, "folder.h5"), original)


def test_a_glob_and_a_mixed_list(bucket):
    for number in (10, 2):
        bucket.put(f"part-{number}.csv", f"x\n{number}\n".encode())
    Path("local.csv").write_text("x\n7\n")
    assert mm.convert([f"{bucket.url}/part-*.csv", "local.csv"], "out.npy")["x"].tolist() == [2, 10, 7]


def test_errors_name_the_url(bucket, cli):
    url = bucket.put("bad.csv", b"x,y\n1,2\n3,4\n5\n6,7\n")
    with pytest.raises(mm.ParseError) as failure:
        mm.convert(url, "out.npy")
    assert (failure.value.path, failure.value.line) == (url, 4)
    status, _, errors = cli("convert", f"{bucket.url}/absent.parquet", "-o", "out.npy")
    assert (status, errors.count("\n")) == (1, 1)
    assert f"{bucket.url}/absent.parquet" in errors


def test_a_map_needs_a_local_file(bucket, cli):
    sales("in.npy")
    url = f"{bucket.url}/out.npy"
    for attempt in (lambda: mm.convert("in.npy", url), lambda: mm.open(url), mm.create(url).__enter__):
        with pytest.raises(ValueError, match="memory map needs a local file"):
            attempt()
    assert "memory map needs a local file" in cli("convert", "in.npy", "-o", url)[2]
