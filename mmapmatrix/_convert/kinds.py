"""Which files a source means, and whether they are text, Parquet or matrices."""

import os
import re
import sys
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum

from mmapmatrix._remote import RemoteFile
from mmapmatrix._sources import STANDARD_INPUT, Source, expand_sources, is_url
from mmapmatrix._store import npy
from mmapmatrix._store.hdf5_dataset import is_hdf5
from mmapmatrix._store.mapping import MappedFile
from mmapmatrix._store.publish import meta_path
from mmapmatrix._text.source import source_name


class Kind(StrEnum):
    TEXT = "text"
    PARQUET = "Parquet"
    MATRIX = "a matrix"


_NOT_A_TABLE = re.compile(
    r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|rst|json|ya?ml|toml|log|crc|md5|sha256|py|ipynb)$"
)
_SUFFIXES = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), Kind.PARQUET),
    **dict.fromkeys((".npy", ".npz", ".h5", ".hdf5", ".hdf", ".h5ad", ".mat"), Kind.MATRIX),
}
_STARTS = {b"PAR1\x15": Kind.PARQUET, npy.MAGIC: Kind.MATRIX, b"\x89HDF": Kind.MATRIX}


def find_sources(source: Source, out: str) -> tuple[Kind, list[str]]:
    """The files, which are of one kind, and none of which is `out`."""
    if isinstance(source, Iterable) and not isinstance(source, str | bytes) and not hasattr(source, "read"):
        source = list(source)
    paths = expand_sources(source, lambda path: not _NOT_A_TABLE.search(path))
    kinds = {path: kind_of(path) for path in paths}
    # An earlier output among files of another kind is no source, unless it is named as one.
    named = set(map(os.fsdecode, source if isinstance(source, list) else [source]))  # type: ignore[arg-type]
    earlier = [path for path in paths if path not in named and _is_same_file(path, out)]
    if earlier and len(paths) > 1 and list(kinds.values()).count(kinds[earlier[0]]) == 1:
        paths.remove(earlier[0])
    refuse_output_among(paths, out)
    kind = kinds[paths[0]]
    for other in (path for path in paths if kinds[path] != kind):
        raise ValueError(
            f"the sources are of different kinds: {source_name(paths[0])} is {kind}, but {source_name(other)} is "
            f"{kinds[other]}; pick one kind with a glob, or convert each kind apart and open the results together"
        )
    return kind, paths


def kind_of(path: str) -> Kind:
    """By content for a local file, and for a URL by its suffix if it has one. A pipe is text."""
    suffix = os.path.splitext(source_name(path).partition("::")[0])[1].lower()
    named = _SUFFIXES.get(suffix, Kind.TEXT)
    if is_url(path) and not suffix:
        with RemoteFile(path) as remote:
            return _kind_by_start(remote.read(8) or b"") or Kind.TEXT
    if is_url(path):
        return named
    if path == STANDARD_INPUT or not os.path.isfile(path):
        return Kind.TEXT
    with open(path, "rb") as file:
        start = file.read(512)
    if kind := _kind_by_start(start):
        return kind
    if start.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return Kind.MATRIX if any(name.endswith(".npy") for name in archive.namelist()) else Kind.TEXT
    if start and b"\0" not in start and named is Kind.TEXT:
        return Kind.TEXT
    if start and is_hdf5(MappedFile.open(path)):  # after a user block
        return Kind.MATRIX
    return named if b"\0" in start or not start else Kind.TEXT  # its own reader says best what is damaged


def refuse_output_among(paths: Iterable[str], out: str) -> None:
    """`out` may be a folder of parts, which is replaced with all that is in it."""
    written = list(filter(os.path.exists, (out, meta_path(out))))
    for path in paths if written else ():
        folder = os.path.dirname(os.path.realpath(path))
        is_inside = not is_url(path) and path != STANDARD_INPUT and _is_same_file(folder, out)
        for name in (name for name in written if is_inside or _is_same_file(path, name)):
            verb = "holds" if is_inside else "is"
            raise ValueError(
                f"{name} {verb} a source, so it cannot be the output; choose another name or folder"
            )


def _kind_by_start(start: bytes) -> Kind | None:
    return next((kind for magic, kind in _STARTS.items() if start.startswith(magic)), None)


def _is_same_file(source: str, path: str) -> bool:
    with suppress(OSError):  # standard input may be no file at all
        return not is_url(source) and os.path.samestat(
            os.stat(sys.stdin.fileno() if source == STANDARD_INPUT else source), os.stat(path)
        )
    return False
