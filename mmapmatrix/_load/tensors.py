"""The datasets, the loader and the sampler of `mmapmatrix.torch`, with their ranks and collation."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import UserList
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
import torch.distributed
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import Dataset, Sampler, default_collate

from mmapmatrix._base import Array, at_least, cached_property
from mmapmatrix._base.checks import whole_number
from mmapmatrix._io.paths import Paths
from mmapmatrix._load.dataset import RowDataset, SequencesOfRows, map_fields
from mmapmatrix._load.devices import RingCarrier, on_device
from mmapmatrix._load.devices import checked_device as checked_device
from mmapmatrix._load.features import ELEMENTS, ColumnKeys
from mmapmatrix._load.loader import EpochLoader, checked_rank, given_ranks
from mmapmatrix._load.order import Schedule, Shuffle, bucket_batches, rank_rows
from mmapmatrix._load.slabs import Carrier
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._saving import Pickled
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view.join_store import with_values_of


class MatrixDataset(RowDataset, Dataset[Any]):
    """The rows of a matrix as a map-style dataset. It never shards by itself.

    `ds[i]`, `ds[a:b]` and `ds[indices]` give `(x, y, weight, rows)` as fresh tensors, less what was not
    asked for. A NaN, an infinity or a value that a dtype cannot hold is a ValueError when its row is served.

    Args:
        matrix_or_path: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: The name or position of one column, for a `y` of shape `(B,)`, or a list, for `(B, k)`.
        features: The columns of `x`; by default all but the target and the weight. The target is never one.
        exclude: Columns to leave out of the features.
        sample_weight: The column of each row's weight, which is finite and not negative.
        dtype: That of `x`.
        target_dtype: By default int64 for a categorical target, and otherwise `dtype`.
        standardize: Scale to mean 0 and deviation 1 over this matrix's rows: all the features for True,
            or those of a list. A constant column gives 0, and category codes are left alone.
        standardize_target: Scale `y` too. `inverse_target` undoes it.
        fill_missing: A number or "mean", put for a missing feature before it is standardized. With
            "mean", or a number that is a category's code, a missing category gets the code after its
            column's last. "keep" serves NaN and infinities, also beside `like`.
        split_categorical: Make `x` a pair: the numbers, and the categories' int64 codes, for embeddings
            with `cardinalities` rows.
        like: A dataset or its `spec`, whose columns, vocabularies, dtypes, scales and fills to use.
            A matrix without the target gives `x` alone.
        with_rows: Add each row's number in this matrix as a last item.
        transform: Gets each batch, as `ds[indices]` would give it, and returns what to give instead.

    >>> from mmapmatrix.torch import MatrixDataset
    >>> dataset = MatrixDataset("homes.npy", target="price", features=["rooms", "area"])
    >>> dataset[0]
    (tensor([ 2., 50.]), tensor(300.))
    """

    def __init__(
        self,
        matrix_or_path: Matrix | Paths,
        *,
        target: ColumnKeys | None = None,
        features: ColumnKeys | None = None,
        exclude: ColumnKeys | None = None,
        sample_weight: str | int | None = None,
        dtype: torch.dtype = torch.float32,
        target_dtype: torch.dtype | None = None,
        standardize: bool | ColumnKeys = False,
        standardize_target: bool = False,
        fill_missing: float | Literal["mean", "keep"] | None = None,
        split_categorical: bool = False,
        like: RowDataset | Mapping[str, Any] | None = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(
            matrix_or_path,
            target=target,
            features=features,
            exclude=exclude,
            sample_weight=sample_weight,
            dtype=dtype,
            target_dtype=target_dtype,
            standardize=standardize,
            standardize_target=standardize_target,
            fill_missing=fill_missing,
            split_categorical=split_categorical,
            like=like,
            with_rows=with_rows,
            transform=transform,
        )

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if type(self).__getitem__ is not MatrixDataset.__getitem__:  # a subclass expects one row at a time
            return [self[index] for index in indices]
        return samples_of(self[list(indices) if isinstance(indices, tuple) else indices], len(indices))

    @staticmethod
    def _first_of(batch: Any) -> Any:
        return sample_of(batch, 0)

    @staticmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        if dtype == "bfloat16":  # NumPy has no such type, so its bits come as integers
            return lambda array: torch.from_numpy(array).view(torch.bfloat16)
        return torch.from_numpy

    @staticmethod
    def _dtype_name(dtype: Any) -> str:
        name = str(dtype).removeprefix("torch.")
        if not isinstance(dtype, torch.dtype) or name not in ELEMENTS:
            raise TypeError(f"a batch has a real torch dtype, such as torch.float32, not {dtype!r}")
        return name

    def _widened_with(self, y: Any, constants: Array) -> tuple[Any, Any]:
        if not isinstance(y, torch.Tensor):
            return super()._widened_with(y, constants)
        y = y if y.dtype == torch.float64 else y.float()
        return y, y.new_tensor(constants)


class SequenceDataset(SequencesOfRows, MatrixDataset):
    """Sequences of consecutive rows, for time series. They are gathered when asked for, and never stored.

    `x` has the shape `(B, length, features)`. A weight is that of the row that `y` comes from, and
    `with_rows` gives each sequence's first row.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        length: The rows of a sequence.
        horizon: With 0, `y` is the target in the sequence's last row. Otherwise it is the next so many
            targets, `(B, horizon)`, and the target's past is a feature by default.
        stride: A sequence starts at every `stride`-th row of a group.
        groups: A column, the name of the row labels, or a list of them. A sequence and its horizon stay in
            one group, whose rows must be consecutive. It is no feature by default.
        max_gap: With a time index, the longest step within a sequence and its horizon: a timedelta, or text such as
            "2h". By default ten times the median positive step. False takes the rows as they come.
        arguments: Those of `MatrixDataset`. `like` also gives `horizon`, `groups` and `max_gap`, if they are left out.

    >>> from mmapmatrix.torch import SequenceDataset
    >>> dataset = SequenceDataset("homes.npy", 2, horizon=1, target="price", features=["price"])
    >>> x, y = dataset[:]
    >>> x[:, :, 0].tolist(), y.tolist()
    ([[300.0, 400.0], [400.0, 620.0]], [[620.0], [150.0]])
    """


class Loader(EpochLoader):
    """Batches of a `MatrixDataset`, prefetched on threads, with every row once an epoch across all ranks.

    Each pass is the next epoch, unless `set_epoch` says otherwise or the last pass took only one batch.

    Args:
        dataset: A `MatrixDataset`, or a `SequenceDataset`, whose sequences then stand for the rows.
        batch_size: The rows of a batch, on each rank.
        shuffle: True permutes blocks of the file and then the rows within large windows of them, which
            stays fast beyond memory. "full" permutes all rows at once, for data that is cached.
        seed: With the epoch, it decides the order.
        weights: Draw `len(dataset)` rows an epoch with replacement, always shuffled: in proportion to this
            column, or with "balanced", equally often from each of the target's classes.
        drop_last: Serve full batches only.
        rank: This process, from 0. By default that of `torch.distributed`, once it has a process group.
        world_size: How many processes share the rows, by the same default. 1 serves all rows here.
            Otherwise an unshuffled loader serves only this rank's share too.
        device: Where to put the batches. A `transform` still gets them on the CPU. What then moves is the tensors
            in its tuples, lists, mappings and dataclasses, and whatever has a `to` method.

    >>> from mmapmatrix.torch import Loader, MatrixDataset
    >>> loader = Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)
    >>> [tuple(x.shape) for x, y in loader]
    [(3, 3), (1, 3)]
    """

    _dataset_class = MatrixDataset
    prefetch_factor = None
    """This is for Accelerate's `skip_first_batches`, whose own default a `DataLoader` with no workers refuses."""

    def __init__(
        self,
        dataset: MatrixDataset,
        batch_size: int,
        *,
        shuffle: Shuffle = False,
        seed: int = 0,
        weights: str | int | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        super().__init__(
            dataset,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            weights=weights,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
        )
        self._device = None if device is None else checked_device(device)

    def _find_rank(self) -> tuple[int, int]:
        return find_rank(self._given_rank, self._given_world_size)

    def _require_agreement(self) -> None:
        if is_whole_group(*self._ranks):
            require_agreement(self._data["values"], self._data["selection"], self._seed)

    @property
    def _ring_device(self) -> torch.device | None:
        """The GPU that whole slabs go to. A transform gets each batch on the CPU first, so its results travel alone."""
        is_cuda = self._device is not None and self._device.type == "cuda"
        return self._device if is_cuda and self.dataset._transform is None else None

    def _new_carrier(self) -> Carrier[Any]:
        return super()._new_carrier() if self._ring_device is None else RingCarrier(self.dataset, self._ring_device)

    def _deliver(self, batches: Iterator[Any]) -> Iterator[Any]:
        if self._device is None or self._ring_device is not None:
            return batches
        is_there = self._device.type == "cpu" and self.dataset._transform is None
        return batches if is_there else on_device(batches, self._device)


class BucketSampler(Pickled, Sampler[list[int]]):
    """A `batch_sampler` for a stock `DataLoader`: rows of similar length, shuffled, each once across all ranks.

    Each pass is the next epoch, unless `set_epoch` says otherwise. It keeps 8 bytes a row.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        by: The column that the rows are ranked by.
        batch_size: The rows of a batch, which all come from one bucket.
        buckets: How many parts of about equal size the ranked rows are cut into.
        seed: With the epoch, it decides the order.
        rank: This process, as for `Loader`.
        world_size: How many processes share the rows, as for `Loader`. Give 1 where a framework shards the batches.

    >>> from mmapmatrix.torch import BucketSampler
    >>> sampler = BucketSampler("homes.npy", "area", 2, buckets=2)
    >>> sorted(map(sorted, sampler))
    [[0, 3], [1, 2]]
    """

    _given_rank: int | None = None
    _given_world_size: int | None = None

    def __init__(
        self,
        matrix: Matrix | Paths,
        by: str | int,
        batch_size: int,
        *,
        buckets: int = 10,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._given_rank, self._given_world_size = given_ranks(rank, world_size)
        self.batch_size = at_least(1, batch_size, "batch_size")
        self._buckets = at_least(1, buckets, "buckets")
        self._seed, self._epoch = whole_number(seed, "seed"), 0
        if not is_scalar(by):
            raise TypeError(
                f"by is the name or position of one column, not a {type(by).__name__}; to rank by values of "
                "your own, make them a column with matrix.join(series), and give its name"
            )
        lengths = with_values_of(view_of(matrix), [by]).read(columns=by)[:, 0]
        if np.isnan(lengths).any():
            raise ValueError(f"row {np.isnan(lengths).argmax():,} has no length; select the rows that have one")
        self._ranked = rank_rows(lengths, self._seed)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch.

        Args:
            epoch: From 0.

        >>> from mmapmatrix.torch import BucketSampler
        >>> sampler = BucketSampler("homes.npy", "area", 2, buckets=2)
        >>> sampler.set_epoch(3)
        """
        self._epoch = at_least(0, epoch, "epoch")

    def __len__(self) -> int:
        return self._schedule(self._find_rank()[1]).steps

    def __iter__(self) -> Iterator[list[int]]:
        rank, world_size = self._find_rank()
        if world_size > 1 and is_whole_group(rank, world_size):
            require_agreement("buckets", str(len(self._ranked)), self._seed)
        schedule = self._schedule(world_size)
        self._epoch += 1
        yield from bucket_batches(self._ranked, schedule, rank, self._buckets, self._seed, self._epoch - 1)

    def _schedule(self, world_size: int) -> Schedule:
        return Schedule((range(len(self._ranked)),), world_size, self.batch_size, drop_last=False)

    def _find_rank(self) -> tuple[int, int]:
        rank, world_size = find_rank(self._given_rank, self._given_world_size)
        accelerate = sys.modules.get("accelerate.state")
        if world_size > 1 and self._given_world_size is None and accelerate and accelerate.is_initialized():
            raise ValueError(
                "Accelerate shards a DataLoader that it prepares, and sharding twice would lose rows; give the "
                f"BucketSampler world_size=1 if its DataLoader is prepared, and otherwise world_size={world_size}"
            )
        return rank, world_size


# ---- Finding this process's rank.


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The rank and world size, with what was not given taken from the process group."""
    if rank is None and world_size == 1:
        return 0, 1
    if rank is None or world_size is None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            if world_size not in (None, torch.distributed.get_world_size()):
                raise ValueError(f"world_size={world_size} is not that of the process group, so give rank too")
            world_size = torch.distributed.get_world_size()
            rank = torch.distributed.get_rank() if rank is None else rank
        elif rank or world_size:
            raise ValueError("without a process group, give both rank and world_size")
        elif int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise RuntimeError(
                f"WORLD_SIZE is {os.environ['WORLD_SIZE']} but there is no process group, so every rank would "
                "see all rows; call torch.distributed.init_process_group first, or give rank and world_size"
            )
        else:
            return 0, 1
    return checked_rank(rank, world_size)


def is_whole_group(rank: int, world_size: int) -> bool:
    """Whether these are the process group's own rank and size."""
    distributed = torch.distributed
    has_group = distributed.is_available() and distributed.is_initialized()
    return has_group and (rank, world_size) == (distributed.get_rank(), distributed.get_world_size())


_shuffles: dict[str, list[str]] = {}
"""For each body of data, the different shuffles that this process has shared with other ranks, in order."""


def require_agreement(data: str, selection: str, seed: int) -> None:
    """Refuse a shuffle that another rank makes of other rows of this data, or with another seed.

    The first rank to come leaves its choice in the group's store. Unlike a collective, that makes no rank wait.
    """
    ours, earlier = f"{seed} {selection}", _shuffles.setdefault(data, [])
    if ours in earlier:
        return
    key = f"mmapmatrix/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{data}/{len(earlier)}"
    theirs = torch.distributed.distributed_c10d._get_default_store().compare_set(key, "", ours).decode()
    if (their_seed := int(theirs.split()[0])) != seed:
        raise ValueError(
            f"this rank has seed={seed} and another has seed={their_seed}, so some rows would come twice and others "
            "never; give every rank the same seed, as each takes its own share of one order"
        )
    if theirs != ours:
        raise ValueError(
            "another rank has other rows of this matrix, but each takes its own share of the same ones; give every "
            "rank the same split with the same seed, or pass world_size=1 if these rows are this rank's share already"
        )
    earlier.append(ours)


# ---- Getting a ready batch through a stock `DataLoader`, which wants a list of samples to collate.
#
# The list that it gets is lazy, and its first sample has a type of our own. The default collate picks
# its method by that type, and ours hands back the batch. Any other `collate_fn` just sees samples.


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
    def of(cls, batch: Any, count: int) -> _Samples:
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


# torch documents this map in a private module. Without it, collation is only slower.
with contextlib.suppress(ImportError):
    from torch.utils.data._utils.collate import default_collate_fn_map

    default_collate_fn_map[_FirstTuple] = default_collate_fn_map[_FirstDict] = _collate
