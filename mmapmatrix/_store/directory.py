"""The directory at the end of a .meta, by which its datasets are found without HDF5 (see docs/formats.md).

HDF5 takes ten times as long to open a small file as NumPy does, which tells with thousands of parts. The directory
only repeats what HDF5's own structures say, and has a checksum of them, so a file that was edited is read through HDF5.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xxhash

from mmapmatrix._base import Array
from mmapmatrix._io.files import MappedFile

_END = struct.Struct("<QQ8s")  # the length of the JSON, its checksum, and the mark
_MARK = b"mmapdir1"

Reader = Callable[[int, int], Any]
"""Gives so many bytes from an offset."""


class Entry(NamedTuple):
    offset: int
    dtype: str
    shape: tuple[int, ...]
    checksum: int


class Directory(NamedTuple):
    file: MappedFile
    format_version: int
    datasets: Mapping[str, Entry]

    @classmethod
    def of(cls, file: MappedFile) -> Directory | None:
        """A file's directory, if it has one that is still true."""
        data, end = file.bytes.data, len(file.bytes) - _END.size
        length, expected, mark = _END.unpack_from(data, end) if end > 0 else (0, 0, b"")
        start = end - length
        if mark != _MARK or start < 0 or xxhash.xxh3_64_intdigest(data[start:end]) != expected:
            return None
        with suppress(AttributeError, LookupError, TypeError, ValueError):  # HDF5 has the truth in any case
            listed = json.loads(data[start:end].tobytes())
            datasets = {name: Entry(*entry) for name, entry in listed["datasets"].items()}
            if _checksum_around(datasets, start, lambda size, at: data[at : at + size]) == listed["structure"]:
                return cls(file, listed["format_version"], datasets)
        return None

    def has(self, name: str) -> bool:
        return name in self.datasets

    def mapped(self, name: str) -> tuple[Array, int]:
        entry = self.datasets[name]
        return self.file.array(entry.offset, tuple(entry.shape), np.dtype(entry.dtype)), entry.checksum


def directory_for(format_version: int, datasets: Mapping[str, Entry], end: int, read: Reader) -> bytes:
    """What follows an HDF5 file of `end` bytes."""
    listed = {"format_version": format_version, "datasets": datasets}
    text = json.dumps({**listed, "structure": _checksum_around(datasets, end, read)}).encode()
    return text + _END.pack(len(text), xxhash.xxh3_64_intdigest(text), _MARK)


def _checksum_around(datasets: Mapping[str, Entry], end: int, read: Reader) -> int:
    """A checksum of the bytes up to `end` that are in no dataset. Each of those has its own."""
    digest, start = xxhash.xxh3_64(), 0
    for offset, dtype, shape, _ in sorted(datasets.values()):
        if np.dtype(dtype).kind not in "Siuf":
            raise TypeError(f"no dataset has the type {dtype}")
        if size := prod(shape) * np.dtype(dtype).itemsize:
            digest.update(read(offset - start, start))
            start = offset + size
    digest.update(read(end - start, start))
    return digest.intdigest()
