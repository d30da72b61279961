"""Writing what `_store/metadata.py` reads."""

import json
from typing import Any

import numpy as np
import xxhash

from mmapmatrix._store import metadata as stored
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._write.label_spool import LabelSpool


def write_metadata(
    file: Any,
    metadata: Metadata,
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    labels: LabelSpool,
    sample_checksum: int | None = None,
) -> None:
    """Add the group to an open h5py file."""
    import h5py

    assert metadata.columns is not None
    assert metadata.moments is not None
    assert metadata.checksums is not None
    group = file.create_group(stored.GROUP)
    group.attrs["format_version"] = stored.FORMAT_VERSION
    names = np.array([name.encode() for name in metadata.columns], "S")
    description = {
        "shape": shape,
        "dtype": dtype.str,
        "sample_checksum": sample_checksum,
        "index": None if labels.dtype is None else {"name": metadata.index_name, "dtype": labels.dtype.str},
        "categories": dict(metadata.categories),
        "provenance": dict(metadata.provenance),
    }
    arrays = {
        "description": np.array([json.dumps(description).encode()]),
        "columns": names.astype(h5py.string_dtype("utf-8", names.itemsize)),
        "moments": metadata.moments.table,
        "checksums": metadata.checksums,
    }
    for name, array in arrays.items():
        group.create_dataset(name, data=array).attrs["xxh3"] = np.uint64(checksum(array))
    for name, spooled in labels.arrays.items():
        dataset = group.create_dataset(name, (len(spooled),), spooled.dtype)
        digest, position = xxhash.xxh3_64(), 0
        for piece in spooled.pieces():
            dataset[position : position + len(piece)] = piece
            digest.update(piece.data)
            position += len(piece)
        dataset.attrs["xxh3"] = np.uint64(digest.intdigest())
