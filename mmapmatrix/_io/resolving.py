"""Settling, once, which file a name means."""

import os
from collections.abc import Callable, Iterable
from functools import cache

from mmapmatrix._io.storage_options import ReachedPath, StorageOptions, options_of
from mmapmatrix._io.urls import Chain, is_url, without_secrets

STANDARD_INPUT = "-"


class ResolvedPath(ReachedPath):
    """A path that no `chdir`, and no change to a link among its folders, can lead elsewhere.

    Any library can open it. For messages and records, `source_name` gives it as it was typed.
    """

    typed: str

    def __repr__(self) -> str:
        return repr(source_name(self))  # Dask logs the arguments of a task that fails


def resolved(paths: Iterable[str], storage_options: StorageOptions | None = None) -> list[str]:
    """Each folder is looked up once, so a link that moves meanwhile cannot mix the files of two."""
    real_folder = cache(os.path.realpath)
    results: list[str] = []
    for path in paths:
        is_settled = isinstance(path, ResolvedPath) or path == STANDARD_INPUT
        result = ResolvedPath(path if is_settled else _resolve(path, real_folder))
        result.typed = as_typed(path)
        if options := storage_options or options_of(path):
            result.storage_options = options
        results.append(result)
    return results


def absolute(path: str) -> str:
    """A local path, resolved, as a plain string."""
    return str(path) if isinstance(path, ResolvedPath) else _resolve_local(path, os.path.realpath)


def as_typed(path: str) -> str:
    return path.typed if isinstance(path, ResolvedPath) else path


def source_name(path: str) -> str:
    """What messages and records call a source."""
    path = as_typed(path)
    return "<stdin>" if path == STANDARD_INPUT else without_secrets(path) if is_url(path) else path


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
    """Not `abspath`, which takes `link/..` for the folder that holds the link.

    The last name stays even if it is a link, as its suffix counts, and a .meta may stand beside it.
    """
    folder, name = os.path.split(path)
    return real_folder(path) if name in ("", ".", "..") else os.path.join(real_folder(folder), name)
