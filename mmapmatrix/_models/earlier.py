"""Models of earlier releases, which saw other programs' HDF5 files as they are stored.

Those releases neither unpacked nor turned an array, and numbered the columns that AnnData or pandas had named. So in
such a file, or in what is now converted from it, a feature that a model knows as "3" may be other values.
"""

from collections.abc import Sequence

from mmapmatrix._base import listed, quoted
from mmapmatrix._view.view import View


def is_read_otherwise(view: View, features: Sequence[str]) -> bool:
    return _cause(view, features) is not None


def require_read_as_before(view: View, features: Sequence[str]) -> None:
    """Refuse a view for a model that may be of an earlier release, if that would have read other features from it."""
    if (cause := _cause(view, features)) is not None:
        raise ValueError(
            f"{cause}, while this model may be of a release that read the bare array; fit it again on this file, "
            "or predict an array of just its features, with the values that it was fitted on"
        )


def _cause(view: View, features: Sequence[str]) -> str | None:
    for part in view.base.store.parts if features else ():
        if conventions := sorted({*part.conventions, *part.metadata.provenance.get("conventions", ())}):
            return f"the values of {part.files[0].path} have been through the attributes {listed(conventions)}"
        if part.format.startswith("HDF5") and part.stored is None and (names := part.metadata.columns):
            for name in filter(str.isdecimal, features):
                if int(name) < len(names) and names[int(name)] != name:
                    return f"column {name} of {part.files[0].path} is named {quoted(names[int(name)])}"
    return None
