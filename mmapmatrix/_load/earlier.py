"""Models and specs of earlier releases, which saw other programs' HDF5 files as they are stored.

Those releases neither unpacked nor turned an array, and numbered the columns that AnnData or pandas had named. So in
such a file, or in what is now converted from it, a feature that a model knows as "3" may be other values.
"""

from collections.abc import Sequence
from typing import Literal

from mmapmatrix._base import listed, quoted
from mmapmatrix._view.view import View

_WAYS_ON = {
    "model": "fit it again on this file, or predict an array of just its features, with the values it was fitted on",
    "spec": "make the training set again and train on that, or convert the bare array that h5py reads, and use that",
}


def is_read_otherwise(view: View, features: Sequence[str]) -> bool:
    return _cause(view, features) is not None


def require_read_as_before(view: View, features: Sequence[str], saved: Literal["model", "spec"] = "model") -> None:
    """Refuse a view for what may be of an earlier release, if that would have read other features from it."""
    if (cause := _cause(view, features)) is not None:
        raise ValueError(f"{cause}, while this {saved} may be of a release that read the bare array; {_WAYS_ON[saved]}")


def _cause(view: View, features: Sequence[str]) -> str | None:
    for part in view.base.store.parts if features else ():
        if conventions := sorted({*part.conventions, *part.metadata.provenance.get("conventions", ())}):
            return f"the values of {part.files[0].path} have been through the attributes {listed(conventions)}"
        if part.format.startswith("HDF5") and part.stored is None and (names := part.metadata.columns):
            for name in filter(str.isdecimal, features):
                if int(name) < len(names) and names[int(name)] != name:
                    return f"column {name} of {part.files[0].path} is named {quoted(names[int(name)])}"
    return None
