"""How rows become `x` and `y`, in terms that carry over to other data: names, not positions."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmapmatrix._features.columns import as_list
from mmapmatrix._pickles import Portable

ELEMENTS = {
    "float16": ("f", 2),
    "bfloat16": ("B", 2),
    "float32": ("f", 4),
    "float64": ("f", 8),
    "bool": ("b", 1),
    **{f"int{8 * size}": ("i", size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": ("u", size) for size in (1, 2, 4, 8)},
}
"""The dtypes of batches, with the kind and size that the native code knows them by."""


@dataclass(frozen=True)
class Spec(Portable):
    """`fill`, `mean` and `scale` have a value for each feature. A scale of 0 marks a constant column."""

    features: list[str]
    target: str | list[str] | None
    dtype: str
    target_dtype: str
    categories: dict[str, list[str]]
    fill: list[float] | None
    mean: list[float] | None
    scale: list[float] | None

    # The fields of version 2. A spec that uses none is saved as version 1, which earlier releases read.
    sample_weight: str | None = None
    target_mean: list[float] | None = None
    target_scale: list[float] | None = None
    absent_codes: dict[str, list[int]] | None = None
    """With `split_categorical`: for each categorical feature, the codes that no training row has."""
    sequence: dict[str, Any] | None = None
    """The `horizon` and `groups` of a `SequenceDataset`."""

    @property
    def targets(self) -> list[str]:
        return as_list(self.target)

    @property
    def coded_features(self) -> list[str]:
        """Those that `split_categorical` serves apart."""
        return (
            [] if self.absent_codes is None else [name for name in self.features if name in self.categories]
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        kept = {name: value for name, value in fields.items() if name not in _ADDED or value is not None}
        return {"version": 2 if kept.keys() & _ADDED else 1, **copy.deepcopy(kept)}

    @classmethod
    def from_dict(cls, saved: Any) -> "Spec":
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise TypeError("like takes a MatrixDataset, or the spec of one")
        if saved["version"] != (2 if saved.keys() & _ADDED else 1):
            raise ValueError(f"this spec has version {saved['version']!r}; upgrade mmapmatrix to use it")
        names = [field.name for field in dataclasses.fields(cls) if field.name in saved]
        try:
            spec = cls(**{name: copy.deepcopy(saved[name]) for name in names})
            is_sound = spec._is_sound()
        except (AttributeError, KeyError, TypeError):
            is_sound = False
        if not is_sound:
            raise ValueError("this spec is damaged; take it again from the training set")
        return spec

    def _is_sound(self) -> bool:
        def are_numbers(count: int, *lists: list[float] | None) -> bool:
            return all(
                each is None or (len(each) == count and all(map(math.isfinite, each))) for each in lists
            )

        absent, sequence = self.absent_codes or {}, self.sequence or {"horizon": 0, "groups": []}
        return (
            {self.dtype, self.target_dtype} <= ELEMENTS.keys()
            and are_numbers(len(self.features), self.fill, self.mean, self.scale)
            and are_numbers(len(self.targets or self.target_mean or ()), self.target_mean, self.target_scale)
            and (self.mean is None) == (self.scale is None)
            and (self.target_mean is None) == (self.target_scale is None)
            and isinstance(self.sample_weight, str | None)
            and absent.keys() == set(self.coded_features)
            and all(code in range(len(self.categories[name])) for name in absent for code in absent[name])
            and sequence["horizon"] >= 0
            and isinstance(sequence["groups"], list)
        )


_ADDED = {field.name for field in dataclasses.fields(Spec) if field.default is None}
