import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._table.times import TIME_PARTS

SPREADS = {
    "over a change of the clocks": pd.date_range("2024-10-26", periods=400, freq="11min"),
    "over 1970": pd.date_range("1969-12-01", periods=400, freq="313min"),
    "far apart": pd.DatetimeIndex(["1950-02-28 23:59:59", "2024-02-29", "2036-12-31 23:30"]),
}


@pytest.mark.parametrize(("unit", "zone"), [("s", None), ("ns", "Europe/Oslo"), ("ms", "Asia/Kolkata")])
@pytest.mark.parametrize("spread", SPREADS)
def test_each_part_is_that_of_pandas(tmp_path, spread, unit, zone):
    times = pd.Series(SPREADS[spread].insert(1, pd.NaT).as_unit(unit).tz_localize("UTC").tz_convert(zone))
    matrix = mm.convert(pd.DataFrame({"x": 1.0, "t": times}), tmp_path / "t.npy", index_col=None)
    for part in TIME_PARTS:
        name = part.replace("dayof", "day_of_")
        expected = times.dt.tz_localize(None).dt.normalize() if part == "date" else getattr(times.dt, name)
        got = matrix.select(columns=["x", f"t.{part}"]).to_pandas()[f"t.{part}"]
        np.testing.assert_array_equal(got.isna(), times.isna())
        assert got.dropna().tolist() == expected.dropna().tolist()
