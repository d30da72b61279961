"""How an output appears all at once: it is built in a locked folder beside its name, then renamed."""

import contextlib
import errno
import fcntl
import os
import shutil
import stat

from mmapmatrix._io.paths import is_url, meta_path, pending_meta_path, workspace_path
from mmapmatrix._io.remote import without_secrets

_LOCK = "lock"


class Workspace:
    """The folder `OUT.partial`, held by one writer at a time. `data` in it becomes OUT."""

    def __init__(self, out: str, overwrite: bool) -> None:
        if is_url(out):
            raise ValueError(
                f"a memory map needs a local file, so the output cannot be {without_secrets(out)}; "
                "write it here, then upload it"
            )
        self.out = os.path.realpath(out)
        self.folder = workspace_path(self.out)
        self.data = self.path("data")
        self._shown = out
        self._overwrite = overwrite
        self._refuse_existing()
        if not os.path.isdir(os.path.dirname(self.out)):
            raise FileNotFoundError(f"cannot write {out}: the folder {os.path.dirname(out)} does not exist")
        self._lock: int | None = self._take_lock()
        try:
            self._place_pending_meta()
        except BaseException:
            self.release()
            raise

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def clear(self) -> None:
        """Remove everything that this run or an earlier one has built."""
        self._place_pending_meta()
        for entry in list(os.scandir(self.folder)):
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path)
            elif entry.name != _LOCK:
                os.unlink(entry.path)

    def publish(self) -> None:
        """Put the synced `data` in place, then its .meta if it has one, and let go of the folder."""
        self._refuse_existing()
        sync_folder(self.folder)
        os.replace(self.data, self.out)
        sync_folder(os.path.dirname(self.out))
        self.discard()

    def discard(self) -> None:
        if self._lock is None:
            return
        try:
            self.clear()
            os.unlink(self.path(_LOCK))
            with contextlib.suppress(OSError):  # the next writer may have moved in already
                os.rmdir(self.folder)
        finally:
            self.release()

    def release(self) -> None:
        """Let go of the folder and leave what is in it."""
        if self._lock is not None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(self._lock)
            self._lock = None

    def _refuse_existing(self) -> None:
        if os.path.exists(self.out) and not self._overwrite:
            raise FileExistsError(f"{self._shown} exists; pass overwrite=True (--overwrite) to replace it")

    def _take_lock(self) -> int:
        while True:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.folder)
            # The last holder may remove the folder at any point, and then we start over.
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as on_failure:
                names = os.listdir(self.folder) if stat.S_ISDIR(os.lstat(self.folder).st_mode) else None
                if names is None or (names and _LOCK not in names):
                    raise FileExistsError(f"{self.folder} is in the way, and is not mmapmatrix's; move it")
                lock = os.open(self.path(_LOCK), os.O_RDWR | os.O_CREAT, 0o666)
                on_failure.callback(os.close, lock)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise FileExistsError(f"{self._shown} is being written by another run") from None
                # The last holder may have removed the file between our open and our lock.
                if os.path.samestat(os.fstat(lock), os.stat(self.path(_LOCK))):
                    on_failure.pop_all()
                    return lock

    def _place_pending_meta(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.replace(pending_meta_path(self.out, os.stat(self.out).st_ino), meta_path(self.out))
            sync_folder(os.path.dirname(self.out))


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
