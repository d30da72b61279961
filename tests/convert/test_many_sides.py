"""A table may have more side columns than the process has file descriptors."""

import os
import resource

import pandas as pd
import pytest

import mmapmatrix as mm

SIDES = 60


@pytest.fixture
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 50, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(("name", "options"), [("m.npy", {}), ("m.h5", {}), ("m.npy", {"sort_by": "x"})])
def test_side_columns_outnumber_the_descriptors(tmp_path, configure, few_descriptors, name, options):
    configure(checkpoint_seconds=0)
    texts = {f"t{at}": [f"a{at}", f"b{at}", f"c{at}"] for at in range(SIDES)}
    frame = pd.DataFrame({"x": [2.0, 0.0, 1.0], **texts})
    frame.to_csv(tmp_path / "in.csv", index=False)
    matrix = mm.convert(tmp_path / "in.csv", tmp_path / name, side_columns=list(texts), **options)
    expected = frame.sort_values("x") if options else frame
    assert matrix.to_pandas().to_numpy().tolist() == expected.to_numpy().tolist()


def test_so_they_may_in_appended_frames(tmp_path, few_descriptors):
    frame = pd.DataFrame({"x": [1.0], **{f"t{at}": pd.to_datetime([at], unit="D") for at in range(2 * SIDES)}})
    with mm.create(tmp_path / "m.npy") as writer:
        writer.append(frame)
        writer.append(frame)
    assert list(mm.open(tmp_path / "m.npy")["t100"]) == [frame["t100"][0]] * 2
