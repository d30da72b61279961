"""The check of a rank that every framework's loader makes."""


def checked_rank(rank: int, world_size: int) -> tuple[int, int]:
    if rank >= world_size:
        raise ValueError(
            f"rank runs from 0 to {world_size - 1} for world_size={world_size}, so cannot be {rank}"
        )
    return rank, world_size
