"""Local copies of remote matrices, which can be read only through a memory map."""

import os
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from typing import Any

from mmapmatrix._base import Kind, Notice, collecting_notices, give, notify, progress_bar
from mmapmatrix._convert.source import Request
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._io.formats import NPY
from mmapmatrix._io.names import (
    Chain,
    absolute,
    is_url,
    is_web,
    options_of,
    own_name,
    reached_with,
    source_name,
)
from mmapmatrix._io.paths import meta_path
from mmapmatrix._io.remote import RemoteFile
from mmapmatrix._store.opening import open_parts
from mmapmatrix._view.view import View

_PIECE_BYTES = 16 << 20


def open_files(request: Request) -> tuple[View, Any]:
    """The files as one matrix; and, if some had to be copied here, what identifies their originals."""
    paths, job = request.paths, request.job
    opened = partial(open_parts, key=job.key, in_order=True, is_transformed=job.transform is not None)
    if not any(map(is_url, paths)):
        return View(opened(paths)), None
    parent = request.scratch or os.path.dirname(absolute(job.out))
    folder = tempfile.mkdtemp(".partial", "download-", parent)
    try:
        local = [_fetch(path, os.path.join(folder, str(at)), job.progress) for at, path in enumerate(paths)]
        with collecting_notices() as notices:
            view = View(opened([path for path, _ in local]))
        for notice in notices:  # advice must name the URL, as the copy is about to go
            for (copy, _), path in zip(local, paths, strict=True):
                if isinstance(notice, Notice) and is_url(path):
                    notice = replace(notice, text=notice.text.replace(copy, source_name(path)))
            give(notice)
    finally:
        # A map outlives its file's name, so from here on not even a kill leaves the copies behind.
        if not request.scratch:
            shutil.rmtree(folder)
    return view, [job.key, [repr(identity) for _, identities in local for identity in identities]]


def _fetch(url: str, folder: str, progress: bool | None) -> tuple[str, list[FileIdentity]]:
    """Copy a remote object, and its .meta if it has one, into a new folder. Gives its path, and their identities."""
    if not is_url(url):
        return url, [FileIdentity.of(url)]
    os.mkdir(folder)
    with RemoteFile(url) as remote:
        path = os.path.join(folder, os.path.basename(own_name(url)))
        _copy(remote, path, progress)
    identities = [remote.identity]
    if path.lower().endswith(NPY.suffixes):
        chain = Chain.of(url)
        name, mark, query = chain.own.partition("?") if is_web(chain.own) else (chain.own, "", "")
        meta_url = chain.naming(meta_path(name) + mark + query)
        try:
            meta = RemoteFile(reached_with(meta_url, options_of(url)))
        except FileNotFoundError:
            pass
        except PermissionError:
            text = "cannot be read, so any names, labels and categories are left out"
            notify(Kind.IGNORED_METADATA, f"{source_name(meta_url)} {text}")
        else:
            with meta:
                _copy(meta, meta_path(path), False)
            identities.append(meta.identity)
    return path, identities


def _copy(remote: RemoteFile, path: str, progress: bool | None) -> None:
    with open(path, "wb") as file, progress_bar(progress, remote.name, remote.size) as show:
        while piece := remote.read(min(_PIECE_BYTES, remote.size - remote.tell())):
            file.write(piece)
            show(file.tell())
