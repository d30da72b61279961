// Adding rows to the running totals of their groups. Totals are groups × fields × columns, and start as zeros.
//
// The first field is the weight of the values so far, or their count. A missing value, and any value in a row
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
    bare_sum,  // the only field: an unweighted sum of floats that NaN spreads through. It takes half the cache
};

constexpr size_t field_count(Total total, bool are_floats) {
    if (total == Total::bare_sum) return 1;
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
    bool has_gaps;          // whether the lowest signed integer, or the highest unsigned one, is missing
};

// Totals are doubles for float32 and float64, and int64 for integers, of whose rows a weight can only leave some out.
void add_rows(Total total, const GroupedRows& rows, void* totals);

// A column of keys that are their own group numbers, once `lowest` is taken from them. NaN has the last group.
struct DirectKeys {
    const char* data;
    ElementType type;
    ptrdiff_t row_bytes;
    int32_t lowest, group_count;
    int64_t* sizes;  // counts the rows of each group
};

// `add_rows` for rows without `groups`, which reads each from memory only once and hashes nothing.
// It stops and gives false at a key that is a fraction or out of range.
bool add_rows_by_key(Total total, GroupedRows rows, const DirectKeys& keys, void* totals);

}  // namespace mm::keys
