"""HDF5 files whose values, layout or choice of dataset need more than a plain read."""

import re
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._store import hdf5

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
def test_packed_values_get_a_warning_whose_advice_works(values, attributes, expected):
    save("x.nc", values, **attributes)
    for read in (mm.open, lambda path: mm.convert(path, "raw.npy")):
        with pytest.warns(mm.MatrixWarning, match=next(iter(attributes))) as warnings:
            assert_array_equal(read("x.nc")[:], values)
    advice = re.search("run (.*)", str(warnings[0].message))[1]
    assert_allclose(eval(advice, {"mmapmatrix": mm, "np": np})[:], expected, rtol=1e-12)


def test_attributes_that_change_nothing_get_no_warning():
    save("x.nc", VALUES, scale_factor=1.0, add_offset=0, _FillValue=np.nan, missing_value="none")
    assert_array_equal(mm.open("x.nc")[:], VALUES)


def test_files_that_are_packed_differently_are_told_apart():
    save("a.nc", scale_factor=2)
    save("b.nc", scale_factor=3)
    with pytest.warns(mm.MatrixWarning, match=r"b\.nc is packed otherwise"):
        mm.convert("*.nc", "x.npy", transform=lambda x: x * 2.0)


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


@pytest.mark.parametrize("is_sparse", [True, False], ids=["sparse", "three dimensions"])
def test_a_table_beside_the_main_array_gets_a_warning(is_sparse):
    with h5py.File("x.h5", "w") as file:
        file["time_bounds"] = VALUES[:, :2]
        if is_sparse:
            save_sparse(file, "main")
        else:
            file["main"] = VALUES.reshape(30, 2, 2)
    with pytest.warns(mm.MatrixWarning, match="time_bounds.*and not 'main'"):
        assert mm.open("x.h5").shape == (30, 2)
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
