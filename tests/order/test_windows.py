import hashlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mmapmatrix._load.order import ORDERS, Schedule, Tiling

NO_BANDS = np.empty((0, 2), np.int64)


def served(order, start, stop):
    pieces = [np.empty(0, np.int64)]
    for window in order.windows([range(start, stop)] if start < stop else []):
        pieces.append(np.empty(len(window), np.int64))
        window.fill(0, pieces[-1])
    return np.concatenate(pieces)


def chunks_of(length, rows):
    starts = np.arange(0, rows, length)
    return np.column_stack([starts, np.minimum(starts + length, rows)])


GOLDEN = {
    "one window": (Tiling.of(1000, 400, Fraction(1), NO_BANDS, 0), True, "d8ae8ab8be38"),
    "windows": (Tiling.of(10**7, 400, Fraction(1), NO_BANDS, 0), True, "3a759ccbcc6b"),
    "a split": (Tiling.of(9 * 10**6, 400, Fraction(10, 9), NO_BANDS, 0), True, "7bff2ed4c46b"),
    "chunks": (Tiling.of(10**7, 400, Fraction(1), chunks_of(327, 10**7), 130_800), True, "4386ad5709e9"),
    "wide rows": (Tiling.of(10**5, 200_000, Fraction(1), NO_BANDS, 0), True, "b2aa07b45c78"),
    "a terabyte": (Tiling.of(25 * 10**8, 400, Fraction(1), NO_BANDS, 0), True, "7708408378ea"),
    "full": (Tiling.of(10**12, 400, Fraction(1), NO_BANDS, 0), "full", "c04e4c643b9e"),
}


def digest(tiling, shuffle):
    middle = tiling.rows // 2  # where the second rank starts
    rows = served(ORDERS[shuffle](tiling, 1, 2, 2), middle - 500, middle + 500)
    return hashlib.sha256(rows.astype("<i8").tobytes()).hexdigest()[:12]


@pytest.mark.parametrize(("tiling", "shuffle", "expected"), GOLDEN.values(), ids=GOLDEN)
def test_the_order_is_a_format(tiling, shuffle, expected, kernel):
    """Saved states count on it. To change it, raise the version of the loader's state."""
    assert digest(tiling, shuffle) == expected


def test_so_are_the_last_batches():
    def sizes(rows):
        schedule = Schedule((range(rows),), 2, 10, False)
        steps = range(schedule.steps + 1)
        return [np.diff([schedule.rows_before(step, rank) for step in steps]).tolist() for rank in (0, 1)]

    assert sizes(41) == [[10, 6, 5], [10, 5, 5]]
    assert sizes(43) == [[10, 10, 2], [10, 10, 1]]


def test_sizes_count_stored_bytes():
    def sizes(row_bytes, spread):
        tiling = Tiling.of(10**9, row_bytes, Fraction(spread), NO_BANDS, 0)
        return tiling.block_rows, tiling.window_rows

    assert sizes(1024, 1) == (64, 2**18)
    assert sizes(1024, 4) == (16, 2**16)
    assert sizes(1024, 10**6) == (1, 2**12)
    assert sizes(2**30, 1) == (1, 1)


@given(
    rows=st.integers(1, 400),
    block_rows=st.integers(1, 30),
    window_rows=st.integers(1, 100),
    chunk_rows=st.none() | st.integers(1, 50),
    shuffle=st.sampled_from([False, True, "full"]),
    world_size=st.integers(1, 5),
    data=st.data(),
)
def test_each_position_comes_once_wherever_one_starts(
    rows, block_rows, window_rows, chunk_rows, shuffle, world_size, data
):
    chunks = chunks_of(chunk_rows, rows)[:: data.draw(st.integers(1, 2))] if chunk_rows else NO_BANDS
    order = ORDERS[shuffle](Tiling(rows, block_rows, window_rows, chunks), 0, 0, world_size)
    whole = served(order, 0, rows)
    assert_array_equal(np.sort(whole), np.arange(rows))
    start = data.draw(st.integers(0, rows))
    stop = data.draw(st.integers(start, rows))
    assert_array_equal(served(order, start, stop), whole[start:stop])


@pytest.mark.parametrize(("chunks", "block_rows"), [(NO_BANDS, 10), (chunks_of(23, 20_005), 23)])
def test_a_window_is_whole_blocks_from_all_over_the_file(chunks, block_rows):
    order = served(ORDERS[True](Tiling(20_005, 10, 4001, chunks), 0, 0, 1), 0, 20_005)
    for window in order.reshape(5, -1):
        assert len(np.unique(window // block_rows)) <= 4001 / block_rows + 3
        assert np.bincount(window * 4 // 20_005).min() > 600
        assert (np.diff(window // block_rows) == 0).mean() < 0.02
