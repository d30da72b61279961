"""The files of pandas, anndata and MATLAB keep what they have, or are refused by name."""

import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.store.foreign_tables import IN_BOTH_FORMATS, NULLABLE_OBS, OBS, TABLES, X

pytestmark = pytest.mark.usefixtures("in_a_folder")

FOLDER = Path(__file__).parents[1] / "fixtures" / "foreign"
PANDAS, ANNDATA = sorted(FOLDER.glob("pandas-*")), sorted(FOLDER.glob("anndata-*"))
each_pandas = pytest.mark.parametrize("path", PANDAS, ids=lambda path: path.stem)
RECENT_ANNDATA = FOLDER / "anndata-0.12.19.h5ad"


def cells(frame):
    """Names, labels and values, and the offsets of times, whatever dtypes hold them."""
    columns = {None: frame.index, **frame}
    return frame.index.name, [
        (name, [None if pd.isna(cell) else (cell, getattr(cell, "utcoffset", int)()) for cell in column])
        for name, column in columns.items()
    ]


def assert_kept(path, key, expected):
    matrix = mm.open(path, key=key)
    for each in (matrix, pickle.loads(pickle.dumps(matrix)), mm.convert(path, "out.npy", key=key)):
        assert cells(each.to_pandas()) == cells(expected)
    assert cells(matrix.select([4, 1, 4]).to_pandas().reset_index(drop=True)) == cells(
        expected.iloc[[4, 1, 4]].reset_index(drop=True)
    )
    return matrix


@each_pandas
@pytest.mark.parametrize("format", ["fixed", "table"])
@pytest.mark.parametrize("name", IN_BOTH_FORMATS)
def test_a_frame_keeps_its_names_index_and_types(path, format, name):
    matrix = assert_kept(path, f"{format}/{name}", pd.DataFrame(IN_BOTH_FORMATS[name]))
    if name == "mixed":
        assert (matrix.columns, matrix.side_columns, matrix.dtype) == (("a", "k", "flag", "é"), ("id",), "float64")


@each_pandas
def test_a_tables_text_is_beside_the_array_until_convert_sees_it_repeat(path):
    assert assert_kept(path, "table/text", TABLES["text"]).side_columns == ("word",)
    assert mm.open("out.npy").categories == {"word": ("x", "é", "", "y")}


@each_pandas
def test_a_table_keeps_its_categories(path):
    assert assert_kept(path, "table/categorical", TABLES["categorical"]).categories == {"size": ("S", "M", "L")}


@each_pandas
def test_a_table_has_the_levels_of_its_multiindex_as_columns(path):
    assert assert_kept(path, "table/levels", TABLES["levels"].reset_index()).index is None


@each_pandas
@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("fixed/text", "pickled 'word'"),
        ("fixed/levels", "MultiIndex"),
        ("fixed/periods", "period"),
        ("table/periods", "period"),
        ("fixed/dates", "date"),
        ("table/dates", "date"),
    ],
)
def test_what_takes_pandas_to_read_is_refused(path, key, reason):
    for read in (mm.open, lambda path, key: mm.convert(path, "out.npy", key=key)):
        with pytest.raises(mm.FormatError, match=rf"{reason}.*pandas\.read_hdf\(path, '/{key}'\)"):
            read(path, key=key)


def only_frame(key):
    with h5py.File(PANDAS[-1]) as source, h5py.File("one.h5", "w") as file:
        source.copy(key, file, "df")
    return "one.h5"


def test_a_sole_frame_needs_no_key_and_one_block_is_mapped():
    matrix = mm.open(only_frame("fixed/floats"))
    assert matrix.columns == ("a", "b")
    assert np.shares_memory(matrix[:], matrix[3])
    assert mm.open(only_frame("table/mixed")).shape == (6, 4)
    with pytest.raises(mm.FormatError, match="no stored checksums"):
        mm.verify("one.h5")
    with pytest.raises(ValueError, match="choose one of 'fixed/dates', 'fixed/floats'"):
        mm.open(PANDAS[-1])


def test_a_long_table_is_read_in_any_order():
    with h5py.File(only_frame("table/mixed"), "r+") as file:
        stored, attributes = file["df/table"], file["df/table"].attrs
        records = np.resize(np.zeros(1, stored.dtype), 70_000)
        records["k"] = np.arange(70_000)
        records["k"][-1] = 2**53 + 1
        long = file.create_dataset("long", data=records)
        long.attrs.update({name: attributes[name] for name in attributes if name.endswith(("kind", "dtype"))})
        del file["df/table"]
        file.move("long", "df/table")
    matrix, rows = mm.open("one.h5"), [69_999, 5, 40_000]
    assert (matrix.side_columns, matrix[rows].shape) == (("k",), (3, 4))
    assert matrix.select(rows)["k"].tolist() == [2**53 + 1, 5, 40_000]


def test_a_pickled_attribute_is_never_run():
    with h5py.File(only_frame("fixed/floats"), "r+") as file:
        file["df/axis1"].attrs["name"] = np.bytes_(b"cos\nmkdir\n(Vmade\ntR.")
    with pytest.raises(mm.FormatError, match="pickled os.mkdir.*read_hdf"):
        mm.open("one.h5")
    assert not Path("made").exists()


@pytest.mark.parametrize("path", ANNDATA, ids=lambda path: path.stem)
def test_an_h5ad_keeps_its_names_and_obs(path):
    obs = OBS.assign(cluster=OBS["cluster"].astype(str), **NULLABLE_OBS if path == RECENT_ANNDATA else {})
    expected = obs.rename(columns={"g1": "g1.1"}).join(pd.DataFrame(X, OBS.index, ["g1", "g2", "g2.1"]))
    matrix = assert_kept(path, None, expected)
    assert_array_equal(mm.open("out.npy")[:], X, strict=True)
    assert np.shares_memory(matrix[:], matrix[3])
    assert matrix.loc["c1"].tolist() == [3, 4, 5]
    assert matrix.filter({"type": "B"}).index[:].tolist() == ["c1", "c4"]
    assert mm.convert(path, "coded.npy", categorical="type").categories == {"type": ("T", "B")}


def test_the_other_arrays_of_an_h5ad_get_what_describes_them():
    layer, places = (mm.open(RECENT_ANNDATA, key=key) for key in ("layers/counts", "obsm/X_umap"))
    assert (layer.columns, places.columns) == (("g1", "g2", "g2.1"), ("0", "1"))
    assert layer["count"].tolist() == places["count"].tolist() == list(range(6))


def test_an_obs_that_is_odd_or_damaged():
    def changed(key, values):
        with h5py.File(shutil.copy(RECENT_ANNDATA, "x.h5ad"), "r+") as file:
            del file[key]
            file[key] = values
        return mm.open("x.h5ad")

    with pytest.warns(mm.MatrixWarning, match="left out 'share' of obs"):
        changed("obs/share", np.ones(6, complex))
    with pytest.raises(mm.FormatError, match="its obs has 5 rows"):
        changed("obs/share", np.ones(5))
    with pytest.raises(mm.FormatError, match="has no category"):
        changed("obs/type/codes", np.arange(6))["type"]


def test_matlabs_version_5_is_refused_by_name():
    scipy.io.savemat("x.mat", {"x": X})
    for read in (mm.open, lambda path: mm.convert(path, "out.npy")):
        with pytest.raises(ValueError, match="MATLAB file of version 5; save it with -v7.3"):
            read("x.mat")
