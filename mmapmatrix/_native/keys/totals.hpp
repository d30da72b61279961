// Adding rows to the running totals of their groups. Totals are groups × fields × columns, and start as zeros.
//
// The first field is always the weight of the values so far, or their count. A missing value, and any value in a row
// whose weight is 0, is left out.
#pragma once

#include "element.hpp"

namespace mm::keys {

// What the other fields hold.
enum class Total {
    sum,     // of floats, the weighted sum; of integers, `low` and `high` of the exact sum low + high × 2³²
    spread,  // of floats only: the mean, and the weighted squared deviations from it
    least,
    most,
};

constexpr size_t field_count(Total total, bool are_floats) {
    return total == Total::spread || (total == Total::sum && !are_floats) ? 3 : 2;
}

// Some columns of an array with any strides, and the group of each row.
struct GroupedRows {
    const char* data;
    ElementType type;
    size_t count, width;
    ptrdiff_t row_bytes;
    const ptrdiff_t* offsets;  // of each column within a row, in bytes
    const int64_t* groups;
    const double* weights;  // or null
};

// For float32 and float64.
void add_floats(Total total, const GroupedRows& rows, double* totals);

// With `has_gaps`, the lowest signed value or the highest unsigned one is missing. Weights only leave rows out.
void add_integers(Total total, const GroupedRows& rows, bool has_gaps, int64_t* totals);

}  // namespace mm::keys
