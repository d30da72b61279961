// A patch of the Gram matrix stays in registers while the tile streams past it.
#include <algorithm>
#include <utility>

#include "fit/gram.hpp"
#include "simd/simd.hpp"

namespace mm::fit {
namespace {

using namespace simd;

constexpr size_t cached_doubles = 4096;  // what the first-level cache holds, with room to spare

// With fewer, there would be too few sums to keep the multipliers busy.
constexpr size_t left_columns = std::max<size_t>(lanes, 4);

// `left_columns` from `left`, against `vectors * lanes` from `right`.
template <size_t vectors>
MM_VECTOR MM_INLINE void add_column_patch(const double* left, const double* right, size_t rows, size_t width, double* patch) {
    Doubles sums[left_columns][vectors] = {};
    for (const double* end = left + rows * width; left < end; left += width, right += width) {
        Doubles others[vectors];
#pragma GCC unroll 8
        for (size_t at = 0; at < vectors; ++at) others[at] = load<Doubles>(right + at * lanes);
#pragma GCC unroll 8
        for (size_t own = 0; own < left_columns; ++own) {
            const Doubles value = left[own] - Doubles{};
#pragma GCC unroll 8
            for (size_t at = 0; at < vectors; ++at) sums[own][at] = multiply_add(value, others[at], sums[own][at]);
        }
    }
#pragma GCC unroll 8
    for (size_t own = 0; own < left_columns; ++own) {
#pragma GCC unroll 8
        for (size_t at = 0; at < vectors; ++at) {
            double* place = patch + own * width + at * lanes;
            store(place, load<Doubles>(place) + sums[own][at]);
        }
    }
}

// There are too many rows for the processor to follow each by itself.
MM_INLINE void prefetch_rows(const Shifted& source, size_t first, size_t stop) {
    const ptrdiff_t size = source.type.size;
    for (size_t at = first; at < std::min(stop, source.count); ++at) {
        const char* row = static_cast<const char*>(source.values) + source.rows[at] * source.row_stride * size;
        for (size_t byte = 0; byte <= source.width * size; byte += 64) __builtin_prefetch(row + byte, 0, 2);
    }
}

MM_VECTOR void add_columns(const double* tile, size_t rows, size_t width, double* gram, const Shifted* coming) {
    size_t fetched = 0;
    const size_t step = std::max<size_t>(cached_doubles / width, 32);
    for (size_t first = 0; first < rows; first += step) {
        const double* some = tile + first * width;
        const size_t count = std::min(step, rows - first);
        for (size_t left = 0; left < width; left += left_columns) {
            double* line = gram + left * width;
            size_t right = left;
            for (; right + 3 * lanes <= width; right += 3 * lanes) {
                if (coming) prefetch_rows(*coming, fetched, fetched + 2), fetched += 2;
                add_column_patch<3>(some + left, some + right, count, width, line + right);
            }
            if (right + 2 * lanes == width) add_column_patch<2>(some + left, some + right, count, width, line + right);
            if (right + lanes == width) add_column_patch<1>(some + left, some + right, count, width, line + right);
        }
    }
}

// One half of each of two vectors, shuffled like cards.
template <size_t first, size_t... lane>
MM_VECTOR MM_INLINE Doubles zip(Doubles even, Doubles odd, std::index_sequence<lane...>) {
    return __builtin_shufflevector(even, odd, (first + lane / 2 + lane % 2 * lanes)...);
}

MM_VECTOR MM_INLINE void transpose(Doubles (&square)[lanes]) {
#pragma GCC unroll 4
    for (size_t round = 1; round < lanes; round *= 2) {
        Doubles zipped[lanes];
#pragma GCC unroll 4
        for (size_t at = 0; at < lanes / 2; ++at) {
            zipped[2 * at] = zip<0>(square[at], square[at + lanes / 2], std::make_index_sequence<lanes>());
            zipped[2 * at + 1] = zip<lanes / 2>(square[at], square[at + lanes / 2], std::make_index_sequence<lanes>());
        }
#pragma GCC unroll 8
        for (size_t at = 0; at < lanes; ++at) square[at] = zipped[at];
    }
}

template <class T>
MM_VECTOR size_t turn(const Shifted& source, double* tile, size_t width) {
    const size_t columns = source.width / lanes * lanes;
    for (size_t first = 0; first < width; first += lanes) {
        const T* rows[lanes];
        for (size_t at = 0; at < lanes; ++at) rows[at] = row_of<T>(source, first + at);
        for (size_t column = 0; column < columns; column += lanes) {
            const Doubles shifts = load<Doubles>(source.shifts + column);
            Doubles square[lanes];
#pragma GCC unroll 8
            for (size_t at = 0; at < lanes; ++at) square[at] = load_as_doubles(rows[at] + column) - shifts;
            transpose(square);
#pragma GCC unroll 8
            for (size_t at = 0; at < lanes; ++at) store(tile + (column + at) * width + first, square[at]);
        }
    }
    return columns;
}

size_t turn_any(const Shifted& source, double* tile, size_t width) {
    return with_element(source.type, [&](auto element) { return turn<decltype(element)>(source, tile, width); });
}

}  // namespace

const GramKernels MM_KERNELS(gram_kernels) = {add_columns, turn_any};

}  // namespace mm::fit
