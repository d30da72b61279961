#include "fit/embedding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dispatch.hpp"

namespace mm::fit {
namespace {

constexpr size_t searches = 8;  // side by side, since each step of one waits for the step before
constexpr size_t strip = 32;    // columns whose edges or tables stay in the first cache together

// The rows of the table are `fixed` long, or if that is 0 as long as the lookup says.
template <size_t fixed, bool is_transposed>
MM_INLINE void visit(const Lookup& lookup, const float* __restrict from, float* __restrict to) {
    const size_t size = fixed ? fixed : lookup.size, columns = lookup.columns;
    for (size_t first = 0; first < columns; first += strip) {
        const size_t stop = std::min(first + strip, columns);
        for (size_t row = 0; row < lookup.rows; ++row) {
            for (size_t column = first; column < stop; ++column) {
                const float place = lookup.places[row * columns + column];
                const int32_t bin = int32_t(place);
                const float ahead = place - float(bin), behind = 1 - ahead;
                const size_t cell = (row * columns + column) * size, low = size_t(lookup.starts[column] + bin) * size;
                const size_t high = low + size * (ahead > 0);  // the last row has none after it
                if constexpr (is_transposed) {
                    for (size_t at = 0; at < size; ++at) to[low + at] += behind * from[cell + at];
                    for (size_t at = 0; at < size; ++at) to[high + at] += ahead * from[cell + at];
                } else {
                    for (size_t at = 0; at < size; ++at) to[cell + at] = behind * from[low + at] + ahead * from[high + at];
                }
            }
        }
    }
}

template <bool is_transposed>
MM_INLINE void visit_any(const Lookup& lookup, const float* from, float* to) {
    switch (lookup.size) {
        case 1: return visit<1, is_transposed>(lookup, from, to);
        case 2: return visit<2, is_transposed>(lookup, from, to);
        case 4: return visit<4, is_transposed>(lookup, from, to);
        case 8: return visit<8, is_transposed>(lookup, from, to);
        default: return visit<0, is_transposed>(lookup, from, to);
    }
}

MM_INLINE bool all_in_table(const Lookup& lookup) {
    int32_t strays = 0;
    for (size_t row = 0; row < lookup.rows; ++row) {
        const float* places = lookup.places + row * lookup.columns;
        for (size_t column = 0; column < lookup.columns; ++column) {
            const float last = float(int32_t(lookup.starts[column + 1] - lookup.starts[column] - 1));
            strays |= !((places[column] >= 0) & (places[column] <= last));
        }
    }
    return !strays;
}

}  // namespace

template <class T>
bool find_places(const T* values, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t rows, size_t columns, Bins bins,
                 float* places) {
    constexpr double largest = std::numeric_limits<double>::max();
    bool has_infinity = false;
    for (size_t first = 0; first < columns; first += strip) {
        for (size_t top = 0; top < rows; top += searches) {
            for (size_t column = first; column < std::min(first + strip, columns); ++column) {
                const double* edges = bins.edges + column * edge_slots;
                double sought[searches];
                size_t found[searches] = {};
                for (size_t at = 0; at < searches; ++at) {
                    const size_t row = std::min(top + at, rows - 1);
                    sought[at] = values[ptrdiff_t(row) * row_stride + ptrdiff_t(column) * column_stride];
                }
                for (size_t step = edge_slots / 2; step; step /= 2) {
                    for (size_t at = 0; at < searches; ++at) found[at] += step * (edges[found[at] + step] < sought[at]);
                }
                for (size_t at = 0; at < std::min(searches, rows - top); ++at) {
                    const size_t bin = std::min(found[at], edge_slots - 2);
                    const double share = (sought[at] - edges[bin]) / (edges[bin + 1] - edges[bin]);
                    const float place = float(int32_t(bin)) + float(std::max(0.0, share));
                    places[(top + at) * columns + column] = std::isnan(sought[at]) ? bins.missing[column] : place;
                    has_infinity |= std::abs(sought[at]) > largest;
                }
            }
        }
    }
    return !has_infinity;
}

template bool find_places(const float*, ptrdiff_t, ptrdiff_t, size_t, size_t, Bins, float*);
template bool find_places(const double*, ptrdiff_t, ptrdiff_t, size_t, size_t, Bins, float*);

bool are_in_table(const Lookup& lookup) { return compiled<all_in_table>()(lookup); }

void interpolate(const Lookup& lookup, const float* table, float* embeddings) {
    compiled<visit_any<false>>()(lookup, table, embeddings);
}

void add_gradients(const Lookup& lookup, const float* gradients, float* table) {
    compiled<visit_any<true>>()(lookup, gradients, table);
}

}  // namespace mm::fit
