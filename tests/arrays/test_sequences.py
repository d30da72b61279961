import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset
from tests.arrays.serving import beyond_memory, in_small_chunks, rows_of, run_ranks
from tests.matrices import write_matrix

SIZES = [40, 1, 7, 150, 3, 12, 12, 90, 5, 30, 2, 48]
METER = np.repeat([5, 0, 9, 1, 7, 2, 11, 3, 8, 4, 10, 6], SIZES)
ROW = np.arange(len(METER))
NAMES = ["row", "meter", "load", "weight"]
VALUES = np.column_stack([ROW, METER, -ROW, ROW % 3]).astype(np.float32)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meters")
    write_matrix(folder / "0.npy", VALUES[:77], NAMES)
    write_matrix(folder / "1.npy", VALUES[77:], NAMES)
    left = write_matrix(folder / "left.npy", VALUES[:, :2], NAMES[:2])
    return {
        "npy": write_matrix(folder / "m.npy", VALUES, NAMES, index=[f"m{meter}" for meter in METER]),
        "gzip": in_small_chunks(folder / "m.h5", VALUES, NAMES, 208),
        "files": mm.open([folder / "0.npy", folder / "1.npy"]),
        "joined": left.join(pd.DataFrame(VALUES[:, 2:], columns=NAMES[2:])),
    }


@pytest.fixture
def meters(stores):
    return stores["npy"]


VIEWS = {
    "all": lambda m: m,
    "slice": lambda m: m.select(slice(21, 380)),
    "every other": lambda m: m.select(slice(None, None, 2)),
    "backwards": lambda m: m.select(slice(None, None, -1)),
    "filter": lambda m: m.filter(lambda batch: batch["row"] % 50 < 41),
    "random": lambda m: m.split(0.8, 0.2)[0],
    "fold": lambda m: m.folds(3, groups="meter")[1][0],
}


def plain_sequences(rows, length, horizon, stride, is_grouped):
    """The oracle: by its first position, each sequence's x, y and weight."""
    found = {}
    for _, pairs in itertools.groupby(enumerate(rows), lambda pair: pair[1][1] if is_grouped else 0):
        places, group = zip(*pairs, strict=True)
        for start in range(0, len(group) - length - horizon + 1, stride):
            past, future = group[start : start + length], group[start + length : start + length + horizon]
            x = [[row, *[meter] * (not is_grouped), *[load] * bool(horizon)] for row, meter, load, _ in past]
            outcomes = ([row[at] for row in future] if horizon else past[-1][at] for at in (2, 3))
            found[places[start]] = [x, *outcomes]
    return found


@pytest.mark.slow
@settings(max_examples=120)
@given(
    st.sampled_from(["npy", "gzip", "files", "joined"]),
    st.sampled_from(list(VIEWS)),
    st.tuples(st.integers(1, 12), st.integers(0, 4), st.sampled_from([1, 1, 2, 5, 19]), st.booleans()),
    st.sampled_from([True, True, False, "full"]),
    st.lists(st.tuples(st.integers(1, 3), st.integers(2, 17), st.integers(2, 6)), min_size=1, max_size=3),
)
@pytest.mark.filterwarnings("ignore:shuffle=.full")
def test_each_sequence_comes_once_through_any_changes_of_ranks(stores, store, view, shape, shuffle, stages):
    matrix, (length, horizon, stride, is_grouped) = VIEWS[view](stores[store]), shape
    expected = plain_sequences(matrix[:].tolist(), *shape)
    assume(len(expected) > 5)
    dataset = SequenceDataset(
        matrix,
        length,
        horizon=horizon,
        stride=stride,
        groups="meter" if is_grouped else None,
        max_gap=False,
        target="load",
        sample_weight="weight",
        with_rows=True,
    )

    def items(batch):
        return [(row, list(rest)) for *rest, row in zip(*(field.tolist() for field in batch), strict=True)]

    assert items(dataset[:]) == list(expected.items())
    served, state = [], None
    with beyond_memory(block_bytes=100, window_bytes=1500):
        for number, (world_size, batch_size, steps) in enumerate(stages):
            world_size, steps = (
                min(world_size, len(expected) - len(served)),
                steps if number + 1 < len(stages) else None,
            )
            batches, state = run_ranks(dataset, world_size, batch_size, state, steps, shuffle=shuffle)
            served += [item for rank in batches for batch in rank for item in items(batch)]
            if state["epoch"]:
                break
    assert sorted(served) == list(expected.items())


@pytest.mark.parametrize("shuffle", [True, False])
def test_resuming_alike_gives_the_same_batches(meters, shuffle):
    dataset = SequenceDataset(meters, 4, groups="meter", with_rows=True)
    with beyond_memory(100, 1500):
        whole = run_ranks(dataset, 2, 8, shuffle=shuffle)[0]
        state = run_ranks(dataset, 2, 8, steps=9, shuffle=shuffle)[1]
        assert rows_of(run_ranks(dataset, 2, 8, state, shuffle=shuffle)[0]) == rows_of(rank[9:] for rank in whole)


@pytest.mark.parametrize(
    ("length", "stride", "group_rows"), [(96, 1, 5000), (96, 1, 100), (8, 40, 5000), (300, 7, 10**6)]
)
def test_windows_fit_and_few_rows_are_read_twice(tmp_path, length, stride, group_rows):
    rows = 200_000
    matrix = write_matrix(
        tmp_path / "m.npy", np.column_stack([np.arange(rows) // group_rows, np.ones(rows)]).astype("f4")
    )
    dataset = SequenceDataset(matrix, length, stride=stride, groups=0)
    with beyond_memory(block_bytes=1024, window_bytes=640_000) as sizes:
        assert sum(map(len, Loader(dataset, 4096, shuffle=True))) == len(dataset)
    assert len(sizes) > 2
    assert max(sizes) <= 80_000
    assert sum(sizes) <= 1.3 * rows


def test_memory_grows_with_groups_and_not_rows(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.float32, (3 * 10**9, 2))
    tracemalloc.start()
    try:
        dataset = SequenceDataset(tmp_path / "sparse.npy", 96, horizon=24, target=0, with_rows=True)
        assert (len(dataset), dataset[-1][2]) == (3 * 10**9 - 119, 3 * 10**9 - 120)
        assert Loader(dataset, 8, shuffle=True).state_dict()["data"]["rows"] == len(dataset)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_the_order_of_sequences_is_a_format(meters):
    dataset = SequenceDataset(meters, 5, horizon=2, stride=2, groups="meter", target="load", with_rows=True)
    with beyond_memory(100, 1500):
        batches, state = run_ranks(dataset, 2, 8, steps=9, shuffle=True, seed=4)
    rows = np.array(rows_of(batches))
    assert (rows[:6].tolist(), int(rows @ np.arange(len(rows)))) == ([340, 342, 188, 259, 98, 82], 2040154)
    assert (state["version"], state["data"]["sequences"], state["data"]["blocks"]) == (
        3,
        "028798f0b512b24f",
        "0cd3dca3ea760114",
    )


def test_groups_may_be_labels_or_several_columns_and_cross_runs_of_the_scan(meters, configure):
    configure(scan_bytes=16 * 11)
    expected = list(plain_sequences(VALUES.tolist(), 6, 0, 1, True))
    for groups in ("meter", "index", ["index", 1]):
        assert SequenceDataset(meters, 6, groups=groups, with_rows=True)[:][1].tolist() == expected


def test_a_group_that_comes_back_is_an_error_whose_advice_works(meters, tmp_path):
    mixed = meters.select(np.r_[0:30, 48:198, 30:40])
    with pytest.raises(ValueError, match=r"meter=5 comes back in row 180.*sort_by=\['meter'\]"):
        SequenceDataset(mixed, 4, groups="meter")
    ordered = mm.convert(mixed, tmp_path / "sorted.npy", sort_by=["meter"])
    assert SequenceDataset(ordered, 40, groups="meter")[-1][:, 0].tolist() == list(range(40))


def test_like_carries_the_horizon_and_the_groups(meters):
    options = {"target": "load", "standardize": True, "standardize_target": True}
    train = SequenceDataset(meters.select(slice(200)), 8, horizon=3, groups="meter", **options)
    later = meters.select(slice(200, None))
    valid = pickle.loads(pickle.dumps(SequenceDataset(later, 8, like=train.spec, with_rows=True)))
    x, y, rows = valid[:]
    assert rows.tolist() == list(plain_sequences(later[:].tolist(), 8, 3, 1, True))
    assert_allclose(valid.inverse_target(y), -(200 + rows[:, None] + [8, 9, 10]), rtol=1e-6)
    assert_allclose(valid.inverse_target(x[:, -1, 1]), -(207 + rows), rtol=1e-6)
    assert SequenceDataset(later, 8, horizon=0, like=train, with_rows=True)[-1][1] == 192
    with pytest.raises(KeyError, match=r"pass groups=\[\]"):
        SequenceDataset(later.select(exclude="meter"), 8, like=train)
    assert len(SequenceDataset(later.select(exclude="meter"), 8, groups=[], like=train)) == 190
    assert "sequence" not in MatrixDataset(later, like=train).spec


def test_several_targets_and_codes_get_the_steps_as_their_second_axis(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", VALUES[:9], NAMES, categories={"weight": ("a", "b", "c")})
    (numbers, codes), y = SequenceDataset(matrix, 4, horizon=2, target=["load", "row"], split_categorical=True)[1:3]
    assert_array_equal(numbers, [VALUES[1:5, :3], VALUES[2:6, :3]])
    assert codes.tolist() == [[[1], [2], [0], [1]], [[2], [0], [1], [2]]]
    assert y.tolist() == [[[-5, 5], [-6, 6]], [[-6, 6], [-7, 7]]]
    assert SequenceDataset(matrix, 4, target=["load", "row"])[0][1].tolist() == [-3, 3]
    assert SequenceDataset(matrix, 4)[:0].shape == (0, 4, 4)


def test_a_value_that_does_not_fit_names_its_row_and_not_its_sequence(meters):
    with pytest.raises(ValueError, match=r"row 128 has 128\.0 in column 'row'"):
        SequenceDataset(meters, 10, features="row", dtype=np.int8)[120]


def test_a_state_is_refused_by_other_sequences(meters):
    state = Loader(SequenceDataset(meters, 4, horizon=1, target="load"), 8).state_dict()
    with pytest.raises(ValueError, match="with other sequences"):
        Loader(SequenceDataset(meters, 5), 8).load_state_dict(state)
    with pytest.raises(ValueError, match="with sequences"):
        Loader(MatrixDataset(meters), 8).load_state_dict(state)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 0}, "length is at least 1"),
        ({"length": 2, "stride": 0.5}, "stride is a whole number"),
        ({"length": 2, "horizon": 1}, "give a target"),
        ({"length": 151, "groups": "meter"}, "longest group by 'meter' has 150"),
        ({"length": 401}, "the matrix has 400"),
        ({"length": 2, "taget": "load"}, "taget"),
    ],
)
def test_bad_arguments_are_named(meters, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SequenceDataset(meters, **arguments)


@pytest.mark.parametrize("stored", [VALUES, np.asfortranarray(VALUES), VALUES.astype(">f8"), VALUES.astype("i2")])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sequences_longer_than_a_tile_come_from_any_layout(tmp_path, kernel, stored, dtype):
    np.save(tmp_path / "m.npy", stored)
    x = SequenceDataset(tmp_path / "m.npy", 390, features=[3, 0, 1], dtype=dtype)[[10, 0, 4]]
    assert_array_equal(x, [VALUES[start : start + 390, [3, 0, 1]] for start in (10, 0, 4)])


def test_only_the_rows_of_y_need_a_weight(tmp_path):
    values = VALUES[:8].copy()
    values[[0, 6], 3] = np.nan
    dataset = SequenceDataset(write_matrix(tmp_path / "m.npy", values), 2, horizon=3, target=0, sample_weight=3)
    assert dataset[:2][2].tolist() == [[2, 0, 1], [0, 1, 2]]
    with pytest.raises(ValueError, match="row 6 has a missing weight"):
        dataset[:]


@pytest.fixture
def days(tmp_path):
    row = np.arange(400)
    return write_matrix(
        tmp_path / "days.npy", np.column_stack([row, row // 200, row % 200 // 20]), ["row", "meter", "day"]
    )


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize(
    ("part", "message"),
    [
        (lambda m: m.split(0.7, 0.3, groups="day")[0], "middle of 2 of its 2 series"),
        (lambda m: m.folds(3, groups="day")[0][0], "middle of 2 of its 2 series"),
        (lambda m: m.filter(lambda batch: batch["row"] != 77), "middle of 1 of its 2 series"),
        (lambda m: m.split(0.7, 0.3)[0], "drawn at random"),
    ],
)
def test_sequences_across_the_gaps_of_a_view_without_times_are_refused(days, part, message, is_joined):
    view = part(days)
    view = view.join(pd.Series(np.ones(len(view)), name="weight")) if is_joined else view
    with pytest.raises(ValueError, match=f"{message}.*max_gap=False"):
        SequenceDataset(view, 8, groups="meter", features="row")
    dataset = SequenceDataset(view, 8, groups="meter", features="row", max_gap=False)
    assert np.diff(dataset[:][..., 0]).max() > 1


@pytest.mark.parametrize(
    ("part", "groups", "step"),
    [
        (lambda m: m.split(0.7, 0.3, groups="day")[0], ["meter", "day"], 1),
        (lambda m: m.folds(3, groups="day", walk_forward=True)[1][1], "meter", 1),
        (lambda m: m.filter(lambda batch: batch["row"] % 5 == 2), "meter", 5),
        (lambda m: m.select(slice(None, None, -1)), "meter", -1),
    ],
)
def test_sequences_of_evenly_spaced_rows_are_served(days, part, groups, step):
    dataset = SequenceDataset(part(days), 8, groups=groups, features="row")
    assert (np.diff(dataset[:][..., 0]) == step).all()
