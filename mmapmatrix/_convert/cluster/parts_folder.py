"""A folder of parts, which appears only when it is whole."""

import json
import os
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress

from mmapmatrix._base import Kind, listed, notify, system
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.paths import meta_path
from mmapmatrix._io.publishing import Workspace, copy_permissions, sync_folder
from mmapmatrix._write.choosing import WRITERS
from mmapmatrix._write.parquet import ParquetWriter

MANIFEST = ".mmapmatrix-parts"
"""Lists the files that were written, so that `overwrite` deletes no others."""
_MANIFEST_VERSION = 1


class PartsFolder:
    """Tasks write below `scratch`. That name is this run's alone, so no straggler of another gets in."""

    def __init__(self, out: str, overwrite: bool) -> None:
        if out.lower().endswith(ParquetWriter.suffixes):  # folders are often named so
            notify(
                Kind.OUTPUT_NAME, f"{out} will be a folder of matrices; to write Parquet, leave out client"
            )
        elif is_matrix_name(out) or any(out.lower().endswith(writer.suffixes) for writer in WRITERS):
            raise ValueError(f"a cluster writes a folder of parts, so out is a name like 'parts/', not {out}")
        self._out, self.path = out, os.path.realpath(out)
        self._overwrite = overwrite
        self._refuse_unless_replaceable()
        self._workspace = Workspace(out, overwrite=True)
        self.scratch = self._workspace.path(f"tasks-{uuid.uuid4().hex}")
        try:
            self._workspace.clear()
            os.mkdir(self.scratch)
        except BaseException:
            self.close()
            raise

    def publish(self, parts: Sequence[str]) -> None:
        """Put these finished files in the folder, in this order, and the folder in place."""
        workspace = self._workspace
        os.mkdir(workspace.data)
        for number, part in enumerate(parts):
            path = os.path.join(workspace.data, f"part-{number:05}{os.path.splitext(part)[1]}")
            os.rename(part, path)
            if part.endswith(".npy"):
                os.rename(meta_path(part), meta_path(path))
        manifest = {"format_version": _MANIFEST_VERSION, "files": _names_in(workspace.data)}
        with open(os.path.join(workspace.data, MANIFEST), "w") as file:
            json.dump(manifest, file)
            file.flush()
            system.sync(file.fileno())
        sync_folder(workspace.data)
        self._dismiss_tasks()
        self._refuse_unless_replaceable()
        self._keep_permissions()
        earlier = workspace.path("earlier")
        try:
            with suppress(FileNotFoundError):  # a rename cannot replace a folder that has files
                os.rename(workspace.out, earlier)
            workspace.publish()
        except BaseException:
            if os.path.exists(earlier) and not os.path.exists(workspace.out):
                os.rename(earlier, workspace.out)
            raise

    def close(self) -> None:
        self._dismiss_tasks()
        self._workspace.discard()

    def _keep_permissions(self) -> None:
        """A part that the earlier folder lacks takes after the first part there."""
        earlier = _names_in(self.path)
        parts, known = [name for name in earlier if name != MANIFEST], set(earlier)
        for name in _names_in(self._workspace.data) if parts else ():
            old = os.path.join(self.path, name if name in known else parts[0])
            copy_permissions(old, os.path.join(self._workspace.data, name))
        copy_permissions(self.path, self._workspace.data)

    def _dismiss_tasks(self) -> None:
        """Under another name, nothing new can appear in the folder while it is removed."""
        dismissed = f"{self.scratch}-dismissed"
        with suppress(FileNotFoundError):
            os.rename(self.scratch, dismissed)
        shutil.rmtree(dismissed, ignore_errors=True)

    def _refuse_unless_replaceable(self) -> None:
        out, path = self._out, self.path
        if os.path.exists(path) and not os.path.isdir(path):
            raise FileExistsError(f"{out} is a file, and a cluster writes a folder; choose another name")
        names = set(_names_in(path))
        ours: set[str] = set()
        with (
            suppress(OSError, ValueError, LookupError, TypeError),
            open(os.path.join(path, MANIFEST)) as file,
        ):
            ours = {*json.load(file)["files"], MANIFEST}
        if others := sorted(names - ours):
            raise FileExistsError(
                f"{out} holds {listed(others)}, which no cluster conversion wrote, so it is never replaced; "
                "choose another folder"
            )
        if names and not self._overwrite:
            raise FileExistsError(f"{out} exists; pass overwrite=True (--overwrite) to replace it")


def _names_in(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if not system.is_finder_file(name))
