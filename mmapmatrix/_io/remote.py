"""Objects behind fsspec URLs, read so that a dropped connection never shortens or mixes them."""

import re
import time
from typing import Any

from mmapmatrix._base import require, tuning
from mmapmatrix._io.identity import FileIdentity
from mmapmatrix._io.seekable import SeekableStream

_VERSION_FIELDS = (
    "ETag", "etag", "VersionId", "generation", "md5Hash", "Content-MD5", "Digest",
    "LastModified", "Last-Modified", "last_modified", "updated", "mtime", "created",
)  # fmt: skip
_LASTING_ERRORS = (FileNotFoundError, PermissionError, IsADirectoryError)


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """`url` for messages and records: with no password, and no query, which may be a signature."""
    url = re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", url)
    return url.partition("?")[0] if is_web(url) else url


def kind_of(url: str) -> str | None:
    """'file', 'directory', or None where there is nothing."""
    system, path = _locate(url)
    try:
        return str(system.info(path)["type"])
    except FileNotFoundError:
        return None


def files_matching(pattern: str) -> list[str]:
    """The URLs of the files that a glob matches."""
    system, path = _locate(pattern)
    first, *chained = pattern.split("::")
    # fsspec's paths lack the scheme, and for some schemes the host.
    root = re.split(r"[*?\[]", path)[0].lstrip("/")
    literal = re.split(r"[*?\[]", first)[0]
    prefix = literal.removesuffix(root) if literal.endswith(root) else None
    found = [name for name, about in system.glob(path, detail=True).items() if about["type"] != "directory"]
    urls = [prefix + name.lstrip("/") if prefix else system.unstrip_protocol(name) for name in found]
    return ["::".join([url, *chained]) for url in urls]


def _locate(url: str) -> tuple[Any, str]:
    try:
        system, path = require("fsspec", "remote").core.url_to_fs(url)
    except ModuleNotFoundError:
        raise
    except ImportError as error:  # fsspec's message names the package for this scheme
        raise ModuleNotFoundError(f"cannot read {without_secrets(url)}: {error}") from error
    system.invalidate_cache()  # a listing from earlier in this process may lack newer files
    return system, path


class RemoteFile(SeekableStream):
    """A readable, seekable stream of one version of an object.

    A read gives all that was asked for, short of the object's end. A failed request is made again
    a few times, and then is an OSError. So is any change to the object while it is read.
    """

    def __init__(self, url: str) -> None:
        self.name = without_secrets(url)
        self._system, self._path = _locate(url)
        self._buffer = memoryview(b"")
        self._buffer_start = 0
        self.identity: FileIdentity = self._retrying(self._describe)
        self.size = self.identity.size
        if self.size < 0:
            raise OSError(
                f"{self.name} does not say how long it is, so a cut-off copy would pass for whole; "
                "download it first"
            )

    def readall(self) -> bytes:
        return self.read(max(self.size - self._position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        target, filled = memoryview(buffer).cast("B"), 0
        while filled < len(target) and self._position < self.size:
            if not 0 <= self._position - self._buffer_start < len(self._buffer):
                self._load(len(target) - filled)
            piece = self._buffer[self._position - self._buffer_start :][: len(target) - filled]
            target[filled : filled + len(piece)] = piece
            filled += len(piece)
            self._position += len(piece)
        return filled

    def _load(self, needed: int) -> None:
        # Requests grow while reading is sequential, so that reading only the start or the end is cheap.
        is_sequential = self._position == self._buffer_start + len(self._buffer)
        ahead = max(4 * len(self._buffer) if is_sequential else 0, tuning.FIRST_REQUEST_BYTES, needed)
        ahead = min(ahead, tuning.LARGEST_REQUEST_BYTES)
        start, stop = self._position, min(self._position + ahead, self.size)
        self._buffer, self._buffer_start = memoryview(self._retrying(self._fetch, start, stop)), start

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            data: bytes = self._system.cat_file(self._path, start=start, end=stop)
        finally:
            # Asked afterwards, this also vouches for the bytes that have just come.
            if self._describe() != self.identity:
                raise _Refusal(f"{self.name} changed while it was being read; try again once it is settled")
        if len(data) == self.size > stop - start:
            raise _Refusal(f"the server of {self.name} does not send parts of a file; download it first")
        if len(data) != stop - start:
            raise ConnectionError(f"{len(data):,} bytes came instead of {stop - start:,}")
        return data

    def _describe(self) -> FileIdentity:
        self._system.invalidate_cache()
        about = self._system.info(self._path)
        version = {name: str(about[name]) for name in _VERSION_FIELDS if about.get(name) is not None}
        size = about.get("size")
        return FileIdentity(self.name, 0, -1 if size is None else size, 0, repr(version))

    def _retrying(self, request: Any, *arguments: int) -> Any:
        for pause in (*tuning.RETRY_SECONDS, None):
            try:
                return request(*arguments)
            except _Refusal:
                raise
            except Exception as error:  # each of fsspec's back ends has errors of its own
                # Over HTTP, fsspec reports a failed connection as a missing file.
                cause = error.__cause__
                is_dropped = is_web(self.name) and cause is not None and not hasattr(cause, "status")
                if isinstance(error, _LASTING_ERRORS) and not is_dropped:
                    kind = next(kind for kind in _LASTING_ERRORS if isinstance(error, kind))
                    reason = "it is not there" if kind is FileNotFoundError else str(error)
                    raise kind(f"cannot read {self.name}: {reason}") from error
                if pause is None:
                    raise OSError(
                        f"cannot read {self.name} at byte {self._position:,}, "
                        f"after {len(tuning.RETRY_SECONDS) + 1} tries: {cause if is_dropped else error}"
                    ) from error
                time.sleep(pause)
        raise AssertionError("the last try returns or raises")


class _Refusal(OSError):
    """Another try would end the same way."""
