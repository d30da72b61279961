"""How an output appears all at once: it is built in a locked folder beside its name, then renamed."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import shutil
import socket
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import quote

from mmapmatrix._base import WarningKind, system, warn
from mmapmatrix._io.names import STANDARD_INPUT, is_url, local_file_of, real_path, source_name
from mmapmatrix._io.paths import (
    PENDING_META,
    UNPUBLISHED_DATA,
    find_pending_meta,
    meta_path,
    pending_meta_path,
    workspace_path,
)


class Workspace:
    """The folder `OUT.partial`, held by one writer at a time. `data` in it becomes OUT."""

    def __init__(self, out: str, overwrite: bool, is_own_meta: Callable[[str], bool] | None = None) -> None:
        """An output with a .meta gives `is_own_meta`, which tells a leftover of ours from a user's file."""
        if is_url(out):
            raise ValueError(
                f"a memory map needs a local file, so the output cannot be {source_name(out)}; "
                "write it here, then upload it"
            )
        self.out = os.path.realpath(out)
        self.folder = workspace_path(self.out)
        self.data = self.path(UNPUBLISHED_DATA)
        self.readers = _readers.get()
        self._typed, self._overwrite, self._is_own_meta = out, overwrite, is_own_meta
        self._new_meta: str | None = None
        self._scratch: str | None = None
        self._refuse_existing()
        if not os.path.isdir(os.path.dirname(self.out)):
            raise FileNotFoundError(f"cannot write {out}: the folder {os.path.dirname(out)} does not exist")
        self._lock = self._take_lock()
        try:
            self.readers.restrict(self.folder)
            with suppress(PermissionError):  # the folder may be a colleague's
                Readers.of_file(self.out).restrict(self.folder)
            make_writable(self.data)  # a killed run may have given it the mode of a read-only output
            self._place_pending_meta()
            if not self._lock.has_flock:
                text = "has no flock, so a second run that writes it at the same time may go unnoticed"
                warn(WarningKind.NO_LOCK, f"the file system of {out} {text}; run one at a time")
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
        """The bytes that the output may take: those free on its disk, and those that its own files take already."""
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
        shutil.rmtree(folder, ignore_errors=True)  # a killed run may have left one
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
        """Undo the renaming of the file `name` to a .meta by a run that was killed before it published.

        A resume needs it.
        """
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
            self.readers.restrict(meta)
        copy_permissions(self.out, self.data)
        self.readers.restrict(self.data)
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
        if self._is_own_meta and os.path.exists(meta) and not os.path.isfile(meta):
            raise FileExistsError(f"{meta} is in the way, and is not a regular file; move it")
        if os.path.exists(out) and not self._overwrite:
            raise FileExistsError(f"{self._typed} exists; pass overwrite=True (--overwrite) to replace it")
        if self._is_own_meta and not self._overwrite and os.path.exists(meta) and not self._is_own_meta(meta):
            raise FileExistsError(
                f"{meta} exists, and is not mmapmatrix's; move it, or pass overwrite=True (--overwrite) to replace it"
            )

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
        """Put in place the .meta of a writer that was killed between its two renames."""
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
        if not system.is_unsupported(error):  # not every file system can sync a folder
            raise
    finally:
        os.close(descriptor)


# ---- Keeping a folder to one writer at a time, with `flock` or without.

_LOCK = "lock"
_CLAIM = re.compile(r"claim@(?P<host>[^@]*)@(?P<namespace>\d+)@(?P<process>\d+)@\w+")
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


class FolderLock:
    """A lock on `folder`, which is made if need be. If another writer holds it, FileExistsError names `out`.

    Where there is no `flock`, a writer leaves a *claim*: an empty file whose name says which process it is.
    It looks for others only afterwards, so of two writers at least one sees the other.
    """

    def __init__(self, folder: str, out: str) -> None:
        self._folder, self._out = folder, out
        self._path = os.path.join(folder, _LOCK)
        self._claim: str | None = None
        self._descriptor: int | None = None
        while not self.is_held:
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder)
            try:
                self._take()
            except BaseException as error:
                self.release()
                # The last holder may remove the folder at any point, and then we start over.
                if not isinstance(error, FileNotFoundError):
                    raise

    @property
    def is_held(self) -> bool:
        return self._descriptor is not None

    @property
    def has_flock(self) -> bool:
        return self._claim is None

    @staticmethod
    def owns(name: str) -> bool:
        """Whether a file in the folder is for locking. NFS renames one that was deleted while it was open."""
        return name == _LOCK or name.startswith(".nfs") or bool(_CLAIM.fullmatch(name))

    def remove_folder(self) -> None:
        """Let go of the folder, which has nothing else in it any more."""
        try:
            os.unlink(self._path)
        finally:
            self.release()
        with contextlib.suppress(OSError):  # the next writer may have moved in already
            os.rmdir(self._folder)

    def release(self) -> None:
        if self._claim is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, self._claim))
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(self._descriptor)
        self._claim = self._descriptor = None

    def _take(self) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self._folder).st_mode)
        names = os.listdir(self._folder) if is_folder else []
        if not is_folder or not (any(map(self.owns, names)) or all(map(system.is_finder_file, names))):
            raise FileExistsError(f"{self._folder} is in the way, and is not mmapmatrix's; move it")
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileExistsError(f"{self._out} is being written by another run") from None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            self._claim = "@".join(["claim", *_this_machine(), str(os.getpid()), uuid.uuid4().hex])
            os.close(os.open(os.path.join(self._folder, self._claim), os.O_WRONLY | os.O_CREAT, 0o666))
        # Another machine may have mounted the folder without `flock`, so claims always count.
        self._refuse_other_claims()
        if not self._is_still_named(self._descriptor):
            self.release()

    def _is_still_named(self, descriptor: int) -> bool:
        """Whether the lock file still has its name.

        The last holder may have removed it between our open and our lock.
        """
        if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
            return True
        mark = uuid.uuid4().bytes  # inodes are not stable everywhere, so two may be one file
        os.pwrite(descriptor, mark, 0)
        with open(self._path, "rb") as named:
            return named.read(len(mark)) == mark

    def _refuse_other_claims(self) -> None:
        for name in os.listdir(self._folder):
            if name == self._claim or not (claim := _CLAIM.fullmatch(name)):
                continue
            path = os.path.join(self._folder, name)
            if (claim["host"], claim["namespace"]) != _this_machine() or _is_running(int(claim["process"])):
                raise FileExistsError(
                    f"{self._out} is being written by another run (process {claim['process']} on "
                    f"{claim['host']}); if that has ended, delete {path} and try again"
                )
            os.unlink(path)


def _this_machine() -> tuple[str, str]:
    """The host's name and its PID namespace. Containers may share the one and not the other."""
    namespace = ""
    with contextlib.suppress(OSError):
        namespace = re.sub(r"\D", "", os.readlink("/proc/self/ns/pid"))
    return quote(socket.gethostname(), safe=""), namespace or "0"


def _is_running(process: int) -> bool:
    try:
        os.getpgid(process)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


# ---- Giving a new file the permissions of the one that it replaces.

_NOT_KEPT = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def copy_permissions(old: str, new: str) -> None:
    """Give `new` the mode and the ACL of `old`, if that exists, and its owner and group as far as we may."""
    try:
        wanted = os.stat(old)
    except FileNotFoundError:
        return
    found = os.stat(new)
    if (found.st_uid, found.st_gid) != (wanted.st_uid, wanted.st_gid):
        for owner in (-1, wanted.st_uid):  # only root may give a file away
            with suppress(OSError):
                os.chown(new, owner, wanted.st_gid)
    system.copy_access_lists(old, new)
    mode = wanted.st_mode & (0o7777 if stat.S_ISDIR(wanted.st_mode) else 0o777)
    if os.stat(new).st_gid != wanted.st_gid:  # what one group was allowed is not meant for another
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    _set_mode(new, mode)


def make_writable(path: str) -> None:
    """Let the owner write to a file or a folder, if it exists."""
    with suppress(FileNotFoundError, PermissionError):
        mode = os.stat(path).st_mode
        _set_mode(path, stat.S_IMODE(mode) | (stat.S_IRWXU if stat.S_ISDIR(mode) else 0o600))


def _set_mode(path: str, mode: int) -> None:
    try:
        if stat.S_IMODE(os.stat(path).st_mode) != mode:
            os.chmod(path, mode)
    except OSError as error:
        if error.errno not in _NOT_KEPT:
            raise


# ---- Keeping an output from those who cannot read its sources.


@dataclass(frozen=True)
class Readers:
    """Who may read some files, besides their owners. By default everyone. `a & b` are those who are in both."""

    everyone: bool = True
    group: int | None = None
    """Unless everyone may, the one group whose members may."""
    access_list: bytes | None = None
    """The ACL that goes with `group`. Where a file has one, its group bits are about all whom that names."""

    @classmethod
    def of(cls, sources: Iterable[str]) -> Readers:
        """Who may read all of these paths and the .meta beside each. A pipe or a remote file sets no limit."""
        readers = cls()
        for path in filter(None, map(local_file_of, sources)):
            beside = [path, meta_path(path), *([meta_path(real_path(path))] if os.path.islink(path) else [])]
            for each in [0] if path == STANDARD_INPUT else beside:
                if os.path.isfile(each):
                    readers &= cls.of_file(each)
        return readers

    @classmethod
    def of_file(cls, path: str | int) -> Readers:
        try:
            status = os.stat(path)
        except (FileNotFoundError, PermissionError):
            return cls()
        if not status.st_mode & stat.S_IRGRP:
            return cls(False)
        return cls() if status.st_mode & stat.S_IROTH else cls(False, status.st_gid, system.access_list(path))

    def __and__(self, other: Readers) -> Readers:
        return other if self.everyone else self if other.everyone or other == self else Readers(False)

    def restrict(self, path: str) -> None:
        """Take a file or a folder away from all others."""
        if not self.everyone:
            status = os.stat(path)
            is_same_group = (status.st_gid, system.access_list(path)) == (self.group, self.access_list)
            _set_mode(path, stat.S_IMODE(status.st_mode) & ~(stat.S_IRWXO | (0 if is_same_group else stat.S_IRWXG)))


_readers: ContextVar[Readers] = ContextVar("readers", default=Readers())  # noqa: B039  (it is immutable)


@contextlib.contextmanager
def readable_only_by(readers: Readers) -> Iterator[None]:
    """Keep each Workspace that this thread opens meanwhile, and the output from it, from all but `readers`."""
    token = _readers.set(_readers.get() & readers)
    try:
        yield
    finally:
        _readers.reset(token)
