"""Objects behind fsspec URLs, read so that a dropped connection never shortens or mixes them."""

from __future__ import annotations

import hashlib
import os
import re
import tarfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar
from zipfile import BadZipFile

from mmapmatrix._base import config, require
from mmapmatrix._io.files import FileIdentity, SeekableStream
from mmapmatrix._io.in_order import InOrder, RangeIgnored
from mmapmatrix._io.names import (
    Chain,
    ResolvedPath,
    is_url,
    is_web,
    options_of,
    reached_with,
    scrubbed,
    source_name,
    without_secrets,
)

_FIRST_REQUEST_BYTES = 256 << 10

_VERSION_FIELDS = (
    "ETag", "etag", "VersionId", "generation", "md5Hash", "Content-MD5", "Digest", "CRC",
    "LastModified", "Last-Modified", "last_modified", "updated", "mtime", "created",
)  # fmt: skip


def kind_of(url: str) -> str | None:
    """What a URL leads to: 'file', 'directory', or None for nothing."""
    system, path = _locate(url)
    try:
        return str(retrying(url, partial(system.info, path))["type"])
    except FileNotFoundError:
        return None


def files_matching(pattern: str) -> list[str]:
    """The files that a glob matches, each as the `own` URL of its chain."""
    chain = Chain.of(pattern)
    system, path = _locate(reached_with(pattern.removeprefix(chain.caches), options_of(pattern)))
    # fsspec's paths lack the scheme, and for some schemes the host.
    root = re.split(r"[*?\[]", path)[0].lstrip("/")
    literal = re.split(r"[*?\[]", chain.own)[0]
    prefix = literal.removesuffix(root) if literal.endswith(root) else None
    matches = retrying(pattern, partial(system.glob, path, detail=True))
    found = [name for name, about in matches.items() if about["type"] != "directory"]
    return [prefix + name.lstrip("/") if prefix else system.unstrip_protocol(name) for name in found]


def is_concurrent(url: str) -> bool:
    """Whether several threads may make requests at once. FTP, archives and caches share one connection or file."""
    if "::" in url:
        return False
    try:
        return bool(require("fsspec", "remote").get_filesystem_class(_schemes_of(url)[0]).async_impl)
    except (ImportError, ValueError):  # opening the URL says what is wrong with it
        return False


def _locate(url: str) -> tuple[Any, str]:
    fsspec = require("fsspec", "remote")

    def locate() -> Any:
        schemes = _schemes_of(url)
        options = options_of(url).by_scheme(schemes, {*fsspec.available_protocols(), *fsspec.registry})
        if schemes[-1] in ("http", "https"):
            from mmapmatrix._io.web import client_options

            options[schemes[-1]] = client_options(options[schemes[-1]])
        return fsspec.core.url_to_fs(str(url), **options)  # an archive is opened here

    chain, kept = Chain.of(url), _kept_with(url)
    archive = (_schemes_of(url)[0], chain.container) if chain.container and not chain.caches else None
    if archive and (last := kept.get("archive")) and last[0] == archive:
        return last[1], last[1]._strip_protocol(chain.own)
    system, path = retrying(url, locate)
    system.invalidate_cache()  # a listing from earlier in this process may lack newer files
    if archive:
        kept["archive"] = archive, system
    return system, path


def _kept_with(url: str) -> dict[str, Any]:
    """Holds the last archive and the last copy of the call that this URL belongs to."""
    return url.kept if isinstance(url, ResolvedPath) and url.kept is not None else {}


@contextmanager
def keeping_open(paths: Iterable[str]) -> Iterator[None]:
    """Let go afterwards of what these URLs keep between them, which would else wait for the garbage collector."""
    try:
        yield
    finally:
        for path in paths:
            _kept_with(path).clear()


def _schemes_of(url: str) -> list[str]:
    chain = Chain.of(url)
    own = [*re.findall(r"\w+", chain.caches), chain.own.partition("://")[0] if "://" in chain.own else chain.own]
    if not chain.container:
        return own
    return own + (_schemes_of(chain.container) if is_url(chain.container) else ["file"])


class RemoteFile(SeekableStream):
    """A readable, seekable stream of one version of an object.

    A read gives all that was asked for, short of the object's end. A failed request is made again
    a few times, and then is an OSError. So is any change to the object while it is read.
    """

    _in_order: InOrder | None = None

    def __init__(self, url: str) -> None:
        self.name, self._url = source_name(url), url
        self._system, self._path = _locate(url)
        self._origin = self._system  # a cache cannot describe what a web server has, so it is not asked
        for _ in range(Chain.of(url).caches.count("::")):
            self._origin = self._origin.fs
        self._buffer = memoryview(b"")
        self._buffer_start = 0
        self.identity: FileIdentity = retrying(url, self._describe)
        self.size = self.identity.size
        if self.size < 0:
            raise OSError(
                f"{self.name} does not say how long it is, so a cut-off copy would pass for whole; download it first"
            )
        if Chain.of(url).container and self._system is self._origin:  # each range would be inflated from the start
            self._read_in_order(partial(self._system.open, self._path, "rb"))

    @property
    def has_ranges(self) -> bool:
        """Whether any thread may read any part at little cost. Of a web server, that is known only after a read."""
        return self._in_order is None and is_concurrent(self._url)

    def close(self) -> None:
        if in_order := self._in_order:
            self._in_order = None  # it refers back to this file
            in_order.close()
        self._buffer = memoryview(b"")
        super().close()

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

    def read_at(self, buffer: memoryview, start: int) -> int:
        """Read with one request, and leave the position alone. Any thread may call this, if the file `has_ranges`."""
        stop = min(start + len(buffer), self.size)
        data = self._request(start, stop) if start < stop else b""
        buffer[: len(data)] = data
        return len(data)

    def _load(self, needed: int) -> None:
        # Requests grow while reading is sequential, so that reading only the start or the end is cheap.
        is_sequential = self._position == self._buffer_start + len(self._buffer)
        ahead = max(4 * len(self._buffer) if is_sequential else 0, _FIRST_REQUEST_BYTES, needed)
        ahead = min(ahead, config().largest_request_bytes)
        start, stop = self._position, min(self._position + ahead, self.size)
        self._buffer, self._buffer_start = memoryview(self._request(start, stop)), start

    def _request(self, start: int, stop: int) -> bytes:
        return retrying(self._url, partial(self._fetch, start, stop), f" at byte {start:,}")

    def _fetch(self, start: int, stop: int) -> bytes:
        if self._in_order is None:
            try:
                return self._fetch_range(start, stop)
            except RangeIgnored:
                if not is_web(self._url):
                    raise
                from mmapmatrix._io.web import open_stream

                self._read_in_order(partial(open_stream, self._system, self._path, self.size))
        assert self._in_order is not None
        data = self._in_order.read(start, stop)
        if self._in_order.copy is not None:
            _kept_with(self._url)["copy"] = (str(self._url), self.identity), self._in_order.copy
        return data

    def _read_in_order(self, open_stream: Callable[[], Any]) -> None:
        in_order = InOrder(open_stream, self.size, self._refuse_if_changed)
        if (last := _kept_with(self._url).get("copy")) and last[0] == (self._url, self.identity):
            in_order.copy = last[1]
        self._in_order = self._in_order or in_order

    def _refuse_if_changed(self) -> None:
        if self._describe() != self.identity:
            raise LastingError(f"{self.name} changed while it was being read; try again once it is settled")

    def _fetch_range(self, start: int, stop: int) -> bytes:
        try:
            data: bytes = self._system.cat_file(self._path, start=start, end=stop)
        finally:
            self._refuse_if_changed()  # after the read, so that the version vouches for the bytes that have just come
        if self._system is not self._origin:
            self._refuse_stale_copy()
        if len(data) != stop - start:
            raise ConnectionError(f"{len(data):,} bytes came instead of {stop - start:,}")
        return data

    def _refuse_stale_copy(self) -> None:
        """Refuse a cached copy of another size than the object has now.

        An older, longer one would be cut off in silence.
        """
        with self._system.open(self._path, "rb") as copy:
            if copy.seek(0, os.SEEK_END) != self.size:
                raise LastingError(
                    f"{self.name} has changed since it was cached; clear fsspec's cache, "
                    f"or leave out {Chain.of(self._url).caches}"
                )

    def _describe(self) -> FileIdentity:
        self._origin.invalidate_cache()
        about = self._origin.info(self._path)
        version = {name: str(about[name]) for name in _VERSION_FIELDS if about.get(name) is not None}
        # The name leaves the query out, so the version has to tell two queries apart.
        if not version and (query := self._url.partition("?")[2]):
            version["query"] = hashlib.sha256(query.encode()).hexdigest()[:8]
        size = about.get("size")
        return FileIdentity(self.name, 0, -1 if size is None else size, 0, repr(version))


# ---- Which failed requests are made again, and what is said of those that are not.

T = TypeVar("T")

_LASTING_ERRORS = (FileNotFoundError, PermissionError, IsADirectoryError)
_LONGEST_PAUSE_SECONDS = 60
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class LastingError(OSError):
    """A failure that another try would meet again."""


def retrying(url: str, request: Callable[[], T], place: str = "") -> T:
    """The result of `request`, or an error in our words.

    That error is raised outside any `except`, and so has no chain: a library's errors spell out the URL's secrets.
    """
    name, pauses = without_secrets(url), list(config().retry_seconds)
    while True:
        try:
            return request()
        except Exception as error:  # each of fsspec's back ends has errors of its own
            lasting, reason = _judge(error)
            asked_pause = _asked_pause(error)
            if isinstance(error, TypeError) and options_of(url):
                lasting, reason = ValueError, f"{reason}; check storage_options"
        reason = scrubbed(reason if lasting is LastingError else options_of(url).scrubbed(reason), url)
        if lasting:
            raise lasting(reason if lasting is LastingError else f"cannot read {name}: {reason}")
        if not pauses:
            raise OSError(f"cannot read {name}{place}, after {len(config().retry_seconds) + 1} tries: {reason}")
        time.sleep(max(pauses.pop(0), asked_pause))


def _judge(error: BaseException) -> tuple[type[Exception] | None, str]:
    """The kind of error to raise, unless another try may go better; and the reason."""
    if isinstance(error, LastingError):
        return LastingError, str(error)
    if isinstance(error, RangeIgnored):
        return OSError, "its server does not send parts of a file; put simplecache:: before the archive's URL"
    if isinstance(error, BadZipFile | tarfile.ReadError | zlib.error) or str(error).startswith("Protocol not known"):
        return ValueError, str(error)
    if isinstance(error, ImportError):  # fsspec's message names the package for this scheme
        return ModuleNotFoundError, str(error)
    # Over HTTP, fsspec reports every failure as a missing file, with the true one as its cause.
    for cause in _causes(error):
        if isinstance(status := getattr(cause, "status", None), int) and status >= 400:
            if status in (404, 410):
                return FileNotFoundError, "it is not there"
            is_passing = status in (408, 425, 429) or status >= 500
            reason = f"the server answers {status} {_PHRASES.get(status, '')}".rstrip()
            return None if is_passing else PermissionError, reason
    if isinstance(error, FileNotFoundError) and error.__cause__ and str(error).startswith("http"):
        error = error.__cause__
    for kind in (kind for kind in _LASTING_ERRORS if isinstance(error, kind)):
        return kind, "it is not there" if kind is FileNotFoundError else str(error)
    return None, str(error) or type(error).__name__


def _asked_pause(error: BaseException) -> int:
    """The seconds in the server's Retry-After, if it sent any."""
    for cause in _causes(error):
        if (seconds := (getattr(cause, "headers", None) or {}).get("Retry-After", "")).isdecimal():
            return min(int(seconds), _LONGEST_PAUSE_SECONDS)
    return 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
