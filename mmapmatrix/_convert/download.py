"""Local copies of remote matrices, which can be read only through a memory map."""

import os
from typing import Any

from mmapmatrix._messages import notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._remote import RemoteFile, is_web
from mmapmatrix._store.publish import meta_path

_PIECE_BYTES = 16 << 20


def download(url: str, folder: str, progress: bool | None) -> tuple[str, list[Any]]:
    """Copy the object, and its .meta if it has one, into a new folder. Gives its path, and their identities."""
    os.mkdir(folder)
    with RemoteFile(url) as remote:
        path = os.path.join(folder, os.path.basename(remote.name.partition("::")[0]))
        _copy(remote, path, progress)
    identities = [remote.identity]
    if path.lower().endswith(".npy"):
        first, chained, rest = url.partition("::")
        name, mark, query = first.partition("?") if is_web(url) else (first, "", "")
        try:
            meta = RemoteFile(meta_path(name) + mark + query + chained + rest)
        except (FileNotFoundError, PermissionError) as error:
            # Over HTTP, fsspec reports a refusal as a missing file.
            status = getattr(error.__cause__ and error.__cause__.__cause__, "status", 404)
            if isinstance(error, PermissionError) or status != 404:
                notify(
                    f"{meta_path(remote.name)} cannot be read, so any names, labels and categories are left out"
                )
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
