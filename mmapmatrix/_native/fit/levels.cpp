#include "fit/levels.hpp"

#include "fit/vectors.hpp"

namespace mm::fit {
namespace {

constexpr size_t rows_ahead = 8;  // the sums of many levels are not in the cache

MM_INLINE void add_sums(const Levels& levels, const double* values, ptrdiff_t stride, size_t width, const double* weights,
                        double* sums) {
    const int32_t* level = levels.levels;
    for (size_t row = 0; row < levels.rows; ++row, values += stride) {
        if (row + rows_ahead < levels.rows) __builtin_prefetch(sums + size_t(level[rows_ahead * levels.features]) * width, 1);
        for (size_t at = 0; at < levels.features; ++at) add_loop(weights[row], values, sums + size_t(*level++) * width, width);
    }
}

}  // namespace

bool look_up_levels(const void* codes, ElementType type, ptrdiff_t stride, size_t rows, const int32_t* table,
                    size_t categories, int32_t* out, size_t out_stride) {
    return with_element(type, [&](auto stored) {
        for (size_t row = 0; row < rows; ++row) {
            // A mapped file need not align its data.
            std::memcpy(&stored, static_cast<const decltype(stored)*>(codes) + ptrdiff_t(row) * stride, sizeof stored);
            const double code = double(stored);
            const bool is_code = code >= 0 && code < double(categories) && double(int64_t(code)) == code;
            if (!is_code && code == code) return false;
            out[row * out_stride] = table[is_code ? size_t(int64_t(code)) : categories];
        }
        return true;
    });
}

void add_level_sums(const Levels& levels, const double* values, ptrdiff_t stride, size_t width, const double* weights,
                    double* sums) {
    if (levels.features) compiled<add_sums>()(levels, values, stride, width, weights, sums);
}

void add_level_pairs(const Levels& levels, const double* weights, size_t first, size_t width, double* pairs) {
    const int32_t* level = levels.levels;
    for (size_t row = 0; row < levels.rows; ++row, level += levels.features) {
        for (size_t earlier = 0; earlier + 1 < levels.features; ++earlier) {
            double* line = pairs + size_t(level[earlier]) * width;
            for (size_t later = earlier + 1; later < levels.features; ++later) line[size_t(level[later]) - first] += weights[row];
        }
    }
}

}  // namespace mm::fit
