"""Reading .npy files, with the .meta beside them."""

from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from mmapmatrix._base import Array, DType, counted
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.names import already_resolved, real_path
from mmapmatrix._io.paths import find_pending_meta, meta_path
from mmapmatrix._store.metadata import NewerFormat, StoredMetadata, checksum, read_meta_file
from mmapmatrix._store.store import ArrayStore, Checklist, Store, require_matrix
from mmapmatrix.errors import FormatError

_LAG_NS = 2 * 10**9  # how much newer than its .meta an unchanged .npy may be, as FAT counts in such steps
_SAMPLE_PIECES = 16
_SAMPLE_PIECE_BYTES = 4096


def open_file(file: MappedFile, key: str | None, in_order: bool) -> Store:
    store = open_bare(file, key, in_order)
    array = store.array
    try:
        stored = read_meta_of(file)
        if stored and not (_fits(stored, array) and stored.sample_checksum == sample_checksum(array)):
            raise FormatError(
                f"{meta_path(file.path)} belongs to other data, or the data is damaged (verify tells which rows)"
            )
    except NewerFormat:
        raise
    except (FormatError, OSError) as error:
        raise FormatError(
            f"{error}. To read the values anyway, without names, categories or side columns, move the .meta away, "
            "or use numpy.load with mmap_mode='r'"
        ) from error
    if stored:
        apart = sum(values.nbytes for arrays in stored.unchecked.values() for values, _ in arrays)
        may_be_edited = file.identity.modified_ns > stored.file.modified_ns + _LAG_NS
        moments = None if may_be_edited else stored.metadata.moments
        store.stored, store.metadata = stored, replace(stored.metadata, bytes_apart=apart, moments=moments)
        if stored.metadata.sides:  # these alone stay mapped
            store.files = (replace(file.identity, meta=stored.file),)
    return store


def open_bare(file: MappedFile, key: str | None, in_order: bool) -> ArrayStore:
    return ArrayStore(map_npy(file), file, "npy")


def checklist(file: MappedFile, key: str | None, advance: Callable[[float], object]) -> Checklist:
    # This skips `open`'s sample checksum, for which a flipped byte would make the .meta look like another file's.
    array, stored = map_npy(file), read_meta_of(file)
    if stored is None:
        return Checklist(has_checksums=False)
    if not _fits(stored, array):
        order = "" if array.flags.c_contiguous else " in Fortran order"
        raise FormatError(
            f"{file.path} is {array.shape} {array.dtype}{order}, but its .meta describes {stored.shape} "
            f"{stored.dtype}: either the header is damaged, or the .meta belongs to other data and should go"
        )
    return Checklist(True, ArrayStore(array, file, "npy"), stored)


def _fits(stored: StoredMetadata, array: Array) -> bool:
    return (stored.shape, stored.dtype) == (array.shape, array.dtype) and array.flags.c_contiguous


def map_npy(file: MappedFile) -> Array:
    """The array of a .npy, which must end where the file does."""
    stream: Any = file.reader()
    shape, fortran, dtype = read_header(stream, file.path)
    array = file.array(stream.tell(), shape, dtype, fortran)
    extra = len(file.bytes) - stream.tell() - array.nbytes
    if extra:
        raise FormatError(
            f"{file.path} has {counted(extra, 'byte')} after the {shape} array that its header describes: the header "
            "is damaged, or more was appended; save each array in a file of its own, and open them together"
        )
    return array


def read_header(stream: IO[bytes], where: str) -> tuple[tuple[int, ...], bool, DType]:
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
    # The file's size bounds the shape only where there are values.
    if any(type(extent) is not int or extent < 0 for extent in shape) or (0 in shape and max(shape) > 1 << 24):
        raise FormatError(f"{where} has a damaged .npy header: no array has the shape {shape}")
    return shape, fortran, dtype


def read_meta_of(file: MappedFile) -> StoredMetadata | None:
    """The .meta that stands beside a .npy, whether or not it fits."""
    real = real_path(already_resolved(file.path))
    # A writer puts the .meta beside a link's target; a store of links (git-annex, DVC) has it beside the link.
    pending = find_pending_meta(real, file.identity.inode, file.identity.modified_ns)
    for path in dict.fromkeys(filter(None, (pending, meta_path(real), meta_path(file.path)))):
        try:
            meta = MappedFile.open(already_resolved(path))
        except (FileNotFoundError, NotADirectoryError):
            continue
        return read_meta_file(meta)
    return None


def sample_checksum(array: Array) -> int:
    """A checksum of 16 evenly spread pieces of a row-major array, the first and last bytes among them."""
    data = array.reshape(-1).view(np.uint8)
    last_start = len(data) - _SAMPLE_PIECE_BYTES
    if len(data) <= _SAMPLE_PIECES * _SAMPLE_PIECE_BYTES:
        return checksum(data)
    starts = [last_start * piece // (_SAMPLE_PIECES - 1) for piece in range(_SAMPLE_PIECES)]
    return checksum(np.concatenate([data[start : start + _SAMPLE_PIECE_BYTES] for start in starts]))
