"""A dataset over a join gives what one over a copy of that join does."""

import numpy as np
import pandas as pd
import pytest
import torch

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset

ROWS = 400


@pytest.fixture(params=["large.npy", "large.h5", "gzip.h5"])
def joined(request, tmp_path):
    """Two joins, with views before, between and after them, and rows that have no match."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), pd.Index(range(ROWS), name="id"), ["a", "b", "c"])
    frame["site"] = rng.choice(["N", "S"], ROWS)
    frame.loc[::7, "b"] = np.nan
    with mm.create(tmp_path / request.param, compression="gzip" if "gzip" in request.param else None) as writer:
        writer.append(frame)
    first = pd.DataFrame({"age": np.arange(ROWS) / 3, "sex": ["f", "m"] * (ROWS // 2)}, rng.permutation(ROWS))
    second = pd.DataFrame({"unused": 0.0, "dose": np.arange(0.0, ROWS, 2)}, np.arange(0, ROWS, 2))
    once = mm.open(tmp_path / request.param).filter({"a": slice(-1, None)}).join(first)
    twice = once.select(slice(5, None), ["sex", "c", "age", "site", "b"]).join(second, how="left")
    return twice.select(slice(3, None, 2))


@pytest.mark.parametrize("is_beyond_memory", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"features": ["c", "b"], "target": "age", "fill_missing": "keep"},
        {
            "features": ["dose", "b", "sex", "site", "age"],
            "target": "c",
            "standardize": True,
            "fill_missing": "mean",
        },
        {"features": ["dose", "age"], "target": ["sex", "c"], "dtype": torch.float64, "fill_missing": "keep"},
    ],
)
def test_every_mix_of_sides(joined, options, is_beyond_memory, tmp_path, configure):
    copy = MatrixDataset(mm.convert(joined, tmp_path / "copy.npy", dtype="float64"), **options)
    if is_beyond_memory:
        configure(free_memory=1000, block_bytes=200, window_bytes=2000)
    dataset = MatrixDataset(joined, with_rows=True, **options)
    x, y, rows = map(torch.cat, zip(*Loader(dataset, 32, shuffle=True), strict=True))
    assert sorted(rows.tolist()) == list(range(len(joined)))
    torch.testing.assert_close((x, y), tuple(copy[rows]), equal_nan=True)
    torch.testing.assert_close(tuple(dataset[3][:2]), tuple(copy[3]), equal_nan=True)


@pytest.mark.parametrize(("target", "named"), [(["sex", "b"], "'b'"), (["site", "dose"], "'dose'")])
def test_a_value_that_does_not_fit_is_placed_on_its_own_side(joined, target, named):
    view = joined.select(np.flatnonzero(np.isnan(joined[:, target]).any(axis=1)))
    with pytest.raises(ValueError, match=f"row 0 has a missing value in column {named}"):
        MatrixDataset(view, features=["c"], target=target, target_dtype=torch.int64)[0]


def test_one_frame_in_another_order(tmp_path):
    large = mm.convert(pd.DataFrame({"x": np.arange(100)}, np.arange(100)), tmp_path / "large.npy")
    ids = np.random.default_rng(0).permutation(120)
    both = large.join(pd.DataFrame({"unused": 0, "twice": 2 * ids, "minus": -ids}, ids))
    dataset = MatrixDataset(both.select(slice(10, None)), features=["twice", "x"], target="minus")
    x, y = map(torch.cat, zip(*Loader(dataset, 32, shuffle=True), strict=True))
    assert sorted(x[:, 1].tolist()) == list(range(10, 100))
    assert torch.equal(x[:, 0], 2 * x[:, 1])
    assert torch.equal(y, -x[:, 1])
