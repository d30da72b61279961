"""Files that are damaged or cut short under a view of several."""

import math
import os
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset
from mmapmatrix.regress import LinearRegressor

ROWS = 5000


@pytest.fixture(autouse=True)
def prepared(in_a_folder, configure):
    configure(looking_share_of_time=math.inf)


def column(name, path, **options):
    values = np.random.default_rng(0).random(ROWS, np.float32)
    return mm.convert(pd.DataFrame({name: values}, pd.Index(np.arange(ROWS) * 2)), path, **options)


@pytest.mark.parametrize(("suffix", "compression"), [("npy", None), ("h5", None), ("h5", "gzip")])
@pytest.mark.parametrize("side", ["x", "y"])
def test_a_side_that_is_cut_short_is_an_error_and_no_signal(suffix, compression, side):
    x, y = (column(name, f"{name}.{suffix}", compression=compression) for name in "xy")
    both, cut = x.join(y), {"x": x, "y": y}[side]
    dataset, sequences = MatrixDataset(both, target="y"), SequenceDataset(both, 3, target="y")
    loaders = [Loader(dataset, 64, shuffle=True), Loader(sequences, 64, weights="y")]
    model = LinearRegressor().fit(both, target="y")
    os.truncate(f"{side}.{suffix}", 0)
    for use in (
        lambda: both[-1],
        lambda: cut.loc[0],
        lambda: both.filter({"index": slice(5)}),
        both.sum,
        both.profile,
        both.to_pandas,
        lambda: x.join(y),
        lambda: dataset[-1],
        lambda: list(loaders[0]),
        lambda: list(loaders[1]),
        loaders[0].state_dict,
        lambda: model.score(both),
        lambda: LinearRegressor().fit(both, target="y"),
        lambda: mm.convert(both, "copy.npy"),
        lambda: mm.convert(cut, "copy.npy"),
    ):
        with pytest.raises(mm.FormatError, match=f"{side}.{suffix} was replaced or changed"):
            use()
    assert "open it again" in repr(both)


def test_a_meta_that_is_cut_short_is_an_error_and_no_signal():
    m = column("x", "x.npy")
    pickled = pickle.loads(pickle.dumps(m))
    os.truncate("x.npy.meta", 100)
    for each in (m, m.select(slice(10, None)), pickled):
        for use in (each.tail, each.to_pandas, lambda it=each: it.loc[20], lambda it=each: it.index[-1]):
            with pytest.raises(mm.FormatError, match="x.npy.meta"):
                use()


def test_a_side_that_is_replaced_or_deleted_keeps_its_rows():
    both = column("x", "x.npy").join(column("y", "y.npy"))
    expected = both.to_numpy()
    mm.convert(np.ones((1, 1)), "y.npy", overwrite=True)
    os.remove("x.npy")
    assert np.array_equal(both[:], expected)


def test_two_arrays_of_one_file_are_each_verified():
    with h5py.File("both.h5", "w") as file:
        file.create_dataset("x", data=np.ones((ROWS, 2)), fletcher32=True)
        offset = file.create_dataset("y", data=np.ones(ROWS), fletcher32=True).id.get_chunk_info(0).byte_offset
    both = mm.open("both.h5", key="x").select(columns=1).join(mm.open("both.h5", key="y"))
    mm.verify(both)
    with open("both.h5", "r+b") as file:
        file.seek(offset)
        file.write(b"\xff")
    with pytest.raises(mm.FormatError, match=r"\('/y'\) is cut off or damaged"):
        mm.verify(both)


def test_the_parquet_and_text_under_a_join_are_verified():
    both = column("x", "x.parquet").join(column("y", "y.csv"))
    with pytest.raises(mm.FormatError, match="y.csv has no stored checksums"):
        mm.verify(both)
    for name in ("x.parquet", "y.csv"):
        before = os.stat(name)
        with open(name, "r+b") as file:
            file.seek(10_000)
            file.write(b"????")
        os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(mm.FormatError, match=r"(?s)x.parquet is damaged.*y.csv was replaced or changed"):
        mm.verify(both)
