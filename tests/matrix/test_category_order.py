"""Codes are only storage: whatever the order of the rows, categories compare, sort and group by their texts."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")
SIZES = ["small", "medium", "large"]


def stored(texts, name="m", **options):
    Path(f"{name}.csv").write_text("x,k\n" + "".join(f"{row},{text}\n" for row, text in enumerate(texts)))
    return mm.convert(f"{name}.csv", f"{name}.npy", overwrite=True, **{"categorical": "k", **options})


def texts_of(matrix):
    return matrix.to_pandas()["k"].tolist()


def sorted_texts(matrix):
    return texts_of(mm.convert(matrix, "sorted.npy", sort_by="k", overwrite=True))


def test_a_number_is_compared_with_what_the_texts_spell():
    column = stored(["8", "4", "6.0", "", "10", "?"])["k"]
    assert np.flatnonzero(column == 8).tolist() == np.flatnonzero(np.float32(8) == column).tolist() == [0]
    assert np.flatnonzero(column > 5).tolist() == [0, 2, 4]
    assert np.flatnonzero(6 >= column).tolist() == [1, 2]  # noqa: SIM300
    assert np.flatnonzero(np.isin(column, [6, "?"])).tolist() == [2, 5]
    assert np.flatnonzero(column != np.array([8, 0, 6, 0, 10, 0])).tolist() == [1, 3, 5]


def test_a_filter_s_function_compares_by_text_also_by_position():
    assert stored(["8", "4", "8"]).filter(lambda rows: rows[:, 1] == 8).row_numbers().tolist() == [0, 2]


def test_one_cell_compares_by_its_text():
    m = stored(["8", "4"])
    assert (m[0, "k"] == 8, m[0, "k"] == "8", m[0, 1] == 0, m["k"][1] < 5) == (True, True, False, True)
    assert (m[1, "k"] in {"4"}, int(m[1, "k"]), m[0, "k"] > m[1, "k"]) == (True, 1, True)
    assert pickle.loads(pickle.dumps(m[1, "k"])) == 1
    assert (m == 8).tolist() == [[False, True], [False, False]]


def test_columns_of_two_files_compare_by_their_texts():
    ours, theirs = stored(["b", "a10", "c", ""], "ours")["k"], stored(["a10", "a2", "c", ""], "theirs")["k"]
    assert (ours == theirs).tolist() == [False, False, True, False]
    assert (ours > theirs).tolist() == [True, True, False, False]
    assert np.isin(ours, theirs).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    "ordered",
    [["-1", "2", "2.5", "10", "1e3"], ["no", "Yes"], ["7", "a2", "A10", "b"], [str(10**20 + n) for n in (1, 2)]],
)
def test_texts_have_their_natural_order(ordered):
    m = stored(ordered[::-1], dtype="float64")
    assert sorted_texts(m) == ordered
    assert texts_of(m.filter({"k": slice(ordered[1], None)})) == ordered[:0:-1]
    assert texts_of(m.split(0.01, 0.99, groups="k", random=False)[0]) == ordered[:1]


def test_categories_that_come_after_the_first_sorted_run_find_their_place(configure):
    configure(most_rearranging_bytes=40_000, text_piece_bytes=2048, text_piece_factor=1)
    texts = [f"k{row // 10 * 37 % 600}" for row in range(6000)]
    assert texts_of(stored(texts, sort_by="k")) == sorted(texts, key=lambda text: int(text[1:]))


def ordered_frame():
    return pd.DataFrame({"x": range(3), "k": pd.Categorical(SIZES[::-1], SIZES, ordered=True)})


def appended(rows, **options):
    with mm.create("created.npy", **options) as writer:
        writer.append(rows)
    return mm.open("created.npy")


def listed():
    return stored(SIZES[::-1], categorical={"k": SIZES})


def through(name):
    mm.convert(listed(), name)
    return mm.convert(name, "back.npy")


@pytest.mark.parametrize(
    "make",
    [
        listed,
        lambda: mm.convert(ordered_frame(), "frame.npy"),
        lambda: ordered_frame().to_parquet("in.parquet") or mm.convert("in.parquet", "parquet.npy"),
        lambda: appended(ordered_frame()),
        lambda: appended(listed()),
        lambda: appended([[0, 2], [1, 1], [2, 0]], columns=["x", "k"], categories={"k": SIZES}),
        lambda: stored(SIZES[::-1], "later", like=listed()),
        lambda: listed() and mm.open("m.csv", categorical={"k": SIZES}),
        lambda: mm.open([listed().select(slice(1)), mm.open("m.npy").select(slice(1, 3))]),
        lambda: listed().select(columns="x").join(ordered_frame()["k"]),
        lambda: mm.convert(listed(), "out.parquet"),
        lambda: through("copy.h5"),
        lambda: through("copy.parquet"),
    ],
)
def test_an_order_that_was_given_holds(make):
    m = pickle.loads(pickle.dumps(make()))
    assert sorted_texts(m) == SIZES
    assert (m["k"] > "small").tolist() == [True, True, False]
    with pytest.raises(ValueError, match="no category 'tiny'"):
        m.filter({"k": slice("tiny", None)})


def test_in_a_released_file_the_stored_list_is_the_order():
    for path in (Path(__file__).parents[1] / "fixtures/releases/9b27066/stored").glob("visits.npy*"):
        shutil.copy(path, ".")
    visits = mm.open("visits.npy")
    assert visits.categories["site"][:2] == ("s7", "s4")
    assert mm.convert(visits, "sorted.npy", sort_by="site")[0, "site"] == "s7"


def test_seeded_groups_do_not_depend_on_the_order_of_the_rows():
    texts = [f"g{number}" for number in range(30)]
    one, other = (set(texts_of(stored(it).split(0.5, 0.5, groups="k")[0])) for it in (texts, texts[::-1]))
    assert one == other


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_reduction_by_column_gives_nan_for_categories(dtype):
    m = stored(["8", "4", "4"], dtype=dtype)
    by_column = [getattr(np, name)(m, axis=0) for name in ("sum", "nanmean", "std", "min", "max", "median")]
    for result in [*by_column, m.quantile(0.5), m.stats.mean, m.stats.max]:
        assert np.isnan(result).tolist() == [False, True]
    assert (m @ [2, 0]).tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    "compute",
    [
        lambda m: m.sum(),
        lambda m: m.max(axis=1),
        lambda m: np.median(m),
        lambda m: m @ [1, 1],
        lambda m: m["k"].mean(),
        lambda m: np.nanmean(m["k"]),
        lambda m: m["x"] / m["k"],
        lambda m: m["k"].argmax(),
        lambda m: m["k"].max(),
        lambda m: np.average(m, axis=0),
    ],
)
def test_codes_are_not_computed_with(compute):
    with pytest.raises(TypeError, match="'k' holds categories"):
        compute(stored(["8", "4"]))


@pytest.mark.parametrize("test", [lambda k: k == "cash", lambda k: k != "cash", lambda k: np.isin(k, ["Card", "cash"])])
def test_a_misspelt_category_in_a_filter_is_an_error(test):
    with pytest.raises(ValueError, match="'k' has no category 'cash'; it has 'Cash'"):
        stored(["Cash", "Card"]).filter(lambda rows: test(rows["k"]))


def frame_in_order(texts):
    return pd.DataFrame({"x": np.arange(len(texts)), "k": pd.Categorical(list(texts), list(texts), ordered=True)})


def ordered_parts(*lists):
    return [mm.convert(frame_in_order(texts), f"{at}.npy") for at, texts in enumerate(lists)]


@pytest.mark.parametrize("lists", [("SL", "SML"), ("ML", "SM"), ("L", "SM", "ML"), ("SML", "S")])
def test_ordered_parts_open_in_the_one_order_that_they_allow(lists):
    whole = mm.open(ordered_parts(*lists))
    assert whole.categories["k"] == ("S", "M", "L")
    assert texts_of(whole) == list("".join(lists))
    assert set(texts_of(whole.filter(lambda r: r["k"] > "M"))) == {"L"}


def test_parts_whose_orders_contradict_each_other_are_refused():
    with pytest.raises(mm.FormatError, match="contradict") as failure:
        mm.open(ordered_parts("SML", "SLM"))
    assert "0.npy has 'M' before 'L'" in str(failure.value)
    assert "1.npy has 'L' before 'M'" in str(failure.value)


def test_parts_that_leave_the_order_open_are_refused():
    first, second = ordered_parts("SL", "SM")
    with pytest.raises(mm.FormatError, match="whether '[LM]' or '[LM]' comes first"):
        mm.open([first, second])
    with pytest.raises(mm.FormatError, match="no file says whether"):
        mm.open([first, stored("SLM")])
    assert texts_of(mm.open([first, stored("LS")])) == list("SLLS")


def test_sources_whose_orders_differ_need_the_whole_order():
    frames = [frame_in_order("SL"), frame_in_order("SML")]
    for at, frame in enumerate(frames):
        frame.to_parquet(f"{at}.parquet")
    with pytest.raises(ValueError, match="'M' before 'L'.*categorical="):
        mm.convert("*.parquet", "m.npy")
    assert sorted_texts(mm.convert("*.parquet", "m.npy", categorical={"k": list("SML")})) == list("SSMLL")
    with mm.create("made.npy") as writer:
        writer.append(frames[0])
        with pytest.raises(ValueError, match="'M' before 'L'"):
            writer.append(frames[1])
    assert mm.open("made.npy").categories["k"] == ("S", "L")
    with mm.create("listed.npy", categories={"k": list("SML")}) as writer:
        for frame in (*frames, frame_in_order("LS")):
            writer.append(frame)
    assert sorted_texts(mm.open("listed.npy")) == list("SSSMLLL")
