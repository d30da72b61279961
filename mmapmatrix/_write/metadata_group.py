"""Writing the HDF5 group of a matrix's names, labels, statistics and checksums."""

import json
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType
from mmapmatrix._store import metadata as stored
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._write.hdf5_file import Hdf5Output
from mmapmatrix._write.label_spool import LabelSpool
from mmapmatrix._write.spooled_array import SettledArray, SpooledArray

_HARMLESS_PADDING_BYTES = 1 << 20
_HARMLESS_GROWTH = 8


def write_metadata(
    output: Hdf5Output,
    metadata: Metadata,
    shape: tuple[int, int],
    dtype: DType,
    labels: LabelSpool,
    threads: int,
    sample_checksum: int | None = None,
) -> None:
    """Add the group that `_store/metadata.py` reads."""
    assert metadata.columns is not None
    assert metadata.moments is not None
    assert metadata.checksums is not None
    version, names = _stored_names(metadata.columns)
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
        **names,
        "moments": metadata.moments.table,
        "checksums": metadata.checksums,
    }
    with output.editing() as file:
        group = file.create_group(stored.GROUP)
        group.attrs["format_version"] = version
    for name, spooled in labels.arrays.items():  # first, as the file may have been built around one
        _store_spooled(spooled, output, group, name, threads)
    with output.editing():
        for name, values in arrays.items():
            group.create_dataset(name, data=values).attrs["xxh3"] = np.uint64(checksum(values))


def _store_spooled(spooled: SpooledArray, output: Hdf5Output, group: Any, name: str, threads: int) -> None:
    with output.editing():
        dataset, address = output.reserve_dataset(group, name, len(spooled), spooled.dtype)
    if isinstance(spooled, SettledArray) and spooled.file is output.bytes:
        if address != spooled.headroom:
            raise RuntimeError("this version of HDF5 does not align a dataset as it is asked to")
        digest = spooled.checksum()
    else:
        digest = spooled.copy_to(output.bytes, address, threads)
    with output.editing():
        dataset.attrs["xxh3"] = np.uint64(digest)


def _stored_names(columns: tuple[str, ...]) -> tuple[int, dict[str, Array]]:
    """The format's version and datasets. Version 1 pads each name to the longest, so one long name can cost much."""
    import h5py

    text = np.frombuffer("\0".join([*columns, ""]).encode(), np.uint8)  # no name has a NUL
    is_end = text == 0
    text, ends = text[~is_end], np.flatnonzero(is_end) - np.arange(len(columns))
    lengths = np.diff(ends, prepend=0)
    if lengths.max() * len(columns) > _HARMLESS_GROWTH * (ends[-1] + ends.nbytes) + _HARMLESS_PADDING_BYTES:
        return 2, {"column_text": text, "column_ends": ends}
    padded = np.zeros((len(columns), max(lengths.max(), 1)), np.uint8)
    padded[np.arange(padded.shape[1]) < lengths[:, np.newaxis]] = text
    return 1, {"columns": padded.view(h5py.string_dtype("utf-8", padded.shape[1]))[:, 0]}
