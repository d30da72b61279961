"""The one configuration: the sizes and intervals that work is cut into.

A `Config` never changes. Code reads `config().scan_bytes`, and a test or a benchmark passes other sizes in:

    with configured(scan_bytes=1000):
        matrix.sum()

The sizes hold for that block alone, and travel with the work that it hands to our threads or to a cluster.
A size that one module uses, and nothing needs to vary, is a constant of that module instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Config(NamedTuple):
    # The machine. None asks the operating system.
    cores: int | None = None
    free_memory: int | None = None

    # The order of an epoch rests on these, so a change needs a new version of the loader's state.
    block_bytes: int = 64 << 10  # of consecutive rows that a shuffle keeps together
    window_bytes: int = 256 << 20  # of blocks whose rows a shuffle mixes
    index_piece_bytes: int = 2 << 20  # of text that is opened in place; no chunk spans two pieces
    smallest_text_chunk_bytes: int = 16 << 10  # a chunk costs 28 bytes of index
    largest_text_chunk_bytes: int = 256 << 10  # a random row costs the parse of its chunk
    text_chunk_lines: int = 64
    smallest_decoded_chunk_bytes: int = 16 << 10  # smaller chunks of HDF5 are decoded together

    # Limits that the docs state
    max_line_bytes: int = 256 << 20
    max_preamble_bytes: int = 1 << 24
    max_unasked_categories: int = 1_000_000  # a column with more different texts is a side column

    # Converting
    head_bytes: int = 128 << 10  # of text, from which the dialect and what each column holds are decided
    sample_blocks: int = 16  # from all over a larger file, from which the rest of the plan is guessed
    sample_block_bytes: int = 32 << 10
    sample_rows: int = 4096  # of a source other than text
    costly_float64_bytes: int = 256 << 20  # a larger matrix that needs float64 gets a warning
    text_piece_bytes: int = 2 << 20
    text_piece_factor: int = 4  # a large source gets pieces of up to so many times that size
    text_piece_bytes_a_thread: int = 22 << 20  # unless they would take more memory than this
    text_piece_bytes_a_column: int = 64  # a piece has a cost for each column, so wide ones are larger
    matrix_piece_bytes: int = 1 << 20
    parquet_piece_cells: int = 3 << 18  # as float32, they are one direct write
    least_lane_cells: int = 3 << 14  # of a Parquet piece, so that decoding outweighs the Python around it
    row_group_bytes: int = 30 << 20  # of the Parquet that we write
    read_ahead_bytes_a_thread: int = 8 << 20  # of later files; more is spilled to the disk
    spill_file_bytes: int = 32 << 20  # a spill file is deleted once all of it has been read
    estimate_after_bytes: int = 16 << 20  # of the source, before the output's size is estimated
    checkpoint_seconds: float = 2.0
    checkpoint_share_of_time: float = 0.02  # with very many categories, checkpoints become rarer
    cluster_part_bytes: int = 1 << 30
    smallest_cluster_text_bytes: int = 64 << 20  # a smaller file is one task
    largest_request_bytes: int = 16 << 20
    retry_seconds: tuple[float, ...] = (0, 0.5, 2, 8)

    # Sorting and transposing
    most_rearranging_bytes: int = 2 << 30  # of memory, or half of what is free
    smallest_part_bytes: int = 8 << 20  # of the output, which one thread makes at a time
    mark_every_bytes: int = 64 << 10  # of a sorted run, one key stays in memory

    # Writing
    append_batch_bytes: int = 1 << 20
    append_cast_cells: int = 1 << 21
    hdf5_chunk_bytes: int = 1 << 20
    compressed_hdf5_chunk_bytes: int = 128 << 10  # reading one row inflates its whole chunk
    hdf5_headroom_bytes: int = 64 << 10  # before an array that the file is built around; at least 4 KiB
    large_file_bytes: int = 32 << 20  # a larger file is allocated ahead, and written past the page cache
    direct_write_bytes: int = (4 << 20) - (128 << 10)  # with its edges, a write fits in two huge pages
    slow_disk_bytes_a_second: float = 500 << 20
    slow_disk_after_seconds: float = 0.5  # of writing, so that one stall does not decide

    # Reading
    scan_bytes: int = 8 << 20  # of rows that one thread reads at a time
    quiet_scan_bytes: int = 4 << 30  # a smaller scan ends before anyone could read a progress bar
    quiet_cell_seconds: float = 1.0  # for which a cell in Jupyter holds back its progress bars
    counting_bytes: int = 256 << 20  # for quantiles and profiles, for every two threads
    unmap_every_bytes: int = 16 << 20
    cache_bytes: int = 256 << 20  # of decoded chunks, for all stores together
    npz_chunk_bytes: int = 32 << 20
    text_span_bytes: int = 1 << 20  # of chunks that are parsed in one call
    checked_label_bytes: int = 64 << 20  # checking more would delay a preview; `verify` checks them all
    looking_share_of_time: float = 0.03  # the most that a reader spends on checking its files' sizes
    labels_at_a_time: int = 1 << 18
    label_bytes_at_a_time: int = 8 << 20

    # Showing
    unasked_histogram_bytes: int = 4 << 30  # of a larger matrix, a bare plot("hist") takes a sample
    search_seconds: float = 0.1  # that the browser's search, filter or sort works between reports of its progress
    first_sorted_rows: int = 1_000_000  # that the browser's sort finds in its first scan

    # Loading
    slab_bytes: int = 2 << 20  # of batches that are gathered in one native call
    most_slab_batches: int = 256
    least_recycled_bytes: int = 128 << 10
    direct_read_bytes: int = 512 << 10  # the most in one request
    decode_bytes: int = 4 << 20  # of a window, which one thread decodes at a time
    coarse_chunk_bytes: int = 8 << 20  # larger chunks shuffle poorly, and get a warning
    weights_at_a_time: int = 1 << 16

    # Fitting
    fit_batch_cells: int = 1 << 20
    fit_sample_cells: int = 1 << 22  # of the rows that a generalized linear model starts from
    least_wide_inputs: int = 256  # fewer are fitted by rows, however few the rows are
    panel_bytes: int = 64 << 20  # of a wide matrix's columns that are read together
    working_set_bytes: int = 256 << 20  # of columns that a wide elastic net holds, besides those in use
    network_round_steps: int = 2048  # a longer epoch is validated on the way
    network_validation_runs: int = 1024  # the most runs of 256 validation rows that such an epoch is judged by
    boosting_batch_bytes: int = 8 << 20
    boosting_page_bytes: int = 32 << 20  # a batch that XGBoost keeps on disk; it is slow on small ones
    boosting_sample_cells: int = 20_000_000  # from which LightGBM chooses its bins, at 20 bytes a cell


_current = ContextVar("config", default=Config())  # noqa: B039  (a Config is immutable)
config = _current.get


@contextmanager
def configured(base: Config | None = None, /, **sizes: Any) -> Iterator[None]:
    """Work with `base`, or else the present configuration, with these `sizes` changed."""
    token = _current.set((base or config())._replace(**sizes))
    try:
        yield
    finally:
        _current.reset(token)
