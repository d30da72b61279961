// The running sums from which moments.cpp makes a strip of columns' moments, and the kernels that add to them.
#pragma once

#include "dispatch.hpp"
#include "element.hpp"

namespace mm::stats {

// Sums of deviations from `shift`, a value of the column itself, so that a large mean cancels nothing.
// One strip of columns at a time keeps them in the first-level cache.
constexpr size_t strip_columns = 256;
struct alignas(64) ColumnSums {
    double shift[strip_columns], count[strip_columns], sum[strip_columns], squares[strip_columns];
    double low[strip_columns], high[strip_columns];
    bool has_met_nan;
};

// Some rows of a strip.
struct Tile {
    const void* values;
    size_t rows, columns;
    size_t stride;      // in values, from row to row
    ptrdiff_t to_next;  // and from this tile to the next
};

// Kernels take whole vectors of columns, so they read up to so many values past each row, and spoil their sums.
constexpr size_t spare_columns = 16;

using AddTile = void (*)(Tile tile, ColumnSums& sums);

struct MomentKernels {
    AddTile (*adder_of)(ElementType type);
};
MM_KERNEL_TABLE(MomentKernels, moment_kernels)

}  // namespace mm::stats
