// Puts points into the pixels of a plot.
#pragma once

#include <cstddef>
#include <cstdint>

#include "element.hpp"

namespace mm::stats {

// One coordinate of each point.
struct Series {
    const char* data;
    ElementType type;
    size_t count;
    ptrdiff_t stride;  // in bytes
};

// How values become bins. One within `limits` is in bin (value - limits[0] + offset) * bins_per_unit. Any other, and
// NaN, is in the further bin `bins`. Comparing and subtracting in the values' own type keeps integers of 64 bits exact.
struct Scale {
    const void* limits;  // two of the series' type, both included
    double offset, bins_per_unit;
    int32_t bins;
};

// What one bin of a line holds. It starts as {inf, -inf, 0, 0, 0}.
struct Span {
    double low, high;                     // of its finite values
    double missing, infinite_below, infinite_above;  // counts
};

// Fills `extent` with the lowest and highest value within `limits`, if there is any.
bool find_extent(const Series& values, const void* limits, void* extent);

// Adds to `counts`, which has a row for each bin of y, and the further bin each way.
void count_points(const Series& x, const Scale& across, const Series& y, const Scale& down, int64_t* counts);

// Widens `spans`, which has the further bin too. Gives how many points are within the limits.
size_t widen_spans(const Series& x, const Scale& across, const Series& y, Span* spans);

}  // namespace mm::stats
