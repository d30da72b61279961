"""Values that differ never become one category, and a listed column takes no other text."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm
from tests.convert.copies import decoded

pytestmark = pytest.mark.usefixtures("in_a_folder")
IDS = [Decimal(10**17), Decimal(10**17 + 1), None, Decimal("2.5"), Decimal(0)]
DECIMALS = pa.array(IDS, pa.decimal128(38, 9))


def parquet(table):
    pq.write_table(table, "in.parquet")
    return "in.parquet"


@pytest.mark.parametrize(
    "source",
    [
        lambda: pa.table({"id": DECIMALS}),
        lambda: pa.table({"id": DECIMALS.dictionary_encode()}),
        lambda: parquet(pa.table({"id": DECIMALS})),
        lambda: pl.from_arrow(pa.table({"id": DECIMALS})),
        lambda: pd.DataFrame({"id": IDS}),
        lambda: pd.DataFrame({"id": pd.Categorical(IDS)}),
        lambda: pa.table({"id": DECIMALS}).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_decimal_ids_keep_every_digit(source):
    matrix = mm.convert(source(), "m.npy", categorical="id")
    assert decoded(matrix, "id") == [str(10**17), str(10**17 + 1), None, "2.5", "0"]


@pytest.mark.parametrize("values", [["a", None, "b"], [7, None, 0], [True, None, False]])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_null_among_a_dictionary_s_values_is_missing(values, as_frame):
    table = pa.table({"k": pa.DictionaryArray.from_arrays([0, 1, 2, None, 1], values)})
    source = table.to_pandas(types_mapper=pd.ArrowDtype) if as_frame else table
    found = decoded(mm.convert(source, "m.npy", categorical="k"), "k")
    assert [text is None for text in found] == [False, True, False, True, True]
    assert found[0] != found[2]


@pytest.mark.parametrize("read", [str, pd.read_csv, mm.open])
def test_text_outside_a_given_list_is_an_error(read):
    Path("in.csv").write_text("x,y\n1,no\n2,no\n3,Yes\n")
    with pytest.raises(ValueError, match="(line 4|row 2).*'Yes' is not among 'no'.* 'yes', which categorical lists"):
        mm.convert(read("in.csv"), "m.npy", categorical={"y": ["no", "yes"]})
    with pytest.raises(mm.ParseError, match="line 4.*'Yes' is not among"):
        mm.open("in.csv", categorical={"y": ["no", "yes"]})


@pytest.mark.parametrize("values", [[7, 10, 7], ["7", "10", "7"], [True, False, True]])
@pytest.mark.parametrize("way", ["m.npy", "m.parquet", "create", "join"])
def test_a_frame_gets_its_categories_back_in_their_type(values, way):
    frame = pd.DataFrame({"k": pd.Categorical(values)})
    if way == "create":
        with mm.create("m.npy") as writer:
            writer.append(frame)
    elif way == "join":
        mm.convert(mm.convert(pd.DataFrame({"x": range(3)}), "left.npy").join(frame), "m.npy")
    else:
        mm.convert(frame, way)
    back = mm.convert(way if "." in way else "m.npy", "back.h5").to_pandas()["k"].tolist()
    assert list(map(repr, back)) == list(map(repr, values))
