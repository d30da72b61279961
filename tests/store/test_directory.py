"""The directory at the end of a .meta spares HDF5, and never gives another answer than HDF5 would."""

import json
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import xxhash

import mmapmatrix as mm
from mmapmatrix._io.files import MappedFile
from mmapmatrix._store import metadata
from mmapmatrix._store.directory import Directory


def table(rows):
    labels = pd.Index([f"id{row}" for row in range(rows)], name="id")
    return pd.DataFrame({"x": np.arange(rows, dtype="f4"), "t": np.arange(rows).astype("M8[s]")}, labels)


def stored(folder, rows=3):
    """The paths of a new .npy and of its .meta."""
    mm.convert(table(rows), folder / "m.npy")
    return folder / "m.npy", folder / "m.npy.meta"


def parts_of(meta):
    """HDF5's bytes and the directory, as docs/formats.md has them."""
    data = meta.read_bytes()
    length, checksum, mark = struct.unpack("<QQ8s", data[-24:])
    text = data[-24 - length : -24]
    assert (checksum, mark) == (xxhash.xxh3_64_intdigest(text), b"mmapdir1")
    return data[: -24 - length], json.loads(text)


def assert_is_whole(path, rows=3):
    frame, expected = mm.open(path).to_pandas(), table(rows)
    assert frame.to_dict("split") == expected.to_dict("split")


@pytest.mark.parametrize("rows", [0, 3, 2000], ids=["empty", "small", "built around its labels"])
def test_the_directory_repeats_hdf5_and_spares_it(tmp_path, monkeypatch, configure, rows):
    configure(hdf5_headroom_bytes=4096)
    path, meta = stored(tmp_path, rows)
    body, listed = parts_of(meta)
    with h5py.File(meta) as file:
        group = file["mmapmatrix"]
        assert listed["format_version"] == group.attrs["format_version"]
        assert listed["datasets"] == {
            name: [it.id.get_offset() if it.size else 0, it.dtype.str, list(it.shape), it.attrs["xxh3"]]
            for name, it in group.items()
        }
        is_structure = np.ones(len(body), bool)
        for name, (offset, *_) in listed["datasets"].items():
            is_structure[offset : offset + group[name].nbytes] = False
    assert listed["structure"] == xxhash.xxh3_64_intdigest(np.frombuffer(body, np.uint8)[is_structure])
    monkeypatch.delattr(metadata, "open_hdf5")
    assert_is_whole(path, rows)


def test_an_edit_of_the_structure_counts_though_the_directory_stays(tmp_path):
    path, meta = stored(tmp_path)
    before, size = meta.read_bytes(), len(parts_of(meta)[0])
    with h5py.File(meta, "r+") as file:
        file["mmapmatrix"].attrs.modify("format_version", 99)
    meta.write_bytes(meta.read_bytes()[:size] + before[size:])
    with pytest.raises(mm.FormatError, match="format version 99"):
        mm.open(path)


def test_a_damaged_dataset_is_refused_through_the_directory_too(tmp_path):
    path, meta = stored(tmp_path)
    data = bytearray(meta.read_bytes())
    data[parts_of(meta)[1]["datasets"]["columns"][0]] ^= 1
    meta.write_bytes(data)
    assert Directory.of(MappedFile.open(str(meta)))
    with pytest.raises(mm.FormatError, match="damaged"):
        mm.open(path)


@pytest.mark.parametrize("back", [1, 9, 17, 20, 25, 200])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_damaged_directory_is_passed_over(tmp_path, back, is_cut):
    path, meta = stored(tmp_path)
    data = bytearray(meta.read_bytes())
    data[-back] ^= 0x80
    meta.write_bytes(data[:-back] if is_cut else data)
    assert Directory.of(MappedFile.open(str(meta))) is None
    assert_is_whole(path)


@pytest.mark.parametrize("edit", [("{", "["), ("datasets", "sets"), ("<f8", "|O"), ("[5, 1]", "[-5, 1]"), ("[3]", "3")])
def test_a_directory_that_another_program_got_wrong_is_passed_over(tmp_path, edit):
    path, meta = stored(tmp_path)
    body, listed = parts_of(meta)
    text = json.dumps(listed).replace(*edit).encode()
    meta.write_bytes(body + text + struct.pack("<QQ8s", len(text), xxhash.xxh3_64_intdigest(text), b"mmapdir1"))
    assert Directory.of(MappedFile.open(str(meta))) is None
    assert_is_whole(path)
