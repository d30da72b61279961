from collections.abc import Iterable, Mapping, Sequence
import enum
from typing import Annotated, overload

import numpy
from numpy.typing import NDArray
from typing_extensions import CapsuleType


def instruction_sets() -> list[str]:
    """
    Those that this processor can run, from the portable one to the fastest.
    """

def use_instruction_set(name: str) -> str:
    """
    Force the kernels of one instruction set. Gives the name of the one that ran until now.
    """

IS_LARGE: int = 1

IS_ROUNDED: int = 2

def interleave(batches: Sequence[tuple[CapsuleType, CapsuleType]], moves: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')], findings: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Copy fields into columns of `values`. A batch is what `__arrow_c_array__` gave, and a move is a batch, a field and a column. Each move gets its `findings`: see interleave.hpp.
    """

class Texts:
    """Strings that are no Python objects until they are asked for."""

    def __init__(self, strings: Iterable[str]) -> None: ...

    @staticmethod
    def of_arrays(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> Texts: ...

    def __len__(self) -> int: ...

    def __getitem__(self, arg: int, /) -> str: ...

    def to_list(self) -> list[str]: ...

    def bytes_of(self, arg: int, /) -> bytes: ...

    @property
    def text(self) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,), writable=False)]: ...

    @property
    def ends(self) -> Annotated[NDArray[numpy.int64], dict(shape=(None,), writable=False)]: ...

    def first_not_utf8(self) -> int | None: ...

class Codebook:
    """Texts with the codes 0, 1, ... Any thread may use it."""

    def __init__(self) -> None: ...

    def __len__(self) -> int: ...

    def look_up(self, texts: Texts, codes: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """Write the code of each text, or -2."""

    def add(self, texts: Texts, codes: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """Replace each -2 by its text's code, which may be a new one."""

    def texts_from(self, start: int) -> Texts: ...

def natural_keys(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], folded_text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], folded_ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> Texts:
    """A key for each text, as text/natural_order.hpp describes."""

class ColumnKernel:
    """What `read_pieces` gives each column's keys to."""

def read_pieces(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], first_row: int, thread: int, kernels: Sequence[ColumnKernel]) -> None:
    """
    Give some rows to `kernels`. Calls that run at the same time have different numbers as `thread`.
    """

def values_of_keys(keys: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """Fill `values` with those that `keys` stand for."""

def keys_of_values(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], keys: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Fill `keys` with those of `values`."""

class RankSearch(ColumnKernel):
    """Finds the keys at given ranks of each column, in a few scans."""

    def __init__(self, model: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], threads: int, rows: int, column_bytes: int) -> None:
        """`model` has the width and the dtype."""

    def count_present(self, counts: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """After the first scan, fill `counts` with how many values are not NaN."""

    def seek(self, ranks: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], least_common: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None:
        """
        After the first scan: a row of ranks for each column, and the count that is common.
        """

    def narrow(self, start: int, stop: int) -> bool:
        """After each scan. Gives whether any of these columns needs another."""

    def fill_found(self, keys: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
        """Fill `keys` with those at the ranks."""

    def common(self, column: int) -> list[tuple[int, int]]:
        """Each common key with its count."""

def stage(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], shifts: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], fills: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)] | None, scales: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)] | None, out: Annotated[NDArray[numpy.float64], dict(shape=(None, None), device='cpu')]) -> bool:
    """
    Fill `out` with `(values[rows] - shifts) * scales[:, None]`, where a NaN first takes its column's fill. False, and `out` is unfinished, if a result is not finite.
    """

def add_weighted_rows(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], shifts: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], weights: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], sums: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> bool:
    """
    Add `weights @ (values[rows] - shifts)` to `sums`. False as for `stage`.
    """

def multiply_rows(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], shifts: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], factors: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> bool:
    """
    Fill `out` with `(values[rows] - shifts) @ factors.T`. False as for `stage`.
    """

def look_up_levels(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], column: int, table: Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.int32], dict(shape=(None, None), order='C', device='cpu')], feature: int) -> bool:
    """
    Fill `out[:, feature]` with `table[values[:, column]]`, where NaN takes the last entry. False at any other value that is no code.
    """

def add_level_sums(levels: Annotated[NDArray[numpy.int32], dict(shape=(None, None), order='C', device='cpu', writable=False)], values: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], sums: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Add the first columns of each row of `values`, times its weight, to `sums` at each of its levels.
    """

def add_level_pairs(levels: Annotated[NDArray[numpy.int32], dict(shape=(None, None), order='C', device='cpu', writable=False)], weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], pairs: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Add each row's weight to `pairs` at each two of its levels. The columns stand for the last levels.
    """

def add_column_products(tile: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], gram: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Add the products of the tile's columns to the upper triangle. The width is a multiple of GRAM_STEP.
    """

GRAM_STEP: int = 8

def descend(columns: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], target: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], l1: float, l2: float, wanted_gap: float, most_work: float, coefficients: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')]) -> float:
    """Improve an elastic net's `coefficients`, and give their duality gap."""

def format_lines(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], sides: Sequence[tuple[Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], int]], word_text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], word_ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], word_bounds: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,))]:
    """
    Rows as lines of CSV. A side column is its text, its ends, and how many columns come before it.
    Those and the words are written as they are, so make fields of them first.
    """

def format_fields(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], is_quoted: bool = False, empty_is_missing: bool = False) -> tuple[Texts, int]:
    """
    Texts as fields of CSV, and how many were formulas. The byte 255 alone stands for an empty text.
    """

def format_times(ticks: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], ticks_a_second: int, decimals: int, offsets: Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None) -> Texts:
    """
    Times in ISO 8601, on the clocks that are `offsets` seconds ahead of UTC. NaT is empty.
    """

def widen_as_written(values: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Replace doubles that were floats by what those floats' fewest digits spell.
    """

def map_file(descriptor: int, size: int) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,), writable=False)]:
    """
    The file's first bytes, read-only. They stay mapped until the last view of them is gone.
    """

def measure_moments(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], table: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Fill `table` with each column's count, mean, squared deviations, minimum and maximum.
    """

def merge_moments(table: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')], other: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> None:
    """Make `table` describe the rows of `other` too."""

EDGE_SLOTS: int = 64

@overload
def find_places(values: Annotated[NDArray[numpy.float32], dict(shape=(None, None), device='cpu', writable=False)], edges: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], missing: Annotated[NDArray[numpy.float32], dict(shape=(None,), order='C', device='cpu', writable=False)], places: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu')]) -> bool: ...

@overload
def find_places(values: Annotated[NDArray[numpy.float64], dict(shape=(None, None), device='cpu', writable=False)], edges: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], missing: Annotated[NDArray[numpy.float32], dict(shape=(None,), order='C', device='cpu', writable=False)], places: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu')]) -> bool:
    """
    Write each value's bin plus its share of that bin. Gives whether no value is infinite.
    """

def interpolate(places: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu', writable=False)], starts: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], table: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu', writable=False)], embeddings: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Write each place's embedding. A column's rows of the table begin at its entry of `starts`.
    """

def add_interpolated(places: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu', writable=False)], starts: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], gradients: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu', writable=False)], table: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    The transpose of `interpolate`: add the embeddings' gradients to that of the table.
    """

def add_pairs_with(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], other: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], table: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Add each column's finite pairs with `other` to a table that starts as zeros. Its rows are the count, the anchor, sum and squares of the column, those of `other`, and the products.
    """

def add_gap_sums(values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], tile: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu', writable=False)], takes_present: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu', writable=False)], sums: Annotated[NDArray[numpy.float64], dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """
    Add the counts, sums and squares of the tile's columns, over the rows where each column of `values` is NaN, or for `takes_present` is not, to three squares of `sums`. Its last row counts those rows.
    """

def find_extent(values: Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], limits: Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], extent: Annotated[NDArray, dict(shape=(2), order='C', device='cpu')]) -> bool:
    """
    Fill `extent` with the lowest and highest value within `limits`. Gives whether there is any.
    """

def count_points(x: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None], y: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None], hue: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None] | None, counts: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
    """
    Add each point to counts[hue's bin, y's bin, x's bin]. An axis is (values, limits, offset, bins per unit, bins, whether NaT is among the values, table).
    """

def widen_spans(x: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None], y: Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], hue: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None] | None, counted_layers: int, spans: Annotated[NDArray[numpy.float64], dict(shape=(None, None, None), order='C', device='cpu')]) -> int:
    """
    Take each y into spans[hue's bin, x's bin]: lowest, highest, and counts of NaN, -inf and inf. Gives how many are in a bin of the counted layers.
    """

def add_to_sums(x: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None], y: Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], hue: tuple[Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], Annotated[NDArray, dict(shape=(2), order='C', device='cpu', writable=False)], float, float, int, bool, Annotated[NDArray[numpy.int32], dict(shape=(None,), order='C', device='cpu', writable=False)] | None] | None, sums: Annotated[NDArray[numpy.float64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
    """
    Add each finite y to sums[hue's bin, x's bin]: the count, the first value, and the sums of the distances from it and of their squares.
    """

class Reader:
    """Keeps many reads under way at once."""

    def __init__(self) -> None: ...

    def read(self, pieces: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu')], results: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')], queued: int, threads: int) -> None:
        """
        A piece is a descriptor, an offset, a size and a place in the buffer. Its result is the bytes read, or an
        errno negated. `queued` at a time go to the kernel's queue. With 0, or no such queue, threads read them.
        """

    def cancel(self) -> None:
        """From any thread, and for good: begin no more reads."""

KEPT_STRETCHES: int = 6

KEPT_HOLES: int = 4

class Sequences(ColumnKernel):
    """What the order of each column's values tells."""

    def __init__(self, model: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], threads: int) -> None: ...

    def append(self, later: Sequences) -> None:
        """Take in the rows that follow ours."""

    def fill(self, facts: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')], stretches: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
        """
        The first missing row, repeats, rises, falls, whether there are fractions, and two words of a fingerprint; and the key, count and first row of the longest stretches.
        """

    def fill_holes(self, holes: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
        """The length and first row of the longest stretches of NaN."""

KEPT_EXTREMES: int = 6

class DistinctKeys(ColumnKernel):
    """Counts each column's different keys, or its extreme ones."""

    def __init__(self, model: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], threads: int, limits: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def fill(self, distinct: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')], lowest: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')], highest: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')], commonest: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
        """
        How many keys there are, or -1; and a key, count and first row for as many of each list as there are.
        """

class CountsAbove(ColumnKernel):
    """Counts each column's keys at or above each of its edges."""

    def __init__(self, model: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], threads: int, edges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> None: ...

    def fill(self, counts: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu')]) -> None: ...

class Tails(ColumnKernel):
    """Bins the keys outside each column's middle two edges, less `skipped`."""

    def __init__(self, model: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], threads: int, edges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], skipped: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> None: ...

    def fill(self, bins: Annotated[NDArray[numpy.int64], dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
        """
        The lowest key, count, first row and highest key of each bin that has any.
        """

def find_in_choice(total: int, chosen: int, key: int, among_chosen: bool, positions: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Fill `rows` with those at `positions` in a keyed choice of `chosen` among `total`, or in the rest.
    """

def draw_items(key: int, weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')], lots: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], drawn: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Fill `drawn` with an item for each draw of each lot: see draws.hpp. The weights are overwritten.
    """

class Runs:
    """Runs of consecutive numbers, as one sequence."""

    def __init__(self, firsts: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], lengths: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def __len__(self) -> int: ...

    def look_up(self, positions: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """Replace each position with the number that stands there."""

class Permutation:
    """A keyed permutation of range(size), never stored."""

    def __init__(self, size: int, key: int) -> None: ...

    def fill(self, first: int, values: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')], of: Runs | None = None) -> None:
        """
        The values from position `first` on: of range(size), or `of` a sequence of that size.
        """

    def position_of(self, value: int) -> int: ...

class Recipe:
    """How an output is made of stored rows: see gather.hpp."""

    def __init__(self, stored: tuple[str, int], made: tuple[str, int], columns: Sequence[int], recodings: Mapping[int, Sequence[float]], fill: Sequence[float], shift: Sequence[float], factor: Sequence[float], must_be_finite: bool = False, blanks: Sequence[int] = []) -> None: ...

def put_columns(columns: Sequence[Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)]], recipes: Sequence[Recipe], places: Sequence[int], out: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')]) -> tuple[int, int] | None:
    """
    Write columns into these places of `out`, each by a recipe of one column. Each is given as its bytes. Returns the row and the place of a value that does not fit.
    """

class RowTable:
    """Where some rows lie in memory. It keeps that memory alive."""

    def __init__(self, buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], segments: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], width: int, item_size: int, row_stride: int, column_stride: int, is_swapped: bool, is_mapped: bool) -> None:
        """
        A segment is a first row, a stop row and an offset. `is_mapped` is only for what map_file gave.
        """

    @staticmethod
    def join(tables: Sequence[RowTable], shifts: Sequence[int]) -> RowTable:
        """
        One table of the rows of several, each moved up by its shift. They must then rise.
        """

    def within(self, start: int, stop: int) -> RowTable:
        """A table of our rows from `start` up to `stop`."""

    def extents(self, ranges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> Annotated[NDArray[numpy.int64], dict(shape=(None, None))]:
        """
        The parts of the ranges that lie together: a first row, a stop row, an address and a size for each.
        The size is 0 unless they are mapped, and each row is in one piece.
        """

    def moved(self, ranges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], places: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> RowTable:
        """
        A table of the ranges, whose extents were copied to these places in the buffer. One at -1 was not.
        """

    def request(self, ranges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> None:
        """Have the kernel start to read these rows, where mapped."""

    def find_cached(self, ranges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)], answers: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """
        Whether each range seems to be in the page cache: the middle of each of its mapped extents is.
        """

    def release(self, ranges: Annotated[NDArray[numpy.int64], dict(shape=(None, None), order='C', device='cpu', writable=False)]) -> None:
        """Unmap these rows' pages. They stay readable."""

    def set_read_ahead(self, is_wanted: bool) -> None:
        """
        Whether a page that is missing from our maps brings its neighbours in too, as by default.
        """

    def gather(self, rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], recipes: Sequence[Recipe], outputs: Sequence[Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')]], run_rows: int = 1) -> tuple[int, int, int] | None:
        """
        Fill an output for each recipe, with `run_rows` consecutive rows from each of `rows`. Returns the output, row and column of a value that does not fit.
        """

def sum_columns(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], skips_nan: bool, sums: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Fill `sums` with each column's."""

def extreme_columns(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], is_max: bool, skips_nan: bool, extremes: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')]) -> None:
    """Fill the one row of `extremes` with each column's maximum or minimum."""

def pick_texts(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], stops: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], sizes: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Lay the pieces of `text` that end at `stops` end to end."""

def dot_rows(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu', writable=False)], columns: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)], products: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Fill `products` with `values[:, columns] @ weights`."""

class Mask:
    """The rows whose bits are set, as a rising sequence."""

    def __init__(self, words: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def __len__(self) -> int: ...

    def find(self, positions: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
        """Fill `rows` with those at `positions`."""

TEXT_PADDING: int = 64

LONGEST_QUOTED_FIELD: int = 16777216

class Dialect:
    """
    An empty separator means runs of spaces; another empty character, none.
    """

    def __init__(self, separator: str, quote: str, decimal: str, thousands: str, comment: str, comment_lines: bool, default_missing: bool, missing_texts: Sequence[str], missing_numbers: Sequence[float], brackets: bool = False) -> None: ...

    @property
    def has_own_missing(self) -> bool: ...

class Layout:
    """
    Each run is its first field, its first column and its length.
    Each vector is its field, its length and the runs of its elements.
    """

    def __init__(self, width: int, usual_fields: int, most_fields: int, columns: int, runs: Sequence[tuple[int, int, int]], category_fields: Sequence[int], text_fields: Sequence[int], header: Sequence[str], skip_bad_rows: bool, vectors: Sequence[tuple[int, int, Sequence[tuple[int, int, int]]]] = (), own_dialects: Sequence[tuple[int, Dialect]] = (), allowed: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu', writable=False)] | None = None, affixes: Sequence[tuple[int, str, str]] = (), tallies: bool = False, needed_categories: Sequence[int] | None = None, blank_is_row: bool = False, has_spaced_rows: bool = False) -> None: ...

class Fault(enum.Enum):
    SHORT_ROW = 0

    LONG_ROW = 1

    STRAY_QUOTE = 2

    NOT_NUMBER = 3

    OUT_OF_RANGE = 4

    FRACTION = 5

    MISSING = 6

    OTHER_LENGTH = 7

    ABRIDGED = 8

    MAY_BE_COMMENT = 9

class BadRow:
    @property
    def fault(self) -> Fault: ...

    @property
    def line(self) -> int: ...

    @property
    def start(self) -> int: ...

    @property
    def field(self) -> int: ...

    @property
    def field_count(self) -> int: ...

    @property
    def text(self) -> bytes: ...

class ParsedText:
    @property
    def rows(self) -> int: ...

    @property
    def lines(self) -> int: ...

    @property
    def blank_lines(self) -> int: ...

    @property
    def comment_lines(self) -> int: ...

    @property
    def repeated_headers(self) -> int: ...

    @property
    def pending_rows(self) -> int: ...

    @property
    def pending_line(self) -> int: ...

    @property
    def bad_row(self) -> BadRow | None: ...

    @property
    def skipped_rows(self) -> int: ...

    @property
    def skipped_lines(self) -> list[int]: ...

    @property
    def traits(self) -> bytes: ...

    @property
    def censuses(self) -> dict[int, Census]: ...

    @property
    def bad_texts(self) -> list[int | None]: ...

    def side_text(self, arg: int, /) -> Annotated[NDArray[numpy.uint8], dict(shape=(None,), writable=False)]: ...

    def side_ends(self, arg: int, /) -> Annotated[NDArray[numpy.int64], dict(shape=(None,), writable=False)]: ...

    @property
    def marks(self) -> bytes: ...

    def category_codes(self, arg: int, /) -> Annotated[NDArray[numpy.int32], dict(shape=(None,), writable=False)]: ...

    def category_values(self, arg: int, /) -> Texts: ...

    def category_line(self, arg0: int, arg1: int, /) -> int: ...

def parse(buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], size: int, dialect: Dialect, layout: Layout, out: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')], most_rows: int | None, rows_follow: bool, count_only: bool, marks: tuple[int, int, int] | None = None) -> ParsedText:
    """
    Parse the whole records in `buffer[:size]` into `out`. TEXT_PADDING bytes must follow them.
    """

def whole_records(buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], size: int, dialect: Dialect) -> int:
    """How many bytes of these whole lines make whole records."""

def most_lines(buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], size: int) -> int:
    """No fewer than the lines of the text."""

def add_columns(values: Annotated[NDArray, dict(shape=(None, None), order='C', device='cpu')], sums: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')], magnitudes: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Add each column's values and their magnitudes to the sums, row by row, leaving out NaN.
    """

def vector_length(cell: bytes, dialect: Dialect) -> int:
    """How many numbers the cell holds, or 0 if it is no vector."""

def survey(buffer: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], size: int, dialect: Dialect, most_records: int, most_fields: int) -> tuple[bytes, bytes]:
    """The records and the cells of a sample, as the arrays of survey.hpp."""

TRAITS: dict = ...

class TimeSpelling:
    def __init__(self, day_first: bool = False, is_asked: bool = False, format: str = '') -> None: ...

class Census:
    """What some cells of one column show: see census.hpp."""

    @property
    def traits(self) -> int: ...

    @property
    def scaled(self) -> int: ...

    @property
    def offset_minutes(self) -> int: ...

    @property
    def unit(self) -> bytes: ...

    @property
    def word(self) -> bytes: ...

    @property
    def hashes(self) -> bytes: ...

class DistinctTexts:
    """Counts hashes, up to one more than `most`. Any thread may use it."""

    def __init__(self, most: int) -> None: ...

    def __len__(self) -> int: ...

    def add(self, hashes: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> None: ...

    def hashes(self) -> bytes: ...

    def pass_limit(self) -> None: ...

def census(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, spelling: TimeSpelling, traits: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu')]) -> Census:
    """The census of some cells. Each one's own traits go to `traits`."""

def hash_texts(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

def read_own_integers(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> bool:
    """Fill `out`, and say whether every cell is an int64's own spelling."""

@overload
def read_numbers(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, out: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')], is_gap: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> int | None:
    """
    Fill `out` and `is_gap`, up to the first cell that the dtype cannot hold. Gives its row.
    """

@overload
def read_numbers(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, out: Annotated[NDArray[numpy.uint64], dict(shape=(None,), order='C', device='cpu')], is_gap: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> int | None: ...

@overload
def read_numbers(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, out: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu')], is_gap: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> int | None: ...

def read_times(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, spelling: TimeSpelling, in_nanoseconds: bool, refused: int, out: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> tuple[Census, int | None]:
    """
    Fill `out` with microseconds or nanoseconds, up to the first cell that is no time that they hold, or that
    has one of the `refused` traits. Gives the census of those before it, and its row.
    """

def mark_missing_categories(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], dialect: Dialect, out: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

def mark_guarded(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.bool_], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Mark the texts that open with the apostrophe of `format_fields`."""

class HashTable:
    """Numbers keys of `width` words, or with 0 texts: see keys/table.hpp."""

    def __init__(self, width: int) -> None: ...

    def __len__(self) -> int: ...

    @property
    def text_bytes(self) -> int: ...

    def bytes_with(self, keys: int, text: int) -> int: ...

    def reserve(self, keys: int) -> None: ...

    @overload
    def find(self, words: Annotated[NDArray[numpy.uint64], dict(shape=(None, None), order='C', device='cpu', writable=False)], numbers: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

    @overload
    def find(self, text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], numbers: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

    @overload
    def add(self, words: Annotated[NDArray[numpy.uint64], dict(shape=(None, None), order='C', device='cpu', writable=False)], numbers: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

    @overload
    def add(self, text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], numbers: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

    def open_window(self, lowest: int, count: int, is_float: bool) -> None: ...

    def find_word(self, word: int) -> int: ...

    def find_text(self, text: bytes) -> int: ...

    def copy_words(self, words: Annotated[NDArray[numpy.uint64], dict(shape=(None, None), order='C', device='cpu')]) -> None: ...

    def copy_texts(self, text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu')], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None: ...

def fill_words(values: Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], words: Annotated[NDArray[numpy.uint64], dict(shape=(None, None), order='C', device='cpu')], column: int) -> None:
    """
    Write numbers to a column of `words` as int64, uint64 or float64, with one zero and one NaN.
    """

def tally(numbers: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], counts: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Add 1 to the count of each number."""

class Total(enum.Enum):
    """What the totals of a group hold: see keys/totals.hpp."""

    sum = 0

    spread = 1

    least = 2

    most = 3

    bare_sum = 4

def add_to_groups(total: Total, values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], columns: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], groups: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)] | None, has_gaps: bool, totals: Annotated[NDArray, dict(shape=(None, None, None), order='C', device='cpu')]) -> None:
    """Add these columns of each row to the totals of its group."""

def add_by_key(total: Total, values: Annotated[NDArray, dict(shape=(None, None), device='cpu', writable=False)], columns: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], key: Annotated[NDArray, dict(shape=(None,), device='cpu', writable=False)], lowest: int, weights: Annotated[NDArray[numpy.float64], dict(shape=(None,), order='C', device='cpu', writable=False)] | None, has_gaps: bool, totals: Annotated[NDArray, dict(shape=(None, None, None), order='C', device='cpu')], sizes: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> bool:
    """
    The same, where a row's group is its key less `lowest`, or the last for NaN. False if some key has no group.
    """

def rank_texts(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], first: int, ranks: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> int:
    """
    Write the ranks of these rows among their distinct texts, from `first` on. Gives the next rank.
    """

def park_at_exit(threads: Sequence[int]) -> None:
    """
    Keep these threads from aborting the process, if they return to an interpreter that has ended.
    """

def picked_ends(ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], text_bytes: int, rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu')]) -> int | None:
    """
    Fill `out` with the ends that these rows have on their own. Gives their bytes, or None if one is damaged.
    """

def copy_picked(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], rows: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """Lay these rows end to end."""

def compare_texts(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)], bound: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], out: Annotated[NDArray[numpy.int8], dict(shape=(None,), order='C', device='cpu')]) -> None:
    """
    Fill `out` with -1, 0 or 1 for a text below, at or above `bound`. A missing text is an empty one.
    """

def decode_texts(text: Annotated[NDArray[numpy.uint8], dict(shape=(None,), order='C', device='cpu', writable=False)], ends: Annotated[NDArray[numpy.int64], dict(shape=(None,), order='C', device='cpu', writable=False)]) -> list[str]:
    """The texts as `str`. The byte 0xff alone stands for an empty one."""
