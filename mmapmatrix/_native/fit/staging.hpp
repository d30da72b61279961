// Stored values as float64, less a shift: written out for BLAS, or multiplied on the spot.
#pragma once

#include <cstddef>

#include "element.hpp"

namespace mm::fit {

// Some rows of stored values. Strides count elements.
struct Shifted {
    const void* values;
    ElementType type;
    ptrdiff_t row_stride, column_stride;
    const int64_t* rows;
    size_t count, width;
    const double* shifts;  // for each column, what is subtracted
};

// The row at this place among `rows`, or past their end the last.
template <class T>
inline const T* row_of(const Shifted& source, size_t at) {
    return static_cast<const T*>(source.values) + source.rows[at < source.count ? at : source.count - 1] * source.row_stride;
}

// Each of the next three returns whether all the values were finite. If not, it may have stopped early.

// Writes (value - shift) * scale. `fills` has what a NaN becomes in each column, before the shift. `scales` has a
// factor for each row. Either may be null.
bool stage(const Shifted& source, const double* fills, const double* scales, double* out, ptrdiff_t out_stride);

// For each of the `sums`, adds the rows times its own weights. The column stride is 1.
bool add_weighted_rows(const Shifted& source, const double* weights, size_t sums, double* out);

// For each of the `products`, writes the dot product of each row with its own factors. The column stride is 1.
bool multiply_rows(const Shifted& source, const double* factors, size_t products, double* out);

}  // namespace mm::fit
