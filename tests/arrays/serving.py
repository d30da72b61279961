"""Running the loaders of several ranks, and holding them to the rows that they ask for."""

import itertools
import json
from contextlib import contextmanager

import numpy as np
import pytest

from mmapmatrix._base import configured
from mmapmatrix._load.paging import Pager
from mmapmatrix._native.kernels import RowTable
from mmapmatrix.numpy import Loader
from tests.matrices import write_matrix


def run_ranks(dataset, world_size, batch_size, state=None, steps=None, **options):
    """Each rank's batches, and the state after them, which all ranks must agree on, as on their steps."""
    batches, states = [], []
    for rank in range(world_size):
        loader = Loader(dataset, batch_size, rank=rank, world_size=world_size, **options)
        if state is not None:
            loader.load_state_dict(state)
        batches.append(list(itertools.islice(loader, steps)))
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert all(each == states[0] for each in states)
    assert len(set(map(len, batches))) == 1
    return batches, states[0]


def rows_of(batches_by_rank):
    return [row for batches in batches_by_rank for batch in batches for row in batch[-1].tolist()]


@contextmanager
def beyond_memory(block_bytes, window_bytes):
    """Small windows, whose tables lack every row that was not asked for. Gives the rows of each window."""
    fetch, sizes = Pager.fetch, []

    def fetch_strictly(pager, window, *arguments):
        fetched = fetch(pager, window, *arguments)
        sizes.append(window.size)
        if fetched.table is None or not len(fetched.ranges):
            return fetched
        pieces = [fetched.table.within(start, stop) for start, stop in fetched.ranges.tolist()]
        return fetched._replace(table=RowTable.join(pieces, np.zeros(len(pieces), int).tolist()))

    with (
        configured(block_bytes=block_bytes, window_bytes=window_bytes, free_memory=0),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(Pager, "fetch", fetch_strictly)
        yield sizes


def in_small_chunks(path, values, names, chunk_bytes):
    with configured(compressed_hdf5_chunk_bytes=chunk_bytes, smallest_decoded_chunk_bytes=1):
        return write_matrix(path, values, names, compression="gzip")
