"""Files that other tools wrote."""

import os
import zipfile

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy_format
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._base import config
from mmapmatrix._store import chunked
from mmapmatrix._store.opening import open_parts

VALUES = np.random.default_rng(0).integers(50, size=(3000, 4)).astype(np.float32)


def save_hdf5(**options):
    def save(path, values):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=values, **options)

    return save


SAVERS = {
    "x.npy": np.save,
    "x.npz": np.savez,
    "z.npz": np.savez_compressed,
    "x.h5": save_hdf5(),
    "chunks.h5": save_hdf5(chunks=True),
    "gzip.h5": save_hdf5(compression="gzip", shuffle=True),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("values", [VALUES[:, 0], VALUES > 20, VALUES * 1j], ids=["1-D", "bool", "complex"])
def test_other_shapes_and_dtypes(name, values, tmp_path):
    SAVERS[name](tmp_path / name, values)
    matrix, expected = mm.open(tmp_path / name), values.reshape(len(values), -1)
    assert_array_equal(matrix[:], expected, strict=True)
    assert_array_equal(matrix[[5, 2999, 5]], expected[[5, 2999, 5]], strict=True)
    if values.dtype.kind != "c":
        assert_array_equal(matrix.stats.max, expected.max(axis=0))


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "z.npz"])
@pytest.mark.parametrize(
    ("values", "message"),
    [(np.zeros((2, 2, 2)), "reshape"), (np.array(1), "reshape"), (np.array(["a"]), "numeric"),
     (np.zeros(2, "i4,f4"), "numeric"), (np.zeros(2, "M8[s]"), "numeric")],
)  # fmt: skip
def test_what_is_no_table_of_numbers(name, values, message, tmp_path):
    SAVERS[name](tmp_path / name, values)
    with pytest.raises(mm.FormatError, match=message):
        mm.open(tmp_path / name)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_npy_version_under_any_name(version, tmp_path):
    with open(tmp_path / "x.bin", "wb") as file:
        npy_format.write_array(file, VALUES, version)
    assert_array_equal(mm.open(tmp_path / "x.bin")[:], VALUES)


def test_a_second_array_in_a_npy_is_not_lost_in_silence(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        np.save(file, VALUES)
        np.save(file, VALUES)
    with pytest.raises(mm.FormatError, match="48,128 bytes after"):
        mm.open(tmp_path / "x.npy")


@pytest.mark.parametrize("userblock_size", [None, 512])
@pytest.mark.parametrize("layout", [{}, {"chunks": (100, 4)}, {"chunks": (1500, 4), "compression": "gzip"}])
@pytest.mark.parametrize("written", [0, 150])
def test_what_was_never_written_is_the_fill_value(layout, written, userblock_size, tmp_path):
    expected = np.full_like(VALUES, 7)
    with h5py.File(tmp_path / "x.h5", "w", userblock_size=userblock_size) as file:
        dataset = file.create_dataset("x", VALUES.shape, "f4", fillvalue=7, **layout)
        if written:
            dataset[-written:] = expected[-written:] = VALUES[-written:]
    assert_array_equal(mm.open(tmp_path / "x.h5")[:], expected)


def test_a_chunk_that_skipped_its_filter(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        dataset = file.create_dataset("x", data=VALUES, chunks=(1500, 4), compression="gzip")
        dataset.id.write_direct_chunk((1500, 0), VALUES[1500:].tobytes(), filter_mask=1)
    assert_array_equal(mm.open(tmp_path / "x.h5")[:], VALUES)


def test_integers_of_odd_precision(tmp_path):
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(4)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", twelve_bits, h5py.h5s.create_simple((1, 2)))
        file["x"][:] = [[-5, 100]]
    assert mm.open(tmp_path / "x.h5")[:].tolist() == [[-5, 100]]


def test_hdf5_that_cannot_be_trusted_or_decoded(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        layout = h5py.VirtualLayout((2, 2), "f4")
        layout[:] = h5py.VirtualSource("absent.h5", "x", (2, 2))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("plugin", (2, 2), "f4", compression=32123, allow_unknown_filter=True)
    with pytest.raises(mm.FormatError, match="in other files"):
        mm.open(tmp_path / "x.h5", key="virtual")
    with pytest.raises(mm.FormatError, match="filter 32123.*hdf5plugin"):
        mm.open(tmp_path / "x.h5", key="plugin")


@pytest.mark.parametrize("name", ["x.h5", "x.npz"])
def test_key_chooses_among_several(name, tmp_path):
    np.savez(tmp_path / "x.npz", a=VALUES, b=VALUES[:2])
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.update(a=VALUES, b=VALUES[:2])
    assert mm.open(tmp_path / name, key="b").shape == (2, 4)
    with pytest.raises(ValueError, match="one of 'a', 'b' with key"):
        mm.open(tmp_path / name)
    with pytest.raises(KeyError, match="'c'; it has 'a', 'b'"):
        mm.open(tmp_path / name, key="c")


def test_a_stored_member_is_mapped_in_place(tmp_path):
    np.savez(tmp_path / "x.npz", x=VALUES)
    matrix = mm.open(tmp_path / "x.npz")
    assert np.shares_memory(matrix[:], matrix[3])


def test_compressed_members_share_a_bounded_cache(tmp_path, configure):
    configure(cache_bytes=3 * VALUES.nbytes)
    for part in range(8):
        np.savez_compressed(tmp_path / f"{part}.npz", VALUES + part)
    matrix = mm.open(tmp_path)
    assert_array_equal(matrix[::3000], [VALUES[0] + part for part in range(8)])
    assert 0 < chunked._cache._bytes <= config().cache_bytes


def test_a_member_too_large_for_the_cache_is_read_only_in_order(tmp_path, configure):
    configure(cache_bytes=10_000, npz_chunk_bytes=5000)
    path = tmp_path / "x.npz"
    np.savez_compressed(path, x=VALUES.astype(">f4"))
    with pytest.raises(mm.FormatError, match="too large.*convert it to .npy, or unzip it and open 'x.npy'"):
        mm.open(path)
    store = open_parts([str(path)], in_order=True)
    for start, stop in [(700, 900), (0, 700), (2999, 3000), (0, 3000)]:
        assert_array_equal(store.read(start, stop), VALUES[start:stop], strict=True)

    sound = path.read_bytes()
    for offset in range(6000, len(sound) - 200, 101):
        path.write_bytes(sound[:offset] + bytes([sound[offset] ^ 4]) + sound[offset + 1 :])
        with pytest.raises(mm.FormatError, match="damaged"):
            open_parts([str(path)], in_order=True).read(0, 3000)


def test_what_is_no_matrix_at_all(tmp_path):
    zipfile.ZipFile(tmp_path / "empty.npz", "w").close()
    h5py.File(tmp_path / "empty.h5", "w").close()
    (tmp_path / "empty.npy").touch()
    os.mkfifo(tmp_path / "pipe.npy")
    messages = {
        "empty.npz": "no .npy",
        "empty.h5": "no numeric",
        "empty.npy": "is empty",
        "pipe.npy": "regular",
    }
    for name, message in messages.items():
        with pytest.raises(mm.FormatError, match=message):
            mm.open(tmp_path / name)
