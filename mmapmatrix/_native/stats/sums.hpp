// Sums in double precision, and extremes, over row-major values of any element type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "element.hpp"

namespace mm::stats {

// Fills `sums` with each column's. With `skips_nan`, a NaN counts as 0.
void sum_columns(const void* values, ElementType type, size_t rows, size_t columns, bool skips_nan, double* sums);

// Fills `extremes`, of the values' own type, with each column's lowest or highest value. There is at least one row.
void extreme_columns(const void* values, ElementType type, size_t rows, size_t columns, bool is_max, bool skips_nan,
                     void* extremes);

// Some columns of each row, with a weight for each.
struct Weighted {
    const int64_t* columns;
    const double* weights;
    size_t count;
};

// Fills `products` with each row's weighted sum. No other column is read, so a NaN there does no harm.
void dot_rows(const void* values, ElementType type, size_t rows, size_t width, Weighted terms, double* products);

}  // namespace mm::stats
