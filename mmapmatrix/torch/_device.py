"""Moving batches to an accelerator."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from mmapmatrix._base import counted
from mmapmatrix._load.containers import map_fields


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


def on_device(batches: Iterator[Any], device: torch.device) -> Iterator[Any]:
    if device.type == "cuda":
        return _on_cuda(batches, device)
    return (_moved(batch, device, lambda tensor: tensor.to(device)) for batch in batches)


def _moved(batch: Any, device: torch.device, send: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(batch, torch.Tensor):
        return send(batch)
    if callable(getattr(type(batch), "to", None)):  # a PackedSequence knows that its sizes stay on the CPU
        moved = batch.to(device)
        return batch if moved is None else moved
    return map_fields(lambda field: _moved(field, device, send), batch)


def _on_cuda(batches: Iterator[Any], device: torch.device) -> Iterator[Any]:
    """Copy on a side stream, so that a batch travels while the kernels of the step before it still run."""
    side = torch.cuda.Stream(device)

    def send(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.device.type != "cpu":
            return tensor.to(side.device)
        # torch keeps the pinned block from reuse until the copy is done.
        pinned = tensor.pin_memory()
        with torch.cuda.stream(side):
            sent = pinned.to(side.device, non_blocking=True)
        sent.record_stream(torch.cuda.current_stream(side.device))
        return sent

    for batch in batches:
        moved = _moved(batch, side.device, send)
        torch.cuda.current_stream(side.device).wait_stream(side)
        yield moved
