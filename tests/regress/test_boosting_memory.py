"""A boosting job that cannot fit is refused before it starts, and one that can is not."""

import subprocess
import sys

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._base import machine
from mmapmatrix._models.boosting_memory import SetShape
from mmapmatrix.regress import to_lightgbm, to_xgboost
from tests.regress.test_boosting import LightGBM, XGBoost

ROWS, FEATURES = 20_000, 40


@pytest.fixture
def matrix(in_a_folder, monkeypatch, configure):
    configure(boosting_batch_bytes=20_000)
    monkeypatch.setattr(machine, "_ALWAYS_FITS", 0)
    return mm.convert(np.random.default_rng(0).integers(0, 3, (ROWS, 1 + FEATURES)).astype("float32"), "rows.npy")


def test_xgboost_names_the_way_to_the_disk_which_then_fits(matrix, configure):
    configure(free_memory=100 * ROWS)
    with pytest.raises(MemoryError, match="XGBoost, on 20,000 rows of 40 features, needs .* cache_prefix"):
        to_xgboost(matrix, target=0, max_bin=4)
    data = to_xgboost(matrix, target=0, max_bin=4, cache_prefix="bins")
    assert XGBoost().train(data, rounds=1, max_bin=4)[0].num_boosted_rounds() == 1
    with pytest.raises(MemoryError, match="free; take fewer rows or features"):  # the sketches are never on disk
        to_xgboost(matrix, target=0, cache_prefix="bins")


def test_one_missing_value_makes_xgboost_take_more(matrix, configure):
    values = matrix[:].copy()
    values[ROWS // 3, 5] = np.nan
    with_gap = mm.convert(values, "gap.npy")
    configure(free_memory=150 * ROWS)
    assert to_xgboost(matrix, target=0, max_bin=4).num_row() == ROWS
    with pytest.raises(MemoryError, match="cache_prefix"):
        to_xgboost(with_gap, target=0, max_bin=4)


def test_lightgbm_names_the_one_layout_which_then_fits(matrix, configure):
    configure(free_memory=90 * ROWS)
    data, params = to_lightgbm(matrix, target=0), {"bin_construct_sample_cnt": 1000, "rounds": 1}
    with pytest.raises(MemoryError, match="lower the parameter bin_construct_sample_cnt"):
        LightGBM().train(data)
    with pytest.raises(MemoryError, match="LightGBM, on 20,000 rows of 40 features, needs .* force_col_wise"):
        LightGBM().train(data, **params)
    assert LightGBM().train(data, force_col_wise=True, **params)[0].num_trees() == 1


@pytest.mark.parametrize("library", [LightGBM(), XGBoost()], ids=["LightGBM", "XGBoost"])
def test_the_classes_count_once_training_tells_them(matrix, configure, library):
    data = library.make(matrix, target=0, features=[1])
    configure(free_memory=100 * ROWS)
    library.train(data, rounds=1)
    with pytest.raises(MemoryError, match="on 20,000 rows of 1 feature, needs"):
        library.train(data, rounds=1, **library.classes(10))


def test_a_sample_tells_what_kind_each_feature_is():
    many, nothing = np.arange(400.0), np.full(400, np.nan)
    sample = np.column_stack([many, np.where(many < 300, np.nan, many), many % 4, many == 0, nothing, many % 2])
    shape = SetShape.of(10_000, sample, {5: 300})
    assert shape.bins(256).tolist() == [256, 256, 4, 2, 1, 300]
    assert shape.commonest.tolist() == [1 / 400, 0.75, 0.25, 399 / 400, 1, 0.5]


MEASURING = """
import sys
import numpy as np
import mmapmatrix as mm
from mmapmatrix import regress
from mmapmatrix._models import boosting_memory

def held(name):
    return 1024 * int(next(line for line in open("/proc/self/status") if line.startswith(name)).split()[1])

def note(size, *_):
    if not forecasts:
        open("/proc/self/clear_refs", "w").write("5")  # which resets the peak
        forecasts.extend([size, held("VmRSS")])

library, forecasts = __import__(sys.argv[1]), []
matrix = mm.convert(np.random.default_rng(0).integers(0, 99, (4_000_000, 6), "uint8"), "rows.npy")
matrix[:].sum()  # so that its pages count from the start
boosting_memory.require_memory = note
library.train({"verbosity": 0, "nthread": 1}, getattr(regress, "to_" + sys.argv[1])(matrix, target=0), 1)
print((held("VmHWM") - forecasts[1]) / forecasts[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_the_forecast_is_near_the_measured_peak(tmp_path, library):
    done = subprocess.run([sys.executable, "-c", MEASURING, library], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # What the threads' heaps hold on to varies between runs, by up to a fifth of the whole.
    assert 0.7 < float(done.stdout.split()[-1]) < 1.25
