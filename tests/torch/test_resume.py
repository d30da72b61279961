import itertools
import json
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mmapmatrix.torch import Loader, MatrixDataset
from tests.matrices import write_matrix

pytestmark = pytest.mark.usefixtures("small_windows")


@pytest.fixture(scope="module")
def dataset(numbered):
    return MatrixDataset(numbered, target="id")


def ids(batches):
    return [y.int().tolist() for _, y in batches]


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("shuffle", [False, True, "full"])
@pytest.mark.parametrize("options", [{}, {"rank": 1, "world_size": 2}, {"drop_last": True}])
def test_from_every_step(dataset, shuffle, options):
    def fresh(seed=0):
        return Loader(dataset, 167, shuffle=shuffle, seed=seed, **options)

    loader = fresh(seed=5)
    loader.set_epoch(3)
    states, batches = [saved(loader)], []
    for _, y in loader:
        batches.append(y.int().tolist())
        states.append(saved(loader))
    assert saved(loader) == states[-1]
    following = ids(loader)
    for step, state in enumerate(states):
        resumed = fresh()
        resumed.load_state_dict(state)
        assert saved(resumed) == state
        assert resumed.epoch == (3 if batches[step:] else 4)
        resumed.set_epoch(resumed.epoch)
        next(iter(resumed))
        assert ids(resumed) == (batches[step:] or following)
        assert not batches[step:] or ids(resumed) == following


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([False, True, "full"]),
    st.lists(st.tuples(st.integers(1, 5), st.integers(2, 16), st.integers(0, 3)), min_size=2, max_size=5),
)
def test_with_other_ranks_and_batches_each_row_comes_once(dataset, shuffle, runs):
    state, served = None, []
    for number, (world_size, batch_size, steps) in enumerate(runs, 1):
        states = []
        for rank in range(world_size):
            loader = Loader(dataset, batch_size, shuffle=shuffle, rank=rank, world_size=world_size)
            if state:
                loader.load_state_dict(state)
            batches = ids(itertools.islice(loader, None if number == len(runs) else steps))
            served += itertools.chain(*batches)
            states.append((len(batches), saved(loader)))
        assert states == [states[0]] * world_size
        state = states[0][1]
    assert sorted(served) == list(range(1003))
    assert (state["epoch"], state["stages"]) == (1, [])


def test_another_epoch_drops_the_position(dataset):
    loader = Loader(dataset, 100, shuffle=True)
    list(itertools.islice(loader, 4))
    loader.load_state_dict(saved(loader))
    loader.set_epoch(1)
    assert len(ids(loader)) == 11


def test_a_copy_of_the_file_will_do_but_no_other_data(tmp_path):
    def loader(matrix, shuffle=True):
        return Loader(MatrixDataset(matrix), 10, shuffle=shuffle)

    values = np.arange(3000.0).reshape(-1, 3)
    matrix = write_matrix(tmp_path / "m.npy", values)
    state = saved(loader(matrix))
    loader(shutil.copy(tmp_path / "m.npy", tmp_path / "copy.npy")).load_state_dict(state)
    np.save(tmp_path / "foreign.npy", values + 1)
    compressed = write_matrix(tmp_path / "m.h5", values, compression="gzip")
    values[1, 1] = 0
    changed = write_matrix(tmp_path / "changed.npy", values)
    for other in (tmp_path / "foreign.npy", compressed, changed, matrix.select(slice(None, None, -1))):
        with pytest.raises(ValueError, match="other data"):
            loader(other).load_state_dict(state)
    with pytest.raises(ValueError, match="other data"):
        loader(matrix.split(0.5, 0.5)[0]).load_state_dict(saved(loader(matrix.split(0.5, 0.5, seed=1)[0])))
    with pytest.raises(ValueError, match="shuffle=True"):
        loader(matrix, "full").load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade"),
        ({"epoch": "1"}, "damaged"),
        ({"data": {}}, "damaged"),
        ({"stages": [{"world_size": 0, "batch_size": 1, "drop_last": False, "steps": 1}]}, "damaged"),
        ({"stages": [{"world_size": 1, "batch_size": 9, "drop_last": False, "steps": 999}]}, "damaged"),
    ],
)
def test_bad_states_are_refused(dataset, change, message):
    loader = Loader(dataset, 10)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict({**saved(loader), **change})
