"""Files of format version 1 stay readable, and new ones are what docs/formats.md says. Never rewrite the fixtures."""

import json
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from xxhash import xxh3_64_intdigest

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import Loader, MatrixDataset, MLPRegressor
from tests.matrices import write_matrix

FIXTURES = Path(__file__).parent.parent / "fixtures" / "v1"
VALUES = np.float32([[1.5, 0, -2], [np.nan, 2, 4], [3.5, 1, 6], [7, 0, 8]])
LABELS = {
    "text.npy": np.array(["a", "", "é", "a b"], object),
    "integers.h5": np.array([7, -1, 2**62 + 1, 0]),
    "times-gzip.h5": np.array(["2024-02-29T12:00:00", "1969-12-31", "2024-03-01", "2100-01-01"], "M8[s]"),
}


@pytest.mark.parametrize("name", LABELS)
def test_version_1_is_read(name):
    mm.verify(FIXTURES / name)
    matrix = mm.open(FIXTURES / name)
    assert_array_equal(matrix[:], VALUES, strict=True)
    assert_array_equal(matrix.index[:], LABELS[name], strict=True)
    assert (matrix.columns, matrix.index.name) == (("size", "city", "Δ"), "id")
    assert matrix.categories == {"city": ("Oslo", "Zürich", "Lima")}
    assert matrix.stats.missing.tolist() == [1, 0, 0]
    for measure in ("mean", "std", "min", "max"):
        expected = getattr(np, f"nan{measure}")(VALUES.astype(float), axis=0)
        assert_allclose(getattr(matrix.stats, measure), [expected[0], np.nan, expected[2]])  # codes are no numbers


PREDICTIONS = {
    "linear.model": [-1.3774834437086108, 4.119205298013246, 5.1655629139072845, 8.09271523178808],
    "mlp.model": [-1.0459359261233931, 3.908558399057765, 5.423779516386902, 7.939411878777927],
}


def test_a_version_1_linear_model_is_read():
    model = LinearRegressor.load(FIXTURES / "linear.model")
    assert (model.alpha, model.n_samples_seen_) == (0.5, 4)
    assert model.coef_names_ == ("size", "city=Oslo", "city=Zürich", "city=Lima")
    assert_allclose(model.predict(FIXTURES / "text.npy"), PREDICTIONS["linear.model"], rtol=1e-12)


def test_a_version_1_mlp_is_read():
    model = MLPRegressor.load(FIXTURES / "mlp.model")
    assert (model.hidden_layer_sizes, model.n_iter_, model.feature_names_in_) == ((4,), 40, ("size", "city"))
    assert_allclose(model.predict(FIXTURES / "text.npy"), PREDICTIONS["mlp.model"], rtol=1e-12)


def test_a_model_can_be_applied_from_the_specification():
    with np.load(FIXTURES / "linear.model") as linear, np.load(FIXTURES / "mlp.model") as mlp:
        inputs = np.column_stack([VALUES[:, 0], np.eye(3)[VALUES[:, 1].astype(int)]])
        inputs = np.where(np.isnan(inputs), linear["means"][:4], inputs)
        assert_allclose(inputs @ linear["coef"][0] + linear["intercept"], PREDICTIONS["linear.model"])
        means, scales = mlp["means"], mlp["scales"]
        hidden = np.maximum((inputs - means[:4]) / scales[:4] @ mlp["coef_0"] + mlp["intercept_0"], 0)
        outputs = (hidden @ mlp["coef_1"] + mlp["intercept_1"]) * scales[4:] + means[4:]
        assert_allclose(outputs[:, 0], PREDICTIONS["mlp.model"])


def test_a_version_1_loader_state_is_read():
    """Saved after two steps of two ranks and one of a single rank, which served the other 16 rows."""
    train, _ = mm.open(FIXTURES / "rows.npy").split(0.8, 0.2, seed=1)
    loader = Loader(MatrixDataset(train), 4, shuffle=True)
    loader.load_state_dict(json.loads((FIXTURES / "loader.json").read_text()))
    assert loader.epoch == 2
    assert [batch[:, 0].tolist() for batch in loader] == [[10, 9, 19, 28], [27, 17, 3, 18]]


def stored_group(path):
    """The version and the datasets of a matrix's group, whose checksums are checked."""
    with h5py.File(f"{path}.meta" if path.suffix == ".npy" else path) as file:
        group = file["mmapmatrix"]
        arrays = {name: dataset[()] for name, dataset in group.items()}
        for name, array in arrays.items():
            assert group[name].attrs["xxh3"] == xxh3_64_intdigest(array.tobytes())
        return group.attrs["format_version"], arrays


def side_values(arrays, dataset, about):
    """A side column as a list, with None for what is missing."""
    if about["dtype"] == "|O":
        text = arrays[f"{dataset}_text"].tobytes()
        cells = [text[start:stop] for start, stop in pairwise([0, *arrays[dataset]])]
        return ["" if cell == b"\xff" else cell.decode() or None for cell in cells]
    values = arrays[dataset].view(about["dtype"])
    assert arrays[dataset].dtype == (np.int64 if values.dtype.kind in "Mm" else values.dtype)
    if values.dtype.kind in "iu":
        is_missing = about["has_gaps"] & (values == {"<i8": -(2**63), "<u8": 2**64 - 1}[about["dtype"]])
    else:
        is_missing = np.isnan(values)
    return [None if lacks else value for value, lacks in zip(values, is_missing, strict=True)]


def table_by_specification(path):
    """Every column of a .npy as a list, by name and in the table's order."""
    _, arrays = stored_group(path)
    description = json.loads(arrays["description"][0])
    names, sides = [name.decode() for name in arrays["columns"]], description["side_columns"]
    datasets = (f"side_{number}" for number in range(len(sides)))
    table, values = {}, np.load(path)
    for position in range(len(names) + 1):
        for about in (about for about in sides if about["position"] == position):
            if about["name"] is None:
                table[description["index"]["name"]] = side_values(arrays, "index", about)
            else:
                table[about["name"]] = side_values(arrays, next(datasets), about)
        for name in names[position : position + 1]:
            texts = description["categories"].get(name)
            table[name] = [texts[int(value)] if texts else value for value in values[:, position].tolist()]
    return table


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_a_new_file_can_be_read_from_the_specification(name, tmp_path):
    values = np.random.default_rng(0).normal(size=(9000, 2))
    write_matrix(tmp_path / name, values, ["a", "é"], index=[f"é{row}" for row in range(9000)])
    version, arrays = stored_group(tmp_path / name)
    assert version == 1
    assert set(arrays) == {"description", "columns", "moments", "checksums", "index", "index_text"}
    description, data = json.loads(arrays["description"][0]), values.tobytes()
    sample = b"".join(data[(len(data) - 4096) * piece // 15 :][:4096] for piece in range(16))
    assert description == {
        "shape": [9000, 2],
        "dtype": "<f8",
        "sample_checksum": xxh3_64_intdigest(sample) if name == "x.npy" else None,
        "index": {"name": None, "dtype": "|O"},
        "side_columns": [{"name": None, "dtype": "|O", "position": 0, "has_gaps": False, "decimals": 0}],
        "units": {},
        "categories": {},
        "ordered": [],
        "numeric": [],
        "provenance": {},
    }
    assert [column.decode() for column in arrays["columns"]] == ["a", "é"]
    assert_allclose(arrays["moments"], [[9000] * 2, values.mean(0), 9000 * values.var(0), values.min(0), values.max(0)])
    assert arrays["checksums"].tolist() == [[9000, xxh3_64_intdigest(data)]]
    text = arrays["index_text"].tobytes()
    assert [text[start:stop].decode() for start, stop in pairwise([0, *arrays["index"][:2]])] == ["é0", "é1"]


def test_side_columns_of_every_type_can_be_read_from_the_specification(tmp_path):
    table = {
        "note": ["", None, "é"],
        "size": [1.5, 2.0, 3.0],
        "start": [np.datetime64("2024-01-31T09:30", "us"), None, np.datetime64("1969-12-31T23:00", "us")],
        "town": ["Oslo", "NA", "Oslo"],
        "wait": [np.timedelta64(1, "us"), np.timedelta64(-5, "s"), None],
        "signed": [2**60 + 1, None, -1],
        "unsigned": [None, 2**63 + 1, 0],
        "weight": [0.1, None, -1e300],
    }
    dtypes = {"start": "M8[us]", "wait": "m8[us]", "signed": "Int64", "unsigned": "UInt64"}
    frame = pd.DataFrame({name: pd.Series(cells, dtype=dtypes.get(name)) for name, cells in table.items()})
    frame["start"] = frame["start"].dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
    for name in ("x.npy", "x.h5"):
        mm.convert(frame, tmp_path / name, side_columns=["note", "weight"])
    assert list(table_by_specification(tmp_path / "x.npy").items()) == list(table.items())

    (version, beside), (own_version, within) = stored_group(tmp_path / "x.npy"), stored_group(tmp_path / "x.h5")
    assert (version, own_version) == (3, 3)
    description, own_description = (json.loads(arrays.pop("description")[0]) for arrays in (beside, within))
    assert own_description == description | {"sample_checksum": None}
    assert {name: it.tobytes() for name, it in within.items()} == {name: it.tobytes() for name, it in beside.items()}
    assert [about.get("zone") for about in description["side_columns"]] == [None, "Europe/Oslo", *[None] * 4]


def test_the_zone_of_the_labels_and_the_units_need_no_new_version(tmp_path):
    (tmp_path / "x.csv").write_text("price,sold\n$5,31/01/2024 10:00:00.250 +01:00\n")
    mm.convert(tmp_path / "x.csv", tmp_path / "x.npy")
    version, arrays = stored_group(tmp_path / "x.npy")
    description = json.loads(arrays["description"][0])
    assert (version, description["units"]) == (1, {"price": "$"})
    assert description["index"] == {"name": "sold", "dtype": "<M8[us]"}
    about = {"name": None, "dtype": "<M8[us]", "position": 1, "has_gaps": False}
    assert description["side_columns"] == [about | {"zone": "+01:00", "day_first": True, "decimals": 3}]
    assert table_by_specification(tmp_path / "x.npy") == {
        "price": [5],
        "sold": [np.datetime64("2024-01-31T09:00:00.25")],
    }


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_one_long_name_does_not_pad_the_others(name, tmp_path):
    names = ("é" * 500, *map(str, range(1, 20_000)))
    assert write_matrix(tmp_path / name, np.zeros((1, len(names))), names).columns == names
    mm.verify(tmp_path / name)
    described = tmp_path / name.replace(".npy", ".npy.meta")
    assert described.stat().st_size < 1_500_000
    with h5py.File(described) as file:
        group = file["mmapmatrix"]
        assert (group.attrs["format_version"], "columns" in group) == (2, False)
        text, ends = group["column_text"][()].tobytes(), group["column_ends"][()]
        offset = group["column_text"].id.get_offset()
    assert tuple(text[start:stop].decode() for start, stop in pairwise([0, *ends])) == names
    with described.open("r+b") as file:
        file.seek(offset + 1000)
        file.write(b"!")
    with pytest.raises(mm.FormatError, match="checksum of its column_text"):
        mm.verify(tmp_path / name)


def test_a_long_name_among_few_needs_no_new_version(tmp_path):
    write_matrix(tmp_path / "x.h5", np.zeros((1, 100)), ["a" * 1000, *map(str, range(99))])
    with h5py.File(tmp_path / "x.h5") as file:
        assert file["mmapmatrix"].attrs["format_version"] == 1
