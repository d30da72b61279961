"""Every kind of typed column comes back, through a conversion with no options and out to pandas and Parquet."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")

MOMENT = datetime.datetime(2024, 3, 31, 1, 30, 0, 123456)
LONG = 2**62 + 1


def parquet(table):
    pq.write_table(table, "in.parquet", row_group_size=2)
    return "in.parquet"


def feather(table):
    pa.feather.write_feather(table, "in.feather", chunksize=2)
    return "in.feather"


FORMS = {
    "stream": lambda table: table.to_reader(2),
    "parquet": parquet,
    "feather": feather,
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
}


def same(cells, kind=None):
    return pa.array(cells, kind), pa.array(cells, kind).to_pylist()


KINDS = {
    "zoned times": same([MOMENT, None, MOMENT], pa.timestamp("us", "Europe/Oslo")),
    "times with an offset": same([MOMENT, None, MOMENT], pa.timestamp("ms", "-05:00")),
    "nanoseconds": same([1, None, LONG], pa.timestamp("ns")),
    "dates": (
        pa.array([datetime.date(1, 1, 1), None, datetime.date(9999, 12, 31)]),
        [datetime.datetime(1, 1, 1), None, datetime.datetime(9999, 12, 31)],
    ),
    "durations": same([1, None, -(2**40)], pa.duration("ns")),
    "short decimals": (pa.array([Decimal("0.10"), None, Decimal("-12.34")]), [0.1, None, -12.34]),
    "long decimals": (
        pa.array([Decimal("12345678901234567890.12"), None, Decimal(1)]),
        [12345678901234567890.12, None, 1],
    ),
    "ids as decimals": same([Decimal(LONG), None, Decimal(1)]),
    "ids as decimals with a scale": same([Decimal(LONG), None, Decimal(1)], pa.decimal128(38, 9)),
    "coded decimals beyond 64 bits": (
        pa.array([Decimal(10**30 + 1), None, Decimal(1)]).dictionary_encode(),
        [str(10**30 + 1), None, "1"],
    ),
    "bytes": (pa.array([b"\0\xff", None, b""]), ["00ff", None, ""]),
    "coded bytes": (pa.array([b"a", None, b"b"]).dictionary_encode(), ["61", None, "62"]),
    "uint64": same([2**64 - 2, None, 5], pa.uint64()),
    "int64": same([2**63 - 1, None, 1 - 2**63]),
    "int32": same([2**31 - 1, None, 0], pa.int32()),
    "booleans": same([True, None, False]),
    "doubles": same([1e-60, None, np.inf]),
    "texts": same(["", None, "NA"]),
    "coded texts": (pa.array(["b", None, ""]).dictionary_encode(), ["b", None, ""]),
    "lists of texts": (pa.array([["a", "é"], None, []]), ['["a", "é"]', None, "[]"]),
    "structs": (pa.array([{"a": 1}, None, {"a": LONG}]), ['{"a": 1}', None, f'{{"a": {LONG}}}']),
}


def cells_out(source, name="c"):
    """A column's cells, once pandas and Parquet are seen to get the same."""
    matrix = mm.convert(source, "out.npy", overwrite=True)
    frame = matrix.to_pandas()
    cells = [None if pd.isna(cell) else cell for cell in frame.reset_index()[name].tolist()]
    mm.convert(matrix, "out.parquet", overwrite=True)
    assert pq.read_table("out.parquet")[name].to_pylist() == cells
    return cells


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_cell_comes_back(kind):
    array, expected = KINDS[kind]
    for name, form in FORMS.items():
        cells = cells_out(form(pa.table({"x": [1, 2, 3], "c": array})))
        assert cells == expected, name
        if getattr(array.type, "tz", None):
            assert cells[0].utcoffset() == expected[0].utcoffset(), name


@pytest.mark.parametrize("form", ["parquet", "pandas on Arrow"])
def test_times_of_day_keep_their_nanoseconds(form):
    table = pa.table({"x": [1, 2], "c": pa.array([1, None], pa.time64("ns"))})
    assert cells_out(FORMS[form](table)) == ["00:00:00.000000001", None]


def test_decimals_just_beyond_int64_are_text():
    assert cells_out(pa.table({"x": [1], "c": [Decimal(2**63 + 1)]})) == [str(2**63 + 1)]


@pytest.mark.parametrize("ids", [1, 20], ids=["in the sample", "after it"])
def test_decimals_that_begin_as_ids_may_go_on_otherwise(ids, configure):
    configure(sample_rows=8)
    first = [Decimal(LONG)] * ids
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'c'"):
        assert cells_out(pa.table({"x": range(ids + 1), "c": [*first, Decimal("0.5")]})) == [float(LONG)] * ids + [0.5]
    huge = [*first, Decimal(10**25 + 1)]
    assert cells_out(pa.table({"x": range(ids + 1), "c": huge})) == list(map(str, huge))


@pytest.mark.parametrize("form", ["parquet", "pandas"])
def test_the_integer_that_marks_a_gap_is_refused_with_advice_that_works(form):
    source = FORMS[form](pa.table({"x": [1, 2], "c": pa.array([2**64 - 1, None], pa.uint64())}))
    with pytest.raises(ValueError, match="column 'c'.*side_columns"):
        mm.convert(source, "out.npy")
    assert mm.convert(source, "out.npy", side_columns={"c": "text"})["c"].tolist() == [str(2**64 - 1), ""]


@pytest.mark.parametrize("form", ["stream", "parquet", "feather"])
def test_tensors_are_vectors_and_periods_are_their_texts(form):
    table = pa.table(pd.DataFrame({"c": pd.PeriodIndex(["2024Q1", None], freq="Q")}))
    table = table.append_column("t", pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4.0).reshape(2, 2)))
    assert cells_out(FORMS[form](table)) == ["2024Q1", None]
    assert mm.open("out.npy")[:, ["t.0", "t.1"]].tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([MOMENT, pd.Timestamp(1)], [MOMENT, pd.Timestamp(1)]),
        ([datetime.timedelta(1), pd.Timedelta(1)], [datetime.timedelta(1), pd.Timedelta(1)]),
        ([MOMENT.replace(tzinfo=datetime.UTC), MOMENT], [f"{MOMENT}+00:00", str(MOMENT)]),
        ([np.array([1], "M8[ns]"), None], ['["1970-01-01T00:00:00.000000001"]', None]),
        ([-1, 2**63 + 1], ["-1", str(2**63 + 1)]),
    ],
)
def test_python_objects_that_differ_in_unit_zone_or_range(cells, expected):
    assert cells_out(pd.DataFrame({"x": [1, 2], "c": pd.Series(cells, dtype=object)})) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(pd.to_timedelta([1], "s"), datetime.timedelta(seconds=1)), ([MOMENT.date()], datetime.datetime(2024, 3, 31))],
)
def test_an_index_of_durations_or_dates(labels, expected):
    frame = pd.DataFrame({"x": [1]}, pd.Index(labels, name="c"))
    assert cells_out(frame) == cells_out(parquet(pa.table(frame))) == [expected]
