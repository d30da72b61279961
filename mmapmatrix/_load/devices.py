"""Bringing a loader's batches to an accelerator.

On CUDA, a slab of many batches takes this way:

    gathering threads     the caller, on a side stream     the caller, on its own stream
    a slot of the ring ---------- one copy ----------> a block on the card ----> a copy for each tensor of a batch

Three rules keep the streams apart:

- A slot goes back to the ring only after the event of its copy.
- A stream reads a block only after it has waited for that event.
- A block is recorded on each stream that reads it, so that torch's allocator lends it out again only after those reads.

Only the caller's thread talks to CUDA. A call from another thread would spoil a CUDA graph that the user is capturing.
"""

from __future__ import annotations

import functools
import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from mmapmatrix._base import Array, Bytes, DType, counted
from mmapmatrix._load.dataset import RowDataset, map_fields
from mmapmatrix._load.slabs import Carrier, Gather

_ALIGNMENT = 256  # of each array in a slot
_MOST_RING_BYTES = 512 << 20  # a power of two, since torch rounds pinned memory up to one
_SPARE_SLOTS = 3  # `ordered_map` holds two slabs more than it has threads, and one more is on its way to the card


def checked_device(wanted: Any) -> torch.device:
    device = torch.device(wanted)
    if device.type == "cuda":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (device.index or 0) >= count:
            found = f"only {counted(count, 'CUDA device')}" if count else "no CUDA device"
            raise RuntimeError(f"device is {wanted!r}, but torch finds {found}")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise RuntimeError(f"device is {wanted!r}, but torch finds no MPS device")
    return device


# ---- Pinned memory, streams and events, which are all that needs CUDA.


def _pinned_bytes(size: int, device: torch.device) -> torch.Tensor:
    with torch.cuda.device(device):  # or pinning could start CUDA on the first GPU, for every rank
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)


def _with_index(device: torch.device) -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if device.index is None else device


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One stream for all passes, since torch caches freed memory for each stream apart."""
    return torch.cuda.Stream(device)


class _Transfer:
    """The copy of a pinned tensor to the card. It runs beside the kernels that the caller has queued."""

    def __init__(self, pinned: torch.Tensor, device: torch.device) -> None:
        side = _side_stream(device)
        with torch.cuda.stream(side):
            self.tensor = pinned.to(device, non_blocking=True)
        # A blocking event sleeps where a plain one would spin, which leaves the core to a gathering thread.
        self._copied = torch.cuda.Event(blocking=True)
        self._copied.record(side)
        self._device, self._reader = device, side

    def allow_reading(self) -> None:
        """Make the tensor safe to read on the current stream, which may change between batches. This never blocks."""
        if (current := torch.cuda.current_stream(self._device)) != self._reader:
            current.wait_event(self._copied)
            self.tensor.record_stream(current)
            self._reader = current

    def wait(self) -> None:
        """Block until the pinned tensor may be written again."""
        self._copied.synchronize()


# ---- Whole slabs through a ring of pinned memory.


class _Slot(NamedTuple):
    """One slab's room in the ring, as torch and as NumPy see it."""

    tensor: torch.Tensor
    array: Bytes


class _PinnedSlab(NamedTuple):
    slot: _Slot
    spans: list[slice]
    """The bytes of the slot that hold each field of the batches."""
    edges: list[int]


class RingCarrier(Carrier[_PinnedSlab]):
    """Serves a dataset's batches on a CUDA device, by the way that the top of this file describes."""

    slab_factor = 8  # the card takes bytes faster than any number of threads can gather small slabs under one GIL

    def __init__(self, dataset: RowDataset, device: torch.device) -> None:
        self._dataset, self._encoder, self._device = dataset, dataset._encoder, _with_index(device)
        self._fields = [(getattr(torch, name), shape) for name, shape in dataset._field_types]
        self._free: deque[_Slot] = deque()
        self._sent: deque[tuple[_PinnedSlab, _Transfer]] = deque()
        self._process = os.getpid()

    def start(self, most_rows: int, slabs: int, threads: int) -> int:
        size = sum(_aligned(most_rows * int(np.prod(shape)) * dtype.itemsize) for dtype, shape in self._fields)
        threads = max(min(threads, _MOST_RING_BYTES // max(size, 1) - _SPARE_SLOTS), 1)
        if count := min(threads + _SPARE_SLOTS, slabs):
            # torch keeps pinned memory that is freed, so only the first pass pays for pinning.
            ring = _pinned_bytes(count * size, self._device).view(count, size)
            self._free.extend(_Slot(slot, slot.numpy()) for slot in ring)
        return threads

    def fill(self, edges: list[int], gather: Gather) -> _PinnedSlab:
        slot, spans = self._free.popleft(), list[slice]()

        def next_array(shape: tuple[int, int], dtype: DType) -> Array:
            start = _aligned(spans[-1].stop) if spans else 0
            spans.append(slice(start, start + shape[0] * shape[1] * dtype.itemsize))
            return slot.array[spans[-1]].view(dtype).reshape(shape)

        positions = gather(self._encoder.allocate(edges[-1], next_array))
        if self._dataset._with_rows:
            next_array((len(positions), 1), positions.dtype)[:, 0] = self._dataset._row_numbers(positions)
        return _PinnedSlab(slot, spans, edges)

    def batches(self, slabs: Iterator[_PinnedSlab]) -> Iterator[Any]:
        # Each slab is sent before the one ahead of it is served, so that it travels while those batches train.
        for slab in slabs:
            self._sent.append((slab, _Transfer(slab.slot.tensor[: slab.spans[-1].stop], self._device)))
            if len(self._sent) > 1:
                yield from self._serve_oldest()
        if self._sent:
            yield from self._serve_oldest()

    def finish(self, keeps_memory: bool) -> None:
        while self._sent and os.getpid() == self._process:  # a forked process cannot use its parent's CUDA
            self._free_oldest()
        self._free.clear()

    def _serve_oldest(self) -> Iterator[Any]:
        (_, spans, edges), transfer = self._sent[0]
        sizes = [stop - start for start, stop in pairwise(edges)]
        fields = [
            transfer.tensor[span].view(dtype).view(edges[-1], *shape).split_with_sizes(sizes)
            for span, (dtype, shape) in zip(spans, self._fields, strict=True)
        ]
        for views in zip(*fields, strict=True):
            transfer.allow_reading()
            # Views would share the block. A `y` that is kept would then hold the `x` of many batches on the card, and
            # autograd would take a change of one batch in place for a change of all.
            yield self._dataset._batch_of([view.clone() for view in views])
        self._free_oldest()

    def _free_oldest(self) -> None:
        slab, transfer = self._sent[0]
        transfer.wait()
        self._sent.popleft()
        self._free.append(slab.slot)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


# ---- One batch at a time: what a transform has made, or any batch for a device other than CUDA.


def on_device(batches: Iterator[Any], device: torch.device) -> Iterator[Any]:
    if device.type == "cuda":
        device = _with_index(device)
        return (_moved(batch, device, _send_to_cuda) for batch in batches)
    return (_moved(batch, device, lambda tensor, device: tensor.to(device)) for batch in batches)


def _moved(batch: Any, device: torch.device, send: Callable[[torch.Tensor, torch.device], torch.Tensor]) -> Any:
    if isinstance(batch, torch.Tensor):
        return send(batch, device)
    if callable(getattr(type(batch), "to", None)):  # a PackedSequence knows that its sizes stay on the CPU
        moved = batch.to(device)
        return batch if moved is None else moved
    return map_fields(lambda field: _moved(field, device, send), batch)


def _send_to_cuda(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    # A tensor that the transform pinned itself may be written again by its next call, so that copy has to block.
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested or tensor.is_pinned():
        return tensor.to(device)
    transfer = _Transfer(tensor.pin_memory(), device)  # torch keeps this pinned copy from reuse until it has been sent
    transfer.allow_reading()
    return transfer.tensor
