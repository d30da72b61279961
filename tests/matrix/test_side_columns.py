"""Side columns follow their rows, and work wherever a column is named."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset
from mmapmatrix.regress import LinearRegressor

pytestmark = pytest.mark.usefixtures("in_a_folder")
ROWS = 240
NUMBERS = np.arange(ROWS)
START = pd.Timestamp("2024-03-30 22:00", tz="Europe/Oslo").as_unit("us") + pd.to_timedelta(NUMBERS * 37, "min")
TRIPS = pd.DataFrame(
    {
        "trip": [f"t{number * 7 % ROWS}" for number in NUMBERS],
        "start": START,
        "km": NUMBERS % 17 / 4,
        "card": pd.array([None if number % 9 == 4 else 2**60 + number % 50 for number in NUMBERS], "Int64"),
        "zone": pd.Categorical(np.array(["north", "south", "None"])[NUMBERS % 3]),
        "note": [None if number % 5 == 0 else f"note, {number}" for number in NUMBERS],
        "fare": 2 * (NUMBERS % 17 / 4) + START.hour.to_numpy(),
    }
).set_index("trip")


@pytest.fixture(params=["trips.npy", "trips.h5"])
def trips(request):
    return mm.convert(TRIPS, request.param)


def assert_rows(matrix, expected):
    loosely = {"check_dtype": False, "check_index_type": False, "check_categorical": False}
    assert_frame_equal(matrix.to_pandas().fillna({"note": "-"}), expected.fillna({"note": "-"}), **loosely)


def test_they_are_no_part_of_the_array(trips):
    assert (trips.shape, trips.columns) == ((ROWS, 3), ("km", "zone", "fare"))
    assert (trips.side_columns, trips.index.name) == (("start", "card", "note"), "trip")
    assert np.asarray(trips).shape == (ROWS, 3)
    assert trips["card"][3:5].tolist() == [2**60 + 3, None]
    assert trips["note"][:2].tolist() == ["", "note, 1"]
    assert_rows(trips, TRIPS)
    assert pa.table(trips).column_names == ["trip", *TRIPS.columns]


def test_the_npy_is_what_numpy_would_save():
    np.save("plain.npy", mm.convert(TRIPS, "trips.npy")[:])
    assert Path("trips.npy").read_bytes() == Path("plain.npy").read_bytes()


def test_they_follow_views_pickles_and_copies(trips):
    rows = [200, 3, 4, 3]
    view = trips.select(slice(None, None, -1)).select([ROWS - 1 - row for row in rows])
    for matrix in (view, pickle.loads(pickle.dumps(view)), mm.convert(view, "copy.npy")):
        assert_rows(matrix, TRIPS.iloc[rows])
    assert_rows(trips.select(columns=["note", "km", "start"]), TRIPS[["note", "km", "start"]])


def test_they_follow_many_files_and_views_that_are_opened_together(trips):
    for number, shard in enumerate(trips.shards(size=80)):
        mm.convert(shard, f"part-{number}.npy")
    assert_rows(mm.open("part-*.npy"), TRIPS)
    assert_rows(mm.open([trips.select(slice(200, None)), "part-0.npy"]), pd.concat([TRIPS[200:], TRIPS[:80]]))


@pytest.mark.parametrize("key", ["card", "note", "km", "start.hour"])
def test_they_follow_a_sort_and_can_be_its_key(trips, key):
    keys = pd.Series(START.hour, TRIPS.index) if key == "start.hour" else TRIPS[key]
    assert_rows(mm.convert(trips, "sorted.npy", sort_by=key), TRIPS.loc[keys.sort_values(kind="stable").index])


def test_they_follow_a_join_and_can_be_its_key(trips):
    owners = pd.DataFrame(
        {"age": [30.0, 40.0], "since": pd.to_datetime(["2020-01-01", "2021-01-01"])}, [2**60 + 1, 2**60 + 2]
    )
    assert_rows(trips.join(owners, on="card", how="left"), TRIPS.join(owners, on="card"))


def test_they_filter_count_and_group(trips):
    assert_rows(trips.filter({"card": 2**60 + 1}), TRIPS[(TRIPS["card"] == 2**60 + 1).fillna(False)])
    assert_rows(trips.filter({"note": ["note, 7", "other"]}), TRIPS[7:8])
    assert_rows(trips.filter(lambda rows: rows["start.hour"] == 3), TRIPS[START.hour == 3])
    assert trips.value_counts("card").to_dict() == TRIPS["card"].value_counts().to_dict()
    first, second = (set(part["start.date"].tolist()) for part in trips.split(0.5, 0.5, groups="start.date"))
    assert (first & second, len(first | second)) == (set(), len(set(START.date)))


@pytest.mark.parametrize("part", ["year", "month", "day", "hour", "minute", "dayofweek", "dayofyear"])
def test_the_parts_of_a_time_are_those_of_its_zone(trips, part):
    name, expected = f"start.{part}", getattr(START, part.replace("dayof", "day_of_"))
    assert_array_equal(trips[name], expected)
    assert_array_equal(trips.select(columns=["km", name]).to_pandas()[name], expected)


def test_a_model_finds_parts_of_times_and_categories_in_a_new_csv(trips):
    model = LinearRegressor().fit(trips, target="fare", features=["km", "zone", "start.hour"])
    Path("new.csv").write_text(
        "trip,start,zone,km\na,2025-01-01 07:30+01:00,None,0.1\nb,2025-01-01 20:00+01:00,south,2\n"
    )
    assert_allclose(model.predict("new.csv"), [7.2, 24], atol=1e-5)
    model.predict("new.csv", out="out.csv", keep=["km", "start", "start.hour"])
    assert Path("out.csv").read_text().splitlines()[1].startswith("a,0.1,2025-01-01T07:30:00+01:00,7,")


def test_they_are_no_default_features_and_text_is_refused_as_one(trips):
    assert MatrixDataset(trips, target="fare").spec["features"] == ["km", "zone"]
    with pytest.raises(TypeError, match="'note' holds text, not numbers"):
        MatrixDataset(trips, features=["note"])


def test_they_can_weigh_the_rows_of_a_loader(trips):
    loader = Loader(MatrixDataset(trips, features=["km"], with_rows=True), ROWS, weights="start.hour")
    hours = START.hour[next(iter(loader))[1]]
    assert (hours.min() > 0, np.mean(hours) > 13) == (True, True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m["strat"], "did you mean 'start'"),
        (lambda m: m["start.week"], "the parts of a time are year, month"),
        (lambda m: m[["km", "note"]], "that is a side column"),
        (lambda m: m.select(columns=["start.hour"]).mean(), r"compute with m\['start.hour'\]"),
    ],
)
def test_a_slip_with_one_is_explained(trips, call, message):
    with pytest.raises((KeyError, TypeError), match=message):
        call(trips)


def test_a_transposed_table_says_what_it_cannot_keep(trips):
    with pytest.raises(ValueError, match="'start', 'card'.*'note'"):
        mm.convert(trips, "turned.npy", transpose=True, exclude="zone")


def test_they_are_shown(cli):
    trips = mm.convert(TRIPS, "trips.npy")
    summary, head = repr(trips), cli("head", "trips.npy", "-n", 2)[1]
    assert all(words in summary for words in ["3 side columns", "times in Europe/Oslo", "int64: 1152921504606846976"])
    assert head.splitlines()[2].split()[:4] == ["t7", "2024-03-30T22:37:00+01:00", "0.25", str(2**60 + 1)]
    assert [side["name"] for side in json.loads(cli("info", "trips.npy", "--json")[1])["side_columns"]] == [
        *trips.side_columns
    ]
    assert all(name in str(trips.profile()) for name in trips.side_columns)


def test_damage_to_one_is_found():
    mm.convert(TRIPS, "trips.npy")
    meta = Path("trips.npy.meta")
    meta.write_bytes(meta.read_bytes().replace(b"note, 77", b"note, 78"))
    for read in (mm.verify, lambda path: mm.open(path)["note"]):
        with pytest.raises(mm.FormatError, match="side column 'note'"):
            read("trips.npy")


def test_a_label_with_an_offset_is_found_as_it_is_shown():
    trips = mm.convert(TRIPS.set_index("start"), "trips.npy")
    for label in ("2024-03-30T22:37:00+01:00", "2024-03-30 21:37Z", "2024-03-30 16:07:00-0530"):
        assert trips.loc[label, "km"] == 0.25


def test_durations_go_to_a_csv_as_pandas_reads_them():
    durations = pd.to_timedelta(["1s", "-1h", "3 days 00:00:00.000000007", None])
    mm.convert(pd.DataFrame({"x": 1, "d": durations}), "out.csv")
    assert_array_equal(pd.to_timedelta(pd.read_csv("out.csv")["d"]), durations)


def test_other_readers_of_hdf5_see_their_numbers():
    mm.convert(pd.DataFrame({"x": 1, "f": [0.1], "u": [2**63 + 1]}), "m.h5", side_columns=["f", "u"])
    with h5py.File("m.h5") as file:
        assert [file[f"mmapmatrix/side_{number}"][0].item() for number in range(2)] == [0.1, 2**63 + 1]


@pytest.mark.parametrize(("labels", "version"), [(["a", "b"], 1), (["a", ""], 3)])
def test_a_file_has_the_earliest_version_that_holds_its_labels(labels, version):
    assert mm.convert(pd.DataFrame({"id": labels, "x": 1}), "m.h5", index_col="id").index[:].tolist() == labels
    with h5py.File("m.h5") as file:
        assert file["mmapmatrix"].attrs["format_version"] == version


def test_float32_gains_no_digits_beside_or_above_float64():
    Path("narrow.csv").write_text("id,x\na,0.1\n")
    Path("wide.csv").write_text("id,x\nb,262144.01\n")
    narrow, wide = (mm.convert(f"{name}.csv", f"{name}.npy") for name in ("narrow", "wide"))
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)
    mm.convert(["narrow.npy", "wide.npy"], "above.csv")
    assert Path("above.csv").read_text() == "id,x\na,0.1\nb,262144.01\n"
    mm.convert(narrow.join(pd.Series([1 / 3], ["a"], name="z")), "beside.csv")
    assert Path("beside.csv").read_text() == "id,x,z\na,0.1,0.3333333333333333\n"
