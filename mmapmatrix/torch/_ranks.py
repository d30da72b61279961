"""Finding this process's rank."""

import os

import torch.distributed

from mmapmatrix._load.ranks import checked_rank


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The rank and world size, with what was not given taken from the process group."""
    if rank is None and world_size == 1:
        return 0, 1
    if rank is None or world_size is None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            if world_size not in (None, torch.distributed.get_world_size()):
                raise ValueError(
                    f"world_size={world_size} is not that of the process group, so give rank too"
                )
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
