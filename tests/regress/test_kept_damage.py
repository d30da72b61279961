"""The file of predictions gets checksums of its own, so what is copied into it is checked first."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.errors import FormatError
from mmapmatrix.regress import LinearRegressor


def damage(path, value):
    stored, found = path.read_bytes(), value.tobytes()
    assert stored.count(found) == 1
    path.write_bytes(stored.replace(found, bytes([found[0] ^ 1]) + found[1:]))


@pytest.fixture
def table():
    rows = np.arange(20_000)  # so many that opening, which looks at a sample, misses the damage
    columns = {"a": rows / 7, "b": rows + 0.123, "y": rows * 3.0, "n": rows + 10**12}
    day = np.datetime64("2020-01-01", "us") + rows.astype("m8[h]")
    return pd.DataFrame({**columns, "day": day}, pd.Index(rows + 10**15, name="id"))


@pytest.mark.parametrize("out", ["p.npy", "p.h5", "p.csv"])
def test_a_damaged_cell_is_not_copied(table, out, tmp_path):
    path = tmp_path / "m.npy"
    model = LinearRegressor().fit(mm.convert(table, path), target="y", features=["a"])
    assert model.predict(path, out=tmp_path / "sound.npy", keep=["b"])["b"].tolist() == table["b"].tolist()
    damage(path, table["b"].to_numpy()[12_345])
    with pytest.raises(FormatError, match=r"m\.npy is damaged"):
        model.predict(path, out=tmp_path / out, keep=["b"])
    assert not (tmp_path / out).exists()


@pytest.mark.parametrize(
    ("damaged", "keep", "features"),
    [
        ("id", None, ["a"]),
        ("n", ["n"], ["a"]),
        ("n", ["n"], ["n"]),
        ("day", ["day.hour"], ["a"]),
        ("day", ["day.hour"], ["day.hour"]),
    ],
)
def test_a_damaged_long_side_column_is_not_copied(table, damaged, keep, features, tmp_path, configure):
    configure(checked_label_bytes=0)
    path = tmp_path / "m.npy"
    model = LinearRegressor().fit(mm.convert(table, path, side_columns=["n"]), target="y", features=features)
    damage(tmp_path / "m.npy.meta", table.reset_index()[damaged].to_numpy()[12_345])
    with pytest.raises(FormatError, match="damaged"):
        model.predict(path, out=tmp_path / "p.npy", keep=keep)
    assert not (tmp_path / "p.npy").exists()
