#include "fit/embedding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dispatch.hpp"

namespace mm::fit {
namespace {

constexpr size_t tile = 32;    // rows whose values are compared with an edge together
constexpr size_t strip = 256;  // values of a row's embeddings whose tables stay in the first cache together

// The rows of the table are `fixed` long, or if that is 0 as long as the lookup says.
template <size_t fixed, bool is_transposed>
MM_INLINE void visit(const Lookup& lookup, const float* __restrict from, float* __restrict to) {
    const size_t size = fixed ? fixed : lookup.size, columns = lookup.columns;
    const size_t width = std::max<size_t>(strip / std::max<size_t>(size, 1), 1);
    for (size_t first = 0; first < columns; first += width) {
        const size_t stop = std::min(first + width, columns);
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

// A value's bin is the count of the edges below it. Counting for a tile of rows at once is vector code, which a binary
// search is not, and is the faster of the two for so few edges.
template <class T>
MM_INLINE bool place_all(const T* values, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t rows, size_t columns,
                         Bins bins, float* places) {
    constexpr double largest = std::numeric_limits<double>::max();
    int64_t infinities = 0;
    for (size_t top = 0; top < rows; top += tile) {
        const size_t count = std::min(tile, rows - top);
        for (size_t column = 0; column < columns; ++column) {
            const double* edges = bins.edges + column * edge_slots;
            const T* from = values + ptrdiff_t(top) * row_stride + ptrdiff_t(column) * column_stride;
            double sought[tile] = {}, below[tile] = {}, low[tile], high[tile];
            float found[tile];
            for (size_t at = 0; at < count; ++at) sought[at] = from[ptrdiff_t(at) * row_stride];
            for (size_t edge = 1; edge < edge_slots - 1 && edges[edge] <= largest; ++edge) {
                for (size_t at = 0; at < tile; ++at) below[at] += edges[edge] < sought[at] ? 1.0 : 0.0;
            }
            for (size_t at = 0; at < tile; ++at) {
                low[at] = edges[int32_t(below[at])];
                high[at] = edges[int32_t(below[at]) + 1];
            }
            const float missing = bins.missing[column];
            for (size_t at = 0; at < tile; ++at) {
                const double share = (sought[at] - low[at]) / (high[at] - low[at]);
                const float place = float(below[at]) + float(share > 0 ? share : 0);
                found[at] = std::isnan(sought[at]) ? missing : place;
                infinities += std::abs(sought[at]) > largest;
            }
            for (size_t at = 0; at < count; ++at) places[(top + at) * columns + column] = found[at];
        }
    }
    return !infinities;
}

}  // namespace

template <class T>
bool find_places(const T* values, ptrdiff_t row_stride, ptrdiff_t column_stride, size_t rows, size_t columns, Bins bins,
                 float* places) {
    return compiled<place_all<T>, 64>()(values, row_stride, column_stride, rows, columns, bins, places);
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
