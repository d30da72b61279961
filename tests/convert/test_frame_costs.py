"""What grows with the categories, the keys and the texts of a DataFrame. Work is counted, never timed."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mmapmatrix as mm
from mmapmatrix._table import frames
from mmapmatrix._table.categories import codes_by_text, merged_texts

pytestmark = pytest.mark.usefixtures("in_a_folder")


def categorical_frame(count):
    codes = np.arange(count)[::-1]
    return pd.DataFrame({"c": pd.Categorical.from_codes(codes, "k" + pd.RangeIndex(count).astype(str))})


def steps_of(job):
    """How many lines of Python a job runs, on one core."""
    steps, earlier = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal steps
        steps += 1
        return trace

    sys.settrace(trace)
    try:
        job()
    finally:
        sys.settrace(earlier)
    return steps


def test_only_the_first_slice_of_a_categorical_has_its_categories_read(monkeypatch):
    frame, read, real = categorical_frame(300), [], frames._category_texts
    monkeypatch.setattr(frames, "_category_texts", lambda index: read.append(len(index)) or real(index))
    with mm.create("t.npy") as writer:
        writer.append(frame.iloc[:20])
        assert set(read) == {300}
        read.clear()
        for start in range(20, 300, 20):
            writer.append(frame.iloc[start : start + 20])
    assert read == []
    assert mm.open("t.npy").to_pandas()["c"].tolist() == frame["c"].tolist()


def test_categoricals_with_other_lists_are_matched_by_text():
    lists = [["a", "b"], ["b", "a"], ["c", "a"], ["a", "b"], [1, 2], [1.0, 2.5], [True, False], [1, 0]]
    with mm.create("t.npy") as writer:
        for categories in lists:
            writer.append(pd.DataFrame({"c": pd.Categorical.from_codes([0, 1], categories)}))
    assert " ".join(mm.open("t.npy").to_pandas()["c"]) == "a b b a c a a b 1 2 1 2.5 True False 1 0"


def test_a_refused_append_leaves_none_of_its_categories_to_the_next():
    frame = pd.DataFrame({"x": [1, 2], "c": pd.Categorical(["b", "c"])})
    with mm.create("t.npy", dtype="int16") as writer:
        writer.append(pd.DataFrame({"x": [0], "c": pd.Categorical(["a"])}))
        with pytest.raises(ValueError, match="1.5"):
            writer.append(frame.assign(x=1.5))
        writer.append(pd.DataFrame({"x": [0], "c": ["z"]}))
        writer.append(frame)
    assert mm.open("t.npy").to_pandas()["c"].tolist() == ["a", "z", "b", "c"]


def test_sorting_takes_steps_in_proportion_to_its_keys(configure):
    configure(cores=1)

    def steps(keys):
        frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (9, keys))).add_prefix("c")
        count = steps_of(lambda: mm.convert(frame, f"{keys}.npy", sort_by=list(frame.columns)))
        np.testing.assert_array_equal(mm.open(f"{keys}.npy"), frame.sort_values(list(frame.columns)))
        return count

    steps(2)
    few, more, most = steps(100), steps(200), steps(400)
    assert most - more < 2.2 * (more - few)


@pytest.mark.skipif(pd.Index([""]).dtype == object, reason="this pandas has a Python object for each text")
@pytest.mark.parametrize("prefix", ["", "id"], ids=["numbers", "words"])
def test_text_labels_take_no_step_each(configure, prefix):
    configure(cores=1)

    def steps(rows):
        numbers = np.random.default_rng(0).permutation(rows)
        frame = pd.DataFrame({"n": numbers}, pd.Index([f"{prefix}{number:06}" for number in numbers], name="id"))
        got = []
        count = steps_of(lambda: got.append(mm.convert(frame, f"{rows}.npy", sort_by="id").to_pandas()))
        pd.testing.assert_frame_equal(got[0], frame.sort_index(), check_dtype=False)
        return count

    steps(200)
    assert steps(20_000) - steps(10_000) < 2000


def test_nullable_columns_are_cast_together_and_keep_their_places():
    kinds = ["Int64", "boolean", "int64[pyarrow]", "Float32", "Int64", "Float32"]
    columns = {f"c{at}": pd.array([at % 2, None if at % 3 else 0, int(at < 3)], kind) for at, kind in enumerate(kinds)}
    frame = pd.DataFrame(columns | {"big": pd.array([1, 2, 300], "Int64")})
    np.testing.assert_array_equal(mm.convert(frame, "t.npy"), frame.astype(float))
    with pytest.raises(ValueError, match="row 1, column 'big'.*300"):
        mm.convert(frame.dropna(), "u.npy", dtype="int8")


def test_the_frames_of_a_matrix_share_its_categories():
    matrix = mm.convert(categorical_frame(50), "t.npy")
    first, second = matrix.select(slice(9)).to_pandas(), matrix.select(slice(9, 20)).to_pandas()
    assert first["c"].cat.categories is second["c"].cat.categories


def long_texts():
    return pd.DataFrame({"c": pd.Categorical([f"{number}{'x' * 2**16}" for number in range(400)])})


def test_lists_of_categories_that_cannot_be_matched_in_memory_are_refused(configure):
    assert merged_texts([("b", "a"), (), ("c", "a")]) == ("b", "a", "c")
    configure(free_memory=1 << 20)
    for match in (codes_by_text, lambda texts: merged_texts([texts])):
        with pytest.raises(MemoryError, match="matching 400,000 categories"):
            match(["a"] * 400_000)


def append_to_new(frame):
    with mm.create("out.npy") as writer:
        writer.append(frame)


@pytest.mark.parametrize(
    "store",
    [
        lambda frame: mm.convert(frame, "out.npy"),
        lambda frame: mm.convert(pa.table(frame), "out.npy"),
        lambda frame: mm.convert(frame.astype(str), "out.npy", categorical=["c"]),
        append_to_new,
    ],
    ids=["frame", "table", "text", "appended"],
)
def test_categories_that_do_not_fit_are_refused(configure, store, tmp_path):
    configure(free_memory=60 << 20)
    with pytest.raises(MemoryError, match="categories needs .* side_columns"):
        store(long_texts())
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("hand_over", "megabytes"),
    [
        (mm.Matrix.to_pandas, 60),
        (pa.table, 60),
        (lambda matrix: mm.convert(matrix, "out.csv"), 60),
        (lambda matrix: mm.convert(matrix, "out.parquet"), 190),  # enough to code them
    ],
    ids=["pandas", "Arrow", "CSV", "Parquet"],
)
def test_categories_that_do_not_fit_once_more_are_refused(configure, hand_over, megabytes):
    matrix = mm.convert(long_texts(), "t.npy")
    configure(free_memory=megabytes << 20)
    with pytest.raises(MemoryError, match="400 categories .*needs .* side_columns"):
        hand_over(matrix)
