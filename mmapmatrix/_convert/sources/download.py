"""Local copies of remote matrices, which can be read only through a memory map."""

import os
import shutil
import tempfile
from typing import Any

from mmapmatrix._base import Kind, notify, progress_bar
from mmapmatrix._convert.source import Request
from mmapmatrix._io.formats import NPY
from mmapmatrix._io.identity import FileIdentity
from mmapmatrix._io.paths import is_url, meta_path
from mmapmatrix._io.remote import RemoteFile, is_web
from mmapmatrix._matrix.view import View
from mmapmatrix._store.opening import open_parts

_PIECE_BYTES = 16 << 20


def open_files(request: Request) -> tuple[View, Any]:
    """The files as one matrix; and, if some had to be copied here, what identifies their originals."""
    paths, job = request.paths, request.job
    if not any(map(is_url, paths)):
        return View(open_parts(paths, job.key, in_order=True)), None
    parent = request.scratch or os.path.dirname(os.path.abspath(job.out))
    folder = tempfile.mkdtemp(".partial", "download-", parent)
    try:
        local = [_fetch(path, os.path.join(folder, str(at)), job.progress) for at, path in enumerate(paths)]
        view = View(open_parts([path for path, _ in local], job.key, in_order=True))
    finally:
        # A map outlives its file's name, so from here on not even a kill leaves the copies behind.
        if not request.scratch:
            shutil.rmtree(folder)
    return view, [job.key, [identity.to_json() for _, identities in local for identity in identities]]


def _fetch(url: str, folder: str, progress: bool | None) -> tuple[str, list[FileIdentity]]:
    """Copy a remote object, and its .meta if it has one, into a new folder. Gives its path, and their identities."""
    if not is_url(url):
        return url, [FileIdentity.of(url)]
    os.mkdir(folder)
    with RemoteFile(url) as remote:
        path = os.path.join(folder, os.path.basename(remote.name.partition("::")[0]))
        _copy(remote, path, progress)
    identities = [remote.identity]
    if path.lower().endswith(NPY.suffixes):
        first, chained, rest = url.partition("::")
        name, mark, query = first.partition("?") if is_web(url) else (first, "", "")
        try:
            meta = RemoteFile(meta_path(name) + mark + query + chained + rest)
        except (FileNotFoundError, PermissionError) as error:
            # Over HTTP, fsspec reports a refusal as a missing file.
            status = getattr(error.__cause__ and error.__cause__.__cause__, "status", 404)
            if isinstance(error, PermissionError) or status != 404:
                text = "cannot be read, so any names, labels and categories are left out"
                notify(Kind.IGNORED_METADATA, f"{meta_path(remote.name)} {text}")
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
