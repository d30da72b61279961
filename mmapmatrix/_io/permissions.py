"""Giving a new file the permissions of the one that it replaces."""

import errno
import os
import stat
from contextlib import suppress

from mmapmatrix._base import system

_NOT_KEPT = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def copy_permissions(old: str, new: str) -> None:
    """The mode and access list, and the owner and group as far as we may. Nothing, where there is no `old`."""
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


def hide_like(old: str, folder: str) -> None:
    """Keep those who cannot read `old` out of the folder in which its successor is built."""
    with suppress(FileNotFoundError, PermissionError):  # the folder may be a colleague's
        wanted, found = os.stat(old), os.stat(folder)
        others_read = wanted.st_mode & stat.S_IROTH
        group_reads = wanted.st_mode & stat.S_IRGRP if found.st_gid == wanted.st_gid else others_read
        hidden = (0 if group_reads else stat.S_IRWXG) | (0 if others_read else stat.S_IRWXO)
        _set_mode(folder, stat.S_IMODE(found.st_mode) & ~hidden)


def make_writable(path: str) -> None:
    """For its owner, if it is there."""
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
