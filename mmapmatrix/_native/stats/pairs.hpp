// Sums for pairs of columns, each over the rows where both are finite.
#pragma once

#include <cstddef>

namespace mm::stats {

// Rows of float32 or float64, whose columns are side by side. The stride counts elements.
struct StoredRows {
    const void* values;
    bool is_single;
    size_t count, width;
    ptrdiff_t stride;
};

// The rows of the table that `add_pairs_with` keeps. The sums are of values less their anchor, which is the value in
// the first row that the pair shares. So a large mean cancels no digits, and a constant has sums of exactly 0.
enum PairSum : size_t { pair_count, x_anchor, x_sum, x_squares, y_anchor, y_sum, y_squares, xy_sum, pair_sums };

// Adds each column's pairs with `other`, which has a value for each row, to a table that starts as zeros.
void add_pairs_with(const StoredRows& rows, const double* other, double* table);

// `tile` has the rows as float64, with 0 for each NaN. For each column j, this takes the rows where it is NaN, or if
// `takes_present[j]` the others. To row j of the three squares in `sums` it adds, for every column, how many of those
// rows have it, their sum, and their sum of squares. One more row of `sums` counts the rows that each column took.
void add_gap_sums(const StoredRows& rows, const double* tile, size_t tile_stride, const bool* takes_present, double* sums);

}  // namespace mm::stats
