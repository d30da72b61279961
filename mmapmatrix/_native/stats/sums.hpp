// Sums in double precision, and extremes, over row-major values of any element type.
#pragma once

#include <cstddef>

#include "element.hpp"

namespace mm::stats {

// Fills `sums` with each column's. With `skips_nan`, a NaN counts as 0.
void sum_columns(const void* values, ElementType type, size_t rows, size_t columns, bool skips_nan, double* sums);

// Fills `extremes`, of the values' own type, with each column's lowest or highest value. There is at least one row.
void extreme_columns(const void* values, ElementType type, size_t rows, size_t columns, bool is_max, bool skips_nan,
                     void* extremes);

// Fills `products` with each row's dot product with `weights`.
void dot_rows(const void* values, ElementType type, size_t rows, size_t columns, const double* weights, double* products);

}  // namespace mm::stats
