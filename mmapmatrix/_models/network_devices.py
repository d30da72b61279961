"""Where the network trains: on which device, and as which of how many ranks."""

from __future__ import annotations

import atexit
import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from mmapmatrix._load.devices import checked_device
from mmapmatrix._load.tensors import find_rank


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int
    world_size: int

    @classmethod
    def find(cls, device: Any) -> Place:
        """Under `torchrun`, this starts the process group if the script has not."""
        has_group = distributed.is_available() and distributed.is_initialized()
        ranks = distributed.get_world_size() if has_group else int(os.environ.get("WORLD_SIZE") or 1)
        device = _best_device(ranks) if device is None else checked_device(device)
        if ranks > 1 and device.type == "mps":
            raise ValueError("several ranks cannot train on MPS; start one process, or train on the CPU")
        if ranks > 1 and not has_group:
            if device.type == "cuda":
                device = _own_gpu() if device.index is None else device
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave_group)
        return cls(device, *find_rank(None, None))


def _best_device(ranks: int) -> torch.device:
    if torch.cuda.is_available():
        return _own_gpu()
    return torch.device("mps" if ranks == 1 and torch.backends.mps.is_available() else "cpu")


def _own_gpu() -> torch.device:
    """The GPU that the script has set, or else this rank's. A scheduler may show each rank only its own."""
    by_rank = int(os.environ.get("LOCAL_RANK") or 0) % torch.cuda.device_count()
    chosen = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return torch.device("cuda", chosen or by_rank)


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
