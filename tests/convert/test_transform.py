"""`transform` maps batches in parallel and in order."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.convert.copies import CITIES, assert_same, sales

VALUES = np.arange(6000, dtype="float32").reshape(2000, 3)


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(matrix_piece_bytes=1200, least_lane_cells=1, parquet_piece_cells=300, text_piece_bytes=2048)


@pytest.fixture(params=["in.csv", "in.parquet", "in.npy"])
def source(request):
    frame = pd.DataFrame(VALUES, columns=list("abc"))
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    with mm.create("in.npy", columns=frame.columns) as writer:
        writer.append(VALUES)
    return request.param


def test_order_holds_when_a_later_batch_finishes_first(source):
    later_is_done = threading.Event()

    def double(rows):
        if rows[0, 0] == 0:
            assert later_is_done.wait(60)
        rows *= 2
        later_is_done.set()
        return rows

    matrix = mm.convert(source, "out.npy", transform=double, threads=3)
    assert matrix.columns == ("a", "b", "c")
    assert_array_equal(matrix[:], VALUES * 2)
    assert_array_equal(matrix.stats.max, VALUES[-1] * 2)


@pytest.mark.parametrize("out", ["out.npy", "out.h5", "out.csv"])
@pytest.mark.parametrize("least", [3000, 1e9])
def test_it_filters_and_changes_the_width(source, out, least):
    def ends(rows):
        return rows[rows[:, 0] >= least][:, [2, 0]]

    matrix = mm.convert(source, out, transform=ends, columns=["last", "first"])
    assert matrix.columns == ("last", "first")
    assert_array_equal(matrix[:], ends(VALUES))
    assert matrix.dtype == ("float64" if out == "out.csv" and source != "in.npy" else "float32")


def test_float32_gains_no_digits_on_its_way_to_a_csv():
    mm.convert(mm.convert(np.float32([[0.1]]), "in.npy"), "out.csv", transform=lambda rows: rows, columns=["x"])
    assert Path("out.csv").read_text() == "x\n0.1\n"


def test_a_new_width_without_names_is_numbered(source):
    matrix = mm.convert(source, "out.npy", transform=lambda rows: rows.sum(axis=1))
    assert matrix.columns == ("0",)
    assert_array_equal(matrix["0"], VALUES.sum(axis=1))


def test_labels_and_categories_stay_with_their_rows():
    original = sales("in.npy")
    assert_same(mm.convert(original, "same.npy", transform=lambda rows: rows), original)
    moved = mm.convert(original, "moved.npy", transform=lambda rows: rows[:, 1:], columns=["city", "cost"])
    assert (dict(moved.categories), moved.index[299]) == ({"city": CITIES}, "row 299")


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_labels_go_through_a_transform_to_any_output(out):
    assert mm.convert(sales("in.npy"), out, transform=lambda rows: rows).index[299] == "row 299"


def test_labels_are_never_dropped_to_fit_a_filter():
    with pytest.raises(ValueError, match=r"the row labels cannot follow.*matrix\.filter.*index_col=None"):
        mm.convert(sales("in.npy"), "out.npy", transform=lambda rows: rows[rows[:, 0] != 150])
    assert len(mm.convert("in.npy", "out.npy", transform=lambda rows: rows[rows["id"] != 150], index_col=None)) == 299


def test_spoilt_codes_are_refused():
    with pytest.raises(ValueError, match="gives 'city' values that are not the codes"):
        mm.convert(sales("in.npy"), "out.npy", transform=lambda rows: rows / 2)


def test_it_gets_columns_by_name():
    lines = (f"t{n},2024-01-13 {n % 24:02}:30,{n},{CITIES[n % 2 * 2]}\n" for n in range(200))
    Path("in.csv").write_text("id,start,km,city\n" + "".join(lines))

    def features(rows):
        rows["km"] = rows["km"] * 2
        return np.column_stack([rows[["km"]], rows["city"] == "Pune", rows["start.hour"], rows["id"] == "t3"])

    matrix = mm.convert("in.csv", "out.npy", transform=features, columns=["km", "pune", "hour", "third"])
    assert_array_equal(matrix[:], [[2 * n, n % 2, n % 24, n == 3] for n in range(200)])
    with pytest.raises(KeyError, match="did you mean 'km'"):
        mm.convert("in.csv", "other.npy", transform=lambda rows: rows["kms"])


@pytest.mark.parametrize(
    "transform",
    [
        lambda rows: rows - rows.mean(axis=0),
        lambda rows: rows / rows.max(),
        lambda rows: np.sort(rows, axis=0),
        lambda rows: rows[::-1],
        lambda rows: np.cumsum(rows, axis=0),
        lambda rows: np.diff(rows, axis=0),
        lambda rows: rows[::2],
        lambda rows: rows[rows[:, 0] > rows[:, 0].mean()],
        lambda rows: np.column_stack([np.random.default_rng().random(len(rows)), rows[:, 0] - rows[:, 0].min()]),
    ],
)
def test_one_that_does_not_work_row_by_row_is_refused(transform):
    with pytest.raises(ValueError, match="does not work row by row"):
        mm.convert(VALUES, "out.npy", transform=transform)


@pytest.mark.parametrize(
    ("transform", "rows"),
    [
        (lambda rows: rows + np.random.default_rng().normal(size=rows.shape), 2000),
        (lambda rows: rows @ np.random.default_rng(0).normal(size=(3, 40)).astype("f4"), 2000),
        (lambda rows: np.where(rows > 30, np.nan, np.inf), 2000),
        (lambda rows: np.repeat(rows, 2, axis=0), 4000),
        (lambda rows: rows[np.random.default_rng().random(len(rows)) < 2], 2000),
    ],
)
def test_one_that_does_or_is_random_is_allowed(transform, rows):
    assert len(mm.convert(VALUES, "out.npy", transform=transform)) == rows


def test_one_that_fills_from_its_batch_is_refused_however_rare_the_gaps():
    values = np.where(VALUES == 30, np.nan, VALUES)
    with pytest.raises(ValueError, match="does not work row by row"):
        mm.convert(values, "out.npy", transform=lambda rows: np.where(np.isnan(rows), np.nanmean(rows, 0), rows))


def test_rows_are_not_shuffled_under_their_labels():
    with pytest.raises(ValueError, match="shuffles the rows"):
        mm.convert(sales("in.npy"), "out.npy", transform=np.random.default_rng(0).permutation)


def test_columns_that_move_need_their_names():
    with pytest.raises(ValueError, match="moves columns"):
        mm.convert(sales("in.npy"), "out.npy", transform=lambda rows: rows[:, ::-1])


@pytest.mark.parametrize(
    ("transform", "options", "error", "message"),
    [
        (lambda rows: None, {}, ValueError, "not None"),
        (lambda rows: rows[None], {}, ValueError, "must give an array of rows"),
        (lambda rows: rows.astype(str), {}, TypeError, "real numbers"),
        (lambda rows: np.ma.masked_less(rows, 1), {}, TypeError, "masked"),
        (lambda rows: rows[:, :2], {"columns": ["x"]}, ValueError, "1 name, but the rows have 2"),
        (lambda rows: rows[:, : 1 + (rows[0, 0] > 3000)], {}, ValueError, "2 columns cannot follow"),
        (lambda rows: rows * 10.0, {"dtype": "int16"}, ValueError, "row 1,092, column 'b': 32770"),
        (lambda rows: rows[:, 9], {}, IndexError, "out of bounds"),
        ("numpy:sqrt", {}, TypeError, "transform is a function"),
    ],
)
def test_a_bad_transform_leaves_nothing(source, transform, options, error, message):
    before = sorted(os.listdir())
    with pytest.raises(error, match=message):
        mm.convert(source, "out.npy", transform=transform, **options)
    assert sorted(os.listdir()) == before


def test_the_command_imports_the_function(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_steps.py").write_text("def first(rows):\n    return rows[:, 0]\n")
    np.save("in.npy", VALUES)
    assert cli("convert", "in.npy", "-o", "out.npy", "--transform", "my_steps:first", "--columns", "x")[0] == 0
    assert_array_equal(mm.open("out.npy")["x"], VALUES[:, 0])
    for name in ("my_steps:last", "no_steps:first", "my_steps"):
        status, _, errors = cli("convert", "in.npy", "-o", "other.npy", "--transform", name)
        assert (status, errors[:6]) == (1, "error:")
