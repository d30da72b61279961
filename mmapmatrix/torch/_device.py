"""Moving batches to an accelerator."""

from collections.abc import Iterator
from typing import Any

import torch

from mmapmatrix.torch._collate import map_tensors


def on_device(batches: Iterator[Any], device: torch.device) -> Iterator[Any]:
    if device.type == "cuda":
        return _on_cuda(batches, device)
    return (map_tensors(lambda tensor: tensor.to(device), batch) for batch in batches)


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
        moved = map_tensors(send, batch)
        torch.cuda.current_stream(side.device).wait_stream(side)
        yield moved
