"""The names of sources: the parts of a URL, which of them may be shown, and which file a path means."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

_URL = re.compile(r"([A-Za-z][\w+.-]+::)*[A-Za-z][\w+.-]+://")
_CACHES = re.compile(r"((simplecache|filecache|blockcache|cached)(://)?::)*")
_WEB = re.compile(r"(?i)https?://")
# The login of a URL. A password may have a "/" or "?" that nobody escaped. Digits alone before one of those are a port.
_LOGIN = re.compile(r"://(?:([^/?#:\[]*):(?!\d*[/?#])([^@]*(?:@[^/?#@]*)*)|[^/?#]*)@")
_PLAIN_NAME = re.compile(r"[a-z][a-z._-]{0,15}")
_QUERY = re.compile(r"(?s)\?[\w.-]+=.*")  # off the web, any other "?" is a wildcard
_SCHEMES_WITHOUT_LOGIN = ("abfs", "abfss", "az", "wasb", "wasbs", "oci", "hf", "file", "local", "zip", "tar")


@dataclass(frozen=True)
class Chain:
    """One of fsspec's URLs, in three parts, of which the first and last are mostly empty.

    `simplecache::zip://a.csv::s3://b/x.zip` is "simplecache::", "zip://a.csv" and "s3://b/x.zip".
    """

    caches: str
    own: str
    container: str

    @classmethod
    def of(cls, url: str) -> Chain:
        caches = _CACHES.match(url)
        assert caches is not None
        rest = url[caches.end() :]
        own, _, container = (rest, "", "") if is_web(rest) else rest.partition("::")
        return cls(caches[0], own, container)

    def naming(self, own: str) -> str:
        """The URL of another file, that is reached in the same way."""
        return self.caches + own + (f"::{self.container}" if self.container else "")

    def inside(self, container: str) -> str:
        """The URL of the same file, in another archive."""
        return f"{self.caches}{self.own}::{container}"


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source and _URL.match(source) is not None


def is_web(url: str) -> bool:
    return _WEB.match(url) is not None


def own_name(path: str) -> str:
    """The part of a path or URL that ends in the file's name, and so in its suffix."""
    return Chain.of(without_secrets(path)).own if is_url(path) else path


def without_secrets(url: str) -> str:
    """`url` for messages and records: with no password or token, and no query, which may be a signature."""
    chain = Chain.of(url)
    scheme, mark, rest = chain.own.partition("://")
    own = chain.own
    if scheme.lower() not in _SCHEMES_WITHOUT_LOGIN and (login := _LOGIN.match(mark + rest)):
        own = f"{scheme}://{_harmless_user(login[1], login[2])}{own[len(scheme) + login.end() :]}"
    own = re.split("[?#]", own)[0] if is_web(own) else _QUERY.sub("", own) if mark else own
    return chain.caches + own + (f"::{without_secrets(chain.container)}" if chain.container else "")


def scrubbed(text: str, url: str) -> str:
    """A library's message about `url`, without secrets. It may spell that URL anew, or name one that it was sent to."""
    text = text.replace(url, without_secrets(url))
    text = re.sub(r"[A-Za-z][\w+.-]+://\S*[^\s'\",)>]", lambda found: without_secrets(found[0]), text)
    logins = [login[2] or login[0][3:-1] for login in _LOGIN.finditer(url)]
    for secret in (*logins, *re.findall(r"[?&]([\w.-]+=[^&]*)", url)):
        if secret not in without_secrets(url):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "...", text)
    return text


def _harmless_user(user: str | None, password: str | None) -> str:
    """The user's name if it may be shown. Many services take a token in its place, with no password or a dummy."""
    if not user or not password or password == "x-oauth-basic":
        return ""
    return f"{user}@" if _PLAIN_NAME.fullmatch(user) and len(user) < len(password) else ""


# ---- What a user gives fsspec to reach a source. It travels with each URL, and is never shown or stored.

_SHORTEST_SECRET = 4


class StorageOptions(dict[str, Any]):
    def __repr__(self) -> str:
        return "storage_options"  # Dask logs the arguments of a task that fails

    @classmethod
    def of(cls, given: Any) -> StorageOptions:
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise TypeError(f"storage_options is a dict of fsspec's options, not {type(given).__name__}")
        return cls(given)

    def by_scheme(self, schemes: list[str], known: Collection[str]) -> dict[str, dict[str, Any]]:
        """The options for each scheme of a chain. One that is not under a `known` scheme's name is for the last.

        So the same options serve a whole chain, and the shorter ones by which its files are listed.
        """
        named = {name: it for name, it in self.items() if name in known and isinstance(it, Mapping)}
        results = {scheme: dict(named.get(scheme, {})) for scheme in schemes}
        results[schemes[-1]] |= {name: value for name, value in self.items() if name not in named}
        return results

    def scrubbed(self, text: str) -> str:
        """A library's message without any string from these options, as there is no telling which of them are
        secret.
        """
        secrets = {part for whole in _texts_in(self) for part in (whole, *whole.split()[1:])}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", text)
        return text


_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
HIVE_KEY = re.compile(r"[^=/]+=[^/]*")
"""The name of a folder that holds the rows with one value of a key, as Hive and Spark write them."""


class ReachedPath(str):
    """A path or URL, with what it takes to reach it."""

    storage_options = StorageOptions()


def reached_with(path: str, options: StorageOptions | None) -> str:
    if not options:
        return path
    result = ReachedPath(path)
    result.storage_options = options
    return result


def options_of(path: str) -> StorageOptions:
    return path.storage_options if isinstance(path, ReachedPath) else ReachedPath.storage_options


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else repr(value)[2:-1]
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


# ---- Settling, once, which file a name means.

STANDARD_INPUT = "-"


class Kept(dict[str, Any]):
    """What the URLs of one call keep open between them, such as their archive. A pickle takes none of it along."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, ()


class ResolvedPath(ReachedPath):
    """A path that no `chdir`, and no change to a link among its folders, can lead elsewhere.

    Any library can open it. For messages and records, `source_name` gives it as it was typed.
    """

    typed: str
    kept: Kept | None = None

    def __repr__(self) -> str:
        return repr(source_name(self))  # Dask logs the arguments of a task that fails


def resolved(paths: Iterable[str], storage_options: StorageOptions | None = None) -> list[str]:
    """Each path as a ResolvedPath.

    A folder is looked up once, so a link that moves meanwhile cannot mix two folders.
    """
    folders: dict[str, str] = {}

    def real_folder(folder: str) -> str:
        return folders.get(folder) or folders.setdefault(folder, os.path.realpath(folder))

    results, kept = list[str](), Kept()
    for path in paths:
        is_settled = isinstance(path, ResolvedPath) or path == STANDARD_INPUT
        result = ResolvedPath(path if is_settled else _resolve(path, real_folder))
        result.typed = as_typed(path)
        if "://" in path:
            result.kept = path.kept if isinstance(path, ResolvedPath) else kept
        if options := storage_options or options_of(path):
            result.storage_options = options
        results.append(result)
    return results


def already_resolved(path: str) -> ResolvedPath:
    """A local path that is known to have no links among its folders, as a FileIdentity's has none."""
    result = ResolvedPath(path)
    result.typed = path
    return result


def absolute(path: str) -> str:
    """A local path, resolved, as a plain string."""
    return str(path) if isinstance(path, ResolvedPath) else _resolve_local(path, os.path.realpath)


def real_path(path: str) -> str:
    """`os.path.realpath`, which takes a resolved path one look at its last name."""
    return str(path) if isinstance(path, ResolvedPath) and not os.path.islink(path) else os.path.realpath(path)


def as_typed(path: str) -> str:
    return path.typed if isinstance(path, ResolvedPath) else path


def source_name(path: str) -> str:
    """What messages and records call a source."""
    path = as_typed(path)
    return "<stdin>" if path == STANDARD_INPUT else without_secrets(path) if is_url(path) else path


def local_file_of(path: str) -> str | None:
    """The local file that a path or URL is read from, which for a member of an archive is the archive."""
    if not is_url(path):
        return path
    chain = Chain.of(path)
    if chain.container:
        return local_file_of(chain.container)
    scheme, _, rest = chain.own.partition("://")
    return rest if scheme in ("file", "local") else None


def without_folders(name: str) -> str:
    """A source's name as a stored file records it. Its folders and its host would tell of people and projects."""
    return own_name(name).rstrip("/").rpartition("/")[2]


def _resolve(path: str, real_folder: Callable[[str], str]) -> str:
    if not is_url(path):
        return _resolve_local(path, real_folder)
    chain = Chain.of(path)
    if chain.container:
        return chain.inside(_resolve(os.path.expanduser(chain.container), real_folder))
    scheme, mark, rest = chain.own.partition("://")
    if scheme not in ("file", "local"):
        return path
    return chain.naming(scheme + mark + _resolve_local(os.path.expanduser(rest), real_folder))


def _resolve_local(path: str, real_folder: Callable[[str], str]) -> str:
    """An absolute path with its folders' links resolved. `abspath` would take `link/..` for the link's own folder.

    The last name stays even if it is a link, as its suffix counts, and a .meta may stand beside it.
    """
    folder, name = os.path.split(path)
    return real_folder(path) if name in ("", ".", "..") else os.path.join(real_folder(folder), name)


def hive_keys(path: str) -> dict[str, str | None]:
    """The keys of the folders just above a file, such as `year=2024/`, from the outermost."""
    folders = takewhile(HIVE_KEY.fullmatch, reversed(source_name(path).split("/")[:-1]))
    pairs = [folder.split("=", 1) for folder in folders]
    return {unquote(name): None if value in (_HIVE_NULL, "") else unquote(value) for name, value in reversed(pairs)}
