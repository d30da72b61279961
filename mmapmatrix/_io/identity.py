"""Telling a file from one that took its name, and from what it was before a change."""

import os
from dataclasses import astuple, dataclass
from typing import Any

from mmapmatrix._pickles import Portable
from mmapmatrix.errors import FormatError


@dataclass(frozen=True)
class FileIdentity(Portable):
    """The device is left out, as it differs between NFS clients."""

    path: str
    inode: int
    size: int
    modified_ns: int
    version: str = ""
    """Behind a URL there is no inode or time, but whatever the server says of the version."""

    @classmethod
    def of(cls, path: str, status: os.stat_result | None = None) -> "FileIdentity":
        status = status or os.stat(path)
        return cls(os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns)

    def to_json(self) -> list[Any]:
        return list(astuple(self))

    def require_same(self, status: os.stat_result | None = None) -> None:
        """Refuse a file that is not the one that was opened. `status` is by default that of the path."""
        if FileIdentity.of(self.path, status) != self:
            raise self.changed_error()

    def changed_error(self) -> FormatError:
        return FormatError(f"{self.path} was replaced or changed since it was opened; open it again")


def changed_while_read(name: str) -> OSError:
    return OSError(f"{name} changed while it was read; convert it once it is complete")
