"""The bytes of a file, a pipe or a URL as UTF-8, unpacked on the way."""

import codecs
import contextlib
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from mmapmatrix._base import listed, system
from mmapmatrix._io import remote
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._io.formats import FormatKind, format_by_start
from mmapmatrix._io.names import STANDARD_INPUT, is_url, source_name
from mmapmatrix._io.paths import standard_input
from mmapmatrix.errors import ParseError

_PIECE_BYTES = 1 << 18


class ByteStream:
    """The text of a source, read once from start to end. `done` counts stored bytes. A pipe has no `identity`."""

    def __init__(self, path: str, encoding: str = "utf-8") -> None:
        self.name = source_name(path)
        self._path = path
        self._closing = contextlib.ExitStack()
        self._stored = _Stored(self._open(path))
        try:
            self.identity = self._identify()
            archive = format_by_start(self._stored.peek(16), FormatKind.ARCHIVE)
            self.archive = archive.name if archive else None
            self._reader: Any = self._stored
            with self._archive_errors():
                if self.archive:
                    self._reader = self._closing.enter_context(self._unpacked())
            if encoding != "utf-8":
                self._reader = _Recoded(self._reader, encoding, self.name)
        except BaseException:
            self.close()
            raise

    @property
    def done(self) -> int:
        return self._stored.position

    @property
    def is_plain_file(self) -> bool:
        """Whether a place in the text is the same place in a file that can be read again."""
        return self._reader is self._stored and self.identity is not None

    @property
    def has_ranges(self) -> bool:
        """Whether any thread may call `fill_from`."""
        file = self._stored.file
        return self.is_plain_file and (not isinstance(file, remote.RemoteFile) or file.has_ranges)

    def fill_from(self, start: int, buffer: memoryview) -> None:
        """Fill the buffer from this offset, with bytes that the file had when it was opened."""
        file = self._stored.file
        while buffer:
            is_remote = isinstance(file, remote.RemoteFile)
            if not (
                count := file.read_at(buffer, start) if is_remote else system.read_at(file.fileno(), buffer, start)
            ):
                raise changed_while_read(self.name)
            buffer, start = buffer[count:], start + count

    def fill(self, buffer: memoryview) -> int:
        """Read as much as fits, and less only at the end."""
        filled = 0
        with self._archive_errors():
            while filled < len(buffer) and (count := self._reader.readinto(buffer[filled:])):
                filled += count
        return filled

    def skip(self, count: int) -> None:
        if self.is_plain_file:
            self._stored.seek(count, os.SEEK_CUR)
            return
        scratch = memoryview(bytearray(_PIECE_BYTES))
        while count and (filled := self.fill(scratch[:count])):
            count -= filled

    def refuse_if_changed(self) -> None:
        if self._identify() != self.identity:
            raise changed_while_read(self.name)

    def close(self) -> None:
        self._closing.close()

    def _open(self, path: str) -> Any:
        if path == STANDARD_INPUT:
            return standard_input()
        return self._closing.enter_context(remote.RemoteFile(path) if is_url(path) else io.FileIO(path))

    def _identify(self) -> FileIdentity | None:
        file = self._stored.file
        if isinstance(file, remote.RemoteFile):
            return file.identity
        status = os.fstat(file.fileno()) if isinstance(file, io.FileIO) else None
        return FileIdentity.of(self._path, status) if status and stat.S_ISREG(status.st_mode) else None

    def _unpacked(self) -> Any:
        if self.archive == "gzip":
            # `_GzipReader` is the private reader inside IGzipFile, which is why pyproject.toml bounds isal. IGzipFile
            # would copy all the text once more, with the GIL held. IgzipDecompressor, which `_Members` could take,
            # fails where a read ends inside a header that has both a name and an extra field.
            from isal.isal_zlib import _GzipReader

            return contextlib.nullcontext(_GzipReader(self._stored, 2 * _PIECE_BYTES))
        if self.archive == "zip":
            return self._only_member()
        return _Members(self._stored, _decompressor(self.archive))

    def _only_member(self) -> Any:
        import zipfile

        if self.identity is None:
            raise ParseError(f"{self.name} is a zip archive, which cannot be read from a pipe", self.name)
        archive = self._closing.enter_context(zipfile.ZipFile(self._stored))
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
        if "[Content_Types].xml" in names or "content.xml" in names:
            kind = "an Excel workbook (.xlsx)" if "content.xml" not in names else "a spreadsheet (.ods)"
            raise ParseError(f"{self.name} is {kind}, not text; save the sheet as CSV", self.name)
        tables = [name for name in names if not re.search(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$", name)]
        if len(tables) != 1:
            held = f"{listed(tables)}; unpack it, and convert the ones that you want" if tables else "no table"
            raise ParseError(f"{self.name} is a zip archive that holds {held}", self.name)
        return archive.open(tables[0])

    @contextlib.contextmanager
    def _archive_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each library has errors of its own
            is_ours = isinstance(error, ParseError | MemoryError | ImportError) or error is self._stored.failure
            if is_ours or not self.archive:
                raise
            fault = "is cut off" if isinstance(error, EOFError) else f"is cut off or damaged ({error})"
            raise ParseError(f"the {self.archive} archive {self.name} {fault}; get it again", self.name) from error


def _decompressor(archive: str | None) -> Callable[[], Any]:
    if archive == "bzip2":
        import bz2

        return bz2.BZ2Decompressor
    if archive == "xz":
        import lzma

        return lzma.LZMADecompressor
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


class _Stored(io.RawIOBase):
    """The stored bytes, counted, with a way to peek at the first few even in a pipe."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.position = 0
        self.failure: OSError | None = None
        self._peeked = b""

    def peek(self, count: int) -> bytes:
        while len(self._peeked) < count and (more := self.file.read(count - len(self._peeked))):
            self._peeked += more
        return self._peeked

    def readinto(self, buffer: Any) -> int:
        count = min(len(self._peeked), len(buffer))
        buffer[:count], self._peeked = self._peeked[:count], self._peeked[count:]
        try:
            rest = self.file.readinto(memoryview(buffer)[count:])
        except OSError as error:
            self.failure = error
            raise
        if rest is None:  # a read that would block must not pass for the end of the data
            raise BlockingIOError("the source is a non-blocking pipe; pass it through cat")
        self.position += count + rest
        return int(count + rest)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        ahead, self._peeked = len(self._peeked), b""
        self.position = self.file.seek(offset - ahead * (whence == os.SEEK_CUR), whence)
        return int(self.position)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self.file.seekable())


class _Members(io.RawIOBase):
    """The members of an archive, one after another. The libraries' readers take a damaged later member for the end."""

    def __init__(self, stored: _Stored, decompressor: Callable[[], Any]) -> None:
        self._stored = stored
        self._new_member = decompressor
        self._member = decompressor()

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._member.eof:
                packed = self._member.unused_data.lstrip(b"\0")
                while not packed and (more := self._stored.read(_PIECE_BYTES)):
                    packed = more.lstrip(b"\0")
                if not packed:
                    return 0
                self._member = self._new_member()
            elif self._member.needs_input and not (packed := self._stored.read(_PIECE_BYTES)):
                raise EOFError
            if text := self._member.decompress(packed, len(buffer)):
                buffer[: len(text)] = text
                return len(text)


class _Recoded(io.RawIOBase):
    def __init__(self, reader: Any, encoding: str, name: str) -> None:
        pieces = iter(lambda: reader.read(_PIECE_BYTES), b"")
        self._texts = codecs.iterdecode(pieces, encoding)
        self._ready = memoryview(b"")
        self._encoding = encoding
        self._name = name

    def readinto(self, buffer: Any) -> int:
        try:
            self._ready = self._ready or memoryview(next(self._texts, "").encode())
        except UnicodeError as error:
            message = f"{self._name} is not {self._encoding} text ({error}); pass its true encoding"
            raise ParseError(message, self._name) from None
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count
