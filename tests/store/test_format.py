"""Files of format version 1 stay readable, and are what docs/formats.md says. Never rewrite the fixtures."""

import json
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from xxhash import xxh3_64_intdigest

import mmapmatrix as mm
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
        assert_allclose(
            getattr(matrix.stats, measure), getattr(np, f"nan{measure}")(VALUES.astype(float), axis=0)
        )


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_a_new_file_can_be_read_from_the_specification(name, tmp_path):
    values = np.random.default_rng(0).normal(size=(9000, 2))
    write_matrix(tmp_path / name, values, ["a", "é"], index=[f"é{row}" for row in range(9000)])
    with h5py.File(tmp_path / name.replace(".npy", ".npy.meta")) as file:
        assert file["mmapmatrix"].attrs["format_version"] == 1
        arrays = {name: dataset[()] for name, dataset in file["mmapmatrix"].items()}
        for member, array in arrays.items():
            assert file["mmapmatrix"][member].attrs["xxh3"] == xxh3_64_intdigest(array.tobytes())
    assert set(arrays) == {"description", "columns", "moments", "checksums", "index", "index_text"}
    description, data = json.loads(arrays["description"][0]), values.tobytes()
    sample = b"".join(data[(len(data) - 4096) * piece // 15 :][:4096] for piece in range(16))
    assert description == {
        "shape": [9000, 2],
        "dtype": "<f8",
        "sample_checksum": xxh3_64_intdigest(sample) if name == "x.npy" else None,
        "index": {"name": None, "dtype": "|O"},
        "categories": {},
        "provenance": {},
    }
    assert [column.decode() for column in arrays["columns"]] == ["a", "é"]
    assert_allclose(
        arrays["moments"], [[9000] * 2, values.mean(0), 9000 * values.var(0), values.min(0), values.max(0)]
    )
    assert arrays["checksums"].tolist() == [[9000, xxh3_64_intdigest(data)]]
    text = arrays["index_text"].tobytes()
    assert [text[start:stop].decode() for start, stop in pairwise([0, *arrays["index"][:2]])] == ["é0", "é1"]
