"""Row maps: which rows of a store a view has, and in what order."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Indices, cached_property
from mmapmatrix._base.permutations import digest_of
from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable


class RowMap(Portable, ABC):
    """A function from positions 0, 1, ... to rows. Callers check their positions first."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: Indices) -> Indices:
        """The rows at `positions`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Text that tells this map from others, the same in every process and release."""

    @property
    @abstractmethod
    def spread(self) -> Fraction | None:
        """The average distance from one of its rows to the next. None unless the rows rise strictly."""

    def pick(self, positions: "RowMap") -> "RowMap":
        """The map that goes through `positions` and then through this one."""
        return ComposedRows(self, positions)

    def between(self, start: int, stop: int) -> Indices:
        return self.take(np.arange(start, stop))

    def count_below(self, rows: Indices) -> Indices:
        """How many of our rows are below each of `rows`. Ours must rise."""
        counts = np.zeros(len(rows), np.int64)
        for bit in reversed(range(len(self).bit_length())):
            more = np.minimum(counts + (1 << bit), len(self))
            counts = np.where(self.take(more - 1) < rows, more, counts)
        return counts


@dataclass(frozen=True)
class RowRange(RowMap):
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Indices) -> Indices:
        if (self.rows.start, self.rows.step) == (0, 1):
            return positions
        return positions * self.rows.step + self.rows.start

    def fingerprint(self) -> str:
        return f"{self.rows.start}+{len(self)}*{self.rows.step}"

    @property
    def spread(self) -> Fraction | None:
        return Fraction(self.rows.step) if self.rows.step > 0 else None

    def count_below(self, rows: Indices) -> Indices:
        return np.clip(-((self.rows.start - rows) // self.rows.step), 0, len(self))

    def pick(self, positions: RowMap) -> RowMap:
        if isinstance(positions, RowRange):
            return RowRange(self.rows[positions.slice])
        if isinstance(positions, RowList):
            return RowList(self.take(positions.rows))
        return positions if (self.rows.start, self.rows.step) == (0, 1) else super().pick(positions)

    @property
    def slice(self) -> slice:
        if not self.rows:
            return slice(0, 0)
        return slice(self.rows.start, self.rows.stop if self.rows.stop >= 0 else None, self.rows.step)


@dataclass(frozen=True, eq=False)
class RowList(RowMap):
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Indices) -> Indices:
        return self.rows[positions]

    def fingerprint(self) -> str:
        return digest_of(self.rows)

    @property
    def spread(self) -> Fraction | None:
        if not len(self) or (self.rows[1:] <= self.rows[:-1]).any():
            return None
        return Fraction(int(self.rows[-1] - self.rows[0]) + 1, len(self))

    def pick(self, positions: RowMap) -> RowMap:
        if isinstance(positions, RowRange):
            return RowList(self.rows[positions.slice])
        return (
            RowList(self.rows[positions.rows]) if isinstance(positions, RowList) else super().pick(positions)
        )


@dataclass(frozen=True, eq=False)
class ComposedRows(RowMap):
    outer: RowMap
    inner: RowMap

    def __len__(self) -> int:
        return len(self.inner)

    def take(self, positions: Indices) -> Indices:
        return self.outer.take(self.inner.take(positions))

    def fingerprint(self) -> str:
        return f"{self.outer.fingerprint()}[{self.inner.fingerprint()}]"

    @property
    def spread(self) -> Fraction | None:
        outer, inner = self.outer.spread, self.inner.spread
        return None if outer is None or inner is None else outer * inner

    def pick(self, positions: RowMap) -> RowMap:
        return ComposedRows(self.outer, self.inner.pick(positions))


@dataclass(frozen=True, eq=False)
class RowMask(RowMap):
    """The rows whose bits are set: bit `row % 64` of word `row // 64`."""

    words: NDArray[np.uint64]

    @classmethod
    def smallest(cls, words: NDArray[np.uint64]) -> RowMap:
        """The same rows in whichever map takes the least memory."""
        mask = cls(words)
        first, last = mask.take(np.array([0, len(mask) - 1])).tolist() if len(mask) else (0, -1)
        if last - first + 1 == len(mask):
            return RowRange(range(first, last + 1))
        return RowList(mask.between(0, len(mask))) if len(mask) < len(words) else mask

    def __len__(self) -> int:
        return len(self._native)

    def take(self, positions: Indices) -> Indices:
        rows = np.empty(len(positions), np.int64)
        self._native.find(positions, rows)
        return rows

    def fingerprint(self) -> str:
        return "mask:" + digest_of(self.words, "<u8")

    @property
    def spread(self) -> Fraction:
        first, last = self.take(np.array([0, len(self) - 1])).tolist()
        return Fraction(last - first + 1, len(self))

    @cached_property
    def _native(self) -> kernels.Mask:
        return kernels.Mask(self.words)


@dataclass(frozen=True, eq=False)
class RowRuns(RowMap):
    """Runs of consecutive rows, which rise."""

    firsts: Indices
    lengths: Indices

    @classmethod
    def smallest(cls, words: NDArray[np.uint64]) -> RowMap:
        """The rows of a `RowMask`, as runs where those take less memory."""
        changes = np.append(words, np.uint64(0))
        changes ^= changes << np.uint64(1)
        changes[1:] ^= words >> np.uint64(63)
        edges = RowMask(changes)
        if not 2 < len(edges) < len(words) // 4:
            return RowMask.smallest(words)
        firsts, stops = edges.between(0, len(edges)).reshape(-1, 2).T
        return cls(firsts.copy(), stops - firsts)

    def __len__(self) -> int:
        return len(self._native)

    def take(self, positions: Indices) -> Indices:
        rows = np.array(positions, np.int64)
        self._native.look_up(rows)
        return rows

    def fingerprint(self) -> str:
        return "runs:" + digest_of(np.append(self.firsts, self.lengths))

    @property
    def spread(self) -> Fraction:
        return Fraction(int(self.firsts[-1] + self.lengths[-1] - self.firsts[0]), len(self))

    @cached_property
    def _native(self) -> kernels.Runs:
        return kernels.Runs(self.firsts, self.lengths)
