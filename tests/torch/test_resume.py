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


@pytest.mark.parametrize("peek_at", [{0}, {4}, {10}, set(range(11))], ids=["first", "middle", "last", "all"])
@pytest.mark.parametrize("keeps_iterator", [False, True])
def test_a_peek_inside_a_loop_changes_nothing(dataset, peek_at, keeps_iterator):
    def run(peek_at):
        loader, seen, kept = Loader(dataset, 100, shuffle=True), [], []
        for _ in range(2):
            for step, (_, y) in enumerate(loader):
                if step in peek_at:
                    kept.append(iter(loader))
                    next(kept[-1] if keeps_iterator else kept.pop())
                seen.append((y.tolist(), loader.epoch, saved(loader)))
            seen.append(saved(loader))
        return seen

    assert run(peek_at) == run(set())


@pytest.mark.parametrize("inner_at", [{0}, {3}, {10}, set(range(11))], ids=["first", "middle", "last", "all"])
@pytest.mark.parametrize("inner_steps", [4, None])
def test_after_an_inner_pass_the_state_is_the_outer_ones(dataset, inner_at, inner_steps):
    loader, plain = Loader(dataset, 100, shuffle=True), Loader(dataset, 100, shuffle=True)
    for step, _ in enumerate(zip(loader, plain, strict=True)):
        if step in inner_at:
            list(itertools.islice(loader, inner_steps))
        assert saved(loader) == saved(plain)
    assert ids(loader) == ids(plain)


def test_a_state_that_could_be_of_either_pass_is_an_error(dataset):
    loader = Loader(dataset, 100, shuffle=True)
    outer, inner = iter(loader), iter(loader)
    list(itertools.islice(outer, 3))
    list(itertools.islice(inner, 3))
    with pytest.raises(RuntimeError, match="give an inner loop a Loader of its own"):
        saved(loader)
    list(inner)
    list(loader)
    with pytest.raises(RuntimeError, match="delete the iterator"):
        saved(loader)
    del outer
    assert saved(loader)["epoch"] == 3


def test_an_iterator_that_was_left_lying_does_not_hold_the_state(dataset):
    loader = Loader(dataset, 100, shuffle=True)
    lying = iter(loader)
    next(lying)
    assert [saved(loader)["stages"][0]["steps"] for _ in itertools.islice(loader, 3)] == [1, 2, 3]
    loader.set_epoch(5)
    list(lying)
    assert loader.epoch == 5


@pytest.mark.parametrize("shuffle", [False, True, "full"])
@pytest.mark.parametrize("options", [{}, {"rank": 1, "world_size": 2}, {"drop_last": True}])
@pytest.mark.parametrize("restores", [False, True])
def test_accelerate_skips_batches_once(dataset, shuffle, options, restores):
    from accelerate import skip_first_batches

    whole, resumed = (Loader(dataset, 167, shuffle=shuffle, **options) for _ in range(2))
    whole.set_epoch(3)
    steps = [(y.tolist(), saved(whole)) for _, y in whole]
    if restores:
        resumed.load_state_dict(steps[1][1])
    resumed.set_epoch(3)
    rest = skip_first_batches(resumed, 2)
    assert len(rest) == len(steps) - 2
    assert [(y.tolist(), saved(resumed)) for _, y in rest] == steps[2:]
    assert ids(resumed) == ids(whole)


def test_batches_of_another_size_are_not_skipped_by_count(dataset):
    from accelerate import skip_first_batches

    loader, resumed = Loader(dataset, 100), Loader(dataset, 50)
    list(itertools.islice(loader, 2))
    resumed.load_state_dict(saved(loader))
    with pytest.raises(ValueError, match="iterate the loader itself"):
        list(skip_first_batches(resumed, 2))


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
        ({"version": 4}, "upgrade"),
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
