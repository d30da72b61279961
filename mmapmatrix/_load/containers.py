"""The containers that a transform may put a batch's arrays in."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any


def map_fields(change: Callable[[Any], Any], batch: Any) -> Any:
    """A copy of a container with each of its own fields changed. Anything else comes back as it is."""
    if isinstance(batch, Mapping):
        return {key: change(value) for key, value in batch.items()}
    if isinstance(batch, tuple | list):
        fields = [change(field) for field in batch]
        return type(batch)(*fields) if hasattr(batch, "_fields") else type(batch)(fields)
    is_dataclass = dataclasses.is_dataclass(type(batch))
    if not is_dataclass and not isinstance(batch, SimpleNamespace):
        return batch
    # Not `dataclasses.replace`, which runs `__post_init__` again. Fields may be slots, frozen or unset.
    names = [field.name for field in dataclasses.fields(batch)] if is_dataclass else []
    changed = copy.copy(batch)
    for name in {*names, *getattr(batch, "__dict__", ())}:
        if hasattr(batch, name):
            object.__setattr__(changed, name, change(getattr(batch, name)))
    return changed
