"""The names of files: what a path, glob, folder, URL or list of those means, and what stands beside a matrix."""

import errno
import glob
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import compress
from typing import Any, TypeAlias

from mmapmatrix._base import system
from mmapmatrix._io import remote
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._io.names import HIVE_KEY, Chain, StorageOptions, is_web, own_name, reached_with, real_path, resolved
from mmapmatrix._io.names import STANDARD_INPUT as STANDARD_INPUT
from mmapmatrix._io.names import is_url as is_url
from mmapmatrix._io.names import source_name as source_name
from mmapmatrix.errors import FormatError

PathName: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathName | Iterable[PathName]

Pick: TypeAlias = Callable[[list[str]], list[str]]

UNPUBLISHED_DATA, PENDING_META = "data", "meta-"  # names of files inside OUT.partial
_GLOB = re.compile(r"[*?]|\[.+\]")
_DELTA_LOG = "_delta_log"
_MARKER = re.compile(r"_(SUCCESS|metadata|common_metadata|temporary|(started|committed)_\d+)")


def identify(path: str) -> FileIdentity | None:
    """The identity of a file or a URL. None for a pipe, which cannot be read again."""
    if is_url(path):
        with remote.RemoteFile(path) as file:
            return file.identity
    return FileIdentity.of(path) if is_file(path) else None


def standard_input() -> Any:
    """Standard input as raw bytes. A buffered stream's lock would hang the exit while a thread waits on it."""
    if sys.stdin is None or getattr(sys.stdin, "closed", False):
        raise OSError("standard input is closed, so there is no table to read; pipe one in, or name a file")
    if not hasattr(sys.stdin, "buffer"):
        raise OSError("sys.stdin was replaced by something that gives no bytes; name a file instead")
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def is_file(path: str) -> bool:
    """Whether a path is that of a regular local file."""
    return path != STANDARD_INPUT and os.path.isfile(path)


def size_of_file(path: str) -> int | None:
    """The bytes of a regular local file. None for any other path."""
    status = None if path == STANDARD_INPUT else status_of(path)
    return status.st_size if status and stat.S_ISREG(status.st_mode) else None


def expand_sources(source: Paths, pick: Pick, options: StorageOptions | None = None) -> list[str]:
    """The files of `source`: a list in its own order, a glob or folder in natural order.

    `pick` chooses among the files of a folder; a file that is named or matched is
    taken whatever it is called. "-" and pipes pass through. Never empty, and never a file twice.
    """
    if isinstance(source, str | bytes | os.PathLike):
        source = [source]
    if not isinstance(source, Iterable) or hasattr(source, "read") or getattr(source, "ndim", 1) != 1:
        raise TypeError(f"a source is a path, a glob, a folder or a list of them, not {type(source).__name__}")
    files = [file for item in source for file in _expand(_as_text(item), pick, options)]
    if not files:
        raise ValueError("the list of sources is empty")
    if len(files) > 1:
        _refuse_repeats(files)
    return files


def natural_order(paths: Iterable[str]) -> list[str]:
    """Paths sorted so that part-2 comes before part-10."""

    def key(path: str) -> tuple[list[str | int], str]:
        pieces = re.split(r"([0-9]+)", path)
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path

    return sorted(paths, key=key)


def _as_text(item: object) -> str:
    if not isinstance(item, str | bytes | os.PathLike):
        raise TypeError(f"a list of sources holds paths, not {type(item).__name__}")
    return os.fsdecode(item)


def _expand(name: str, pick: Pick, options: StorageOptions | None = None) -> list[str]:
    if name == STANDARD_INPUT:
        return [name]
    if is_url(name):
        return _expand_url(name, pick, options)
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        _refuse_part_of_delta_table(path)
        return _of_folder(name, _files_in(path), pick)
    if os.path.lexists(path) or not _GLOB.search(path):
        os.stat(path)
        return [path]
    matches = _without_clutter(path, glob.glob(path, recursive=True))
    files = [match for match in matches if not os.path.isdir(match)]
    for folder in set(map(os.path.dirname, files)):
        _refuse_part_of_delta_table(folder)
    return files or [file for folder in matches for file in _expand(folder, pick)]


def _files_in(folder: str) -> list[str]:
    """A folder's files, with those of any subfolders that are named by Hive's keys."""
    with os.scandir(folder) as found:
        entries = list(found)
    if any(entry.name == _DELTA_LOG for entry in entries):
        raise _delta_table(folder)
    # A dangling link stays in, so that it is an error and not a part that is left out.
    files = [entry.path for entry in entries if not entry.is_dir()]
    keyed = [entry.path for entry in entries if entry.is_dir() and HIVE_KEY.fullmatch(entry.name)]
    return files + [file for path in keyed for file in _files_in(path)]


def _refuse_part_of_delta_table(folder: str) -> None:
    root = re.sub(rf"(/{HIVE_KEY.pattern})*$", "", os.path.abspath(folder))
    if os.path.isdir(os.path.join(root, _DELTA_LOG)):
        raise _delta_table(root)


def _delta_table(folder: str) -> FormatError:
    return FormatError(
        f"{folder} is a Delta table, whose files include rows that were deleted or replaced; "
        "convert deltalake.DeltaTable(path).to_pyarrow_dataset().scanner().to_reader() instead"
    )


def _expand_url(url: str, pick: Pick, options: StorageOptions | None) -> list[str]:
    chain = Chain.of(url)
    if is_web(chain.own):  # a query's "?" is no wildcard, and a web server has no listing to trust
        return [url]
    archives = _expand(chain.container, pick, options) if _GLOB.search(chain.container) else [chain.container]
    if archives != [chain.container]:
        return [file for archive in archives for file in _expand_url(chain.inside(archive), pick, options)]
    kind = remote.kind_of(reached_with(url.removeprefix(chain.caches), options))
    if kind == "directory":
        folder = glob.escape(chain.own.removesuffix("/"))

        def matching(pattern: str) -> list[str]:
            return remote.files_matching(reached_with(chain.naming(f"{folder}/{pattern}"), options))

        if matching(f"{_DELTA_LOG}/*"):
            raise _delta_table(source_name(url))
        files = matching("*")
        if all(_is_clutter(os.path.basename(file)) for file in files):
            files = [file for file in matching("*=*/**") if HIVE_KEY.fullmatch(file.split("/")[-2])]
        return list(map(chain.naming, _of_folder(own_name(url), files, pick)))
    if kind is not None:
        return [url]
    if not _GLOB.search(chain.own):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source_name(url))
    return list(map(chain.naming, _without_clutter(url, remote.files_matching(reached_with(url, options)))))


def _of_folder(folder: str, files: list[str], pick: Pick) -> list[str]:
    picked = pick([file for file in files if not _is_clutter(os.path.basename(file))])
    if not picked:
        raise FileNotFoundError(
            f"the folder {folder} has no file of a kind that can be read here; "
            f"name its files with a glob, such as {os.path.join(folder, '**', '*.SUFFIX')}"
        )
    return natural_order(picked)


def _without_clutter(pattern: str, matches: list[str]) -> list[str]:
    """The matches without hidden and temporary files that a wildcard caught. What the pattern spells out stays."""
    spelled = set((Chain.of(pattern).own if is_url(pattern) else pattern).split("/"))
    kept = {match for match in matches if not any(map(_is_clutter, set(match.split("/")) - spelled))}
    if not kept:
        raise FileNotFoundError(f"no file matches {source_name(pattern)}")
    return natural_order(kept)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.endswith((".meta", ".partial")) or bool(_MARKER.fullmatch(name))


def _refuse_repeats(files: list[str]) -> None:
    alike: dict[str, dict[str, str]] = {}  # the real paths that may lead to one file, each with its name
    for file, settled in zip(files, resolved(files), strict=True):
        real = file if is_url(file) or file == STANDARD_INPUT else real_path(settled)
        earlier = alike.setdefault(system.folded(real), {})
        for first in (name for path, name in earlier.items() if path == real or is_same_file(path, real)):
            also = "" if first == file else f" (also as {source_name(first)})"
            raise ValueError(
                f"{source_name(file)} is named twice{also}, so its rows would be served twice; name it once"
            )
        earlier[real] = file


def meta_path(path: str) -> str:
    return f"{path}.meta"


def workspace_path(path: str) -> str:
    return f"{path}.partial"


def pending_meta_path(path: str, inode: int) -> str:
    """Where the .meta of the data file with this inode waits, until that file is in place."""
    return os.path.join(workspace_path(path), f"{PENDING_META}{inode}")


def find_pending_meta(path: str, inode: int, modified_ns: int) -> str | None:
    """The .meta that is on its way to the file at `path`. Two renames are not atomic, so readers ask first.

    As inodes are not stable everywhere, the writer also gives it the time of its data.
    """
    folder = workspace_path(path)
    with suppress(OSError):  # there is no such folder, or it is another user's
        names = os.listdir(folder)
        for name in names if UNPUBLISHED_DATA not in names else ():
            found = os.path.join(folder, name)
            if name.startswith(PENDING_META) and (
                found == pending_meta_path(path, inode) or os.stat(found).st_mtime_ns == modified_ns
            ):
                return found
    return None


def refuse_output_among(paths: Iterable[str], out: str) -> None:
    """Refuse an output that would replace a source.

    `out` may be a folder of parts, which goes with all that is in it.
    """
    written = list(filter(os.path.exists, (out, meta_path(out))))
    statuses, is_folder = list(map(os.stat, written)), os.path.isdir(out)
    for path in paths if written else ():
        status, is_local = status_of(path), not is_url(path) and path != STANDARD_INPUT
        is_inside = is_folder and is_local and is_same_file(os.path.dirname(real_path(path)), out)
        is_same = [bool(status and os.path.samestat(status, each)) for each in statuses]
        for name in written if is_inside else compress(written, is_same):
            verb = "holds" if is_inside else "is"
            raise ValueError(f"{name} {verb} a source, so it cannot be the output; choose another name or folder")


def is_same_file(source: str, path: str) -> bool:
    first, second = status_of(source), status_of(path)
    return bool(first and second and os.path.samestat(first, second))


def status_of(source: str) -> os.stat_result | None:
    """The status of a local source, if it exists."""
    try:
        return None if is_url(source) else os.stat(standard_input().fileno() if source == STANDARD_INPUT else source)
    except (OSError, ValueError):  # standard input may be no file at all
        return None
