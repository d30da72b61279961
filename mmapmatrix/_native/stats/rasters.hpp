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

// After the bins come three more, for the values below the limits, for those above, and for the missing ones.
constexpr int32_t further_bins = 3;

// How values become bins. One within `limits` is in bin (value - limits[0] + offset) * bins_per_unit. Comparing and
// subtracting in the values' own type keeps integers of 64 bits exact.
struct Scale {
    const void* limits;  // two of the series' type, both included
    double offset, bins_per_unit;
    int32_t bins;
    bool has_gaps;         // whether the lowest int64 is missing, as NaT is
    const int32_t* table;  // null, or the bin that takes the place of each bin, as categories need
};

struct Axis {
    Series values;
    Scale scale;
};

// What one bin of a plot of means holds. It starts as zeros. Sums of distances from the first value keep their digits.
struct Sums {
    double count, first, distances, squares;
};

// What one bin of a line holds. It starts as {inf, -inf, 0, 0, 0}.
struct Span {
    double low, high;                     // of its finite values
    double missing, infinite_below, infinite_above;  // counts
};

// Fills `extent` with the lowest and highest value within `limits`, if there is any.
bool find_extent(const Series& values, const void* limits, void* extent);

// These add to a raster with a layer for each bin of `hue`, or with just one if that is null. A layer has `height`
// rows, and a row has `width` bins.

void count_points(const Axis& x, const Axis& y, const Axis* hue, size_t height, size_t width, int64_t* counts);

// Gives how many points are in a bin of x, and in one of the first `layers`.
size_t widen_spans(const Axis& x, const Series& y, const Axis* hue, size_t layers, size_t width, Span* spans);

// Values that are not finite are left out.
void add_to_sums(const Axis& x, const Series& y, const Axis* hue, size_t width, Sums* sums);

}  // namespace mm::stats
