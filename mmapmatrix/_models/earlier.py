"""Models of earlier releases, which saw other programs' HDF5 files as they are stored.

Those releases neither unpacked nor turned an array, and numbered the columns that AnnData or pandas had named. So in
such a file, a feature that a model knows as "3" may now be other values.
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
    parts = [part for part in view.base.store.parts if part.format.startswith("HDF5") and part.stored is None]
    if not parts or not (numbered := [name for name in features if name.isdecimal()]):
        return None
    for part in parts:
        path, names = part.files[0].path, part.metadata.columns or ()
        if part.conventions:
            return f"the values of {path} are read by its {listed(sorted(part.conventions))}"
        for name in numbered:
            if int(name) < len(names) and names[int(name)] != name:
                return f"column {name} of {path} is named {quoted(names[int(name)])}"
    return None
