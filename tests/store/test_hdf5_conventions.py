"""HDF5 files whose values, layout or choice of dataset need more than a plain read."""

import pickle
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._io.files import MappedFile
from mmapmatrix._store import hdf5
from mmapmatrix.numpy import Loader, MatrixDataset

VALUES = np.arange(120, dtype=np.float32).reshape(30, 4)
PACKED = np.int16([[100, -9999], [30000, -1]])


pytestmark = pytest.mark.usefixtures("in_a_folder")


def save(path, values=PACKED, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("t", data=values).attrs.update(attributes)


@pytest.mark.parametrize(
    ("values", "attributes", "expected"),
    [
        (PACKED, {"scale_factor": 10}, [[1000, -99990], [300000, -10]]),
        (PACKED, {"scale_factor": "0.5"}, PACKED / 2),
        (PACKED, {"_Unsigned": "true"}, [[100, 55537], [30000, 65535]]),
        (PACKED, {"add_offset": [0.5, -1]}, [[100.5, -10000], [30000.5, -2]]),
        (PACKED, {"missing_value": [-9999, -1]}, [[100, np.nan], [30000, np.nan]]),
        (PACKED, {"_Unsigned": np.bytes_("true"), "_FillValue": -1}, [[100, 55537], [30000, np.nan]]),
        (np.float32([[1, 9.96921e36]]), {"_FillValue": 9.96921e36}, [[1, np.nan]]),
        (
            PACKED,
            {"scale_factor": np.float32([0.01]), "add_offset": [273.15], "_FillValue": np.int16([-9999])},
            [[274.15, np.nan], [573.15, 273.14]],
        ),
    ],
)
def test_packed_values_are_unpacked(values, attributes, expected):
    save("x.nc", values, **attributes)
    matrix = mm.open("x.nc")
    for each in (matrix, mm.convert("x.nc", "x.npy"), pickle.loads(pickle.dumps(matrix))):
        assert_allclose(each[:], expected, rtol=1e-12)
    assert_allclose(matrix[[-1, 0]], np.array(expected)[[-1, 0]], rtol=1e-12)
    assert_allclose(np.nanmax(matrix), np.nanmax(expected), rtol=1e-12)


def test_attributes_that_change_nothing_leave_the_array_mapped():
    save("x.nc", VALUES, scale_factor=1.0, add_offset=0, _FillValue=np.nan, missing_value="none")
    matrix = mm.open("x.nc")
    assert_array_equal(matrix[:], VALUES, strict=True)
    assert np.shares_memory(matrix[:], matrix[3])


@pytest.mark.parametrize(
    ("values", "attributes", "reason"),
    [
        (PACKED, {"scale_factor": [1, 2, 3]}, "one for each column"),
        (PACKED, {"add_offset": np.nan}, "finite"),
        (np.int64([[2**53 + 1, -1]]), {"_FillValue": -1}, "float64 would round"),
    ],
)
def test_what_cannot_be_unpacked_is_refused(values, attributes, reason):
    save("x.nc", values, **attributes)
    with pytest.raises(mm.FormatError, match=reason):
        mm.open("x.nc")[:]


def test_a_fill_value_beyond_float64_is_only_missing():
    save("x.nc", np.int64([[5, -(2**63) + 2, -(2**63) + 1024]]), _FillValue=np.int64(-(2**63) + 2))
    assert_array_equal(mm.open("x.nc")[0], [5, np.nan, -(2**63) + 1024])


def test_each_part_is_unpacked_by_its_own_attributes():
    save("a.nc", scale_factor=2)
    save("b.nc", scale_factor=3, _FillValue=-1)
    save("c.nc")
    expected = np.vstack([PACKED * 2.0, np.where(PACKED == -1, np.nan, PACKED * 3.0), PACKED])
    assert_array_equal(mm.open("*.nc")[:], expected)
    assert_array_equal(mm.convert("*.nc", "x.npy")[:], expected)


def test_a_loader_serves_unpacked_values():
    save("x.nc", VALUES.astype(np.int16), scale_factor=0.5)
    rows = np.concatenate(list(Loader(MatrixDataset("x.nc"), 8, shuffle=True)))
    assert_array_equal(np.sort(rows, axis=0), VALUES / 2)


def test_a_transform_cannot_unpack_twice():
    save("a.nc")
    save("b.nc", scale_factor=2)
    joined = mm.open("a.nc").select(columns=[0]).join(mm.open("b.nc").select(columns=[1]))
    for source in ("b.nc", "*.nc", mm.open("b.nc").select([1]), joined):
        with pytest.raises(ValueError, match="unpacked by its scale_factor.*convert that copy"):
            mm.convert(source, "x.npy", dtype="float64", transform=lambda x: x * 2.0)
    assert_array_equal(mm.convert(mm.convert("b.nc", "copy.npy"), "x.npy", transform=lambda x: -x)[:], PACKED * -2.0)


def test_copies_record_what_was_applied():
    save("x.nc", scale_factor=2, MATLAB_class="int16")
    copy = mm.convert(mm.convert("x.nc", "copy.npy"), "again.npy")
    assert copy._view.store.metadata.provenance["conventions"] == ["MATLAB_class", "scale_factor"]


def test_filling_twice_is_harmless():
    save("x.nc", _FillValue=-9999)
    copy = mm.convert("x.nc", "x.npy", transform=lambda x: np.where(np.isin(x, -9999), np.nan, x))
    assert_array_equal(copy[:], [[100, np.nan], [30000, -1]])


def test_a_matlab_array_has_its_own_rows_and_is_not_turned_twice():
    save("x.mat", VALUES.T, MATLAB_class="single")
    matrix = mm.open("x.mat")
    for each in (matrix, mm.convert("x.mat", "x.npy"), pickle.loads(pickle.dumps(matrix))):
        assert_array_equal(each[:], VALUES, strict=True)
    with pytest.raises(ValueError, match="MATLAB, so leave out transpose"):
        mm.convert("x.mat", "y.npy", transpose=True)


@pytest.mark.parametrize("name", ["packed.h5", "matlab.mat", "cells.h5ad", "stale.npy"])
def test_a_released_pickle_keeps_the_array_as_it_is_stored(name, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "fixtures" / "conventions")
    monkeypatch.setattr(MappedFile, "reopen", lambda identity: MappedFile.open(identity.path))  # a checkout is a copy
    matrix = pickle.loads(Path(f"{name}.pickle").read_bytes())
    for each in (matrix, pickle.loads(pickle.dumps(matrix))):
        assert_array_equal(each[:], np.int16([[7, 8], [100, -9999]]), strict=True)
        assert (each.columns, each.index) == (("0", "1"), None)


def test_classic_netcdf_is_named(tmp_path):
    (tmp_path / "x.nc").write_bytes(b"CDF\x01" + bytes(28))
    with pytest.raises(ValueError, match="classic netCDF"):
        mm.convert("x.nc", "x.npy")


def save_sparse(file, name):
    for member in ("data", "indices", "indptr"):
        file[f"{name}/{member}"] = np.arange(31)


def save_anndata(kind):
    with h5py.File("x.h5ad", "w") as file:
        file.attrs["encoding-type"] = "anndata"
        file["obs/age"], file["var/length"], file["obsm/X_umap"] = VALUES[:, 0], VALUES[0], VALUES[:, :2]
        save_sparse(file, "obsp/distances")
        if kind == "sparse":
            save_sparse(file, "X")
        elif kind == "dense":
            file["X"] = VALUES


@pytest.mark.parametrize("key", [None, "X"])
def test_a_sparse_h5ad_is_refused(key):
    save_anndata("sparse")
    with pytest.raises(mm.FormatError, match="holds 'X' as a sparse matrix"):
        mm.open("x.h5ad", key=key)
    assert mm.open("x.h5ad", key="obsm/X_umap").shape == (30, 2)


def test_an_h5ad_opens_as_its_matrix_or_not_at_all():
    save_anndata("dense")
    assert_array_equal(mm.open("x.h5ad")[:], VALUES)
    save_anndata("none")
    with pytest.raises(KeyError, match="no dataset 'X'.*X_umap.*with key"):
        mm.open("x.h5ad")


def test_the_values_of_a_sparse_matrix_are_no_column():
    with h5py.File("x.h5", "w") as file:
        save_sparse(file, "")
    with pytest.raises(mm.FormatError, match="sparse matrix"):
        mm.open("x.h5")


@pytest.mark.parametrize("shape", [None, (30, 2, 2), (120,)], ids=["sparse", "three dimensions", "one dimension"])
def test_a_table_beside_the_main_array_needs_a_key(shape):
    with h5py.File("x.h5", "w") as file:
        file["time_bounds"] = VALUES[:, :2]
        if shape is None:
            save_sparse(file, "main")
        else:
            file["main"] = VALUES.reshape(shape)
    with pytest.raises(ValueError, match="main array may be 'main'.*key='time_bounds'"):
        mm.open("x.h5")
    assert mm.open("x.h5", key="time_bounds").shape == (30, 2)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("maxshape", [(1000, None), (None, None), (1000, 12), (None, 12)])
def test_each_chunk_index_of_the_latest_format(maxshape, compression):
    with h5py.File("x.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=VALUES, chunks=(7, 4), maxshape=maxshape, compression=compression)
    assert_array_equal(mm.open("x.h5")[::-1], VALUES[::-1])
    if compression:
        mm.verify("x.h5")


@pytest.fixture(params=["offsets without the user block", "no list of chunks"])
def old_hdf5(request, monkeypatch):
    """Datasets behave as those of HDF5 before 1.14.4, or before 1.10.10."""

    class OldId:
        def __init__(self, dataset):
            self._real = dataset._id

        def __getattr__(self, name):
            if name != "chunk_iter":
                return getattr(self._real, name)
            if request.param == "no list of chunks":
                raise AttributeError(name)
            block = h5py.h5i.get_file_id(self._real).get_create_plist().get_userblock()
            return lambda note: self._real.chunk_iter(
                lambda chunk: note(chunk._replace(byte_offset=chunk.byte_offset - block))
            )

    def id_for(dataset):
        is_ours = "mmapmatrix._store" in sys._getframe(1).f_globals["__name__"]  # h5py needs the real one
        return OldId(dataset) if is_ours else dataset._id

    forget = hdf5._offsets_count_user_block.cache_clear
    monkeypatch.setattr(h5py.Dataset, "id", property(id_for))
    forget()
    yield
    forget()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_user_block_with_an_old_hdf5(compression, old_hdf5):
    values = np.arange(80_000, dtype=np.float32).reshape(-1, 4)
    with h5py.File("x.h5", "w", userblock_size=1024) as file:
        file.create_dataset("x", data=values, chunks=(8000, 4), compression=compression)
    assert_array_equal(mm.open("x.h5")[:], values)
