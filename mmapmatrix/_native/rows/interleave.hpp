// Columns of numbers, laid out as Arrow does, into rows of floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "element.hpp"

namespace mm::rows {

struct ColumnToInterleave {
    ElementType type;
    const void* values;
    const uint8_t* validity;  // a bit a value, lowest first, and clear for a null; or no pointer if none is null
    size_t first;  // where row 0 is, in the values and in the bits
    size_t place;             // its column in the rows
};

// What happened to a column's values, as bits.
enum Finding : uint8_t {
    is_large = 1,    // one is beyond the whole numbers that the type holds, so the caller must check that column
    is_rounded = 2,  // a double became another number as a float
};

// Copies the columns into `values`, which is `rows` by `width` floats or doubles. A null becomes NaN. Each column gets
// its `findings`.
void interleave(const ColumnToInterleave* columns, size_t count, size_t rows, size_t width, ElementType type,
                void* values, uint8_t* findings);

}  // namespace mm::rows
