"""Sequences go by the time index, and `y` is never inside `x`."""

import itertools
import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import MatrixDataset, SequenceDataset


@pytest.fixture
def hours(tmp_path):
    """Makes a matrix whose `y` is the hour of its index."""
    paths = (tmp_path / f"{number}.npy" for number in itertools.count())

    def make(numbers, zone=None, **columns):
        index = pd.DatetimeIndex(pd.Timestamp("2024-03-30", tz=zone) + pd.to_timedelta(numbers, "h"), name="time")
        return mm.convert(pd.DataFrame({"y": np.array(numbers, float), **columns}, index), next(paths))

    return make


def pairs(matrix, **options):
    x, y = SequenceDataset(matrix, 1, **{"horizon": 1, "target": "y", "features": "y", **options})[:]
    return list(zip(x.ravel().tolist(), y.ravel().tolist(), strict=True))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("is_grouped", [False, True])
def test_sequences_break_at_ten_times_the_median_positive_step(hours, configure, seed, is_grouped):
    configure(labels_at_a_time=7)
    steps = np.random.default_rng(seed).choice([0, 0, 0, 1, 1, 1, 2, 2, 3, 10, 11, 15, 16, 20, 21, 31], (3, 13))
    series = list(steps.cumsum(axis=1)) if is_grouped else [steps.cumsum()]
    matrix = hours(np.concatenate(series), "Europe/Oslo", meter=np.repeat([0, 1, 2], 13))
    neighbours = [pair for times in series for pair in itertools.pairwise(times.tolist())]
    limit = 10 * np.median([later - earlier for earlier, later in neighbours if later > earlier])
    expected = [(earlier, later) for earlier, later in neighbours if later - earlier <= limit]
    assert pairs(matrix, groups="meter" if is_grouped else None) == expected


@pytest.mark.parametrize("gap", ["2h", timedelta(hours=2), pd.Timedelta(minutes=179), np.timedelta64(120, "m")])
def test_max_gap_is_the_longest_step(hours, gap):
    assert pairs(hours([0, 1, 3, 6, 7]), max_gap=gap) == [(0, 1), (1, 3), (6, 7)]


WITHOUT_A_UNIT = np.array(2).view("m8")[()]  # newer releases of NumPy warn at np.timedelta64(2)


@pytest.mark.parametrize("gap", [2, True, "2", "-1h", timedelta(0), WITHOUT_A_UNIT, np.timedelta64("NaT", "s")])
def test_max_gap_is_a_positive_length_of_time(hours, gap):
    with pytest.raises((TypeError, ValueError), match="max_gap"):
        pairs(hours([0, 1, 2]), max_gap=gap)


def test_max_gap_needs_times_and_leaves_some_sequence(hours, tmp_path):
    with pytest.raises(ValueError, match="max_gap goes by the time index"):
        pairs(mm.convert(pd.DataFrame({"y": [1, 2]}), tmp_path / "m.npy"), max_gap="1h")
    with pytest.raises(ValueError, match="without a gap in time has 1; give a shorter length or a longer max_gap"):
        pairs(hours([0, 2, 4]), max_gap="1h")


def test_like_carries_the_gap_of_the_training_rows(hours):
    later = hours([0, 10, 20, 31, 42])
    for gap, count in ((None, 2), ("11h", 4), (False, 4)):
        train = SequenceDataset(hours([0, 1, 2]), 1, horizon=1, target="y", max_gap=gap)
        assert len(SequenceDataset(later, 1, like=json.loads(json.dumps(train.spec)))) == count
        assert len(SequenceDataset(later, 1, like=train, max_gap="10h")) == 2


def test_a_filter_and_a_split_by_groups_make_gaps(hours):
    matrix = hours(range(60), block=np.arange(60) // 12)
    part = matrix.filter({"block": [0, 2, 4]}).join(pd.Series(1.0, matrix.index[:], name="one"))
    assert pairs(part) == [(hour, hour + 1) for hour in range(60) if hour // 12 % 2 == 0 and hour % 12 < 11]


@pytest.mark.parametrize("run_rows", [2, 100])
def test_times_that_go_back_are_an_error_whose_advice_works(hours, configure, tmp_path, run_rows):
    configure(labels_at_a_time=run_rows)
    matrix = hours([0, 1, 0, 2, 1], meter=[0, 0, 1, 1, 1])
    with pytest.raises(ValueError, match=r"goes back in row 2.*in groups.*sort_by=\['time'\]"):
        pairs(matrix)
    with pytest.raises(ValueError, match=r"goes back in row 4.*sort_by=\['meter', 'time'\]"):
        pairs(matrix, groups="meter")
    ordered = mm.convert(matrix, tmp_path / "sorted.npy", sort_by=["meter", "time"])
    assert pairs(ordered, groups="meter") == [(0, 1), (0, 1), (1, 2)]
    assert pairs(matrix, max_gap=False) == [(0, 1), (1, 0), (0, 2), (2, 1)]


@pytest.mark.parametrize(
    "part",
    [
        lambda m: m.split(0.5, 0.5)[0],
        lambda m: m.folds(3)[0][0],
        lambda m: m.split(0.5, 0.5)[0].select(slice(5, 90)),
        lambda m: m.split(0.5, 0.5)[0].filter({"y": slice(9, None)}),
        lambda m: m.split(0.5, 0.5)[0].split(0.5, 0.5, random=False)[1],
        lambda m: m.split(0.5, 0.5)[0].join(pd.Series(1.0, m.index[:], name="one")),
    ],
)
def test_rows_drawn_at_random_are_refused(hours, part):
    rows = part(hours(range(200)))
    with pytest.raises(ValueError, match="drawn at random"):
        pairs(rows)
    assert len(pairs(rows, max_gap=False)) == len(rows) - 1


def test_a_missing_time_is_an_error(hours):
    with pytest.raises(ValueError, match="row 1 of the file has no time"):
        pairs(hours([0, np.nan, 2]))


@pytest.mark.parametrize("target", ["y", ["y"], 0])
def test_a_series_of_one_column(hours, target):
    x, y = SequenceDataset(hours(range(6)), 3, horizon=2, target=target)[:]
    assert (x[..., 0].tolist(), y.reshape(2, 2).tolist()) == ([[0, 1, 2], [1, 2, 3]], [[3, 4], [4, 5]])
    assert SequenceDataset(hours(range(6)), 3)[:].shape == (4, 3, 1)
    with pytest.raises(ValueError, match="give a horizon"):
        SequenceDataset(hours(range(6)), 3, target=target)


def test_y_is_never_inside_x(hours):
    matrix = hours(range(6), a=range(6))
    forecast = SequenceDataset(matrix, 2, horizon=1, target="y")
    for make in (
        lambda: MatrixDataset(matrix, target="y", features=["a", "y"]),
        lambda: MatrixDataset(matrix, target=[0], features=slice(None)),
        lambda: SequenceDataset(matrix, 2, target="y", features=["y"]),
        lambda: SequenceDataset(matrix, 2, horizon=0, target="y", like=forecast),
    ):
        with pytest.raises(ValueError, match="the target 'y' is among the features"):
            make()
    assert SequenceDataset(matrix, 2, horizon=0, like=forecast)[-1].tolist() == [[4, 4], [5, 5]]
    assert MatrixDataset(matrix, like=forecast)[-1].tolist() == [5, 5]
