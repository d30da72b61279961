"""Damage is an error, never a crash, a hang or a wrong number that `verify` lets by."""

import os
import warnings

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._store import metadata
from tests.matrices import write_matrix

FORMATS = {"npy": ("x.npy", None), "hdf5": ("x.h5", None), "gzip": ("x.h5", "gzip")}
SMALL = np.float32([[row % 2, row / 7] for row in range(12)])
LARGE = np.random.default_rng(0).normal(size=(40_000, 4)).astype(np.float32)

each_format = pytest.mark.parametrize(("name", "compression"), FORMATS.values(), ids=FORMATS)


def write_small(path, compression=None):
    index = [f"row {row}" for row in range(len(SMALL))]
    return write_matrix(path, SMALL, ["a", "b"], index=index, categories={"a": ("no", "yes")}, compression=compression)


def write_large(path, configure, compression=None):
    """In blocks and chunks of 2,000 rows."""
    configure(append_batch_bytes=32_000, hdf5_chunk_bytes=32_000, compressed_hdf5_chunk_bytes=32_000)
    with mm.create(path, compression=compression) as writer:
        writer.append(LARGE)


def flip(path, offset, bits=0xFF):
    """Damage a byte as a disk would, which leaves the file's time as it was."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ bits]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def everything(path):
    matrix = mm.open(path)
    labels = None if matrix.index is None else list(matrix.index)
    stats = [repr(np.asarray(values).tolist()) for values in vars(matrix.stats).values()]
    return matrix.shape, matrix.dtype, matrix[:].tobytes(), labels, dict(matrix.categories), stats


def outcome(action, path):
    """What `action` gives, or None where it tells of damage."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy has remarks on some damaged headers
            return [action(path)]
    except mm.FormatError:
        return None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stride", "masks"), [(41, [0x10]), pytest.param(1, [0x01, 0xFF], marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize(
    ("name", "compression", "suffix"),
    [("x.npy", None, ""), ("x.npy", None, ".meta"), ("x.h5", None, ""), ("x.h5", "gzip", "")],
)
@pytest.mark.timeout(1200)
def test_any_flipped_byte_is_told_or_harmless(name, compression, suffix, stride, masks, tmp_path, configure):
    configure(hdf5_chunk_bytes=40, compressed_hdf5_chunk_bytes=40)
    path, victim = tmp_path / name, tmp_path / (name + suffix)
    write_small(path, compression)
    sound, size, caught = everything(path), victim.stat().st_size, 0
    for offset in range(0, size, stride if size > 1000 else 1):
        for bits in masks:
            flip(victim, offset, bits)
            read, passed = outcome(everything, path), outcome(mm.verify, path)
            if passed:
                assert read == [sound], (offset, bits)
            elif read:  # the values alone are not checked as they are served
                assert read[0][:2] + read[0][3:] == sound[:2] + sound[3:], (offset, bits)
            caught += not passed
            flip(victim, offset, bits)
    assert caught > 20


@each_format
def test_a_cut_off_file_is_refused(name, compression, tmp_path):
    write_small(tmp_path / name, compression)
    size = (tmp_path / name).stat().st_size
    for length in [size - 1, *range(size - 2, 0, -size // 30), 0]:
        os.truncate(tmp_path / name, length)
        for action in (mm.open, mm.verify):
            with pytest.raises(mm.FormatError, match=name):
                action(tmp_path / name)


@each_format
def test_verify_names_the_rows(name, compression, tmp_path, configure, cli):
    path = tmp_path / name
    write_large(path, configure, compression)
    assert cli("verify", path) == (0, f"{path}: ok\n", "")
    for block in (0, 7, 8, 19):
        if name == "x.npy":
            offset = 128 + block * 32_000
        else:
            with h5py.File(path) as file:
                offset = file["data"].id.get_chunk_info(block).byte_offset
        flip(path, offset + 500, 1)
    with pytest.raises(mm.FormatError, match=r"for rows 0 to 1,999, rows 14,000 to 17,999, rows 38,000 to 39,999$"):
        mm.verify(path)
    status, output, errors = cli("verify", path)
    assert (status, output) == (1, f"{path}: FAILED\n")
    assert "rows 14,000 to 17,999" in errors


def test_verify_goes_through_all_the_files(tmp_path, cli):
    for number in range(4):
        write_small(tmp_path / f"{number}.npy")
    np.save(tmp_path / "4.npy", [1, 2])
    flip(tmp_path / "0.npy", 130)
    os.truncate(tmp_path / "2.npy.meta", 100)
    with pytest.raises(mm.FormatError, match="0.npy is damaged.*\n.*2.npy.meta is cut off.*\n.*4.npy has no stored"):
        mm.verify(tmp_path)
    status, output, errors = cli("verify", tmp_path)
    assert [line.split(": ")[1] for line in output.splitlines()] == [
        "FAILED",
        "ok",
        "FAILED",
        "ok",
        "not checked",
    ]
    assert (status, errors.splitlines()[-1]) == (1, "error: 3 of 5 files failed")
    assert cli("verify", tmp_path / "4.npy")[:2] == (1, f"{tmp_path / '4.npy'}: not checked\n")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_verify_uses_the_crcs_of_an_npz(save, tmp_path):
    save(tmp_path / "x.npz", a=LARGE, b=SMALL)
    mm.verify(tmp_path / "x.npz")
    flip(tmp_path / "x.npz", 300_000)
    mm.verify(tmp_path / "x.npz", key="b")
    with pytest.raises(mm.FormatError, match="x.npz"):
        mm.verify(tmp_path / "x.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_any_flipped_byte_of_an_npz_is_told_or_harmless(save, tmp_path):
    path = tmp_path / "x.npz"
    save(path, SMALL)
    sound = everything(path)
    for offset in range(path.stat().st_size):
        flip(path, offset, 0x11)
        read = outcome(everything, path)
        assert read in ([sound], None) or not outcome(mm.verify, path), offset
        flip(path, offset, 0x11)


def test_verify_uses_the_checksums_of_hdf5_filters(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["plain"] = SMALL
        offset = file.create_dataset("summed", data=SMALL, fletcher32=True).id.get_chunk_info(0).byte_offset
    with pytest.raises(mm.FormatError, match="cannot be checked"):
        mm.verify(tmp_path / "x.h5", key="plain")
    mm.verify(tmp_path / "x.h5", key="summed")
    flip(tmp_path / "x.h5", offset)
    with pytest.raises(mm.FormatError):
        mm.verify(tmp_path / "x.h5", key="summed")


@pytest.mark.parametrize(
    "shape", ["(13, 2)", "(11, 2)", "(-12, -2)", f"({10**30}, 2)", "(True, 24)", "(12, 2, 1)", "("]
)
def test_a_lying_header_is_refused(shape, tmp_path):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01\x00v\x00" + header.encode() + SMALL.tobytes())
    with pytest.raises(mm.FormatError, match="x.npy"):
        mm.open(tmp_path / "x.npy")


def test_an_empty_array_of_absurd_width_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.empty((0, 10**12)))
    with pytest.raises(mm.FormatError, match="shape"):
        mm.open(tmp_path / "x.npy")


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("address", [10**7, 2**63 - 8, 2**64 - 2])
def test_a_chunk_outside_the_file_is_refused(compression, address, tmp_path, configure):
    path = tmp_path / "x.h5"
    write_large(path, configure, compression)
    with h5py.File(path) as file:
        offset = file["data"].id.get_chunk_info(3).byte_offset.to_bytes(8, "little")
    stored = path.read_bytes()
    assert stored.count(offset) == 1
    path.write_bytes(stored.replace(offset, address.to_bytes(8, "little")))
    for action in (mm.verify, lambda path: mm.open(path)[7000]):
        with pytest.raises(mm.FormatError):
            action(path)


@each_format
def test_a_newer_format_asks_for_an_upgrade(name, compression, tmp_path):
    write_small(tmp_path / name, compression)
    with h5py.File(tmp_path / name.replace(".npy", ".npy.meta"), "r+") as file:
        file["mmapmatrix"].attrs["format_version"] = newer = metadata.FORMAT_VERSION + 1
    for action in (mm.open, mm.verify):
        with pytest.raises(mm.FormatError, match=f"version {newer}.*upgrade"):
            action(tmp_path / name)


@pytest.mark.parametrize("other", [SMALL + 1, SMALL[1:], SMALL.view(np.int32), np.asfortranarray(SMALL)])
def test_a_stale_meta_fails_open_and_verify(other, tmp_path):
    write_small(tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", other)
    with pytest.raises(mm.FormatError, match="belongs to other data.*anyway.*move the .meta away"):
        mm.open(tmp_path / "x.npy")
    with pytest.raises(mm.FormatError, match=r"\.meta"):
        mm.verify(tmp_path / "x.npy")
    os.remove(tmp_path / "x.npy.meta")
    matrix = mm.open(tmp_path / "x.npy")
    assert (matrix.columns, matrix.index, matrix.categories) == (("0", "1"), None, {})
    assert_array_equal(matrix.stats.max, other.max(axis=0))


@pytest.mark.parametrize("are_many", [False, True])
def test_damaged_labels_are_found(are_many, tmp_path, configure):
    write_small(tmp_path / "x.npy")
    flip(tmp_path / "x.npy.meta", (tmp_path / "x.npy.meta").read_bytes().index(b"row 5"))
    if are_many:
        configure(checked_label_bytes=0)
    with pytest.raises(mm.FormatError, match="row labels"):
        mm.verify(tmp_path / "x.npy")
    with pytest.raises(mm.FormatError, match="not UTF-8" if are_many else "checksum of its row labels"):
        mm.open(tmp_path / "x.npy").index[5]


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(("save", "name"), [(np.save, "x.npy"), (np.savez, "x.npz"), (np.savez_compressed, "x.npz")])
def test_nothing_is_unpickled(save, name, tmp_path):
    save(tmp_path / name, np.array([[Tripwire()]]))
    with pytest.raises(mm.FormatError, match="never unpickled; save it with a numeric dtype"):
        mm.open(tmp_path / name)
