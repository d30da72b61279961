// Stored values, made ready for BLAS in one step.
#pragma once

#include <cstddef>

#include "element.hpp"

namespace mm::fit {

// Strides count elements.
struct Staging {
    const void* values;
    ElementType type;
    ptrdiff_t row_stride, column_stride;
    const int64_t* rows;  // those of `values` to take
    size_t count, width;
    const double* fills;   // for each column, what a NaN becomes; or null
    const double* shifts;  // for each column, what is then subtracted
    const double* scales;  // for each row taken, what it is then multiplied by; or null
    double* out;
    ptrdiff_t out_stride;
};

// Whether every result is finite. If not, it may stop early.
bool stage(const Staging& job);

}  // namespace mm::fit
