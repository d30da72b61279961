"""A fitted model on disk: a .npz of float arrays and one JSON description (see docs/formats.md)."""

import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, system
from mmapmatrix.errors import FormatError

FORMAT = "mmapmatrix model"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelFile:
    kind: str
    description: dict[str, Any]
    arrays: dict[str, Array]

    def write(self, path: str, overwrite: bool) -> None:
        from mmapmatrix._io.publishing import Workspace

        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": self.kind, **self.description}
        members: dict[str, Any] = {"description": np.array(json.dumps(header).encode()), **self.arrays}
        workspace = Workspace(path, overwrite)
        try:
            with open(workspace.data, "wb") as file:
                np.savez(file, **members)
                file.flush()
                system.sync(file.fileno())
            workspace.publish()
        finally:
            workspace.discard()

    @classmethod
    def read(cls, path: str) -> "ModelFile":
        with open(path, "rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    arrays = {_stem(name): _member(archive, name) for name in archive.namelist()}
                header = json.loads(arrays.pop("description").item())
                if header["format"] != FORMAT:
                    raise ValueError("it is of another format")
                version, kind = int(header["format_version"]), str(header["kind"])
            except Exception as error:  # zipfile and NumPy raise a dozen kinds between them
                raise FormatError(f"{path} is not an mmapmatrix model, or is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise FormatError(
                f"{path} has model format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade mmapmatrix"
            )
        return cls(kind, header, arrays)


def _stem(name: str) -> str:
    return name.removesuffix(".npy")


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reaching the end is also what checks the CRC
            raise ValueError(f"{name} is longer than its header says")
    return array
