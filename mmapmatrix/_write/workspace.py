"""How an output appears all at once: it is built in a locked folder beside its name, then renamed."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from mmapmatrix._base import Kind, notify, system
from mmapmatrix._io.locks import FolderLock
from mmapmatrix._io.paths import (
    PENDING_META,
    UNPUBLISHED_DATA,
    find_pending_meta,
    meta_path,
    pending_meta_path,
    workspace_path,
)
from mmapmatrix._io.permissions import copy_permissions, hide_like, make_writable
from mmapmatrix._io.resolving import source_name
from mmapmatrix._io.urls import is_url


class Workspace:
    """The folder `OUT.partial`, held by one writer at a time. `data` in it becomes OUT."""

    def __init__(self, out: str, overwrite: bool, has_meta: bool = False) -> None:
        if is_url(out):
            raise ValueError(
                f"a memory map needs a local file, so the output cannot be {source_name(out)}; "
                "write it here, then upload it"
            )
        self.out = os.path.realpath(out)
        self.folder = workspace_path(self.out)
        self.data = self.path(UNPUBLISHED_DATA)
        self._typed, self._overwrite, self._has_meta = out, overwrite, has_meta
        self._new_meta: str | None = None
        self._scratch: str | None = None
        self._refuse_existing()
        if not os.path.isdir(os.path.dirname(self.out)):
            raise FileNotFoundError(f"cannot write {out}: the folder {os.path.dirname(out)} does not exist")
        self._lock = self._take_lock()
        try:
            hide_like(self.out, self.folder)
            make_writable(self.data)  # a killed run may have given it the mode of a read-only output
            self._place_pending_meta()
            if not self._lock.has_flock:
                text = "has no flock, so a second run that writes it at the same time may go unnoticed"
                notify(Kind.NO_LOCK, f"the file system of {out} {text}; run one at a time")
        except BaseException:
            self.release()
            raise

    @property
    def name(self) -> str:
        """The output as it was typed, for as long as that leads to it."""
        with contextlib.suppress(OSError):  # the working folder may be gone
            if os.path.realpath(self._typed) == self.out:
                return self._typed
        return self.out

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def room(self) -> int:
        """The free bytes of its disk, and those that its own files take already."""
        room = shutil.disk_usage(self.folder).free
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # another thread may be done with it
                    room += os.path.getsize(os.path.join(folder, name))
        return room

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """An empty folder that `clear` leaves alone, until it is removed at the end."""
        folder = self.path("scratch")
        shutil.rmtree(folder, ignore_errors=True)  # a killed run's
        os.mkdir(folder)
        self._scratch = folder
        try:
            yield folder
        finally:
            self._scratch = None
            shutil.rmtree(folder)

    def clear(self) -> None:
        """Remove everything that this run or an earlier one has built."""
        self._place_pending_meta()
        # A .meta goes first: left without its data, it would look like that of a published file.
        for entry in sorted(os.scandir(self.folder), key=lambda it: not it.name.startswith(PENDING_META)):
            if entry.path == self._scratch:
                continue
            if entry.is_dir(follow_symlinks=False):
                make_writable(entry.path)
                shutil.rmtree(entry.path)
            elif not FolderLock.owns(entry.name):
                with contextlib.suppress(FileNotFoundError):  # macOS deletes ._NAME along with NAME
                    os.unlink(entry.path)

    def new_meta_path(self) -> str:
        """Where to write the .meta of `data`."""
        self._new_meta = pending_meta_path(self.out, os.stat(self.data).st_ino)
        return self._new_meta

    def take_back_meta(self, name: str) -> None:
        """A killed run may have made its file `name` the .meta, and not published it. Its checkpoint needs it."""
        with contextlib.suppress(OSError):  # at worst, the run starts afresh
            if not os.path.exists(self.path(name)):
                os.replace(pending_meta_path(self.out, os.stat(self.data).st_ino), self.path(name))
                make_writable(self.path(name))

    def publish(self) -> None:
        """Put the synced `data` in place, then its .meta if it has one, and let go of the folder."""
        self._refuse_existing()
        if meta := self._new_meta:
            written = os.stat(self.data)
            with contextlib.suppress(OSError):  # see find_pending_meta
                os.utime(meta, ns=(written.st_atime_ns, written.st_mtime_ns))
            copy_permissions(meta_path(self.out) if os.path.exists(meta_path(self.out)) else self.out, meta)
        copy_permissions(self.out, self.data)
        sync_folder(self.folder)
        os.replace(self.data, self.out)
        sync_folder(os.path.dirname(self.out))
        if meta:
            self._place_meta(meta)
        self.discard()

    def discard(self) -> None:
        if not self._lock.is_held:
            return
        try:
            self.clear()
            self._lock.remove_folder()
        finally:
            self.release()

    def release(self) -> None:
        """Let go of the folder and leave what is in it."""
        self._lock.release()

    def _refuse_existing(self) -> None:
        out, meta = self.out, meta_path(self.out)
        if os.path.exists(out) and not os.path.isfile(out) and not os.path.isdir(out):
            raise FileExistsError(
                f"{self._typed} is a pipe, socket or device, which an output never replaces; "
                "write a regular file, and then copy it there"
            )
        if self._has_meta and os.path.exists(meta) and not os.path.isfile(meta):
            raise FileExistsError(f"{meta} is in the way, and is not a regular file; move it")
        if os.path.exists(out) and not self._overwrite:
            raise FileExistsError(f"{self._typed} exists; pass overwrite=True (--overwrite) to replace it")

    def _take_lock(self) -> FolderLock:
        try:
            return FolderLock(self.folder, self._typed)
        except PermissionError as error:
            if not os.path.isdir(self.folder):
                raise
            raise PermissionError(
                f"cannot write {self._typed}: {self.folder} is another user's unfinished work; "
                "have them delete it, or choose another name"
            ) from error

    def _place_pending_meta(self) -> None:
        """Finish what a writer began, that was killed between its two renames."""
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(self.out)
            if pending := find_pending_meta(self.out, status.st_ino, status.st_mtime_ns):
                self._place_meta(pending)

    def _place_meta(self, pending: str) -> None:
        os.replace(pending, meta_path(self.out))
        sync_folder(os.path.dirname(self.out))


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        system.sync(descriptor)
    except OSError as error:
        if not system.is_unsupported(error):  # not all can sync a folder
            raise
    finally:
        os.close(descriptor)
