"""Reading one array of an .npz: mapped where it is stored plainly, inflated where it is compressed."""

import copy
import io
import math
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, byte_size, cached_property, config, listed, quoted
from mmapmatrix._io.files import MappedFile
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.npy import read_header
from mmapmatrix._store.store import ArrayStore, Checklist, Store
from mmapmatrix.errors import FormatError

# A zip member's local header, which ends with the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")
_PIECE_BYTES = 1 << 20


def open_file(file: MappedFile, key: str | None, in_order: bool) -> Store:
    """The store for one array.

    `in_order` promises one pass over the rows, which a compressed array of any size can serve.
    """
    member = Member(file, key)
    if member.entry.compress_type == zipfile.ZIP_STORED:
        return PlainMemberStore(member)
    if member.entry.file_size <= config().cache_bytes:
        return CompressedMemberStore(member)
    can_stream = member.entry.compress_type == zipfile.ZIP_DEFLATED and not member.fortran
    if in_order and can_stream:
        return StreamedMemberStore(member)
    raise FormatError(
        f"{member.where} is compressed, and at {byte_size(member.entry.file_size)} too large to keep inflated "
        f"(the limit is {byte_size(config().cache_bytes)}); "
        + ("convert it to .npy, or " if can_stream else "")
        + f"unzip it and open {quoted(member.entry.filename)}"
    )


def checklist(file: MappedFile, key: str | None, advance: Callable[[float], object]) -> Checklist:
    """Check the members' CRCs here and now, since that covers every member and not just one matrix."""
    wanted = None if key is None else Member(file, key).entry.filename
    with open_zip(file) as archive:
        entries = [entry for entry in archive.infolist() if wanted in (None, entry.filename)]
        done, total = 0, sum(entry.file_size for entry in entries)
        for entry in entries:
            with archive.open(entry) as stream:  # it checks the CRC at the end
                while piece := stream.read(_PIECE_BYTES):
                    done += len(piece)
                    advance(done / total)
    return Checklist(has_checksums=True)


@contextmanager
def open_zip(file: MappedFile) -> Iterator[zipfile.ZipFile]:
    """`file` through zipfile, with whatever that raises turned into a FormatError."""
    stream: Any = file.reader()
    try:
        with zipfile.ZipFile(stream) as archive:
            yield archive
    except (FormatError, MemoryError):
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise FormatError(f"{file.path} is cut off or damaged: {error or type(error).__name__}") from error


class Member:
    """What the archive and the .npy header say of one array."""

    def __init__(self, file: MappedFile, key: str | None) -> None:
        self.file = file
        with open_zip(file) as archive:
            entries = {e.filename.removesuffix(".npy"): e for e in archive.infolist() if e.filename.endswith(".npy")}
        if not entries:
            raise FormatError(f"{file.path} is a zip archive with no .npy in it; convert a table of text first")
        if key is None and len(entries) > 1:
            raise ValueError(f"{file.path} has several arrays; choose one of {listed(list(entries))} with key")
        self.key = next(iter(entries)) if key is None else key if key in entries else key.removesuffix(".npy")
        if self.key not in entries:
            raise KeyError(f"{file.path} has no array {quoted(self.key)}; it has {listed(list(entries))}")
        self.entry = entries[self.key]
        self.where = f"{file.path} ({quoted(self.key)})"
        with open_zip(file) as archive, archive.open(self.entry) as stream:
            self.shape, self.fortran, self.dtype = read_header(stream, self.where)
            self.header_bytes = stream.tell()
            name_and_extra = _LOCAL_HEADER.unpack_from(file.bytes.data, self.entry.header_offset)
        self.start: int = self.entry.header_offset + _LOCAL_HEADER.size + sum(name_and_extra)
        size = self.header_bytes + math.prod(self.shape) * self.dtype.itemsize
        if size != self.entry.file_size:
            raise FormatError(
                f"{self.where} is damaged: it has {self.entry.file_size:,} bytes, but its header calls for {size:,}"
            )


class PlainMemberStore(ArrayStore):
    def __init__(self, member: Member) -> None:
        # A zip aligns nothing, so the array may start at any byte.
        array = member.file.array(member.start + member.header_bytes, member.shape, member.dtype, member.fortran)
        super().__init__(array, member.file, "npz", key=member.key)
        self.member = member

    def is_sound(self) -> bool:
        """Whether the array has its CRC."""
        from isal import isal_zlib

        member, crc = self.member, 0
        data = member.file.bytes[member.start :][: member.entry.file_size]
        for start in range(0, len(data), _PIECE_BYTES):
            crc = isal_zlib.crc32(data[start : start + _PIECE_BYTES].data, crc)
        return crc == member.entry.CRC


class _MemberStore(ChunkedStore):
    format = "npz, compressed"

    def __init__(self, member: Member) -> None:
        super().__init__()
        self.member, self.key = member, member.key
        self.shape = (member.shape[0], math.prod(member.shape[1:]))
        self.dtype = member.dtype.newbyteorder("=")
        self.metadata = Metadata()
        self.files = (member.file.identity,)


class CompressedMemberStore(_MemberStore):
    """A compressed array as one chunk, as a deflate stream is read from its start.

    Its CRC is checked before any row.
    """

    @cached_property
    def chunk_starts(self) -> Indices:
        return np.unique([0, self.shape[0]])

    def decode(self, chunk: int) -> Array:
        member = self.member
        raw = np.empty(member.entry.file_size - member.header_bytes, np.uint8)
        with open_zip(member.file) as archive, archive.open(member.entry) as stream:
            stream.read(member.header_bytes)
            for start in range(0, len(raw), _PIECE_BYTES):
                raw.data[start : start + _PIECE_BYTES] = stream.read(_PIECE_BYTES)
        rows = raw.view(member.dtype).reshape(self.shape, order="F" if member.fortran else "C")
        return np.ascontiguousarray(rows, self.dtype)


class StreamedMemberStore(_MemberStore):
    """A large compressed array, for one pass over its rows. The CRC is checked with the last chunk.

    The inflater's state at the start of each chunk is kept, so threads may ask a little out of order.
    """

    def __init__(self, member: Member) -> None:
        super().__init__(member)
        self._lock = threading.Lock()
        first = _Inflater(member)
        first.read(member.header_bytes)
        self._inflaters = [first]
        self._latest: tuple[int, bytes] = (-1, b"")

    @cached_property
    def chunk_starts(self) -> Indices:
        step = max(config().npz_chunk_bytes // self.row_bytes, 1)
        return np.append(np.arange(0, self.shape[0], step), self.shape[0])

    def decode(self, chunk: int) -> Array:
        with self._lock:
            for at in range(min(chunk, len(self._inflaters) - 1), chunk + 1):
                if self._latest[0] != at:  # else another thread has just inflated it
                    inflater = self._inflaters[at].copy()
                    rows = int(self.chunk_starts[at + 1] - self.chunk_starts[at])
                    self._latest = at, inflater.read(rows * self.row_bytes)
                    self._inflaters[at + 1 : at + 2] = [inflater]
            raw = self._latest[1]
        return np.frombuffer(raw, self.member.dtype).reshape(-1, self.shape[1]).astype(self.dtype)


class _Inflater:
    """A place in a deflated member. Unlike zipfile's reader, it can be copied."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._state = zlib.decompressobj(-zlib.MAX_WBITS)
        self._packed = member.file.bytes[member.start :][: member.entry.compress_size]
        self._left = member.entry.file_size
        self._crc = 0

    def copy(self) -> "_Inflater":
        twin = copy.copy(self)
        twin._state = self._state.copy()
        return twin

    def read(self, size: int) -> bytes:
        out = io.BytesIO()
        while out.tell() < size:
            piece = self._packed[: 64 << 10]
            try:
                made = out.write(self._state.decompress(piece.data, size - out.tell()))
            except zlib.error as error:
                raise FormatError(f"{self._member.where} is damaged: {error}") from error
            if out.tell() < size and (self._state.eof or not (made or len(piece))):
                raise FormatError(f"{self._member.where} is cut off or damaged: its data ends early")
            self._packed = self._packed[len(piece) - len(self._state.unconsumed_tail) :]
        raw = out.getvalue()
        self._crc, self._left = zlib.crc32(raw, self._crc), self._left - size
        if not self._left and self._crc != self._member.entry.CRC:
            raise FormatError(f"{self._member.where} is damaged: its CRC is wrong")
        return raw
