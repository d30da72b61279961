// Products with one-hot columns, from their codes alone.
//
// A level is a category of some feature, or that feature's missing value. The levels of all features share one
// numbering, and `levels` has a row for each row of data and a column for each feature.
#pragma once

#include <cstddef>
#include <cstdint>

#include "element.hpp"

namespace mm::fit {

struct Levels {
    const int32_t* levels;
    size_t rows, features;
};

// Writes the entry of `table` for each stored code. Its last entry, at `categories`, is for NaN. Strides count
// elements. Returns false at a value that is no code.
bool look_up_levels(const void* codes, ElementType type, ptrdiff_t stride, size_t rows, const int32_t* table,
                    size_t categories, int32_t* out, size_t out_stride);

// Adds the first `width` values of each row, times its weight, to the row of `sums` of each of its levels.
void add_level_sums(const Levels& levels, const double* values, ptrdiff_t stride, size_t width, const double* weights,
                    double* sums);

// Adds each row's weight to `pairs[earlier][later - first]`, for each two of its levels.
void add_level_pairs(const Levels& levels, const double* weights, size_t first, size_t width, double* pairs);

}  // namespace mm::fit
