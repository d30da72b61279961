"""Packed values, as netCDF's conventions define them: a fill value is missing, and any other is scaled and shifted."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType
from mmapmatrix._store.metadata import digest_of_text
from mmapmatrix._store.store import ConvertedStore, Store
from mmapmatrix._table.casting import cast_rows
from mmapmatrix.errors import FormatError

_SCALE, _OFFSET, _UNSIGNED = "scale_factor", "add_offset", "_Unsigned"
_FILLS = ("_FillValue", "missing_value")
RESCALING = frozenset([_SCALE, _OFFSET, _UNSIGNED])
"""The attributes that spoil the values if they are applied twice."""

Packing = dict[str, Array]
"""The numbers of each attribute that changes an array's values."""


def packing_of(attributes: Any, dtype: DType) -> Packing:
    packing = {}
    if dtype.kind == "i" and str(attributes.get(_UNSIGNED)).lower() in ("true", "b'true'"):
        packing[_UNSIGNED] = np.empty(0)
    for name, neutral in ((_SCALE, 1), (_OFFSET, 0)):
        if ((numbers := _numbers(attributes, name)) != neutral).any():
            packing[name] = numbers.astype(str).astype(np.float64)  # float32's 0.01, and not 0.009999999776
    for name in _FILLS:
        numbers = _numbers(attributes, name)
        if len(numbers := numbers[~np.isnan(numbers)]):
            with np.errstate(over="ignore"):
                packing[name] = numbers.astype(dtype) if dtype.kind == "f" else numbers
    return packing


def _numbers(attributes: Any, name: str) -> Array:
    numbers = np.ravel(attributes[name] if name in attributes else [])  # noqa: SIM401  (`get` is slow to miss)
    if numbers.dtype.kind in "SUO":
        with suppress(ValueError, TypeError):  # some programs write every attribute as text
            numbers = numbers.astype(np.float64)
    return numbers if numbers.dtype.kind in "iuf" else np.empty(0)


class UnpackedStore(ConvertedStore):
    """The true values of a packed array: in float64 if they are scaled, and else in a dtype that holds them."""

    def __init__(self, packed: Store, packing: Packing, where: str) -> None:
        self._packing, self._where = packing, where
        self._raw_dtype = np.dtype(f"u{packed.dtype.itemsize}") if _UNSIGNED in packing else packed.dtype
        self._fills = [fill for name in _FILLS for fill in packing.get(name, ())]
        dtype = np.result_type(self._raw_dtype, np.float32) if self._fills else self._raw_dtype
        for name in (name for name in (_SCALE, _OFFSET) if name in packing):
            dtype = np.result_type(dtype, np.float64)
            if len(packing[name]) not in (1, packed.shape[1]) or not np.isfinite(packing[name]).all():
                raise FormatError(
                    f"{where} cannot be unpacked: its {name} is neither one finite number nor one for each column; "
                    "read it with h5py, and convert the true values"
                )
        super().__init__(packed, dtype)
        self.applied = packed.applied.union(packing)
        meaning = repr([packed.digest, {name: numbers.tolist() for name, numbers in packing.items()}])
        self.metadata = replace(packed.metadata, moments=None, digest=digest_of_text(meaning))

    def convert(self, rows: Array) -> Array:
        raw, is_missing = rows.astype(self._raw_dtype, copy=False), np.zeros(rows.shape, bool)
        for fill in self._fills:
            is_missing |= rows == fill
            if _UNSIGNED in self._packing:  # a fill value is written with either sign
                is_missing |= raw == fill
        is_scaled = _SCALE in self._packing or _OFFSET in self._packing
        is_long = raw.dtype.kind in "iu" and raw.dtype.itemsize == 8
        if self._fills and is_long and not is_scaled and cast_rows(np.where(is_missing, 0, raw), self.dtype)[1]:
            raise FormatError(
                f"{self._where} has a fill value, and whole numbers that float64 would round; read it with h5py"
            )
        values = raw.astype(self.dtype)
        if self._fills:
            values[is_missing] = np.nan
        if _SCALE in self._packing:
            values *= self._packing[_SCALE]
        if _OFFSET in self._packing:
            values += self._packing[_OFFSET]
        return values
