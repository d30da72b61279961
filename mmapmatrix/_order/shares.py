"""Sharing rows out among ranks, and a rank's rows among its steps."""

from collections.abc import Iterable
from dataclasses import dataclass

from mmapmatrix._base import cached_property
from mmapmatrix._base.ranges import equal_share


def cut(intervals: Iterable[range], part: range) -> list[range]:
    """`part` of the intervals laid end to end."""
    pieces, offset = [], 0
    for interval in intervals:
        pieces.append(interval[max(part.start - offset, 0) : max(part.stop - offset, 0)])
        offset += len(interval)
    return [piece for piece in pieces if piece]


@dataclass(frozen=True)
class Schedule:
    """How ranks step through some intervals of an epoch's order, all in the same number of steps."""

    intervals: tuple[range, ...]
    world_size: int
    batch_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        if self._least_share < self.steps:
            raise ValueError(
                f"{self.world_size} ranks cannot share {self.rows:,} rows in the same number of steps: some "
                f"would have {self._least_share:,} rows for {self.steps:,} steps; pass drop_last=True, or use "
                f"{'a batch_size above 1' if self._least_share else 'fewer ranks'}"
            )

    @cached_property
    def rows(self) -> int:
        return sum(map(len, self.intervals))

    @cached_property
    def steps(self) -> int:
        if self.drop_last:
            return self._least_share // self.batch_size
        return -(-self.rows // (self.world_size * self.batch_size))

    def rows_before(self, step: int, rank: int) -> int:
        """How many rows a rank is given in its first `step` steps."""
        before = step * self.batch_size
        if self.drop_last or step < self.steps - 1:
            return before
        share = len(equal_share(self.rows, self.world_size, rank))
        if step == self.steps:
            return share
        if step and before == self._least_share:
            # Some ranks would have nothing for the last step, so all halve the rows of the last two.
            return (before - self.batch_size + share + 1) // 2
        return before

    def ahead_of(self, step: int, rank: int) -> list[range]:
        """What is left of a rank's share after `step` steps."""
        share = equal_share(self.rows, self.world_size, rank)
        return cut(self.intervals, share[self.rows_before(step, rank) :])

    def left_after(self, step: int) -> tuple[range, ...]:
        """What is left of all the shares."""
        return tuple(piece for rank in range(self.world_size) for piece in self.ahead_of(step, rank))

    @property
    def _least_share(self) -> int:
        return self.rows // self.world_size
