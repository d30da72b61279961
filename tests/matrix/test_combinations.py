"""Where filters, joins, categories and labels meet."""

import io

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")


def stored(columns, index=None, dtype="float32", **options):
    return mm.convert(pd.DataFrame(columns, index), "m.npy", dtype=dtype, overwrite=True, **options)


def test_the_numbers_of_a_later_chunk_are_not_taken_for_codes():
    first, second = pd.read_csv(io.StringIO("g\nB\nA\nC\n1\n2\n1\n"), chunksize=3)
    with mm.create("m.npy") as writer:
        writer.append(first)
        with pytest.raises(ValueError, match="texts or their codes"):
            writer.append(second)
        writer.append(second.astype(str))
        writer.append(pd.DataFrame({"g": [np.nan]}))
    assert mm.open("m.npy").to_pandas()["g"][:6].tolist() == list("BAC121")
    with mm.create("d.npy", categories={"g": ["1", "0"], "h": ["x", "y"]}) as writer:
        with pytest.raises(ValueError, match="'g' has categories"):
            writer.append(pd.DataFrame({"g": [1, 0], "h": [1, 0]}))
        writer.append(pd.DataFrame({"g": ["0", "1"], "h": [1, 0]}))
        writer.append(pd.DataFrame({"g": pd.Categorical([0]), "h": ["x"]}))
    assert mm.open("d.npy")[:].tolist() == [[1, 1], [0, 0], [1, 0]]


def test_a_join_does_not_change_what_a_filter_finds():
    doses = [0.1, 0.7, 0.1, 0.9]
    both = stored({"dose": doses}).join(pd.DataFrame({"age": range(4), "again": np.float32(doses)}))
    for name in ("dose", "again"):
        assert both.filter({name: 0.1}).row_numbers().tolist() == [0, 2]
        assert both.filter({name: slice(0.7, None)}).row_numbers().tolist() == [1, 3]
    assert both.filter(lambda batch: batch["dose"] == 0.1).row_numbers().tolist() == [0, 2]


def test_ids_that_were_rounded_stay_unfit_to_join_on():
    widened = stored({"id": [2.0**24] * 2}).join(pd.DataFrame({"w": [0.5, 0.5]}))
    with pytest.raises(ValueError, match="float32 may have rounded"):
        widened.join(pd.DataFrame({"y": [1, 2]}, [2**24, 2**24 + 1]), on="id")


def test_a_number_finds_the_category_that_spells_it():
    m = stored({"site": ["1", "0", "1"]}, categorical="site")
    for test in (lambda batch: batch["site"] == 1, lambda batch: batch["site"] == "1", lambda it: it["site"] > "0"):
        assert m.filter(test).row_numbers().tolist() == [0, 2]


def test_compact_dates_and_missing_times():
    m = stored({"x": range(4)}, pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-15", None]))
    for wanted, rows in [(slice("20240201", None), [1, 2]), ("20240215", [2]), (None, [3]), (pd.NaT, [3])]:
        assert m.filter({"index": wanted}).row_numbers().tolist() == rows
    assert m.loc["20240215"].tolist() == [2]
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        m.select(m.index < "202402")


def test_rows_are_not_paired_by_position_after_some_were_dropped():
    some = stored({"a": [1, 2, 3, 4]}).filter({"a": slice(2, None)})
    with pytest.raises(ValueError, match="join first"):
        some.join(pd.DataFrame({"y": [10, 20, 30, 40]}), how="inner")


def test_a_join_says_what_went_wrong():
    m = stored({"k": [1, 2]}, ["a", "b"])
    with pytest.raises(ValueError, match="2 of 2 rows found no match.*letter case"):
        m.join(pd.Series([1, 2], ["A", "B"], name="y"), how="inner")
    assert m.join(pd.DataFrame({"k": [2, 1], "y": [3, 4]}), on="k")["y"].tolist() == [4, 3]
    with pytest.raises(ValueError, match="set_index"):
        m.join(pd.DataFrame({"k": [1, 2], "y": [3, 4]}, pd.Index([1, 2], name="id")), on="k")


def test_integers_stay_exact():
    m = stored({"id": np.uint64([2**63 + 1, 2**63])}, dtype="uint64")
    both = m.join(pd.DataFrame({"flag": np.uint8([1, 0])}))
    assert both[:].tolist() == [[2**63 + 1, 1], [2**63, 0]]
    assert (both @ np.array([1, 0])).tolist() == [2**63 + 1, 2**63]
    for more in ({}, {"initial": 0}, {"where": True}):
        with pytest.raises(OverflowError):
            m.sum(**more)
    with pytest.raises(OverflowError):
        m @ np.array([2])


def test_samples_that_are_named_0_and_1_keep_their_names():
    turned = stored({"0": [1, 2], "1": [3, 4]}, ["g1", "g2"], transpose=True)
    assert turned.loc[1].tolist() == [3, 4]


def test_a_view_is_verified_by_its_files():
    view = stored({"a": np.arange(100_000)}).select(slice(5))
    mm.verify(view)
    with open("m.npy", "r+b") as file:
        file.seek(10_000)
        file.write(b"\xff")
    with pytest.raises(mm.FormatError, match="damaged"):
        mm.verify(view)


@pytest.mark.parametrize("step", [1, -1])
def test_matrices_with_and_without_categories_are_not_appended_to_each_other(step):
    plain = mm.convert(pd.DataFrame({"g": [1, 0]}), "plain.npy")
    parts = [plain, stored({"g": ["x", "y"]}, categorical="g")][::step]
    with mm.create("both.npy") as writer:
        writer.append(parts[0])
        with pytest.raises(ValueError, match="'g' has categories"):
            writer.append(parts[1])
    assert mm.open("both.npy")[:, 0].tolist() == parts[0][:, 0].tolist()
