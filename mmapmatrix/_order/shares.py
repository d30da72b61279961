"""Sharing rows out among ranks, and a rank's rows among its steps."""


def equal_share(total: int, count: int, index: int) -> range:
    """One of `count` consecutive parts of `range(total)`. The first ones take a spare row each."""
    size, spare = divmod(total, count)
    return range(index * size + min(index, spare), (index + 1) * size + min(index + 1, spare))
