"""Reading .npy files, with the .meta beside them."""

import os
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from mmapmatrix._messages import notify
from mmapmatrix._store.contract import ArrayStore, require_matrix
from mmapmatrix._store.mapping import FileIdentity, MappedFile
from mmapmatrix._store.metadata import (
    Metadata,
    NewerFormat,
    StoredMetadata,
    checksum,
    open_hdf5,
    read_metadata,
)
from mmapmatrix._store.publish import meta_path, pending_meta_path
from mmapmatrix.errors import FormatError

MAGIC = npy_format.MAGIC_PREFIX
_SAMPLE_PIECES = 16
_SAMPLE_PIECE_BYTES = 4096


class NpyStore(ArrayStore):
    format = "npy"

    def __init__(self, file: MappedFile, quiet: bool = False) -> None:
        super().__init__(map_npy(file))
        self.files = (file.identity,)
        self.metadata = Metadata()
        try:
            stored = read_meta_of(file)
            if stored and not self._is_described_by(stored):
                raise FormatError(f"{meta_path(file.path)} belongs to other data")
        except NewerFormat:
            raise
        except (FormatError, OSError) as error:
            if not quiet:
                notify(f"{error}; it is ignored, so there are no column names, labels or stored statistics")
        else:
            self.metadata = stored.metadata if stored else self.metadata

    def _is_described_by(self, stored: StoredMetadata) -> bool:
        return (
            (stored.shape, stored.dtype) == (self.shape, self.array.dtype)
            and self.array.flags.c_contiguous
            and stored.sample_checksum == sample_checksum(self.array)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self.files


def _reopen(identity: FileIdentity) -> NpyStore:
    return NpyStore(MappedFile.reopen(identity), quiet=True)


def map_npy(file: MappedFile, offset: int = 0) -> NDArray[Any]:
    """The array whose .npy header starts at `offset`."""
    stream: Any = file.reader()
    stream.seek(offset)
    shape, fortran, dtype = read_header(stream, file.path)
    return file.array(stream.tell(), shape, dtype, fortran)


def read_header(stream: IO[bytes], where: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, Fortran order and dtype of a table of numbers."""
    try:
        version = npy_format.read_magic(stream)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"unknown version {version}")
        # Version 3 is version 2 in UTF-8, which matters only to the field names that we refuse.
        read = npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(stream)
    except Exception as error:  # NumPy lets through whatever its tokenizer and literal_eval raise
        raise FormatError(f"{where} has a damaged .npy header: {error}") from error
    require_matrix(where, shape, dtype)
    return shape, fortran, dtype


def read_meta_of(file: MappedFile) -> StoredMetadata | None:
    """The .meta that stands beside a .npy, whether or not it fits."""
    real_path = os.path.realpath(file.path)
    for path in (
        pending_meta_path(real_path, file.identity.inode),
        meta_path(file.path),
        meta_path(real_path),
    ):
        try:
            meta = MappedFile.open(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        with open_hdf5(meta) as opened:
            return read_metadata(opened, meta)
    return None


def sample_checksum(array: NDArray[Any]) -> int:
    """A checksum of 16 evenly spread pieces of a row-major array, the first and last bytes among them."""
    data = array.reshape(-1).view(np.uint8)
    last_start = len(data) - _SAMPLE_PIECE_BYTES
    if len(data) <= _SAMPLE_PIECES * _SAMPLE_PIECE_BYTES:
        return checksum(data)
    starts = [last_start * piece // (_SAMPLE_PIECES - 1) for piece in range(_SAMPLE_PIECES)]
    return checksum(np.concatenate([data[start : start + _SAMPLE_PIECE_BYTES] for start in starts]))
