// The running sums from which moments.cpp makes a strip of columns' moments, and the kernels that add to them.
#pragma once

#include "dispatch.hpp"
#include "element.hpp"

namespace mm::stats {

// Sums of deviations from `shift`, a value of the column itself, so that a large mean cancels nothing.
// One strip of columns at a time keeps them in the first-level cache.
constexpr size_t strip_columns = 256;
struct ColumnSums {
    double shift[strip_columns], count[strip_columns], sum[strip_columns], squares[strip_columns];
    double low[strip_columns], high[strip_columns];
};

struct MomentKernels {
    // Adds the rows of the first columns, and says of how many. Rows are `stride` values apart.
    size_t (*add_tile)(const void* values, ElementType type, size_t rows, size_t columns, size_t stride, ColumnSums& sums);
};
MM_KERNEL_TABLE(MomentKernels, moment_kernels)

}  // namespace mm::stats
