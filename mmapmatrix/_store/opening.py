"""Choosing the store for a file, by what is in it."""

from mmapmatrix._store import npy
from mmapmatrix._store.contract import Store
from mmapmatrix._store.hdf5 import open_dataset
from mmapmatrix._store.hdf5_dataset import is_hdf5
from mmapmatrix._store.mapping import FileIdentity, MappedFile
from mmapmatrix.errors import FormatError

_ATTEMPTS = 5


def open_store(path: str, key: str | None = None) -> Store:
    for _ in range(_ATTEMPTS):
        file = MappedFile.open(path)
        store = _store_for(file, key)
        # Had it been replaced meanwhile, the .meta that we read could be its successor's.
        if FileIdentity.of(file.path).inode == file.identity.inode:
            return store
    raise FormatError(f"{path} is replaced again and again while it is being opened")


def _store_for(file: MappedFile, key: str | None) -> Store:
    if file.bytes[: len(npy.MAGIC)].tobytes() == npy.MAGIC:
        if key is not None:
            raise ValueError(f"{file.path} holds one array, so key has no meaning for it")
        return npy.NpyStore(file)
    if is_hdf5(file):
        return open_dataset(file, key)
    raise FormatError(f"{file.path} is neither .npy nor HDF5; convert a table of text first")
