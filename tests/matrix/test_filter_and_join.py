"""What filter and join refuse, and how their views train."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._store.rows import RowMask
from mmapmatrix._view.view import View
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import Loader, MatrixDataset
from tests.matrices import write_matrix


@pytest.fixture
def homes(tmp_path):
    (tmp_path / "in.csv").write_text("id,x,site\nAb,0.1,N\ncd,2,S\nef,,\n")
    return mm.convert(tmp_path / "in.csv", tmp_path / "homes.npy", categorical="site")


@pytest.mark.parametrize("share", [0, 0.0002, 0.02, 0.5, 0.999, 1])
def test_a_mask_finds_its_rows(kernel, share):
    chance = np.random.default_rng(0)
    bits = chance.random(64 * 1001) < share
    bits[5000:30_000] &= share == 1
    rows, mask = np.flatnonzero(bits), RowMask(np.packbits(bits, bitorder="little").view("<u8"))
    for positions in (np.arange(len(rows)), chance.permutation(len(rows))):
        assert_array_equal(mask.take(positions), rows[positions])
    with pytest.raises(ValueError, match="no such position"):
        mask.take(np.array([len(rows)]))


def test_a_filter_takes_a_bit_a_row(tmp_path):
    matrix = write_matrix(tmp_path / "x.npy", np.random.default_rng(0).random((80_000, 1)))
    assert len(pickle.dumps(matrix.filter({"0": slice(0.5)}))) < 11_000


@pytest.mark.parametrize(
    ("condition", "labels"),
    [
        ({"x": 0.1}, "Ab"),
        ({"x": np.nan}, "ef"),
        ({"x": [2, None], "site": "S"}, "cd"),
        ({"site": slice("O", None)}, "cd"),
        ({"x": slice(None, 1e300), -1: ["N", "S"]}, "Ab cd"),
        ({}, "Ab cd ef"),
        (lambda batch: (batch["site"] == "N") | (batch["id"] == "ef"), "Ab ef"),
        (lambda batch: np.isfinite(batch).all(axis=1) & (batch[:, 0] > 1), "cd"),
    ],
)
def test_conditions(homes, condition, labels):
    assert list(homes.filter(condition).index) == labels.split()


def test_labels_that_spell_numbers_are_sliced_as_the_ends_say(tmp_path):
    labels = ["950.5", "1e3", "", "-2.5", "1550.0"]
    matrix = write_matrix(tmp_path / "x.npy", np.zeros((5, 1)), index=labels)
    assert list(matrix.filter({"index": slice(950, 1550)}).index) == ["950.5", "1e3"]
    assert list(matrix.filter({"index": slice(None, 0)}).index) == ["-2.5"]
    assert list(matrix.filter({"index": slice("1", "2")}).index) == ["1e3", "1550.0"]


@pytest.mark.parametrize("label", ["x", "2024_01", "nan", "1.2.3"])
def test_a_label_that_is_no_number_is_named(tmp_path, label):
    matrix = write_matrix(tmp_path / "x.npy", np.zeros((2, 1)), index=["0.5", label])
    with pytest.raises(TypeError, match=f"'index' are text, and '{label}' is no number"):
        matrix.filter({"index": slice(0, 1)})


def test_a_missing_category_is_not_called_fractional(homes):
    with pytest.raises(ValueError, match="such as a missing value;"):
        homes.join(pd.Series({"N": 1.0, "S": 2.0}, name="y"), on="site")


def test_integers_are_compared_exactly(tmp_path):
    matrix = write_matrix(tmp_path / "x.npy", np.int64([[2**60], [2**60 + 1], [3]]))
    for wanted, rows in [
        (2**60 + 1, [1]),
        (slice(2**60 + 1, 2**70), [1]),
        (slice(2.5, 3.5), [2]),
        ([3.5, 2**70], []),
    ]:
        assert matrix.filter({"0": wanted}).row_numbers().tolist() == rows


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.filter({"sight": "N"}), KeyError, "did you mean 'site'"),
        (lambda m: m.filter({"site": "E"}), ValueError, "'site' has no category 'E'"),
        (lambda m: m.filter({"x": "2"}), TypeError, "'x' holds numbers"),
        (lambda m: m.filter({"x": slice(0, 9, 2)}), ValueError, "'x' is a range"),
        (lambda m: m.filter({"id": 7}), TypeError, "'id' are text"),
        (lambda m: m.filter([True, False, True]), TypeError, r"m.select\(mask\)"),
        (lambda m: m.select(labels=["cd", "zz"]), KeyError, "'zz'"),
        (lambda m: m.select([0], labels=["cd"]), TypeError, "not both"),
        (lambda m: m.select(exclude="y"), KeyError, "'y'"),
        (lambda m: m.join(m), ValueError, "both sides have 'x', 'site'"),
        (lambda m: m.join(pd.Series([1, 2], ["cd", "cd"], name="y")), ValueError, "'cd' more than once"),
        (lambda m: m.join(pd.Series([1, 2, 3], name="y")), ValueError, "set_axis"),
        (lambda m: m.join(pd.Series([1], ["cd"])), ValueError, "no name"),
        (lambda m: m.join(pd.Series([1], ["cd"], name="y"), on="z"), KeyError, "'z'"),
        (lambda m: m.join(pd.Series([1], ["cd"], name="y"), how="outer"), ValueError, "how is"),
        (lambda m: m.join(np.ones(3)), TypeError, "m.assign"),
    ],
)
def test_bad_arguments_fail_before_any_row_is_read(homes, monkeypatch, call, error, message):
    monkeypatch.delattr(View, "read")
    with pytest.raises(error, match=message):
        call(homes)


def test_a_function_must_give_a_mask(homes):
    with pytest.raises(TypeError, match="one boolean for each"):
        homes.filter(lambda batch: batch["x"])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["ab", "cd", "ef"], "1 of 3 rows .* 'Ab'; it has 'ab' for 'Ab', so the cause may be letter case"),
        (["Ab ", " cd", "ef"], "2 of 3 rows .* 'Ab', 'cd'; .* spaces"),
        ([5, 6, 7], "3 of 3 rows .* these are text, and its labels are integers"),
    ],
)
def test_unmatched_labels_are_counted_shown_and_explained(homes, labels, message):
    with pytest.raises(ValueError, match=message):
        homes.join(pd.Series([1, 2, 3], labels, name="y"))


def test_ids_that_float32_has_rounded_are_not_matched(tmp_path):
    matrix = write_matrix(tmp_path / "x.npy", np.float32([[16_777_217]]), ["id"])
    with pytest.raises(ValueError, match="may have rounded"):
        matrix.join(pd.Series([1], [16_777_216], name="y"), on="id")


def test_without_labels_rows_go_by_position(tmp_path):
    matrix = write_matrix(tmp_path / "x.npy", np.int8([[1], [2], [3]]))
    assert_array_equal(matrix.join(pd.Series([7, 8, 9], name="y")), np.int64([[1, 7], [2, 8], [3, 9]]), strict=True)
    for how in ("exact", "left", "inner"):
        with pytest.raises(ValueError, match="there are 3 and 1"):
            matrix.join(pd.Series([7], name="y"), how=how)


@pytest.mark.parametrize(("name", "compression"), [("x.npy", None), ("x.h5", "gzip")])
@pytest.mark.parametrize("free", [0, 10**10])
def test_a_filtered_join_trains_and_resumes(tmp_path, monkeypatch, configure, name, compression, free):
    configure(block_bytes=200, window_bytes=6000, compressed_hdf5_chunk_bytes=400)
    configure(free_memory=free)
    values = np.column_stack([np.arange(3000), np.random.default_rng(0).random(3000)]).astype("float32")
    write_matrix(tmp_path / name, values, ["row", "coin"], index=np.arange(3000) * 3, compression=compression)
    target = pd.Series(2 * values[::-1, 0] + 1, np.arange(3000)[::-1] * 3, name="y")

    def view():
        return mm.open(tmp_path / name).filter({"coin": slice(0.5)}).join(target).filter({"row": slice(100, None)})

    def loader():
        return Loader(MatrixDataset(view(), target="y", features=["row"]), 64, shuffle=True)

    first, second = loader(), loader()
    served = [batch for _, batch in zip(range(7), first, strict=False)]
    second.load_state_dict(first.state_dict())
    x, y = (np.concatenate(field).ravel() for field in zip(*served, *second, strict=True))
    assert_array_equal(np.sort(x), values[100:][values[100:, 1] < 0.5, 0])
    assert_array_equal(y, 2 * x + 1)
    assert_allclose(LinearRegressor().fit(view(), target="y").coef_, [2, 0], atol=1e-6)
    assert "joined" in repr(view())


def test_a_join_does_not_round_integers(tmp_path):
    both = write_matrix(tmp_path / "x.npy", [[1, 2**53 + 1]], ["n", "id"]).join(pd.Series([0.5], name="y"))
    assert both[:, ["n", "y"]].tolist() == [[1, 0.5]]
    with pytest.raises(ValueError, match=r"'id' has integers that float64.*side_columns=\['id'\]"):
        both[0]
