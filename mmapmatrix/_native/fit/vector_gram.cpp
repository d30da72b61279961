// A patch of the Gram matrix stays in registers while the tile streams past it.
#include <algorithm>

#include "fit/gram.hpp"
#include "simd/simd.hpp"

namespace mm::fit {
namespace {

using namespace simd;

constexpr size_t cached_doubles = 4096;  // what the first-level cache holds, with room to spare
constexpr size_t least_rows = 64;        // with fewer, adding a patch to the matrix takes a tenth of the time

// With fewer, there would be too few sums to keep the multipliers busy.
constexpr size_t left_columns = std::max<size_t>(lanes, 4);

// Adds the products of `left_columns` columns from `left` with `vectors * lanes` columns from `right`.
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

MM_VECTOR void add_columns(const double* tile, size_t rows, size_t width, double* gram) {
    const size_t step = std::max<size_t>(cached_doubles / width, least_rows);
    for (size_t first = 0; first < rows; first += step) {
        const double* some = tile + first * width;
        const size_t count = std::min(step, rows - first);
        for (size_t left = 0; left < width; left += left_columns) {
            double* line = gram + left * width;
            size_t right = left;
            // Four vectors that are left go as two and two, since one alone has too few sums.
            for (; right + 3 * lanes <= width && right + 4 * lanes != width; right += 3 * lanes) {
                add_column_patch<3>(some + left, some + right, count, width, line + right);
            }
            for (; right + 2 * lanes <= width; right += 2 * lanes) {
                add_column_patch<2>(some + left, some + right, count, width, line + right);
            }
            if (right + lanes == width) add_column_patch<1>(some + left, some + right, count, width, line + right);
        }
    }
}

}  // namespace

const GramKernels MM_KERNELS(gram_kernels) = {add_columns};

}  // namespace mm::fit
