"""A name for a store's contents, for Dask."""

import pickle
from typing import Any

from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.contract import Store
from mmapmatrix._store.csv import CsvStore


def store_token(store: Store) -> Any:
    """Equal for two opens of the same unchanged data, and different for any other."""
    if isinstance(store, ConcatStore):
        return tuple(map(store_token, store.parts))
    if isinstance(store, CsvStore):  # its pickle holds state that reading changes
        return repr((store.files, store.dtype, store.metadata.provenance, store.metadata.categories))
    return pickle.dumps(store)  # the file's identity, and which array in it
