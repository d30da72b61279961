"""Keeping a folder to one writer at a time, with `flock` or without."""

import contextlib
import errno
import fcntl
import os
import re
import socket
import stat
import uuid
from urllib.parse import quote

from mmapmatrix._base import system

_LOCK = "lock"
_CLAIM = re.compile(r"claim@(?P<host>[^@]*)@(?P<namespace>\d+)@(?P<process>\d+)@\w+")
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


class FolderLock:
    """Makes `folder` if need be, and holds it, or raises FileExistsError about `out`.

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
        """The last holder may have removed the file between our open and our lock."""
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
    """Its name, and which numbering of processes this is: containers may share the one and not the other."""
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
