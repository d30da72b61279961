"""Files that were converted one by one, and so have different codes for the same categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import Loader, MatrixDataset

DAYS = [["b", "a"], ["c", "a", None], ["b"], [], ["d", "c", "b", "a"]]
ROWS = 120


@pytest.fixture(params=["npy", "h5", "gzip"])
def days(in_a_folder, request):
    """The days as one matrix, and the same rows as one conversion gives them."""
    suffix, compression = ("h5", "gzip") if request.param == "gzip" else (request.param, None)
    for day, sites in enumerate(DAYS):
        site = pd.Series(sites * (ROWS // max(len(sites), 1)), dtype=object)
        rows = day * ROWS + np.arange(len(site))
        frame = pd.DataFrame({"n": rows, "site": site, "y": rows + site.map({"a": 10, "c": 50}).fillna(0)})
        frame.to_csv(f"day-{day}.csv", index=False)
        mm.convert(f"day-{day}.csv", f"day-{day}.{suffix}", categorical="site", compression=compression, header=0)
    return mm.open(f"day-*.{suffix}"), mm.convert("day-*.csv", "whole.npy", categorical="site")


def test_every_way_of_reading_gives_the_merged_codes(days):
    m, whole = days
    assert m.categories == whole.categories == {"site": ("b", "a", "c", "d")}
    for key in (
        slice(None),
        slice(130, 140),
        slice(100, 400, 7),
        -1,
        [400, 121, 0, 400],
        (slice(None), "site"),
        (121, 1),
    ):
        assert_array_equal(m[key], whole[key], strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(m))[:], whole[:])
    assert_array_equal(m.filter({"site": "c"})[:], whole.filter({"site": "c"})[:])
    pd.testing.assert_frame_equal(m.to_pandas(), whole.to_pandas())
    for measure in ("count", "mean", "std", "min", "max"):
        assert_allclose(getattr(m.stats, measure), getattr(whole.stats, measure))


def test_converting_and_verifying(days):
    m, whole = days
    paths = [file.path for file in m._view.store.files]
    mm.verify(paths)
    for source in (m, paths):
        copy = mm.convert(source, "copy.npy", overwrite=True)
        assert copy.categories == whole.categories
        assert_array_equal(copy[:], whole[:])


@pytest.mark.parametrize("fits", [True, False])
def test_training(days, fits, configure):
    m, whole = days
    if not fits:
        configure(free_memory=1000, window_bytes=1200)
    dataset = MatrixDataset(m, fill_missing=-1)
    expected = np.concatenate(list(Loader(MatrixDataset(whole, fill_missing=-1), 64)))
    for batches in (Loader(dataset, 32, shuffle=True), DataLoader(dataset, 100, num_workers=int(fits))):
        rows = np.concatenate(list(batches))
        assert_array_equal(rows[np.argsort(rows[:, 0])], expected)
    model = LinearRegressor().fit(m.filter({"site": ["a", "b", "c", "d"]}), target="y")
    known = whole.filter({"site": ["a", "c"]})
    assert_allclose(model.predict(known), known[:, "y"], atol=1e-3)


def write(path, texts, dtype):
    with mm.create(path, columns=["c"], dtype=dtype, categories={"c": texts}) as writer:
        writer.append(np.arange(len(texts))[:, None])
    return path


@pytest.mark.parametrize(("dtype", "limit"), [("int8", 128), ("float16", 2049)])
def test_more_categories_than_the_dtype_holds(tmp_path, dtype, limit):
    first = write(tmp_path / "a.npy", [str(number) for number in range(limit - 1)], dtype)
    last = str(limit - 2)
    assert mm.open([first, write(tmp_path / "b.npy", [last, "x"], dtype)])[-1][0] == limit - 1
    with pytest.raises(mm.FormatError, match=f"{limit + 1:,} categories in 'c' together, too many for {dtype}"):
        mm.open([first, write(tmp_path / "c.npy", [last, "x", "y"], dtype)])
