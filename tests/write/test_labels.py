"""Labels are typed by a guess, and a .meta is built around them. Neither may show in the result."""

import os
from contextlib import nullcontext

import h5py
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._convert.writers.spool import SpooledArray

TIMES = pd.date_range("1969-12-25 00:00:00.123456", periods=1500, freq="1001001001ms")
SPELLINGS = [
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%S.%f000Z",
    "%Y-%m-%dT%H:%MZ",
    "%Y-%m-%d %H:%M:%S+05:30",
    "%Y-%m-%d %H:%M:%S-0800",
    "%Y-%m-%d %H:%M-03",
]


@pytest.fixture
def convert(configure, tmp_path):
    configure(text_piece_bytes=1000, hdf5_headroom_bytes=4096, large_file_bytes=4096)

    def labels_after(labels, name="x.npy"):
        (path := tmp_path / "table.csv").write_text("id,x\n" + "".join(f"{label},1\n" for label in labels))
        matrix = mm.convert(path, tmp_path / name, index_col="id")
        mm.verify(tmp_path / name)
        return matrix.index[:]

    return labels_after


def as_pandas_reads(labels, unit="us"):
    return pd.to_datetime(labels, format="ISO8601", utc=True).tz_localize(None).as_unit(unit).to_numpy()


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
@pytest.mark.parametrize("spelling", SPELLINGS[2::2])
def test_times_keep_their_spelling_where_the_last_label_is_none(spelling, name, convert):
    labels = [*TIMES.strftime(spelling), "unknown"]
    labels[0] = labels[700] = ""
    assert convert(labels, name).tolist() == labels


@pytest.mark.parametrize(
    ("first", "odd", "last", "unit"),
    [
        (SPELLINGS[0], "2024-01-01", SPELLINGS[3], "us"),
        (SPELLINGS[2], "", SPELLINGS[2], "us"),
        (SPELLINGS[5], "2024-01-01 10:00+01", SPELLINGS[6], "us"),
        (SPELLINGS[3], "2024-01-01 10:00:00.123456789", SPELLINGS[1], "ns"),
    ],
)
def test_times_of_several_spellings(first, odd, last, unit, convert):
    labels = [*TIMES[:800].strftime(first), odd, *TIMES[800:].strftime(last)]
    labels[300] = odd
    found = convert(labels)
    assert found.dtype == f"datetime64[{unit}]"
    np.testing.assert_array_equal(found, as_pandas_reads(labels, unit))


def test_whole_batches_of_different_kinds_are_text(convert, tmp_path):
    parts = {"a": ["1", "2"], "b": ["2024-01-01 10:00"], "c": ["2024-01-01 10:00Z"]}
    for name, labels in parts.items():
        (tmp_path / f"{name}.csv").write_text("id,x\n" + "".join(f"{label},1\n" for label in labels))
    for pair, reason in (("ab", None), ("bc", "some of its times have a zone")):
        sources = [tmp_path / f"{name}.csv" for name in pair]
        with pytest.warns(mm.MatrixWarning, match=reason) if reason else nullcontext():
            matrix = mm.convert(sources, tmp_path / f"{pair}.npy", index_col="id")
        assert matrix.index[:].tolist() == parts[pair[0]] + parts[pair[1]]


@pytest.mark.parametrize("count", [1, 511, 512, 5000])
@pytest.mark.parametrize("spell", [str, "row {}".format])
def test_many_labels_are_never_copied(count, spell, convert, monkeypatch, tmp_path):
    copied, copy_to = [], SpooledArray.copy_to

    def noting(self, *arguments):
        copied.append(os.path.basename(self.file.path))
        return copy_to(self, *arguments)

    monkeypatch.setattr(SpooledArray, "copy_to", noting)
    labels = list(map(spell, range(count)))
    assert list(map(str, convert(labels))) == labels
    assert ("index" in copied) == (count < 512)
    with h5py.File(tmp_path / "x.npy.meta") as file:
        assert len(next(iter(file.values()))["index"][:]) == count
    assert sorted(os.listdir(tmp_path)) == ["table.csv", "x.npy", "x.npy.meta"]
