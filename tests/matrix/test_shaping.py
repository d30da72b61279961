"""Chains of filter, select and join agree with pandas, over every store."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mmapmatrix as mm
from tests.store.stores import STORES


def random_step(chance, matrix, frame, number):
    """The same step on both."""
    name = str(chance.choice(frame.columns))
    column, is_coded = frame[name], frame[name].dtype == "category"
    match int(chance.integers(7)):
        case 0 if is_coded:
            wanted = [text for text in column.cat.categories if chance.random() < 0.6]
            return matrix.filter({name: [*wanted, None]}), frame[column.isin(wanted) | column.isna()]
        case 0:
            wanted = chance.integers(0, 9, 6).tolist()
            return matrix.filter({name: wanted}), frame[column.isin(wanted)]
        case 1 if not is_coded:
            low = float(chance.uniform(-1, 4))
            return matrix.filter({name: slice(low, low + 6)}), frame[(column >= low) & (column < low + 6)]
        case 2 if not is_coded:
            return matrix.filter(lambda batch: batch[name] != 3), frame[column != 3]
        case 3:
            rows = chance.integers(0, len(frame), len(frame)) if chance.random() < 0.5 else slice(1, None, 2)
            return matrix.select(rows), frame.iloc[rows]
        case 4 if frame.shape[1] > 1:
            return matrix.select(exclude=name), frame.drop(columns=name)
        case 5 | 6 if not is_coded:
            keys, how = chance.permutation(9)[:7], str(chance.choice(["inner", "left"]))
            other = pd.DataFrame({f"n{number}": keys % 4 * 1.0, f"c{number}": pd.Categorical(list("uvwuvwu"))}, keys)
            theirs = other.reindex(column.to_numpy()).set_axis(frame.index)
            both = pd.concat([frame, theirs], axis=1)
            return matrix.join(other, on=name, how=how), both[column.isin(keys)] if how == "inner" else both
    return matrix, frame


@pytest.mark.parametrize("seed", range(len(STORES)), ids=list(STORES))
def test_random_chains(seed, tmp_path, configure):
    configure(scan_bytes=1000)
    chance = np.random.default_rng(seed)
    values = chance.integers(0, 9, (400, 3)).astype("float32")
    values[chance.random(values.shape) < 0.1] = np.nan
    opened = list(STORES.values())[seed](tmp_path, values)
    for chain in range(6):
        matrix, frame = opened, pd.DataFrame(values, columns=list(opened.columns))
        if chain == 0:
            matrix, frame = matrix.filter({"0": 99}), frame[:0]
        for number in range(5):
            matrix, frame = random_step(chance, matrix, frame, number)
        for view in (matrix, pickle.loads(pickle.dumps(matrix))):
            assert view.row_numbers().tolist() == frame.index.tolist()
            assert_frame_equal(view.to_pandas(), frame.reset_index(drop=True), check_dtype=False)


LABELS = {
    "text": pd.Index([f"r{row % 150}" for row in range(200)], name="id"),
    "integers": pd.Index(2**60 + np.arange(200) % 150, name="id"),
    "times": pd.Index(np.datetime64("2024-01-20", "us") + np.arange(200) % 150 * np.timedelta64(1, "D"), name="id"),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_labels_are_filtered_selected_and_joined_exactly(labels, how, is_stored, tmp_path):
    def stored(name, frame):
        with mm.create(tmp_path / name, dtype="float64") as writer:
            writer.append(frame)
        return mm.open(tmp_path / name)

    frame = pd.DataFrame({"x": np.arange(200.0)}, labels)
    other = pd.DataFrame({"y": np.arange(100.0), "kind": pd.Categorical(["a", "b"] * 50)}, labels[:100][::-1])
    matrix = stored("left.h5", frame).filter({"id": slice(labels[10], None)})
    frame = frame[frame.index >= labels[10]]
    both = matrix.join(stored("right.npy", other) if is_stored else other, how=how)
    expected = frame.assign(**{name: other[name].reindex(frame.index).array for name in other})
    expected = expected.dropna() if how == "inner" else expected
    assert_frame_equal(both.to_pandas(), expected)
    wanted = [labels[99], labels[60]]
    assert_frame_equal(both.select(labels=wanted).to_pandas(), expected.loc[wanted])
    assert_frame_equal(both.filter({"id": wanted}).to_pandas(), expected[expected.index.isin(wanted)])
