"""Getting a ready batch through a stock `DataLoader`, which wants a list of samples to collate.

The list that it gets is lazy, and its first sample has a type of our own. The default collate picks
its method by that type, and ours hands back the batch. Any other `collate_fn` just sees samples.
"""

import contextlib
from collections import UserList
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import default_collate

from mmapmatrix._base import cached_property
from mmapmatrix._load.containers import map_fields


def sample_of(batch: Any, row: int) -> Any:
    return _map_tensors(lambda tensor: tensor[row] if tensor.ndim else tensor, batch)


def _map_tensors(change: Callable[[torch.Tensor], Any], batch: Any) -> Any:
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, PackedSequence):
        raise ValueError(
            "the transform made a PackedSequence, which cannot be cut into samples; use Loader, "
            "or pack in the DataLoader's collate_fn"
        )
    return map_fields(lambda field: _map_tensors(change, field), batch)


def samples_of(batch: Any, count: int) -> Any:
    """What `__getitems__` returns for a batch of `count` rows."""
    if type(batch) in (tuple, list, dict) and count:
        return _Samples.of(batch, count)
    return _split(batch, count)  # `collate_fn=torch.stack` takes nothing but a real list


def _split(batch: Any, count: int) -> list[Any]:
    def has_rows(field: Any) -> bool:
        return isinstance(field, torch.Tensor) and field.shape[:1] == (count,)

    if has_rows(batch):
        return list(batch.unbind())
    if type(batch) is tuple and all(map(has_rows, batch)):
        return list(zip(*(field.unbind() for field in batch), strict=True))
    _map_tensors(lambda tensor: _require_rows(tensor, count), batch)
    return [sample_of(batch, row) for row in range(count)]


def _require_rows(tensor: torch.Tensor, count: int) -> None:
    if tensor.ndim and len(tensor) != count:
        raise ValueError(f"the transform made {len(tensor):,} rows of {count:,}, so they cannot be samples")


class _FirstTuple(tuple[Any, ...]):
    pass


class _FirstDict(dict[Any, Any]):
    pass


class _Samples(UserList[Any]):
    batch: Any
    _count: int

    @classmethod
    def of(cls, batch: Any, count: int) -> "_Samples":
        samples = cls.__new__(cls)
        samples.batch, samples._count = batch, count
        return samples

    @cached_property
    def data(self) -> list[Any]:
        return _split(self.batch, self._count)

    @property
    def is_whole(self) -> bool:
        """Whether nobody has had the list, and so the chance to change it."""
        return "data" not in self.__dict__

    def __len__(self) -> int:
        return self._count if self.is_whole else len(self.data)

    def __iter__(self) -> Any:
        return iter(self.data)

    def __getitem__(self, key: Any) -> Any:
        if self.is_whole and key == 0:
            return (_FirstDict if isinstance(self.batch, dict) else _FirstTuple)(sample_of(self.batch, 0))
        return self.data[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)


def _collate(samples: Any, *, collate_fn_map: Any = None) -> Any:
    if isinstance(samples, _Samples) and samples.is_whole:
        return samples.batch if isinstance(samples.batch, dict) else list(samples.batch)
    first, *others = samples
    return default_collate([dict(first) if isinstance(first, dict) else tuple(first), *others])


# torch documents this map in a private module. Without it we are only slower.
with contextlib.suppress(ImportError):
    from torch.utils.data._utils.collate import default_collate_fn_map

    default_collate_fn_map[_FirstTuple] = default_collate_fn_map[_FirstDict] = _collate
