"""Choosing the store for a file, by what is in it.

A format is a row of `_io/formats.py` and a module of this package, which has two functions:

- `open_file(file, key, in_order)` gives its Store. `in_order` promises one pass over the rows.
- `checklist(file, key, advance)` tells `verify` what to read. If it reads much itself, it calls `advance` with the
  share that is done.

Where a file can give its array names or a meaning, which its store's `digest` then stands for, the module also has
`open_bare`. That gives the array as it is stored, for a pickle that was made of it in that state.
"""

import importlib
from collections.abc import Sequence
from types import ModuleType

from mmapmatrix._base import collecting_warnings, either, emit, listed, merging_warnings
from mmapmatrix._io.files import FileIdentity, MappedFile
from mmapmatrix._io.formats import FORMATS, START_BYTES, FormatKind, format_by_content, format_by_start, is_matrix_name
from mmapmatrix._io.names import STANDARD_INPUT, is_url, resolved, source_name
from mmapmatrix._io.paths import Paths, expand_sources, is_file, meta_path, natural_order
from mmapmatrix._store.parts import ConcatStore, require_like_labels, require_same_columns
from mmapmatrix._store.store import Store
from mmapmatrix.errors import FormatError

_ATTEMPTS = 5


def local_files(source: Paths) -> list[str]:
    """The files of a path, glob, folder or list. Refuses what cannot be mapped, before any request is made."""
    names = [source] if isinstance(source, str) else list(source) if isinstance(source, list | tuple) else []
    for name in names:
        _require_local(name)
    files = expand_sources(source, _matrices_among)
    for file in files:
        _require_local(file)
    return resolved(files)


def _matrices_among(files: list[str]) -> list[str]:
    """The matrices among a folder's files. One with a rare suffix, such as .mat, may be the source of the others."""
    usual = list(filter(is_matrix_name, files))
    rare = [file for file in files if is_matrix_name(file, with_rare=True) and not is_matrix_name(file)]
    if usual and rare:
        raise ValueError(
            f"there is no telling whether {listed(natural_order(rare))} belongs with {listed(natural_order(usual))}; "
            "in place of the folder, name the files with a glob or in a list"
        )
    return usual or rare


def _require_local(name: object) -> None:
    if is_url(name) or (isinstance(name, str) and name == STANDARD_INPUT):
        shown = source_name(str(name)) if is_url(name) else "standard input"
        raise ValueError(
            f"a memory map needs a local file, and {shown} is not one; copy it here, or convert it to a local output"
        )


def open_parts(paths: Sequence[str], key: str | None = None, in_order: bool = False) -> Store:
    """The files as one store."""
    parts: list[Store] = []
    with merging_warnings():
        for path in paths:
            part = _open_part(path, key, in_order)
            require_same_columns(parts[0] if parts else part, part)  # before thousands more are opened
            parts.append(part)
    if key is not None and all(part.key is None for part in parts):
        raise ValueError(f"{source_name(paths[0])} holds one array, so key has no meaning for it")
    if len(parts) == 1:
        return parts[0]
    require_like_labels(parts)
    return ConcatStore(parts)


def reopen_store(identity: FileIdentity, key: str | None, digest: int | None) -> Store:
    """The store that was pickled. Its warnings were given when it was first opened."""
    file = MappedFile.reopen(identity)
    module = module_for(file)
    with collecting_warnings():
        opened = getattr(module, "open_bare", module.open_file) if digest is None else module.open_file
        store: Store = opened(file, key, True)
    if store.digest != digest:  # names would lead to other columns
        raise FormatError(f"{meta_path(identity.path)} was replaced or removed since it was opened; open it again")
    return store


def is_text(path: str) -> bool:
    """Whether a file is taken for text, because neither its name nor its first bytes give it another format."""
    found = is_matrix_name(path) or (is_file(path) and format_by_content(MappedFile.open(path).reader()))
    return not found


def module_for(file: MappedFile) -> ModuleType:
    """The module that reads a file's format. It is imported only now, as some formats' libraries are slow to load."""
    found = format_by_content(file.reader())
    if found and found.kind is FormatKind.STORE:
        return importlib.import_module(f"mmapmatrix._store.{found.module}")
    if not len(file.bytes):
        raise FormatError(f"{file.path} is empty")
    if other := format_by_start(file.bytes[:START_BYTES].tobytes(), FormatKind.UNREADABLE):
        raise FormatError(f"{file.path} is not {store_names()} but {other.name}")
    advice = "convert a table of text first"
    if is_matrix_name(file.path, with_rare=True):
        advice = "its first bytes are damaged" + ("" if is_matrix_name(file.path) else ", or it has another format")
    advice = f"it is {found.name}, so convert it first" if found else advice
    raise FormatError(f"{file.path} is not {store_names()}; {advice}")


def store_names() -> str:
    return either([each.name for each in FORMATS if each.kind is FormatKind.STORE])


def _open_part(path: str, key: str | None, in_order: bool) -> Store:
    for _ in range(_ATTEMPTS):
        file = MappedFile.open(path)
        try:
            with collecting_warnings() as warnings:
                store: Store = module_for(file).open_file(file, key, in_order)
        except FormatError:
            if file.is_replaced():
                continue
            raise
        if not file.is_replaced():  # or the .meta that we read could be its successor's
            emit(*warnings)
            return store
    raise FormatError(f"{source_name(path)} is replaced again and again while it is being opened")
