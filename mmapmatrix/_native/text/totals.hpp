// The sums that a row of totals is checked against.
#pragma once

#include <cmath>

#include "element.hpp"

namespace mm::text {

// Adds each column's values to `sums` and their magnitudes to `magnitudes`, leaving out NaN. It goes row by row, so
// the results do not depend on where the rows were cut into calls.
inline void add_columns(const void* values, ElementType type, size_t rows, size_t columns, double* __restrict sums,
                        double* __restrict magnitudes) {
    with_element(type, [&](auto element) {
        const auto* row = static_cast<const decltype(element)*>(values);
        for (size_t left = rows; left; --left, row += columns) {
            for (size_t at = 0; at < columns; ++at) {
                const double value = double(row[at]), present = value == value ? value : 0;
                sums[at] += present, magnitudes[at] += std::fabs(present);
            }
        }
    });
}

}  // namespace mm::text
