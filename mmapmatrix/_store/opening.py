"""Choosing the store for a file, by what is in it."""

import os
from collections.abc import Sequence

from mmapmatrix._messages import counted, notify
from mmapmatrix._remote import without_secrets
from mmapmatrix._sources import STANDARD_INPUT, Source, expand_sources, is_url
from mmapmatrix._store import npy
from mmapmatrix._store.agreement import require_same_columns
from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.contract import Store
from mmapmatrix._store.hdf5 import open_dataset
from mmapmatrix._store.hdf5_dataset import is_hdf5
from mmapmatrix._store.mapping import MappedFile
from mmapmatrix.errors import FormatError

MATRIX_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty archive
_ATTEMPTS = 5
_NOTICES_SHOWN = 3


def is_matrix_name(path: str) -> bool:
    return path.lower().endswith(MATRIX_SUFFIXES)


def local_files(source: Source) -> list[str]:
    """The files of a path, glob, folder or list. Refuses what cannot be mapped, before any request is made."""
    names = [source] if isinstance(source, str) else list(source) if isinstance(source, list | tuple) else []
    for name in names:
        _require_local(name)
    files = expand_sources(source, is_matrix_name)
    for file in files:
        _require_local(file)
    return files


def _require_local(name: object) -> None:
    if is_url(name) or (isinstance(name, str) and name == STANDARD_INPUT):
        shown = without_secrets(str(name)) if is_url(name) else "standard input"
        raise ValueError(
            f"a memory map needs a local file, and {shown} is not one; copy it here, or convert it to a local output"
        )


def open_store(path: str, key: str | None = None, in_order: bool = False) -> Store:
    return open_parts([path], key, in_order)


def open_parts(paths: Sequence[str], key: str | None = None, in_order: bool = False) -> Store:
    """The files as one store. `in_order` promises one pass, which lifts the limit on compressed .npz."""
    parts: list[Store] = []
    notices: list[str] = []
    try:
        for path in paths:
            part = _open_part(path, key, in_order, quiet=bool(parts))
            if isinstance(part, npy.NpyStore) and part.notice:
                notices.append(part.notice)
            require_same_columns(parts[0] if parts else part, part)  # before thousands more are opened
            parts.append(part)
    finally:
        for notice in notices[:_NOTICES_SHOWN]:
            notify(notice)
        if len(notices) > _NOTICES_SHOWN:
            notify(f"the .meta of {counted(len(notices) - _NOTICES_SHOWN, 'more file')} is ignored too")
    if key is not None and all(isinstance(part, npy.NpyStore) for part in parts):
        raise ValueError(f"{paths[0]} holds one array, so key has no meaning for it")
    if len(parts) == 1:
        return parts[0]
    whole = ConcatStore(parts)
    for notice in whole.notices:
        notify(notice)
    return whole


def is_text(path: str) -> bool:
    """Whether neither its name nor its first bytes make the file a stored matrix."""
    if is_matrix_name(path):
        return False
    if not os.path.isfile(path):
        return True
    file = MappedFile.open(path)
    return not (file.bytes[:8].tobytes().startswith((npy.MAGIC, *_ZIP_MAGICS, b"PAR1\x15")) or is_hdf5(file))


def kind_of(file: MappedFile) -> str:
    """'npy', 'npz' or 'hdf5'."""
    start = file.bytes[: len(npy.MAGIC)].tobytes()
    if start == npy.MAGIC:
        return "npy"
    if start.startswith(_ZIP_MAGICS):
        return "npz"
    if is_hdf5(file):
        return "hdf5"
    if not start:
        raise FormatError(f"{file.path} is empty")
    advice = "its first bytes are damaged" if is_matrix_name(file.path) else "convert a table of text first"
    raise FormatError(f"{file.path} is not .npy, .npz or HDF5; {advice}")


def _open_part(path: str, key: str | None, in_order: bool, quiet: bool) -> Store:
    for _ in range(_ATTEMPTS):
        file = MappedFile.open(path)
        kind = kind_of(file)
        if kind == "hdf5":
            return open_dataset(file, key, quiet)
        if kind == "npz":
            from mmapmatrix._store.npz import open_member  # zipfile is slow to import

            return open_member(file, key, in_order)
        store = npy.NpyStore(file)
        if not file.is_replaced():  # or the .meta that we read could be its successor's
            return store
    raise FormatError(f"{path} is replaced again and again while it is being opened")
