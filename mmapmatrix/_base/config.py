"""The sizes and intervals that work is cut into. Read them as `tuning.NAME`, so that a test can patch one."""

# Formats. Saved loader states rest on these, so a change needs a new version of the state.
BLOCK_BYTES = 64 << 10  # the run of rows that a shuffle keeps together
WINDOW_BYTES = 256 << 20  # the blocks whose rows a shuffle mixes
WINDOW_FILL = 0.875  # on average, for sequences, whose windows vary in size
BLOCK_OVERLAPS = 4  # a block of sequences is so many times the rows that it shares with the next
LEAST_BLOCKS_OF_SEQUENCES = 64  # in a window, even if more is then read twice
PIECE_BLOCKS = 2  # one read of a block serves at most the draws of so many average ones
INDEX_PIECE_BYTES = 2 << 20  # of text that is opened in place; no chunk spans two pieces
SMALLEST_TEXT_CHUNK_BYTES = 16 << 10  # a chunk costs 28 bytes of index
LARGEST_TEXT_CHUNK_BYTES = 256 << 10  # a random row costs the parse of its chunk
TEXT_CHUNK_LINES = 64
SMALLEST_DECODED_CHUNK_BYTES = 16 << 10  # smaller chunks of HDF5 are decoded together
LARGEST_DECODED_CHUNK_BYTES = 64 << 20

# Limits that the docs state
MAX_LINE_BYTES = 256 << 20
MAX_PREAMBLE_BYTES = 1 << 24
MAX_UNASKED_CATEGORIES = 1_000_000
MOST_BALANCED_CLASSES = 1_000_000

# Converting
TEXT_PIECE_BYTES = 2 << 20
TEXT_PIECE_FACTOR = 4  # a large source gets pieces of up to so many times that size
TEXT_PIECE_BYTES_A_THREAD = 22 << 20  # unless they would take more memory than this
TEXT_PIECE_BYTES_A_COLUMN = 64  # statistics cost the same for any rows, so a wide table gets larger pieces
LARGEST_TEXT_PIECE_BYTES = 16 << 20
READ_AHEAD_BYTES_A_THREAD = 8 << 20  # of later files; more waits on the disk
SPILL_FILE_BYTES = 32 << 20  # of that in one file, which is deleted once all of it has been read
MATRIX_PIECE_BYTES = 1 << 20
PARQUET_PIECE_CELLS = 3 << 18  # as float32, they are one direct write
MOST_PARQUET_LANES = 16  # so many threads can decode one row group, each some of its columns
ESTIMATE_AFTER_BYTES = 16 << 20  # of the source, before the output's size is estimated
CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE_OF_TIME = 0.02  # with very many categories, checkpoints become rarer
CLUSTER_PART_BYTES = 1 << 30
SMALLEST_CLUSTER_TEXT_BYTES = 64 << 20  # a file of less is one task
LARGEST_REQUEST_BYTES = 16 << 20
FIRST_REQUEST_BYTES = 256 << 10
RETRY_SECONDS = (0, 0.5, 2, 8)

# Sorting and transposing
MOST_REARRANGING_BYTES = 2 << 30  # of memory, or half of what is free
RUN_READ_BYTES = 1 << 20  # from each run at a time, where memory allows
SMALLEST_PART_BYTES = 8 << 20
WIDE_BATCH_BYTES = 64 << 20
MARK_EVERY_BYTES = 64 << 10  # of a sorted run, one key stays in memory

# Writing
APPEND_BATCH_BYTES = 1 << 20
APPEND_CAST_CELLS = 1 << 21
HDF5_CHUNK_BYTES = 1 << 20
COMPRESSED_HDF5_CHUNK_BYTES = 128 << 10  # reading one row inflates its whole chunk
HDF5_HEADROOM_BYTES = 64 << 10  # before an array that the file is built around; at least 4 KiB
SYNC_BYTES = 8 << 20
LARGE_FILE_BYTES = 32 << 20  # from here on, a file is allocated ahead and written past the page cache
DIRECT_WRITE_BYTES = (4 << 20) - (128 << 10)  # with its edges, a write fits in two huge pages
SLOW_DISK_BYTES_A_SECOND = 500 << 20
SLOW_DISK_AFTER_SECONDS = 0.5  # of writing, so that one stall does not decide

# Reading
SCAN_BYTES = 8 << 20  # read at a time
QUIET_SCAN_BYTES = 4 << 30  # less is read before anyone could read a progress bar
QUIET_CELL_SECONDS = 1.0  # for which a cell in Jupyter holds back its progress bars
DECODING_IN_SCANS = 64  # about how much slower text or compressed rows are than mapped ones
COUNTING_BYTES = 256 << 20  # for quantiles and profiles, or a quarter of what is free
UNMAP_EVERY_BYTES = 16 << 20
CACHE_BYTES = 256 << 20  # of decoded chunks, for all stores together
NPZ_CHUNK_BYTES = 32 << 20
TEXT_SPAN_BYTES = 1 << 20  # of chunks that are parsed in one call
CHECKED_LABEL_BYTES = 64 << 20  # checking more would delay a preview; `verify` checks them all
LOOKING_SHARE_OF_TIME = 0.03  # at most, for a reader to see whether its files were cut short
LABELS_AT_A_TIME = 1 << 18
LABEL_BYTES_AT_A_TIME = 8 << 20

# Showing
UNASKED_HISTOGRAM_BYTES = 4 << 30  # of a larger matrix, plot("hist") without further arguments takes a sample
SEARCH_SECONDS = 0.1  # that the browser's search for a label works between two reports of its progress

# Training
UNASKED_CHECK_BYTES = 256 << 20  # a dataset scans a view of a smaller file rather than warn of NaNs in vain
SLAB_BYTES = 2 << 20
SLAB_FACTOR = 4  # a long pass from the page cache gets slabs of up to so many times that size
MOST_SLAB_BATCHES = 256
MOST_GATHER_THREADS = 4  # more only wait on memory, and take cores from the model
LEAST_RECYCLED_BYTES = 128 << 10
DIRECT_READ_BYTES = 512 << 10  # at most, in one request
QUEUED_READS = 128
READING_THREADS = 32  # where the kernel has no queue for the file
DECODE_BYTES = 4 << 20  # one thread's share of a window at a time
COARSE_CHUNK_BYTES = 8 << 20  # larger chunks shuffle poorly, and get a warning
WEIGHTS_AT_A_TIME = 1 << 16
FIT_BATCH_CELLS = 1 << 20
FIT_CELLS_IN_FLIGHT = 8 << 20  # so that memory does not grow with the cores
FIT_TILE_CELLS = 1 << 17  # as float64, they stay in a core's own cache
LEAST_WIDE_INPUTS = 256  # fewer are fitted from summaries of the rows, however few those are
PANEL_BYTES = 64 << 20  # the columns of a wide matrix that are read together
WORKING_SET_BYTES = 256 << 20  # of columns that a wide elastic net holds, besides those in use

# Boosting
BOOSTING_BATCH_BYTES = 8 << 20
BOOSTING_PAGE_BYTES = 32 << 20  # a batch that XGBoost keeps on disk; it is slow on small ones
BOOSTING_BYTES_IN_FLIGHT = 32 << 20
BOOSTING_SAMPLE_CELLS = 20_000_000  # LightGBM chooses its bins from a sample, at about 20 bytes a cell
